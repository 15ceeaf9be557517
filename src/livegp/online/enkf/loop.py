"""The compiled loop over rows: predict, judge, analyse, and hand over to Python when something rarer is due.

All modes share one entry point, so that the filter is compiled once.
"""

import math

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import compiled, inner
from livegp.online.enkf import watch
from livegp.online.enkf.analysis import analyze, learn_variances
from livegp.online.enkf.draws import center, mean_of
from livegp.online.enkf.forecast import drift, inflate, walk
from livegp.online.enkf.memory import DOUBT, INPUTS, NOISE, TARGET, TIME, remember, with_neighbors
from livegp.online.enkf.observation import member_predictions, noise_of, operator
from livegp.online.enkf.state import NOISE_ROW, NUGGET, VARIANCE_ROW, Basis, Ensemble
from livegp.online.enkf.suspects import PLAUSIBLE, believe
from livegp.online.faults.inputs import track
from livegp.online.faults.readings import HOLD, IGNORE, SHIFT, judge, narrowest
from livegp.online.scores import UNSCORED, observe

# BATCH learns rows whose predictions are already in the results. REPLAY analyses remembered rows again.
# PROBE only returns the variance of remembered rows about the members' predictions.
PREDICT, LEARN, BATCH, REPLAY, PROBE = range(5)


@inner(borrowing=True)
def _report(results: Array, row: Array, h: Array, mean: float, residual: float, scale: float) -> None:
    results[4] = residual
    for j in range(len(row) - INPUTS):
        results[5 + j] = row[INPUTS + j]
    for i in range(len(h)):
        results[5 + len(row) - INPUTS + i] = mean + math.sqrt(scale) * h[i]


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
    scorecard: Record,
) -> tuple[int, int]:
    """Take rows from `start` until one brings events about. Return the next row's index, and the events.

    `readings` is ``(3, n)``: time, target and known noise variance. In `REPLAY` and `PROBE` modes it is unused,
    and `X` holds whole remembered rows. `results` gets mean, std, latent std, degrees of freedom, z, alarm,
    shift and learned.
    In `PREDICT` mode, any rows after its fourth get the residual variance, the inputs used and each member's value.
    """
    control, gate, eta = controls[0], gates[0], ensemble.eta
    row, doubt = np.empty(len(memory)), np.empty(len(guard))
    drifts_here = not (control.neighbors or len(basis.rates)) and len(ensemble.V) < eta.shape[1]
    for n in range(start, len(X)):
        if mode >= REPLAY:
            for j in range(len(row)):
                row[j] = X[n, j]
        else:
            row[TIME], row[TARGET], row[NOISE] = readings[0, n], readings[1, n], readings[2, n]
            watch.describe(control, basis, guard, gate, X[n], row, doubt)
        expired = row[TIME] > control.epoch + control.lifetime
        if mode == REPLAY and expired:
            if not drifts_here:
                return n, watch.EXPIRED
            drift(control, ensemble.V, row[TIME])

        # The ensemble keeps the reference's scale. `gain` stretches it to the variance that the members have learned.
        gain, learned = math.exp(mean_of(eta[VARIANCE_ROW])), control.noise * math.exp(mean_of(eta[NOISE_ROW]))
        noise = (noise_of(row[NOISE], row[DOUBT], learned) + NUGGET * control.variance) / gain
        rows = with_neighbors(memory, control, basis.metric, row)
        H, parts, offset, residual, novelty, point = operator(control, basis, ensemble, rows, learned, gain)
        if mode == PROBE:
            results[0, n] = residual + noise
            continue
        if mode == REPLAY:
            analyze(control, basis, ensemble, H, parts, point, row[TARGET] - offset, residual + noise, mode != REPLAY)
            continue

        h = member_predictions(parts, eta)
        mean, spread = center(h)
        caution, dof = 1.0, math.inf
        if control.learning:  # hyperparameters fitted to few rows are too sure of themselves
            caution, dof = control.stretch * (1 + (len(eta) + 2) / (control.stored + 0.25)), 3 + control.stored / 2
        latent, total = gain * (spread + residual), gain * (spread + residual + noise)
        mean, std = mean + offset, math.sqrt(caution * total)
        std = max(std, narrowest(gate)) if control.learning else std
        if mode != BATCH:
            results[0, n], results[1, n], results[3, n] = mean, std, dof
            results[2, n] = math.sqrt(caution * (latent + row[DOUBT]))
        if mode == PREDICT:
            if len(results) > 4:
                _report(results[:, n], row, h, mean, caution * (gain * residual + row[DOUBT]), caution * gain)
            continue

        if track(guard, X[n]):  # a column woke up or leapt
            control.wanted = min(control.wanted, control.rows + 16)
        y, error = row[TARGET], row[TARGET] - mean
        results[4, n], results[5, n], results[6, n] = (y - results[0, n]) / results[1, n], 0.0, 0.0
        results[7, n] = 0.0
        if math.isnan(y):
            continue
        verdict = judge(gate, y, mean, std)
        results[5, n], results[6, n] = gate.alarm, verdict == SHIFT
        if verdict == IGNORE:
            continue
        if control.rows >= UNSCORED:
            observe(scorecard[0], y, results[0, n], results[1, n], results[3, n], latent / total, novelty)
        watch.react(control, ensemble, gate, (error / std) ** 2, verdict == SHIFT)
        if verdict == HOLD and not believe(suspects, memory, control, basis.metric, gate, row, mean, latent, total):
            continue

        results[7, n] = 1.0
        watch.score(control, ensemble, h, error, std)
        control.usual += max(0.01, 1 / (control.stored + 1)) * (math.log(total) - control.usual)
        remember(memory, control, row)
        control.rows += 1
        if row[DOUBT] < 0.5 * total:
            shares = latent / total, learned / total if math.isnan(row[NOISE]) else 0.0
            learn_variances(control, ensemble, parts, error, math.sqrt(total), shares)
        events = watch.SHIFTED * (verdict == SHIFT) | watch.EXPIRED * (expired and not drifts_here)
        if not events:
            if expired:
                drift(control, ensemble.V, row[TIME])
                H, parts, offset, residual, novelty, point = operator(control, basis, ensemble, rows, learned, gain)
            if control.learning and abs(error) > PLAUSIBLE * std:  # at full weight it would tear the function
                noise = (error / PLAUSIBLE) ** 2 / gain
            analyze(control, basis, ensemble, H, parts, point, y - offset, residual + noise, mode != REPLAY)
        if mode == LEARN or n == len(X) - 1:
            walk(control, ensemble)
            if control.inflation > 1:
                inflate(ensemble.V, control.inflation)
        if events := events | watch.due(control, ensemble, novelty):
            return n + 1, events
    return len(X), 0
