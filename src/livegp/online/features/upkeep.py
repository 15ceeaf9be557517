"""Change a history between rows: make room in it, give it other responses, and read it."""

from collections.abc import Sequence

import numpy as np

from livegp.core.arrays import Array
from livegp.online.features import constants as tuned
from livegp.online.features.calendar import phases
from livegp.online.features.history import RESPONSE, History
from livegp.online.features.responses import Response, response_at, through_lag

_PER_ROW = ("times", "entries", "inputs", "lagged")


def rows_of(history: History) -> tuple[Array, Array]:
    """Return the times and inputs of the rows so far, as views."""
    count = int(history.cursor["count"][0])
    return history.times[:count], history.inputs[:count]


def responses_of(history: History) -> list[Response]:
    """Return the responses in use."""
    return [Response(*fields) for fields in history.responses.tolist()]


def covers(history: History, numbers: Array, t: Array) -> Array:
    """Return which labels, by number and time, lie within the history. Those from before a clock restarted do not."""
    times = rows_of(history)[0]
    if not len(times):
        return np.zeros(len(t), bool)
    return (numbers >= history.entries["labels"][0]) & (t >= times[0]) & (t <= times[-1])


def with_room(history: History, oldest: float) -> History:
    """Return a full history with room for more rows. It keeps what a label at time `oldest` needs, if that fits."""
    times, room = history.times, len(history.times)
    dropped = max(int(np.searchsorted(times, oldest)) - tuned.REACH, 0)
    if 8 * dropped < room and 2 * history.inputs.size <= tuned.MOST_VALUES:
        room *= 2
    else:
        dropped = max(dropped, room // 8)
    arrays = {}
    for name in _PER_ROW:
        old = getattr(history, name)
        arrays[name] = np.zeros((room, *old.shape[1:]), old.dtype)
        arrays[name][: len(old) - dropped] = old[dropped:]
    history.cursor["count"] -= dropped
    return history._replace(**arrays)


def with_inputs(history: History, count: int) -> History:
    """Return the history with `count` inputs, of which the new ones were zero so far."""
    more = count - history.inputs.shape[1]
    runs = np.append(history.runs, np.zeros(more, history.runs.dtype))
    return history._replace(runs=runs, inputs=np.pad(history.inputs, ((0, 0), (0, more))))


def with_responses(history: History, responses: Sequence[Response]) -> History:
    """Return the history with these responses, computed over all of its rows. It then needs a new bridge."""
    (times, X), lagged = rows_of(history), np.zeros((len(history.times), len(responses)))
    for k, response in enumerate(responses):
        lagged[: len(times), k] = through_lag(times, X[:, response.input, None], response.lag)[:, 0]
    return history._replace(responses=np.array([tuple(r) for r in responses], RESPONSE), lagged=lagged)


def along_path(history: History, X: Array, t: Array) -> Array:
    """Return future rows `X` with the other columns, each row following on from those before it."""
    if not len(history.responses) + len(history.periods):
        return X
    times, past = rows_of(history)
    later = t > times[-1] if len(times) else np.ones(len(t), bool)
    times, inputs = np.append(times, t[later]), np.vstack([past, X[later]])
    responses = [response_at(times, inputs, response, t) for response in responses_of(history)]
    return np.column_stack([X, *responses, phases(history.periods, t)])
