"""What workers do in a replay. No task changes its arguments, so any can be run again after a worker's death.

Each part is dealt into buckets of keys, each bucket's models learn their rows in order, and the results go back to
their parts.
"""

import pickle
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from livegp.cluster.parts import Part
from livegp.core.arrays import Array
from livegp.core.prediction import RESULT, Prediction
from livegp.runtime.batch import Batch
from livegp.runtime.results import Results, result_columns
from livegp.tables.rows import Rejection


class Piece(NamedTuple):
    """One bucket's rows of one part, key by key, with their `positions` in the part."""

    counts: dict[str, int]
    positions: Array
    X: Array
    y: Array
    t: Array | None


class Learned(NamedTuple):
    """A bucket's pickled sensors, the errors of those that failed, and positions and results for each piece."""

    sensors: bytes
    failed: dict[str, str]
    values: list[tuple[Array, Array]]


def census(part: Part) -> tuple[Counter[str], list[Rejection], int]:
    """Return the number of rows of each key, then the rest of the part's account."""
    return Counter(part.batch.keys), part.rejected, part.lines


def outline(part: Part) -> Batch:
    """Return what the ledger needs. Row numbers stand in for the stamps, to show which rows it admits."""
    batch: Any = part.batch
    rows: Any = range(len(batch))
    return Batch(batch.X, batch.y, batch.t, rows, batch.keys)


def admitted(part: Part, rows: Array | None) -> Batch:
    """Return these rows of a part; None is all."""
    return part.batch if rows is None else part.batch.where(np.isin(np.arange(len(part.batch)), rows))


def deal(batch: Batch, buckets: bytes) -> dict[int, Piece]:
    """Split a batch by the pickled dict from keys to `buckets`."""
    bucket_of, dealt = pickle.loads(buckets), dict[int, dict[Any, Array]]()
    for key, rows in batch.groups().items():
        dealt.setdefault(bucket_of[key], {})[key] = rows
    pieces = {}
    for bucket, groups in dealt.items():
        rows, counts = np.concatenate(list(groups.values())), {key: len(own) for key, own in groups.items()}
        pieces[bucket] = Piece(counts, rows, batch.X[rows], batch.y[rows], None if batch.t is None else batch.t[rows])
    return pieces


def learn(pickled: bytes, inputs: list[str], *pieces: Piece) -> Learned:
    """Give each of the `pickled` sensors its rows. One that raises is left out, and its results are NaN."""
    sensors, failed, learned = pickle.loads(pickled), {}, {}
    X, y = np.concatenate([piece.X for piece in pieces]), np.concatenate([piece.y for piece in pieces])
    t = None if pieces[0].t is None else np.concatenate([piece.t for piece in pieces if piece.t is not None])
    runs, start = dict[str, list[Array]](), 0
    for piece in pieces:
        for key, count in piece.counts.items():
            runs.setdefault(key, []).append(np.arange(start, start + count))
            start += count
    values = np.full(len(y), np.array((np.nan,) * 5 + (False,) * 3, RESULT))
    for key, own in runs.items():
        rows = np.concatenate(own)
        try:
            values[rows] = sensors[key].learn(inputs, X[rows], y[rows], None if t is None else t[rows], False)
            learned[key] = sensors[key]
        except Exception as error:
            failed[key] = f"{type(error).__name__}: {error}"
    by_piece = np.split(values, np.cumsum([len(piece.y) for piece in pieces[:-1]], dtype=int))
    return Learned(pickle.dumps(learned), failed, [(p.positions, v) for p, v in zip(pieces, by_piece, strict=True)])


def models_of(learned: Learned) -> tuple[bytes, dict[str, str]]:
    """Return the sensors and the failures."""
    return learned.sensors, learned.failed


def values_of(learned: Learned, piece: int) -> tuple[Array, Array]:
    """Return one piece's positions and results."""
    return learned.values[piece]


def collect(batch: Batch, *pieces: tuple[Array, Array]) -> Array:
    """Return a part's `RESULT` records, in the order of its rows."""
    values = np.empty(len(batch), RESULT)
    for positions, own in pieces:
        values[positions] = own
    return values


def written(batch: Batch, values: Array, results: Results | None) -> tuple[bytes, Batch, Prediction]:
    """Return a part's lines of `results`, then just as much of its learned rows as the tally reads."""
    prediction = Prediction.of(values)
    text = results.encode(result_columns(batch, prediction), prediction.shift) if results else b""
    done = ~np.isnan(prediction.dof)
    batch, prediction = batch.where(done), prediction[done]
    shifts = np.flatnonzero(prediction.shift).tolist()
    labels: Any = [texts and {row: texts[row] for row in shifts} for texts in (batch.stamps, batch.keys)]
    events = Prediction(None, None, None, alarm=prediction.alarm, shift=prediction.shift)
    return text, Batch(batch.X[:0], batch.y, None, *labels), events


def framed(batch: Batch, values: Array, labels: list[str]) -> Any:
    """Return a part's results as a pandas frame, with times in their own type."""
    import pandas as pd

    prediction = Prediction.of(values)
    columns = [*([] if batch.t is None else [batch.t]), batch.keys, *result_columns(batch, prediction)[len(labels) :]]
    return pd.DataFrame(dict(zip(Results(labels).names, columns, strict=True)) | {"shift": prediction.shift})
