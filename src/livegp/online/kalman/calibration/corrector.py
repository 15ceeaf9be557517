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
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.calibration.lags import FEATURE_COUNT, GAP, LAST_CHANGE, MEAN_ABS, new_past
from livegp.online.kalman.constants import HORIZONS
from livegp.online.kalman.filter.belief import aligned_zeros, padded, regress

_TRAIT_COUNT = padded(len(tuned.SIZE_PRIORS))
_SIZE_PRIORS = np.pad(tuned.SIZE_PRIORS, (0, _TRAIT_COUNT - len(tuned.SIZE_PRIORS)))
_CONTRAST = 2.0  # the bound on every trait, so that no single one can decide a band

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


# The change to the mean and the new standard deviation, and both before their last adjustment.
CORRECTION = np.dtype([(name, float) for name in ("change", "std", "offered", "scale")])


@pinnable
class Features(NamedTuple):
    """One row's regressors and corrections: what `correct` finds, and `train` takes."""

    lags: Array  # for the mean
    traits: Array  # for the log size, by horizon
    corrections: Record  # by horizon
    spare: Array  # temporaries


def new_features() -> Features:
    """Return room for one row's features."""
    count = len(HORIZONS)
    lags, traits = aligned_zeros(4, FEATURE_COUNT), aligned_zeros(count, _TRAIT_COUNT)
    return Features(lags[0], traits, np.zeros(count, CORRECTION), lags[1:])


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
    return _CONTRAST * (a - b) / (a + b)


@inner(borrowing=True)
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inner(borrowing=True)
def correct(
    corrector: Corrector,
    copy: int,
    index: int,
    detector: Record,
    mean: float,
    variance: float,
    seasonal_size: float,
    features: Features,
) -> Record:
    """Correct the filter's `mean` and `variance` at one horizon, given the lags. Return the `CORRECTION`."""
    past, horizon, weights = corrector.past[copy], corrector.horizons[index], corrector.weights[copy, index]
    lags, traits, made = features.lags, features.traits[index], features.corrections[index]
    offered = tuned.MEAN_PRIOR * dot(lags, weights)
    change = offered * _clip(horizon.gained / horizon.offered, 0.0, 1.0) if horizon.offered > 0 else 0.0

    # Variance far above the usual is the filter meeting the unknown. Past errors say nothing of that: it passes as is.
    excess = math.log(variance) - horizon.log_variance if horizon.seen else 0.0
    usual = variance if excess < tuned.NOVEL_EXCESS else variance * math.exp(tuned.NOVEL_EXCESS - excess)
    quick, medium, slow = past.sizes[0], past.sizes[1], past.sizes[2]
    base = math.sqrt(usual) * slow
    spread = math.sqrt(detector.variance + base * base)
    level = (mean + change - detector.center) / spread
    traits[0] = 1.0
    traits[1], traits[2], traits[3] = _contrast(quick, slow), _contrast(medium, slow), _contrast(slow, 1.0)
    traits[4] = 0.5 * _clip(excess, -tuned.NOVEL_EXCESS, tuned.NOVEL_EXCESS)
    traits[5], traits[6] = _clip(level, -_CONTRAST, _CONTRAST), _clip(level, 0.0, 2 * _CONTRAST)
    traits[7] = _clip((mean + change - past.levels[0]) / spread, -_CONTRAST, _CONTRAST)
    traits[8] = _contrast(abs(lags[GAP]) + base, 2 * base)
    traits[9] = _contrast(abs(lags[LAST_CHANGE]) + base, 2 * base)
    traits[10] = 0.0
    if seasonal_size >= 0:
        expected = MEAN_ABS * corrector.horizons[0].scale + 1e-6 * base
        traits[10] = _contrast(seasonal_size + expected, 2 * expected)
    for j in range(_TRAIT_COUNT):
        traits[j] *= _SIZE_PRIORS[j]
    scale = base * math.exp(_clip(dot(weights[FEATURE_COUNT:], traits), -tuned.LARGEST_RESCALE, tuned.LARGEST_RESCALE))
    made.change, made.offered, made.scale = change, offered, scale
    made.std = math.sqrt((scale * (1 + horizon.stretch)) ** 2 + max(variance - usual, 0.0))
    return made


@inner(borrowing=True)
def degrees_of_freedom(horizon: Record) -> float:
    """Return the whole Student-t shape whose peak is as high as the errors'. It starts heavy-tailed."""
    peak = (horizon.peak * horizon.seen + tuned.PEAK_START * tuned.PEAK_WEIGHT) / (horizon.seen + tuned.PEAK_WEIGHT)
    dof = tuned.DOF_OFFSET + tuned.DOF_SLOPE / max(peak - tuned.NORMAL_PEAK, 1e-9)
    return np.floor(_clip(dof, *tuned.DOF_RANGE) + 0.5)


@inner(borrowing=True)
def train(corrector: Corrector, copy: int, forecast: Record, features: Features, y: float, narrowest: float) -> None:
    """Learn from the reading `y` of a row that a copy gave this `forecast`. No band is under `narrowest`."""
    index, error = forecast.horizon, y - forecast.filter_mean
    horizon, made, traits = corrector.horizons[index], features.corrections[index], features.traits[index]
    lags, fade, cross = features.spare[0], features.spare[1], features.spare[2]
    mean_weights, size_weights = corrector.mean_beliefs[index, -1], corrector.size_beliefs[index, -1]
    horizon.seen += 1
    rate, scale = 1 / min(horizon.seen, tuned.MEAN_ROWS), made.std / (1 + horizon.stretch)
    overlap, ageing = 1 + tuned.OVERLAP * index, tuned.FAR_AGEING if index else 1.0
    horizon.scale += rate * (scale - horizon.scale)

    # Rows weigh by one over their scale, not its square, or quiet spells would decide the weights that bursts use.
    # Both regressions take the score of a Student-t, so that no single row moves them far.
    unit = math.sqrt(scale * horizon.scale)
    for j in range(FEATURE_COUNT):
        lags[j] = features.lags[j] * (tuned.MEAN_PRIOR / unit)
    miss = error / unit - dot(mean_weights, lags)
    noise = overlap * (tuned.MEAN_DOF + miss * miss) / (tuned.MEAN_DOF + 1)
    regress(corrector.mean_beliefs[index], lags, miss, noise, 1 - ageing * tuned.MEAN_DRIFT, fade, cross)
    left = max(abs(error - made.change), narrowest / 2)  # an exact hit on a quantised reading is luck
    squared = (left / (tuned.SIZE_SCALE * made.scale)) ** 2
    since = dot(size_weights, traits) - dot(corrector.weights[copy, index, FEATURE_COUNT:], traits)
    miss = ((tuned.SIZE_DOF + 1) * squared / (tuned.SIZE_DOF + squared) - 1) / tuned.SIZE_INFORMATION - since
    kept = 1 - ageing * tuned.SIZE_DRIFT
    regress(corrector.size_beliefs[index], traits, miss, overlap / tuned.SIZE_INFORMATION, kept, fade, cross)
    weights = corrector.weights[0, index]
    for j in range(FEATURE_COUNT):
        weights[j] = mean_weights[j]
    for j in range(_TRAIT_COUNT):
        weights[FEATURE_COUNT + j] = size_weights[j]

    weight = made.offered / (unit * unit * noise)
    horizon.gained += rate * (weight * error - horizon.gained)
    horizon.offered += rate * (weight * made.offered - horizon.offered)
    size = abs(error - made.change) / made.std
    pace = max(tuned.STRETCH_PACE / (horizon.seen + tuned.STRETCH_ROWS), tuned.LEAST_PACE) * (1 + horizon.stretch)
    horizon.stretch = _clip(horizon.stretch + pace * ((size > tuned.BAND) - tuned.MISSES), *tuned.STRETCH_RANGE)
    horizon.peak += ((size < 0.5) - horizon.peak) / min(horizon.seen, tuned.PEAK_ROWS)
    excess = math.log(forecast.filter_variance) - horizon.log_variance
    horizon.log_variance += excess / min(horizon.seen, tuned.VARIANCE_ROWS)
