"""People round the settings that they run and write down. How much they do shows in the digits."""

import copy
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.optimize.candidates import distances
from livegp.optimize.space import Constraint, Params, Space

MOST_ROUNDING = 0.01  # as a share of each continuous range


def rounding(space: Space, points: Sequence[Params], whole: bool = False) -> Array:
    """Return half the step, in each coordinate, of the coarsest dial that shows all of `points`.

    With `whole`, the dial shows every whole number too.
    """
    half_steps = np.zeros(len(space))
    for j, (name, dimension) in enumerate(space.dimensions.items()):
        values = [float(point[name]) for point in points] if dimension.size == math.inf else []
        if values and all(math.isclose(value, float(_written(value)), rel_tol=1e-14) for value in values):
            step, least = _common_step(values + [1.0] * whole), min(values)
            half_steps[j] = dimension.encode(least + step / 2) - dimension.encode(least) if step else 1
    return np.minimum(half_steps, MOST_ROUNDING)


def _common_step(values: list[float]) -> float:
    ratios = [Decimal(_written(value)).as_integer_ratio() for value in values]
    return math.gcd(*(top for top, _ in ratios)) / math.lcm(*(bottom for _, bottom in ratios))


def _written(value: float) -> str:
    return f"{value:.10g}"  # fewer digits than a float has, so that 3 * 0.1 is 0.3


def unsettled(space: Space, design: Array, tried: Array) -> Array:
    """Return the rows of `design` that are left once each of `tried` has settled the nearest that may round to it."""
    gaps = distances(space, tried, design, MOST_ROUNDING)
    return np.delete(design, [row.argmin() for row in gaps if row.min(initial=1) < 1], axis=0)


def meets(space: Space, constraint: Constraint | None, points: Sequence[Params], U: Array) -> Any:
    """Return a mask of the `points`, at coordinates `U`, that meet a constraint or miss it only by rounding."""
    alone = copy.copy(space)
    alone.constraints = (constraint,)
    met = alone.allows(U)
    if isinstance(constraint, str) and not met.all():
        rows = np.flatnonzero(~met)
        moved = alone.project(U[rows], space.continuous)
        # Nobody can weigh out an equality exactly, but a limit is excused only by the last digit written.
        slack = (
            MOST_ROUNDING
            if "==" in constraint
            else np.array([rounding(space, [points[r]], True) for r in rows.tolist()])
        )
        met[rows] = alone.allows(moved) & (np.abs(moved - U[rows]) <= slack).all(axis=1)
    return met
