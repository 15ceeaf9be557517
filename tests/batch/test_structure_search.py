"""What the default regression finds for itself: varying noise, directions and periods."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from livegp import GPRegressor, kernels, load
from livegp.inference.exact import Exact
from livegp.inference.sparse import Sparse


def kinds(model):
    return {type(leaf).__name__ for leaf in model.kernel_.leaves()}


def rmse(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


def uneven(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, np.sin(5 * X[:, 0]) + X[:, 1] + np.where(X[:, 0] > 0.6, 0.5, 0.03) * rng.normal(size=n)


@pytest.fixture(scope="module")
def varying():
    return GPRegressor().fit(*uneven(200, 0))


@pytest.mark.parametrize("method", ["exact", "vfe", "vecchia"])
def test_the_band_follows_the_noise(method):
    (X, y), model = uneven(2000, 1), GPRegressor(method=method).fit(*uneven(400, 0))
    low, high = model.predict_dist(X).interval()
    for regime, noise in (X[:, 0] < 0.5, 0.03), (X[:, 0] > 0.7, 0.5):
        assert np.mean(((low < y) & (y < high))[regime]) > 0.9
        assert np.median(model.noise_std_at(X[regime])) == pytest.approx(noise, rel=0.5)


def test_even_noise_that_is_not_is_a_fault_in_health(varying):
    X, y = uneven(200, 0)
    assert varying.health()["evenness"].ok
    assert not GPRegressor(kernels.RBF()).fit(X, y).health()["evenness"].ok
    assert np.ptp(GPRegressor(kernels.RBF(), varying_noise=True).fit(X, y).noise_std_at(X)) > 0.3
    assert not np.ptp(GPRegressor(varying_noise=False).fit(X, y).noise_std_at(X))


def test_noise_may_differ_by_label():
    rng = np.random.default_rng(0)
    x, rig = rng.random(120), rng.choice(["new", "old", "spare"], 120)
    model = GPRegressor().fit({"x": x, "rig": rig}, x + np.where(rig == "old", 0.3, 0.02) * rng.normal(size=120))
    new, old = model.noise_std_at({"x": [0.5, 0.5], "rig": ["new", "old"]})
    assert new < 0.04 and old > 0.15


def test_varying_noise_matches_dense_formulas(varying):
    (X, y, _), prior = varying.data_, varying.prior_
    K = prior.covariance().matrix(X, X) + np.diag(varying.noise_std_at(X) ** 2)
    assert varying.log_evidence_ == pytest.approx(multivariate_normal(cov=K, allow_singular=True).logpdf(y - y.mean()))
    assert varying.health()["smallest eigenvalue"].value == pytest.approx(np.linalg.eigvalsh(K)[0], rel=0.01)
    data, theta = varying.data_.take(slice(40)), prior.flat().theta
    step = 1e-5 * np.random.default_rng(0).normal(size=len(theta)) * prior.flat().free
    for build in Exact, lambda prior, data: Sparse(prior, data, X[50:58]):
        change = build(prior.at(theta + step), data).loss - build(prior.at(theta - step), data).loss
        assert build(prior, data).evidence().gradient @ step == pytest.approx(change / 2, rel=1e-3)


def test_varying_noise_has_slopes_and_is_saved_extended_and_streamed(varying, tmp_path):
    X, y = uneven(20, 2)
    up, down = (varying.predict(X + np.array([h, 0]), return_std=True)[1] for h in (1e-4, -1e-4))
    np.testing.assert_allclose(varying.predict_gradient(X).std[:, 0], (up - down) / 2e-4, rtol=1e-2, atol=1e-3)
    varying.save(tmp_path / "m")
    model = load(tmp_path / "m")
    np.testing.assert_array_equal(model.predict(X, True), varying.predict(X, True))
    whole = Exact(model.partial_fit(X, y).prior_, model.data_).posterior()
    np.testing.assert_allclose(model.predict(X), whole.mean(X), atol=1e-6)
    assert GPRegressor(model.kernel_).fit(X, y).score(X, y) > 0.5


def test_plain_data_get_nothing_extra():
    rng = np.random.default_rng(0)
    X = rng.random((150, 4))
    model = GPRegressor().fit(X, np.sin(4 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=150))
    assert model.prior_.variation is None and kinds(model) <= {"RBF", "Matern"}


def test_a_field_at_an_angle_is_as_good_as_one_rotated_by_hand():
    rng, turn = np.random.default_rng(0), np.array([[0.8, -0.6], [0.6, 0.8]])
    U = (X := rng.random((580, 2))) @ turn
    y = rng.multivariate_normal(np.zeros(580), kernels.Matern([0.15, 1.5])(U) + 1e-4 * np.eye(580), method="cholesky")
    by_hand = rmse(GPRegressor().fit(U[:80], y[:80]), U[80:], y[80:])
    assert rmse(GPRegressor().fit(X[:80], y[:80]), X[80:], y[80:]) < 1.2 * by_hand


def test_an_active_subspace_is_found():
    rng = np.random.default_rng(0)
    u, v = (((X := rng.random((450, 15))) - 0.5) @ rng.normal(size=(15, 2))).T
    y = np.sin(1.5 * u) + 0.5 * u * v
    model = GPRegressor().fit(X[:150], y[:150] + 0.02 * rng.normal(size=150))
    assert "Rotated" in kinds(model) and rmse(model, X[150:], y[150:]) < 0.1 * y.std()


def test_a_sum_along_other_axes_is_found():
    rng = np.random.default_rng(0)
    X, turn = rng.random((420, 6)), np.linalg.qr(rng.normal(size=(6, 6)))[0]
    y = np.sin(3 * (X - 0.5) @ turn + 1.5) @ np.arange(1, 7)
    model = GPRegressor().fit(X[:120], y[:120] + 0.05 * rng.normal(size=120))
    assert "Ridges" in kinds(model) and rmse(model, X[120:], y[120:]) < 0.1


T = np.sort(np.random.default_rng(0).uniform(0, 30, 200))[:, None]
LATER, NOISE = np.linspace(30, 45, 50)[:, None], np.random.default_rng(1).normal(0, 0.1, 200)


@pytest.mark.parametrize("periods", [(3.7,), (7.0, 1.1)])
def test_periods_carry_on_beyond_the_rows(periods):
    def truth(t):
        return 0.3 * t[:, 0] + 2 * np.sin(2 * np.pi * t / periods).sum(axis=1)

    assert rmse(GPRegressor().fit(T, truth(T) + NOISE), LATER, truth(LATER)) < 0.1


@pytest.mark.parametrize("start", [0.85 * 2.3, 1.15 * 2.3, None])
def test_a_period_need_not_start_well(start):
    y = np.exp(np.sin(2 * np.pi * T[:, 0] / 2.3)) + 0.3 * T[:, 0] + NOISE
    model = GPRegressor(kernels.Periodic(start) + kernels.Linear()).fit(T, y)
    assert model.hyperparameters["periodic.period"] == pytest.approx(2.3, rel=2e-3)


def test_a_region_without_noise_does_not_narrow_the_bands_elsewhere():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng([seed, 160, 1])
        X = rng.random((660, 3))
        y = np.maximum(0, X[:, 0] + X[:, 1] ** 2 - 0.9 + 0.05 * rng.normal(size=660))
        low, high = GPRegressor().fit(X[:160], y[:160]).predict_dist(X[160:]).interval()
        covered.append((low <= y[160:]) & (y[160:] <= high))
    assert np.mean(covered) > 0.925
