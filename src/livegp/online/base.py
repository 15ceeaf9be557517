"""The interface of a streaming model. Engines see only checked floats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from math import nan
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import check_choice, noise_variances, one_number, vector, whole
from livegp.core.health import Health
from livegp.core.prediction import Prediction, as_prediction
from livegp.online.clock import Clock
from livegp.online.features.columns import Inputs
from livegp.online.scores import Scores, new_monitor, recent_rows, running_scores
from livegp.online.signs import pace_sign, path_sign, row_signs
from livegp.online.trends import Pace, Paths
from livegp.storage import Saveable

MOST_STEPS = 1_000_000
MOST_CROSSING_STEPS = 5_000
_PATHS = 4_000


class StreamingModel(Saveable, ABC):
    """Learns one row at a time, in constant time and memory. A call that refuses its input changes nothing."""

    _LONG_CALL: ClassVar[int]  # rows that take long enough to be interrupted, and to pay for a copy of the state

    def __init__(self, random_state: int) -> None:
        self.random_state = random_state
        self._inputs: Inputs | None = None
        self._clock = Clock()
        self._monitor, self._paths, self._pace = new_monitor(), Paths(), Pace()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_pace"}

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _pace=Pace())

    @abstractmethod
    def _start(self, inputs: Inputs, dated: bool) -> None:
        """Allocate the state, before the first row. Raise, if at all, before changing anything."""

    @abstractmethod
    def _predict(self, X: Array, t: Array) -> Array:
        """Return ``(4, n)``: mean, std, latent std and degrees of freedom. `X` may hold NaN."""

    @abstractmethod
    def _learn(self, X: Array, y: Array, t: Array, noise: Array) -> Array:
        """Return ``(7, n)``: as `_predict` before each row, then z, alarm and shift. `noise` is a variance, or NaN."""

    @abstractmethod
    def _covariance(self, X: Array, t: Array) -> Array:
        """Return the joint covariance of new observations at rising future times. Only its correlations are used."""

    def _predict_row(self, x: Array, t: float) -> Prediction:
        """Predict one row. Engines override this and `_learn_row` to skip the arrays."""
        return Prediction(*self._predict(x[None], np.array([t]))[:, 0].tolist())

    def _learn_row(self, x: Array, y: float, t: float, noise: float) -> Prediction:
        mean, std, latent_std, dof, z, alarm, shift = self._learn(
            x[None], np.array([y]), np.array([t]), np.array([noise])
        )[:, 0].tolist()
        return Prediction(mean, std, latent_std, dof, z, bool(alarm), bool(shift))

    def _begin(self, inputs: Inputs, dated: bool) -> None:
        self._start(inputs, dated)
        self._inputs, self._clock.dated = inputs, dated

    def _started(self, inputs: Inputs, dated: bool) -> "StreamingModel":
        """Return this model or, before its first row, a started copy, so that predicting settles nothing."""
        if self._inputs is not None:
            return self
        copy = object.__new__(type(self))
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
        time, dated = self._clock.read_one(t)
        if self._inputs is not None:
            return self._predict_row(self._inputs.row(x), time)
        inputs = Inputs.of_row(x)
        return self._started(inputs, dated)._predict_row(inputs.row(x), time)

    def predict_many(self, X: Any = None, t: Any = None) -> Prediction:
        """Predict many rows, as `predict_one` would each: without `t`, all are for the next row's time."""
        model, table, times = self._query(X, t)
        return Prediction(*model._predict(table, times))

    def _query(self, X: Any, t: Any) -> tuple[Any, Array, Array]:
        """Return a started model, and the checked rows and times to predict."""
        inputs = self._inputs or Inputs.of_table(X)
        table = inputs.table(X, len(t) if np.ndim(t) else None)
        if np.ndim(t):
            times, dated = self._clock.read(t, len(table))
        else:
            time, dated = self._clock.read_one(t)
            times = np.full(len(table), time)
        return self._started(inputs, dated), table, times

    def learn_one(self, x: Any, y: Any, t: Any = None, noise_std: Any = None) -> Prediction:
        """Learn one row, and return the prediction made before it, with `z`, `alarm` and `shift`.

        Parameters
        ----------
        x, t
            As in `predict_one`. For a late label, pass the `t` that it belongs to.
        y
            The reading. NaN is "no reading": time passes and nothing is learned.
        noise_std
            This reading's known error, used in place of the learned noise.
        """
        inputs, clock = self._inputs or Inputs.of_row(x), self._clock
        row = inputs.row(x)
        target = one_number(y, "y")
        noise = nan if noise_std is None else noise_variances(noise_std, 1).item()
        time, dated = clock.read_one(t)
        if self._inputs is None:
            self._begin(inputs, dated)
        began = perf_counter()
        prediction = self._learn_row(row, target, time, noise)
        self._pace.add(1, perf_counter() - began)
        clock.advance_one(time, t is not None)
        return prediction

    def learn_many(self, X: Any, y: Any, t: Any = None, noise_std: Any = None) -> Prediction:
        """Learn rows in order, with exactly the results of a loop of `learn_one`, as arrays."""
        return self._learn_with(self._learn, X, y, t, noise_std)

    def _learn_with(self, learn: Any, X: Any, y: Any, t: Any, noise_std: Any) -> Prediction:
        """Check many rows and pass them to `learn`, a function like `_learn`."""
        inputs, targets = self._inputs or Inputs.of_table(X), vector(y, "y")
        table, noise = inputs.table(X, len(targets)), noise_variances(noise_std, len(targets))
        times, dated = self._clock.read(t, len(targets))
        results = np.empty((7, 0))
        if len(targets):
            with self._all_or_nothing() if len(targets) >= self._LONG_CALL else nullcontext():
                if self._inputs is None:
                    self._begin(inputs, dated)
                began = perf_counter()
                results = learn(table, targets, times, noise)
                self._pace.add(len(targets), perf_counter() - began)
                self._clock.advance(times, t is not None)
        return as_prediction(results)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Put the model back as it was if the work is interrupted."""
        before = deepcopy(self.__getstate__())
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self._restore(before)
            raise

    def scores(self) -> Scores:
        """Return RMSE, NLPD, CRPS and coverage over all readings so far, each predicted before it was learned."""
        return running_scores(self._monitor)

    def health(self) -> Health:
        """Return the signs of the model's health over its latest 2,048 readings, each with a verdict and advice."""
        rows = Health(row_signs(recent_rows(self._monitor)))
        return Health([*rows, path_sign(self._paths, rows["spread_over_error"].ok), pace_sign(self._pace)])

    def _future(self, steps: int, X: Any, most: int) -> tuple["StreamingModel", Array, Array]:
        steps = whole("steps", steps, 1, most)
        inputs = self._inputs or Inputs.of_table(X)
        table = np.full((steps, inputs.count), nan) if X is None else inputs.table(X, steps)
        return self._started(inputs, False), table, self._clock.upcoming(steps)

    def forecast(self, steps: int, X: Any = None) -> Prediction:
        """Predict the next `steps` usual intervals. Future inputs `X` that are left out count as missing."""
        model, table, times = self._future(steps, X, MOST_STEPS)
        mean, std, latent_std, dof = model._predict(table, times)
        return Prediction(mean, std, latent_std, dof, time=self._clock.show(times))

    def crossing_probability(self, threshold: float, steps: int, X: Any = None, direction: str = "above") -> Array:
        """Return, for each of the next `steps`, the probability that a reading has passed `threshold` by then.

        It counts 4,000 seeded sample paths, so it allows for correlation between steps and is good to about 0.01.
        `direction` is ``"above"`` or ``"below"``.
        """
        from scipy.special import ndtri

        from livegp.numerics.linalg import Factor

        check_choice("direction", direction, ("above", "below"))
        if np.isnan(threshold := one_number(threshold, "threshold")):
            raise ValueError("threshold is NaN. Give the level to watch, in the target's units.")
        model, table, times = self._future(steps, X, MOST_CROSSING_STEPS)
        below = Prediction(*model._predict(table, times)).cdf(threshold)
        beyond = below if direction == "below" else 1 - below
        # A Gaussian copula: the forecast's own distribution at each step, joined by the filter's correlations.
        K = model._covariance(table, times)  # a small difference of large matrices, so jitter by its whole size
        L = Factor.of(K, np.full(len(K), 11 * np.abs(K).sum(axis=1).max())).L
        paths = np.random.default_rng(self.random_state).standard_normal((_PATHS, len(K))) @ L.T
        crossed = np.logical_or.accumulate(paths < ndtri(beyond) * np.linalg.norm(L, axis=1), axis=1)
        return np.maximum(crossed.mean(axis=0), np.maximum.accumulate(beyond))
