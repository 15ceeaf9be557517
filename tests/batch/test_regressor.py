"""The regressor against dense formulas, finite differences and scikit-learn's conventions."""

import doctest
import tracemalloc

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.gaussian_process.kernels import Matern
from sklearn.utils.estimator_checks import parametrize_with_checks

from livegp import GPRegressor, Parameter, fixed, kernels, load
from livegp.batch.regression import model as regressor

RNG = np.random.default_rng(0)
X, NEW = RNG.random((40, 3)), RNG.random((7, 3))
Y = 5 + np.sin(4 * X[:, 0]) + X[:, 1] ** 2 + 0.05 * RNG.normal(size=40)
FIXED = kernels.Matern(fixed([0.5, 1.0, 2.0]), variance=fixed(2.0))
REFERENCE = 2.0 * Matern([0.5, 1.0, 2.0], nu=2.5)


def sines(X):
    j = np.arange(X.shape[1])
    return ((j + 1) * np.sin(3 * X + 0.1 * j) + 0.2 * X**2).sum(axis=1)


@parametrize_with_checks([GPRegressor()])
@pytest.mark.filterwarnings("ignore::livegp.batch.regression.model.OutlierWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(regressor) == (0, 2)


def test_fixed_hyperparameters_give_the_textbook_answer():
    known = np.where(np.arange(40) % 2, np.nan, RNG.uniform(0.01, 0.3, 40))
    model = GPRegressor(FIXED, noise_std=0.1, mean="zero").fit(X, Y, noise_std=known)
    K = REFERENCE(X) + np.diag(np.nan_to_num(known, nan=0.1) ** 2)
    gain = np.linalg.solve(K, REFERENCE(X, NEW)).T
    latent = REFERENCE(NEW) - gain @ REFERENCE(X, NEW)
    mean, covariance = model.predict(NEW, return_cov=True)
    np.testing.assert_allclose(mean, gain @ Y)
    np.testing.assert_allclose(covariance, latent + 0.01 * np.eye(7), atol=1e-10)
    np.testing.assert_allclose(model.covariance(NEW), latent, atol=1e-10)
    np.testing.assert_allclose(model.predict_dist(NEW, noise_std=0.5).std ** 2, latent.diagonal() + 0.25)
    assert model.log_evidence_ == pytest.approx(stats.multivariate_normal(cov=K).logpdf(Y))


@pytest.mark.parametrize("mean", ["constant", "linear"])
def test_a_learned_mean_is_generalised_least_squares(mean):
    far = np.full((1, 3), 100.0)
    basis = np.column_stack([np.ones(41), np.vstack([X, far])])[:, : 1 if mean == "constant" else 4]
    kernel = kernels.Matern(fixed(0.3), variance=fixed(0.1))
    weighted = np.linalg.solve(kernel(X) + 0.01 * np.eye(40), basis[:40]).T
    expected = basis[40] @ np.linalg.solve(weighted @ basis[:40], weighted @ Y)
    assert GPRegressor(kernel, noise_std=0.1, mean=mean).fit(X, Y).predict(far)[0] == pytest.approx(expected, rel=0.02)


def test_learning_reaches_the_maximum_likelihood():
    def loss(theta):
        K = np.exp(theta[0]) * Matern(np.exp(theta[1:4]), nu=2.5)(X) + np.exp(theta[4]) * np.eye(40)
        return -stats.multivariate_normal(cov=K, allow_singular=True).logpdf(Y - 5)

    best = optimize.minimize(loss, [0, 0, 0, 0, -4], bounds=[(-9, 8)] * 5).fun
    model = GPRegressor(kernels.Matern(), mean="zero", prior_strength=0).fit(X, Y - 5)
    assert model.log_evidence_ == pytest.approx(-best, abs=0.2)


def test_priors_and_bounds_are_heeded():
    def length(parameter, **settings):
        return GPRegressor(kernels.RBF(parameter, columns=0), **settings).fit(X, Y).hyperparameters["lengthscale"]

    believed = Parameter(0.1, prior=(0.1, 0.5))
    assert 0.099 < length(believed, prior_strength=1e4) < 0.101 < 0.2 < length(believed, prior_strength=0)
    bounded = GPRegressor(kernels.RBF(Parameter(3.0, bounds=(2, 5))), noise_std=Parameter(bounds=(0.01, 0.02))).fit(
        X, Y
    )
    assert bounded.noise_std_ == pytest.approx(0.02)
    assert not bounded.health()["bounds hit"].ok


def test_a_white_term_is_the_noise():
    with_white = GPRegressor(FIXED + kernels.White(fixed(0.01))).fit(X, Y).predict_dist(NEW)
    np.testing.assert_allclose(with_white.std, GPRegressor(FIXED, noise_std=0.1).fit(X, Y).predict_dist(NEW).std)
    np.testing.assert_allclose(with_white.std**2 - with_white.latent_std**2, 0.01)


def test_leave_one_out_equals_refitting():
    model = GPRegressor(FIXED, noise_std=0.1, mean="zero")
    loo = model.fit(X, Y).loo()
    for row in 0, 17, 39:
        mean, std = model.fit(np.delete(X, row, 0), np.delete(Y, row)).predict(X[[row]], return_std=True)
        assert (loo.mean[row], loo.std[row]) == pytest.approx((mean[0], std[0]))


@pytest.mark.parametrize("noise", [0.1, 0.0])
def test_partial_fit_is_exact(noise):
    whole = GPRegressor(FIXED, noise_std=noise, mean="zero").fit(X, Y)
    grown = GPRegressor(FIXED, noise_std=noise, mean="zero")
    for rows in np.split(np.arange(40), [5, 6, 25]):
        grown.partial_fit(X[rows], Y[rows])
    np.testing.assert_allclose(grown.predict(NEW, return_std=True), whole.predict(NEW, return_std=True), rtol=1e-7)
    np.testing.assert_allclose(grown.loo().mean, whole.loo().mean, rtol=1e-7)


def test_partial_fit_survives_repeats_without_noise():
    model = GPRegressor(kernels.RBF(), noise_std=0).fit(X, sines(X))
    before = model.predict(NEW)
    np.testing.assert_allclose(model.partial_fit(X, sines(X)).predict(NEW), before, atol=0.01)


@pytest.mark.parametrize("settings", [{}, {"mean": "linear"}, {"log_target": True}])
def test_gradients_match_finite_differences(settings):
    model = GPRegressor(**settings).fit(X, Y)
    gradient = np.array(model.predict_gradient(NEW))
    for j, step in enumerate(1e-4 * np.eye(3)):
        numeric = np.subtract(model.predict(NEW + step, True), model.predict(NEW - step, True)) / 2e-4
        np.testing.assert_allclose(gradient[:, :, j], numeric, atol=1e-5)


@pytest.mark.parametrize("log", [False, True])
def test_samples_have_the_posterior_moments(log):
    model = GPRegressor(log_target=log).fit(X, Y)
    draws, covariance = model.sample(2 * NEW, 40_000), model.covariance(2 * NEW)
    np.testing.assert_allclose(draws.mean(axis=0), model.predict(2 * NEW), atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.03 * covariance.max())
    np.testing.assert_array_equal(model.sample(NEW, 2), model.sample(NEW, 2))


def test_prior_samples_need_no_fit():
    draws = GPRegressor(FIXED).sample(NEW, 40_000, prior=True)
    np.testing.assert_allclose(np.cov(draws.T), REFERENCE(NEW), atol=0.05)


def test_a_log_target_gives_a_log_normal():
    found = GPRegressor(log_target=True).fit(X, np.exp(3 * Y)).predict_dist(2 * NEW[:1])
    exact = stats.lognorm(found.distribution.base.std[0], scale=found.median[0])
    y = 1.2 * exact.median()
    crps = (
        integrate.quad(lambda v: exact.cdf(v) ** 2, 0, y)[0] + integrate.quad(lambda v: exact.sf(v) ** 2, y, 50 * y)[0]
    )
    ours = [found.mean, found.std, *found.interval(), found.cdf(y), found.logpdf(y), found.crps(y)]
    expected = [exact.mean(), exact.std(), *exact.interval(0.95), exact.cdf(y), exact.logpdf(y), crps]
    np.testing.assert_allclose(np.ravel(ours), expected, rtol=1e-5)
    assert (found.cdf(-1.0), found.logpdf(-1.0)) == (0, -np.inf)


@pytest.mark.parametrize(("d", "limit"), [(6, 0.08), (15, 0.15), (30, 1.0)])
def test_additive_structure_is_found_and_its_bands_hold(d, limit):
    rng = np.random.default_rng(d)
    inputs = rng.random((620, d))
    y = sines(inputs) + 0.05 * rng.normal(size=620)
    found = GPRegressor().fit(inputs[:120], y[:120]).predict_dist(inputs[120:])
    assert np.sqrt(np.mean((found.mean - y[120:]) ** 2)) < limit
    assert np.mean(np.abs(found.mean - y[120:]) < 1.96 * found.std) > 0.9


def test_smoothness_follows_the_data():
    t = np.linspace(0, 1, 200)[:, None]
    assert GPRegressor().fit(t, np.random.default_rng(1).normal(size=200).cumsum()).kernel_.nu == 0.5
    smooth = np.sin(20 * t[:, 0]) + 0.01 * Y.repeat(5)[::-1][RNG.permutation(200)]
    assert isinstance(GPRegressor().fit(t, smooth).kernel_.leaves()[0], kernels.RBF)


def test_relevance_is_the_share_of_variance():
    inputs = np.random.default_rng(1).random((200, 3))
    shares = GPRegressor().fit(inputs, 2 * inputs[:, 0] + inputs[:, 1]).relevance()
    assert shares == pytest.approx({"x0": 0.8, "x1": 0.2, "x2": 0.0}, abs=0.01)


def test_saving_continues_exactly(tmp_path):
    model = GPRegressor(mean="linear").fit(X, Y)
    model.save(tmp_path / "model")
    answers = [
        m.partial_fit(NEW, 5 + np.sin(4 * NEW[:, 0])).predict(X, True) for m in (load(tmp_path / "model"), model)
    ]
    np.testing.assert_array_equal(*answers)


def test_a_learned_kernel_starts_another_model():
    model = GPRegressor().fit(X, Y)
    np.testing.assert_allclose(GPRegressor(model.kernel_).fit(X, Y).predict(NEW), model.predict(NEW), atol=0.01)


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_memory_is_a_few_matrices_whatever_the_inputs_or_the_batch():
    inputs = np.random.default_rng(1).random((500, 20))
    GPRegressor().fit(X, Y).predict_dist(NEW)  # loads the compiled code
    model = GPRegressor()
    assert peak_bytes(lambda: model.fit(inputs, sines(inputs))) < 6 * 8 * 500**2
    many = np.tile(NEW, (30_000, 1))
    assert peak_bytes(lambda: model.fit(X, Y).predict_dist(many)) < 5 * many.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, Y[1:]), "40 rows and y has 39"),
        (lambda m: m.fit(X, Y, noise_std=-1), "negative"),
        (lambda m: m.set_params(method="exact").fit(np.zeros((15_001, 1)), np.zeros(15_001)), "up to 15,000 rows"),
        (lambda m: m.partial_fit(NEW, np.full(7, np.nan)), "NaN in row 0"),
        (lambda m: m.set_params(log_target=True).fit(X, Y - 5), "above 0"),
        (lambda m: m.set_params(mean="cubic").fit(X, Y), "mean must be one of"),
        (lambda m: m.set_params(noise_std=Y).fit(X, Y), "per row to fit"),
        (lambda m: m.set_params(prior_strength=-1).fit(X, Y), "prior_strength"),
        (lambda m: m.set_params(kernel=REFERENCE).fit(X, Y), "livegp.kernels"),
        (lambda m: m.sample(NEW, 0), "n must be a whole number from 1"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(call, message):
    model = GPRegressor().fit(X, Y)
    before = model.predict(NEW, True)
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)
    np.testing.assert_array_equal(model.predict(NEW, True), before)
