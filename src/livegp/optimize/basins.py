"""Filling in a basin that is used up, so that the search can find the next one."""

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize.space import Space
from livegp.optimize.surrogate import Surrogate

_PATH = np.linspace(0, 1, 9)[:, None, None]
_RIDGE = 0.02  # in standard deviations of the results


def drains_to(space: Space, surrogate: Surrogate, U: Array, bottom: Array) -> Array:
    """Return a mask of the rows from which the model's mean falls all the way to the point `bottom`."""
    paths = U + _PATH * (bottom - U)
    heights = surrogate.posterior.mean(paths.reshape(-1, len(space))).reshape(len(_PATH), -1)
    ridge = (heights - np.minimum.accumulate(heights)).max(axis=0)
    return (ridge < _RIDGE) & (bottom == U)[:, space.unordered].all(axis=1)
