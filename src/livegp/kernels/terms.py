"""A kernel lowered to a sum of stationary terms: the array side of `livegp.kernels.fused`."""

from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import fused


class Terms(NamedTuple):
    """``Σₜ variances[t] · profile(r²ₜ)``, where `columns` are dealt evenly, in order, to the terms."""

    profile: tuple[int, float]
    variances: Array
    lengthscale: Array
    columns: Any

    def scaled(self, X: Array, Z: Array) -> Array:
        """Return `X` as ``(terms, columns per term, n)``. Centring on `Z` keeps the digits of large offsets."""
        origin = Z[0].take(self.columns) if len(Z) else 0.0
        points = (X.take(self.columns, axis=1) - origin) / self.lengthscale
        return np.ascontiguousarray(points.T).reshape(
            len(self.variances), len(self.columns) // len(self.variances), len(X)
        )

    def matrix(self, X: Array, Z: Array) -> Array:
        """Return the covariance of `X` and `Z`."""
        K = np.zeros((len(X), len(Z)))
        fused.add_terms(*self.profile, self.variances, self.scaled(X, Z), self.scaled(Z, Z), K, False)
        return K

    def accumulate(self, X: Array, K: Array) -> Array:
        """Add the covariance of `X` to the lower triangle of `K`. Returns the scaled points, for `derivatives`."""
        A = self.scaled(X, X)
        fused.add_terms(*self.profile, self.variances, A, A, K, True)
        return A

    def derivatives(self, A: Array, W: Array, alpha: Array) -> Array:
        """Return ``Σ W∘∂K`` followed by ``∂K α`` along the last axis of ``(terms, 1 + columns per term, 1 + n)``.

        The middle axis holds the term's log variance, then its log length scales.
        """
        terms, width, n = A.shape
        totals, V = np.zeros((terms, 1 + width)), np.zeros((terms, 1 + width, n))
        fused.pull_triangle(*self.profile, A, W, alpha, totals, V)
        joined = np.concatenate([totals[:, :, None], V], axis=2)
        joined *= self.variances[:, None, None]
        joined[:, 1:] *= -2
        return joined

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        """Return what `Kernel.input_gradient` does."""
        A = self.scaled(X, Z)
        pulled = np.empty((len(W), len(X), *A.shape[:2]))
        fused.pull_inputs(*self.profile, A, self.scaled(Z, Z), np.require(W, float, ["C", "W"]), pulled)
        pulled *= self.variances[:, None]
        gradient = np.zeros((len(W), *X.shape))
        gradient[:, :, self.columns] = pulled.reshape(len(W), len(X), len(self.columns)) / self.lengthscale
        return gradient
