"""The row loop's tuned numbers. A rate is a running mean's weight on the newest row.

Those called measured gave the least CRPS over the benchmarks' made-up and real streams, in a flat optimum.
"""

# The filter
WINDOW = 8  # rows on which the residual is conditioned: one vector register
LINEAR_REACH = 1e3  # spreads: beyond it, linear features would cost the other states their digits
ANCHORED_SHARES = 1 / 3, 3 / 4  # of the inducing points: the least and most that rows never replace
LARGEST_JUMP = 1e6  # in predicted variances: six of a double's digits
LEAP = 10.0  # in the filter's standard deviations: beyond the tails of real noise
SWAP_RESIDUAL, SWAP_VARIANCE = 1.2, 0.05  # a row replaces a point when the residual passes this mix of settled values
SHIFT_LOOKBACK, SHIFT_EXCESS = 64, 4  # the most rows, and the most of its squared size, put down to one shift
NUGGET_OF_NOISE, NUGGET_OF_PRIOR, ROUNDING = 1e-4, 1e-12, 1e-15  # too small to matter, too large for rounding to undo
NOISE_BINS = 16  # along an input: a regime of one row in ten fills one

# Change detection, against the values just after the last refit
RESIDUAL_RATE, RESIDUAL_GROWTH = 0.05, 3  # twenty rows have left the inducing points behind
HELD_RATE, HELD_SHARE = 0.005, 0.03  # real spikes are rarer than this
SIZE_RANGE, URGENT_SIZE = (0.3, 2.5), 5  # beyond the swings of the slow mean of |error| on steady streams
CHANGE_DELAY = 8  # rows to gather before the refit that answers a change
FEWEST_TO_LEARN = 4  # rows; fewer say nothing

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
FAR_AGEING = 16.0  # rows that one error far ahead stands for in forgetting, as only about so few train its horizon
NOVEL_EXCESS, LARGEST_RESCALE = 3.0, 4.0  # in logs: variance that passes uncorrected, and the most that is corrected
MEAN_ROWS, VARIANCE_ROWS, PEAK_ROWS = 300.0, 32.0, 2000.0  # behind running means, by how noisy each quantity is
BAND, MISSES = 1.98, 0.05  # the 95% interval's half width in deviations, within 1% for every shape from 4 degrees up
STRETCH_PACE, STRETCH_ROWS, LEAST_PACE, STRETCH_RANGE = 3, 60, 0.004, (-0.3, 1.0)  # Robbins-Monro, for a quantile
PEAK_START, PEAK_WEIGHT, NORMAL_PEAK = 0.48, 30, 0.383  # P(|z| < ½): of 4 degrees of freedom, worth 30 rows; normal
DOF_OFFSET, DOF_SLOPE, DOF_RANGE = 1.8, 0.22, (4.0, 50.0)  # dof ≈ offset + slope / (peak − normal peak)
LEVEL_ROWS = 12, 200  # behind the quick and the slow mean of the readings
SIZE_RATES = 0.35, 0.1, 0.007  # of the quick, medium and slow mean of |error|; measured
SIZE_CHANGE, TROUBLE_RATE, SIZE_CLIP = (0.45, 2.2), 0.3, 6  # past chance the slow mean hurries; one error counts so far
