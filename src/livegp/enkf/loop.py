"""The compiled loop over rows: predict, judge, analyse, and hand over to Python when something rarer is due."""

import math

import numpy as np

from livegp.arrays import Array, Record
from livegp.enkf.analysis import LARGEST_SQUARE, analyze, forecast_hyperparameters, inflate, learn_variances, mean_of
from livegp.enkf.draws import center
from livegp.enkf.memory import DOUBT, INPUTS, NOISE, ORDER, REGIME, TARGET, TIME, WEAR, remember, with_neighbors
from livegp.enkf.observation import member_predictions, noise_of, operator
from livegp.enkf.state import NOISE_ROW, NUGGET, VARIANCE_ROW, Basis, Ensemble
from livegp.enkf.suspects import visits
from livegp.jit import compiled, inner
from livegp.streaming import gate as verdicts
from livegp.streaming.gate import in_trouble, judge
from livegp.streaming.guard import screen, track
from livegp.streaming.monitor import observe

# BATCH learns rows whose predictions are already in the results. REPLAY analyses remembered rows again.
# PROBE only returns the variance of remembered rows about the members' predictions.
PREDICT, LEARN, BATCH, REPLAY, PROBE = range(5)
# Events. After the first two, the row is remembered but not yet analysed.
EXPIRED, SHIFTED, APPOINTMENT, SURPRISED, STRAYED, NOVEL = (1 << bit for bit in range(6))
_STRAY = 0.1  # a mean log length scale this far from the reference is renewed
_PLAUSIBLE = 7.0  # standard deviations
_FADING = 1 - 1 / 1000  # of the members' own scores


@inner(_nrt=False)
def _describe(control: Record, basis: Basis, guard: Record, gate: Record, x: Array, row: Array, doubt: Array) -> None:
    """Complete a row whose time is set: its inputs, with stand-ins, and the variance that those add."""
    row[WEAR], row[REGIME], row[ORDER], row[DOUBT] = control.wear, control.regime, control.rows, 0.0
    if control.timed:
        row[INPUTS] = row[TIME]
    elif screen(guard, x, 1.0, row[INPUTS:], doubt):
        distance = 0.0
        for j in range(len(x)):
            distance += doubt[j] * guard[j].variance * basis.metric[j] ** 2
        row[DOUBT] = -2 * control.variance * math.expm1(-0.7 * distance)
        if gate.seen >= verdicts.WARM_UP:
            row[DOUBT] = min(row[DOUBT], 2 * gate.variance)


@inner(_nrt=False)
def _due(control: Record, ensemble: Ensemble, novelty: float) -> int:
    """Return the events that this row brings about."""
    eta, events = ensemble.eta, APPOINTMENT * (control.rows >= control.appointment)
    for p in range(len(eta)):
        offset = abs(mean_of(eta[p]))
        if p < len(eta) - 2:
            events |= STRAYED * (offset > _STRAY)
        elif offset > 1:
            control.wanted = min(control.wanted, control.rows)
    # A refit waits for the inquiry into a jump, which it would otherwise explain away.
    events |= SURPRISED * (control.rows >= max(control.wanted, control.rest) and control.onset < 0)
    control.novel_rows += novelty > control.novelty
    return events | NOVEL * (control.novel_rows >= control.patience)


@inner(_nrt=False)
def _score(control: Record, ensemble: Ensemble, h: Array, error: float) -> None:
    control.scored = _FADING * control.scored + 1
    for i in range(len(h)):
        ensemble.squared_errors[i] = _FADING * ensemble.squared_errors[i] + (error - h[i]) ** 2


@inner(_nrt=False)
def _react(control: Record, ensemble: Ensemble, gate: Record, square: float) -> bool:
    """Move the noise at once when the latest errors are so far off that the analysis would take too long.

    `square` is this row's z². Returns whether the errors are too large.
    """
    control.unrest += 0.1 * (min(square, LARGEST_SQUARE) - control.unrest)
    if control.unrest < 1.5:
        control.calm = control.rows
    troubled, factor = in_trouble(gate) and gate.surprised, 1.0
    if troubled or control.unrest > 3.5:
        factor = max(2.0, square / 16) if troubled else 2.0
    elif control.unrest < 0.1:
        factor = 0.7
    eta, limit = ensemble.eta[NOISE_ROW], ensemble.limits[NOISE_ROW]
    if factor != 1:
        control.unrest = max(control.unrest / factor, min(control.unrest, 1.6))
        for i in range(len(eta) * (limit.walk > 0)):
            eta[i] = min(max(eta[i] + math.log(factor), limit.low), limit.high)
    return factor > 1


@compiled(nogil=True)
def run(
    mode: int,
    start: int,
    X: Array,
    readings: Array,
    results: Array,
    controls: Record,
    basis: Basis,
    ensemble: Ensemble,
    memory: Array,
    suspects: Array,
    guard: Record,
    gates: Record,
    monitor: Record,
) -> tuple[int, int]:
    """Take rows from `start` until one brings events about. Return the next row's index, and the events.

    `readings` is ``(3, n)``: time, target and known noise variance.
    `results` gets mean, std, latent std, degrees of freedom, z, alarm and shift. In `PREDICT` mode, any further rows
    of it get the residual variance, the inputs used and each member's prediction. In `REPLAY` and `PROBE` modes,
    `X` holds whole remembered rows.
    """
    control, gate, eta = controls[0], gates[0], ensemble.eta
    row, doubt = np.empty(len(memory)), np.empty(len(guard))
    for n in range(start, len(X)):
        if mode >= REPLAY:
            for j in range(len(row)):
                row[j] = X[n, j]
            if mode == REPLAY and row[TIME] > control.expiry:
                return n, EXPIRED
        else:
            row[TIME], row[TARGET], row[NOISE] = readings[0, n], readings[1, n], readings[2, n]
            _describe(control, basis, guard, gate, X[n], row, doubt)

        # The ensemble keeps the reference's scale. `gain` stretches it to the variance that the members have learned.
        gain, learned = math.exp(mean_of(eta[VARIANCE_ROW])), control.noise * math.exp(mean_of(eta[NOISE_ROW]))
        rows = with_neighbors(memory, control, basis.metric, row)
        H, offset, residual, novelty, point = operator(control, basis, rows, len(eta) - 2, learned, gain)
        parts = np.dot(H, ensemble.V)
        h = member_predictions(parts, eta)
        mean, spread = center(h)
        noise = noise_of(row[NOISE], row[DOUBT], learned) + NUGGET * control.variance
        R, target = residual + noise / gain, row[TARGET] - offset
        if mode == PROBE:
            results[0, n] = R
            continue
        if mode == REPLAY:
            analyze(control, basis, ensemble, H, parts, point, target, R, mode != REPLAY)
            continue

        # Hyperparameters fitted to few rows are too sure of themselves.
        caution, dof = 1.0, math.inf
        if control.learning:
            caution, dof = control.stretch * (1 + (len(eta) + 2) / (control.stored + 0.25)), 3 + control.stored / 2
        latent, total = gain * (spread + residual), gain * (spread + R)
        mean, std = mean + offset, math.sqrt(caution * total)
        if mode != BATCH:
            results[0, n], results[1, n], results[3, n] = mean, std, dof
            results[2, n] = math.sqrt(caution * (latent + row[DOUBT]))
        if mode == PREDICT:
            if len(results) > 4:
                results[4, n] = caution * (gain * residual + row[DOUBT])
                for j in range(len(row) - INPUTS):
                    results[5 + j, n] = row[INPUTS + j]
                for i in range(len(h)):
                    results[5 + len(row) - INPUTS + i, n] = mean + math.sqrt(caution * gain) * h[i]
            continue

        if track(guard, X[n]):  # a column woke up or leapt
            control.wanted = min(control.wanted, control.rows + 16)
        y = row[TARGET]
        error = y - mean
        results[4, n], results[5, n], results[6, n] = (y - results[0, n]) / results[1, n], 0.0, 0.0
        if math.isnan(error):
            continue
        observe(monitor[0], y, results[0, n], results[1, n], results[3, n], latent / total, novelty)
        verdict = judge(gate, y, mean, std)
        results[5, n], results[6, n] = gate.alarm, verdict == verdicts.SHIFT
        if verdict == verdicts.IGNORE:
            continue
        if (_react(control, ensemble, gate, (error / std) ** 2) or verdict == verdicts.SHIFT) and control.onset < 0:
            control.onset = max(control.calm + 1, control.rows - 8) if control.calm < control.rows else control.rows
            control.appointment = min(control.appointment, control.onset + 12)
        if verdict == verdicts.HOLD:
            # Where the function is less sure than the sensor, the model is the likelier one to be wrong.
            unsure = latent > 0.5 * total and (y - gate.center) ** 2 < 36 * gate.variance
            if visits(suspects, memory, control, basis.metric, row, error) >= 3 - unsure:
                control.wanted = min(control.wanted, control.rows)
            elif not (unsure and abs(error) < _PLAUSIBLE * std):
                continue

        _score(control, ensemble, h, error)
        if ensemble.limits[NOISE_ROW].low < ensemble.limits[NOISE_ROW].high and control.stored > 100:
            control.stretch = min(max(control.stretch * (1.019 if abs(error) > 1.96 * std else 0.999), 0.8), 2.0)
        remember(memory, control, row)
        control.rows += 1
        events = SHIFTED * (verdict == verdicts.SHIFT) | EXPIRED * (row[TIME] > control.expiry)
        learned_share = learned / total if math.isnan(row[NOISE]) else 0.0
        if row[DOUBT] < 0.5 * total:
            learn_variances(control, ensemble, parts, error / math.sqrt(total), (latent / total, learned_share, std))
        if not events:
            R = max(R, (error / _PLAUSIBLE) ** 2 / gain - spread) if control.learning else R  # or it would tear the function
            analyze(control, basis, ensemble, H, parts, point, target, R, mode != REPLAY)
        if mode == LEARN or n == len(X) - 1:
            forecast_hyperparameters(control, ensemble)
            if control.inflation > 1:
                inflate(ensemble.V, control.inflation)
        events |= _due(control, ensemble, novelty)
        if events:
            return n + 1, events
    return len(X), 0
