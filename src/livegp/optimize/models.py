"""Everything that is modelled about an experiment, and what all ways of choosing its next point share."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize.acquisition import Acquisition, Below, Fantasies, Term, antithetic, log_probability
from livegp.optimize.ascent import maximise
from livegp.optimize.candidates import Visited, candidates
from livegp.optimize.observations import FAILURE, Observations
from livegp.optimize.regimes import Regimes
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, Surrogate

SAMPLED_POINTS = 400  # a joint sample costs the cube of this
# The chance of failure that is accepted, halved for each failure in the latest trials, and its edge's relative width.
_RISK, _RECENT, _EDGE = 0.2, 8, 0.15


class Models(ABC):
    """The objectives, the measured constraints and the chance of failure, conditioned on a history.

    Attributes
    ----------
    region
        The part of `space` that is searched.
    uncertain
        Whether the true values of the `incumbents` are unknown, and so are sampled.
    """

    def __init__(self, space: Space, history: Observations, selections: dict[str, Selection]) -> None:
        self.space, self.region, self.history, self.selections = space, space, history, selections
        surrogates = {name: Surrogate(selections[name], results) for name, results in history.results.items()}
        self.objectives, self.failure = list(map(surrogates.pop, history.objectives)), surrogates.pop(FAILURE, None)
        self.constraints = list(surrogates.values())
        self.uncertain = any(objective.noisy for objective in self.objectives)

    @abstractmethod
    def _best_of(self, U: Array) -> Array:
        """Return the rows that a new result has to beat."""

    @abstractmethod
    def _centres(self, rng: np.random.Generator) -> Array:
        """Return the points around which to place candidates."""

    @abstractmethod
    def acquisition(self, kind: str, pending: Array, U: Array, rng: np.random.Generator) -> Acquisition:
        """Return the log utility of a further evaluation, which will be screened at the points `U`."""

    @abstractmethod
    def headroom(self, rng: np.random.Generator) -> float:
        """Return what is left to gain, once a result is eligible."""

    @cached_property
    def incumbents(self) -> Array:
        """The eligible points that a new result has to beat."""
        return self._best_of(self.history.U[self.history.eligible])

    @cached_property
    def regimes(self) -> list[Regimes]:
        """The models of the objectives that users see."""
        found = []
        for objective, told, losses in zip(self.objectives, self.history.told, self.history.losses.T, strict=True):
            measured = ~np.isnan(told.y)
            found.append(Regimes(self.space, objective, told.take(measured), np.isnan(losses[measured])))
        return found

    @property
    def informative(self) -> bool:
        """Whether any result differs from another."""
        return any(np.ptp(objective.data.y) for objective in self.objectives)

    def within(self, region: Space) -> Self:
        """Return these models for a search with some inputs fixed, which improves on the best results there.

        If there are none, it improves on the best results elsewhere, moved there.
        """
        if region is self.space:
            return self
        models, U = copy.copy(self), self.history.U[self.history.eligible]
        models.region, there = region, (region.snap(U) == U)[:, region.unordered].all(axis=1)
        if there.any():
            U = U[there]
        else:
            U, models.uncertain = self._feasible(np.unique(region.settle(U), axis=0)), True
        models.incumbents = self._best_of(U)
        return models

    def _feasible(self, U: Array) -> Array:
        """Return the rows that are predicted to give a result, and to meet the measured constraints."""
        for surrogate in self.constraints:
            U = U[surrogate.posterior.mean(U) <= surrogate.warp.forward(0.0)]
        return U[self.failure.posterior.mean(U) <= self.failure.warp.forward(0.5)] if self.failure else U

    def suggest(self, kind: str, pending: Array, visited: Visited, rng: np.random.Generator) -> Array:
        """Return the coordinates of the next point, which is none of `visited`."""
        return self._best_point(kind, pending, visited, rng)[0]

    def _best_point(self, kind: str, pending: Array, visited: Visited, rng: np.random.Generator) -> tuple[Array, float]:
        U = self.candidates(visited, rng)
        return maximise(self.acquisition(kind, pending, U, rng), self.region, U, visited)

    def candidates(self, visited: Visited, rng: np.random.Generator) -> Array:
        """Return the points to screen."""
        return candidates(self.region, visited, self._centres(rng), rng)

    def fantasies(self, index: int, anchors: Array, normals: Array) -> Fantasies:
        """Return an objective's posterior, given sampled values at the `anchors`."""
        # A failed point was looked at, though it gave no value: its uncertainty must stop drawing the search.
        failed = self.history.U[np.isnan(self.history.losses[:, index])][-SAMPLED_POINTS:]
        normals = np.vstack([normals, np.zeros((len(failed), normals.shape[1]))])
        return Fantasies(self.objectives[index].posterior, np.concatenate([anchors, failed]), normals)

    def feasibility(self, pending: Array, count: int, rng: np.random.Generator) -> tuple[list[Term], Any]:
        """Return the terms for constraints and failure, and which pending points break one in each fantasy."""
        terms: list[Term] = []
        broken = np.zeros((len(pending), count), bool)
        for surrogate in self.constraints:
            fantasies = Fantasies(surrogate.posterior, pending, antithetic(len(pending), count, rng))
            terms.append(Below(fantasies, log_probability, surrogate.warp.forward(0.0)))
            broken |= fantasies.values > surrogate.warp.forward(0.0)
        return terms + ([self._success(self.failure)] if self.failure else []), broken

    def _success(self, failure: Surrogate) -> Below:
        """Return the term that keeps the search out of regions that fail.

        The mere chance of success is not enough: the improvement hoped for where nothing could be measured
        outweighs it by any factor once the rest is explored. So a likely failure is as good as forbidden.
        """
        fantasies = Fantasies(failure.posterior, self.history.U[:0], np.empty((0, 1)))
        safest = failure.warp.backward(failure.posterior.mean(failure.data.X).min())
        risk = _RISK * 0.5 ** self.history.results[FAILURE].y[-_RECENT:].sum()
        limit = failure.warp.forward(safest + risk * (1 - safest))
        softness = _EDGE * risk * failure.warp.slope(safest)

        def utility(gain: Array, std: Array) -> tuple[Array, Any, Any]:
            value, by_gain, _ = log_probability(gain, np.full_like(std, softness))
            return value, by_gain, 0.0

        return Below(fantasies, utility, limit)
