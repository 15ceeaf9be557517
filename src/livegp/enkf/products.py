"""Small matrix products for the compiled loop.

BLAS would start its threads for these, and on a busy machine waiting for them costs many times the work.
"""

import numpy as np

from livegp.arrays import Array
from livegp.jit import inner


@inner(_nrt=False)
def _add_rows(A: Array, i: int, B: Array, out: Array) -> None:
    """Add rows `i` and ``i + 1`` of ``A B``. Two rows by four terms keeps the loads below the multiplications."""
    depth, first, second = len(B) // 4 * 4, out[i], out[i + 1]
    for k in range(0, depth, 4):
        a, b, c, d = A[i, k], A[i, k + 1], A[i, k + 2], A[i, k + 3]
        e, f, g, h = A[i + 1, k], A[i + 1, k + 1], A[i + 1, k + 2], A[i + 1, k + 3]
        p, q, r, s = B[k], B[k + 1], B[k + 2], B[k + 3]
        for j in range(len(first)):
            w, x, y, z = p[j], q[j], r[j], s[j]
            first[j] += a * w + b * x + c * y + d * z
            second[j] += e * w + f * x + g * y + h * z
    for k in range(depth, len(B)):
        a, e = A[i, k], A[i + 1, k]
        for j in range(len(first)):
            first[j] += a * B[k, j]
            second[j] += e * B[k, j]


@inner
def combine(weights: Array, B: Array) -> Array:
    """Return ``weights @ B`` for a vector of weights."""
    out = np.zeros(B.shape[1])
    for k in range(len(B)):
        weight = weights[k]
        for j in range(len(out)):
            out[j] += weight * B[k, j]
    return out


@inner
def product(A: Array, B: Array) -> Array:
    """Return ``A @ B``."""
    out = np.zeros((len(A), B.shape[1]))
    for i in range(0, len(A) - 1, 2):
        _add_rows(A, i, B, out)
    if len(A) % 2:
        last = combine(A[len(A) - 1], B)
        for j in range(len(last)):
            out[len(A) - 1, j] = last[j]
    return out


@inner
def apply(A: Array, x: Array) -> Array:
    """Return ``A @ x`` for a vector `x`."""
    out = np.empty(len(A))
    for i in range(len(A)):
        total = 0.0
        for k in range(len(x)):
            total += A[i, k] * x[k]
        out[i] = total
    return out


@inner
def transposed(A: Array) -> Array:
    """Return a C-ordered copy of ``A.T``."""
    out = np.empty((A.shape[1], len(A)))
    for j in range(len(out)):
        for i in range(len(A)):
            out[j, i] = A[i, j]
    return out
