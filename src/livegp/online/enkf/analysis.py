"""The ensemble's analysis step, for each variant."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.dense import apply, combine
from livegp.numerics.jit import inner
from livegp.online.enkf.constants import LARGEST_NIS
from livegp.online.enkf.draws import center, mean_of, normals
from livegp.online.enkf.observation import Observation, member_predictions
from livegp.online.enkf.state import JOINT, NOISE_ROW, RESAMPLE, VARIANCE_ROW, Ensemble, FilterState, InducingBasis


@inner
def _perturbations(control: Record, V: Array, variance: float) -> Array:
    """Draw ε, less its chance correlation with the directions that no data have reached.

    Left in, that correlation wears their spread away, until the band is too narrow where nothing was ever seen.
    Those directions have unit variance and the observed ones little, so ``ε − Vᵀ cov(V, ε)`` removes just them.
    """
    N = V.shape[1]
    eps = normals(control, N)
    if len(V) < N:
        chance = combine(apply(V, eps), V)
        for i in range(N):
            eps[i] -= chance[i] / (N - 1)
    stretch = math.sqrt(variance / center(eps)[1])
    for i in range(N):
        eps[i] *= stretch
    return eps


@inner
def _innovations(control: Record, V: Array, h: Array, y: float, variance: float) -> Array:
    """Centre `h`. Return each member's ``(C_hh + R)⁻¹ (y + ε − h)``, or the square-root form of it."""
    mean, spread = center(h)
    total = spread + variance
    shrink = 1.0 if control.perturbed else 1 / (1 + math.sqrt(variance / total))
    steps = _perturbations(control, V, variance) if control.perturbed else np.zeros(len(h))
    for i in range(len(h)):
        steps[i] = (y - mean + steps[i] - shrink * h[i]) / total
    return steps


@inner
def _cross_covariance(states: Array, h: Array) -> Array:
    cross = apply(states, h)
    for m in range(len(cross)):
        cross[m] /= len(h) - 1
    return cross


@inner(borrowing=True)
def _update(states: Array, cross: Array, steps: Array) -> None:
    for m in range(len(cross)):
        for i in range(len(steps)):
            states[m, i] += cross[m] * steps[i]


@inner
def _localize(control: Record, basis: InducingBasis, cross: Array, loading: Array, point: Array) -> None:
    """Taper the cross-covariance with distance, in coordinates where the taper cannot roughen the function."""
    M = len(basis.rotation)
    local = combine(cross, basis.rotation)
    for m in range(M):
        distance = 0.0
        for e in range(len(point)):
            distance += (point[e] - basis.points[e, m]) ** 2
        local[m] *= math.exp(-0.5 * distance / control.localization**2)
    tapered, before, after = apply(basis.rotation, local), 0.0, 0.0
    for m in range(len(cross)):
        before += loading[m] * cross[m]
        if m < M:
            cross[m] = tapered[m]
        after += loading[m] * cross[m]
    # The prediction at the row itself must move towards the reading, and no farther than without the taper.
    share = 0.0 if min(before, after) <= 0 else min(before / after, 1.0)
    for m in range(len(cross)):
        cross[m] *= share


@inner
def analyze(state: FilterState, seen: Observation, y: float, noise: float, fit: bool) -> None:
    """Move the members towards a reading `y` with this `noise` variance. `fit` moves their length scales too."""
    control, basis, ensemble = state.controls[0], state.basis, state.ensemble
    H, parts, point, y, R = seen.H, seen.parts, seen.point, y - seen.offset, seen.residual + noise
    V, lengthscales = ensemble.V, ensemble.eta[: len(H) - 1]
    h = member_predictions(parts, ensemble.eta)
    steps = _innovations(control, V, h, y, R)
    if fit and len(lengthscales) and control.variant != RESAMPLE:
        _update(lengthscales, _cross_covariance(lengthscales, h), steps)
        if control.variant != JOINT:
            h = member_predictions(parts, ensemble.eta)
            steps = _innovations(control, V, h, y, R)
    cross = _cross_covariance(V, h)
    if control.localization < math.inf:
        _localize(control, basis, cross, H[0], point)
    _update(V, cross, steps)


@inner
def learn_variances(control: Record, ensemble: Ensemble, parts: Array, error: float, std: float, shares: tuple) -> None:
    """Learn from the size of an error of standard deviation `std`. Amplitude and noise cancel in `h`.

    `shares` are the function's and the learned noise's shares of the predicted variance.
    """
    eta, (function, noise) = ensemble.eta, shares
    square, log_variance = min((error / std) ** 2, LARGEST_NIS), np.empty(eta.shape[1])
    for i in range(len(log_variance)):
        log_variance[i] = function * eta[VARIANCE_ROW, i] + noise * eta[NOISE_ROW, i]
    spread = center(log_variance)[1]
    if control.variant == RESAMPLE:
        shift, z = np.zeros(len(log_variance)), math.copysign(math.sqrt(square), error)
        for p in range(len(parts) - 1):
            slope = mean_of(parts[1 + p]) / std
            for i in range(len(shift)):
                shift[i] += slope * eta[p, i]
        center(shift)
        for i in range(len(shift)):
            ensemble.log_weights[i] -= 0.5 * (log_variance[i] + (z - shift[i]) ** 2 * math.exp(-log_variance[i]))
    else:  # z² − 1 measures the error in the log variance, with a variance of 2
        variances, total = eta[len(eta) - 2 :], spread + 2
        cross = _cross_covariance(variances, log_variance)
        for i in range(len(log_variance)):
            log_variance[i] = (square - 1 - log_variance[i] / (1 + math.sqrt(2 / total))) / total
        _update(variances, cross, log_variance)
