"""One key's `Monitor`, which takes the place of a `Sensor` in a run that has no target."""

from copy import deepcopy
from datetime import datetime
from typing import Any, ClassVar

import numpy as np

from livegp.connectors.protocols import Fields
from livegp.core.arrays import Array
from livegp.online.events.record import RECENT_EVENTS, SUDDEN, Update
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.episodes import by_row
from livegp.runtime.sensor import joined
from livegp.storage import Saveable
from livegp.tables.names import listing

RANKS = ("first", "second", "third")  # the columns that name the sensors of the largest contributions
_PARTS = ("expected", "low", "high", "contribution", "validated")  # each sensor's columns
_BLOCK = 30 * (RECENT_EVENTS - 2)  # rows: an episode takes over 30, so the monitor still lists all of a block's


def _own_names(columns: Columns) -> list[str]:
    return [f"{name}_{part}" for name in columns.inputs for part in _PARTS]


class Machine(Saveable):
    """Feeds one monitor, and names what it answers.

    Attributes
    ----------
    rows
        How many rows it has been given.
    is_adopted
        Whether the monitor was made elsewhere, so that it may have other sensors than the run.
    refusal
        Why it is not watched, if it joined its fleet too late to have a reference.
    """

    JSON_ONLY: ClassVar = ()

    def __init__(self, model: Any, is_adopted: bool = False) -> None:
        self.model, self.is_adopted, self.rows, self.refusal = model, is_adopted, 0, ""

    @staticmethod
    def spelled(reference: int | datetime) -> int | str:
        """A reference as a state's settings hold it."""
        return reference if isinstance(reference, int) else str(reference)

    @staticmethod
    def result_names(columns: Columns) -> list[str]:
        """The columns of a table of results. A sensor that is taken up later goes last, so old files can go on."""
        return ["score", "alarm", "event", "kind", *RANKS, *(() if columns.is_brief else _own_names(columns))]

    def lasting(self) -> list[list[str]]:
        """The kind and sentence of the episode that is not over, and of any lapse in the watch."""
        present = [[event.kind, event.sentence] for event in self.model.events()[-1:] if event.end is None]
        blind = [["unreliable", s.advice] for s in self.model.health() if s.name == "silent_sensors" and not s.ok]
        return [["unwatched", self.refusal]] if self.refusal else present + blind

    def note(self) -> list[Any]:
        """What is known of it without loading it: `rows` and `lasting`."""
        return [self.rows, self.lasting()]

    def rehearse(self, columns: Columns) -> None:
        """Raise if the monitor is unfit for `columns`."""
        reference, names = self.model.reference, self.model.names
        if isinstance(reference, datetime) and not columns.is_dated:
            raise ValueError("--reference is a date, so the rows need dates. Name their column with --time.")
        if isinstance(reference, datetime) and columns.is_zoned and reference.tzinfo is None:
            raise ValueError(f"The times have a zone, so --reference needs one, as in {reference.isoformat()}+01:00.")
        if self.is_adopted and names and set(names) not in (set(columns.inputs), set(range(len(columns.inputs)))):
            raise ValueError(f"The saved monitor watches {listing(list(map(str, names)))}. Name those with --sensors.")
        type(self.model)().learn_one(dict.fromkeys(columns.inputs))

    def learn(self, batch: Batch, columns: Columns, keeps_paths: bool) -> Fields:
        """Judge this key's rows, or add them to its reference."""
        blocks = np.split(np.arange(len(batch)), range(_BLOCK, len(batch), _BLOCK))
        return joined([self._judge(batch.numbers(rows), columns) for rows in blocks])

    def _judge(self, batch: Batch, columns: Columns) -> Fields:
        from livegp.online.monitor.model import ShortReferenceError

        places = {name: place for place, name in enumerate(columns.inputs)}
        own = [places.get(name, name) for name in self.model.names] or list(range(batch.X.shape[1]))
        X = batch.X[:, own] if self.model.names else dict(zip(columns.inputs, batch.X.T, strict=False))
        fields, self.rows = self.unanswered(batch.y, columns), self.rows + len(batch)
        lasting = [event for event in self.model.events()[-1:] if event.end is None]
        try:
            verdict = None if self.refusal else self.model.learn_many(X, batch.t)
        except ShortReferenceError as error:
            if not columns.key:
                raise
            verdict, self.refusal = None, str(error)  # one newcomer must not stop the watch over the others
        if verdict is None:
            return fields | {"refusal": np.full(len(batch), self.refusal, object)}
        judged, names = verdict.judged, np.array(columns.inputs, object)[own]
        contribution = np.where(judged[:, None], verdict.contribution, np.nan)
        order = np.argsort(-verdict.contribution, axis=1, kind="stable")
        for rank, sensors in zip(RANKS, order.T, strict=False):
            fields[rank] = np.where(judged, names[sensors], "")
        parts = verdict.expected.mean, *verdict.expected.interval(), contribution, verdict.validated
        for part, table in zip(_PARTS, parts, strict=True):
            fields |= zip((f"{name}_{part}" for name in names), table.T.copy(), strict=True)
        fields |= {name: getattr(verdict, name) for name in ("alarm", "event", "kind", "judged")}
        fields["updates"] = by_row(self._updates(lasting, np.flatnonzero(verdict.event).tolist()), len(batch))
        return fields | {"score": np.where(judged, verdict.score, np.nan), "learned": ~judged}

    def predict(self, batch: Batch, columns: Columns) -> Fields:
        """Judge each row as if it were the next, on a copy of the monitor."""
        fields = joined([deepcopy(self).learn(batch.numbers(row), columns, False) for row in np.c_[: len(batch)]])
        return {name: fields[name] for name in self.result_names(columns)}

    def _updates(self, lasting: list[Any], announcing: list[int]) -> list[Update]:
        """The episodes that these rows announced, after the one that was `lasting` if it has ended or changed."""
        rows = [0] * len(lasting) + announcing
        events = self.model.events()[-len(rows) :] if rows else []
        updates = [Update(rows[k], SUDDEN, event, k >= len(lasting)) for k, event in enumerate(events)]
        return [u for u in updates if u.is_new or u.event.end is not None or u.event.kind != lasting[0].kind]

    @staticmethod
    def unanswered(y: Array, columns: Columns) -> Fields:
        """The fields of rows that no monitor took."""
        return (
            dict.fromkeys(("score", *_own_names(columns)), np.full(len(y), np.nan))
            | {"updates": by_row((), len(y))}
            | dict.fromkeys(("kind", *RANKS, "refusal"), np.full(len(y), "", object))
            | dict.fromkeys(("alarm", "event", "judged", "learned"), np.zeros(len(y), bool))
        )
