"""The covariance of a term that drifts, ``variance · s(x, z) · m(t − t′)``, and its derivatives, in one pass each.

`s` is a stationary, linear or seasonal kernel, or 1, and `m` a Matérn kernel. As a general product this takes five
matrices. On rising times, each row of ``exp(−λ|t − t′|)`` is a multiple of the one before.
"""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import RBF, Kernel, Linear, Matern, Product
from livegp.kernels.base import Derivatives
from livegp.kernels.fused import correlation_row, row_reach
from livegp.kernels.profiles import LINEAR, decay
from livegp.numerics.jit import compiled, inner
from livegp.online.kalman.filter.dynamics import fading_rate
from livegp.online.kalman.seasons.harmonics import Harmonics

_GIVEN = -3  # a kind of `s` that comes as its matrix, or as one row that serves all
_FADED = 1e-100  # as `decay` levels off, short of the slow subnormal numbers


@inner(borrowing=True)
def _next_fade(rate: float, t: Array, i: int, latest: float, fade: Array) -> None:
    """Turn ``exp(−λ|t − t′|)`` for the row before `i` into that for row `i`. `latest` is the largest earlier time."""
    if t[i] >= latest and t[i - 1] == latest:
        factor = decay(rate * (t[i] - latest))
        for k in range(i):
            fade[k] = max(fade[k] * factor, _FADED)
    else:
        for k in range(i):
            fade[k] = decay(rate * abs(t[i] - t[k]))
    fade[i] = 1.0


@inner
def _space_row(kind: int, A: Array, i: int, value: Array, slope: Array) -> None:
    """Fill in `s` for row `i` against the first ``len(value)`` rows, and the `slope` of a stationary one."""
    if kind >= 0:
        correlation_row(kind, 0.0, A, i, A, value, slope)
        return
    for j in range(len(A) if kind == LINEAR else 1):
        a, row = (A[j, i], A[j]) if kind == LINEAR else (1.0, A[min(i, len(A) - 1)])
        for k in range(len(value)):
            value[k] = a * row[k] + (value[k] if j else 0.0)


@compiled
def _add(variance: float, kind: int, A: Array, order: int, rate: float, t: Array, K: Array) -> None:
    n, latest, first, second = len(K), -np.inf, 1.0 * (order > 0), (order > 1) / 3
    value, slope, fade = np.empty(n), np.empty(n), np.zeros(n)
    for i in range(n):
        reach, row, now = row_reach(i, n), K[i], t[i]
        _next_fade(rate, t, i, latest, fade)
        _space_row(kind, A, i, value[:reach], slope)
        for k in range(reach):
            r = rate * abs(now - t[k])
            row[k] += variance * value[k] * fade[k] * (1 + r * (first + r * second))
        latest = max(latest, now)


@compiled
def _pull(
    variance: float, kind: int, A: Array, order: int, rate: float, t: Array, W: Array, alpha: Array, out: Array
) -> None:
    """Add ``Σ W∘D`` and ``D α`` to a row of `out` for each derivative: in the variance, each axis, and the time."""
    n, latest, first, second = len(alpha), -np.inf, 1.0 * (order > 0), (order > 1) / 3
    lengthen = 1.0 * (order == 0), 1.0 * (order == 1) + second, second  # the powers of r in the time's derivative
    value, slope, fade, weighted, across = np.empty(n), np.ones(n), np.zeros(n), np.empty(n), np.empty(n)
    sizes, times = out[0, 1:], out[-1, 1:]
    for i in range(n):
        reach, own, w, now = row_reach(i, n), alpha[i], W[i], t[i]
        _next_fade(rate, t, i, latest, fade)
        _space_row(kind, A, i, value[:reach], slope)
        total, along, time_total, time_along, before = 0.0, 0.0, 0.0, 0.0, sizes[i]
        for k in range(reach):
            r, faded = rate * abs(now - t[k]), variance * fade[k]
            drift = faded * (1 + r * (first + r * second))
            size, time = value[k] * drift, value[k] * faded * r * (lengthen[0] + r * (lengthen[1] + r * lengthen[2]))
            total, time_total = total + w[k] * size, time_total + w[k] * time
            along, time_along = along + alpha[k] * size, time_along + alpha[k] * time
            sizes[k] += own * size
            times[k] += own * time
            value[k] = -2 * drift * slope[k]
        out[0, 0], out[-1, 0] = out[0, 0] + total, out[-1, 0] + time_total
        sizes[i], times[i], latest = before + along, time_along, max(latest, now)
        for k in range(reach if len(out) > 2 else 0):
            weighted[k], across[k], value[k] = w[k] * value[k], alpha[k] * value[k], own * value[k]
        for j in range(len(out) - 2):
            axis, column = A[j], out[1 + j, 1:]
            a, total, along, before = axis[i], 0.0, 0.0, column[i]
            for k in range(reach):
                change = a * axis[k] if kind == LINEAR else (a - axis[k]) ** 2
                total += weighted[k] * change
                along += across[k] * change
                column[k] += value[k] * change
            out[1 + j, 0] += total
            column[i] = before + along


def accumulate(term: Kernel, columns: Array, K: Array) -> Derivatives:
    """Do as `Kernel.accumulate` on a design's `columns`, by the fused loops if the `term` has their form."""
    *others, drift = term.parts if type(term) is Product else (term,)
    space: Any = others[0] if others else None
    is_fused = type(drift) is Matern and len(drift.columns) == 1 and len(others) <= 1
    if not is_fused or (others and type(space) not in (Matern, RBF, Linear, Harmonics)):
        return term.accumulate(columns.T, K)
    assert isinstance(drift, Matern)
    variance, in_time = float(drift.variance.value), (int(drift.nu), fading_rate(drift), columns[drift.columns[0]])
    if space is None:
        kind, A = _GIVEN, np.ones((1, len(K)))
    elif type(space) is Harmonics:
        waves, slopes = space.features(columns[space.columns[0], :, None] - columns[space.columns[0], 0])
        kind, A = _GIVEN, waves @ waves.T
    else:
        form, A = space.lowered(), columns.take(space.columns, axis=0)
        A = (A - (A[:, :1] if form.origin is None else form.origin[:, None])) / form.lengthscale[..., None]
        kind, variance = form.kind, variance * float(space.variance.value)
    _add(variance, kind, A, *in_time, K)

    def pulled(A: Array, W: Array, alpha: Array) -> Array:
        rows = np.zeros((2 + len(A) * (kind != _GIVEN), 1 + len(K)))
        _pull(variance, kind, A, *in_time, W, alpha, rows)
        return rows

    def derivatives(W: Array, alpha: Array) -> Array:
        rows = pulled(A, W, alpha)
        if space is None:
            return rows
        if kind != _GIVEN:
            own = rows[1:-1] if space.lengthscale.value.ndim else rows[1:-1].sum(axis=0, keepdims=True)
        elif space.period.fixed:
            own = np.zeros_like(rows[:1])
        else:
            own = pulled(np.hstack([waves, slopes]) @ np.hstack([slopes, waves]).T, W, alpha)[:1]
        return np.concatenate([rows[:1], own, rows[:1], rows[-1:]])

    return derivatives
