"""An Optuna sampler: ``optuna.create_study(sampler=LiveGPSampler())``."""

import math
import threading
import zlib
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from livegp.core.extras import needs
from livegp.optimize import Categorical, Integer, Optimizer, Real, SpaceExhausted
from livegp.optimize.space import Params

with needs("optuna"):
    from optuna import Study
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
    from optuna.samplers import BaseSampler, TPESampler
    from optuna.trial import FrozenTrial, TrialState

Distributions = dict[str, BaseDistribution]

_CLAIM = "livegp:point"  # a trial's system attribute: its whole point, before the objective has asked for each part
_MOST_WAITING = 8  # workers choosing at once whose points are allowed for; each costs a suggestion
_ATTEMPTS = 4  # to find a point that no other worker claimed meanwhile
_LATEST = 10  # trials in which to count the changes of a range
_LOCK = threading.Lock()  # here and not in the sampler, which must stay picklable


class _Search(NamedTuple):
    """The optimiser of one group of parameters, and the trials that it knows."""

    problem: Any
    optimizer: Optimizer
    told: set[tuple[int, Any]]


class LiveGPSampler(BaseSampler):
    """Suggest trials with `livegp.Optimizer`, for one objective or several.

    Running trials count as pending, whichever process runs them. Failed, pruned and infinite ones mark regions
    to avoid. `Trial.set_constraint` values are modelled. Parameters that only some trials have get an optimiser
    for each group that comes together.

    Parameters
    ----------
    seed
        Workers may share it, and still get different points.
    n_startup_trials
        `Optimizer`'s `n_initial`.
    options
        For `Optimizer`: `acquisition`, `noise_std` or `repeats`.
    """

    def __init__(self, seed: int | None = 0, n_startup_trials: int | None = None, **options: Any) -> None:
        if unknown := set(options) - {"acquisition", "noise_std", "repeats"}:
            raise TypeError(f"LiveGPSampler takes acquisition, noise_std and repeats, but not {sorted(unknown)}.")
        self._options: dict[str, Any] = options | {"n_initial": n_startup_trials}
        # Building an optimiser checks the arguments now, and not in the middle of a study.
        directions = ["minimize"] * np.size(options.get("noise_std", 0))
        self._seed = Optimizer({"x": (0, 1)}, directions, seed, **self._options).random_state

    @cached_property
    def _searches(self) -> dict[tuple[str, ...], _Search]:
        return {}  # by the names in a group

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        return _group(study, None)

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Distributions) -> dict[str, Any]:
        if not search_space:
            return {}
        with _LOCK:
            others, claimed = _others(study, trial), _claim(study, trial)
            for attempt in range(_ATTEMPTS):
                try:
                    point = self._suggest(study, trial, search_space, others, clashed=attempt > 0)
                except SpaceExhausted:  # a study decides for itself when to stop, and these may only pick a branch
                    return {}
                params = {name: search_space[name].to_external_repr(value) for name, value in point.items()}
                study._storage.set_trial_system_attr(trial._trial_id, _CLAIM, claimed | params)
                # Another process may have claimed the same point meanwhile. The later to write sees that here.
                settled = {other.number for other in others if other.state.is_finished()}
                others = _others(study, trial)
                if all(_point(other, search_space) != point for other in others if other.number not in settled):
                    break
        return params

    def _suggest(
        self, study: Study, trial: FrozenTrial, space: Distributions, others: list[FrozenTrial], clashed: bool
    ) -> Params:
        optimizer = self._updated(study, space, [other for other in others if other.state.is_finished()])
        for point in optimizer.pending:
            optimizer.cancel(point)
        waiting = 0
        for other in others:
            if other.state == TrialState.RUNNING:
                if claimed := _point(other, space):
                    optimizer.reserve(claimed)
                waiting += other.number < trial.number and (clashed or not (claimed or other.params))
        # Earlier trials that are choosing now, or again after a clash, will take the first points of this batch.
        return optimizer.ask(1 + min(waiting, _MOST_WAITING))[-1]

    def _updated(self, study: Study, space: Distributions, finished: list[FrozenTrial]) -> Optimizer:
        """Return the optimiser, told of every finished trial."""
        problem = study.study_name, study.directions, space
        by_identity = {(trial.number, trial.datetime_complete): trial for trial in finished}
        search = self._searches.get(tuple(space))
        if search is None or problem != search.problem or not search.told <= by_identity.keys():
            dimensions = {name: _dimension(distribution) for name, distribution in space.items()}
            directions = [direction.name.lower() for direction in study.directions]
            optimizer = Optimizer(dimensions, directions, self._seed, **self._options)
            search = self._searches[tuple(space)] = _Search(problem, optimizer, set())
        for identity, trial in by_identity.items():
            if identity not in search.told and (point := _point(trial, space)):
                value = trial.values if trial.state == TrialState.COMPLETE else math.nan
                search.optimizer.tell(point, value, trial.constraints)
            search.told.add(identity)
        return search.optimizer

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        group = _group(study, param_name)
        if group.get(param_name) == param_distribution:
            claimed = _claim(study, trial)
            point = claimed if param_name in claimed else self.sample_relative(study, trial, group)
            if point and param_distribution._contains(param_distribution.to_internal_repr(point[param_name])):
                return point[param_name]
        # A generator held by the sampler would give every worker with this seed the same draws.
        seed = np.random.SeedSequence([self._seed, trial.number, zlib.crc32(param_name.encode())]).generate_state(1)
        fallback = TPESampler(seed=int(seed[0]), multivariate=False)
        return fallback.sample_independent(study, trial, param_name, param_distribution)


def _group(study: Study, name: str | None) -> Distributions:
    """Return the newest ranges of the parameters that the same complete trials have as have `name`, or that all have.

    A range that keeps changing depends on another parameter, and is left out.
    """
    complete = Study.get_trials(study, deepcopy=False, states=[TrialState.COMPLETE])
    having = [trial.distributions for trial in complete if name is None or name in trial.distributions]
    lacking = [trial.distributions for trial in complete if name is not None and name not in trial.distributions]
    if not having:
        return {}
    names = set(having[-1]).intersection(*having).difference(*lacking)
    return {
        key: having[-1][key]
        for key in sorted(names)
        if not having[-1][key].single() and sum(a[key] != b[key] for a, b in pairwise(having[-_LATEST:])) <= 2
    }


def _claim(study: Study, trial: FrozenTrial) -> dict[str, Any]:
    return study._storage.get_trial_system_attrs(trial._trial_id).get(_CLAIM, {})


def _others(study: Study, trial: FrozenTrial) -> list[FrozenTrial]:
    # A pruner may hand the sampler a view of its own bracket, but a point must not repeat any trial's.
    return [other for other in Study.get_trials(study, deepcopy=False) if other.number != trial.number]


def _dimension(distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return Categorical(range(len(distribution.choices)))
    low, high, log, step = distribution.low, distribution.high, bool(distribution.log), distribution.step
    if not isinstance(distribution, IntDistribution):
        return Real(low, high, log, step)
    # Optuna checks a value as a float, and past 2^53 an end may round to outside the range.
    least = low if float(low) >= low else int(math.nextafter(low, math.inf))
    most = high if float(high) <= high else int(math.nextafter(high, -math.inf))
    return Integer(least, most, log) if step == 1 and least < most else Integer(low, high, log, step)


def _point(trial: FrozenTrial, space: Distributions) -> Params | None:
    """Return a trial's point with categories as positions, or None if part is unknown or from another space."""
    params = trial.system_attrs.get(_CLAIM, {}) | trial.params
    try:
        point = {name: distribution.to_internal_repr(params[name]) for name, distribution in space.items()}
    except (KeyError, ValueError):
        return None
    return point if all(_is_near(space[name], value) for name, value in point.items()) else None


def _is_near(distribution: Any, value: float) -> bool:
    """Whether a value says anything about the range. A queued trial may lie anywhere."""
    if isinstance(distribution, CategoricalDistribution):
        return True
    width = distribution.high - distribution.low
    return distribution.low - width <= value <= distribution.high + width
