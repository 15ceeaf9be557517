"""Student-t noise."""

import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from livegp import GPRegressor, kernels, load
from livegp.inference.student import student_sites

NEW = np.random.default_rng(9).random((400, 2))


def truth(X):
    return np.sin(6 * X[:, 0]) + X[:, 1] ** 2


def spoiled(count, seed, errors=lambda rng, k: rng.uniform(1, 3, k)):
    """Return inputs, clean targets, targets with 5% of gross errors, and their rows."""
    rng = np.random.default_rng(seed)
    X, rows = rng.random((count, 2)), np.sort(rng.choice(count, count // 20, replace=False))
    clean = truth(X) + 0.1 * rng.normal(size=count)
    y = clean.copy()
    y[rows] += errors(rng, len(rows))
    return X, clean, y, rows


def student(**options):
    return GPRegressor(likelihood="student-t", **options)


def error(model):
    return np.sqrt(np.mean((model.predict(NEW) - truth(NEW)) ** 2))


@parametrize_with_checks([student(kernel=kernels.Matern())])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dof", [3.0, 8.0, 100.0])
@pytest.mark.parametrize("variance", [0.01, 1.0, 30.0])
def test_sites_move_the_mean_as_the_likelihood_does(dof, variance):
    errors, f = np.array([0.1, 2.0, 6.0, 20.0, 300.0]), np.linspace(-12, 12, 20001) * variance**0.5
    weights = stats.norm.pdf(f, 0, variance**0.5) * stats.t.pdf(errors[:, None] - f, dof, 0, np.sqrt(1 - 2 / dof))
    sites = student_sites(errors, np.full(5, variance), np.ones(5), dof).sites
    np.testing.assert_allclose(errors * variance / (variance + sites), weights @ f / weights.sum(axis=1), rtol=0.02)


@pytest.mark.parametrize(
    "errors", [lambda r, k: r.uniform(1, 3, k), lambda r, k: r.choice([-9, 7, 15], k), lambda r, k: np.full(k, -999)]
)
def test_gross_errors_are_named_and_cost_little(errors):
    ratios = []
    for seed in range(4):
        X, clean, y, rows = spoiled(120, seed, errors)
        model = student().fit(X, y)
        assert set(rows) <= set(model.suspects_) and len(model.suspects_) <= len(rows) + 1 and not len(model.outliers_)
        ratios.append(error(model) / error(GPRegressor().fit(X, clean)))
    assert np.mean(ratios) < 1.2 and f"rows {rows[0]}, " in model.health()["suspects"].advice


def test_the_shape_and_size_of_the_noise_are_learned():
    rng = np.random.default_rng(0)
    X, new_y = rng.random((600, 2)), truth(NEW) + 0.1 * rng.standard_t(4, 400)
    heavy, light = (student().fit(X, truth(X) + 0.1 * rng.standard_t(dof, 600)) for dof in (4, 1e6))
    assert 3 < heavy.hyperparameters["dof"] < 6 and light.hyperparameters["dof"] > 12
    assert light.noise_std_ == pytest.approx(0.1, rel=0.1)
    low, high = heavy.predict_dist(NEW).interval()
    assert 0.92 < np.mean((low < new_y) & (new_y < high)) < 0.98


@pytest.mark.parametrize("method", ["exact", "vfe", "fitc", "vecchia"])
def test_every_method_resists_saves_and_goes_on(method, tmp_path):
    X, _, y, rows = spoiled(300, 1)
    student(kernel=kernels.RBF(), method=method, n_inducing=40, dof=4).fit(X[:200], y[:200]).save(tmp_path / "m.lgp")
    model = load(tmp_path / "m.lgp").partial_fit(X[200:], y[200:])
    assert list(model.suspects_) == list(rows) and error(model) < 0.05 and model.hyperparameters["dof"] == 4
    assert (np.abs(model.loo().mean - y) > 4 * model.loo().std)[rows].all()


def test_units_and_known_errors():
    X, _, y, rows = spoiled(100, 2)
    moved = student().fit(X, 1e6 * y + 3e9).predict(NEW)
    np.testing.assert_allclose((moved - 3e9) / 1e6, student().fit(X, y).predict(NEW), atol=1e-3)
    known = np.where(np.arange(100) == rows[0], 2.0, 0.12)
    assert list(student().fit(X, y, noise_std=known).suspects_) == list(rows[1:])


def test_data_without_noise_are_still_interpolated():
    X = spoiled(80, 3)[0]
    y = truth(X) + 2.0 * (np.arange(80) == 5)
    assert error(student().fit(X, y)) < 0.005 and error(student(noise_std=0).fit(X, truth(X))) < 0.005
    assert student().fit(X, np.full(80, 3.0)).predict(NEW) == pytest.approx(3.0)
    with pytest.raises(ValueError, match="dof must be"):
        student(dof=2).fit(X, y)


def test_the_band_holds_where_the_noise_differs_from_place_to_place():
    rng = np.random.default_rng(0)
    rows = rng.random((2400, 2))
    y = np.maximum(0, 10 * (rows[:, 0] - 0.7) + rng.normal(0, 0.3, len(rows)))
    model = GPRegressor(likelihood="student-t").fit(rows[:400], y[:400])
    low, high = model.predict_dist(rows[400:]).interval()
    assert np.mean((low <= y[400:]) & (y[400:] <= high)) > 0.91
    assert 0.92 < model.health()["coverage"].value < 0.98


@pytest.mark.parametrize("seed", [6, 13])
def test_mild_outliers_are_not_taken_for_a_short_length_scale(seed):
    rng = np.random.default_rng(seed)
    X, is_bad = rng.random((700, 3)), np.arange(200) < 10
    f = np.sin(6 * X[:, 0]) + np.cos(3 * X[:, 2]) * X[:, 1]
    y = f[:200] + 0.1 * rng.normal(size=200) + is_bad * rng.choice([-1, 1], 200) * rng.uniform(0.6, 2, 200)
    model = student().fit(X[:200], y)
    assert list(model.suspects_) == list(range(10))
    assert np.std(model.predict(X[200:]) - f[200:]) < 0.05
