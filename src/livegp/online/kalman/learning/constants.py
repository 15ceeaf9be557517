"""The refits' tuned numbers. No compiled code reads them.

Those called measured gave the least CRPS over the benchmarks' made-up and real streams, in a flat optimum.
"""

# The prior. Variances are shares of the target's, times are in usual steps or the remembered span, widths in logs.
VARIANCE_BOUNDS, VARIANCE_WIDTH = (1e-10, 1e6), 3.0  # any signal-to-noise ratio that doubles can hold
TIME_BOUNDS = 0.3, 1e10  # from nearly white noise to a constant
NOISE_TYPICAL, NOISE_START = 0.03, 0.1  # a start above the typical, as too little noise is the harder optimum to leave
FUNCTION_SHARE, LINEAR_SHARE = 0.5, 0.3  # with the noise and the level, they add up to the target's variance
FUNCTION_DRIFT_SPANS, LINEAR_DRIFT_SPANS, DRIFT_WIDTH = 1e4, 3e3, 2.5  # no drift until the evidence asks for it
LEVEL_SHARE, SERIES_LEVEL_SHARE = 0.03, 0.2  # small beside inputs, so that they get the first chance to explain
LEVEL_STEPS, LEVEL_WIDTH, SMOOTH_STEPS, SMOOTH_WIDTH = 30, 2.0, 6, 1.5  # apart, so that the two terms do not compete
TREND_SHARE, TREND_WIDTH, TREND_SPANS = 600, 2.0, 10  # a nearly straight line, steep enough to explain all the spread
SEASON_WIDTH, SEASON_DRIFT_CYCLES, PERIOD_ERRORS = 1.5, 30, 4  # the spectrum has already measured size and period
LEAST_SPAN = 10  # steps: the span assumed of the first few rows

# Inducing points
MOST_POINTS = 256  # the cost per row goes as their square
DOUBLING_PRICES = {64: 0.04, 128: 0.25, MOST_POINTS: 0.3}  # e-folds of variance that the second half must cut; measured
PRICED_INPUTS = 7  # with fewer the price falls in proportion, as more of the promised gain is real
MIDDLING_INPUTS, MIDDLING_PRICE = range(5, 13), 2.4  # here a second 64 points seldom keep their promise; measured
PROBE_ROWS, CHANGE_ROWS = 256, 64  # the latest, on which the gain and the function's change in a row are measured
HARMLESS_SHARE = 0.01  # of the unpredictable variance; measured
CANDIDATES, POOL, RECENT_CANDIDATES, RECENT_POWER = 3, 6, 2, 3  # per point, so that picking costs less than a step
FAVOUR, FAVOURED_ROWS = 20, 150  # the added weight of the newest rows, and how many, after a change; measured

# When to refit
EARLY = 64  # rows during which refits are tiny and frequent
DOUBLING_ROWS, GROWTH, LONGEST_WAIT = 32, 0.6, 32768  # geometric; longer waits learn seasons and slow terms too late
NEARLY_DUE = 0.8  # a refit past this share of the way stands in for the regular one
ROWS_PER_CREDIT = 8000  # an extra refit takes about as long as filtering half as many rows
CREDIT, MOST_CREDIT, RESERVE = 5, 18, 3  # extra refits in hand, one more per input past many; those for urgent changes
FOLLOW_UP_ROWS, FOLLOW_UP_GROWTH, FOLLOW_UP_WAIT = 256, 5, 32  # two or three refits see a change through
STILL_ROWS, STILL_WAIT = 8, 16  # equal readings that put a refit off, and for how long
REPLAY_WORK, LEAST_REPLAY = 2e7, 16  # rows times squared states per task: a few milliseconds

# Learning hyperparameters
SAMPLE_ROWS, SAMPLE_PER_INPUT, MOST_SAMPLE_ROWS = 144, 2, 320  # 96 miss narrow features; more cost as their cube
SPARSE_SAMPLE_ROWS = 224  # between rare labels the kernel carries the estimate, and refits are rare too; measured
NEWEST_ROWS, RUN_ROWS, LONE_SHARE = 32, 8, 8  # runs show the terms in time; one row in eight stands alone
RECENCY, SERIES_RECENCY = 4.0, 2.0  # powers of a run's uniform age; slow variation in time needs older rows
CROWDED_ROWS, GROUP_ROWS, SAMPLE_GROUPS, START_GROUPS = 300, 6, 6, 24  # a sample of more rows misses close neighbours
HARD_SHARE = 0.5  # of those groups lie round large errors, or a narrow feature is missed on one stream in eight
AWAY_ROWS = 64  # of a sample, from regions that the inputs have left
SAMPLES_KEPT = 4  # the hyperparameters answer to about so many samples
COLD_STEPS, WARM_STEPS, SAMPLED_STEPS = 5, 3, 4  # measured; a fourth pays only with inputs, and on fresh rows
SETTLED_NATS = 0.5  # a step that gains less is within sampling error
RADIUS, LEAST_RADIUS, RADIUS_SHRINK, RADIUS_GROWTH = 1.5, 0.3, 0.5, 1.5  # of a step in logs, adapted as in Rprop
MOVED, TREND_GROWING = 0.05, 0.1  # off its prior, a value counts as learned; and a trend as long as the stream
MANY_INPUTS = 8  # past this, steps alone seldom find the inputs that matter
FINE_STRUCTURE, FINER_SCALES = 0.6, (3, 12, 50, 200)  # neighbours' share of the errors' variance; a factor of 4 apart
STALE_ROWS = 50.0  # of age, for which an old row's residual variance counts once more as noise
KNOWN_NOISE_ROWS = 256  # recent rows whose given noise stands for the next row's
RECALIBRATE = 128  # rows under which new columns restart the calibration, as they can cut the errors tenfold
FEWEST_FOR_STARTS, START_ROWS = 8, 512  # fewer say nothing; more add only time

# Noise that depends on the inputs
NOISE_NEIGHBOURS, NOISE_CLIP = 65, 10  # rows that set an error's usual size, and the most times that size that counts
NOISE_COST, NOISE_COST_PER_ROW = 20.0, 0.02  # nats: chance gives half a nat per bin, and less than 2% is not worth it
SETTLING = 8  # the errors of one row in so many, the first, show ignorance and not noise
NOISE_BIN_ROWS, NOISE_INPUTS = 12, 2  # a bin's size is then known to 30%; the most inputs that it may depend on
