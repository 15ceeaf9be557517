"""Place inducing points: among the remembered rows, where the most variance is left unexplained."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import Kernel
from livegp.numerics.linalg import Factor, pivoted_cholesky
from livegp.numerics.simd import LANES
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.filter.build import InducingSet, lengthscales, pair
from livegp.online.kalman.learning.memory import outside, spread_out
from livegp.online.kalman.learning.terms import Terms, total


def place(
    terms: Terms,
    scaling: Scaling,
    design: Array,
    old: int,
    inducing: Any,
    derived: int,
    step: float,
    rng: np.random.Generator,
) -> InducingSet:
    """Return inducing points for the rows of `design`, of which the first `old` are from the archive.

    `inducing` is the points themselves, the most to place, or None for 64 to 256 by the number of inputs
    that are not `derived`.
    """
    function, inputs = pair(terms, "function")[0], design.shape[1] - 1
    if function is None:
        return InducingSet.empty(inputs)
    if isinstance(inducing, np.ndarray):
        given = np.column_stack([inducing, np.zeros(len(inducing))])
        return _pick(function, given, np.ones(len(given)), len(given), 0.0, 1e-14)
    most = inducing or min(
        tuned.POINTS + tuned.POINTS_PER_INPUT * max(inputs - derived - tuned.FREE_INPUTS, 0), tuned.MOST_POINTS
    )
    harmless = _unpredictable(terms, scaling.center, step)
    lengths = lengthscales(terms, scaling)
    usual, latest = most, design[-tuned.MOST_POINTS :]
    may_grow = inducing is None and _repays_points(latest, scaling, lengths)
    while True:
        candidates = _candidates(design, old, most, scaling.center[:-1], lengths, rng)
        weights = np.exp(rng.random(len(candidates)) - 0.5)  # or outlying rows would always win
        basis = _pick(function, candidates, weights, most, tuned.HARMLESS_SHARE * harmless, 1e-9)
        # The more inputs, the more of what is missed is spread too thinly for further points to catch.
        tolerated = tuned.TOLERATED_SHARE if most > usual or inputs <= 2 else tuned.TOLERATED_PER_INPUT * (inputs - 2)
        can_grow = may_grow and not basis.spare and most < tuned.MOST_GROWN
        if not can_grow or _residual(function, basis, latest) < tolerated * harmless:
            return _anchor(basis, design[old:, :-1]) if 0 < old < len(design) else basis
        most += tuned.POINTS


def _anchor(basis: InducingSet, present: Array) -> InducingSet:
    """Put first the points in regions that the inputs have left. No row would ever bring them back."""
    away = outside(basis.points, present)
    order = np.argsort(~away, kind="stable")
    return InducingSet(basis.points[order], basis.whitener[:, order], basis.spare, int(away.sum()))


def _repays_points(latest: Array, scaling: Scaling, lengths: Array) -> bool:
    """Whether the function varies in few directions, and inputs jump too far for the window to follow."""
    variation = (scaling.spread[:-1] / lengths) ** 2
    shares = variation / variation.sum()
    points = (latest[:, :-1] - latest[:, :-1].mean(axis=0)) / scaling.spread[:-1] * np.sqrt(shares)
    jumpy = np.sum(np.diff(points, axis=0) ** 2) > tuned.JUMPY * np.sum(points**2)
    return bool(shares @ shares > tuned.FEW_DIRECTIONS and jumpy)


def _residual(kernel: Kernel, basis: InducingSet, design: Array) -> float:
    """Return the mean variance that the features miss at the rows of `design`."""
    features = basis.whitener @ kernel.matrix(basis.points, design)
    return float(np.mean(kernel.diag(design) - np.square(features).sum(axis=0)))


def _unpredictable(terms: Terms, row: Array, step: float) -> float:
    """Return the variance that the noise and the terms in time add in a step. To miss much less does no harm."""
    rows = np.array([row, row])
    rows[1, -1] += step
    K = total({name: terms[name] for name in terms if name not in ("function", "linear")}).evaluate(rows)[0]
    return K[0, 0] - K[0, 1]


def _candidates(design: Array, old: int, most: int, center: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """Return rows to pick from: some that cover every region seen, and the rest typical and mostly recent."""
    if len(design) > tuned.CANDIDATES * most:
        pool = np.union1d(np.arange(old), np.append(rng.integers(len(design), size=tuned.POOL * most), len(design) - 1))
        scaled = (design[pool, :-1] - center) / lengths
        ages = (rng.random(tuned.RECENT_CANDIDATES * most) ** tuned.RECENT_POWER * len(design)).astype(int)
        design = design[np.union1d(pool[spread_out(scaled, np.ones(len(pool)), most)], len(design) - 1 - ages)]
    return design


def _pick(
    kernel: Kernel, candidates: Array, weights: Array, most: int, enough: float, least_share: float
) -> InducingSet:
    """Pick by weighted unexplained variance, until that is below `enough` or `least_share` of the prior's."""
    K = kernel.matrix(candidates, candidates)
    picked, L = pivoted_cholesky(K * weights * weights[:, None], max(enough, least_share * K.diagonal().max()))
    picked = picked[:most]
    whitener = Factor(L[:most, :most] / weights[picked, None]).whitener() if len(picked) else np.empty((0, 0))
    return InducingSet(candidates[picked, :-1], whitener, min(most - len(picked), LANES))
