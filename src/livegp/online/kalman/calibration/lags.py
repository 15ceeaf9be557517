"""The recent past as features: lagged readings and errors, the same phase of earlier seasons, and sizes of errors."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.online.buffer import ERROR, HELD, TIME, Y
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.learning.memory import RING

FEATURE_COUNT = 32
MEAN_ABS = math.sqrt(2 / math.pi)  # of a standard normal
GAP, LAST_CHANGE = 0, 11  # features that also say how large errors may be
_LAGS, _CYCLES = 9, 4  # earlier readings and cycles: as many as fill four vector registers with the rest
_SEASONAL = LAST_CHANGE + _LAGS - 1
_OVERWRITTEN = 128  # rows of the ring that a frozen copy may outlive
_SAME_TIME = 0.6  # steps: a little over half, so that every time has a row

PAST = np.dtype(
    [
        ("row", np.int64),  # number of the latest row in time order
        ("first_row", np.int64),  # earlier readings lie at another level
        ("time", float),
        ("readings", float, _LAGS),
        ("errors", float, 4),
        ("inputs_parts", float, 4),
        ("levels", float, 2),  # a quick and a slow running mean
        ("sizes", float, 3),  # quick, medium and slow running means of |error| over what the filter expected
    ],
    align=True,
)


def new_past(copies: int) -> Record:
    """Return records of no past, in which errors are as large as the filter expects."""
    past = np.zeros(copies, PAST)
    past["sizes"] = 1.0
    return past


@inner(borrowing=True)
def _find(ring: Array, past: Record, t: float, step: float) -> int:
    """Return the slot of the remembered row at time `t`, or -1."""
    row, time = past.row, past.time
    for _ in range(3):
        row += int(np.floor(min(max((t - time) / step, -RING), RING) + 0.5))
        if row < max(past.first_row, 1) or not past.row - RING + _OVERWRITTEN < row <= past.row:
            break
        time = ring[row % RING, TIME]
        if abs(t - time) <= _SAME_TIME * step:
            return row % RING
    return -1


@inner(borrowing=True)
def _reading(ring: Array, slot: int) -> float:
    """Return a remembered reading, or for a spike its prediction."""
    return ring[slot, Y] - ring[slot, HELD] * ring[slot, ERROR]


@inner(borrowing=True)
def _seasonal(ring: Array, past: Record, t: float, step: float, period: float, mean: float, out: Array) -> float:
    """Write six features from earlier cycles. Return the size of the errors at this phase, or -1 if unknown."""
    back = period * max(np.ceil((t - past.time - 0.5 * step) / period), 1.0)
    origin, total, count = _find(ring, past, past.time - back, step), 0.0, 0
    for cycle in range(_CYCLES):
        slot = _find(ring, past, t - back - cycle * period, step)
        if slot < 0:
            break
        error = ring[slot, ERROR] * (1 - ring[slot, HELD])
        total, count = total + abs(error), count + 1
        out[0] += (_reading(ring, slot) - mean - out[0]) / count
        out[1] += (error - out[1]) / count
        if cycle == 0 and origin >= 0:
            out[2], out[3] = error, _reading(ring, slot) - mean
            out[4] = past.readings[0] - _reading(ring, origin)
            out[5] = past.readings[1] - _reading(ring, (origin - 1) % RING)
    return total / count if count else -1.0


@inner(borrowing=True)
def describe(
    past: Record, periods: Array, ring: Array, t: float, step: float, mean: float, inputs_part: float, out: Array
) -> float:
    """Write the features of the mean's correction, in the target's units. Return the seasonal size of errors."""
    for j in range(FEATURE_COUNT):
        out[j] = 0.0
    out[GAP], out[1], out[2] = past.readings[0] - mean, past.levels[0] - mean, past.levels[1] - mean
    out[3] = inputs_part - past.inputs_parts[0]
    for j in range(3):
        out[4 + j] = past.inputs_parts[j] - past.inputs_parts[j + 1]
    for j in range(4):
        out[7 + j] = past.errors[j]
    for j in range(_LAGS - 1):
        out[LAST_CHANGE + j] = past.readings[j] - past.readings[j + 1]
    size = -1.0
    for j in range(2):
        if periods[j] > 0:
            found = _seasonal(ring, past, t, step, periods[j], mean, out[_SEASONAL + 6 * j :])
            size = found if size < 0 else size
    return size


@inner(borrowing=True)
def note_size(past: Record, size: float, usual: float, trouble: bool) -> None:
    """Track `size`, an error over the filter's standard deviation. `usual` is the band in the same units."""
    sizes = past.sizes
    size = max(min(size, 1e12) if trouble else min(size, tuned.SIZE_CLIP * usual), 1e-3) / MEAN_ABS
    quick, medium, slow = tuned.SIZE_RATES
    sizes[0] += quick * (size - sizes[0])
    sizes[1] += medium * (size - sizes[1])
    steady = tuned.SIZE_CHANGE[0] < sizes[1] / sizes[2] < tuned.SIZE_CHANGE[1]
    sizes[2] += (tuned.TROUBLE_RATE if trouble else slow if steady else medium) * (size - sizes[2])


@inner(borrowing=True)
def note_reading(past: Record, row: int, t: float, y: float, error: float, inputs_part: float) -> None:
    """Add the newest reading."""
    for j in range(_LAGS - 1, 0, -1):
        past.readings[j] = past.readings[j - 1] if row else y
    for j in range(3, 0, -1):
        past.errors[j], past.inputs_parts[j] = past.errors[j - 1], past.inputs_parts[j - 1]
    past.row, past.time, past.readings[0], past.errors[0], past.inputs_parts[0] = row, t, y, error, inputs_part
    for j in range(2):
        past.levels[j] += (y - past.levels[j]) / min(row + 1, tuned.LEVEL_ROWS[j])


@inner(borrowing=True)
def note_shift(past: Record, row: int, size: float, large: bool) -> None:
    """Restate the past at the level to which the stream has just shifted."""
    for j in range(_LAGS):
        past.readings[j] += size
    past.levels[0] += size
    past.levels[1] += size
    past.first_row = row + 2 if large else past.first_row
