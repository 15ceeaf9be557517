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
from livegp.online.faults.inputs import may_be_real

LEARN, HOLD, IGNORE, SHIFT = range(4)

DETECTOR = np.dtype(
    [
        ("alarm_rate", float),
        ("lowest", float),  # the alarm threshold under normal errors
        ("threshold", float),  # on |z|
        ("alarms", float),  # a fading count, about 1 at the stated rate
        ("gross", float),  # the same of those that were no near misses
        ("alarm", bool),  # the verdict on the latest reading
        ("seen", float),
        ("center", float),  # running mean and variance of the readings learned
        ("variance", float),
        ("last", float),
        ("low", float),  # the range of the readings learned, and the largest and the mean change to one
        ("high", float),
        ("largest_change", float),
        ("mean_change", float),
        ("repeats", float),  # share of ordinary readings that equal the one before
        ("resolution", float),  # the least change between readings, and the running mean of squared errors
        ("square", float),
        ("stuck", float),  # lengths of the present runs of one impossible value, and of any vast ones
        ("burst", float),
        ("absurd", float),  # the reading before, even if it was ignored
        ("codes", float),  # a fading count of fault codes that may be readings, and the one that proved so
        ("adopted", float),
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
def is_one_count(detector: Record, error: float) -> bool:
    """Whether an error is the least that a quantised reading can make, which is no surprise however rare."""
    return detector.repeats > constants.DISCRETE and abs(error) < constants.ONE_COUNT * detector.resolution


@inner(borrowing=True)
def _leaps(detector: Record) -> bool:
    """Whether the stream has crossed most of its range between two rows, as one that is switched does."""
    span = detector.high - detector.low
    return detector.largest_change > max(span / 2, constants.LEAP_CHANGES * detector.mean_change)


@inner(borrowing=True)
def _in_range(detector: Record, value: float, growth: float) -> float:
    """Return `value`, clipped to a little more than the range of the readings, and a `growth` of so many ranges."""
    margin = (constants.OVERSHOOT + growth) * (detector.high - detector.low)
    return min(max(value, detector.low - margin), detector.high + margin)


@inner(borrowing=True)
def plausible(detector: Record, mean: float, std: float, growth: float) -> float:
    """Return a predicted `mean`, less any doubtful part that lies far outside the range of a stream that leaps.

    A kernel over time takes a leap for a slope that will go on. The more doubt, the less overshoot is believed.
    By then the range may have had some `growth`.
    """
    if not _leaps(detector):
        return mean
    doubt = max(std, abs(detector.pending))  # the band has yet to hear of a leap on the last row
    inside = _in_range(detector, mean, growth - min(doubt / (detector.high - detector.low), constants.OVERSHOOT))
    return min(max(inside, mean - constants.DOUBTFUL * doubt), mean + constants.DOUBTFUL * doubt)


@inner(borrowing=True)
def widest(detector: Record) -> float:
    """Return the largest honest standard deviation. A stream that leaps goes no farther for having leapt quickly."""
    span = detector.high - detector.low
    return constants.WIDEST_RANGES * span if span > 0 and _leaps(detector) else math.inf


@inner(borrowing=True)
def _calibrate(detector: Record, size: float) -> None:
    """Track the quantile of |z|: by small steps, and by leaps while alarms come far too thickly.

    Gross errors count only where they are part of the stream's life: where surprises last, as bursts and switches do,
    or readings rest on one value between them. Lone spikes in steady noise never deafen the alarm.
    """
    rate, threshold = detector.alarm_rate, detector.threshold
    pace = min(constants.FASTEST_PACE, constants.PACE / math.sqrt(rate) / detector.lowest)
    is_near = size < constants.NEAR_MISS * threshold
    is_usual = detector.lasting > constants.SELDOM_LASTING or detector.repeats > constants.DISCRETE
    detector.alarms *= 1 - rate
    detector.gross *= 1 - rate
    if size > threshold and (is_near or is_usual):
        if not detector.surprised:
            detector.alarms += 1
            detector.gross += not is_near
            threshold *= 1 + pace * is_near
        excess = min(max(detector.alarms / constants.CHANCE_ALARMS - 1, 0.0), 1.0)
        if is_near or detector.gross > constants.FEWEST_GROSS or threshold > constants.ABSURD:
            threshold *= max((1 + pace) * size / threshold, 1.0) ** excess
    leapt = (threshold / detector.lowest - 1) * (detector.alarms < constants.FEW_ALARMS)  # and is no longer needed
    fall = pace * rate * min(max(constants.NEAR_SHARE, leapt), constants.FASTEST_FALL)
    detector.threshold = max(threshold * (1 - fall), constants.THRESHOLD_LOW * detector.lowest)


@inner(borrowing=True)
def _shifted(detector: Record, error: float, z: float, is_certain: bool) -> bool:
    """Page's cumulative sum test on clipped errors, up and down. With `is_certain`, this row ends it."""
    sums, errors, rows = detector.evidence, detector.errors, detector.rows
    z = min(max(z, -constants.CUSUM_CLIP), constants.CUSUM_CLIP)
    for side in range(2):
        sums[side] = max(sums[side] + z * (1 - 2 * side) - constants.CUSUM_SLACK, 0.0)
        if error * error * (rows[side] + 1) > (errors[side] + error) ** 2:  # a likelier start of the shift
            errors[side] = rows[side] = 0.0
        errors[side], rows[side] = (errors[side] + error, rows[side] + 1) if sums[side] else (0.0, 0.0)
        if sums[side] > constants.CUSUM_LIMIT or (is_certain and side == (z < 0)):
            detector.shift_size, detector.shift_rows = errors[side] / rows[side], rows[side]
            sums[side] = errors[side] = rows[side] = 0.0
            return True
    return False


@inner(borrowing=True)
def _is_code(detector: Record, y: float, surprise: bool) -> bool:
    """Whether a reading is a logger's fault code. One that ordinary quantities take is real once it has lasted."""
    far = abs(y - detector.center) > constants.FAR * abs(y)
    suspect = (surprise and far) or (detector.seen < constants.WARM_UP and y < 0)
    if not suspect or y == detector.adopted or not is_sentinel(y):
        detector.codes = max(detector.codes - constants.WILD_FADING, 0.0)
        return False
    if may_be_real(y, abs(detector.center) + constants.SURPRISE * math.sqrt(detector.variance)):
        detector.codes += 1
        detector.adopted = y if detector.codes >= constants.WILD_ROWS else detector.adopted
    return y != detector.adopted


@inner(borrowing=True)
def _is_garbage(detector: Record, y: float, error: float, absurd: bool) -> bool:
    """Whether a reading repeats an impossible value, or is one of a burst that agree on no level."""
    scale = error * error / max(detector.variance, 1e-300)
    impossible = y < min(detector.center, 0.0) and scale > constants.STUCK_SQUARE
    detector.stuck = detector.stuck + 1 if absurd and impossible and y == detector.absurd else 0
    detector.burst = detector.burst + 1 if absurd and scale > constants.VAST_SQUARE else 0
    scattered = abs(y - detector.absurd) > constants.AGREEMENT * abs(error)
    detector.absurd = y
    return (scattered and 1 < detector.burst < constants.BURST_ROWS) or 0 < detector.stuck < constants.STUCK_ROWS


@inner(borrowing=True)
def _is_believed(detector: Record, y: float, error: float) -> bool:
    """Note whether this reading bears the last surprise out. Return whether a surprise now would probably last."""
    if detector.pending != 0:
        # A surprise that was learned has moved the prediction, so then the readings themselves are compared.
        moved = error - detector.pending if detector.pending_held else y - detector.last
        detector.lasting += constants.LASTING_RATE * ((moved / detector.pending > -0.5) - detector.lasting)
    usually = detector.lasting > (constants.LASTING_AGAIN if detector.surprised else constants.LASTING)
    return usually and error * error < constants.VAST_SQUARE * detector.variance


@inner(borrowing=True)
def _is_switched(detector: Record, y: float, error: float) -> bool:
    """Whether a surprise is a machine's: it has read exactly 0 twice, or leaps again within the range it has had."""
    is_leap = abs(error) > constants.OVERSHOOT * (detector.high - detector.low) and y == _in_range(detector, y, 0.0)
    return y == detector.last == 0 or (is_leap and _leaps(detector) and detector.lasting > constants.SELDOM_LASTING)


@inner(borrowing=True)
def _remember(detector: Record, y: float, error: float, is_learned: bool) -> None:
    change = abs(y - detector.last)
    if detector.seen and change > 0 and (change < detector.resolution or not detector.resolution):
        detector.resolution = change
    if is_learned:
        miss = error if detector.seen >= constants.WARM_UP else change * (detector.seen > 0)  # early errors are guesses
        detector.seen += 1
        rate, gap = 1 / min(detector.seen, constants.MOMENT_ROWS), y - detector.center
        detector.center += rate * gap
        detector.variance = (1 - rate) * (detector.variance + rate * gap * gap)
        detector.repeats += rate * ((change == 0) - detector.repeats)
        detector.square += rate * (miss * miss - detector.square)
        if detector.seen == 1:
            detector.low, detector.high, change = y, y, 0.0
        detector.low, detector.high = min(detector.low, y), max(detector.high, y)
        detector.largest_change = max(detector.largest_change, change)
        detector.mean_change += rate * (change - detector.mean_change)
    detector.last = y


@inner(borrowing=True)
def judge(detector: Record, y: float, mean: float, std: float, time_alone: bool = False) -> int:
    """Set `detector.alarm`, and return what to do with the reading `y`, which was predicted as `mean` ± `std`.

    `LEARN` an ordinary reading, or a surprise on a stream whose surprises usually last. `HOLD` a spike back. `IGNORE`
    a fault, which must not even touch the band. On `SHIFT`, loosen the level by about `shift_size`, then learn.
    """
    error, warm, resting = y - mean, detector.seen >= constants.WARM_UP, detector.repeats > constants.DISCRETE
    z = 0.0 if is_one_count(detector, error) else error / std
    size, threshold = abs(z), detector.threshold
    surprise = size > max(constants.SURPRISE, threshold if resting else min(threshold, constants.ABSURD))
    absurd, detector.alarm = warm and size > constants.ABSURD, warm and size > threshold
    if _is_code(detector, y, surprise):
        detector.alarm = True
        return IGNORE
    switched = size > constants.CUSUM_SLACK and _is_switched(detector, y, error)  # first, so that a blip is undone too
    believed = _is_believed(detector, y, error)
    if warm:  # on garbage too, or bursts that keep coming would never become usual
        _calibrate(detector, size)
    if _is_garbage(detector, y, error, absurd and size > threshold):
        detector.pending = 0.0
        return IGNORE

    has_scale = warm and detector.variance > 0  # beside readings that have never varied, nothing is a spike
    verdict = HOLD if surprise and has_scale and not believed and not in_trouble(detector) else LEARN
    if warm:
        # Inputs should get the chance to explain a leap, and late labels would carry a wrong shift far.
        is_step = time_alone and abs(error) > constants.STEP_CHANGES * detector.mean_change
        if _shifted(detector, error, z, is_step and (switched or (absurd and believed))):
            verdict = SHIFT
            detector.alarm |= abs(detector.shift_size) * math.sqrt(detector.shift_rows) > threshold * std
            detector.center += detector.shift_size
            detector.largest_change = max(detector.largest_change, abs(detector.shift_size))
    detector.pending = error if surprise and warm and not detector.surprised else 0.0
    detector.pending_held, detector.surprised = verdict == HOLD, surprise
    detector.trouble = constants.TROUBLE_KEPT * detector.trouble + surprise
    _remember(detector, y, error, verdict != HOLD)
    return verdict
