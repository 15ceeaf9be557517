"""The feature stage's tuned numbers. Times are in steps: the usual interval between rows of inputs.

Those called measured gave the least error between late lab results, on made-up and real plants, in a flat optimum.
"""

# The history
FIRST_ROWS, MOST_VALUES = 64, 1 << 20  # room doubles from here, up to 8 MB of inputs
REACH = 1024  # rows kept before the oldest remembered label: the longest dead time, and two of the longest lags
STEP_CHANGE = 1.05  # per row of the step's running median: it doubles in 14 rows
SAME_ROW = 0.5  # a time within this of a row's is that row's
MATCH = 5  # a label farther from every row fell in an outage; random arrivals leave such gaps once in a thousand
SET_BACK_STEPS = 3  # late rows this close together come from a clock that was set back, not from a laboratory
MOST_WAITING = 4096  # labels that came before their inputs: years of lab results
GAPS, GAP_ROWS, GAP_SPAN = 10, 256, 1024  # gaps of 1 to 512 steps, each tried at so many of so many latest rows
GAP_RIDGE = 1.0  # per row: those rows overlap, and say less than their number

# Candidate responses
LONGEST_DEAD_TIME, LONGEST_LAG = 512, 256
DEAD_TIME_SHARE, LAG_SHARE = 1 / 4, 1 / 8  # of the history's span: longer ones would be mostly guessed
DEAD_TIMES = (0, 1, 2, 4, 6, 9, 13, 19, 28, 41, 60, 90, 130, 190, 280, 410)  # near enough for refinement to finish
LAGS = (0, 1.5, 4, 10, 25, 64, 160)
ZOOM_DEAD_TIMES, ZOOM_LAGS = 9, (0, 0.25, 0.5, 1, 2)  # around the best of those

# Choosing among them
FEWEST_LABELS, MOST_LABELS = 24, 1024  # fewer cannot pay for a response; more add only time
FIRST_COST, FURTHER_COST, KEEP_COST = 6.0, 4.0, 2.0  # nats: about the log of the candidates, then less; measured
USUAL_LENGTH, LENGTH_COST = 20, 2.0  # of dead time plus lag, and the nats for each e-fold beyond it; measured
REPEAT_COST = 1.0  # nats for a further response of one input, which more often mends the first than is real
INSTANT = 0.25  # a response quicker than this is the input itself
COST_PER_LABEL = 0.01  # nats. A response that gains less than 1% is not worth the time that it adds to each row
MOST_RESPONSES, MOST_PER_INPUT, LABELS_PER_RESPONSE = 12, 3, 20  # the first has ten numbers to learn
FINALISTS, ROUNDS, REFINEMENTS = 5, 3, 4  # inputs refined per screening, screenings, and Gauss-Newton steps
SETTLED_NATS = 0.3  # a step that gains less is the last
NUDGE = 0.02  # of a trusted move, for finite differences

# The regression that judges them, on standardised columns
BENDS, PRESENT_BENDS = 7, 4  # half waves across a response's range, and across an input's own
BEND_SIZE, BEND_DECAY = 1.0, 0.5  # the prior deviation of the k-th is the first times the second to the k; measured
SHAPE_REACH = 3.0  # deviations, beyond which only the straight line goes on
MOST_CURVED = 16  # with more inputs than this, their present values enter as straight lines alone
NOISE_ORDER, NOISE_DOF = 2, 8  # of the autoregression and the Student-t that describe the residuals; measured
NOISE_STEPS = 3  # of fitting those and the weights in turn
LEAST_NOISE = 1e-4  # so that exact data leave the normal equations their digits

# A change of the dynamics
FEWEST_MISFITS, MISFIT_RATIO, MISFIT_NATS = (
    4,
    1.5,
    8.0,
)  # a stretch of errors that chance gives once in a hundred searches
OVERTURN_NATS, OVERTURN_LABELS = 20.0, 128  # by which fewer labels than this must favour other responses
MENDED = 1.4  # new responses must cut those errors by this, and leave them within this of the earlier ones

# When to look
SPARSE_ROWS = 4  # rows per label from which the inputs, and not the last label, carry the estimate
DENSE_FEWEST, DENSE_PER_INPUT = 96, 32  # labels on successive rows say much the same, so more are needed
SPARSE_GROWTH, DENSE_GROWTH = 1.25, 2.5  # of the labels between searches

# Seasons that depend on an input
GATED_HARMONICS, GATED_COST, GATED_PER_LABEL = 3, 20.0, 0.1  # it must cut the error by a tenth, as it adds two columns

# Naming bad inputs
STUCK_ROWS, STUCK_OVER_LONGEST, LIVELY_CHANGES = 20, 4, 50  # a run this long, beside any before, after so many changes
RANGE_LABELS, RANGE_MARGIN = 32, 0.5  # once so many labels have a range, this much of it outside is a guess
