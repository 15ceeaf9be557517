"""With fixed hyperparameters, StreamGP against the dense formulas."""

import numpy as np
import pytest

from livegp import StreamGP, fixed, kernels

ONE = fixed(1.0)
NOISE = 0.2


def matern(nu, lengthscale, variance=1.0, **options):
    return kernels.Matern(fixed(lengthscale), nu=nu, variance=fixed(variance), **options)


def dense(K, cross, diagonal, y, noise=NOISE):
    solved = np.linalg.solve(K + np.diag(np.broadcast_to(noise, len(y)) ** 2), cross)
    return solved.T @ y, np.sqrt(diagonal - (cross * solved).sum(axis=0))


def one_step(K, y):
    """Each row given those before, read off the Cholesky factor."""
    L = np.linalg.cholesky(K + NOISE**2 * np.eye(len(y)))
    return y - L.diagonal() * np.linalg.solve(L, y), L.diagonal()


INPUT_KERNELS = {
    "rbf": kernels.RBF(fixed([0.7, 2.0]), variance=fixed(2.0)),
    "matern12": matern(0.5, 1.0),
    "matern52": matern(2.5, [0.5, 1.5], 3.0),
    "quadratic": kernels.RationalQuadratic(fixed(1.0), fixed(0.7), variance=ONE),
    "additive": kernels.Additive(ONE, fixed([1.0, 2.0]), ONE, variance=ONE),
    "labels": matern(2.5, 1.0, columns=0) * kernels.Categorical(fixed(0.8), variance=ONE, columns=1),
    "combined": (matern(1.5, 1.0, columns=0) + 0.5) * kernels.Periodic(fixed(2.0), ONE, variance=ONE, columns=1)
    + kernels.Linear(fixed(2.0), 0.0, variance=ONE)
    + kernels.Delta(variance=fixed(0.3), columns=1),
}
TIME_KERNELS = {
    "matern12": matern(0.5, 3.0),
    "matern32": matern(1.5, 3.0, 2.0),
    "matern52": matern(2.5, 0.7),
    "periodic": kernels.Periodic(fixed(7.0), fixed(0.4), variance=ONE),
    "combined": kernels.Periodic(fixed(5.0), ONE, variance=ONE) * matern(0.5, 40.0) + matern(2.5, 20.0) + 4.0,
}


@pytest.mark.parametrize("name", INPUT_KERNELS)
def test_inducing_points_at_the_data_give_the_dense_process(name):
    rng, kernel = np.random.default_rng(0), INPUT_KERNELS[name]
    X, new = np.split(rng.uniform(-2, 2, (130, 2)).round(1), [100])
    y = np.sin(X.sum(axis=1)) + NOISE * rng.normal(size=100)
    model = StreamGP(kernel, noise_std=NOISE, inducing=X)
    before = model.learn_many(X, y)
    np.testing.assert_allclose([before.mean, before.std], one_step(kernel(X), y), atol=1e-6, rtol=0)
    after = model.predict_many(new)
    expected = dense(kernel(X), kernel(X, new), kernel(new).diagonal(), y)
    np.testing.assert_allclose([after.mean, after.latent_std], expected, atol=1e-6, rtol=0)


def test_known_noise_per_row_is_exact():
    rng, kernel = np.random.default_rng(1), INPUT_KERNELS["matern52"]
    X, y, noise = rng.normal(size=(60, 2)), rng.normal(size=60), rng.uniform(0.05, 2, 60)
    model = StreamGP(kernel, noise_std=NOISE, inducing=X)
    model.learn_many(X, y, noise_std=noise)
    prediction = model.predict_many(X + 0.1)
    expected = dense(kernel(X), kernel(X, X + 0.1), 3.0, y, noise)
    np.testing.assert_allclose([prediction.mean, prediction.latent_std], expected, atol=1e-6, rtol=0)


def test_the_window_is_exact_while_it_holds_every_row():
    rng, kernel = np.random.default_rng(2), INPUT_KERNELS["matern52"]
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    prediction = StreamGP(kernel, noise_std=NOISE, inducing=[[9.0, 9.0], [0.0, 0.0]]).learn_many(X, y)
    np.testing.assert_allclose([prediction.mean, prediction.std], one_step(kernel(X), y), atol=1e-6, rtol=0)


def test_roving_inducing_points_follow_the_dense_process():
    rng, kernel = np.random.default_rng(3), matern(2.5, 1.0)
    x = np.arange(900) * 0.02 + rng.normal(size=900)
    y = np.sin(2 * x) + NOISE * rng.normal(size=900)
    prediction = StreamGP(kernel, noise_std=NOISE).learn_many(x, y)
    mean, std = one_step(kernel(x), y)
    assert np.sqrt(np.mean(((prediction.mean - mean) / std) ** 2)) < 0.2
    assert np.median(prediction.std / std) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", TIME_KERNELS)
def test_state_space_kernels_on_irregular_times(name):
    rng, kernel = np.random.default_rng(4), TIME_KERNELS[name]
    t = 50 + np.cumsum(rng.exponential(size=200) * rng.choice([0, 0.2, 1, 10], 200))
    y = np.sin(t) + NOISE * rng.normal(size=200)
    model = StreamGP(kernel, noise_std=NOISE)
    before = model.learn_many(None, y, t)
    np.testing.assert_allclose([before.mean, before.std], one_step(kernel(t), y), atol=1e-6, rtol=0)
    ahead = model.forecast(30)
    expected = dense(kernel(t), kernel(t, ahead.time), kernel(ahead.time).diagonal(), y)
    np.testing.assert_allclose([ahead.mean, ahead.latent_std], expected, atol=1e-6, rtol=0)


def test_inputs_and_time_together():
    rng, over_inputs, over_time = np.random.default_rng(5), INPUT_KERNELS["rbf"], TIME_KERNELS["combined"]
    X, t, y = rng.normal(size=(80, 2)), np.cumsum(rng.exponential(size=80)), rng.normal(size=80)
    prediction = StreamGP(over_inputs, time_kernel=over_time, noise_std=NOISE, inducing=X).learn_many(X, y, t)
    expected = one_step(over_inputs(X) + over_time(t), y)
    np.testing.assert_allclose([prediction.mean, prediction.std], expected, atol=1e-6, rtol=0)


def test_crossing_probability_matches_dense_samples():
    rng, kernel = np.random.default_rng(6), matern(1.5, 8.0)
    t, future, y = np.arange(40.0), np.arange(40.0, 60.0), np.sin(np.arange(40) / 5)
    model = StreamGP(kernel, noise_std=NOISE)
    model.learn_many(None, y, t)
    solved = np.linalg.solve(kernel(t) + NOISE**2 * np.eye(40), kernel(t, future))
    covariance = kernel(future) - kernel(future, t) @ solved + NOISE**2 * np.eye(20)
    paths = rng.multivariate_normal(solved.T @ y, covariance, 50_000)
    expected = (np.minimum.accumulate(paths, axis=1) < 0).mean(axis=0)
    assert model.crossing_probability(0, 20, direction="below") == pytest.approx(expected, abs=0.025)


def test_fixed_hyperparameters_stay_while_others_are_learned():
    rng = np.random.default_rng(7)
    x = rng.uniform(-3, 3, 500)
    model = StreamGP(kernels.RBF(lengthscale=fixed(0.8)))
    model.learn_many(x, np.sin(2 * x) + NOISE * rng.normal(size=500))
    assert model.hyperparameters["lengthscale"] == 0.8
    assert model.hyperparameters["noise_std"] == pytest.approx(NOISE, rel=0.2)
