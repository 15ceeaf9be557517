"""A model's events: the compiled detector's state, and the episodes that it has found."""

from collections import deque
from functools import cache
from itertools import starmap
from math import inf
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.interrupts import Uninterrupted
from livegp.core.prediction import FIELDS
from livegp.likelihoods.base import Likelihood
from livegp.online.events import detector
from livegp.online.events.record import FAMILIES, RECENT_EVENTS, Event, Update
from livegp.online.events.season import set_period
from livegp.online.events.state import NEW_PERIOD, new_watch
from livegp.online.events.wording import described
from livegp.storage import Saveable

_SHIFT, _LEARNED = FIELDS.index("shift"), FIELDS.index("learned")
_DAY = 86_400.0


@cache
def _watch_row() -> Any:
    """The compiled entry itself, as Numba's dispatch would cost more than the work."""
    return detector.watch_row.specialized(new_watch(False), 0.0, 0.0, 0.0, False, False)


class EventLog(Saveable):
    """Watches a model's rows once they have been predicted.

    Attributes
    ----------
    updates
        Those of the latest call of `add_rows`. They are not saved.
    """

    def __init__(self, has_inputs: bool = False, dated: bool = False) -> None:
        self._watch, self._dated = new_watch(has_inputs), dated
        self._ended: deque[tuple[float, Event]] = deque(maxlen=RECENT_EVENTS)  # each with its start
        self._periods: list[tuple[float, float]] = []  # that are to come, each with the time after which it holds
        self.updates: list[Update] = []
        set_period(self._watch[0], _DAY * dated)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"updates": []}

    def expect(self, periods: list[float], after: float) -> None:
        """Take an engine's seasons, strongest first, from the row `after` a time. Dates have the day by default."""
        period = _DAY if self._dated and (not periods or _DAY in periods) else periods[0] if periods else 0.0
        self._periods = [entry for entry in self._periods if entry[0] < after] + [(after, period)]
        self._watch["next_period"] = self._periods[0][0]

    def add_row(self, y: float, t: float, stepped: list[Any], likelihood: Likelihood | None) -> bool:
        """Watch the row whose result is in `stepped`, and return whether it announces an event.

        After an interrupt, a second call finishes the work: the append happens in the same instant as the step.
        """
        if len(stepped) == 1:
            row = stepped[0]
            stepped += starmap(_watch_row(), ((self._watch, y, t, row[0], row[_SHIFT], row[_LEARNED]),))
        if not stepped[1]:
            return False
        with Uninterrupted():
            self._take_changes(0, likelihood)
        return bool(self._watch["announced"][0])

    def add_rows(self, y: Array, t: Array, results: Array, likelihood: Likelihood | None) -> None:
        """Watch rows, and set `event` in their `results`."""
        self.updates, done = [], 0
        while done < len(y):
            done, changed = detector.watch_rows(self._watch, y, t, results, done)
            if changed:
                self.updates += self._take_changes(done - 1, likelihood)

    def _take_changes(self, row: int, likelihood: Likelihood | None) -> list[Update]:
        watch = self._watch[0]
        changed, watch["changed"] = int(watch["changed"]), 0
        if changed & NEW_PERIOD:
            set_period(watch, self._periods.pop(0)[1])
            watch["next_period"] = self._periods[0][0] if self._periods else inf
        events = {k: described(watch, k, self._dated, likelihood) for k in FAMILIES if changed >> k & 1}
        self._ended += [(float(watch["start"][k]), event) for k, event in events.items() if event.end is not None]
        return [Update(row, k, event, bool(watch["announced"] >> k & 1)) for k, event in events.items()]

    def events(self, likelihood: Likelihood | None) -> list[Event]:
        """Return the recent episodes by their start, with those that still last."""
        watch = self._watch[0]
        lasting = np.flatnonzero(watch["is_open"]).tolist()
        present = [(watch["start"][k], described(watch, k, self._dated, likelihood)) for k in lasting]
        latest = [*self._ended, *present][-RECENT_EVENTS:]
        return [event for _, event in sorted(latest, key=lambda entry: entry[0])]
