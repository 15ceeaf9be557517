"""The covariance of a term that drifts, ``variance · s(x, z) · m(t − t′)``, and its derivatives, in one pass each.

`s` is a stationary or linear kernel, or 1, and `m` a Matérn kernel. As a general product this takes five matrices.
"""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import RBF, Kernel, Linear, Matern, Product
from livegp.kernels.base import Derivatives
from livegp.kernels.fused import correlation_row, row_reach
from livegp.kernels.profiles import LINEAR
from livegp.numerics.jit import compiled, inner


@inner
def _factors(kind: int, A: Array, time_kind: int, T: Array, i: int, value: Array, fade: Array, slopes: Array) -> None:
    """Fill both factors, and their slopes, for row `i` against the first ``len(value)`` rows."""
    correlation_row(time_kind, 0.0, T, i, T, fade, slopes[1])
    if kind != LINEAR:
        correlation_row(kind, 0.0, A, i, A, value, slopes[0])
        return
    for k in range(len(value)):
        value[k] = 0.0 if len(A) else 1.0
    for j in range(len(A)):
        a = A[j, i]
        for k in range(len(value)):
            value[k] += a * A[j, k]


@compiled
def _add(variance: float, kind: int, A: Array, time_kind: int, T: Array, K: Array) -> None:
    n = len(K)
    value, fade, slopes = np.empty(n), np.empty(n), np.empty((2, n))
    for i in range(n):
        reach, row = row_reach(i, n), K[i]
        _factors(kind, A, time_kind, T, i, value[:reach], fade[:reach], slopes)
        for k in range(reach):
            row[k] += variance * value[k] * fade[k]


@compiled
def _pull(variance: float, kind: int, A: Array, time_kind: int, T: Array, W: Array, alpha: Array, out: Array) -> None:
    """Add ``Σ W∘D`` and ``D α`` to a row of `out` for each derivative: in the variance, each axis, and the time."""
    n, last = len(alpha), len(out) - 1
    value, fade, slopes, weight = np.empty(n), np.empty(n), np.empty((2, n)), np.empty(n)
    for i in range(n):
        reach, own, w = row_reach(i, n), alpha[i], W[i]
        _factors(kind, A, time_kind, T, i, value[:reach], fade[:reach], slopes)
        for p in range(last + 1):
            if p == 0:
                for k in range(reach):
                    weight[k] = variance * value[k] * fade[k]
            elif p == last:
                for k in range(reach):
                    weight[k] = -2 * variance * value[k] * slopes[1, k]
            elif p == 1:
                for k in range(reach):
                    weight[k] = -2 * variance * fade[k] * (1.0 if kind == LINEAR else slopes[0, k])
            if p <= 1 or p == last:
                for k in range(i + 1, reach):
                    weight[k] = 0.0
            axis, column = T[0] if p == 0 or p == last else A[p - 1], out[p, 1:]
            # The weight is multiplied by 1, by the product of two coordinates, or by their squared gap.
            a, is_gap = axis[i], p == last or (p > 0 and kind != LINEAR)
            one, product, gap = 1.0 * (p == 0), a * (p > 0 and not is_gap), 1.0 * is_gap
            total, along, before = 0.0, 0.0, column[i]
            for k in range(reach):
                change = weight[k] * (one + product * axis[k] + gap * (a - axis[k]) ** 2)
                total += w[k] * change
                along += alpha[k] * change
                column[k] += own * change
            out[p, 0] += total
            column[i] = before + along


def _scaled(leaf: Any, columns: Array) -> tuple[int, Array]:
    """Return a leaf's kind, and the `columns` of a design on its axes."""
    form, own = leaf.lowered(), columns.take(leaf.columns, axis=0)
    own -= own[:, :1].copy() if form.origin is None else form.origin.reshape(-1, 1)
    own /= form.lengthscale.reshape(-1, 1)
    return form.kind, own


def accumulate(term: Kernel, design: Array, K: Array) -> Derivatives:
    """Do as `Kernel.accumulate`, by the fused loops if the `term` has their form."""
    *others, drift = term.parts if type(term) is Product else (term,)
    space: Any = others[0] if others else None
    is_fused = type(drift) is Matern and len(drift.columns) == 1 and len(others) <= 1
    if not is_fused or (others and type(space) not in (Matern, RBF, Linear)):
        return term.accumulate(design, K)
    assert isinstance(drift, Matern)
    kind, A = _scaled(space, design.T) if others else (LINEAR, np.empty((0, len(K))))
    variance = float(drift.variance.value) * (float(space.variance.value) if others else 1.0)
    factors = variance, kind, A, *_scaled(drift, design.T)
    _add(*factors, K)

    def derivatives(W: Array, alpha: Array) -> Array:
        rows = np.zeros((len(A) + 2, 1 + len(K)))
        _pull(*factors, W, alpha, rows)
        if not others:
            return rows
        lengths = rows[1:-1] if space.lengthscale.value.ndim else rows[1:-1].sum(axis=0, keepdims=True)
        return np.concatenate([rows[:1], lengths, rows[:1], rows[-1:]])

    return derivatives
