"""Noise that depends on the inputs: a factor on its variance, in straight pieces along each of a few columns."""

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.kalman.constants import NOISE_BINS

PROFILE = np.dtype([("column", np.int64), ("knots", float, NOISE_BINS), ("factors", float, NOISE_BINS)], align=True)


@inner(borrowing=True)
def noise_factor(profiles: Record, x: Array) -> float:
    """Return the noise's variance at `x`, over its mean."""
    factor = 1.0
    for profile in profiles:
        value, knots, factors, high = x[profile.column], profile.knots, profile.factors, 1
        while high < NOISE_BINS - 1 and knots[high] < value:
            high += 1
        gap = knots[high] - knots[high - 1]
        share = min(max((value - knots[high - 1]) / gap, 0.0), 1.0) if gap > 0 else 1.0
        factor *= factors[high - 1] + share * (factors[high] - factors[high - 1])
    return factor


@compiled(borrowing=True)
def _fill_factors(profiles: Record, X: Array, out: Array) -> None:
    for i in range(len(X)):
        out[i] = noise_factor(profiles, X[i])


def noise_factors(profiles: Record, X: Array) -> Array:
    """Return the `noise_factor` of each row."""
    out = np.ones(len(X))
    if len(profiles):
        _fill_factors(profiles, np.ascontiguousarray(X), out)
    return out
