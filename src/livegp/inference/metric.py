"""The learned metric: a weight per column, under which near rows are those that a kernel finds alike."""

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Discrete, Kernel

_PROBES = 64  # rows whose neighbours are measured, which is enough for a median
_STEPS = 2.0 ** np.arange(-22, 9)  # in standard deviations of the column


def label_columns(kernel: Kernel) -> list[int]:
    """Return the columns that a bound kernel reads as labels."""
    return sorted({column for leaf in kernel.leaves() if isinstance(leaf, Discrete) for column in leaf.columns})


def learned_metric(kernel: Kernel, X: Array, rank: int = 16) -> Array:
    """Return the weights. A weighted distance of 1 is about that to a row's neighbour of this `rank`.

    Any kernel will do, because only its variogram ``½ Var(f(x) − f(z))`` is read: each weight is one over the
    step in its column that changes the function as much as the move to that neighbour does.
    """
    rng = np.random.default_rng(0)
    pool = X[rng.choice(len(X), min(len(X), 4096), replace=False)]
    probes, labels = pool[:_PROBES], label_columns(kernel)

    def variogram(A: Array, B: Array) -> Array:
        return 0.5 * np.add.outer(kernel.diag(A), kernel.diag(B)) - kernel.matrix(A, B)

    apart = np.sort(variogram(probes, pool), axis=1)
    floor = np.median(apart[:, 0])  # a white term sets a row apart from its own copy
    apart = apart[:, min(max(rank * len(pool) // len(X), 2), len(pool) - 1) :] - floor
    level = float(np.median(np.where(apart > 0, apart, apart[:, -1:]).min(axis=1))) or 1.0
    weights = np.zeros(X.shape[1])
    for column in np.flatnonzero(np.ptp(pool, axis=0) > 0):
        if column in labels:
            moved = probes.copy()
            moved[:, column] = pool[-len(probes) :, column]
            changes = variogram(probes, moved).diagonal()[moved[:, column] != probes[:, column]] - floor
            weights[column] = np.sqrt(max(changes.mean(), 0.0) / level) if len(changes) else 1.0
            continue
        steps, changes = _STEPS * pool[:, column].std(), np.zeros(len(_STEPS))
        for probe in probes[:8]:
            moved = np.tile(probe, (len(steps), 1))
            moved[:, column] += steps
            changes += (variogram(probe[None], moved)[0] - floor) / len(probes[:8])
        changes = np.maximum.accumulate(np.maximum(changes, 1e-30 * level))
        # A column that never changes the function that much is weighted where it has half of its effect.
        reached = min(level, changes[-1] / 2)
        weights[column] = np.sqrt(reached / level) / np.exp(np.interp(np.log(reached), np.log(changes), np.log(steps)))
    return weights
