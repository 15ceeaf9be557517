"""Exact inference under Gaussian noise: the evidence, learning, conditioning and leave-one-out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat, Parameter, changed, flatten, rebuild
from livegp.inference.posterior import Posterior
from livegp.kernels import Kernel
from livegp.kernels.base import Derivatives
from livegp.kernels.envelope import Envelope
from livegp.numerics.evidence import Marginal
from livegp.numerics.linalg import Factor
from livegp.numerics.scoring import Optimum, fisher_scoring

_TOLERANCE = 0.05, 3e-4  # nats, and nats per row: a shortfall in the evidence costs each prediction about 1/n of it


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


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed before conditioning: ``y ~ N(offset, kernel + trend + noise)``, all bound to data.

    Attributes
    ----------
    noise
        The variance of rows whose noise is not known.
    trend
        A fixed, broad kernel that stands for the mean's unknown coefficients, so that they are integrated out.
    variation
        Its diagonal multiplies `noise`, where that depends on the inputs.
    nugget
        A variance added to every row's noise.
    """

    kernel: Kernel
    noise: Parameter
    trend: Kernel | None = None
    offset: float = 0.0
    variation: Envelope | None = None
    nugget: float = 0.0

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The kernel's hyperparameters, then those of the noise's variation, then the noise."""
        return [*self.kernel.parameters().values(), *([self.variation.weights] if self.variation else []), self.noise]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "parameters"}

    def flat(self) -> Flat:
        """Return the hyperparameters end to end."""
        return flatten(self.parameters)

    def at(self, theta: Array) -> "Prior":
        """Return this prior with the hyperparameters of a flat vector."""
        *parameters, noise = rebuild(self.parameters, theta)
        variation = self.variation and changed(self.variation, weights=parameters.pop())
        return Prior(self.kernel.with_parameters(parameters), noise, self.trend, self.offset, variation, self.nugget)

    def covariance(self) -> Kernel:
        """Return the kernel of the whole function, trend included."""
        return self.kernel if self.trend is None else self.kernel + self.trend

    def noise_of(self, known: Array) -> Array:
        """Return each row's noise variance, where it does not depend on the inputs."""
        return np.where(np.isnan(known), self.noise.value, known) + self.nugget

    def noise_factor(self, X: Array) -> Array:
        """Return the factor on `noise` at each row, over any leading axes."""
        factor = self.variation.diag(X.reshape(-1, X.shape[-1])) if self.variation else np.ones(X.shape[:-1])
        return factor.reshape(X.shape[:-1])

    def noise_at(self, data: Data) -> Array:
        """Return each row's noise variance."""
        return np.where(np.isnan(data.known), self.noise.value * self.noise_factor(data.X), data.known) + self.nugget

    def noise_with_slopes(self, data: Data) -> tuple[Array, Array]:
        """Return `noise_at`, and its slopes in the noise's hyperparameters as ``(parameters, rows)``."""
        features = self.variation.features(data.X) if self.variation else np.empty((len(data.y), 0))
        is_learned, factor = np.isnan(data.known), self.variation.variances(features) if self.variation else 1.0
        learned = is_learned * self.noise.value * factor
        return np.where(is_learned, learned, data.known) + self.nugget, np.vstack([features.T * learned, learned])


def target_covariance(prior: Prior, data: Data) -> tuple[Array, Derivatives]:
    """Return the lower triangle of the targets' covariance, and its derivatives in the prior's hyperparameters."""
    n = len(data.y)
    K = np.zeros((n, n))
    in_kernel = prior.kernel.accumulate(data.X, K)
    if prior.trend is not None:
        prior.trend.accumulate(data.X, K)
    noise, slopes = prior.noise_with_slopes(data)
    K.flat[:: n + 1] += noise

    def derivatives(W: Array, alpha: Array) -> Array:
        return np.concatenate([in_kernel(W, alpha), np.column_stack([slopes @ W.diagonal(), slopes * alpha])])

    return K, derivatives


class Exact(Marginal):
    """A prior conditioned on data."""

    def __init__(self, prior: Prior, data: Data) -> None:
        self.prior, self.data = prior, data
        super().__init__(partial(target_covariance, prior, data), data.y - prior.offset)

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

    @classmethod
    def of(cls, optimum: Optimum[Any], flat: Flat) -> "Fit":
        """Describe where the optimisation of `flat` ended."""
        model, found, converged = optimum
        return cls(model, found.loss, found.curvature[np.ix_(flat.free, flat.free)], converged)


def learn(
    prior: Prior,
    data: Data,
    cutoff: float = np.inf,
    build: Callable[[Any, Data], Any] = Exact,
    tolerance: float | None = None,
) -> Fit:
    """Learn the free hyperparameters, starting from their present values: pass a learned prior to start warm.

    `build` makes the model, and may be an approximation that stands in for `Exact`. See `fisher_scoring` for the rest.
    """
    flat = prior.flat()
    tolerance = tolerance or _TOLERANCE[0] + _TOLERANCE[1] * len(data.y)
    return Fit.of(fisher_scoring(lambda theta: build(prior.at(theta), data), flat, tolerance, cutoff), flat)


def negative_log_evidence(fit: Fit) -> float:
    """Return the negative log evidence with the hyperparameters integrated out, by Laplace's approximation."""
    flat = fit.model.prior.flat()
    if not flat.free.any():
        return fit.loss
    return fit.loss + 0.5 * (Factor.of(fit.curvature).logdet() - np.log(flat.prior_precision[flat.free]).sum())


def leave_one_out(weights: Array, precision: Array) -> tuple[Array, Array]:
    """Return each row's error when the others predict it, and its variance, from ``K⁻¹y`` and ``diag(K⁻¹)``."""
    return weights / precision, 1 / precision
