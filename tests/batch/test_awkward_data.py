"""Data that break other packages must give the right answer under the defaults."""

import numpy as np
import pytest

from livegp import GPRegressor, OutlierWarning, kernels

pytestmark = pytest.mark.filterwarnings("error")


def truth(X):
    return np.sin(4 * X[:, 0]) + X[:, 1] ** 2


RNG = np.random.default_rng(0)
X, NEW = RNG.random((80, 3)), RNG.random((200, 3))
Y = truth(X) + 0.05 * RNG.normal(size=80)


def rmse(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e9, 0), (-1e-90, 0), (1e90, 1e91)])
def test_units_change_only_the_units(scale, shift):
    expected = GPRegressor().fit(X, Y).predict(NEW, True)
    stretch, origin = np.array([1e-12, 1e7, 1e15]), np.array([0, 1.7e9, -1e16])
    mean, std = GPRegressor().fit(X * stretch + origin, Y * scale + shift).predict(NEW * stretch + origin, True)
    np.testing.assert_allclose([(mean - shift) / scale, std / abs(scale)], expected, atol=1e-4)


@pytest.mark.parametrize(("n", "cycles", "others"), [(200, 25, 0), (1200, 100, 0), (300, 30, 4)])
@pytest.mark.parametrize("kernel", [None, kernels.Matern()], ids=["auto", "matern"])
def test_fine_structure_in_epoch_seconds_is_not_taken_for_noise(n, cycles, others, kernel):
    rng = np.random.default_rng(n)
    t = rng.random(n + 200)
    inputs = np.column_stack([1.7e9 + 3e6 * t, rng.random((n + 200, others))])
    y = np.sin(2 * np.pi * cycles * t) + 3 * t
    model = GPRegressor(kernel).fit(inputs[:n], y[:n] + 0.1 * rng.normal(size=n))
    assert rmse(model.predict(inputs[n:]), y[n:]) < 0.2


def test_a_small_fast_cycle_beside_a_strong_signal():
    rng = np.random.default_rng(0)
    inputs = rng.random((700, 4))
    y = 5 * np.sin(3 * inputs[:, 0] * inputs[:, 1]) + inputs[:, 2] + 0.5 * np.sin(200 * inputs[:, 3])
    model = GPRegressor().fit(inputs[:500], y[:500] + 0.05 * rng.normal(size=500))
    assert rmse(model.predict(inputs[500:]), y[500:]) < 0.1


def test_constant_columns_do_no_harm():
    padded = [np.column_stack([rows, np.zeros(len(rows)), np.full(len(rows), 0.1)]) for rows in (X, NEW)]
    assert rmse(GPRegressor().fit(padded[0], Y).predict(padded[1]), truth(NEW)) < 0.03
    mean, std = GPRegressor().fit(np.ones((80, 2)), Y).predict([[1, 1]], True)
    assert (mean[0], std[0]) == pytest.approx((Y.mean(), Y.std()), rel=0.1)


@pytest.mark.parametrize("value", [0.0, 0.1, -1e9])
def test_a_constant_target_is_predicted(value):
    model = GPRegressor().fit(X, np.full(80, value))
    mean, std = model.predict(NEW, True)
    assert (mean == value).all()
    assert (std > 0).all() and (std < 1e-3 * (abs(value) or 1)).all()
    assert set(model.relevance().values()) == {0.0}
    assert model.health().ok


def test_replicates_measure_the_noise():
    inputs = X[:10].repeat(30, axis=0)
    model = GPRegressor().fit(inputs, truth(inputs) + 0.2 * np.random.default_rng(1).normal(size=300))
    assert model.noise_std_ == pytest.approx(0.2, rel=0.1)
    assert (model.health()["duplicates"].value, model.health()["duplicates"].ok) == (290, True)


def test_conflicting_replicates_without_noise_are_reported():
    model = GPRegressor(noise_std=0, outliers="keep").fit(np.vstack([X, X[:1]]), np.append(truth(X), 0.0))
    assert not model.health()["duplicates"].ok


@pytest.mark.parametrize("n", [1, 2, 3])
def test_very_few_rows_give_wide_bands(n):
    covered = []
    for start in range(0, 75, 3):
        model = GPRegressor().fit(X[start : start + n], Y[start : start + n])
        low, high = model.predict_dist(NEW).interval()
        covered.append((low < truth(NEW)) & (truth(NEW) < high))
    assert np.mean(covered) > 0.9
    assert np.isfinite([*model.loo().std, *model.relevance().values()]).all()
    assert "skill" in model.health()


def test_more_columns_than_rows():
    inputs = np.random.default_rng(1).random((340, 60))
    y = 3 * inputs[:, 0] + np.sin(4 * inputs[:, 1])
    mean, std = GPRegressor().fit(inputs[:40], y[:40]).predict(inputs[40:], True)
    assert rmse(mean, y[40:]) < 0.2 * y.std()
    assert np.mean(np.abs(mean - y[40:]) < 1.96 * std) > 0.85


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, bool])
def test_narrow_types_count_as_their_values(dtype):
    inputs, y = (100 * (X > 0.3) * X).astype(dtype), (40 * np.abs(Y)).astype(np.int8)
    expected = GPRegressor().fit(inputs.astype(float), y.astype(float)).predict(inputs.astype(float), True)
    np.testing.assert_array_equal(GPRegressor().fit(inputs, y).predict(inputs, True), expected)


@pytest.mark.parametrize("noise", [None, 0.0])
def test_a_dense_grid_without_noise(noise):
    grid = np.mgrid[0:1:20j, 0:1:20j].reshape(2, -1).T
    model = GPRegressor(noise_std=noise).fit(grid, truth(grid))
    found = model.predict_dist(NEW[:, :2])
    assert rmse(found.mean, truth(NEW)) < 1e-5
    assert (found.latent_std > 0).all() and (np.abs(found.mean - truth(NEW)) < 3 * found.std).mean() > 0.95
    alone = [model.predict_dist(row[None]).std[0] for row in NEW[:20, :2]]
    np.testing.assert_allclose(alone, found.std[:20], rtol=0.01)
    assert np.abs(model.sample(grid, 3) - truth(grid)).max() < 1e-3


@pytest.mark.parametrize(("n", "d"), [(100, 1), (100, 5), (60, 20), (120, 30)])
def test_pure_noise_is_called_noise(n, d):
    errors, coverages, flagged = [], [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        inputs, y = rng.random((n + 500, d)), rng.normal(size=n + 500)
        model = GPRegressor().fit(inputs[:n], y[:n])
        mean, std = model.predict(inputs[n:], True)
        errors.append(rmse(mean, y[n:]) / y[n:].std())
        coverages.append(np.mean(np.abs(mean - y[n:]) < 1.96 * std))
        flagged.append(not model.health()["skill"].ok)
    assert np.mean(errors) < 1.05 and np.mean(coverages) > 0.92 and sum(flagged) >= 4


@pytest.mark.parametrize("bad", [{7: -999}, {3: 1e30, 9: -999, 50: -999}, {20: 4.0}], ids=str)
def test_gross_outliers_are_resisted_and_named(bad):
    y = Y.copy()
    y[list(bad)] = list(bad.values())
    with pytest.warns(OutlierWarning, match=f"row {min(bad)}"):
        model = GPRegressor().fit(X, y)
    assert list(model.outliers_) == list(bad)
    assert str(max(bad)) in model.health()["outliers"].advice
    assert rmse(model.predict(NEW), truth(NEW)) < 0.03
    assert rmse(model.loo().mean, truth(X)) < 0.03
    assert not len(GPRegressor(outliers="keep").fit(X, y).outliers_)


@pytest.mark.parametrize("wild", [-999, 1e9])
def test_a_wild_input_does_no_harm(wild):
    inputs = X.copy()
    inputs[3, 0] = wild
    assert rmse(GPRegressor().fit(inputs, Y).predict(NEW), truth(NEW)) < 0.035


@pytest.mark.parametrize("start", [1e-3, 1e4, [1e-3, 1e3, 1]], ids=str)
def test_a_poor_start_does_not_give_a_constant(start):
    assert rmse(GPRegressor(kernels.RBF(start)).fit(X, Y).predict(NEW), truth(NEW)) < 0.07


def test_a_run_of_error_codes_is_resisted():
    t = np.linspace(0, 6, 100)
    with pytest.warns(OutlierWarning):
        model = GPRegressor().fit(t[:, None], np.where((t > 2) & (t < 2.4), -999, np.sin(t)))
    assert rmse(model.predict(t[:, None]), np.sin(t)) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_heavy_tail_is_no_accident(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.random((200, 3))
    for y in rng.lognormal(size=200), (rng.random(200) < 0.1) * rng.lognormal(3, 1, 200):
        assert not len(GPRegressor().fit(inputs, y).outliers_)


def test_partial_fit_resists_an_outlier():
    model = GPRegressor().fit(X, Y)
    with pytest.warns(OutlierWarning, match="row 81"):
        model.partial_fit(NEW[:3], np.where([0, 1, 0], -999, truth(NEW[:3])))
    assert rmse(model.predict(NEW), truth(NEW)) < 0.03


@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.exp(-150 * ((X - 0.5) ** 2).sum(axis=1)),
        lambda X: np.exp(12 * X[:, 0] * X[:, 1]),
        lambda X: 1 / (0.001 + X[:, 0] ** 2 + X[:, 1] ** 2),
        lambda X: 1.0 * (X[:, 0] > 0.5),
        lambda X: 50.0 * (X[:, 0] > 0.9) + X[:, 1],
    ],
    ids=["peak", "corner", "pole", "step", "cliff"],
)
@pytest.mark.parametrize("seed", range(3))
def test_true_extremes_are_kept(function, seed):
    rng = np.random.default_rng(seed)
    inputs = rng.random((150, 2))
    assert not len(GPRegressor().fit(inputs, function(inputs) + 0.005 * rng.normal(size=150)).outliers_)


def test_one_value_that_fills_a_region_is_a_regime_and_scattered_is_an_error():
    rng = np.random.default_rng(0)
    rows = rng.random((300, 2))
    running = 1450 + 20 * rows[:, 1] + rng.normal(0, 3, 300)
    model = GPRegressor().fit(rows, np.where(rows[:, 0] < 0.12, 0.0, running))
    assert not len(model.outliers_) and np.abs(model.predict(rows[rows[:, 0] < 0.12])).max() < 30
    for wrong, code in (rng.random(300) < 0.1, 0.0), (rows[:, 0] < 0.1, -999.0):
        with pytest.warns(OutlierWarning):
            assert GPRegressor().fit(rows, np.where(wrong, code, running)).outliers_.tolist() == [
                *np.flatnonzero(wrong)
            ]


@pytest.mark.parametrize(("code", "count"), [(-200.0, 30), (1e30, 30), (85.0, 6)])
def test_an_outage_is_no_regime(code, count):
    t = np.arange(300.0)
    readings = 20 + np.sin(t / 20) + np.random.default_rng(0).normal(0, 0.05, 300)
    readings[100 : 100 + count] = code
    with pytest.warns(OutlierWarning):
        assert GPRegressor().fit(t[:, None], readings).outliers_.tolist() == list(range(100, 100 + count))


def test_a_small_difference_of_inputs_that_move_together_is_found():
    rng = np.random.default_rng(0)
    rows = 1000 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 2))
    drop = rows[:, 0] - rows[:, 1]
    model = GPRegressor().fit(rows[:150], drop[:150] + rng.normal(0, 0.05, 150))
    assert np.std(model.predict(rows[150:]) - drop[150:]) < 0.03
