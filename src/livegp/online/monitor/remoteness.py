"""How far a relation's inputs are from all healthy rows, and the doubt that this adds to its estimate.

A plane's own variance hardly grows there, though few plants are linear beyond what was seen. A surface's grows too
slowly where the healthy rows have made its length scales long.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner

# Spreads of error for each spread of distance, as made-up plants with slow drivers showed. More hides small faults.
_PLANE_BEND, _SURFACE_BEND = 0.1, 0.2
_REACH = 0.75  # the quantile of the landmarks' distances from each other, within which a row is among them


def set_reach(limits: Record, inputs: Array) -> None:
    """Fill in a sensor's `LIMITS`, from the landmarks' values of the present `inputs` that it reads."""
    if inputs.size:
        squares = np.square(inputs[:, None] - inputs).mean(axis=2)
        limits["reach"] = np.quantile(np.sqrt(np.partition(squares, 1)[:, 1]), _REACH)
        limits["bend"] = _SURFACE_BEND if limits["curved"] else _PLANE_BEND


@inner
def doubt_remote(relations: Array, limits: Array, landmarks: Array, values: Array, estimates: Array) -> None:
    """Add ``(bend · (d − reach))²`` to each variance, for an RMS distance d > reach to the nearest landmark."""
    p, m = landmarks.shape
    squares = np.empty(m)
    for j in range(p):
        count, least = 0, np.inf
        for i in range(m):
            squares[i] = 0.0
        for a in range(relations[j].inputs):
            source = relations[j].source[a]
            if source < p:
                x, own, count = values[source], landmarks[source], count + 1
                for i in range(m):
                    squares[i] += (x - own[i]) ** 2
        near = count * limits[j].reach ** 2
        for i in range(m):
            least = min(least, squares[i])
            if least <= near:
                break
        if least > near:
            estimates[j].doubt += (limits[j].bend * (math.sqrt(least / count) - limits[j].reach)) ** 2
