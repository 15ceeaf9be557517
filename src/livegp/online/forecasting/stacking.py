"""Combine the simple forecasters by their own record at each lead, and size the band by the combination's errors.

This is stacked regression on a backtest from past origins. Each origin tries one lead near each of a few anchors, so
that an anchor stands for the leads about it, and is in step with no season. For all anchors at once:

1. Weights start in proportion to a power of each forecaster's inverse absolute error.
2. A ridge regression with Huber's loss moves them, keeping their sum at one.
3. A second regression predicts the logarithm of the errors' size.
4. The errors over their predicted size give the distribution's shape, at each of a few levels of the forecast.

Origins count for more when they are recent, and like the present in phase and level. Leads and levels are interpolated.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from livegp.core.arrays import Array
from livegp.core.distribution import StudentT
from livegp.core.quantiles import LEVELS
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting.forecasters import SINGLE, Forecasters
from livegp.online.forecasting.periods import Periods
from livegp.online.kalman.learning.memory import scattered

_TINY = 1e-7  # of the series' spread: an error that counts as none
_ROUNDING = 1e-5  # of a sum of squares in single precision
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


def _origins(x: Array, observed: Array, periods: Periods) -> tuple[Array, Array]:
    """Return a sample of past origins, dense where they matter most, and weights that are 1 on average."""
    (short, long, strength), n = periods, len(observed)
    first, locality = long if n > 4 * long > 0 else short or 2, min(n / tuned.LOCAL_ROWS, 1.0)
    origins = first + np.flatnonzero(observed[first:-1])
    age, seasonal = n - 1 - origins, strength * locality
    alike = tuned.SAME_LEVEL * (locality - seasonal / 2) / (1 + np.square((x[origins] - x[-1]) / tuned.LEVEL_WIDTH))
    weights = (1 + alike) / (1 + np.square(age / tuned.MEMORY))
    if short:
        apart = (age / short - np.rint(age / short)) / tuned.PHASE_WIDTH
        weights *= 1 + seasonal * tuned.SAME_PHASE / np.square(1 + apart * apart)
    if long:
        weights *= 1 + seasonal * ((age + short // 2) % long < short)
    if len(origins) > tuned.ORIGINS:  # systematic resampling
        sums = np.cumsum(weights)
        counts = np.bincount(np.searchsorted(sums, (np.arange(tuned.ORIGINS) + 0.5) * (sums[-1] / tuned.ORIGINS)))
        weights = counts[chosen := np.flatnonzero(counts)]
        origins = origins[chosen]
    return origins, weights * (len(weights) / max(weights.sum(), _TINY))


def _mean(values: Array, shares: Array) -> Array:
    """Return the means of ``(anchors, kinds, origins)`` under each anchor's `shares`, on an axis of length 1."""
    return values @ shares[..., None]


def _fit_weights(errors: Array, shares: Array, support: Array) -> tuple[Array, Array, Array, Array]:
    """Return the starting and fitted weights, the combination's errors, and the degrees of freedom used.

    `errors` is ``(anchors, forecasters, origins)``, and is overwritten with the distances from the starting one.
    """
    weighted = np.abs(errors)
    loss = _mean(weighted, shares).mT + _TINY
    start = (loss.min(axis=2, keepdims=True) / loss) ** tuned.SHARPNESS
    start /= start.sum(axis=2, keepdims=True)
    miss = first = start @ errors
    G, count = np.subtract(errors, first, out=errors), loss.shape[2]
    penalty = tuned.RIDGE * count * loss / (loss.mean(axis=2, keepdims=True) * support[:, None, None])
    for _ in range(tuned.REWEIGHTINGS):
        size = _mean(np.abs(miss), shares) + _TINY
        np.multiply(G, shares[:, None] / np.maximum(np.abs(miss) / size, tuned.HUBER), out=weighted)
        gram = (weighted @ G.mT).astype(float)
        diagonal = np.einsum("aii->ai", gram)
        diagonal += (ridge := (penalty * size**2)[:, 0] + _ROUNDING * diagonal)
        solved = [dposv(*system) for system in zip(gram, -weighted @ first.mT, strict=True)]
        moves = np.array([each[1].T for each in solved], errors.dtype)
        miss = first + moves @ G
    # Each pivot is the ridge plus what the data add, so this is about the trace of the hat matrix.
    dofs = np.sum(1 - ridge / np.square([each[0].diagonal() for each in solved]), axis=1)
    return start, start * (1 - moves.sum(axis=2, keepdims=True)) + moves, -miss[:, 0], dofs


def _shapes(errors: Array, shares: Array, hats: Array, support: Array) -> Array:
    """Return ``(anchors, levels, quantiles)`` of the `errors`, which belong to the levels as the `hats` say.

    Where they are too few to tell, a level leans on all of the errors, and those on a Student-t.
    """
    support = support[:, None, None]
    shares = shares[:, None] * (hats + tuned.SHAPE_PRIOR / support)
    support = support * np.minimum(tuned.LEVEL_SUPPORT * (total := shares.sum(axis=2, keepdims=True)), 1)
    shares /= total
    edge, size = np.minimum(1 / support, 0.25), np.sqrt(shares @ np.square(errors)[..., None])
    order, known = np.argsort(errors), np.minimum(np.maximum(LEVELS, edge), 1 - edge)
    shares = np.array([own.take(places, axis=1) for own, places in zip(shares, order, strict=True)])
    # Each row sums to 1, so one running sum ranks them all, end to end.
    ranks = shares.cumsum().reshape(shares.shape) - shares / 2
    places = np.arange(total.size).reshape(total.shape) + known
    ordered = np.sort(errors).repeat(hats.shape[1], axis=0)
    seen = np.interp(np.minimum(np.maximum(places, ranks[..., :1]), ranks[..., -1:]), ranks.ravel(), ordered.ravel())
    seen += size * (_TAIL - np.interp(known, LEVELS, _TAIL))
    return seen + tuned.SHAPE_PRIOR / (tuned.SHAPE_PRIOR + support) * (size * _TAIL - seen)


def _scales(signs: Array, errors: Array, shares: Array, support: Array) -> Array:
    """Return the size that the `signs` ``(anchors, kinds, cases)`` predict for each case, up to a factor per anchor.

    The first cases are the origins, whose `errors` are known.
    """
    past = slice(errors.shape[1])
    Z = np.log(signs + (tuned.SIZE_FLOOR * _mean(signs[..., past], shares) + _TINY))
    Z -= _mean(Z[..., past], shares)
    sizes = np.abs(errors)[:, None]
    sizes = np.log(sizes + (tuned.SIZE_FLOOR * _mean(sizes, shares) + _TINY))
    weighted = Z[..., past] * shares[:, None]
    gram = Z[..., past] @ weighted.mT + tuned.SIZE_RIDGE / support[:, None, None] * np.eye(Z.shape[1])
    return np.exp(tuned.SIZE_GAIN * np.linalg.solve(gram, weighted @ sizes.mT).mT.astype(Z.dtype) @ Z)[:, 0]


def _hats(positions: Array, count: int) -> Array:
    """Return the weights by which values at 0 to `count` − 1 are interpolated, on an axis before the last."""
    return np.maximum(1 - np.abs(positions[..., None, :] - np.arange(count, dtype=positions.dtype)[:, None]), 0)


def stacked(x: Array, observed: Array, periods: Periods, leads: Array) -> Stacked | None:
    """Forecast the standardised series `x` at whole `leads`, or return None if it is too short to backtest.

    Only `observed` values serve as origins and targets.
    """
    n, anchors = len(x), tuned.ANCHORS[: np.searchsorted(tuned.ANCHORS, leads.max()) + 1]
    origins, weights = _origins(x, observed, periods)
    # The origins of one cycle share a lead, so that every phase is a target. Few cycles keep near to the anchor.
    spread = (2 * scattered((n - origins) // (periods.short or 1)) - 1) * min(n / tuned.ORIGINS, 1)
    tried = np.rint(anchors[:, None] * tuned.LEAD_SPREAD**spread).astype(int)
    targets = np.minimum(origins + tried, n)
    shares = weights * np.append(observed, False)[targets]
    usable = np.logical_and.accumulate(np.count_nonzero(shares, axis=1) >= tuned.FEWEST_ORIGINS)
    if not usable[0]:
        return None
    anchors, tried, shares = anchors[usable], tried[usable], shares[usable]
    truth = x.take(targets[usable], mode="clip").astype(SINGLE)
    support = shares.sum(axis=1) * max(n / tuned.ORIGINS, 1) ** tuned.DENSITY / anchors**tuned.OVERLAP
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(SINGLE)

    bank, count = Forecasters(x, periods, np.append(origins, n - 1)), len(origins)
    F, ahead = bank.forecasts(tried, _PAST), bank.forecasts(leads.reshape(-1, 1), _NOW)[..., 0].T
    F -= truth[:, None]
    start, fitted, errors, dofs = _fit_weights(F, shares, support)
    points = np.hstack([truth - errors, (fitted @ ahead)[:, 0]])
    signs = np.empty((len(anchors), 4 + len(tuned.SIZE_RATES), count + len(leads)), SINGLE)
    signs[:, :1, :count] = start @ np.abs(F, out=F)  # the forecasters' disagreement
    signs[:, :1, count:] = start @ np.abs(ahead - start @ ahead)
    signs[:, 1], signs[:, 2] = np.maximum(points - x.min(), 0.0), np.abs(points - bank.median)
    signs[:, 4:, :count], signs[:, 3, :count] = bank.sizes(tried, _PAST)
    signs[:, 4:, count:], by_phase = bank.sizes(leads[:, None], _NOW)
    signs[:, 3, count:] = by_phase.T
    # Akaike's correction of errors in sample. Those that have not grown with the lead do not overlap either.
    sizes = (np.abs(errors) * shares).sum(axis=1) + _TINY
    overlap = np.clip(np.square(sizes / sizes[0]), 1, anchors**tuned.OVERLAP) / anchors**tuned.OVERLAP
    overlap = np.maximum(overlap, 1 - n / tuned.ORIGINS)  # a short series cannot show that
    errors *= (
        (1 + np.minimum(overlap * dofs / support, 1.0)) * np.sqrt(1 + tuned.FEW_WINDOWS * overlap * anchors / n)
    )[:, None]
    scales = _scales(signs, errors, shares, support)
    low, high = np.sort(x)[[rare := int(tuned.LEVEL_TAIL * n), -1 - rare]]
    levels = np.clip((points - SINGLE(low)) / SINGLE(high - low + _TINY), 0, 1)
    hats = _hats(levels * (tuned.SHAPE_LEVELS - 1), tuned.SHAPE_LEVELS)
    shapes = _shapes(errors / scales[:, :count], shares, hats[..., :count], support)

    nearness = _hats(np.interp(np.log(leads), np.log(anchors), np.arange(len(anchors))), len(anchors))
    mix = ((nearness * scales[:, count:])[:, None] * hats[..., count:]).reshape(-1, len(leads))
    # A burst out of a calm is many times its predicted size, but one amid others is no larger for that.
    largest = (np.abs(errors) * (shares > 0)).max(axis=1) @ nearness
    limits = largest[:, None] * np.maximum(np.abs(_TAIL) / tuned.LARGEST_ERROR, 1)
    departures = np.minimum(np.maximum(mix.T @ shapes.reshape(len(mix), -1), -limits), limits)
    quantiles = (nearness * points[:, count:]).sum(axis=0)[:, None] + departures
    fading = np.clip(2 - leads / anchors[-1], 0, 1)  # the record says nothing of twice the last anchor's lead
    return Stacked(quantiles, support @ nearness * fading, origins, shares[0], errors[0])
