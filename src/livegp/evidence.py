"""The Gaussian marginal likelihood with its gradient and curvature, and the scoring step that climbs it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from livegp.arrays import Array
from livegp.linalg import Factor
from livegp.parameters import Flat
from livegp.storage import storable


@storable
class Evidence(NamedTuple):
    """The negative log marginal likelihood, less its constant, with derivatives in the flattened parameters."""

    loss: float
    gradient: Array
    curvature: Array


def loss(K: Array, y: Array) -> float:
    """Return the loss of `evidence` alone, which needs no inverse."""
    factor = Factor.of(K)
    return 0.5 * float(y @ factor.solve(y) + factor.logdet())


def evidence(K: Array, pullback: Callable[[Array], Array], y: Array) -> Evidence:
    """Return ``½ yᵀα + ½ log det K`` for ``α = K⁻¹y``, where `K` includes the noise.

    The gradient is ``½ Σ (K⁻¹ − ααᵀ)∘∂K``. The curvature is the average of the observed and expected
    information, ``½ VᵀK⁻¹V`` with ``Vₚ = (∂K/∂θₚ) α``, which costs no more than the gradient.
    """
    factor = Factor.of(K)
    inverse = factor.inverse()
    alpha = inverse @ y
    V = pullback(alpha[None])
    gradient = pullback(inverse).sum(axis=0) - alpha @ V
    return Evidence(0.5 * (y @ alpha + factor.logdet()), 0.5 * gradient, 0.5 * V.T @ (inverse @ V))


def with_prior(found: Evidence, flat: Flat, theta: Array) -> Evidence:
    """Add the negative log prior of the free parameters."""
    precision = flat.prior_precision * flat.free
    gap = theta - flat.prior_mean
    return Evidence(
        found.loss + 0.5 * precision @ gap**2, found.gradient + precision * gap, found.curvature + np.diag(precision)
    )


def scoring_step(found: Evidence, flat: Flat, theta: Array, radius: Array | float) -> Array:
    """Return the next parameters: a Newton step within the bounds, damped until none moves more than `radius`.

    The curvature can be too small, and then steps overshoot: shrink `radius` when they do.
    """
    blocked = ((theta <= flat.low) & (found.gradient > 0)) | ((theta >= flat.high) & (found.gradient < 0))
    moving = flat.free & ~blocked
    step = np.zeros_like(theta)
    if moving.any():
        gradient, curvature = found.gradient[moving], found.curvature[np.ix_(moving, moving)]
        # Damping each parameter by its own gradient bounds its move without slowing the settled ones.
        damping = np.abs(found.gradient) / radius
        step[moving] = -Factor.of(curvature + np.diag(damping[moving] + 1e-9)).solve(gradient)
        step /= max(1.0, np.abs(step / radius).max())
    return np.where(flat.free, np.clip(theta + step, flat.low, flat.high), theta)
