"""Set each sensor's control limits from the errors that its regression made on held-out healthy rows."""

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled
from livegp.online.monitor.charts import JUMP, LEVEL, NOISE, SPANS, STUCK
from livegp.online.monitor.cleaning import longest_run
from livegp.online.monitor.regression import Regression
from livegp.online.monitor.selection import correlation_time

_DEVIATIONS = 5.0  # normal noise passes this once in two million rows, which leaves room for hundreds of charts
_JUMP_DEVIATIONS = 8.0  # a jump stops the filter that follows wandering, so it must be beyond doubt
_HEADROOM = 1.3  # over the largest healthy value, for tails that are heavier than normal
_WIDENING = 40.0  # wandering that the healthy rows show n independent values of may grow by this over n
_CHANCE = 1.5  # white noise seldom moves its own mean by more than this times the expected variance
_LEAST_WANDER = 0.3  # of a sensor's deviation: real instruments creep by so much, however still they were
_LEVEL_MARGIN = 0.75  # of the healthy range, on each side of it
_STUCK_RUNS, _STUCK_ROWS = 4, 10  # stuck is so many times the longest healthy run of equal readings, and so many more
_HELD_SHARE = 0.1  # a sensor that stood still for this share of the healthy rows may do so for ever
_GAINS = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
_PERSISTENCES = (0.5, 0.8, 0.95, 1.0)
_WORTH_FOLLOWING = 0.9  # of the variance of z


@compiled
def _filtered(signal: Array, gain: float, persistence: float) -> Array:
    """Return what a steady Kalman filter predicts for the row after each. Persistence 1 gives an exponential mean."""
    predicted, level = np.empty(len(signal)), 0.0
    for i in range(len(signal)):
        level = predicted[i] = persistence * (level + gain * (signal[i] - level))
    return predicted


def _mean(signal: Array, span: float) -> Array:
    return _filtered(signal, 1 / span, 1.0)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def unseen_wander(signal: Array) -> float:
    """Return the variance of slow wandering that a signal's healthy rows were too short to show.

    It is a multiple of the wandering that they did show, which grows as they hold fewer independent values of it.
    That count is believed only as far as the wandering stands out from the noise.
    """
    span, centred = SPANS[2], signal - signal.mean()
    mean = _mean(centred, span)
    white = np.mean(np.diff(centred) ** 2) / 2
    slow = max(np.mean(mean**2) - _CHANCE * white / (2 * span - 1), 0.0)
    slowness = max(correlation_time(mean) - (2 * span - 1), 0.0) * (slow / (slow + white + 1e-300)) ** 2
    return float(slow * (_WIDENING * slowness / len(signal)) ** 2)


def _limit(signal: Array, span: float, least: float, deviations: float, unseen: float = 0.0) -> float:
    """Return the limit of a signal's mean, which is never below that of white noise with deviation `least`."""
    mean = _mean(signal, span)
    variance = max(np.mean(mean**2), least**2 / (2 * span - 1)) + unseen
    return max(deviations * np.sqrt(variance), _HEADROOM * np.abs(mean).max())


def calibrate(limits: Record, found: Regression, readings: Array, floor: float) -> float:
    """Fill one sensor's `LIMITS`, and return the factor on its regression's variance that makes the band honest."""
    scale = max(float(np.mean(found.error**2 / found.error_variance)), 1e-6)
    z = found.error / np.sqrt(np.maximum(scale * found.error_variance, floor))
    limit, limits["curved"] = limits["limit"], len(found.lengthscale) > 0
    limits["usual"] = max(scale * float(np.median(found.error_variance)), floor)
    unseen = unseen_wander(z)
    limit[:JUMP] = [_limit(z, span, 1.0, _DEVIATIONS, unseen + _LEAST_WANDER**2) for span in SPANS[:JUMP]]

    innovations = {(g, p): z[1:] - _filtered(z, g, p)[:-1] for g in _GAINS for p in _PERSISTENCES}
    gain, persistence = min(innovations, key=lambda pair: _rms(innovations[pair]))
    innovation = innovations[gain, persistence]
    if _rms(innovation) ** 2 >= _WORTH_FOLLOWING * _rms(z) ** 2:
        gain, persistence, innovation = 0.0, 0.0, z
    least = floor / limits["usual"]
    variance = max(_rms(innovation) ** 2, least) if gain else 1.0
    limits["gain"], limits["persistence"], limits["innovation"] = gain, persistence, variance
    limits["noise"] = (1 - gain) * variance * scale * float(np.quantile(found.error_variance, 0.05))
    limits["wander"] = max(1 + unseen - variance, 0.0) if gain else 0.0
    limit[JUMP] = _limit(innovation / np.sqrt(variance), 1.0, 1.0, _JUMP_DEVIATIONS)

    change = np.abs(np.diff(z))
    limits["roughness"] = change.mean()
    limit[NOISE] = _limit(change - change.mean(), SPANS[NOISE], np.sqrt(variance), _JUMP_DEVIATIONS)

    middle = limits["middle"] = (readings.max() + readings.min()) / 2
    limits["half_range"] = readings.max() - middle
    limit[LEVEL] = max((1 + 2 * _LEVEL_MARGIN) * limits["half_range"], _DEVIATIONS * np.sqrt(floor))
    limit[LEVEL] = np.hypot(limit[LEVEL], _DEVIATIONS * np.sqrt(unseen_wander(readings)))
    run = longest_run(readings)
    limit[STUCK] = np.inf if run > _HELD_SHARE * len(readings) else _STUCK_RUNS * run + _STUCK_ROWS
    return scale
