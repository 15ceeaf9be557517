"""Find periods in the spectrum of what a smooth trend leaves, at any spacing of the rows."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.exact import Data

_FEWEST_VALUES, _FEWEST_CYCLES = 16, 2.0
_MOST_PERIODS = 3
_LEAKED = 0.03  # of a line's variance: what a slight error in its period may leave behind
_PAD = 6  # points of the spectrum per independent frequency
_HARMONICS = 6  # of a known period, which are taken out before the search
_DOMINANT, _PROMINENT = 0.55, 25.0  # a line holds this share of the variance, or this many times its background
_FALSE_ALARM = 6.0  # nats, beyond the log of the number of frequencies searched


class Line(NamedTuple):
    """A peak of the periodogram along a column: the variance of its sine wave, and whether it stands out."""

    variance: float
    column: int
    period: float
    clear: bool


def detrended(data: Data, known: list[tuple[int, float]]) -> Array:
    """Return the targets less a parabola in each input, and less the `known` periods, given with their columns."""
    x = data.X - data.X.mean(axis=0)
    x /= np.abs(x).max(axis=0) + 1e-300
    angles = [np.outer(data.X[:, j] - data.X[0, j], range(1, 1 + _HARMONICS)) * 2 * np.pi / p for j, p in known]
    trend = [x, x**2] if 6 * x.shape[1] <= len(x) else []
    F = np.column_stack([np.ones(len(x)), *trend, *map(np.sin, angles), *map(np.cos, angles)])
    y = data.y - data.y.mean()
    return y - F @ np.linalg.solve(F.T @ F + 1e-9 * len(F) * np.eye(F.shape[1]), y @ F)


def strongest_line(X: Array, column: int, signal: Array, periods: tuple[float, float] = (0.0, np.inf)) -> Line | None:
    """Return the highest peak within a range of `periods`, if the column has enough values to show one."""
    x, n = X[:, column], len(signal)
    values = np.unique(x)
    if len(values) < _FEWEST_VALUES or not signal.any():
        return None
    span = values[-1] - values[0]
    most = int(min(span / np.median(np.diff(values)) / 2 + 1e-6, 4 * n))  # cycles in the span: Nyquist's limit
    cells = 1 << (4 * most).bit_length()
    binned = np.bincount(np.rint((x - values[0]) / span * cells).astype(int), signal)
    variance = 2 * np.abs(np.fft.rfft(binned, _PAD * cells)[: _PAD * most + 1] / n) ** 2
    k = np.arange(int(_PAD * max(_FEWEST_CYCLES, span / periods[1])), len(variance) - 1)
    k = k[(variance[k] > variance[k - 1]) & (variance[k] >= variance[k + 1]) & (k * periods[0] <= _PAD * span)]
    if not len(k):
        return None
    top = k[variance[k].argmax()]
    before, height, after = variance[top - 1 : top + 2]
    share, vertex = height / signal.var(), top + (after - before) / (4 * height - 2 * before - 2 * after)
    clear = share * n / 2 > np.log(most * X.shape[1]) + _FALSE_ALARM and (
        share > _DOMINANT or height > _PROMINENT * np.median(variance[top // 2 : top + top // 2])
    )
    return Line(float(height), column, float(_PAD * span / vertex), bool(clear))


def clear_lines(data: Data, columns: tuple[int, ...], known: list[tuple[int, float]], least: float) -> list[Line]:
    """Return the lines that stand out beside the `known` periods, strongest first, down to a variance of `least`."""
    found: list[Line] = []
    while len(known) < _MOST_PERIODS:
        signal = detrended(data, known)
        lines = (strongest_line(data.X, j, signal) for j in columns)
        line = max((line for line in lines if line and line.clear and line.variance > least), default=None)
        if line is None:
            break
        found, known, least = [*found, line], [*known, (line.column, line.period)], max(least, _LEAKED * line.variance)
    return found
