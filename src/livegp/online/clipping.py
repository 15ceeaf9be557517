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
_RULED_OUT = 690.0  # nats, for a count whose probability is too small for a float


def new_clipping() -> Array:
    """Return a table of no changes."""
    return np.zeros((EARLY + 1, 4))


@inner
def _is_near(y: float, mean: float, std: float, low: float, high: float) -> bool:
    return not (low < y < high and low < mean - _NEAR * std and mean + _NEAR * std < high)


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
        if place >= 0 and _is_near(y, mean, std, low, high):
            sums = table[min(int(place), EARLY)]
            _add(sums, -1.0, y, mean, (mean, std, dof), -inf, inf)
            _add(sums, 1.0, y, published, (center, spread, dof), low, high)


@cache
def _rescore_directly() -> Any:
    """The compiled entry itself, as Numba's dispatch costs more than its work."""
    return _rescore.specialized(new_clipping(), np.empty((1, 10)))


def _terms(prediction: Prediction, y: Any, possible: Any) -> Array:
    """Return a row of the table's terms for each reading, whose density is that of the nearest `possible` one."""
    (low, high), log_density = prediction.interval(), prediction.logpdf(possible)
    log_loss = np.nan_to_num(-log_density, posinf=_RULED_OUT)
    return np.column_stack([(y - prediction.mean) ** 2, log_loss, prediction.crps(y), (low <= y) & (y <= high)])


def rescore(table: Array, scorecard: Array, y: Any, offset: Any, latent: Prediction, published: Prediction) -> None:
    """Add the changes for the readings `y`, which are the latest on the `scorecard` if they were learned or held.

    `y` and `latent` are on the modelled scale, which lies `offset` above that of the `published` prediction.
    """
    shape, mean, y, is_one = published.distribution, latent.mean - offset, y - offset, type(y) is float
    if is_one and type(shape) is Censored and not _is_near(y, mean, latent.std, shape.low, shape.high):
        return
    scored = latent.learned | latent.held
    places = scored * (scorecard["rows"].item() + 1 - (1 if is_one else np.cumsum(scored[::-1])[::-1])) - 1
    if type(shape) is Censored:
        moments = mean, latent.std, latent.dof, published.mean, shape.base.mean, shape.base.std
        columns = places, y, *moments, shape.low, shape.high
        _rescore_directly()(table, np.array([columns]) if is_one else np.column_stack(np.broadcast_arrays(*columns)))
    else:  # counts
        changes, places = _terms(published, y, np.maximum(np.rint(y), 0)) - _terms(latent, y, y), np.atleast_1d(places)
        np.add.at(table, np.minimum(places, EARLY)[places >= 0], changes[places >= 0])
