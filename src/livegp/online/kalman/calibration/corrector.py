"""Correct the filter's mean and variance by what its own recent errors reveal, separately for each horizon.

Real streams have dynamics and bursts that no stationary kernel describes. Two small Bayesian regressions pick them
up: one of the error on lagged readings and errors, one of its log size on recent sizes. Both start at zero, and stay
there when the filter is right.
"""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.numerics.simd import dot
from livegp.online.faults.readings import narrowest
from livegp.online.kalman.calibration.lags import FEATURE_COUNT, GAP, LAST_CHANGE, MEAN_ABS, new_past
from livegp.online.kalman.filter.belief import aligned_zeros, regress
from livegp.online.kalman.filter.state import CROSS, FADE, FEATURES, TRAITS, Scratch

HORIZONS = (1.0, 2.5, 6.0, 20.0, 60.0)  # in usual intervals between labels
_TRAIT_COUNT = 16
# Prior standard deviations of the weights, and the share of each weight that is forgotten per row.
_MEAN_PRIOR, _MEAN_DRIFT = 0.3, 5e-5
_SIZE_PRIORS, _SIZE_DRIFT = np.array([0.4] * 4 + [0.3] + [0.08] * 3 + [0.2] * 3 + [0.0] * 5), 1e-4
_BAND = 1.98  # the 95% interval's half width in standard deviations, within 1% for every shape from 4 degrees up

HORIZON = np.dtype(
    [
        ("seen", float),
        ("log_variance", float),  # running means: of the filter's log variance, and of the corrected scale
        ("scale", float),
        ("stretch", float),  # how much wider than that scale the band must be to hold 95%
        ("peak", float),  # share of errors within half a standard deviation
        ("gained", float),  # running means of the offered correction times the error, and times itself
        ("offered", float),
    ],
    align=True,
)


@pinnable
class Corrector(NamedTuple):
    """What the corrector has learned, by horizon, and the recent past as each copy of the filter saw it."""

    past: Record
    horizons: Record
    mean_beliefs: Array
    size_beliefs: Array
    weights: Array  # (copies, horizons, features + traits): the two beliefs' means
    periods: Array  # up to two seasons, whose readings one period ago are features; else 0


class Correction(NamedTuple):
    """The change to the mean and the new standard deviation, and both before their last adjustment."""

    change: float
    std: float
    offered: float
    scale: float


def new_corrector(copies: int) -> Corrector:
    """Return a corrector that changes nothing."""
    count = len(HORIZONS)
    return Corrector(
        new_past(copies),
        np.zeros(count, HORIZON),
        aligned_zeros(count, FEATURE_COUNT + 1, FEATURE_COUNT),
        aligned_zeros(count, _TRAIT_COUNT + 1, _TRAIT_COUNT),
        aligned_zeros(copies, count, FEATURE_COUNT + _TRAIT_COUNT),
        np.zeros(2),
    )


@inner(borrowing=True)
def horizon_position(steps: float) -> float:
    """Return where a lead of `steps` falls among `HORIZONS`, as a fractional index."""
    for index in range(len(HORIZONS) - 1):
        if steps < HORIZONS[index + 1]:
            return index + max(steps - HORIZONS[index], 0.0) / (HORIZONS[index + 1] - HORIZONS[index])
    return len(HORIZONS) - 1.0


@inner(borrowing=True)
def _contrast(a: float, b: float) -> float:
    """Return about ``log(a / b)``, but never beyond ±2."""
    return 2 * (a - b) / (a + b)


@inner(borrowing=True)
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inner(borrowing=True)
def correct(
    corrector: Corrector,
    copy: int,
    index: int,
    gate: Record,
    mean: float,
    variance: float,
    seasonal_size: float,
    scratch: Scratch,
) -> Correction:
    """Correct the filter's `mean` and `variance` at one horizon. The features must be in the scratch space."""
    past, horizon, weights = corrector.past[copy], corrector.horizons[index], corrector.weights[copy, index]
    features, traits = scratch.vectors[FEATURES], scratch.vectors[TRAITS]
    offered = _MEAN_PRIOR * dot(weights[:FEATURE_COUNT], features)
    change = offered * _clip(horizon.gained / horizon.offered, 0.0, 1.0) if horizon.offered > 0 else 0.0

    # Variance far above the usual is the filter meeting the unknown. Past errors say nothing of that: it passes as is.
    excess = math.log(variance) - horizon.log_variance if horizon.seen else 0.0
    usual = variance if excess < 3 else variance * math.exp(3 - excess)
    quick, medium, slow = past.sizes[0], past.sizes[1], past.sizes[2]
    base = math.sqrt(usual) * slow
    spread = math.sqrt(gate.variance + base * base)
    level = (mean + change - gate.center) / spread
    traits[0] = 1.0
    traits[1], traits[2], traits[3] = _contrast(quick, slow), _contrast(medium, slow), _contrast(slow, 1.0)
    traits[4] = 0.5 * _clip(excess, -3.0, 3.0)
    traits[5], traits[6] = _clip(level, -2.0, 2.0), _clip(level, 0.0, 4.0)
    traits[7] = _clip((mean + change - past.levels[0]) / spread, -2.0, 2.0)
    traits[8] = _contrast(abs(features[GAP]) + base, 2 * base)
    traits[9] = _contrast(abs(features[LAST_CHANGE]) + base, 2 * base)
    traits[10] = 0.0
    if seasonal_size >= 0:
        expected = MEAN_ABS * corrector.horizons[0].scale + 1e-6 * base
        traits[10] = _contrast(seasonal_size + expected, 2 * expected)
    for j in range(_TRAIT_COUNT):
        traits[j] *= _SIZE_PRIORS[j]
    scale = base * math.exp(_clip(dot(weights[FEATURE_COUNT:], traits), -4.0, 4.0))
    return Correction(
        change, math.sqrt((scale * (1 + horizon.stretch)) ** 2 + max(variance - usual, 0.0)), offered, scale
    )


@inner(borrowing=True)
def degrees_of_freedom(horizon: Record) -> float:
    """Return the whole Student-t shape, from 4 to 50, whose peak is as high as the errors'. It starts heavy-tailed."""
    excess = max((horizon.peak * horizon.seen + 0.48 * 30) / (horizon.seen + 30) - 0.383, 0.0)
    return np.floor(_clip((0.22 + 1.8 * excess) / (excess + 1e-9), 4.0, 50.0) + 0.5)


@inner(borrowing=True)
def train(
    corrector: Corrector,
    copy: int,
    index: int,
    error: float,
    variance: float,
    correction: Array,
    gate: Record,
    scratch: Scratch,
) -> None:
    """Learn from the filter's `error` on the row for which `correct` just made a `correction`, given as an array."""
    made = Correction(correction[0], correction[1], correction[2], correction[3])
    horizon, v = corrector.horizons[index], scratch.vectors
    features, traits = v[FEATURES], v[TRAITS]
    mean_weights, size_weights = corrector.mean_beliefs[index, -1], corrector.size_beliefs[index, -1]
    horizon.seen += 1
    rate, scale = 1 / min(horizon.seen, 300.0), made.std / (1 + horizon.stretch)
    overlap = 1 + 0.5 * index  # errors far ahead share their causes, so each tells less
    horizon.scale += rate * (scale - horizon.scale)

    # Rows weigh by one over their scale, not its square, or quiet spells would decide the weights that bursts use.
    # Both regressions take the score of a Student-t, so that no single row moves them far.
    unit = math.sqrt(scale * horizon.scale)
    for j in range(FEATURE_COUNT):
        features[j] *= _MEAN_PRIOR / unit
    miss = error / unit - dot(mean_weights, features)
    noise = overlap * (10 + miss * miss) / 11
    regress(corrector.mean_beliefs[index], features, miss, noise, 1 - _MEAN_DRIFT, v[FADE], v[CROSS])
    left = max(abs(error - made.change), 0.5 * narrowest(gate))  # an exact hit on a quantised reading is luck
    squared = (left / (0.857 * made.scale)) ** 2  # the scale at which 5 degrees of freedom fit a normal
    since = dot(size_weights, traits) - dot(corrector.weights[copy, index, FEATURE_COUNT:], traits)
    miss = (6 * squared / (5 + squared) - 1) / 1.25 - since
    regress(corrector.size_beliefs[index], traits, miss, overlap / 1.25, 1 - _SIZE_DRIFT, v[FADE], v[CROSS])
    weights = corrector.weights[0, index]
    for j in range(FEATURE_COUNT):
        weights[j] = mean_weights[j]
    for j in range(_TRAIT_COUNT):
        weights[FEATURE_COUNT + j] = size_weights[j]

    weight = made.offered / (unit * unit * noise)
    horizon.gained += rate * (weight * error - horizon.gained)
    horizon.offered += rate * (weight * made.offered - horizon.offered)
    size, pace = abs(error - made.change) / made.std, max(3 / (horizon.seen + 60), 0.004)
    horizon.stretch = _clip(horizon.stretch + pace * (1 + horizon.stretch) * ((size > _BAND) - 0.05), -0.3, 1.0)
    horizon.peak += ((size < 0.5) - horizon.peak) / min(horizon.seen, 2000.0)
    horizon.log_variance += (math.log(variance) - horizon.log_variance) / min(horizon.seen, 32.0)
