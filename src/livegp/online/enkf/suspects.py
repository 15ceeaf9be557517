"""Tell a spike from a place where the model is wrong.

The gate holds back a lone surprise. If the model is wrong in one region, every visit there is a lone surprise,
and nothing would ever correct it. So held rows are kept aside, and successive visits that agree are believed.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.online.enkf.memory import CAPACITY, INPUTS, ORDER, REGIME, TARGET

PLAUSIBLE = 7.0  # standard deviations
_KEPT = 32
_ERROR, _VISITS = TARGET, REGIME  # suspects are laid out as remembered rows, with these two fields reused


def new_suspects(inputs: int) -> Array:
    """Return an empty list of suspects."""
    return np.zeros((INPUTS + inputs, _KEPT))


@inner(borrowing=True)
def _distance(rows: Array, slot: int, row: Array, metric: Array) -> float:
    total = 0.0
    for j in range(len(metric)):
        total += ((rows[INPUTS + j, slot] - row[INPUTS + j]) * metric[j]) ** 2
    return total


@inner(borrowing=True)
def _visits(suspects: Array, memory: Array, control: Record, metric: Array, row: Array, error: float) -> float:
    """Record a surprising row. Return how many visits to its place in succession have had about this error."""
    nearest, earlier = 1.0, -1
    for k in range(_KEPT):
        alike = 0.4 < suspects[_ERROR, k] / error < 2.5 and suspects[ORDER, k] < row[ORDER]
        if alike and _distance(suspects, k, row, metric) <= nearest:
            nearest, earlier = _distance(suspects, k, row, metric), k
    count, since = (suspects[_VISITS, earlier] + 1, suspects[ORDER, earlier]) if earlier >= 0 else (1.0, math.inf)
    for k in range(min(control.stored, CAPACITY)):
        if memory[ORDER, k] > since and _distance(memory, k, row, metric) <= nearest:
            count = 1.0
    slot = control.suspects % _KEPT
    for j in range(len(row)):
        suspects[j, slot] = row[j]
    suspects[_ERROR, slot], suspects[_VISITS, slot] = error, count
    control.suspects += 1
    return count


@inner(borrowing=True)
def believe(
    suspects: Array,
    memory: Array,
    control: Record,
    metric: Array,
    gate: Record,
    row: Array,
    mean: float,
    latent: float,
    total: float,
) -> bool:
    """Whether to learn a row that the gate would hold back, predicted as `mean` with these two variances."""
    error = row[TARGET] - mean
    # Where the function is less sure than the sensor, and the error is on the function's scale, suspect the model.
    unsure = latent > 0.5 * total and abs(error) < 3 * (math.sqrt(gate.variance) + abs(mean - gate.center))
    repeated = _visits(suspects, memory, control, metric, row, error) >= 3 - unsure
    if repeated or (unsure and math.log(total / 4) > control.usual):  # few rows, so few spikes, fall so far out
        control.wanted = min(control.wanted, control.rows)
        return True
    return unsure and error * error < PLAUSIBLE**2 * total
