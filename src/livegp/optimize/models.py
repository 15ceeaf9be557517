"""Everything that is modelled about an experiment, and the decisions that follow from it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize import acquisition
from livegp.optimize.acquisition import Acquisition, Fantasies, Term, log_probability
from livegp.optimize.ascent import maximise
from livegp.optimize.candidates import Visited, candidates
from livegp.optimize.observations import FAILURE, OBJECTIVE, Observations
from livegp.optimize.regimes import Regimes
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, Surrogate, objective_priors, updated

# For each acquisition: its utility, and the least improvement that counts, in standard deviations of the results.
ACQUISITIONS: dict[str, tuple[acquisition.Utility, float]] = {
    "ei": (acquisition.log_expected_improvement, 1e-6),
    "ucb": (acquisition.log_bound, 0.0),
    "pi": (log_probability, 0.01),
    "thompson": (partial(acquisition.log_bound, stds=0.0), 0.0),  # its mean is itself a sample of the function
}
_FANTASIES = 32  # in antithetic pairs; their error changes which point wins far less than the model's does
# Expected improvements, in standard deviations of the results, below which the best local optimum and others are left.
_CONVERGED, _EXPLORED = 1e-4, 1e-3
_POLISH_EVERY = 4  # once the best optimum has converged, only one point in this many goes there
_NICHES = 3  # local optima tried for one suggestion, each of which costs a fit
_PATH, _RIDGE = np.linspace(0, 1, 9)[:, None, None], 0.02  # a rise of 2% of the results' spread parts two optima
_BASELINE, _CENTRES = 6, 5  # how many of the best results may truly be the best, and get candidates around them
_SAMPLED_POINTS = 400  # a joint sample costs the cube of this
_NO_INCUMBENT = 3  # standard deviations above the worst result: until one is eligible, any that is would improve
# The chance of failure that is accepted, halved for each failure in the latest trials, and its edge's relative width.
_RISK, _RECENT, _EDGE = 0.2, 8, 0.15


class Models:
    """The objective, the measured constraints and the chance of failure, conditioned on a history."""

    def __init__(self, space: Space, history: Observations, selections: dict[str, Selection]) -> None:
        self.space, self.history, self.selections = space, history, selections
        surrogates = {name: Surrogate(selections[name], results) for name, results in history.results.items()}
        self.objective, self.failure = surrogates.pop(OBJECTIVE), surrogates.pop(FAILURE, None)
        self.constraints = list(surrogates.values())

    @cached_property
    def ranking(self) -> Any:
        """The eligible trials, best first by the model's mean."""
        rows = np.flatnonzero(self.history.eligible)
        return rows[np.argsort(self.objective.posterior.mean(self.history.U[rows]), kind="stable")]

    @cached_property
    def regimes(self) -> Regimes:
        """The model of the objective that users see."""
        told = ~np.isnan(self.history.measured.y)
        return Regimes(
            self.space, self.objective, self.history.measured.take(told), np.isnan(self.history.losses[told])
        )

    def recommended(self, seen: int) -> int:
        """Return the trial to recommend: `seen`, with the best result, unless the model clearly prefers another."""
        pair, posterior = self.history.U[[seen, self.ranking[0]]], self.objective.posterior
        difference = np.array([1.0, -1.0])
        std = np.sqrt(max(difference @ posterior.covariance(pair) @ difference, 0.0))
        lucky = self.objective.noisy and difference @ posterior.mean(pair) > std / 4  # odds of 3 to 2
        return int(self.ranking[0]) if lucky and not self.objective.lack_of_fit else seen

    def suggest(self, kind: str, pending: Array, visited: Visited, rng: np.random.Generator) -> Array:
        """Return the coordinates of the next point, which is none of `visited`."""
        point, utility = self._best_point(kind, pending, visited, rng)
        # Expected improvement would go on polishing a local optimum, and never start on one that looks worse.
        leaving = kind == "ei" and utility < np.log(_CONVERGED) and (len(self.history.U) + len(pending)) % _POLISH_EVERY
        models = self._derated if leaving else None
        for _ in range(_NICHES):
            if models is None:
                break
            other, utility = models._best_point(kind, pending, visited, rng)
            if utility > np.log(_EXPLORED):
                return other
            models = models._derated
        return point

    def _best_point(self, kind: str, pending: Array, visited: Visited, rng: np.random.Generator) -> tuple[Array, float]:
        U = self._candidates(visited, rng)
        return maximise(self.acquisition(kind, pending, U, rng), self.space, U, visited)

    @cached_property
    def _derated(self) -> "Models | None":
        """Sequential niching: the models with the best local optimum levelled, or None if no result lies elsewhere."""
        history, results = self.history, self.history.results[OBJECTIVE]
        if not len(self.ranking):
            return None
        # The hill-valley test: a point belongs to the optimum if the mean falls all the way there.
        U, optimum = history.U, history.U[self.ranking[0]]
        heights = self.objective.posterior.mean((U + _PATH * (optimum - U)).reshape(-1, U.shape[1])).reshape(-1, len(U))
        ridge = (heights - np.minimum.accumulate(heights)).max(axis=0)
        inside = (ridge < _RIDGE) & (optimum == U)[:, self.space.unordered].all(axis=1)
        eligible = history.eligible & ~inside
        if not eligible.any():
            return None
        level = np.quantile(history.losses[eligible], 0.75)
        losses = np.where(inside, np.maximum(history.losses, level), history.losses)
        filled = results._replace(y=losses[~np.isnan(losses)])
        selection = updated(Selection(objective_priors(self.space)[:1]), filled, warped=False)
        history = history._replace(results=history.results | {OBJECTIVE: filled}, losses=losses, eligible=eligible)
        return Models(self.space, history, self.selections | {OBJECTIVE: selection})

    def _candidates(self, visited: Visited, rng: np.random.Generator) -> Array:
        return candidates(self.space, visited, self.history.U[self.ranking[:_CENTRES]], rng)

    def acquisition(self, kind: str, pending: Array, U: Array, rng: np.random.Generator) -> Acquisition:
        """Return the log utility of a further evaluation. Thompson sampling draws its function at the points `U`."""
        utility, margin = ACQUISITIONS[kind]
        noisy = self.objective.noisy
        baseline = self.history.U[self.ranking[: _BASELINE if noisy else 1]]
        # A failed point was looked at, though it gave no value: its uncertainty must stop drawing the search.
        failed = self.history.U[np.isnan(self.history.losses)][-_SAMPLED_POINTS:]
        count = _FANTASIES if kind in ("ei", "pi") and (noisy or len(pending)) else 1
        if kind == "thompson":
            anchors = np.concatenate([baseline, pending, rng.permutation(U)[:_SAMPLED_POINTS]])
            normals = rng.standard_normal((len(anchors), 1))
        else:
            anchors = np.concatenate([baseline, pending])
            normals = _antithetic(len(anchors), count, rng)
        anchors, normals = np.concatenate([anchors, failed]), np.vstack([normals, np.zeros((len(failed), count))])
        objective = Fantasies(self.objective.posterior, anchors, normals)
        values, terms = objective.values[: len(baseline) + len(pending)].copy(), []
        for surrogate in self.constraints:
            fantasies = Fantasies(surrogate.posterior, pending, _antithetic(len(pending), count, rng))
            terms.append(Term(fantasies, log_probability, surrogate.warp.forward(0.0)))
            values[len(baseline) :][fantasies.values > terms[-1].limit] = np.inf
        if self.failure:
            terms.append(self._success(self.failure))
        incumbent = values.min(axis=0, initial=self.objective.data.y.max() + _NO_INCUMBENT)
        if kind == "pi":  # the likeliest improvement is a tiny one, so ask for half of what the mean promises
            margin += 0.5 * np.maximum(incumbent - objective.at(U)[0].min(axis=0), 0)
        return Acquisition([Term(objective, utility, incumbent - margin), *terms])

    def _success(self, failure: Surrogate) -> Term:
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

        return Term(fantasies, utility, limit)

    def headroom(self, best: int, rng: np.random.Generator) -> float:
        """Return the expected gap between trial `best` and the true optimum, from functions drawn from the model."""
        none, warp = self.history.U[:0], self.objective.warp
        U = self._candidates(Visited(none, none), rng)
        score = self.acquisition("ei", none, U, rng)
        promising = U[np.argsort(-score(U)[0])[:_SAMPLED_POINTS]]
        U = np.vstack([self.history.U[best], maximise(score, self.space, U, Visited(none, none))[0], promising])
        values = Fantasies(self.objective.posterior, U, _antithetic(len(U), 8 * _FANTASIES, rng)).values
        for surrogate in self.constraints:
            excess = Fantasies(surrogate.posterior, U[1:], _antithetic(len(U) - 1, 8 * _FANTASIES, rng)).values
            values[1:][excess > surrogate.warp.forward(0.0)] = np.inf
        if self.failure:
            values[1:][self.failure.posterior.mean(U[1:]) > self._success(self.failure).limit] = np.inf
        return float(np.mean(warp.backward(values[0]) - warp.backward(values.min(axis=0))))


def _antithetic(rows: int, count: int, rng: np.random.Generator) -> Array:
    """Return standard normals in opposite pairs. A single fantasy is the mean."""
    half = rng.standard_normal((rows, count // 2))
    return np.hstack([half, -half, np.zeros((rows, count % 2))])
