"""Prediction from each row's nearest training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.core.arrays import Array
from livegp.core.threads import runs, spread
from livegp.inference.exact import Data, Exact, Prior
from livegp.inference.posterior import ROUNDING, Posterior
from livegp.kernels import Constant, Kernel, Sum
from livegp.kernels.fused import add_terms
from livegp.kernels.stationary import Radial
from livegp.numerics.linalg import stacked_cholesky

_CHUNK = 2**20  # covariances held by one thread
_JOINT_ROWS = 3000  # the most neighbours behind a covariance, which is exact inference on them


@dataclass(frozen=True, eq=False)
class LocalPosterior:
    """Answers as a `Posterior` does, by exact inference on the `count` rows of `data` nearest in `metric`."""

    prior: Prior
    data: Data
    metric: Array
    count: int
    scale: float = 1.0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tree"}

    @property
    def kernel(self) -> Kernel:
        """That of the whole function."""
        return self.prior.covariance()

    @cached_property
    def tree(self) -> KDTree:
        """The training rows, in the metric."""
        return KDTree(self.placed(self.data.X), leafsize=32, balanced_tree=False)

    def mean(self, X: Array) -> Array:
        """Return the mean at each row."""
        return self.moments(X)[0]

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of the function at each row."""
        mean, variance = self._kriged(X, lambda rows: self._nearest(X[rows], self.count))
        return mean, self.scale * variance

    def left_out(self, rows: Any, copies: Any = 1) -> tuple[Array, Array]:
        """Return the error of the training rows at these positions when the others predict them, and its variance.

        `copies` counts, for each, the rows at its place that go with it, itself included.
        """
        data, copies = self.data.take(rows), np.broadcast_to(copies, len(rows))
        most = copies.max(initial=1)

        def others(part: slice) -> Any:
            near = self._nearest(data.X[part], self.count + most)
            near = np.take_along_axis(near, np.argsort(near != rows[part, None], axis=1, kind="stable"), axis=1)
            return np.take_along_axis(near, copies[part, None] + np.arange(near.shape[1] - most), axis=1)

        mean, variance = self._kriged(data.X, others)
        return data.y - mean, variance + self.prior.noise_at(data)

    def covariance(self, X: Array) -> Array:
        """Return a covariance with the variances of `moments`, and the correlations given all rows' neighbours."""
        near = self._nearest(X, self.count).T.ravel()
        near = near[np.sort(np.unique(near, return_index=True)[1])[: max(_JOINT_ROWS, len(X))]]
        covariance = self._exact(near).covariance(X)
        stretch = np.sqrt(self.moments(X)[1] / np.maximum(covariance.diagonal(), 1e-300))
        return covariance * np.outer(stretch, stretch)

    def gradients(self, X: Array) -> tuple[Array, ...]:
        """Return what `Posterior.gradients` does, for each row's own neighbours."""
        rows = [self._exact(near).gradients(x[None]) for x, near in zip(X, self._nearest(X, self.count), strict=True)]
        return tuple(map(np.concatenate, zip(*rows, strict=True)))

    def _exact(self, rows: Any) -> Posterior:
        return Exact(self.prior, self.data.take(rows)).posterior(self.scale)

    def placed(self, X: Array) -> Array:
        """Return rows as points whose distances are the metric's."""
        return (X - self.data.X[0]) * self.metric

    def _nearest(self, X: Array, count: int) -> Any:
        return self.tree.query(self.placed(X), min(count, len(self.data.y)), eps=0.25)[1].reshape(len(X), -1)

    def _kriged(self, X: Array, neighbours: Callable[[slice], Any]) -> Array:
        """Return the mean and the unscaled variance, given the training rows to use for each run of `X`."""
        kernel, _ = self.prior.covariance(), self.tree  # built here, or each thread would build its own

        def one(rows: slice) -> Array:
            near = neighbours(rows)
            given, k, prior = self.data.take(near), near.shape[1], kernel.diag(X[rows])
            # Below the neighbours' factor come L⁻¹k and L⁻¹y, whatever large numbers close the diagonal.
            K = _stacked(kernel, np.concatenate([given.X, X[rows, None], X[rows, None]], axis=1))
            K[:, k + 1, :k] = given.y - self.prior.offset
            K[:, range(k), range(k)] += self.prior.noise_at(given)
            K[:, k, k] = K[:, k + 1, k + 1] = 1e280
            cross, targets = stacked_cholesky(K)[:, k:, :k].transpose(1, 0, 2)
            variance = np.maximum(prior - np.einsum("ik,ik->i", cross, cross), ROUNDING * prior)
            return np.array([self.prior.offset + np.einsum("ik,ik->i", cross, targets), variance])

        return np.hstack([np.empty((2, 0)), *spread(one, runs(len(X), _CHUNK // (self.count + 2) ** 2))])


def _stacked(kernel: Kernel, points: Array) -> Array:
    """Return the lower triangle of a kernel's matrix on each of a stack of point sets."""
    parts = kernel.parts if isinstance(kernel, Sum) else (kernel,)
    count, size, width = points.shape
    K = np.full((count, size, size), sum((part.variance.value for part in parts if isinstance(part, Constant)), 0.0))
    for part in parts:
        if isinstance(part, Radial):
            form, flat = part.lowered(), points.reshape(-1, width)
            scaled = part.scaled(form, flat - np.repeat(points[:, 0], size, axis=0), np.zeros((1, width)))
            by_set = scaled.reshape(len(scaled), -1, count, size).transpose(2, 0, 1, 3).copy()
            add_terms(form.kind, form.shape, form.variances, by_set, by_set, K, True)
        elif not isinstance(part, Constant):
            for X, matrix in zip(points, K, strict=True):
                part.accumulate(X, matrix)
    return K
