"""A monitor's changing state, and how checked rows move it.

Every step replaces fields and never writes into their arrays. A call therefore works on a shallow copy, and the
monitor adopts that copy in one assignment or not at all.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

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

T = TypeVar("T")


def _shallow(record: T, **changes: Any) -> T:
    """As `dataclasses.replace`, in a fifth of the time."""
    other = object.__new__(type(record))
    other.__dict__.update(record.__dict__, **changes)
    return other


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
    judged_before, alarms_before
        The counts when a state was last accepted. They say nothing of the reference as it is now.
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
    judged_before: int = 0
    alarms_before: int = 0

    @property
    def names(self) -> tuple[Any, ...]:
        """The sensors' names, or else their positions."""
        return self.sensors.names or tuple(range(self.sensors.count))

    def draft(self) -> "State":
        """Return a copy that can move on without changing this state."""
        clock = _shallow(self.clock, gaps=list(self.clock.gaps))
        return _shallow(self, clock=clock, episode=self.episode and _shallow(self.episode))

    def learn(self) -> None:
        """Learn what is normal from the reference, and start the charts afresh."""
        self.normal, self.features = learn_normal(*self.reference.table())
        self.charts, self.previous = np.zeros(self.sensors.count, SENSOR), np.nan
        self.charts["reading"] = np.nan

    def judge(self, X: Array, times: Array, cells: Array, rows: Array) -> None:
        """Fill a `CELL` for each reading and a `ROW` for each row."""
        assert self.normal is not None
        self.charts = self.charts.view(np.uint8).copy().view(SENSOR)  # NumPy copies records field by field
        self.features = self.features.copy()
        size, out = _SLICE // X.shape[1], False
        for start in range(0, len(X), size):
            part = slice(start, start + size)
            timing = times[part], self.previous, _PAUSE * self.interval
            out |= judge(*self.normal, self.charts, self.features, X[part], *timing, cells[part], rows[part])
            self.previous = float(times[part][-1])
        if self.episode or out:
            self._follow_episodes(X, times, cells, rows, self.normal.relations["inputs"])
        else:
            self.readings += sum(rows["readings"].tolist())
            self.covered += sum(rows["covered"].tolist())
        self.judged += len(X)

    def _follow_episodes(self, X: Array, times: Array, cells: Array, rows: Array, inputs: Array) -> None:
        began = 0
        for i, (row, time) in enumerate(zip(rows.tolist(), times.tolist(), strict=True)):
            score, novelty, top, cause, readings, covered, _, out, *_ = row
            if out:
                if self.episode is None:
                    self.episode, self.episodes, began = Episode.at(time, X.shape[1]), self.episodes + 1, i
                    rows["event"][i] = True
                self.episode.add(time, X[i], cells[i], score, kind_of(cause, novelty, not inputs[top]))
            elif self.episode:
                self.episode.quiet += 1
            if self.episode and self.episode.stands():
                rows["kind"][i], self.alarms = self.episode.kind, self.alarms + 1
                continue
            self.readings, self.covered = self.readings + readings, self.covered + covered
            if self.episode and self.episode.is_over():
                self._close(self.episode)
        if self.episode:
            self.episode.keep(X[began:], cells["mean"][began:])

    def _close(self, episode: Episode) -> None:
        self.events = (*self.events, episode.event(self.names, self.clock, ended=True))[-RECENT_EVENTS:]
        self.episode = None

    def accept(self, episode: Episode) -> None:
        """Add an episode's latest rows to the reference, end it, and learn again."""
        recalibrated = self.charts["suspect"] & ~np.isin(self.charts["cause"], (NOISE, STUCK))
        X, expected = np.stack(episode.recent, axis=1)
        self.reference = self.reference.accepting(X, expected, recalibrated & (episode.kind != UNSEEN))
        self._close(episode)
        self.judged_before, self.alarms_before = self.judged, self.alarms
        self.learn()


def blank_results(rows: int, sensors: int) -> tuple[Array, Array]:
    """Return the cells and rows that `State.judge` fills."""
    return np.zeros((rows, sensors), CELL), np.zeros(rows, ROW)
