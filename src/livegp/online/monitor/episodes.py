"""Turn scores into a standing alarm, and a stretch of alarms into one event in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.online.clock import Clock
from livegp.online.events.record import Event
from livegp.online.monitor.charts import LEVEL, NOISE, STUCK

KINDS = ("", "disagree", "unseen", "stuck", "noisier")
DISAGREE, UNSEEN, FROZEN, NOISIER = range(1, 5)
_NOVEL = 0.3  # of the way from the healthy range to its limit; healthy rows seldom take a trusted sensor further
_SHORTEST_HOLD, _LONGEST_HOLD = 3, 60  # rows for which an alarm outlasts its cause
_CALM = 30  # rows without an alarm that end an episode
_RECENT = 256  # rows kept of an episode, in case it is accepted
_NAMED, _NAMED_SHARE = 3, 0.3  # a sentence names so many sensors, if each has this share of the first one's part


def kind_of(row: Record, alone: Array) -> int:
    """Return the position in `KINDS` of a row beyond its limits. `alone` flags sensors that no other explains."""
    if row["cause"] == STUCK:
        return FROZEN
    if row["novelty"] > _NOVEL or row["cause"] == LEVEL:
        return UNSEEN
    return NOISIER if row["cause"] == NOISE else UNSEEN if alone[row["top"]] else DISAGREE


@dataclass
class Episode:
    """The episode under way.

    Attributes
    ----------
    start, last
        The times of the first and the latest row beyond the limits.
    parts, errors, counts
        Summed over those rows: each sensor's contribution, its reading less its expected value, and its readings.
    kinds
        How many of those rows were of each kind.
    recent
        The latest rows' readings and expected values, ``(rows, 2, sensors)``.
    quiet, longest_quiet
        The rows since `last`, and the most that the episode has come back from.
    """

    start: float
    last: float
    parts: Array
    errors: Array
    counts: Array
    kinds: Array
    recent: Array
    peak: float = 0.0
    kind: int = 0
    quiet: int = 0
    longest_quiet: int = 0

    @classmethod
    def at(cls, time: float, sensors: int) -> "Episode":
        """Return an episode with no rows yet."""
        parts, errors, counts = (np.zeros(sensors) for _ in range(3))
        return cls(time, time, parts, errors, counts, np.zeros(len(KINDS), int), np.empty((0, 2, sensors)))

    def add(self, time: float, x: Array, cells: Array, score: float, kind: int) -> None:
        """Note a row beyond the limits. Arrays are replaced, not changed, so a shallow copy is a safe one."""
        error = x - cells["mean"]
        seen = error == error
        self.parts = self.parts + np.minimum(cells["contribution"], 1e3) ** 2
        self.errors, self.counts = self.errors + np.where(seen, error, 0.0), self.counts + seen
        self.kinds = self.kinds + (np.arange(len(KINDS)) == kind)
        self.longest_quiet = max(self.longest_quiet, self.quiet)
        self.last, self.peak, self.kind, self.quiet = time, max(self.peak, score), kind, 0

    def keep(self, X: Array, expected: Array) -> None:
        """Remember some more of the episode's rows."""
        rows = np.stack([X[-_RECENT:], expected[-_RECENT:]], axis=1)
        self.recent = np.concatenate([self.recent[max(len(self.recent) + len(rows) - _RECENT, 0) :], rows])

    def _hold(self) -> int:
        """Return the rows for which the alarm stands by itself. A fault that comes and goes lengthens them."""
        return min(max(_SHORTEST_HOLD, 2 * self.longest_quiet), int(self.kinds.sum()) // 2, _LONGEST_HOLD)

    def stands(self) -> bool:
        """Whether the alarm is on."""
        return self.quiet <= self._hold()

    def is_over(self) -> bool:
        """Whether the machine has been calm for long enough."""
        return self.quiet >= self._hold() + _CALM

    def event(self, names: Sequence[Any], clock: Clock, ended: bool) -> Event:
        """Describe the episode so far."""
        order = np.argsort(-self.parts, kind="stable")[:_NAMED]
        order = order[self.parts[order] >= _NAMED_SHARE * self.parts[order[0]]]
        kind, sensors = int(self.kinds.argmax()), tuple(names[j] for j in order)
        labels = [name if isinstance(name, str) else f"sensor {name}" for name in sensors]
        errors = self.errors[order] / np.maximum(self.counts[order], 1)
        start, end = clock.show(np.array([self.start, self.last])).tolist()
        return Event(KINDS[kind], start, end if ended else None, self.peak, _sentence(kind, labels, errors), sensors)


def _sentence(kind: int, labels: list[str], errors: Array) -> str:
    listed = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
    if kind == UNSEEN:
        return f"The machine is at an operating point that the healthy rows never showed, most of all in {listed}."
    if kind == FROZEN:
        return f"The reading of {listed} has stopped changing."
    if kind == NOISIER:
        return f"The reading of {listed} is noisier than in the healthy rows."
    clauses = [
        f"{label} reads {abs(error):.3g} {'higher' if error > 0 else 'lower'}"
        for label, error in zip(labels, errors, strict=True)
    ]
    return f"The sensors disagree: on average {' and '.join(clauses)} than the others imply."
