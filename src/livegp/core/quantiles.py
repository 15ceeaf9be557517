"""Distributions of any shape, held as a table of quantiles."""

from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.distribution import NORMAL_DOF, StudentT, take
from livegp.core.prediction import Prediction

_SPACING, _REACH = 0.25, 4.0  # in normal scores: out to one in 30,000
SCORES = np.arange(-_REACH, _REACH + _SPACING / 2, _SPACING)
MEDIAN = len(SCORES) // 2
BAND = [MEDIAN - 5, MEDIAN + 5]  # the quantiles that hold about 80%
LEVELS = np.array([NormalDist().cdf(z) for z in SCORES])
# The midpoint rule in normal scores, on cells that never straddle a knot. It gives a normal's variance to 2e-6.
_CELL = _SPACING / 8
_NODES = np.arange(-5.5 + _CELL / 2, 5.5, _CELL)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_TO_NODES = np.array([np.interp(_NODES, SCORES, knot) for knot in np.eye(len(SCORES))])  # interpolates the table
_TO_NODES[[0, 1]] += np.outer([1, -1], np.maximum(-_REACH - _NODES, 0) / _SPACING)
_TO_NODES[[-1, -2]] += np.outer([1, -1], np.maximum(_NODES - _REACH, 0) / _SPACING)
_BLOCK = 1024  # rows integrated at once, which take 3 MB


@dataclass(slots=True)
class Tabulated:
    """``clip(g(Z), low, high)`` for a standard normal `Z`, rounded if the values are `whole`.

    `g` is linear between its rising `values` at `SCORES`, ``(rows, len(SCORES))``, and goes straight on beyond them.
    A normal distribution is held exactly, and equal values are a mass.
    """

    values: Array
    low: Any = -np.inf
    high: Any = np.inf
    whole: bool = False

    def _knots(self, segment: Array) -> tuple[Array, Array]:
        """Return the value at the start of a segment of each row, and the rise over it."""
        if not segment.ndim:
            return self.values[..., segment], self.values[..., segment + 1] - self.values[..., segment]
        first = segment + len(SCORES) * np.arange(self.values.size // len(SCORES)).reshape(self.values.shape[:-1])
        start = self.values.take(first)
        return start, self.values.take(first + 1) - start

    def at_scores(self, z: Any) -> Any:
        """Return the values at normal scores `z`, which broadcast against the rows."""
        position = (np.asarray(z) + _REACH) / _SPACING
        segment = np.minimum(np.maximum(position, 0), len(SCORES) - 2).astype(int)
        start, rise = self._knots(segment)
        return self._shaped(start + (position - segment) * rise)

    def _at_nodes(self) -> Array:
        middle = self.values[..., MEDIAN]  # so that a mass stays exactly where it is
        return self._shaped(middle + ((self.values - middle[..., None]) @ _TO_NODES).T)

    def _shaped(self, y: Any) -> Any:
        y = np.minimum(np.maximum(y, self.low), self.high)
        return np.rint(y) + 0.0 if self.whole else y

    def _score(self, y: Any, strictly: bool = False) -> tuple[Array, Array]:
        """Return the highest normal score whose value is at most `y`, or `strictly` below it, and the slope there."""
        y, below = np.asarray(y, float), np.less if strictly else np.less_equal
        if self.whole:
            y = np.ceil(y) - 0.5 if strictly else np.floor(y) + 0.5
        segment = below(self.values[..., 1:-1], y[..., None]).sum(axis=-1)
        start, rise = self._knots(segment)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            z = SCORES[segment] + _SPACING * np.where(
                rise > 0, (y - start) / rise, np.where(below(start, y), 1, -1) * np.inf
            )
        return np.select(
            [np.isnan(y), below(self.high, y), below(self.low, y)], [np.nan, np.inf, z], -np.inf
        ), rise / _SPACING

    def quantile(self, q: Any) -> Any:
        from scipy.special import ndtri

        return self.at_scores(ndtri(q))

    def cdf(self, y: Any) -> Any:
        from scipy.special import ndtr

        return ndtr(self._score(y)[0])

    def logpdf(self, y: Any) -> Any:
        from scipy.special import ndtr

        (z, slope), before = self._score(y), self._score(y, strictly=True)[0]
        mass = np.where(before > 0, ndtr(-before) - ndtr(-z), ndtr(z) - ndtr(before))
        with np.errstate(divide="ignore", invalid="ignore"):
            density = np.where(np.isinf(z), -np.inf, -z * z / 2 - np.log(np.sqrt(2 * np.pi) * slope))
            return np.where(self.whole | (z - before > 1e-9), np.log(mass), density)[()]

    def _blocks(self) -> Any:
        """Yield some rows' places, and their values at the nodes."""
        if self.values.ndim == 1:
            yield (), self._at_nodes()
        for start in range(0, len(self.values) * (self.values.ndim - 1), _BLOCK):
            rows = slice(start, start + _BLOCK)
            yield rows, self.take(rows)._at_nodes()

    def moments(self) -> tuple[Any, Any]:
        """Return the mean and the standard deviation."""
        mean, std = np.empty((2, *self.values.shape[:-1], 1))
        for rows, values in self._blocks():
            middle = values[len(values) // 2]
            shift = _WEIGHTS @ (values := values - middle)
            mean[..., 0][rows], std[..., 0][rows] = middle + shift, np.sqrt(_WEIGHTS @ np.square(values - shift))
        return mean[..., 0][()], std[..., 0][()]

    def crps(self, y: Any) -> Any:
        """It is ``E|Y − y| − E|Y − Y'| / 2``."""
        y = np.broadcast_arrays(np.asarray(y, float), self.values[..., 0])[0]
        found, spread = np.empty(y.shape), _WEIGHTS * (2 * np.cumsum(_WEIGHTS) - _WEIGHTS - 1)
        for rows, values in self._blocks():
            place = (..., rows) if self.values.ndim > 1 else ...
            found[place] = np.abs(y[place][..., None] - values.T) @ _WEIGHTS - spread @ (values - values[0])
        return found[()]

    def take(self, rows: Any) -> "Tabulated":
        values = self.values if self.values.ndim == 1 else self.values[rows]
        return replace(self, values=values, low=take(self.low, rows), high=take(self.high, rows))

    def replacing(self, other: Prediction) -> Prediction:
        """Return the rows of `other` in this shape. The function's share of the spread stays."""
        mean, std = self.moments()
        return other.reshaped(self, mean, std, std * (other.latent_std / np.maximum(other.std, 1e-300)))


@lru_cache(256)
def _standard_table(dof: float) -> Array:
    lower = StudentT(0.0, 1.0, dof).quantile(LEVELS[:MEDIAN])
    return np.concatenate([lower, [0.0], -lower[::-1]])


def student_table(prediction: Prediction) -> Array:
    """Return the quantiles at `LEVELS` of a Student-t prediction. They are slow, and rows share few distinct shapes."""
    dofs, index = np.unique(np.minimum(prediction.dof, NORMAL_DOF), return_inverse=True)
    standard = np.array([_standard_table(dof) for dof in dofs.tolist()]).reshape(-1, len(SCORES))[index]
    return np.asarray(prediction.mean)[..., None] + np.asarray(prediction.std)[..., None] * standard


def tabulated(draws: Array) -> Array:
    """Return the quantiles at `LEVELS` of ``(draws, rows)``. Past the last draws, they go on as a normal's."""
    edge = 0.5 / len(draws)
    beyond = SCORES - np.clip(SCORES, NormalDist().inv_cdf(edge), NormalDist().inv_cdf(1 - edge))
    ranks, ordered = (
        np.clip(LEVELS * len(draws) - 0.5, 0, len(draws) - 1),
        np.sort(draws.T),
    )  # `np.quantile` is far slower
    below, above = ordered[:, ranks.astype(int)], ordered[:, np.ceil(ranks).astype(int)]
    table = below + ranks % 1 * (above - below)
    sides = np.where(SCORES < 0, table[:, [MEDIAN]] - table[:, :1], table[:, -1:] - table[:, [MEDIAN]])
    return table + beyond * sides / max(NormalDist().inv_cdf(1 - edge), 1.0)


def summed(first: Array, second: Array) -> Array:
    """Return the quantiles of the sum of two independent variables: exactly if they are normal, and else roughly."""
    middles = first[:, MEDIAN, None], second[:, MEDIAN, None]
    return middles[0] + middles[1] + np.sign(SCORES) * np.hypot(first - middles[0], second - middles[1])


def mixed(first: Array, second: Array, shares: Array) -> Array:
    """Return the quantiles of a mixture, in which the `second` table has these `shares` of each row."""
    out = np.empty(first.shape)
    for start in range(0, len(first), _BLOCK):
        rows = slice(start, start + _BLOCK)
        knots = np.sort(np.hstack([first[rows], second[rows]])).T
        chances = (
            Tabulated(first[rows]).cdf(knots) * (1 - shares[rows]) + Tabulated(second[rows]).cdf(knots) * shares[rows]
        )
        out[rows] = [np.interp(SCORES, *row) for row in zip(_normal_scores(chances).T, knots.T, strict=True)]
    return out


def _normal_scores(chances: Array) -> Array:
    from scipy.special import ndtri

    return ndtri(np.clip(chances, 1e-15, 1 - 1e-15))
