"""The softmax averaged over independent normal arguments, as one integral however many classes there are.

The softmax is the chance that a class is the largest once Gumbel noise is added to each. With that noise as a
mixture of normals, class c wins with probability ``∫ densityᶜ(u) Πₖ cdfᵏ(u) du``, over the other classes k.
"""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled, inner

# Weights, means and variances, fitted to the Gumbel density by maximum likelihood. The cdf is within 0.005.
_NOISE = np.array([[0.4539, 0.4476, 0.0985], [-0.2463, 0.9598, 2.6343], [0.4083, 0.9049, 2.6861]])
_NODES = 32  # the trapezoidal rule is then more accurate than the mixture
_REACH = 5.5  # standard deviations
_WORST_GAP = 8.0  # standard deviations; a row that is wrong by more counts as wrong by this much


@inner
def _tabulate(mean: Array, variance: Array, low: float, table: Array, leader: Array) -> float:
    """Fill `table` with each class's cdf and its three derivatives, and `leader` with the cdf of the largest.

    The nodes start at `low`. Returns their spacing.
    """
    high = (mean + _NOISE[1, -1] + _REACH * np.sqrt(variance + _NOISE[2, -1])).max()
    step = (high - low) / (_NODES - 1)
    table[:], leader[:] = 0.0, 1.0
    for c in range(len(mean)):
        for j in range(_NOISE.shape[1]):
            weight, sharpness = _NOISE[0, j], 1 / math.sqrt(variance[c] + _NOISE[2, j])
            for q in range(_NODES):
                z = (low + q * step - mean[c] - _NOISE[1, j]) * sharpness
                density = weight * sharpness * math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
                table[c, q, 0] += weight * (0.5 * math.erfc(-z / math.sqrt(2.0)) if z < _REACH else 1.0)
                table[c, q, 1] += density
                table[c, q, 2] -= density * sharpness * z
                table[c, q, 3] += density * sharpness**2 * (z * z - 1)
        for q in range(_NODES):
            table[c, q, 0] += 1e-300
            leader[q] *= table[c, q, 0]
    return step


@compiled(nogil=True)
def _proba(means: Array, variances: Array, out: Array) -> None:
    table, leader = np.empty((means.shape[1], _NODES, 4)), np.empty(_NODES)
    for i in range(len(means)):
        low = (means[i] - _REACH * np.sqrt(variances[i] + _NOISE[2, 0])).max()
        step = _tabulate(means[i], variances[i], low, table, leader)
        for c in range(len(table)):
            for q in range(_NODES):
                out[i, c] += step * leader[q] * table[c, q, 1] / table[c, q, 0]


@compiled(nogil=True)
def _log_mean(means: Array, variances: Array, codes: Array, out: Array, values: Array) -> None:
    table, leader = np.empty((means.shape[1], _NODES, 4)), np.empty(_NODES)
    for i in range(len(means)):
        mean, own, spread = means[i], codes[i], variances[i] + _NOISE[2, 0]
        mean[own] = max(mean[own], (mean - _WORST_GAP * np.sqrt(spread + spread[own] + _NOISE[2, -1])).max())
        # To win, the class must meet each other one somewhere between their means.
        share = spread[own] / (spread + spread[own])
        share[own] = 1.0
        low = (mean[own] + share * (mean - mean[own]) - _REACH * np.sqrt(share * spread)).max()
        step, mass = _tabulate(mean, variances[i], low, table, leader), 1e-300
        for q in range(_NODES):
            others = leader[q] / table[own, q, 0]
            wins = others * table[own, q, 1]
            mass += wins
            for c in range(len(mean)):
                weight, order = (others, 2) if c == own else (wins / table[c, q, 0], 1)
                out[0, i, c] -= weight * table[c, q, order]
                out[1, i, c] += weight * table[c, q, order + 1]
        for c in range(len(mean)):
            out[0, i, c] /= mass
            out[1, i, c] = out[0, i, c] ** 2 - out[1, i, c] / mass
        values[i] = math.log(step * mass)


def mean_proba(mean: Array, variance: Array) -> Array:
    """Return ``E softmax(f)``. All arrays are ``(classes, rows)``."""
    out = np.zeros(mean.T.shape)
    _proba(mean.T.copy(), variance.T.copy(), out)
    return out.T


def log_mean(mean: Array, variance: Array, codes: Array) -> tuple[Array, Array, Array]:
    """Return each row's ``log E softmax(f)[code]``, its slope in each mean and its negative curvature."""
    out, values = np.zeros((2, *mean.T.shape)), np.empty(len(codes))
    _log_mean(mean.T.copy(), variance.T.copy(), codes, out, values)
    return values, out[0].T, out[1].T
