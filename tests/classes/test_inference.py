"""The approximations against quadrature, finite differences, scikit-learn and sampling."""

import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from livegp import GPClassifier, fixed, kernels
from livegp.core.parameters import flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.inference.latent import gumbel, logistic
from livegp.inference.latent.laplace import Laplace
from livegp.inference.latent.sites import Propagation, Variational
from livegp.inference.latent.softmax import Softmax
from livegp.inference.latent.solvers import Dense, Inducing
from livegp.inference.subsets import fair_order

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(60, 2)), RNG.normal(size=(25, 2))
SCORES = 2 * np.column_stack([X[:, 0], np.sin(2 * X[:, 1]), -X[:, 0]]) + RNG.gumbel(size=(60, 3))
LABELS = {2: SCORES[:, :2].argmax(axis=1), 3: SCORES.argmax(axis=1)}


def held(variance, lengthscale=1.3):
    return kernels.RBF(fixed(lengthscale), variance=fixed(variance))


@pytest.mark.parametrize("variance", [1e-6, 1.0, 30.0, 900.0])
def test_logistic_averages_match_quadrature(variance):
    mean, z = np.array([-60.0, -8, -1, 0, 0.5, 6, 25]), np.linspace(-14, 14, 40001)
    f, weights = mean[:, None] + variance**0.5 * z, norm.pdf(z) * (z[1] - z[0])
    p, q = expit(f), expit(-f)
    slope = (p * q) @ weights / (p @ weights)
    expected = [np.log(p @ weights), slope, slope**2 - (p * q * (q - p)) @ weights / (p @ weights)]
    np.testing.assert_allclose(logistic.log_mean(mean, np.full(7, variance)), expected, atol=2e-3, rtol=1e-4)
    expected = [log_expit(f) @ weights, q @ weights, (p * q) @ weights]
    np.testing.assert_allclose(logistic.mean_log(mean, np.full(7, variance)), expected, atol=3e-5)


@pytest.mark.parametrize("spread", [0.01, 2.0, 25.0])
def test_softmax_average_matches_sampling_and_its_own_slopes(spread):
    rng = np.random.default_rng(1)
    mean, variance = (1 + spread) * rng.normal(size=(5, 8)), spread**2 * rng.uniform(0.3, 1, (5, 8))
    z = norm.ppf(qmc.Sobol(5, seed=0).random(2**14))[:, :, None]
    chances = gumbel.mean_proba(mean, variance)
    np.testing.assert_allclose(chances, softmax(mean + np.sqrt(variance) * z, axis=1).mean(axis=0), atol=6e-3)
    codes, step = np.arange(8) % 5, np.zeros((5, 8))
    value, slope, curvature = gumbel.log_mean(mean, variance, codes)
    assert value.sum() == pytest.approx(np.log(chances[codes, range(8)]).sum(), abs=0.02)
    step[:2, 0] = 1e-3, 0.0
    up, down = (gumbel.log_mean(mean + sign * step, variance, codes) for sign in (1, -1))
    assert (up[0] - down[0]).sum() / 2e-3 == pytest.approx(slope[0, 0], abs=2e-3)
    assert (down[1] - up[1])[0, 0] / 2e-3 == pytest.approx(curvature[0, 0], abs=2e-3)


@pytest.mark.parametrize(("variance", "separable"), [(0.5, False), (9.0, False), (300.0, True)])
def test_binary_laplace_matches_scikit_learn(variance, separable):
    y = X[:, 0] > 0 if separable else LABELS[2]
    ours = GPClassifier(held(variance), "laplace").fit(X, y)
    theirs = GaussianProcessClassifier(variance * RBF(1.3), optimizer=None).fit(X, y)
    assert ours.log_evidence_ == pytest.approx(theirs.log_marginal_likelihood_value_, abs=1e-6)
    for rows in X, NEW:
        mean, variance = theirs.latent_mean_and_variance(rows)
        np.testing.assert_allclose(ours.predict_latent(rows), [mean, variance**0.5], atol=1e-6)
    np.testing.assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-3)


def test_multiclass_laplace_matches_dense_newton():
    kernel, target = held(9.0), np.eye(3)[LABELS[3]].T.ravel()
    K, cross, f = np.kron(np.eye(3), kernel(X)), np.kron(np.eye(3), kernel(NEW, X)), np.zeros(180)
    for _ in range(30):
        p = softmax(f.reshape(3, 60), axis=0)
        stacked = np.vstack(list(map(np.diag, p)))
        W = np.diag(p.ravel()) - stacked @ stacked.T
        B = np.eye(180) + W @ K
        f = K @ (weights := np.linalg.solve(B, W @ f + target - p.ravel()))
    model = GPClassifier(kernel, "laplace").fit(X, LABELS[3])
    evidence = target @ np.log(p.ravel()) - weights @ f / 2 - np.linalg.slogdet(B)[1] / 2
    variance = 9 - np.diag(cross @ np.linalg.solve(B, W) @ cross.T)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-6)
    np.testing.assert_allclose(model.predict_latent(NEW).mean.T.ravel(), cross @ weights, atol=1e-6)
    np.testing.assert_allclose(model.predict_latent(NEW).std.T.ravel(), variance**0.5, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("rule", "points"), [(Laplace, None), (Propagation, None), (Variational, None), (Propagation, 9), (Variational, 9)]
)
def test_gradients_match_finite_differences(classes, rule, points):
    kernel = (kernels.Matern() + kernels.Linear()).bind(Scaling.of(X), 6.0)
    parameters = list(kernel.parameters().values())

    def fit(theta):
        moved = kernel.with_parameters(rebuild(parameters, theta))
        prior = Inducing(moved, X, X[:points], rule is Propagation) if points else Dense(moved, X)
        return rule(prior, Softmax(LABELS[classes], classes), None, 1e-7 if rule is Laplace else 1e-12)

    theta = flatten(parameters).theta
    steps = 1e-3 * np.eye(len(theta))[:4]
    expected = [(fit(theta + step).loss - fit(theta - step).loss) / 2e-3 for step in steps]
    np.testing.assert_allclose(fit(theta).evidence().gradient[:4], expected, atol=5e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_sampling_matches_importance_sampling_from_the_prior(classes):
    kernel, rows, y = held(6.0), np.vstack([X[:7], NEW[:4]]), np.arange(7) % classes
    f = np.random.default_rng(2).normal(size=(400_000, classes, 11)) @ np.linalg.cholesky(kernel(rows)).T
    f[:, 0] *= classes > 2
    chances = softmax(f, axis=1)
    weights = chances[:, y, range(7)].prod(axis=1)
    model = GPClassifier(kernel, "mcmc", n_draws=8000).fit(X[:7], y)
    np.testing.assert_allclose(model.predict_proba(rows).T, np.average(chances, 0, weights), atol=0.015)
    mean = np.average(f, 0, weights)
    expected = np.array([mean, np.average((f - mean) ** 2, 0, weights) ** 0.5])[:, classes == 2 :]
    np.testing.assert_allclose(model.predict_latent(rows), expected.transpose(0, 2, 1).squeeze(), atol=0.1)


@pytest.mark.parametrize("classes", [2, 3])
def test_every_method_agrees_with_sampling(classes):
    chains = GPClassifier(held(4.0), "mcmc", n_draws=6000).fit(X, LABELS[classes])
    assert chains.convergence_.r_hat < 1.02 and chains.convergence_.effective_draws > 2000
    for method, gap in {"ep": 0.02, "fitc": 0.02, "variational": 0.035, "laplace": 0.08}.items():
        found = GPClassifier(held(4.0), method).fit(X, LABELS[classes]).predict_proba(NEW)
        np.testing.assert_allclose(found, chains.predict_proba(NEW), atol=gap, err_msg=method)


@pytest.mark.parametrize(("method", "gap"), [("ep", 0.03), ("laplace", 0.04), ("variational", 0.04)])
@pytest.mark.parametrize("classes", [2, 3])
def test_leave_one_out_matches_refitting(method, gap, classes):
    model, y = GPClassifier(held(4.0), method), LABELS[classes]
    expected = [model.fit(np.delete(X, i, 0), np.delete(y, i)).predict_proba(X[[i]])[0] for i in range(6)]
    np.testing.assert_allclose(model.fit(X, y).loo()[:6], expected, atol=gap)


def test_subsets_keep_rare_groups():
    groups = np.repeat([0, 1, 2], [10_000, 3, 100])
    order = fair_order(groups, np.random.default_rng(0))
    assert sorted(order) == list(range(len(groups))) and list(np.bincount(groups[order[:200]])) == [179, 3, 18]
