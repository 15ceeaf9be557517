"""Projected BFGS in the unit cube from several starts at once, which share each call of the dear score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.optimize.space import Space

_STEPS = 20
_ENOUGH = 0.01  # a smaller gain in the log score is not worth a step

# From points: their scores, and a function that gives the scores' gradients.
Score = Callable[[Array], tuple[Array, Callable[[], Array]]]


def ascend(score: Score, space: Space, U: Array, free: Any, radius: Array) -> Array:
    """Return the points reached by moving the `free` coordinates of `U`, at first by `radius` a step."""
    U, trial, radius = U.copy(), U.copy(), radius.copy()
    value, pull = score(U)
    gradient, promised = pull() * free, np.empty(len(U))
    inverse = np.zeros((*U.shape, U.shape[1]))  # of the curvature; zero until a step has measured it
    for _ in range(_STEPS):
        if not _propose(U, value, gradient, inverse, radius, trial, promised, _ENOUGH):
            break
        if space.constraints:
            trial = space.project(trial, free)
            # Where a constraint turned the step aside, only the gradient itself is sure to lead upwards along it.
            bent = ((trial - U) * gradient).sum(axis=1) < 0.5 * promised
        new_value, pull = score(trial)
        if space.constraints:
            new_value[space.allows(U) & ~space.allows(trial)] = -np.inf
        _absorb(U, value, gradient, inverse, radius, trial, new_value, pull() * free)
        if space.constraints:
            inverse[bent] = 0.0
    return U


@compiled
def _propose(
    U: Array, value: Array, gradient: Array, inverse: Array, radius: Array, trial: Array, promised: Array, enough: float
) -> bool:
    """Fill the next `trial` points and the gain `promised` there. Returns whether any climb is worth going on."""
    (count, d), going, top = U.shape, False, -np.inf
    slope, step = np.empty(d), np.empty(d)
    for i in range(count):
        top = max(top, value[i])
    for i in range(count):
        for j in range(d):
            blocked = U[i, j] <= 0 if gradient[i, j] < 0 else U[i, j] >= 1
            slope[j] = 0.0 if blocked else gradient[i, j]
        curved, square = inverse[i, 0, 0] > 0, 1e-200
        for j in range(d):
            step[j] = 0.0 if curved else slope[j]
            for k in range(d if slope[j] else 0):
                step[j] += inverse[i, j, k] * slope[k]
            square += step[j] ** 2
        shrink = radius[i] / np.sqrt(square)
        shrink, promised[i] = min(shrink, 1.0) if curved else shrink, 0.0
        for j in range(d):
            trial[i, j] = min(max(U[i, j] + shrink * step[j], 0.0), 1.0)
            promised[i] += shrink * step[j] * slope[j]
        going |= promised[i] > enough and value[i] + 10 * promised[i] > top
    return going


@compiled
def _absorb(
    U: Array, value: Array, gradient: Array, inverse: Array, radius: Array, trial: Array, reached: Array, slope: Array
) -> None:
    """Learn the curvature from the steps to `trial`, where the score `reached` has `slope`, and keep the gains."""
    count, d = U.shape
    step, change, image = np.empty(d), np.empty(d), np.empty(d)
    for i in range(count):
        along, length, size = 0.0, 0.0, 0.0
        for j in range(d):
            step[j] = trial[i, j] - U[i, j]
            change[j] = gradient[i, j] - slope[i, j] if step[j] else 0.0
            along, length, size = along + step[j] * change[j], length + step[j] ** 2, size + change[j] ** 2
        better, H = reached[i] > value[i], inverse[i]
        # A step over a cliff of the score would leave the curvature huge, and every later step tiny.
        if along > 1e-12 and reached[i] > value[i] - 3:
            for j in range(0 if H[0, 0] > 0 else d):
                H[j, j] = along / size
            bend = along
            for j in range(d):
                image[j] = 0.0
                for k in range(d):
                    image[j] += H[j, k] * change[k]
                bend += image[j] * change[j]
            for j in range(d):
                for k in range(d):
                    H[j, k] += (bend / along * step[j] * step[k] - image[j] * step[k] - step[j] * image[k]) / along
        radius[i] = min(2 * radius[i], 1.0) if better else min(radius[i], np.sqrt(length)) / 3
        if better:
            value[i] = reached[i]
            for j in range(d):
                U[i, j], gradient[i, j] = trial[i, j], slope[i, j]
