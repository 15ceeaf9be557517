"""One key's model, with the rows that await their labels and the paths of its hyperparameters."""

import warnings
from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar

import numpy as np

from livegp.connectors.protocols import Fields
from livegp.core.arrays import Array
from livegp.online.features.constants import MATCH
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.episodes import by_row
from livegp.storage import Saveable

_MOST_WAITING = 50_000  # a month of rows by the minute, which is longer than any laboratory takes
_PACE_ROWS = 64  # that give the usual interval
_SNAPSHOT_ROWS = 8, 256  # between the first ones: alone, and in a fleet, where so many short calls would add up
_MOST_SNAPSHOTS = 400  # a point for every few pixels of a chart


def joined(parts: Sequence[Fields], positions: Sequence[np.ndarray] = ()) -> Fields:
    """Join the fields of several parts: one after another, or with each part's rows at its `positions`."""
    if len(parts) == 1:
        return parts[0]
    order = np.concatenate(positions).argsort() if positions else slice(None)
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


class Sensor(Saveable):
    """Feeds one model, and names what it answers.

    Attributes
    ----------
    rows
        How many rows it has been given.
    latest
        The time of its latest row other than a lab result, as in `Batch.float_times`; infinite if that is not known.
    snapshots
        Times (as in `Batch.float_times`, or else row numbers), each with the hyperparameters at that point.
    is_adopted
        Whether the model was made elsewhere, so that its inputs may be in another order.
    inputs
        The positions of its inputs among the run's, where keys have different ones.
    """

    # New ones go last, for old files.
    COLUMNS: ClassVar = ("y", "mean", "std", "low", "high", "z", "alarm", "event", "bad_inputs")
    JSON_ONLY: ClassVar = ("shift",)

    def __init__(self, model: Any, is_adopted: bool = False) -> None:
        self.model = model
        self.is_adopted = is_adopted
        self.rows = 0
        self.latest = np.inf if is_adopted else -np.inf
        self.inputs: list[int] | None = None
        self.snapshots: list[tuple[float, dict[str, Any]]] = []
        self._waiting: OrderedDict[float, bytes] = OrderedDict()

    def __getstate__(self) -> dict[str, Any]:
        waiting = np.array(list(self._waiting), float), np.frombuffer(b"".join(self._waiting.values()))
        return {**self.__dict__, "_waiting": waiting}

    def _restore(self, state: dict[str, Any]) -> None:
        times, inputs = state["_waiting"]
        rows = inputs.reshape(len(times), -1) if len(times) else []
        self.__dict__.update(state, _waiting=OrderedDict(zip(times.tolist(), map(bytes, rows), strict=True)))

    @classmethod
    def result_names(cls, columns: Columns) -> list[str]:
        """The columns of a table of results."""
        return list(cls.COLUMNS)

    def rehearse(self, columns: Columns) -> None:
        """Predict one made-up row, which raises if the model is unfit for `columns`."""
        when = datetime(2000, 1, 1) if columns.is_dated else 0.0
        inputs = {name: ["" if name in columns.texts else 0.0] for name in self.input_names(columns)}
        self.model.predict_many(inputs or np.empty((1, 0)), when if columns.has_time else None)

    def learn(self, batch: Batch, columns: Columns, keeps_paths: bool) -> Fields:
        """Predict and then learn this key's rows."""
        from livegp.online.features.condition import NO_INPUTS, in_words  # which would bring Numba into --help

        X, y, t = batch.X, batch.y, batch.t
        if columns.is_per_key and not self.rows:
            self.inputs = np.flatnonzero(~np.isnan(X[0])).tolist()
        X, names = X if self.inputs is None else X[:, self.inputs], self.input_names(columns)
        is_lost, times, is_row = np.zeros(len(y), bool), batch.float_times(), ~batch.is_label()
        if t is not None:
            reached = np.append(self.latest, times[is_row])[is_row.cumsum()]
            self.latest = float(reached[-1])
            if names:
                X, is_lost = self._with_late_inputs(X, y, times, (times < reached) & np.isfinite(reached))
        y = np.where(is_lost, np.nan, y)
        parts, start = [], 0
        while start < len(y):
            # Snapshots thin out as rows add up: 32 for each doubling.
            interval = max(_SNAPSHOT_ROWS[bool(columns.key)], 1 << max(0, self.rows.bit_length() - 6))
            end = min(len(y), start + interval - self.rows % interval) if keeps_paths else len(y)
            part = slice(start, end)
            inputs = columns.named(names, X[part]) if self.is_adopted or columns.texts or not self.rows else X[part]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A label was not learned")  # the run reports each
                prediction = self.model.learn_many(inputs if names else None, y[part], None if t is None else t[part])
            low, high = prediction.interval()
            named = ("mean", "std", "z", "alarm", "event", "shift", "dof", "learned", "held", "bad_inputs")
            parts.append(
                {"unmatched": prediction.bad_inputs == in_words(NO_INPUTS, ()), "low": low, "high": high}
                | {name: np.full(end - start, getattr(prediction, name)) for name in named}  # a shape may have one dof
            )
            parts[-1]["updates"] = by_row(self.model.event_updates(), end - start)
            self.rows, start = self.rows + end - start, end
            if keeps_paths and self.rows % interval == 0:
                time = self.rows if t is None else t[end - 1].astype(float)
                self.snapshots.append((float(time), self.current_hyperparameters()))
                if len(self.snapshots) > _MOST_SNAPSHOTS:
                    del self.snapshots[1 : _MOST_SNAPSHOTS // 2 : 2]
        fields = joined(parts)
        return fields | {"y": batch.y, "unmatched": fields["unmatched"] | is_lost}

    def predict(self, batch: Batch, columns: Columns) -> Fields:
        """Predict each row as if it were the next."""
        X = batch.X if self.inputs is None else batch.X[:, self.inputs]
        prediction = self.model.predict_many(columns.named(self.input_names(columns), X) or None, batch.t)
        low, high = prediction.interval()
        return {"mean": prediction.mean, "std": prediction.std, "low": low, "high": high}

    @staticmethod
    def unanswered(y: Array, columns: Columns) -> Fields:
        """The fields of rows that no model took."""
        blanks = dict.fromkeys(("mean", "std", "low", "high", "z", "dof"), np.full(len(y), np.nan))
        blanks |= {"updates": by_row((), len(y)), "bad_inputs": np.full(len(y), "", object)}
        return (
            {"y": y}
            | blanks
            | dict.fromkeys(("alarm", "event", "shift", "learned", "held", "unmatched"), np.zeros(len(y), bool))
        )

    def lasting(self) -> list[list[str]]:
        """The kind and sentence of each episode that is not over."""
        return [[event.kind, event.sentence] for event in self.model.events() if event.end is None]

    def note(self) -> list[Any]:
        """What is known of it without loading it: `rows`, the readings scored, RMSE, CRPS, coverage, and `lasting`."""
        scores = self.model.scores()
        return [self.rows, scores.rows, scores.rmse, scores.crps, scores.coverage, self.lasting()]

    def input_names(self, columns: Columns) -> list[str]:
        """The names of this key's inputs."""
        return columns.inputs if self.inputs is None else [columns.inputs[position] for position in self.inputs]

    def current_hyperparameters(self) -> dict[str, Any]:
        """The model's numeric hyperparameters, as plain floats and lists."""
        arrays = {name: np.asarray(value) for name, value in self.model.hyperparameters.items()}
        return {name: array.tolist() for name, array in arrays.items() if array.dtype.kind in "fiu"}

    def _with_late_inputs(self, X: Array, y: Array, times: Array, is_late: np.ndarray) -> tuple[Array, np.ndarray]:
        """Lend the inputs of rows without a target to late labels. Return them, and which labels found none.

        A model with `delays` keeps a history of its own, and needs only the rows that an earlier release left here.
        """
        is_own, is_lost = hasattr(self.model, "delays"), np.zeros(len(y), bool)
        gaps = np.column_stack([np.isnan(y) & (not is_own), np.isnan(X).any(axis=1)])
        rows = np.flatnonzero(gaps.any(axis=1) & (bool(self._waiting) or not is_own))
        X, waiting = X.copy(), self._waiting
        for row, time, (waits, lacks) in zip(rows.tolist(), times[rows].tolist(), gaps[rows].tolist(), strict=True):
            source = time
            if lacks and time not in waiting and not (is_own or waits) and np.isnan(X[row]).all():
                if len(known := np.fromiter(waiting, float)) > 1:
                    source = float(known[np.abs(known - time).argmin()])
                    is_lost[row] = abs(source - time) > MATCH * np.median(np.abs(np.diff(known[-_PACE_ROWS:])))
                else:  # with no usual interval, no row counts as near
                    is_lost[row] = is_late[row]
            if lacks and source in waiting and not is_lost[row]:
                X[row] = np.where(np.isnan(X[row]), np.frombuffer(waiting[source]), X[row])
            if waits:
                waiting[time] = X[row].tobytes()
                if len(waiting) > _MOST_WAITING:
                    waiting.popitem(last=False)
        return X, is_lost
