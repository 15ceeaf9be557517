"""Sets of times, as ``(m, 2)`` arrays of the first and last time of disjoint spans, in rising order."""

import numpy as np

from livegp.core.arrays import Array

MOST_GAPS = 256
NONE = np.empty((0, 2))


def points(times: Array) -> Array:
    """A span of no length at each time."""
    return np.column_stack([times, times])


def united(*sets: Array) -> Array:
    """Spans that hold all of the given ones, which may overlap. Only the `MOST_GAPS` widest gaps stay open."""
    firsts, lasts = np.sort(np.concatenate(sets).T, kind="stable")
    gaps = firsts[1:] - lasts[:-1]
    widest = np.sort((-gaps).argsort(kind="stable")[:MOST_GAPS])
    kept = widest[gaps[widest] > 0]
    return np.column_stack([firsts[np.append(0, kept + 1)], lasts[np.append(kept, -1)]])


def holds(spans: Array, times: Array) -> np.ndarray:
    """Whether each time lies in a span."""
    return spans[:, 0].searchsorted(times, "right") > spans[:, 1].searchsorted(times, "left")
