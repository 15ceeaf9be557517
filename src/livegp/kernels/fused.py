"""Compiled loops over sums of stationary terms.

Scaled points come as ``(terms, columns per term, n)``: one term of d columns for an ordinary kernel,
and d terms of one column for an additive one. Distances are summed from differences, so they are exact for close
points and large offsets.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels.profiles import profile
from livegp.numerics.jit import compiled, inner


@inner
def correlation_row(kind: int, shape: float, A: Array, i: int, B: Array, value: Array, slope: Array) -> None:
    """Fill `value` and `slope` for point `i` of `A` against the first ``len(value)`` points of `B`."""
    a = A[0, i]
    for k in range(len(value)):
        value[k] = (a - B[0, k]) ** 2
    for j in range(1, len(A) - 1, 2):
        a, b = A[j, i], A[j + 1, i]
        for k in range(len(value)):
            value[k] += (a - B[j, k]) ** 2 + (b - B[j + 1, k]) ** 2
    if len(A) % 2 == 0:
        j = len(A) - 1
        a = A[j, i]
        for k in range(len(value)):
            value[k] += (a - B[j, k]) ** 2
    profile(kind, shape, value, slope)


@compiled(nogil=True)
def correlate(kind: int, shape: float, A: Array, B: Array, value: Array, slope: Array) -> None:
    """Fill `value` and `slope` for the points of one term, `A` against `B`."""
    for i in range(A.shape[1]):
        correlation_row(kind, shape, A, i, B, value[i], slope[i])


@compiled(nogil=True)
def pull_rows(W: Array, value: Array, slope: Array, A: Array, B: Array, rows: Array) -> None:
    """Fill ``rows[i] = Σₖ W[i, k] · (value[i, k], slope[i, k] · gap²ⱼ for each column j)``.

    `W` may have a single row, which then serves all.
    """
    for i in range(A.shape[1]):
        w = min(i, W.shape[0] - 1)
        total = 0.0
        for k in range(B.shape[1]):
            total += W[w, k] * value[i, k]
        rows[i, 0] = total
        for j in range(len(A)):
            a, total = A[j, i], 0.0
            for k in range(B.shape[1]):
                total += W[w, k] * slope[i, k] * (a - B[j, k]) ** 2
            rows[i, 1 + j] = total


@inner
def row_reach(i: int, n: int) -> int:
    """Return a length that covers row `i` of a lower triangle in whole vectors: a scalar tail costs more."""
    return min((i + 16) // 16 * 16, n)


@compiled(nogil=True)
def add_terms(kind: int, shape: float, variances: Array, A: Array, B: Array, K: Array, lower: bool) -> None:
    """Add the terms' covariance to each of a stack `K`. With `lower`, entries above the diagonal are left undefined."""
    value, slope = np.empty(K.shape[2]), np.empty(K.shape[2])
    for s in range(len(K)):
        for i in range(K.shape[1]):
            reach, row = row_reach(i, K.shape[2]) if lower else K.shape[2], K[s, i]
            for term in range(len(variances)):
                correlation_row(kind, shape, A[s, term], i, B[s, term], value[:reach], slope)
                variance = variances[term]
                for k in range(reach):
                    row[k] += variance * value[k]


@compiled(nogil=True)
def pull_triangle(kind: int, shape: float, A: Array, W: Array, alpha: Array, totals: Array, V: Array) -> None:
    """Add ``Σ W∘D`` to `totals` and ``D α`` to `V`, for each derivative ``D`` of each term's correlation.

    Index 0 after the term is the correlation itself; index ``1 + j`` is its slope times the squared gap in
    column j. `W` is zero above the diagonal.
    """
    n = len(alpha)
    value, slope, weighted, across = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        reach, own = row_reach(i, n), alpha[i]
        for term in range(len(A)):
            points, out = A[term], V[term]
            correlation_row(kind, shape, points, i, points, value[:reach], slope)
            for k in range(i, reach):
                value[k] = slope[k] = 0.0
            total, along = W[i, i], own
            for k in range(reach):
                total += W[i, k] * value[k]
                along += alpha[k] * value[k]
                out[0, k] += own * value[k]
            for k in range(reach):
                weighted[k], across[k] = W[i, k] * slope[k], alpha[k] * slope[k]
            totals[term, 0] += total
            out[0, i] += along
            for j in range(len(points)):
                a, total, along, column = points[j, i], 0.0, 0.0, out[1 + j]
                for k in range(reach):
                    square = (a - points[j, k]) ** 2
                    total += weighted[k] * square
                    along += across[k] * square
                    column[k] += own * slope[k] * square
                totals[term, 1 + j] += total
                column[i] += along


@compiled(nogil=True)
def pull_inputs(kind: int, shape: float, A: Array, B: Array, W: Array, out: Array) -> None:
    """Fill ``out[s, i, term, j] = Σₖ W[s, i, k] ∂c(aᵢ, bₖ)/∂aᵢⱼ``, for each term's correlation c."""
    value, slope = np.empty(B.shape[2]), np.empty(B.shape[2])
    for i in range(A.shape[2]):
        for term in range(len(A)):
            correlation_row(kind, shape, A[term], i, B[term], value, slope)
            for s in range(len(W)):
                for j in range(A.shape[1]):
                    a, total = A[term, j, i], 0.0
                    for k in range(len(slope)):
                        total += W[s, i, k] * slope[k] * (a - B[term, j, k])
                    out[s, i, term, j] = 2 * total
