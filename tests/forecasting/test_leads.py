"""The combination of forecasters, at every lead and over a whole horizon."""

import numpy as np
import pytest
from scipy.signal import lfilter

from livegp import StreamGP
from livegp.online.forecasting.forecasters import Forecasters, _seasonal_mean
from livegp.online.forecasting.periods import Periods, choose_periods

HOURS = np.arange(2400)
T = np.datetime64("2024-01-01T00") + HOURS  # from a Monday
NOISE = np.random.default_rng(0).normal(size=8000)
# A sharp shape on working days, and another at weekends.
SHAPE = np.where(HOURS // 24 % 7 < 5, 10.0 * np.isin(HOURS % 24, [7, 8, 17]), 4.0 * (abs(HOURS % 24 - 13) < 3)) - 20


def learned(y, t=None):
    model = StreamGP()
    model.learn_many(None, y, t)
    return model


def test_a_seasonal_mean_matches_its_definition():
    x = np.rint(3 * NOISE[:100])
    assert _seasonal_mean(x, 7, 0.0, 100.0) == pytest.approx([x[t::-7].mean() for t in range(100)])
    assert abs(_seasonal_mean(np.append(x, 100), 7, 0.0)[-1] - x[2::7].mean()) < 1


def test_no_forecaster_sees_past_its_origin():
    x, origins, leads = NOISE[:300], np.array([100, 150, 299]), np.array([[1, 2], [5, 4], [12, 13], [30, 24]])
    changed = np.where(np.arange(300) > 150, 2 * x - np.median(x), x)  # with the same median, which all origins share
    before, after = (Forecasters(y, Periods(12), origins).forecasts(leads, slice(2)) for y in (x, changed))
    np.testing.assert_allclose(before, after, atol=0.02)


def test_seasons_are_whole_steps_that_explain_something():
    assert choose_periods(NOISE[:2000], [37.0], [24, 168]) == Periods()
    assert choose_periods(SHAPE + NOISE[:2400], [12.0], [24, 168, 8766])[:2] == (24, 168)
    assert choose_periods(np.sin(HOURS * 2 * np.pi / 7.5), [7.5], [24])[:2] == (15, 0)


@pytest.mark.parametrize("damage", ["none", "gaps", "spike", "jump"])
def test_sharp_days_that_differ_by_weekday(damage):
    clean = SHAPE + 1000 * (HOURS > 700) * (damage == "jump")
    y = (clean + 0.3 * NOISE[:2400])[:-168]
    if damage == "gaps":
        y[2000:2100] = y[::17] = np.nan
    y[[1500, -1]] += 1e5 * (damage == "spike")
    forecast = learned(y, T[:-168]).forecast(168)
    assert np.sqrt(np.mean((forecast.median - clean[-168:]) ** 2)) < 0.25
    assert 0.25 < np.median(forecast.std) < 0.5


def test_spread_by_time_of_day():
    forecast = learned(SHAPE + np.where(HOURS % 24 < 12, 0.2, 2.0) * NOISE[:2400], T).forecast(24)
    assert forecast.std[14:22].mean() > 4 * forecast.std[3:11].mean()


def test_a_forecast_depends_on_neither_horizon_nor_units_nor_order():
    y = SHAPE + lfilter([1], [1, -0.9], NOISE[:2400] ** 3 / 4)
    model = learned(y, T)
    forecast = model.forecast(100)
    assert model.forecast(10).mean == pytest.approx(forecast.mean[:10])
    times = np.append(forecast.time[::-1], T[-5])
    assert model.predict_many(t=times).interval()[1] == pytest.approx(
        [*forecast.interval()[1][::-1], model.predict_one(t=T[-5]).interval()[1]]
    )
    assert learned(1e3 * y - 1e6, T).forecast(100).mean == pytest.approx(1e3 * forecast.mean - 1e6, abs=20)


def test_far_leads_and_totals_are_calibrated():
    y = 3 * np.sin(np.arange(8000) * np.pi / 12) + lfilter([1], [1, -0.95], NOISE**3 / 4)
    model, far, totals = learned(y[:2000]), [], []
    for origin in range(2000, 7700, 100):
        far.append(model.forecast(300).cdf(y[origin : origin + 300])[150:])
        totals.append(model.forecast_total(24).cdf(y[origin : origin + 24].sum()))
        model.learn_many(None, y[origin : origin + 100])
    assert np.mean(abs(np.array(far) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.06)
    assert np.mean(abs(np.array(totals) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize(
    "y",
    [
        np.zeros(200),
        np.arange(200.0),
        np.tile([0.0, 1.0], 100),
        np.r_[np.zeros(199), 5],
        NOISE[:17],
        1e-30 * NOISE[:200],
        1e15 + NOISE[:200],
    ],
)
def test_awkward_series_give_finite_rising_quantiles(y):
    forecast = learned(y).forecast(300)
    assert np.isfinite([forecast.mean, forecast.std]).all()
    assert (np.diff(forecast.quantile([[0.01], [0.3], [0.5], [0.99]]), axis=0) >= 0).all()
    assert abs(forecast.median[0] - y[-2]) <= 2 * np.ptp(y) + 1e-9


def test_errors_have_their_own_shape_near_a_ceiling():
    """Clouds only ever dim the sun, so noon is skewed downwards, while the night's small noise is even."""
    sun = np.maximum(np.sin(HOURS * np.pi / 12), 0)
    y = 10 * sun * (1 - np.minimum(NOISE[:2400] ** 2 / 6, 1)) + 0.3 * NOISE[2400:4800] - 20
    low, median, high = learned(y, T).forecast(24).quantile([[0.1], [0.5], [0.9]])
    skew = (median - low) / (high - median)
    assert skew[4:9].mean() > 2 > 1.4 > skew[15:22].mean()


def test_a_total_allows_for_unknown_inputs_that_last():
    x, model, chances = lfilter([1], [1, -0.9], NOISE[:3000])[:, None], StreamGP(), []
    y = 2 * x[:, 0] + 0.1 * NOISE[3000:6000]
    for origin in range(100, 2900, 100):
        model.learn_many(x[origin - 100 : origin], y[origin - 100 : origin])
        chances.append(model.forecast_total(24).cdf(y[origin : origin + 24].sum()))
    assert np.mean(abs(np.array(chances) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.15)
