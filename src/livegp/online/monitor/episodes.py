"""Turn scores into a standing alarm, and a stretch of alarms into one event in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.online.clock import Clock
from livegp.online.events.record import Event
from livegp.online.monitor.charts import LEVEL, NOISE, STUCK

KINDS = ("", "disagree", "unseen", "stuck", "noisier")
DISAGREE, UNSEEN, FROZEN, NOISIER = range(1, 5)
_NOVEL = 0.3  # of the way from the healthy range to its limit; healthy rows seldom take a trusted sensor further
_SHORTEST_HOLD, _LONGEST_HOLD = 3, 60  # rows for which an alarm outlasts its cause
_CALM = 30  # rows without an alarm that end an episode
_RECENT = 256  # rows kept of an episode, in case it is accepted
_LARGEST_PART = 1e3  # of one row, so that one wild reading does not rank the sensors for good
_NAMED, _NAMED_SHARE = 3, 0.3  # a sentence names so many sensors, if each has this share of the first one's part


def kind_of(cause: int, novelty: float, is_alone: bool) -> int:
    """Return the position in `KINDS` of a row beyond its limits. Its first sensor `is_alone` if none explains it."""
    if cause == STUCK:
        return FROZEN
    if novelty > _NOVEL or cause == LEVEL:
        return UNSEEN
    return NOISIER if cause == NOISE else UNSEEN if is_alone else DISAGREE


@compiled
def _added(sums: Array, x: Array, cells: Array) -> Array:
    sums = sums.copy()
    for j in range(len(x)):
        sums[0, j] += min(cells[j].contribution, _LARGEST_PART) ** 2
        if not math.isnan(x[j] - cells[j].mean):
            sums[1, j] += x[j] - cells[j].mean
            sums[2, j] += 1
    return sums


@dataclass
class Episode:
    """The episode under way.

    Attributes
    ----------
    start, last
        The times of the first and the latest row beyond the limits.
    sums
        Over those rows: each sensor's squared contribution, its reading less its expected value, and its readings.
    kinds
        How many of those rows were of each kind.
    recent
        Of each of the latest rows, the readings above their expected values.
    quiet, longest_quiet
        The rows since `last`, and the most that the episode has come back from.
    """

    start: float
    last: float
    sums: Array
    kinds: tuple[int, ...] = (0,) * len(KINDS)
    recent: tuple[Array, ...] = ()
    peak: float = 0.0
    kind: int = 0
    quiet: int = 0
    longest_quiet: int = 0

    @classmethod
    def at(cls, time: float, sensors: int) -> "Episode":
        """Return an episode with no rows yet."""
        return cls(time, time, np.zeros((3, sensors)))

    def add(self, time: float, x: Array, cells: Array, score: float, kind: int) -> None:
        """Note a row beyond the limits. Arrays are replaced, not changed, so a shallow copy is a safe one."""
        self.sums = _added(self.sums, x, cells)
        self.kinds = (*self.kinds[:kind], self.kinds[kind] + 1, *self.kinds[kind + 1 :])
        self.longest_quiet = max(self.longest_quiet, self.quiet)
        self.last, self.peak, self.kind, self.quiet = time, max(self.peak, score), kind, 0

    def keep(self, X: Array, expected: Array) -> None:
        """Remember some more of the episode's rows."""
        self.recent = (*self.recent, *map(np.array, zip(X[-_RECENT:], expected[-_RECENT:], strict=True)))[-_RECENT:]

    def _hold(self) -> int:
        """Return the rows for which the alarm stands by itself. A fault that comes and goes lengthens them."""
        return min(max(_SHORTEST_HOLD, 2 * self.longest_quiet), sum(self.kinds) // 2, _LONGEST_HOLD)

    def stands(self) -> bool:
        """Whether the alarm is on."""
        return self.quiet <= self._hold()

    def is_over(self) -> bool:
        """Whether the machine has been calm for long enough."""
        return self.quiet >= self._hold() + _CALM

    def event(self, names: Sequence[Any], clock: Clock, ended: bool) -> Event:
        """Describe the episode so far."""
        parts, errors, counts = self.sums
        order = np.argsort(-parts, kind="stable")[:_NAMED]
        order = order[parts[order] >= _NAMED_SHARE * parts[order[0]]]
        kind, sensors = int(np.argmax(self.kinds)), tuple(names[j] for j in order)
        labels = [name if isinstance(name, str) else f"sensor {name}" for name in sensors]
        errors = errors[order] / np.maximum(counts[order], 1)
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
