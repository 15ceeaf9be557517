"""Stationary kernels as value and slope in squared distance, written once for NumPy and compiled callers."""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import inner
from livegp.numerics.simd import fma

SQUARED_EXPONENTIAL, MATERN12, MATERN32, MATERN52, RATIONAL_QUADRATIC = range(5)
LINEAR, LABELS = -1, -2  # kinds of kernel that are not functions of a distance


@inner(forceinline=True)
def decay(x: float) -> float:
    """Return ``exp(-x)`` for ``x >= 0``, to 1e-14, in a form that vectorises. The C library's does not.

    It levels off at 1e-100, so that products of a few never reach the slow subnormal numbers.
    """
    x = min(x, 230.0)
    k = np.floor(x * 1.4426950408889634 + 0.5)
    r = k * 0.6931471805599453 - x
    r2 = r * r  # Estrin's scheme, whose products need not wait for each other
    low = fma(r2, fma(r, 1 / 120, 1 / 24), fma(r, 1 / 6, 1 / 2))
    middle = fma(r2, fma(r, 1 / 362880, 1 / 40320), fma(r, 1 / 5040, 1 / 720))
    tail = fma(r2 * r2, fma(r2 * r2, fma(r, 1 / 39916800, 1 / 3628800), middle), low)
    # The leading terms round only once. Under long length scales, a posterior variance lies in the last digits.
    series = fma(r, fma(r, tail, 1.0), 1.0)
    return series * np.int64(np.int64(1023 - np.int32(k)) << 52).view(np.float64)


@inner
def profile(kind: int, shape: float, value: Array, slope: Array) -> None:
    """Replace the squared distances in `value` by correlations; put their slopes in squared distance in `slope`.

    `shape` is the rational quadratic's alpha. Matérn 1/2 has no slope at distance zero, and gets 0 there.
    """
    if kind == SQUARED_EXPONENTIAL:
        for i in range(len(value)):
            e = decay(0.5 * value[i])
            value[i], slope[i] = e, -0.5 * e
    elif kind == MATERN12:
        for i in range(len(value)):
            r = math.sqrt(value[i])
            e = decay(r)
            value[i], slope[i] = e, -0.5 * e / r if r > 0 else 0.0
    elif kind == MATERN32:
        for i in range(len(value)):
            r = math.sqrt(3 * value[i])
            e = decay(r)
            value[i], slope[i] = (1 + r) * e, -1.5 * e
    elif kind == MATERN52:
        for i in range(len(value)):
            r = math.sqrt(5 * value[i])
            e = decay(r)
            value[i], slope[i] = (1 + r + r * r * (1 / 3)) * e, -5 / 6 * (1 + r) * e
    else:
        for i in range(len(value)):
            base = 1 + value[i] / (2 * shape)
            e = base**-shape
            value[i], slope[i] = e, -0.5 * e / base
