"""After a run of surprises, decide by the evidence whether the function jumped or the noise grew."""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.online.buffer import DECORRELATION, INPUTS, JUMPS, Y
from livegp.online.enkf import constants
from livegp.online.enkf.fitting import Block
from livegp.online.enkf.state import DRIFT_FIELDS, EnsemblePrior
from livegp.online.faults.hindsight import jump_evidence


def jump_size(before: Array, after: Array, prior: EnsemblePrior, metric: Array) -> float:
    """Return the e-folds by which the function lost its correlation between two sets of remembered rows.

    It is 0 if a shifted constant, more noise or new inputs explain the rows `after` about as well,
    and infinite if the rows since the previous jump were flat beside them, as from a stuck sensor.
    """
    low, high = np.quantile(before[Y, before[DECORRELATION] == before[DECORRELATION, -1]], [0.05, 0.95])
    if np.median(np.abs(np.diff(after[Y]))) > constants.FLAT * (high - low):
        return math.inf
    if unvisited(before, after):
        return 0.0
    gaps = (before[INPUTS:, :, None] - after[INPUTS:, None, :]) * metric[:, None, None]
    ranks = np.square(gaps).sum(axis=0).argsort(axis=0, kind="stable")[: constants.BLOCK].ravel()
    nearest = ranks[np.sort(np.unique(ranks, return_index=True)[1])][: constants.BLOCK - constants.SOON]
    rows = np.hstack([before[:, np.union1d(nearest, np.arange(before.shape[1])[-constants.SOON :])], after])
    old = rows.shape[1] - after.shape[1]
    rows[JUMPS, old:] = -1.0
    block = Block(rows, prior.center, prior.constant, -math.inf)
    drift = [getattr(prior, name) for name in DRIFT_FIELDS] if prior.rate else []
    K = block.covariance(prior.kernel, np.array([math.sqrt(prior.noise), 1.0, *drift]))[0]
    kept = np.exp(-prior.rate * block.apart) * (1.0 if block.kept is None else block.kept)
    nats = jump_evidence(K, block.y, old, prior.kernel.evaluate(block.X)[0] * kept, constants.JUMP_SIZES)
    return constants.JUMP_SIZES[nats.argmax()] if nats.max() > constants.DECISIVE else 0.0


def unvisited(before: Array, after: Array) -> bool:
    """Whether most of the rows `after` have an input far from every value that it took `before`.

    A surprise there may be the function's own shape, and says nothing of the inputs already known.
    """
    known = before[INPUTS:, :, None]
    gaps = np.abs(known - after[INPUTS:, None]).min(axis=1)
    return bool((gaps > constants.UNVISITED * np.ptp(known, axis=1)).any(axis=0).mean() > 0.5)
