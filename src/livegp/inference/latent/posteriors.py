"""What a classifier keeps of its latent functions, and how that becomes class probabilities."""

from dataclasses import dataclass

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.latent.softmax import independent, log_proba, mean_log_proba
from livegp.inference.posterior import Posterior
from livegp.numerics.linalg import Factor


def shared_covariance(coupling: Factor, pulls: list[Array]) -> Array:
    """Return ``pullsᶜᵀ M⁻¹ pullsᵈ`` for each column, as ``(columns, functions, functions)``."""
    white = np.stack([coupling.whiten(pull).T for pull in pulls], axis=1)
    return white @ white.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class GaussianLatents:
    """One posterior per function.

    Attributes
    ----------
    coupling
        The factor of ``M = Σ A⁻¹``, through which Laplace's approximation correlates three or more classes.
    """

    posteriors: list[Posterior]
    coupling: Factor | None = None

    @property
    def size(self) -> int:
        """About how many numbers are held for each row predicted."""
        return len(self.posteriors) * len(self.posteriors[0].Z)

    def mean(self, X: Array) -> Array:
        """Return the mean of each function at each row."""
        first = self.posteriors[0]
        return np.array([posterior.weights for posterior in self.posteriors]) @ first.kernel.matrix(X, first.Z).T

    def _parts(self, X: Array) -> tuple[Array, Array, Array | None]:
        mean, variance = np.stack([posterior.moments(X) for posterior in self.posteriors], axis=1)
        if self.coupling is None:
            return mean, variance, None
        cross = self.posteriors[0].kernel.matrix(X, self.posteriors[0].Z).T
        return mean, variance, shared_covariance(self.coupling, [p.factor.solve(cross) for p in self.posteriors])

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and variance of each function at each row."""
        mean, variance, shared = self._parts(X)
        return mean, variance if shared is None else variance + np.einsum("icc->ci", shared)

    def log_proba(self, X: Array) -> Array:
        """Return the log probability of each class at each row."""
        mean, variance, shared = self._parts(X)
        return mean_log_proba(mean, variance if shared is None else variance + independent(shared))


@dataclass(frozen=True, eq=False)
class SampledLatents:
    """Draws of the functions at the training rows, each of which extends to a Gaussian process.

    Attributes
    ----------
    given_values
        The posterior given exact values at the training rows. Only its variance is used.
    weights
        ``K⁻¹ f`` for each draw, as ``(draws, functions, rows)``.
    normals
        Standard normal values of shape ``(repeats, draws, functions)``, which average over the variance left.
    """

    given_values: Posterior
    weights: Array
    normals: Array

    @property
    def size(self) -> int:
        """About how many numbers are held for each row predicted."""
        return self.normals.size + len(self.given_values.Z)

    def mean(self, X: Array) -> Array:
        """Return the mean of each function at each row."""
        return self.weights.mean(axis=0) @ self.given_values.kernel.matrix(X, self.given_values.Z).T

    def _parts(self, X: Array) -> tuple[Array, Array]:
        cross = self.given_values.kernel.matrix(X, self.given_values.Z)
        means = self.weights.reshape(-1, cross.shape[1]) @ cross.T
        return means.reshape(*self.weights.shape[:2], -1), self.given_values.moments(X)[1]

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and variance of each function at each row."""
        means, variance = self._parts(X)
        # The level that three or more classes share is not drawn: the labels leave it at its prior.
        count = means.shape[1]
        level = (self.given_values.kernel.diag(X) - variance) / count * (count > 1)
        return means.mean(axis=0), means.var(axis=0) + variance + level

    def log_proba(self, X: Array) -> Array:
        """Return the log probability of each class at each row."""
        means, variance = self._parts(X)
        draws = (means + normals[..., None] * np.sqrt(variance) for normals in self.normals)
        proba = np.mean([np.exp(log_proba(f)).mean(axis=0) for f in draws], axis=0)
        return np.log(np.maximum(proba, np.finfo(float).tiny))
