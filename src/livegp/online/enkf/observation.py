"""What each member predicts for a row: ``h = k(x, Z) K⁻¹ u``, under the member's own length scales.

Two things keep that cheap and accurate.

- A member's length scales lie close to the reference, so they enter to first order. No member needs a factorisation.
- What the inducing points miss, ``k − k K⁻¹ k``, is conditioned on a few neighbouring rows (a Vecchia step).
  The row then observes a weighted difference of the function at itself and at them, which is still linear in `u`.
"""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels.lowering import covariance, embed
from livegp.kernels.profiles import decay
from livegp.numerics.dense import apply, product, regress_last, transposed
from livegp.numerics.jit import compiled, inner
from livegp.online.buffer import DECORRELATION, INPUT_VARIANCE, INPUTS, JUMPS, NOISE, TIME, Y
from livegp.online.enkf.constants import NUGGET
from livegp.online.enkf.draws import mean_of
from livegp.online.enkf.memory import with_neighbors
from livegp.online.enkf.state import NOISE_ROW, VARIANCE_ROW, FilterState, InducingBasis, level_correlation
from livegp.online.enkf.sums import level_variance

NONE_GIVEN = np.empty((0, 0))


class Observation(NamedTuple):
    """How one row depends on a member, given its neighbours. Variances are on the reference's scale."""

    H: Array  # (1 + scales, M + 2): the loading on v, then its derivative in each log length scale
    parts: Array  # H V, for `member_predictions`
    offset: float  # the mean and variance of what the state leaves out
    residual: float
    noise: float
    novelty: float  # the share of the kernel that the points miss
    weights: Array  # the loading on u
    wander: float  # the part of the residual that the level has gained, in the target's units
    point: Array  # the row on the kernel's axes
    gain: float  # the members' variance over the reference's
    learned_noise: float  # in the target's units


@inner(borrowing=True)
def _noise(rows: Array, i: int, learned: float) -> float:
    return rows[INPUT_VARIANCE, i] + (learned if math.isnan(rows[NOISE, i]) else rows[NOISE, i])


@inner
def _features(control: Record, basis: InducingBasis, rows: Array, K: Array) -> tuple[Array, Array, float]:
    """Return the rows' loadings on the state, how far each has faded, and the last row's variance in the state."""
    n, M = K.shape
    whitened, features, fading = product(K, basis.whitener), np.empty((n, M + 2)), np.empty(n)
    explained = 0.0
    for i in range(n):
        rate, nearest, age = control.rate, 0.0, abs(rows[TIME, i] - control.epoch)
        for m in range(len(basis.rates)):
            if K[i, m] > nearest:
                rate, nearest = basis.rates[m], K[i, m]
        fading[i] = decay(rate * age + abs(rows[DECORRELATION, i] - control.decorrelation))
        for m in range(M):
            features[i, m] = fading[i] * whitened[i, m]
        features[i, M] = level_correlation(control.level_rate * age, control.level_roughness)
        features[i, M] *= math.sqrt(control.level_variance)
        features[i, M + 1] = 0.0  # the constant is far larger than the rest, and would drown the residual in rounding
    for m in range(M):
        explained += whitened[n - 1, m] ** 2
    return features, fading, explained


@inner
def project(control: Record, basis: InducingBasis, rows: Array, given: Array) -> tuple:
    """Split the function at `rows` into the state's part and a residual.

    Returns the residual's prior covariance, the results of `_features`, the embedded rows and the slopes of k(x, Z).
    A kernel that only Python can evaluate is `given`, as its covariances with the points and then with the rows.
    """
    points = embed(basis.axes, rows[INPUTS:])
    K, slopes = covariance(basis.factors, basis.axes, points, basis.points)
    R, M = covariance(basis.factors, basis.axes, points, points)[0], K.shape[1]
    for i in range(len(given)):
        for m in range(M):
            K[i, m] += given[i, m]
        for k in range(len(R)):
            R[i, k] += given[i, M + k]
    features, fading, known = _features(control, basis, rows, K)
    novelty, explained = 1 - known / (R[-1, -1] + 1e-300), product(features, transposed(features))
    rate, level, level_rate = control.rate, control.level_variance, control.level_rate
    roughness = control.level_roughness
    for i in range(len(R)):
        time, decorrelation, regime = rows[TIME, i], rows[DECORRELATION, i], rows[JUMPS, i]
        constant = control.constant if regime != control.regime else 0.0
        for k in range(len(R)):
            apart = abs(time - rows[TIME, k])
            prior = R[i, k] * decay(rate * apart + abs(decorrelation - rows[DECORRELATION, k]))
            prior += level * level_correlation(level_rate * apart, roughness)
            R[i, k] = prior - explained[i, k] + (constant if rows[JUMPS, k] == regime else 0.0)
    return R, features, fading, novelty, points, slopes


@compiled
def _projected(controls: Record, basis: InducingBasis, rows: Array, given: Array) -> tuple[Array, Array]:
    return project(controls[0], basis, rows, given)[:2]


def residuals(
    controls: Record, basis: InducingBasis, rows: Array, noisy: int, given: Array = NONE_GIVEN
) -> tuple[Array, Array]:
    """Return the covariance of `rows` given the state, with noise on the first `noisy`, and their loadings on it."""
    control = controls[0]
    R, features = _projected(controls, basis, np.array(rows, order="C"), given)
    features[:, -1] = math.sqrt(control["constant"]) * (rows[JUMPS] == control["regime"])
    noise = np.where(np.isnan(rows[NOISE]), control["noise"], rows[NOISE]) + rows[INPUT_VARIANCE]
    R.flat[:: len(R) + 1] += noise * (np.arange(len(R)) < noisy) + NUGGET * control["variance"]
    return R, features


@inner(borrowing=True)
def _add_slopes(out: Array, weights: Array, slopes: Array, source: Array, target: Array, sign: float) -> None:
    """Add ``sign · Σᵢ weightsᵢ ∂k(sourceᵢ, target)/∂log lengthscale`` along one axis."""
    for i in range(len(source)):
        weight, a = -2 * sign * weights[i], source[i]
        for m in range(len(target)):
            out[m] += weight * slopes[i, m] * (a - target[m]) * (a - target[m])


@inner
def operator(state: FilterState, row: Array, given: Array) -> Observation:
    """Return the observation operator of a row."""
    control, basis, ensemble = state.controls[0], state.basis, state.ensemble
    gain = math.exp(mean_of(ensemble.eta[VARIANCE_ROW]))
    learned = control.noise * math.exp(mean_of(ensemble.eta[NOISE_ROW]))
    rows = with_neighbors(state.memory, control, basis.metric, row)
    n, M, scales = rows.shape[1], basis.points.shape[1], len(ensemble.eta) - 2
    R, features, fading, novelty, points, slopes = project(control, basis, rows, given)
    floor, level = NUGGET * control.variance, control.level_variance
    for i in range(n - 1):  # rows of an earlier regime carry its constant, and with it a large rounding error
        R[i, i] += _noise(rows, i, learned) / gain + floor + 1e-12 * (R[i, i] + level)
    contrast = np.empty(n)
    residual = regress_last(R, floor, contrast)

    H, offset = np.zeros((1 + scales, M + 2)), control.center
    for i in range(n):
        for m in range(M + 1):
            H[0, m] += contrast[i] * features[i, m]
        if rows[JUMPS, i] == control.regime:
            H[0, M + 1] += contrast[i] * math.sqrt(control.constant)
        if i < n - 1:
            offset -= contrast[i] * (rows[Y, i] - control.center)
        fading[i] *= contrast[i]
    solved, tally = apply(basis.whitener, H[0, :M]), state.sums.tally[0]
    if scales:  # ∂(K⁻¹k) = K⁻¹(∂k − ∂K K⁻¹k)
        change = np.zeros((scales, M))
        for e in range(len(basis.axes)):
            owner, factor, own = basis.axes[e].owner, basis.axes[e].factor, basis.points[e]
            if owner >= 0:
                _add_slopes(change[owner], fading, slopes[factor], points[e], own, 1.0)
                _add_slopes(change[owner], solved, basis.slopes[factor], own, own, -1.0)
        change = product(change, basis.whitener)
        for p in range(scales):
            for m in range(M):
                H[1 + p, m] = change[p, m]
    noise = (_noise(rows, n - 1, learned) + floor) / gain
    wander = level_variance(tally, control.constant, row[TIME])
    residual *= 1 - tally.spared * (1 - novelty**4)  # far from every point, the band stays the prior's
    parts, point = product(H, ensemble.V), points[: len(points) - tally.fine_axes, n - 1]
    return Observation(H, parts, offset, residual + wander / gain, noise, novelty, solved, wander, point, gain, learned)


@inner
def member_predictions(parts: Array, eta: Array) -> Array:
    """Return each member's `h` from ``parts = H V``, less the offset."""
    h = parts[0].copy()
    for p in range(len(parts) - 1):
        for i in range(len(h)):
            h[i] += eta[p, i] * parts[1 + p, i]
    return h
