"""The codes that loggers write in place of a reading."""

import math

from livegp.jit import inner


@inner(_nrt=False)
def is_sentinel(value: float) -> bool:
    """Whether loggers commonly write `value` for "no reading": three or more nines, or an integer type's limit."""
    size = abs(value)
    if size < 9.99:
        return False
    if size == 32767 or size == 32768 or size == 65535 or size == 2147483647 or size >= 9e36:
        return True
    shortfall = 10.0 ** math.floor(math.log10(size) + 1) - size
    unit = 1.0 if shortfall > 0.5 else 0.1 if shortfall > 0.05 else 0.01
    return abs(shortfall - unit) < 1e-6 and size > 998 * unit
