"""How the difference between two targets grows with the distance between their rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from livegp.batch.inputs import Columns
from livegp.core.arrays import Array
from livegp.inference.exact import Data, Prior
from livegp.inference.subsets import drawn
from livegp.kernels import Sphere

_MOST_ROWS = 2000  # two million pairs


class Variogram(NamedTuple):
    """For each bin that is not empty: its mean distance, half its mean squared difference, and the model's."""

    distance: Array
    empirical: Array
    fitted: Array
    pairs: Array


def sphere_of(prior: Prior) -> Sphere | None:
    """Return the kernel's leaf on latitude and longitude, if it has one."""
    return next((leaf for leaf in prior.kernel.leaves() if isinstance(leaf, Sphere)), None)


def variogram(prior: Prior, data: Data, columns: Columns, chosen: Any, bins: int) -> Variogram:
    """Bin the pairs of rows up to half the largest distance: in the `chosen` columns, on a sphere, or in all."""
    data, sphere = data.take(drawn(len(data.y), _MOST_ROWS, np.random.default_rng(0))), sphere_of(prior)
    if chosen is None and sphere:
        distance = 2 * sphere.radius * np.arcsin(np.minimum(pdist(sphere.points(data.X)) / 2 / sphere.radius, 1))
    else:
        numbers = [j for j in range(data.X.shape[1]) if j not in columns.levels]
        chosen = numbers if chosen is None else [chosen] if np.isscalar(chosen) else chosen
        distance = pdist(data.X[:, list(map(columns.position, chosen))])
    if not distance.any():
        raise ValueError("A variogram needs rows at different places. Name the coordinates with columns=.")
    K, (i, k) = prior.covariance().matrix(data.X, data.X), np.triu_indices(len(data.y), 1)
    own, reach = K.diagonal() + prior.noise_at(data), max(distance.max() / 2, distance[distance > 0].min())
    near = distance <= reach
    index = np.unique(np.minimum(distance[near] / reach * bins, bins - 1).astype(int), return_inverse=True)[1]
    values, pairs = (distance, (data.y[i] - data.y[k]) ** 2 / 2, (own[i] + own[k]) / 2 - K[i, k]), np.bincount(index)
    lag, empirical, fitted = (np.bincount(index, value[near]) / pairs for value in values)
    return Variogram(lag, empirical, fitted, pairs)
