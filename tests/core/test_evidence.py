import numpy as np
import pytest
from scipy import optimize, stats

from livegp import fixed, kernels
from livegp.core.parameters import flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.numerics.evidence import Marginal, with_prior
from livegp.numerics.scoring import scoring_step

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) * [1, 100, 0.01]
Y = np.sin(2 * X[:, 0]) + 0.01 * X[:, 1] + 0.1 * RNG.normal(size=60)
KERNEL = (
    kernels.Matern() * kernels.Matern(nu=0.5, columns=1)
    + kernels.RationalQuadratic(lengthscale=2.0, columns=0)
    + kernels.Linear(lengthscale=[1, 100, 0.01])
    + 0.1 * kernels.Periodic(period=fixed(3.0), columns=0)
    + kernels.Constant()
    + kernels.White()
).bind(Scaling.of(X), 1.0)
FLAT = flatten(KERNEL.parameters().values())


def at(theta):
    return KERNEL.with_parameters(rebuild(KERNEL.parameters().values(), theta))


def marginal(theta):
    K = np.zeros((60, 60))
    derivatives = at(theta).accumulate(X, K)
    return Marginal(lambda: (K, derivatives), Y)


def posterior(theta):
    return with_prior(marginal(theta).evidence(), FLAT, theta)


def test_loss_is_the_normal_density():
    K = at(FLAT.theta).evaluate(X)[0]
    expected = -stats.multivariate_normal(cov=K).logpdf(Y) - 30 * np.log(2 * np.pi)
    assert marginal(FLAT.theta).loss == pytest.approx(expected)


def test_gradient_matches_finite_differences():
    numeric = optimize.approx_fprime(FLAT.theta, lambda theta: posterior(theta).loss, 1e-6)
    assert posterior(FLAT.theta).gradient[FLAT.free] == pytest.approx(numeric[FLAT.free], abs=1e-4)


def test_scoring_reaches_a_stationary_point_and_leaves_fixed_parameters():
    theta, radius = FLAT.theta, 1.0
    for _ in range(60):
        trial = scoring_step(posterior(theta), FLAT, theta, radius)
        theta, radius = (trial, radius) if posterior(trial).loss < posterior(theta).loss else (theta, radius / 3)
    assert np.abs(posterior(theta).gradient[FLAT.free]).max() < 0.01
    assert (theta == FLAT.theta)[~FLAT.free].all()
