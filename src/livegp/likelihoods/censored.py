"""Targets that stop at a bound: what would lie beyond it is a mass on it.

The formulas are in units of the Student-t scale, where `S` is the survival function and `G(k) = E[U; U > k]`.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from livegp.core.checks import one_number
from livegp.core.distribution import StudentT, half_mean_difference, partial_mean, take
from livegp.core.prediction import Prediction
from livegp.core.quantiles import Tabulated, student_table
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.moments import clip_row, clip_rows

_FAR = 1e100  # stands for no bound, and its square is still finite
_TINY = 1e-150  # stands for no spread


def _survival(dof: Any, k: Any) -> Any:
    from scipy.special import stdtr

    return stdtr(dof, -k)


def _squared_tail(dof: Any, k: Any) -> Any:
    """Return the integral of `S²` from `k` on. By parts, it leaves a Student-t of ``2 dof − 1``."""
    S = _survival(dof, k)
    rest = half_mean_difference(dof) * _survival(2 * dof - 1, k * np.sqrt(2 - 1 / dof))
    return S * (2 * partial_mean(dof, k) - k * S) - rest


@dataclass(slots=True)
class Censored:
    """The distribution of `base` clipped to `low` and `high`, which may be infinite and may differ by row."""

    base: StudentT
    low: Any
    high: Any

    def _standardized(self, *values: Any) -> tuple[Any, ...]:
        """Return the degrees of freedom and the scale, then the bounds and `values` in units of that scale."""
        dof, scale = self.base.dof_and_scale()
        gaps = (np.subtract(value, self.base.mean) for value in (self.low, self.high, *values))
        return dof, scale, *(np.clip(gap / np.maximum(scale, _TINY), -_FAR, _FAR) for gap in gaps)

    def quantile(self, q: Any) -> Any:
        value = self.base.quantile(q)
        return min(max(value, self.low), self.high) if type(value) is float else np.clip(value, self.low, self.high)

    def cdf(self, y: Any) -> Any:
        return np.select([np.less(y, self.low), np.greater_equal(y, self.high)], [0.0, 1.0], self.base.cdf(y))[()]

    def logpdf(self, y: Any) -> Any:
        dof, _, low, high = self._standardized()
        cases = [np.less(y, self.low) | np.greater(y, self.high), np.equal(y, self.low), np.equal(y, self.high)]
        with np.errstate(divide="ignore"):
            masses = np.log(_survival(dof, -low)), np.log(_survival(dof, high))
        return np.select(cases, [-np.inf, *masses], self.base.logpdf(y))[()]

    def crps(self, y: Any) -> Any:
        inside = np.clip(y, self.low, self.high)
        dof, scale, low, high, u = self._standardized(inside)
        below, above = (_squared_tail(dof, a) - _squared_tail(dof, b) for a, b in ((-u, -low), (u, high)))
        return np.abs(y - inside) + scale * (below + above)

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
