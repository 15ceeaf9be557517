"""Expected hypervolume improvement, in closed form over boxes that tile the region no result dominates.

For independent objectives it is ``Σ_boxes Πⱼ (ψⱼ(upperⱼ) − ψⱼ(lowerⱼ))``, with ``ψⱼ(t) = E max(t − Yⱼ, 0)``.
The models are Gaussian on warped scales, but volume counts in the user's units. So each warp is taken as linear
between the front's coordinates, which makes ``ψ`` a running sum of expected improvements.
"""

import math
from collections.abc import Sequence

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.optimize.acquisition import Fantasies, TermPullback
from livegp.optimize.warping import Warp

_HEAVY_TAIL = 1e-12  # the weight of a Student-t of two degrees beside the normal, so that nothing underflows


@compiled
def boxes(ranks: Array) -> tuple[Array, Array]:
    """Return the corners of disjoint boxes that fill what the rows of `ranks` do not dominate.

    Each column of `ranks` is a permutation of 1..n, and no row dominates an earlier one. In the corners, 0 is minus
    infinity and n + 1 the reference point. There is a box for each local upper bound, which is held as the m points
    that define it, as in the box decomposition of Lacour, Klamroth and Fonseca.
    """
    n, m = ranks.shape
    points, defining = np.zeros((n + m, m), np.int64), np.empty((1, m), np.int64)
    for j in range(m):
        points[n + j, j], defining[0, j] = n + 1, n + j
        for p in range(n):
            points[p, j] = ranks[p, j]
    size = 1
    for p in range(n):
        updated, filled = np.empty((size * m, m), np.int64), 0
        for b in range(size):
            inside = True
            for j in range(m):
                inside &= points[p, j] < points[defining[b, j], j]
            # A bound above the point gives way to those of its m projections that are bounds themselves.
            for j in range(m if inside else 1):
                kept = True
                for k in range(m):
                    updated[filled, k] = p if inside and k == j else defining[b, k]
                    kept &= not inside or k == j or points[p, j] > points[defining[b, k], j]
                filled += kept
        defining, size = updated, filled
    lower, upper = np.zeros((size, m), np.int64), np.empty((size, m), np.int64)
    for b in range(size):
        for j in range(m):
            upper[b, j] = points[defining[b, j], j]
            for k in range(j):
                lower[b, j] = max(lower[b, j], points[defining[b, k], j])
    return lower, upper


def tiling(values: Array, reference: Array) -> tuple[Array, Array, Array]:
    """Return each objective's sorted coordinates up to `reference`, and `boxes`, whose corners count them from 1."""
    values = values[(values < reference).all(axis=1)]
    values = values[np.lexsort(values.T[::-1])]
    ranks = 1 + values.argsort(axis=0, kind="stable").argsort(axis=0)
    knots = np.vstack([np.sort(values, axis=0), reference]).T
    lower, upper = boxes(np.ascontiguousarray(ranks))
    return np.ascontiguousarray(knots), lower, upper


class Region:
    """What one sample of the results leaves undominated below `reference`. Both are on the scales of `warps`.

    Attributes
    ----------
    knots, slopes
        For each objective, the sorted coordinates, and the length in `units` of a warped unit just below each.
    """

    def __init__(self, values: Array, reference: Array, warps: Sequence[Warp], units: Array) -> None:
        self.knots, self.lower, self.upper = tiling(values, reference)
        below = np.hstack([self.knots[:, :1], self.knots[:, :-1]])
        self.slopes = np.array(
            [warp.secant(*ends) / unit for warp, unit, *ends in zip(warps, units, below, self.knots, strict=True)]
        )

    def improvement(self, mean: Array, std: Array, gradient: bool = False) -> Array:
        """Return ``(n, 1 + 2m)``: the expected improvement, and if asked its slopes in `mean` and in `std`."""
        return _improvement(mean, std, self.knots, self.slopes, self.lower, self.upper, gradient)


@compiled
def _improvement(
    mean: Array, std: Array, knots: Array, slopes: Array, lower: Array, upper: Array, gradient: bool
) -> Array:
    (n, m), size = mean.shape, knots.shape[1]
    found, sides = np.zeros((n, 1 + 2 * m)), np.empty(m)
    psi = np.zeros((3, m, size + 1))  # with its slopes in the mean and the standard deviation
    for i in range(n):
        for j in range(m):
            last, last_cdf, last_density = 0.0, 0.0, 0.0
            for k in range(size):
                z = (knots[j, k] - mean[i, j]) / std[i, j]
                root = math.sqrt(2 + z * z)
                tail = (root + z) / 2 if z > 0 else 1 / (root - z)
                cdf = 0.5 * math.erfc(-z * 0.5**0.5) + _HEAVY_TAIL * tail / root
                density = math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi) + _HEAVY_TAIL / root
                gain = std[i, j] * (density + z * cdf)
                psi[0, j, k + 1] = psi[0, j, k] + slopes[j, k] * max(gain - last, 0.0)
                psi[1, j, k + 1] = psi[1, j, k] - slopes[j, k] * (cdf - last_cdf)
                psi[2, j, k + 1] = psi[2, j, k] + slopes[j, k] * (density - last_density)
                last, last_cdf, last_density = gain, cdf, density
        total = 1e-300
        for b in range(len(lower)):
            volume = 1.0
            for j in range(m):
                sides[j] = psi[0, j, upper[b, j]] - psi[0, j, lower[b, j]]
                volume *= sides[j]
            total += volume
            for j in range(m if gradient and volume > 0 else 0):
                found[i, 1 + j] += volume / sides[j] * (psi[1, j, upper[b, j]] - psi[1, j, lower[b, j]])
                found[i, 1 + m + j] += volume / sides[j] * (psi[2, j, upper[b, j]] - psi[2, j, lower[b, j]])
        found[i, 0] = total
    return found


class HypervolumeTerm:
    """The log expected hypervolume improvement, given each fantasy of the `objectives` and the region it leaves."""

    def __init__(self, objectives: Sequence[Fantasies], regions: Sequence[Region]) -> None:
        self.objectives, self.regions = objectives, regions

    def __call__(self, U: Array) -> tuple[Array, TermPullback]:
        means, stds, pullbacks = zip(*(objective.at(U) for objective in self.objectives), strict=True)
        mean, std, m = np.stack([part.T for part in means], axis=2), np.hstack(stds), len(means)

        def improvements(gradient: bool) -> Array:
            pairs = zip(self.regions, mean, strict=True)
            return np.stack([region.improvement(part.copy(), std, gradient) for region, part in pairs], axis=2)

        def pullback(shares: Array) -> Array:
            found = improvements(True)
            slopes = found[:, 1:] / found[:, :1] * shares[:, None]
            return np.sum([pull(slopes[:, j], slopes[:, m + j]) for j, pull in enumerate(pullbacks)], axis=0)

        return np.log(improvements(False)[:, 0]), pullback
