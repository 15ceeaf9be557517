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
from livegp.optimize.candidates import Visited, candidates, distances, farthest, unused
from livegp.optimize.models import ACQUISITIONS, Models
from livegp.optimize.observations import FEWEST_RESULTS, Observations
from livegp.optimize.rounding import MOST_ROUNDING
from livegp.optimize.space import Constraint, Params, Space, SpaceExhausted
from livegp.optimize.trial_log import TrialLog
from livegp.optimize.trials import Best, Trial, read_result, read_std
from livegp.storage import Saveable

MOST_PENDING = 1000
_SPREAD_CANDIDATES = 32  # for a space-filling point: the farthest of very many would always be a corner
_SIGNS = {"minimize": 1.0, "maximize": -1.0}


class Optimizer(Saveable):
    """Bayesian optimisation of a function that is dear to evaluate.

    Parameters
    ----------
    space
        For each name: ``(low, high)``, a list of choices, or a `Real`, `Integer`, `Ordered` or `Categorical`.
    direction
        ``"minimize"`` or ``"maximize"``.
    random_state
        An integer, or None for a different run each time.
    acquisition
        ``"ei"`` (log expected improvement), ``"ucb"``, ``"pi"`` or ``"thompson"``.
    constraints
        What every suggestion must meet: text such as ``"a + b <= 1"``, or functions of the point that return
        True where it is allowed.
    n_initial
        How many points spread over the space come before the model is used. Past results count.
        By default ``2d + 2``, at least 5 and at most 10.
    noise_std
        The error of a result, 0 if there is none. By default it is learned.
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
        direction: str = "minimize",
        random_state: int | None = 0,
        *,
        acquisition: str = "ei",
        constraints: Constraint | Sequence[Constraint] = (),
        n_initial: int | None = None,
        noise_std: float | None = None,
        repeats: bool = False,
    ) -> None:
        check_choice("direction", direction, _SIGNS)
        check_choice("acquisition", acquisition, ACQUISITIONS)
        self.space = Space(space)
        self.space.constrain(constraints)
        self.direction, self.acquisition, self.repeats = direction, acquisition, bool(repeats)
        self.noise_std = read_std(noise_std)
        usual = min(max(2 * len(self.space) + 2, 5), 10)
        self.n_initial = usual if n_initial is None else whole("n_initial", n_initial, 0, 100_000)
        seed = np.random.default_rng().integers(2**63) if random_state is None else random_state
        self.random_state = whole("random_state", seed, 0, 2**64)
        self._pending: list[Params] = []
        self._log = TrialLog(self.space, _SIGNS[direction], [], {}, 0)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        log = state.pop("_log")
        return state | {"_trials": log.trials, "_selections": log.selections, "_modelled": log.modelled}

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        parts = (vars(self).pop(name) for name in ("_trials", "_selections", "_modelled"))
        self._log = TrialLog(self.space, _SIGNS[self.direction], *parts)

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
    def ask(self, n: None = None) -> Params: ...

    @overload
    def ask(self, n: int) -> list[Params]: ...

    def ask(self, n: int | None = None) -> Params | list[Params]:
        """Return the next point to evaluate, or a list of `n` to evaluate together. They become pending.

        The list is shorter if a discrete space has fewer points left.

        Raises
        ------
        SpaceExhausted
            If none is left.
        """
        count = 1 if n is None else whole("n", n, 1, MOST_PENDING)
        self._check_room(count)
        points: list[Params] = []
        with one_thread():
            models, pending = self._log.models(), self.space.encode_all(self._pending)
            for _ in range(count):
                try:
                    points += self.space.decode(self._next(models, pending)[None])
                except SpaceExhausted:
                    if points:
                        break
                    raise
                pending = np.vstack([pending, self.space.encode(points[-1])])
        self._log.keep(models)
        self._pending += map(dict, points)
        return points[0] if n is None else points

    def _next(self, models: Models | None, pending: Array) -> Array:
        tried, visited = np.vstack([*self._log.points, pending]), self._visited(pending)
        rng = self._rng(len(tried))
        if len(tried) < self.n_initial:
            # The design depends on the seed alone, so a program that starts afresh each time continues it.
            design = self.space.latin_hypercube(self.n_initial, np.random.default_rng(self.random_state))
            design = design[self.space.allows(design)]
            design = design[unused(self.space, design, self._log.visited(pending))]
            if len(design):
                return farthest(self.space, design, tried)
        elif models and np.ptp(models.objective.data.y) + len(models.constraints):
            return models.suggest(self.acquisition, pending, visited, rng)
        return farthest(self.space, candidates(self.space, visited, tried[:0], rng)[:_SPREAD_CANDIDATES], tried)

    def _visited(self, pending: Array) -> Visited:
        return Visited(pending[:0], pending[:0]) if self.repeats else self._log.visited(pending)

    def tell(
        self,
        params: Mapping[str, Any],
        value: float | BaseException | None,
        constraints: Mapping[str, float] | Sequence[float] | float | None = None,
        noise_std: float | None = None,
    ) -> Trial:
        """Record a result, whether or not its point was suggested, and return the record.

        Parameters
        ----------
        value
            NaN, an infinity, None or an exception if the evaluation failed.
        constraints
            Quantities measured with the result, each of which must be at most 0.
        noise_std
            The error of this result, if it is known.
        """
        u = self.space.encode(params)
        point = {name: params[name] for name in self.space.dimensions}
        trial = read_result(point, value, constraints, self.noise_std if noise_std is None else noise_std)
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
        with one_thread():
            rows = self._log.best_rows()
            if rows is None:
                return None
            seen, trial = (self._log.trials[row] for row in rows)
            models = self._log.models()
            if models is None:
                return Best(dict(trial.params), trial.value, trial.value, math.nan, seen)
            (mean,), _, (std,) = models.objective.predict(models.history.U[[rows[1]]])
        mean = trial.value if models.objective.lack_of_fit else self._log.sign * float(mean)
        return Best(dict(trial.params), trial.value, mean, float(std), seen)

    def predict(self, params: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Prediction:
        """Return the posterior at a point, or at each of a list of points."""
        single = hasattr(params, "keys")
        U = self.space.encode_all([params] if single else params)
        with one_thread():
            models = self._log.models()
            if models is None:
                raise ValueError(f"There is no model until {FEWEST_RESULTS} results are in. Tell more.")
            mean, std, latent_std = (float(part[0]) if single else part for part in models.regimes.predict(U))
        return Prediction(self._log.sign * mean, std, latent_std)

    def headroom(self) -> float:
        """Return how much better than `best` the model expects the true optimum to be, in the objective's units.

        Stop when it is no longer worth an experiment. It is infinite until there is a model to trust.
        """
        with one_thread():
            models, rows = self._log.models(), self._log.best_rows()
            if not (models and rows and len(self._log.trials) >= self.n_initial and np.ptp(models.objective.data.y)):
                return math.inf
            return models.headroom(rows[1], self._rng(len(self._log.trials)))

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
