"""Choose the filter's columns, and carry all that has been learned over to others.

The columns are the inputs, then their responses, then the phases of seasons that depend on an input.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.online.buffer import ERROR, INPUTS, NUMBER, TIME, Y, learned
from livegp.online.faults.inputs import new_ranges, track
from livegp.online.features import constants as tuned
from livegp.online.features.bridging import with_bridge
from livegp.online.features.calendar import depends_on_inputs, phases
from livegp.online.features.history import History
from livegp.online.features.identification import identify
from livegp.online.features.responses import response_at
from livegp.online.features.search import Labels
from livegp.online.features.upkeep import covers, responses_of, rows_of, with_responses
from livegp.online.kalman.engine import Engine, new_draft
from livegp.online.kalman.filter.build import InducingSet, build_filter
from livegp.online.kalman.learning.memory import RING
from livegp.online.kalman.learning.refit import Refit


def searched(history: History, refit: Refit, stop: int, thorough: bool) -> tuple[History, int]:
    """Return the history with the responses and phases that the latest labels support; itself if they are the same.

    Also return how many labels speak of the present dynamics. If those have changed, earlier labels are forgotten.
    Unless the search is `thorough`, it looks for nothing but such a change.
    """
    rows, known = learned(refit.memory.rows(stop, stop - RING)), responses_of(history)
    rows = rows[covers(history, rows[:, NUMBER], rows[:, TIME])][-tuned.MOST_LABELS :]
    rows = rows[np.argsort(rows[:, TIME], kind="stable")]
    if len(rows) < tuned.FEWEST_LABELS or not np.ptp(rows[:, Y]) or not np.ptp(rows[:, TIME]):
        return history, len(rows)
    labels, inputs = Labels(rows[:, TIME], rows[:, Y], rows[:, ERROR]), rows[:, INPUTS:][:, : history.inputs.shape[1]]
    step, cut = float(history.cursor["step"][0]), refit.memory.first > 0
    responses, misfits, changed = identify(*rows_of(history), labels, step, known, cut, thorough)
    telling = misfits or stop - refit.memory.first
    if changed:
        refit.memory.first = int(rows[-misfits:, NUMBER].min())
    elif not thorough:
        return history, telling
    periods = [
        period
        for period in dict.fromkeys([*history.periods.tolist(), *(s.period for s in refit.seasons if not s.doubt)])
        if depends_on_inputs(period, labels.t, inputs, labels.y, period in history.periods)
    ]
    if responses == known and periods == history.periods.tolist():
        return history, telling
    return with_responses(history, responses)._replace(periods=np.array(periods, float)), telling


def _keys(history: History) -> list[Any]:
    """Return what identifies each column: an input's first response is the same one after it has been refined."""
    inputs = history.responses["input"].tolist()
    responses = [(j, inputs[:k].count(j)) for k, j in enumerate(inputs)]
    return [*range(history.inputs.shape[1]), *responses, *((p, wave) for p in history.periods for wave in "cs")]


def _rewritten(rows: Array, history: History, sources: Array) -> Array:
    """Return remembered `rows` with the columns of `history`. `sources` has each one's old position, or -1."""
    table = np.where(sources < 0, np.nan, rows[:, INPUTS + sources])
    inputs, covered = history.inputs.shape[1], covers(history, rows[:, NUMBER], rows[:, TIME])
    table[:, :inputs][:, sources[:inputs] < 0] = 0.0  # a label that had not been seen
    for k, response in enumerate(responses_of(history), inputs):
        table[covered, k] = response_at(*rows_of(history), response, rows[covered, TIME])
    table[:, inputs + len(history.responses) :] = phases(history.periods, rows[:, TIME])
    return np.hstack([rows[:, :INPUTS], table])


@compiled(borrowing=True)
def _track_rows(ranges: Array, X: Array) -> None:
    for row in X:
        track(ranges, row)


def rewired(engine: Engine, refit: Refit, history: History, names: Sequence[Any]) -> Engine:
    """Return the engine on the columns of `history`, whose inputs have `names`. The refit must then be finished."""
    old, new, memory, stop = _keys(engine.history), _keys(history), refit.memory, int(engine.status["rows"][0])
    sources = np.array([old.index(key) if key in old else -1 for key in new])
    ring = np.zeros((RING, INPUTS + len(new)))
    ring[:stop], memory.archive = (_rewritten(rows, history, sources) for rows in (memory.ring[:stop], memory.archive))
    memory.ring, kept = ring, np.count_nonzero(sources[: history.inputs.shape[1]] >= 0)
    if len(history.responses):
        latest = learned(memory.rows(stop, stop - tuned.MOST_LABELS))
        history = with_bridge(history, latest[:, INPUTS:][:, : len(new) - 2 * len(history.periods)], latest[:, Y])
    ranges = new_ranges(len(new))
    ranges[:kept] = engine.ranges[:kept]
    _track_rows(ranges[kept:], np.ascontiguousarray(memory.rows(stop)[:, INPUTS + kept :]))
    refit.rebind(stop, names, sources)
    filter = build_filter(
        refit.learner.terms, refit.scaling, refit.mean, InducingSet.empty(len(new)), refit.recipe.copies
    )
    live, frozen = new_draft(filter), new_draft(filter)
    return engine._replace(history=history, ring=ring, ranges=ranges, filter=filter, live=live, frozen=frozen)
