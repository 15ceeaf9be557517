"""The codes that loggers write in place of a reading."""

import math

from livegp.numerics.jit import inner

_LIMITS = (2.0**15 - 1, 2.0**15, 2.0**16 - 1, 2.0**31 - 1, 2.0**31, 2.0**32 - 1)


@inner(borrowing=True)
def is_sentinel(value: float) -> bool:
    """Whether loggers commonly write `value` for "no reading": three or more nines, or an integer type's limit."""
    size = abs(value)
    if size < 9.99:
        return False
    if size in _LIMITS or size >= 9e36:
        return True
    shortfall = 10.0 ** math.floor(math.log10(size) + 1) - size
    unit = 1.0 if shortfall > 0.5 else 0.1 if shortfall > 0.05 else 0.01
    return abs(shortfall - unit) < 1e-6 and size > 998 * unit
