"""Complete targets under one kernel: ``A = K ⊗ B + I ⊗ D``, solved without ever being formed.

With ``K = U diag(s) Uᵀ``, ``TᵀBT = diag(λ)`` and ``TᵀDT = I``, the entries of ``UᵀY T`` are independent, with
variances ``s·λ + 1``. The cost is one eigendecomposition of K, however many outputs there are.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import counted
from livegp.core.threads import runs
from livegp.inference.inducing import InducingBasis
from livegp.inference.outputs.coregionalisation import Coregion
from livegp.inference.outputs.model import OutputModel
from livegp.kernels import Kernel
from livegp.numerics.linalg import spectrum


@dataclass(frozen=True, eq=False)
class KroneckerPosterior:
    """Outputs of mean ``k(x,Z) weights``. `U` and `mixing` = B T lead to coordinates of these `precisions`."""

    kernel: Kernel
    B: Array
    Z: Array
    weights: Array
    U: Array
    mixing: Array
    precisions: Array

    @property
    def size(self) -> int:
        """About how many numbers are held for each row predicted."""
        return len(self.Z) + self.B.size

    def mean(self, X: Array) -> Array:
        """Return the mean of each output at each row."""
        return self.kernel.matrix(X, self.Z) @ self.weights

    def moments(self, X: Array) -> tuple[Array, Array]:
        """Return the mean, and the covariance between the outputs at each row."""
        cross = self.kernel.matrix(X, self.Z)
        explained = (np.square(cross @ self.U) @ self.precisions)[:, None] * self.mixing @ self.mixing.T
        return cross @ self.weights, self.kernel.diag(X)[:, None, None] * self.B - explained

    def covariance(self, X: Array) -> Array:
        """Return the covariance as ``(rows, outputs, rows, outputs)``."""
        rotated = self.kernel.matrix(X, self.Z) @ self.U
        explained = np.array([rotated * precisions @ rotated.T for precisions in self.precisions.T])
        prior = self.kernel.matrix(X, X)[:, None, :, None] * self.B[:, None]
        return prior - np.einsum("cik,pc,rc->ipkr", explained, self.mixing, self.mixing, optimize=True)

    def gradients(self, X: Array, readout: Array) -> Array:
        """Return the slopes of the mean and of the variance of ``readout · outputs``, as ``(2, rows, inputs)``."""
        rotated, W = self.kernel.matrix(X, self.Z) @ self.U, np.empty((2, len(X), len(self.Z)))
        W[0], W[1] = self.weights @ readout, -2 * rotated * (self.precisions @ (readout @ self.mixing) ** 2) @ self.U.T
        slopes = self.kernel.input_gradient(X, self.Z, W)
        slopes[1] += readout @ self.B @ readout * self.kernel.diag_gradient(X)
        return slopes


class Kronecker(OutputModel):
    """Exact inference on complete targets under one term."""

    def __init__(self, prior: Coregion, X: Array, Y: Array) -> None:
        super().__init__(prior, X, Y)
        self.s, self.U = spectrum(self.matrices[0])
        self._mix(prior)

    def remixed(self, prior: Coregion) -> "Kronecker":
        """Return the model under a prior of the same kernel, without decomposing it again."""
        other = copy(self)
        other.holds_kernel = True
        other._mix(prior)
        return other

    def _mix(self, prior: Coregion) -> None:
        self.prior, Y = prior, self.Y
        self.strengths, self.T = spectrum(prior.terms[0].B, np.diag(prior.noise.value))
        self.precisions, rotated = 1 / (1 + np.outer(self.s, self.strengths)), self.U.T @ Y @ self.T
        self.alpha = self.U @ (self.precisions * rotated) @ self.T.T
        logdet = len(Y) * np.log(prior.noise.value).sum() - np.log(self.precisions).sum()
        self.loss = 0.5 * float((self.precisions * rotated**2).sum() + logdet)

    def traces(self) -> tuple[list[tuple[Any, Array]], Array]:
        root = None if self.holds_kernel else self.U * np.sqrt(self.precisions @ self.strengths)
        in_B = self.T * (self.s @ self.precisions) @ self.T.T
        return [(None if root is None else root @ root.T, in_B)], np.square(self.T) @ self.precisions.sum(axis=0)

    def rotated(self, V: Array) -> Array:
        return np.tensordot(V, self.U, (-2, 0)).swapaxes(-1, -2)

    def whiten(self, V: Array) -> Array:
        return (V @ self.T * np.sqrt(self.precisions)).reshape(len(V), -1)

    def row_precisions(self) -> Array:
        return (np.square(self.U) @ self.precisions)[:, None] * self.T @ self.T.T

    def posterior(self) -> KroneckerPosterior:
        kernel, B = self.prior.terms[0].kernel, self.prior.terms[0].B
        return KroneckerPosterior(kernel, B, self.X, self.alpha @ B, self.U, B @ self.T, self.precisions)


def through_points(prior: Coregion, X: Array, Y: Array, Z: Array) -> KroneckerPosterior:
    """Condition on complete targets through the inducing points `Z`. What they miss counts as noise."""
    kernel, B = prior.terms[0].kernel, prior.terms[0].B
    basis, gram, projection, missed = (
        InducingBasis.of(kernel, Z),
        np.zeros((len(Z), len(Z))),
        np.zeros((len(Z), len(B))),
        0.0,
    )
    for rows in counted(runs(len(X), 4096)):
        features, left = basis.features(X[rows])
        gram += features.T @ features
        projection += features.T @ Y[rows]
        missed += left.sum() / len(X)
    s, V = spectrum(gram)
    strengths, T = spectrum(B, np.diag(prior.noise.value) + missed * B)
    precisions, U = 1 / (1 + np.outer(s, strengths)), basis.factor.back_solve(V)
    weights = U @ (precisions * (V.T @ projection @ T)) @ T.T @ B
    return KroneckerPosterior(kernel, B, Z, weights, U * np.sqrt(s), B @ T, precisions)
