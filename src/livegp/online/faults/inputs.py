"""Stand in for missing and wild inputs, so that they widen the band and never bend the model.

The state is an array of `COLUMN` records, one per input.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.sentinels import is_sentinel
from livegp.online.faults import constants

COLUMN = np.dtype(
    [(name, float) for name in ("seen", "low", "high", "center", "variance", "lagged", "last", "trust", "wild", "odd")],
    align=True,
)


def new_ranges(inputs: int) -> Record:
    """Return the state for `inputs` columns that have not been seen."""
    return np.zeros(inputs, COLUMN)


@inner(borrowing=True)
def may_be_real(code: float, magnitude: float) -> bool:
    """Whether a quantity of this `magnitude` could take a fault code's value, as prices and saturated sensors do."""
    return 0 < code < min(max(constants.REAL_REACH * magnitude, constants.ALWAYS_REAL), constants.NEVER_REAL)


@inner(borrowing=True)
def _usable(column: Record, value: float) -> bool:
    if column.seen > 0 and column.low <= value <= column.high:
        return True
    if math.isnan(value):
        return False
    span, outside = column.high - column.low, max(column.low - value, value - column.high)
    if (column.seen == 0 or outside > max(span, constants.FAR * abs(value))) and is_sentinel(value):
        return False
    return column.seen < constants.SETTLED or span == 0 or outside <= constants.WILD_SPANS * span


@inner(borrowing=True)
def autocorrelation(column: Record) -> float:
    """Return how much of its departure from its mean a column keeps from one row to the next."""
    return min(max(column.lagged / column.variance, 0.0), 0.999) if column.variance > 0 else 0.0


@inner(borrowing=True)
def screen(ranges: Record, x: Array, steps: float, filled: Array, doubt: Array) -> bool:
    """Copy `x` to `filled`, replacing missing and wild values. Return whether any was replaced.

    The stand-in fades from the last good value to the column's mean, by the column's own autocorrelation
    over `steps` more rows. `doubt` gets the share of the column's variance that it leaves unknown, else 0.
    """
    replaced = False
    for j in range(len(ranges)):
        column = ranges[j]
        filled[j], doubt[j] = x[j], 0.0
        if not _usable(column, x[j]):
            trust = column.trust * autocorrelation(column) ** max(steps, 1.0)
            filled[j], doubt[j] = column.center + trust * (column.last - column.center), 1 - trust * trust
            replaced = True
    return replaced


@inner(borrowing=True)
def strangeness(ranges: Record, x: Array) -> float:
    """Return 0 for inputs like the recent ones, rising to 1 as any goes from 4.5 to 6.3 standard deviations away."""
    farthest = 0.0
    for j in range(len(ranges)):
        farthest = max(farthest, (x[j] - ranges[j].center) ** 2 / (ranges[j].variance + 1e-300))
    return min(max(farthest / constants.STRANGE_SQUARE - 1, 0.0), 1.0)


@inner(borrowing=True)
def is_untried(ranges: Record, x: Array) -> bool:
    """Whether an input has left the one value that it had at every reading so far, as a new label's column does."""
    untried = False
    for j in range(len(ranges)):
        untried |= ranges[j].low == ranges[j].high != x[j] and ranges[j].seen >= constants.SETTLED
    return untried


@inner(borrowing=True)
def track(ranges: Record, x: Array) -> bool:
    """Learn the inputs' ranges from a row. Return whether a column woke up or leapt, which calls for a refit."""
    changed = False
    for j in range(len(ranges)):
        column, value = ranges[j], x[j]
        if not _usable(column, value):
            column.trust *= autocorrelation(column)
            if math.isnan(value):
                continue
            is_code = is_sentinel(value)
            if is_code and not may_be_real(value, max(-column.low, column.high)):
                continue
            column.wild += constants.CODE_WEIGHT if is_code else constants.REPEATED_WILD if value == column.odd else 1.0
            column.odd = value
            if column.wild < constants.WILD_ROWS:
                continue
            changed = True
        if column.seen == 0:
            column.low = column.high = column.center = column.last = value
            changed = True
        changed |= column.low == column.high and value != column.low
        column.seen += 1
        column.low, column.high = min(column.low, value), max(column.high, value)
        rate, gap = 1 / min(column.seen, constants.MOMENT_ROWS), value - column.center
        column.variance += rate * (gap * gap - column.variance)
        column.lagged += rate * (gap * (column.last - column.center) - column.lagged)
        column.center += rate * gap
        column.last, column.trust, column.wild = value, 1.0, max(column.wild - constants.WILD_FADING, 0.0)
    return changed
