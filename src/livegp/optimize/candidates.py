"""Points that could be tried next: valid, and no repeat of one that is finished or pending."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from livegp.core.arrays import Array
from livegp.optimize.space import Space, SpaceExhausted

_SAME = 1e-6  # continuous coordinates closer than this are one point
_CANDIDATES = 512  # screening these costs about as much as refining the best; more are drawn if none is valid
LISTED = 2048  # a discrete space up to this size is searched in full
_LISTABLE = 500_000  # and up to this size it is listed before it is called exhausted
_LOG_RADII = -3, -0.3  # of local candidates: from a polishing step to half the range


def distances(space: Space, U: Array, others: Array, same: Any) -> Array:
    """Return each row's distance to each of `others`, in units where anything below 1 is the same point."""
    weights = np.where(space.continuous, 1 / np.maximum(same, _SAME), 1e12)
    return cdist(U * weights, others * weights, "chebyshev")


class Visited(NamedTuple):
    """The points not to repeat. A point within `rounding` of a finished one, in each coordinate, would be run as it."""

    finished: Array
    pending: Array
    rounding: Any = 0.0

    @property
    def points(self) -> Array:
        """The finished points, then the pending ones."""
        return np.concatenate([self.finished, self.pending])


def unused(space: Space, U: Array, visited: Visited) -> Any:
    """Return a mask of the rows that repeat none of `visited`."""
    new = np.ones(len(U), bool)
    # A pending point has yet to be rounded too.
    for others, same in (visited.finished, visited.rounding), (visited.pending, 2 * visited.rounding):
        rows = max(1, 2**20 // max(len(U), 1))
        for start in range(0, len(others), rows):
            new &= distances(space, U, others[start : start + rows], same).min(axis=1) >= 1
    return new


def candidates(space: Space, visited: Visited, good: Array, rng: np.random.Generator) -> Array:
    """Return valid, unused points: half spread over the space, and half at all distances from the `good` ones."""
    for count in _CANDIDATES, 8 * _CANDIDATES, 64 * _CANDIDATES:
        listed = space.size <= (_LISTABLE if count > 8 * _CANDIDATES else LISTED)
        if listed:
            U = space.grid()
            U = rng.permutation(U[space.allows(U)])
        else:
            U = rng.random((count, len(space)))
            if len(good):
                U[count // 2 :] = _around(space, good, U[count // 2 :], rng)
            U = space.settle(U)
        valid, U = len(U), U[unused(space, U, visited)]
        if len(U):
            return U[:LISTED]
        if listed:
            break
    if not valid:
        raise ValueError("Found no point that meets the constraints. Check them against the bounds.")
    if np.any(visited.rounding):  # every setting of the dials is tried, but there are points between them
        return candidates(space, visited._replace(rounding=0.0), good, rng)
    raise SpaceExhausted("The space is exhausted: every point that it allows is finished or pending.")


def _around(space: Space, good: Array, anywhere: Array, rng: np.random.Generator) -> Array:
    count, d = anywhere.shape
    # The first, which is the best, gets the largest share.
    centres = good[np.array(len(good) * rng.random(count) ** 3, int)]
    radii = 10 ** rng.uniform(*_LOG_RADII, (count, 1))
    # Half of the ordered inputs move, two at least, and half a label changes on average.
    moved = centres + radii * rng.standard_normal((count, d)) * (rng.random((count, d)) < max(0.5, 2 / d))
    relabelled = np.where(rng.random((count, d)) < 0.5 / d + radii, anywhere, centres)
    return np.where(space.unordered, relabelled, moved)


def farthest(space: Space, U: Array, visited: Array) -> Array:
    """Return the row of `U` that is farthest from all of `visited`."""
    labels = space.unordered
    squares = cdist(U[:, ~labels], visited[:, ~labels], "sqeuclidean")
    if labels.any():
        squares += 0.5 * labels.sum() * cdist(U[:, labels], visited[:, labels], "hamming")
    return U[squares.min(axis=1, initial=np.inf).argmax()]
