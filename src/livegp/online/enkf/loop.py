"""The compiled loops over rows. Each takes a table in the layout of `livegp.online.buffer`."""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.buffer import ERROR, INPUT_VARIANCE, INPUTS, NOISE, NUMBER, TIME, Y
from livegp.online.enkf import constants, innovations
from livegp.online.enkf.analysis import analyze, learn_variances
from livegp.online.enkf.draws import center
from livegp.online.enkf.forecast import drift, inflate, walk
from livegp.online.enkf.memory import complete, remember
from livegp.online.enkf.observation import Observation, member_predictions, operator
from livegp.online.enkf.state import FilterState
from livegp.online.faults.inputs import track
from livegp.online.faults.readings import HOLD, IGNORE, SHIFT, judge, narrowest
from livegp.online.scores import UNSCORED, observe

# Rows of `details`: the variance that the members leave out, that plus the noise, then each member's prediction.
RESIDUAL, UNEXPLAINED, DETAILS = range(3)


class Forecast(NamedTuple):
    """The ensemble's prediction of one row."""

    anomalies: Array  # of the members, on the reference's scale
    latent: float  # the function's variance, and the reading's, before `caution` widens them
    total: float
    caution: float
    mean: float
    std: float


@inner
def _forecast(state: FilterState, row: Array, seen: Observation, result: Record) -> Forecast:
    control, eta = state.controls[0], state.ensemble.eta
    h = member_predictions(seen.parts, eta)
    mean, spread = center(h)
    latent, total = seen.gain * (spread + seen.residual), seen.gain * (spread + seen.residual + seen.noise)
    caution, dof, least = 1.0, math.inf, 0.0
    if control.learning:  # hyperparameters fitted to few rows are too sure of themselves
        caution, dof = control.band_inflation * (1 + (len(eta) + 2) / (control.stored + 0.25)), 3 + control.stored / 2
        least = narrowest(state.detector[0])
    mean, std = mean + seen.offset, max(math.sqrt(caution * total), least)
    if not result["std"]:
        result["mean"], result["std"], result["dof"] = mean, std, dof
        result.latent_std = math.sqrt(caution * (latent + row[INPUT_VARIANCE]))
    return Forecast(h, latent, total, caution, mean, std)


@inner
def _must_stop_to_forecast(state: FilterState, row: Array) -> bool:
    """Forecast the members to the row's time if that is due and can be done here. Return whether Python must."""
    control, V = state.controls[0], state.ensemble.V
    if row[TIME] <= control.epoch + control.lifetime:
        return False
    if control.neighbors or len(state.basis.rates) or len(V) >= V.shape[1]:
        return True
    drift(control, V, row[TIME])
    return False


@compiled(nogil=True)
def predict_rows(state: FilterState, rows: Array, results: Record, details: Array) -> None:
    """Fill `results` with the predictions of rows, completing new ones in place, and `details` unless it is empty."""
    for n in range(len(rows)):
        row = rows[n]
        if math.isnan(row[NUMBER]):
            complete(state, row)
        seen = operator(state, row)
        made = _forecast(state, row, seen, results[n])
        if len(details):
            details[RESIDUAL, n] = made.caution * (seen.gain * seen.residual + row[INPUT_VARIANCE])
            details[UNEXPLAINED, n] = seen.residual + seen.noise
            for i in range(len(made.anomalies)):
                details[DETAILS + i, n] = made.mean + math.sqrt(made.caution * seen.gain) * made.anomalies[i]


@compiled(nogil=True)
def replay_rows(state: FilterState, rows: Array, start: int) -> int:
    """Analyse remembered rows again, from `start` until one needs a forecast step by Python. Return its index."""
    for n in range(start, len(rows)):
        if _must_stop_to_forecast(state, rows[n]):
            return n
        seen = operator(state, rows[n])
        analyze(state, seen, rows[n, Y], seen.noise, np.bool_(False))
    return len(rows)


@compiled(nogil=True)
def learn_rows(state: FilterState, rows: Array, start: int, results: Record, together: bool) -> tuple[int, int]:
    """Predict, judge and analyse rows from `start` until one brings events about. Return the next index, and those.

    Rows taken `together` share one step of the hyperparameters. `results` is zeros, or predictions to keep.
    """
    control, detector, ensemble = state.controls[0], state.detector[0], state.ensemble
    for n in range(start, len(rows)):
        row, result = rows[n].copy(), results[n]
        complete(state, row)
        seen = operator(state, row)
        made = _forecast(state, row, seen, result)
        if track(state.ranges, rows[n, INPUTS:]):  # a column woke up or leapt
            control.refit_wanted = min(control.refit_wanted, control.rows + constants.SOON)
        y, error = row[Y], row[Y] - made.mean
        row[ERROR], result.z = error, (y - result["mean"]) / result["std"]
        if math.isnan(y):
            continue
        verdict = judge(detector, y, made.mean, made.std)
        result.alarm, result.shift = detector.alarm, verdict == SHIFT
        if verdict == IGNORE:
            continue
        share = made.latent / made.total
        if control.rows >= UNSCORED:
            observe(state.scorecard[0], y, result["mean"], result["std"], result.dof, share, seen.novelty)
        innovations.adapt_noise(control, ensemble, detector, (error / made.std) ** 2, verdict == SHIFT)
        if verdict == HOLD and not innovations.believe(state, row, made.latent, made.total):
            continue

        result.learned = True
        innovations.score(control, ensemble, made.anomalies, error, made.std, made.total)
        remember(state.memory, control, row)
        if row[INPUT_VARIANCE] < made.total / 2:
            shares = share, seen.learned_noise / made.total if math.isnan(row[NOISE]) else 0.0
            learn_variances(control, ensemble, seen.parts, error, math.sqrt(made.total), shares)
        epoch, noise = control.epoch, seen.noise
        events = innovations.SHIFTED if verdict == SHIFT else innovations.EXPIRED * _must_stop_to_forecast(state, row)
        if not events:
            if control.learning and abs(error) > constants.PLAUSIBLE * math.sqrt(made.caution * made.total):
                noise = (error / constants.PLAUSIBLE) ** 2 / seen.gain
            analyze(state, seen if epoch == control.epoch else operator(state, row), y, noise, np.bool_(True))
        if not together or n == len(rows) - 1:
            walk(control, ensemble)
            if control.inflation > 1:
                inflate(ensemble.V, control.inflation)
        if events := events | innovations.due(control, ensemble, seen.novelty):
            return n + 1, events
    return len(rows), 0
