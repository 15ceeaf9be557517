"""Small matrix products and eliminations for the compiled loops of the streaming models.

BLAS would start its threads for these, and on a busy machine waiting for them costs many times the work.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot, four_dots


@inner(borrowing=True)
def multiply(A: Array, v: Array, out: Array) -> None:
    """Set ``out = A v``. Four rows share each pass."""
    for i in range(0, len(A) - 3, 4):
        out[i], out[i + 1], out[i + 2], out[i + 3] = four_dots(v[: A.shape[1]], A, i)
    for i in range(len(A) // 4 * 4, len(A)):
        out[i] = dot(A[i], v)


@inner(borrowing=True)
def _add_rows(A: Array, i: int, B: Array, out: Array) -> None:
    """Add rows `i` and ``i + 1`` of ``A B``. Two rows by four terms keeps the loads below the multiplications."""
    depth, first, second = len(B) // 4 * 4, out[i], out[i + 1]
    for k in range(0, depth, 4):
        a, b, c, d = A[i, k], A[i, k + 1], A[i, k + 2], A[i, k + 3]
        e, f, g, h = A[i + 1, k], A[i + 1, k + 1], A[i + 1, k + 2], A[i + 1, k + 3]
        p, q, r, s = B[k], B[k + 1], B[k + 2], B[k + 3]
        for j in range(len(first)):
            w, x, y, z = p[j], q[j], r[j], s[j]
            first[j] += (a * w + b * x) + (c * y + d * z)
            second[j] += (e * w + f * x) + (g * y + h * z)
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
    multiply(A, x, out)
    return out


@inner
def transposed(A: Array) -> Array:
    """Return a C-ordered copy of ``A.T``."""
    out = np.empty((A.shape[1], len(A)))
    for j in range(len(out)):
        for i in range(len(A)):
            out[j, i] = A[i, j]
    return out


@inner(borrowing=True)
def eliminate(R: Array, floor: float) -> None:
    """Replace the upper triangle of a covariance ``L D Lᵀ`` by ``D Lᵀ``, with no pivot below `floor`."""
    for k in range(len(R)):
        R[k, k] = max(R[k, k], floor)
        inverse = 1 / R[k, k]
        for i in range(k + 1, len(R)):
            multiple, above, below = R[k, i] * inverse, R[k, i:], R[i, i:]
            for j in range(len(above)):
                below[j] -= multiple * above[j]


@inner(borrowing=True)
def regress_last(R: Array, floor: float, contrast: Array) -> float:
    """Regress the last variable on the others: set `contrast` to ``(−coefficients, 1)``; return the variance left."""
    n = len(R)
    eliminate(R, floor)
    contrast[n - 1] = 1.0
    for k in range(n - 2, -1, -1):
        contrast[k] = -dot(R[k, k + 1 :], contrast[k + 1 :]) / R[k, k]
    return R[n - 1, n - 1]
