"""One sensor against time: seasons, forecasts and alarms."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from livegp import StreamGP


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def wave(t, period):
    return np.sin(2 * np.pi * t / period)


def periods(model):
    return [value for name, value in model.hyperparameters.items() if name.endswith(".period")]


def hours(count):
    return np.datetime64("2024-01-01") + np.arange(count) * np.timedelta64(1, "h")


@pytest.mark.parametrize("period", [7, 37.3, 300])
def test_a_season_is_found_and_forecast(rng, period):
    t = np.arange(3300)
    clean = wave(t, period) + 0.5 * wave(t + 1, period / 2)
    model = StreamGP()
    model.learn_many(None, (clean + 0.2 * rng.normal(size=len(t)))[:3000])
    assert periods(model) == pytest.approx([period], rel=0.003)
    forecast = model.forecast(300)
    assert forecast.time == pytest.approx(t[3000:])
    assert np.sqrt(np.mean((forecast.mean - clean[3000:]) ** 2)) < 0.1
    assert 0.15 < forecast.std.min() < forecast.std.max() < 0.3


@pytest.mark.parametrize("per_hour", [1, 60])
def test_day_and_week_at_once(rng, per_hour):
    week = 168 * per_hour
    i = np.arange(8 * week)
    t = np.datetime64("2024-01-01") + i * np.timedelta64(3600 // per_hour, "s")
    clean = wave(i, week / 7) + 0.7 * wave(i, week)
    model = StreamGP()
    model.learn_many(None, (clean + 0.2 * rng.normal(size=len(i)))[:-week], t[:-week])
    forecast = model.forecast(week)
    assert (forecast.time == t[-week:]).all()
    assert np.sqrt(np.mean((forecast.mean - clean[-week:]) ** 2)) < 0.12


@pytest.mark.parametrize("memory", [0.0, 0.9, 1.0])
def test_no_season_is_invented(rng, memory):
    y = rng.normal(size=5000)
    for i in range(1, len(y)):
        y[i] += memory * y[i - 1]
    model = StreamGP()
    prediction = model.learn_many(None, y)
    assert periods(model) == []
    assert np.std((y - prediction.mean)[1000:]) < 1.04


def test_a_short_season_outlasts_the_search_for_long_ones(rng):
    y = wave(np.arange(40_000), 48) + np.cumsum(rng.normal(size=40_000)) * 0.02 + 0.2 * rng.normal(size=40_000)
    model = StreamGP()
    for part in np.split(y, 10):
        model.learn_many(None, part)
        assert periods(model)[0] == pytest.approx(48, rel=0.002)


def test_named_periods(rng):
    y = wave(np.arange(84), 24) + 0.1 * rng.normal(size=84)
    model = StreamGP(periods="1d")
    model.learn_many(None, y[:60], hours(60))
    assert periods(model) == [86400]
    assert np.std(model.forecast(24).mean - y[60:]) < 0.25


def test_seasons_help_beside_inputs(rng):
    x = rng.normal(size=2048)
    y = x + wave(np.arange(2048), 24) + 0.1 * rng.normal(size=2048)
    model = StreamGP()
    model.learn_many(x[:2000], y[:2000], hours(2000))
    assert np.std(model.forecast(48, x[2000:]).mean - y[2000:]) < 0.15


def test_irregular_steps_and_repeated_times(rng):
    t = np.cumsum(rng.exponential(size=3000) * (rng.random(3000) < 0.9))
    y = wave(t, 40) + 0.1 * rng.normal(size=3000)
    model = StreamGP()
    prediction = model.learn_many(None, y, t)
    assert periods(model) == pytest.approx([40], rel=0.003)
    assert np.std((y - prediction.mean)[1000:]) < 0.11


def test_the_band_of_a_random_walk_grows_as_the_root_of_the_lead():
    bands = []
    for seed in range(10):
        model = StreamGP()
        model.learn_many(None, np.cumsum(np.random.default_rng(seed).normal(size=8000)))
        bands.append(model.forecast(200).std)
    assert np.mean(bands, axis=0) == pytest.approx(np.sqrt(np.arange(1, 201)), rel=0.2)
    assert np.mean(np.diff(bands) > 0) > 0.99


def test_a_gap_widens_the_band(rng):
    t = np.append(np.arange(1000), 1500 + np.arange(200))
    y = np.cumsum(rng.normal(size=1700))[t]
    prediction = StreamGP().learn_many(None, y, t)
    assert prediction.std[1000] > 8 * prediction.std[999]
    assert prediction.std[1005] < 1.5


@pytest.mark.parametrize("back", [12, 100_000])
def test_time_that_steps_back(rng, back):
    t = np.arange(2000.0)
    t[1000:] -= back
    y = np.cumsum(rng.normal(size=2000))
    model = StreamGP()
    assert np.std((y - model.learn_many(None, y, t).mean)[1030:]) < 1.12
    assert model.forecast(1).time == t[-1] + 1


def test_daylight_saving_is_no_gap(rng):
    utc = [datetime(2024, 10, 20, tzinfo=ZoneInfo("UTC")) + timedelta(hours=i) for i in range(300)]
    local = [moment.astimezone(ZoneInfo("Europe/Berlin")) for moment in utc]
    y = rng.normal(size=300).cumsum()
    assert (StreamGP().learn_many(None, y, local).mean == StreamGP().learn_many(None, y, utc).mean).all()


def test_degradation_is_extrapolated_with_its_crossing_time(rng):
    clean = 2 - 0.002 * np.arange(400)
    model = StreamGP()
    model.learn_many(None, clean[:300] + 0.01 * rng.normal(size=300))
    assert model.forecast(100).mean == pytest.approx(clean[300:], abs=0.04)
    crossed = model.crossing_probability(1.3, 100, direction="below")
    assert crossed[20] < 0.02
    assert crossed[80] > 0.95
    assert (np.diff(crossed) >= 0).all()


def test_crossing_a_level_matches_simulated_random_walks(rng):
    y = np.cumsum(rng.normal(size=8000))
    model = StreamGP()
    model.learn_many(None, y)
    expected = (np.maximum.accumulate(rng.normal(size=(20_000, 50)).cumsum(axis=1), axis=1) > 5).mean(axis=0)
    assert model.crossing_probability(y[-1] + 5, 50) == pytest.approx(expected, abs=0.12)


def test_alarms_are_rare_and_catch_every_spike(rng):
    y = 3 * wave(np.arange(20_000), 96) + rng.normal(size=20_000)
    assert StreamGP().learn_many(None, y).alarm.mean() < 1e-3
    spiked = np.arange(300, 20_000, 97)
    y[spiked] += 10 * rng.choice([-1, 1], len(spiked))
    prediction = StreamGP().learn_many(None, y)
    assert prediction.alarm[spiked].all()
    assert np.delete(prediction.alarm, spiked).mean() < 1e-3
    assert np.std((y - prediction.mean)[spiked + 1]) < 1.2
    assert prediction.shift.sum() <= 1


@pytest.mark.parametrize("dof", [4, 1000])
@pytest.mark.parametrize("rate", [0.01, 0.001])
def test_the_alarm_rate_is_calibrated(rng, rate, dof):
    alarms = StreamGP(alarm_rate=rate).learn_many(None, rng.standard_t(dof, 40_000)).alarm[10_000:]
    assert rate / 2 < alarms.mean() < rate * 1.7


@pytest.mark.parametrize("size", [2, 1e4])
def test_a_shift_alarms_once_and_is_adopted(rng, size):
    y = wave(np.arange(3000), 50) + 0.1 * rng.normal(size=3000)
    y[2000:] += size
    prediction = StreamGP().learn_many(None, y)
    assert prediction.alarm[2000]
    assert np.flatnonzero(prediction.shift) == pytest.approx([2003], abs=2)
    assert prediction.alarm[2006:].sum() <= 3
    assert np.std((y - prediction.mean)[2010:]) < 0.115


def test_a_slow_departure_alarms(rng):
    t = np.arange(6000)
    y = wave(t, 50) + 0.1 * rng.normal(size=6000) + 2 * np.clip(t - 5000, 0, 80) / 80
    alarms = np.flatnonzero(StreamGP().learn_many(None, y).alarm[5000:])
    assert alarms[0] < 80
    assert len(alarms) < 12
