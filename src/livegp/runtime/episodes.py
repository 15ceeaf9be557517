"""A run's events as notices for its sinks: those that its models find, and keys that fall silent on a live feed."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.connectors.protocols import Notice
from livegp.online.events import constants as tuned
from livegp.online.events.record import ABSENT, Event, Update, silence
from livegp.runtime.batch import Batch

LEAST_SILENCE = 5.0  # seconds: a network or a busy machine can hold rows up for less
_LOOK_SECONDS = 0.5  # between looks at all keys
_BACKLOG = 0.02  # seconds: rows that arrive as closely as this say nothing of their feed's pace
_FEWEST_PAUSES, _LATEST_ROWS = 8, 64  # that give a pace, and the most of a batch that are measured


def by_row(updates: Iterable[Update], rows: int) -> np.ndarray:
    """Return a field that holds each row's updates, or None."""
    column = np.empty(rows, object)
    for update in updates:
        column[update.row] = [*(column[update.row] or ()), update]
    return column


@dataclass
class Pauses:
    """The seconds between a key's rows. As in a model, a pause is usual once there have been two as long."""

    count: int = 0
    mean: float = 0.0
    longest: float = 0.0
    longest_once: float = 0.0

    def usual(self) -> float:
        """The pause beyond which the key is silent."""
        return max(LEAST_SILENCE, tuned.SILENT_STEPS * self.mean, tuned.DURATION_MARGIN * self.longest)

    def add(self, pause: float) -> None:
        """Record a pause that is over."""
        self.count += 1
        counted = pause if self.count <= _FEWEST_PAUSES else min(pause, self.usual())
        kept = 1 - 1 / max(self.count, tuned.FADE_ROWS)
        self.mean += (counted - self.mean) / min(self.count, tuned.SLOW_ROWS)
        self.longest = max(kept * self.longest, counted, min(pause, self.longest_once))
        self.longest_once = max(kept * self.longest_once, pause)


@dataclass
class Feed:
    """What is known of one key's live rows.

    Attributes
    ----------
    latest
        The latest row's own time, or its number.
    arrivals, stamps
        The pauses by the wall clock, and by the rows' dates. A silence must be long by both.
    silence
        One that the wall clock told of, and that lasts.
    has_no_reading
        Whether the model has announced a silence that lasts, as it does when rows come without a reading.
    """

    latest: Any = None
    arrivals: Pauses = field(default_factory=Pauses)
    stamps: Pauses = field(default_factory=Pauses)
    silence: Event | None = None
    has_no_reading: bool = False

    def is_overdue(self, waited: float) -> bool:
        """Whether a silence begins, so many seconds after the latest row arrived."""
        if waited <= LEAST_SILENCE or self.silence or self.has_no_reading:
            return False
        is_known = max(self.arrivals.count, self.stamps.count) >= _FEWEST_PAUSES
        return is_known and waited > max(self.arrivals.usual(), self.stamps.usual())

    def add(self, times: np.ndarray, waited: float) -> None:
        """Record rows that have arrived."""
        if waited > _BACKLOG:
            self.arrivals.add(waited)
        if len(times) > _LATEST_ROWS:  # the rows that are passed over are no pause
            self.latest = None
        for moment in times[-_LATEST_ROWS:].tolist():
            if times.dtype.kind == "M" and self.latest and moment > self.latest:
                self.stamps.add((moment - self.latest).total_seconds())
            self.latest = moment


class Episodes:
    """Turns a run's results into notices, and times its live rows.

    A model learns of a silence only from the next row. Here the wall clock tells of it while it lasts, and changes no
    model. The `feeds` are saved with the run, so that neither a restart nor the model announces one again.
    """

    def __init__(self, feeds: dict[str | None, Feed]) -> None:
        self._feeds, self._arrived, self._began = feeds, dict[str | None, float](), 0.0
        self._looked = 0.0

    def notices(self, batch: Batch, updates: np.ndarray, rows_of: Callable[[Any], int], is_live: bool) -> list[Notice]:
        """Return what rows tell that have just been learned, with these `updates` by row. `rows_of` counts a key's."""
        found, ended, now = [], [], time.monotonic()
        for row in np.flatnonzero(updates).tolist():
            key = batch.keys[row] if batch.keys else None
            for _, family, event, is_new in updates[row]:
                if family == ABSENT and (feed := self._feeds.get(key)):
                    is_new, feed.silence, feed.has_no_reading = is_new and not feed.silence, None, event.end is None
                found.append(Notice(key, family, event, is_new))
        for key, rows in batch.groups().items() if is_live or self._feeds else ():
            feed, count = self._feeds.setdefault(key, Feed()), rows_of(key)
            times = np.arange(count - len(rows), count, dtype=float) if batch.t is None else batch.t[rows]
            waited = now - self._arrived.get(key, now)
            if told := feed.silence:  # the rows were only held up, or have no times that show the gap
                event = silence(told.start, max(times[0].item(), told.start), max(round(waited, 1), told.size), True)
                ended.append(Notice(key, ABSENT, event, False))
            feed.silence, self._arrived[key] = None, now
            feed.add(times, waited * is_live)
        return ended + found

    def overdue(self) -> list[Notice]:
        """Return the silences that have begun. A key of an earlier run is awaited from the start of this one."""
        now, found, looked = time.monotonic(), [], self._looked
        if now < looked + _LOOK_SECONDS:
            return []
        self._looked, self._began = now, self._began or now
        if now > looked + LEAST_SILENCE / 2:  # the run itself was busy, and rows may be waiting
            return []
        for key, feed in self._feeds.items():
            if feed.is_overdue(waited := now - self._arrived.get(key, self._began)):
                feed.silence = silence(feed.latest, None, round(waited, 1), True)
                found.append(Notice(key, ABSENT, feed.silence, True))
        return found
