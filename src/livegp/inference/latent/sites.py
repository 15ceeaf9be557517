"""Expectation propagation and variational inference: two rules for choosing each row's Gaussian site."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import tick
from livegp.inference.latent.posteriors import GaussianLatents
from livegp.inference.latent.softmax import mean_log_proba
from livegp.inference.latent.solvers import Dense, DenseGiven, Inducing, InducingGiven, Sites
from livegp.numerics.evidence import Evidence

_MOST_SWEEPS = 100  # a guard against sites that oscillate
_LEAST_RATE, _RATE = 0.05, 0.9  # the share of an update that is taken: sites moved all at once overshoot


class SiteFit(ABC):
    """Sites, all moved at once until they agree with the posterior that they give.

    Parameters
    ----------
    likelihood
        Has a `shape`, and the averages that the rule needs.
    start
        The `state` of a fit to the same rows, or None.
    tolerance
        How far the posterior may yet be from settled, in nats.

    Attributes
    ----------
    loss
        The negative of the approximate log evidence.
    """

    SETTLED = 2e-3  # the tolerance of a final fit

    def __init__(self, prior: Dense | Inducing, likelihood: Any, start: Sites | None, tolerance: float) -> None:
        self.prior, self.likelihood = prior, likelihood
        precision, shift = start or self._first_sites()
        rate, before = _RATE, np.inf
        for _ in range(_MOST_SWEEPS):
            tick()
            vars(self).pop("given", None)  # frees the old factors first
            self.given: DenseGiven | InducingGiven = prior.given(precision)
            precision, variance = self.given.precision, self.given.variance
            self.state, self.mean = Sites(precision, shift), self.given.mean(shift)
            self.loss, wanted, pull = self._update()
            # The divergence of each row's marginal from the one that its new site alone would give, to second order.
            gap = float((variance * pull**2).sum() / 2 + np.square(variance * (wanted - precision)).sum() / 4)
            self.converged = gap < tolerance
            if self.converged:
                break
            rate, before = (min(1.1 * rate, _RATE) if gap < before else max(0.6 * rate, _LEAST_RATE)), gap
            change = rate * (wanted - precision)
            # No label tells of the level that all classes share. It is zero once settled, and slow to get there.
            level = self.mean.mean(axis=0) * (len(self.mean) > 1)
            precision = precision + change
            shift = shift + rate * pull + change * self.mean - precision * level

    def _first_sites(self) -> Sites:
        zero = np.zeros(self.likelihood.shape)
        _, slope, curvature = self.likelihood.mean_log(zero, zero)
        return Sites(curvature, slope)

    @property
    def weights(self) -> Array:
        """``K⁻¹`` times the posterior mean."""
        return self.state.shift - self.state.precision * self.mean

    def cavity(self) -> tuple[Array, Array]:
        """Return each row's latent mean and variance without its own site."""
        variance = self.given.variance / np.maximum(1 - self.state.precision * self.given.variance, 1e-10)
        return self.mean - variance * self.weights, variance + self.prior.residual

    @abstractmethod
    def _update(self) -> tuple[float, Array, Array]:
        """Return the loss, the precisions wanted, and the slope at the mean of the wanted log site less the old."""

    def evidence(self) -> Evidence:
        """Return the loss with its derivatives. It is stationary in settled sites, so they are held still."""
        return self.given.evidence(self.loss, self.state.shift)

    def posterior(self) -> GaussianLatents:
        """Return the posterior of the functions."""
        return GaussianLatents(self.given.posteriors(self.weights))

    def left_out(self) -> Array:
        """Return the log probability of each class at each row, had that row been left out."""
        return mean_log_proba(*self.cavity())


class Propagation(SiteFit):
    """Expectation propagation: each site matches the mean and variance that the true likelihood would give."""

    def _update(self) -> tuple[float, Array, Array]:
        mean, variance = self.cavity()
        value, slope, curvature = self.likelihood.log_mean(mean, variance)
        weights = self.weights
        loss = 0.5 * ((weights * mean).sum() + self.given.logdet - np.log1p(self.state.precision * variance).sum())
        curvature = np.clip(curvature, 0.0, 0.999 / variance)
        wanted = curvature / (1 - curvature * variance)
        return loss - value, wanted, (slope - weights) * (1 + wanted * variance)


class Variational(SiteFit):
    """The Gaussian that maximises the lower bound on the evidence, by natural-gradient steps."""

    def _update(self) -> tuple[float, Array, Array]:
        weights, variance = self.weights, self.given.variance
        value, slope, curvature = self.likelihood.mean_log(self.mean, variance + self.prior.residual)
        divergence = 0.5 * ((weights * self.mean).sum() + self.given.logdet - (self.state.precision * variance).sum())
        return divergence - value, np.maximum(curvature, 0.0), slope - weights
