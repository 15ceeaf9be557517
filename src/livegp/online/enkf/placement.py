"""Where the inducing points go, and how they follow the inputs."""

import warnings

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import center_and_spread
from livegp.numerics.linalg import Factor, pivoted_cholesky
from livegp.online.enkf import constants
from livegp.online.enkf.constants import NUGGET
from livegp.online.enkf.options import Options
from livegp.online.enkf.state import EnsemblePrior


def tolerance(prior: EnsemblePrior) -> float:
    """Return the share of the kernel's variance that is too small beside the noise to deserve a point."""
    return float(np.clip(constants.NEGLIGIBLE * prior.noise / prior.variance, 100 * NUGGET, 1e-2))


def place(options: Options, X: Array, prior: EnsemblePrior) -> Array:
    """Return inducing points for the inputs `X`, given oldest first."""
    for_count = "grid" if X.shape[1] == 1 else "kmeans"
    count, placement = options.capacity, options.placement or ("greedy" if options.inducing is None else for_count)
    if placement == "grid":
        low, high = X.min(axis=0), X.max(axis=0)
        side = int(count ** (1 / max(np.sum(high > low), 1)) + 1e-9)
        lines = [np.unique(np.linspace(a, b, side)) for a, b in zip(low, high, strict=True)]
        return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, len(low))
    if placement == "quantile":
        return np.unique(np.quantile(X, np.linspace(0, 1, count), axis=0), axis=0)
    if placement == "kmeans":
        X = np.unique(X, axis=0)
        return X if len(X) <= count else _cluster(X, count)
    spaced = np.linspace(0, len(X) - 1, max(constants.CANDIDATES, count)).astype(int)
    X = X[np.union1d(spaced, np.arange(len(X))[-constants.RECENT :]).astype(int)]
    return X[pivoted_cholesky(prior.interpolant.evaluate(X)[0] / prior.variance, tolerance(prior))[0][:count]]


def _cluster(X: Array, count: int) -> Array:
    """Return k-means centres of the standardised rows, and the rows at each input's extremes, which centres avoid."""
    from scipy.cluster.vq import kmeans2

    extremes = np.unique([X.argmin(axis=0), X.argmax(axis=0)])[: count // 2]
    center, spread = center_and_spread(X)
    scaled = (X - center) / spread
    start = scaled[np.linspace(0, len(X) - 1, count - len(extremes) + 2).astype(int)[1:-1]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # its centre stays put, which is harmless
        centers = kmeans2(scaled, start, minit="matrix")[0]
    return np.vstack([X[extremes], center + spread * centers])


def _own_shares(K: Array) -> tuple[Factor, Array]:
    """Return the factor of a correlation matrix, and the share of each point's variance that the others miss."""
    factor = Factor.of(K + NUGGET * np.eye(len(K)))
    return factor, 1 / np.square(factor.whitener()).sum(axis=0)


def _harmful(options: Options, prior: EnsemblePrior) -> float:
    """Return the novelty that spoils a prediction. Without neighbours to make up for it, it adds to the noise."""
    return constants.FAR if options.neighbor_count else min(constants.FAR, 300 * tolerance(prior))


def worth_a_point(Z: Array, options: Options, prior: EnsemblePrior) -> float:
    """Return the novelty above which a row might earn a place among the points `Z`."""
    if len(Z) < options.capacity:
        return 10 * tolerance(prior)
    least = _own_shares(prior.interpolant.evaluate(Z)[0] / prior.variance)[1].min()
    return float(np.clip(constants.SWAP_GAIN * least, 10 * tolerance(prior), _harmful(options, prior)))


def grow(Z: Array, options: Options, X: Array, prior: EnsemblePrior) -> Array:
    """Add the most novel of the inputs `X` to the points `Z`, while there is room and they are worth it."""
    kernel = prior.interpolant
    features = Factor.of(kernel.matrix(Z, Z) + NUGGET * prior.variance * np.eye(len(Z))).whiten(kernel.matrix(Z, X))
    missed = (kernel.matrix(X, X) - features.T @ features) / prior.variance
    if missed.diagonal().max() <= tolerance(prior):
        return Z
    return np.vstack([Z, X[pivoted_cholesky(missed, tolerance(prior))[0][: options.capacity - len(Z)]]])


def follow(Z: Array, options: Options, latest: Array, prior: EnsemblePrior) -> Array:
    """Add the most novel of the `latest` inputs to the points `Z`, oldest first, in place of the most redundant ones.

    Most points stay where they are, because whatever the new set cannot express of the old one is forgotten.
    """
    points = np.vstack([Z, latest])
    K = prior.interpolant.evaluate(points)[0] / prior.variance
    chosen, fresh, least = list(range(len(Z))), slice(len(Z), None), tolerance(prior)
    for _ in range(constants.MOST_SWAPS):
        factor, own = _own_shares(K[np.ix_(chosen, chosen)])
        features = factor.whiten(K[chosen, fresh])
        missed = K[fresh, fresh] - features.T @ features
        best = int(missed.diagonal().argmax())
        novelty = missed[best, best]
        if novelty < least:
            break
        if len(chosen) == options.capacity:
            victim, x = int(own.argmin()), latest[best]
            if novelty < constants.SWAP_GAIN * own[victim]:
                # Every point is needed. An old, distant one still goes if the inputs have moved on.
                outside = (x < points[chosen].min(axis=0)).any() or (x > points[chosen].max(axis=0)).any()
                together = np.mean(np.delete(missed[best], best) ** 2) / novelty > constants.FAR / 4
                if not (together or (outside and novelty > _harmful(options, prior))):
                    break
                victim = int((np.minimum(own, constants.FAR) + K[chosen, fresh].max(axis=1)).round(3).argmin())
            del chosen[victim]
        chosen.append(len(Z) + best)
    return points[chosen]
