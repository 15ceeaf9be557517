"""Targets that stop at a bound: what would lie beyond it is a mass on it.

The formulas are in units of the Student-t scale, where `S` is the survival function and `G(k) = E[U; U > k]`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.checks import one_number
from livegp.core.distribution import StudentT, half_mean_difference, partial_mean, take
from livegp.core.prediction import Prediction

_FAR = 1e100  # stands for no bound, and its square is still finite
_TINY = 1e-150  # stands for no spread


def _survival(dof: Any, k: Any) -> Any:
    from scipy.special import stdtr

    return stdtr(dof, -k)


def _excess(dof: Any, k: Any) -> tuple[Any, Any]:
    """Return the mean and the mean square of ``max(U − k, 0)``."""
    S, G = _survival(dof, k), partial_mean(dof, k)
    return G - k * S, ((dof - 1) * k * G + dof * S) / (dof - 2) - 2 * k * G + k * k * S


def _capped_excess(dof: Any, k: Any, cap: Any) -> tuple[Any, Any]:
    """Return the mean and the mean square of ``clip(U, k, cap) − k``."""
    (first, second), (first_beyond, second_beyond) = _excess(dof, k), _excess(dof, cap)
    return first - first_beyond, second - second_beyond - 2 * (cap - k) * first_beyond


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

    def moments(self) -> tuple[Any, Any]:
        """Return the mean and the standard deviation. They are summed about the median, so that nothing cancels."""
        median = np.clip(self.base.mean, self.low, self.high)
        dof, scale, low, high, middle = self._standardized(median)
        (up, up_square), (down, down_square) = _capped_excess(dof, middle, high), _capped_excess(dof, -middle, -low)
        return median + scale * (up - down), scale * np.sqrt(np.maximum(up_square + down_square - (up - down) ** 2, 0))

    def quantile(self, q: Any) -> Any:
        return np.clip(self.base.quantile(q), self.low, self.high)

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


@dataclass(frozen=True)
class Bounded:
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

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        return y, noise

    def inverse(self, latent: Any) -> Any:
        return np.clip(latent, self.low, self.high)

    def to_observed(self, latent: Prediction) -> Prediction:
        reading, function = (
            Censored(StudentT(latent.mean, std, latent.dof), self.low, self.high)
            for std in (latent.std, latent.latent_std)
        )
        mean, std = reading.moments()
        return latent.reshaped(reading, mean, std, function.moments()[1])
