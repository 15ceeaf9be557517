"""Second thoughts about remembered rows, with the hindsight that the row loop lacked."""

import numpy as np

from livegp.arrays import Array
from livegp.linalg import Factor
from livegp.streamgp.learner import loss
from livegp.streamgp.memory import ERROR, HELD, INPUTS, NUMBER, Y
from livegp.streaming.gate import WARM_UP

_MOST_APPEALS = 128
_STUCK = 32  # rows of one value
_BREAK = 15.0  # nats


def early_spikes(rows: Array) -> Array:
    """Return the numbers of gross outliers among the first rows, which came before there was a band to judge by."""
    y = np.sort(rows[:, Y])
    middle, spread = y[len(y) // 2], y[-1 - len(y) // 4] - y[len(y) // 4]
    gross = (np.abs(rows[:, Y] - middle) > 30 * spread) & (spread > 0) & (rows[:, NUMBER] <= WARM_UP)
    return rows[gross, NUMBER]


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

    `K` is their covariance under the hyperparameters that held before.
    """
    factor = Factor.of(K[:old, :old])
    cross = factor.whiten(K[:old, old:])
    given, error = K[old:, old:] - cross.T @ cross, y[old:] - cross.T @ factor.whiten(y[:old])
    noisier = min(loss(given + share * np.mean(error**2) * np.eye(len(error)), error) for share in (0.0, 0.1, 1.0))
    return loss(K[old:, old:], y[old:]) < noisier - _BREAK
