"""A pivoted Cholesky factorisation that stops early, and asks a lowered kernel only for the columns that it picks."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels import Kernel
from livegp.kernels.lowering import embed, fill_covariance, lower
from livegp.numerics.jit import compiled


@compiled
def _pivot(
    factors: Record, axes: Record, X: Array, left: Array, weights: Array, enough: float, picked: Array, L: Array
) -> int:
    A, point, work = embed(axes, X), np.empty((len(axes), 1)), np.empty((2 * len(factors) + 1, len(left)))
    for k in range(len(picked)):
        best, column = 0, L[k]
        for i in range(len(left)):
            best = i if weights[i] * left[i] > weights[best] * left[best] else best
        if not weights[best] * left[best] > enough:
            return k
        for e in range(len(axes)):
            point[e, 0] = A[e, best]
        fill_covariance(factors, axes, point, A, column, work)
        for j in range(0, k - 3, 4):
            a, b, c, d = L[j], L[j + 1], L[j + 2], L[j + 3]
            p, q, r, s = a[best], b[best], c[best], d[best]
            for i in range(len(left)):
                column[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]
        for j in range(k // 4 * 4, k):
            a, p = L[j], L[j, best]
            for i in range(len(left)):
                column[i] -= p * a[i]
        root = math.sqrt(left[best])
        for i in range(len(left)):
            column[i] /= root
            left[i] -= column[i] * column[i]
        picked[k], column[best], left[best] = best, root, 0.0
    return len(picked)


def pivoted(
    kernel: Kernel, X: Array, weights: Array, most: int, enough: float, least_share: float
) -> tuple[Array, Array]:
    """Pick rows by weighted unexplained variance, until that is below `enough` or `least_share` of the prior's.

    Returns up to `most` positions, in order, and the lower factor of the kernel on them. It costs ``most²·len(X)``.
    """
    left, picked = np.array(kernel.diag(X)), np.empty(min(most, len(X)), np.int64)
    enough, L = max(enough, least_share * left.max()), np.empty((len(picked), len(X)))
    count = _pivot(*lower(kernel, X[0]), np.array(X.T, order="C"), left, weights, enough, picked, L)
    return picked[:count], np.tril(L[:count].T[picked[:count]])
