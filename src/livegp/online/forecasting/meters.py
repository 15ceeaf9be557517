"""Forecast a meter from the forecast of its running total: it never falls, unless it is due to be reset."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.quantiles import tabulated
from livegp.online.clock import usual_interval
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting.calendars import read_calendar


class Meter(NamedTuple):
    """A meter's running `totals` at rising times `t`, its latest `reading`, and the times of its `resets`."""

    t: Array
    totals: Array
    reading: float
    resets: Array

    def latest_resets(self, times: Array, step: float, dated: bool) -> Array:
        """Return the latest reset up to each future time, or NaN if none is due: only regular ones are foreseen."""
        if len(self.resets) < tuned.FEWEST_RESETS:
            return np.full(len(times), np.nan)
        calendar = read_calendar(self.resets, usual_interval(np.diff(self.resets).tolist()), dated)
        missed = np.abs(calendar.times(np.rint(calendar.slots(self.resets))) - self.resets) > step / 2
        due = calendar.times(np.floor(calendar.slots(times + step / 2)))
        return np.where((due > self.t[-1] + step / 2) & (missed.mean() <= 1 - tuned.ON_TIME_SHARE), due, np.nan)

    def readings(self, totals: Array, times: Array, due: Array) -> Array:
        """Turn quantiles of the total at rising `times` into those of the reading, given the resets that are `due`.

        After a reset, they are the quantiles of what the meter showed as long after earlier ones.
        """
        table = np.maximum.accumulate(np.maximum(totals - self.totals[-1], 0.0)) + self.reading
        resets = self.resets[self.resets > self.t[0]][-tuned.RESETS_KEPT - 1 : -1, None]
        if (later := ~np.isnan(due)).any() and len(resets):
            before = self.totals[np.searchsorted(self.t, resets) - 1]
            ends = self.t[np.searchsorted(self.t, self.resets[-len(resets) :, None]) - 1]
            since = np.interp(np.minimum(resets + (times - due)[later], ends), self.t, self.totals) - before
            table[later] = np.maximum(tabulated(since), 0.0)
        return table
