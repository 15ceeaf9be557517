"""Laplace's approximation, for two classes and for many (Rasmussen and Williams, 2006, sections 3.4, 3.5 and 5.5)."""

from functools import cached_property, reduce
from operator import iadd

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.latent.posteriors import GaussianLatents, shared_covariance
from livegp.inference.latent.softmax import Softmax, independent, mean_log_proba
from livegp.inference.latent.solvers import Dense
from livegp.numerics.evidence import Evidence
from livegp.numerics.linalg import Factor, less_products, mirrored

_MOST_STEPS = 100  # a guard: Newton steps on a concave density need far fewer


class Laplace:
    """The Gaussian at the posterior's mode. Parameters and attributes are those of `SiteFit`.

    The likelihood's curvature is ``W = p(1 − p)`` for two classes. For more it is ``diag(p) − ppᵀ``: sites of
    precision p, coupled through ``M = Σ A⁻¹``.
    """

    SETTLED = 1e-7

    def __init__(self, prior: Dense, likelihood: Softmax, start: Array | None, tolerance: float) -> None:
        self.prior, self.likelihood = prior, likelihood
        f = np.zeros(likelihood.shape) if start is None else start
        weights, height, promised = np.zeros(f.shape), -np.inf, np.inf
        for step in range(_MOST_STEPS):
            slope = self._linearise(f)
            move = self._newton(slope - weights if step else slope + self._curve(f))
            if not step:  # an earlier mode has no weights under this kernel, so it only aims the first step
                f = np.zeros(f.shape)
                height = likelihood.log_likelihood(f)
            change = prior.times(move)
            # The determinant is not stationary at the mode, so its error is of first order in the step.
            before, promised = promised, ((slope - weights) * change).sum() if step else np.inf
            self.converged = bool(promised < tolerance**2 or before / 2 < promised < 1e-8)
            if self.converged:
                break
            for rate in 0.5 ** np.arange(30):
                trial = weights + rate * move, f + rate * change
                reached = likelihood.log_likelihood(trial[1]) - 0.5 * (trial[0] * trial[1]).sum()
                if reached >= height - 1e-12 * abs(height):
                    (weights, f), height = trial, reached
                    break
            else:
                if step:  # rounding allows no further gain
                    self.converged = True
                    break
        self.state, self.weights = f, weights
        self.loss = 0.5 * (self.given.logdet + (self.coupling.logdet() if self.coupling else 0.0)) - height

    def _linearise(self, f: Array) -> Array:
        """Factor the curvature at `f`, and return the likelihood's slope."""
        slope, self.proba = self.likelihood.slope(f)
        self.given = self.prior.given(self.proba * (1 - self.proba) if len(f) == 1 else self.proba)
        inverses = (factor.lower_inverse() for factor in self.given.factors)
        self.coupling = Factor.of(reduce(iadd, inverses)) if len(f) > 1 else None
        return slope

    def _curve(self, f: Array) -> Array:
        """Return ``W f``."""
        return self.given.precision * (f - (self.proba * f).sum(axis=0) if self.coupling else f)

    def _newton(self, b: Array) -> Array:
        """Return ``(I + W K)⁻¹ b``."""
        solved = self.given.solve(b / self.given.precision)
        if self.coupling:
            solved += self.given.solve(np.broadcast_to(self.coupling.solve((b - solved).sum(axis=0)), b.shape))
        return solved

    @cached_property
    def _inverses(self) -> list[Array]:
        return [factor.lower_inverse() for factor in self.given.factors]

    @cached_property
    def covariance(self) -> Array:
        """The posterior covariance between the functions at each row, as ``(rows, functions, functions)``."""
        variance = self.given.variance_from(np.array([inverse.diagonal() for inverse in self._inverses]))
        covariance = variance.T[:, :, None] * np.eye(len(variance))
        if self.coupling:
            pairs = zip(self._inverses, self.given.precision, strict=True)
            pulls = [np.eye(len(precision)) - mirrored(inverse) / precision for inverse, precision in pairs]
            covariance += shared_covariance(self.coupling, pulls)
        return covariance

    def evidence(self) -> Evidence:
        """Return the loss with its derivatives, which allow for the mode's movement."""
        p, covariance = self.proba, self.covariance
        spread = np.einsum("icc->ci", covariance) - 2 * np.einsum("icd,di->ci", covariance, p)
        determinant_slope = p * (spread - (p * spread).sum(axis=0))
        W = np.sum(self._inverses, axis=0)
        if self.coupling:
            for inverse in self._inverses:
                W = less_products(W, self.coupling.whiten(mirrored(inverse).T))
        del self._inverses
        return self.given.pulled_back(self.loss, W, self.weights, self.weights - self._newton(determinant_slope))

    def posterior(self) -> GaussianLatents:
        """Return the posterior of the functions."""
        return GaussianLatents(self.given.posteriors(self.weights), self.coupling)

    def left_out(self) -> Array:
        """Return the log probability of each class at each row, had that row been left out."""
        p, identity = self.proba.T[:, :, None], np.eye(len(self.proba))
        cavity = np.linalg.solve(identity - self.covariance @ (p * (identity - p.transpose(0, 2, 1))), self.covariance)
        mean = self.state - np.einsum("icd,di->ci", cavity, self.weights)
        return mean_log_proba(mean, independent(cavity))
