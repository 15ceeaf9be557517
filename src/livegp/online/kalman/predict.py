"""The state of the compiled loop, and its prediction of one row: screen the inputs, look, and correct."""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.numerics.simd import dot
from livegp.online.faults.constants import WARM_UP
from livegp.online.faults.inputs import screen, strangeness
from livegp.online.faults.readings import narrowest
from livegp.online.kalman.calibration.corrector import (
    HORIZONS,
    Correction,
    Corrector,
    correct,
    degrees_of_freedom,
    horizon_position,
)
from livegp.online.kalman.calibration.lags import describe
from livegp.online.kalman.filter.state import DOUBT, FEATURES, FILLED, Filter, Scratch
from livegp.online.kalman.filter.steps import is_broken, look

STATUS = np.dtype(
    [
        ("adaptive", bool),
        ("roving", bool),  # whether rows may replace inducing points
        ("known_prior", bool),  # whether the user fixed every hyperparameter
        ("rows", np.int64),  # remembered so far
        ("due", np.int64),  # the row count at which the loop hands back to Python
        ("upset", np.int64),  # the row at which the model stopped fitting the stream, or -1
        ("urgent", bool),  # whether it did so grossly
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


@pinnable
class Engine(NamedTuple):
    """Everything that the loop reads and changes."""

    status: Record
    gate: Record
    guard: Record
    scorecard: Record
    ring: Array
    filter: Filter
    corrector: Corrector
    scratch: Scratch


@inner(borrowing=True)
def predict(engine: Engine, copy: int, x: Array, t: float, noise: float) -> Record:
    """Return one copy's `FORECAST` of a row. `noise` is its known variance, or NaN. Only scratch changes."""
    status, filter, corrector, scratch = engine.status[0], engine.filter, engine.corrector, engine.scratch
    steps = (t - corrector.past[copy].time) / status.step
    filled, noise = scratch.vectors[FILLED, : len(x)], filter.noise if math.isnan(noise) else noise
    doubt = 0.0
    if screen(engine.guard, x, steps, filled, scratch.vectors[DOUBT]):
        doubt = dot(filter.doubt_cost, scratch.vectors[DOUBT])
    mean, latent, inputs_part, missed = look(filter, copy, filled, t, scratch)
    broken = is_broken(filter, mean, latent)
    if broken:
        mean, latent, inputs_part = engine.gate[0].center, engine.gate[0].variance, 0.0
    latent = max(latent, 0.0)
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
        # Small errors here are no reason to trust the filter more than it trusts itself somewhere else.
        std = max(std, narrowest(engine.gate[0]), strangeness(engine.guard, filled) * math.sqrt(variance))
        index = index if steps >= 0 and status.rows >= WARM_UP else -1
    made = scratch.forecasts[copy]
    made.mean, made.std, made.dof = mean + change, std, dof
    made.latent_std, made.gain = std * math.sqrt((latent + doubt) / variance), latent / variance
    made.filter_mean, made.filter_variance, made.inputs_part, made.missed = mean, variance, inputs_part, missed
    made.correction[0], made.correction[1], made.correction[2], made.correction[3] = correction
    made.horizon, made.broken = index, broken
    return made


@inner(borrowing=True)
def foresee(engine: Engine, x: Array, t: float, noise: float) -> Record:
    """Return the live copy's `FORECAST`. A row is often predicted and then learned, and one look serves both."""
    asked = engine.scratch.asked
    same, asked[0] = asked[0] == t and math.isnan(noise), t if math.isnan(noise) else np.nan
    for j in range(len(x)):
        same &= asked[1 + j] == x[j]
        asked[1 + j] = x[j]
    return engine.scratch.forecasts[0] if same else predict(engine, np.int64(0), x, t, noise)
