"""The arrays of a Kalman filter over a Gaussian process of inputs and time.

Its states, in order: weights of the inducing points' whitened features; linear weights; the states of the kernel
over time, of which the first is a constant offset; and the window. The window holds, for the last few rows, the part
of the function that the features miss.
"""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels.lowering import Program
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.online.kalman.filter.belief import aligned_zeros, copy_belief, copy_first

WINDOW = 8
_LEAST_LENGTH = 64  # of a scratch vector, which also holds the corrector's features
# A row of Filter.clocks is each slot's time, then the states' time, the rows in the window, and the points swapped in.
NOW_TIME, ENTERED, SWAPS, CLOCKS = range(WINDOW, WINDOW + 4)
# Rows of Scratch.vectors. `look` leaves the first five for `update`: the loading now, and carried back to the
# filter's time; D times that; each state's fading; and the missed part's covariance with each slot and itself.
NOW, BACK, CROSS, FADE, MISSED, FILLED, DOUBT, FEATURES, TRAITS, KERNEL, WORK1, WORK2, WORK3, _VECTORS = range(14)

# A prediction, and what learning needs of the way it was made.
FORECAST = np.dtype(
    [(name, float) for name in ("mean", "std", "latent_std", "dof")]
    + [(name, float) for name in ("filter_mean", "filter_variance", "gain", "inputs_part", "missed")]
    + [("horizon", np.int64), ("correction", float, 4), ("broken", bool)],
    align=True,
)


pinnable(Program)


@pinnable
class Filter(NamedTuple):
    """A filter's design, and copies of its state. Copy 0 is live; the others are frozen at earlier rows."""

    program: Program  # the kernel over inputs
    center: Array  # (d,) origin of the linear features
    reach: Array  # (d,) how far from it they go; past that they would cost the other states their digits
    loading: Array  # (n,) weight of each state in the observation, before inputs and phases are applied
    rates: Array  # (n,) how fast each state fades
    shears: Array
    waves: Array
    doubt_cost: Array  # (d,) variance that a missing input adds
    anchored: int  # rows never replace the first so many inducing points
    mean: float
    prior: float  # the variance of the function of the inputs
    noise: float
    nugget: float  # the part of the noise that the window carries, so that it can always be factored
    beliefs: Array  # (copies, n + 1, n)
    basis: Array  # (copies, axes, M) inducing points, on the program's axes
    whitener: Array  # (copies, M, M): W with W K Wᵀ = I on the inducing points
    slot_inputs: Array  # (copies, axes, WINDOW)
    slot_rows: Array  # (copies, WINDOW, M + WINDOW): features, then covariance with each slot
    clocks: Array  # (copies, CLOCKS)


@pinnable
class Scratch(NamedTuple):
    """Working space. It is never saved, and changes no result."""

    vectors: Array
    point: Array  # the row on the program's axes
    factors: Array  # for `fill_covariance`
    window: Array
    forecasts: Record  # the latest `FORECAST` of each copy
    asked: Array  # the time and inputs of the live copy's, or NaN once it is out of date


def new_scratch(filter: Filter) -> Scratch:
    """Return working space for `filter`."""
    (factors, axes), size = filter.program, max(len(filter.rates), _LEAST_LENGTH)
    return Scratch(
        aligned_zeros(_VECTORS, size),
        np.zeros((len(axes), 1)),
        aligned_zeros(2 * len(factors) + 1, size),
        np.zeros((WINDOW + 1, WINDOW + 1)),
        np.zeros(len(filter.beliefs), FORECAST),
        np.full(1 + len(filter.center), np.nan),
    )


@inner(borrowing=True)
def freeze(filter: Filter, copy: int) -> None:
    """Overwrite a copy with the live state."""
    copy_belief(filter.beliefs, copy)
    copy_first(filter.slot_inputs, copy)
    copy_first(filter.slot_rows, copy)
    if filter.clocks[copy, SWAPS] != filter.clocks[0, SWAPS]:
        copy_first(filter.basis, copy)
        copy_first(filter.whitener, copy)
    for j in range(CLOCKS):
        filter.clocks[copy, j] = filter.clocks[0, j]
