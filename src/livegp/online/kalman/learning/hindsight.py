"""Second thoughts about remembered rows, with the hindsight that the row loop lacked."""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.evidence import loss
from livegp.numerics.linalg import Factor
from livegp.online.faults.inputs import SETTLED
from livegp.online.faults.readings import WARM_UP
from livegp.online.kalman.learning.memory import ERROR, HELD, INPUTS, NUMBER, RING, TIME, Y
from livegp.online.kalman.learning.schedule import EARLY

_MOST_APPEALS = 128
_STUCK = 32  # rows of one value
_BREAK = 15.0  # nats


def _gross(values: Array, ranges: float) -> Array:
    """Return which values lie more than so many interquartile `ranges` from their column's median."""
    ordered = np.sort(np.where(np.isnan(values), np.fmax.reduce(values), values), axis=0)
    count = len(values)
    middle, spread = ordered[count // 2], ordered[-1 - count // 4] - ordered[count // 4]
    return (np.abs(values - middle) > ranges * spread) & (spread > 0)


def spikes(rows: Array) -> Array:
    """Return the numbers of gross outliers that were learned: before there was a band, or in a burst now over."""
    if rows[-1, NUMBER] < EARLY:
        return rows[_gross(rows[:, Y], 30) & (rows[:, NUMBER] <= WARM_UP), NUMBER]
    gross = _gross(rows[:, Y], 100)
    return rows[gross & ~gross[-8:].any(), NUMBER]


def wild_inputs(rows: Array) -> Array:
    """Return which inputs of the first rows are wild. They came before there was a range to judge by."""
    return _gross(rows[:, INPUTS:], 30) & (rows[:, NUMBER, None] < SETTLED)


def misdated(rows: Array, step: float) -> Array:
    """Return the numbers of rows dated far from both neighbours, which are close to each other."""
    t = rows[:, TIME]
    apart = np.minimum(np.abs(t[1:-1] - t[:-2]), np.abs(t[1:-1] - t[2:]))
    return rows[1:-1][(apart > RING * step) & (np.abs(t[2:] - t[:-2]) < 4 * step) & (t[1:-1] > t[2:]), NUMBER]


def wrongly_held(rows: Array, lengthscales: Array) -> Array:
    """Return the numbers of held rows whose two nearest neighbours by inputs were off in the same way.

    Those are no spikes, but a feature of the function that the model had missed.
    """
    held = np.flatnonzero(rows[:, HELD])[-_MOST_APPEALS:]
    if len(held) < 3 or not len(lengthscales):
        return np.empty(0)
    points = np.nan_to_num((rows[:, INPUTS:] - np.nan_to_num(rows[held[-1], INPUTS:])) / lengthscales)
    distances = np.square(points).sum(axis=1) - 2 * points[held] @ points.T
    alike = np.ones(len(held), bool)
    nearest = held
    for _ in range(2):
        distances[np.arange(len(held)), nearest] = np.inf
        nearest = distances.argmin(axis=1)
        ours, theirs = rows[held, ERROR], rows[nearest, ERROR]
        alike &= (3 * np.abs(ours - theirs) < np.abs(ours + theirs)) & (rows[nearest, Y] != rows[held, Y])
    return rows[held[alike], NUMBER]


def too_common(rows: Array, spread: float) -> Array:
    """Return the numbers of held rows that are too many, and too small beside the target's `spread`, to be spikes."""
    latest = rows[-128:]
    modest = (latest[:, HELD] > 0) & (np.abs(latest[:, ERROR]) < spread)
    return latest[modest & (np.count_nonzero(modest) > max(0.08 * len(latest), 2)), NUMBER]


def stuck(rows: Array) -> Array:
    """Return the numbers of rows from a sensor that was stuck. The first of each run is no fault.

    Where long runs of one value keep recurring, as at night for a solar panel, they are real.
    """
    changes = rows[1:, Y] != rows[:-1, Y]
    if len(changes) - np.count_nonzero(changes) < _STUCK - 1:
        return np.empty(0)
    starts = np.flatnonzero(np.concatenate([[True], changes, [True]]))
    runs = np.flatnonzero(np.diff(starts) >= _STUCK)
    ordinary = len(rows) - np.diff(starts)[runs].sum()
    if len(runs) > 2 or len(starts) < 0.5 * ordinary:
        return np.empty(0)
    return np.concatenate([np.empty(0), *(rows[starts[run] + 1 : starts[run + 1], NUMBER] for run in runs)])


def broke(K: Array, y: Array, old: int) -> bool:
    """Whether the rows after the first `old` come from a new function, rather than the old one with more noise.

    `K` is the lower triangle of their covariance under the hyperparameters that held before.
    """
    factor = Factor.of(K[:old, :old])
    cross = factor.whiten(K[old:, :old].T)
    given, error = K[old:, old:] - cross.T @ cross, y[old:] - cross.T @ factor.whiten(y[:old])
    rounding, eye = 1e-12 * K.diagonal().max(), np.eye(len(error))
    noisier = min(loss(given + (share * np.mean(error**2) + rounding) * eye, error) for share in (0.0, 0.1, 1.0))
    return loss(K[old:, old:], y[old:]) < noisier - _BREAK
