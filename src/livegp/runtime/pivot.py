"""From the values of single tags, each at a time of its own, to one row for each step (docs/soft-sensor.md).

Step k is at time k × `every`. It holds each tag's latest value up to then, unless that is bad or stale.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array
from livegp.tables import TableError

VALUE = np.dtype([("step", "<f8"), ("time", "<f8"), ("column", "<i8"), ("value", "<f8")])
TARGET = -1  # the column of the target's values
MOST_IDLE_STEPS = 10_000  # a week by the minute. No further steps are made while every tag is silent

_HELD = np.dtype([(name, "<f8") for name in ("time", "value", "reports", "change", "silence")])
_WITNESSES = 3  # values in a row that must lie past a step to end it, so that one wrong clock moves nothing
_SET_BACK_STEPS, _SET_BACK_VALUES = 10, 64  # so far behind, with tags taking turns for so long, is no one's backlog
_STALE_SILENCES, _KNOWN_REPORTS = 10, 16  # a tag that reports at random is then next to never taken for dead
_USUAL_CHANGES = 3  # times a tag's mean change: a silence that ends in more than this hid something
_ON_STEP = 1e-4  # of a step: takes in the rounding of decimal times
_MOST_CELLS = 50_000_000  # 400 MB of steps from one block of values


def step_of(times: Array, every: float) -> Array:
    """The first step at or after each time."""
    return np.ceil(times / every - _ON_STEP)


@dataclass
class Grid:
    """The steps of one key. Its rows do not depend on how the values are split over calls.

    Attributes
    ----------
    held
        For each input: its latest time and value, how many reports it has made, their total change, and its longest
        silence that hid nothing.
    made, heard
        The latest step that was made, and the latest in which a tag reported.
    witnesses
        The steps of the latest values.
    behind
        How often the tag has changed within the present run of values far behind, and its latest column.
    """

    held: np.ndarray
    pending: np.ndarray = field(default_factory=lambda: np.empty(0, VALUE))
    made: float = -np.inf
    heard: float = -np.inf
    witnesses: Array = field(default_factory=lambda: np.full(_WITNESSES - 1, -np.inf))
    behind: tuple[int, int] = (0, TARGET)

    @classmethod
    def new(cls, inputs: int) -> "Grid":
        """A grid before its first value."""
        return cls(np.array([(-np.inf, np.nan, 0, 0, 0)] * inputs, _HELD))

    def add(self, values: np.ndarray, every: float, counts: Counter[str]) -> tuple[int, float]:
        """Take `values` up to where the clock is set back. Return how many that is, and the last step that has ended.

        A value that comes after its step has ended counts from the next step on.
        """
        own = step_of(values["time"], every)
        steps = np.append(self.witnesses, own)
        passed = np.lib.stride_tricks.sliding_window_view(steps, _WITNESSES).min(axis=1) - 1
        ended = np.maximum.accumulate(np.append(self.made, passed))
        count = self._before_set_back(values["column"], own < ended[:-1] - _SET_BACK_STEPS)
        values, own = values[:count].copy(), own[:count]
        values["step"] = np.maximum(own, ended[:count] + 1)
        counts["after their step"] += int(((values["step"] > own) & (values["column"] != TARGET)).sum())
        self.pending, self.witnesses = np.append(self.pending, values), steps[count : count + _WITNESSES - 1].copy()
        return count, float(ended[count])

    @property
    def is_set_back(self) -> bool:
        """Whether the values have gone back in time for good, so that a new grid must take over."""
        return self.behind[0] >= _SET_BACK_VALUES

    def _before_set_back(self, columns: np.ndarray, is_behind: np.ndarray) -> int:
        turns = np.cumsum((np.diff(columns, prepend=self.behind[1]) != 0) | (len(self.held) < 2)) + self.behind[0]
        turns -= np.maximum.accumulate(np.where(is_behind, 0, turns))
        last = int(np.append(turns[:-1] >= _SET_BACK_VALUES, True).argmax())
        self.behind = int(turns[last]), int(columns[last])
        return last + 1

    def last_full(self, every: float, columns: int) -> float:
        """The latest step on which `columns` different tags have reported exactly, so that no more is to come."""
        exact = self.pending[self.pending["time"] / every > self.pending["step"] - _ON_STEP]
        steps, counts = np.unique(np.unique(exact["step"] + 1j * exact["column"]).real, return_counts=True)
        return float(steps[counts >= max(columns, 2)].max(initial=-np.inf))

    def last_reached(self, every: float, is_inclusive: bool) -> float:
        """The last step before the latest value, or at it. A stray time far ahead does not count."""
        times = self.pending["time"] / every
        times = times[times < (self.made if self.made > -np.inf else times.min(initial=np.inf)) + MOST_IDLE_STEPS]
        return float(np.floor(times.max(initial=-np.inf) + (_ON_STEP if is_inclusive else -_ON_STEP)))

    def make(self, last: float, every: float, stale: list[float]) -> tuple[Array, Array, np.ndarray]:
        """Return the further steps up to `last`, their inputs, and the target's values within them."""
        is_due = self.pending["step"] <= last
        due, self.pending = self.pending[is_due], self.pending[~is_due]
        steps = self._steps(np.unique(due["step"]), last) if last > self.made else np.empty(0)
        due = due[np.lexsort((due["time"], due["step"], due["column"]))]
        targets, *inputs = np.split(due, due["column"].searchsorted(np.arange(len(self.held))))
        X = np.empty((len(steps), len(inputs)))
        for column, own in enumerate(inputs if len(steps) else ()):
            X[:, column] = self._sampled(column, own, steps, every, stale[column])
        return steps, X, targets

    def _steps(self, heard: Array, last: float) -> Array:
        reports = np.append(self.heard, heard)[int(self.heard == -np.inf) :]
        firsts = np.maximum(reports, self.made + 1)
        counts = (np.minimum(reports + MOST_IDLE_STEPS, np.append(reports[1:], last + 1)) - firsts).clip(0).astype(int)
        if counts.sum() * (1 + len(self.held)) > _MOST_CELLS:
            raise TableError(f"{len(heard):,} times would make {counts.sum():,} steps. Give a longer --every.")
        self.made, self.heard = last, float(reports.max(initial=-np.inf))
        return np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum())

    def _sampled(self, column: int, own: np.ndarray, steps: Array, every: float, stale: float) -> Array:
        """One tag's value at each step. It is stale after `stale`, or by default after many of its own silences."""
        held = self.held[column]
        own = own[own["time"] >= np.maximum.accumulate(np.append(held["time"], own["time"]))[:-1]]
        times, values = np.append(held["time"], own["time"]), np.append(held["value"], own["value"])
        reports, changes = held["reports"] + np.arange(len(times)), np.abs(np.diff(values))
        change = np.cumsum(np.append(held["change"], np.nan_to_num(changes)))
        hid_nothing = (changes * reports[:-1] <= _USUAL_CHANGES * change[:-1]) | (reports[1:] < _KNOWN_REPORTS)
        gaps = np.where(hid_nothing & (reports[:-1] > 0), np.diff(times), 0)
        silence = np.maximum.accumulate(np.append(held["silence"], gaps))
        self.held[column] = times[-1], values[-1], reports[-1], change[-1], silence[-1]
        patience = np.where(reports < _KNOWN_REPORTS, np.inf, _STALE_SILENCES * np.maximum(silence, every))
        latest = own["step"].searchsorted(steps, "right")
        return np.where(steps * every - times[latest] > (stale or patience[latest]), np.nan, values[latest])
