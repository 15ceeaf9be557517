"""The linear model of coregionalisation: ``cov(yₚ(x), yᵣ(z)) = Σ B[p, r] k(x, z)`` over its terms, plus noise."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat, Parameter, flatten, rebuild
from livegp.kernels import Kernel
from livegp.numerics.linalg import block_diagonal, spectrum


class CoregionTerm(NamedTuple):
    """A bound kernel and its matrix between the outputs, ``B = loadings·loadingsᵀ + diag(own)``."""

    kernel: Kernel
    loadings: Parameter
    own: Parameter

    @classmethod
    def near(cls, kernel: Kernel, B: Array, rank: int) -> "CoregionTerm":
        """Return a term that starts near the matrix `B`, for standardised outputs."""
        values, vectors = spectrum(B)
        loadings = (vectors * np.sqrt(np.maximum(0.9 * values, 1e-3)))[:, ::-1][:, :rank]
        loadings *= np.where(loadings.sum(axis=0) < 0, -1, 1)
        own = np.maximum(B.diagonal() - np.square(loadings).sum(axis=1), 0.02)
        return cls(
            kernel,
            Parameter(loadings, (-1e3, 1e3), (0.0, 1.0), positive=False),
            Parameter(own, (1e-10, 1e4), (0.03, 3.0)),
        )

    @property
    def B(self) -> Array:
        """The matrix between the outputs."""
        return self.loadings.value @ self.loadings.value.T + np.diag(self.own.value)

    def slopes(self) -> Array:
        """Return ``∂B/∂θ`` for the flattened loadings, then for the log of `own`."""
        identity = np.eye(len(self.own.value))
        half = np.einsum("pa,br->prab", identity, self.loadings.value).reshape(-1, *identity.shape)
        return np.concatenate([half + half.transpose(0, 2, 1), identity[:, None] * np.diag(self.own.value)[:, :, None]])

    def bend(self, gradient: Array) -> Array:
        """Return the convex part of the curvature that B's own form adds, for the loss's `gradient` in B.

        It is all that holds a loading which the data do not need, and without it those swing from side to side.
        """
        values, vectors = spectrum(gradient)
        in_loadings = np.kron(vectors * 2 * values @ vectors.T, np.eye(self.loadings.value.shape[1]))
        return block_diagonal(in_loadings, np.diag(np.maximum(gradient.diagonal() * self.own.value, 0.0)))


@dataclass(frozen=True, eq=False)
class Coregion:
    """The prior of standardised outputs: its terms, and each output's noise variance."""

    terms: tuple[CoregionTerm, ...]
    noise: Parameter

    def _parameters(self) -> list[Parameter]:
        owned = (p for kernel, *mixing in self.terms for p in (*kernel.parameters().values(), *mixing))
        return [*owned, self.noise]

    def flat(self) -> Flat:
        """Return the hyperparameters end to end: each term's kernel, loadings and own variances, then the noise."""
        return flatten(self._parameters())

    def at(self, theta: Array) -> "Coregion":
        """Return this prior with the hyperparameters of a flat vector."""
        rest = iter(rebuild(self._parameters(), theta))
        terms = [
            CoregionTerm(kernel.with_parameters(list(islice(rest, len(kernel.parameters())))), next(rest), next(rest))
            for kernel, _, _ in self.terms
        ]
        return Coregion(tuple(terms), next(rest))
