"""What StreamGP must handle with no options."""

import numpy as np
import pytest
from scipy.signal import lfilter

from livegp import StreamGP

NOISE = 0.1


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def f(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, -1]


def stream(rng, rows, inputs=2):
    X = rng.uniform(-2, 2, (rows, inputs))
    return X, f(X) + NOISE * rng.normal(size=rows)


def error(prediction, y, rows):
    """Root mean squared error, in units of the noise."""
    return np.sqrt(np.mean((prediction.mean - y)[rows] ** 2)) / NOISE


def coverage(prediction, y, rows):
    low, high = prediction.interval()
    return np.mean(((low <= y) & (y <= high))[rows])


def test_a_plain_stream_is_learned_to_the_noise(rng):
    X, y = stream(rng, 6000)
    model = StreamGP()
    prediction = model.learn_many(X, y)
    assert error(prediction, y, slice(1000, None)) < 1.05
    assert 0.935 < coverage(prediction, y, slice(1000, None)) < 0.965
    assert model.hyperparameters["noise_std"] == pytest.approx(NOISE, rel=0.2)
    assert model.hyperparameters["lengthscale"][1] > 2 * model.hyperparameters["lengthscale"][0]
    assert model.health().ok, str(model.health())


def test_first_rows_have_honest_bands():
    covered = []
    for seed in range(30):
        X, y = stream(np.random.default_rng(seed), 40)
        prediction = StreamGP().learn_many(X, y)
        assert np.isfinite([prediction.mean, prediction.std]).all()
        covered.append([coverage(prediction, y, rows) for rows in (slice(4), slice(4, 16), slice(16, 40))])
    assert (np.mean(covered, axis=0) > 0.88).all()


def test_the_first_row_is_kept():
    model = StreamGP()
    model.learn_one([1.0], 5.0)
    assert model.predict_one([1.0]).mean == pytest.approx(5.0)


def test_inputs_that_only_rise(rng):
    x = np.arange(6000) * 0.02
    y = np.sin(x) + 0.1 * x + NOISE * rng.normal(size=len(x))
    prediction = StreamGP().learn_many(x, y)
    assert error(prediction, y, slice(500, None)) < 1.3
    assert coverage(prediction, y, slice(500, None)) > 0.93


@pytest.mark.parametrize("distance", [6, 200])
def test_inputs_that_move_to_a_new_range(rng, distance):
    X = rng.uniform(-2, 2, (4000, 1))
    X[3000:] += distance
    y = np.sin(2 * X[:, 0]) + NOISE * rng.normal(size=4000)
    prediction = StreamGP().learn_many(X, y)
    assert prediction.std[3000] > 4 * NOISE
    assert error(prediction, y, slice(3100, None)) < 1.2


def test_a_drifting_function(rng):
    X, _ = stream(rng, 8000, 1)
    y = np.sin(2 * X[:, 0] + np.arange(8000) / 600) + NOISE * rng.normal(size=8000)
    prediction = StreamGP().learn_many(X, y)
    assert error(prediction, y, slice(1500, None)) < 1.35
    assert coverage(prediction, y, slice(1500, None)) > 0.93


def test_a_function_that_jumps(rng):
    X, y = stream(rng, 7000)
    y[5000:] -= 2 * f(X[5000:])
    prediction = StreamGP().learn_many(X, y)
    assert coverage(prediction, y, slice(5020, 5300)) > 0.88
    assert error(prediction, y, slice(5300, None)) < 1.15


def test_noise_that_grows_eightfold(rng):
    X, y = stream(rng, 6000)
    y[3000:] += 63**0.5 * NOISE * rng.normal(size=3000)
    prediction = StreamGP().learn_many(X, y)
    assert coverage(prediction, y, slice(3030, 3500)) > 0.91
    assert 0.93 < coverage(prediction, y, slice(3500, None)) < 0.97
    assert error(prediction, y, slice(3500, None)) < 8 * 1.06
    assert prediction.alarm[3000:].sum() < 15


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_region_is_still_known_after_30000_rows_elsewhere(rng, inputs):
    X = rng.uniform(-2, 2, (32_000, inputs))
    X[2000:, 0] += 8
    model = StreamGP()
    model.learn_many(X, f(X) + NOISE * rng.normal(size=len(X)))
    back = model.predict_many(X[:500])
    assert error(back, f(X[:500]), slice(None)) < 0.7
    assert back.std.mean() < 1.6 * NOISE


def test_late_labels(rng):
    X, y = stream(rng, 2500)
    y += np.cumsum(rng.normal(size=len(y))) * 0.02
    model, z = StreamGP(), []
    for i in range(50, len(y)):
        model.learn_one(X[i - 50], y[i - 50], t=i - 50)
        prediction = model.predict_one(X[i], t=i)
        z.append((y[i] - prediction.mean) / prediction.std)
    assert 0.8 < np.std(z[500:]) < 1.25
    assert prediction.std < 1.5 * (NOISE**2 + 60 * 0.02**2) ** 0.5


def test_rare_labels(rng):
    X, y = stream(rng, 30_000)
    prediction = StreamGP().learn_many(X, np.where(np.arange(len(y)) % 100, np.nan, y))
    assert error(prediction, y, slice(15_000, None)) < 1.25
    assert coverage(prediction, y, slice(15_000, None)) > 0.92


@pytest.mark.parametrize("disorder", [30, 1e6])
def test_labels_out_of_order(rng, disorder):
    X, y = stream(rng, 3000)
    t = np.argsort(np.arange(3000) + disorder * rng.random(3000))
    prediction = StreamGP().learn_many(X[t], y[t], t)
    assert error(prediction, y[t], slice(1000, None)) < 1.08
    assert 0.92 < coverage(prediction, y[t], slice(1000, None)) < 0.98


@pytest.mark.parametrize("spike", [-999.0, 1e6, 5.0])
def test_spikes_do_not_bend_the_model(rng, spike):
    X, y = stream(rng, 3000)
    bad = rng.random(3000) < 0.02
    bad[[2, 1500, 1501]] = True
    prediction = StreamGP().learn_many(X, np.where(bad, spike, y))
    later = np.arange(3000) > 500
    assert error(prediction, y, later) < 1.08
    assert np.median(prediction.std[later]) < 1.2 * NOISE
    assert prediction.alarm[bad & later].all()


@pytest.mark.parametrize(("code", "rows"), [(-999.0, 2500), (-200.0, 60)])
def test_a_run_of_fault_codes_is_never_adopted(rng, code, rows):
    X, y = stream(rng, 4000)
    broken = y.copy()
    broken[1000 : 1000 + rows] = code
    prediction = StreamGP().learn_many(X, broken)
    assert error(prediction, y, slice(1000, None)) < 1.15


@pytest.mark.parametrize("size", [0.5, 2.0, 500.0, 1e9])
def test_a_lasting_shift_is_adopted(rng, size):
    X, y = stream(rng, 4000)
    y[2000:] += size
    prediction = StreamGP().learn_many(X, y)
    assert prediction.shift[2000:2020].any()
    assert error(prediction, y, slice(2020, 2120)) < 1.3
    assert error(prediction, y, slice(2120, None)) < 1.08


def test_a_narrow_feature_is_not_taken_for_spikes(rng):
    x = rng.uniform(-2, 2, 6000)
    x[:1000] = np.where(np.abs(x[:1000]) < 0.2, 1.0, x[:1000])
    y = x + 3 * np.exp(-((x / 0.04) ** 2)) + NOISE * rng.normal(size=6000)
    assert error(StreamGP().learn_many(x, y), y, slice(3000, None)) < 1.3


def test_a_stuck_sensor(rng):
    X, y = stream(rng, 5000)
    y[1500:3000] = y[1500]
    prediction = StreamGP().learn_many(X, y)
    assert np.isfinite(prediction.mean).all()
    assert (prediction.std > 0).all()
    assert coverage(prediction, y, slice(3030, 3400)) > 0.88
    assert error(prediction, y, slice(3400, None)) < 1.3


@pytest.mark.parametrize("value", [0.0, 7.0])
def test_a_constant_target(rng, value):
    X, y = stream(rng, 1500)
    y[:700] = value
    prediction = StreamGP().learn_many(X, y)
    assert prediction.mean[1:700] == pytest.approx(value)
    assert not prediction.alarm[:700].any()
    assert error(prediction, y, slice(1100, None)) < 1.3


@pytest.mark.parametrize(("start", "scale"), [(0.0, 1.0), (np.nan, 1e3), (0.0, 1e-6), (1e6, 1.0)])
def test_a_column_that_wakes_up(rng, start, scale):
    X, _ = stream(rng, 4000)
    X[:2500, 0] = 0
    y = f(X) + NOISE * rng.normal(size=4000)
    X[:, 0] = X[:, 0] * scale + np.nan_to_num(start)
    X[:2500, 0] = start
    assert error(StreamGP().learn_many(X, y), y, slice(2900, None)) < 1.25


@pytest.mark.parametrize("bad", [np.nan, -999.0, 1e7])
def test_bad_inputs_widen_the_band_and_poison_nothing(rng, bad):
    X, y = stream(rng, 4000)
    missing = rng.random(4000) < 0.05
    missing[:20] = False
    X[missing, 0] = bad
    prediction, later = StreamGP().learn_many(X, y), np.arange(4000) > 1000
    assert error(prediction, y, later & ~missing) < 1.08
    assert coverage(prediction, y, later & missing) > 0.88
    assert prediction.std[later & missing].min() > 3 * NOISE


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0.0), (1e-9, 0.0), (1.0, 1e9)])
def test_units_do_not_matter(rng, scale, offset):
    X, y = stream(rng, 600)
    plain = StreamGP().learn_many(X, y)
    other = StreamGP().learn_many(X * [scale, 1] + offset, y * scale + offset, t=np.arange(600) * scale + offset)
    assert (other.mean[2:] - offset) / scale == pytest.approx(plain.mean[2:], abs=1e-3)
    assert other.std[2:] / scale == pytest.approx(plain.std[2:], rel=1e-3)


def test_a_hundred_inputs():
    X, y = stream(np.random.default_rng(0), 2500, 100)
    prediction = StreamGP().learn_many(X, y)
    assert error(prediction, y, slice(1500, None)) < 1.3
    assert 0.92 < coverage(prediction, y, slice(1500, None)) < 0.98


def test_no_noise(rng):
    X, _ = stream(rng, 3000, 1)
    model = StreamGP()
    assert error(model.learn_many(X, f(X)), f(X), slice(1000, None)) < 0.02
    assert model.predict_one([8.0]).std > 0.3


def test_known_noise_per_row(rng):
    X, _ = stream(rng, 2000)
    noise = np.where(rng.random(2000) < 0.5, NOISE, 30 * NOISE)
    y = f(X) + noise * rng.normal(size=2000)
    prediction, later = StreamGP().learn_many(X, y, noise_std=noise), np.arange(2000) > 800
    assert error(prediction, f(X), later) < 0.45
    assert coverage(prediction, y, later & (noise > NOISE)) > 0.9
    assert coverage(prediction, y, later & (noise == NOISE)) > 0.9


@pytest.mark.parametrize("trend", [0, 5])
def test_fine_structure_is_not_taken_for_noise(rng, trend):
    x = rng.uniform(size=4000)
    y = trend * x**2 + 0.5 * np.sin(120 * x) + NOISE * rng.normal(size=4000)
    assert error(StreamGP().learn_many(x, y), y, slice(2000, None)) < 1.15


@pytest.mark.parametrize("memory", [0.0, 0.98])
def test_a_small_difference_of_inputs_that_move_together_is_learned(memory):
    rng = np.random.default_rng(0)
    parts = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(1000, 6)), axis=0)
    X = 300 * parts[:, :1] + parts[:, 1:]
    y = X[:, 0] - X[:, 1] + rng.normal(0, 0.05, len(X))
    assert np.std((StreamGP().learn_many(X, y).mean - y)[300:]) < 0.06
