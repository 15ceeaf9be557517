"""The judge's tuned numbers. Errors are in predicted standard deviations, and a rate is a running mean's weight."""

# Readings
WARM_UP = 12  # rows before the band is trusted to reject anything
MOMENT_ROWS = 500.0  # behind running moments: enough for a variance good to 6%
SURPRISE = 4.5  # normal errors pass it once in 150,000 rows
ABSURD = 10.0  # beyond the tails of real noise
FAR = 0.2  # of its own size: a fault code that is nearer than this to the other values may be a reading
ALWAYS_REAL, NEVER_REAL = 100.0, 1000.0  # prices and percentages end at 99.99; nothing ordinary stops at 9999
REAL_REACH = 20.0  # times a quantity's usual magnitude, within which 999 may be where its sensor saturates
STUCK_SQUARE, STUCK_ROWS = 49.0, 100  # a negative value 7 spreads below the readings is refused for so long
VAST_SQUARE, BURST_ROWS = 600.0, 24  # errors of 25 spreads that agree on no level are refused for so long
AGREEMENT = 0.1  # of the error: vast readings as close as this agree on a level
DISCRETE = 0.3  # the share of repeats that marks a quantised or resting stream
ONE_COUNT = 1.5  # of the resolution: between one count and two
LEAP_CHANGES = 5.0  # mean changes: a leap is larger than any that normal noise makes in a thousand rows
STEP_CHANGES = 12.0  # mean changes: a smaller surprise may be the stream's own motion, and is no shift until confirmed
OVERSHOOT, DOUBTFUL = 0.25, 3.0  # ranges beyond the range that a prediction may go freely, and deviations of doubt
WIDEST_RANGES = 2.0  # in a leaping stream's standard deviation; cut off at 0, more would lift the mean out of range
TROUBLE, TROUBLE_KEPT = 3.6, 0.85  # this fading count passes that at the fifth surprise in a row, one after a shift
LASTING_START, LASTING_RATE = 0.3, 0.15  # so that three surprises borne out make the next one believed
LASTING, LASTING_AGAIN = 0.55, 0.45  # better than even odds; less will do directly after another surprise
CUSUM_CLIP, CUSUM_SLACK, CUSUM_LIMIT = 3.5, 1.0, 9.9  # four rows confirm a large shift; chance, one row in a million

# The alarm threshold, tracked as a quantile by stochastic approximation
ESTIMATED_BAND = 0.01  # a Student-t quantile is about z (1 + z²/4ν); this is ν = 25
NEAR_MISS, NEAR_SHARE = 1.5, 0.85  # alarms within this multiple of the threshold count; most false ones are such
CHANCE_ALARMS = 2.0  # chance often gives so many in the rows that should hold one; at twice this, the threshold leaps
FEW_ALARMS = 0.5  # with fewer, a threshold that has leapt comes down in proportion to its height
FEWEST_GROSS = 7.0  # before a gross alarm may make it leap, so that a handful of true faults leave it where it was
SELDOM_LASTING = 0.35  # a share of lasting surprises that the first one passes, and a pair among lone spikes does not
PACE, FASTEST_PACE = 0.003, 0.04  # steps go as 1/√rate, which keeps the threshold's jitter alike at every rate
THRESHOLD_LOW, FASTEST_FALL = 0.9, 20.0  # its least, over the normal quantile; in paces: it halves in an alarm's rows

# Inputs
SETTLED = 16  # rows before a range means anything
WILD_SPANS = 10.0  # ranges outside the range seen, which even heavy tails seldom reach in one step
WILD_ROWS, WILD_FADING = 4.0, 0.1  # as many wild values as confirm a shift are real; ten ordinary ones cancel one
CODE_WEIGHT = 2.0  # of nines that may be real: an input must be known before the errors that it causes are a shift
REPEATED_WILD = 0.1  # the weight of a wild value that repeats, which is more likely a fault code
STRANGE_SQUARE = 20.0  # an input is strange from 4.5 standard deviations away, and wholly so at twice this square

# Hindsight. Ranges are interquartile, from the median.
EARLY_RANGES = 30.0  # gross among the first rows, whose quartiles are rough
BURST_RANGES, BURST_OVER = 100.0, 8  # later ones passed the judge and must be far worse, with so many sound rows since
WITNESSES, ALIKE = 2, 2.0  # neighbours whose errors are within this factor of a held row's; one could be chance
APPEALS = 128  # the latest held rows that are reviewed, which bounds the time
FLAT_ROWS, FLAT_RUNS = 32, 2  # so many equal readings are a stuck sensor, unless more such runs are remembered
NOISE_SHARES = (0.0, 0.003, 0.02, 0.1, 0.3, 1.0)  # of the squared errors, tried as added noise against a jump
