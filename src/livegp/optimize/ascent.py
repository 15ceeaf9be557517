"""Find the best new point of a mixed, constrained space: screen many, then refine several at once by BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.optimize.candidates import LISTED, Visited, unused
from livegp.optimize.space import Space

_STARTS, _STEPS = 8, 20  # of BFGS; the starts share each call of the score, so eight cost little more than one
_TOLERANCE = 0.01  # a gain of 1% in the acquisition is not worth a step
_FIRST_RADII = 1e-5, 0.4  # the score varies on the scale of the distance to the nearest result, within these bounds
_CATCH_UP = 10  # a start is given up if this many steps like its next would not reach the best one
_CLIFF = 3  # a step that loses this much log score would leave the curvature huge, and every later step tiny

# From points: their scores, and a function that gives the scores' gradients.
Score = Callable[[Array], tuple[Array, Callable[[], Array]]]


def maximise(score: Score, space: Space, U: Array, visited: Visited) -> tuple[Array, float]:
    """Return the valid, unused point of highest score that is reached from the candidates `U`, and its score."""
    values = score(U)[0]

    def pooled(new: Array) -> tuple[Array, Array]:
        new = space.settle(new)
        new = new[unused(space, new, visited)]
        return (np.concatenate([U, new]), np.concatenate([values, score(new)[0]])) if len(new) else (U, values)

    def refined(starts: Array, free: Any) -> Array:
        nearest = cdist(starts, visited.points).min(axis=1, initial=np.inf).clip(*_FIRST_RADII)
        return ascend(score, space, starts, free, nearest / 2)

    if space.size > LISTED:
        if not space.unordered.all():
            # Candidates near good points score highest before refinement, but often not after it.
            halves = np.array_split(np.arange(len(U)), 2)
            starts = np.concatenate([half[np.argsort(-values[half])[: _STARTS // 2]] for half in halves])
            U, values = pooled(refined(U[starts], ~space.unordered))
        for _ in range(0 if space.continuous.all() else 2 + len(space)):
            before = values.max()
            U, values = pooled(space.neighbours(U[np.argsort(-values)[:2]]))
            if values.max() < before + _TOLERANCE:
                break
        if space.continuous.any() and not space.continuous.all():
            U, values = pooled(refined(U[np.argsort(-values)[: _STARTS // 2]], space.continuous))
    return U[values.argmax()], values.max()


def ascend(score: Score, space: Space, U: Array, free: Any, radius: Array) -> Array:
    """Return the points reached by moving the `free` coordinates of `U`, at first by `radius` a step."""
    U, trial, radius = U.copy(), U.copy(), radius.copy()
    value, pull = score(U)
    gradient, predicted = pull() * free, np.empty(len(U))
    inverse = np.zeros((*U.shape, U.shape[1]))  # of the curvature; zero until a step has measured it
    for _ in range(_STEPS):
        if not _propose(U, value, gradient, inverse, radius, trial, predicted):
            break
        if space.constraints:
            trial = space.project(trial, free)
            # Where a constraint turned the step aside, only the gradient itself is sure to lead upwards along it.
            bent = ((trial - U) * gradient).sum(axis=1) < 0.5 * predicted
        new_value, pull = score(trial)
        if space.constraints:
            new_value[space.allows(U) & ~space.allows(trial)] = -np.inf
        _bfgs_update(U, value, gradient, inverse, radius, trial, new_value, pull() * free)
        if space.constraints:
            inverse[bent] = 0.0
    return U


@compiled
def _propose(
    U: Array, value: Array, gradient: Array, inverse: Array, radius: Array, trial: Array, predicted: Array
) -> bool:
    """Fill the next `trial` points and the gain `predicted` there. Returns whether any start is worth going on."""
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
        shrink, predicted[i] = min(shrink, 1.0) if curved else shrink, 0.0
        for j in range(d):
            trial[i, j] = min(max(U[i, j] + shrink * step[j], 0.0), 1.0)
            predicted[i] += shrink * step[j] * slope[j]
        going |= predicted[i] > _TOLERANCE and value[i] + _CATCH_UP * predicted[i] > top
    return going


@compiled
def _bfgs_update(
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
        if along > 1e-12 and reached[i] > value[i] - _CLIFF:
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
        # The usual trust region: it doubles on a gain, and falls to a third of a step that lost.
        radius[i] = min(2 * radius[i], 1.0) if better else min(radius[i], np.sqrt(length)) / 3
        if better:
            value[i] = reached[i]
            for j in range(d):
                U[i, j], gradient[i, j] = trial[i, j], slope[i, j]
