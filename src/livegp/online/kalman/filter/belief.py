"""A Gaussian belief about n states, and the small dense loops that update it.

A belief is one ``(n + 1, n)`` array: ``D = P − P_prior`` and then the mean. Under stationary dynamics
``D ← A D Aᵀ``, so no process noise is ever formed, and a belief of zeros is the prior. n is a multiple of 8.
D is symmetric, and only its square blocks on and below the diagonal are kept, which halves the work on a large one.
"""

import math
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import inner
from livegp.numerics.simd import LANES, dot, fma, four_dots

_BLOCK = 32  # states: smaller blocks would save work, but their loops are too short to vectorise well


def padded(size: int) -> int:
    """Round `size` up to whole vector registers."""
    return -(-size // LANES) * LANES


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, which the vector loops read fastest."""
    raw = np.zeros(math.prod(shape) + LANES)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + math.prod(shape)].reshape(shape)


def realigned(arrays: Any) -> Any:
    """Return a named tuple with its float arrays copied to start on cache lines."""
    copies = []
    for item in arrays:
        if isinstance(item, np.ndarray) and item.dtype == float:
            copies.append(aligned_zeros(*item.shape))
            copies[-1][...] = item
        else:
            copies.append(item)
    return type(arrays)(*copies)


@inner(borrowing=True)
def copy_first(stack: Array, index: int) -> None:
    """Set ``stack[index] = stack[0]`` in a stack of matrices."""
    for i in range(stack.shape[1]):
        source, target = stack[0, i], stack[index, i]
        for j in range(len(source)):
            target[j] = source[j]


@inner(borrowing=True, forceinline=True)
def block_start(i: int) -> int:
    """Return the first state of the block that holds state `i`."""
    return i // _BLOCK * _BLOCK


@inner(borrowing=True, forceinline=True)
def kept(i: int, n: int) -> int:
    """Return how many entries of row `i` of a belief are kept."""
    return min(block_start(i) + _BLOCK, n)


@inner(borrowing=True)
def copy_belief(stack: Array, index: int) -> None:
    """Set ``stack[index] = stack[0]`` in a stack of beliefs."""
    for i in range(stack.shape[1]):
        source, target = stack[0, i], stack[index, i]
        for j in range(kept(i, len(source))):
            target[j] = source[j]


@inner(borrowing=True)
def spread_of(belief: Array, v: Array, out: Array) -> None:
    """Set ``out = D v``. Four rows share each pass."""
    n = belief.shape[1]
    for i in range(0, n, 4):
        row0, row1, row2, row3 = belief[i], belief[i + 1], belief[i + 2], belief[i + 3]
        out[i], out[i + 1], out[i + 2], out[i + 3] = four_dots(v[: kept(i, n)], belief, i)
        a, b, c, d = v[i], v[i + 1], v[i + 2], v[i + 3]
        for j in range(block_start(i)):
            out[j] = fma(a, row0[j], fma(b, row1[j], fma(c, row2[j], fma(d, row3[j], out[j]))))


@inner(borrowing=True)
def add_state(belief: Array, target: int, source: int, amount: float) -> None:
    """Let the state `target` gain `amount` times the state `source`."""
    n, shared = belief.shape[1], belief[max(target, source), min(target, source)]
    own = belief[target, target] + amount * (2 * shared + amount * belief[source, source])
    for j in range(n):
        moved = belief[max(target, j), min(target, j)] + amount * belief[max(source, j), min(source, j)]
        belief[target, j] = belief[j, target] = moved
    belief[target, target] = own
    belief[n, target] += amount * belief[n, source]


@inner(borrowing=True)
def assimilate(belief: Array, fade: Array, cross: Array, error: float, variance: float) -> None:
    """Fade each state towards its prior, then condition on one observation: the Kalman update.

    `cross` is the covariance of the faded states with the observation, whose `variance` includes the noise.
    """
    n, precision = belief.shape[1], 1 / variance
    for i in range(0, n, 2):
        row0, row1 = belief[i], belief[i + 1]
        fade0, fade1, gain0, gain1 = fade[i], fade[i + 1], -cross[i] * precision, -cross[i + 1] * precision
        for j in range(kept(i, n)):
            f, c = fade[j], cross[j]
            row0[j] = fma(fade0 * f, row0[j], gain0 * c)
            row1[j] = fma(fade1 * f, row1[j], gain1 * c)
    mean = belief[n]
    for j in range(n):
        mean[j] = fade[j] * mean[j] + cross[j] * (error / variance)


@inner(borrowing=True)
def regress(belief: Array, features: Array, error: float, noise: float, keep: float, fade: Array, cross: Array) -> None:
    """Take one step of Bayesian linear regression whose weights, standard normal a priori, drift by `keep`."""
    n = belief.shape[1]
    spread_of(belief, features, cross)
    for j in range(n):
        fade[j] = keep
        cross[j] = features[j] + keep * keep * cross[j]
    assimilate(belief, fade, cross, error, noise + max(dot(features[:n], cross), 0.0))
