"""The ensemble against dense formulas, an exact Kalman filter and one Cholesky factor per member."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from livegp import EnKFGP, fixed, kernels
from livegp.core.scaling import Scaling
from livegp.numerics.evidence import Marginal
from livegp.online.buffer import INPUTS, NOISE, NUMBER, TIME, Y
from livegp.online.enkf import carry
from livegp.online.enkf.fitting import Block
from livegp.online.enkf.loop import DETAILS
from livegp.online.enkf.memory import new_rows

Z = np.linspace(-3, 3, 12)
GRID = np.linspace(-4, 4, 33)
KERNEL = kernels.RBF(fixed(0.8), variance=fixed(1.0))


def readings(n, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, n)
    return x, np.sin(2 * x) + noise * rng.normal(size=n)


def rbf(a, b, lengthscale=0.8):
    return np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / lengthscale**2)


def kalman(x, y, noise, process_noise=0.0):
    """The exact filter on the values at Z, evaluated on the grid one step after the last row."""
    K = rbf(Z, Z)
    mean, P, kept = np.zeros(len(Z)), K.copy(), np.exp(-process_noise / 2)
    for xi, yi, ri in zip(x, y, np.broadcast_to(noise, len(x)) ** 2, strict=True):
        h = np.linalg.solve(K, rbf(Z, xi))
        gain = P @ h / (h @ P @ h + 1 - h @ rbf(Z, xi) + ri)
        mean, P = mean + gain * (yi - h @ mean), P - np.outer(gain, h @ P)
        mean, P = kept * mean, kept**2 * P + (1 - kept**2) * K
    H = np.linalg.solve(K, rbf(Z, GRID)).T
    return H @ mean, np.sqrt(np.sum(H @ (P - K) * H, axis=1) + 1)


def known(**options):
    return EnKFGP(**{"inducing": Z, "kernel": KERNEL, "noise_std": 0.2, "mean": 0.0} | options)


def gap(model, reference):
    found = model.predict_many(GRID)
    return max(np.abs(found.mean - reference[0]).max(), np.abs(found.latent_std - reference[1]).max())


@pytest.mark.parametrize("variant", ["joint", "dual", "liu-west", "resample"])
def test_square_root_analysis_is_the_kalman_filter(variant):
    x, y = readings(1100)
    model = known(variant=variant)
    model.learn_many(x, y)
    assert gap(model, kalman(x, y, 0.2)) < 1e-6


def test_perturbed_observations_converge_as_members_grow():
    x, y = readings(100)
    gaps = []
    for members in (30, 300, 10_000):
        model = known(analysis="perturbed", n_members=members)
        model.learn_many(x, y)
        gaps.append(gap(model, kalman(x, y, 0.2)))
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 0.01


@pytest.mark.parametrize("process_noise", [0.01, np.full(len(Z), 0.01)])
def test_process_noise_is_the_kalman_filters(process_noise):
    x, y = readings(200)
    model = known(process_noise=process_noise)
    model.learn_many(x, y)
    assert gap(model, kalman(x, y, 0.2, 0.01)) < 1e-5


def test_a_batch_is_one_analysis_with_a_noise_per_reading():
    noise = np.linspace(0.1, 0.5, 40)
    x, y = readings(40, 0.1)
    model = known()
    before = model.learn_batch(x, y, noise_std=noise)
    np.testing.assert_allclose(before.mean, 0, atol=1e-9)
    np.testing.assert_allclose(before.std, np.hypot(1, noise), rtol=1e-6)
    assert gap(model, kalman(x, y, noise)) < 1e-6


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Matern(fixed([1.0, 2.0]), nu=0.5, variance=fixed(1.0)),
        kernels.RationalQuadratic(fixed(1.0), fixed(2.0), variance=fixed(1.0)),
        kernels.Periodic(fixed(3.0), fixed(1.0), variance=fixed(2.0), columns=0)
        * kernels.RBF(fixed(3.0), variance=fixed(1.0))
        + kernels.Matern(fixed(1.0), variance=fixed(0.5), columns=1)
        + 0.3,
    ],
)
@pytest.mark.parametrize("points", ["at the data", "few, with every row a neighbour"])
def test_any_stationary_kernel_gives_the_dense_gp(kernel, points):
    rng = np.random.default_rng(1)
    X, new = rng.uniform(-2, 2, (30, 2)), rng.uniform(-2, 2, (10, 2))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=30)
    model = known(kernel=kernel, **{"inducing": X} if points == "at the data" else {"inducing": X[:4], "neighbors": 30})
    model.learn_many(X, y)
    weights = np.linalg.solve(kernel(X) + 0.04 * np.eye(30), kernel(X, new)).T
    found = model.predict_many(new)
    np.testing.assert_allclose(found.mean, weights @ y, atol=1e-6)
    np.testing.assert_allclose(found.latent_std**2, np.diag(kernel(new) - weights @ kernel(X, new)), atol=1e-6)


def test_each_member_predicts_with_its_own_kernel():
    model = EnKFGP(inducing=Z, kernel=kernels.RBF(), mean=0.0, evidence=True)
    model.learn_many(*readings(400, 0.05))
    filter, grid = model._filter, np.linspace(-3, 3, 50)
    filter.ensemble.eta[-2] = 0.0
    filter.set(learning=False)
    found = filter.predict(new_rows(grid[:, None], 400), detailed=True)[1][DETAILS:]
    values = (filter.basis.factor @ filter.ensemble.V[:-2]).T
    lengthscales = model.member_hyperparameters["lengthscale"][:, 0]

    def exact(scales):
        return np.array(
            [rbf(grid, Z, s) @ np.linalg.solve(rbf(Z, Z, s), u) for s, u in zip(scales, values, strict=True)]
        )

    shared = exact(np.full(100, filter.prior.kernel.lengthscale.value[0]))
    assert np.abs(found - exact(lengthscales)).max() < 0.15 * np.abs(shared - exact(lengthscales)).max()
    assert np.abs(found - exact(lengthscales)).max() < 1e-3


def test_changing_the_prior_keeps_what_the_data_said():
    rng = np.random.default_rng(2)
    H, y, B = rng.normal(size=(4, 6)), rng.normal(size=(4, 1)), rng.normal(size=(6, 6))

    def posterior(H):
        P = np.linalg.inv(np.eye(6) + H.T @ H / 0.01)
        return P @ H.T @ y / 0.01, P

    mean, P = posterior(H)
    V = carry.change_prior(mean + np.linalg.cholesky(P) @ carry.from_prior(6, 30, rng), B)
    np.testing.assert_allclose(V.mean(axis=1, keepdims=True), posterior(H @ B)[0], atol=1e-8)
    np.testing.assert_allclose(np.cov(V), posterior(H @ B)[1], atol=1e-8)


def test_the_evidence_gradient_matches_finite_differences():
    rows = np.zeros((INPUTS + 1, 30))
    rows[INPUTS], rows[Y] = readings(30)
    rows[TIME] = rows[NUMBER] = np.arange(30)
    rows[NOISE] = np.where(np.arange(30) % 7, np.nan, 0.1)
    block, scaling = Block(rows, 0.0, 2.0, 20), Scaling.of(rows[INPUTS:].T)

    def at(theta):
        variance, lengthscale, *rest = np.exp(theta)
        kernel = kernels.Matern(lengthscale, variance=variance).bind(scaling, 1.0)
        return Marginal(lambda: block.covariance(kernel, np.array(rest)), block.y).evidence()

    theta = np.log([1.0, 0.7, 0.2, 1.3, 0.02, 0.3, 0.1, 0.4])
    np.testing.assert_allclose(at(theta).gradient, approx_fprime(theta, lambda v: at(v).loss, 1e-6), atol=1e-4)
