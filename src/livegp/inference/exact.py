"""Exact inference under Gaussian noise: the evidence, learning, conditioning and leave-one-out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from livegp.arrays import Array
from livegp.evidence import Evidence
from livegp.inference.climb import climb
from livegp.inference.posterior import Posterior
from livegp.kernels import Kernel
from livegp.kernels.base import Derivatives
from livegp.linalg import Factor
from livegp.parameters import Flat, Parameter, flatten, rebuild
from livegp.storage import storable


@storable
class Data(NamedTuple):
    """Training rows. `known` is each row's noise variance, NaN where the model's own applies."""

    X: Array
    y: Array
    known: Array

    def take(self, rows: Any) -> "Data":
        """Return some of the rows."""
        return Data(self.X[rows], self.y[rows], self.known[rows])

    def joined(self, other: "Data") -> "Data":
        """Return these rows followed by those of `other`."""
        return Data(*map(np.concatenate, zip(self, other, strict=True)))


@storable
@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed before conditioning: ``y ~ N(offset, kernel + trend + noise)``, all bound to data.

    Attributes
    ----------
    noise
        The variance of rows whose noise is not known.
    trend
        A fixed, broad kernel that stands for the mean's unknown coefficients, so that they are integrated out.
    """

    kernel: Kernel
    noise: Parameter
    trend: Kernel | None = None
    offset: float = 0.0

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The kernel's hyperparameters, then the noise."""
        return [*self.kernel.parameters().values(), self.noise]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "parameters"}

    def flat(self) -> Flat:
        """Return the hyperparameters end to end."""
        return flatten(self.parameters)

    def at(self, theta: Array) -> "Prior":
        """Return this prior with the hyperparameters of a flat vector."""
        *parameters, noise = rebuild(self.parameters, theta)
        return Prior(self.kernel.with_parameters(parameters), noise, self.trend, self.offset)

    def covariance(self) -> Kernel:
        """Return the kernel of the whole function, trend included."""
        return self.kernel if self.trend is None else self.kernel + self.trend

    def noise_of(self, known: Array) -> Array:
        """Return each row's noise variance."""
        return np.where(np.isnan(known), self.noise.value, known)


def target_covariance(prior: Prior, data: Data) -> tuple[Factor, Derivatives]:
    """Return the factor of the targets' covariance ``K``, and its derivatives in the prior's hyperparameters.

    The function takes the lower triangle of a symmetric `W`, which it overwrites, and a vector `α`. Row p of its
    result is ``½ Σ W∘∂K/∂θₚ`` followed by ``(∂K/∂θₚ) α``.
    """
    n = len(data.y)
    K = np.zeros((n, n))
    in_kernel = prior.kernel.accumulate(data.X, K)
    if prior.trend is not None:
        prior.trend.accumulate(data.X, K)
    K.flat[:: n + 1] += prior.noise_of(data.known)

    def derivatives(W: Array, alpha: Array) -> Array:
        W.flat[:: n + 1] *= 0.5  # so that a sum over the triangle is half of the trace
        learned = np.isnan(data.known) * prior.noise.value
        noise = np.concatenate([[W.diagonal() @ learned], learned * alpha])
        return np.concatenate([in_kernel(W, alpha), noise[None]])

    return Factor.of(K), derivatives


class Exact:
    """A prior conditioned on data. Only the loss is computed at once, for n³/3; the rest costs twice that.

    Attributes
    ----------
    loss
        The negative log marginal likelihood, less ``n/2 · log 2π``.
    misfit
        ``yᵀK⁻¹y / n``: the factor on all variances that the data would prefer.
    precision, white_slopes
        Once `evidence` has run: the diagonal of ``K⁻¹``, and ``L⁻¹ (∂K/∂θₚ) α`` in column p.
    """

    def __init__(self, prior: Prior, data: Data) -> None:
        self.prior, self.data = prior, data
        n = len(data.y)
        residual = data.y - prior.offset
        self.alpha = self.factor.solve(residual)
        self.misfit = float(residual @ self.alpha) / n
        self.loss = 0.5 * (n * self.misfit + self.factor.logdet())

    @cached_property
    def factor(self) -> Factor:
        """The factor of the targets' covariance."""
        factor, self._derivatives = target_covariance(self.prior, self.data)
        return factor

    def release(self) -> None:
        """Free the n×n matrices while other models are tried. They are built again on demand."""
        for name in "factor", "_derivatives":
            vars(self).pop(name, None)

    def evidence(self) -> Evidence:
        """Return what `livegp.evidence.evidence` does, working on one triangle."""
        W = self.factor.lower_inverse()
        self.precision = W.diagonal().copy()
        rows = self._derivatives(W, self.alpha)
        self.white_slopes = self.factor.whiten(rows[:, 1:].T)
        gradient = rows[:, 0] - 0.5 * rows[:, 1:] @ self.alpha
        return Evidence(self.loss, gradient, 0.5 * self.white_slopes.T @ self.white_slopes)

    def posterior(self, scale: float = 1.0) -> Posterior:
        """Return the posterior of the function."""
        return Posterior(self.prior.covariance(), self.data.X, self.alpha, self.factor, self.prior.offset, scale)


class Fit(NamedTuple):
    """A model at its learned hyperparameters.

    Attributes
    ----------
    loss, curvature
        The negative log posterior of the hyperparameters, and its curvature in the free ones.
    """

    model: Exact
    loss: float
    curvature: Array
    converged: bool


def learn(prior: Prior, data: Data, rival: float = np.inf, build: Callable[[Prior, Data], Any] = Exact) -> Fit:
    """Learn the free hyperparameters, starting from their present values: pass a learned prior to start warm.

    `build` makes the model, and may be an approximation that stands in for `Exact`.
    """
    flat = prior.flat()
    # A shortfall in the evidence costs each prediction about 1/n of it.
    tolerance = 0.05 + 3e-4 * len(data.y)
    model, found, converged = climb(lambda theta: build(prior.at(theta), data), flat, tolerance, rival)
    return Fit(model, found.loss, found.curvature[np.ix_(flat.free, flat.free)], converged)


def surprise(fit: Fit) -> float:
    """Return the negative log evidence with the hyperparameters integrated out, by Laplace's approximation."""
    flat = fit.model.prior.flat()
    if not flat.free.any():
        return fit.loss
    return fit.loss + 0.5 * (Factor.of(fit.curvature).logdet() - np.log(flat.prior_precision[flat.free]).sum())


def extend(posterior: Posterior, y: Array, X: Array, noise: Array) -> Posterior:
    """Condition an exact posterior on further rows `X` with variances `noise`. `y` holds all targets, old and new."""
    kernel = posterior.kernel
    factor = posterior.factor.append(kernel.matrix(posterior.Z, X), kernel.evaluate(X)[0] + np.diag(noise))
    Z = np.concatenate([posterior.Z, X])
    return replace(posterior, Z=Z, weights=factor.solve(y - posterior.offset), factor=factor)


def leave_one_out(weights: Array, precision: Array) -> tuple[Array, Array]:
    """Return each row's error when the others predict it, and its variance, from ``K⁻¹y`` and ``diag(K⁻¹)``."""
    return weights / precision, 1 / precision


def left_out(posterior: Posterior) -> tuple[Array, Array]:
    """Return `leave_one_out` for an exact posterior. The variances include the noise and not `scale`."""
    return leave_one_out(posterior.weights, np.square(posterior.factor.whitener()).sum(axis=0))
