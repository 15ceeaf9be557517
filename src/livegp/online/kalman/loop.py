"""The compiled row loop: predict, judge the reading, learn, and rehearse farther horizons.

Python passes the engine, a filter or scratch space `Pinned`.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.buffer import ERROR, HELD, INPUTS, JUMPS, NOISE, NUMBER, TIME, TIME_PART, Y
from livegp.online.clock import SET_BACK
from livegp.online.faults.inputs import track
from livegp.online.faults.readings import HOLD, IGNORE, LEARN, SHIFT, in_trouble, judge, narrowest
from livegp.online.kalman.calibration.corrector import train
from livegp.online.kalman.calibration.lags import note_reading, note_shift, note_size
from livegp.online.kalman.filter.belief import copy_first
from livegp.online.kalman.filter.inducing import swap_in
from livegp.online.kalman.filter.state import DOUBT, FILLED, NOW_TIME, Filter, Scratch, freeze
from livegp.online.kalman.filter.steps import is_broken, look, restart, shift_level, update
from livegp.online.kalman.learning.memory import RING
from livegp.online.kalman.predict import Engine, foresee, predict
from livegp.online.scores import UNSCORED, observe

# Frozen copies live this many rows, and predict some of them, which shows the errors at every horizon.
LIFETIMES = (7, 31, 97)
_WELL_REHEARSED = 8192  # rows after which every fourth is rehearsed, not every second
_CALIBRATED, _DEPARTURE = 100, 1.5  # rehearsals before a horizon may alarm, and its threshold over that of the next row
_UNKNOWN = (0.0, 100.0, 100.0, 3.0)  # the prediction before any reading, when not even the units are known


@inner(borrowing=True)
def _moves(status: Record, filter: Filter, t: float) -> bool:
    """Whether the filter should go to a row's time `t`, rather than take it as a late label."""
    late = t < filter.clocks[0, NOW_TIME]
    status.late_run = status.late_run + 1 if late and 0 < t - status.last_time < 3 * status.step else 0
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
        row[INPUTS + j] = np.nan if engine.scratch.vectors[DOUBT, j] else x[j]
    if verdict == SHIFT:  # the rows that led up to it were no spikes, and lie after the jump
        for back in range(min(int(engine.gate[0].shift_rows), status.rows, 64)):
            slot = (status.rows - back) % RING
            ring[slot, JUMPS] = status.jumps
            ring[slot, HELD] *= abs(ring[slot, ERROR] / engine.gate[0].shift_size - 1) > 1
    status.rows += 1


@inner(borrowing=True)
def _watch(status: Record, size: float, missed: float, held: bool, changed: bool) -> None:
    """Call for a refit once errors or inputs are no longer what they were after the last."""
    status.missed += 0.05 * (missed - status.missed)
    status.held += 0.005 * (held - status.held)
    urgent = changed or status.held > 0.03 or size > 5 * status.settled_size
    strayed = status.missed > 3 * status.settled_missed + status.settled_variance
    if status.upset < 0 and (urgent or strayed or not 0.3 < size / status.settled_size < 2.5):
        status.upset, status.due = status.rows, min(status.due, status.rows + 8)
    status.urgent |= urgent


@inner(borrowing=True)
def _learn(engine: Engine, x: Array, y: float, t: float, noise: float, forecast: Record) -> int:
    """Learn a reading that the live copy has just predicted. Return the gate's verdict."""
    status, gate = engine.status[0], engine.gate[0]
    filter, corrector, scratch = engine.filter, engine.corrector, engine.scratch
    verdict = judge(gate, y, forecast.mean, forecast.std)
    if not status.adaptive:
        verdict = LEARN
    if verdict == IGNORE:
        return verdict
    error, variance = y - forecast.filter_mean, forecast.filter_variance
    filled, move = scratch.vectors[FILLED, : len(x)], _moves(status, filter, t)
    left = error
    if verdict == SHIFT:
        jump = max(gate.shift_size**2, min(error * error, 4 * gate.shift_size**2))
        status.jumps += jump
        note_shift(corrector.past[0], status.rows, gate.shift_size, jump > gate.variance)
        left, variance = shift_level(filter, jump, error, variance, scratch)
    if forecast.broken:
        restart(filter)
    elif status.rows and verdict != HOLD:
        update(filter, filled, t, left, variance, move, scratch)
        usual = 1.2 * status.settled_missed + 0.05 * status.settled_variance
        if status.roving and move and forecast.missed > status.missed > usual:
            swap_in(filter, scratch)
    if forecast.horizon >= 0 and (verdict == LEARN or (verdict == HOLD and gate.lasting > 0.2)):
        train(corrector, np.int64(0), forecast.horizon, error, variance, forecast.correction, gate, scratch)
    if status.rows >= 4:
        root = math.sqrt(variance)
        note_size(
            corrector.past[0], max(abs(left), 0.5 * narrowest(gate)) / root, forecast.std / root, in_trouble(gate)
        )
    gap = t - corrector.past[0].time
    if status.rows and gap > 0:  # a running median; the first gap sets it
        status.step = gap if status.rows == 1 else min(max(gap, status.step / 1.05), status.step * 1.05)
    if move or not status.rows:
        held = verdict == HOLD
        note_reading(
            corrector.past[0],
            status.rows,
            t,
            forecast.mean if held else y,
            error * (verdict == LEARN),
            forecast.inputs_part,
        )
    _remember(engine, x, y, t, noise, verdict, forecast)
    _watch(
        status, corrector.past[0].sizes[2], forecast.missed, verdict == HOLD, track(engine.guard, x) or forecast.broken
    )
    return verdict


@inner(borrowing=True)
def _rehearse(engine: Engine, x: Array, y: float, t: float, noise: float, shifted: bool) -> None:
    """Let one frozen copy predict the row just learned and train its horizon; renew the copies that are due.

    A slow departure, which the live copy follows step by step without surprise, raises its alarm here.
    """
    rows, corrector, gate, surprised = engine.status[0].rows, engine.corrector, engine.gate[0], 0
    every = 2 if rows < _WELL_REHEARSED else 4
    if rows % every == 0 and not shifted:
        copy = 1 + rows // every % len(LIFETIMES)
        forecast = predict(engine, copy, x, t, noise)
        if forecast.horizon > 0:
            error, correction = y - forecast.filter_mean, forecast.correction
            train(corrector, copy, forecast.horizon, error, forecast.filter_variance, correction, gate, engine.scratch)
            calibrated = corrector.horizons[forecast.horizon].seen > _CALIBRATED
            if calibrated and abs(y - forecast.mean) > _DEPARTURE * gate.threshold * forecast.std:
                gate.alarm, surprised = True, copy
    for index in range(len(LIFETIMES)):
        if rows % LIFETIMES[index] == 0 or shifted or surprised == index + 1:
            freeze(engine.filter, index + 1)
            corrector.past[index + 1] = corrector.past[0]
            copy_first(corrector.weights, index + 1)


@inner(borrowing=True)
def _step(engine: Engine, x: Array, y: float, t: float, noise: float) -> tuple:
    status = engine.status[0]
    forecast = foresee(engine, x, t, noise)
    made = forecast.mean, forecast.std, forecast.latent_std, forecast.dof
    mean, std, latent_std, dof = made if status.rows or status.known_prior else _UNKNOWN
    if math.isnan(y):
        return mean, std, latent_std, dof, np.nan, False, False, False, False
    engine.scratch.asked[0] = np.nan
    scored = status.rows >= UNSCORED
    verdict = _learn(engine, x, y, t, noise, forecast)
    if scored and verdict != IGNORE:
        novelty = min(forecast.missed / (engine.filter.prior + engine.filter.noise), 1.0)
        observe(engine.scorecard[0], y, mean, std, dof, forecast.gain, novelty)
    if status.adaptive and verdict != HOLD and verdict != IGNORE:
        _rehearse(engine, x, y, t, noise, verdict == SHIFT)
    alarm, learned = engine.gate[0].alarm, verdict != HOLD and verdict != IGNORE
    return mean, std, latent_std, dof, (y - mean) / std, alarm, verdict == SHIFT, learned, status.rows >= status.due


@compiled(borrowing=True)
def run_row(engine: Engine, x: Array, y: float, t: float, noise: float) -> tuple:
    """Predict a row and, unless `y` is NaN, learn it.

    Returns the fields of a `RESULT`, and whether Python has work to do before the next row.
    """
    return _step(engine, x, y, t, noise)


@compiled(borrowing=True)
def run_rows(engine: Engine, X: Array, y: Array, t: Array, noise: Array, out: Array, start: int, stop: int) -> tuple:
    """Fill `out` with `RESULT` records, until `stop` or until Python has work. Return the next row, and which."""
    for i in range(start, stop):
        row = out[i]
        row.mean, row.std, row.latent_std, row.dof, row.z, row.alarm, row.shift, row.learned, due = _step(
            engine, X[i], y[i], t[i], noise[i]
        )
        if due:
            return i + 1, True
    return stop, False


@compiled(borrowing=True)
def replay(
    filter: Filter, status: Record, past: Record, X: Array, rows: Array, stale: Array, scratch: Scratch, out: Array
) -> None:
    """Teach a new filter remembered `rows`, whose inputs are `X` and whose noise is complete.

    A row's missed variance counts `stale` more times as noise.
    `out` gets each row's variance, missed variance and inputs' part. `status` and `past` are the new filter's own.
    """
    for i in range(len(rows)):
        t, jump = rows[i, TIME], rows[i, JUMPS] - status[0].jumps
        mean, latent, out[i, 2], out[i, 1] = look(filter, np.int64(0), X[i], t, scratch)
        error, out[i, 0] = rows[i, Y] - mean, max(rows[i, NOISE], filter.nugget)
        if is_broken(filter, mean, latent):
            restart(filter)
            out[i, 2] = 0.0
            continue
        out[i, 0] = variance = out[i, 0] + max(latent, 0.0)
        if jump > 0:
            error, variance = shift_level(filter, jump, error, variance, scratch)
            status[0].jumps = rows[i, JUMPS]
        note_size(past[0], abs(error) / math.sqrt(variance), past[0].sizes[0] + past[0].sizes[2], False)
        update(filter, X[i], t, error, variance + stale[i] * out[i, 1], _moves(status[0], filter, t), scratch)
