"""Decide what a reading is: ordinary, a spike to hold back, a logger's fault code, or part of a lasting shift.

The state is one `GATE` record. It sees only readings and their predictions, so it serves any engine.
"""

import math
from statistics import NormalDist

import numpy as np

from livegp.core.arrays import Record
from livegp.numerics.jit import inner
from livegp.numerics.sentinels import is_sentinel

LEARN, HOLD, IGNORE, SHIFT = range(4)

GATE = np.dtype(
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
WARM_UP = 12  # rows before the band is trusted to reject anything
_SURPRISE = 4.5
_STUCK_ROWS, _BURST_ROWS = 100, 24
_VAST = 600.0  # a squared error, in variances of the readings
_DISCRETE = 0.3  # the share of repeats that marks a quantised or resting stream
# A cumulative sum test on clipped errors: four rows confirm a large shift, and chance under one row in a million.
_CLIP, _SLACK, _CONFIRMED = 3.5, 1.0, 9.9


def new_gate(alarm_rate: float) -> Record:
    """Return a one-element array of `GATE`, which raises false alarms on about `alarm_rate` of the rows."""
    if not isinstance(alarm_rate, float) or not 1e-12 <= alarm_rate <= 0.2:
        raise ValueError(f"alarm_rate is a share of rows from 1e-12 to 0.2, such as 0.0005, got {alarm_rate!r}.")
    gate = np.zeros(1, GATE)
    gate["alarm_rate"], gate["lowest"], gate["lasting"] = alarm_rate, -NormalDist().inv_cdf(alarm_rate / 2), 0.3
    gate["threshold"] = gate["lowest"] * (1 + 0.01 * gate["lowest"] ** 2)  # allows for a band that is itself estimated
    return gate


@inner(borrowing=True)
def in_trouble(gate: Record) -> bool:
    """Whether surprises come too thickly to be spikes or one shift: the band is wrong, and should follow at once."""
    return gate.trouble > 3.6


@inner(borrowing=True)
def narrowest(gate: Record) -> float:
    """Return the least honest standard deviation. Quantised readings are mostly predicted exactly, but not always."""
    return min(0.5 * gate.resolution, math.sqrt(gate.square)) if gate.repeats > _DISCRETE else 0.0


@inner(borrowing=True)
def _calibrate(gate: Record, size: float) -> None:
    """Track the quantile of |z|. Only near misses count, so that true anomalies do not deafen the alarm.

    Where readings often rest on one value, as rain does, every departure from it is gross, and those count too.
    """
    resting = gate.repeats > _DISCRETE
    counted = (size > gate.threshold and not gate.surprised) * (1.0 if size < 1.5 * gate.threshold else 8.0 * resting)
    pace = min(0.04, 0.003 / math.sqrt(gate.alarm_rate) / gate.lowest)
    gate.threshold *= 1 + pace * (counted - 0.85 * gate.alarm_rate)
    gate.threshold = min(max(gate.threshold, 0.9 * gate.lowest), (1e3 if resting else 3.0) * gate.lowest)


@inner(borrowing=True)
def _shifted(gate: Record, error: float, z: float) -> bool:
    for side in range(2):
        evidence = gate.evidence[side] + min(max(z * (1 - 2 * side), -_CLIP), _CLIP) - _SLACK
        keep = evidence > 0
        gate.evidence[side] = evidence * keep
        if error * error * (gate.rows[side] + 1) > (gate.errors[side] + error) ** 2:  # a likelier start of the shift
            gate.errors[side] = gate.rows[side] = 0.0
        gate.errors[side] = (gate.errors[side] + error) * keep
        gate.rows[side] = (gate.rows[side] + 1) * keep
        if evidence > _CONFIRMED:
            gate.shift_size, gate.shift_rows = gate.errors[side] / gate.rows[side], gate.rows[side]
            gate.evidence[side] = gate.errors[side] = gate.rows[side] = 0.0
            return True
    return False


@inner(borrowing=True)
def _is_fault(gate: Record, y: float, error: float, size: float, surprise: bool) -> bool:
    """Whether a reading is a fault code, one absurd value repeated, or one of a burst that agree on no level."""
    warm, scale = gate.seen >= WARM_UP, error * error / max(gate.variance, 1e-300)
    far = abs(y - gate.center) > 0.2 * abs(y)  # or it may be a true reading that happens to be all nines
    if ((surprise and far) or (not warm and y < 0)) and is_sentinel(y):
        return True
    absurd = warm and surprise and size > 10
    gate.stuck = gate.stuck + 1 if absurd and scale > 49 and y == gate.absurd and gate.repeats < 0.2 else 0
    gate.burst = gate.burst + 1 if absurd and scale > _VAST else 0
    scattered = 1 < gate.burst < _BURST_ROWS and abs(y - gate.absurd) > 0.1 * abs(error)
    gate.absurd = y
    return scattered or 0 < gate.stuck < _STUCK_ROWS


@inner(borrowing=True)
def judge(gate: Record, y: float, mean: float, std: float) -> int:
    """Set `gate.alarm`, and return what to do with the reading `y`, which was predicted as `mean` ± `std`.

    Returns
    -------
    LEARN
        An ordinary reading, or a surprise on a stream whose surprises usually last.
    HOLD
        A spike: do not learn it.
    IGNORE
        A fault: neither learn it nor let it touch the band.
    SHIFT
        The level moved by about `gate.shift_size`: loosen the level, then learn.
    """
    error = y - mean
    size = abs(error) / std
    warm = gate.seen >= WARM_UP
    change = abs(y - gate.last)
    one_count = gate.repeats > _DISCRETE and abs(error) < 1.5 * gate.resolution
    surprise = size > max(_SURPRISE, gate.threshold) and not one_count
    gate.alarm = warm and size > gate.threshold and not one_count
    if _is_fault(gate, y, error, size, surprise):
        gate.alarm = True
        return IGNORE

    if gate.pending != 0:
        # A surprise that was learned has moved the prediction, so then the readings themselves are compared.
        moved = error - gate.pending if gate.pending_held else y - gate.last
        gate.lasting += 0.15 * ((moved / gate.pending > -0.5) - gate.lasting)
    believed = gate.lasting > (0.45 if gate.surprised else 0.55) and error * error < _VAST * gate.variance
    verdict = HOLD if surprise and warm and not believed and not in_trouble(gate) else LEARN
    gate.pending, gate.pending_held = error if surprise and warm and not gate.surprised else 0.0, verdict == HOLD
    if warm:
        _calibrate(gate, size * (not one_count))
        if _shifted(gate, error, error / std * (not one_count)):
            verdict, gate.alarm = SHIFT, True
            gate.center += gate.shift_size
    gate.trouble = 0.85 * gate.trouble + surprise
    if gate.seen and change > 0 and (change < gate.resolution or not gate.resolution):
        gate.resolution = change
    gate.last, gate.surprised = y, surprise
    if verdict != HOLD:
        gate.seen += 1
        rate, gap = 1 / min(gate.seen, 500.0), y - gate.center
        gate.center += rate * gap
        gate.variance = (1 - rate) * (gate.variance + rate * gap * gap)
        gate.repeats += rate * ((change == 0) - gate.repeats)
        gate.square += rate * (error * error * warm - gate.square)
    return verdict
