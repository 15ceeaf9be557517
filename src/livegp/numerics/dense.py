"""Small matrix products and eliminations for the compiled loops of the streaming models.

BLAS would start its threads for these, and on a busy machine waiting for them costs many times the work.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import inner


@inner(_nrt=False)
def dot(a: Array, b: Array) -> float:
    """Return the inner product over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner(_nrt=False)
def multiply(A: Array, v: Array, out: Array) -> None:
    """Set ``out = A v``. Four rows share each pass."""
    for i in range(0, len(A) - 3, 4):
        row0, row1, row2, row3 = A[i], A[i + 1], A[i + 2], A[i + 3]
        a = b = c = d = 0.0
        for j in range(A.shape[1]):
            a += row0[j] * v[j]
            b += row1[j] * v[j]
            c += row2[j] * v[j]
            d += row3[j] * v[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
    for i in range(len(A) // 4 * 4, len(A)):
        out[i] = dot(A[i], v)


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


@inner(_nrt=False)
def eliminate(R: Array, floor: float) -> None:
    """Replace the upper triangle of a covariance ``L D Lᵀ`` by ``D Lᵀ``, with no pivot below `floor`."""
    for k in range(len(R)):
        pivot = R[k, k] = max(R[k, k], floor)
        for i in range(k + 1, len(R)):
            multiple, above, below = R[k, i] / pivot, R[k, i:], R[i, i:]
            for j in range(len(above)):
                below[j] -= multiple * above[j]


@inner(_nrt=False)
def regress_last(R: Array, floor: float, contrast: Array) -> float:
    """Regress the last variable on the others: set `contrast` to ``(−coefficients, 1)``; return the variance left."""
    n = len(R)
    eliminate(R, floor)
    contrast[n - 1] = 1.0
    for k in range(n - 2, -1, -1):
        total = 0.0
        for j in range(k + 1, n):
            total += R[k, j] * contrast[j]
        contrast[k] = -total / R[k, k]
    return R[n - 1, n - 1]
