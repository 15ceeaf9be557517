"""Predict one row: stand in for bad inputs, take the filter's prediction step, and calibrate it."""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot
from livegp.online.faults.constants import WARM_UP
from livegp.online.faults.inputs import is_untried, screen, strangeness
from livegp.online.faults.readings import narrowest, plausible, widest
from livegp.online.kalman.calibration.corrector import correct, degrees_of_freedom, horizon_position
from livegp.online.kalman.calibration.lags import describe
from livegp.online.kalman.constants import HORIZONS, YOUNG_PARAMETERS, YOUNG_ROWS
from livegp.online.kalman.engine import Draft, Engine
from livegp.online.kalman.filter.noise import noise_factor
from livegp.online.kalman.filter.steps import Moments, has_diverged, predict_step


@inner(borrowing=True)
def predict(engine: Engine, copy: int, x: Array, t: float, noise: float, draft: Draft) -> Record:
    """Fill `draft` with one copy's prediction of a row, and return its `FORECAST`. `noise` is a variance, or NaN."""
    status, filter, corrector, detector = engine.status[0], engine.filter, engine.corrector, engine.detector[0]
    past, made = corrector.past[copy], draft.forecast[0]
    steps = (t - past.time) / status.step
    replaced = screen(engine.ranges, x, steps, draft.inputs, draft.unknown)
    input_variance = dot(filter.input_variances, draft.unknown) if replaced else 0.0
    input_variance += made.gap_variance
    if status.adaptive and is_untried(engine.ranges, draft.inputs):  # it may do as much as all else has done
        input_variance += detector.variance
    if math.isnan(noise):
        noise = filter.noise * noise_factor(filter.noise_profiles, draft.inputs)
    moments = predict_step(filter, copy, draft.inputs, t, draft.projection)
    made.diverged = has_diverged(filter, moments)
    if made.diverged:
        moments = Moments(detector.center, detector.variance, 0.0, moments.residual)
    mean, latent = moments.mean, max(moments.variance, 0.0)
    variance = latent + input_variance + max(noise, filter.nugget)
    made.filter_mean, made.filter_variance, made.gain = mean, variance, latent / variance
    made.inputs_part, made.residual = moments.inputs_part, moments.residual
    made.mean, made.std, made.dof, made.horizon = mean, math.sqrt(variance), np.inf, -1
    if status.adaptive:
        features = draft.features
        size = describe(past, corrector.periods, engine.ring, t, status.step, mean, moments.inputs_part, features.lags)
        position = horizon_position(abs(steps))
        nearest = int(position + 0.5)
        position = nearest if copy else position  # a frozen copy's prediction serves only to train one horizon
        change = std = 0.0
        for index in range(int(position), math.ceil(position) + 1):
            correction = correct(corrector, copy, index, detector, mean, variance, size, features)
            share = 1 - abs(position - index)
            change, std = (
                change + share * correction.change * (index == 0 or not made.planned),
                std + share * correction.std,
            )
        # The correction was learned for leads from one interval to the last horizon, and for repeated times.
        made.mean += change * (min(max(2 * steps, 0.0), 2 * HORIZONS[-1] / max(steps, 1.0), 1.0) if steps else 1.0)
        # A stream that covered its range in so many rows may cover as much again in as many more.
        growth = max(steps - 1, 0.0) / max(detector.seen, 1.0)
        # In a burst the corrector's factors multiply up, but nothing spreads by more than half of its range.
        if detector.seen >= WARM_UP and detector.high > detector.low:
            std = min(std, max((detector.high - detector.low) * (0.5 + growth), made.std))
        if status.rows < YOUNG_ROWS:
            std *= math.sqrt(1 + YOUNG_PARAMETERS * ((1 + min(growth, 1.0)) / max(status.rows, 1) - 1 / YOUNG_ROWS))
        # Small errors here are no reason to trust the filter more than it trusts itself somewhere else.
        made.std = max(std, narrowest(detector), strangeness(engine.ranges, draft.inputs) * made.std)
        if not len(x):
            made.mean, made.std = plausible(detector, made.mean, made.std, growth), min(made.std, widest(detector))
        made.dof = degrees_of_freedom(corrector.horizons[nearest])
        made.horizon = nearest if steps >= 0 and status.rows >= WARM_UP else -1
    made.latent_std = made.std * math.sqrt((latent + input_variance) / variance)
    return made


@inner(borrowing=True)
def is_drafted(draft: Draft, x: Array, t: float, noise: float) -> bool:
    """Note which row `draft` is for, and return whether it was so before. A row is often predicted, then learned."""
    row = draft.row
    same, row[0] = row[0] == t and math.isnan(noise), t if math.isnan(noise) else np.nan
    for j in range(len(x)):
        same &= row[1 + j] == x[j]
        row[1 + j] = x[j]
    return same
