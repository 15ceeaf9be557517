"""Trends that speed up, and the time left."""

import numpy as np
import pytest
from scipy.signal import lfilter

from livegp import StreamGP
from livegp.online.forecasting.wear import find_wear

AGE = np.arange(1300.0)
WEAR = 1 + 0.2 * np.exp(AGE / 350)


def learned(y, t=None):
    model = StreamGP()
    model.learn_many(None, y, t)
    return model


@pytest.mark.parametrize("season", [0, 0.3])
@pytest.mark.parametrize("sign", [1, -1])
def test_wear_that_speeds_up_is_followed(sign, season):
    y = sign * (WEAR + season * np.sin(AGE * np.pi / 12) + 0.02 * np.random.default_rng(0).normal(size=1300))
    model, level = learned(y[:1000]), sign * (WEAR[1220] + season)
    low, high = model.forecast(300).interval()
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) > 0.85
    left = model.time_to(level)
    assert left.direction == ("above" if sign > 0 else "below")
    assert left.median == pytest.approx(np.argmax(sign * y[1000:] > sign * level), abs=25)
    assert left.interval()[1] < 300


def test_the_band_of_the_time_left_is_honest():
    rng, ranks, medians = np.random.default_rng(1), [], []
    for _ in range(20):
        y = np.exp((np.arange(300) - 200) * rng.uniform(0.012, 0.025)) + 0.1 * rng.normal(size=300)
        left = learned(y[: np.argmax(y > 1.2) - 29]).time_to(1.2, 100)
        ranks.append(left.probabilities[29])
        medians.append(left.median)
    assert np.mean((np.array(ranks) > 0.05) & (np.array(ranks) < 0.95)) >= 0.75
    assert np.median(np.abs(np.array(medians) - 30)) < 10


@pytest.mark.parametrize("make", [lambda e: e, np.cumsum, lambda e: e + AGE[:300] / 50])
def test_wear_is_seldom_invented(make):
    rng = np.random.default_rng(0)
    found = [find_wear(AGE[:300], make(rng.normal(size=300)), 0.0, 0) for _ in range(50)]
    assert np.mean([wear.probability * np.mean(wear.draws.curves > 0) if wear else 0 for wear in found]) < 0.1


def test_time_left_in_dates_and_beyond_the_horizon():
    t = np.datetime64("2024-01-01T00") + np.arange(3000)
    model = learned(50 - np.arange(3000) / 1000 + 0.05 * np.random.default_rng(0).normal(size=3000), t)
    left = model.time_to(45)
    assert left.start == t[-1]
    assert left.median / np.timedelta64(1, "h") == pytest.approx(1900, abs=150)  # noise passes it first
    never = model.time_to(60, 50)
    assert never.probability < 0.01
    assert np.isnat(never.median)
    assert "NaT" in repr(never)


def test_wear_is_followed_beside_an_input():
    rng, trend, chances = np.random.default_rng(0), 0.05 * np.exp(np.arange(500) / 100), []
    for load, noise in rng.normal(size=(6, 2, 500)):
        y, model = trend + 0.1 * load + 0.05 * noise, StreamGP()
        model.learn_many(load[:300, None], y[:300])
        forecast, left = model.forecast(X=load[300:360, None]), model.time_to(2.0, X=load[300:, None])
        assert np.corrcoef(np.diff(forecast.median), np.diff(load[300:360]))[0, 1] > 0.95
        assert abs(forecast.median[-1] - y[359]) < 0.4 and abs(model.time_to(2.0).median - 62) < 20
        chances.append(left.interval()[0] <= np.argmax(y > 2) - 299 <= left.interval()[1])
    assert sum(chances) >= 5


@pytest.mark.parametrize("upset", ["swelling", "over"])
def test_an_upset_that_builds_over_several_rows_is_not_wear(upset):
    rng, chances = np.random.default_rng(0), []
    for noise in rng.normal(size=(10, 400)):
        if upset == "swelling":  # a smooth process runs wild for its last 20 rows
            y = np.interp(AGE[:400] / 8, AGE[:400], noise) + np.interp(AGE[:400], [378, 390, 396, 399], [0, 10, 32, 24])
        else:
            y = noise + np.interp(AGE[:400], [368, 374, 392, 397], [0, 10, 10, 0])
        chances.append(wear.probability if (wear := find_wear(AGE[:400], y, 0.0, 0)) else 0)
    assert np.mean(chances) < 0.15


def test_the_spread_grows_with_a_level_that_speeds_up():
    held = []
    for noise in np.random.default_rng(0).normal(size=(8, 170)):
        y = np.exp(AGE[:170] / 40 + 0.05 * noise)
        low, high = learned(y[:140]).forecast(30).interval()
        held.append((low < y[140:]) & (y[140:] < high))
    assert np.mean(held) > 0.88


def test_the_band_allows_that_growth_stops_speeding_up():
    y = np.exp(AGE[:200] / 40) + 0.3 * np.random.default_rng(0).normal(size=200)
    forecast = learned(y).forecast(60)
    assert forecast.median[-1] == pytest.approx(np.exp(259 / 40), rel=0.1)
    assert forecast.quantile(0.01)[-1] < 0.75 * np.exp(259 / 40)


def test_noise_that_lasts_seldom_swells_into_wear():
    noises = lfilter([1], [1, -0.93], np.random.default_rng(0).normal(size=(100, 200)))
    noises += np.interp(AGE[:200], [150, 199], [0, 8])  # three of their deviations
    assert sum(wear.probability for y in noises if (wear := find_wear(AGE[:200], y, 0.0, 0))) < 1.5
