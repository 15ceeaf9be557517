"""What the loop keeps track of row by row, besides the members: stand-ins, unrest, coverage and what is due."""

import math

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.online.enkf.analysis import LARGEST_SQUARE
from livegp.online.enkf.draws import mean_of
from livegp.online.enkf.memory import DOUBT, INPUTS, ORDER, REGIME, TIME, WEAR
from livegp.online.enkf.state import NOISE_ROW, Basis, Ensemble
from livegp.online.faults.inputs import screen
from livegp.online.faults.readings import WARM_UP, in_trouble

# Events. After the first two, the row is remembered but not yet analysed.
EXPIRED, SHIFTED, APPOINTMENT, SURPRISED, STRAYED, NOVEL = (1 << bit for bit in range(6))
FIRST_INQUIRY = 12  # rows after surprises began
_STRAY = 0.1  # a mean log length scale this far from the reference is renewed
_FADING = 1 - 1 / 1000  # of the members' own scores


@inner(borrowing=True)
def describe(control: Record, basis: Basis, guard: Record, gate: Record, x: Array, row: Array, doubt: Array) -> None:
    """Complete a row whose time is set: its inputs, with stand-ins, and the variance that those add."""
    row[WEAR], row[REGIME], row[ORDER], row[DOUBT] = control.wear, control.regime, control.rows, 0.0
    if control.timed:
        row[INPUTS] = row[TIME]
    elif screen(guard, x, 1.0, row[INPUTS:], doubt):
        distance = 0.0
        for j in range(len(x)):
            distance += doubt[j] * guard[j].variance * basis.metric[j] ** 2
        row[DOUBT] = -2 * control.variance * math.expm1(-0.7 * distance)
        if gate.seen >= WARM_UP:
            row[DOUBT] = min(row[DOUBT], 2 * gate.variance)


@inner(borrowing=True)
def react(control: Record, ensemble: Ensemble, gate: Record, square: float, shifted: bool) -> None:
    """Move the noise at once when the latest z² are so far from 1 that the analysis would take too long.

    Large errors, like a shift, also open an inquiry into whether the function has jumped.
    """
    control.unrest += 0.1 * (min(square, LARGEST_SQUARE) - control.unrest)
    if control.unrest < 1.5:
        control.calm = control.rows
    factor = 2.0 if control.unrest > 3.5 else 0.7 if control.unrest < 0.1 else 1.0
    if in_trouble(gate) and gate.surprised:
        factor = max(2.0, square / 16)
    eta, limit = ensemble.eta[NOISE_ROW], ensemble.limits[NOISE_ROW]
    if factor != 1:
        control.unrest = max(control.unrest / factor, min(control.unrest, 1.6))
        if limit.walk > 0:
            for i in range(len(eta)):
                eta[i] = min(max(eta[i] + math.log(factor), limit.low), limit.high)
    if (factor > 1 or shifted) and control.onset < 0:
        control.onset = min(max(control.calm + 1, control.rows - 8), control.rows)
        control.appointment = min(control.appointment, control.onset + FIRST_INQUIRY)


@inner(borrowing=True)
def score(control: Record, ensemble: Ensemble, h: Array, error: float, std: float) -> None:
    """Score the members, whose predictions lie `h` from their mean, and steer the band to 95% coverage."""
    control.scored = _FADING * control.scored + 1
    for i in range(len(h)):
        ensemble.squared_errors[i] = _FADING * ensemble.squared_errors[i] + (error - h[i]) ** 2
    noise = ensemble.limits[NOISE_ROW]
    if noise.low < noise.high and noise.walk > 0 and control.stored > 100:
        control.stretch = min(max(control.stretch * (1.019 if abs(error) > 1.96 * std else 0.999), 0.8), 2.0)


@inner(borrowing=True)
def due(control: Record, ensemble: Ensemble, novelty: float) -> int:
    """Return the events that a learned row brings about."""
    eta, events = ensemble.eta, APPOINTMENT * (control.rows >= control.appointment)
    for p in range(len(eta)):
        offset = abs(mean_of(eta[p]))
        if p < len(eta) - 2:
            events |= STRAYED * (offset > _STRAY)
        elif offset > 1:
            control.wanted = min(control.wanted, control.rows)
    events |= SURPRISED * (control.rows >= max(control.wanted, control.rest) and control.onset < 0)
    control.novel_rows += novelty > control.novelty
    return events | NOVEL * (control.novel_rows >= control.patience)
