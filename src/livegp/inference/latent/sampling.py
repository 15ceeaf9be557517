"""Draws from the exact posterior of the latent functions, by elliptical slice sampling (Murray et al., 2010).

The ellipses come from expectation propagation's Gaussian instead of the prior. What is left to sample is then
nearly flat, so that the steps are long.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtri

from livegp.core.arrays import Array
from livegp.core.progress import counted, stage
from livegp.inference.latent.posteriors import SampledLatents
from livegp.inference.latent.sites import SiteFit
from livegp.inference.posterior import Posterior
from livegp.numerics.linalg import Factor

CHAINS = 8  # moved together as one array
MIXED = 1.05  # an R̂ below which the chains agree
_THINNING = (8, 32, 96)  # steps per draw, tried in turn; each run warms up the next
_JITTER = 1e-9  # of the prior variance, since no noise keeps this covariance from being singular


class Convergence(NamedTuple):
    """How well the chains agree.

    Attributes
    ----------
    r_hat
        The largest split R̂ of the latent values at the training rows. It falls to 1 as the chains mix.
    effective_draws
        How many independent draws would be as precise, for the median latent value.
    trace
        The log likelihood of each draw, as ``(draws per chain, chains)``.
    """

    r_hat: float
    effective_draws: float
    trace: Array


def _slice_step(state: Array, height: Array, partner: Array, log_density: Callable, rng: np.random.Generator) -> None:
    """Move each chain's `state` along its ellipse through `partner`, and update its log density `height`."""
    level, angle = height - rng.exponential(size=len(state)), rng.uniform(0, 2 * np.pi, len(state))
    low, high, moving = angle - 2 * np.pi, angle.copy(), np.arange(len(state))
    while len(moving):
        trial = np.cos(angle)[:, None, None] * state[moving] + np.sin(angle)[:, None, None] * partner[moving]
        reached = log_density(trial)
        done = reached >= level[moving]
        state[moving[done]], height[moving[done]] = trial[done], reached[done]
        moving, angle, low, high = moving[~done], angle[~done], low[~done], high[~done]
        low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
        angle = rng.uniform(low, high)


def _root(L: Array, precision: Array) -> Array:
    """Return R with ``R Rᵀ`` the covariance of the flattened functions under the sites, less their shared level."""
    count, rows = precision.shape
    contrasts = helmert(count) if count > 1 else np.ones((1, 1))
    pulled = contrasts @ precision
    W = np.einsum("ac,bc,ci->abi", contrasts, contrasts, precision)
    if count > 1:
        W -= pulled[:, None] * pulled / precision.sum(axis=0)
    inner = np.block([[L.T @ (weight[:, None] * L) for weight in row] for row in W]) + np.eye(len(W) * rows)
    whitened = L @ Factor.of(inner).whitener().T.reshape(len(W), rows, -1)
    return np.tensordot(contrasts.T, whitened, 1).reshape(count * rows, -1)


def _agreement(draws: Array) -> tuple[float, float]:
    """Return `Convergence`'s figures for draws of shape ``(draws per chain, chains, …)``."""
    half = len(draws) // 2
    halves = np.concatenate([draws[:half], draws[-half:]], axis=1).reshape(half, 2 * CHAINS, -1)
    within, between = halves.var(axis=0, ddof=1).mean(axis=0), halves.mean(axis=0).var(axis=0, ddof=1)
    total = within * (1 - 1 / half) + between
    return float(np.sqrt(total / within).max()), float(2 * CHAINS * min(np.median(total / between), half))


def sample(fit: SiteFit, draws: int, rng: np.random.Generator) -> tuple[SampledLatents, Convergence]:
    """Return about `draws` draws of the posterior that a dense `fit` approximates."""
    kernel, X, labels, precision = fit.prior.kernel, fit.prior.X, fit.likelihood, fit.state.precision
    factor, coupled = Factor.of(kernel.evaluate(X)[0] + np.diag(_JITTER * fit.prior.variance)), len(precision) > 1
    mean, weights = (values - coupled * values.mean(axis=0) for values in (fit.mean, fit.weights))
    root = _root(factor.L, precision)

    def log_density(offsets: Array) -> Array:
        """Return the log of the posterior over the Gaussian, at offsets from its mean."""
        pulled = precision * offsets
        bent = (pulled * offsets).sum(axis=1) - coupled * pulled.sum(axis=1) ** 2 / precision.sum(axis=0)
        return labels.log_likelihood(mean + offsets) + 0.5 * bent.sum(axis=1) - (weights * offsets).sum(axis=(1, 2))

    def partners(count: int) -> Array:
        return (rng.standard_normal((count * CHAINS, root.shape[1])) @ root.T).reshape(count, CHAINS, *mean.shape)

    def run(length: int, thinning: int) -> Array:
        kept = np.empty((length, *state.shape))
        for draw in counted(range(length)):
            for partner in partners(thinning):
                _slice_step(state, height, partner, log_density, rng)
            kept[draw] = state
        return kept

    stage("Sampling")
    state = partners(1)[0]
    height = log_density(state)
    run(30, _THINNING[0])
    for thinning in _THINNING:
        offsets = run(-(-draws // CHAINS), thinning)
        r_hat, effective = _agreement(offsets)
        if r_hat < MIXED and effective > draws / 3:
            break
    drawn = weights + factor.solve(offsets.reshape(-1, len(X)).T).T.reshape(-1, *mean.shape)
    quantiles = ndtri((np.arange(len(drawn)) + 0.5) / len(drawn))
    normals = rng.permuted(np.broadcast_to(quantiles[:, None], (2, *drawn.shape[:2])), axis=1)
    posterior = SampledLatents(
        Posterior(kernel, X, np.zeros(len(X)), factor), drawn, np.concatenate([normals, -normals])
    )
    return posterior, Convergence(r_hat, effective, labels.log_likelihood(mean + offsets))
