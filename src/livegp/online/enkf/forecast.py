"""The ensemble's forecast step: process noise, inflation, and each variant's step of the hyperparameters."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.dense import eliminate, product, transposed
from livegp.numerics.jit import inner
from livegp.online.enkf.draws import center, strides, uniform
from livegp.online.enkf.state import DUAL, JOINT, RESAMPLE, Ensemble, level_correlation


@inner
def drift(control: Record, V: Array, time: float) -> None:
    """Add the process noise up to `time`, without draws: ``P ← D P D + I − D²``, by the ratio of Cholesky factors.

    This is `livegp.online.enkf.carry.transition` for the case that may come at every row.
    """
    (S, N), elapsed = V.shape, time - control.epoch
    kept, means = np.full(S, math.exp(-control.rate * elapsed)), np.empty(S)
    kept[S - 2], kept[S - 1] = level_correlation(control.level_rate * elapsed, control.level_roughness), 1.0
    for m in range(S):
        means[m] = kept[m] * center(V[m])[0]
    old, new = product(V, transposed(V)), np.empty((S, S))
    for m in range(S):
        for k in range(S):
            old[m, k] /= N - 1
            new[m, k] = kept[m] * old[m, k] * kept[k]
        new[m, m] += 1 - kept[m] ** 2
    eliminate(old, 1e-18)
    eliminate(new, 1e-18)
    ratio = np.zeros((S, S))  # transposed; solved from the last column
    for k in range(S - 1, -1, -1):
        row, scale = ratio[k], math.sqrt(old[k, k] / new[k, k])
        for m in range(k, S):
            row[m] = scale * new[k, m]
        for j in range(k + 1, S):
            weight, solved = old[k, j], ratio[j]
            for m in range(S):
                row[m] -= weight * solved[m]
        for m in range(S):
            row[m] /= old[k, k]
    moved = product(transposed(ratio), V)
    for m in range(S):
        for i in range(N):
            V[m, i] = means[m] + moved[m, i]
    control.epoch = time


@inner
def _resample(control: Record, ensemble: Ensemble) -> None:
    """Replace η by a systematic sample of itself, in proportion to the likelihood."""
    eta, weights, N = ensemble.eta, ensemble.log_weights, len(ensemble.log_weights)
    top, total = -math.inf, 0.0
    for i in range(N):
        top = max(top, weights[i])
    for i in range(N):
        weights[i] = total = total + math.exp(weights[i] - top)
    parents, start, parent = eta.copy(), uniform(control), 0
    for i in range(N):
        while parent < N - 1 and weights[parent] < total * (i + start) / N:
            parent += 1
        for p in range(len(eta)):
            eta[p, i] = parents[p, parent]
    for i in range(N):
        weights[i] = 0.0


@inner
def walk(control: Record, ensemble: Ensemble) -> None:
    """Step η: a random walk with its pull, within the bounds. Liu–West and resampling also shrink and jitter it."""
    rows, shrinkage = 1, 1.0 if control.variant in (JOINT, DUAL) else control.shrinkage
    if control.variant == RESAMPLE:
        rows = control.resample_interval
        if control.rows % rows:
            return
        _resample(control, ensemble)
    kept = (1 - control.pull) ** float(rows)
    for p in range(len(ensemble.eta)):
        eta, limit = ensemble.eta[p], ensemble.limits[p]
        if limit.low < limit.high:
            mean, variance = center(eta)
            old, new = kept * shrinkage, math.sqrt(rows * limit.walk**2 + (1 - shrinkage**2) * variance)
            cap = min(1.0, limit.widest / math.sqrt(old * old * variance + new * new + 1e-300))
            mean, steps = limit.start + kept * (mean - limit.start), strides(control, len(eta))
            for i in range(len(eta)):
                eta[i] = min(max(mean + cap * (old * eta[i] + new * steps[i]), limit.low), limit.high)


@inner
def inflate(V: Array, factor: float) -> None:
    """Widen the spread by `factor` where it is small, and not at all where it has reached the prior's."""
    N, anomalies = V.shape[1], V.copy()
    for m in range(len(V)):
        center(anomalies[m])
    held = product(product(anomalies, transposed(anomalies)), anomalies)
    # With fewer members than states, the prior's variance is crowded into the N − 1 directions that they span.
    prior = max(len(V), N - 1) * (1.0 if len(V) < N else 2.0)
    for m in range(len(V)):
        for i in range(N):
            V[m, i] += (factor - 1) * (anomalies[m, i] - held[m, i] / prior)
