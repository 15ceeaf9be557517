"""Months, business days, working hours and holidays."""

import numpy as np
import pandas as pd
import pytest

from livegp import EnKFGP, StreamGP

NOISE = np.random.default_rng(0).normal(size=3000)


@pytest.mark.parametrize(
    ("frequency", "rows"),
    [
        ("MS", 3),
        ("MS", 48),
        ("ME", 30),
        ("BME", 30),
        ("BMS", 30),
        ("QS", 9),
        ("QE", 9),
        ("YS", 6),
        ("30D", 20),
        ("28D", 20),
        ("W", 20),
        ("B", 13),
        ("B", 200),
        ("bh", 100),
        ("bh", 300),
        ("h", 50),
    ],
)
def test_the_calendar_continues(frequency, rows):
    t = pd.date_range("2021-01-04", periods=rows + 45, freq=frequency)
    model = StreamGP()
    model.learn_many(None, NOISE[:rows], t[:rows])
    assert (model.forecast(45).time == t[rows:]).all()
    assert (model.forecast(until=t[rows + 7]).time == t[rows : rows + 8]).all()


def test_the_ensemble_filter_keeps_the_calendar_too():
    t, model = pd.date_range("2021-01-01", periods=20, freq="MS"), EnKFGP()
    model.learn_many(None, NOISE[:15], t[:15])
    assert (model.forecast(5).time == t[15:]).all()


def test_shifts_by_the_minute_and_days_with_gaps():
    t = pd.date_range("2024-03-06", "2024-03-17", freq="min")
    t = t[(t.day_of_week < 5) & (t.hour >= 9) & (t.hour < 17)]
    model = StreamGP()
    model.learn_many(None, NOISE[:2400], t[:2400])
    assert (model.forecast(1400).time == t[2400:3800]).all()
    days, model = pd.date_range("2024-01-01", periods=100)[NOISE[:100] > -0.6], StreamGP()
    model.learn_many(None, NOISE[: len(days)], days)
    assert (np.diff(model.forecast(14).time) == np.timedelta64(1, "D")).all()


@pytest.mark.parametrize("frequency", ["MS", "D", "h"])
def test_a_time_zone_keeps_local_midnights(frequency):
    t = pd.date_range(end="2024-04-01", periods=100, freq=frequency, tz="Europe/Berlin")
    model = StreamGP(time_zone="Europe/Berlin")
    model.learn_many(None, NOISE[:60], t[:60])
    assert (model.forecast(40).time == t[60:].tz_convert(None)).all()


@pytest.mark.parametrize(("start", "frequency", "per_hour"), [("2024-02-15", "h", 1), ("2024-09-12", "30min", 2)])
@pytest.mark.parametrize("hours", [1060, 1083.5, 1100])
def test_a_daily_shape_keeps_to_the_clock_when_that_changes(start, frequency, per_hour, hours):
    t, rows = pd.date_range(start, periods=1130 * per_hour, freq=frequency, tz="Europe/Berlin"), int(hours * per_hour)
    clean = 10 + 8.0 * ((t.hour >= 8) & (t.hour < 17))
    model = StreamGP(time_zone="Europe/Berlin")
    model.learn_many(None, clean[:rows] + 0.3 * NOISE[:rows], t[:rows])
    forecast = model.forecast(len(t) - rows)
    assert (forecast.time == t[rows:].tz_convert(None)).all()
    assert forecast.mean == pytest.approx(clean[rows:], abs=1)


@pytest.mark.parametrize("years", [4, 5, 6])
def test_a_peak_every_december_is_no_spike(years):
    t = pd.date_range("2015-01-01", periods=12 * years, freq="MS")
    for noise in NOISE[: 3 * len(t)].reshape(3, -1):
        model = StreamGP()
        model.learn_many(None, 100 + 10 * (t.month == 12) + noise, t)
        assert model.forecast(12).mean == pytest.approx([100] * 11 + [110], abs=2.5)


def test_a_weekly_shape_over_business_days():
    t = pd.date_range("2023-01-02", periods=310, freq="B")
    clean = np.array([5.0, 0, 1, 0, -4])[t.day_of_week]
    model = StreamGP()
    model.learn_many(None, (clean + 0.3 * NOISE[:310])[:300], t[:300])
    assert model.forecast(10).mean == pytest.approx(clean[300:], abs=0.35)


def test_a_season_from_two_years_of_months():
    t = pd.date_range("2020-01-01", periods=36, freq="MS")
    clean = 100 + 30 * np.sin(2 * np.pi * np.arange(1, 37) / 12)
    for periods in None, "1y":
        model = StreamGP(periods=periods)
        model.learn_many(None, clean[:24] + 2 * NOISE[:24], t[:24])
        low, high = (forecast := model.forecast(12)).interval()
        assert np.sqrt(np.mean((forecast.mean - clean[24:]) ** 2)) < 6
        assert ((low < clean[24:]) & (clean[24:] < high) & (high - low < 45)).all()


@pytest.mark.parametrize("holidays", ["US", ["2024-05-27", "2024-06-19", "2024-07-04"]])
def test_a_holiday_is_forecast_as_a_day_of_rest(holidays):
    t = pd.date_range("2024-05-01", "2024-07-05 23:00", freq="h")
    is_off = (t.day_of_week >= 5) | t.normalize().isin(pd.to_datetime(["2024-05-27", "2024-06-19", "2024-07-04"]))
    clean = 20 + 10 * (~is_off & (t.hour >= 8) & (t.hour < 18))
    model = StreamGP(holidays=holidays)
    model.learn_many(None, (clean + 0.5 * NOISE[: len(t)])[:-72], t[:-72])
    assert model.forecast(72).mean == pytest.approx(clean[-72:], abs=1.5)


def test_each_holiday_has_its_own_effect():
    t = pd.date_range("2019-01-01", "2023-12-31")
    effect = np.select([t.strftime("%m-%d") == "12-25", t.strftime("%m-%d") == "12-26"], [-60, 40], 0)
    model = StreamGP()
    model.learn_many(None, (100 + effect + 3 * NOISE[: len(t)])[:-10], t[:-10])
    model.use_calendar({day: day.day for day in t[effect != 0]})
    assert model.forecast(10).mean == pytest.approx(100 + effect[-10:], abs=10)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("holidays must be a country", lambda: StreamGP(holidays="Atlantis")),
        ("holidays must be a country", lambda: StreamGP(holidays=[3])),
        ("holidays need dates", lambda: StreamGP(holidays="US").learn_one(None, 1.0)),
        ("holidays need a StreamGP", lambda: EnKFGP().use_calendar("US")),
        ("time_zone must be", lambda: StreamGP(time_zone="Mars")),
        ("either steps or until", lambda: StreamGP().forecast(3, until=5)),
        ("until must lie", lambda: StreamGP().forecast(until=5)),
        ("must rise", lambda: StreamGP().forecast([2.0, 1.0])),
        ("Learn some first", lambda: StreamGP().time_to(1.0)),
    ],
)
def test_bad_questions_are_refused(message, call):
    with pytest.raises(ValueError, match=message):
        call()


def test_days_that_are_odd_every_year_are_found():
    t = pd.date_range("2019-01-01", "2024-12-31")
    is_off = ((t.month == 12) & (t.day == 25)) | ((t.month == 11) & (t.day_of_week == 3) & ((t.day - 1) // 7 == 3))
    clean, noise = np.where(is_off | (t.day_of_week >= 5), 40.0, 100.0), np.random.default_rng(0).normal(size=len(t))
    for holidays in None, []:
        model = StreamGP(holidays=holidays)
        model.learn_many(None, (clean + 2 * noise)[:-60], t[:-60])
        assert (abs(model.forecast(60).median - clean[-60:]) < 8).all() == (holidays is None)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(("frequency", "rows"), [("D", 45), ("W", 20)])
def test_a_past_change_of_the_clocks_leaves_days_whole(zone, frequency, rows):
    t = pd.date_range(end="2024-05-01", periods=rows, freq=frequency, tz="Europe/Berlin")
    model = StreamGP(time_zone=zone)
    model.learn_many(None, NOISE[: len(t) - 2], t[:-2])
    assert (model.forecast(2).time == t[-2:].tz_convert(None)).all()
