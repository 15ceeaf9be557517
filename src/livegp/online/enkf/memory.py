"""The rows that the filter remembers: the latest ones, and a uniform sample of all that came before.

They are columns of one array. Its first rows are the fields below, and the inputs follow.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.online.enkf.draws import uniform

# WEAR adds up the e-folds by which jumps have decorrelated the function, and REGIME counts shifts of the constant.
# NOISE is a known noise variance or NaN; DOUBT is the variance due to missing inputs; ORDER counts rows learned.
TARGET, TIME, WEAR, REGIME, NOISE, DOUBT, ORDER, INPUTS = range(8)
CAPACITY, _LATEST = 2048, 512
_HORIZON = 100_000  # beyond this many rows, the sample favours the newer ones
_ALWAYS_NEAR = 8


def new_memory(inputs: int) -> Array:
    """Return an empty memory."""
    return np.zeros((INPUTS + inputs, CAPACITY))


def in_order(memory: Array, control: Record) -> np.ndarray:
    """Return the slots in use, oldest first."""
    return np.argsort(memory[ORDER, : min(control["stored"], CAPACITY)])


@inner(borrowing=True)
def remember(memory: Array, control: Record, row: Array) -> None:
    """Store a row. Once the memory is full, the oldest of the latest rows may enter the sample, and is overwritten."""
    slot = control.stored
    if slot >= CAPACITY:
        slot = CAPACITY - _LATEST + (slot - CAPACITY) % _LATEST
        heir = int(uniform(control) * min(control.stored - _LATEST, _HORIZON))
        if heir < CAPACITY - _LATEST:
            for j in range(len(row)):
                memory[j, heir] = memory[j, slot]
    for j in range(len(row)):
        memory[j, slot] = row[j]
    control.stored += 1


@inner
def with_neighbors(memory: Array, control: Record, metric: Array, row: Array) -> Array:
    """Return as columns the earlier rows that are most correlated with `row`, and then `row` itself."""
    stored = min(control.stored, CAPACITY) if control.neighbors else 0
    distance, slots, found = np.empty(stored), np.empty(control.neighbors + 1, np.int64), 0
    rate, latest = 2 * control.rate, _ALWAYS_NEAR if control.level_variance > 0 else 0
    time, wear, order = row[TIME], row[WEAR], row[ORDER]
    for k in range(stored):
        age = order - memory[ORDER, k]
        apart = rate * abs(time - memory[TIME, k]) + 2 * abs(wear - memory[WEAR, k]) + 1e-14 * age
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
