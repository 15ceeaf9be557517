"""Targets with gaps, or several kernels: one covariance over all the values seen, ordered by output."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from livegp.core.arrays import Array
from livegp.core.parameters import fixed
from livegp.core.progress import counted
from livegp.inference.exact import Data, Prior
from livegp.inference.inducing import greedy_points
from livegp.inference.outputs.coregionalisation import Coregion
from livegp.inference.outputs.model import OutputModel
from livegp.inference.sparse import Approximation
from livegp.kernels import Constant, Kernel, Sum
from livegp.numerics.linalg import Factor, halved, spectrum

# An output seen only in one region has a mean unlike its true one, so each has an unknown offset of this variance.
OFFSET = 10.0


class View(NamedTuple):
    """What is seen of one output: its values at `Z`, or the sums ``mixᵀ f(Z)`` of them."""

    Z: Array
    mix: Array | None = None

    def of(self, at_points: Array) -> Array:
        """Turn covariances with the values at `Z`, by column, into covariances with what is seen."""
        return at_points if self.mix is None else at_points @ self.mix


def _terms(prior: Coregion) -> list[tuple[Kernel, Array]]:
    return [*((term.kernel, term.B) for term in prior.terms), (Constant(fixed(OFFSET)), np.eye(len(prior.noise.value)))]


@dataclass(frozen=True, eq=False)
class JointPosterior:
    """Outputs given their `views`, whose covariance has this `factor`. The interface is `KroneckerPosterior`'s."""

    prior: Coregion
    views: list[View]
    weights: Array
    factor: Factor

    @property
    def size(self) -> int:
        return len(self.views) * len(self.weights)

    def _cross(self, X: Array) -> Array:
        """Return the covariances with all that is seen, as ``(rows, outputs, seen)``."""
        blocks = (
            sum(view.of(kernel.matrix(X, view.Z))[:, None] * B[:, p, None] for kernel, B in _terms(self.prior))
            for p, view in enumerate(self.views)
        )
        return np.concatenate(list(blocks), axis=2)

    def mean(self, X: Array) -> Array:
        return self._cross(X) @ self.weights

    def moments(self, X: Array) -> tuple[Array, Array]:
        cross = self._cross(X)
        white = self.factor.whiten(cross.reshape(-1, len(self.weights)).T).T.reshape(cross.shape)
        prior = sum(kernel.diag(X)[:, None, None] * B for kernel, B in _terms(self.prior))
        return cross @ self.weights, prior - white @ white.transpose(0, 2, 1)

    def covariance(self, X: Array) -> Array:
        white = self.factor.whiten(self._cross(X).reshape(-1, len(self.weights)).T)
        prior: Any = sum(kernel.matrix(X, X)[:, None, :, None] * B[:, None] for kernel, B in _terms(self.prior))
        return prior - (white.T @ white).reshape(prior.shape)

    def gradients(self, X: Array, readout: Array) -> Array:
        W, slopes = np.empty((2, len(X), len(self.weights))), np.zeros((2, *X.shape))
        W[0], W[1] = self.weights, -2 * self.factor.solve((readout @ self._cross(X)).T).T
        sizes = [len(view.Z if view.mix is None else view.mix.T) for view in self.views]
        for kernel, B in _terms(self.prior):
            slopes[1] += readout @ B @ readout * kernel.diag_gradient(X)
            for share, view, part in zip(readout @ B, self.views, np.split(W, np.cumsum(sizes)[:-1], 2), strict=True):
                slopes += share * kernel.input_gradient(X, view.Z, part if view.mix is None else part @ view.mix.T)
        return slopes


class Joint(OutputModel):
    """Exact inference on any targets."""

    def __init__(self, prior: Coregion, X: Array, Y: Array) -> None:
        super().__init__(prior, X, Y)
        self.outputs, self.rows = np.nonzero(~np.isnan(Y.T))
        A, y = OFFSET * np.equal.outer(self.outputs, self.outputs), Y[self.rows, self.outputs]
        for term, K in zip(prior.terms, self.matrices, strict=True):
            A += _spread(K, self.rows) * _spread(term.B, self.outputs)
        A.flat[:: len(A) + 1] += prior.noise.value[self.outputs]
        self.factor = Factor.of(A)
        self.weights, self.alpha = self.factor.solve(y), np.zeros(Y.shape)
        self.alpha[self.rows, self.outputs] = self.weights
        self.loss = 0.5 * float(y @ self.weights + self.factor.logdet())

    @cached_property
    def _half_inverse(self) -> Array:
        """The triangle H for which ``A⁻¹ = H + Hᵀ``."""
        return halved(self.factor.lower_inverse())

    def traces(self) -> tuple[list[tuple[Array, Array]], Array]:
        half, (rows, outputs) = self._half_inverse, self.Y.shape
        in_terms = [
            (
                _gather(half * _spread(term.B, self.outputs), self.rows, rows),
                _gather(half * _spread(K, self.rows), self.outputs, outputs),
            )
            for term, K in zip(self.prior.terms, self.matrices, strict=True)
        ]
        return in_terms, np.bincount(self.outputs, 2 * half.diagonal(), outputs)

    def whiten(self, V: Array) -> Array:
        return self.factor.whiten(V[:, self.rows, self.outputs].T).T

    def row_precisions(self) -> Array:
        seen, position = ~np.isnan(self.Y), np.zeros(self.Y.shape, int)
        position[self.rows, self.outputs] = np.arange(len(self.rows))
        half = self._half_inverse[position[:, :, None], position[:, None]]
        return np.where(seen[:, :, None] & seen[:, None], half + half.transpose(0, 2, 1), np.eye(seen.shape[1]))

    def posterior(self) -> JointPosterior:
        return JointPosterior(self.prior, [View(self.X[~np.isnan(y)]) for y in self.Y.T], self.weights, self.factor)


def _spread(matrix: Array, index: Array) -> Array:
    return matrix.take(index, axis=1).take(index, axis=0)


def _gather(half: Array, index: Array, size: int) -> Array:
    """Undo `_spread` on ``half + halfᵀ``, by summing."""
    sums = csr_array((np.ones(len(index)), (index, np.arange(len(index)))), (size, len(index)))
    gathered = sums @ (sums @ half).T
    return gathered + gathered.T


def _summary(prior: Coregion, output: int, data: Data, points: int, rng: np.random.Generator) -> tuple[View, Array]:
    """Return a view of one output through its own inducing points, and values of unit noise that carry its rows."""
    kernel = Sum.of(*(float(B[output, output]) * kernel for kernel, B in _terms(prior)))
    alone = Prior(kernel, fixed(prior.noise.value[output]))
    approximation = Approximation.of(alone, greedy_points(kernel, data.X, points, rng), fitc=True)
    sums, (_, Z, factor) = approximation.sums(data), approximation.basis
    s, V = spectrum(sums.gram)
    informative = s > 1e-14 * s[-1]
    root, V = np.sqrt(s[informative]), V[:, informative]
    return View(Z, factor.back_solve(V * root)), sums.projection @ V / root


def through_points(prior: Coregion, X: Array, Y: Array, points: int, rng: np.random.Generator) -> JointPosterior:
    """Condition on any targets. An output with more than `points` rows is seen through that many inducing points."""
    views, values, noise = [], [], []
    for output in counted(range(Y.shape[1])):
        data = Data(X, Y[:, output], np.full(len(X), np.nan)).take(~np.isnan(Y[:, output]))
        view, y = _summary(prior, output, data, points, rng) if len(data.y) > points else (View(data.X), data.y)
        views.append(view)
        values.append(y)
        noise.append(np.full(len(y), prior.noise.value[output] if view.mix is None else 1.0))
    ends = np.cumsum([0, *map(len, values)])
    A = np.diag(np.concatenate(noise))
    for p, r in zip(*np.tril_indices(len(views)), strict=True):
        block: Any = sum(B[p, r] * kernel.matrix(views[r].Z, views[p].Z) for kernel, B in _terms(prior))
        A[ends[p] : ends[p + 1], ends[r] : ends[r + 1]] += views[r].of(views[p].of(block).T)
    factor = Factor.of(A)
    return JointPosterior(prior, views, factor.solve(np.concatenate(values)), factor)
