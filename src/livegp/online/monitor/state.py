"""A monitor's changing state, and how checked rows move it.

Every step replaces fields and never writes into their arrays. A call therefore works on a shallow copy, and the
monitor adopts that copy in one assignment or not at all.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.online.clock import Clock
from livegp.online.events.record import RECENT_EVENTS, Event
from livegp.online.features.columns import Inputs
from livegp.online.monitor.charts import NOISE, SENSOR, STUCK
from livegp.online.monitor.episodes import UNSEEN, Episode, kind_of
from livegp.online.monitor.learning import Normal, learn_normal
from livegp.online.monitor.loop import CELL, ROW, judge
from livegp.online.monitor.reference import Reference

MOST_SENSORS = 1000
_PAUSE = 5.0  # usual intervals; after a longer gap the earlier rows say little about this one
_SLICE = 2**16  # readings judged between chances for Ctrl-C
_BAND = 1.959964  # deviations that hold 95%


class Sensors(Inputs):
    """The columns that a monitor watches."""

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MOST_SENSORS:
            raise ValueError(
                f"A monitor takes from 1 to {MOST_SENSORS:,} sensors, got {self.count:,}. "
                "Give each machine its own monitor, and a row for each time with a column for each sensor."
            )


@dataclass
class State:
    """All that a monitor holds once it has seen a row.

    Attributes
    ----------
    normal
        None until the reference is complete, as are `charts` and `features`.
    interval
        The usual time between the reference's rows.
    previous
        The time of the latest row judged, or NaN if the next row may not follow on from it.
    judged, alarms, episodes
        Counts since the reference ended.
    readings, covered
        The readings in rows without an alarm, and those of them within their 95% band.
    """

    sensors: Sensors
    clock: Clock
    reference: Reference
    normal: Normal | None = None
    charts: Any = None
    features: Any = None
    interval: float = 1.0
    previous: float = np.nan
    episode: Episode | None = None
    events: tuple[Event, ...] = field(default=())
    judged: int = 0
    alarms: int = 0
    episodes: int = 0
    readings: int = 0
    covered: int = 0

    @property
    def names(self) -> tuple[Any, ...]:
        """The sensors' names, or else their positions."""
        return self.sensors.names or tuple(range(self.sensors.count))

    def draft(self) -> "State":
        """Return a copy that can move on without changing this state."""
        other = object.__new__(State)
        other.__dict__.update(self.__dict__, clock=replace(self.clock, gaps=list(self.clock.gaps)))
        other.episode = self.episode and copy(self.episode)
        return other

    def learn(self) -> None:
        """Learn what is normal from the reference, and start the charts afresh."""
        self.normal, self.features = learn_normal(*self.reference.table())
        self.charts, self.previous = np.zeros(self.sensors.count, SENSOR), np.nan
        self.charts["reading"] = np.nan

    def judge(self, X: Array, times: Array, cells: Array, rows: Array) -> None:
        """Fill a `CELL` for each reading and a `ROW` for each row."""
        assert self.normal is not None
        self.charts, self.features = self.charts.copy(), self.features.copy()
        pauses = ~(np.abs(times - np.concatenate([[self.previous], times[:-1]])) <= _PAUSE * self.interval)
        size = _SLICE // X.shape[1]
        for start in range(0, len(X), size):
            part = slice(start, start + size)
            judge(*self.normal, self.charts, self.features, X[part], pauses[part], cells[part], rows[part])
        if self.episode or rows["out"].any():
            self._follow_episodes(X, times, cells, rows, self.normal.relations["inputs"] == 0)
        z = np.abs(cells["z"][rows["kind"] == 0])
        self.readings += int(np.count_nonzero(z == z))
        self.covered += int(np.count_nonzero(z < _BAND))
        self.previous, self.judged = float(times[-1]), self.judged + len(X)

    def _follow_episodes(self, X: Array, times: Array, cells: Array, rows: Array, alone: Array) -> None:
        began = 0
        for i, (out, time) in enumerate(zip(rows["out"].tolist(), times.tolist(), strict=True)):
            if out:
                if self.episode is None:
                    self.episode, self.episodes, began = Episode.at(time, X.shape[1]), self.episodes + 1, i
                    rows["event"][i] = True
                self.episode.add(time, X[i], cells[i], float(rows["score"][i]), kind_of(rows[i], alone))
            elif self.episode:
                self.episode.quiet += 1
            if self.episode and self.episode.stands():
                rows["kind"][i], self.alarms = self.episode.kind, self.alarms + 1
            elif self.episode and self.episode.is_over():
                self._close(self.episode)
        if self.episode:
            self.episode.keep(X[began:], cells["mean"][began:])

    def _close(self, episode: Episode) -> None:
        self.events = (*self.events, episode.event(self.names, self.clock, ended=True))[-RECENT_EVENTS:]
        self.episode = None

    def accept(self, episode: Episode) -> None:
        """Add an episode's latest rows to the reference, end it, and learn again."""
        recalibrated = self.charts["suspect"] & ~np.isin(self.charts["cause"], (NOISE, STUCK))
        X, expected = episode.recent.transpose(1, 0, 2)
        self.reference = self.reference.accepting(X, expected, recalibrated & (episode.kind != UNSEEN))
        self._close(episode)
        self.learn()


def blank_results(rows: int, sensors: int) -> tuple[Array, Array]:
    """Return the cells and rows that `State.judge` fills."""
    return np.zeros((rows, sensors), CELL), np.zeros(rows, ROW)
