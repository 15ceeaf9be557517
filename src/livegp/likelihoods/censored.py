"""Targets that stop at a bound: what would lie beyond it is a mass on it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from livegp.core.checks import one_number
from livegp.core.distribution import StudentT, take
from livegp.core.prediction import Prediction
from livegp.core.quantiles import Tabulated, student_table
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.moments import clip_row, clip_rows, score_rows


@dataclass(slots=True)
class Censored:
    """The distribution of `base` clipped to `low` and `high`, which may be infinite and may differ by row."""

    base: StudentT
    low: Any
    high: Any

    def scores(self, y: Any) -> tuple[Any, Any]:
        """Return the CRPS, and the log density or mass, for which a reading past a bound lies on it."""
        rows = np.array(
            np.broadcast_arrays(y, self.base.mean, self.base.std, self.base.dof, self.low, self.high), float
        )
        score_rows(rows.reshape(len(rows), -1))
        return rows[0][()], rows[1][()]

    def quantile(self, q: Any) -> Any:
        value = self.base.quantile(q)
        return min(max(value, self.low), self.high) if type(value) is float else np.clip(value, self.low, self.high)

    def cdf(self, y: Any) -> Any:
        return np.select([np.less(y, self.low), np.greater_equal(y, self.high)], [0.0, 1.0], self.base.cdf(y))[()]

    def logpdf(self, y: Any) -> Any:
        return np.where(np.less(y, self.low) | np.greater(y, self.high), -np.inf, self.scores(y)[1])[()]

    def crps(self, y: Any) -> Any:
        return self.scores(y)[0]

    def take(self, rows: Any) -> "Censored":
        return Censored(self.base.take(rows), take(self.low, rows), take(self.high, rows))


@cache
def _clip_row() -> Any:
    """The compiled entry itself, as Numba's dispatch costs more than its work."""
    return clip_row.specialized(*[0.0] * 6, False)


def censored(latent: Prediction, low: Any, high: Any, keep_mean: bool = False) -> Prediction:
    """Return a Student-t prediction clipped to bounds. Clipping moves the mean inwards, which `keep_mean` undoes."""
    mean, std, dof = latent.mean, latent.std, latent.dof
    if type(mean) is float:
        moments = _clip_row()(mean, std, latent.latent_std, dof, low, high, keep_mean)
    else:
        rows = np.array(np.broadcast_arrays(mean, std, latent.latent_std, dof, low, high), float)
        clip_rows(rows.reshape(len(rows), -1), keep_mean)
        moments = [row.copy() for row in rows[:5]]
    return latent.reshaped(Censored(StudentT(moments[3], moments[4], dof), low, high), *moments[:3])


@dataclass(frozen=True)
class Bounded(Likelihood):
    """A target between two bounds. Readings are learned as they are, even past a bound; predictions are censored."""

    clips = True

    low: float
    high: float

    @classmethod
    def between(cls, low: Any, high: Any) -> "Bounded":
        """Return the likelihood for a user's bounds, where None or infinity is no bound."""
        ends = (
            end if bound in (None, end) else one_number(bound, "A bound")
            for bound, end in ((low, -np.inf), (high, np.inf))
        )
        bounded = cls(*ends)
        if not bounded.low < bounded.high:
            raise ValueError(f"The bounds must be (low, high) with low below high, got {(low, high)!r}.")
        return bounded

    @property
    def support(self) -> tuple[float, float, bool]:
        return self.low, self.high, False

    def inverse(self, latent: Any) -> Any:
        return np.clip(latent, self.low, self.high)

    def to_observed(self, latent: Prediction) -> Prediction:
        return censored(latent, self.low, self.high)


class Counts(Bounded):
    """Whole numbers between two bounds."""

    @property
    def support(self) -> tuple[float, float, bool]:
        return self.low, self.high, True

    def inverse(self, latent: Any) -> Any:
        return np.rint(super().inverse(latent))

    def to_observed(self, latent: Prediction) -> Prediction:
        return Tabulated(student_table(latent), *self.support).replacing(latent)
