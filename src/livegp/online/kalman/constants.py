"""The Kalman engine's tuned numbers. A rate is a running mean's weight on the newest row.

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
NUGGET_OF_NOISE, NUGGET_OF_PRIOR, ROUNDING = 1e-4, 1e-12, 1e-15  # too small to matter, too large for rounding to undo

# The filter
WINDOW = 8  # rows on which the residual is conditioned: one vector register
LINEAR_REACH = 1e3  # spreads: beyond it, linear features would cost the other states their digits
ANCHORED_SHARES = 1 / 3, 3 / 4  # of the inducing points: the least and most that rows never replace
LARGEST_JUMP = 1e6  # in predicted variances: six of a double's digits
LEAP = 10.0  # in the filter's standard deviations: beyond the tails of real noise
SWAP_RESIDUAL, SWAP_VARIANCE = 1.2, 0.05  # a row replaces a point when the residual passes this mix of settled values
SHIFT_LOOKBACK, SHIFT_EXCESS = 64, 4  # the most rows, and the most of its squared size, put down to one shift

# Inducing points
MOST_POINTS = 256  # the cost per row goes as their square
DOUBLING_PRICES = {64: 0.04, 128: 0.25, MOST_POINTS: 0.3}  # e-folds of variance that the second half must cut; measured
PRICED_INPUTS = 7  # with fewer the price falls in proportion, as more of the promised gain is real
MIDDLING_INPUTS, MIDDLING_PRICE = range(5, 13), 2.4  # here a second 64 points seldom keep their promise; measured
PROBE_ROWS, CHANGE_ROWS = 256, 64  # the latest, on which the gain and the function's change in a row are measured
HARMLESS_SHARE = 0.01  # of the unpredictable variance; measured
CANDIDATES, POOL, RECENT_CANDIDATES, RECENT_POWER = 3, 6, 2, 3  # per point, so that picking costs less than a step

# Change detection, against the values just after the last refit
RESIDUAL_RATE, RESIDUAL_GROWTH = 0.05, 3  # twenty rows have left the inducing points behind
HELD_RATE, HELD_SHARE = 0.005, 0.03  # real spikes are rarer than this
SIZE_RANGE, URGENT_SIZE = (0.3, 2.5), 5  # beyond the swings of the slow mean of |error| on steady streams
CHANGE_DELAY = 8  # rows to gather before the refit that answers a change

# When to refit
EARLY = 64  # rows during which refits are tiny and frequent
DOUBLING_ROWS, GROWTH, LONGEST_WAIT = 32, 0.6, 32768  # geometric, so that the total cost goes as the rows' logarithm
NEARLY_DUE = 0.8  # a refit past this share of the way stands in for the regular one
ROWS_PER_CREDIT = 8000  # an extra refit takes about as long as filtering half as many rows
CREDIT, MOST_CREDIT, RESERVE = 5, 18, 3  # extra refits in hand, one more per input past many; those for urgent changes
FOLLOW_UP_ROWS, FOLLOW_UP_GROWTH, FOLLOW_UP_WAIT = 256, 5, 32  # two or three refits see a change through
STILL_ROWS, STILL_WAIT = 8, 16  # equal readings that put a refit off, and for how long
REPLAY_WORK, LEAST_REPLAY = 2e7, 16  # rows times squared states per task: a few milliseconds

# Learning hyperparameters
SAMPLE_ROWS, SAMPLE_PER_INPUT, MOST_SAMPLE_ROWS = (
    144,
    2,
    320,
)  # a step on so many takes a millisecond; 96 miss narrow features
NEWEST_ROWS, RUN_ROWS, LONE_SHARE = 32, 8, 8  # runs show the terms in time; one row in eight stands alone
RECENCY, SERIES_RECENCY = 4.0, 2.0  # powers of a run's uniform age; slow variation in time needs older rows
CROWDED_ROWS, GROUP_ROWS, SAMPLE_GROUPS, START_GROUPS = 300, 6, 6, 24  # a sample of more rows misses close neighbours
AWAY_ROWS = 64  # of a sample, from regions that the inputs have left
SAMPLES_KEPT = 4  # the hyperparameters answer to about so many samples
COLD_STEPS, WARM_STEPS, SETTLED_NATS = 5, 3, 0.5  # measured; a step that gains less is within sampling error
RADIUS, LEAST_RADIUS, RADIUS_SHRINK, RADIUS_GROWTH = 1.5, 0.3, 0.5, 1.5  # of a step in logs, adapted as in Rprop
MOVED, TREND_GROWING = 0.05, 0.1  # off its prior, a value counts as learned; and a trend as long as the stream
FEWEST_TO_LEARN, FEWEST_FOR_STARTS, START_ROWS = 4, 8, 512  # fewer say nothing; more add only time
MANY_INPUTS = 8  # past this, steps alone seldom find the inputs that matter
FINE_STRUCTURE, FINER_SCALES = 0.6, (3, 12, 50, 200)  # neighbours' share of the errors' variance; a factor of 4 apart
STALE_ROWS = 50.0  # of age, for which an old row's residual variance counts once more as noise
KNOWN_NOISE_ROWS = 256  # recent rows whose given noise stands for the next row's
RECALIBRATE = 128  # rows under which new columns restart the calibration, as they can cut the errors tenfold

# Calibration by horizon
HORIZONS = (1.0, 2.5, 6.0, 20.0, 60.0)  # in usual intervals between labels, a factor of about 3 apart
LIFETIMES = (7, 31, 97)  # rows that frozen copies live: primes, in step with no season, that span the horizons
WELL_CALIBRATED = 8192  # rows after which a frozen copy predicts every fourth row, not every second
CALIBRATED, DEPARTURE = 100, 1.5  # rows before a horizon may alarm, and its threshold over that of the next row
YOUNG_ROWS, YOUNG_PARAMETERS = 100, 8  # until then the variance grows by parameters over rows, as Akaike's does
HELD_LASTING = 0.2  # where surprises last more often than this, held rows train the band too
MEAN_PRIOR, MEAN_DRIFT, SIZE_DRIFT = 0.3, 5e-5, 1e-4  # the weights' prior deviation, and forgetting per row; measured
SIZE_PRIORS = (0.4,) * 4 + (0.3,) + (0.08,) * 3 + (0.2,) * 3  # for recent sizes, novelty, level and moves; measured
MEAN_DOF, SIZE_DOF, SIZE_SCALE = 10, 5, 0.857  # Student-t scores; at this scale, 5 degrees of freedom fit a normal
SIZE_INFORMATION = 2 * SIZE_DOF / (SIZE_DOF + 3)  # Fisher's, of a Student-t about its log scale
OVERLAP = 0.5  # added noise per horizon: errors far ahead share their causes, so each tells less
NOVEL_EXCESS, LARGEST_RESCALE = 3.0, 4.0  # in logs: variance that passes uncorrected, and the most that is corrected
MEAN_ROWS, VARIANCE_ROWS, PEAK_ROWS = 300.0, 32.0, 2000.0  # behind running means, by how noisy each quantity is
BAND, MISSES = 1.98, 0.05  # the 95% interval's half width in deviations, within 1% for every shape from 4 degrees up
STRETCH_PACE, STRETCH_ROWS, LEAST_PACE, STRETCH_RANGE = 3, 60, 0.004, (-0.3, 1.0)  # Robbins-Monro, for a quantile
PEAK_START, PEAK_WEIGHT, NORMAL_PEAK = 0.48, 30, 0.383  # P(|z| < ½): of 4 degrees of freedom, worth 30 rows; normal
DOF_OFFSET, DOF_SLOPE, DOF_RANGE = 1.8, 0.22, (4.0, 50.0)  # dof ≈ offset + slope / (peak − normal peak)
LEVEL_ROWS = 12, 200  # behind the quick and the slow mean of the readings
SIZE_RATES = 0.35, 0.1, 0.007  # of the quick, medium and slow mean of |error|; measured
SIZE_CHANGE, TROUBLE_RATE, SIZE_CLIP = (0.45, 2.2), 0.3, 6  # past chance the slow mean hurries; one error counts so far

# Noise that depends on the inputs
NOISE_BINS, NOISE_BIN_ROWS, NOISE_INPUTS = 16, 12, 2  # a regime of one row in ten fills a bin; its size is known to 30%
NOISE_NEIGHBOURS, NOISE_CLIP = 65, 10  # rows that set an error's usual size, and the most times that size that counts
NOISE_COST, NOISE_COST_PER_ROW = 20.0, 0.02  # nats: chance gives half a nat per bin, and less than 2% is not worth it
SETTLING = 8  # the errors of one row in so many, the first, show ignorance and not noise
