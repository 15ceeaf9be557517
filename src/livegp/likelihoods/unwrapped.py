"""Readings that wrap round, angles and meters, which are modelled as a line that does not."""

from dataclasses import dataclass, replace
from math import inf, isnan, nan, remainder
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.distribution import Distribution, take
from livegp.core.prediction import Prediction
from livegp.core.quantiles import Tabulated
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.censored import censored
from livegp.numerics.sentinels import is_sentinel

_FOLLOWING = 0.3  # the center's rate: one wild reading cannot turn it round, and steps of 50° do not outrun it
_RESET = 0.5  # a meter that falls below this share of its reading has begun again; a smaller fall is noise
_RESETS_KEPT = 32


def _is_count(y: Array) -> Array:
    """Whether each value may be a meter's reading, and is neither missing nor a fault code."""
    return np.reshape(
        [0 <= value < 999 or (value > 0 and not is_sentinel(value)) for value in y.ravel().tolist()], y.shape
    )


@dataclass(slots=True)
class Wrapped:
    """The distribution of an angle. A reading counts as the turn of it that lies nearest to the `center`."""

    base: Distribution
    center: Any
    period: float

    def _nearest(self, y: Any) -> Any:
        return y - self.period * np.rint((y - self.center) / self.period)

    def quantile(self, q: Any) -> Any:
        return np.clip(self.base.quantile(q), self.center - self.period / 2, self.center + self.period / 2)

    def cdf(self, y: Any) -> Any:
        return self.base.cdf(self._nearest(y))

    def logpdf(self, y: Any) -> Any:
        return self.base.logpdf(self._nearest(y))

    def crps(self, y: Any) -> Any:
        return self.base.crps(self._nearest(y))

    def take(self, rows: Any) -> "Wrapped":
        return Wrapped(self.base.take(rows), take(self.center, rows), self.period)


@dataclass(frozen=True)
class Angle(Likelihood):
    """An angle. Each reading gets the whole `turns` that bring it nearest to the running `center` of those before."""

    period: float
    center: float = nan
    turns: Any = 0.0

    def through(self, y: Any, t: Any, inputs: int) -> tuple[Likelihood, Likelihood | None]:
        center, turns = self.center, []
        for angle in np.ravel(y).tolist():
            if not abs(angle) <= 2 * self.period:  # missing, or a fault code
                turns.append(0)
                continue
            step = 0.0 if isnan(center) else remainder(angle - center, self.period)
            center = angle if isnan(center) else center
            turns.append(round((center + step - angle) / self.period))
            center += _FOLLOWING * step
        return replace(self, turns=np.array(turns) if np.ndim(y) else turns[0]), replace(self, center=center)

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        return y + self.period * self.turns, noise

    def inverse(self, latent: Any) -> Any:
        return latent % self.period

    def _wrapped(self, turned: Prediction) -> Prediction:
        shape = Wrapped(turned.distribution, turned.mean, self.period)
        return turned.reshaped(shape, turned.mean, turned.std, turned.latent_std)

    def to_observed(self, latent: Prediction) -> Prediction:
        return self._wrapped(latent.reshaped(None, latent.mean % self.period, latent.std, latent.latent_std))

    def from_table(self, table: Tabulated, latent: Prediction) -> Prediction:
        turns = table.moments()[0][:, None] // self.period
        return self._wrapped(Tabulated(table.values - self.period * turns).replacing(latent))


@dataclass(frozen=True)
class Cumulative(Likelihood):
    """A meter that only rises, or is reset. Its total across resets is modelled.

    Attributes
    ----------
    reading, offset
        The latest reading, and what the total exceeds it by; for many rows, those before each.
    carried
        For rows being learned: what each adds to the offset.
    resets
        The latest resets: the time of each, and the offset before it.
    """

    clips = True

    reading: Any = -inf
    offset: Any = 0.0
    carried: Any = 0.0
    resets: tuple[tuple[float, float], ...] = ()

    def through(self, y: Any, t: Any, inputs: int) -> tuple[Likelihood, Likelihood | None]:
        readings = np.append(self.reading, y)
        is_read = _is_count(readings)
        readings = readings[np.maximum.accumulate(np.arange(len(readings)) * is_read)]
        is_reset = (readings[1:] < _RESET * readings[:-1]) & (readings[:-1] > 0)
        carried = np.where(is_reset, readings[:-1], 0.0)
        offsets = np.cumsum(np.append(self.offset, carried))
        resets = (*self.resets, *zip(np.ravel(t)[is_reset].tolist(), offsets[:-1][is_reset].tolist(), strict=True))[
            -_RESETS_KEPT:
        ]
        before = readings[:-1], offsets[:-1], carried
        during = Cumulative(*(before if np.ndim(y) else (part.item() for part in before)))
        return during, Cumulative(float(readings[-1]), float(offsets[-1]), 0.0, resets)

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        total = y + (self.offset + self.carried) * _is_count(np.asarray(y))
        return total if np.ndim(total) else float(total), noise

    def inverse(self, latent: Any) -> Any:
        return latent - self.offset

    def as_read(self, latent: Any, t: Any) -> Any:
        """Those from before the resets that are kept are NaN."""
        times, offsets = np.array([*self.resets, (inf, self.offset)]).T
        readings = latent - offsets[np.searchsorted(times, t, "right")]
        return np.where(readings < 0, nan, readings)

    def to_observed(self, latent: Prediction) -> Prediction:
        return censored(
            latent.reshaped(None, latent.mean - self.offset, latent.std, latent.latent_std), self.reading, inf
        )
