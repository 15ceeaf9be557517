"""Learn how the noise depends on the inputs, from the sizes of the filter's recent errors."""

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.online.kalman.constants import NOISE_BINS
from livegp.online.kalman.filter.noise import PROFILE, noise_factors
from livegp.online.kalman.learning import constants as tuned


def _beside_neighbours(sizes: Array) -> Array:
    """Return `sizes` over the mean of those around them in time. What varies slowly is the corrector's to follow."""
    window = np.ones(tuned.NOISE_NEIGHBOURS)
    around = np.convolve(sizes, window, "same") / np.convolve(np.ones(len(sizes)), window, "same")
    return sizes / np.maximum(around, 1e-300)


def noise_profiles(X: Array, errors: Array) -> Record:
    """Return a `PROFILE` for each column of `X` that clearly sorts large `errors` from small ones.

    Errors are taken as Laplace, whose scale is their mean size, in bins of equally many rows.
    """
    profiles, (rows, inputs) = np.zeros(0, PROFILE), X.shape
    if rows < NOISE_BINS * tuned.NOISE_BIN_ROWS or not inputs:
        return profiles
    columns = np.ascontiguousarray(X.T)
    edges = np.sort(columns)[:, rows * np.arange(1, NOISE_BINS) // NOISE_BINS]
    bins = (columns[:, None] >= edges[..., None]).sum(axis=1, dtype=np.uint8)
    cells = (bins + NOISE_BINS * np.arange(inputs)[:, None]).ravel()

    def totals(values: Array | None) -> Array:
        return np.bincount(cells, values, inputs * NOISE_BINS).reshape(inputs, -1)

    counts = totals(None)
    while len(profiles) < tuned.NOISE_INPUTS:
        sizes = np.abs(errors) / np.sqrt(noise_factors(profiles, X))
        relative = np.minimum(_beside_neighbours(sizes), tuned.NOISE_CLIP)
        scales = (totals(np.tile(relative / (relative.mean() + 1e-300), inputs)) + 1) / (counts + 1)
        gains = -(counts * np.log(scales)).sum(axis=1)
        gains[profiles["column"]] = 0.0
        j = int(gains.argmax())
        if not gains[j] > tuned.NOISE_COST + tuned.NOISE_COST_PER_ROW * rows:
            break
        used = np.flatnonzero(counts[j])
        used = np.append(used, np.full(NOISE_BINS - len(used), used[-1]))
        factors = scales[j] ** 2 / (counts[j] @ scales[j] ** 2 / rows)
        knots = totals(columns.ravel())[j, used] / counts[j, used]
        profiles = np.append(profiles, np.array([(j, knots, factors[used])], PROFILE))
    return profiles
