"""The acquisition's numerics against quadrature, finite differences, brute force and SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize

from livegp import Optimizer
from livegp.inference.exact import Data, Exact
from livegp.optimize.acquisition import log_expected_improvement
from livegp.optimize.ascent import ascend
from livegp.optimize.space import Space
from livegp.optimize.surrogates import objective_priors
from livegp.optimize.warping import Warp

SPACE = {"a": (0, 1), "k": ["x", "y"], "b": (0, 1)}


def models(noise=0.0, troubled=False):
    optimizer, rng = Optimizer(SPACE, noise_std=noise), np.random.default_rng(1)
    for point in optimizer.ask(14):
        value = np.sin(7 * point["a"]) * np.cos(5 * point["b"]) + (point["k"] == "x") + noise * rng.normal()
        failed = troubled and point["a"] > 0.8
        optimizer.tell(point, np.nan if failed else value, [np.sin(9 * point["b"])] if troubled else None)
    return optimizer._log.models()


@pytest.mark.parametrize("z", [30, 2, 0, -1, -10, -24.9, -25.1, -300, -1e6])
def test_log_expected_improvement_is_accurate_where_the_plain_one_underflows(z):
    scale = max(-z, 1)  # E max(z − ε, 0) = φ(z) ∫ t exp(zt − t²/2) dt
    integral = integrate.quad(lambda t: t * np.exp(z * t / scale - (t / scale) ** 2 / 2), 0, 70, points=[1, 30])[0]
    expected = np.log(2 * integral / scale**2) - z * z / 2 - np.log(2 * np.pi) / 2
    value, by_gain, by_std = log_expected_improvement(np.array([[2.0 * z]]), np.array([[2.0]]))
    assert value[0, 0] == pytest.approx(expected, rel=1e-9, abs=1e-8)
    assert by_gain[0, 0] > 0 and 2 * z * by_gain[0, 0] + 2 * by_std[0, 0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("kind", ["ei", "ucb", "pi", "thompson"])
@pytest.mark.parametrize(("noise", "troubled", "pending"), [(0.0, False, 0), (0.2, True, 2)])
def test_gradients_match_finite_differences(kind, noise, troubled, pending):
    found, rng = models(noise, troubled), np.random.default_rng(0)
    U = found.space.snap(rng.random((30, 3)))
    score = found.acquisition(kind, U[:pending], U[10:20], rng)
    U = U[20:]
    for j in 0, 2:
        step = 1e-5 * np.eye(3)[j]
        slope = (score(U + step)[0] - score(U - step)[0]) / 2e-5
        np.testing.assert_allclose(score(U)[1]()[:, j], slope, rtol=2e-3, atol=1e-4)


def test_with_pending_points_the_score_is_the_gain_in_batch_expected_improvement():
    found, rng = models(), np.random.default_rng(0)
    U = found.space.snap(rng.random((200, 3)))
    U = U[np.argsort(-found.acquisition("ei", U[:0], U, rng)(U)[0])[:6]]
    posterior, best = found.objective.posterior, found.objective.data.y.min()
    draws = rng.multivariate_normal(posterior.mean(U), posterior.covariance(U), 400_000)
    before = np.minimum(draws[:, :2].min(axis=1, keepdims=True), best)
    scores = [np.exp(found.acquisition("ei", U[:2], U, rng)(U[2:])[0]) for _ in range(3000)]
    np.testing.assert_allclose(np.mean(scores, axis=0), np.maximum(before - draws[:, 2:], 0).mean(axis=0), rtol=0.05)


@pytest.mark.parametrize("prior", objective_priors(Space(SPACE)))
def test_the_evidence_of_each_candidate_kernel_has_the_right_gradient(prior):
    rng = np.random.default_rng(0)
    data = Data(Space(SPACE).snap(rng.random((15, 3))), rng.normal(size=15), np.full(15, np.nan))
    theta, free = prior.flat().theta, prior.flat().free
    expected = optimize.approx_fprime(theta, lambda theta: Exact(prior.at(theta), data).loss, 1e-6)
    np.testing.assert_allclose(Exact(prior, data).evidence().gradient * free, expected, rtol=1e-3, atol=1e-3)
    K, pullback = prior.kernel.evaluate(data.X)
    np.testing.assert_allclose(K.diagonal(), prior.kernel.diag(data.X))
    expected = optimize.approx_fprime(theta, lambda theta: prior.at(theta).kernel.matrix(data.X, data.X).sum(), 1e-6)
    np.testing.assert_allclose(pullback(np.ones_like(K)).sum(axis=0) * free[:-1], expected[:-1], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_ascent_ends_where_scipy_does(seed):
    rng = np.random.default_rng(seed)
    root, centre = rng.normal(size=(8, 5)) * 5, rng.uniform(-0.3, 1.3, 5)

    def score(U):
        images = (U - centre) @ root.T
        return -(images**2).sum(axis=1), lambda: -2 * images @ root

    space = Space(dict.fromkeys("abcde", (0, 1)))
    reached = ascend(score, space, rng.random((8, 5)), space.continuous, np.full(8, 0.1))
    expected = optimize.lsq_linear(root, root @ centre, bounds=(0, 1))
    assert score(reached)[0].max() == pytest.approx(-2 * expected.cost, abs=0.1)


def test_the_warp_can_be_undone_and_has_the_stated_slope():
    y = np.exp(np.random.default_rng(0).normal(size=20)) - 5
    warp, at = Warp.of(y, 0.3), np.linspace(-9, 9, 50)
    np.testing.assert_allclose(warp.backward(warp.forward(at)), at)
    np.testing.assert_allclose(warp.slope(at), (warp.forward(at + 1e-6) - warp.forward(at - 1e-6)) / 2e-6, rtol=1e-5)
