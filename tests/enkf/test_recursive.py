"""The recursive filter: its sums against dense formulas, and what it learns from each row once."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

from livegp import EnKFGP, StreamGP, fixed, kernels
from livegp.core.scaling import Scaling
from livegp.online.enkf.evidence import SumsEvidence, carried, posterior
from livegp.online.enkf.sums import absorb, new_sums

VARIANTS = ("joint", "dual", "liu-west", "resample")
ROWS = np.arange(1600)
LATER = ROWS >= 800
X = np.random.default_rng(0).uniform(-3, 3, len(ROWS))
NOISE = np.random.default_rng(1).normal(0, 0.1, len(ROWS))
F = np.sin(2 * X)
GRID = np.linspace(-3, 3, 30)


@dataclass(frozen=True, eq=False, repr=False)
class Cauchy(kernels.Custom):
    hyperparameters = ("variance", "width")
    width: Any = 1.0

    def formula(self, A, B, width):
        return 1 / (1 + np.square(A[:, None] - B).sum(axis=2) / width**2)


class Bell(Cauchy):
    def formula(self, A, B, width):
        return np.exp(1 - 1 / super().formula(A, B, width))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def drawn(kernel, rows, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, rows)
    return x, np.linalg.cholesky(kernel(x) + noise**2 * np.eye(rows)) @ rng.normal(size=rows)


def learned(x=X[:400], y=(F + NOISE)[:400], **options):
    model = EnKFGP(**{"inducing": 30, "evidence": False} | options)
    model.learn_many(x, y)
    return model


def summed(rows, points=5):
    """Random weights, readings and error variances, with the root of their sums."""
    rng, sums = np.random.default_rng(rows), new_sums(points)
    sums = sums._replace(tally=sums.tally.view(np.recarray))  # as compiled code reads it
    weights, y, variances = rng.normal(size=(rows, points)), rng.normal(size=rows), rng.uniform(0.1, 1, rows)
    for row, reading, variance in zip(weights, y, variances, strict=True):
        absorb(sums, row, True, reading, variance)
    return weights, y, variances, sums.root


@pytest.mark.parametrize("rows", [3, 40])
def test_the_sums_give_the_dense_evidence_and_its_gradient(rows):
    (weights, y, variances, root), Z = summed(rows), GRID[::6, None]

    def at(theta):
        kernel = kernels.Matern(np.exp(theta[1]), variance=np.exp(theta[0])).bind(Scaling.of(Z), 1.0)
        return SumsEvidence(root, rows, Z, kernel, np.exp(2 * theta[2]))

    def dense(theta):
        K = weights @ at(theta).kernel(Z) @ weights.T + np.diag(np.exp(2 * theta[2]) * variances) + 1e6
        return -multivariate_normal(cov=K).logpdf(y)

    first, second = np.array([0.3, 0.5, -0.4]), np.array([-1.0, 1.0, 0.2])
    assert at(first).loss - at(second).loss == pytest.approx(dense(first) - dense(second), abs=1e-4)
    np.testing.assert_allclose(at(first).evidence().gradient, approx_fprime(first, lambda v: at(v).loss), atol=1e-4)


def test_carried_sums_give_the_dense_posterior():
    (weights, y, variances, root), rng = summed(20), np.random.default_rng(0)
    A, lost = rng.normal(size=(5, 7)), rng.normal(size=(5, 2))
    mean, spread = posterior(carried(root, A, lost @ lost.T), np.eye(8), 0.5)
    H = np.column_stack([np.ones(20), weights @ A])
    gain = np.linalg.solve(H @ H.T + weights @ lost @ lost.T @ weights.T + np.diag(variances), H).T
    np.testing.assert_allclose(mean, gain @ (y - 0.5), atol=1e-10)
    np.testing.assert_allclose(spread @ spread.T, np.eye(8) - gain @ H, atol=1e-10)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_members_length_scales_are_the_exact_posteriors(variant):
    x, y = drawn(kernels.RBF(0.1), 200, VARIANTS.index(variant))
    logs, variances, evidence = np.linspace(-0.6, 0.6, 19), np.exp(np.linspace(-3, 3, 25))[:, None], []
    for log in logs:
        values, vectors = np.linalg.eigh(kernels.RBF(0.1 * np.exp(log))(x))
        total = variances * values + 0.01
        evidence.append(-0.5 * ((y @ vectors) ** 2 / total + np.log(total)).sum(axis=1))
    chances = softmax(evidence).sum(axis=1)
    mean, spread = chances @ logs, np.sqrt(np.cov(logs, aweights=chances, ddof=0))
    members = learned(x, y, variant=variant, kernel=kernels.RBF(0.1), mean=0.0, noise_std=0.1).member_hyperparameters
    assert np.log(members["lengthscale"] / 0.1).mean() == pytest.approx(mean, abs=0.5 * spread)
    assert np.log(members["lengthscale"]).std() == pytest.approx(1.15 * spread, rel=0.25)  # widened for the tails


def test_the_variants_move_the_members_differently():
    """Between few points, where a member's length scale changes its prediction."""
    members = [learned(X[:60], (F + NOISE)[:60], variant=v, inducing=GRID[::5]).sample(GRID) for v in VARIANTS]
    assert all(np.abs(a - b).max() > 1e-3 for i, a in enumerate(members) for b in members[:i])


def test_no_reading_is_kept():
    y = (F + NOISE)[:700]
    saved = pickle.dumps(learned(X[:700], y))
    assert sum(reading.tobytes() in saved for reading in y) < 10  # the first, and the judge's latest and extreme ones


def test_detail_taken_for_noise_is_found():
    truth = np.sin(7 * X)
    model = learned(X[:600], (truth + NOISE)[:600], inducing=np.linspace(-3, 3, 40), kernel=kernels.RBF(20.0))
    assert rms(model.predict_many(X).mean - truth) < 0.04


@pytest.mark.parametrize(
    ("inducing", "kernel"),
    [(GRID, kernels.RBF(1e-4)), (30, kernels.RBF(1e-4)), (30, Bell(width=100.0)), (30, Bell(width=0.005))],
    ids=["short, given points", "short, placed points", "long custom", "short custom"],
)
def test_a_start_where_the_evidence_is_flat_is_left(inducing, kernel):
    truth = np.sin(3 * X)
    model = learned(X[:300], (truth + NOISE)[:300], inducing=inducing, kernel=kernel)
    assert rms(model.predict_many(X).mean - truth) < 0.05


def test_detail_that_appears_later_is_not_taken_for_drift():
    y = np.sin(X) + 0.2 * LATER * np.sin(7 * X) + NOISE
    assert rms((EnKFGP(inducing=40).learn_many(X, y).mean - y)[1300:]) < 0.115


def test_a_drift_that_sets_in_starts_the_sums_again_once_at_most():
    model, y, beginnings = EnKFGP(inducing=20), np.sin(X + np.maximum(ROWS - 500, 0) / 300) + NOISE, set()
    for rows in np.split(ROWS, 32):
        model.learn_many(X[rows], y[rows])
        beginnings.add(model._cycler.began)
    assert len(beginnings - {0}) <= 1


def test_a_length_scale_that_falls_to_a_quarter_is_followed():
    model = learned(*drawn(kernels.RBF(0.2), 600, 0), inducing=40, kernel=kernels.RBF())
    assert model.hyperparameters["lengthscale"] == pytest.approx(0.2, rel=0.3)
    model.learn_many(*drawn(kernels.RBF(0.05), 400, 1))
    assert model.hyperparameters["lengthscale"] == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize(("kernel", "noise"), [(kernels.RBF(0.1), 0.001), (kernels.Matern(0.15, nu=1.5), 0.05)])
def test_automatic_points_and_smoothness_come_close_to_the_exact_gp(kernel, noise):
    x, y = drawn(kernel, 900, 2, noise)
    L = np.linalg.cholesky(kernel(x) + noise**2 * np.eye(len(x)))
    model = EnKFGP(evidence=False)
    assert rms((model.learn_many(x, y).mean - y)[500:]) < 1.1 * rms((L.diagonal() * np.linalg.solve(L, y))[500:])
    assert type(model.learned_kernel) is type(kernel)


@pytest.mark.parametrize(
    ("y", "settled", "error"),
    [
        pytest.param(F + 1e4 * LATER + NOISE, 820, 0.11, id="shift"),
        pytest.param(np.where(LATER, -F, F) + NOISE, 900, 0.11, id="jump"),
        pytest.param(np.sin(2 * X + ROWS / 500) + NOISE, 600, 0.135, id="drift"),
        pytest.param(F + NOISE + 0.3 * NOISE[::-1].cumsum(), 400, 0.13, id="wandering level"),
        pytest.param(np.where((ROWS > 300) & ~LATER, 0.5, F + NOISE), 1000, 0.11, id="stuck"),
        pytest.param(F + NOISE + 500 * (ROWS == 2), 60, 0.11, id="wild start"),
        pytest.param(F + NOISE * (1 + 7 * LATER), 900, 0.85, id="more noise"),
    ],
)
def test_changes_are_followed(y, settled, error):
    found = EnKFGP(inducing=20).learn_many(X, y)
    low, high = found.interval()
    assert rms((found.mean - y)[settled:]) < error
    assert 0.92 < ((low <= y) & (y <= high))[settled:].mean() < 0.98


def test_a_level_follows_what_too_few_points_miss():
    rng = np.random.default_rng(5)
    inputs = np.sin(np.outer(ROWS[:900], rng.uniform(0.005, 0.03, 6)) + rng.uniform(0, 6, 6))
    y = np.sin(3 * inputs).sum(axis=1) + 0.1 * NOISE[:900]
    found = EnKFGP(inducing=12).learn_many(inputs, y)
    assert np.median(found.std[400:]) < 2 * rms(np.diff(y))
    assert rms((found.mean - y)[400:]) < 2 * rms(np.diff(y))


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e9)])
def test_units_do_not_matter(scale, offset):
    x, y = X[:300], (F + NOISE)[:300]
    plain, scaled = (EnKFGP(inducing=20).learn_many(a * x + b, a * y + b) for a, b in ((1, 0), (scale, offset)))
    np.testing.assert_allclose((scaled.mean[50:] - offset) / scale, plain.mean[50:], atol=0.01)
    np.testing.assert_allclose(scaled.std[50:] / scale, plain.std[50:], rtol=0.05)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Linear(fixed(1.0), center=[0.0], variance=fixed(2.0)) + kernels.RBF(fixed(0.8), variance=fixed(1.0)),
        Cauchy(width=fixed(0.8), variance=fixed(1.0)) * kernels.Linear(fixed(2.0), center=[-4.0], variance=fixed(1.0)),
    ],
    ids=["linear", "custom"],
)
def test_linear_and_custom_kernels_give_the_dense_gp(kernel):
    x, y, new = X[:20], (F + NOISE)[:20], np.linspace(-6, 6, 15)
    found = learned(x, y, inducing=x, kernel=kernel, noise_std=0.2, mean=0.0).predict_many(new)
    weights = np.linalg.solve(kernel(x) + 0.04 * np.eye(20), kernel(x, new)).T
    np.testing.assert_allclose(found.mean, weights @ y, atol=1e-5)
    np.testing.assert_allclose(found.latent_std**2, np.diag(kernel(new) - weights @ kernel(x, new)), atol=1e-5)


def test_a_linear_kernel_extrapolates():
    model = EnKFGP(kernel=kernels.Linear())
    model.learn_many(np.column_stack([X, X[::-1]])[:300], (2 * X - X[::-1] + 5 + NOISE)[:300])
    assert model.predict_one([20.0, 10.0]).mean == pytest.approx(35, abs=0.3)
    assert model.hyperparameters["noise_std"] == pytest.approx(0.1, rel=0.2)


def test_a_custom_kernels_own_parameters_are_learned_by_the_members():
    x, y = drawn(Cauchy(width=0.15), 300, 0)
    x[::29] = np.nan
    whole, model = learned(x, y, kernel=Cauchy(width=1.0)), learned(x[:100], y[:100], kernel=Cauchy(width=1.0))
    model.learn_many(x[100:], y[100:])
    widths = model.member_hyperparameters["width"]
    np.testing.assert_array_equal(widths, whole.member_hyperparameters["width"])
    assert np.median(widths) == pytest.approx(0.15, rel=0.4)
    assert np.log(widths).std() > 0.03
    assert model.crossing_probability(y.max() + 5, 3, [0.2, 0.3, 0.4]).max() < 0.01


def test_stream_gp_sends_a_custom_kernel_here():
    with pytest.raises(ValueError, match="EnKFGP"):
        StreamGP(Cauchy()).learn_one(1.0, 1.0)


@pytest.mark.parametrize(
    "options",
    [
        {"inducing": None, "evidence": True},
        {"process_noise": 1e-3},
        {"kernel": Cauchy()},
        {"kernel": kernels.Linear() + kernels.Periodic(3.0) * kernels.RationalQuadratic()},
    ],
    ids=["refits", "drift", "custom", "composite"],
)
def test_a_member_is_one_function(options):
    model, x, t = learned(X[:150], (F + NOISE)[:150], **options), np.linspace(-9, 9, 13), 150.0 + 9 * np.arange(13)
    together = model.sample(x, t)
    apart = [pickle.loads(pickle.dumps(model)).sample(x[:1], t[:1]), model.sample(x[:0:-1], t[:0:-1])[:, ::-1]]
    np.testing.assert_allclose(np.hstack(apart), together, atol=1e-6)
    np.testing.assert_allclose(together.std(axis=0), model.predict_many(x, t).latent_std, rtol=0.25)


def test_far_from_the_rows_members_have_the_kernels_correlation():
    kernel = kernels.Matern(fixed(1.0), nu=1.5, variance=fixed(1.0))
    far = 50 + np.array([0.0, 0.5, 1.0, 3.0])
    samples = learned(kernel=kernel, n_members=3000, inducing=10, mean=0.0).sample(far)
    np.testing.assert_allclose(np.corrcoef(samples.T), kernel(far), atol=0.06)


def test_members_log_scores_are_their_log_densities():
    known = {"kernel": kernels.RBF(fixed(1.0), variance=fixed(1.0)), "noise_std": 0.1, "mean": 0.0}
    model, scores = EnKFGP(inducing=GRID, **known), []
    for x, y in zip(X[:40], F + NOISE, strict=False):
        scores.append(norm(model.sample([x])[:, 0], 0.1).logpdf(y))
        model.learn_one(x, y)
    expected = np.average(scores[3:], axis=0, weights=0.999 ** -np.arange(37))
    np.testing.assert_allclose(model.member_log_scores(), expected, rtol=1e-3, atol=1e-2)


def test_the_gain_is_the_share_of_the_error_by_which_the_prediction_moves():
    model = learned(
        X[:20],
        (F + NOISE)[:20],
        inducing=GRID,
        kernel=kernels.RBF(fixed(1.0), variance=fixed(1.0)),
        noise_std=0.1,
        mean=0.0,
    )
    before = model.learn_one(0.3, 0.7).mean
    assert model.gains()[-1] == pytest.approx((model.predict_one(0.3).mean - before) / (0.7 - before), rel=1e-4)


def test_the_default_refits_only_where_there_are_neighbours():
    recursive = [{"inducing": 20}, {"inducing": GRID}, {"neighbors": 0}, {"kernel": kernels.Linear()}]
    assert not any(EnKFGP(**options).options.evidence for options in recursive)
    assert all(EnKFGP(**options).options.evidence for options in ({}, {"inducing": 20, "neighbors": 8}))
