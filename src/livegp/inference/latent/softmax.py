"""The likelihood of class labels: logistic in one latent function for two classes, else softmax in one per class."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from livegp.core.arrays import Array
from livegp.inference.latent import gumbel, logistic


class Response(NamedTuple):
    """A log likelihood summed over the rows, with its slope and negative curvature in each latent mean."""

    value: float
    slope: Array
    curvature: Array


class Softmax(NamedTuple):
    """The class of each row, as an index below `classes`. `log_mean` allows for a share `noise` of random labels."""

    codes: Any
    classes: int
    noise: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the latent values."""
        return 1 if self.classes == 2 else self.classes, len(self.codes)

    def take(self, rows: Any) -> "Softmax":
        """Return the likelihood of some of the rows."""
        return self._replace(codes=self.codes[rows])

    def indicators(self) -> Array:
        """Return whether each row is of each class that has a latent function, as ``(rows, functions)``."""
        return (self.codes == np.arange(self.classes)[-self.shape[0] :, None]).T

    def log_likelihood(self, f: Array) -> Any:
        """Return ``log p(labels | f)``, over any leading axes of `f`."""
        return log_proba(f)[..., self.codes, np.arange(len(self.codes))].sum(axis=-1)

    def slope(self, f: Array) -> tuple[Array, Array]:
        """Return the gradient of `log_likelihood`, and the chance of each class that has a latent function."""
        proba = np.exp(log_proba(f))[-len(f) :]
        return self.indicators().T - proba, proba

    def log_mean(self, mean: Array, variance: Array) -> Response:
        """Return ``log E p(labels | f)`` for independent normal latent values."""
        if self.classes == 2:
            value, slope, curvature = self._signed(logistic.log_mean, mean, variance)
        else:
            value, slope, curvature = gumbel.log_mean(mean, variance, self.codes)
        if not self.noise:
            return Response(value.sum(), slope, curvature)
        sound = np.log1p(-self.noise) + value
        recorded = np.logaddexp(sound, np.log(self.noise / self.classes))
        trust = np.exp(sound - recorded)  # the chance that the label is no random one
        return Response(recorded.sum(), trust * slope, trust * (curvature - (1 - trust) * slope**2))

    def mean_log(self, mean: Array, variance: Array) -> Response:
        """Return ``E log p(labels | f)`` for independent normal latent values.

        It is built from the comparisons with each other class, whose odds add: ``1/p = 1 + Σₖ (1/pₖ − 1)``. That is
        exact for two classes, and for any number as the variance vanishes. The curvature is the one that belongs
        to it in the bound: −2 times the slope in the variance.
        """
        if self.classes == 2:
            value, slope, curvature = self._signed(logistic.mean_log, mean, variance)
            return Response(value.sum(), slope, curvature)
        own = self.codes, np.arange(len(self.codes))
        pairwise = logistic.mean_log(mean[own] - mean, variance[own] + variance)
        pairwise[:, *own] = 0.0
        worst = pairwise[0].min(axis=0)
        total = worst - np.log(np.exp(worst - pairwise[0]).sum(axis=0) - (self.classes - 1) * np.exp(worst))
        slope, curvature = np.exp(total - pairwise[0]) * pairwise[1:]
        slope[own], curvature[own] = -slope.sum(axis=0), curvature.sum(axis=0)
        return Response(total.sum(), -slope, curvature)

    def _signed(self, average: Callable[[Array, Array], Array], mean: Array, variance: Array) -> tuple[Array, ...]:
        sign = 2.0 * self.codes - 1
        value, slope, curvature = average(sign * mean, variance)
        return value, sign * slope, curvature


def log_proba(f: Array) -> Array:
    """Return the log probability of each class at known latent values, as ``(..., classes, rows)``."""
    return log_softmax(np.concatenate([np.zeros_like(f), f], axis=-2) if f.shape[-2] == 1 else f, axis=-2)


def mean_log_proba(mean: Array, variance: Array) -> Array:
    """Return the log probability of each class over independent normal latent values, as ``(classes, rows)``."""
    if len(mean) == 1:
        unlikely = logistic.log_mean(-np.abs(mean), variance)[0]
        both = np.vstack([unlikely, np.log1p(-np.exp(unlikely))])
        return np.where(mean > 0, both, both[::-1])
    return log_softmax(np.log(gumbel.mean_proba(mean, variance) + 1e-300), axis=0)


def independent(covariance: Array) -> Array:
    """Return variances of independent functions whose differences spread as under ``(rows, functions, functions)``.

    Only the differences matter to the softmax. This is a least-squares fit, and exact for three classes.
    """
    variance, count = np.einsum("icc->ci", covariance), covariance.shape[1]
    if count > 1:
        spreads = count * variance + variance.sum(axis=0) - 2 * covariance.sum(axis=2).T
        variance = (spreads - spreads.sum(axis=0) / (2 * count - 2)) / (count - 2)
    return np.maximum(variance, 0.0)
