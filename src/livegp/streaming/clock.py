"""A stream's time axis: numbers, dates or the row count, all held as floats (dates in seconds since 1970, UTC)."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from math import fsum
from typing import Any

import numpy as np

from livegp.arrays import LARGEST, Array
from livegp.storage import storable
from livegp.streaming.inputs import numbers

_GAPS = 64
SET_BACK = 8  # so many late rows in rising order mean that the clock was set back
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)


def usual_interval(gaps: list[float]) -> float:
    """Return the mean of the gaps near their median, so that neither pauses nor months of 31 days bias it."""
    median = sorted(gaps)[(len(gaps) - 1) // 2]
    near = [gap - median for gap in gaps if abs(gap - median) < 0.2 * median]
    return median + fsum(near) / len(near)


def _microseconds(times: Any) -> Array:
    times = np.asarray(times).astype("datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def _seconds(moment: Any) -> float:
    if isinstance(moment, np.datetime64):
        return float(_microseconds(moment))
    if not isinstance(moment, date):
        raise ValueError(
            f"t holds {moment!r}. Give numbers or datetimes throughout; parse text into one of them first."
        )
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment - (_EPOCH if moment.tzinfo is None else _EPOCH_UTC)).total_seconds()


@storable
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
            seconds = _seconds(t)
            if seconds == seconds:
                return seconds, True
        times, dated = self.read([t], 1)
        return float(times[0]), dated

    def read(self, t: Any, rows: int) -> tuple[Array, bool]:
        """Return `rows` times as floats, and whether they are dates."""
        if t is None:
            return self.upcoming(rows), bool(self.dated)
        zoned = getattr(getattr(t, "dtype", None), "tz", None) is not None  # pandas would hand out one object a row
        values = np.asarray(t, dtype="datetime64[us]" if zoned else None)
        if values.shape != (rows,):
            raise ValueError(f"t has shape {values.shape}, but there are {rows} rows. Give one time per row.")
        if not rows:
            return np.empty(0), bool(self.dated)
        if values.dtype.kind == "M":
            times, dated = _microseconds(values), True
        elif values.dtype.kind in "US" or isinstance(values[0], date | np.datetime64):
            times, dated = np.array([_seconds(moment) for moment in values.tolist()]), True
        else:
            times, dated = numbers(values, "t"), False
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
        return np.round(times * 1e6).astype(np.int64).astype("datetime64[us]") if self.dated else times
