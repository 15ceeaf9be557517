"""The finished trials of a search, and the models that are learned from them as they arrive."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize.candidates import Visited
from livegp.optimize.models import Models
from livegp.optimize.observations import FAILURE, FEWEST_RESULTS, OBJECTIVE, Observations
from livegp.optimize.rounding import rounding
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, failure_priors, objective_priors, updated
from livegp.optimize.trials import Trial

_OUTLIER_Z = 4.0  # in standard deviations: chance gives one such result in 16,000
_LATEST = 4  # results whose digits show the rounding; fewer often share a divisor by chance
_STALE = 1.2  # a result is checked against the last model until the trials have grown by this factor


class TrialLog:
    """Trials with their coordinates `points`, and the `selections` learned from the first `modelled` of them.

    `sign` is -1 to maximise. Only `keep` changes the selections, so looking at a model affects no later suggestion.
    """

    def __init__(
        self, space: Space, sign: float, trials: list[Trial], selections: dict[str, Selection], modelled: int
    ) -> None:
        self.space, self.sign, self.trials, self.selections, self.modelled = space, sign, trials, selections, modelled
        self.points = [space.encode(trial.params) for trial in trials]
        self.cache: dict[int, Models | None] = {}

    def add(self, trial: Trial, u: Array) -> None:
        """Record a trial at the coordinates `u`."""
        self.trials.append(trial)
        self.points.append(u)

    def visited(self, pending: Array) -> Visited:
        """Return the points not to repeat, allowing for settings to be rounded as the latest were."""
        latest = [trial.params for trial in self.trials[-_LATEST:]]
        return Visited(self._coordinates(), pending, rounding(self.space, latest))

    def history(self, count: int | None = None) -> Observations:
        """Return the first `count` trials, or all, as arrays."""
        return Observations.of(self.space, self.trials[:count], self._coordinates(count), self.sign)

    def _coordinates(self, count: int | None = None) -> Array:
        return np.array(self.points[:count]).reshape(-1, len(self.space))

    def models(self, count: int | None = None) -> Models | None:
        """Return the models of the first `count` trials, or all. None if there are too few results."""
        count = len(self.trials) if count is None else count
        if count not in self.cache:
            history, models = self.history(count), None
            if len(history.results[OBJECTIVE].y) >= FEWEST_RESULTS:
                models = Models(self.space, history, _learned(self.space, history, self.selections))
            self.cache = {key: old for key, old in self.cache.items() if key == self.modelled} | {count: models}
        return self.cache[count]

    def keep(self, models: Models | None) -> None:
        """Let later learning start from these models."""
        if models and len(models.history.U) != self.modelled:
            self.selections, self.modelled = models.selections, len(models.history.U)
            self.cache = {self.modelled: models}

    def checked(self, trial: Trial, u: Array) -> Trial:
        """Compare a new result with its prediction."""
        models = self.models(self.modelled if len(self.trials) < _STALE * self.modelled else None)
        if models is None:
            return trial
        self.keep(models)
        loss = self.sign * trial.value
        expected, z, error = models.objective.residuals(u, loss, trial.noise_std)
        # It may lie on a known plateau, whose model is fitted only when needed.
        if z > _OUTLIER_Z and (expert := models.regimes.likelier(u)) is not models.objective:
            expected, z, _ = expert.residuals(u, loss, trial.noise_std)
            error = (loss - expected) / float(np.nanstd(models.history.measured.y))
        # A model of exact results can be sure to many digits, and a miss in the last of them is no news.
        # Nor is a penalty that has been given before.
        surprising = abs(z) > _OUTLIER_Z and abs(error) > 1 and all(trial.value != old.value for old in self.trials)
        return replace(trial, expected=self.sign * expected, z=self.sign * z, surprising=surprising)

    def best_rows(self) -> tuple[int, int] | None:
        """Return the trial with the best result, and the one to recommend."""
        models = self.models()
        history = models.history if models else self.history()
        if not history.eligible.any():
            return None
        seen = int(np.where(history.eligible, history.losses, np.inf).argmin())
        return seen, models.recommended(seen) if models else seen


def _learned(space: Space, history: Observations, selections: dict[str, Selection]) -> dict[str, Selection]:
    """Return `selections` brought up to date."""
    return {
        name: updated(
            selections.get(name) or Selection((failure_priors if name == FAILURE else objective_priors)(space)),
            results,
            warped=name != FAILURE,
        )
        for name, results in history.results.items()
    }
