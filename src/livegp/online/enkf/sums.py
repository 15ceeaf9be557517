"""The running sums that take the place of remembered rows in the recursive filter.

A row is ``y = c + φ(x)ᵀu + e``, with interpolation weights `φ` on the inducing points and an error of variance `r`.
The sums of ``a aᵀ / r`` over ``a = (1, φ, y)`` hold all that the rows say of the constant `c` and the values `u`,
whatever the prior. They are kept as their triangular root, as in a square-root information filter.

A filter that follows its process has white innovations. Where they are correlated, from one row to the next or
between rows at like inputs, the level or the function is allowed more drift (Mehra's adaptive filter).
"""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.numerics.simd import dot
from livegp.online.enkf import constants
from livegp.online.enkf.draws import strides

TALLY = np.dtype(
    [
        # The zero of the readings, how many the sums hold, and whether any came with its own noise.
        ("origin", float),
        ("count", float),
        ("known_noise", np.int64),
        # Until `young` rows are held, all weigh by the reference's noise. Until row `opening`, each waits for a cycle.
        ("young", float),
        ("opening", np.int64),
        ("cycled", np.int64),
        ("fine_axes", np.int64),
        # The variances that the level and the function gain in a usual `step` of time, as shares of `square`.
        ("adapts", np.int64),
        ("step", float),
        ("wander", float),
        ("drift", float),
        # When the level last stepped, and how often since the last cycle.
        ("level_time", float),
        ("level_steps", np.int64),
        # The latest z, its autocorrelation, three mean squares, the cumulative sum for jumps, the lowest recent noise.
        ("last_z", float),
        ("lagged", float),
        ("squares", float, 3),
        ("agreement", float),
        ("calm", float),
        # The mean squared error, and the share of the variance missed by the points that does not act as noise.
        ("square", float),
        ("spared", float),
    ]
)


@pinnable
class Sums(NamedTuple):
    """The sums, which are empty where the filter remembers rows or has nothing to learn."""

    root: Array  # upper triangular, (M + 2, M + 2)
    echo: Array  # a fading sum of φ z: the recent innovations at each point
    tally: Record


def new_sums(points: int | None = None) -> Sums:
    """Return the sums of no rows on so many points; None if they are not to be kept."""
    size = 0 if points is None else points + 2
    return Sums(np.zeros((size, size)), np.zeros(points or 0), np.zeros(1, TALLY))


@inner
def absorb(sums: Sums, weights: Array, constant: bool, y: float, variance: float) -> None:
    """Add a row by Givens rotations, in M² operations."""
    root, tally, scale = sums.root, sums.tally[0], 1 / math.sqrt(variance)
    row = np.empty(len(root))
    row[0], row[-1] = scale * constant, scale * (y - tally.origin)
    for m in range(len(weights)):
        row[1 + m] = scale * weights[m]
    for k in range(len(row)):
        length = math.sqrt(root[k, k] * root[k, k] + row[k] * row[k])
        if length > constants.NO_WEIGHT * scale:
            cosine, sine, upper, lower = root[k, k] / length, row[k] / length, root[k, k:], row[k:]
            for j in range(len(upper)):
                upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]
    tally.count += 1


@inner(borrowing=True)
def discount(sums: Sums, factor: float) -> None:
    """Widen every row's error by `factor`, as inflation does the members' spread."""
    root = sums.root
    for k in range(len(root)):
        for j in range(k, len(root)):
            root[k, j] /= factor
    sums.tally[0].count /= factor * factor


@inner(borrowing=True)
def level_variance(tally: Record, constant: float, time: float) -> float:
    """Return the variance that the level has gained since it last stepped, up to the `constant`'s prior."""
    if tally.wander <= constants.STILL:
        return 0.0
    return min(tally.wander * tally.square * max(time - tally.level_time, 0.0) / tally.step, constant)


@inner
def step_level(control: Record, sums: Sums, V: Array, variance: float, time: float) -> None:
    """Let the constant take a random step, in the members and in the sums, where only the first row involves it."""
    top, tally, steps = sums.root[0], sums.tally[0], strides(control, V.shape[1])
    kept, size = 1 / math.sqrt(1 + variance * top[0] ** 2), math.sqrt(variance / control.constant)
    for j in range(len(top)):
        top[j] *= kept
    for i in range(len(steps)):
        V[-1, i] += size * steps[i]
    tally.level_time, tally.level_steps = time, tally.level_steps + 1


@inner(borrowing=True)
def _steered(share: float, agreement: float, most: float) -> float:
    return min(max(share * math.exp(constants.STEER * (agreement - constants.SLACK)), constants.LEAST_DRIFT), most)


@inner(borrowing=True)
def _standardized(tally: Record, which: int, value: float) -> float:
    """Divide a value by the root of a fading mean square that includes it, so that no one value counts for much."""
    tally.squares[which] += constants.SIZE_RATE * (value * value - tally.squares[which])
    return value / math.sqrt(tally.squares[which] + 1e-300)


@inner(borrowing=True)
def follow_innovation(sums: Sums, weights: Array, error: float, std: float, noise: float) -> bool:
    """Steer the drifts by an innovation of this `std`. Return whether the function has jumped.

    It has if the noise has surged while errors keep agreeing with the earlier ones at like inputs.
    """
    tally, echo, reach = sums.tally[0], sums.echo, 1 / math.sqrt(max(dot(weights, weights), 1.0))
    tally.square += constants.SQUARE_RATE * (min(error * error, constants.LARGEST_NIS * std * std) - tally.square)
    z = _standardized(tally, 0, error / std)
    tally.lagged += constants.LAG_RATE * (z * tally.last_z - tally.lagged)
    fresh = _standardized(tally, 1, z - tally.lagged * tally.last_z)  # less what the level may explain
    agreement, kept = fresh * _standardized(tally, 2, reach * dot(weights, echo)), 1 - constants.ECHO_RATE
    for m in range(len(echo)):
        echo[m] = kept * echo[m] + fresh * reach * weights[m]
    if tally.adapts:
        tally.wander = _steered(tally.wander, z * tally.last_z, 1.0)
        tally.drift = _steered(tally.drift, agreement, constants.MOST_DRIFT)
    tally.last_z, tally.agreement = z, max(tally.agreement + agreement - constants.JUMP_SLACK, 0.0)
    tally.calm = noise if tally.count <= tally.young else min(tally.calm * constants.CALM_RISE, noise)
    return tally.agreement > constants.JUMP_LIMIT and noise > constants.SURGE * tally.calm
