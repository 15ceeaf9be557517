"""Holidays: which days they are, and how far each departs from what its weekday usually brings.

A holiday is taken to be like the weekly day of rest, until earlier ones say otherwise. Its departure is

    likeness · (rest day − normal day) + offset

at each time of day, with both numbers fitted over all holidays, and then over those of the same name.
"""

from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import DAY, from_seconds
from livegp.core.extras import needs
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting.series import Series

Holidays = str | dict[int, str]  # a country's code, or names by the day since 1970


@lru_cache(256)
def _public(country: str, year: int) -> dict[int, str]:
    code, _, region = country.partition("-")
    with needs("holidays"):
        from holidays import country_holidays
    days = country_holidays(code, region or None, years=year)
    return {(day - date(1970, 1, 1)).days: name for day, name in days.items()}


def read_holidays(option: Any) -> Holidays | None:
    """Check the `holidays` option: a country such as ``"US"`` or ``"DE-BY"``, dates, or a dict from date to name."""
    if option is None:
        return None
    try:
        if isinstance(option, str) and option[:1].isalpha():
            _public(option.upper(), 2000)
            return option.upper()
        if getattr(option, "expand", False):  # the holidays package adds each year as it is asked for
            raise ValueError("this calendar has no fixed dates, so give its country's code")
        named = option if isinstance(option, Mapping) else dict.fromkeys(np.ravel(np.asarray(option, object)), "")
        if not all(isinstance(day, str | date | np.datetime64) for day in named):
            raise ValueError("not all of these are dates")
        days = np.array([str(day)[:10] for day in named], "datetime64[D]")
        if np.isnat(days).any():
            raise ValueError("a date is missing")
        return dict(zip(days.astype(int).tolist(), map(str, named.values()), strict=True))
    except (NotImplementedError, ValueError) as error:
        raise ValueError(
            f"holidays must be a country such as 'US' or 'DE-BY', or dates such as '2024-12-25', got {option!r}: "
            f"{error}."
        ) from None


def _medians(values: Array) -> Array:
    """Return the median of each row without its NaN, or NaN if it has nothing else."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    return np.take_along_axis(np.sort(values), np.hstack([counts - 1, counts]) // 2, axis=1).mean(axis=1)


def _recurring(departures: Array, t: Array) -> Array:
    """Return a number for each time whose day of the year has been odd more often than chance explains, or −1.

    The first times have `departures` from their weekday's usual. A day of the year is a date, or a weekday that is
    counted from the start or the end of its month. The ranks of its departures are combined by Fisher's method.
    Dates are taken first, the surest before others, and a day that is taken speaks for nothing else.
    """
    from scipy.special import gammaincc

    days = (t // DAY).astype(int).astype("datetime64[D]")
    months, weekdays = days.astype("datetime64[M]"), (days.astype(int) + 3) % 7
    since, left = (days - months).astype(int), (months + 1 - days).astype(int) - 1
    kinds = np.array([since, 31 + weekdays + 7 * (since // 7), 66 + weekdays + 7 * (left // 7)])
    keys, names = 12 * kinds + months.astype(int) % 12, np.full(len(t), -1)
    # A date shows little in the years when it falls on a weekend.
    kind, seen = np.nonzero(~np.isnan(departures) & ((kinds >= 31) | (weekdays < 5))[:, : len(departures)])
    known, ordered = keys[kind, seen], np.sort(departures[~np.isnan(departures)])
    as_far = np.searchsorted(ordered, departures, "right"), len(ordered) - np.searchsorted(ordered, departures)
    surprises, tried = np.log(len(ordered) / np.array(as_far)[:, seen]), 2 * np.count_nonzero(np.bincount(known))
    while len(known):
        counts, sums = np.bincount(known), np.maximum(*(np.bincount(known, side) for side in surprises))
        chances = tried * gammaincc(np.maximum(counts, 1), sums)
        if not len(sure := np.flatnonzero((chances < tuned.FALSE_HOLIDAYS) & (counts > 1))):
            break
        best = min(sure, key=lambda key: (key >= 12 * 31, chances[key]))
        names[(keys == best).any(axis=0) & (names < 0)] = best
        rest = (names[seen] < 0) & (chances[known] < tuned.FALSE_HOLIDAYS)
        known, seen, surprises = known[rest], seen[rest], surprises[:, rest]
    return names


def _names(holidays: Holidays, t: Array) -> Array:
    """Return a number for the holiday at each local time, or −1."""
    days, places = np.unique(t // DAY, return_inverse=True)
    if isinstance(country := holidays, str):
        years = np.unique(from_seconds(days * DAY).astype("datetime64[Y]")).astype(int) + 1970
        holidays = {
            day: name for year in years[years < 10_000].tolist() for day, name in _public(country, year).items()
        }
    assert isinstance(holidays, dict)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(holidays.values()))}
    return np.array([numbers[holidays[day]] if day in holidays else -1 for day in days.astype(int).tolist()])[places]


class Effects(NamedTuple):
    """The past without its holidays, and the shift and the added deviation of each future slot."""

    series: Series
    shift: Array
    doubt: Array


def _fit(A: Array, departures: Array, guess: Array, per_day: int) -> Array:
    """Return the likeness and the offset, drawn towards a `guess`. The columns of `A` are about 1 in size."""
    misses, (likeness, offset) = departures - A @ guess, tuned.HOLIDAY_PRIORS
    # A miss far beyond the rest day's own contrast is an offset, and says nothing of the likeness.
    ridge = per_day * np.diag([likeness * max(misses @ misses / max(len(misses), 1), 1.0), offset])
    return guess + np.linalg.solve(A.T @ A + ridge, A.T @ misses)


def holiday_effects(
    series: Series, holidays: Holidays | None, t: Array, leads: Array, per_day: int, per_week: int
) -> Effects:
    """Return the effects at whole `leads`. `t` has the local times of the series' slots, then those of the leads.

    Without `holidays`, those that come every year are found from the series.
    """
    x, n, weeks = series.values, len(series.values), np.arange(-tuned.NORMAL_WEEKS, tuned.NORMAL_WEEKS + 1)
    ordinary = np.append(np.where(series.rows < 0, np.nan, x), np.nan)  # the last stands for all before and after

    def usual(places: Array) -> Array:
        """The median at these times of the week, in the weeks nearest to them."""
        places = places - np.maximum((places - n) // per_week, 0) * per_week
        return np.nan_to_num(_medians(ordinary[np.clip(places[:, None] + per_week * weeks, -1, n)]), nan=x.mean())

    names = _recurring(ordinary[:n] - usual(np.arange(n)), t) if holidays is None else _names(holidays, t)
    special, shift, doubt = np.flatnonzero(names >= 0), np.zeros(len(t)), np.zeros(len(t))
    if not len(special) or n < 2 * per_week:
        return Effects(series, shift[n:], doubt[n:])
    ordinary[special[special < n]] = np.nan
    places = np.append(np.arange(n), n - 1 + leads)[special]
    midnight = int(np.argmax(np.diff(t[:n] // DAY) > 0)) + 1
    days = usual(n - per_week + (np.arange(per_week) + midnight - n) % per_week).reshape(-1, per_day)
    rest = int(np.abs(days - np.median(days, axis=0)).sum(axis=1).argmax())
    normal = usual(places)
    contrast = usual(places + (rest - (places - midnight) // per_day % len(days)) * per_day) - normal
    size = np.sqrt(np.mean(np.square(days[rest] - np.median(days, axis=0)))) or 1.0
    A = np.column_stack([contrast / size, np.ones(len(places))])
    seen = (special < n) & (series.rows.take(special, mode="clip") >= 0)
    departures = (x.take(special, mode="clip") - normal) / size
    shared = _fit(A[seen], departures[seen], np.array([1.0, 0.0]), per_day)
    scatter = np.square(departures - A @ shared)[seen].sum() / (seen.sum() + per_day)
    for name in np.unique(names[n:][names[n:] >= 0]):
        own = names[special] == name
        shift[special[own]] = size * A[own] @ _fit(A[own & seen], departures[own & seen], shared, per_day)
        variance = size**2 * scatter + np.square(tuned.HOLIDAY_DOUBT * shift[special[own]])
        doubt[special[own]] = np.sqrt(variance / (1 + np.sum(own & seen) / per_day))
    values, rows, past = x.copy(), series.rows.copy(), special < n
    values[special[past]], rows[special[past]] = normal[past], -1
    return Effects(Series(values, rows, series.last), shift[n:], doubt[n:])
