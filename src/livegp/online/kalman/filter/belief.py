"""A Gaussian belief about n states, and the small dense loops that update it.

A belief is one ``(n + 1, n)`` array: ``D = P − P_prior`` and then the mean. Under stationary dynamics
``D ← A D Aᵀ``, so no process noise is ever formed, and a belief of zeros is the prior. n is a multiple of 8.
D is symmetric, and only its blocks of 8 by 8 on and below the diagonal are kept, which halves the work.
"""

import math
from ctypes import addressof, c_char
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import inner
from livegp.numerics.simd import LANES, dot, fma, lanes, put, total, zero_lanes


def padded(size: int) -> int:
    """Round `size` up to whole vector registers."""
    return -(-size // LANES) * LANES


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, which the vector loops read fastest."""
    raw = np.zeros(math.prod(shape) + LANES)
    return np.ndarray(shape, float, raw, -addressof(c_char.from_buffer(raw.data)) % 64)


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
    return i // LANES * LANES


@inner(borrowing=True, forceinline=True)
def kept(i: int, n: int) -> int:
    """Return how many entries of row `i` of a belief are kept."""
    return min(block_start(i) + LANES, n)


@inner(borrowing=True)
def copy_belief(stack: Array, index: int) -> None:
    """Set ``stack[index] = stack[0]`` in a stack of beliefs."""
    for i in range(stack.shape[1]):
        source, target = stack[0, i], stack[index, i]
        for j in range(0, kept(i, len(source)), LANES):
            put(target, j, lanes(source, j))


@inner(borrowing=True)
def spread_of(belief: Array, v: Array, out: Array) -> None:
    """Set ``out = D v``. Four rows share each pass."""
    for i in range(0, belief.shape[1], 4):
        row0, row1, row2, row3, own = belief[i], belief[i + 1], belief[i + 2], belief[i + 3], block_start(i)
        a, b, c, d, shared, zero = v[i], v[i + 1], v[i + 2], v[i + 3], lanes(v, own), zero_lanes()
        p, q = fma(shared, lanes(row0, own), zero), fma(shared, lanes(row1, own), zero)
        r, s = fma(shared, lanes(row2, own), zero), fma(shared, lanes(row3, own), zero)
        for j in range(0, own, LANES):  # each block below the diagonal stands for its mirror image too
            shared, w, x, y, z = lanes(v, j), lanes(row0, j), lanes(row1, j), lanes(row2, j), lanes(row3, j)
            p, q, r, s = fma(shared, w, p), fma(shared, x, q), fma(shared, y, r), fma(shared, z, s)
            put(out, j, fma(a, w, fma(b, x, fma(c, y, fma(d, z, lanes(out, j))))))
        out[i], out[i + 1], out[i + 2], out[i + 3] = total(p), total(q), total(r), total(s)


@inner(borrowing=True)
def add_state(belief: Array, target: int, source: int, amount: float) -> None:
    """Let the state `target` gain `amount` times the state `source`."""
    n, shared = belief.shape[1], belief[max(target, source), min(target, source)]
    own = belief[target, target] + amount * (2 * shared + amount * belief[source, source])
    before = block_start(min(target, source))
    for j in range(0, before, LANES):
        put(belief[target], j, fma(amount, lanes(belief[source], j), lanes(belief[target], j)))
    for j in range(before, n):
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
    for i in range(0, n, 4):
        row0, row1, row2, row3 = belief[i], belief[i + 1], belief[i + 2], belief[i + 3]
        a, b, c, d = fade[i], fade[i + 1], fade[i + 2], fade[i + 3]
        p, q, r, s = cross[i], cross[i + 1], cross[i + 2], cross[i + 3]
        for j in range(0, kept(i, n), LANES):
            faded, gain = lanes(fade, j), -precision * lanes(cross, j)
            put(row0, j, fma(a * faded, lanes(row0, j), p * gain))
            put(row1, j, fma(b * faded, lanes(row1, j), q * gain))
            put(row2, j, fma(c * faded, lanes(row2, j), r * gain))
            put(row3, j, fma(d * faded, lanes(row3, j), s * gain))
    mean = belief[n]
    for j in range(0, n, LANES):
        put(mean, j, fma(lanes(fade, j), lanes(mean, j), error * precision * lanes(cross, j)))


@inner(borrowing=True)
def regress(belief: Array, features: Array, error: float, noise: float, keep: float, fade: Array, cross: Array) -> None:
    """Take one step of Bayesian linear regression whose weights, standard normal a priori, drift by `keep`."""
    n = belief.shape[1]
    spread_of(belief, features, cross)
    for j in range(n):
        fade[j] = keep
        cross[j] = features[j] + keep * keep * cross[j]
    assimilate(belief, fade, cross, error, noise + max(dot(features[:n], cross), 0.0))
