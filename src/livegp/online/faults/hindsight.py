"""Second thoughts about remembered rows. Each fault is detected here, and each engine repairs it in its own way."""

import math
from collections.abc import Sequence

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.evidence import loss
from livegp.numerics.jit import inner
from livegp.numerics.linalg import Factor
from livegp.online.buffer import ERROR, HELD, INPUTS, NUMBER, Y
from livegp.online.faults import constants


def _gross(values: Array, ranges: float) -> Array:
    """Return which values lie more than so many interquartile `ranges` from their column's median."""
    ordered, count = np.sort(np.where(np.isnan(values), np.fmax.reduce(values), values), axis=0), len(values)
    middle, spread = ordered[count // 2], ordered[-1 - count // 4] - ordered[count // 4]
    return (np.abs(values - middle) > ranges * spread) & (spread > 0)


def early_outliers(rows: Array, columns: int | slice, ranges: float) -> Array:
    """Return which values in `columns` are gross, among the first rows: they came before there was a range or band."""
    return (_gross(rows[:, columns], ranges).T & (rows[:, NUMBER] < constants.SETTLED)).T


def burst(rows: Array) -> Array:
    """Return which rows belong to a burst of garbage that is over."""
    gross = _gross(rows[:, Y], constants.BURST_RANGES)
    return gross & ~gross[-constants.BURST_OVER :].any()


def stuck(rows: Array) -> Array:
    """Return which rows come from a sensor that was stuck. The first of each run is no fault.

    Where long runs of one value keep recurring, as at night for a solar panel, they are real.
    """
    first = np.diff(rows[:, Y], prepend=np.nan) != 0
    lengths = np.diff(np.flatnonzero(first), append=len(rows))
    long = lengths >= constants.FLAT_ROWS
    usual = long.sum() > constants.FLAT_RUNS or 2 * (len(lengths) + 1) < lengths[~long].sum()
    return np.repeat(long & ~usual, lengths) & ~first


@inner
def witnesses(rows: Array, held: Array, metric: Array) -> int:
    """Count the `rows` that bear a `held` one out: it may be no spike, but a place where the model is wrong.

    A witness lies within a length scale and erred alike, and no nearer row since the earlier of the two disagrees.
    `metric` holds the inverse length scales. Rows with a missing input take no part.
    """
    distance, alike, count = np.empty(len(rows)), np.empty(len(rows), np.bool_), 0
    for k in range(len(rows)):
        distance[k] = math.inf if rows[k, NUMBER] == held[NUMBER] else 0.0
        for j in range(len(metric)):
            distance[k] += ((rows[k, INPUTS + j] - held[INPUTS + j]) * metric[j]) ** 2
        alike[k] = 1 / constants.ALIKE < rows[k, ERROR] / held[ERROR] < constants.ALIKE
    for k in range(len(rows)):
        if alike[k] and distance[k] <= 1:
            reach, since, other = distance[k], min(rows[k, NUMBER], held[NUMBER]), len(rows) - 1
            while other >= 0 and (alike[other] or rows[other, NUMBER] < since or not distance[other] <= reach):
                other -= 1
            count += other < 0
    return count


def wrongly_held(rows: Array, lengthscales: Array) -> Array:
    """Return the numbers of held rows whose nearest neighbours, earlier or later, all erred alike.

    In hindsight the neighbours on both sides are known, so this asks more than `witnesses` can. Equal readings are a
    fault code, and bear nothing out.
    """
    held = np.flatnonzero(rows[:, HELD])[-constants.APPEALS :]
    if len(held) <= constants.WITNESSES or not len(lengthscales):
        return np.empty(0)
    points = np.nan_to_num((rows[:, INPUTS:] - np.nan_to_num(rows[held[-1], INPUTS:])) / lengthscales)
    distances = np.square(points).sum(axis=1) - 2 * points[held] @ points.T
    distances[np.arange(len(held)), held] = np.inf
    nearest = rows[np.argpartition(distances, constants.WITNESSES - 1, axis=1)[:, : constants.WITNESSES]]
    ours, theirs = rows[held, ERROR, None], nearest[..., ERROR]
    alike = (constants.ALIKE * theirs - ours) * (theirs - constants.ALIKE * ours) < 0
    return rows[held[(alike & (nearest[..., Y] != rows[held, Y, None])).all(axis=1)], NUMBER]


def jump_evidence(K: Array, y: Array, old: int, function: Array, sizes: Sequence[float]) -> Array:
    """Return the nats by which a jump after the first `old` rows beats the old function with more noise.

    `K` is the lower triangle of the rows' covariance as it was. A jump takes e-folds, one of `sizes`, from the part of
    it that is the `function`'s.
    """
    factor, eye = Factor.of(K[:old, :old]), np.eye(len(y) - old)

    def given_old(size: float) -> tuple[Array, Array]:
        cross = factor.whiten((K[old:, :old] + math.expm1(-size) * function[old:, :old]).T)
        rounding = 1e-12 * K.diagonal().max() * eye
        return K[old:, old:] - cross.T @ cross + rounding, y[old:] - cross.T @ factor.whiten(y[:old])

    given, error = given_old(0.0)
    noisier = min(loss(given + share * np.mean(error**2) * eye, error) for share in constants.NOISE_SHARES)
    return np.array([noisier - loss(*given_old(size)) for size in sizes])
