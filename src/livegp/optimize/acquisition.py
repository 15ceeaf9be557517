"""The utility of an evaluation, as a logarithm with its gradient, so that it never underflows.

Pending points, and noisy results that may be the best, have unknown true values. These are sampled jointly, and
given each such fantasy the candidate is Gaussian, so its utility has a closed form. The average over them is what
the candidate adds to the batch's expected improvement: Monte Carlo q-EI, one point at a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfcx, log_ndtr

from livegp.core.arrays import Array
from livegp.inference.posterior import Posterior
from livegp.kernels.profiles import decay
from livegp.numerics.jit import compiled

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_EXACT = 1e-13  # the share of the prior variance left at a point whose value is taken as known
_SMALL_GAIN = 1e-3  # in standard deviations of the results; below it, the logarithm of a bound turns linear
_TAIL = -25  # from this z down, four terms of the asymptotic series are as exact as φ + zΦ, which cancels

# From the gain in the mean and the standard deviation: a log utility, and its slopes in those two.
Utility = Callable[[Array, Array], tuple[Array, Any, Any]]
# From each fantasy's share of the acquisition at each point: the gradient at the points.
TermPullback = Callable[[Array], Array]
# One factor of the acquisition. From points: its logarithm as ``(n, fantasies)``, and the pullback of that.
Term = Callable[[Array], tuple[Array, TermPullback]]


@compiled
def log_expected_improvement(gain: Array, std: Array) -> tuple[Array, Array, Array]:
    """``log(std · h(z))`` for ``z = gain / std`` and ``h = φ + zΦ``, with one `std` for each row of `gain`."""
    value, by_gain, by_std = np.empty(gain.shape), np.empty(gain.shape), np.empty(gain.shape)
    for i in range(gain.shape[0]):
        for s in range(gain.shape[1]):
            z = gain[i, s] / std[i, 0]
            if z > _TAIL:
                factored, density, cdf = 0.0, math.exp(-0.5 * z * z - _LOG_ROOT_TWO_PI), 0.5 * math.erfc(-z * 0.5**0.5)
                h = density + z * cdf
            else:  # φ is about to underflow, so it is factored out, which leaves an asymptotic series
                r = 1 / (z * z)
                factored, density, h = -0.5 * z * z - _LOG_ROOT_TWO_PI, 1.0, r * (1 - r * (3 - r * (15 - 105 * r)))
                cdf = (h - 1) / z
            h *= std[i, 0]
            value[i, s], by_gain[i, s], by_std[i, s] = math.log(h) + factored, cdf / h, density / h
    return value, by_gain, by_std


def log_probability(gain: Array, std: Array) -> tuple[Array, Array, Array]:
    """``log Φ(gain / std)``: the chance of an improvement, or of meeting a constraint."""
    z = gain / std
    slope = np.sqrt(2 / np.pi) / erfcx(np.maximum(-z, -30) / np.sqrt(2)) / std
    return log_ndtr(z), slope, -z * slope


def log_bound(gain: Array, std: Array, stds: float = 2.0) -> tuple[Array, Array, Array]:
    """The gain at `stds` standard deviations beyond the mean, through ``asinh``: a logarithm that passes zero."""
    bound = gain + stds * std
    slope = 1 / np.hypot(bound, _SMALL_GAIN)
    return np.arcsinh(bound / _SMALL_GAIN), slope, stds * slope


class Fantasies:
    """A posterior that is also given, for each column of `normals`, sampled true values at the `anchors`.

    Attributes
    ----------
    values
        The samples, as ``(anchors, fantasies)``.
    """

    def __init__(self, posterior: Posterior, anchors: Array, normals: Array) -> None:
        kernel, n = posterior.kernel, len(posterior.Z)
        self.kernel, self.Z, self.factor = kernel, np.concatenate([posterior.Z, anchors]), posterior.factor
        self.weights, self.values = posterior.weights[:, None], normals
        if len(anchors):
            corner = kernel.matrix(anchors, anchors)
            corner.flat[:: len(corner) + 1] *= 1 + _EXACT
            self.factor = posterior.factor.append(kernel.matrix(posterior.Z, anchors), corner)
            self.values = posterior.mean(anchors)[:, None] + self.factor.L[n:, n:] @ normals
            self.weights = self.factor.back_solve(np.vstack([np.zeros((n, normals.shape[1])), normals]))
            self.weights[:n] += posterior.weights[:, None]

    def at(self, U: Array) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
        """Return the means ``(n, fantasies)``, the standard deviation ``(n, 1)``, and their pullback to `U`."""
        cross, prior = self.kernel.matrix(U, self.Z), self.kernel.diag(U)
        white = self.factor.whiten(cross.T)
        std = np.sqrt(np.maximum(prior - np.vecdot(white.T, white.T), 0.1 * _EXACT * prior))[:, None]

        def pullback(by_mean: Array, by_std: Array) -> Array:
            if self.weights.shape[1] == 1:
                by_mean = by_mean.sum(axis=1, keepdims=True)
            by_variance = by_std.sum(axis=1, keepdims=True) / (2 * std)
            W = by_mean @ self.weights.T - 2 * by_variance * self.factor.back_solve(white).T
            return self.kernel.input_gradient(U, self.Z, W[None])[0] + by_variance * self.kernel.diag_gradient(U)

        return cross @ self.weights, std, pullback

    def covariance(self, U: Array, others: Array) -> Array:
        """Return the covariance between two sets of points, which is the same in every fantasy."""
        left, right = (self.factor.whiten(self.kernel.matrix(points, self.Z).T) for points in (U, others))
        return self.kernel.matrix(U, others) - left.T @ right


@dataclass(frozen=True)
class Below:
    """A term: the utility of a modelled quantity falling below `limit`."""

    fantasies: Fantasies
    utility: Utility
    limit: Any

    def __call__(self, U: Array) -> tuple[Array, TermPullback]:
        mean, std, pullback = self.fantasies.at(U)
        value, by_gain, by_std = self.utility(self.limit - mean, std)
        return value, lambda shares: pullback(-shares * by_gain, shares * by_std)


@dataclass(frozen=True)
class Acquisition:
    """The logarithm of the product of the terms, averaged over the fantasies."""

    terms: list[Term]

    def __call__(self, U: Array) -> tuple[Array, Callable[[], Any]]:
        """Return the value at each row, and a function that gives its gradient."""
        logs, pullbacks = zip(*(term(U) for term in self.terms), strict=True)
        value, shares = _log_mean_exp(sum(logs))
        return value, lambda: sum(pullback(shares) for pullback in pullbacks)


def antithetic(rows: int, count: int, rng: np.random.Generator) -> Array:
    """Return standard normals in opposite pairs. A single fantasy is the mean."""
    half = rng.standard_normal((rows, count // 2))
    return np.hstack([half, -half, np.zeros((rows, count % 2))])


@compiled
def _log_mean_exp(logs: Array) -> tuple[Array, Array]:
    """Return the logarithm of each row's mean of ``exp(logs)``, and each entry's share of it."""
    value, shares = np.empty(len(logs)), np.empty(logs.shape)
    for i in range(len(logs)):
        top, total = -np.inf, 0.0
        for s in range(logs.shape[1]):
            top = max(top, logs[i, s])
        for s in range(logs.shape[1]):
            shares[i, s] = decay(top - logs[i, s])
            total += shares[i, s]
        for s in range(logs.shape[1]):
            shares[i, s] /= total
        value[i] = top + math.log(total / logs.shape[1])
    return value, shares
