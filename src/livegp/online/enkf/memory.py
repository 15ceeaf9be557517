"""The rows that the filter remembers: the latest ones, and a uniform sample of all that came before.

They are the columns of one array, so that the search for neighbours vectorises. Its last few columns are the latest
rows that were held back, and unused ones are NaN.
The recursive filter keeps only the latest inputs and errors, and no reading.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.online.buffer import DECORRELATION, HELD, INPUT_VARIANCE, INPUTS, JUMPS, NOISE, NUMBER, TIME, Y
from livegp.online.enkf.constants import ALWAYS_NEAR, CAPACITY, HELD_ROWS, LATEST, SAMPLE_HORIZON, STAND_IN
from livegp.online.enkf.draws import uniform
from livegp.online.enkf.state import FilterState
from livegp.online.faults.constants import WARM_UP
from livegp.online.faults.inputs import screen


def new_rows(X: Array, t: Array | float, y: Array | float = math.nan, noise: Array | float = math.nan) -> Array:
    """Return a table of rows for `complete`. Time stands in for inputs if there are none."""
    rows = np.empty((len(X), INPUTS + (X.shape[1] or 1)))
    rows[:, NUMBER], rows[:, TIME], rows[:, Y], rows[:, NOISE] = math.nan, t, y, noise
    rows[:, INPUTS:] = X if X.shape[1] else rows[:, TIME, None]
    return rows


def new_row(x: Array, t: float, y: float = math.nan, noise: float = math.nan) -> Array:
    """Return what `new_rows` would for one row, in half the time."""
    row = [math.nan] * INPUTS + (x.tolist() or [t])
    row[TIME], row[Y], row[NOISE] = t, y, noise
    return np.array([row])


@inner
def complete(state: FilterState, row: Array) -> None:
    """Give a new row its place in the stream, stand-ins for missing inputs, and the variance that those add."""
    control, detector, ranges = state.controls[0], state.detector[0], state.ranges
    row[NUMBER], row[JUMPS], row[DECORRELATION] = control.rows, control.regime, control.decorrelation
    row[HELD] = row[INPUT_VARIANCE] = distance = 0.0
    unknown = np.empty(len(ranges))
    if screen(ranges, row[INPUTS:], 1.0, row[INPUTS:], unknown):
        for j in range(len(ranges)):
            distance += unknown[j] * ranges[j].variance * state.basis.metric[j] ** 2
        most = detector.variance if detector.seen >= WARM_UP else math.inf
        row[INPUT_VARIANCE] = 2 * min(-control.variance * math.expm1(-STAND_IN * distance), most)


@inner(borrowing=True)
def remember(memory: Array, control: Record, row: Array) -> None:
    """Store a row. Once the memory is full, the oldest of the latest rows may enter the sample, and is overwritten."""
    slot, capacity = control.stored, memory.shape[1] - HELD_ROWS
    if slot >= capacity:
        slot = capacity - LATEST + (slot - capacity) % LATEST
        heir = int(uniform(control) * min(control.stored - LATEST, SAMPLE_HORIZON))
        if heir < capacity - LATEST:
            for j in range(len(row)):
                memory[j, heir] = memory[j, slot]
    for j in range(len(row)):
        memory[j, slot] = row[j]
    control.stored, control.rows = control.stored + 1, control.rows + 1


@inner
def with_neighbors(memory: Array, control: Record, metric: Array, row: Array) -> Array:
    """Return as columns the earlier rows that are most correlated with `row`, and then `row` itself."""
    stored = min(control.stored, CAPACITY) if control.neighbors else 0
    distance, slots, found = np.empty(stored), np.empty(control.neighbors + 1, np.int64), 0
    rate, latest = 2 * control.rate, ALWAYS_NEAR if control.level_variance > 0 else 0
    time, decorrelation, order = row[TIME], row[DECORRELATION], row[NUMBER]
    for k in range(stored):
        age = order - memory[NUMBER, k]
        apart = rate * abs(time - memory[TIME, k]) + 2 * abs(decorrelation - memory[DECORRELATION, k]) + 1e-14 * age
        distance[k] = math.inf if age <= 0 else -1e300 if age <= latest else apart
    for j in range(len(metric)):
        x, scale = row[INPUTS + j], metric[j]
        for k in range(stored):
            gap = (x - memory[INPUTS + j, k]) * scale
            distance[k] += gap * gap
    farthest = math.inf
    for k in range(stored - 1, -1, -1):
        if distance[k] < farthest:
            place = found
            while place and distance[slots[place - 1]] > distance[k]:
                slots[place] = slots[place - 1]
                place -= 1
            slots[place], found = k, min(found + 1, control.neighbors)
            if found == control.neighbors:
                farthest = distance[slots[found - 1]]
    rows = np.empty((len(row), found + 1))
    for j in range(len(row)):
        for k in range(found):
            rows[j, k] = memory[j, slots[k]]
        rows[j, found] = row[j]
    return rows
