"""Random numbers and sample moments for compiled code. The generator's state is one integer, cheap to pass and save."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot


@inner(borrowing=True)
def uniform(control: Record) -> float:
    """Return a number in (0, 1), by SplitMix64."""
    control.seed += np.uint64(0x9E3779B97F4A7C15)
    bits = control.seed
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inner(borrowing=True)
def mean_of(values: Array) -> float:
    """Return the mean of a vector."""
    a = b = c = d = 0.0  # four sums hide an addition's latency
    for i in range(len(values) % 4, len(values), 4):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
    for i in range(len(values) % 4):
        a += values[i]
    return (a + b + c + d) / len(values)


@inner(borrowing=True)
def center(values: Array) -> tuple[float, float]:
    """Subtract the mean in place. Return it, and the sample variance."""
    mean = mean_of(values)
    for i in range(len(values)):
        values[i] -= mean
    return mean, dot(values, values) / (len(values) - 1)


@inner
def strides(control: Record, count: int) -> Array:
    """Return uniform numbers of unit variance less their mean: as good as normal ones for a walk, and far quicker."""
    values = np.empty(count)
    for i in range(count):
        values[i] = math.sqrt(12.0) * uniform(control)
    center(values)
    return values


@inner
def normals(control: Record, count: int) -> Array:
    """Return standard normal numbers less their mean, by Marsaglia's polar method."""
    values, i = np.empty(count), 0
    while i < count:
        a, b = 2 * uniform(control) - 1, 2 * uniform(control) - 1
        radius = a * a + b * b
        if radius < 1:
            stretch = math.sqrt(-2 * math.log(radius) / radius)
            values[min(i + 1, count - 1)], values[i] = b * stretch, a * stretch
            i += 2
    center(values)
    return values
