"""The bounds that a stream's readings have kept to so far. A reading past one is learned, and lifts it."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from livegp.core.prediction import Prediction
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.censored import censored
from livegp.numerics.sentinels import is_sentinel

EVIDENCE = 12  # readings before anything is inferred
CEILINGS, TOUCHES = (1.0, 100.0), 3  # of shares and percentages, which count once they have been read so often
_REACH = 12  # standard deviations: a farther bound cuts off under one reading in 25,000, and is left out


@dataclass(frozen=True)
class Inferred(Likelihood):
    """A target that has never been negative.

    Attributes
    ----------
    low, high
        The bounds in force; for many rows, those before each.
    rows, has_zero
        The readings so far, up to `EVIDENCE`, and whether one was zero. Inputs may lead anywhere, so beside them
        zero is a bound only once it has been read.
    ceiling, touches
        The least of the `CEILINGS` that no reading has passed, and how many were on it, up to `TOUCHES`.
    has_positive
        Zeros alone show no side, and are predicted as the constant that they are.
    """

    clips = True

    low: Any = -inf
    high: Any = inf
    rows: int = 0
    has_zero: bool = False
    ceiling: float = CEILINGS[0]
    touches: int = 0
    has_positive: bool = False

    def _is_news(self, y: Any) -> Any:
        """Whether readings would change what is known."""
        below, above = y < 0 if self.has_zero else y <= 0, y > self.ceiling if self.high < inf else y >= self.ceiling
        return below | above | ((self.rows < EVIDENCE) & (y == y)) | ((y > 0) & (not self.has_positive))

    def _after(self, y: float, inputs: int) -> "Inferred | None":
        if y < 0:
            return self if is_sentinel(y) else None
        rows, has_zero = min(self.rows + 1, EVIDENCE), self.has_zero or y == 0
        ceiling = next(limit for limit in (*CEILINGS, inf) if limit >= max(y, self.ceiling))
        touches = min(self.touches * (ceiling == self.ceiling) + (y == ceiling), TOUCHES)
        has_positive = self.has_positive or y > 0
        low = 0.0 if rows == EVIDENCE and has_positive and (has_zero or not inputs) else -inf
        high = ceiling if rows == EVIDENCE and touches == TOUCHES else inf
        return Inferred(low, high, rows, has_zero, ceiling, touches, has_positive)

    def through(self, y: Any, t: Any, inputs: int) -> tuple[Likelihood, Likelihood | None]:
        if type(y) is float:
            if self.rows == EVIDENCE and 0 < y < self.ceiling and self.has_positive:  # as below, at a third of the cost
                return self, self
            return self, self._after(y, inputs) if self._is_news(y) else self
        if not self._is_news(y).any():
            return self, self
        low, high, row = np.full(len(y), -inf), np.full(len(y), inf), 0
        known: Inferred | None = self
        while known is not None and row < len(y):  # some twenty rounds at most
            news = known._is_news(y[row:])
            stop = row + 1 + (int(news.argmax()) if news.any() else len(y))
            low[row:stop], high[row:stop] = known.low, known.high
            if news.any():
                value = float(y[stop - 1])
                known, y = known._after(value, inputs), np.where(y == value, np.nan, y) if value < 0 else y
            row = stop
        return Inferred(low, high), known

    def to_observed(self, latent: Prediction) -> Prediction:
        """The filter learned the readings themselves, so its mean is theirs already, and clipping must not move it."""
        reach = _REACH * latent.std
        is_low, is_high = latent.mean - reach < self.low, latent.mean + reach > self.high
        if type(is_low) is bool:
            return (
                censored(latent, self.low if is_low else -inf, self.high if is_high else inf, keep_mean=True)
                if is_low or is_high
                else latent
            )
        if not (is_low.any() or is_high.any()):
            return latent
        return censored(latent, np.where(is_low, self.low, -inf), np.where(is_high, self.high, inf), keep_mean=True)
