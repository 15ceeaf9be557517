"""A new filter that catches up on the remembered rows while the old one goes on predicting."""

from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.pinned import Pinned
from livegp.online.buffer import JUMPS, NOISE, NUMBER, TIME
from livegp.online.kalman.calibration.lags import new_past
from livegp.online.kalman.filter.state import NOW_TIME, Filter, new_scratch
from livegp.online.kalman.loop import replay
from livegp.online.kalman.predict import STATUS

_WORK = 2e7  # rows times squared states in one go: a few milliseconds
_FINDINGS = 64


@dataclass
class Successor:
    """The filter, its own status and past, and for its latest rows: variance, missed variance and the inputs' part."""

    filter: Filter
    status: Record = field(default_factory=lambda: np.zeros(1, STATUS))
    past: Record = field(default_factory=lambda: new_past(1))
    findings: Array = field(default_factory=lambda: np.empty((0, 3)))
    rows_learned: int = 0

    @classmethod
    def before(cls, row: Array, filter: Filter, step: float) -> "Successor":
        """Return a successor whose `filter`, at its prior, stands just before a remembered `row`."""
        successor = cls(filter)
        filter.clocks[:, NOW_TIME] = row[TIME]
        successor.status["jumps"], successor.status["step"] = row[JUMPS], step
        return successor

    @property
    def next_row(self) -> int:
        """The number of the first row that it has not seen."""
        return int(self.status["rows"][0])

    @property
    def appetite(self) -> int:
        """How many rows it should learn in one go."""
        return max(int(_WORK / len(self.filter.rates) ** 2), 16)

    def learn(self, rows: Array, X: Array, doubt: Array, stale: Array) -> None:
        """Learn remembered `rows`, whose inputs are `X` and add variance `doubt`. See `replay` for `stale`."""
        rows[:, NOISE] = np.where(np.isnan(rows[:, NOISE]), self.filter.noise, rows[:, NOISE]) + doubt
        self.rows_learned += len(rows)
        findings = np.empty((len(rows), 3))
        replay(Pinned(self.filter), self.status, self.past, X, rows, stale, Pinned(new_scratch(self.filter)), findings)
        self.status["rows"], self.findings = rows[-1, NUMBER] + 1, np.vstack([self.findings, findings])[-_FINDINGS:]
