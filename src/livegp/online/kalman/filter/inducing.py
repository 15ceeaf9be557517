"""The function of the inputs: its features at the inducing points, and a window for the residual.

A new row's residual is conditioned on the last few rows' (Vecchia's approximation). Where it stays large,
rows replace inducing points. So the filter follows inputs that leave the region it knows.
"""

import math

from livegp.core.arrays import Array
from livegp.kernels.lowering import along, fill_covariance
from livegp.kernels.profiles import LINEAR, decay
from livegp.numerics.dense import regress_last
from livegp.numerics.jit import inner
from livegp.numerics.simd import LANES, dot, fma, four_dots, lanes, put, zero_lanes
from livegp.online.kalman.constants import WINDOW
from livegp.online.kalman.filter.belief import kept, spread_of
from livegp.online.kalman.filter.state import ENTERED, SWAPS, Filter, Projection


@inner(borrowing=True)
def _weigh_window(rows: Array, size: int, floor: float, residual: Array, R: Array, weights: Array) -> None:
    """Regress a row's residual on those of the first `size` slots, given its covariance with each."""
    first = rows.shape[1] - WINDOW
    for i in range(WINDOW):
        for j in range(WINDOW):
            R[i, j] = rows[i, first + j] if max(i, j) < size else 1.0 * (i == j)
        R[i, WINDOW] = -residual[i]
    R[WINDOW, WINDOW] = 0.0
    regress_last(R, floor, weights)


@inner(borrowing=True)
def load_inputs(filter: Filter, copy: int, x: Array, t: float, projection: Projection) -> float:
    """Put the features and window weights of `x` in the loading. Return the residual's variance."""
    M, first_slot = filter.basis.shape[2], len(filter.rates) - WINDOW
    loading, kernel, residual, rows = (
        projection.loading,
        projection.spare[0],
        projection.residual,
        filter.slot_rows[copy],
    )
    factors, axes, point = filter.program.factors, filter.program.axes, projection.point
    for j in range(len(x)):
        loading[M + j] *= min(max(x[j] - filter.center[j], -filter.reach[j]), filter.reach[j])
    for e in range(len(axes)):
        point[e, 0] = along(axes[e], x[axes[e].column])
    prior = filter.prior
    for factor in factors:
        if factor.kind == LINEAR:  # any other has the same variance everywhere
            fill_covariance(factors, axes, point, point, kernel, projection.spare_factors)
            prior = kernel[0]
    fill_covariance(factors, axes, point, filter.basis[copy], kernel, projection.spare_factors)
    triangular = min(filter.triangular, max(M - int(filter.clocks[copy, SWAPS]), filter.anchored))
    for i in range(0, M, 4):
        found = four_dots(kernel[: kept(i, M) if i + 4 <= triangular else M], filter.whitener[copy], i)
        loading[i], loading[i + 1], loading[i + 2], loading[i + 3] = found
    fill_covariance(factors, axes, point, filter.slot_inputs[copy], residual, projection.spare_factors)
    features, size = loading[:M], min(int(filter.clocks[copy, ENTERED]), WINDOW)
    for w in range(0, WINDOW, 4):
        for k, explained in enumerate(four_dots(features, rows, w)):
            residual[w + k] -= explained
    for w in range(WINDOW):
        residual[w] *= decay(filter.rates[0] * abs(t - filter.clocks[copy, w])) * (w < size)
    _weigh_window(rows, size, filter.nugget, residual, projection.spare_window, projection.spare[1])
    for w in range(WINDOW):
        loading[first_slot + w] = projection.spare[1, w]
    residual[WINDOW] = max(prior - dot(features, features), 0.0)
    return residual[WINDOW]


@inner(borrowing=True)
def enter_window(filter: Filter, t: float, projection: Projection) -> None:
    """Give the oldest slot to a row, and make its projection's `cross` the slots' covariance with that row."""
    M, n, belief = filter.basis.shape[2], len(filter.rates), filter.beliefs[0]
    first, slot = n - WINDOW, int(filter.clocks[0, ENTERED]) % WINDOW
    weights, cross, residual = projection.loading[first:], projection.cross[first:], projection.residual
    row, rows = belief[first + slot], filter.slot_rows[0]
    for j in range(0, n, LANES):
        combined = zero_lanes()
        for w in range(WINDOW):
            combined = fma(weights[w], lanes(belief[first + w], j), combined)
        put(row, j, combined)
    row[first + slot] = dot(weights, row[first:])
    belief[n, first + slot] = dot(weights, belief[n, first:])
    for j in range(first, n):
        belief[j, first + slot] = row[j]
    cross[slot] = dot(weights, cross)
    residual[slot] = residual[WINDOW] + filter.nugget
    for w in range(WINDOW):
        cross[w] += residual[w]
        rows[slot, M + w] = rows[w, M + slot] = residual[w]
    for j in range(0, M, LANES):
        put(rows[slot], j, lanes(projection.loading, j))
    for e in range(len(projection.point)):
        filter.slot_inputs[0, e, slot] = projection.point[e, 0]
    filter.clocks[0, slot] = t


@inner(borrowing=True)
def swap_in(filter: Filter, projection: Projection) -> None:
    """Make the row just learned an inducing point, in place of the next in turn.

    One direction `u` of the weights involves the old point alone. The new weight there is a rotation of the old
    with the row's residual, which the newest slot holds. The window restarts.
    """
    M, n = filter.basis.shape[2], len(filter.rates)
    belief, whitener, clocks = filter.beliefs[0], filter.whitener[0], filter.clocks[0]
    point, slot = M - 1 - int(clocks[SWAPS]) % (M - filter.anchored), n - WINDOW + (int(clocks[ENTERED]) - 1) % WINDOW
    features, spare = projection.loading, projection.spare
    u, change, spread, row = spare[0], spare[1], spare[2], spare[3]
    for i in range(n):
        u[i] = whitener[i, point] if i < M else 0.0
    length = math.sqrt(dot(u[:M], u))
    if length == 0:  # an empty place
        u[point] = length = 1.0
    for i in range(M):
        u[i] /= length
        row[i] = 0.0
    shared = dot(u[:M], features)
    norm = math.sqrt(projection.residual[WINDOW] + filter.nugget + shared * shared)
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
    for e in range(len(projection.point)):
        filter.basis[0, e, point] = projection.point[e, 0]
    clocks[SWAPS] += 1
    clocks[ENTERED] = 0
