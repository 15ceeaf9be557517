"""The sink that readers see: each key's present result, and recent events. Reading it never waits for a model."""

import time
from collections import deque
from collections.abc import Sequence
from itertools import islice, starmap, zip_longest
from typing import Any, NamedTuple

import numpy as np
import orjson

from livegp.connectors.newest import Newest
from livegp.connectors.protocols import Cursor, Notice, Results, Sink
from livegp.runtime.episodes import Feed
from livegp.runtime.state import State
from livegp.tables.writer import plain_rows

_COVERAGE_READINGS = 500  # older readings fade, and so many tell the coverage within 0.01
_LEAST_PATIENCE = 60.0  # seconds; a restart of the source is no cause to restart the run
_MOST_EVENTS = 1000  # weeks of a fleet's
_SEEDED_KEYS = 100  # whose models are asked for the events of earlier runs, which takes loading them


class Entry(NamedTuple):
    """One key's present `result`, its latest known `inputs`, when since 1970 they were `received`, and its counts.

    `covered` and `readings` fade as further ones come.
    """

    key: str | None
    result: dict[str, Any]
    inputs: list[float | None]
    received: float
    rows: int = 0
    alarms: int = 0
    events: int = 0
    covered: float = 0.0
    readings: float = 0.0


class Board(Sink):
    """Any thread may read a copy of its `entries`, by key, or of its `events`, oldest first. The cursor keeps them.

    Attributes
    ----------
    heard
        When the latest row of any key arrived, or else when the run began.
    revision
        A number that changes whenever the report would.
    """

    def __init__(self, state: State, silent_after: float | None = None) -> None:
        self._state, self._silent_after, self._newest, self._feed = state, silent_after, Newest(), Feed()
        self.entries: dict[str | None, Entry] = {}
        self.events, self.heard = deque[dict[str, Any]](maxlen=_MOST_EVENTS), time.time()
        self.revision = time.time_ns() // 1000
        self._lasting: dict[tuple[str | None, int], str] = {}  # the ids of events that are not over

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        if cursor and cursor["results"] == self._state.results:
            entries, events = orjson.loads(cursor["shown"].tobytes())
            self.entries, self.events = {row[0]: Entry(*row) for row in entries}, deque(events, _MOST_EVENTS)
            self._newest.times = dict(zip(self.entries, cursor["times"].tolist(), strict=True))
            self.heard, self._feed, self._lasting = cursor["heard"], cursor["feed"], cursor["lasting"]
        else:  # a run has gone on unserved. What is not over will be announced again when it ends
            sensors = self._state.models.sensors
            found = [(key, event) for key in islice(sensors, _SEEDED_KEYS) for event in sensors[key].model.events()]
            found = sorted((pair for pair in found if pair[1].end is not None), key=lambda pair: pair[1].start)
            self.events += starmap(self._state.shown_event, found)

    def write(self, results: Results) -> None:
        fields, batch, now = results.columns, results.details["batch"], time.time()
        groups, self.revision = batch.groups(), self.revision + 1
        newest = {key: row for key, rows in groups.items() if (row := self._newest.row(results, key, rows)) is not None}
        shown = dict(zip(newest, plain_rows(fields, list(newest.values())), strict=True))
        counted = np.zeros((3, len(batch)))
        counted[0] = fields["alarm"]
        if "mean" in fields:
            counted[1] = (fields["low"] <= fields["y"]) & (fields["y"] <= fields["high"])
            counted[2] = ~np.isnan(fields["y"] + fields["low"])
        for key, rows in groups.items():
            entry = self.entries.get(key) or Entry(key, {}, [], now)
            if key in newest:
                pairs = zip_longest(batch.X[newest[key]].tolist(), entry.inputs)
                inputs = [value if value == value else former for value, former in pairs]
                entry = entry._replace(result=shown[key], inputs=inputs, received=now)
            alarms, covered, readings = counted[:, rows].sum(axis=1).tolist()
            fade = (1 - 1 / _COVERAGE_READINGS) ** readings
            self.entries[key] = entry._replace(
                rows=entry.rows + len(rows),
                alarms=entry.alarms + int(alarms),
                covered=fade * entry.covered + covered,
                readings=fade * entry.readings + readings,
            )
        if newest:
            self._feed.add(np.empty(0) if batch.t is None else batch.t[~batch.is_label()], now - self.heard)
            self.heard = now

    def announce(self, notices: Sequence[Notice]) -> None:
        self.revision += 1
        for key, family, event, is_new in notices:
            shown, identity = self._state.shown_event(key, event), self._lasting.pop((key, family), None)
            places = (place for place, other in enumerate(self.events) if other["id"] == identity)
            if identity and not is_new and (place := next(places, None)) is not None:
                self.events[place] = shown = shown | {"id": identity}
            else:
                self.events.append(shown)
            if event.end is None:
                self._lasting[key, family] = shown["id"]
            if entry := self.entries.get(key):
                self.entries[key] = entry._replace(events=entry.events + is_new)

    def patience(self) -> float:
        """For how many seconds no row may come, by the rule that tells when one key is silent."""
        return self._silent_after or max(_LEAST_PATIENCE, self._feed.arrivals.usual(), self._feed.stamps.usual())

    def commit(self, patience: float, is_last: bool) -> Cursor:
        shown = orjson.dumps([list(map(tuple, self.entries.values())), list(self.events)])  # far quicker as one array
        return {
            "results": self._state.results,
            "shown": np.frombuffer(shown, np.uint8),
            "times": np.array([self._newest.times.get(key, -np.inf) for key in self.entries]),
            "heard": self.heard,
            "feed": self._feed,
            "lasting": self._lasting,
        }
