"""The search for the Pareto front of several objectives."""

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize.acquisition import Acquisition, antithetic
from livegp.optimize.candidates import Visited, unused
from livegp.optimize.hypervolume import HypervolumeTerm, Region, tiling
from livegp.optimize.models import SAMPLED_POINTS, Models

# The reference point lies past the front by these shares of its range, and of the way on to the worst result.
# The first makes the front's ends worth finding, and the second gives room to a front of one point.
_MARGIN, _WORST = 0.5, 0.1
_LEAST_TRADE_OFF = 0.03  # a point that gains less than this per unit lost does not count as an end of the front
_PUSHED, _STRETCH = 128, 4  # this many candidates are stretched from the centre, so that most inputs reach a bound
_FANTASIES = 16  # each has boxes of its own
_MOST_BOXES = 20_000  # in all fantasies together; past this, their number falls to one, the mean


def undominated(losses: Array) -> Array:
    """Return the positions of the rows than which none is as low in every column and lower in one."""
    left, found = np.lexsort(losses.T), []  # in this order, no row dominates an earlier one
    while len(left):
        first, left = left[0], left[1:]
        left = left[(losses[left] < losses[first]).any(axis=1) | (losses[left] == losses[first]).all(axis=1)]
        found.append(first)
    return np.sort(np.array(found, int))


def bounding_box(front: Array, losses: Array) -> tuple[Array, Array]:
    """Return the ideal point and the reference point for the best rows of `front`, or else for all `losses`."""
    worst = np.nanmax(losses, axis=0)
    if len(front):
        front = front[undominated(front)]
        ranges = np.ptp(front, axis=0)
        scaled = front / np.where(ranges > 0, ranges, np.inf)
        ends = front[undominated(scaled + _LEAST_TRADE_OFF * scaled.sum(axis=1, keepdims=True))]  # α-dominance
        ideal, nadir = front.min(axis=0), ends.max(axis=0)
    else:
        ideal, nadir = np.nanmin(losses, axis=0), worst
    margin = _MARGIN * (nadir - ideal) + _WORST * np.maximum(worst - nadir, 0)
    return ideal, nadir + np.where(margin > 0, margin, np.abs(nadir) + (nadir == 0))


def hypervolume(losses: Array, ideal: Array, reference: Array) -> float:
    """Return the share of the bounding box that the rows dominate."""
    knots, lower, upper = tiling((losses - ideal) / (reference - ideal), np.ones(len(ideal)))
    knots, columns = np.hstack([np.zeros((len(ideal), 1)), knots.clip(0)]), np.arange(len(ideal))
    return 1 - float((knots[columns, upper] - knots[columns, lower]).prod(axis=1).sum())


class SeveralObjectives(Models):
    """Chooses points by their noisy expected hypervolume improvement."""

    def _means(self, U: Array) -> Array:
        return np.column_stack([objective.posterior.mean(U) for objective in self.objectives])

    def _best_of(self, U: Array) -> Array:
        return U[undominated(self._means(U))]

    def _centres(self, rng: np.random.Generator) -> Array:
        return rng.permutation(self.incumbents)

    def candidates(self, visited: Visited, rng: np.random.Generator) -> Array:
        """Return the points to screen. Some lie on corners and edges, as a front's ends often do, far from the rest."""
        U = super().candidates(visited, rng)
        pushed = np.where(self.region.unordered, U[:_PUSHED], 0.5 + _STRETCH * (U[:_PUSHED] - 0.5))
        pushed = np.unique(self.region.settle(pushed), axis=0)
        return np.concatenate([pushed[unused(self.region, pushed, visited)], U])

    def _losses(self, U: Array) -> Array:
        return np.column_stack([each.warp.backward(each.posterior.mean(U)) for each in self.objectives])

    def acquisition(self, kind: str, pending: Array, U: Array, rng: np.random.Generator) -> Acquisition:
        """Return the log expected gain in hypervolume. The predictions at `U` show how far the front may reach."""
        warps, means = [objective.warp for objective in self.objectives], self._means(self.incumbents)
        reachable = np.concatenate([self.incumbents, self._feasible(U)])
        ideal, corner = bounding_box(self._losses(reachable), self.history.losses)
        reference = np.array([warp.forward(limit) for warp, limit in zip(warps, corner, strict=True)])
        regions = [Region(means, reference, warps, corner - ideal)]
        sampled = min(len(means), SAMPLED_POINTS) if self.uncertain else 0
        anchors = np.concatenate([self.incumbents[:sampled], pending])
        count = min(_FANTASIES, _MOST_BOXES // len(regions[0].lower) // 2 * 2 or 1) if len(anchors) else 1
        objectives = [self.fantasies(j, anchors, antithetic(len(anchors), count, rng)) for j in range(len(warps))]
        terms, broken = self.feasibility(pending, count, rng)
        if len(anchors):
            values = np.stack([objective.values[: len(anchors)] for objective in objectives], axis=2)
            values[sampled:][broken] = np.inf
            fronts = (np.vstack([values[:, s], means[sampled:]]) for s in range(count))
            regions = [Region(front, reference, warps, corner - ideal) for front in fronts]
        return Acquisition([HypervolumeTerm(objectives, regions), *terms])

    def headroom(self, rng: np.random.Generator) -> float:
        """Return the share by which the best next evaluation is expected to grow the hypervolume."""
        none, front = self.history.U[:0], self._losses(self.incumbents)
        utility = self._best_point("ei", none, Visited(none, none), rng)[1]
        return float(np.exp(utility)) / hypervolume(front, *bounding_box(front, self.history.losses))
