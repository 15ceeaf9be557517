"""Inducing points: where they go, and the whitened features that they give."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.metric import label_columns, learned_metric
from livegp.inference.posterior import Posterior
from livegp.kernels import Kernel
from livegp.numerics.linalg import Factor, pivoted_cholesky

_CANDIDATES = 6  # rows looked at for each point
_ROUNDING = 1e-12  # a smaller share of the prior variance cannot be told from nothing


class InducingBasis(NamedTuple):
    """``f(x) ≈ φ(x)ᵀv`` with ``v ~ N(0, I)``, for ``φ(x) = L⁻¹ k(Z,x)`` and ``k(Z,Z) = L Lᵀ``."""

    kernel: Kernel
    Z: Array
    factor: Factor

    @classmethod
    def of(cls, kernel: Kernel, Z: Array) -> "InducingBasis":
        """Return the basis of a bound kernel at the points `Z`."""
        return cls(kernel, Z, Factor.of(_floored(kernel, Z)))

    def features(self, X: Array) -> tuple[Array, Array]:
        """Return ``Φ`` as ``(rows, points)``, and the variance of each row that it leaves unexplained."""
        features = self.factor.whiten(self.kernel.matrix(X, self.Z).T).T
        return features, np.maximum(self.kernel.diag(X) - np.einsum("ik,ik->i", features, features), 0.0)

    def covering(self, X: Array, tolerated: float, most: int) -> "InducingBasis":
        """Return the basis with rows of `X` added, up to `most` points, where more than `tolerated` is unexplained."""
        X = X[:: -(-len(X) // 2000)]
        features, left = self.features(X)
        X, features = X[left > tolerated], features[left > tolerated]
        if not len(X) or len(self.Z) >= most:
            return self
        order = pivoted_cholesky(self.kernel.matrix(X, X) - features @ features.T, tolerated / 3)[0]
        Z = X[order[: most - len(self.Z)]]
        factor = self.factor.append(self.kernel.matrix(self.Z, Z), _floored(self.kernel, Z))
        return InducingBasis(self.kernel, np.concatenate([self.Z, Z]), factor)

    def posterior(self, mean: Array, precision: Factor, offset: float = 0.0, scale: float = 1.0) -> Posterior:
        """Return the process whose whitened inducing values `v` have this mean and this factored precision."""
        return Posterior(self.kernel, self.Z, self.factor.back_solve(mean), self.factor, offset, scale, precision)


def _floored(kernel: Kernel, Z: Array) -> Array:
    """Return the points' covariance. A fixed floor keeps the evidence smooth where they crowd together."""
    K = kernel.matrix(Z, Z)
    K.flat[:: len(Z) + 1] = kernel.diag(Z) * (1 + _ROUNDING)
    return K


def greedy_points(kernel: Kernel, X: Array, count: int, rng: np.random.Generator, enough: float = 0.0) -> Array:
    """Return up to `count` rows of `X` that explain most of a bound kernel's variance, the most useful first.

    This is a pivoted Cholesky factorisation in blocks. Candidates are drawn in proportion to the variance still
    unexplained, because always taking the largest spends the points on stray rows. Fewer are returned once
    the mean variance left is at most `enough`. The cost is ``count³``, however many rows there are.
    """
    X = X[rng.choice(len(X), min(len(X), max(_CANDIDATES * count, 2000)), replace=False)]
    count, left = min(count, len(X)), np.array(kernel.diag(X))
    floor, features, chosen = 100 * _ROUNDING * left.max(), np.empty((count, len(X))), list[int]()
    while (done := len(chosen)) < count and (live := np.flatnonzero(left > floor)).size:
        wanted = min(count - done, max(done // 4, 4))
        drawn = rng.choice(live, min(2 * wanted, len(live)), replace=False, p=left[live] / left[live].sum())
        corner = kernel.matrix(X[drawn], X[drawn]) - features[:done, drawn].T @ features[:done, drawn]
        np.fill_diagonal(corner, left[drawn])
        order, L = pivoted_cholesky(corner, floor)
        new = drawn[order[:wanted]]
        cross = kernel.matrix(X[new], X) - features[:done, new].T @ features[:done]
        block = features[done : done + len(new)] = Factor(L[: len(new), : len(new)].copy()).whiten(cross)
        left -= np.einsum("ki,ki->i", block, block)
        left[new] = 0.0
        chosen.extend(new)
        if left.sum() <= enough * (len(X) - len(chosen)):
            break
    return X[chosen or [0]]


def kmeans_points(kernel: Kernel, X: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` centres of clusters in the learned metric. Labels come from each centre's nearest row."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances_argmin

    X = X[rng.choice(len(X), min(len(X), 4 * _CANDIDATES * count), replace=False)]
    metric = learned_metric(kernel, X)
    points = (X - X[0]) * metric
    count = min(count, len(np.unique(points, axis=0)))
    centres = KMeans(count, max_iter=20, random_state=rng.integers(2**31)).fit(points).cluster_centers_
    Z, numbers = (
        X[pairwise_distances_argmin(centres, points)],
        np.setdiff1d(np.flatnonzero(metric), label_columns(kernel)),
    )
    Z[:, numbers] = X[0, numbers] + centres[:, numbers] / metric[numbers]
    return Z
