"""After a run of surprises, decide by the evidence whether the function jumped or the noise grew."""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.evidence import loss
from livegp.online.enkf.fitting import BLOCK, Block
from livegp.online.enkf.memory import INPUTS, NOISE, REGIME, TARGET, WEAR
from livegp.online.enkf.state import DRIFT_FIELDS, Prior

_WEARS = (0.001, 0.01, 0.1, 0.5, 3.0)
_DECISIVE = 4.0  # nats
_FAR = 0.1  # of an input's range


def _loss(rows: Array, prior: Prior) -> float:
    block = Block(rows, prior.center, prior.constant, -math.inf)
    drift = [getattr(prior, name) for name in DRIFT_FIELDS] if prior.rate else []
    return loss(block.covariance(prior.kernel, np.array([math.sqrt(prior.noise), 1.0, *drift]))[0], block.y)


def jump_size(before: Array, after: Array, prior: Prior, metric: Array) -> float:
    """Return the e-folds by which the function lost its correlation between two sets of remembered rows.

    It is 0 if a shifted constant, more noise or new inputs explain the rows `after` about as well,
    and infinite if the rows since the previous jump were flat beside them, as from a stuck sensor.
    """
    low, high = np.quantile(before[TARGET, before[WEAR] == before[WEAR, -1]], [0.05, 0.95])
    if np.median(np.abs(np.diff(after[TARGET]))) > 100 * (high - low):
        return math.inf
    if unvisited(before, after):
        return 0.0
    gaps = (before[INPUTS:, :, None] - after[INPUTS:, None, :]) * metric[:, None, None]
    ranks = np.square(gaps).sum(axis=0).argsort(axis=0, kind="stable")[:BLOCK].ravel()
    nearest = ranks[np.sort(np.unique(ranks, return_index=True)[1])][: BLOCK - 16]
    rows = np.hstack([before[:, np.union1d(nearest, np.arange(before.shape[1])[-16:])], after])
    new = slice(-after.shape[1], None)
    rows[REGIME, new] = -1.0

    def loss_with(field: int, value: Array) -> float:
        changed = rows.copy()
        changed[field, new] = value
        return _loss(changed, prior)

    noise = np.where(np.isnan(after[NOISE]), prior.noise, after[NOISE])
    largest = max(after[TARGET].var() / prior.noise, 1.0)
    as_noise = min(loss_with(NOISE, noise * multiple) for multiple in np.geomspace(1, largest, 8))
    as_jump = [loss_with(WEAR, after[WEAR] + wear) for wear in _WEARS]
    return _WEARS[np.argmin(as_jump)] if min(as_jump) < as_noise - _DECISIVE else 0.0


def unvisited(before: Array, after: Array) -> bool:
    """Whether most of the rows `after` have an input far from every value that it took `before`.

    A surprise there may be the function's own shape, and says nothing of the inputs already known.
    """
    known = before[INPUTS:, :, None]
    gaps = np.abs(known - after[INPUTS:, None]).min(axis=1)
    return bool((gaps > _FAR * np.ptp(known, axis=1)).any(axis=0).mean() > 0.5)
