"""The times at which a stream has rows, numbered as slots: even steps, months, or the open hours of a week."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import DAY, YEAR, from_seconds, seconds
from livegp.online.forecasting import constants as tuned

_WEEK, _MONTH = 7 * DAY, YEAR / 12
_MONDAY = 4 * DAY  # 5 January 1970
_MONTH_SPREAD = 3.1 * DAY  # a month's first or last business day moves over a long weekend
_OPEN, _FILLED, _CLOSED = 0.3, 0.85, 0.1  # of the cycles for a slot to be open; of open slots; of all slots, at least


class Calendar(Protocol):
    """Numbers the usual times of rows. Times are floats, as the clock holds them."""

    def slots(self, t: Array) -> Array:
        """Return the position of each time: whole on a slot, and in proportion between two."""

    def times(self, slots: Array) -> Array:
        """Return the times of whole slots."""

    def steps(self, duration: float) -> float:
        """Return how many slots a day, a week or a longer duration holds."""


@dataclass(frozen=True)
class Even:
    """A slot at `origin`, and at every `step` from there."""

    origin: float
    step: float

    def slots(self, t: Array) -> Array:
        return (t - self.origin) / self.step

    def times(self, slots: Array) -> Array:
        return self.origin + slots * self.step

    def steps(self, duration: float) -> float:
        return duration / self.step


def _month_starts(months: Array) -> Array:
    return seconds(months.astype(np.int64).astype("datetime64[M]"))


def _months(t: Array) -> Array:
    return from_seconds(t).astype("datetime64[M]").astype(np.int64)


@dataclass(frozen=True)
class Monthly:
    """A slot `offset` seconds from the start of month `origin`, and of `every` so many months. Ends are negative.

    A slot at a weekend may `roll` ``"forward"`` or ``"backward"`` to a business day.
    """

    origin: int
    every: int
    offset: float
    roll: Any = None

    def slots(self, t: Array) -> Array:
        before = np.floor((t - self.times(np.zeros(1))) / (self.every * _MONTH))
        start, end = self.times(before), self.times(before + 1)
        return before + (t - start) / (end - start)

    def times(self, slots: Array) -> Array:
        months = self.origin + self.every * slots
        last_day = _month_starts(months + 1) - DAY + self.offset % DAY  # the 30th of February is its last day
        t = np.minimum(_month_starts(months) + self.offset, last_day)
        if self.roll is None:
            return t
        return seconds(np.busday_offset(from_seconds(t).astype("datetime64[D]"), 0, self.roll)) + t % DAY

    def steps(self, duration: float) -> float:
        return duration / (self.every * _MONTH)


@dataclass(frozen=True)
class Weekly:
    """Slots at these `offsets` into each week, which has rows on so many `days`."""

    offsets: Array
    days: int

    def slots(self, t: Array) -> Array:
        weeks, within = np.divmod(t - _MONDAY - self.offsets[0], _WEEK)
        edges = np.append(self.offsets - self.offsets[0], _WEEK)
        return weeks * len(self.offsets) + np.interp(within, edges, np.arange(len(edges)))

    def times(self, slots: Array) -> Array:
        weeks, within = np.divmod(slots.astype(np.int64), len(self.offsets))
        return _MONDAY + weeks * _WEEK + self.offsets[within]

    def steps(self, duration: float) -> float:
        return len(self.offsets) * (duration / _WEEK if duration > DAY else duration / DAY / self.days)


def _monthly(t: Array, step: float) -> Monthly | None:
    every = round(step / _MONTH)
    if not every or abs(step - every * _MONTH) > 2 * _MONTH_SPREAD:
        return None
    t = t[-24:]
    # Days count from the month's own start, or from the nearest one, whichever is steadier.
    months = min(_months(t), _months(t + _MONTH / 2), key=lambda months: np.ptp(t - _month_starts(months)))
    offsets = t - _month_starts(months)
    is_even = np.ptp(np.diff(t)) < np.ptp(offsets)  # such as every 30 days
    if is_even or np.ptp(offsets) > _MONTH_SPREAD or (np.diff(months) % every).any():
        return None
    plain = Monthly(int(months[-1]), every, float(np.sort(offsets)[len(t) // 2]))
    choices = (replace(plain, roll=roll) for roll in (None, "forward", "backward"))
    return min(choices, key=lambda choice: np.abs(choice.times((months - months[-1]) // every) - t).sum())


def _open_slots(ticks: Array, count: int) -> Array | None:
    """Return which of a cycle's `count` slots have rows, if those are regular. Cycles without any rows do not count."""
    cycles, phases = np.divmod(ticks, count)
    chances = np.full(count, len(np.unique(cycles)))
    chances[: phases[0]] -= 1
    chances[phases[-1] + 1 :] -= 1
    seen = np.bincount(phases, minlength=count)
    is_open = seen > _OPEN * chances
    is_regular = seen[is_open].sum() >= _FILLED * max(chances[is_open].sum(), len(ticks))
    return is_open if is_regular and chances.min() >= 2 else None


def _weekly(t: Array, step: float) -> Weekly | None:
    per_day = max(round(DAY / step), 1)
    step, count = DAY / per_day, 7 * per_day
    ticks = (t - t[-1]) / step
    on_time = np.abs(ticks - np.rint(ticks)) < tuned.ON_TIME
    if on_time.mean() < _FILLED or len(t) > (1 - _CLOSED / 2) * (1 - ticks[0]) or count > 7 * tuned.SLOTS:
        return None
    last, phase = divmod(t[-1] - _MONDAY, step)
    ticks = np.unique(np.rint(ticks[on_time]).astype(np.int64)) + int(last)
    is_open = _open_slots(ticks, count)
    if is_open is None and per_day > 1 and (hours := _open_slots(ticks, per_day)) is not None and not hours.all():
        # Under two weeks are known. A Saturday or Sunday that passed without rows is closed.
        passed = np.setdiff1d(np.arange(ticks[0] // per_day, ticks[-1] // per_day), ticks // per_day) % 7
        is_open = np.outer(~np.isin(np.arange(7), passed[passed >= 5]), hours).ravel()
    if is_open is None or is_open.mean() > 1 - _CLOSED:
        return None
    return Weekly(phase + step * np.flatnonzero(is_open), int(is_open.reshape(7, -1).any(axis=1).sum()))


def read_calendar(t: Array, step: float, dated: bool) -> Calendar:
    """Return the calendar of rising, distinct times whose usual interval is `step`."""
    found: Calendar | None = None
    if dated and len(t) > 1:
        usual = float(np.sort(np.diff(t))[len(t) // 2 - 1])
        if not usual % DAY and abs(usual - step) <= DAY / 24:  # a change of the clocks has biased the mean interval
            step = usual
        found = _monthly(t, step) if step > _WEEK else _weekly(t, step) if step < 0.9 * _WEEK else None
    return found or Even(float(t[-1]), step)


@dataclass(frozen=True)
class Zoned:
    """A calendar that is kept by the clocks of a time `zone`, for times in UTC."""

    local: Calendar
    zone: str

    def slots(self, t: Array) -> Array:
        return self.local.slots(local_times(t, self.zone))

    def times(self, slots: Array) -> Array:
        from pyarrow import compute

        moments = from_seconds(self.local.times(slots))
        return seconds(compute.assume_timezone(moments, self.zone, ambiguous="earliest", nonexistent="latest"))

    def steps(self, duration: float) -> float:
        return self.local.steps(duration)


def local_times(t: Array, zone: str | None) -> Array:
    """Return times in UTC as the clocks of a zone show them."""
    if zone is None:
        return t
    import pyarrow as pa
    from pyarrow import compute

    return seconds(compute.local_timestamp(pa.array(from_seconds(t)).cast(pa.timestamp("us", zone))))
