"""The one posterior type. Prediction and optimisation see only this, whatever inference made it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.threads import spread
from livegp.kernels import Kernel
from livegp.numerics.linalg import Factor

ROUNDING = 1e-14  # a smaller share of the prior variance is rounding error, which varies with the batch
_BLOCK = 2**17  # covariances held at once


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian process of mean ``offset + k(x,Z) weights`` and covariance ``scale · (k − φᵀφ + φᵀB⁻¹φ)``.

    The features are ``φ(x) = L⁻¹ k(Z,x)``, for ``A = L Lᵀ``.

    Attributes
    ----------
    kernel
        Bound, and including the terms that stand for an unknown mean.
    Z
        The training rows, or the inducing points.
    factor
        Of ``A``: the covariance of the targets in exact inference, and otherwise that of the inducing values.
    scale
        The allowance for uncertain hyperparameters.
    inner
        Of ``B``, the posterior precision of the whitened inducing values. None drops the last term.
    """

    kernel: Kernel
    Z: Array
    weights: Array
    factor: Factor
    offset: float = 0.0
    scale: float = 1.0
    inner: Factor | None = None

    def blocks(self, count: int) -> list[slice]:
        """Split `count` rows into runs that keep memory bounded and the matrix products efficient."""
        size = max(256, _BLOCK // len(self.Z))
        return [slice(start, start + size) for start in range(0, count, size)]

    def mean(self, X: Array) -> Array:
        """Return the mean at each row, at a cost of ``len(Z)`` per row."""
        mean = np.empty(len(X))
        blocks = self.blocks(len(X))
        for rows, cross in zip(blocks, spread(lambda rows: self.kernel.matrix(X[rows], self.Z), blocks), strict=True):
            mean[rows] = self._mean(cross)
        return mean

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of the function at each row."""
        mean, variance = np.empty((2, len(X)))
        blocks = self.blocks(len(X))
        for rows, found in zip(blocks, spread(lambda rows: self._moments(X[rows]), blocks), strict=True):
            mean[rows], variance[rows], *_ = found
        return mean, variance

    def covariance(self, X: Array, others: Array | None = None) -> Array:
        """Return the covariance of the function between the rows of `X`, or between them and `others`."""
        _, variance, white, kept = self._moments(X)
        _, _, other_white, other_kept = (0, 0, white, kept) if others is None else self._moments(others)
        covariance = self.kernel.matrix(X, X if others is None else others) - white @ other_white.T
        if self.inner is not None:
            covariance += kept @ other_kept.T
        covariance *= self.scale
        if others is None:
            np.fill_diagonal(covariance, variance)
        return covariance

    def gradients(self, X: Array) -> tuple[Array, Array, Array, Array]:
        """Return the mean, the variance, and the gradient of each in the inputs, of shape ``(n, d)``."""
        (mean, variance), slopes = np.empty((2, len(X))), np.empty((2, *X.shape))
        for rows in self.blocks(len(X)):
            mean[rows], variance[rows], white, kept = self._moments(X[rows])
            if self.inner is not None:
                white = white - self.inner.back_solve(kept.T).T
            W = np.empty((2, *white.shape))
            W[0], W[1] = self.weights, -2 * self.factor.back_solve(white.T).T
            slopes[:, rows] = self.kernel.input_gradient(X[rows], self.Z, W)
        return mean, variance, slopes[0], self.scale * (slopes[1] + self.kernel.diag_gradient(X))

    def _mean(self, cross: Array) -> Array:
        # Unlike BLAS, einsum sums each row in the same order whatever else is in the batch.
        return self.offset + np.einsum("ik,k->i", cross, self.weights)

    def _moments(self, X: Array) -> tuple[Array, Array, Array, Array]:
        """Return the mean, the variance, the features, and the features whitened by `inner`."""
        cross, prior = self.kernel.matrix(X, self.Z), self.kernel.diag(X)
        white = self.factor.whiten(cross.T).T
        kept = white[:, :0] if self.inner is None else self.inner.whiten(white.T).T
        variance = prior - np.einsum("ik,ik->i", white, white) + np.einsum("ik,ik->i", kept, kept)
        return self._mean(cross), self.scale * np.maximum(variance, ROUNDING * prior), white, kept


def normal_draws(mean: Any, covariance: Array, size: Any, count: int, rng: np.random.Generator) -> Array:
    """Return draws as ``(count, rows)``. `size` is the prior variance, to which any jitter is relative."""
    root = Factor.of(covariance, np.broadcast_to(np.where(size > 0, size, 1.0), len(covariance))).L
    return mean + rng.standard_normal((count, len(root))) @ root.T
