"""Place inducing points: among the remembered rows, where the most variance is left unexplained."""

import math
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import Kernel
from livegp.numerics.linalg import Factor
from livegp.numerics.simd import LANES
from livegp.online.kalman.filter.build import InducingSet, lengthscales, pair
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.drifting import accumulate
from livegp.online.kalman.learning.memory import outside, spread_out
from livegp.online.kalman.learning.pivoting import pivoted
from livegp.online.kalman.learning.terms import Terms


def place(
    terms: Terms,
    scaling: Scaling,
    design: Array,
    old: int,
    inducing: Any,
    before: int,
    step: float,
    changed: bool,
    rng: np.random.Generator,
) -> InducingSet:
    """Return inducing points for the rows of `design`, of which the first `old` are from the archive.

    `inducing` is the points themselves, the most to place, or None to double them for as long as that pays.
    Doubling starts from as many as there were `before`, so that one odd stretch of rows can at most halve them.
    If the stream has just `changed`, its newest rows are favoured.
    """
    function, inputs = pair(terms, "function")[0], design.shape[1] - 1
    if function is None:
        return InducingSet.empty(inputs)
    if isinstance(inducing, np.ndarray):
        given = np.column_stack([inducing, np.zeros(len(inducing))])
        return _pick(function, given, np.ones(len(given)), len(given), 0.0, 1e-14)
    harmless, lengths = _unpredictable(terms, scaling.center, step), lengthscales(terms, scaling)

    def picked(most: int) -> InducingSet:
        rows = _candidates(design, old, most, scaling.center[:-1], lengths, rng)
        weights = np.exp(2 * rng.random(len(rows)) - 1)  # or outlying rows would always win
        weights *= 1 + changed * tuned.FAVOUR * np.exp((rows - len(design)) / tuned.FAVOURED_ROWS)
        return _pick(function, design[rows], weights, most, tuned.HARMLESS_SHARE * harmless, 1e-9)

    sizes, latest = list(tuned.DOUBLING_PRICES), design[-tuned.PROBE_ROWS :]
    most = inducing or max(size for size in sizes if size <= max(before, sizes[0]))
    basis = picked(most)
    while inducing is None and not basis.spare:
        price = tuned.DOUBLING_PRICES[most] * min(inputs / tuned.PRICED_INPUTS, 1.0)
        price *= tuned.MIDDLING_PRICE if most > sizes[0] and inputs in tuned.MIDDLING_INPUTS else 1.0
        gain = _doubling_gain(function, basis, latest, harmless)
        if gain < price:
            basis = _first(basis, most // 2)
        if not gain >= price or most >= tuned.MOST_POINTS:
            break
        basis = picked(most := 2 * most)
    return _anchor(basis, design[old:, :-1]) if 0 < old < len(design) else basis


def _first(basis: InducingSet, count: int) -> InducingSet:
    return InducingSet(basis.points[:count], basis.whitener[:count, :count], 0)


def _doubling_gain(kernel: Kernel, basis: InducingSet, latest: Array, harmless: float) -> float:
    """Return the e-folds by which the second half of the points cuts the error's variance at the `latest` rows.

    The window explains a row by the one before it, so what is missed counts only up to the function's change in a row.
    The gain is NaN if most of those rows were picked.
    """
    features = basis.whitener @ kernel.matrix(basis.points, latest)
    squares, prior, half = np.square(features), kernel.diag(latest), len(features) // 2
    missed = prior - squares.sum(axis=0)
    unseen = missed > 1e-9 * prior  # rows that were picked would flatter the points
    if unseen.sum() < half // 2:
        return math.nan
    pairs = latest[-tuned.CHANGE_ROWS :]
    K = kernel.matrix(pairs, pairs)
    change = max(float(np.mean(K.diagonal()[1:] - K.diagonal(1) + K.diagonal()[:-1] - K.diagonal(1))) / 2, 0.0)
    change += math.sqrt(change * harmless)  # as for a random walk in noise
    after = float(missed[unseen].mean())
    before = after + float(squares[half:].sum(axis=0)[unseen].mean())
    return math.log((harmless + min(before, change)) / (harmless + min(after, change)))


def _anchor(basis: InducingSet, present: Array) -> InducingSet:
    """Put first the points in regions that the inputs have left. No row would ever bring them back."""
    away = outside(basis.points, present)
    order = np.argsort(~away, kind="stable")
    return InducingSet(basis.points[order], basis.whitener[:, order], basis.spare, int(away.sum()))


def _unpredictable(terms: Terms, row: Array, step: float) -> float:
    """Return the variance that the noise and the terms in time add in a step. To miss much less does no harm."""
    columns = np.array([row, row]).T.copy()
    columns[-1, 1] += step
    K = np.zeros((2, 2))
    for name in (name for name in terms if name not in ("function", "linear", "offset")):
        accumulate(terms[name], columns, K)
    return K[0, 0] - K[1, 0]


def _candidates(design: Array, old: int, most: int, center: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """Return which rows to pick from: some that cover every region seen, and the rest typical and mostly recent."""
    if len(design) > tuned.CANDIDATES * most:
        pool = np.union1d(np.arange(old), np.append(rng.integers(len(design), size=tuned.POOL * most), len(design) - 1))
        scaled = (design[pool, :-1] - center) / lengths
        ages = (rng.random(tuned.RECENT_CANDIDATES * most) ** tuned.RECENT_POWER * len(design)).astype(int)
        return np.union1d(pool[spread_out(scaled, np.ones(len(pool)), most)], len(design) - 1 - ages)
    return np.arange(len(design))


def _pick(
    kernel: Kernel, candidates: Array, weights: Array, most: int, enough: float, least_share: float
) -> InducingSet:
    picked, L = pivoted(kernel, candidates, weights, most, enough, least_share)
    whitener = Factor(L).whitener() if len(picked) else np.empty((0, 0))
    return InducingSet(candidates[picked, :-1], whitener, min(most - len(picked), LANES))
