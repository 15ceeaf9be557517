"""Faults in a stream that must leave no lasting trace, and readings that only look like faults."""

import numpy as np
import pytest

from livegp import EnKFGP, StreamGP
from livegp.online.faults import constants
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning import refit


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def sensor(rng, rows):
    """Inputs, the true function, and readings with noise 0.05."""
    X = rng.uniform(-2, 2, (rows, 2))
    truth = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] ** 2
    return X, truth, truth + 0.05 * rng.normal(size=rows)


def rmse(gaps):
    return np.sqrt(np.mean(np.square(gaps)))


def test_a_totaliser_with_inputs(rng):
    y = np.arange(6000) * 0.37
    model = StreamGP()
    assert rmse((model.learn_many(rng.normal(size=(6000, 2)), y).mean - y)[1000:]) < 0.1
    assert model.crossing_probability(y[-1] + 2, 20)[-1] > 0.9


def test_a_wild_input_among_the_first_rows(rng):
    X, truth, y = sensor(rng, 3000)
    X[3, 0] = 1000
    assert rmse((StreamGP().learn_many(X, y).mean - truth)[1000:]) < 0.025


@pytest.mark.parametrize("rows", [4, 12, 60])
def test_a_burst_of_garbage(rng, rows):
    X, truth, y = sensor(rng, 3000)
    y[1500 : 1500 + rows] = rng.uniform(0, 1e6, rows)
    prediction = StreamGP().learn_many(X, y)
    assert prediction.alarm[1500:1504].all()
    assert rmse((prediction.mean - truth)[1900:]) < 0.025


@pytest.mark.parametrize("rows", [200, 3000])
def test_the_function_is_known_at_once_after_a_sensor_unsticks(rng, rows):
    X, truth, y = sensor(rng, 2200 + rows)
    y[2000:-200] = y[2000]
    assert rmse((StreamGP().learn_many(X, y).mean - truth)[-160:]) < 0.03


@pytest.mark.parametrize("fault", ["wild date", "shutdown", None])
def test_a_clean_season_is_kept(rng, fault):
    t = np.arange(12_000.0)
    t[2800:] += 5760 * (fault == "shutdown")
    y = 20 + 2 * np.sin(2 * np.pi * t / 288) + 0.05 * rng.normal(size=len(t))
    t[2800] += 1e7 * (fault == "wild date")
    model = StreamGP()
    for rows in np.split(np.arange(12_000), [4600, 7000, 9000]):
        model.learn_many(None, y[rows], t[rows])
        ahead = t[rows[-1]] + np.arange(1, 289)
        assert rmse(model.predict_many(None, ahead).mean - 20 - 2 * np.sin(2 * np.pi * ahead / 288)) < 0.15


QUANTISED = {
    "flicker": lambda rng, n: np.round(20.2 + 0.15 * rng.normal(size=n)),
    "binary": lambda rng, n: 1.0 * (rng.random(n) < 0.05),
    "counts": lambda rng, n: 1.0 * rng.poisson(0.1, n),
    "rain": lambda rng, n: rng.exponential(size=n) * np.repeat(rng.random(n // 10) < 0.1, 10),
}


@pytest.mark.parametrize("kind", QUANTISED)
def test_readings_that_mostly_repeat_raise_no_flood_of_alarms(rng, kind):
    y = QUANTISED[kind](rng, 10_000)
    prediction = StreamGP().learn_many(None, y)
    assert prediction.alarm[5000:].mean() < 0.006
    assert kind == "rain" or np.median(prediction.std[5000:]) == pytest.approx(y.std(), rel=0.5)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_fault_codes_stay_out_of_the_scores(rng, new):
    X, _, y = sensor(rng, 1000)
    y[100::50] = -999
    model = new()
    model.learn_many(X, y)
    assert model.scores().rmse < 0.3


def test_a_true_level_of_999_is_adopted(rng):
    y = np.round(np.repeat([950.0, 999.0], 1000) + 0.3 * rng.normal(size=2000))
    assert StreamGP().learn_many(None, y).mean[1150:] == pytest.approx(999, abs=1)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_a_price_of_nines_is_an_input_like_any_other(rng, new):
    price, model = np.where(np.arange(300) // 50 % 2, 9.99, 4.99), new()
    model.learn_many(price, 100 - 5 * price + rng.normal(size=300))
    assert model.predict_many([4.99, 9.99]).mean == pytest.approx([75, 50], abs=1.5)


def test_a_target_that_saturates_at_nines_is_adopted(rng):
    model = StreamGP()
    found = model.learn_many(None, np.append(60 + rng.normal(size=500), [99.9] * 30))
    assert found.learned[506:].all()
    assert model.predict_one().cdf(90) < 0.01


@pytest.mark.parametrize("dwell", [20, 150])
def test_a_machine_that_switches_is_predicted_as_well_as_by_the_last_value(rng, dwell):
    y = (np.cumsum(rng.random(1500) < 1 / dwell) % 2 == 0) * (20 + 0.2 * rng.normal(size=1500))
    found = StreamGP().learn_many(None, y)
    assert rmse((found.mean - y)[1:]) < 1.2 * rmse(np.diff(y))


RESTLESS = {
    "switched": lambda rng, n: np.cumsum(rng.random(n) < 0.02) % 2 * 20 + 0.2 * rng.normal(size=n),
    "stopped": lambda rng, n: np.cumsum(rng.random(n) < 0.01) % 2 * (20 + 0.2 * rng.normal(size=n)),
    "bursts": lambda rng, n: rng.normal(size=n) + np.repeat((rng.random(n // 4) < 0.08) * rng.gamma(1, 200, n // 4), 4),
    "zero-heavy": lambda rng, n: rng.gamma(2, size=n) * (rng.random(n) < 0.05),
}


@pytest.mark.parametrize("kind", RESTLESS)
def test_alarms_near_their_rate_once_a_restless_stream_is_known(kind):
    assert StreamGP().learn_many(None, RESTLESS[kind](np.random.default_rng(0), 10_000)).alarm[3000:].mean() < 0.002


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
@pytest.mark.parametrize("zeros", [5, 9, 100])
def test_the_band_after_zeros_and_a_jump_is_of_the_jumps_size(new, zeros):
    model = new()
    model.learn_many(None, [0.0] * zeros + [1e5])
    assert model.forecast(3).std.min() > 5e3
    assert np.abs(model.learn_many(None, [1.01e5, 0.99e5, 1e5]).mean).max() < 2e5


@pytest.mark.parametrize("seed", [2, 4, 8])
def test_a_plug_that_reports_on_change_is_predicted_within_its_range(seed):
    rng, rows = np.random.default_rng(seed), []
    while len(rows) < 250:
        rows += [(300, 0.5)] * rng.integers(7) + [(5, 35)] * rng.integers(2, 30) + [(5, 500), (1, 2000)]
        rows += [(300, 2000)] * rng.integers(4) + [(60, 35)]
    gaps, watts = np.array(rows).T
    found = StreamGP().learn_many(None, watts + np.sqrt(watts) * rng.normal(size=len(rows)), np.cumsum(gaps))
    assert np.abs(found.mean - 1000).max() < 2000


def test_a_rougher_region_left_behind_is_still_roughly_known(rng):
    X = rng.uniform(-2, 2, (20_200, 3))
    X[2000:-200, 0] += 10
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.tanh(X.sum(axis=1)) + 0.02 * rng.normal(size=len(X))
    model = StreamGP()
    model.learn_many(X[:-200], y[:-200])
    back = model.predict_many(X[-200:])
    assert rmse(back.mean - y[-200:]) < 0.13
    assert np.mean(np.abs(back.mean - y[-200:]) < 2 * back.std) > 0.8


def test_wear_that_accelerates_is_not_forecast_to_level_off(rng):
    age = np.arange(900) / 600
    model = StreamGP()
    model.learn_many(None, 1 - 0.2 * age[:600] ** 2 + 0.002 * rng.normal(size=600))
    assert model.forecast(300).mean[-1] < 0.64  # the tangent reaches 0.6


def test_frequent_modest_surprises_are_noise(rng):
    X, _, y = sensor(rng, 1500)
    y[300:] += 0.4 * (rng.random(1200) < 0.2)
    prediction = StreamGP().learn_many(X, y)
    assert np.mean(np.abs(prediction.z[700:]) < 2) > 0.88
    assert prediction.alarm[700:].mean() < 0.01


def faulty(kind):
    """Inputs, truth and readings with one kind of fault, or of seeming fault."""
    rng = np.random.default_rng(2)
    X, truth, y = sensor(rng, 400 if kind.startswith("early") else 1500 if kind == "stuck" else 2200)
    if kind == "early spike":
        y[3] = 5e4
    elif kind == "early wild input":
        X[3, 0] = 1e6
    elif kind == "burst":
        y[1500:1560] = rng.uniform(0, 1e6, 60)
    elif kind == "stuck":
        y[1000:1300] = y[1000]
    elif kind == "rests":
        X[:, 1] = np.arange(len(y)) // 100 % 2
        truth, y = X[:, 1] * (5 + X[:, 0]), X[:, 1] * (5 + X[:, 0] + y - truth)
    elif kind == "new function":
        y[900:], truth[900:] = y[900:] - 2 * truth[900:], -truth[900:]
    else:  # a corner of the inputs that is first visited late, and seldom
        X, noise = np.where((np.arange(len(y)) < 600) & (X[:, 0] > 1.8), 0.0, X[:, 0]), y - truth
        truth = np.sin(X) + 3 * (X > 1.87)
        y = truth + noise
    return X, truth, y


@pytest.mark.parametrize(
    ("kind", "home", "rule"),
    [
        ("early spike", refit, "EARLY_RANGES"),
        ("early wild input", refit, "EARLY_RANGES"),
        ("burst", constants, "BURST_RANGES"),
        ("stuck", constants, "FLAT_ROWS"),
        ("stuck", tuned, "STILL_ROWS"),
        ("rests", constants, "FLAT_RUNS"),
        ("new function", refit, "_BREAK"),
        ("new corner", constants, "WITNESSES"),
    ],
)
def test_each_rule_of_hindsight_is_needed(kind, home, rule, monkeypatch):
    X, truth, y = faulty(kind)
    judged = slice(100 if kind.startswith("early") else -160, None)

    def error():
        return rmse([(StreamGP(random_state=seed).learn_many(X, y).mean - truth)[judged] for seed in range(2)])

    with_rule = error()
    monkeypatch.setattr(home, rule, 10**30)
    assert with_rule < 0.7 * error()


def test_a_correction_gone_wrong_does_not_feed_on_its_own_shifts():
    rng, model = np.random.default_rng(0), StreamGP()
    model.learn_many(None, np.where(rng.random(600) < 0.05, rng.exponential(size=600), 0.0))
    for weights in model._engine.corrector.weights[0, 0], model._engine.corrector.mean_beliefs[0, -1]:
        weights[:3] = 0.0, 0.0, -5.0
    model._engine.corrector.past["levels"][0] = -1.0
    model._engine.corrector.horizons["gained"] = model._engine.corrector.horizons["offered"] = 1e12
    assert np.abs(model.learn_many(None, np.zeros(150)).mean).max() < 5
