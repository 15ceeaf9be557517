"""The arrays of a Kalman filter over a Gaussian process of inputs and time.

Its states, in order: weights of the inducing points' whitened features; linear weights; the states of the kernel
over time, of which the first is a constant offset; and the window. The window holds the last few rows' residuals:
the parts of the function that the features miss.
"""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels.lowering import Program
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.online.kalman.constants import WINDOW
from livegp.online.kalman.filter.belief import aligned_zeros, copy_belief, copy_first

# A row of Filter.clocks is each slot's time, then the states' time, the rows in the window, and the points swapped in.
NOW_TIME, ENTERED, SWAPS, CLOCKS = range(WINDOW, WINDOW + 4)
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
    input_variances: Array  # (d,) variance that a missing input adds
    anchored: int  # rows never replace the first so many inducing points
    triangular: int  # so many rows of the whitener end at its diagonal, until their points are replaced
    mean: float
    prior: float  # the variance of the function of the inputs
    noise: float
    noise_profiles: Record  # how it depends on the inputs
    nugget: float  # the part of the noise that the window carries, so that it can always be factored
    beliefs: Array  # (copies, n + 1, n)
    basis: Array  # (copies, axes, M) inducing points, on the program's axes
    whitener: Array  # (copies, M, M): W with W K Wᵀ = I on the inducing points
    slot_inputs: Array  # (copies, axes, WINDOW)
    slot_rows: Array  # (copies, WINDOW, M + WINDOW): features, then covariance with each slot
    clocks: Array  # (copies, CLOCKS)


@pinnable
class Projection(NamedTuple):
    """A row in terms of the states: what the prediction step finds, and the update step takes."""

    loading: Array  # H: the states' weights in the observation, at the row's time
    carried: Array  # Aᵀ H: the same at the filter's time
    cross: Array  # D Aᵀ H, which the update turns into the states' covariance with the row
    fade: Array  # the diagonal of A
    residual: Array  # the covariance of the row's residual with each slot's, then with itself
    point: Array  # the row on the program's axes
    spare: Array  # these three are temporaries, which every function writes before it reads
    spare_factors: Array
    spare_window: Array


def new_projection(filter: Filter) -> Projection:
    """Return room for a row's projection on `filter`."""
    (factors, axes), n = filter.program, len(filter.rates)
    rows = aligned_zeros(9 + 2 * len(factors), n)
    return Projection(
        loading=rows[0],
        carried=rows[1],
        cross=rows[2],
        fade=rows[3],
        residual=np.zeros(WINDOW + 1),
        point=np.zeros((len(axes), 1)),
        spare=rows[4:8],
        spare_factors=rows[8:],
        spare_window=np.zeros((WINDOW + 1, WINDOW + 1)),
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
