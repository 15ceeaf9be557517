"""The event detector's tuned numbers. Those called measured lie in a flat optimum of Numenta's score."""

# The statistics, in the order of the tables below
READING, MEAN, ERROR, MEAN_ERROR, ROUGHNESS, SEASON, SLOW_MEAN = range(7)
QUICK_ROWS, ROUGH_ROWS, SLOW_ROWS, NOISE_ROWS = 8.0, 48.0, 100.0, 500.0  # behind running means
BIAS_ROWS, BIAS_UNIT = 400.0, 0.15  # the errors' slow mean is good to 0.04 of their size, and three times that counts
COUNT_SHARE = 0.5  # of the least change between readings: then one count is within the margin
SEASON_SHARE, SEASON_ROWS = 0.25, 12.0  # the season is compared over this share of its period, or so many rows

# A statistic is novel when it passes its record by the larger of two margins. The second is beyond normal noise.
RANGE_MARGINS = 0.05, 0.05, 0.1, 0.05, 0.5, 0.25, 0.4  # of the range between its two records; measured
NOISE_MARGINS = 2.5, 1.5, 2.5, 0.6, 0.3, 0.7, 0.8  # mean absolute errors; for roughness and season, a log ratio
DELAYS = 1, 3, 1, 3, 64, 64, 256  # rows until a value counts as a record, or a gradual change would pass unseen
DRIFT_DELAY_SHARE = 0.125  # the slow mean's delay grows with the stream's age, so that ever slower drifts show
YOUNG_ROWS = 500.0  # the slow mean's margin is a whole range wider at this age, and a tenth at ten times it
WARM_UP = 100, 100, 100, 100, 200, 200, 400  # rows in which records are only gathered
STRIDE = 4  # rows between looks at the last three statistics, which move slowly
UNSETTLED = 12  # the first predictions are guesses at the units
FADE_ROWS, LONGEST_FADE = 8000.0, 1e6  # records fade over so many rows, or the stream's age; measured
WIDENING = 0.5  # of the range: the most that an episode adds to a record, unless an earlier one went as far

# Episodes
QUIET_ROWS = 32  # without novelty, that end an episode; measured
SPIKE_ERRORS = 4.0  # mean errors: a record reading that the filter missed by less was reached gradually
SHIFT_ERRORS = 1.5  # likewise, for a record of the quick mean
STEADY_ERRORS = 4.0  # likewise, the range of a slow mean under noise alone, even if that is correlated
SHIFT_ROWS = 4  # displaced in succession, as the judge of faults has it
SETTLING_ROWS = 300  # that the slow mean takes to catch up with a sudden change
ROUGH_CLIP, ROUGH_FLOOR = 4.0, 0.05  # one change counts for so many usual ones; and the least, in mean errors

# Durations: of one repeated reading, and of no reading
DURATION_MARGIN = 2.0  # times the record, which doubles a geometric tail's logarithm
STUCK_ROWS, SILENT_STEPS = 16.0, 10.0  # less is a logger's hiccup
FEWEST_DURATIONS = 30  # before their record means anything

# The season's profile
PHASES, PROFILE_CYCLES = 48, 4.0  # bins of a period, and the cycles that each averages
SHORTEST_PERIOD = 4  # rows: fewer give a season no shape
SAME_PERIOD = 0.05  # an estimate within this share of the last keeps the profile
LEAST_SEASON = 0.1  # of the usual swing: a season that has been this weak before cannot be missed
