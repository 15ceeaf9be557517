"""The linear, periodic and white-noise kernels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import fixed
from livegp.core.scaling import Scaling
from livegp.kernels.base import Leaf, Lowered, Pullback
from livegp.kernels.profiles import LINEAR, SQUARED_EXPONENTIAL


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Leaf):
    """``k = variance · Σⱼ (xⱼ − cⱼ)(zⱼ − cⱼ) / lengthscaleⱼ²``: straight lines through `center`.

    Parameters
    ----------
    lengthscale
        By default fixed at each column's spread times √d. Give starting values to learn them.
    center
        By default the columns' means.
    """

    hyperparameters = ("variance", "lengthscale")

    lengthscale: Any = None
    center: Any = None

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        self.check_per_column("lengthscale")
        typical = scaling.spread.take(self.columns) * np.sqrt(len(self.columns))
        unset = self.lengthscale.value is None and self.lengthscale.prior is None
        return {
            "lengthscale": (fixed(typical) if unset else self.lengthscale).completed(typical, 1.5, (1e-3, 1e4)),
            "center": scaling.center.take(self.columns) if self.center is None else np.asarray(self.center, float),
        }

    def lowered(self) -> Lowered:
        return Lowered(LINEAR, [self.variance.value], self.lengthscale.value, origin=self.center)

    def features(self, X: Array) -> Array:
        """Return ``Φ`` such that ``K = Φ Φᵀ``."""
        return (self.select(X) - self.center) * (np.sqrt(self.variance.value) / self.lengthscale.value)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self.features(X), self.features(X if Z is None else Z)

        def pullback(W: Array) -> Array:
            by_column = A * (W @ B)
            total = by_column.sum(axis=1, keepdims=True)
            return np.hstack([total, -2 * (by_column if self.lengthscale.value.ndim else total)])

        return A @ B.T, pullback

    def diag(self, X: Array) -> Array:
        return np.square(self.features(X)).sum(axis=1)

    def _to_inputs(self, gradient: Array, width: int) -> Array:
        """Turn a gradient in the features into one in all `width` inputs."""
        full = np.zeros((*gradient.shape[:-1], width))
        full[..., self.columns] = gradient * (np.sqrt(self.variance.value) / self.lengthscale.value)
        return full

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        return self._to_inputs(W @ self.features(Z), X.shape[1])

    def diag_gradient(self, X: Array) -> Array:
        return self._to_inputs(2 * self.features(X), X.shape[1])


@dataclass(frozen=True, eq=False, repr=False)
class Periodic(Leaf):
    """``k = variance · exp(−2 Σⱼ sin²(π (xⱼ − zⱼ) / period) / lengthscale²)``.

    Parameters
    ----------
    period
        In the columns' units. Give a good start: the evidence has many peaks in it.
    lengthscale
        Without a unit. Small values allow sharp shapes within a period; large ones leave a sine wave.
    """

    hyperparameters = ("variance", "period", "lengthscale")

    period: Any = None
    lengthscale: Any = None

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        if np.ndim(self.period.value) or np.ndim(self.lengthscale.value):
            raise ValueError(
                "Periodic takes one period and one lengthscale. Multiply kernels to give columns their own."
            )
        spread = float(scaling.spread.take(self.columns).mean())
        return {
            "period": self.period.completed(spread, 1.0, (1e-4, 1e2)),
            "lengthscale": self.lengthscale.completed(1.0, 1.0, (5e-2, 1e2)),
        }

    def lowered(self) -> Lowered:
        frequency = 2 * np.pi / self.period.value
        return Lowered(SQUARED_EXPONENTIAL, [self.variance.value], self.lengthscale.value, frequency=frequency)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self.select(X), self.select(X if Z is None else Z)
        sharpness = 2 / self.lengthscale.value**2
        exponent, stretch = np.zeros((2, len(A), len(B)))
        for a, b in zip(A.T, B.T, strict=True):
            a, b = ((values - b[:1].sum()) * (np.pi / self.period.value) for values in (a, b))
            # The angle-difference formulas spare a sine for each pair of rows.
            left, right = np.array([np.sin(a), np.cos(a)]).T, np.array([np.cos(b), np.sin(b)])
            sine = left * [1, -1] @ right
            exponent += sharpness * sine**2
            stretch += 2 * sharpness * np.subtract.outer(a, b) * sine * (left @ right[::-1])
        K = self.variance.value * np.exp(-exponent)

        def pullback(W: Array) -> Array:
            G = W * K
            return np.column_stack([G.sum(axis=1), (G * stretch).sum(axis=1), 2 * (G * exponent).sum(axis=1)])

        return K, pullback

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        frequency = 2 * np.pi / self.period.value
        G = W * self.matrix(X, Z) * (-frequency / self.lengthscale.value**2)
        gradient = np.zeros((len(W), *X.shape))
        for column in self.columns:
            gradient[..., column] = (G * np.sin(frequency * np.subtract.outer(X[:, column], Z[:, column]))).sum(axis=2)
        return gradient


@dataclass(frozen=True, eq=False, repr=False)
class White(Leaf):
    """Independent noise: `variance` between a row and itself, and zero between two sets of rows."""

    flat = True
    variance: Any = field(default=None, kw_only=False)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        K = np.diag(self.diag(X)) if Z is None else np.zeros((len(X), len(Z)))
        if Z is not None:
            return K, lambda W: np.zeros((len(X), 1))
        return K, lambda W: self.variance.value * np.broadcast_to(W, K.shape).diagonal()[:, None]
