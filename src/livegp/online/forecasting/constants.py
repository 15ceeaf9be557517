"""The tuned numbers of forecasts. A rate is a running mean's weight on the newest value.

Those called measured gave the least quantile loss over the benchmark's series, in a flat optimum.
"""

import numpy as np

# The evenly spaced past
SLOTS, FEWEST_SLOTS = 2048, 16  # as many as a model remembers; fewer leave nothing to backtest
ON_TIME, ON_TIME_SHARE = 0.3, 0.8  # of a step: a time this near a slot is on it; irregular times miss more often
OBSERVED_SHARE = 0.5  # of the slots: emptier series are the filter's job
HELD_SHARE = 0.005  # while the filter holds back fewer readings, they are spikes, and else part of the series
EXTREME_SHARE, EXTREME_MARGIN = 0.005, 1.0  # so rare a reading counts only up to one more range beyond the others
BREAK = 0.5  # of the range on either side: a wider gap between earlier and later readings is a new regime
LEAST_POWER = 0.5  # lower powers were no better, and lengthen the upper tail

# Seasons
YOUNG_CYCLES, YOUNG_POWER = 4, 4.0  # with fewer cycles than this, repeating them is weighed by a power of the bands
STRONG_SEASON = 0.5  # of the variance: a filter that lacks such a season has taken its peaks for spikes
REST_CHANCE, REST_CYCLES = 0.01, 8  # that any phase seems to rest by chance; and the fewest cycles that show it
MULTIPLE_SLIP = 0.01  # by which a long season may miss a whole number of short ones, as a year does its weeks
WEAK_SEASON = 0.02  # of the variance about the level: a weaker season adds more noise than it removes; measured
PHASE_SLIP = 0.005  # of a cycle, by which a whole number of steps may miss the period
RIVAL_GAIN = 0.8  # a season found by the filter replaces the calendar's if it leaves this share of the variance

# The simple forecasters; all measured
QUICK_RATE, ANALOGUE_RATE = 0.3, 0.1
CYCLE_RATE, SLOW_RATE, SLOPE_RATE = 1.5, 0.25, 0.125  # per cycle of the short season
STAND_IN_CYCLE = 24  # steps, where there is no season
QUICK_SEASON, SLOW_SEASON, LONG_SEASON, MISSED_SEASON = 0.4, 0.1, 0.2, 0.4
ODD_MISS = 2.5  # mean misses: an odd day moves a seasonal mean no more than that would
MOST_CYCLES, CYCLE_FADING = 60, 0.8  # a year of weeks is within reach

# Stacking; all measured
ANCHORS, LEAD_SPREAD = np.array([1, 4, 12, 48, 168, 384, 768]), 1.45  # leads within this factor of each are backtested
ORIGINS, FEWEST_ORIGINS, MEMORY = 512, 8, 900  # an origin so many steps old counts half
SAME_PHASE, PHASE_WIDTH, LOCAL_ROWS = 10, 0.08, 2048  # extra weight within so much of a cycle, given so many rows
SAME_LEVEL, LEVEL_WIDTH = 10.0, 0.4  # and within so many deviations of the present reading
DENSITY, OVERLAP = 0.7, 0.55  # powers: independent errors grow with the rows per origin, and shrink with the lead
SHARPNESS, RIDGE, HUBER, REWEIGHTINGS = 10, 2.5, 0.4, 2
FEW_WINDOWS = 3.0  # the variance grows by this times the lead's share of the series, as few errors tell little
SIZE_RATES, NEARBY_SIZES = np.array([0.3, 0.05, 0.01]), (0.6, 0.4)  # and the weights of a phase and of the one before
SIZE_FLOOR, SIZE_RIDGE, SIZE_GAIN = 0.2, 10.0, 1.1  # the gain undoes the flattening that the floor causes
TAIL_DOF, SHAPE_PRIOR = 5.0, 3.0  # the Student-t that errors are taken to follow, and how many errors it is worth
LARGEST_ERROR = 4.0  # in deviations of that Student-t, about one in 500: where the largest error seen is taken to lie
SHAPE_LEVELS, LEVEL_TAIL = 5, 0.02  # at which errors have a shape of their own, between these quantiles of the series
LEVEL_SUPPORT = 3.0  # times a level's share of the errors counts, as the neighbouring levels and leads are mixed in

# Wear. Rates are e-folds over the stream's whole age, and variances are in units of a block's noise.
WEAR_ROWS, WEAR_BLOCKS, WEAR_SEASONS = 30, 32, 12  # the fewest readings, the most blocks, the fewest blocks of seasons
WEAR_RATE, WEAR_RATE_WIDTH = 3.0, 0.5  # log-normal: wear shows once it has grown some twenty-fold
WEAR_POWERS = {2.0: 0.15, 1e6: 1.5}  # and their prior weights: cracks and fouling mostly feed on themselves
STRAIGHT_WALK, WEAR_CYCLES = 3, 8  # the most wander of a straight line that is clean; the cycles that give its season
WEAR_SIZE = 1.5  # the least range of the trend, in deviations of the readings about it
WEAR_DOUBT, WEAR_FROM = 0.1, 0.25  # a lower probability is left out, and so are leads under this share of a block
WEAR_RISE, WEAR_E_FOLDS, WEAR_DRAWS = 4.0, 3.0, 512  # the prior's spread of the whole rise, in the blocks' own
WEAR_EASING = 0.1  # the chance per e-fold that it stops speeding up, as growth does on nearing its limit
# The variance of changes over so many rows, over that of single ones, is 1 for white noise and 4 for a random walk.
WEAR_LAG, WEAR_WHITE, WEAR_ODDS_POWER = 4, 1.25, 4.0  # the ratio that chance explains, and the excess's power; measured
WEAR_GROWN = 2.0  # a level must have grown so many times for the growth of its noise to be told
WEAR_ROUGHNESS = 4.0  # of the median block's: up to here, a block's own is put down to chance
WEAR_RETREAT, WEAR_RETREAT_NOISES = 0.5, 6.0  # of the whole rise and of the noise: a fall by both shows an upset
# The variance of a random walk and of its integral over the whole age; and the prior weight beside them of no trend,
# a straight one, and wear. Under a tenth of random walks and of white noise then pass for wear.
WANDERS = [
    (0, 0, 30, 3, 4),
    (3, 0, 6, 1, 1),
    (20, 0, 6, 1, 0.5),
    (150, 0, 6, 1, 0.2),
    (3e3, 0, 6, 1, 0.1),
    (0, 100, 0, 0.2, 0),
    (10, 3e3, 0, 0.3, 0),
    (100, 1e5, 0, 0.3, 0),
]

# The filter's share
STACK_ODDS, SPREAD_POWER, RECORD_POWER = 3.0, 2.0, 2.0  # for the stack, and powers of the filter's over its; measured
TAILS_POWER = 6.0  # of the tails of the filter's errors over normal ones: bursts suit the stack's quantiles; measured
MISFIT = 0.03  # the excess of the filter's errors, over the stack's and over normal tails, that halves the odds
WINDOWS = 60  # the odds halve at the lead that fits so often into the series, as the stack then begins to fit chance
FULL_SUPPORT = 16.0  # independent errors at which the stack has a quarter of its odds

# Shapes
PILE, PILE_SHARE, PILE_VALUES = 5, 0.01, 10  # a limit is returned to so often, in a range of so many other values
ZERO_SHARE = 0.2  # of the readings: with more zeros, a forecast of under half the least other reading is zero
DEPENDENCE = 0.2  # the autocorrelation of being zero, beyond chance, from which the latest readings alone decide
DEMAND_MEMORIES, DEMAND_GAIN = (400, 130, 40), 3.0  # in steps; and the log-likelihood that a shorter one must gain
METER_RISES, RESET_SHARE, FEWEST_RESETS = 8, 0.25, 3  # a reset falls to under this share of the reading before it
RESETS_KEPT = 28  # the cycles that tell what a meter will read after its next reset

# Holidays
NORMAL_WEEKS = 3  # on either side, which tell what the day would have been
HOLIDAY_PRIORS = 0.5, 0.2  # the days that a guess at the likeness is worth, and one at the offset
FALSE_HOLIDAYS = 0.5  # the yearly days that chance may add to those found; measured
HOLIDAY_DOUBT = 0.3  # the error of an effect that has not been seen, as a share of it
