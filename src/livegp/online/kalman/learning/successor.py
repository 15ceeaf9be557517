"""A new filter that catches up on the remembered rows while the old one goes on predicting."""

from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.pinned import Pinned
from livegp.online.buffer import JUMPS, NOISE, NUMBER, TIME
from livegp.online.kalman.calibration.lags import new_past
from livegp.online.kalman.engine import STATUS
from livegp.online.kalman.filter.noise import noise_factors
from livegp.online.kalman.filter.state import NOW_TIME, Filter, new_projection
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.loop import REPLAYED, replay

_LATEST = 64  # rows whose variances are taken as the new filter's usual ones


@dataclass
class Successor:
    """The filter, its own status and past, and a `REPLAYED` record of its latest rows."""

    filter: Filter
    status: Record = field(default_factory=lambda: np.zeros(1, STATUS))
    past: Record = field(default_factory=lambda: new_past(1))
    latest: Array = field(default_factory=lambda: np.empty(0, REPLAYED))
    rows_learned: int = 0

    @classmethod
    def before(cls, row: Array, filter: Filter, step: float, adaptive: bool) -> "Successor":
        """Return a successor whose `filter`, at its prior, stands just before a remembered `row`."""
        successor = cls(filter)
        filter.clocks[:, NOW_TIME] = row[TIME]
        successor.status["jumps"], successor.status["step"] = row[JUMPS], step
        successor.status["adaptive"] = adaptive
        return successor

    @property
    def next_row(self) -> int:
        """The number of the first row that it has not seen."""
        return int(self.status["rows"][0])

    @property
    def batch_size(self) -> int:
        """How many rows it should learn in one go."""
        return max(int(tuned.REPLAY_WORK / len(self.filter.rates) ** 2), tuned.LEAST_REPLAY)

    def learn(self, rows: Array, X: Array, doubt: Array, staleness: Array) -> None:
        """Learn remembered `rows`, whose inputs are `X` and add variance `doubt`."""
        usual = self.filter.noise * noise_factors(self.filter.noise_profiles, X)
        rows[:, NOISE] = np.where(np.isnan(rows[:, NOISE]), usual, rows[:, NOISE]) + doubt
        self.rows_learned += len(rows)
        found = np.zeros(len(rows), REPLAYED)
        found["staleness"] = staleness
        replay(Pinned(self.filter), Pinned(new_projection(self.filter)), self.status, self.past, X, rows, found)
        self.status["rows"], self.latest = rows[-1, NUMBER] + 1, np.concatenate([self.latest, found])[-_LATEST:]
