"""The ensemble filter's tuned numbers. NIS is the normalised innovation squared, z², and a rate is a mean's weight."""

NUGGET = 1e-10  # the least noise, as a share of the kernel's variance: it leaves a Cholesky factor six digits
DIFFUSE = 100.0  # the constant's prior variance over the target's, so that the data alone set it
RANDOM_WALK = {"lengthscale": 0.001, "variance": 0.02, "noise": 0.02}  # per row; sizes must follow faster than shapes
WIDEST = {"lengthscale": 0.03, "variance": 0.3, "noise": 0.3}  # spreads of η: length scales enter to first order
STRAY, STRAY_VARIANCE = 0.1, 1.0  # mean offsets of η past which first order fails, and past which a refit is due
POINTS, NEIGHBORS = 96, 32  # by default: a row then costs about 0.1 ms, split between the two
DOUBLING_PAYS, MANY_PAY, MANY = 0.96, 0.92, 128  # neighbours double while the variance falls so; many cost cubically
CAPACITY, LATEST, HELD_ROWS = 2048, 512, 32  # rows remembered, the latest among them, and held rows besides
SAMPLE_HORIZON = 100_000  # rows past which the sample favours newer ones, so that it never freezes
ALWAYS_NEAR = 8  # latest rows that are neighbours wherever they lie, as they show a drifting level
RECENT = 64  # rows that stand for the present inputs and time
EPOCH_ROWS = 16  # that one forecast step serves in a replay; neighbours bridge twice as many
DRIFT_IGNORED, DRIFT_BRIDGED = 0.02, 0.1  # of the noise: drift before a forecast is due, without and with neighbours
STAND_IN = 0.7  # the decay of a typical kernel per squared length scale, between RBF's 1/2 and Matérn 5/2's 5/6

# Innovations
LARGEST_NIS, NIS_RATE = 12.0, 0.1  # hyperparameters hear of no more than 3.5 standard deviations; about ten rows count
NIS_ORDINARY, NIS_HIGH, NIS_LOW = 1.5, 3.5, 0.1  # that mean has sd 0.32: chance passes the first, and neither other
NOISE_UP, NOISE_DOWN = 2.0, 0.7  # steps of the noise when it does; too narrow a band is the worse error
TROUBLE_NIS = 16.0  # amid constant surprises the noise grows at once until the latest is 4 standard deviations
PLAUSIBLE = 7.0  # standard deviations; a larger error is analysed at less weight, or it would tear the function
SPREADS, UNFAMILIAR = 3.0, 4.0  # an error on the function's scale; a variance this many times the usual is a new place
BAND_UP, BAND_DOWN, BAND_LOW, BAND_HIGH = 1.019, 0.999, 0.8, 2.0  # steps of 19 to 1 balance at 95% coverage; bounds
BAND_ROWS, SCORE_ROWS = 100, 1000  # rows behind the usual variance and before the band is steered; behind the scores

# Faults and jumps
JUMP_TESTS = (12, 24, 48)  # rows after the onset: a large jump shows at the first, a small one needs more
ONSET_ROWS, AMBIGUOUS = 8, 3  # how long before it was noticed the onset may lie, and how far off it may be
JUMP_SIZES, DECISIVE = (0.001, 0.01, 0.1, 0.5, 3.0), 4.0  # e-folds tried, and the nats (55 to 1) that one must win by
EARLY_RANGES = 11.0  # interquartile; an early spike that stays would set the kernel's variance
FLAT, UNVISITED = 100.0, 0.1  # steps this many ranges of the past show it was stuck; so far in an input's range is new

# Refits
EARLY_REFITS = (2, 3, 5, 8, 12, 18, 28, 44, 72, 128, 320, 960)  # rows; ever rarer, as estimates settle
LONGEST_WAIT, ROUTINE_ROWS = 16_384, 256  # rows between refits, and between records of the hyperparameters
SPIN_UP = 1024  # rows until which a refit analyses all of them again, and the most that it fits: a tenth of a second
BLOCK, TRIAL_BLOCKS = 128, 3  # rows whose joint density is exact, and the blocks on which rival starts are compared
STEPS, SETTLED = 8, 0.1  # of Fisher scoring, and the nats below which a step is the last
FEWEST, SOON = 12, 16  # rows before rival starts are tried; rows that show a changed input before it is refitted
DRIFT_COST, CHANGE_COST = 5.0, 1.0  # nats that drift's four parameters, or any other change, must gain
MUCH_NOISE, SMOOTHER_SCALE = 0.05, 0.55  # of the target's variance may hide detail; a smoother kernel's length scale
PAUSE, LONGEST_PAUSE, SECOND_LOOK = 32, 1024, 96  # rows between refits on surprise; until noise may show as drift
SHARPER, FASTER = 3.0, 10.0  # growth of the kernel's variation, or of a scale or drift, that overturns the members

# The recursive filter. Drifts are variances per usual step of time, as shares of the mean squared error.
RECURSIVE_POINTS = 192  # by default: with more, a cycle takes over 20 ms
NO_WEIGHT = 1e-100  # a smaller interpolation weight counts as none, before its square underflows
LEAST_DRIFT, STILL, MOST_DRIFT = 1e-6, 3e-5, 0.3  # chance seldom lifts a drift from the first to the second
STEER, SLACK = 0.2, 0.13  # a drift's log step per unit of correlation, and the correlation (1% of error) left alone
SIZE_RATE, LAG_RATE, SQUARE_RATE, ECHO_RATE = 0.1, 0.05, 0.03, 0.01  # an echo must span a few visits to each point
JUMP_SLACK, JUMP_LIMIT = 0.25, 10.0  # of the cumulative sum: a jump's correlation of 0.5 passes it in 40 rows
SURGE, CALM_RISE = 3.0, 1.005  # the noise of a jump over its recent low, which rises so much a row
FEWEST_BETWEEN, MOST_LEVEL_STEPS = 8, 32  # rows between cycles for drift; random steps before sampling error is removed
FADED = 0.05  # e-folds of drift that call for a cycle at once, as after a gap

# Inducing points. Novelty is the share of the kernel's variance at a row that they miss.
CANDIDATES, MOST_SWAPS = 320, 8  # rows looked at for a placement, and points moved at once: both bound the time
NEGLIGIBLE, FAR = 1e-3, 0.3  # of the noise: not worth a point; novelty at which a row has left the points behind
SWAP_GAIN = 8.0  # novelty over that of the point that it ousts, since each swap forgets a little
PATIENCE, PATIENCE_BRIDGED = 2, 8  # novel rows before points move, without and with neighbours
