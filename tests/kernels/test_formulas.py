"""Each kernel against an independent statement of its formula, and the refusals."""

import numpy as np
import pytest
from scipy.linalg import expm
from sklearn.gaussian_process import kernels as reference

from livegp import kernels

X = np.random.default_rng(0).normal(size=(8, 3))
CODES = np.arange(4.0)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (kernels.RBF([1, 2, 3]), reference.RBF([1, 2, 3])(X)),
        *((kernels.Matern(2.0, nu=nu), reference.Matern(2.0, nu=nu)(X)) for nu in (0.5, 1.5, 2.5)),
        (kernels.RationalQuadratic(2.0, 0.7), reference.RationalQuadratic(2.0, 0.7)(X)),
        (kernels.Periodic(3.0, 0.8, columns=1), reference.ExpSineSquared(0.8, 3.0)(X[:, 1:2])),
        (kernels.Linear(), X @ X.T),
        (kernels.Additive(2.0), sum(reference.Matern(2.0, nu=2.5)(X[:, [j]]) for j in range(3)) / 3),
    ],
)
def test_agrees_with_scikit_learn(kernel, expected):
    np.testing.assert_allclose(kernel(X), expected, atol=1e-12)


def test_delta_and_categorical():
    np.testing.assert_array_equal(kernels.Delta()(CODES), np.eye(4))
    np.testing.assert_allclose(kernels.Categorical(2.0)(CODES), np.exp((np.eye(4) - 1) / 2))


def test_ordinal_spaces_its_levels():
    found = kernels.Ordinal([2, 0, 1], lengthscale=[1.0, 0.5])([2, 0, 1])
    np.testing.assert_allclose(found, reference.Matern(nu=2.5)(np.array([[0.0], [1.0], [3.0]])))


def test_hierarchical_counts_steps_and_isolates_strangers():
    found = kernels.Hierarchical({0: 10, 1: 10, 2: 11, 10: 12, 11: 12})([0], [0, 10, 1, 2, 99])
    np.testing.assert_allclose(found[0], np.exp([0, -1, -2, -4, -np.inf]))


def test_graph_is_normalised_diffusion():
    A = np.eye(4, k=1) + np.eye(4, k=-1)
    heat = expm(-2 * (np.diag(A.sum(axis=1)) - A))
    expected = heat / np.sqrt(np.outer(heat.diagonal(), heat.diagonal()))
    np.testing.assert_allclose(kernels.Graph(7 * A, lengthscale=2.0)(CODES), expected)


def test_convolutional_averages_over_patches():
    images = np.random.default_rng(1).normal(size=(2, 3, 4))
    patches = [[image[i : i + 2, j : j + 2].ravel() for i in range(2) for j in range(3)] for image in images]
    found = kernels.Convolutional((3, 4), 2, lengthscale=1.5)(images)
    assert found[0, 1] == pytest.approx(reference.RBF(1.5)(*map(np.array, patches)).mean())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kernels.RBF([1, 2])(X), "2 values of lengthscale for 3 columns"),
        (lambda: kernels.RBF(columns=[0, 0]), "each once"),
        (lambda: kernels.Additive(nu=2), "nu"),
        (lambda: kernels.Ordinal(["a", "a"]), "distinct"),
        (lambda: kernels.Ordinal(3)(X), "one column"),
        (lambda: kernels.Hierarchical({"a": "b", "b": "a"}), "own ancestor"),
        (lambda: kernels.Graph(np.eye(3, k=1)), "symmetric"),
        (lambda: kernels.Graph(np.ones((3, 3)), ["a"]), "one per row"),
        (lambda: kernels.Convolutional((2, 2), 3), "fits in the grid"),
        (lambda: kernels.Convolutional((2, 2), 2)(X), "takes 4 columns"),
    ],
)
def test_bad_specifications_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
