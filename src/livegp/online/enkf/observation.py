"""What each member predicts for a row: ``h = k(x, Z) K⁻¹ u``, under the member's own length scales.

Two things keep that cheap and accurate.

- A member's length scales lie close to the reference, so they enter to first order. No member needs a factorisation.
- What the inducing points miss, ``k − k K⁻¹ k``, is conditioned on a few neighbouring rows (a Vecchia step).
  The row then observes a weighted difference of the function at itself and at them, which is still linear in `u`.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels.lowering import covariance, embed
from livegp.kernels.profiles import decay
from livegp.numerics.dense import apply, product, regress_last, transposed
from livegp.numerics.jit import compiled, inner
from livegp.online.enkf.memory import DOUBT, INPUTS, NOISE, REGIME, TARGET, TIME, WEAR
from livegp.online.enkf.state import NUGGET, Basis, Ensemble, level_correlation


@inner(borrowing=True)
def noise_of(known: float, doubt: float, learned: float) -> float:
    """Return a row's noise variance."""
    return doubt + (learned if math.isnan(known) else known)


@inner
def _features(control: Record, basis: Basis, rows: Array, K: Array) -> tuple[Array, Array, float]:
    """Return the rows' loadings on the state, how far each has faded since the epoch, and the last row's novelty."""
    n, M = K.shape
    whitened, features, fading = product(K, basis.whitener), np.empty((n, M + 2)), np.empty(n)
    explained = 0.0
    for i in range(n):
        rate, nearest, age = control.rate, 0.0, abs(rows[TIME, i] - control.epoch)
        for m in range(len(basis.rates)):
            if K[i, m] > nearest:
                rate, nearest = basis.rates[m], K[i, m]
        fading[i] = decay(rate * age + abs(rows[WEAR, i] - control.wear))
        for m in range(M):
            features[i, m] = fading[i] * whitened[i, m]
        features[i, M] = level_correlation(control.level_rate * age, control.level_roughness)
        features[i, M] *= math.sqrt(control.level_variance)
        features[i, M + 1] = 0.0  # the constant is far larger than the rest, and would drown the residual in rounding
    for m in range(M):
        explained += whitened[n - 1, m] ** 2
    return features, fading, 1 - explained / control.variance


@inner
def project(control: Record, basis: Basis, rows: Array) -> tuple:
    """Split the function at `rows` into the state's part and a residual.

    Returns the residual's prior covariance, the results of `_features`, the embedded rows and the slopes of k(x, Z).
    """
    points = embed(basis.axes, rows[INPUTS:])
    K, slopes = covariance(basis.factors, basis.axes, points, basis.points)
    features, fading, novelty = _features(control, basis, rows, K)
    R, explained = covariance(basis.factors, basis.axes, points, points)[0], product(features, transposed(features))
    rate, level_variance, level_rate = control.rate, control.level_variance, control.level_rate
    roughness = control.level_roughness
    for i in range(len(R)):
        time, wear, regime = rows[TIME, i], rows[WEAR, i], rows[REGIME, i]
        constant = control.constant if regime != control.regime else 0.0
        for k in range(len(R)):
            apart = abs(time - rows[TIME, k])
            prior = R[i, k] * decay(rate * apart + abs(wear - rows[WEAR, k]))
            prior += level_variance * level_correlation(level_rate * apart, roughness)
            R[i, k] = prior - explained[i, k] + (constant if rows[REGIME, k] == regime else 0.0)
    return R, features, fading, novelty, points, slopes


@inner
def _project_once(controls: Record, basis: Basis, rows: Array) -> tuple[Array, Array]:
    return project(controls[0], basis, rows)[:2]


@compiled
def _projected(controls: Record, basis: Basis, rows: Array) -> tuple[Array, Array]:
    # Numba compiles a function again for a caller with other options, so this goes through an inner one.
    return _project_once(controls, basis, rows)


def residuals(controls: Record, basis: Basis, rows: Array, noisy: int) -> tuple[Array, Array]:
    """Return the covariance of `rows` given the state, with noise on the first `noisy`, and their loadings on it."""
    control = controls[0]
    R, features = _projected(controls, basis, np.array(rows, order="C"))
    features[:, -1] = math.sqrt(control["constant"]) * (rows[REGIME] == control["regime"])
    noise = np.where(np.isnan(rows[NOISE]), control["noise"], rows[NOISE]) + rows[DOUBT]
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
def operator(control: Record, basis: Basis, ensemble: Ensemble, rows: Array, noise: float, gain: float) -> tuple:
    """Return how the last of `rows` depends on a member, given the others.

    `noise` is the learned noise variance and `gain` the learned variance over the reference's.

    Returns
    -------
    H
        ``(1 + scales, M + 2)``: the loading on `v`, then its derivative in each log length scale.
    parts
        ``H V``, for `member_predictions`.
    offset, residual, novelty
        The mean and variance of what the state leaves out, and the share of the kernel that the points miss.
    point
        The row on the kernel's axes.
    """
    n, M, scales = rows.shape[1], basis.points.shape[1], len(ensemble.eta) - 2
    R, features, fading, novelty, points, slopes = project(control, basis, rows)
    floor, level = NUGGET * control.variance, control.level_variance
    for i in range(n - 1):  # rows of an earlier regime carry its constant, and with it a large rounding error
        R[i, i] += noise_of(rows[NOISE, i], rows[DOUBT, i], noise) / gain + floor + 1e-12 * (R[i, i] + level)
    contrast = np.empty(n)
    residual = regress_last(R, floor, contrast)

    H, offset = np.zeros((1 + scales, M + 2)), control.center
    for i in range(n):
        for m in range(M + 1):
            H[0, m] += contrast[i] * features[i, m]
        if rows[REGIME, i] == control.regime:
            H[0, M + 1] += contrast[i] * math.sqrt(control.constant)
        if i < n - 1:
            offset -= contrast[i] * (rows[TARGET, i] - control.center)
        fading[i] *= contrast[i]
    if scales:  # ∂(K⁻¹k) = K⁻¹(∂k − ∂K K⁻¹k)
        solved, change = apply(basis.whitener, H[0, :M]), np.zeros((scales, M))
        for e in range(len(basis.axes)):
            axis = basis.axes[e]
            if axis.owner >= 0:
                _add_slopes(change[axis.owner], fading, slopes[axis.factor], points[e], basis.points[e], 1.0)
                _add_slopes(
                    change[axis.owner], solved, basis.slopes[axis.factor], basis.points[e], basis.points[e], -1.0
                )
        change = product(change, basis.whitener)
        for p in range(scales):
            for m in range(M):
                H[1 + p, m] = change[p, m]
    return H, product(H, ensemble.V), offset, residual, novelty, points[:, n - 1]


@inner
def member_predictions(parts: Array, eta: Array) -> Array:
    """Return each member's `h` from ``parts = H V``, less the offset."""
    h = np.empty(parts.shape[1])
    for i in range(len(h)):
        h[i] = parts[0, i]
    for p in range(len(parts) - 1):
        for i in range(len(h)):
            h[i] += eta[p, i] * parts[1 + p, i]
    return h
