"""A start for the length scales from how much each input explains alone.

Among many idle inputs, a small sample shows no gradient towards the few that matter. A curve per input can be
fitted to every remembered row.
"""

import numpy as np

from livegp.arrays import Array
from livegp.kernels import Stationary
from livegp.scaling import center_and_spread
from livegp.streamgp.build import pair
from livegp.streamgp.terms import Terms, total, with_parameters

_BINS = 8


def explained(X: Array, y: Array) -> Array:
    """Return the share of the variance of `y` that a step function of each column explains beyond chance."""
    (center, spread), (rows, columns) = center_and_spread(X), X.shape
    bins = np.clip((X - center) / spread * (_BINS / 3.5) + _BINS / 2, 0, _BINS - 1).astype(int)
    cells, y = (bins + _BINS * np.arange(columns)).ravel(), y - y.mean()
    sums, counts = (np.bincount(cells, weights, _BINS * columns) for weights in (np.repeat(y, columns), None))
    shares = (sums**2 / np.maximum(counts, 1)).reshape(columns, _BINS).sum(axis=1) / max(y @ y, 1e-300)
    return np.maximum(shares - 3 * _BINS / rows, 0.0)


def informed_start(terms: Terms, design: Array, y: Array) -> Terms:
    """Return `terms` with short length scales for the inputs that explain `y`, and long ones for the rest."""
    kernel = pair(terms, "function")[0]
    if not isinstance(kernel, Stationary) or kernel.lengthscale.fixed or not kernel.lengthscale.value.ndim:
        return terms
    shares = explained(kernel.select(design), y) + 1e-12
    weights = len(shares) * shares / shares.sum() + 0.01
    start = kernel.lengthscale.at(np.clip(kernel.lengthscale.value / np.sqrt(weights), *kernel.lengthscale.bounds))
    return with_parameters(terms, [start if p is kernel.lengthscale else p for p in total(terms).parameters().values()])
