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
from livegp.online.enkf.sums import absorb, discount, follow_innovation, step_level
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
    control, V, tally = state.controls[0], state.ensemble.V, state.sums.tally[0]
    age = row[TIME] - control.epoch
    if len(state.sums.root):
        drifted = tally.drift > constants.STILL and tally.drift * age > constants.DRIFT_BRIDGED * tally.step
        due = drifted or age > control.lifetime or tally.level_steps >= constants.MOST_LEVEL_STEPS
        spaced = control.rows >= tally.cycled + constants.FEWEST_BETWEEN or control.rate * age > constants.FADED
        return control.rows <= tally.opening or (due and spaced)
    if age <= control.lifetime:
        return False
    if control.neighbors or len(state.basis.rates) or len(V) >= V.shape[1]:
        return True
    drift(control, V, row[TIME])
    return False


@inner
def _assimilate(state: FilterState, row: Array, seen: Observation, noise: float, fit: bool) -> None:
    """Analyse a row with this `noise` variance, and add it to the sums if they are kept."""
    control, tally = state.controls[0], state.sums.tally[0]
    analyze(state, seen, row[Y], noise, fit)
    if len(state.sums.root):
        variance, learned = seen.gain * (seen.residual + noise), math.isnan(row[NOISE])
        if learned and tally.count < tally.young:
            variance += control.noise - seen.learned_noise
        tally.known_noise |= not learned
        absorb(state.sums, seen.weights, control.constant > 0, row[Y], variance)


@compiled(nogil=True)
def complete_rows(state: FilterState, rows: Array) -> None:
    """Complete new rows in place."""
    for n in range(len(rows)):
        complete(state, rows[n])


@compiled(nogil=True)
def predict_rows(state: FilterState, rows: Array, given: Array, results: Record, details: Array) -> None:
    """Fill `results` with the predictions of rows, completing new ones in place, and `details` unless it is empty."""
    for n in range(len(rows)):
        row = rows[n]
        if math.isnan(row[NUMBER]):
            complete(state, row)
        seen = operator(state, row, given[n : n + 1])
        made = _forecast(state, row, seen, results[n])
        if len(details):
            details[RESIDUAL, n] = made.caution * (seen.gain * seen.residual + row[INPUT_VARIANCE])
            details[UNEXPLAINED, n] = seen.residual + seen.noise
            for i in range(len(made.anomalies)):
                details[DETAILS + i, n] = made.mean + math.sqrt(made.caution * seen.gain) * made.anomalies[i]


@compiled(nogil=True)
def replay_rows(state: FilterState, rows: Array, given: Array, start: int) -> int:
    """Analyse completed rows, from `start` until one needs a forecast step by Python. Return its index."""
    for n in range(start, len(rows)):
        if not len(state.sums.root) and _must_stop_to_forecast(state, rows[n]):
            return n
        seen = operator(state, rows[n], given[n : n + 1])
        _assimilate(state, rows[n], seen, seen.noise, np.bool_(False))
    return len(rows)


@compiled(nogil=True)
def learn_rows(state: FilterState, rows: Array, given: Array, start: int, results: Record, steps: int) -> tuple:
    """Predict, judge and analyse rows from `start` until one brings events about. Return the next index, and those.

    The hyperparameters step after the rows from index `steps` on. `results` is zeros, or predictions to keep.
    """
    control, detector, ensemble, sums = state.controls[0], state.detector[0], state.ensemble, state.sums
    tally = sums.tally[0]
    for n in range(start, len(rows)):
        row, result, known = rows[n].copy(), results[n], given[n : n + 1]
        complete(state, row)
        seen = operator(state, row, known)
        made = _forecast(state, row, seen, result)
        if track(state.ranges, rows[n, INPUTS:]):  # a column woke up or leapt
            control.refit_wanted = min(control.refit_wanted, control.rows + constants.SOON)
        y, error = row[Y], row[Y] - made.mean
        row[ERROR], result.z = error, (y - result["mean"]) / result["std"]
        if math.isnan(y):
            continue
        verdict = judge(detector, y, made.mean, made.std, len(state.ranges) == 0)
        result.alarm, result.shift = detector.alarm, verdict == SHIFT
        if verdict == IGNORE:
            continue
        share, unexplained = made.latent / made.total, seen.gain * (seen.residual + seen.noise)
        if control.rows >= UNSCORED:
            observe(state.scorecard[0], y, result["mean"], result["std"], result.dof, share, seen.novelty)
        innovations.adapt_noise(control, ensemble, detector, (error / made.std) ** 2, verdict == SHIFT)
        if verdict == HOLD and not innovations.believe(state, row, made.latent, made.total):
            result.held = True
            continue

        result.learned, missed = True, seen.gain * seen.residual - seen.wander
        innovations.score(
            control, ensemble, made.anomalies, error, made.std, made.total, (unexplained, missed / unexplained)
        )
        remember(state.memory, control, row)
        if row[INPUT_VARIANCE] < made.total / 2:
            shares = share, seen.learned_noise / made.total
            if tally.count > tally.young:  # the members' spread is by then in proportion to these two
                size = (1 - seen.wander / made.total) / (unexplained - seen.wander)
                shares = missed * size, seen.learned_noise * size
            shares = shares[0], shares[1] * math.isnan(row[NOISE])
            learn_variances(control, ensemble, seen.parts, error, math.sqrt(made.total), shares)
        epoch, noise, events, stale = control.epoch, seen.noise, innovations.SHIFTED * (verdict == SHIFT), False
        if len(sums.root):  # a shift frees the level, unless the function was itself in doubt there
            step = seen.wander + (constants.DIFFUSE * error**2 if events and share < 0.5 else 0.0)
            events, stale = 0, control.constant > 0 and step > constants.DRIFT_IGNORED * seen.learned_noise
            if stale:
                step_level(control, sums, ensemble.V, step, row[TIME])
        events = events or innovations.EXPIRED * _must_stop_to_forecast(state, row)
        if not events:
            implausible = abs(error) > constants.PLAUSIBLE * math.sqrt(made.caution * made.total)
            if control.learning and implausible and verdict != SHIFT:
                noise = (error / constants.PLAUSIBLE) ** 2 / seen.gain
            now = operator(state, row, known) if stale or epoch != control.epoch else seen
            _assimilate(state, row, now, noise, np.bool_(True))
        if len(sums.root) and follow_innovation(sums, seen.weights, error, made.std, seen.learned_noise):
            events |= innovations.JUMPED
        if n >= steps:
            walk(control, ensemble)
            if control.inflation > 1:
                inflate(ensemble.V, control.inflation)
                discount(sums, control.inflation)
        if events := events | innovations.due(control, ensemble, seen.novelty):
            return n + 1, events
    return len(rows), 0
