"""The quick parts of a refit agree with the general ones, and spend only where it pays."""

import numpy as np
import pytest

from livegp import StreamGP, kernels
from livegp.core.parameters import flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.numerics.evidence import Marginal, loss
from livegp.numerics.linalg import pivoted_cholesky
from livegp.online.buffer import INPUTS, NOISE, Y
from livegp.online.kalman.learning.learner import Learner, covariance
from livegp.online.kalman.learning.pivoting import pivoted
from livegp.online.kalman.learning.placement import place
from livegp.online.kalman.learning.samples import Sample
from livegp.online.kalman.learning.terms import Extent, Recipe, parameters_of, total, with_parameters


@pytest.mark.parametrize(
    ("inputs", "kernel"), [(0, None), (1, None), (4, None), (3, kernels.RBF(2.0)), (3, kernels.RationalQuadratic())]
)
def test_the_fused_covariance_and_its_derivatives_are_the_kernel_s(inputs, kernel):
    rng = np.random.default_rng(inputs)
    design, y = np.column_stack([50 + rng.normal(size=(37, inputs)), rng.integers(0, 90, 37)]), rng.normal(size=37)
    rows = np.zeros((37, INPUTS))
    rows[:, NOISE] = np.nan
    terms = Recipe(kernel, None, None, None, None, True).terms(Extent(Scaling.of(design), 2.0, 1.0, 0.05), [])
    theta = flatten(parameters_of(terms)).theta

    def dense(theta):
        return total(with_parameters(terms, rebuild(parameters_of(terms), theta))).evaluate(design)[0]

    found = Marginal(lambda: covariance(terms, Sample(rows, design, np.zeros(37))), y).evidence()
    free, nudges = flatten(parameters_of(terms)).free, 1e-4 * np.eye(len(theta))
    slopes = np.array([loss(dense(theta + h), y) - loss(dense(theta - h), y) for h in nudges[free]]) / 2e-4
    V = np.array(
        [(dense(theta + h) - dense(theta - h)) / 2e-4 @ np.linalg.solve(dense(theta), y) for h in nudges[free]]
    )
    assert found.loss == pytest.approx(loss(dense(theta), y))
    assert found.gradient[free] == pytest.approx(slopes, rel=1e-5, abs=1e-6)
    curvature = V @ np.linalg.solve(dense(theta), V.T) / 2
    assert found.curvature[np.ix_(free, free)] == pytest.approx(curvature, rel=1e-5, abs=1e-6)


def test_inducing_points_follow_the_function_and_not_the_number_of_inputs():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-2, 2, (1100, 20)), 0.1 * rng.normal(size=1100)
    plane, ripples = StreamGP(), StreamGP()
    plane.learn_many(X, X[:, 0] - X[:, 1] + noise)
    ripples.learn_many(X[:, :2], np.sin(4 * X[:, 0]) * np.cos(4 * X[:, 1]) + noise)
    assert plane._engine.filter.basis.shape[2] <= 32
    assert ripples._engine.filter.basis.shape[2] >= 128


@pytest.mark.parametrize("seed", [0, 11])
def test_a_narrow_peak_in_a_gap_of_the_early_rows_is_found(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, 3400)
    x[:1000] = np.where(np.abs(x[:1000]) < 0.2, 1.0, x[:1000])
    y = x + 3 * np.exp(-((x / 0.04) ** 2)) + 0.1 * rng.normal(size=len(x))
    assert np.std((StreamGP().learn_many(x, y).mean - y)[2400:]) < 0.13


def test_a_length_scale_that_the_data_set_at_its_prior_outlives_a_change_of_the_prior():
    rng, recipe = np.random.default_rng(0), Recipe(None, None, None, None, None, True)
    design = np.column_stack([rng.uniform(-2, 2, 150), np.arange(150)])
    rows = np.zeros((150, INPUTS))
    rows[:, NOISE], rows[:, Y] = np.nan, np.sin(3 * design[:, 0]) + 0.1 * rng.normal(size=150)
    learner = Learner(recipe.terms(Extent(Scaling.of(design), 0.5, 1.0, 150.0), []))
    learner.forget()
    learner.radius[:] = 1e-6
    learner.step(Sample(rows, design, np.zeros(150)), 0.0, 0.0)
    learner.adopt(recipe.terms(Extent(Scaling.of(design * [10, 1]), 0.5, 1.0, 150.0), []), warm=True)
    assert learner.terms["function"].parts[0].lengthscale.value == pytest.approx(design[:, 0].std(), rel=1e-3)


@pytest.mark.parametrize("kernel", [kernels.Matern(), kernels.RBF(0.5) + kernels.Linear(), kernels.Linear()])
def test_the_early_stopping_factorisation_picks_as_lapack_does(kernel):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90, 3)), np.exp(rng.normal(size=90))
    K = (kernel := kernel.bind(Scaling.of(X), 2.0)).matrix(X, X)
    picked, L = pivoted(kernel, X, weights, 30, 1e-8, 0.0)
    assert picked.tolist() == pivoted_cholesky(K * np.sqrt(np.outer(weights, weights)), 1e-8)[0][:30].tolist()
    np.testing.assert_allclose(L @ L.T, K[np.ix_(picked, picked)], atol=1e-10)


@pytest.mark.parametrize("changed", [False, True])
def test_inducing_points_crowd_round_the_newest_rows_only_after_a_change(changed):
    rng, recipe = np.random.default_rng(0), Recipe(None, None, None, None, None, True)
    scaling = Scaling.of(design := np.column_stack([rng.normal(size=(2000, 12)), np.arange(2000)]))
    terms = recipe.terms(Extent(scaling, 1.0, 1.0, 2000.0), [])
    points = place(terms, scaling, design, 0, 64, 0, 1.0, changed, rng).points
    assert (np.isin(points[:, 0], design[-200:, 0]).mean() > 0.5) == changed
