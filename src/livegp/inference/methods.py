"""The methods of regression behind one interface. A new one is a subclass of `Method`, listed in `METHODS`."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from livegp.core.arrays import Array
from livegp.core.parameters import changed
from livegp.core.threads import cores
from livegp.inference.exact import Data, Exact, Prior, leave_one_out
from livegp.inference.inducing import InducingBasis
from livegp.inference.sparse import Approximation
from livegp.inference.student import Tails
from livegp.numerics.linalg import threads_for

_THREADED_ROWS = 256  # fewer make one block, which leaves nothing to share between threads


class LeftOut(NamedTuple):
    """Leave-one-out errors; their variance, with the noise; and the function's part of that, times the `scale`."""

    error: Array
    variance: Array
    latent: Array

    @property
    def rmse(self) -> float:
        """The root mean square error."""
        return float(np.sqrt(np.mean(self.error**2)))


@dataclass(frozen=True)
class Method(ABC):
    """A prior and its posterior. Noise may differ by row, so other likelihoods can be built on any method."""

    name: ClassVar[str]
    prior: Prior
    posterior: Any

    @abstractmethod
    def conditioned(self, data: Data) -> Any:
        """Return a posterior like this one, which has seen `data` instead."""

    def extended(self, old: Data, new: Data) -> Any:
        """Return the posterior, which has seen `old`, given `new` too."""
        return self.conditioned(old.joined(new))

    @abstractmethod
    def _left_out(self, data: Data, rows: Any, copies: Any) -> tuple[Array, Array]:
        """Return the errors and variances of `left_out`."""

    def left_out(self, data: Data, rows: Any, copies: Any = 1) -> LeftOut:
        """Predict each of these `rows` of the `data` seen from the others. An approximation drops its `copies` too."""
        error, variance = self._left_out(data, rows, copies)
        latent = np.maximum(variance - self.prior.noise_at(data.take(rows)), 0.0)
        return LeftOut(error, variance, self.posterior.scale * latent)

    def scaled(self, scale: float) -> Self:
        """Return a copy with another factor on the posterior's variances."""
        return replace(self, posterior=changed(self.posterior, scale=scale))

    def jitter(self) -> float:
        """Return the share of the covariance's diagonal that was added so that it factors."""
        return self.posterior.factor.jitter

    def least_eigenvalue(self, data: Data) -> float:
        """Return the smallest eigenvalue of the covariance of the targets seen, or a lower bound on it."""
        return float(self.prior.noise_at(data).min())

    def threads(self, rows: int) -> AbstractContextManager[Any]:
        """Return the use of the cores that suits work on this many rows."""
        return cores() if rows > _THREADED_ROWS else threads_for(rows)


class ExactMethod(Method):
    """One factor of the covariance of all rows."""

    name = "exact"

    def conditioned(self, data: Data) -> Any:
        return Exact(self.prior, data).posterior(self.posterior.scale)

    def extended(self, old: Data, new: Data) -> Any:
        kernel, (X, y, _) = self.posterior.kernel, old.joined(new)
        corner = kernel.evaluate(new.X)[0] + np.diag(self.prior.noise_at(new))
        factor = self.posterior.factor.append(kernel.matrix(old.X, new.X), corner)
        return replace(self.posterior, Z=X, weights=factor.solve(y - self.prior.offset), factor=factor)

    def _left_out(self, data: Data, rows: Any, copies: Any) -> tuple[Array, Array]:
        precision = np.square(self.posterior.factor.whitener()).sum(axis=0)
        return leave_one_out(self.posterior.weights[rows], precision[rows])

    def least_eigenvalue(self, data: Data) -> float:
        n, factor = len(data.y), self.posterior.factor
        if n == 1:
            return float(factor.L[0, 0] ** 2)
        inverse, start = LinearOperator((n, n), factor.solve, dtype=float), np.random.default_rng(0).normal(size=n)
        with threads_for(n):
            return float(1 / eigsh(inverse, 1, v0=start, tol=1e-3, return_eigenvectors=False)[0])

    def threads(self, rows: int) -> AbstractContextManager[Any]:
        return threads_for(len(self.posterior.Z))


class VFEMethod(Method):
    """Inducing points, by `livegp.inference.sparse`."""

    name = "vfe"

    def approximation(self) -> Approximation:
        """Return the approximation that made the posterior."""
        basis = InducingBasis(self.posterior.kernel, self.posterior.Z, self.posterior.factor)
        return Approximation(self.prior, basis, isinstance(self, FITCMethod))

    def conditioned(self, data: Data) -> Any:
        approximation = self.approximation()
        return replace(approximation.solved(approximation.sums(data))[0], scale=self.posterior.scale)

    def extended(self, old: Data, new: Data) -> Any:
        return self.approximation().extended(self.posterior, old, new)

    def _left_out(self, data: Data, rows: Any, copies: Any) -> tuple[Array, Array]:
        return self.approximation().left_out(self.posterior, data.take(rows), copies)


class FITCMethod(VFEMethod):
    """Inducing points, where what they miss counts as noise."""

    name = "fitc"


class VecchiaMethod(Method):
    """Nearest neighbours, by `livegp.inference.local`."""

    name = "vecchia"

    def conditioned(self, data: Data) -> Any:
        return replace(self.posterior, data=data)

    def _left_out(self, data: Data, rows: Any, copies: Any) -> tuple[Array, Array]:
        return self.posterior.left_out(rows, copies)

    def jitter(self) -> float:
        return 0.0


METHODS: dict[str, type[Method]] = {m.name: m for m in (ExactMethod, VFEMethod, FITCMethod, VecchiaMethod)}


class Solution(NamedTuple):
    """A regression, learned by any method."""

    method: Method
    loss: float  # the negative log evidence, less its constant
    converged: bool
    errors: Any = None  # an approximation's `LeftOut` on the validation rows
    dof: float = np.inf  # of the bands
    outliers: Any = None  # the positions of the rows left out
    log_evidence: float = np.nan
    tails: Tails | None = None
