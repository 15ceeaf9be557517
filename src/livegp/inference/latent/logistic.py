"""The logistic function averaged over a normal argument, in closed form.

Logistic noise is normal noise whose scale is twice a Kolmogorov variable, so ``σ(f) = E Φ(f/s)``. The
trapezoidal rule in ``log s`` converges so fast that ten scales suffice, however wide the argument is.
"""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled, inner

_DEEPEST = 30.0  # standard deviations; the normal tail underflows soon after


def _scale_mixture() -> Array:
    """Return the squared scales and their weights."""
    x, k = np.geomspace(0.35, 2.6, 10), np.arange(1, 30)[:, None]
    density = ((-1.0) ** (k - 1) * (k * x) ** 2 * np.exp(-2 * (k * x) ** 2)).sum(axis=0)
    return np.array([4 * x**2, density / density.sum()])


_MIXTURE = _scale_mixture()


@inner
def _sums(mixture: Array, mean: float, variance: float) -> tuple[float, float, float, float]:
    """Return ``E σ(f)``, its first two derivatives in the mean, and its integral ``E log(1 + exp f)``."""
    value = slope = bend = integral = 0.0
    for j in range(mixture.shape[1]):
        width = math.sqrt(variance + mixture[0, j])
        z = mean / width
        below = mixture[1, j] * 0.5 * math.erfc(-z / math.sqrt(2.0))
        density = mixture[1, j] * math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        value += below
        slope += density / width
        bend -= density * z / width**2
        integral += mean * below + width * density
    return value, slope, bend, integral


@compiled(nogil=True)
def _log_mean(mixture: Array, means: Array, variances: Array, out: Array) -> None:
    for i in range(len(means)):
        mean, variance = means[i], variances[i]
        # σ(f) = exp(f)·σ(−f) turns the far tail, where the mixture is only absolutely accurate, into the near side.
        mirrored = mean < -variance / 2
        argument = max(-mean - variance if mirrored else mean, -_DEEPEST * math.sqrt(variance))
        value, slope, bend, _ = _sums(mixture, argument, variance)
        slope /= value
        out[0, i] = math.log(value) + (mean + variance / 2 if mirrored else 0.0)
        out[1, i] = 1 - slope if mirrored else slope
        out[2, i] = slope**2 - bend / value


@compiled(nogil=True)
def _mean_log(mixture: Array, means: Array, variances: Array, out: Array) -> None:
    for i in range(len(means)):
        value, slope, _, integral = _sums(mixture, -means[i], variances[i])
        out[0, i], out[1, i], out[2, i] = -integral, value, slope


def log_mean(mean: Array, variance: Array) -> Array:
    """Return ``log E σ(f)``, its slope in the mean and its negative curvature, stacked."""
    out = np.empty((3, mean.size))
    _log_mean(_MIXTURE, mean.flatten(), variance.flatten(), out)
    return out.reshape(3, *mean.shape)


def mean_log(mean: Array, variance: Array) -> Array:
    """Return ``E log σ(f)``, its slope in the mean and its negative curvature, stacked."""
    out = np.empty((3, mean.size))
    _mean_log(_MIXTURE, mean.flatten(), variance.flatten(), out)
    return out.reshape(3, *mean.shape)
