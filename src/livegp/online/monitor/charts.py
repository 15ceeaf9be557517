"""One sensor's control charts. Each is an exponential mean of some signal, judged against a limit.

`z` is the sensor's error over its deviation. Part of it may wander, and a Kalman filter follows that part, so that a
jump shows even in a sensor whose level is allowed to roam.
"""

import math

import numpy as np

from livegp.core.arrays import Record
from livegp.numerics.jit import inner

# The means of z come first. Spans that grow fourfold lose at most a tenth against the best span for any bias.
SPANS = (1.0, 4.0, 16.0, 64.0, 1.0, 16.0, 1.0, 1.0)
JUMP, NOISE, LEVEL, STUCK = range(4, 8)
CHARTS = len(SPANS)
_WINDUP = 2.0  # no signal counts for more than this many of a single row's limits, so one wild row is soon forgotten
_CONTRADICTION = 0.7  # of a shorter mean's limit
_CAUTION = 2.0  # away from the healthy rows, errors have heavier tails than their variance says
FORGOTTEN = 64  # rows without a reading, after which a sensor's charts are cleared

LIMITS = np.dtype(
    [
        ("watched", "?"),
        ("curved", "?"),
        ("center", "f8"),  # with `spread`, standardises the readings
        ("spread", "f8"),
        ("noise", "f8"),  # the variance of a reading about its true value
        ("usual", "f8"),  # the median variance of the sensor's forecasts
        ("reach", "f8"),  # how far its inputs usually are from the nearest landmark
        ("bend", "f8"),  # the deviation that each unit of distance beyond that adds
        ("middle", "f8"),  # of the healthy range
        ("half_range", "f8"),
        ("limit", "f8", (CHARTS,)),
        ("roughness", "f8"),  # the usual change of z from row to row
        ("persistence", "f8"),  # of the wandering part of z, from one row to the next
        ("gain", "f8"),
        ("innovation", "f8"),  # the variance of z about its wandering part
        ("wander", "f8"),  # the most variance that not knowing that part adds
    ]
)
SENSOR = np.dtype(
    [
        ("chart", "f8", (CHARTS,)),
        ("offset", "f8"),  # the wandering part of z
        ("stale", "f8"),  # the variance that `offset` has gained since it was last corrected
        ("z", "f8"),
        ("reading", "f8"),
        ("absent", "i8"),  # rows since the latest reading
        ("suspect", "?"),
        ("cause", "i8"),  # the chart that is furthest beyond its limit
        ("blame", "f8"),  # the fading memory of having been a suspect
    ]
)


@inner(borrowing=True)
def advance(limits: Record, before: Record, reading: float, mean: float, variance: float, after: Record) -> None:
    """Set the charts of `after` to those of `before`, moved by a standardised reading and its forecast."""
    limit, old, new = limits.limit, before.chart, after.chart
    if math.isnan(reading):
        after.absent = before.absent + 1
        for c in range(CHARTS):
            new[c] = old[c] if after.absent < FORGOTTEN else 0.0
        return
    z, unusual = (reading - mean) / math.sqrt(variance), max(1 - limits.usual / variance, 0.0)
    after.absent, after.reading, after.z = 0, reading, z
    new[0], over = _discounted(z, unusual, _CAUTION), False
    for c in range(1, JUMP):
        signal = _discounted(z, unusual, _CAUTION * limit[0] / limit[c])
        new[c] = old[c] + (_clip(signal, _WINDUP * limit[0]) - old[c]) / SPANS[c]
        # When the latest rows contradict a long mean, what raised it is over.
        over |= math.copysign(1.0, new[c]) * (new[c] - new[c - 1]) > _CONTRADICTION * limit[c - 1]
        if over:
            new[c] = 0.0
    deviation = math.sqrt(limits.innovation + before.stale)
    # A surface's error may change at once by its whole size, but a plane's changes as slowly as its inputs.
    caution = _CAUTION / min(deviation, 1.0) if limits.curved else _CAUTION
    new[JUMP] = _discounted((z - before.offset) / deviation, unusual, caution)
    rougher = min(
        _discounted(abs(z - before.z), unusual, _CAUTION) - limits.roughness, _WINDUP * _WINDUP * limit[NOISE]
    )
    new[NOISE] = min(old[NOISE] + (rougher - old[NOISE]) / SPANS[NOISE], _WINDUP * limit[NOISE])
    new[LEVEL] = reading - limits.middle
    new[STUCK] = old[STUCK] + 1 if reading == before.reading else 0.0


@inner(borrowing=True)
def _discounted(z: float, unusual: float, factor: float) -> float:
    """Return `z`, had the deviation of the `unusual` share of its variance been `factor` times larger.

    Variance beyond the usual is ignorance of the function. Unlike noise, such an error does not average out.
    """
    return z / math.sqrt(1 + (factor**2 - 1) * unusual)


@inner(borrowing=True)
def _clip(value: float, most: float) -> float:
    return max(-most, min(value, most))


@inner(borrowing=True)
def excess(limits: Record, sensor: Record, chart: int) -> float:
    """Return a chart's size over its limit. Being smoother than usual is no fault."""
    value = sensor.chart[chart]
    return (max(value, 0.0) if chart == NOISE else abs(value)) / limits.limit[chart]


@inner(borrowing=True)
def worst(limits: Record, sensor: Record, levels: bool) -> tuple[float, int]:
    """Return the largest `excess` and its chart. The chart of the reading's own level counts only with `levels`."""
    largest, chart = 0.0, 0
    for c in range(CHARTS):
        if (levels or c != LEVEL) and excess(limits, sensor, c) > largest:
            largest, chart = excess(limits, sensor, c), c
    return largest, chart


@inner(borrowing=True)
def follow(limits: Record, sensor: Record, trusted: bool) -> None:
    """Move the wandering part of z on by one row. It learns only from a `trusted` reading."""
    if trusted:
        gain = (limits.gain * limits.innovation + sensor.stale) / (limits.innovation + sensor.stale)
        sensor.offset += gain * (sensor.z - sensor.offset)
        sensor.stale = 0.0
    else:
        sensor.stale = min(sensor.stale + limits.gain**2 * limits.innovation, limits.wander)
    sensor.offset *= limits.persistence
