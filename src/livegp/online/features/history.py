"""The inputs' history, as the compiled row loop keeps it.

It gives each row its responses, finds the row that a late label belongs to, and knows what was published for that row.
"""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.jit import inner
from livegp.numerics.pinned import pinnable
from livegp.numerics.simd import dot
from livegp.online.clock import SET_BACK
from livegp.online.features import constants as tuned
from livegp.online.features.condition import RUNS, note_runs
from livegp.online.features.responses import lag_weights, relax, respond, row_at

# What `match` returns in place of a row: this is a row of its own; a label that has none; or one that must wait for it.
NEW, UNMATCHED, EARLY = -1, -2, -3

CURSOR = np.dtype(
    [
        ("count", np.int64),
        ("step", float),
        ("late_run", np.int64),  # late rows in rising order, and the time of the last
        ("late_time", float),
        ("wake", float),  # the time of the first label that waits for its inputs
        ("early", float, 3),  # the time, reading and noise of a label that Python has yet to queue; else NaN
        ("unmatched", np.int64),  # labels that found no row
    ],
    align=True,
)
# The labels that came before a row, whether it brought one, and if not, the estimate given for it, or a `std` of 0.
ENTRY = np.dtype(
    [("labels", np.int64), ("labelled", bool)] + [(name, float) for name in ("mean", "std", "latent_std", "dof")],
    align=True,
)
RESPONSE = np.dtype([("input", np.int64), ("dead_time", float), ("lag", float)], align=True)


@pinnable
class History(NamedTuple):
    """Rows in rising time. Each array has room for more."""

    cursor: Record
    runs: Record
    responses: Record
    periods: Array  # the seasons whose phase is given to the filter
    bridge: Array  # (gaps, responses, columns): by length of gap, the regressions that correct the responses
    center: Array  # of those columns
    gap_variances: Array
    times: Array
    entries: Record
    inputs: Array  # NaN where missing or wild
    lagged: Array  # each response before its dead time


def new_history(inputs: int) -> History:
    """Return a history of no rows."""
    cursor, room = np.zeros(1, CURSOR), tuned.FIRST_ROWS if inputs else 1
    cursor["step"], cursor["wake"], cursor["early"] = 1.0, np.inf, np.nan
    arrays = np.zeros(room), np.zeros(room, ENTRY), np.zeros((room, inputs)), np.zeros((room, 0))
    bridging = np.zeros((tuned.GAPS, 0, 0)), np.zeros(0), np.zeros(tuned.GAPS)
    return History(cursor, np.zeros(inputs, RUNS), np.zeros(0, RESPONSE), np.zeros(0), *bridging, *arrays)


@inner(borrowing=True)
def next_step(step: float, gap: float, row: int) -> float:
    """Return the running median of the intervals after the `gap` before a `row`. The first gap sets it."""
    return gap if row == 1 else min(max(gap, step / tuned.STEP_CHANGE), step * tuned.STEP_CHANGE)


@inner(borrowing=True)
def follows_closely(gap: float, step: float) -> bool:
    """Whether a late row follows the one before as on a clock that was set back."""
    return 0 < gap < tuned.SET_BACK_STEPS * step


@inner(borrowing=True)
def _is_blank(x: Array) -> bool:
    j = 0
    while j < len(x) and math.isnan(x[j]):
        j += 1
    return j == len(x)


@inner(borrowing=True)
def match(history: History, x: Array, t: float) -> int:
    """Return the row that a label at `t` belongs to, or why there is none.

    A label without inputs takes the nearest row. One with inputs takes an unlabelled row that had the same.
    """
    cursor, times = history.cursor[0], history.times
    last, blank = cursor.count - 1, _is_blank(x)
    if last < 0:
        return NEW
    if t - times[last] > tuned.SAME_ROW * cursor.step:  # where rows bring their own labels, this one lost its inputs
        return EARLY if blank and not history.entries[last].labelled else NEW
    row = max(row_at(times, last, t), 0)
    row += row < last and times[row + 1] - t < t - times[row]
    distance = abs(t - times[row]) / cursor.step
    if blank:
        return row if distance <= tuned.MATCH else UNMATCHED
    same = distance <= tuned.SAME_ROW and not history.entries[row].labelled
    for j in range(len(x)):
        same &= not abs(x[j] - history.inputs[row, j]) > 0
    return row if same else NEW


@inner(borrowing=True)
def _bridge(history: History, last: int, t: float, inputs: int, columns: Array, spare: Array) -> float:
    """Correct the responses for the gap from row `last` to `t`, and return the variance that it adds."""
    cursor, latest = history.cursor[0], history.times[last]
    if not (last >= 0 and t - latest > (1 + tuned.SAME_ROW) * cursor.step):
        return 0.0
    position = min(math.log2((t - latest) / cursor.step), tuned.GAPS - 1.0)
    low = min(int(position), tuned.GAPS - 2)
    share, deviations, variances = position - low, spare[: len(history.center)], history.gap_variances
    for j in range(len(deviations)):
        deviations[j] = 0.0 if math.isnan(columns[j]) else columns[j] - history.center[j]
    for k in range(len(history.responses)):
        if t - history.responses[k].dead_time > latest:
            shorter, longer = dot(deviations, history.bridge[low, k]), dot(deviations, history.bridge[low + 1, k])
            columns[inputs + k] += shorter + share * (longer - shorter)
    return variances[low] + share * (variances[low + 1] - variances[low])


@inner(borrowing=True)
def load_row(history: History, last: int, x: Array, t: float, row: int, columns: Array, spare: Array) -> float:
    """Write the filter's `columns` for inputs `x` at `t`: those, filled in from a matched `row`, responses, phases.

    It reads the history up to row `last`, and returns the variance that the gap from there adds.
    An `x` that already holds all the columns passes as it is.
    """
    for j in range(len(x)):
        columns[j] = history.inputs[row, j] if row >= 0 and math.isnan(x[j]) else x[j]
    if len(x) == len(columns):
        return 0.0
    for k in range(len(history.periods)):
        own, period = len(x) + len(history.responses) + 2 * k, history.periods[k]
        angle = 2 * math.pi * (t % period / period)
        columns[own], columns[own + 1] = math.cos(angle), math.sin(angle)
    times, inputs = history.times, history.inputs
    for k in range(len(history.responses)):
        j, dead_time, lag = history.responses[k].input, history.responses[k].dead_time, history.responses[k].lag
        columns[len(x) + k] = respond(times, inputs, history.lagged, last, j, k, dead_time, lag, columns[j], t)
    return _bridge(history, last, t, len(x), columns, spare) if len(history.responses) else 0.0


@inner(borrowing=True)
def has_gaps_ahead(history: History) -> bool:
    """Whether there are responses, and rows come with their labels: a far prediction then lacks the rows between."""
    return len(history.responses) > 0 and history.entries[history.cursor[0].count - 1].labelled


@inner(borrowing=True)
def _takes_the_lead(history: History, t: float) -> bool:
    """Whether a row at `t` is the latest. A run of late ones makes it so, and drops the rows that they undo."""
    cursor, last = history.cursor[0], history.cursor[0].count - 1
    if last < 0 or t > history.times[last]:
        cursor.late_run = 0
        return True
    follows = follows_closely(t - cursor.late_time, cursor.step)
    cursor.late_run, cursor.late_time = cursor.late_run + 1 if follows else 1, t
    if cursor.late_run < SET_BACK:
        return False
    before = row_at(history.times, last, t - tuned.SAME_ROW * cursor.step)
    cursor.count, cursor.late_run = before + 1 if last - before <= SET_BACK else 0, 0  # a few strays, or a new clock
    return True


@inner(borrowing=True)
def record(history: History, x: Array, unknown: Array, t: float, labels: int) -> int:
    """Add inputs `x`, less those that are `unknown`, after so many `labels`. Return their row, or -1."""
    if _is_blank(x) or not _takes_the_lead(history, t):
        return -1
    cursor, inputs, lagged = history.cursor[0], history.inputs, history.lagged
    row = cursor.count
    gap = t - history.times[max(row - 1, 0)]
    note_runs(history.runs, x)
    for j in range(len(x)):
        inputs[row, j] = np.nan if unknown[j] else x[j]
    for k in range(len(history.responses)):
        j, weights = history.responses[k].input, lag_weights(gap, history.responses[k].lag)
        lagged[row, k] = relax(lagged[row - 1, k], inputs[row - 1, j], inputs[row, j], weights) if row else inputs[0, j]
    if row:
        cursor.step = next_step(cursor.step, gap, row)
    history.times[row], history.entries[row].labels, cursor.count = t, labels, row + 1
    return row


@inner(borrowing=True)
def needs_upkeep(history: History) -> bool:
    """Whether Python must make room, queue a label, or release one, before the next row."""
    cursor = history.cursor[0]
    awaited = cursor.count > 0 and cursor.wake - history.times[cursor.count - 1] <= tuned.SAME_ROW * cursor.step
    return awaited or cursor.count == len(history.times) or not math.isnan(cursor.early[0])
