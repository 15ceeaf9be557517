"""Novelty against a stream's own past: a statistic passes its record, which fades slowly, by a margin.

No distribution is assumed. Whatever a stream has done twice, however improbable, is usual for it.
"""

import math

from livegp.core.arrays import Record
from livegp.numerics.jit import inner
from livegp.online.events import constants as tuned


@inner(borrowing=True)
def weight(rows: float, most: float) -> float:
    """Return a running mean's weight on the latest of so many `rows`, where it spans at `most` so many."""
    return 1 / most if rows >= most else 1 / rows


@inner(borrowing=True, forceinline=True)
def novelty(watch: Record, k: int, value: float, unit: float, t: float, is_excused: bool) -> int:
    """Record a `value` of statistic `k`. Return 1 if it is novel and high, -1 if low, and otherwise 0.

    `unit` is that of its noise margin. A value that `is_excused` becomes a record at once.
    """
    record, newer, older, peak = watch.record, watch.newer, watch.older, watch.peak
    stride = 1 if k <= tuned.MEAN_ERROR else tuned.STRIDE
    if not watch.age[k]:
        record[k, 0] = newer[k, 0] = older[k, 0] = value
        record[k, 1] = newer[k, 1] = older[k, 1] = -value
    age = watch.age[k] = watch.age[k] + stride
    is_excused |= age <= tuned.WARM_UP[k]
    width, above, below = record[k, 0] + record[k, 1], value - record[k, 0], -value - record[k, 1]
    excess, share = max(above, below), tuned.RANGE_MARGINS[k]
    if k == tuned.SLOW_MEAN:  # its range rests on few independent values
        share += tuned.YOUNG_ROWS / age
    is_novel = not is_excused and excess > max(share * width, tuned.NOISE_MARGINS[k] * unit)
    if excess <= 0:
        watch.left[k] = math.nan
    elif math.isnan(watch.left[k]):
        watch.left[k] = t
    center = watch.center[k]
    center = watch.center[k] = center + (within(watch, k, value) - center) * (stride * weight(age, tuned.NOISE_ROWS))
    newer[k, 0], newer[k, 1] = max(newer[k, 0], value), max(newer[k, 1], -value)
    if is_excused or age >= watch.due[k]:
        delay = max(tuned.DELAYS[k], tuned.DRIFT_DELAY_SHARE * age * (k == tuned.SLOW_MEAN))
        watch.due[k], fade = age + delay, 0.0 if is_excused else min(delay * watch.fade, 0.5)
        for side in range(2):
            middle = center * (1 - 2 * side)
            extreme = newer[k, side] if is_excused or delay == 1 else older[k, side]
            record[k, side] = max(
                record[k, side] - fade * (record[k, side] - middle), min(extreme, watch.ceiling[k, side])
            )
            peak[k, side] = max(peak[k, side] - fade * max(peak[k, side] - middle, 0.0), extreme)
            older[k, side], newer[k, side] = newer[k, side], -math.inf
    return (1 if above > 0 else -1) * is_novel


@inner(borrowing=True)
def limit_widening(watch: Record) -> None:
    """Set the ceilings for an episode that may soon begin, so that one wild reading deafens nothing."""
    for k in range(tuned.MEAN_ERROR + 1):
        width = watch.record[k, 0] + watch.record[k, 1]
        for side in range(2):
            most = max(watch.record[k, side] + tuned.WIDENING * width, watch.peak[k, side])
            watch.ceiling[k, side] = most if width > 0 and watch.age[k] > tuned.WARM_UP[k] else math.inf


@inner(borrowing=True)
def within(watch: Record, k: int, value: float) -> float:
    """Return `value`, clipped to the ceilings of statistic `k`."""
    return min(max(value, -watch.ceiling[k, 1]), watch.ceiling[k, 0])


@inner(borrowing=True)
def usual_duration(watch: Record, k: int, least: float) -> float:
    """Return the duration beyond which one of kind `k` is novel."""
    if watch.durations[k] < tuned.FEWEST_DURATIONS:
        return math.inf
    return max(least, tuned.DURATION_MARGIN * watch.longest[k])


@inner(borrowing=True)
def end_duration(watch: Record, k: int, usual: float) -> None:
    """Record the present duration of kind `k`, which is over."""
    duration, kept = watch.duration[k], 1 - watch.fade
    watch.longest[k] = max(kept * watch.longest[k], min(duration, max(usual, watch.longest_once[k])))
    watch.longest_once[k] = max(kept * watch.longest_once[k], duration)
    watch.duration[k] = 0.0
    watch.durations[k] += 1
