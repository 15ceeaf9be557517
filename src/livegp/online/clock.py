"""A stream's time axis: numbers, dates or the row count, all held as floats (dates in seconds since 1970, UTC)."""

import warnings
from dataclasses import dataclass, field
from datetime import date
from math import fsum, remainder
from typing import Any

import numpy as np

from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import numbers
from livegp.core.dates import DAY, YEAR, as_times, from_seconds, one_in_seconds, seconds

_GAPS = 64  # the latest intervals, whose median follows a new rate within half as many rows
_NEAR = 0.2  # of the median: takes in jitter and short months, but no skipped row
SET_BACK = 8  # so many late rows in rising order mean that the clock was set back
_LEAP = 4  # times the longest pause so far; a quarterly date that is one year out is five
_DRIFT = 2 * DAY  # by which leap days move an anniversary from a whole number of mean years
_DEAD = 10 * YEAR  # no stream resumes after so long
_NUMBER_LEAP = 1e6  # numbers have no year to go by, and bursts of samples may lie 100,000 intervals apart


def usual_interval(gaps: list[float]) -> float:
    """Return the mean of the gaps near their median, so that neither pauses nor months of 31 days bias it."""
    median = sorted(gaps)[(len(gaps) - 1) // 2]
    near = [gap - median for gap in gaps if abs(gap - median) < _NEAR * median]
    return median + fsum(near) / len(near)


@dataclass
class Clock:
    """Reads times, and knows the latest one and the usual interval. Reading changes nothing; `advance` does.

    A time left out is one usual interval after the latest, which without any times makes the clock count rows from 0.

    A stray is a time that lies far ahead of its neighbours, as a mistyped one does, and the clock does not stay there.
    One that is whole years or absurdly far ahead is doubted at once, until a later row follows on from it.
    Any other is known by the next row, which goes on from the time before it.
    """

    dated: bool | None = None
    latest: float | None = None
    gaps: list[float] = field(default_factory=list)
    late: list[float] = field(default_factory=list)  # the present run of late, rising times
    longest: float = 0.0  # of all gaps but the last, which may yet be taken back
    doubted: float | None = None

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

    def _limit(self, longest: float) -> float:
        """Return the gap up to which no time is doubted."""
        return max(YEAR - _DRIFT, _LEAP * longest) if self.dated else _NUMBER_LEAP * longest

    def stray(self, time: float) -> float | None:
        """Return the stray that a row at `time` shows: that time itself, the latest one, or None."""
        if self.latest is None or 0 <= (gap := time - self.latest) <= self.longest or not self.gaps:
            return None
        last = self.gaps[-1]
        if gap < 0:
            if last <= max(self.longest, -gap):
                return None
            step = self.step()
            return self.latest if step / 2 < last + gap <= SET_BACK * step < -gap else None
        longest = max(self.longest, last)
        limit = self._limit(longest)
        if gap <= limit or (self.doubted is not None and 0 < time - self.doubted <= limit):
            return None
        is_anniversary = abs(remainder(gap, YEAR)) <= _DRIFT + longest
        return time if not self.dated or is_anniversary or gap > _DEAD else None

    def advance_one(self, time: float, given: bool) -> None:
        """Note a row at `time` that shows no stray. Only given times say anything about the usual interval.

        Nothing is called once the first field has changed, so Python runs no signal handler halfway.
        """
        if self.latest is None:
            self.latest = time
        elif time > self.latest:
            if self.late:
                self.late = []
            if given:
                if self.gaps and self.gaps[-1] > self.longest:
                    self.longest = self.gaps[-1]
                self.gaps += (time - self.latest,)
                del self.gaps[:-_GAPS]
            self.latest, self.doubted = time, None
        elif time < self.latest:
            late = [*self.late, time] if self.late and time > self.late[-1] else [time]
            if len(late) < SET_BACK:
                self.late = late
            else:
                if self.gaps and self.gaps[-1] > self.longest:  # the leap that is now undone
                    del self.gaps[-1]
                self.latest, self.late = time, []

    def advance(self, times: Array, given: bool) -> dict[int, float]:
        """Note rows at `times`, and return the strays by the row that showed each."""
        gaps = np.diff(times if self.latest is None else np.append(self.latest, times))
        every = self.gaps + gaps[gaps > 0].tolist() if given else self.gaps
        leaps = given and every and gaps.max(initial=0.0) > self._limit(max(self.longest, every[0]))
        if not (leaps or self.late or self.doubted is not None or (gaps < 0).any()):
            self.latest, self.gaps, self.longest = float(times[-1]), every[-_GAPS:], max([self.longest, *every[:-1]])
            return {}
        strays = {}
        for row, time in enumerate(times.tolist()):
            if not given or (stray := self.stray(time)) is None:
                self.advance_one(time, given)
            elif stray == time:
                strays[row] = self.doubted = time
            else:
                strays[row], self.latest, self.gaps, self.late = stray, time, self.gaps[:-1], []
        return strays

    def warn_of(self, stray: float, is_doubted: bool) -> None:
        """Tell the user of a stray."""
        doubt = " Its reading is not learned. If the time is right, the next row will confirm it." if is_doubted else ""
        warnings.warn(
            f"The time {self.show(np.array([stray]))[0]} lies far ahead of the rows around it, and is taken for a "
            f"mistake: forecasts go on from those rows.{doubt} Check the times.",
            stacklevel=2,
        )

    def show(self, times: Array) -> Any:
        """Return floats as the user's kind of time. Dates with a zone come back in UTC."""
        return from_seconds(times) if self.dated else times
