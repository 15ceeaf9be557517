"""The compiled row loop: screen the inputs, predict, judge the reading, learn, and rehearse farther horizons."""

import math
from typing import NamedTuple

import numpy as np

from livegp.arrays import Array, Record
from livegp.jit import compiled, inner
from livegp.streamgp import memory
from livegp.streamgp.belief import copy_first, dot
from livegp.streamgp.corrector import (
    HORIZONS,
    Correction,
    Corrector,
    correct,
    degrees_of_freedom,
    horizon_position,
    train,
)
from livegp.streamgp.filter import look, loosen_level, update
from livegp.streamgp.inducing import swap_in
from livegp.streamgp.past import describe, note_reading, note_size
from livegp.streamgp.state import DOUBT, FEATURES, FILLED, NOW_TIME, Filter, Scratch, freeze
from livegp.streaming.gate import HOLD, IGNORE, LEARN, SHIFT, WARM_UP, in_trouble, judge
from livegp.streaming.guard import screen, track
from livegp.streaming.monitor import observe

STATUS = np.dtype(
    [
        ("adaptive", bool),
        ("roving", bool),  # whether rows may replace inducing points
        ("known_prior", bool),  # whether the user fixed every hyperparameter
        ("rows", np.int64),  # remembered so far
        ("due", np.int64),  # the row count at which the loop hands back to Python
        ("upset", np.int64),  # the row at which the model stopped fitting the stream, or -1
        ("late_run", np.int64),  # late rows in rising order
        ("last_time", float),
        ("step", float),  # the usual interval between labels
        ("jumps", float),
        ("missed", float),  # running mean of the variance that the features miss
        ("settled_missed", float),  # that, the size of errors and the variance after the last refit
        ("settled_size", float),
        ("settled_variance", float),
        ("held", float),  # running share of rows held back
    ],
    align=True,
)
# Frozen copies live this many rows, and predict some of them, which shows the errors at every horizon.
LIFETIMES = (7, 31, 97)
_REHEARSE_EVERY = 2
_CLOCK_RESET = 8  # so many late rows in rising order mean that the clock was set back
_UNKNOWN = (0.0, 100.0, 100.0, 3.0)  # the prediction before any reading, when not even the units are known


class Engine(NamedTuple):
    """Everything that the loop reads and changes."""

    status: Record
    gate: Record
    guard: Record
    monitor: Record
    ring: Array
    filter: Filter
    corrector: Corrector
    scratch: Scratch


class Forecast(NamedTuple):
    """A prediction, and what learning needs of the way it was made."""

    mean: float
    std: float
    latent_std: float
    dof: float
    filter_mean: float
    filter_variance: float
    gain: float
    inputs_part: float
    missed: float
    horizon: int
    correction: Correction


@inner(_nrt=False)
def _forecast(engine: Engine, copy: int, x: Array, t: float, noise: float) -> Forecast:
    status, filter, corrector, scratch = engine.status[0], engine.filter, engine.corrector, engine.scratch
    steps = (t - corrector.past[copy].time) / status.step
    filled, noise = scratch.vectors[FILLED, : len(x)], filter.noise if math.isnan(noise) else noise
    doubt = 0.0
    if screen(engine.guard, x, steps, filled, scratch.vectors[DOUBT]):
        doubt = dot(filter.doubt_cost, scratch.vectors[DOUBT])
    mean, latent, inputs_part, missed = look(filter, copy, filled, t, scratch)
    variance = latent + doubt + max(noise, filter.nugget)
    change, std, dof, index, correction = 0.0, math.sqrt(variance), np.inf, -1, Correction(0.0, 0.0, 0.0, 0.0)
    if status.adaptive:
        features = scratch.vectors[FEATURES]
        seasonal_size = describe(
            corrector.past[copy], corrector.periods, engine.ring, t, status.step, mean, inputs_part, features
        )
        position = horizon_position(abs(steps))
        index = int(position + 0.5)
        other, weight = index + 1 if position > index else index - 1, abs(position - index)
        std = 0.0
        # The nearer horizon goes last, and so leaves its traits in the scratch space for training.
        for side in range(weight == 0 or copy > 0, 2):
            correction = correct(
                corrector, copy, index if side else other, engine.gate[0], mean, variance, seasonal_size, scratch
            )
            share = weight if not side else 1.0 if copy else 1 - weight
            change, std = change + share * correction.change, std + share * correction.std
        # The correction was learned for leads from one interval to the last horizon, and for repeated times.
        change *= min(max(2 * steps, 0.0), 2 * HORIZONS[-1] / max(steps, 1.0), 1.0) if steps else 1.0
        dof = degrees_of_freedom(corrector.horizons[index])
        if status.rows < 100:
            std *= math.sqrt(1 + 8 / max(status.rows, 1) - 0.08)  # allows for hyperparameters from so few rows
        index = index if steps >= 0 and status.rows >= WARM_UP else -1
    latent_std = std * math.sqrt((latent + doubt) / variance)
    gain = latent / variance
    return Forecast(mean + change, std, latent_std, dof, mean, variance, gain, inputs_part, missed, index, correction)


@inner(_nrt=False)
def _moves(status: Record, filter: Filter, t: float) -> bool:
    """Whether the filter should go to a row's time `t`, rather than take it as a late label."""
    late = t < filter.clocks[0, NOW_TIME]
    status.late_run = status.late_run + 1 if late and 0 < t - status.last_time < 3 * status.step else 0
    status.last_time = t
    return not late or status.late_run >= _CLOCK_RESET


@inner(_nrt=False)
def _remember(engine: Engine, x: Array, y: float, t: float, noise: float, verdict: int, forecast: Forecast) -> None:
    status, ring = engine.status[0], engine.ring
    row = ring[status.rows % memory.RING]
    row[memory.NUMBER], row[memory.TIME], row[memory.Y], row[memory.NOISE] = status.rows, t, y, noise
    row[memory.HELD], row[memory.JUMPS] = verdict == HOLD, status.jumps
    row[memory.TIME_PART], row[memory.ERROR] = y - forecast.inputs_part, y - forecast.filter_mean
    for j in range(len(x)):
        row[memory.INPUTS + j] = np.nan if engine.scratch.vectors[DOUBT, j] else x[j]
    if verdict == SHIFT:  # the rows that led up to it were no spikes, and lie after the jump
        for back in range(min(int(engine.gate[0].shift_rows), status.rows, 64)):
            slot = (status.rows - back) % memory.RING
            ring[slot, memory.JUMPS] = status.jumps
            ring[slot, memory.HELD] *= abs(ring[slot, memory.ERROR] / engine.gate[0].shift_size - 1) > 1
    status.rows += 1


@inner(_nrt=False)
def _watch(status: Record, size: float, missed: float, held: bool, new_inputs: bool) -> None:
    """Call for a refit once errors or inputs are no longer what they were after the last."""
    status.missed += 0.05 * (missed - status.missed)
    status.held += 0.005 * (held - status.held)
    strayed = status.missed > 3 * status.settled_missed + status.settled_variance or status.held > 0.03
    if status.upset < 0 and (new_inputs or strayed or not 0.3 < size / status.settled_size < 2.5):
        status.upset, status.due = status.rows, min(status.due, status.rows + 8)


@inner(_nrt=False)
def _learn(engine: Engine, x: Array, y: float, t: float, noise: float, forecast: Forecast) -> int:
    """Learn a reading that the live copy has just predicted. Return the gate's verdict."""
    status, gate, filter, corrector, scratch = (
        engine.status[0], engine.gate[0], engine.filter, engine.corrector, engine.scratch
    )  # fmt: skip
    verdict = judge(gate, y, forecast.mean, forecast.std)
    if not status.adaptive:
        verdict = LEARN
    if verdict == IGNORE:
        return verdict
    error, variance = y - forecast.filter_mean, forecast.filter_variance
    filled, move = scratch.vectors[FILLED, : len(x)], _moves(status, filter, t)
    if verdict == SHIFT:
        jump = max(gate.shift_size**2, min(error * error, 4 * gate.shift_size**2))
        loosen_level(filter, jump)
        look(filter, 0, filled, t, scratch)
        status.jumps, variance = status.jumps + jump, variance + jump
    if status.rows and verdict != HOLD:
        update(filter, filled, t, error, variance, move, scratch)
        usual = 1.2 * status.settled_missed + 0.05 * status.settled_variance
        if status.roving and move and forecast.missed > status.missed > usual:
            swap_in(filter, filled, scratch)
    if forecast.horizon >= 0 and (verdict == LEARN or (verdict == HOLD and gate.lasting > 0.2)):
        train(corrector, np.int64(0), forecast.horizon, error, variance, forecast.correction, scratch)
    if status.rows >= 4:
        root = math.sqrt(variance)
        note_size(corrector.past[0], abs(error) / root, forecast.std / root, in_trouble(gate))
    gap = t - corrector.past[0].time
    if status.rows and gap > 0:  # a running median; the first gap sets it
        status.step = gap if status.rows == 1 else min(max(gap, status.step / 1.05), status.step * 1.05)
    if move or not status.rows:
        held = verdict == HOLD
        note_reading(
            corrector.past[0], status.rows, t, forecast.mean if held else y, error * (not held), forecast.inputs_part
        )
    _remember(engine, x, y, t, noise, verdict, forecast)
    _watch(status, corrector.past[0].sizes[2], forecast.missed, verdict == HOLD, track(engine.guard, x))
    return verdict


@inner(_nrt=False)
def _rehearse(engine: Engine, x: Array, y: float, t: float, noise: float) -> None:
    """Let one frozen copy predict the row just learned and train its horizon; renew the copies that are due."""
    rows, corrector = engine.status[0].rows, engine.corrector
    if rows % _REHEARSE_EVERY == 0:
        copy = 1 + rows // _REHEARSE_EVERY % len(LIFETIMES)
        forecast = _forecast(engine, copy, x, t, noise)
        if forecast.horizon > 0:
            error = y - forecast.filter_mean
            train(
                corrector, copy, forecast.horizon, error, forecast.filter_variance, forecast.correction, engine.scratch
            )
    for index in range(len(LIFETIMES)):
        if rows % LIFETIMES[index] == 0:
            freeze(engine.filter, index + 1)
            corrector.past[index + 1] = corrector.past[0]
            copy_first(corrector.weights, index + 1)


@compiled(_nrt=False)
def run_row(engine: Engine, x: Array, y: float, t: float, noise: float) -> tuple:
    """Predict a row and, unless `y` is NaN, learn it.

    Returns mean, std, latent std, dof, z, alarm, shift, and whether Python has work to do before the next row.
    """
    status = engine.status[0]
    forecast = _forecast(engine, np.int64(0), x, t, noise)
    mean, std, latent_std, dof = forecast[:4] if status.rows or status.known_prior else _UNKNOWN
    if math.isnan(y):
        return mean, std, latent_std, dof, np.nan, False, False, False
    if status.rows:
        novelty = min(forecast.missed / (engine.filter.prior + engine.filter.noise), 1.0)
        observe(engine.monitor[0], y, mean, std, dof, forecast.gain, novelty)
    verdict = _learn(engine, x, y, t, noise, forecast)
    if status.adaptive and verdict == LEARN:
        _rehearse(engine, x, y, t, noise)
    alarm = engine.gate[0].alarm
    return mean, std, latent_std, dof, (y - mean) / std, alarm, verdict == SHIFT, status.rows >= status.due


@compiled(_nrt=False)
def run_rows(engine: Engine, X: Array, y: Array, t: Array, noise: Array, out: Array, start: int, stop: int) -> tuple:
    """Fill `out` by `run_row` from row `start`, until `stop` or until Python has work. Return the next row, and which."""
    for i in range(start, stop):
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i], out[5, i], out[6, i], due = run_row(
            engine, X[i], y[i], t[i], noise[i]
        )
        if due:
            return i + 1, True
    return stop, False


@compiled(_nrt=False)
def replay(filter: Filter, status: Record, X: Array, rows: Array, scratch: Scratch, out: Array) -> None:
    """Teach a new filter remembered `rows`, whose inputs are `X` and whose noise is complete.

    `out` gets each row's variance, missed variance and inputs' part. `status` is the new filter's own.
    """
    for i in range(len(rows)):
        t, jumps = rows[i, memory.TIME], rows[i, memory.JUMPS]
        if jumps > status[0].jumps:
            loosen_level(filter, jumps - status[0].jumps)
            status[0].jumps = jumps
        mean, latent, out[i, 2], out[i, 1] = look(filter, np.int64(0), X[i], t, scratch)
        out[i, 0] = latent + max(rows[i, memory.NOISE], filter.nugget)
        update(filter, X[i], t, rows[i, memory.Y] - mean, out[i, 0], _moves(status[0], filter, t), scratch)
