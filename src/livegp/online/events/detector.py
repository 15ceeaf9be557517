"""The compiled stage that turns readings and their predictions into episodes. It serves any engine."""

import math

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.clock import SET_BACK
from livegp.online.events import constants as tuned
from livegp.online.events import state
from livegp.online.events.constants import ERROR, MEAN, MEAN_ERROR, READING, ROUGHNESS, SEASON, SLOW_MEAN
from livegp.online.events.record import ABSENT, GRADUAL, SUDDEN
from livegp.online.events.records import end_duration, limit_widening, novelty, usual_duration, weight, within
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
def _usual_pause(watch: Record) -> float:
    """Return the time without a reading after which the stream counts as silent."""
    return usual_duration(watch, PAUSES, tuned.SILENT_STEPS * watch.step) if watch.step else math.inf


@inner(borrowing=True)
def _pass_time(watch: Record, t: float, has_reading: bool) -> float:
    """Watch for silence, and return the time since the latest reading."""
    elapsed, usual = t - watch.latest if t > watch.latest else 0.0, _usual_pause(watch)
    watch.duration[PAUSES] = max(watch.duration[PAUSES], elapsed)
    if elapsed > usual:
        _report(watch, ABSENT, state.SILENT, watch.latest, t, elapsed, watch.step)
    if not has_reading:
        return elapsed
    if watch.is_open[ABSENT]:
        _close(watch, ABSENT)
    if elapsed:
        end_duration(watch, PAUSES, usual)
        watch.step += (min(elapsed, usual) - watch.step) * weight(watch.durations[PAUSES], tuned.SLOW_ROWS)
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
def _unit(watch: Record) -> float:
    """Return the mean absolute error, or what a flicker of one count amounts to."""
    return max(watch.noise, tuned.COUNT_SHARE * watch.resolution)


@inner(borrowing=True)
def _is_unfolding(watch: Record) -> bool:
    """Whether a level that has never been steady is still in its first cycle, and so has yet to show its range."""
    swing = watch.record[SLOW_MEAN, 0] + watch.record[SLOW_MEAN, 1]
    return (
        watch.rows * watch.step < watch.period and swing > tuned.STEADY_ERRORS * _unit(watch) and not watch.has_inputs
    )


@inner(borrowing=True)
def _tell_shift(watch: Record, signal: float, t: float, mean: float, shifted: bool) -> None:
    """Call a spike a shift once the rows after it have stayed where it went."""
    offset = signal - watch.base
    if offset * watch.first_offset <= watch.first_offset**2 / 4:
        watch.first_offset = 0.0
        return
    watch.displaced, watch.offsets = watch.displaced + 1, watch.offsets + offset
    if watch.displaced >= tuned.SHIFT_ROWS or shifted:
        before = mean if watch.has_inputs else watch.base
        _report(watch, SUDDEN, state.SHIFT, t, t, before + watch.offsets / watch.displaced, before)


@inner(borrowing=True)
def _watch_jumps(watch: Record, y: float, t: float, mean: float, shifted: bool, learned: bool) -> float:
    """Watch the signal and its error, singly and over a few rows. Return the signal, within its ceilings."""
    error, unit, is_open = y - mean, _unit(watch), watch.is_open[SUDDEN]
    signal = error if watch.has_inputs else y
    is_noisier, is_unfolding = is_open and watch.kind[SUDDEN] == state.NOISIER, _is_unfolding(watch)
    is_moving = is_unfolding or watch.is_open[GRADUAL] > 0  # then a record level is no news
    if is_open and learned and watch.kind[SUDDEN] > state.SPIKE:  # the level is real, and so is a new noise
        for k in range(1 + (MEAN_ERROR if is_noisier else MEAN)):
            watch.ceiling[k, 0] = watch.ceiling[k, 1] = math.inf
    clipped, clipped_error, rows = within(watch, READING, signal), within(watch, ERROR, error), watch.age[READING] + 1
    rate = weight(rows, tuned.QUICK_ROWS)
    watch.mean += rate * (clipped - watch.mean)
    watch.mean_error += rate * (clipped_error - watch.mean_error)
    watch.noise += (abs(clipped_error) - watch.noise) * weight(
        rows, tuned.ROUGH_ROWS if is_noisier else tuned.NOISE_ROWS
    )
    extreme = novelty(watch, READING, signal, unit, t, False)
    is_missed = abs(error) > tuned.SPIKE_ERRORS * unit and not is_moving
    single = novelty(watch, ERROR, error, unit, t, False) | extreme * is_missed
    level = novelty(watch, MEAN, watch.mean, unit, t, False) | extreme
    bias = novelty(watch, MEAN_ERROR, watch.mean_error, unit, t, False)
    if single or (is_open and (level or bias)):
        if single and not (is_open and watch.first_offset):
            watch.base, watch.first_offset, watch.offsets, watch.displaced = signal - error, error, 0.0, 0.0
        _report(watch, SUDDEN, state.SPIKE, t, t, y, mean)
    elif bias or (level and not is_moving and abs(watch.mean_error) > tuned.SHIFT_ERRORS * unit):
        now = mean + watch.mean_error if watch.has_inputs else watch.mean
        _report(watch, SUDDEN, state.SHIFT, t, t, now, now - watch.mean_error if bias else watch.slow_mean)
    elif level and watch.quiet[SUDDEN] > tuned.SETTLING_ROWS and rows > tuned.YOUNG_ROWS and not is_unfolding:
        # The filter has followed without surprise.
        _report(watch, GRADUAL, state.DRIFT, t, t, watch.mean, watch.center[MEAN])
    if watch.is_open[SUDDEN] and watch.kind[SUDDEN] == state.SPIKE:
        _tell_shift(watch, signal, t, mean, shifted)
    return clipped


@inner(borrowing=True)
def _watch_roughness(watch: Record, signal: float, t: float, looks: bool) -> None:
    """Watch the mean absolute change from row to row."""
    rows, floor = watch.age[READING] - 1, tuned.ROUGH_FLOOR * _unit(watch)
    change, watch.last_signal = abs(signal - watch.last_signal), signal
    if rows:
        most = tuned.ROUGH_CLIP * max(watch.roughness, watch.noise)
        watch.roughness += (min(change, most) - watch.roughness) * weight(rows, tuned.ROUGH_ROWS)
    if looks and rows > tuned.ROUGH_ROWS and floor > 0:
        size = math.log(watch.roughness + floor)
        side = novelty(watch, ROUGHNESS, size, 1.0, t, False)
        if side > 0 or (side and not watch.has_inputs):  # errors also shrink as a model learns
            kind = state.NOISIER if side > 0 else state.QUIETER
            _report(watch, SUDDEN, kind, watch.left[ROUGHNESS], t, size, watch.center[ROUGHNESS])


@inner(borrowing=True)
def _watch_season(watch: Record, y: float, t: float, looks: bool) -> None:
    shown = season_shown(watch, y)
    if looks and not math.isnan(shown):
        size = math.log(min(max(shown, tuned.LEAST_SEASON), 1.0))
        if novelty(watch, SEASON, size, 1.0, t, watch.cycles < 3) < 0:
            _report(watch, SUDDEN, state.MISSED_SEASON, watch.left[SEASON], t, size, 0.0)


@inner(borrowing=True)
def _watch_drift(watch: Record, signal: float, t: float, mean: float, looks: bool) -> None:
    """Watch the slow mean. With inputs it is that of the errors: a filter that follows a drift lags behind it."""
    rows = tuned.BIAS_ROWS if watch.has_inputs else tuned.SLOW_ROWS
    watch.slow_mean += (signal - watch.slow_mean) * weight(watch.age[READING], rows)
    if not looks or watch.age[READING] < rows:
        return
    is_open = watch.is_open[GRADUAL] > 0
    is_explained = watch.quiet[SUDDEN] < tuned.SETTLING_ROWS * rows / tuned.SLOW_ROWS or _is_unfolding(watch)
    unit = _unit(watch) * (tuned.BIAS_UNIT if watch.has_inputs else 1.0)
    is_novel = novelty(watch, SLOW_MEAN, watch.slow_mean, unit, t, is_open or is_explained)
    # A drift lasts for as long as the level sets records, or the errors keep their bias.
    goes_on = abs(watch.slow_mean) > unit if watch.has_inputs else not math.isnan(watch.left[SLOW_MEAN])
    if is_novel or (is_open and goes_on):
        usual = watch.usual[GRADUAL] if is_open else mean if watch.has_inputs else watch.center[SLOW_MEAN]
        start = t if is_open else watch.left[SLOW_MEAN]
        _report(watch, GRADUAL, state.DRIFT, start, t, watch.slow_mean + usual * watch.has_inputs, usual)


@inner(borrowing=True)
def _step(watch: Record, y: float, t: float, mean: float, shifted: bool, learned: bool) -> None:
    watch.announced = 0
    if math.isnan(t):
        return
    watch.changed = state.NEW_PERIOD * (t > watch.next_period)
    elapsed = _pass_time(watch, t, not math.isnan(y))
    if math.isnan(y):
        return
    watch.rows, change = watch.rows + 1, abs(y - watch.last)
    if watch.period:
        watch.phase += elapsed / watch.period
    # The first reading after a silence could not be foreseen.
    if watch.changed >> ABSENT & 1 or _is_stuck(watch, y, t) or watch.rows <= tuned.UNSETTLED:
        return
    watch.quiet[SUDDEN] += 1
    watch.quiet[GRADUAL] += 1
    signal = _watch_jumps(watch, y, t, mean, shifted, learned)
    looks = int(watch.age[READING]) % tuned.STRIDE == 0
    _watch_roughness(watch, signal, t, looks)
    if watch.period >= tuned.SHORTEST_PERIOD * watch.step > 0 and not watch.has_inputs:
        _watch_season(watch, signal, t, looks)
    _watch_drift(watch, signal, t, mean, looks)
    if looks and not watch.is_open[SUDDEN]:
        limit_widening(watch)
        watch.fade = 1 / min(max(watch.rows, tuned.FADE_ROWS), tuned.LONGEST_FADE)
    if watch.is_open[SUDDEN] and watch.quiet[SUDDEN] > tuned.QUIET_ROWS:
        _close(watch, SUDDEN)
        limit_widening(watch)
    if watch.is_open[GRADUAL] and watch.quiet[GRADUAL] > tuned.SETTLING_ROWS:
        _close(watch, GRADUAL)
    if change > 0 and not 0 < watch.resolution < change:
        watch.resolution = change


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
