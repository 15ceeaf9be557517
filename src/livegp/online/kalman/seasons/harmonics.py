"""The kernel of one season: sine waves at whole multiples of its frequency."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels.base import Leaf, Pullback


@dataclass(frozen=True, eq=False, repr=False)
class Harmonics(Leaf):
    """``k = variance · Σₖ shares[k] · cos(2π · multiples[k] · Δt / period)``, on one column."""

    hyperparameters = ("variance", "period")

    period: Any = None
    multiples: Any = None
    shares: Any = None

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        return {"period": self.period.completed(self.period.value, 0.1, (0.5, 2.0))}

    def features(self, t: Array) -> tuple[Array, Array]:
        """Return the waves at times `t`, and their derivatives in the logarithm of the period."""
        angles = t * (2 * np.pi / self.period.value * self.multiples)
        waves = np.exp(1j * angles) * np.sqrt(self.variance.value * self.shares)
        return waves.view(float), (-1j * angles * waves).view(float)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        origin = self.select(X)[0]
        A, A_slope = self.features(self.select(X) - origin)
        B, B_slope = (A, A_slope) if Z is None else self.features(self.select(Z) - origin)

        def pullback(W: Array) -> Array:
            weighted = W @ B
            stretch = np.zeros(len(A)) if self.period.fixed else (A_slope * weighted + A * (W @ B_slope)).sum(axis=1)
            return np.column_stack([(A * weighted).sum(axis=1), stretch])

        return A @ B.T, pullback
