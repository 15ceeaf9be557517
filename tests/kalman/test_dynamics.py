"""Dead times and lags are found from the evidence, and left alone where there are none."""

import pickle
from datetime import timedelta

import numpy as np
import pytest
from plants import NOISE, lagged, plant, wandering, with_late_labels
from scipy.integrate import quad

from livegp import Prediction, StreamGP
from livegp.online.features import constants
from livegp.online.features.regression import Fit
from livegp.online.features.responses import Response, response_at


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.fixture(scope="module")
def soft_sensor():
    X, y = plant(4000)
    table, labels, t, rows = with_late_labels(X, y)
    model = StreamGP()
    return model, model.learn_many(dict(zip("abcd", table.T, strict=True)), labels, t)[rows], X, y


@pytest.mark.parametrize(("dead_time", "lag"), [(0.0, 2.0), (3.3, 0.0), (7.1, 4.5)])
def test_a_response_is_the_convolution_on_irregular_times(dead_time, lag):
    rng = np.random.default_rng(0)
    times, X = np.cumsum(rng.exponential(size=40)), rng.normal(size=(40, 2))
    t = np.array([times[30], times[25] + 0.3])

    def integral(end):
        knots = [s for s in end - times if 0 < s < 30 * lag]
        weighted = lambda s: np.interp(end - s, times, X[:, 1]) * np.exp(-s / lag) / lag  # noqa: E731
        return quad(weighted, 0, 30 * lag, points=knots, limit=200)[0] if lag else np.interp(end, times, X[:, 1])

    expected = [integral(end) for end in t - dead_time]
    np.testing.assert_allclose(response_at(times, X, Response(1, dead_time, lag), t), expected, atol=1e-7)


def test_the_regression_gives_the_dense_evidence_and_gains():
    rng = np.random.default_rng(0)
    A, new, y, ridge = rng.normal(size=(30, 4)), rng.normal(size=(30, 1)), rng.normal(size=30), 0.7

    def dense(columns):
        K = np.eye(30) + columns @ columns.T / ridge
        return y @ np.linalg.solve(K, y), np.linalg.slogdet(K)[1]

    fit, (misfit, log_determinant) = Fit.of(A, y, ridge), dense(A)
    assert fit.log_evidence == pytest.approx(-15 * np.log(misfit) - log_determinant / 2)
    assert fit.gains(new) == pytest.approx(1 - dense(np.hstack([A, new]))[0] / misfit)


def test_rare_late_labels_give_the_delays_and_a_close_estimate(soft_sensor):
    model, published, _, y = soft_sensor
    delays = model.delays()
    assert list(delays) == ["a", "b"]
    np.testing.assert_allclose([delays["a"][0], delays["b"][0]], [(14.5, 9.5), (5.5, 4.5)], atol=1)
    assert rmse((published.mean - y)[800:]) < 2 * NOISE
    low, high = published.interval()
    assert 0.92 < np.mean(((low < y) & (y < high))[800:]) < 0.985
    assert len(model.hyperparameters["lengthscale"]) == 4


def test_planned_inputs_pass_through_the_dynamics(soft_sensor):
    model, _, X, _ = soft_sensor
    plan = np.repeat(X[-1:], 60, axis=0)
    plan[10:, 0] += 1.0
    whole = np.r_[X, plan]
    truth = lagged(whole[:, 0], 15, 10) + np.sin(2 * lagged(whole[:, 1], 6, 5))
    before = pickle.dumps(model)
    assert np.abs(model.forecast(60, dict(zip("abcd", plan.T, strict=True))).mean - truth[-60:]).max() < 0.15
    unplanned = model.forecast(60)
    assert np.abs(unplanned.mean - truth[-60:])[:4].max() < 0.15
    assert unplanned.std[-1] > 5 * NOISE
    assert pickle.dumps(model) == before


def test_chunks_and_saving_change_nothing(monkeypatch):
    monkeypatch.setattr(constants, "MOST_VALUES", 2048)  # so that old rows are dropped too
    table, labels, t, _ = with_late_labels(*plant(1500, inputs=2))
    order = np.argsort(np.arange(len(t)) - 40 * (~np.isnan(labels) & (t % 3 == 0) & (t > 99)), kind="stable")
    table, labels, t = table[order], labels[order], t[order]  # some labels come before their inputs
    model, ones = StreamGP(), []
    for row in range(len(t)):
        ones.append(model.learn_one(table[row], labels[row], t[row]))
        if row % 97 == 0:
            model = pickle.loads(pickle.dumps(model))
    other = StreamGP()
    np.testing.assert_array_equal(Prediction.join(ones).mean, other.learn_many(table, labels, t).mean)
    assert model.delays() == other.delays() != {}


def test_a_long_dead_time_of_an_input_that_jumps_about_is_found_in_dates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2))
    y, model = np.roll(X[:, 1], 237) + 0.1 * rng.normal(size=2500), StreamGP()
    prediction = model.learn_many(X, y, np.datetime64("2026-01-01T00:00") + np.arange(2500))
    [(key, [(dead_time, lag)])] = model.delays().items()
    assert key == 1 and abs(dead_time + lag - timedelta(minutes=237)) < timedelta(seconds=10)
    assert rmse((prediction.mean - y)[-300:]) < 0.13


def test_a_weak_dead_time_is_found_in_noise():
    rng = np.random.default_rng(1)
    X, model = rng.normal(size=(4000, 2)), StreamGP()
    model.learn_many(X, X[:, 0] + 0.2 * np.roll(X[:, 1], 9) + rng.normal(size=4000))
    assert sum(model.delays()[1][0]) == pytest.approx(9, abs=1)


def test_irregular_times_and_missing_inputs():
    rng, (X, y) = np.random.default_rng(1), plant(5000, inputs=2)
    X[rng.random(X.shape) < 0.03], y[np.arange(5000) % 8 > 0] = np.nan, np.nan
    kept, model = np.flatnonzero(rng.random(5000) < 0.7), StreamGP()
    prediction = model.learn_many(X[kept], y[kept], kept * 60.0)
    assert sum(model.delays()[0][0]) == pytest.approx(24 * 60, rel=0.1)
    assert np.nanmedian(np.abs(prediction.mean - y[kept])[-1000:]) < 0.1


@pytest.mark.parametrize("every", [1, 8])
def test_a_new_dead_time_is_followed(every):
    rng, rows = np.random.default_rng(0), 5000
    X = wandering(rng, rows, 2)
    truth = np.where(np.arange(rows) < 3000, lagged(X[:, 0], 8, 4), lagged(X[:, 0], 22, 4))
    y, model = np.where(np.arange(rows) % every, np.nan, truth + NOISE * rng.normal(size=rows)), StreamGP()
    prediction = model.learn_many(X, y)
    assert list(model.delays()) == [0] and sum(model.delays()[0][0]) == pytest.approx(25, abs=1.5)
    assert rmse((prediction.mean - truth)[-800:]) < NOISE


@pytest.mark.parametrize("kind", ["jumping", "wandering", "sweeping"])
@pytest.mark.parametrize("seed", range(2))
def test_a_curved_function_of_the_present_gets_no_dynamics(kind, seed):
    rng = np.random.default_rng(seed)
    sweep = 2 * np.sin(np.arange(1500)[:, None] / [37, 53])
    X = {"jumping": rng.normal(size=(1500, 2)), "wandering": wandering(rng, 1500, 2), "sweeping": sweep}[kind]
    model = StreamGP()
    model.learn_many(X, np.sin(3 * X[:, 0]) * X[:, 1] + NOISE * rng.normal(size=1500))
    assert model.delays() == {}


def test_a_gap_in_the_history_widens_the_band():
    X, y = plant(1200, inputs=2)
    model, z = StreamGP(), []
    model.learn_many(X[:800], y[:800])
    for row in range(800, 1170):
        model.learn_one(X[row], y[row])
        prediction = model.predict_one(X[row + 30], row + 30)
        z.append((y[row + 30] - prediction.mean) / prediction.std)
    assert 0.5 < rmse(z) < 1.4


def test_dynamics_can_be_switched_off():
    model = StreamGP(dynamics=False)
    model.learn_many(*plant(300))
    assert model.delays() == StreamGP().delays() == {}


def test_a_flag_switches_off_a_season():
    rng, days = np.random.default_rng(0), np.arange(900)
    closed = days % 200 >= 180
    y = np.where(closed, 100, np.where(days % 7 < 5, 1000, 400)) + 15 * rng.normal(size=900)
    model = StreamGP()
    model.learn_many(closed * 1.0, y, np.datetime64("2024-01-01") + days)
    assert np.abs(model.forecast(14, np.ones(14)).mean - 100).max() < 60
    assert np.ptp(model.forecast(14, np.zeros(14)).mean) == pytest.approx(600, abs=60)


@pytest.mark.parametrize("shape", ["step", "ramp"])
def test_the_band_holds_in_each_regime_of_noise(shape):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (5000, 2))
    noise = np.where(X[:, 1] < 0.25, 0.5, 0.05) if shape == "step" else 0.02 + 0.5 * X[:, 1] ** 2
    y = np.sin(6 * X[:, 0]) + noise * rng.normal(size=5000)
    low, high = StreamGP().learn_many(X, y).interval()
    for regime in X[1000:, 1] < 0.25, X[1000:, 1] > 0.75:
        assert 0.92 < np.mean(((low < y) & (y < high))[1000:][regime]) < 0.98
