"""Stand in for missing and wild inputs, so that they widen the band and never bend the model.

The state is an array of `COLUMN` records, one per input.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.sentinels import is_sentinel

COLUMN = np.dtype(
    [(name, float) for name in ("seen", "low", "high", "center", "variance", "lagged", "last", "trust", "wild", "odd")],
    align=True,
)
_SPANS = 10.0  # a value this many ranges outside the range seen is wild
SETTLED = 16  # rows before the range means anything
_WILD_ROWS = 4.0  # so many wild values in close succession are real


def new_guard(inputs: int) -> Record:
    """Return the state for `inputs` columns that have not been seen."""
    return np.zeros(inputs, COLUMN)


@inner(borrowing=True)
def _usable(column: Record, value: float) -> bool:
    if column.seen > 0 and column.low <= value <= column.high:
        return True
    if math.isnan(value):
        return False
    span, outside = column.high - column.low, max(column.low - value, value - column.high)
    if (column.seen == 0 or outside > max(span, 0.2 * abs(value))) and is_sentinel(value):
        return False
    return column.seen < SETTLED or span == 0 or outside <= _SPANS * span


@inner(borrowing=True)
def _correlation(column: Record) -> float:
    return min(max(column.lagged / column.variance, 0.0), 0.999) if column.variance > 0 else 0.0


@inner(borrowing=True)
def screen(guard: Record, x: Array, steps: float, filled: Array, doubt: Array) -> bool:
    """Copy `x` to `filled`, replacing missing and wild values. Return whether any was replaced.

    The stand-in fades from the last good value to the column's mean, by the column's own autocorrelation
    over `steps` more rows. `doubt` gets the share of the column's variance that it leaves unknown, else 0.
    """
    replaced = False
    for j in range(len(guard)):
        column = guard[j]
        filled[j], doubt[j] = x[j], 0.0
        if not _usable(column, x[j]):
            trust = column.trust * _correlation(column) ** max(steps, 1.0)
            filled[j], doubt[j] = column.center + trust * (column.last - column.center), 1 - trust * trust
            replaced = True
    return replaced


@inner(borrowing=True)
def strangeness(guard: Record, x: Array) -> float:
    """Return 0 for inputs like the recent ones, rising to 1 as any goes from 4.5 to 6.3 standard deviations away."""
    farthest = 0.0
    for j in range(len(guard)):
        farthest = max(farthest, (x[j] - guard[j].center) ** 2 / (guard[j].variance + 1e-300))
    return min(max(farthest / 20 - 1, 0.0), 1.0)


@inner(borrowing=True)
def track(guard: Record, x: Array) -> bool:
    """Learn the inputs' ranges from a row. Return whether a column woke up or leapt, which calls for a refit."""
    changed = False
    for j in range(len(guard)):
        column, value = guard[j], x[j]
        if not _usable(column, value):
            column.trust *= _correlation(column)
            if math.isnan(value) or is_sentinel(value):
                continue
            column.wild += 0.1 if value == column.odd else 1.0  # a repeated value is more likely a fault code
            column.odd = value
            if column.wild < _WILD_ROWS:
                continue
            changed = True
        if column.seen == 0:
            column.low = column.high = column.center = column.last = value
            changed = True
        changed |= column.low == column.high and value != column.low
        column.seen += 1
        column.low, column.high = min(column.low, value), max(column.high, value)
        rate, gap = 1 / min(column.seen, 500.0), value - column.center
        column.variance += rate * (gap * gap - column.variance)
        column.lagged += rate * (gap * (column.last - column.center) - column.lagged)
        column.center += rate * gap
        column.last, column.trust, column.wild = value, 1.0, max(column.wild - 0.1, 0.0)
    return changed
