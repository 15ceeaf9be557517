"""The scale on which results are modelled."""

from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array

_STRAIGHT = 1e9  # a knee this many ranges away bends nothing
_FENCE = 12.0  # a result is modelled as at most this many times as bad as the upper quartile


class Warp(NamedTuple):
    """``w = (log(1 + u) − center) / spread`` for ``u = (y − origin) / knee``, and linear where ``u < 0``.

    Poor results are often orders of magnitude worse than good ones, and would hide the differences that matter.
    """

    origin: float
    knee: float
    ceiling: float = np.inf
    center: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, y: Array, relative_knee: float) -> "Warp":
        """Standardise `y`, bending at `relative_knee` times the distance from its least value to its upper quartile.

        A `relative_knee` of 0 bends at the lower quartile, however many orders of magnitude lie above that.
        An infinite one neither bends nor caps.
        """
        lower, upper = quartile_gaps(y)
        if not upper:
            return cls(float(y[0]), abs(float(y[0])) or 1.0)
        if relative_knee == np.inf:
            warp = cls(float(y.min()), _STRAIGHT * float(np.ptp(y)))
        else:
            knee = relative_knee * upper or lower
            warp = cls(float(y.min()), knee, _FENCE * np.log1p(upper / knee))
        w = warp.targets(y)
        return warp._replace(center=float(w.mean()), spread=float(w.std()))

    def forward(self, y: Any) -> Any:
        """Return results on the model's scale."""
        u = (y - self.origin) / self.knee
        return (np.log1p(np.maximum(u, 0)) + np.minimum(u, 0) - self.center) / self.spread

    def targets(self, y: Array) -> Array:
        """Return `forward`, capped so that one wild result only says "bad"."""
        return np.minimum(self.forward(y), (self.ceiling - self.center) / self.spread)

    def caps(self, y: Array) -> Any:
        """Return a mask of the results that `targets` lowers."""
        return self.targets(y) < self.forward(y)

    def backward(self, w: Any) -> Any:
        """Undo `forward`."""
        v = w * self.spread + self.center
        return self.origin + self.knee * (np.expm1(np.clip(v, 0, 300)) + np.minimum(v, 0))

    def slope(self, y: Any) -> Any:
        """Return ``dw/dy``."""
        return 1 / (self.spread * (self.knee + np.maximum(y - self.origin, 0)))

    def secant(self, low: Array, high: Array) -> Array:
        """Return the mean of ``dy/dw`` between points on the model's scale."""
        high = np.maximum(high, low + 1e-6)  # where they meet, a finite difference
        straight = self._replace(origin=0.0)  # an offset would only cost digits
        return (straight.backward(high) - straight.backward(low)) / (high - low)


def quartile_gaps(y: Array) -> tuple[float, float]:
    """Return how far the lower and the upper quartile of the other values lie above the least; 0 if there are none."""
    gaps = np.sort(y - y.min())
    gaps = gaps[gaps > 0]
    return (float(gaps[(len(gaps) - 1) // 4]), float(gaps[3 * (len(gaps) - 1) // 4])) if len(gaps) else (0.0, 0.0)
