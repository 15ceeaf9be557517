"""Everything that is modelled about an experiment, and the decisions that follow from it."""

from functools import cached_property
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize import acquisition
from livegp.optimize.acquisition import Acquisition, Scenarios, Term, log_probability
from livegp.optimize.ascent import maximise
from livegp.optimize.basins import drains_to
from livegp.optimize.candidates import Taken, candidates
from livegp.optimize.observations import FAILURE, OBJECTIVE, Observations
from livegp.optimize.space import Space
from livegp.optimize.surrogate import Belief, Surrogate, objective_priors, unlearned, updated

# For each acquisition: its worth, and the least improvement that counts, in standard deviations of the results.
ACQUISITIONS: dict[str, tuple[acquisition.Worth, float]] = {
    "ei": (acquisition.log_expected_improvement, 1e-6),
    "ucb": (acquisition.log_bound, 0.0),
    "pi": (log_probability, 0.01),
    "thompson": (acquisition.log_gain, 0.0),
}
_SCENARIOS = 32
# Expected improvements, in standard deviations of the results, below which the best basin and any other are left.
_POLISHED, _EXPLORED = 1e-4, 1e-3
_BASINS = 3
_CONTENDERS = 6
_SAMPLED_POINTS = 400


class Models:
    """The objective, the measured constraints and the chance of failure, conditioned on a history."""

    def __init__(self, space: Space, history: Observations, beliefs: dict[str, Belief]) -> None:
        self.space, self.history, self.beliefs = space, history, beliefs
        surrogates = {name: Surrogate(beliefs[name], results) for name, results in history.results.items()}
        self.objective, self.failure = surrogates.pop(OBJECTIVE), surrogates.pop(FAILURE, None)
        self.constraints = list(surrogates.values())

    @cached_property
    def ranking(self) -> Any:
        """The eligible trials, best first by the model's mean."""
        rows = np.flatnonzero(self.history.eligible)
        return rows[np.argsort(self.objective.posterior.mean(self.history.U[rows]), kind="stable")]

    def believed_best(self, seen: int) -> int:
        """Return the trial to recommend: `seen`, with the best result, unless the model clearly prefers another."""
        pair, posterior = self.history.U[[seen, self.ranking[0]]], self.objective.posterior
        difference = np.array([1.0, -1.0])
        doubt = np.sqrt(max(difference @ posterior.covariance(pair) @ difference, 0.0))
        lucky = self.objective.noisy and difference @ posterior.mean(pair) > 0.25 * doubt
        return int(self.ranking[0]) if lucky and not self.objective.misfits else seen

    def suggest(self, kind: str, pending: Array, taken: Taken, rng: np.random.Generator) -> Array:
        """Return the coordinates of the next point, which is none of `taken`."""
        point, worth = self._best_point(kind, pending, taken, rng)
        # Expected improvement would go on polishing a local optimum, and never start on a basin that looks worse.
        # So once little is left to gain, only every fourth point goes there.
        leaving = kind == "ei" and worth < np.log(_POLISHED) and (len(self.history.U) + len(pending)) % 4
        models = self._elsewhere if leaving else None
        for _ in range(_BASINS):
            if models is None:
                break
            other, worth = models._best_point(kind, pending, taken, rng)
            if worth > np.log(_EXPLORED):
                return other
            models = models._elsewhere
        return point

    def _best_point(self, kind: str, pending: Array, taken: Taken, rng: np.random.Generator) -> tuple[Array, float]:
        U = self._candidates(taken, rng)
        return maximise(self.acquisition(kind, pending, U, rng), self.space, U, taken)

    @cached_property
    def _elsewhere(self) -> "Models | None":
        """The models with the best point's basin filled in, or None if no result lies outside it."""
        history, results = self.history, self.history.results[OBJECTIVE]
        if not len(self.ranking):
            return None
        inside = drains_to(self.space, self.objective, history.U, history.U[self.ranking[0]])
        eligible = history.eligible & ~inside
        if not eligible.any():
            return None
        level = np.quantile(history.losses[eligible], 0.75)
        losses = np.where(inside, np.maximum(history.losses, level), history.losses)
        filled = results._replace(y=losses[~np.isnan(losses)])
        belief = updated(unlearned(objective_priors(self.space)[:1]), filled, warped=False)
        history = Observations(history.U, history.results | {OBJECTIVE: filled}, losses, eligible)
        return Models(self.space, history, self.beliefs | {OBJECTIVE: belief})

    def _candidates(self, taken: Taken, rng: np.random.Generator) -> Array:
        return candidates(self.space, taken, self.history.U[self.ranking[:5]], rng)

    def acquisition(self, kind: str, pending: Array, U: Array, rng: np.random.Generator) -> Acquisition:
        """Return the log worth of a further evaluation. Thompson sampling draws its function at the points `U`."""
        worth, margin = ACQUISITIONS[kind]
        noisy = self.objective.noisy
        contenders = self.history.U[self.ranking[: _CONTENDERS if noisy else 1]]
        # A failed point was looked at, though it gave no value: its uncertainty must stop drawing the search.
        spent = self.history.U[np.isnan(self.history.losses)][-_SAMPLED_POINTS:]
        count = _SCENARIOS if kind in ("ei", "pi") and (noisy or len(pending)) else 1
        if kind == "thompson":
            anchors = np.concatenate([contenders, pending, rng.permutation(U)[:_SAMPLED_POINTS]])
            normals = rng.standard_normal((len(anchors), 1))
        else:
            anchors = np.concatenate([contenders, pending])
            normals = _balanced(len(anchors), count, rng)
        anchors, normals = np.concatenate([anchors, spent]), np.vstack([normals, np.zeros((len(spent), count))])
        objective = Scenarios(self.objective.posterior, anchors, normals)
        values, terms = objective.values[: len(contenders) + len(pending)].copy(), []
        for surrogate in self.constraints:
            scenarios = Scenarios(surrogate.posterior, pending, _balanced(len(pending), count, rng))
            terms.append(Term(scenarios, log_probability, surrogate.warp.forward(0.0)))
            values[len(contenders) :][scenarios.values > terms[-1].limit] = np.inf
        if self.failure:
            terms.append(self._success(self.failure))
        # Until a result is eligible, any that is would be an improvement.
        incumbent = values.min(axis=0, initial=self.objective.data.y.max() + 3)
        if kind == "pi":  # the likeliest improvement is a tiny one, so ask for half of what the mean promises
            margin += 0.5 * np.maximum(incumbent - objective.at(U)[0].min(axis=0), 0)
        return Acquisition([Term(objective, worth, incumbent - margin), *terms])

    def _success(self, failure: Surrogate) -> Term:
        """Return the term that keeps the search out of regions that fail.

        The mere chance of success is not enough: the improvement hoped for where nothing could be measured
        outweighs it by any factor once the rest is explored. So a likely failure is as good as forbidden.
        """
        scenarios = Scenarios(failure.posterior, self.history.U[:0], np.empty((0, 1)))
        safest = failure.warp.backward(failure.posterior.mean(failure.data.X).min())
        # Where the optimum lies on the edge, each recent failure makes the approach more timid.
        daring = 0.2 * 0.5 ** self.history.results[FAILURE].y[-8:].sum()
        limit = failure.warp.forward(safest + daring * (1 - safest))
        softness = 0.15 * daring * failure.warp.slope(safest)

        def worth(gain: Array, std: Array) -> tuple[Array, Any, Any]:
            value, by_gain, _ = log_probability(gain, np.full_like(std, softness))
            return value, by_gain, 0.0

        return Term(scenarios, worth, limit)

    def headroom(self, best: int, rng: np.random.Generator) -> float:
        """Return the expected gap between trial `best` and the true optimum, from functions drawn from the model."""
        none, warp = self.history.U[:0], self.objective.warp
        U = self._candidates(Taken(none, none), rng)
        score = self.acquisition("ei", none, U, rng)
        promising = U[np.argsort(-score(U)[0])[:_SAMPLED_POINTS]]
        U = np.vstack([self.history.U[best], maximise(score, self.space, U, Taken(none, none))[0], promising])
        values = Scenarios(self.objective.posterior, U, _balanced(len(U), 8 * _SCENARIOS, rng)).values
        for surrogate in self.constraints:
            excess = Scenarios(surrogate.posterior, U[1:], _balanced(len(U) - 1, 8 * _SCENARIOS, rng)).values
            values[1:][excess > surrogate.warp.forward(0.0)] = np.inf
        if self.failure:
            values[1:][self.failure.posterior.mean(U[1:]) > self._success(self.failure).limit] = np.inf
        return float(np.mean(warp.backward(values[0]) - warp.backward(values.min(axis=0))))


def _balanced(rows: int, count: int, rng: np.random.Generator) -> Array:
    """Return standard normals in opposite pairs. A single scenario is the mean."""
    half = rng.standard_normal((rows, count // 2))
    return np.hstack([half, -half, np.zeros((rows, count % 2))])
