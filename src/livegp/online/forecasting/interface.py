"""The questions about the future that every streaming model answers."""

from abc import ABC, abstractmethod
from math import nan
from typing import Any, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import check_choice, one_number, whole
from livegp.core.prediction import Prediction
from livegp.online.clock import Clock
from livegp.online.features.columns import Inputs
from livegp.online.features.texts import inputs_of
from livegp.online.locking import Locked

MOST_STEPS = 1_000_000  # of a forecast: some seconds of work
MOST_CROSSING_STEPS = 5_000  # their joint covariance takes 200 MB
_PATHS = 4_000  # sampled for a crossing probability, whose standard error is then under 0.008
_JITTER = 11  # times the covariance's norm: the size by which its factor measures rounding


class Forecasting(Locked, ABC):
    """The forecasting half of `StreamingModel`. It reads the model, and changes nothing."""

    random_state: int
    _inputs: Inputs | None
    _clock: Clock

    @abstractmethod
    def _started(self, inputs: Inputs, dated: bool) -> Self: ...

    @abstractmethod
    def _featured(self, X: Array, t: Array) -> Array: ...

    @abstractmethod
    def _predicted(self, features: Array, t: Array) -> Prediction: ...

    @abstractmethod
    def _covariance(self, X: Array, t: Array) -> Array:
        """Return the joint covariance of new observations at rising future times. Only its correlations are used."""

    def _future(self, steps: int, X: Any, most: int) -> tuple[Self, Array, Array]:
        steps = whole("steps", steps, 1, most)
        inputs = self._inputs or inputs_of(X, False)
        table = np.full((steps, inputs.count), nan) if X is None else inputs.table(X, steps)
        if self._clock.doubted is not None:
            self._clock.warn_of(self._clock.doubted, True)
        model, times = self._started(inputs, False), self._clock.upcoming(steps)
        return model, model._featured(table, times), times

    def forecast(self, steps: int, X: Any = None) -> Prediction:
        """Predict the next `steps` usual intervals. Future inputs `X` that are left out count as missing."""
        model, table, times = self._future(steps, X, MOST_STEPS)
        prediction = model._predicted(table, times)
        prediction.time = self._clock.show(times)
        return prediction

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
        below = model._predicted(table, times).cdf(threshold)
        beyond = below if direction == "below" else 1 - below
        # A Gaussian copula: the forecast's own distribution at each step, joined by the filter's correlations.
        K = model._covariance(table, times)  # a small difference of large matrices, so jitter by its whole size
        L = Factor.of(K, np.full(len(K), _JITTER * np.abs(K).sum(axis=1).max())).L
        paths = np.random.default_rng(self.random_state).standard_normal((_PATHS, len(K))) @ L.T
        crossed = np.logical_or.accumulate(paths < ndtri(beyond) * np.linalg.norm(L, axis=1), axis=1)
        return np.maximum(crossed.mean(axis=0), np.maximum.accumulate(beyond))
