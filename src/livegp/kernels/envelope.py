"""A variance that changes with the inputs: that of the noise, or the amplitude of a kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels.base import Derivatives, Leaf, Product, Pullback
from livegp.numerics.linalg import symmetric_times

_SQUEEZE = 0.6  # per standard deviation: an even spread of rows then covers four fifths of (0, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Envelope(Leaf):
    """``k = s(x) s(z)``, with ``log s² = Σₚ weightsₚ φₚ(x)``. Each feature φ reads one column.

    On numbers it is ``cos(π·wave·u)``, where u maps the column smoothly onto (0, 1), so that the variance levels off
    beyond the rows. On labels it is 1 for the label of code `center`, and `wave` is 0.

    Parameters
    ----------
    basis
        A row per feature: the place of its column in `columns`, then `wave`, `center` and `spread`.
    """

    hyperparameters = ("variance", "weights")

    weights: Any = None
    basis: Any = None

    def _angles(self, X: Array) -> tuple[Array, Array, Array]:
        place, wave, center, spread = self.basis.T
        gap = self.select(X)[:, place.astype(int)] - center
        u = np.tanh(gap * (_SQUEEZE / spread))
        return gap, u, np.pi / 2 * wave * (1 + u)

    def features(self, X: Array) -> Array:
        """Return φ as ``(rows, features)``."""
        gap, _, angle = self._angles(X)
        return np.where(self.basis[:, 1] > 0, np.cos(angle), gap == 0)

    def diag(self, X: Array) -> Array:
        return self.variances(self.features(X))

    def variances(self, features: Array) -> Array:
        """Return s² at rows with these `features`."""
        return self.variance.value * np.exp(features @ self.weights.value)

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        others = X if Z is None else Z
        K = np.outer(np.sqrt(self.diag(X)), np.sqrt(self.diag(others)))

        def pullback(W: Array) -> Array:
            total = (G := W * K).sum(axis=1, keepdims=True)
            return np.hstack([total, (total * self.features(X) + G @ self.features(others)) / 2])

        return K, pullback

    def _log_slope(self, X: Array) -> Array:
        _, u, angle = self._angles(X)
        rate = np.pi / 2 * self.basis[:, 1] * (1 - u**2) * _SQUEEZE / self.basis[:, 3]
        column = np.take(self.columns, self.basis[:, 0].astype(int))
        return -(self.weights.value * np.sin(angle) * rate) @ np.equal.outer(column, range(X.shape[1]))

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        return (W @ np.sqrt(self.diag(Z)) * np.sqrt(self.diag(X)))[:, :, None] * self._log_slope(X) / 2

    def diag_gradient(self, X: Array) -> Array:
        return self.diag(X)[:, None] * self._log_slope(X)

    def __repr__(self) -> str:
        return f"Envelope(columns={self.columns})"


class Modulated(Product):
    """A kernel times an `Envelope`, which only rescales its rows and columns and so keeps its fast path."""

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        *factors, envelope = self.parts
        assert isinstance(envelope, Envelope)
        own, features = np.zeros(K.shape), np.ones((1 + len(envelope.basis), len(X)))
        features[1:], inner = envelope.features(X).T, Product.of(*factors).accumulate(X, own)
        s = np.sqrt(envelope.variances(features[1:].T))
        own *= s
        own *= s[:, None]
        K += own

        def derivatives(W: Array, alpha: Array) -> Array:
            sums = np.einsum("ik,ik->i", W, own) + np.einsum("ik,ik->k", W, own)
            moved = features * symmetric_times(own, alpha) + [symmetric_times(own, f * alpha) for f in features]
            scaled = W * s
            scaled *= s[:, None]
            rows = inner(scaled, s * alpha)
            rows[:, 1:] *= s
            return np.vstack([rows, np.column_stack([features @ sums, moved]) / 2])

        return derivatives
