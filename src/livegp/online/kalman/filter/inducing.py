"""The function of the inputs: its features at the inducing points, and a window for the part that they miss.

A new row's missed part is conditioned on the last few rows' (Vecchia's approximation). Where much is missed for long,
rows replace inducing points. So the filter follows inputs that leave the region it knows.
"""

import math

from livegp.core.arrays import Array
from livegp.kernels.lowering import along, fill_covariance
from livegp.kernels.profiles import decay
from livegp.numerics.dense import multiply, regress_last
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot, four_dots
from livegp.online.kalman.filter.belief import block_start, kept, spread_of
from livegp.online.kalman.filter.state import (
    CROSS,
    ENTERED,
    KERNEL,
    MISSED,
    NOW,
    SWAPS,
    WINDOW,
    WORK1,
    WORK2,
    WORK3,
    Filter,
    Scratch,
)


@inner(borrowing=True)
def _weigh_window(rows: Array, size: int, floor: float, missed: Array, R: Array, weights: Array) -> None:
    """Regress a row's missed part on those of the first `size` slots, given its covariance with each."""
    first = rows.shape[1] - WINDOW
    for i in range(WINDOW):
        for j in range(WINDOW):
            R[i, j] = rows[i, first + j] if max(i, j) < size else 1.0 * (i == j)
        R[i, WINDOW] = -missed[i]
    R[WINDOW, WINDOW] = 0.0
    regress_last(R, floor, weights)


@inner(borrowing=True)
def load_inputs(filter: Filter, copy: int, x: Array, t: float, scratch: Scratch) -> float:
    """Put the features and window weights of `x` in the loading. Return the variance that the features miss."""
    v, M, first_slot = scratch.vectors, filter.basis.shape[2], len(filter.rates) - WINDOW
    now, kernel, missed, rows = v[NOW], v[KERNEL], v[MISSED], filter.slot_rows[copy]
    factors, axes, point = filter.program.factors, filter.program.axes, scratch.point
    for j in range(len(x)):
        now[M + j] *= min(max(x[j] - filter.center[j], -filter.reach[j]), filter.reach[j])
    for e in range(len(axes)):
        point[e, 0] = along(axes[e], x[axes[e].column])
    fill_covariance(factors, axes, point, point, kernel, scratch.factors)
    prior = kernel[0]
    fill_covariance(factors, axes, point, filter.basis[copy], kernel, scratch.factors)
    multiply(filter.whitener[copy], kernel, now)
    fill_covariance(factors, axes, point, filter.slot_inputs[copy], missed, scratch.factors)
    features, size = now[:M], min(int(filter.clocks[copy, ENTERED]), WINDOW)
    for w in range(0, WINDOW, 4):
        for k, explained in enumerate(four_dots(features, rows, w)):
            missed[w + k] -= explained
    for w in range(WINDOW):
        missed[w] *= decay(filter.rates[0] * abs(t - filter.clocks[copy, w])) * (w < size)
    _weigh_window(rows, size, filter.nugget, missed, scratch.window, v[WORK1])
    for w in range(WINDOW):
        now[first_slot + w] = v[WORK1, w]
    missed[WINDOW] = max(prior - dot(features, features), 0.0)
    return missed[WINDOW]


@inner(borrowing=True)
def enter_window(filter: Filter, t: float, scratch: Scratch) -> None:
    """Give the oldest slot to the row just looked at, and make `CROSS` the slots' covariance with that row."""
    v, M, n, belief = scratch.vectors, filter.basis.shape[2], len(filter.rates), filter.beliefs[0]
    first, slot = n - WINDOW, int(filter.clocks[0, ENTERED]) % WINDOW
    weights, cross, missed, row, rows = v[NOW, first:n], v[CROSS, first:n], v[MISSED], v[WORK3], filter.slot_rows[0]
    for j in range(n):
        row[j] = 0.0
    for w in range(WINDOW):
        weight, source = weights[w], belief[first + w]
        for j in range(n):
            row[j] += weight * source[j]
    row[first + slot] = dot(weights, row[first:])
    belief[n, first + slot] = dot(weights, belief[n, first:])
    for j in range(n):
        belief[first + slot, j] = row[j]
    for j in range(block_start(first), n):
        belief[j, first + slot] = row[j]
    cross[slot] = dot(weights, cross)
    missed[slot] = missed[WINDOW] + filter.nugget
    for w in range(WINDOW):
        cross[w] += missed[w]
        rows[slot, M + w] = rows[w, M + slot] = missed[w]
    for j in range(M):
        rows[slot, j] = v[NOW, j]
    for e in range(len(scratch.point)):
        filter.slot_inputs[0, e, slot] = scratch.point[e, 0]
    filter.clocks[0, slot] = t


@inner(borrowing=True)
def swap_in(filter: Filter, scratch: Scratch) -> None:
    """Make the row just learned an inducing point, in place of the next in turn.

    One direction `u` of the weights involves the old point alone. The new weight there is a rotation of the old
    with the part of the function that the features missed at the row, which the newest slot holds. The window restarts.
    """
    v, M, n = scratch.vectors, filter.basis.shape[2], len(filter.rates)
    belief, whitener, clocks = filter.beliefs[0], filter.whitener[0], filter.clocks[0]
    point, slot = M - 1 - int(clocks[SWAPS]) % (M - filter.anchored), n - WINDOW + (int(clocks[ENTERED]) - 1) % WINDOW
    features, u, change, spread, row = v[NOW], v[WORK1], v[WORK2], v[WORK3], v[KERNEL]
    for i in range(n):
        u[i] = whitener[i, point] if i < M else 0.0
    length = math.sqrt(dot(u[:M], u))
    if length == 0:  # an empty place
        u[point] = length = 1.0
    for i in range(M):
        u[i] /= length
        row[i] = 0.0
    shared = dot(u[:M], features)
    norm = math.sqrt(v[MISSED, WINDOW] + filter.nugget + shared * shared)
    for i in range(M):
        weight, source = (features[i] - shared * u[i]) / norm + u[i], whitener[i]
        for j in range(M):
            row[j] -= weight * source[j]
    row[point] += 1 / norm
    for i in range(M):
        weight, target = u[i], whitener[i]
        for j in range(M):
            target[j] += weight * row[j]

    for i in range(n):
        change[i] = (shared / norm - 1) * u[i]
    change[slot] = 1 / norm
    spread_of(belief, change, spread)
    half, shift = 0.5 * dot(change[:n], spread), dot(change[:n], belief[n])
    for i in range(n):
        spread[i] += half * u[i]
        belief[n, i] += shift * u[i]
    for i in range(n):
        a, b, target = u[i], spread[i], belief[i]
        for j in range(kept(i, n)):
            target[j] += a * spread[j] + b * u[j]
    for e in range(len(scratch.point)):
        filter.basis[0, e, point] = scratch.point[e, 0]
    clocks[SWAPS] += 1
    clocks[ENTERED] = 0
