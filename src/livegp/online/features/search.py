"""Search for the responses that labels support: screen a grid, refine the best, and keep what pays for itself."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import center_and_spread, standardized
from livegp.online.features import constants as tuned
from livegp.online.features.regression import Fit, Noise, shapes
from livegp.online.features.responses import Response, response_at, through_lag

_MEAN_SIZE = 10.0  # the constant's prior deviation, wide enough for residuals that wander
_BATCH = 1 << 17  # values of candidates judged at once: they stay in the cache


class Labels(NamedTuple):
    """Readings in time order, with the errors that the filter made on them."""

    t: Array
    y: Array
    errors: Array

    def latest(self, count: int) -> "Labels":
        """Return the last so many."""
        return Labels(*(values[-count:] for values in self))


def _complete(X: Array) -> Array:
    """Return standardised inputs, with the last known value in place of a missing one."""
    X, missing = standardized(X), np.isnan(X)
    if missing.any():
        latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(X))[:, None]))
        X = np.nan_to_num(np.take_along_axis(X, latest, axis=0))
    return X


class Search:
    """One search. It measures time in steps from the first row, and everything else in standard deviations."""

    def __init__(self, times: Array, X: Array, labels: Labels, step: float, start: list[Response]) -> None:
        first = max(int(np.searchsorted(times, labels.t[0])) - tuned.REACH, 0)
        times, X, (center, self._spread) = times[first:], X[first:], center_and_spread(labels.y)
        self.times, self.X, self.t = (times - times[0]) / step, _complete(X), (labels.t - times[0]) / step
        self.y, self.errors = (labels.y - center) / self._spread, labels.errors / self._spread
        present = self.X[self._rows(0.0)]
        curved = shapes(present, tuned.PRESENT_BENDS * (X.shape[1] <= tuned.MOST_CURVED))
        self.present = np.column_stack([np.full(len(present), _MEAN_SIZE), curved])
        self.longest = (
            min(tuned.LONGEST_DEAD_TIME, tuned.DEAD_TIME_SHARE * self.times[-1]),
            min(tuned.LONGEST_LAG, tuned.LAG_SHARE * self.times[-1]),
        )
        self.most = min(tuned.MOST_RESPONSES, len(self.y) // tuned.LABELS_PER_RESPONSE)
        self.cost = tuned.COST_PER_LABEL * len(self.y)
        self._columns: dict[Response, Array] = {}
        self._use(Noise.white(len(self.y)))
        self.adapt(start, tuned.NOISE_STEPS)

    def _rows(self, dead_time: Any) -> Array:
        """Return the row nearest to so long before each label."""
        return np.searchsorted(self._midpoints, self.t - dead_time)

    @cached_property
    def _midpoints(self) -> Array:
        return (self.times[1:] + self.times[:-1]) / 2

    def _use(self, noise: Noise) -> None:
        self.noise, self._white, self._white_y = noise, noise.whiten(self.present), noise.whiten(self.y)
        self._fits: dict[tuple[Response, ...], Fit] = {}

    def _blocks(self, responses: list[Response]) -> list[Array]:
        """Return each response's columns. Only an input's first has bends, or a copy would gain by its curve."""
        inputs = [response.input for response in responses]
        return [self._shapes(r)[:, : 1 if r.input in inputs[:k] else None] for k, r in enumerate(responses)]

    def _shapes(self, response: Response) -> Array:
        if response not in self._columns:
            series = response_at(self.times, self.X, response, np.maximum(self.t, response.dead_time))
            series -= series.mean()
            self._columns[response] = shapes(series / (np.sqrt(series @ series / len(series)) + 1e-12), tuned.BENDS)
        return self._columns[response]

    def fit(self, responses: list[Response], *more: Array) -> Fit:
        """Fit the labels by the present inputs, `responses`, and `more` columns that are already white."""
        if not more and (known := self._fits.get(tuple(responses))):
            return known
        own = [self.noise.whiten(np.concatenate(self._blocks(responses), axis=1))] if responses else []
        fit = Fit.of(np.column_stack([self._white, *own, *more]), self._white_y, self.noise.variance)
        return fit if more else self._fits.setdefault(tuple(responses), fit)

    def adapt(self, responses: list[Response], steps: int) -> None:
        """Fit the noise to what `responses` leave."""
        columns = np.hstack([self.present, *self._blocks(responses)])
        for _ in range(steps):
            self._use(Noise.of(self.y - columns @ self.fit(responses).weights, self.noise.weights))

    def beside_filter(self, responses: list[Response]) -> Fit:
        """Fit with the filter's own prediction as a column, so that nothing gains by a curve that it already knows."""
        return self.fit(responses, self._white_y - self.noise.weights * self.errors[tuned.NOISE_ORDER :])

    def _gains(self, fit: Fit, lagged: Array, dead_times: Any) -> Array:
        """Return how much each column of `lagged` would help after each dead time, as a line or as a parabola."""
        both = np.concatenate([lagged, np.minimum(lagged * lagged, tuned.SHAPE_REACH**2)], axis=1)
        rows, batch = self._rows(np.reshape(dead_times, (-1, 1))), max(_BATCH // (len(self.y) * both.shape[1]), 1)
        gains = [fit.gains(self.noise.whiten_at(both, rows[k : k + batch])) for k in range(0, len(rows), batch)]
        return np.concatenate(gains).reshape(len(rows), 2, -1).max(axis=1)

    def _echoes(self, fit: Fit) -> Array:
        """Return each input's best pure dead time, in rows. An input that jumps about shows at that one alone."""
        size = 1 << int(len(self.X) + self.longest[0]).bit_length()
        pulses = np.bincount(self._rows(0.0)[tuned.NOISE_ORDER :], fit.residuals * self.noise.weights, size)
        spectra = np.fft.rfft(self.X.T, size).conj() * np.fft.rfft(pulses)
        return np.abs(np.fft.irfft(spectra)[:, : int(self.longest[0]) + 1]).argmax(axis=1)

    @cached_property
    def _lags(self) -> list[float]:
        return [lag for lag in tuned.LAGS if lag <= self.longest[1]]

    @cached_property
    def _dictionary(self) -> Array:
        return np.hstack([through_lag(self.times, self.X, lag) for lag in self._lags], dtype=np.float32)

    def screen(self, responses: list[Response]) -> list[Response]:
        """Return the most promising new response of each of a few inputs, best first."""
        fit, inputs = self.beside_filter(responses), self.X.shape[1]
        dead_times = [dead_time for dead_time in tuned.DEAD_TIMES if dead_time <= self.longest[0]]
        gains, found = self._gains(fit, self._dictionary, dead_times).reshape(-1, inputs), []
        for j, echo in enumerate(self._echoes(fit).tolist()):
            if sum(response.input == j for response in responses) < tuned.MOST_PER_INPUT:
                dead_time, lag = divmod(int(gains[:, j].argmax()), len(self._lags))
                on_grid = float(gains[:, j].max()), Response(j, dead_times[dead_time], self._lags[lag])
                found.append(
                    max(on_grid, (float(self._gains(fit, self.X[:, [j]], echo)[0, 0]), Response(j, echo, 0.0)))
                )
        least = 2 * self.price(responses) / len(self.y)
        return [response for gain, response in sorted(found, reverse=True)[: tuned.FINALISTS] if gain > least]

    def price(self, responses: list[Response]) -> float:
        """Return the nats that one more response must gain."""
        return max(tuned.FURTHER_COST if responses else tuned.FIRST_COST, self.cost)

    def zoom(self, fit: Fit, response: Response) -> Response:
        """Return the best response on a finer grid around one."""
        j, dead_time, lag = response
        lags = sorted({min(share * max(lag, 1.0), self.longest[1]) for share in tuned.ZOOM_LAGS})
        lagged = np.hstack([through_lag(self.times, self.X[:, [j]], lag) for lag in lags])
        around = dead_time + np.linspace(-1, 1, tuned.ZOOM_DEAD_TIMES) * (1 + dead_time / 4 + lag / 2)
        dead_times = np.unique(np.clip(np.round(around), 0, self.longest[0]))
        gains = self._gains(fit, lagged, dead_times)
        best = np.unravel_index(gains.argmax(), gains.shape)
        return Response(j, float(dead_times[best[0]]), lags[best[1]])

    def _moved(self, response: Response, move: Array) -> Response:
        """Return a response after a move in its dead time and its lag, in units of the move that can be trusted."""
        j, dead_time, lag = response
        dead_time, lag = dead_time + move[0] * (1 + (dead_time + lag) / 4), (1 + lag) * np.exp(move[1] / 2) - 1
        return Response(j, min(max(dead_time, 0.0), self.longest[0]), min(max(lag, 0.0), self.longest[1]))

    def refine(self, responses: list[Response]) -> list[Response]:
        """Return `responses` after a few Gauss-Newton steps on all their dead times and lags."""
        fit = self.fit(responses)
        starts = np.cumsum([self.present.shape[1], *(block.shape[1] for block in self._blocks(responses))])
        for _ in range(tuned.REFINEMENTS if responses else 0):
            slopes = np.column_stack(
                [
                    (self._shapes(self._moved(response, nudge)) - self._shapes(response))[:, : len(weights)] @ weights
                    for response, weights in zip(responses, np.split(fit.weights, starts)[1:-1], strict=True)
                    for nudge in tuned.NUDGE * np.eye(2)
                ]
            )
            slopes = self.noise.whiten(slopes / tuned.NUDGE)
            pinned = (np.ravel([response[1:] for response in responses]) == 0) & (fit.residuals @ slopes < 0)
            moves = self.fit(responses, slopes * ~pinned).weights[-slopes.shape[1] :].reshape(-1, 2).clip(-2, 2)
            for share in 1.0, 1 / 3:
                tried = [self._moved(*pair) for pair in zip(responses, share * moves, strict=True)]
                if (gain := (other := self.fit(tried)).log_evidence - fit.log_evidence) > 0:
                    responses, fit = tried, other
                    break
            if gain < tuned.SETTLED_NATS:
                break
        return responses

    def prune(self, responses: list[Response]) -> list[Response]:
        """Drop responses, the weakest first, until each of the rest pays for its keep."""
        responses = [response for response in responses if response.dead_time + response.lag > tuned.INSTANT]
        while responses:
            others = [responses[:k] + responses[k + 1 :] for k in range(len(responses))]
            scores = [self.score(rest, self.fit(rest)) for rest in others]
            weakest = int(np.argmax(scores))
            rest, score = others[weakest], scores[weakest]
            if any(response.input == responses[weakest].input for response in rest):  # one may do the work of two
                rest = self.refine(rest)
                score = self.score(rest, self.fit(rest))
            if self.score(responses, self.fit(responses)) - score > max(tuned.KEEP_COST, self.cost / 2):
                break
            responses = rest
        return responses

    @staticmethod
    def score(responses: list[Response], fit: Fit) -> float:
        """Return the log evidence, with a prior against long responses: those can mimic any slow drift."""
        lengths = sum(math.log1p((dead_time + lag) / tuned.USUAL_LENGTH) for _, dead_time, lag in responses)
        repeats = len(responses) - len({response.input for response in responses})
        return fit.log_evidence - tuned.LENGTH_COST * lengths - tuned.REPEAT_COST * repeats

    def grow(self, responses: list[Response]) -> list[Response]:
        """Add what one screening finds, as far as it pays."""
        if len(responses) >= self.most:
            return responses
        fit = self.beside_filter(responses)
        for candidate in self.screen(responses)[: self.most - len(responses)]:
            tried = [*responses, self.zoom(fit, candidate)]
            if self.score(tried, self.beside_filter(tried)) - self.score(responses, fit) > self.price(responses):
                responses = self.refine(tried)
                self.adapt(responses, 1)
                fit = self.beside_filter(responses)
        return responses

    def improve(self, responses: list[Response]) -> list[Response]:
        """Return the best responses that can be reached from these."""
        responses = self.refine(responses)
        for _ in range(tuned.ROUNDS):
            before, responses = responses, self.grow(responses)
            if responses == before:
                break
        return self.prune(responses)

    def overturns(self, found: list[Response], known: list[Response]) -> bool:
        """Whether these labels favour `found` so clearly that it should replace what many more made `known`."""
        gain = self.score(found, self.fit(found)) - self.score(known, self.fit(known))
        return gain - tuned.FIRST_COST * max(len(found) - len(known), 0) > tuned.OVERTURN_NATS

    def misses(self, responses: list[Response]) -> Array:
        """Return the size of the innovation that `responses` leave at each label, in the target's units."""
        return np.abs(self.fit(responses).residuals) / self.noise.weights * self._spread
