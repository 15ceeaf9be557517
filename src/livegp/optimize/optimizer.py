"""`Optimizer`: ask for experiments, and tell it their results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, overload

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import check_choice, whole
from livegp.core.prediction import Prediction
from livegp.core.threads import one_thread
from livegp.kernels import Kernel
from livegp.optimize.active import VarianceReduction, expected_error, most_informative
from livegp.optimize.candidates import Visited, candidates, distances, farthest, unused
from livegp.optimize.models import Models
from livegp.optimize.observations import FEWEST_RESULTS, Observations
from livegp.optimize.pareto import undominated
from livegp.optimize.rounding import MOST_ROUNDING, unsettled
from livegp.optimize.single import ACQUISITIONS, OneObjective
from livegp.optimize.space import Constraint, Params, Space, SpaceExhausted
from livegp.optimize.trial_log import TrialLog
from livegp.optimize.trials import Best, Trial, read_result, read_std
from livegp.optimize.user_kernel import user_prior
from livegp.storage import Saveable

MOST_PENDING = 1000
MOST_OBJECTIVES = 6  # each one more multiplies the number of boxes in the hypervolume
_SPREAD_CANDIDATES = 32  # for a space-filling point: the farthest of very many would always be a corner
_SIGNS = {"minimize": 1.0, "maximize": -1.0}


class Optimizer(Saveable):
    """Bayesian optimisation of a function that is dear to evaluate.

    Parameters
    ----------
    space
        For each name: ``(low, high)``, a list of choices, or a `Real`, `Integer`, `Ordered` or `Categorical`.
    direction
        ``"minimize"`` or ``"maximize"``, or a list of them for several objectives.
    random_state
        An integer, or None for a different run each time.
    acquisition
        ``"ei"`` (log expected improvement), ``"ucb"``, ``"pi"`` or ``"thompson"``; with several objectives,
        only the first. ``"active"`` seeks no optimum, but the points that most improve `predict`.
    kernel
        The objectives' kernel, in the user's units. By default several compete.
    constraints
        What every suggestion must meet: text such as ``"a + b <= 1"``, or functions of the point that return
        True where it is allowed.
    n_initial
        How many points spread over the space come before the model is used. Past results count.
        By default ``2d + 2``, at least 5 and at most 10.
    noise_std
        The error of a result, 0 if there is none, or a list with one for each objective. By default it is learned.
    repeats
        Allow a point to be suggested again, which can pay when results are noisy and the space is discrete.

    Examples
    --------
    >>> optimizer = Optimizer({"x": (-2, 2)})
    >>> for _ in range(12):
    ...     params = optimizer.ask()
    ...     _ = optimizer.tell(params, (params["x"] - 0.5) ** 2)
    >>> round(optimizer.best.params["x"], 2)
    0.5
    """

    past_rows: frozenset[int] = frozenset()  # the trials that `minimize` was given, and does not count in its budget

    def __init__(
        self,
        space: Mapping[str, Any],
        direction: str | Sequence[str] = "minimize",
        random_state: int | None = 0,
        *,
        acquisition: str = "ei",
        kernel: Kernel | None = None,
        constraints: Constraint | Sequence[Constraint] = (),
        n_initial: int | None = None,
        noise_std: float | Sequence[float | None] | None = None,
        repeats: bool = False,
    ) -> None:
        directions: list[Any] = list(direction) if isinstance(direction, list | tuple) else [direction]
        if not 0 < len(directions) <= MOST_OBJECTIVES:
            raise ValueError(
                f"Give 1 to {MOST_OBJECTIVES} directions, not {len(directions)}. Make the rest constraints."
            )
        for each in directions:
            check_choice("direction", each, _SIGNS)
        check_choice("acquisition", acquisition, [*(ACQUISITIONS if len(directions) == 1 else ["ei"]), "active"])
        self.space = Space(space)
        self.space.constrain(constraints)
        if kernel is not None:
            user_prior(self.space, kernel, np.ones(1))  # refuses it now, and not after the first experiments
        self.direction = directions if len(directions) > 1 else directions[0]
        self.acquisition, self.kernel, self.repeats = acquisition, kernel, bool(repeats)
        self.noise_std = read_std(noise_std, len(directions))
        usual = min(max(2 * len(self.space) + 2, 5), 10)
        self.n_initial = usual if n_initial is None else whole("n_initial", n_initial, 0, 100_000)
        seed = np.random.default_rng().integers(2**63) if random_state is None else random_state
        self.random_state = whole("random_state", seed, 0, 2**64)
        self._pending: list[Params] = []
        self._trial_log = TrialLog(self.space, self.signs, [], {}, 0)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        log = state.pop("_trial_log")
        return state | {"_trials": log.trials, "_selections": log.selections, "_modelled": log.modelled}

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        parts = (vars(self).pop(name) for name in ("_trials", "_selections", "_modelled"))
        self._trial_log = TrialLog(self.space, self.signs, *parts)

    @property
    def _log(self) -> TrialLog:
        return self._trial_log.configured(self.kernel, warped=self.acquisition != "active")

    @property
    def signs(self) -> Array:
        """For each objective, 1 if it is minimised and -1 if it is maximised."""
        return np.array([_SIGNS[direction] for direction in np.atleast_1d(self.direction)])

    @property
    def trials(self) -> list[Trial]:
        """The finished evaluations, in the order told."""
        return list(self._log.trials)

    @property
    def pending(self) -> list[Params]:
        """The points that were suggested or reserved, and have no result yet."""
        return [dict(params) for params in self._pending]

    @property
    def constraints(self) -> list[Any]:
        """The known constraints. Assign to it to change them, or to give functions again after `livegp.load`."""
        return list(self.space.constraints)

    @constraints.setter
    def constraints(self, constraints: Constraint | Sequence[Constraint]) -> None:
        self.space.constrain(constraints)
        self._log.cache = {}

    @overload
    def ask(self, n: None = None, *, fixed: Mapping[str, Any] | None = None) -> Params: ...

    @overload
    def ask(self, n: int, *, fixed: Mapping[str, Any] | None = None) -> list[Params]: ...

    def ask(self, n: int | None = None, *, fixed: Mapping[str, Any] | None = None) -> Params | list[Params]:
        """Return the next point to evaluate, or a list of `n` to evaluate together. They become pending.

        The list is shorter if a discrete space has fewer points left. `fixed` gives some inputs their values
        for this call, such as the day's humidity, and the others are chosen to suit.

        Raises
        ------
        SpaceExhausted
            If none is left.
        """
        count = 1 if n is None else whole("n", n, 1, MOST_PENDING)
        self._check_room(count)
        points = self._choose(count, fixed)
        self._log.keep(self._log.models())
        self._pending += map(dict, points)
        return points[0] if n is None else points

    def peek(self) -> Params:
        """Return the point that `ask` would, and change nothing."""
        return self._choose(1, None)[0]

    def _choose(self, count: int, fixed: Mapping[str, Any] | None) -> list[Params]:
        region = self.space.fixing(fixed)
        points: list[Params] = []
        with one_thread():
            models, pending = self._log.models(), self.space.encode_all(self._pending)
            searched = models.within(region) if models else None
            for _ in range(count):
                try:
                    points += region.decode(self._next(region, searched, pending)[None])
                except SpaceExhausted:
                    if points:
                        break
                    raise
                pending = np.vstack([pending, self.space.encode(points[-1])])
        return points

    def _next(self, region: Space, models: Models | None, pending: Array) -> Array:
        tried, visited = np.vstack([*self._log.points, pending]), self._visited(pending)
        rng = self._rng(len(tried))
        if len(tried) < self.n_initial:
            # The design depends on the seed alone, so a program that starts afresh each time continues it.
            design = region.latin_hypercube(self.n_initial, np.random.default_rng(self.random_state))
            design = unsettled(region, design[region.allows(design)], tried)
            design = design[unused(region, design, self._log.visited(pending))]
            if len(design):
                return farthest(region, design, tried)
        elif models and (models.informative or models.constraints):
            if self.acquisition == "active":
                return most_informative(models, pending, visited, rng)
            return models.suggest(self.acquisition, pending, visited, rng)
        return farthest(region, candidates(region, visited, tried[:0], rng)[:_SPREAD_CANDIDATES], tried)

    def _visited(self, pending: Array) -> Visited:
        return Visited(pending[:0], pending[:0]) if self.repeats else self._log.visited(pending)

    def tell(
        self,
        params: Mapping[str, Any],
        value: float | Sequence[float | None] | Array | BaseException | None,
        constraints: Mapping[str, float] | Sequence[float] | float | None = None,
        noise_std: float | Sequence[float | None] | None = None,
    ) -> Trial:
        """Record a result, whether or not its point was suggested, and return the record.

        Parameters
        ----------
        value
            The result, or a list with one for each direction.
            NaN, an infinity, None or an exception if the evaluation failed.
        constraints
            Quantities measured with the result, each of which must be at most 0.
        noise_std
            The error of this result, if it is known.
        """
        u = self.space.encode(params)
        point = {name: params[name] for name in self.space.dimensions}
        noise_std = self.noise_std if noise_std is None else noise_std
        trial = read_result(point, value, constraints, noise_std, len(self._log.signs))
        if not trial.failed and len(self._log.trials) >= max(self.n_initial, 2 * FEWEST_RESULTS):
            with one_thread():
                trial = self._log.checked(trial, u)
        self._release(u)
        self._log.add(trial, u)
        return trial

    def reserve(self, params: Mapping[str, Any]) -> None:
        """Make a point pending that is being evaluated without having been suggested."""
        self.space.encode(params)
        self._check_room(1)
        self._pending.append(dict(params))

    def cancel(self, params: Mapping[str, Any]) -> None:
        """Forget a pending point that will not be evaluated."""
        if not self._release(self.space.encode(params)):
            raise ValueError(f"{params} is not pending. See optimizer.pending.")

    def _release(self, u: Array) -> bool:
        """Remove the pending point at `u`, allowing for settings that were rounded."""
        gaps = distances(self.space, self.space.encode_all(self._pending), u[None], MOST_ROUNDING)[:, 0]
        if found := bool(gaps.min(initial=1) < 1):
            del self._pending[gaps.argmin()]
        return found

    def _check_room(self, count: int) -> None:
        if len(self._pending) + count > MOST_PENDING:
            raise ValueError(f"At most {MOST_PENDING} points can be pending. Tell some results, or cancel some points.")

    @property
    def best(self) -> Best | None:
        """The best point tried, as seen and as the model believes. None until a result meets all constraints."""
        if len(self.signs) > 1:
            raise ValueError("With several objectives no one point is best. See optimizer.pareto for the trade-offs.")
        with one_thread():
            models, trials = self._log.models(), self._log.trials
            history = models.history if models else self.history()
            if not history.eligible.any():
                return None
            seen = trials[history.lowest()]
            if not isinstance(models, OneObjective):
                return Best(dict(seen.params), seen.value, seen.value, math.nan, seen)
            trial = trials[row := models.recommended]
            (mean,), _, (std,) = models.objective.predict(history.U[[row]])
        mean = trial.value if models.objective.lack_of_fit else float(self.signs[0] * mean)
        return Best(dict(trial.params), trial.value, mean, float(std), seen)

    @property
    def pareto(self) -> list[Trial]:
        """The trials that meet all constraints, and whose results no other such trial beats in every objective.

        They are in order of the first objective, best first.
        """
        history = self.history()
        rows, losses = np.flatnonzero(history.allowed), history.measured
        front = sorted(rows[undominated(losses[rows])], key=lambda row: losses[row].tolist())
        return [self._log.trials[row] for row in front]

    def predict(self, params: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Prediction:
        """Return the posterior at a point, or at each of a list of points. Several objectives add a last axis."""
        single = hasattr(params, "keys")
        U = self.space.encode_all([params] if single else params)
        with one_thread():
            found = np.stack([regimes.predict(U) for regimes in self._models().regimes], axis=2)
        found[0] *= self.signs
        found = found[:, 0 if single else slice(None), 0 if len(self.signs) == 1 else slice(None)]
        return Prediction(*(found.tolist() if found.ndim == 1 else found))

    def utility(self, points: Iterable[Mapping[str, Any]]) -> Array:
        """Return the logarithm of the acquisition function at each point: minus infinity where it is not allowed."""
        U, pending = self.space.encode_all(points), self.space.encode_all(self._pending)
        rng = self._rng(len(self._log.trials) + len(pending))
        with one_thread():
            models = self._models()
            if self.acquisition == "active":
                values = VarianceReduction(models, pending, rng)(U)
            else:
                screened = models.candidates(Visited(U[:0], U[:0]), rng)
                values = models.acquisition(self.acquisition, pending, screened, rng)(U)[0]
        return np.where(self.space.allows(U), values, -np.inf)

    def _models(self) -> Models:
        if (models := self._log.models()) is None:
            raise ValueError(f"There is no model until {FEWEST_RESULTS} results are in. Tell more.")
        return models

    def headroom(self) -> float:
        """Return how much better than `best` the model expects the true optimum to be, in the objective's units.

        Stop when it is no longer worth an experiment. It is infinite until there is a model to trust. With several
        objectives it is the share that the next point should add to the hypervolume, and in active learning the
        root mean square error that the model expects.
        """
        with one_thread():
            models, count = self._log.models(), len(self._log.trials)
            if not (models and models.history.eligible.any() and count >= self.n_initial and models.informative):
                return math.inf
            rng = self._rng(count)
            return expected_error(models, rng) if self.acquisition == "active" else models.headroom(rng)

    @property
    def exhausted(self) -> bool:
        """Whether every allowed point is finished or pending, so that `ask` has none to give."""
        with suppress(SpaceExhausted):
            visited = self._visited(self.space.encode_all(self._pending))
            candidates(self.space, visited, visited.pending[:0], self._rng(len(visited.points)))
            return False
        return True

    def history(self) -> Observations:
        """Return the trials as arrays. Plots read from it which of them could be the `best`."""
        return self._log.history()

    def _rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.random_state, step + 1])

    def __repr__(self) -> str:
        counts = f"{len(self._log.trials)} finished, {len(self._pending)} pending"
        return f"<Optimizer to {self.direction} over {list(self.space.dimensions)}: {counts}>"
