"""The Gaussian marginal likelihood with its gradient and curvature."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat
from livegp.numerics.linalg import Factor, halved


class Evidence(NamedTuple):
    """The negative log marginal likelihood, less its constant, with derivatives in the flattened parameters."""

    loss: float
    gradient: Array
    curvature: Array


class Marginal:
    """The density of ``y ~ N(0, K)``. Only the loss is computed at once, for n³/3; `evidence` costs twice that.

    Parameters
    ----------
    covariance
        Returns a matrix whose lower triangle is that of `K`, noise included, and its `Derivatives`.

    Attributes
    ----------
    loss
        ``½ yᵀα + ½ log det K``, for ``α = K⁻¹y``.
    misfit
        ``yᵀα / n``: the factor on all variances that the data would prefer.
    precision, white_slopes
        Once `evidence` has run: the diagonal of ``K⁻¹``, and ``L⁻¹ (∂K/∂θₚ) α`` in column p.
    """

    def __init__(self, covariance: Callable[[], tuple[Array, Any]], y: Array) -> None:
        self._covariance = covariance
        self.alpha = self.factor.solve(y)
        self.misfit = float(y @ self.alpha) / len(y)
        self.loss = 0.5 * (len(y) * self.misfit + self.factor.logdet())

    @cached_property
    def factor(self) -> Factor:
        """The factor of `K`."""
        K, self._derivatives = self._covariance()
        return Factor.of(K)

    def release(self) -> None:
        """Free the n×n matrices while other models are tried. They are built again on demand."""
        for name in "factor", "_derivatives":
            vars(self).pop(name, None)

    def evidence(self) -> Evidence:
        """Return the loss with its gradient, ``½ Σ (K⁻¹ − ααᵀ)∘∂K``, and its curvature.

        That is the average of the observed and expected information, ``½ VᵀK⁻¹V`` with ``Vₚ = (∂K/∂θₚ) α``,
        which costs no more than the gradient.
        """
        W = self.factor.lower_inverse()
        self.precision = W.diagonal().copy()
        rows = self._derivatives(halved(W), self.alpha)
        self.white_slopes = self.factor.whiten(rows[:, 1:].T)
        gradient = rows[:, 0] - 0.5 * rows[:, 1:] @ self.alpha
        return Evidence(self.loss, gradient, 0.5 * self.white_slopes.T @ self.white_slopes)


def loss(K: Array, y: Array) -> float:
    """Return the loss of a `Marginal` whose covariance is at hand."""
    return Marginal(lambda: (K, None), y).loss


def with_prior(found: Evidence, flat: Flat, theta: Array) -> Evidence:
    """Add the negative log prior of the free parameters."""
    precision = flat.prior_precision * flat.free
    gradient = found.gradient + precision * (theta - flat.prior_mean)
    return Evidence(found.loss + flat.penalty(theta), gradient, found.curvature + np.diag(precision))


def effective_count(flat: Flat, curvature: Array) -> float:
    """Return how many hyperparameters the data have set, from the posterior's `curvature` in the free ones."""
    return float((1 - Factor.of(curvature).inverse().diagonal() * flat.prior_precision[flat.free]).sum())
