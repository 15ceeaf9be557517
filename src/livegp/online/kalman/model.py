"""`StreamGP`: the streaming interface over the compiled loop and the refits between its rows."""

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from itertools import starmap
from math import nan
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Health
from livegp.core.interrupts import Uninterrupted
from livegp.core.prediction import RESULT, Prediction
from livegp.core.scaling import Scaling
from livegp.core.threads import one_thread
from livegp.kernels import Kernel
from livegp.likelihoods.inferred import Inferred
from livegp.numerics.pinned import Pinned
from livegp.online.base import StreamingModel
from livegp.online.buffer import ERROR, HELD, INPUTS, NOISE, TIME, Y, learned
from livegp.online.faults.readings import new_detector
from livegp.online.features.columns import Inputs
from livegp.online.features.constants import SPARSE_ROWS
from livegp.online.features.responses import Delay
from livegp.online.features.upkeep import along_path, responses_of, with_inputs, with_room
from livegp.online.features.waiting import Waiting
from livegp.online.forecasting.outlook import ForecastOptions, Past
from livegp.online.kalman import loop
from livegp.online.kalman.describe import named_values, path_of
from livegp.online.kalman.engine import Engine, new_draft
from livegp.online.kalman.filter.belief import realigned
from livegp.online.kalman.filter.build import InducingSet, build_filter
from livegp.online.kalman.filter.state import NOW_TIME
from livegp.online.kalman.joint import joint_covariance
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.handover import install, new_engine, settle, strongest_first
from livegp.online.kalman.learning.learner import Learner
from livegp.online.kalman.learning.memory import RING, Memory
from livegp.online.kalman.learning.refit import Refit
from livegp.online.kalman.learning.rewiring import rewired, searched
from livegp.online.kalman.learning.schedule import Schedule
from livegp.online.kalman.learning.successor import Successor
from livegp.online.kalman.learning.terms import Extent, total
from livegp.online.kalman.options import as_list, read_period, read_recipe
from livegp.online.reasons import TYPICAL_ROWS
from livegp.online.scores import recent_rows
from livegp.online.signs import matching_sign

_NEVER = 2**62
_OWN_PARTS = "status", "ranges", "history", "filter", "corrector"
_CHUNK = 1 << 14  # rows between chances for Python to see Ctrl-C


def _unit_scaling(inputs: Inputs) -> Scaling:
    return Scaling(np.zeros(inputs.count + 1), np.ones(inputs.count + 1), (*inputs.keys, "time"))


class StreamGP(StreamingModel):
    """A Gaussian process over inputs and time that learns one row at a time, hyperparameters included.

    Parameters
    ----------
    kernel
        The kernel over the inputs, or over time if there are none. By default a Matérn 5/2.
    time_kernel
        Replaces the default terms in time. Sums of Matérn, periodic and constant kernels run exactly.
    noise_std
        Fixes the noise. By default it is learned.
    inducing
        The most inducing points, or the points themselves. By default up to 256, as the function needs them.
    periods
        Seasons, as numbers in the units of `t` or durations such as ``"1d"``. None finds them; ``[]`` uses none.
    adaptive
        Whether to add drift, a linear term, an offset, spike and shift handling, and bands calibrated on the stream.
        Without, the model is the plain zero-mean process of its kernels. By default it is on, unless the kernels'
        hyperparameters and the noise are all fixed.
    dynamics
        Whether to look for the dead times and lags through which the inputs act. Only the default kernel does.
    likelihood
        The kind of target: ``"log"`` (positive, with relative errors), ``"count"``, ``"meter"``, ``"angle"`` (degrees),
        ``"radians"``, ``"real"`` (anything), or bounds such as ``(0, None)``. By default the readings tell.
    holidays
        For forecasts: a country such as ``"US"`` or ``"DE-BY"``, a list of dates, or a dict from date to name.
        By default, those that come every year are found from daily readings.
    time_zone
        For forecasts of times with a zone: the one, such as ``"Europe/Berlin"``, whose days and months they follow.
    alarm_rate
        The share of ordinary rows that may raise an alarm.

    Examples
    --------
    >>> model = StreamGP()
    >>> for x in range(50):
    ...     _ = model.learn_one({"valve": x % 7}, 2.0 * (x % 7))
    >>> round(model.predict_one({"valve": 3}).mean, 1)
    6.0
    """

    _KEEPS_HISTORY, _LONG_CALL = True, 20_000

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        time_kernel: Kernel | None = None,
        noise_std: float | None = None,
        inducing: Any = None,
        periods: Any = None,
        adaptive: bool | None = None,
        dynamics: bool = True,
        likelihood: Any = None,
        holidays: Any = None,
        time_zone: str | None = None,
        alarm_rate: float = 5e-4,
        random_state: int = 0,
    ) -> None:
        super().__init__(random_state, likelihood)
        self._recipe = read_recipe(kernel, time_kernel, noise_std, inducing, periods, adaptive)
        self._detector = new_detector(alarm_rate)
        self._forecast_options = ForecastOptions.read(likelihood is None and self._recipe.adaptive, holidays, time_zone)
        if self._forecast_options.infers_shape:
            self._likelihood = Inferred()
        self._dynamics = bool(dynamics) and self._recipe.adaptive and kernel is None and not np.ndim(inducing)
        self._durations = any(read_period(period)[1] for period in as_list(periods))

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self._recipe).items() if value is not None and value is not True}
        if isinstance(self._recipe.inducing, np.ndarray):
            shown["inducing"] = f"<{len(self._recipe.inducing)} points>"
        return f"StreamGP({', '.join(f'{name}={value}' for name, value in shown.items())})"

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        for name in "_pinned", "_run_row":
            state.pop(name, None)
        if self._inputs is not None:  # the other parts are shared, and not every pickler keeps arrays shared
            state["_engine"] = {name: getattr(self._engine, name) for name in _OWN_PARTS}
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if self._inputs is not None:
            own = self.__dict__["_engine"]
            filter, corrector = realigned(own["filter"]), realigned(own["corrector"])
            shared = self._detector, own["ranges"], self._scorecard, self._refit.memory.ring, own["history"]
            self._use(Engine(own["status"], *shared, filter, corrector, new_draft(filter), new_draft(filter)))

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The current values, in the user's units; empty before the first row. Times of dates are in seconds."""
        return named_values(self._terms, self._refit.derived) if self._inputs and self._engine.status["rows"][0] else {}

    def delays(self) -> dict[Any, list[Delay]]:
        """Return, for each input that acts through them, its dead times and lags, the main pair first.

        They are in the units of `t`, which are rows if no times are given, and are `timedelta` objects for dates.
        """
        found: dict[Any, list[Delay]] = {}
        if self._inputs is None:
            return found
        for j, *spans in responses_of(self._engine.history):
            delay = Delay(*(timedelta(seconds=span) if self._clock.dated else span for span in spans))
            found.setdefault(self._inputs.keys[j], []).append(delay)
        return found

    def health(self) -> Health:
        """Return the signs of the model's health over its latest 2,048 readings, each with a verdict and advice."""
        if not (self._inputs and self._inputs.count):
            return super().health()
        unmatched, waiting = int(self._engine.history.cursor["unmatched"][0]), len(self._waiting.labels)
        return Health([*super().health(), matching_sign(int(self._engine.status["rows"][0]), unmatched, waiting)])

    def column_names(self) -> list[str]:
        if self._inputs is None:
            return []
        names, history = self._inputs.distinct_names, self._engine.history
        delayed = [f"{names[j]} delayed" for j in history.responses["input"]]
        return [*names, *delayed, *["the season"] * (2 * len(history.periods))]

    def _start(self, inputs: Inputs, dated: bool) -> None:
        recipe, count = self._recipe, inputs.count
        if self._durations and not dated:
            raise ValueError(
                "A period given as a duration needs dates for t. Pass dates, or give the period as a number."
            )
        if self._forecast_options.holidays and not dated:
            raise ValueError("holidays need dates for t. Pass dates, or leave the holidays out.")
        if isinstance(recipe.inducing, np.ndarray) and recipe.inducing.shape[1] != count:
            raise ValueError(
                f"The inducing points have {recipe.inducing.shape[1]} columns, but there are {count} inputs."
            )
        if not count and recipe.kernel is not None and recipe.time_kernel is not None:
            raise ValueError(
                "Without inputs, kernel and time_kernel are both over time. Pass their sum as one of them."
            )
        scaling = _unit_scaling(inputs)
        learner = Learner(recipe.terms(Extent(scaling, 1.0, 1.0, 1.0), []))
        filter = build_filter(learner.terms, scaling, 0.0, InducingSet.empty(count), recipe.copies)
        self._refit = Refit(
            recipe, dated, scaling, Memory.empty(count), learner, np.random.default_rng(self.random_state)
        )
        self._schedule = Schedule(credit=min(tuned.CREDIT + max(count - tuned.MANY_INPUTS, 0), tuned.MOST_CREDIT))
        self._waiting = Waiting()
        self._terms = learner.terms  # the live filter's, which a refit runs ahead of
        self._use(
            new_engine(recipe, not learner.free(), self._detector, self._scorecard, self._refit.memory.ring, filter)
        )

    def _against_text(self) -> str:
        if self._recipe.kernel is None and not np.ndim(self._recipe.inducing):
            return ""
        return "That needs the default kernel and inducing points. Leave those options out, or give labels as numbers."

    def _widen(self) -> None:
        assert self._inputs is not None
        history, rows = with_inputs(self._engine.history, self._inputs.count), int(self._engine.status["rows"][0])
        if rows:
            with one_thread():
                self._use(rewired(self._engine, self._refit, history, self._inputs.keys))
            self._advance(rows, at_once=True)
        else:
            waiting = self._waiting
            self._start(self._inputs, bool(self._clock.dated))
            self._use(self._engine._replace(history=history))
            self._waiting = waiting

    def _owners(self) -> list[Any]:
        keys, history = super()._owners(), self._engine.history
        return [*keys, *(keys[j] for j in history.responses["input"]), *[None] * (2 * len(history.periods))]

    def _typical(self) -> tuple[Array, float, float]:
        stop = int(self._engine.status["rows"][0])
        rows = learned(self._refit.memory.rows(stop, stop - TYPICAL_ROWS))
        columns = np.where(np.isnan(rows[:, INPUTS:]), self._engine.ranges["center"], rows[:, INPUTS:])
        return columns, float(rows[:, Y].var()) if len(rows) else 0.0, float(self._engine.filter.clocks[0, NOW_TIME])

    def _columns(self, X: Array, t: Array) -> Array:
        columns = np.empty((len(t), len(self._engine.ranges)))
        for row, x, time in zip(columns, X, t.tolist(), strict=True):
            self._predict_row(x, time)
            row[:] = self._engine.live.inputs
        return columns

    def _function(self, columns: Array, t: Array) -> Array:
        plain = self._engine._replace(status=self._engine.status.copy(), live=new_draft(self._engine.filter))
        plain.status["adaptive"], nothing, out = False, np.full(len(t), nan), np.empty(len(t), RESULT)
        loop.run_rows(Pinned(plain), columns, nothing, t, nothing, False, out, 0, len(t))
        return out

    def gain_over_time(self) -> float:
        """Return the share by which the inputs cut the error of a model that has only the time; NaN while unknown.

        Each of the latest 2,048 readings is predicted from those before it, and the mean absolute errors compared.
        """
        stop = int(self._engine.status["rows"][0]) if self._inputs and self._inputs.count else 0
        if stop < tuned.EARLY // 2:
            return nan
        rows, alone = self._engine.ring.take(np.arange(max(stop - RING, 0), stop), axis=0, mode="wrap"), StreamGP()
        alone._begin(Inputs(0), bool(self._clock.dated))
        alone._learn(np.empty((len(rows), 0)), rows[:, Y].copy(), rows[:, TIME].copy(), rows[:, NOISE].copy())
        judged = np.flatnonzero(rows[: alone._engine.status["rows"][0], HELD] == 0)[len(rows) // 4 :]
        errors, without = (np.abs(ring[judged, ERROR]).sum() for ring in (rows, alone._engine.ring))
        return float(1 - errors / without) if without else nan

    def _use(self, engine: Engine) -> None:
        self._engine, self._pinned = engine, Pinned(engine)

    def _work(self) -> None:
        """Do what is due between two rows."""
        while True:
            status, history = self._engine.status[0], self._engine.history
            self._waiting.collect(history)
            if history.cursor["count"][0] == len(history.times):
                oldest = self._engine.ring[: status["rows"], TIME].min() if status["rows"] >= RING else -np.inf
                self._use(self._engine._replace(history=with_room(history, oldest)))
            if status["rows"] >= status["due"]:
                self._renew()
            if not (label := self._waiting.release(self._engine.history)):
                return
            t, y, noise = label
            self._run_row(self._pinned, np.full(history.inputs.shape[1], nan), y, t, noise, True)

    def _renew(self) -> None:
        """Take the next step of a refit, and tell the loop when to hand back next."""
        status, refit, schedule = self._engine.status[0], self._refit, self._schedule
        rows = int(status["rows"])
        if rows % RING == 0:
            refit.archive_ring(rows)
        if status["change_point"] >= 0 and not (refit.tasks or status["urgent"] or schedule.can_spare(rows)):
            settle(self._engine)
        if not refit.tasks and rows >= self._refit_due():
            if refit.must_wait(rows):
                schedule.resume = rows + tuned.STILL_WAIT
            else:
                refit.begin(
                    schedule.begin(rows, int(status["change_point"]), bool(status["urgent"])), self._is_sparse()
                )
        self._advance(rows, at_once=rows <= tuned.EARLY or self._is_sparse())

    def _awaits_labels(self) -> bool:
        history = self._engine.history
        count = int(history.cursor["count"][0])
        return count > 0 and not history.entries["labelled"][count - 1]

    def _is_sparse(self) -> bool:
        """Whether many rows of inputs come between two labels."""
        cursor = self._engine.history.cursor[0]
        return bool(cursor["count"] and self._engine.status["step"][0] >= SPARSE_ROWS * cursor["step"])

    def _search(self, rows: int) -> bool:
        """Look for better columns, if that is due. Return whether the filter has been put on others."""
        history, refit, schedule = self._engine.history, self._refit, self._schedule
        sparse, inputs = self._is_sparse(), history.inputs.shape[1]
        changed = refit.change_point >= 0 and (sparse or len(history.responses) > 0)
        if not (self._dynamics and inputs and schedule.may_search(rows, changed, sparse, inputs)):
            return False
        found, telling = searched(history, refit, rows, thorough=sparse or rows >= schedule.search)
        schedule.searched(rows, telling, sparse)
        if found is not history:
            assert self._inputs is not None
            self._use(rewired(self._engine, refit, found, self._inputs.keys))
        return found is not history

    def _advance(self, rows: int, at_once: bool) -> None:
        status, refit = self._engine.status[0], self._refit
        with one_thread():
            while refit.tasks:
                if refit.tasks[0] == "bind" and self._search(rows):
                    at_once = True  # the old filter cannot take the new columns
                if successor := refit.advance(rows):
                    self._install(successor, rows)
                if not at_once:
                    break
        status["due"] = rows + 1 if refit.tasks else min(max(self._refit_due(), rows + 1), rows + RING - rows % RING)

    def _install(self, successor: Successor, rows: int) -> None:
        refit = self._refit
        self._use(install(self._engine, successor, refit))
        self._schedule.hasten(rows, successor.rows_learned)
        self._terms = refit.learner.terms
        names, theta, flat = path_of(self._terms, self.column_names())
        self._paths.record(names, theta, flat)
        self._paths.trace(rows, names, np.exp(theta))
        self._events.expect(strongest_first(refit.seasons), float(self._engine.filter.clocks[0, NOW_TIME]))

    def _refit_due(self) -> int:
        status = self._engine.status[0]
        if status["known_prior"] and not status["movable"] and self._schedule.regular > 1:
            return _NEVER  # nothing could change, and the filter is exact as it is
        return max(self._schedule.due(status["change_point"] >= 0), self._schedule.resume)

    def _predict(self, X: Array, t: Array) -> Array:
        nothing = np.full(len(t), nan)
        return self._learn(X, nothing, t, nothing, learning=False)

    def _featured(self, X: Array, t: Array) -> Array:
        return along_path(self._engine.history, X, t)

    def _learn(self, X: Array, y: Array, t: Array, noise: Array, learning: bool = True) -> Array:
        out, done = np.empty(len(t), RESULT), 0
        while done < len(t):
            done, due = loop.run_rows(self._pinned, X, y, t, noise, learning, out, done, min(done + _CHUNK, len(t)))
            if due:
                self._work()
        return out

    @cached_property
    def _run_row(self) -> Any:
        """The compiled entry itself, as Numba's dispatch costs a fifth of a prediction."""
        return loop.run_row.specialized(self._pinned, np.empty(0), nan, nan, nan, False)

    def _predict_row(self, x: Array, t: float) -> Prediction:
        mean, std, latent_std, dof, _, _, _, _, _, _, _ = self._run_row(self._pinned, x, nan, t, nan, False)
        return Prediction(mean, std, latent_std, dof)

    def _learn_row(self, x: Array, y: float, t: float, noise: float, stepped: list[Any]) -> Prediction:
        # The call and the append both happen in C, so no signal handler can come between them.
        stepped += starmap(self._run_row, ((self._pinned, x, y, t, noise, True),))
        mean, std, latent_std, dof, z, alarm, shift, taken, held, bad, due = stepped[0]
        if due:
            with Uninterrupted():
                self._work()
        named = self._named(bad) if bad else ""
        return Prediction(mean, std, latent_std, dof, z, alarm, shift, taken, held, False, named)

    def _catch_up(self) -> None:
        self._work()

    def _past(self) -> Past:
        assert self._inputs is not None
        recipe = self._recipe
        rows = replace(self._refit.memory, first=0).rows(int(self._engine.status["rows"][0]))
        seasons = [season.period for season in self._refit.seasons]
        is_own = recipe.adaptive and recipe.kernel is None and recipe.time_kernel is None
        function = self._function if self._inputs.count else None
        return Past(rows, recipe.periods or seasons, recipe.periods is None, is_own, function)

    def _recent_errors(self) -> tuple[Array, Array]:
        assert self._inputs is not None
        z, stop = recent_rows(self._scorecard)[0, -RING // 4 :], int(self._engine.status["rows"][0])
        X = self._engine.ring[np.arange(stop - len(z), stop) % RING, INPUTS : INPUTS + self._inputs.count]
        whole = ~np.isnan(X).any(axis=1)
        return X[whole], z[whole]

    def _covariance(self, X: Array, t: Array) -> Array:
        return joint_covariance(self._engine, total(self._terms), X, t)
