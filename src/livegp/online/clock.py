"""A stream's time axis: numbers, dates or the row count, all held as floats (dates in seconds since 1970, UTC)."""

from dataclasses import dataclass, field
from datetime import date
from math import fsum
from typing import Any

import numpy as np

from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import numbers
from livegp.core.dates import as_times, from_seconds, one_in_seconds, seconds

_GAPS = 64  # the latest intervals, whose median follows a new rate within half as many rows
_NEAR = 0.2  # of the median: takes in jitter and short months, but no skipped row
SET_BACK = 8  # so many late rows in rising order mean that the clock was set back


def usual_interval(gaps: list[float]) -> float:
    """Return the mean of the gaps near their median, so that neither pauses nor months of 31 days bias it."""
    median = sorted(gaps)[(len(gaps) - 1) // 2]
    near = [gap - median for gap in gaps if abs(gap - median) < _NEAR * median]
    return median + fsum(near) / len(near)


@dataclass
class Clock:
    """Reads times, and knows the latest one and the usual interval. Reading changes nothing; `advance` does.

    A time left out is one usual interval after the latest, which without any times makes the clock count rows from 0.
    """

    dated: bool | None = None
    latest: float | None = None
    gaps: list[float] = field(default_factory=list)
    late: list[float] = field(default_factory=list)  # the present run of late, rising times

    def step(self) -> float:
        """Return the usual interval between recent rows, or 1."""
        return usual_interval(self.gaps) if self.gaps else 1.0

    def upcoming(self, rows: int) -> Array:
        """Return the next `rows` times, summed one by one as single rows would be."""
        steps = np.full(rows, self.step())
        steps[:1] = 0.0 if self.latest is None else self.latest + self.step()
        return np.cumsum(steps)

    def read_one(self, t: Any) -> tuple[float, bool]:
        """Return one time as a float, and whether it is a date."""
        if t is None:
            return 0.0 if self.latest is None else self.latest + self.step(), bool(self.dated)
        if isinstance(t, float | int):
            if not self.dated and abs(t) <= LARGEST:
                return float(t), False
        elif isinstance(t, date | np.datetime64) and self.dated:
            time = one_in_seconds(t)
            if time == time:
                return time, True
        times, dated = self.read([t], 1)
        return float(times[0]), dated

    def read(self, t: Any, rows: int) -> tuple[Array, bool]:
        """Return `rows` times as floats, and whether they are dates."""
        if t is None:
            return self.upcoming(rows), bool(self.dated)
        values = as_times(t)
        if values.shape != (rows,):
            raise ValueError(f"t has shape {values.shape}, but there are {rows} rows. Give one time per row.")
        if not rows:
            return np.empty(0), bool(self.dated)
        dated = isinstance(values[0], date | np.datetime64)
        if values.dtype.kind in "US" or (dated and values.dtype == object):
            for moment in values.tolist():
                if not isinstance(moment, date | np.datetime64):
                    raise ValueError(
                        f"t holds {moment!r}. Give numbers or datetimes throughout; parse text into one of them first."
                    )
        times = seconds(values) if dated else numbers(values, "t")
        if np.isnan(times).any():
            raise ValueError(f"t is missing at position {np.isnan(times).argmax()}. Give every row a time, or none.")
        if self.dated is not None and dated != self.dated:
            kinds = ("numbers (or the row count)", "dates")
            raise ValueError(
                f"This model's times are {kinds[self.dated]}, but t holds {kinds[dated]}. Keep to one kind."
            )
        return times, dated

    def advance_one(self, time: float, given: bool) -> None:
        """Note a row at `time`. Only times that the user gave say anything about the usual interval."""
        if self.latest is None:
            self.latest = time
        elif time < self.latest:
            self.late = [*self.late, time] if self.late and time > self.late[-1] else [time]
            if len(self.late) == SET_BACK:
                self.latest, self.late = time, []
        elif time > self.latest:
            if self.late:
                self.late = []
            if given:
                self.gaps.append(time - self.latest)
                if len(self.gaps) > _GAPS:
                    del self.gaps[0]
            self.latest = time

    def advance(self, times: Array, given: bool) -> None:
        """Note rows at `times`, as `advance_one` would one by one."""
        gaps = np.diff(times if self.latest is None else np.append(self.latest, times))
        if self.late or (gaps < 0).any():
            for time in times.tolist():
                self.advance_one(time, given)
            return
        self.latest = float(times[-1])
        if given:
            self.gaps = (self.gaps + gaps[gaps > 0][-_GAPS:].tolist())[-_GAPS:]

    def show(self, times: Array) -> Any:
        """Return floats as the user's kind of time. Dates with a zone come back in UTC."""
        return from_seconds(times) if self.dated else times
