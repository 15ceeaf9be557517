"""From a model's remembered rows and its filter's prediction to the distribution of each future reading.

The forecast is a table of quantiles, which passes through these steps, each only where the past calls for it:

    filter → blend with the stacked forecasters → usual rate → holidays → wear → meter → bounds and whole numbers
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import DAY, YEAR
from livegp.core.prediction import Prediction
from livegp.core.quantiles import BAND, MEDIAN, SCORES, Tabulated, student_table, summed
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.unwrapped import Cumulative
from livegp.online.buffer import ERROR, HELD, INPUTS, TIME, Y
from livegp.online.clock import Clock
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting import series as past_series
from livegp.online.forecasting.calendars import Calendar, Zoned, local_times, read_calendar
from livegp.online.forecasting.holidays import Holidays, holiday_effects, read_holidays
from livegp.online.forecasting.meters import Meter
from livegp.online.forecasting.periods import Periods, choose_periods, repeated_cycles, resting_values
from livegp.online.forecasting.series import Series
from livegp.online.forecasting.shapes import Support, infer_support, meter_resets
from livegp.online.forecasting.wear import Wear, block_length, find_wear

if TYPE_CHECKING:
    from livegp.online.forecasting.stacking import Stacked

_HOUR = DAY / 24
_TINY = 1e-9  # of the readings' range: an error or a band that counts as none
_ROUNDING = 1e-4  # of a step or a second, by which a time may miss a slot and still be that slot's
_FAR_TAIL = MEDIAN + 9  # the quantile that about 1% lie above


@dataclass(frozen=True)
class ForecastOptions:
    """What the user has said that only forecasts use."""

    infers_shape: bool = False
    holidays: Holidays | None = None
    time_zone: str | None = None

    @classmethod
    def read(cls, infers_shape: bool, holidays: Any, time_zone: Any) -> "ForecastOptions":
        """Return the checked options."""
        if time_zone is not None:
            try:
                time_zone = ZoneInfo(str(time_zone)).key
            except (KeyError, ValueError, OSError):
                raise ValueError(f"time_zone must be a name such as 'Europe/Berlin', got {time_zone!r}.") from None
        return cls(infers_shape, read_holidays(holidays), time_zone)


class Past(NamedTuple):
    """What an engine remembers.

    Attributes
    ----------
    rows
        In the layout of `livegp.online.buffer`, oldest first, and sparser before the latest `SLOTS`.
    seasons, seeks_seasons
        The filter's periods, and whether others may be tried.
    is_own
        Whether the user has left the model to livegp.
    function
        With inputs: the filter's own results for rows of columns, at as many times.
    """

    rows: Array
    seasons: list[float]
    seeks_seasons: bool
    is_own: bool
    function: Callable[[Array, Array], Array] | None = None


def _wider(table: Array, other: Array, scale: float) -> Array:
    """Return the width of each row's band over that of the `other` table's."""
    widths = (each[:, BAND[1]] - each[:, BAND[0]] + _TINY * scale for each in (table, other))
    return np.divide(*widths)


def _stack_shares(errors: Array, found: "Stacked", wider: Array, reach: Array) -> Array:
    """Return the stack's weight beside the filter at each lead, whose `reach` is a share of the series.

    Their record is the size of their `errors` one step ahead, and how much `wider` the filter's calibrated band is.
    A filter whose errors are normal and as small as the stack's is the right model, and keeps its weight.
    """
    own, theirs = errors @ found.shares
    tails = np.sqrt(np.square(errors[0]) @ found.shares * 2 / np.pi) / own
    misfit = np.square((max(own / theirs - 1, 0) + max(tails - 1, 0)) / tuned.MISFIT)
    odds = tuned.STACK_ODDS * (own / theirs) ** tuned.RECORD_POWER * wider**tuned.SPREAD_POWER
    odds *= max(tails, 1) ** tuned.TAILS_POWER * misfit / (1 + misfit) / (1 + tuned.WINDOWS * reach)
    odds *= np.square(found.support / (found.support + tuned.FULL_SUPPORT))
    return odds / (1 + odds) * np.minimum(found.support, 1.0)


class Outlook:
    """One model's view of the future, for as long as it learns nothing more."""

    def __init__(
        self, past: Past | None, clock: Clock, likelihood: Likelihood | None, options: ForecastOptions, seed: int
    ) -> None:
        self._past, self._clock, self._likelihood, self._options, self._seed = past, clock, likelihood, options, seed
        self._step, rows = clock.step(), np.empty((0, INPUTS)) if past is None else past.rows
        if len(rows) and ((np.diff(rows[:, TIME]) < 0).any() or rows[-1, TIME] > clock.latest):
            rows = rows[rows[:, TIME] <= (clock.latest or 0.0)]  # the others were mistyped, or the clock was set back
            rows = rows[np.argsort(rows[:, TIME], kind="stable")]
        self._t, self._y, self._errors = rows[:, TIME], rows[:, Y], rows[:, ERROR]
        self._held, self._recent = rows[:, HELD] > 0, slice(-tuned.SLOTS, None)
        self.readings = self._t[self._recent], self._y[self._recent]
        # Inputs drive a meter's rate, not its reading, so its total goes by time alone.
        self._function = None if past is None or isinstance(likelihood, Cumulative) else past.function
        self._columns, self._is_own = rows[:, INPUTS:], past is not None and past.is_own and len(rows) > 0
        self._is_free = self._is_own and self._function is None

    @cached_property
    def calendar(self) -> Calendar:
        """The slots on which rows have come. The clock knows the latest times, also of rows without a reading."""
        clock, t = self._clock, self._t[self._recent]
        latest = (clock.latest or 0.0) - np.append(np.cumsum(clock.gaps[::-1])[::-1], 0.0)
        t = np.append(t[t < latest[0] - self._step / 2], latest)
        zone = self._options.time_zone if clock.dated else None
        if zone is None:
            return read_calendar(t, self._step, bool(clock.dated))
        local = read_calendar(np.unique(local_times(t, zone)), self._step, True)
        # Even steps within a day go by elapsed time, so that no hour is skipped or given twice.
        is_elapsed = self._step < DAY / 2 and local.steps(7 * DAY) * self._step > 6.9 * DAY
        return read_calendar(t, self._step, True) if is_elapsed else Zoned(local, zone)

    def _now(self) -> float:
        return float(np.rint(self.calendar.slots(np.array([self._clock.latest]))[0]))

    def times(self, steps: Array) -> Array:
        """Return the times that lie so many whole `steps` ahead."""
        return steps - 1.0 if self._clock.latest is None else self.calendar.times(self._now() + steps)

    def steps_until(self, time: float) -> int:
        """Return how many steps there are up to and including `time`."""
        nearest = np.rint(self.calendar.slots(np.array([time])))
        is_later = self.calendar.times(nearest) - time > min(self._step, 1.0) * _ROUNDING
        return int((nearest - is_later)[0] - self._now())

    @cached_property
    def meter(self) -> Meter | None:
        """The running total, if the target is a meter's reading."""
        (t, y), stated = self.readings, self._likelihood
        if isinstance(stated, Cumulative) and len(y):
            return Meter(t, y, stated.reading, np.array([time for time, _ in stated.resets]))
        if not (self._options.infers_shape and self._is_free) or (resets := meter_resets(y)) is None:
            return None
        offsets = np.zeros(len(y))
        offsets[resets] = y[resets - 1]
        return Meter(t, y + np.cumsum(offsets), y[-1], t[resets])

    @cached_property
    def support(self) -> Support:
        """The values that readings can take."""
        if self._options.infers_shape and self._past is not None:
            found = infer_support(self._y[self._recent], self._held[self._recent], not self._is_free)
            return found if self.meter is None else Support(0.0, np.inf, found.whole)
        return Support() if self._likelihood is None else Support(*self._likelihood.support)

    def allow(self, level: float) -> None:
        """Lift an inferred bound that `level` lies beyond: whoever asks about it knows that it can be read."""
        if self._options.infers_shape and not self.support.low <= level <= self.support.high:
            self.support = Support(whole=self.support.whole)

    @cached_property
    def _is_unrolled(self) -> bool:
        """Whether the series is a total across resets, of which the filter knows nothing."""
        return self.meter is not None and self.meter.totals[-1] != self._y[-1]

    def _wear(self, until: float) -> Wear | None:
        """Return the trend, if it may be speeding up, and that would show by this time."""
        if not (self._past and self._is_own) or self._is_unrolled:
            return None
        kept = ~self._held
        t, cycle = self._t[kept], max(self._past.seasons, default=0.0)
        if not len(t) or until - t[-1] <= tuned.WEAR_FROM * block_length(t, cycle):
            return None
        effects = self._effects(self._columns[kept], np.full(len(t), t[-1]))[0]
        return find_wear(t, self._y[kept] - effects, cycle, self._seed)

    def _effects(self, X: Array, t: Array) -> tuple[Any, Any]:
        """Return what the inputs `X` add to the readings beside the latest ones, and to their variance."""
        if self._function is None:
            return 0.0, 0.0
        own, latest = self._function(X, t), self._function(self._columns[-1:].repeat(len(t), axis=0), t)
        return own["mean"] - latest["mean"], np.maximum(own["std"] ** 2 - latest["std"] ** 2, 0.0)

    def _series(self) -> Series | None:
        """Return the readings by slot. Those last held back as spikes give way to the filter's prediction."""
        y = (self._y[self._recent] if self.meter is None else self.meter.totals).copy()
        if self.meter is None and 0 < (held := self._held[self._recent]).mean() < tuned.HELD_SHARE:
            doubted = np.logical_and.accumulate(held[::-1])[::-1]
            y[doubted] -= self._errors[self._recent][doubted]
        t = self._t[self._recent]
        if not (changes := self._clock_changes(t)).any():
            return past_series.on_slots(t, y, self.calendar)
        t = t + changes
        kept = t <= np.minimum.accumulate(t[::-1])[::-1]  # of an hour that came twice, the later
        series = past_series.on_slots(t[kept], y[kept], self.calendar)
        return series and series._replace(rows=np.where(series.rows < 0, -1, np.flatnonzero(kept)[series.rows]))

    def _clock_changes(self, t: Array) -> Array:
        """Return how far the zone's clocks are ahead of where they are now, if slots go by elapsed time.

        Habits keep to the clock, so the past is laid out by it. A meter's total and longer steps cannot be.
        """
        zone = self._options.time_zone if self._clock.dated else None
        if zone is None or isinstance(self.calendar, Zoned) or self.meter is not None or self._step > _HOUR:
            return np.zeros(len(t))
        t = np.append(t, self._t[-1])
        offsets = np.rint(local_times(t, zone) - t)
        return offsets[:-1] - offsets[-1]

    def _with_cycles(self, table: Array, series: Series, periods: Periods, leads: Array) -> Array:
        """Return the filter's quantiles, averaged with the mean cycle if the filter cannot know that well."""
        assert self._past is not None
        y, short = series.values, periods.short
        is_missed = periods.strength > tuned.STRONG_SEASON and not self._past.seasons and self.meter is None
        if not is_missed and len(y) >= tuned.YOUNG_CYCLES * short:
            return table
        theirs = repeated_cycles(y, short, leads)
        ratio = _wider(theirs, table, np.ptp(y))
        if is_missed:  # the filter's band leaves its spikes out, so its errors speak too
            errors = self._errors[self._recent][series.rows[short:][series.rows[short:] >= 0]]
            ratio = np.minimum(ratio, np.std(y[short:] - y[:-short]) / (errors.std() + _TINY * np.ptp(y)))
        return table + (theirs - table) / (1 + ratio[:, None] ** tuned.YOUNG_POWER)

    def _blended(self, table: Array, series: Series, leads: Array, alone: Array) -> Array:
        """Return the filter's quantiles, averaged with those of the stack, which some leads take `alone`."""
        from livegp.online.forecasting.intermittent import at_usual_rate
        from livegp.online.forecasting.stacking import stacked

        assert self._past is not None
        series = past_series.present_regime(series)
        if (observed := series.rows >= 0).sum() < tuned.FEWEST_SLOTS or not np.ptp(series.values):
            return table
        y = past_series.without_wild_values(series.values)
        steps, dated = self.calendar.steps, self._clock.dated and self._past.seeks_seasons
        usual = [steps(length) for length in (DAY, 7 * DAY, YEAR)] if dated else []
        span = np.ptp(y)
        probe = y if self.meter is None else np.diff(y, prepend=y[0])
        periods = choose_periods(probe / span, [steps(season) for season in self._past.seasons], usual)
        if periods.short and not observed.all():
            y = past_series.filled_by_season(y, observed, periods.long or periods.short)
        if periods.short and not self._is_unrolled:
            table = self._with_cycles(table, series._replace(values=y), periods, leads)
        power = 1.0
        if self.support.low >= 0 and self.meter is None and (self._likelihood is None or self._likelihood.is_linear):
            power = past_series.stabilizing_power(y := np.maximum(y, 0.0), periods.short or 1)
        # Nearly all of the forecasters level off, so a meter's mean rate is taken out for them.
        rate = 0.0 if self.meter is None or not np.ptp(np.diff(y)) > _TINY * span else np.diff(y).mean()
        y = y + rate * np.arange(len(y))[::-1]
        x = y**power
        center, spread = x.mean(), x.std()
        if not spread or (found := stacked((x - center) / spread, observed, periods, leads)) is None:
            return table

        def restored(standardized: Array) -> Array:
            values = center + spread * standardized
            return np.copysign(np.abs(values) ** (1 / power), values)

        theirs = restored(found.quantiles) + rate * leads[:, None]
        if self._is_unrolled:
            return theirs

        targets = found.origins + 1
        stack_errors = y[targets] - restored((x[targets] - center) / spread - found.errors)
        errors = np.abs([self._errors[self._recent][series.rows[targets]], stack_errors]) + _TINY * span
        shares = _stack_shares(errors, found, _wider(table, theirs, span), leads / len(y))
        table = table + np.where(alone & (found.support > 0), 1.0, shares)[:, None] * (theirs - table)
        if self.support.gap and not periods.short:
            return at_usual_rate(table, series.values, observed, leads)
        # Nights and closed hours: all but the far tail lies on the value at which they rest.
        rests = resting_values(y, periods.short, leads)[:, None]
        return np.where(np.isnan(rests), table, rests + np.maximum(table - table[:, _FAR_TAIL, None], 0.0))

    def _from_series(self, table: Array, t: Array) -> Array:
        """Return the table after the steps that need the past slot by slot."""
        holidays, steps = self._options.holidays if self._clock.dated else None, self.calendar.steps
        if not (len(self._y) and (self._is_free or holidays)) or (series := self._series()) is None:
            return table
        changes = self._clock_changes(np.append(t, self._t[-1] - 7 * DAY))
        leads = self.calendar.slots(t + changes[:-1]) - series.last
        whole = np.rint(leads)
        rows = np.flatnonzero((whole >= 1) & (np.abs(leads - whole) < tuned.ON_TIME))
        if not len(rows):
            return table
        table, leads, effects = table.copy(), whole[rows].astype(int), None
        infers = holidays is None and self._clock.dated and self.meter is None and len(series.values) > 2 * steps(YEAR)
        per_day = round(steps(DAY))
        if (holidays or infers) and abs(steps(DAY) - per_day) < tuned.PHASE_SLIP * per_day:
            times = self.calendar.times(series.last + np.append(np.arange(1 - len(series.values), 1), leads))
            per_week = per_day * round(steps(7 * DAY) / per_day)
            local = local_times(times, self._options.time_zone) - self._clock_changes(times)
            effects = holiday_effects(series, holidays, local, leads, per_day, per_week)
            series = effects.series
        # The filter has learned past holidays as they were, so it would count part of their effect again.
        # And its seasons go by elapsed time, so they are an hour out for a week after the clocks have changed.
        alone = (changes[rows] != changes[-1]) | (changes[rows] != 0) | (effects is not None and effects.shift != 0)
        near = leads < (len(series.values) if not self._is_unrolled else tuned.SLOTS)
        if self._is_free and near.any():
            table[rows[near]] = self._blended(table[rows[near]], series, leads[near], alone[near])
        if effects is not None and self.meter is None:
            table[rows] = summed(table[rows], effects.shift[:, None] + effects.doubt[:, None] * SCORES)
        return table

    def refined(self, latent: Prediction, X: Array, t: Array) -> Prediction | None:
        """Return the forecast at rising future times, or None if the filter's `latent` prediction needs no more."""
        wear = self._wear(t[-1])
        if self._past is None or not (
            self._is_free or wear or self._options.holidays or self.meter or self.support != Support()
        ):
            return None
        table = self._from_series(student_table(latent), t)
        if wear is not None and wear.shares(t[-1:]).any():
            table = wear.mixed_table(table, t, *self._effects(X, t), self._seed)
        low, high, whole, gap = self.support
        if gap and not whole:
            table = np.where(table < gap / 2, np.minimum(table, 0.0), table)
        if self.meter is not None:
            due = self.meter.latest_resets(t, self._step, bool(self._clock.dated))
            floors = np.where(np.isnan(due), self.meter.reading, 0.0)
            return Tabulated(self.meter.readings(table, t, due), floors, high, whole).replacing(latent)
        shaped = Tabulated(table, low, high, whole)
        return shaped.replacing(latent) if self._likelihood is None else self._likelihood.from_table(shaped, latent)

    def covariance(self, K: Array, t: Array) -> Array:
        """Return the filter's covariance `K` of readings at rising times, with what wear adds to it."""
        if self._is_free and self.support.gap:  # the filter's variance is then mostly its level's, not the readings'
            from livegp.online.forecasting.intermittent import dependence

            kept = dependence(self.readings[1], np.ones(1, int))
            K = kept * K + (1 - kept) * np.diag(K.diagonal())
        wear = self._wear(t[-1])
        return K if wear is None else wear.mixed_covariance(K, t, self._seed)

    def rising(self, draws: Array, t: Array) -> Array:
        """Return sampled paths, of which those of a meter never fall between its resets."""
        if self.meter is None:
            return draws
        due = np.nan_to_num(self.meter.latest_resets(t, self._step, bool(self._clock.dated)), nan=self._t[-1])
        return np.hstack([np.sort(part) for part in np.split(draws, np.flatnonzero(np.diff(due)) + 1, axis=1)])

    @property
    def age(self) -> int:
        """The steps since the oldest row that is remembered."""
        return round(self._now() - self.calendar.slots(self._t[:1])[0]) if len(self._t) else len(self._clock.gaps)
