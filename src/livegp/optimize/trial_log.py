"""The finished trials of a search, and the models that are learned from them as they arrive."""

from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Kernel
from livegp.optimize.candidates import Visited
from livegp.optimize.models import Models
from livegp.optimize.observations import FAILURE, FEWEST_RESULTS, Observations
from livegp.optimize.pareto import SeveralObjectives, undominated
from livegp.optimize.rounding import rounding
from livegp.optimize.single import OneObjective
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, failure_priors, objective_priors, updated
from livegp.optimize.trials import Trial
from livegp.optimize.user_kernel import user_prior

_OUTLIER_Z = 4.0  # in standard deviations: chance gives one such result in 16,000
_LATEST = 4  # results whose digits show the rounding; fewer often share a divisor by chance
_STALE = 1.2  # a result is checked against the last model until the trials have grown by this factor


class TrialLog:
    """Trials with their coordinates `points`, and the `selections` learned from the first `modelled` of them.

    `signs` are -1 to maximise. Only `keep` changes the selections, so looking at a model affects no later suggestion.
    """

    def __init__(
        self, space: Space, signs: Array, trials: list[Trial], selections: dict[str, Selection], modelled: int
    ) -> None:
        self.space, self.signs, self.trials, self.selections, self.modelled = space, signs, trials, selections, modelled
        self.points = [space.encode(trial.params) for trial in trials]
        self.cache: dict[int, Models | None] = {}
        self.kernel: Kernel | None = None
        self.warped = True

    def configured(self, kernel: Kernel | None, warped: bool) -> "TrialLog":
        """Set how the objectives are modelled. Unless `warped`, poor results matter as much as good ones."""
        if kernel is not self.kernel or warped != self.warped:
            self.kernel, self.warped, self.cache = kernel, warped, {}
        return self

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
        return Observations.of(self.space, self.trials[:count], self._coordinates(count), self.signs, self.warped)

    def _coordinates(self, count: int | None = None) -> Array:
        return np.array(self.points[:count]).reshape(-1, len(self.space))

    def models(self, count: int | None = None) -> Models | None:
        """Return the models of the first `count` trials, or all. None if there are too few results."""
        count = len(self.trials) if count is None else count
        if count not in self.cache:
            history, models = self.history(count), None
            if all(len(history.results[name].y) >= FEWEST_RESULTS for name in history.objectives):
                learned = {name: self._learned(name, history) for name in history.results}
                models = (OneObjective if len(self.signs) == 1 else SeveralObjectives)(self.space, history, learned)
            self.cache = {key: old for key, old in self.cache.items() if key == self.modelled} | {count: models}
        return self.cache[count]

    def _learned(self, name: str, history: Observations) -> Selection:
        results, objective = history.results[name], name in history.objectives
        if objective and self.kernel is not None:  # its defaults follow the results' spread, so it starts afresh
            selection = Selection((user_prior(self.space, self.kernel, results.y),))
        else:
            priors = failure_priors if name == FAILURE else objective_priors
            selection = self.selections.get(name) or Selection(priors(self.space))
        straight = 0.0
        if objective and not self.warped:
            straight = np.inf
        elif objective and len(self.signs) > 1 and history.eligible.any():
            # Hypervolume counts every difference along the front alike.
            losses = history.losses[history.eligible]
            straight = np.ptp(losses[undominated(losses), history.objectives.index(name)])
        return updated(selection, results, name != FAILURE, straight)

    def keep(self, models: Models | None) -> None:
        """Let later learning start from these models."""
        if models and len(models.history.U) != self.modelled:
            afresh = [] if self.kernel is None else models.history.objectives
            self.selections = {name: found for name, found in models.selections.items() if name not in afresh}
            self.modelled = len(models.history.U)
            self.cache = {self.modelled: models}

    def checked(self, trial: Trial, u: Array) -> Trial:
        """Compare a new result with its prediction."""
        models = self.models(self.modelled if len(self.trials) < _STALE * self.modelled else None)
        if models is None:
            return trial
        self.keep(models)
        losses, stds = self.signs * trial.value, np.broadcast_to(np.array(trial.noise_std, object), len(self.signs))
        expected, z, error = np.transpose([_residuals(models, j, u, loss, stds[j]) for j, loss in enumerate(losses)])
        # A model of exact results can be sure to many digits, and a miss in the last of them is no news.
        # Nor is a penalty that has been given before.
        far = ((np.abs(z) > _OUTLIER_Z) & (np.abs(error) > 1)).any()
        surprising = bool(far) and all(trial.value != old.value for old in self.trials)
        return replace(trial, expected=self._as_told(expected), z=self._as_told(z), surprising=surprising)

    def _as_told(self, losses: Array) -> float | tuple[float, ...]:
        values = (self.signs * losses).tolist()
        return tuple(values) if len(values) > 1 else values[0]


def _residuals(models: Models, index: int, u: Array, loss: float, std: float | None) -> tuple[float, float, float]:
    """Return `Surrogate.residuals` for one objective."""
    expected, z, error = models.objectives[index].residuals(u, loss, std)
    # It may lie on a known plateau, whose model is fitted only when needed.
    if z > _OUTLIER_Z and (expert := models.regimes[index].likelier(u)) is not models.objectives[index]:
        expected, z, _ = expert.residuals(u, loss, std)
        error = (loss - expected) / float(np.nanstd(models.history.told[index].y))
    return expected, z, error
