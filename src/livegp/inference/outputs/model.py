"""The evidence of a coregionalised prior, whichever way its covariance ``A`` is solved."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.outputs.coregionalisation import Coregion
from livegp.numerics.evidence import Evidence
from livegp.numerics.linalg import block_diagonal


class OutputModel(ABC):
    """A prior conditioned on targets `Y`.

    Attributes
    ----------
    loss
        The negative log marginal likelihood, less its constant.
    alpha
        ``A⁻¹y`` in the shape of `Y`, with zeros where it is unseen.
    """

    loss: float
    alpha: Array
    holds_kernel = False  # leaves the kernel's derivatives, the costly ones, at zero

    def __init__(self, prior: Coregion, X: Array, Y: Array) -> None:
        self.prior, self.X, self.Y = prior, X, Y
        self.matrices, self.pullbacks = zip(*(term.kernel.evaluate(X) for term in prior.terms), strict=True)

    @abstractmethod
    def traces(self) -> tuple[list[tuple[Any, Array]], Array]:
        """Return the slopes of ``log det A``: in each term's kernel matrix and in its B, and in each noise variance."""

    def rotated(self, V: Array) -> Array:
        """Return arrays in the shape of `Y`, in the orthogonal basis of the rows that `whiten` works in."""
        return V

    @abstractmethod
    def whiten(self, V: Array) -> Array:
        """Return ``A^−½ v`` as a row, for each v of a stack of `rotated` arrays."""

    @abstractmethod
    def row_precisions(self) -> Array:
        """Return each row's block of ``A⁻¹``, with the identity's entries for unseen outputs."""

    @abstractmethod
    def posterior(self) -> Any:
        """Return the posterior of the outputs."""

    def evidence(self) -> Evidence:
        """Return the loss with its gradient and the average information, as `Marginal` does."""
        (in_terms, in_noise), noise = self.traces(), self.prior.noise.value
        alpha = self.rotated(self.alpha)
        traces, moves, bends = [], [], []  # the trace of A⁻¹∂A, and ∂A α, for each hyperparameter
        for term, K, pullback, (in_K, in_B) in zip(
            self.prior.terms, self.matrices, self.pullbacks, in_terms, strict=True
        ):
            slopes, fitted = term.slopes(), self.rotated(K @ self.alpha)
            size = sum(parameter.value.size for parameter in term.kernel.parameters().values())
            trace, moved = np.zeros(size), np.zeros((size, *alpha.shape))
            if not self.holds_kernel:
                trace = pullback(in_K).sum(axis=0)
                moved = self.rotated(np.array([pullback(column[None]) for column in self.alpha.T]).T) @ term.B
            traces += [trace, (slopes * in_B).sum(axis=(1, 2))]
            moves += [moved, fitted @ slopes]
            bends += [np.zeros((size, size)), term.bend((in_B - alpha.T @ fitted) / 2)]
        V = np.concatenate([*moves, alpha * np.diag(noise)[:, None]])
        gradient = np.concatenate([*traces, in_noise * noise]) - V.reshape(len(V), -1) @ alpha.ravel()
        white = self.whiten(V)
        return Evidence(self.loss, gradient / 2, white @ white.T / 2 + block_diagonal(*bends, np.diag(0 * noise)))

    def left_out(self) -> tuple[Array, Array]:
        """Return the mean and the covariance of each row's targets, given all other rows."""
        covariance = np.linalg.inv(self.row_precisions())
        return self.Y - np.einsum("ipr,ir->ip", covariance, self.alpha), covariance
