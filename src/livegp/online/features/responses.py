"""How a process answers an input: after a dead time `D`, through a first-order lag `τ`.

``f(t) = ∫ x(t − D − s) exp(−s/τ) ds / τ``, where `x` runs in straight lines between its rows. That is exact on
irregular times. The lagged input is kept at each row, so a response at any time costs one look-up and one step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled, inner


class Delay(NamedTuple):
    """How the target answers a step in an input: not at all for `dead_time`, then by 63% within `lag`."""

    dead_time: Any
    lag: Any


class Response(NamedTuple):
    """An input, by position, with its dead time and lag in the units of the times."""

    input: int
    dead_time: float
    lag: float


@inner(borrowing=True)
def lag_weights(gap: float, lag: float) -> tuple[float, float]:
    """Return the weights of the old state and of the input's new value, after `gap`. The old value has the rest."""
    if not lag > 0:
        return 0.0, 1.0
    lost = -math.expm1(-gap / lag)
    return 1 - lost, 1 - lost * lag / gap if gap > 0 else 0.0


@inner(borrowing=True)
def relax(state: float, old: float, new: float, weights: tuple[float, float]) -> float:
    """Return the lagged input after the input has gone from `old` to `new`. It holds while both are missing."""
    old, new = new if math.isnan(old) else old, old if math.isnan(new) else new
    if math.isnan(new) or math.isnan(state):
        return new if math.isnan(state) else state
    return old + weights[0] * (state - old) + weights[1] * (new - old)


@inner(borrowing=True)
def row_at(times: Array, last: int, t: float) -> int:
    """Return the latest row, up to `last`, whose time is at most `t`; or -1. Even spacing is tried first."""
    if last < 0 or t < times[0] or t >= times[last]:
        return -1 if last < 0 or t < times[0] else last
    low, high = 0, last
    guess = min(int((t - times[0]) / (times[last] - times[0]) * last), last - 1)
    while high - low > 1:
        if times[guess] > t:
            high = guess
        else:
            low, high = guess, guess + 1 if t < times[guess + 1] else high
        guess = (low + high) // 2
    return low


@inner(borrowing=True)
def respond(
    times: Array, X: Array, lagged: Array, last: int, j: int, k: int, dead_time: float, lag: float, x: float, t: float
) -> float:
    """Return a response at `t`, from the rows up to `last` of input `j` and its `lagged` column `k`.

    If `t` is later than those rows, the input is `x` there. The response is NaN while its input is unknown.
    """
    then = t - dead_time
    row = row_at(times, last, then)
    if row < 0:
        return np.nan
    old, gap = X[row, j], then - times[row]
    new = old
    if gap > 0:
        end, value = (times[row + 1], X[row + 1, j]) if row < last else (t, x)
        share = gap / (end - times[row])
        new = old + share * (value - old)
        if math.isnan(new):
            new = value if share > 0.5 else old if row < last else np.nan
    if math.isnan(new):  # a lag remembers the input for about its own length
        earlier = row_at(times, last, then - lag)
        if earlier < 0 or math.isnan(X[earlier, j]) or then - lag > times[last]:
            return np.nan
    return relax(lagged[row, k], old, new, lag_weights(gap, lag))


@compiled(borrowing=True)
def _fill_lagged(times: Array, X: Array, lag: float, out: Array) -> None:
    gap, weights = np.nan, (0.0, 1.0)
    for i in range(len(times)):
        if i and times[i] - times[i - 1] != gap:
            gap = times[i] - times[i - 1]
            weights = lag_weights(gap, lag)
        for j in range(X.shape[1]):
            out[i, j] = relax(out[i - 1, j], X[i - 1, j], X[i, j], weights) if i else X[i, j]


@compiled(borrowing=True)
def _fill_responses(
    times: Array, X: Array, lagged: Array, dead_time: float, lag: float, last: Array, x: Array, t: Array, out: Array
) -> None:
    first = np.int64(0)
    for i in range(len(t)):
        out[i] = respond(times, X, lagged, last[i], first, first, dead_time, lag, x[i], t[i])


def through_lag(times: Array, X: Array, lag: float) -> Array:
    """Return each column of `X` after a first-order lag, starting from rest."""
    X = np.ascontiguousarray(X)
    _fill_lagged(times, X, float(lag), out := np.empty_like(X))
    return out


def response_at(times: Array, X: Array, response: Response, t: Array, known: Array | None = None) -> Array:
    """Return a response at times `t`, which lie among `times`.

    With `known`, each is made as it would be from the rows up to that one alone, and the input at its own time.
    """
    column = np.ascontiguousarray(X[:, response.input, None])
    last = np.full(len(t), len(times) - 1) if known is None else known
    x, out = np.interp(t, times, column[:, 0]), np.empty(len(t))
    lagged, t = through_lag(times, column, response.lag), np.ascontiguousarray(t)
    _fill_responses(times, column, lagged, float(response.dead_time), float(response.lag), last, x, t, out)
    return out
