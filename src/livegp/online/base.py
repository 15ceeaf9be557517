"""The interface of a streaming model. Engines see only checked floats."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from math import isnan, nan
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np

from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import noise_variances, one_number, vector
from livegp.core.health import Health
from livegp.core.interrupts import Uninterrupted
from livegp.core.prediction import MOMENTS, RESULT, Prediction
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.options import read_likelihood
from livegp.online.clipping import new_clipping, rescore
from livegp.online.clock import Clock
from livegp.online.events.log import EventLog
from livegp.online.events.record import Event, Update
from livegp.online.features.columns import Inputs
from livegp.online.features.condition import NO_INPUTS, all_in_words, in_words
from livegp.online.features.texts import inputs_of
from livegp.online.forecasting.interface import Forecasting
from livegp.online.reasons import Explaining
from livegp.online.scores import Scores, new_scorecard, recent_rows, running_scores
from livegp.online.signs import pace_sign, path_sign, row_signs, sensor_sign, structure_sign
from livegp.online.trends import Pace, Paths

_UNMATCHED = (
    "A label was not learned, as no inputs were given near its time. "
    "Check that both clocks are in the same zone, or give the label with its inputs."
)


class StreamingModel(Forecasting, Explaining):
    """Learns one row at a time, in constant time and memory. A call learns all of its rows or none.

    A row passes from the user's columns to the engine, and its reading through the likelihood, if there is one.
    """

    _KEEPS_HISTORY: ClassVar[bool] = False  # of the inputs, in which a label finds its own
    _LONG_CALL: ClassVar[int]  # rows that pay for a copy of the state, and are too many for Ctrl-C to wait for
    _clipping: Array | None = None  # until a prediction has come near a bound

    def __init__(self, random_state: int, likelihood: Any = None) -> None:
        self.random_state = random_state
        self._likelihood = read_likelihood(likelihood)
        self._inputs: Inputs | None = None
        self._clock, self._events = Clock(), EventLog()
        self._scorecard, self._paths, self._pace = new_scorecard(), Paths(), Pace()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_pace"}

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _pace=Pace())

    @abstractmethod
    def _start(self, inputs: Inputs, dated: bool) -> None:
        """Allocate the state, before the first row. Raise, if at all, before changing anything."""

    @abstractmethod
    def _predict(self, X: Array, t: Array) -> Array:
        """Return a `RESULT` for each row, of which only the `MOMENTS` are read. `X` may hold NaN."""

    @abstractmethod
    def _learn(self, X: Array, y: Array, t: Array, noise: Array) -> Array:
        """Predict and then learn each row, and return its `RESULT`. `noise` is a variance, or NaN."""

    @abstractmethod
    def _recent_errors(self) -> tuple[Array, Array]:
        """Return the inputs and standardised errors of the latest few hundred rows that had all their inputs."""

    def _predict_row(self, x: Array, t: float) -> Prediction:
        """Predict one row. An engine may override this and `_learn_row` to skip the arrays."""
        return Prediction(*self._predict(x[None], np.array([t])).item()[: len(MOMENTS)])

    def _learn_row(self, x: Array, y: float, t: float, noise: float, stepped: list[Any]) -> Prediction:
        """Learn one row, and append to `stepped` in the same instant. An interrupt may leave `_catch_up` to be done."""
        with Uninterrupted():
            stepped.append(self._learn(x[None], np.array([y]), np.array([t]), np.array([noise])).item())
        return self._one(stepped[0])

    def _one(self, result: tuple) -> Prediction:
        """Return a `RESULT`, as a tuple, as the prediction of one row."""
        prediction = Prediction(*result)
        prediction.bad_inputs = self._named(prediction.bad_inputs)
        return prediction

    def _catch_up(self) -> None:
        """Do whatever work is still due before the next row."""

    def _against_text(self) -> str:
        """Return why this model takes no text as an input, with the remedy; or nothing, if it does."""
        return f"{type(self).__name__} takes only numbers as inputs. Use StreamGP, or encode the text."

    def _check_inputs(self, inputs: Inputs) -> None:
        if inputs.texts and (reason := self._against_text()):
            raise ValueError(f"Input {inputs.keys[inputs.texts[0]]!r} is text. {reason}")

    def text_inputs(self) -> list[Any] | None:
        """Return the inputs that are text; None before the first row of a model that could take any as text."""
        if self._inputs is None:
            return [] if self._against_text() else None
        return [self._inputs.keys[j] for j in self._inputs.texts]

    def column_names(self) -> list[str]:
        """Return the input behind each entry of a hyperparameter that has one per input, and then per derived one."""
        return list(self._inputs.column_names) if self._inputs else []

    def _widen(self) -> None:
        """Take on the columns that have just been added to the inputs, as zeros in all earlier rows."""

    def _begin(self, inputs: Inputs, dated: bool) -> None:
        self._check_inputs(inputs)
        self._start(inputs, dated)
        self._inputs, self._clock.dated = inputs, dated
        self._events = EventLog(inputs.count > 0, dated)

    def _featured(self, X: Array, t: Array) -> Array:
        """Return the engine's columns for future rows that follow one another."""
        return X

    def _named(self, codes: Any) -> Any:
        """Return the code of a row's bad inputs, or an array of codes, as text."""
        assert self._inputs is not None
        one = isinstance(codes, int)
        if codes == NO_INPUTS if one else NO_INPUTS in codes:
            warnings.warn(_UNMATCHED, stacklevel=2)
        return (in_words if one else all_in_words)(codes, self._inputs.column_names)

    def _observed(self, latent: Prediction) -> Prediction:
        """Return an engine's prediction in the target's units and shape."""
        return latent if self._likelihood is None else self._likelihood.to_observed(latent)

    def _started(self, inputs: Inputs, dated: bool) -> Self:
        """Return this model or, before its first row, a started copy, so that predicting settles nothing."""
        if self._inputs is not None:
            return self
        copy = self.__new__(type(self))
        copy.__dict__.update(self.__dict__, _clock=Clock())
        copy._begin(inputs, dated)
        return copy

    def predict_one(self, x: Any = None, t: Any = None) -> Prediction:
        """Predict one row, without changing the model.

        Parameters
        ----------
        x
            A dict, list, array or one-row frame; None if time is the only input. NaN widens the band.
        t
            A number or datetime. None is one usual interval after the latest row.
        """
        with self._lock:
            time, dated = self._clock.read_one(t)
            inputs = self._inputs or inputs_of(x, True)
            row, model = inputs.row(x), self if self._inputs else self._started(inputs, dated)
            latent = model._predict_row(row, time)
        return latent if self._likelihood is None else self._likelihood.to_observed(latent)

    def predict_many(self, X: Any = None, t: Any = None) -> Prediction:
        """Predict many rows, as `predict_one` would each: without `t`, all are for the next row's time.

        Given a time for each row, those after the latest row are predicted as `forecast` would.
        """
        model, table, times = self._query(X, t)
        if np.ndim(t):
            return model._foreseen(table, times)
        return model._observed(Prediction.of(model._predict(table, times), MOMENTS))

    def _query(self, X: Any, t: Any) -> tuple[Any, Array, Array]:
        """Return a started model, and the inputs and times to predict."""
        inputs = self._inputs or inputs_of(X, False)
        table = inputs.table(X, len(t) if np.ndim(t) else None)
        if np.ndim(t):
            times, dated = self._clock.read(t, len(table))
        else:
            time, dated = self._clock.read_one(t)
            times = np.full(len(table), time)
        return self._started(inputs, dated), table, times

    def learn_one(self, x: Any, y: Any, t: Any = None, noise_std: Any = None) -> Prediction:
        """Learn one row, and return the prediction made before it, with `z`, `alarm`, `event` and the like.

        Parameters
        ----------
        x, t
            As in `predict_one`. For a late label, pass the time of its sample. `x` may then be None: the inputs are
            those of the nearest row that was learned.
        y
            The reading. NaN is "no reading": the row is predicted, and its inputs are kept for later labels.
        noise_std
            This reading's known error, used in place of the learned noise.
        """
        with self._lock:
            inputs, clock, given = self._inputs or inputs_of(x, True), self._clock, t is not None
            if inputs.texts and x is not None and inputs.stages(x, True):
                return self._learn_new_label(x, y, t, noise_std)
            row = self._unknown_inputs(1, given)[0] if x is None and inputs.count else inputs.row(x)
            target = y if type(y) is float and abs(y) <= LARGEST else one_number(y, "y")
            noise = nan if noise_std is None else noise_variances(noise_std, 1).item()
            time, dated = clock.read_one(t)
            blank = given and inputs.count and isnan(row[0]) and isnan(row[-1])
            if self._inputs is None or blank or (given and clock.stray(time) is not None):
                rows = row[None], *np.array([[target], [time], [noise]])
                before = self._likelihood
                latent = self._one(self._learn_rows(self._learn, inputs, dated, given, *rows)[0].item())
                if before is None:
                    return latent
                during = before.through(target, time, inputs.count)[0]
                return self._published(during, latent, during.to_latent(target, noise)[0])
            likelihood = after = self._likelihood
            if likelihood is not None:
                likelihood, after = likelihood.through(target, time, inputs.count)
                target, noise = likelihood.to_latent(target, noise)
            # Holding signals off would add half to a row's cost, so an interrupted row is finished afterwards.
            stepped: list[Any] = []
            began = perf_counter()
            try:
                latent = self._learn_row(row, target, time, noise, stepped)
                clock.advance_one(time, given)
                self._likelihood = after
                latent.event = self._events.add_row(target, time, stepped, self._likelihood)
            except BaseException:
                if stepped:
                    with Uninterrupted():
                        clock.advance_one(time, given)
                        self._likelihood = after
                        self._catch_up()
                        self._events.add_row(target, time, stepped, self._likelihood)
                raise
            self._pace.add_row(perf_counter() - began)
            return latent if likelihood is None else self._published(likelihood, latent, target)

    def _published(self, likelihood: Likelihood, latent: Prediction, y: Any) -> Prediction:
        """Return the prediction of readings just learned in the target's shape, and score it as such."""
        observed = likelihood.to_observed(latent)
        if observed is not latent and likelihood.clips:
            if self._clipping is None:
                self._clipping = new_clipping()
            rescore(self._clipping, self._scorecard, y, likelihood.offset, latent, observed)
        return observed

    def _unknown_inputs(self, rows: int, timed: bool) -> Array:
        """Return the inputs of labels that are given without any, for the history to fill in."""
        assert self._inputs is not None
        if not (timed and self._KEEPS_HISTORY):
            remedy = "Give the time of its sample" if self._KEEPS_HISTORY else "Give those too, or use StreamGP"
            raise ValueError(f"This model has {self._inputs.count} inputs, but a reading came with none. {remedy}.")
        return np.full((rows, self._inputs.count), nan)

    def _learn_new_label(self, x: Any, y: Any, t: Any, noise_std: Any) -> Prediction:
        """Learn one row whose text is new, as a table of one row."""
        X = (
            x
            if hasattr(x, "columns")
            else [dict(x.items())]
            if hasattr(x, "items")
            else np.asarray(x, object).reshape(1, -1)
        )
        return self.learn_many(X, [one_number(y, "y")], None if t is None else [t], noise_std)[0]

    def learn_many(self, X: Any, y: Any, t: Any = None, noise_std: Any = None) -> Prediction:
        """Learn rows in order, with exactly the results of a loop of `learn_one`, as arrays."""
        return self._learn_with(self._learn, X, y, t, noise_std)

    def _learn_with(self, learn: Any, X: Any, y: Any, t: Any, noise_std: Any) -> Prediction:
        """Check many rows and pass them to `learn`, a function like `_learn`."""
        inputs, targets = self._inputs or inputs_of(X, False), vector(y, "y")
        alone = X is None and inputs.count
        stages = [] if X is None else inputs.stages(X, False)
        last = stages[-1][1] if stages else inputs
        table = self._unknown_inputs(len(targets), t is not None) if alone else last.table(X, len(targets))
        if stages:
            self._check_inputs(last)
            learn = partial(self._learn_in_stages, learn, stages)
        noise = noise_variances(noise_std, len(targets))
        times, dated = self._clock.read(t, len(targets))
        if not len(targets):
            return self._observed(Prediction.of(np.empty(0, RESULT)))
        results, likelihood = self._learn_rows(learn, inputs, dated, t is not None, table, targets, times, noise)
        latent = Prediction.of(results)
        latent.bad_inputs = self._named(latent.bad_inputs)
        return (
            latent
            if likelihood is None
            else self._published(likelihood, latent, likelihood.to_latent(targets, noise)[0])
        )

    def _learn_in_stages(self, learn: Any, stages: list[tuple[int, Inputs]], X: Array, *rest: Array) -> Array:
        """Pass rows to `learn`, and take on other inputs at the row of each stage. `X` has the last one's columns."""
        results, begin = [], 0
        for end, inputs in [*stages, (len(X), None)]:
            assert self._inputs is not None
            table = np.ascontiguousarray(X[begin:end, : self._inputs.count])
            results.append(learn(table, *(values[begin:end] for values in rest)))
            if inputs is not None:
                before, self._inputs, begin = self._inputs, inputs, end
                if inputs.count > before.count:
                    self._widen()
        return np.concatenate(results, dtype=RESULT)

    def _learn_rows(
        self, learn: Any, inputs: Inputs, dated: bool, given: bool, X: Array, y: Array, t: Array, noise: Array
    ) -> tuple[Array, Likelihood | None]:
        """Learn checked rows, all or none, and return their results and likelihood. `given` is whether times were."""
        likelihood = after = self._likelihood
        if likelihood is not None:
            likelihood, after = likelihood.through(y, t, inputs.count)
            y, noise = likelihood.to_latent(y, noise)
        clock, doubted = replace(self._clock, dated=dated, gaps=list(self._clock.gaps)), []
        timed = self._on_clock(X, y, t) if given and inputs.count else np.arange(len(t))
        for index, stray in (clock.advance(t[timed], given) if len(timed) else {}).items():
            clock.warn_of(stray, is_doubted := stray == t[timed[index]])
            doubted += [timed[index]] if is_doubted else []
        readings, times = (y.copy(), t.copy()) if doubted else (y, t)
        if doubted:  # the filter would go there, and forget the present on the way
            readings[doubted] = times[doubted] = nan
        # The first call may compile, and there is little to copy yet.
        with self._undone_if_stopped() if len(y) >= self._LONG_CALL or self._inputs is None else Uninterrupted():
            if self._inputs is None:
                self._begin(inputs, dated)
            began = perf_counter()
            results = learn(X, readings, t, noise)
            self._events.add_rows(readings, times, results, self._likelihood)
            self._pace.add(len(y), perf_counter() - began)
            self._clock, self._likelihood = clock, after
        return results, likelihood

    def _awaits_labels(self) -> bool:
        """Whether the latest row of inputs came without its label."""
        return False

    def _on_clock(self, X: Array, y: Array, t: Array) -> Array:
        """Return the rows whose times are the stream's: all but labels that come on their own, by another clock."""
        rows, blank, labelled = np.arange(len(t)), np.isnan(X).all(axis=1), ~np.isnan(y)
        if not (blank & labelled).any():
            return rows
        awaited = np.append(~labelled, self._inputs is not None and self._awaits_labels())
        alone = blank & labelled & awaited[np.maximum.accumulate(np.where(blank, -1, rows))]
        start = -np.inf if self._clock.latest is None else self._clock.latest
        late = t <= np.maximum.accumulate(np.append(start, np.where(alone, -np.inf, t)))[:-1]
        return rows[~(alone | (blank & labelled & late))]

    @contextmanager
    def _undone_if_stopped(self) -> Iterator[None]:
        """Put the model back as it was if the work is interrupted."""
        before = deepcopy(self.__getstate__())
        try:
            yield
        except BaseException:
            with Uninterrupted():
                self.__dict__.clear()
                self._restore(before)
            raise

    def events(self) -> list[Event]:
        """Return the latest 100 episodes that were new for this stream, by their start. One that lasts has no end."""
        return self._events.events(self._likelihood)

    def event_updates(self) -> list[Update]:
        """Return the episodes that began, ended or changed their kind in the latest `learn_many`, however many."""
        return self._events.updates

    def scores(self) -> Scores:
        """Return RMSE, NLPD, CRPS and coverage over all readings so far, each predicted before it was learned."""
        return running_scores(self._scorecard, self._clipping)

    @property
    def scores_logarithms(self) -> bool:
        """Whether `scores` are those of log y, as with ``likelihood="log"``."""
        return self._likelihood is not None and not self._likelihood.is_linear

    def gains(self) -> Array:
        """Return the gain at the latest 2,048 readings: the share of its error by which the prediction moved."""
        return recent_rows(self._scorecard)[2]

    def hyperparameter_paths(self) -> dict[str, Array]:
        """Return each hyperparameter's history, as rows of: rows learned, 5% quantile, median, 95% quantile."""
        return self._paths.by_name()

    def health(self) -> Health:
        """Return the signs of the model's health over its latest 2,048 readings, each with a verdict and advice."""
        rows = Health(row_signs(recent_rows(self._scorecard)))
        sensor = sensor_sign(self.events(), int(self._scorecard["rows"][0]))
        structure = structure_sign(*self._recent_errors() if self._inputs and self._inputs.count else np.empty((2, 0)))
        paths = path_sign(self._paths, rows["spread_over_error"].ok)
        return Health([sensor, *rows, structure, paths, pace_sign(self._pace)])
