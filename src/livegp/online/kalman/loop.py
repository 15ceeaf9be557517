"""The compiled row loop: predict, judge the reading, learn, and backtest farther horizons.

Python passes the engine, a filter or a projection `Pinned`.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.buffer import ERROR, HELD, INPUTS, JUMPS, NOISE, NUMBER, TIME, TIME_PART, Y
from livegp.online.clock import SET_BACK
from livegp.online.faults.inputs import track
from livegp.online.faults.readings import HOLD, IGNORE, LEARN, SHIFT, in_trouble, is_one_count, judge, narrowest
from livegp.online.features.condition import NO_INPUTS, condition
from livegp.online.features.history import (
    EARLY,
    NEW,
    UNMATCHED,
    follows_closely,
    has_gaps_ahead,
    load_row,
    match,
    needs_upkeep,
    next_step,
    record,
)
from livegp.online.features.responses import row_at
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.calibration.corrector import train
from livegp.online.kalman.calibration.lags import note_reading, note_shift, note_size
from livegp.online.kalman.engine import Engine
from livegp.online.kalman.filter.belief import copy_first
from livegp.online.kalman.filter.inducing import swap_in
from livegp.online.kalman.filter.state import NOW_TIME, Filter, Projection, freeze
from livegp.online.kalman.filter.steps import allow_leap, has_diverged, predict_step, restart, shift_level, update_step
from livegp.online.kalman.learning.memory import RING
from livegp.online.kalman.predict import is_drafted, predict
from livegp.online.scores import UNSCORED, observe

# The times that a row's residual counts again as noise, which is given; and what replaying the row found.
REPLAYED = np.dtype([(name, float) for name in ("staleness", "variance", "residual", "inputs_part")])
_UNKNOWN = (0.0, 100.0, 100.0, 3.0)  # the prediction before any reading, when not even the units are known


@inner(borrowing=True)
def _moves(status: Record, filter: Filter, t: float) -> bool:
    """Whether the filter should go to a row's time `t`, rather than take it as a late label."""
    late = t < filter.clocks[0, NOW_TIME]
    status.late_run = status.late_run + 1 if late and follows_closely(t - status.last_time, status.step) else 0
    status.last_time = t
    return not late or status.late_run >= SET_BACK


@inner(borrowing=True)
def _remember(engine: Engine, x: Array, y: float, t: float, noise: float, verdict: int, forecast: Record) -> None:
    status, ring = engine.status[0], engine.ring
    row = ring[status.rows % RING]
    row[NUMBER], row[TIME], row[Y], row[NOISE] = status.rows, t, y, noise
    row[HELD], row[JUMPS] = verdict == HOLD, status.jumps
    row[TIME_PART], row[ERROR] = y - forecast.inputs_part, y - forecast.filter_mean
    for j in range(len(x)):
        row[INPUTS + j] = np.nan if engine.live.unknown[j] else x[j]
    if verdict == SHIFT:  # the rows that led up to it were no spikes, and lie after the jump
        for back in range(min(int(engine.detector[0].shift_rows), status.rows, tuned.SHIFT_LOOKBACK)):
            slot = (status.rows - back) % RING
            ring[slot, JUMPS] = status.jumps
            ring[slot, HELD] *= abs(ring[slot, ERROR] / engine.detector[0].shift_size - 1) > 1
    status.rows += 1


@inner(borrowing=True)
def _detect_change(status: Record, size: float, residual: float, held: bool, changed: bool) -> None:
    """Call for a refit once errors or inputs are no longer what they were after the last."""
    status.residual += tuned.RESIDUAL_RATE * (residual - status.residual)
    status.held += tuned.HELD_RATE * (held - status.held)
    urgent = changed or status.held > tuned.HELD_SHARE or size > tuned.URGENT_SIZE * status.settled_size
    strayed = status.residual > tuned.RESIDUAL_GROWTH * status.settled_residual + status.settled_variance
    steady = tuned.SIZE_RANGE[0] < size / status.settled_size < tuned.SIZE_RANGE[1]
    if status.change_point < 0 and (urgent or strayed or not steady):
        status.change_point, status.due = status.rows, min(status.due, status.rows + tuned.CHANGE_DELAY)
    status.urgent |= urgent


@inner(borrowing=True)
def _learn(engine: Engine, x: Array, y: float, t: float, noise: float, verdict: int) -> None:
    """Learn a reading whose prediction is the live draft, as the judge's `verdict` allows."""
    status, detector, filter, past = engine.status[0], engine.detector[0], engine.filter, engine.corrector.past[0]
    forecast, projection, held = engine.live.forecast[0], engine.live.projection, verdict == HOLD
    error, variance, move = y - forecast.filter_mean, forecast.filter_variance, _moves(status, filter, t)
    innovation = error
    if verdict == SHIFT:
        jump = max(detector.shift_size**2, min(error * error, tuned.SHIFT_EXCESS * detector.shift_size**2))
        status.jumps += jump
        # The past moves only as far as the filter erred too. It feeds the correction, whose own errors would run away.
        shared = min(max(2 * error / detector.shift_size, 0.0), 1.0) if detector.shift_size else 0.0
        note_shift(past, status.rows, shared * detector.shift_size, jump > detector.variance)
        innovation, variance = shift_level(filter, projection, jump, error, variance)
    if forecast.diverged:
        restart(filter)
    elif status.rows and not held:
        left, total = allow_leap(filter, projection, innovation, variance, status.adaptive)
        update_step(filter, projection, t, left, total, move)
        usual = tuned.SWAP_RESIDUAL * status.settled_residual + tuned.SWAP_VARIANCE * status.settled_variance
        if status.movable and move and forecast.residual > status.residual > usual:
            swap_in(filter, projection)
    if forecast.horizon >= 0 and (verdict == LEARN or (held and detector.lasting > tuned.HELD_LASTING)):
        train(engine.corrector, np.int64(0), forecast, engine.live.features, y, narrowest(detector))
    if status.rows >= tuned.FEWEST_TO_LEARN:
        size, root = max(abs(innovation), narrowest(detector) / 2), math.sqrt(variance)
        note_size(past, size / root, forecast.std / root, in_trouble(detector))
    gap = t - past.time
    if status.rows and gap > 0:
        status.step = next_step(status.step, gap, status.rows)
    if move or not status.rows:
        note_reading(
            past, status.rows, t, forecast.mean if held else y, error * (verdict == LEARN), forecast.inputs_part
        )
    _remember(engine, x, y, t, noise, verdict, forecast)
    _detect_change(status, past.sizes[2], forecast.residual, held, track(engine.ranges, x) or forecast.diverged)


@inner(borrowing=True)
def _backtest(engine: Engine, x: Array, y: float, t: float, noise: float, shifted: bool) -> None:
    """Let one frozen copy predict the row just learned and train its horizon; renew the copies that are due.

    A slow departure, which the live copy follows step by step without surprise, raises its alarm here.
    """
    rows, corrector, detector, surprised = engine.status[0].rows, engine.corrector, engine.detector[0], 0
    every = 2 if rows < tuned.WELL_CALIBRATED else 4
    if rows % every == 0 and not shifted:
        copy = 1 + rows // every % len(tuned.LIFETIMES)
        history, draft, columns = engine.history, engine.frozen, x
        draft.forecast[0].gap_variance = 0.0
        if has_gaps_ahead(history):  # so the copy must do without them too
            last, columns = row_at(history.times, history.cursor[0].count - 1, corrector.past[copy].time), draft.columns
            inputs = x[: history.inputs.shape[1]]
            draft.forecast[0].gap_variance = load_row(history, last, inputs, t, np.int64(NEW), columns, draft.spare)
        forecast = predict(engine, copy, columns, t, noise, draft)
        if forecast.horizon > 0:
            train(corrector, copy, forecast, engine.frozen.features, y, narrowest(detector))
            calibrated = corrector.horizons[forecast.horizon].seen > tuned.CALIBRATED
            error = 0.0 if is_one_count(detector, y - forecast.mean) else abs(y - forecast.mean)
            if calibrated and error > tuned.DEPARTURE * detector.threshold * forecast.std:
                detector.alarm, surprised = True, copy
    for index in range(len(tuned.LIFETIMES)):
        if rows % tuned.LIFETIMES[index] == 0 or shifted or surprised == index + 1:
            freeze(engine.filter, index + 1)
            corrector.past[index + 1] = corrector.past[0]
            copy_first(corrector.weights, index + 1)


@inner(borrowing=True)
def _reading(engine: Engine, y: float, t: float, noise: float, given: tuple) -> int:
    """Judge, score and learn the reading of the live draft's row, for which the user was `given` a prediction."""
    status, forecast, x = engine.status[0], engine.live.forecast[0], engine.live.columns
    engine.live.row[0], verdict = np.nan, judge(engine.detector[0], y, forecast.mean, forecast.std, len(x) == 0)
    verdict = verdict if status.adaptive else LEARN
    if verdict != IGNORE:
        if status.rows >= UNSCORED:
            novelty = min(forecast.residual / (engine.filter.prior + engine.filter.noise), 1.0)
            z = (y - forecast.mean) / forecast.std
            observe(engine.scorecard[0], y, given[0], given[1], given[3], forecast.gain, novelty, z)
        _learn(engine, x, y, t, noise, verdict)
    if status.adaptive and verdict != HOLD and verdict != IGNORE:
        _backtest(engine, x, y, t, noise, verdict == SHIFT)
    return verdict


@inner(borrowing=True)
def _step(engine: Engine, x: Array, y: float, t: float, noise: float, learning: bool) -> tuple:
    status, history, draft, forecast = engine.status[0], engine.history, engine.live, engine.live.forecast[0]
    labelled, cursor = not math.isnan(y), history.cursor[0]
    found = row = match(history, x, t) if labelled and len(x) else NEW
    if found == EARLY:  # it is answered from the latest row, and learned once its own has come
        cursor.early[0], cursor.early[1], cursor.early[2], row = t, y, noise, cursor.count - 1
    cursor.unmatched += found == UNMATCHED
    t = history.times[row] if row >= 0 else t
    forecast.gap_variance = load_row(history, cursor.count - 1, x, t, row, draft.columns, draft.spare)
    forecast.planned = len(x) == len(draft.columns) and has_gaps_ahead(history)
    if not is_drafted(draft, draft.columns, t, noise):
        predict(engine, np.int64(0), draft.columns, t, noise, draft)
    made = forecast.mean, forecast.std, forecast.latent_std, forecast.dof
    mean, std, latent_std, dof = made if status.rows or status.known_prior else _UNKNOWN
    if not learning:
        return mean, std, latent_std, dof, np.nan, False, False, False, False, 0, False
    new = record(history, x, draft.unknown, t, status.rows) if found == NEW and len(x) else -1
    if new >= 0:
        entry = history.entries[new]
        entry.labelled, entry.mean, entry.latent_std, entry.dof = labelled, mean, latent_std, dof
        entry.std = std * (not labelled and status.rows >= UNSCORED)
    elif row >= 0 and history.entries[row].std > 0:
        entry = history.entries[row]
        mean, std, latent_std, dof = entry.mean, entry.std, entry.latent_std, entry.dof
    bad = NO_INPUTS if found == UNMATCHED else condition(history.runs, engine.ranges, draft.columns, draft.unknown)
    verdict, alarm = LEARN if found == EARLY else IGNORE, False
    if labelled and found >= NEW:
        verdict = _reading(engine, y, t, noise, (mean, std, latent_std, dof))
        alarm = engine.detector[0].alarm
    learned, due = verdict != HOLD and verdict != IGNORE, status.rows >= status.due or needs_upkeep(history)
    return mean, std, latent_std, dof, (y - mean) / std, alarm, verdict == SHIFT, learned, verdict == HOLD, bad, due


@compiled(borrowing=True)
def run_row(engine: Engine, x: Array, y: float, t: float, noise: float, learning: bool) -> tuple:
    """Predict a row and, if `learning`, record its inputs and learn `y` unless that is NaN.

    Returns the fields of a `RESULT`, and whether Python has work to do before the next row.
    """
    return _step(engine, x, y, t, noise, learning)


@compiled(borrowing=True)
def run_rows(
    engine: Engine, X: Array, y: Array, t: Array, noise: Array, learning: bool, out: Array, start: int, stop: int
) -> tuple:
    """Fill `out` with `RESULT` records, until `stop` or until Python has work. Return the next row, and which."""
    for i in range(start, stop):
        row = out[i]
        found = _step(engine, X[i], y[i], t[i], noise[i], learning)
        row.mean, row.std, row.latent_std, row.dof, row.z = found[:5]
        row.alarm, row.shift, row.learned, row.held, row.bad_inputs, due = found[5:]
        if due:
            return i + 1, True
    return stop, False


@compiled(borrowing=True)
def replay(
    filter: Filter, projection: Projection, status: Record, past: Record, X: Array, rows: Array, out: Array
) -> None:
    """Teach a new filter remembered `rows`, whose inputs are `X` and whose noise is complete.

    `out` has a `REPLAYED` record per row. `status` and `past` are the new filter's own.
    """
    for i in range(len(rows)):
        t, jump, row = rows[i, TIME], rows[i, JUMPS] - status[0].jumps, out[i]
        moments = predict_step(filter, np.int64(0), X[i], t, projection)
        row.variance, row.residual, row.inputs_part = max(rows[i, NOISE], filter.nugget), moments.residual, 0.0
        if has_diverged(filter, moments):
            restart(filter)
            continue
        row.variance, row.inputs_part = row.variance + max(moments.variance, 0.0), moments.inputs_part
        innovation, variance = rows[i, Y] - moments.mean, row.variance
        if jump > 0:
            innovation, variance = shift_level(filter, projection, jump, innovation, variance)
            status[0].jumps = rows[i, JUMPS]
        note_size(past[0], abs(innovation) / math.sqrt(variance), past[0].sizes[0] + past[0].sizes[2], False)
        move = _moves(status[0], filter, t)
        innovation, variance = allow_leap(filter, projection, innovation, variance, status[0].adaptive)
        update_step(filter, projection, t, innovation, variance + row.staleness * row.residual, move)
