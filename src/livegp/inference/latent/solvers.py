"""Latent functions that share one kernel, conditioned on a Gaussian site ``exp(shift·f − precision·f²/2)`` per row.

A site acts as an observation ``shift / precision`` with noise variance ``1 / precision``.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import fixed
from livegp.core.threads import runs
from livegp.inference.exact import Data, Prior
from livegp.inference.inducing import InducingBasis
from livegp.inference.posterior import Posterior
from livegp.inference.sparse import Sparse
from livegp.kernels import Kernel
from livegp.numerics.evidence import Evidence
from livegp.numerics.linalg import Factor, halved, less_products, symmetric_times

_WEAKEST = 1e-10  # the least precision of a site, relative to the prior's
_CURVED_FUNCTIONS = 3  # the curvature only steers the steps, so a few functions may stand for all
_BLOCK = 4096  # rows weighted at once, to bound memory


class Sites(NamedTuple):
    """The natural parameters of the sites."""

    precision: Array
    shift: Array


class Dense:
    """The prior on all rows. `given` costs n³/3 for each function, and its variances as much again."""

    residual = 0.0

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self.kernel, self.X, self.K = kernel, X, np.zeros((len(X), len(X)))
        self.derivatives = kernel.accumulate(X, self.K)
        self.variance = np.maximum(self.K.diagonal(), _WEAKEST * self.K.diagonal().max() or 1.0)

    def times(self, weights: Array) -> Array:
        """Return ``K α`` for each function."""
        return np.array([symmetric_times(self.K, row) for row in weights])

    def given(self, precision: Array) -> "DenseGiven":
        """Condition on sites of these precisions."""
        return DenseGiven(self, np.maximum(precision, _WEAKEST / self.variance))


class DenseGiven:
    """`Dense` with the factors of ``A = K + 1/precision``. `logdet` is that of ``I + K·precision``, summed."""

    def __init__(self, prior: Dense, precision: Array) -> None:
        self.prior, self.precision, self.factors = prior, precision, []
        diagonal = prior.K.diagonal().copy()
        for row in precision:
            np.fill_diagonal(prior.K, diagonal + 1 / row)
            self.factors.append(Factor.of(prior.K))
        np.fill_diagonal(prior.K, diagonal)
        self.logdet = sum(factor.logdet() for factor in self.factors) + np.log(precision).sum()

    def solve(self, B: Array) -> Array:
        """Return ``A⁻¹ b`` for each function."""
        return np.array([factor.back_solve(factor.whiten(b)) for factor, b in zip(self.factors, B, strict=True)])

    def mean(self, shift: Array) -> Array:
        """Return the posterior mean at the rows."""
        return self.prior.times(self.solve(shift / self.precision))

    @cached_property
    def variance(self) -> Array:
        """The posterior variance at the rows."""
        whiteners = (factor.whitener() for factor in self.factors)
        return self.variance_from(np.array([np.einsum("ik,ik->k", whitener, whitener) for whitener in whiteners]))

    def variance_from(self, inverse_diagonal: Array) -> Array:
        """Return `variance`, from the diagonal of each ``A⁻¹``."""
        variance = (1 - inverse_diagonal / self.precision) / self.precision
        return np.clip(variance, _WEAKEST * self.prior.variance, self.prior.variance)

    def evidence(self, loss: float, shift: Array) -> Evidence:
        """Return the derivatives of the evidence with the sites held still."""
        weights, W = self.solve(shift / self.precision), self.factors[0].lower_inverse()
        for factor in self.factors[1:]:
            W += factor.lower_inverse()
        return self.pulled_back(loss, W, weights, weights)

    def pulled_back(self, loss: float, W: Array, weights: Array, partners: Array) -> Evidence:
        """Return the gradient ``½ Σ (W − Σ α βᵀ)∘∂K`` for `weights` α and `partners` β, and a curvature.

        `W` is a lower triangle, and is overwritten.
        """
        W = halved(less_products(W, weights, partners))
        sizes = np.square(weights).sum(axis=1)
        chosen = np.argsort(-sizes)[:_CURVED_FUNCTIONS]
        pulled = [self.prior.derivatives(W, weights[c]) for c in chosen]
        white = np.vstack([self.factors[c].whiten(rows[:, 1:].T) for c, rows in zip(chosen, pulled, strict=True)])
        return Evidence(loss, pulled[0][:, 0], 0.5 * sizes.sum() / (sizes[chosen].sum() or 1.0) * white.T @ white)

    def posteriors(self, weights: Array) -> list[Posterior]:
        """Return the posterior of each function, from ``α = shift − precision·mean``."""
        return [Posterior(self.prior.kernel, self.prior.X, *pair) for pair in zip(weights, self.factors, strict=True)]


class Inducing:
    """The prior through m inducing points. `given` costs n·m² for each function, and its variances as much again.

    With `fitc`, the variance that the points miss is each row's own and responds to its site. Otherwise it stays
    as it was, in `residual`.
    """

    def __init__(self, kernel: Kernel, X: Array, Z: Array, fitc: bool) -> None:
        self.kernel, self.X, self.fitc, self.basis = kernel, X, fitc, InducingBasis.of(kernel, Z)
        self.blocks = runs(len(X), _BLOCK)
        self.features, missed = np.empty((len(X), len(Z))), np.empty(len(X))
        for rows in self.blocks:
            self.features[rows], missed[rows] = self.basis.features(X[rows])
        self.variance = np.maximum(kernel.diag(X), _WEAKEST)
        self.own, self.residual = missed * fitc, missed * (not fitc)

    def given(self, precision: Array) -> "InducingGiven":
        """Condition on sites of these precisions."""
        return InducingGiven(self, np.maximum(precision, _WEAKEST / self.variance))


class InducingGiven:
    """`Inducing` with the factored posterior precisions of its inducing values. The interface is `DenseGiven`'s."""

    def __init__(self, prior: Inducing, precision: Array) -> None:
        self.prior, self.precision, self.factors = prior, precision, []
        self.passed = 1 / (1 + precision * prior.own)  # the share of a site that reaches the inducing values
        for roots in np.sqrt(precision * self.passed):
            B = np.eye(prior.features.shape[1])
            for rows in prior.blocks:
                weighted = prior.features[rows] * roots[rows, None]
                B += weighted.T @ weighted
            self.factors.append(Factor.of(B))
        self.logdet = sum(factor.logdet() for factor in self.factors) - np.log(self.passed).sum()

    def mean(self, shift: Array) -> Array:
        pulls = (shift * self.passed) @ self.prior.features
        values = np.array([factor.solve(pull) for factor, pull in zip(self.factors, pulls, strict=True)])
        return self.passed * (values @ self.prior.features.T + self.prior.own * shift)

    @cached_property
    def variance(self) -> Array:
        variance = np.empty(self.precision.shape)
        for c, factor in enumerate(self.factors):
            for rows in self.prior.blocks:
                white = factor.whiten(self.prior.features[rows].T)
                variance[c, rows] = np.einsum("ki,ki->i", white, white)
        return self.passed * (self.passed * variance + self.prior.own)

    def evidence(self, loss: float, shift: Array) -> Evidence:
        prior = Prior(self.prior.kernel, fixed(1.0))  # every row brings its own noise
        found = [
            Sparse(prior, Data(self.prior.X, b / t, 1 / t), self.prior.basis.Z, self.prior.fitc).evidence()
            for t, b in zip(self.precision, shift, strict=True)
        ]
        _, gradient, curvature = (np.sum(parts, axis=0) for parts in zip(*found, strict=True))
        return Evidence(loss, gradient[:-1], curvature[:-1, :-1])

    def posteriors(self, weights: Array) -> list[Posterior]:
        values = weights @ self.prior.features
        return [self.prior.basis.posterior(*pair) for pair in zip(values, self.factors, strict=True)]
