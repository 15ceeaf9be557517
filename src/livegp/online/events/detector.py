"""The compiled stage that turns readings and their predictions into episodes. It serves any engine."""

import math

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.clock import SET_BACK
from livegp.online.events import constants as tuned
from livegp.online.events import state
from livegp.online.events.constants import ERROR, MEAN, MEAN_ERROR, READING, ROUGHNESS, SEASON, SLOW_MEAN
from livegp.online.events.record import ABSENT, GRADUAL, SUDDEN
from livegp.online.events.records import end_duration, novelty, usual_duration, within
from livegp.online.events.season import season_shown
from livegp.online.events.state import PAUSES, REPEATS


@inner(borrowing=True)
def _report(watch: Record, family: int, kind: int, start: float, t: float, value: float, usual: float) -> None:
    """Open an episode or prolong it. It keeps its most telling kind, and that kind's largest departure."""
    is_new = not watch.is_open[family]
    if is_new or kind > watch.kind[family]:
        watch.start[family] = start if is_new else min(start, watch.start[family])
        watch.is_open[family], watch.kind[family], watch.value[family], watch.usual[family] = True, kind, value, usual
        watch.changed |= 1 << family
        watch.announced |= is_new << family
    elif kind == watch.kind[family] and abs(value - usual) > abs(watch.value[family] - watch.usual[family]):
        watch.value[family], watch.usual[family] = value, usual
    if kind == watch.kind[family] or watch.kind[family] != state.STUCK:
        watch.end[family] = t
    watch.quiet[family] = 0.0


@inner(borrowing=True)
def _close(watch: Record, family: int) -> None:
    watch.is_open[family] = False
    watch.changed |= 1 << family


@inner(borrowing=True)
def usual_pause(watch: Record) -> float:
    """Return the time without a reading after which the stream counts as silent."""
    return usual_duration(watch, PAUSES, tuned.SILENT_STEPS * watch.step) if watch.step else math.inf


@inner(borrowing=True)
def _pass_time(watch: Record, t: float, has_reading: bool) -> float:
    """Watch for silence, and return the time since the latest reading."""
    elapsed, usual = t - watch.latest if t > watch.latest else 0.0, usual_pause(watch)
    watch.duration[PAUSES] = max(watch.duration[PAUSES], elapsed)
    if elapsed > usual:
        _report(watch, ABSENT, state.SILENT, watch.latest, t, elapsed, watch.step)
    if not has_reading:
        return elapsed
    if watch.is_open[ABSENT]:
        _close(watch, ABSENT)
    if elapsed:
        end_duration(watch, PAUSES, usual)
        watch.step += (min(elapsed, usual) - watch.step) / min(watch.durations[PAUSES], tuned.SLOW_ROWS)
    watch.late = watch.late + 1 if t < watch.latest else 0.0
    if not 0 < watch.late < SET_BACK:
        watch.latest = t
    return elapsed


@inner(borrowing=True)
def _is_stuck(watch: Record, y: float, t: float) -> bool:
    usual = usual_duration(watch, REPEATS, tuned.STUCK_ROWS)
    if y != watch.last:
        end_duration(watch, REPEATS, usual)
        watch.last, watch.began[REPEATS] = y, t
    watch.duration[REPEATS] += 1
    if watch.duration[REPEATS] > usual:
        _report(watch, SUDDEN, state.STUCK, watch.began[REPEATS], t, y, y)
    return watch.duration[REPEATS] > usual


@inner(borrowing=True)
def _limit_widening(watch: Record) -> None:
    """Set the ceilings for an episode that may begin with this row, so that one wild reading deafens nothing."""
    for k in range(MEAN_ERROR + 1):
        width = watch.record[k, 0] + watch.record[k, 1]
        for side in range(2):
            most = max(watch.record[k, side] + tuned.WIDENING * width, watch.peak[k, side])
            watch.ceiling[k, side] = most if width > 0 and watch.age[k] > tuned.WARM_UP[k] else math.inf


@inner(borrowing=True)
def _watch_jumps(watch: Record, y: float, t: float, mean: float, shifted: bool, learned: bool) -> float:
    """Watch the signal and its error, singly and over a few rows. Return the signal, within its ceilings."""
    error, noise = y - mean, watch.noise
    signal = error if watch.has_inputs else y
    if not watch.is_open[SUDDEN]:
        _limit_widening(watch)
    elif learned and watch.kind[SUDDEN] > state.SPIKE:  # the level is real, wherever it is
        watch.ceiling[READING, 0] = watch.ceiling[READING, 1] = watch.ceiling[MEAN, 0] = watch.ceiling[MEAN, 1] = (
            math.inf
        )
    clipped, clipped_error, rows = within(watch, READING, signal), within(watch, ERROR, error), watch.age[READING] + 1
    watch.mean += (clipped - watch.mean) / min(rows, tuned.QUICK_ROWS)
    watch.mean_error += (clipped_error - watch.mean_error) / min(rows, tuned.QUICK_ROWS)
    watch.noise += (abs(clipped_error) - noise) / min(rows, tuned.NOISE_ROWS)
    single = novelty(watch, READING, signal, noise, t, False) | novelty(watch, ERROR, error, noise, t, False)
    several = novelty(watch, MEAN, watch.mean, noise, t, False)
    several |= novelty(watch, MEAN_ERROR, watch.mean_error, noise, t, False)
    if (single or several) and not watch.is_open[SUDDEN]:
        watch.base, watch.first_offset, watch.offsets, watch.displaced = signal - error, error, 0.0, 0.0
    if single or several:
        _report(watch, SUDDEN, state.SPIKE, t, t, y, mean)
    if watch.is_open[SUDDEN] and watch.kind[SUDDEN] == state.SPIKE:
        offset = signal - watch.base
        if offset * watch.first_offset > watch.first_offset**2 / 4:
            watch.displaced, watch.offsets = watch.displaced + 1, watch.offsets + offset
        else:
            watch.displaced = watch.offsets = 0.0
        if watch.displaced >= tuned.SHIFT_ROWS or (shifted and watch.displaced):
            before = mean if watch.has_inputs else watch.base
            _report(watch, SUDDEN, state.SHIFT, t, t, before + watch.offsets / watch.displaced, before)
    return clipped


@inner(borrowing=True)
def _watch_roughness(watch: Record, signal: float, t: float) -> None:
    """Watch the mean absolute change from row to row."""
    rows, floor = watch.age[READING] - 1, tuned.ROUGH_FLOOR * watch.noise
    change, watch.last_signal = abs(signal - watch.last_signal), signal
    if rows:
        most = tuned.ROUGH_CLIP * max(watch.roughness, watch.noise)
        watch.roughness += (min(change, most) - watch.roughness) / min(rows, tuned.ROUGH_ROWS)
    if rows > tuned.ROUGH_ROWS and floor > 0:
        size = math.log(watch.roughness + floor)
        side = novelty(watch, ROUGHNESS, size, 1.0, t, False)
        if side:
            kind = state.NOISIER if side > 0 else state.QUIETER
            _report(watch, SUDDEN, kind, watch.left[ROUGHNESS], t, size, watch.center[ROUGHNESS])


@inner(borrowing=True)
def _watch_season(watch: Record, y: float, t: float) -> None:
    shown = season_shown(watch, y)
    if not math.isnan(shown):
        size = math.log(min(max(shown, tuned.LEAST_SEASON), 1.0))
        if novelty(watch, SEASON, size, 1.0, t, watch.cycles < 3) < 0:
            _report(watch, SUDDEN, state.MISSED_SEASON, watch.left[SEASON], t, size, 0.0)


@inner(borrowing=True)
def _watch_drift(watch: Record, signal: float, t: float, level: float) -> None:
    """Watch the slow mean. A drift lasts for as long as that sets records. `level` takes it to the reading's."""
    watch.slow_mean += (signal - watch.slow_mean) / min(watch.age[READING], tuned.SLOW_ROWS)
    if watch.age[READING] < tuned.SLOW_ROWS:
        return
    is_open, is_explained = watch.is_open[GRADUAL] > 0, watch.quiet[SUDDEN] < tuned.SETTLING_ROWS
    is_novel = novelty(watch, SLOW_MEAN, watch.slow_mean, watch.noise, t, is_open or is_explained)
    if is_novel or (is_open and not math.isnan(watch.left[SLOW_MEAN])):
        usual = watch.usual[GRADUAL] if is_open else level + watch.center[SLOW_MEAN]
        value = usual + watch.slow_mean if watch.has_inputs else watch.slow_mean
        _report(watch, GRADUAL, state.DRIFT, watch.left[SLOW_MEAN], t, value, usual)
    elif is_open and watch.quiet[GRADUAL] > tuned.SETTLING_ROWS:
        _close(watch, GRADUAL)


@inner(borrowing=True)
def _step(watch: Record, y: float, t: float, mean: float, shifted: bool, learned: bool) -> None:
    watch.announced = 0
    if math.isnan(t):
        return
    watch.changed = state.NEW_PERIOD * (t > watch.next_period)
    elapsed = _pass_time(watch, t, not math.isnan(y))
    if math.isnan(y):
        return
    watch.rows += 1
    if watch.period:
        watch.phase += elapsed / watch.period
    # The first reading after a silence could not be foreseen.
    if watch.changed >> ABSENT & 1 or _is_stuck(watch, y, t) or watch.rows <= tuned.UNSETTLED:
        return
    watch.quiet[SUDDEN] += 1
    watch.quiet[GRADUAL] += 1
    signal, patience = _watch_jumps(watch, y, t, mean, shifted, learned), tuned.QUIET_ROWS
    _watch_roughness(watch, signal, t)
    if watch.period >= tuned.SHORTEST_PERIOD * watch.step > 0 and not watch.has_inputs:
        _watch_season(watch, signal, t)
    _watch_drift(watch, signal, t, mean if watch.has_inputs else 0.0)
    if watch.is_open[SUDDEN] and watch.quiet[SUDDEN] > patience:
        _close(watch, SUDDEN)


@compiled(borrowing=True)
def watch_row(watches: Record, y: float, t: float, mean: float, shifted: bool, learned: bool) -> int:
    """Take a reading, or NaN, with its result. Return `changed`."""
    _step(watches[0], y, t, mean, shifted, learned)
    return watches[0].changed


@compiled(borrowing=True)
def watch_rows(watches: Record, y: Array, t: Array, results: Record, start: int) -> tuple[int, int]:
    """Set `event` in the `results` of rows, until something has changed. Return the next row, and `changed`."""
    watch = watches[0]
    for i in range(start, len(y)):
        row = results[i]
        _step(watch, y[i], t[i], row.mean, row.shift, row.learned)
        row.event = watch.announced > 0
        if watch.changed:
            return i + 1, watch.changed
    return len(y), 0
