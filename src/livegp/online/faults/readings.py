"""Decide what a reading is: ordinary, a spike to hold back, a logger's fault code, or part of a lasting shift.

The state is one `DETECTOR` record. It sees only readings and their predictions, so it serves any engine.
"""

import math
from statistics import NormalDist

import numpy as np

from livegp.core.arrays import Record
from livegp.numerics.jit import inner
from livegp.numerics.sentinels import is_sentinel
from livegp.online.faults import constants

LEARN, HOLD, IGNORE, SHIFT = range(4)

DETECTOR = np.dtype(
    [
        ("alarm_rate", float),
        ("lowest", float),  # the alarm threshold under normal errors
        ("threshold", float),  # on |z|
        ("alarm", bool),  # the verdict on the latest reading
        ("seen", float),
        ("center", float),  # running mean and variance of the readings learned
        ("variance", float),
        ("last", float),
        ("repeats", float),  # share of ordinary readings that equal the one before
        ("resolution", float),  # the least change between readings, and the running mean of squared errors
        ("square", float),
        ("stuck", float),  # lengths of the present runs of one absurd value, and of any vast ones
        ("burst", float),
        ("absurd", float),  # the reading before, even if it was ignored
        ("trouble", float),  # fading count of surprises
        ("lasting", float),  # share of surprises that the next reading bore out
        ("pending", float),  # error of a surprise that awaits the next reading, else 0
        ("pending_held", bool),
        ("surprised", bool),
        ("evidence", float, 2),  # cumulative sums for a shift up and down
        ("errors", float, 2),  # sums of the errors, and their number, since a shift would have begun
        ("rows", float, 2),
        ("shift_size", float),  # of the shift just confirmed, and how many rows ago it began
        ("shift_rows", float),
    ],
    align=True,
)


def new_detector(alarm_rate: float) -> Record:
    """Return a one-element array of `DETECTOR`, which raises false alarms on about `alarm_rate` of the rows."""
    if not isinstance(alarm_rate, float) or not 1e-12 <= alarm_rate <= 0.2:
        raise ValueError(f"alarm_rate is a share of rows from 1e-12 to 0.2, such as 0.0005, got {alarm_rate!r}.")
    detector = np.zeros(1, DETECTOR)
    lowest = -NormalDist().inv_cdf(alarm_rate / 2)
    detector["alarm_rate"], detector["lowest"], detector["lasting"] = alarm_rate, lowest, constants.LASTING_START
    detector["threshold"] = lowest * (1 + constants.ESTIMATED_BAND * lowest**2)
    return detector


@inner(borrowing=True)
def in_trouble(detector: Record) -> bool:
    """Whether surprises come too thickly to be spikes or one shift: the band is wrong, and should follow at once."""
    return detector.trouble > constants.TROUBLE


@inner(borrowing=True)
def narrowest(detector: Record) -> float:
    """Return the least honest standard deviation. Quantised readings are mostly predicted exactly, but not always."""
    return min(detector.resolution / 2, math.sqrt(detector.square)) * (detector.repeats > constants.DISCRETE)


@inner(borrowing=True)
def _calibrate(detector: Record, size: float) -> None:
    """Track the quantile of |z|. Only near misses count, so that true anomalies do not deafen the alarm.

    Where readings often rest on one value, as rain does, every departure from it is gross, and those count too.
    """
    resting = detector.repeats > constants.DISCRETE
    weight = 1.0 if size < constants.NEAR_MISS * detector.threshold else constants.RESTING_WEIGHT * resting
    counted = weight * (size > detector.threshold and not detector.surprised)
    pace = min(constants.FASTEST_PACE, constants.PACE / math.sqrt(detector.alarm_rate) / detector.lowest)
    moved = detector.threshold * (1 + pace * (counted - constants.NEAR_SHARE * detector.alarm_rate))
    most = constants.THRESHOLD_RESTING if resting else constants.THRESHOLD_HIGH
    detector.threshold = min(max(moved, constants.THRESHOLD_LOW * detector.lowest), most * detector.lowest)


@inner(borrowing=True)
def _shifted(detector: Record, error: float, z: float) -> bool:
    """Page's cumulative sum test on clipped errors, up and down."""
    sums, errors, rows = detector.evidence, detector.errors, detector.rows
    z = min(max(z, -constants.CUSUM_CLIP), constants.CUSUM_CLIP)
    for side in range(2):
        sums[side] = max(sums[side] + z * (1 - 2 * side) - constants.CUSUM_SLACK, 0.0)
        if error * error * (rows[side] + 1) > (errors[side] + error) ** 2:  # a likelier start of the shift
            errors[side] = rows[side] = 0.0
        errors[side], rows[side] = (errors[side] + error, rows[side] + 1) if sums[side] else (0.0, 0.0)
        if sums[side] > constants.CUSUM_LIMIT:
            detector.shift_size, detector.shift_rows = errors[side] / rows[side], rows[side]
            sums[side] = errors[side] = rows[side] = 0.0
            return True
    return False


@inner(borrowing=True)
def _is_fault(detector: Record, y: float, error: float, size: float, surprise: bool) -> bool:
    """Whether a reading is a fault code, one absurd value repeated, or one of a burst that agree on no level."""
    warm, scale = detector.seen >= constants.WARM_UP, error * error / max(detector.variance, 1e-300)
    far = abs(y - detector.center) > constants.FAR * abs(y)  # or it may be a true reading that happens to be all nines
    if ((surprise and far) or (not warm and y < 0)) and is_sentinel(y):
        return True
    absurd = warm and surprise and size > constants.ABSURD
    repeated = scale > constants.STUCK_SQUARE and y == detector.absurd and detector.repeats < 0.2
    detector.stuck = detector.stuck + 1 if absurd and repeated else 0
    detector.burst = detector.burst + 1 if absurd and scale > constants.VAST_SQUARE else 0
    scattered = abs(y - detector.absurd) > constants.AGREEMENT * abs(error)
    detector.absurd = y
    return (scattered and 1 < detector.burst < constants.BURST_ROWS) or 0 < detector.stuck < constants.STUCK_ROWS


@inner(borrowing=True)
def judge(detector: Record, y: float, mean: float, std: float) -> int:
    """Set `detector.alarm`, and return what to do with the reading `y`, which was predicted as `mean` ± `std`.

    `LEARN` an ordinary reading, or a surprise on a stream whose surprises usually last. `HOLD` a spike back. `IGNORE`
    a fault, which must not even touch the band. On `SHIFT`, loosen the level by about `shift_size`, then learn.
    """
    error, change = y - mean, abs(y - detector.last)
    size, warm = abs(error) / std, detector.seen >= constants.WARM_UP
    one_count = detector.repeats > constants.DISCRETE and abs(error) < constants.ONE_COUNT * detector.resolution
    surprise = size > max(constants.SURPRISE, detector.threshold) and not one_count
    detector.alarm = warm and size > detector.threshold and not one_count
    if _is_fault(detector, y, error, size, surprise):
        detector.alarm = True
        return IGNORE

    if detector.pending != 0:
        # A surprise that was learned has moved the prediction, so then the readings themselves are compared.
        moved = error - detector.pending if detector.pending_held else y - detector.last
        detector.lasting += constants.LASTING_RATE * ((moved / detector.pending > -0.5) - detector.lasting)
    believed = detector.lasting > (constants.LASTING_AGAIN if detector.surprised else constants.LASTING)
    believed &= error * error < constants.VAST_SQUARE * detector.variance
    verdict = HOLD if surprise and warm and not believed and not in_trouble(detector) else LEARN
    detector.pending = error if surprise and warm and not detector.surprised else 0.0
    detector.pending_held = verdict == HOLD
    if warm:
        _calibrate(detector, size * (not one_count))
        if _shifted(detector, error, error / std * (not one_count)):
            verdict, detector.alarm = SHIFT, True
            detector.center += detector.shift_size
    detector.trouble = constants.TROUBLE_KEPT * detector.trouble + surprise
    if detector.seen and change > 0 and (change < detector.resolution or not detector.resolution):
        detector.resolution = change
    detector.last, detector.surprised = y, surprise
    if verdict != HOLD:
        detector.seen += 1
        rate, gap = 1 / min(detector.seen, constants.MOMENT_ROWS), y - detector.center
        detector.center += rate * gap
        detector.variance = (1 - rate) * (detector.variance + rate * gap * gap)
        detector.repeats += rate * ((change == 0) - detector.repeats)
        detector.square += rate * (error * error * warm - detector.square)
    return verdict
