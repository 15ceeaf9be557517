"""The questions about the future that every streaming model answers."""

from abc import ABC, abstractmethod
from dataclasses import replace
from math import nan
from typing import Any, NamedTuple, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import check_choice, one_number, whole
from livegp.core.prediction import MOMENTS, Prediction
from livegp.core.quantiles import Tabulated, tabulated
from livegp.likelihoods.base import Likelihood
from livegp.online.clock import Clock
from livegp.online.features.columns import Inputs
from livegp.online.features.texts import inputs_of
from livegp.online.forecasting import paths
from livegp.online.forecasting.outlook import ForecastOptions, Outlook, Past
from livegp.online.locking import Locked

MOST_STEPS = 1_000_000  # of a forecast: some seconds of work
MOST_PATH_STEPS, MOST_DRAWS = 5_000, 50_000_000  # the steps' joint covariance takes 200 MB, and the draws 400 MB
_MOST_REFINED = 100_000  # rows whose quantiles are tabulated, in 26 MB; later ones are the filter's own
_AGES, _FEWEST_STEPS = 3, 200  # how far `time_to` looks, in the stream's own age and at least
_DIRECTIONS = "above", "below"
_LOWEST_LEVEL = 1e-16


class _Future(NamedTuple):
    """Rows to come: a started model and its outlook, then the rows' steps, features and times."""

    model: Any
    outlook: Outlook
    steps: Array
    features: Array
    times: Array


class Forecasting(Locked, ABC):
    """The forecasting half of `StreamingModel`. Its questions change nothing."""

    random_state: int
    _inputs: Inputs | None
    _clock: Clock
    _likelihood: Likelihood | None
    _forecast_options = ForecastOptions()

    @abstractmethod
    def _started(self, inputs: Inputs, dated: bool) -> Self: ...

    @abstractmethod
    def _featured(self, X: Array, t: Array) -> Array: ...

    @abstractmethod
    def _predict(self, X: Array, t: Array) -> Array: ...

    @abstractmethod
    def _observed(self, latent: Prediction) -> Prediction: ...

    @abstractmethod
    def _covariance(self, X: Array, t: Array) -> Array:
        """Return the joint covariance of new observations at rising future times. Only its correlations are used."""

    def _past(self) -> Past | None:
        """Return what the engine remembers, or None if its own predictions are to stand as they are."""
        return None

    def use_calendar(self, holidays: Any = None, time_zone: str | None = None) -> None:
        """Give forecasts these holidays or this time zone from now on. The arguments are those of `StreamGP`."""
        before = self._forecast_options
        given = ForecastOptions.read(before.infers_shape, holidays, time_zone)
        if holidays is not None and (self._clock.dated is False or type(self)._past is Forecasting._past):
            raise ValueError("holidays need a StreamGP whose times are dates. Leave them out.")
        kept = before.holidays if holidays is None else given.holidays
        self._forecast_options = replace(given, holidays=kept, time_zone=given.time_zone or before.time_zone)

    def recent_readings(self) -> tuple[Any, Array]:
        """Return the times and values of the latest 2,048 readings, which a forecast goes by. `EnKFGP` has none."""
        t, y = self._outlook().readings
        y = y if self._likelihood is None else self._likelihood.as_read(y, t)
        return self._clock.show(t[~np.isnan(y)]), y[~np.isnan(y)]

    def _outlook(self) -> Outlook:
        past = None if self._clock.latest is None else self._past()
        return Outlook(past, self._clock, self._likelihood, self._forecast_options, self.random_state)

    def _foreseen(self, features: Array, t: Array, outlook: Outlook | None = None) -> Prediction:
        """Predict rows at any times. Those after the latest row are forecast from all that the past shows."""
        latent = Prediction.of(self._predict(features, t), MOMENTS)
        order = np.argsort(t, kind="stable")
        first = int(np.searchsorted(t[order], np.inf if self._clock.latest is None else self._clock.latest, "right"))
        rows = order[first : first + _MOST_REFINED]
        if not len(rows):
            return self._observed(latent)
        is_all = len(rows) == len(t) and bool((rows[1:] > rows[:-1]).all())
        if (
            refined := (outlook or self._outlook()).refined(latent if is_all else latent[rows], features[rows], t[rows])
        ) is None:
            return self._observed(latent)
        if is_all:
            return refined
        if len(rest := np.append(order[:first], order[first + _MOST_REFINED :])):
            refined = Prediction.join([refined, self._observed(latent[rest])])
        return refined[np.argsort(np.append(rows, rest))]

    def _future(self, steps: Any, X: Any, most: int, until: Any = None, thinned: bool = False) -> _Future:
        """Check a question about so many `steps`, or about the times that `steps` holds."""
        outlook, clock = self._outlook(), self._clock
        if steps is None and until is None and X is not None:
            steps = len((self._inputs or inputs_of(X, False)).table(X, None))
        if (steps is None) == (until is None):
            raise ValueError("Give either steps or until, the last time to forecast.")
        if until is not None:
            steps = 0 if clock.latest is None else outlook.steps_until(clock.read_one(until)[0])
            if not 1 <= steps <= most:
                latest = (
                    "" if clock.latest is None else f" That row's time is {clock.show(np.array([clock.latest]))[0]}."
                )
                raise ValueError(
                    f"until must lie 1 to {most:,} steps after the latest row, and not {steps:,}."
                    + latest.replace(".000000", "")
                )
        count, dated = whole("steps", len(steps) if np.ndim(steps) else steps, 1, most), False
        every = np.arange(1, count + 1)
        if np.ndim(steps):
            times, dated = clock.read(steps, count)
            if (np.diff(times, prepend=-np.inf if clock.latest is None else clock.latest) <= 0).any():
                raise ValueError(
                    "The times to forecast must rise, and lie after the latest row. Sort them, or drop some."
                )
        else:
            times = outlook.times(every)
        if clock.doubted is not None:
            clock.warn_of(clock.doubted, True)
        inputs, ahead = self._inputs or inputs_of(X, False), paths.thinned(count) if thinned else every
        model, chosen = self._started(inputs, dated), times[ahead - 1]
        if X is None:
            return _Future(
                model, outlook, ahead, model._featured(np.full((len(ahead), inputs.count), nan), chosen), chosen
            )
        return _Future(model, outlook, ahead, model._featured(inputs.table(X, count), times)[ahead - 1], chosen)

    def forecast(self, steps: Any = None, X: Any = None, *, until: Any = None) -> Prediction:
        """Predict the next `steps` of the stream's calendar, or all of them up to the time `until`.

        Here and in the methods below, `steps` may be the future times themselves. Future inputs `X` that are left out
        count as missing; those that are given say how many steps there are.
        """
        future = self._future(steps, X, MOST_STEPS, until)
        prediction = future.model._foreseen(future.features, future.times, future.outlook)
        prediction.time = future.model._clock.show(future.times)
        return prediction

    def _joint(self, future: _Future, count: int) -> tuple[Prediction, Array]:
        """Return the forecast, and so many paths of normal scores."""
        model, outlook, _, features, times = future
        prediction = model._foreseen(features, times, outlook)
        K = outlook.covariance(model._covariance(features, times), times)
        return prediction, paths.normal_scores(K, count, self.random_state)

    def sample_paths(self, steps: Any, X: Any = None, count: int = 1000) -> Array:
        """Return ``(count, steps)`` seeded draws of the next readings, each step distributed as `forecast` says."""
        from scipy.special import ndtr

        future = self._future(steps, X, MOST_PATH_STEPS)
        prediction, scores = self._joint(future, whole("count", count, 1, MOST_DRAWS // len(future.steps)))
        draws = prediction.quantile(np.clip(ndtr(scores), _LOWEST_LEVEL, 1 - _LOWEST_LEVEL))
        return future.outlook.rising(draws, future.times)

    def forecast_total(self, steps: Any, X: Any = None) -> Prediction:
        """Predict the sum of the next `steps` readings. Its band allows for errors that last from step to step."""
        totals, each = self.sample_paths(steps, X, paths.PATHS).sum(axis=1), self.forecast(steps, X)
        low, high = (each.quantile(level).sum() for level in (_LOWEST_LEVEL, 1 - _LOWEST_LEVEL))
        table = Tabulated(tabulated(totals[:, None])[0], low, high, bool((totals == np.rint(totals)).all()))
        return table.replacing(Prediction(nan, np.linalg.norm(each.std), np.linalg.norm(each.latent_std)))

    def _first_passage(
        self, threshold: float, future: _Future, direction: str | None, is_due: bool = False
    ) -> tuple[str, Array]:
        """Return the direction and the chances. A level that `is_due` may lie on a bound, or past an inferred one."""
        if np.isnan(threshold := one_number(threshold, "threshold")):
            raise ValueError("threshold is NaN. Give the level to watch, in the target's units.")
        if is_due:
            future.outlook.allow(threshold)
        prediction, scores = self._joint(future, paths.PATHS)
        direction = direction or _DIRECTIONS[bool(prediction[0].cdf(threshold) < 0.5)]
        # Passing is strict, which matters where readings rest on the level itself.
        under, up_to = prediction.cdf(np.nextafter(threshold, -np.inf)), prediction.cdf(threshold)
        beyond, reached = (under, up_to) if direction == "below" else (1 - up_to, 1 - under)
        beyond = reached if is_due and not beyond.any() else beyond
        noise = np.sqrt(np.maximum(1 - np.square(prediction.latent_std / np.maximum(prediction.std, 1e-300)), 0))
        return direction, paths.first_passage(scores, beyond, future.steps, noise)

    def crossing_probability(self, threshold: float, steps: Any, X: Any = None, direction: str = "above") -> Array:
        """Return, for each of the next `steps`, the probability that a reading has passed `threshold` by then.

        It counts 4,000 seeded sample paths, so it allows for correlation between steps and is good to about 0.01.
        `direction` is ``"above"`` or ``"below"``.
        """
        check_choice("direction", direction, _DIRECTIONS)
        return self._first_passage(threshold, self._future(steps, X, MOST_PATH_STEPS), direction)[1]

    def time_to(self, threshold: float, steps: Any = None, X: Any = None, direction: str | None = None) -> paths.TimeTo:
        """Return how long it will be until a reading first passes `threshold`, with a median and a band.

        A bound, such as an empty tank's zero, counts once it is reached.

        Parameters
        ----------
        steps
            How far to look. By default, three times the stream's age.
        X
            The inputs of those steps. Left out, they count as missing.
        direction
            ``"above"`` or ``"below"``. By default, the way from the present level to the threshold.
        """
        if direction is not None:
            check_choice("direction", direction, _DIRECTIONS)
        if (latest := self._clock.latest) is None or self._inputs is None:
            raise ValueError("time_to counts from the latest row. Learn some first.")
        if steps is None and X is None:
            steps = min(max(_AGES * self._outlook().age, _FEWEST_STEPS), MOST_STEPS)
        future = self._future(steps, X, MOST_STEPS, thinned=True)
        direction, chances = self._first_passage(threshold, future, direction, is_due=True)
        return paths.TimeTo(
            self._clock.show(np.array([latest]))[0], direction, future.steps, chances, future.times - latest
        )
