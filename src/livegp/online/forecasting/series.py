"""A model's remembered readings, laid on the slots of its calendar."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting.calendars import Calendar
from livegp.online.forecasting.periods import trailing_mean


class Series(NamedTuple):
    """A value for each slot up to the `last`, which has a reading.

    Attributes
    ----------
    rows
        The remembered row on each slot, or -1 where the value is only filled in.
    """

    values: Array
    rows: Array
    last: int

    def after(self, start: int) -> "Series":
        """Return the slots from position `start` on."""
        return Series(self.values[start:], self.rows[start:], self.last)


def on_slots(t: Array, y: Array, calendar: Calendar) -> Series | None:
    """Return the latest readings at rising times `t` slot by slot, or None if they are too few or too irregular."""
    positions = calendar.slots(t)
    slots = np.rint(positions)
    recent = slots > slots[-1] - tuned.SLOTS
    rows = np.flatnonzero(recent & (np.abs(positions - slots) < tuned.ON_TIME))
    if len(rows) < max(tuned.FEWEST_SLOTS, tuned.ON_TIME_SHARE * recent.sum()):
        return None
    # Go back as far as the slots are well enough filled, so that a long pause costs only what lies before it.
    filled = np.arange(len(rows), 0, -1) / (slots[rows[-1]] - slots[rows] + 1)
    rows = rows[np.argmax(filled >= tuned.OBSERVED_SHARE) :]
    places = (slots[rows] - slots[rows[0]]).astype(int)
    owners = np.full(places[-1] + 1, -1)
    owners[places] = rows
    known = np.flatnonzero(owners >= 0)
    if len(known) < tuned.FEWEST_SLOTS:
        return None
    return Series(np.interp(np.arange(len(owners)), known, y[owners[known]]), owners, int(slots[rows[-1]]))


def present_regime(series: Series) -> Series:
    """Drop what came before a lasting jump so large that no reading before it is near any reading since."""
    x, backward = series.values, series.values[::-1]
    if np.abs(np.diff(x)).max() <= tuned.BREAK / (2 + tuned.BREAK) * np.ptp(x):
        return series
    lowest, highest = np.minimum.accumulate(x)[:-1], np.maximum.accumulate(x)[:-1]
    low, high = np.minimum.accumulate(backward)[-2::-1], np.maximum.accumulate(backward)[-2::-1]
    gap = np.maximum(low - highest, lowest - high)
    breaks = np.flatnonzero(gap > tuned.BREAK * np.maximum(highest - lowest, high - low))
    return series.after(breaks[-1] + 1) if len(breaks) else series


def without_wild_values(x: Array) -> Array:
    """Pull in the few values that lie very far beyond all others."""
    rare = max(int(tuned.EXTREME_SHARE * len(x)), 1)
    low, high = np.sort(x)[[rare, -1 - rare]]
    return (
        np.clip(x, low - tuned.EXTREME_MARGIN * (high - low), high + tuned.EXTREME_MARGIN * (high - low))
        if high > low
        else x
    )


def filled_by_season(x: Array, observed: Array, period: int) -> Array:
    """Fill gaps with the mean cycle, moved to meet the readings on either side."""
    known = np.flatnonzero(observed)
    counts = np.bincount(known % period, minlength=period)
    phases = np.flatnonzero(counts)
    level = trailing_mean(x, period)
    means = np.bincount(known % period, (x - level)[known])[phases] / counts[phases]
    cycle = np.interp(np.arange(len(x)), phases, means, period=period)
    return cycle + np.interp(np.arange(len(x)), known, (x - cycle)[known])


def stabilizing_power(y: Array, period: int) -> float:
    """Return the power of values that are never negative under which their spread no longer grows with their level."""
    levels, changes = y[period:] + y[:-period], np.abs(y[period:] - y[:-period])
    upper = levels > levels.mean()
    counts = np.bincount(upper, minlength=2)
    if not counts.all() or not (sizes := np.bincount(upper, changes) / counts)[1]:
        return 1.0
    if not sizes[0]:
        return tuned.LEAST_POWER
    means = np.bincount(upper, levels) / counts
    growth = np.log(sizes[1] / sizes[0]) / np.log(means[1] / means[0])
    return float(np.clip(1 - growth, tuned.LEAST_POWER, 1.0))
