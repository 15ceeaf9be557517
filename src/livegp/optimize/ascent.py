"""Find the best new point of a mixed, constrained space: screen many, then climb from several at once."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from livegp.core.arrays import Array
from livegp.optimize.bfgs import Score, ascend
from livegp.optimize.candidates import LISTED, Taken, unused
from livegp.optimize.space import Space

_STARTS = 8


def maximise(score: Score, space: Space, U: Array, taken: Taken) -> tuple[Array, float]:
    """Return the valid, unused point of highest score that is reached from the candidates `U`, and its score."""
    values = score(U)[0]

    def pooled(new: Array) -> tuple[Array, Array]:
        new = space.settle(new)
        new = new[unused(space, new, taken)]
        return (np.concatenate([U, new]), np.concatenate([values, score(new)[0]])) if len(new) else (U, values)

    def climbed(starts: Array, free: Any) -> Array:
        # The score varies on the scale of the distance to the nearest result.
        return ascend(score, space, starts, free, cdist(starts, taken.points).min(axis=1, initial=0.4).clip(1e-5) / 2)

    if space.size > LISTED:
        if not space.unordered.all():
            # Candidates near good points score highest before the climb, but often not after it.
            halves = np.array_split(np.arange(len(U)), 2)
            starts = np.concatenate([half[np.argsort(-values[half])[: _STARTS // 2]] for half in halves])
            U, values = pooled(climbed(U[starts], ~space.unordered))
        for _ in range(0 if space.continuous.all() else 2 + len(space)):
            before = values.max()
            U, values = pooled(space.neighbours(U[np.argsort(-values)[:2]]))
            if values.max() < before + 0.01:
                break
        if space.continuous.any() and not space.continuous.all():
            U, values = pooled(climbed(U[np.argsort(-values)[: _STARTS // 2]], space.continuous))
    return U[values.argmax()], values.max()
