"""One contract, over every kernel."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from livegp import Parameter, kernels, load
from livegp.core.parameters import changed, flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.kernels.envelope import Envelope, Modulated


@dataclass(frozen=True, eq=False, repr=False)
class Shifted(kernels.Custom):
    hyperparameters = ("variance", "offset", "width")
    offset: object = Parameter(-0.5, positive=False)
    width: object = (2.0, 3.0)

    def formula(self, A, B, offset, width):
        return (1 + ((A - offset) / width) @ ((B - offset) / width).T) ** 2


RING = np.roll(np.eye(5), 1, axis=0) * np.arange(1, 6)
ENVELOPE = Envelope(
    Parameter([0.5, -1, 0.3], (-9, 9), (0, 1), positive=False),
    np.array([[0, 1, 0.2, 1.5], [0, 2, 0.2, 1.5], [1, 0, 1, 1]]),
    columns=[2, 5],
)
REAL = [0, 1, 2, 3]
KERNELS = {
    "rbf": kernels.RBF(),
    "shared length scale": kernels.RBF(1.5, columns=[2, 0, 1]),
    "matern 1/2": kernels.Matern(nu=0.5, columns=REAL),
    "matern 3/2": kernels.Matern(nu=1.5, columns=1),
    "matern 5/2": kernels.Matern(columns=[0, 3]),
    "rational quadratic": kernels.RationalQuadratic(),
    "periodic": kernels.Periodic(2.0, columns=[0, 1]),
    "linear": kernels.Linear(),
    "constant": kernels.Constant(),
    "white": kernels.White(),
    "additive": kernels.Additive(columns=[3, 1, 0]),
    "additive, shared": kernels.Additive(1.0, 2.0, nu=np.inf),
    "delta": kernels.Delta(columns=[4, 5]),
    "categorical": kernels.Categorical(columns=[4, 5]),
    "categorical, shared": kernels.Categorical(2.0, columns=[4, 5]),
    "ordinal": kernels.Ordinal([3, 0, 1, 2], columns=4),
    "ordinal, even": kernels.Ordinal(6, lengthscale=2.0, columns=4),
    "hierarchical": kernels.Hierarchical({0: 3, 1: 3, 2: 4, 3: None}, columns=4),
    "graph": kernels.Graph(RING + RING.T, columns=4),
    "convolutional": kernels.Convolutional((2, 3), 2),
    "convolutional, strided": kernels.Convolutional(4, 2, stride=2, columns=REAL),
    "custom": Shifted(columns=[0, 2]),
    "rotated": kernels.Rotated(columns=[3, 0, 1], nu=1.5),
    "subspace": kernels.Rotated(2, columns=REAL, nu=np.inf),
    "ridges": kernels.Ridges(columns=REAL),
    "modulated": Modulated((kernels.Matern() + kernels.Linear(), ENVELOPE)),
    "sphere": kernels.Sphere(columns=[1, 0], radius=50.0),
    "fidelities": kernels.fidelities([2, 0, 1, 3, 4, 5], 4, kernels.RBF(columns=0)),
    "sum": kernels.Matern() + kernels.Linear() + 2.0,
    "product": 3 * kernels.Linear(columns=0) * (kernels.RBF(columns=1) + kernels.Delta(columns=5)),
}


def rows(count, seed):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.normal(size=(count, 4)), rng.integers(6, size=count), rng.integers(2, size=count)])


X, Z = rows(21, 0), rows(9, 1)
X[5] = X[4]
W = np.random.default_rng(2).normal(size=(21, 21))


@pytest.fixture(params=KERNELS)
def kernel(request):
    bound = KERNELS[request.param].bind(Scaling.of(X), 2.0)
    freed = [changed(parameter, fixed=False) for parameter in bound.parameters().values()]
    theta = flatten(freed).theta
    return bound.with_parameters(rebuild(freed, theta + np.random.default_rng(3).normal(0, 0.3, len(theta))))


def numeric_derivatives(kernel, others):
    parameters = kernel.parameters().values()
    theta = flatten(parameters).theta

    def at(point):
        return kernel.with_parameters(rebuild(parameters, point)).evaluate(X, others)[0]

    return np.array([(at(theta + step) - at(theta - step)) / 2e-6 for step in 1e-6 * np.eye(len(theta))])


def test_every_kernel_is_under_contract():
    exported = {getattr(kernels, name) for name in kernels.__all__} - {kernels.fidelities}
    assert {cls for cls in exported if not inspect.isabstract(cls)} <= {type(k) for k in KERNELS.values()}


def test_matrix_is_a_covariance(kernel):
    K = kernel.evaluate(X)[0]
    np.testing.assert_allclose(K, K.T, atol=1e-12)
    assert np.linalg.eigvalsh(K).min() > -1e-10
    np.testing.assert_allclose(kernel.diag(X), K.diagonal())


def test_cross_covariance_is_a_block_of_the_joint_one(kernel):
    block = kernel.evaluate(np.vstack([X, Z]))[0][: len(X), len(X) :]
    np.testing.assert_allclose(kernel.evaluate(X, Z)[0], block, atol=1e-12)
    np.testing.assert_allclose(kernel.matrix(X, Z), block, atol=1e-12)
    assert kernel.matrix(X[:0], Z).shape == (0, len(Z))


@pytest.mark.parametrize("others", [None, Z], ids=["square", "cross"])
def test_pullback_matches_finite_differences(kernel, others):
    K, pullback = kernel.evaluate(X, others)
    numeric = numeric_derivatives(kernel, others)
    for weights in W[:, : K.shape[1]], W[:1, : K.shape[1]]:
        np.testing.assert_allclose(pullback(weights), (numeric * weights).sum(axis=2).T, rtol=1e-5, atol=1e-6)


def test_the_fast_path_agrees(kernel):
    K, numeric = np.ones((21, 21)), numeric_derivatives(kernel, None)
    found = kernel.accumulate(X, K)(np.tril(W), W[0])
    np.testing.assert_allclose(np.tril(K), np.tril(1 + kernel.evaluate(X)[0]), atol=1e-12)
    np.testing.assert_allclose(found[:, 0], (numeric * np.tril(W)).sum(axis=(1, 2)), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(found[:, 1:], numeric @ W[0], rtol=1e-5, atol=1e-6)


def test_input_gradients_match_finite_differences(kernel):
    weights = np.array([W[:, :9], W[:, 9:18]])
    gradient, diagonal = kernel.input_gradient(X, Z, weights), kernel.diag_gradient(X)
    for column in REAL:
        step = 1e-6 * np.eye(6)[column]
        change = (kernel.matrix(X + step, Z) - kernel.matrix(X - step, Z)) / 2e-6
        np.testing.assert_allclose(gradient[..., column], (weights * change).sum(axis=2), rtol=1e-5, atol=1e-6)
        change = (kernel.diag(X + step) - kernel.diag(X - step)) / 2e-6
        np.testing.assert_allclose(diagonal[:, column], change, rtol=1e-5, atol=1e-6)


def test_saving_round_trips(kernel, tmp_path):
    kernel.save(tmp_path / "kernel")
    loaded = load(tmp_path / "kernel")
    assert repr(loaded) == repr(kernel)
    np.testing.assert_array_equal(loaded.matrix(X, Z), kernel.matrix(X, Z))
