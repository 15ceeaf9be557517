"""Forecasts keep to the values that a target can take."""

import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

from livegp import EnKFGP, Prediction, StreamGP

HOURS = np.arange(1200)
T = np.datetime64("2024-01-01T00") + HOURS


def learned(y, t=None, **options):
    model = StreamGP(**options)
    model.learn_many(None, y, t)
    return model


def sunshine(seed=0):
    clouds = np.random.default_rng(seed).uniform(0.2, 1, len(HOURS) // 24).repeat(24)
    return 800 * clouds * np.maximum(-np.cos(2 * np.pi * HOURS / 24) - 0.1, 0)


def test_sunshine_is_never_negative_and_nights_are_dark():
    model = StreamGP()
    assert model.learn_many(None, sunshine(), T).interval()[0][12:].min() == 0
    forecast = model.forecast(48)
    assert forecast.quantile(1e-6).min() == model.sample_paths(48).min() == 0
    assert forecast.quantile(0.975)[[1, 2, 23, 25, 28]].max() == 0
    assert forecast.std[12] > 100
    assert not model.crossing_probability(0, 48, direction="below").any()


def test_a_machine_that_is_on_again_does_not_rest():
    y = 50 + 20 * np.sin(2 * np.pi * HOURS / 24) + np.random.default_rng(0).normal(size=len(HOURS))
    y[-300:-10] = 0
    assert learned(y, T).forecast(12).quantile(0.9).min() > 20


def test_a_bound_is_the_same_row_by_row_and_is_lifted_by_a_reading():
    y = np.clip(sunshine()[:200] / 4, 0, 100)
    y[[30, 50, 150, 180]] = np.nan, -9999, 130, -20
    model, many = StreamGP(), StreamGP().learn_many(None, y)
    ones = Prediction.join([model.learn_one(None, value) for value in y])
    np.testing.assert_array_equal([ones.mean, ones.std, *ones.interval()], [many.mean, many.std, *many.interval()])
    low, high = many.interval(0.9999)
    assert low[12:181].min() == 0 > low[181:].min()
    assert high[100:151].max() == 100 < high[151:].max()


def test_real_turns_inference_off_and_inputs_need_a_zero():
    assert learned(sunshine(), likelihood="real").forecast(24).quantile(0.001).min() < 0
    x = np.random.default_rng(0).uniform(1, 5, 100)
    model = StreamGP()
    model.learn_many(x, 2 * x)
    assert model.predict_one(-1.0).mean < 0 > model.forecast(1, [-1.0]).mean
    model.learn_one(0.0, 0.0)
    assert model.predict_one(-1.0).median == model.forecast(1, [-1.0]).median == 0


def test_rare_demand_is_forecast_at_its_rate_in_whole_numbers():
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.05) * (1 + rng.poisson(3, 1500))
    model = learned(y)
    forecast, paths = model.forecast(30), model.sample_paths(30, count=4000)
    assert forecast.mean.mean() == pytest.approx(y.mean(), rel=0.35)
    assert forecast.cdf(0).mean() == pytest.approx(0.95, abs=0.03)
    assert (paths == np.rint(paths)).all()
    assert (paths.mean(), paths.std()) == pytest.approx((forecast.mean.mean(), forecast.std.mean()), rel=0.1)


def test_a_dry_day_has_a_total_of_exactly_zero():
    rain = np.maximum(lfilter([0.3], [1, -0.95], np.random.default_rng(0).normal(size=2000)) - 1.4, 0).round(2)
    model = learned(np.append(rain, np.zeros(24)))
    assert (
        model.forecast(24).quantile(0.7).max() == model.forecast_total(24).median == 0 < model.forecast_total(24).mean
    )


def test_a_saturated_sensor_keeps_to_its_limit():
    y = np.minimum(sunshine() + 50 * np.random.default_rng(1).random(len(HOURS)), 431.5)
    assert learned(y).forecast(24).quantile(0.999).max() == 431.5


def test_spread_grows_with_the_level():
    level = 50 + 40 * np.sin(2 * np.pi * HOURS / 24)
    forecast = learned(level * np.exp(0.1 * np.random.default_rng(0).normal(size=len(HOURS))), T).forecast(24)
    assert forecast.std[6] > 3 * forecast.std[18]


@pytest.mark.parametrize("likelihood", [None, "meter"])
def test_a_meter_only_rises(likelihood):
    total = 20_000 + np.cumsum(sunshine() / 100)
    model = learned(total, T, likelihood=likelihood)
    forecast = model.forecast(24)
    assert forecast.quantile(0.001).min() >= total[-1]
    assert np.diff(forecast.mean).min() > -1e-6 <= np.diff(model.sample_paths(24)).min()
    assert forecast.mean[-1] - total[-1] == pytest.approx(sunshine().mean() * 0.24, rel=0.3)


@pytest.mark.parametrize("likelihood", [None, "meter"])
def test_a_meter_is_reset_when_it_is_due(likelihood):
    y = np.random.default_rng(0).uniform(0.5, 1.5, (50, 24)).cumsum(axis=1).ravel()[:-3]
    model = StreamGP(likelihood=likelihood)
    result = model.learn_many(None, y, T[:-3])
    forecast = pickle.loads(pickle.dumps(model)).forecast(30)
    assert forecast.mean[:3] == pytest.approx(y[-1] + np.arange(1, 4), abs=0.3)
    assert forecast.mean[3:] == pytest.approx(np.arange(27) % 24 + 1, rel=0.2)
    assert model.recent_readings()[1][-500:] == pytest.approx(y[-500:])
    assert likelihood is None or not result.alarm[100:].any()


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_passing_north_is_no_event(new):
    y = (25 * np.sin(np.arange(300) / 15) + np.random.default_rng(0).uniform(-3, 3, 300)) % 360
    model = new(likelihood="angle")
    result = Prediction.join([model.learn_many(None, y[:-5]), *(model.learn_one(None, value) for value in y[-5:])])
    np.testing.assert_array_equal(result.mean, new(likelihood="angle").learn_many(None, y).mean)
    assert not result.alarm[100:].any()
    assert result.crps(y)[100:].mean() < 3
    assert 0 <= model.forecast(60).mean.min() < model.forecast(60).mean.max() < 360


def test_stated_counts_and_logs():
    rng = np.random.default_rng(0)
    model = StreamGP(likelihood="count")
    result = model.learn_many(None, rng.poisson(2, 400))
    for prediction in result[50:], model.predict_one(), model.forecast(5):
        assert np.isin(prediction.quantile(0.9), [3, 4, 5]).all()
    forecast = learned(np.exp(rng.normal(size=1000)), likelihood="log").forecast(5)
    assert (forecast.median.mean(), forecast.mean.mean()) == pytest.approx((1, np.exp(0.5)), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_rare_demand_keeps_its_rate_at_far_leads_and_in_total(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(800) < 0.05) * rng.integers(1, 20, 800) * 0.37
    model = learned(y)
    assert model.forecast(200).mean[[0, 50, 199]] == pytest.approx(y.mean(), rel=0.15)
    assert model.forecast_total(200).std == pytest.approx(y.std() * np.sqrt(200), rel=0.3)


def test_demand_that_has_dwindled_is_forecast_at_its_new_rate():
    y = 3.0 * (np.random.default_rng(0).random(900) < np.where(np.arange(900) < 600, 0.25, 0.03))
    assert learned(y).forecast(50).mean.max() < y.mean() / 2


def test_an_inferred_bound_does_not_raise_each_rows_mean():
    y = np.random.default_rng(0).poisson(0.3, 1000).astype(float)
    result, plain = (StreamGP(likelihood=kind).learn_many(None, y)[200:] for kind in (None, "real"))
    assert result.mean.mean() == pytest.approx(plain.mean.mean(), rel=0.05)
    assert result.interval()[1] == pytest.approx(plain.interval()[1], rel=0.03)
    draws = result[-1].quantile((np.arange(100_000) + 0.5) / 100_000)
    assert (draws.mean(), draws.std()) == pytest.approx((result.mean[-1], result.std[-1]), rel=0.02)


def test_bursts_do_not_blow_up_the_band_or_the_mean():
    rng = np.random.default_rng(0)
    y = np.concatenate([[*np.zeros(rng.integers(5, 60)), *np.sort(rng.random(4) ** 2)] for _ in range(80)])
    model = StreamGP()
    result = model.learn_many(None, y)[200:]
    assert result.std.max() < 1
    assert np.sqrt(np.mean(np.square(result.mean - y[200:]))) == pytest.approx(model.scores().rmse, rel=0.05)


def test_a_meter_that_has_rolled_over_keeps_its_rate():
    for seed in range(3):
        y = (9000 + np.cumsum(np.random.default_rng(seed).gamma(4, 0.75, 500))) % 10_000
        assert learned(y, T[:500]).forecast(48).median[-1] - y[-1] == pytest.approx(3 * 48, rel=0.07)


def test_the_time_to_a_bound_is_that_until_it_is_reached():
    y = 100 - 0.4 * np.arange(150) + 0.5 * np.random.default_rng(0).normal(size=150)
    for model in learned(y), learned(np.rint(y)), learned(y, likelihood=(0, None)):
        assert model.time_to(0.0).median == pytest.approx(101, abs=5)
    assert learned(y).time_to(-10.0).median == pytest.approx(126, abs=5)
    assert learned(y, likelihood=(0, None)).time_to(-10.0).probability == 0


def test_a_load_that_comes_in_bursts_is_forecast_within_reach_of_them():
    rng, model = np.random.default_rng(0), StreamGP()
    is_busy = np.convolve(rng.random(900) < 0.02, np.ones(5))[:900] > 0
    y = np.where(is_busy & (np.arange(900) > 90), rng.uniform(80, 99, 900), rng.uniform(0.1, 0.2, 900))
    y[90:95], y[:90:30] = rng.uniform(80, 99, 5), 5
    for start in range(0, 900, 19):
        assert model.learn_many(None, y[start : start + 19]).mean[3:].max() < 110
        forecast = model.forecast(24)
        assert forecast.mean.max() < 125 and forecast.interval()[1].max() < 400


def test_a_stated_meter_keeps_its_rate_beside_inputs():
    x, model = np.random.default_rng(0).normal(size=(448, 1)), StreamGP(likelihood="meter")
    y = np.abs(x).cumsum()
    model.learn_many(x[:400], y[:400])
    low, high = model.forecast(X=x[400:]).interval()
    assert y[399] + 20 < low[-1] < y[-1] < high[-1]


def test_the_time_to_an_angle_goes_the_short_way_round():
    model = StreamGP(likelihood="angle")
    model.learn_many(None, np.arange(250.0, 350) + 0.3 * np.random.default_rng(0).normal(size=100))
    left = model.time_to(10.0)
    assert left.direction == "above" and left.median == pytest.approx(21, abs=3)
