"""Each test fails if one rule of the search or of the outlier screen is switched off."""

import numpy as np
import pytest

from livegp import GPRegressor, OutlierWarning, kernels
from livegp.batch.regression.fitting import Fitting
from livegp.inference.exact import Data
from livegp.inference.outliers import far, unsupported

pytestmark = pytest.mark.filterwarnings("error")


def error(function, shape, noise, kernel=None, seed=0, new=300):
    rng, (n, d) = np.random.default_rng(seed), shape
    X = rng.random((n + new, d))
    y = function(X)
    return np.std(GPRegressor(kernel).fit(X[:n], y[:n] + noise * rng.normal(size=n)).predict(X[n:]) - y[n:])


@pytest.mark.parametrize("shape", [(40, 1), (350, 2)])
def test_starts_are_screened_at_their_best_amplitude(shape):
    def beats(X):
        return np.sin(32 * X.mean(axis=1)) * np.cos(16 * X[:, 0]) + 4 * X[:, -1]

    assert error(beats, shape, 0.02, kernels.Matern()) < 0.2


def test_weak_inputs_that_few_rows_switch_off_come_back_with_more():
    def weak(X):
        return 3 * X[:, 0] + 0.2 * np.sin(7 * X[:, 1]) * np.sin(7 * X[:, 2])

    assert error(weak, (900, 8), 0.2, kernels.Matern(), seed=1, new=500) < 0.06


def test_two_interactions_and_additive_terms_stand_together():
    def mixed(X):
        return np.sin(9 * X).sum(axis=1) + 4 * X[:, 0] * X[:, 1] + np.abs(X[:, 2] - X[:, 3])

    assert error(mixed, (200, 5), 0.02, seed=3, new=500) < 0.03


@pytest.mark.parametrize(("share", "noise"), [(0.1, 0.0), (0.35, 1e-3)])
def test_the_rarer_of_two_levels_is_not_far(share, noise):
    rng = np.random.default_rng(0)
    on = rng.random(200) < share
    assert not far(np.where(on, 1.0, noise * rng.normal(size=200))).any()


def test_a_glitch_too_small_to_be_left_out_costs_no_refit(monkeypatch):
    fits, learned, t = [], Fitting._learned, np.linspace(0, 6, 200)
    monkeypatch.setattr(Fitting, "_learned", lambda self, data: fits.append(1) or learned(self, data))
    GPRegressor().fit(t[:, None], t + np.random.default_rng(0).normal(0, 0.01, 200) + 0.5 * (np.arange(200) == 100))
    assert len(fits) == 1


def test_support_passes_up_a_peak_from_its_foot():
    y = np.random.default_rng(0).normal(0, 0.1, 60)
    y[27:31] = [1000, 100, 10, 1]
    steps = np.arange(60.0)[:, None]
    assert not unsupported(Data(steps, y, np.full(60, np.nan)), y > 5).any()


@pytest.mark.parametrize(
    ("value", "count", "recurs", "real"),
    [(0.0, 30, False, True), (9999.0, 30, False, False), (0.0, 8, True, True), (0.0, 8, False, False)],
    ids=["lasting", "all nines", "recurring", "one brief burst"],
)
def test_equal_readings_in_one_region(value, count, recurs, real):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    x = rng.permutation(x) if recurs else x
    same = x < (count - 0.5) / 399
    data = Data(x[:, None], np.where(same, value, rng.normal(1450, 3, 400)), np.full(400, np.nan))
    assert unsupported(data, same).sum() == (0 if real else count)


def test_few_rows_do_not_show_how_far_a_target_can_go():
    t = np.linspace(0, 1, 12)
    model = GPRegressor().fit(t[:, None], t + np.random.default_rng(0).normal(0, 0.01, 12))
    assert not len(model.partial_fit([[0.05]], [3.0]).outliers_)


def test_a_target_that_never_moved_may_start_to():
    model = GPRegressor().fit(np.arange(30.0)[:, None], np.zeros(30))
    assert not len(model.partial_fit([[30.0]], [50.0]).outliers_)


def test_a_step_is_accepted_from_its_second_row_and_a_repeated_code_is_not():
    t = np.arange(100.0)
    model = GPRegressor().fit(t[:, None], np.sin(t / 10) + np.random.default_rng(0).normal(0, 0.05, 100))
    with pytest.warns(OutlierWarning, match="row 100"):
        model.partial_fit([[100.0]], [50.0])
    assert model.partial_fit([[101.0]], [50.1]).outliers_.tolist() == [100]
    for row in 102, 103:
        with pytest.warns(OutlierWarning, match=f"row {row}"):
            model.partial_fit([[20 + row / 1000]], [-999.0])


@pytest.mark.parametrize("as_flag", [False, True])
def test_the_only_row_of_a_label_stays_unless_it_is_an_error_code(as_flag):
    rng = np.random.default_rng(0)
    x, kind = rng.random(60), np.array(["a"] * 30 + ["b"] * 29 + ["c"])
    table, y = {"x": x, "kind": kind == "c" if as_flag else kind}, np.sin(3 * x) + 0.02 * rng.normal(size=60)
    assert GPRegressor().fit(table, y + 20 * (kind == "c")).predict(table)[-1] == pytest.approx(y[-1] + 20, abs=0.5)
    old, new = ({name: column[rows] for name, column in table.items()} for rows in (slice(59), slice(59, 60)))
    assert not len(GPRegressor().fit(old, y[:59]).partial_fit(new, [20.0]).outliers_)
    with pytest.warns(OutlierWarning, match="row 59"):
        GPRegressor().fit(table, np.where(kind == "c", -999, y))


def test_the_band_between_two_rows_is_of_the_size_of_their_difference():
    mean, std = GPRegressor().fit([[0.0], [1.0]], [100.0, 110.0]).predict([[0.5], [5.0]], return_std=True)
    assert mean[0] == pytest.approx(105) and 2 < std[0] < 12 < std[1]
