"""Targets that follow a small difference of inputs which move together, such as a pressure drop.

No input explains such a target alone, so a kernel at its usual start takes it all for noise.
"""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import center_and_spread
from livegp.numerics.linalg import Factor

_CANCELLING = 10.0  # the terms' summed variance over the target's


class Contrast(NamedTuple):
    """A plane's slope in each input, and the variance that it leaves."""

    slopes: Array
    noise: float

    @classmethod
    def of(cls, X: Array, y: Array, to_beat: float) -> "Contrast | None":
        """Fit a plane. Return it if its terms mostly cancel and it leaves under half of the variance `to_beat`."""
        (rows, inputs), (center, spread) = X.shape, center_and_spread(X)
        if inputs < 2 or rows < 2 * inputs + 8:
            return None
        standard, y = (X - center) / spread, y - y.mean()
        weights = Factor.of(standard.T @ standard + 1e-12 * rows * np.eye(inputs)).solve(y @ standard)
        # Akaike's final prediction error, as the plane will meet new rows.
        noise = float(np.mean((y - standard @ weights) ** 2)) * (rows + inputs) / (rows - inputs - 1)
        if noise < 0.5 * to_beat and weights @ weights > _CANCELLING * y.var():
            return cls(weights / spread, max(noise, 1e-10 * y.var()))
        return None

    def variance(self, lengthscale: Array) -> float:
        """Return the variance at which a linear kernel of these length scales expects the slopes of its inputs."""
        return float(np.mean((self.slopes[: len(lengthscale)] * lengthscale) ** 2))
