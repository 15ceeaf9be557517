"""The broad shape of an objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Leaf
from livegp.kernels.base import Derivatives, Pullback
from livegp.numerics.jit import compiled


@dataclass(frozen=True, eq=False, repr=False)
class QuadraticTrend(Leaf):
    """A quadratic trend on the unit cube: ``Σⱼ aⱼvⱼ + (b + cⱼ)(vⱼ² − ⅓)`` for ``v = 2u − 1``, with normal coefficients.

    People put bounds where results are poor, so most objectives rise towards them. Sharing `b` learns that from
    a few points, where a stationary kernel would have to visit the corners of every dimension.

    Parameters
    ----------
    variance, linear, quadratic
        The variances of `b`, of each `aⱼ` and of each `cⱼ`, times the number of columns.
    """

    hyperparameters = ("variance", "linear", "quadratic")

    linear: Any = None
    quadratic: Any = None

    def _variances(self) -> tuple[float, float, float]:
        return float(self.variance.value), float(self.linear.value), float(self.quadratic.value)

    def _features(self, X: Array) -> Array:
        return _features(self.select(X), *self._variances())

    def _by_parameter(self, by_feature: Array) -> Array:
        return np.add.reduceat(by_feature, [0, 1, 1 + len(self.columns)], axis=-1)

    def matrix(self, X: Array, Z: Array) -> Array:
        return self._features(X) @ self._features(Z).T

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self._features(X), self._features(X if Z is None else Z)
        return A @ B.T, lambda W: self._by_parameter(A * (W @ B))

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        A = self._features(X)
        K += A @ A.T
        return lambda W, alpha: self._by_parameter(np.vstack([(A * (W @ A)).sum(axis=0), A * (alpha @ A)])).T

    def diag(self, X: Array) -> Array:
        A = self._features(X)
        return np.vecdot(A, A)

    def _pull(self, X: Array, weights: Array) -> Array:
        """Turn weights on the features into a gradient in the inputs."""
        return _pull(np.ascontiguousarray(X), np.array(self.columns), weights, *self._variances())

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        return np.array([self._pull(X, weights) for weights in W @ self._features(Z)])

    def diag_gradient(self, X: Array) -> Array:
        return self._pull(X, 2 * self._features(X))


@compiled
def _features(U: Array, shared: float, linear: float, quadratic: float) -> Array:
    """Return ``Φ`` with ``K = ΦΦᵀ``: the shared square, each column, then each column's square."""
    n, d = U.shape
    features = np.zeros((n, 1 + 2 * d))
    b, a, c = np.sqrt(shared / d), np.sqrt(linear / d), np.sqrt(quadratic / d)
    for i in range(n):
        for j in range(d):
            v = 2 * U[i, j] - 1
            features[i, 0] += b * (v * v - 1 / 3)
            features[i, 1 + j], features[i, 1 + d + j] = a * v, c * (v * v - 1 / 3)
    return features


@compiled
def _pull(X: Array, columns: Any, weights: Array, shared: float, linear: float, quadratic: float) -> Array:
    d, gradient = len(columns), np.zeros(X.shape)
    b, a, c = np.sqrt(shared / d), np.sqrt(linear / d), np.sqrt(quadratic / d)
    for i in range(len(X)):
        for j in range(d):
            curved = b * weights[i, 0] + c * weights[i, 1 + d + j]
            gradient[i, columns[j]] = 2 * a * weights[i, 1 + j] + (8 * X[i, columns[j]] - 4) * curved
    return gradient
