"""The quick parts of a refit agree with the general ones, and spend only where it pays."""

import numpy as np
import pytest

from livegp import StreamGP, kernels
from livegp.core.parameters import flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.numerics.evidence import Marginal, loss
from livegp.online.buffer import INPUTS, NOISE
from livegp.online.kalman.learning.learner import covariance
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
