"""What bounds and rounding change of the running scores, as the row loop scores a prediction before they act.

The changes are summed in a table, with a column for the squared error, the log loss, the CRPS and being covered.
It has a row for each of the scorecard's early rows, and one for all others.
"""

from functools import cache
from math import inf
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.likelihoods.censored import Censored
from livegp.likelihoods.moments import clipped_scores
from livegp.numerics.jit import compiled, inner
from livegp.online.scores import EARLY, half_band

_NEAR = 4.0  # standard deviations: a farther bound changes the CRPS by under one part in 10,000


def new_clipping() -> Array:
    """Return a table of no changes."""
    return np.zeros((EARLY + 1, 4))


@inner
def _add(sums: Array, sign: float, y: float, mean: float, base: tuple, low: float, high: float) -> None:
    center, std, dof = base
    (crps, log_density), reach = clipped_scores(y, center, std, dof, low, high), std * half_band(dof)
    sums[0] += sign * (y - mean) ** 2
    sums[1] -= sign * log_density
    sums[2] += sign * crps
    sums[3] += sign * (min(max(center - reach, low), high) <= y <= min(max(center + reach, low), high))


@compiled(borrowing=True)
def _rescore(table: Array, rows: Array) -> None:
    for row in rows:
        place, y, mean, std, dof, published, center, spread, low, high = row
        if place >= 0 and (min(min(y, mean - _NEAR * std) - low, high - max(y, mean + _NEAR * std)) <= 0):
            sums = table[min(int(place), EARLY)]
            _add(sums, -1.0, y, mean, (mean, std, dof), -inf, inf)
            _add(sums, 1.0, y, published, (center, spread, dof), low, high)


@cache
def _rescore_directly() -> Any:
    """The compiled entry itself, as Numba's dispatch costs more than its work."""
    return _rescore.specialized(new_clipping(), np.empty((1, 10)))


def rescore(table: Array, rows: int, y: Any, offset: Any, latent: Prediction, published: Prediction) -> None:
    """Add the changes for the readings `y` just learned, which end a scorecard of so many `rows`.

    `y` and `latent` are on the modelled scale, which lies `offset` above that of the `published` prediction.
    """
    scored, shape = latent.learned | latent.held, published.distribution
    places = scored * (rows + 1 - (1 if type(scored) is bool else np.cumsum(scored[::-1])[::-1])) - 1
    if isinstance(shape, Censored):
        base = shape.base
        moments = latent.mean - offset, latent.std, latent.dof, published.mean, base.mean, base.std
        columns = places, y - offset, *moments, shape.low, shape.high
        one = type(scored) is bool
        _rescore_directly()(table, np.array([columns]) if one else np.column_stack(np.broadcast_arrays(*columns)))
        return
    terms = []
    for each in published, latent:  # whole numbers. A reading that they cannot take counts as the nearest that they can
        (low, high), possible = each.interval(), y if each is latent else np.maximum(np.rint(y), 0)
        log_density = np.maximum(each.logpdf(possible), np.log(1e-300) if each is published else -inf)
        terms.append(np.column_stack([(y - each.mean) ** 2, -log_density, each.crps(y), (low <= y) & (y <= high)]))
    places = np.atleast_1d(places)
    np.add.at(table, np.minimum(places, EARLY)[places >= 0], np.subtract(*terms)[places >= 0])
