"""The search for the best value of one objective."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize import acquisition
from livegp.optimize.acquisition import Acquisition, Below, Fantasies, antithetic, log_probability
from livegp.optimize.ascent import maximise
from livegp.optimize.candidates import Visited
from livegp.optimize.models import SAMPLED_POINTS, Models
from livegp.optimize.observations import OBJECTIVE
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
_NO_INCUMBENT = 3  # standard deviations above the worst result: until one is eligible, any that is would improve


class OneObjective(Models):
    """Chooses points by the improvement that they promise."""

    @property
    def objective(self) -> Surrogate:
        """The model of the only objective."""
        return self.objectives[0]

    @cached_property
    def ranking(self) -> Any:
        """The eligible trials, best first by the model's mean."""
        rows = np.flatnonzero(self.history.eligible)
        return rows[np.argsort(self.objective.posterior.mean(self.history.U[rows]), kind="stable")]

    def _best_of(self, U: Array) -> Array:
        return U[np.argsort(self.objective.posterior.mean(U), kind="stable")]

    def _centres(self, rng: np.random.Generator) -> Array:
        return self.incumbents[:_CENTRES]

    @property
    def recommended(self) -> int:
        """The trial with the best result, unless the model clearly prefers another."""
        seen = self.history.lowest()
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
        models = self._derated if leaving and self.region is self.space else None
        for _ in range(_NICHES):
            if models is None:
                break
            other, utility = models._best_point(kind, pending, visited, rng)
            if utility > np.log(_EXPLORED):
                return other
            models = models._derated
        return point

    @cached_property
    def _derated(self) -> "OneObjective | None":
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
        losses = history.losses[:, 0]
        losses = np.where(inside, np.maximum(losses, np.quantile(losses[eligible], 0.75)), losses)
        filled = results._replace(y=losses[~np.isnan(losses)])
        selection = updated(Selection(objective_priors(self.space)[:1]), filled, warped=False)
        history = history._replace(
            results=history.results | {OBJECTIVE: filled}, losses=losses[:, None], eligible=eligible
        )
        return OneObjective(self.space, history, self.selections | {OBJECTIVE: selection})

    def acquisition(self, kind: str, pending: Array, U: Array, rng: np.random.Generator) -> Acquisition:
        """Return the log utility of a further evaluation. Thompson sampling draws its function at the points `U`."""
        utility, margin = ACQUISITIONS[kind]
        baseline = self.incumbents[: _BASELINE if self.objective.noisy else 1]
        count = _FANTASIES if kind in ("ei", "pi") and (self.uncertain or len(pending)) else 1
        if kind == "thompson":
            anchors = np.concatenate([baseline, pending, rng.permutation(U)[:SAMPLED_POINTS]])
            normals = rng.standard_normal((len(anchors), 1))
        else:
            anchors = np.concatenate([baseline, pending])
            normals = antithetic(len(anchors), count, rng)
        objective = self.fantasies(0, anchors, normals)
        terms, broken = self.feasibility(pending, count, rng)
        values = objective.values[: len(baseline) + len(pending)].copy()
        values[len(baseline) :][broken] = np.inf
        incumbent = values.min(axis=0, initial=self.objective.data.y.max() + _NO_INCUMBENT)
        if kind == "pi":  # the likeliest improvement is a tiny one, so ask for half of what the mean promises
            margin += 0.5 * np.maximum(incumbent - objective.at(U)[0].min(axis=0), 0)
        return Acquisition([Below(objective, utility, incumbent - margin), *terms])

    def headroom(self, rng: np.random.Generator) -> float:
        """Return the expected gap between the recommended trial and the true optimum, over sampled functions."""
        none, warp = self.history.U[:0], self.objective.warp
        U = self.candidates(Visited(none, none), rng)
        score = self.acquisition("ei", none, U, rng)
        promising = U[np.argsort(-score(U)[0])[:SAMPLED_POINTS]]
        U = np.vstack(
            [self.history.U[self.recommended], maximise(score, self.space, U, Visited(none, none))[0], promising]
        )
        values = Fantasies(self.objective.posterior, U, antithetic(len(U), 8 * _FANTASIES, rng)).values
        for surrogate in self.constraints:
            excess = Fantasies(surrogate.posterior, U[1:], antithetic(len(U) - 1, 8 * _FANTASIES, rng)).values
            values[1:][excess > surrogate.warp.forward(0.0)] = np.inf
        if self.failure:
            values[1:][self.failure.posterior.mean(U[1:]) > self._success(self.failure).limit] = np.inf
        return float(np.mean(warp.backward(values[0]) - warp.backward(values.min(axis=0))))
