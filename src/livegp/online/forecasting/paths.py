"""Whole future paths: each step keeps its own distribution, and a Gaussian copula joins the steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import from_seconds

PATHS = 4_000  # sampled for a probability, whose standard error is then under 0.008
_JITTER = 11  # times the covariance's norm: the size by which its factor measures rounding
_EVERY_STEP, _LATER_STEPS = 500, 500  # of a long horizon: the first are all sampled, and so many of the rest


def normal_scores(K: Array, count: int, seed: int) -> Array:
    """Return ``(count, steps)`` standard normal draws with the correlations of the covariance `K`."""
    from livegp.numerics.linalg import Factor

    # It is a small difference of large matrices, so jitter by its whole size.
    L = Factor.of(K, np.full(len(K), _JITTER * np.abs(K).sum(axis=1).max())).L
    return np.random.default_rng(seed).standard_normal((count, len(K))) @ (L / np.linalg.norm(L, axis=1)[:, None]).T


def thinned(steps: int) -> Array:
    """Return the steps to sample out of so many. Later ones lie ever farther apart, in step with no season."""
    if steps <= _EVERY_STEP + _LATER_STEPS:
        return np.arange(1, steps + 1)
    later = np.rint(np.geomspace(_EVERY_STEP, steps, _LATER_STEPS)).astype(int)
    return np.union1d(np.arange(1, _EVERY_STEP), later)


def first_passage(scores: Array, beyond: Array, steps: Array, noise_shares: Array) -> Array:
    """Return the probability of having passed a level by each step, from that of being `beyond` it there.

    A step that stands for several has as many chances: its noise, a share of its deviation, counts as their extreme.
    """
    from scipy.special import ndtri

    extremes = noise_shares * ndtri(0.5 ** (1 / np.diff(steps, prepend=0)))
    crossed = np.logical_or.accumulate(scores < ndtri(beyond) + extremes, axis=1)
    return np.maximum(crossed.mean(axis=0), np.maximum.accumulate(beyond))


@dataclass(frozen=True, eq=False)
class TimeTo:
    """How long until a reading first passes a level, counted from the latest row.

    Durations are in the units of `t`, or timedeltas for dates. One beyond the horizon is infinite, or ``NaT``.

    Attributes
    ----------
    start
        The latest row's time, to which a duration may be added.
    direction
        ``"above"`` or ``"below"``.
    steps, probabilities
        The steps ahead, and the probability of having passed the level by each.
    """

    start: Any
    direction: str
    steps: Array
    probabilities: Array
    _durations: Array

    @property
    def probability(self) -> float:
        """The probability that the level is passed within the horizon."""
        return float(self.probabilities[-1])

    def quantile(self, q: Any) -> Any:
        """Return the time by which the level has been passed with probability `q`."""
        levels = np.asarray(q, float)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"q must be between 0 and 1, such as 0.05, got {q!r}.")
        found = np.append(self._durations, np.inf)[np.searchsorted(self.probabilities, levels)]
        if not isinstance(self.start, np.datetime64):
            return found if found.ndim else float(found)
        return np.where(np.isinf(found), np.timedelta64("NaT"), from_seconds(np.nan_to_num(found, posinf=0), False))[()]

    @property
    def median(self) -> Any:
        """The time by which the level is as likely to have been passed as not."""
        return self.quantile(0.5)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return ``(earliest, latest)``, the equal-tailed interval that holds the time with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.9, got {level!r}.")
        return self.quantile(0.5 - level / 2), self.quantile(0.5 + level / 2)

    def __repr__(self) -> str:
        times = self.quantile([0.5, 0.025, 0.975]).tolist()
        median, low, high = ("NaT" if time is None else str(time).removesuffix(", 0:00:00") for time in times)
        return f"TimeTo(median={median}, interval=({low}, {high}), probability={self.probability:.3g})"
