"""Combine the simple forecasters by their own record at each lead, and size the band by the combination's errors.

This is stacked regression on a backtest from past origins. At each of a few leads, the anchors:

1. Weights start in proportion to a power of each forecaster's inverse absolute error.
2. A ridge regression with Huber's loss moves them, keeping their sum at one.
3. A second regression predicts the logarithm of the errors' size.
4. The errors over their predicted size give the distribution's shape.

Origins count for more when they are recent, and at the present phase of the season. Other leads are interpolated.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from livegp.core.arrays import Array
from livegp.core.distribution import StudentT
from livegp.core.quantiles import LEVELS
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting.forecasters import Forecasters
from livegp.online.forecasting.periods import Periods

_TINY = 1e-9  # of the series' spread: an error that counts as none
_TAIL = StudentT(0.0, 1.0, tuned.TAIL_DOF).quantile(LEVELS)
_PAST, _NOW = slice(-1), slice(-1, None)  # of the origins


class Stacked(NamedTuple):
    """The combination's forecast and record.

    Attributes
    ----------
    quantiles, support
        For each lead: the quantiles at `LEVELS`, and the number of independent errors behind them.
    origins, shares, errors
        The backtest one step ahead: where it started, how much each origin counts, and by how much it missed.
    """

    quantiles: Array
    support: Array
    origins: Array
    shares: Array
    errors: Array


def _origins(observed: Array, periods: Periods) -> tuple[Array, Array]:
    """Return a sample of past origins, dense where they matter most, and weights that are 1 on average."""
    (short, long, strength), n = periods, len(observed)
    origins = np.flatnonzero(observed[:-1])
    origins = origins[origins >= (long if n > 4 * long > 0 else short or 2)]
    age, strength = n - 1 - origins, strength * min(n / tuned.LOCAL_ROWS, 1.0)
    weights = 1 / (1 + np.square(age / tuned.MEMORY))
    if short:
        apart = (age / short - np.rint(age / short)) / tuned.PHASE_WIDTH
        weights *= 1 + strength * tuned.SAME_PHASE / np.square(1 + apart * apart)
    if long:
        weights *= 1 + strength * ((age + short // 2) % long < short)
    if len(origins) > tuned.ORIGINS:  # systematic resampling
        counts = np.diff(np.rint(np.cumsum(weights) * (tuned.ORIGINS / weights.sum())), prepend=0.0)
        origins, weights = origins[counts > 0], counts[counts > 0]
    return origins, weights * (len(weights) / max(weights.sum(), _TINY))


def _fit_weights(errors: Array, shares: Array, support: float) -> tuple[Array, Array, float]:
    """Return the starting and fitted weights of forecasters with these `errors`, and the degrees of freedom used."""
    loss = np.abs(errors) @ shares + _TINY
    start = (loss.min() / loss) ** tuned.SHARPNESS
    start /= start.sum()
    miss = first = start @ errors
    G, penalty = errors - first, tuned.RIDGE * len(loss) ** 2 / support * loss / loss.sum()
    for _ in range(tuned.REWEIGHTINGS):
        size = np.abs(miss) @ shares + _TINY
        root = np.sqrt(shares / np.maximum(np.abs(miss) / size, tuned.HUBER))
        weighted = G * root
        gram = weighted @ weighted.T
        ridge = penalty * size**2 + _TINY * gram.diagonal()
        gram.flat[:: len(gram) + 1] += ridge
        L, moves, _ = dposv(gram, -(weighted @ (first * root)))
        miss = first + moves @ G
    # Each pivot is the ridge plus what the data add, so this is about the trace of the hat matrix.
    return start, start * (1 - moves.sum()) + moves, float(np.sum(1 - ridge / np.square(L.diagonal())))


def _shape(errors: Array, shares: Array, support: float) -> Array:
    """Return the quantiles of weighted errors, leaning on a Student-t where they are too few to tell."""
    order = np.argsort(errors)
    errors, shares, edge = errors[order], shares[order], min(1 / support, 0.25)
    known, size = np.minimum(np.maximum(LEVELS, edge), 1 - edge), np.sqrt(shares @ (errors * errors))
    seen = np.interp(known, np.cumsum(shares) - shares / 2, errors) + size * (_TAIL - np.interp(known, LEVELS, _TAIL))
    return seen + tuned.SHAPE_PRIOR / (tuned.SHAPE_PRIOR + support) * (size * _TAIL - seen)


def _scales(signs: Array, errors: Array, shares: Array, support: Array) -> Array:
    """Return the size that the `signs` ``(anchors, kinds, cases)`` predict for each case, up to a factor per anchor.

    The first cases are the origins, whose `errors` are known.
    """
    past, shares = slice(errors.shape[1]), shares[..., None]
    Z = np.log(signs + (tuned.SIZE_FLOOR * signs[..., past] @ shares + _TINY))
    Z -= Z[..., past] @ shares
    sizes = np.abs(errors)[:, None]
    sizes = np.log(sizes + (tuned.SIZE_FLOOR * sizes @ shares + _TINY))
    weighted = Z[..., past].mT * shares
    gram = Z[..., past] @ weighted + tuned.SIZE_RIDGE / support[:, None, None] * np.eye(Z.shape[1])
    return np.exp(tuned.SIZE_GAIN * np.linalg.solve(gram, (sizes @ weighted).mT).mT @ Z)[:, 0]


def stacked(x: Array, observed: Array, periods: Periods, leads: Array) -> Stacked | None:
    """Forecast the standardised series `x` at whole `leads`, or return None if it is too short to backtest.

    Only `observed` values serve as origins and targets.
    """
    n, anchors = len(x), tuned.ANCHORS[: np.searchsorted(tuned.ANCHORS, leads.max()) + 1]
    origins, weights = _origins(observed, periods)
    targets = np.minimum(origins + anchors[:, None], n)
    shares = weights * np.append(observed, False)[targets]
    usable = np.logical_and.accumulate(np.count_nonzero(shares, axis=1) >= tuned.FEWEST_ORIGINS)
    if not usable[0]:
        return None
    anchors, truth, shares = anchors[usable], x.take(targets[usable], mode="clip"), shares[usable]
    support = shares.sum(axis=1) * max(n / tuned.ORIGINS, 1) ** tuned.DENSITY / anchors**tuned.OVERLAP
    shares /= shares.sum(axis=1, keepdims=True)

    bank, count = Forecasters(x, periods, np.append(origins, n - 1)), len(origins)
    ahead, errors = bank.forecasts(leads, _NOW)[..., 0], np.empty(truth.shape)
    signs = np.empty((len(anchors), 4 + len(tuned.SIZE_RATES), count + len(leads)))
    points, dofs = np.empty((len(anchors), count + len(leads))), np.empty(len(anchors))
    for i in range(len(anchors)):
        F = np.concatenate([bank.forecasts(anchors[i : i + 1], _PAST)[:, 0], ahead], axis=1)
        start, fitted, dofs[i] = _fit_weights(F[:, :count] - truth[i], shares[i], support[i])
        points[i] = fitted @ F
        errors[i] = truth[i] - points[i, :count]
        F -= points[i]
        signs[i, 0] = start @ np.abs(F, out=F)  # the forecasters' disagreement
    signs[:, 1], signs[:, 2] = np.maximum(points - x.min(), 0.0), np.abs(points - bank.median)
    signs[:, 4:, :count], signs[:, 3, :count] = bank.sizes(anchors, _PAST)
    signs[:, 4:, count:], by_phase = bank.sizes(leads, _NOW)
    signs[:, 3, count:] = by_phase.T
    # Akaike's correction of errors in sample. Those that have not grown with the lead do not overlap either.
    sizes = (np.abs(errors) * shares).sum(axis=1) + _TINY
    overlap = np.clip(np.square(sizes / sizes[0]), 1, anchors**tuned.OVERLAP) / anchors**tuned.OVERLAP
    overlap = np.maximum(overlap, 1 - n / tuned.ORIGINS)  # a short series cannot show that
    errors *= (
        (1 + np.minimum(overlap * dofs / support, 1.0)) * np.sqrt(1 + tuned.FEW_WINDOWS * overlap * anchors / n)
    )[:, None]
    scales = _scales(signs, errors, shares, support)
    shapes = np.array(list(map(_shape, errors / scales[:, :count], shares, support)))

    position = np.interp(np.log(leads), np.log(anchors), np.arange(len(anchors)))
    nearness = np.maximum(1 - np.abs(position - np.arange(len(anchors))[:, None]), 0.0)
    quantiles = (nearness * points[:, count:]).sum(axis=0)[:, None] + (nearness * scales[:, count:]).T @ shapes
    fading = np.clip(2 - leads / anchors[-1], 0, 1)  # the record says nothing of twice the last anchor's lead
    return Stacked(quantiles, support @ nearness * fading, origins, shares[0], errors[0])
