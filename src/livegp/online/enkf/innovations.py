"""What the loop reads from the innovations: the noise's size, the band's coverage, and which events are due."""

import math

from livegp.core.arrays import Array, Record
from livegp.kernels.profiles import decay
from livegp.numerics.jit import inner
from livegp.online.buffer import ERROR, HELD, Y
from livegp.online.enkf import constants
from livegp.online.enkf.draws import mean_of
from livegp.online.enkf.state import NOISE_ROW, Ensemble, FilterState
from livegp.online.faults.constants import WITNESSES
from livegp.online.faults.hindsight import witnesses
from livegp.online.faults.readings import in_trouble
from livegp.online.scores import UNSCORED

# Events. After the first two, the row is remembered but not yet analysed.
EXPIRED, SHIFTED, SCHEDULED, SURPRISED, STRAYED, NOVEL, JUMPED = (1 << bit for bit in range(7))


@inner(borrowing=True)
def adapt_noise(control: Record, ensemble: Ensemble, detector: Record, square: float, shifted: bool) -> None:
    """Move the noise at once when the latest z² are so far from 1 that the analysis would take too long.

    Large errors, like a shift, also schedule a test of whether the function has jumped.
    """
    nis = control.mean_nis + constants.NIS_RATE * (min(square, constants.LARGEST_NIS) - control.mean_nis)
    if nis < constants.NIS_ORDINARY:
        control.last_ordinary = control.rows
    factor = constants.NOISE_DOWN if nis < constants.NIS_LOW else constants.NOISE_UP ** (nis > constants.NIS_HIGH)
    if in_trouble(detector) and detector.surprised:
        factor = max(constants.NOISE_UP, square / constants.TROUBLE_NIS)
    control.mean_nis = max(nis / factor, min(nis, constants.NIS_ORDINARY + constants.NIS_RATE))
    eta, limit = ensemble.eta[NOISE_ROW], ensemble.limits[NOISE_ROW]
    if factor != 1 and limit.walk > 0:
        for i in range(len(eta)):
            eta[i] = min(max(eta[i] + math.log(factor), limit.low), limit.high)
    if (factor > 1 or shifted) and control.onset < 0:
        control.onset = min(max(control.last_ordinary + 1, control.rows - constants.ONSET_ROWS), control.rows)
        control.next_stop = min(control.next_stop, control.onset + constants.JUMP_TESTS[0])


@inner
def believe(state: FilterState, row: Array, latent: float, total: float) -> bool:
    """Whether to learn a row that the judge would hold back, predicted with these two variances.

    If the model is wrong in one region, every visit there is a lone surprise, and nothing else would ever correct it.
    """
    control, detector, error = state.controls[0], state.detector[0], row[ERROR]
    # Where the function is less sure than the sensor, and the error is on the function's scale, suspect the model.
    scale = math.sqrt(detector.variance) + abs(row[Y] - error - detector.center)
    unsure = latent > total / 2 and abs(error) < constants.SPREADS * scale
    unfamiliar = math.log(total / constants.UNFAMILIAR) > control.mean_log_variance  # few rows, so few spikes
    if (unsure and unfamiliar) or witnesses(state.memory.T, row, state.basis.metric) >= WITNESSES - unsure:
        control.refit_wanted = min(control.refit_wanted, control.rows)
    elif not (unsure and error * error < constants.PLAUSIBLE**2 * total):
        row[HELD], control.held = 1.0, control.held + 1
        for j in range(len(row)):
            state.memory[j, control.held % constants.HELD_ROWS - constants.HELD_ROWS] = row[j]
    return not row[HELD]


@inner(borrowing=True)
def score(control: Record, ensemble: Ensemble, h: Array, error: float, std: float, variance: float, own: tuple) -> None:
    """Score the members, whose predictions lie `h` from their mean, and steer the band to 95% coverage.

    `own` is the variance that an average member leaves unexplained, and the function's share of it.
    """
    kept, rate = 1 - 1 / constants.SCORE_ROWS, 1 / min(control.stored + 1, constants.BAND_ROWS)
    control.scored = kept * control.scored + (control.rows >= UNSCORED)
    control.mean_log_variance += rate * (math.log(variance) - control.mean_log_variance)
    amplitudes, noises, squares, logs = ensemble.eta[-2], ensemble.eta[-1], ensemble.scores[0], ensemble.scores[1]
    (unexplained, share), counted = own, 1.0 * (control.rows >= UNSCORED)
    usual, constant = share * mean_of(amplitudes) + (1 - share) * mean_of(noises), math.log(2 * math.pi * unexplained)
    for i in range(len(h)):
        square, offset = counted * (error - h[i]) ** 2, share * amplitudes[i] + (1 - share) * noises[i] - usual
        squares[i] = kept * squares[i] + square
        logs[i] = kept * logs[i] - 0.5 * (counted * (constant + offset) + square / unexplained * decay(offset))
    noise = ensemble.limits[NOISE_ROW]
    if noise.low < noise.high and noise.walk > 0 and control.stored > constants.BAND_ROWS:
        step = constants.BAND_UP if abs(error) > 1.96 * std else constants.BAND_DOWN
        control.band_inflation = min(max(control.band_inflation * step, constants.BAND_LOW), constants.BAND_HIGH)


@inner(borrowing=True)
def due(control: Record, ensemble: Ensemble, novelty: float) -> int:
    """Return the events that a learned row brings about."""
    eta, events = ensemble.eta, SCHEDULED * (control.rows >= control.next_stop)
    for p in range(len(eta)):
        offset = abs(mean_of(eta[p]))
        if p < len(eta) - 2:
            events |= STRAYED * (offset > max(constants.STRAY, ensemble.limits[p].widest))
        elif offset > constants.STRAY_VARIANCE:
            control.refit_wanted = min(control.refit_wanted, control.rows)
    events |= SURPRISED * (control.rows >= max(control.refit_wanted, control.refit_allowed) and control.onset < 0)
    control.novel_rows += novelty > control.novelty
    return events | NOVEL * (control.novel_rows >= control.patience)
