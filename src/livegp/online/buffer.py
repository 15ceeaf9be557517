"""The layout of remembered rows, which both streaming engines and the judge of faults share."""

from livegp.core.arrays import Array

# NUMBER is a row's place in the stream, and NOISE its known noise variance or NaN. HELD marks a reading that was not
# learned. JUMPS rises at each shift of the level. ERROR is the one-step error, and INPUT_VARIANCE the variance that
# stand-ins for missing inputs add. The inputs come last.
NUMBER, TIME, Y, NOISE, HELD, JUMPS, _OWN, ERROR, INPUT_VARIANCE, INPUTS = range(10)
# One column is the engine's own. The Kalman filter keeps there the reading less what the inputs explained, and the
# ensemble filter the summed e-folds by which jumps have decorrelated the function.
TIME_PART = DECORRELATION = _OWN


def learned(rows: Array) -> Array:
    """Return the rows that were not held back."""
    return rows.compress(rows[:, HELD] == 0, axis=0) if rows[:, HELD].any() else rows
