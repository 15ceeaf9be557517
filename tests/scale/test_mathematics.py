"""The approximations against dense formulas and finite differences."""

import numpy as np
import pytest

from livegp import kernels
from livegp.core.parameters import Parameter
from livegp.core.scaling import Scaling
from livegp.inference.exact import Data, Exact
from livegp.inference.inducing import InducingBasis, greedy_points, kmeans_points
from livegp.inference.local import LocalPosterior
from livegp.inference.metric import learned_metric
from livegp.inference.search import Setting, moved
from livegp.inference.sparse import Sparse
from livegp.inference.vecchia import Vecchia, groups
from livegp.numerics.linalg import Factor

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(300, 3)), RNG.normal(size=(6, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * RNG.normal(size=300)
DATA = Data(X, Y, np.where(RNG.random(300) < 0.3, 0.09, np.nan))
Z = X[:25] + 0.1
KERNELS = [
    kernels.Matern(),
    kernels.Matern(nu=1.5) + kernels.Additive(),
    kernels.RBF(columns=[0, 1]) * kernels.Linear(columns=2) + kernels.RationalQuadratic(),
]


def prior_of(kernel, mean="constant"):
    return moved(Setting(Scaling.of(X), Y, Parameter(), mean).prior(kernel), 0.8)


def differences(function, at, step=1e-4):
    return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(len(at))])


def dense(prior, fitc):
    """Return the low-rank covariance as a function, the targets' covariance, and the unexplained variances."""
    k = prior.covariance()

    def low_rank(A, B):
        return k.matrix(A, Z) @ np.linalg.solve(k.matrix(Z, Z), k.matrix(Z, B))

    left = k.diag(X) - low_rank(X, X).diagonal()
    return low_rank, low_rank(X, X) + np.diag(prior.noise_of(DATA.known) + fitc * left), left


@pytest.mark.parametrize("fitc", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_inducing_points_match_the_dense_formulas(kernel, fitc, monkeypatch):
    monkeypatch.setattr("livegp.inference.sparse._CHUNK", 25 * 70)
    prior = prior_of(kernel)
    model, r = Sparse(prior, DATA, Z, fitc), Y - prior.offset
    low_rank, C, left = dense(prior, fitc)
    fine = 0 if fitc else (left / prior.noise_of(DATA.known)).sum()
    assert model.loss == pytest.approx(0.5 * (r @ np.linalg.solve(C, r) + np.linalg.slogdet(C)[1] + fine), rel=1e-6)
    cross, posterior, inverse = low_rank(NEW, X), model.posterior(), np.linalg.inv(C)
    assert posterior.mean(NEW) == pytest.approx(prior.offset + cross @ inverse @ r, abs=1e-5)
    covariance = prior.covariance().matrix(NEW, NEW) - cross @ np.linalg.solve(C, cross.T)
    assert posterior.covariance(NEW) == pytest.approx(covariance, abs=1e-5)
    error, variance = model.approximation.left_out(posterior, DATA)
    assert error == pytest.approx(inverse @ r / inverse.diagonal(), abs=1e-5)
    assert variance == pytest.approx(1 / inverse.diagonal() + (not fitc) * left, abs=1e-5)
    slopes = differences(lambda x: np.ravel(posterior.moments(x[None])), NEW[0])
    assert np.array(posterior.gradients(NEW)[2:])[:, 0] == pytest.approx(slopes.T, abs=1e-5)


@pytest.mark.parametrize("fitc", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_sparse_gradients_match_finite_differences(kernel, fitc, monkeypatch):
    monkeypatch.setattr("livegp.inference.sparse._CHUNK", 25 * 160)
    prior = prior_of(kernel)
    found, moves = Sparse(prior, DATA, Z, fitc).derivatives(True)
    free = prior.flat().free
    expected = differences(lambda theta: Sparse(prior.at(theta), DATA, Z, fitc).loss, prior.flat().theta)
    assert found.gradient[free] == pytest.approx(expected[free], rel=1e-4, abs=1e-3)
    expected = differences(lambda z: Sparse(prior, DATA, np.vstack([z, Z[1:]]), fitc).loss, Z[0])
    assert moves[0] == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_a_point_on_every_row_is_exact_inference():
    prior = prior_of(kernels.Matern(nu=1.5))
    exact, sparse = Exact(prior, DATA).evidence(), Sparse(prior, DATA, X, fitc=True).evidence()
    for ours, theirs in zip(sparse, exact, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_vecchia_with_all_neighbours_is_exact_inference(kernel, monkeypatch):
    prior = prior_of(kernel)
    exact, local = Exact(prior, DATA), LocalPosterior(prior, DATA, np.ones(3), 300)
    for name in "moments", "covariance", "gradients":
        for ours, theirs in zip(getattr(local, name)(NEW), getattr(exact.posterior(), name)(NEW), strict=True):
            assert ours == pytest.approx(theirs, abs=1e-7)
    inverse, rows = exact.factor.inverse().diagonal(), np.array([3, 50])
    assert np.array(local.left_out(rows)) == pytest.approx(np.array([exact.alpha / inverse, 1 / inverse])[:, rows])
    monkeypatch.setattr("livegp.inference.vecchia._GIVEN", 300)
    factors = groups(X, 1000, np.random.default_rng(0), first=40)
    found = Vecchia(prior, DATA, factors).evidence()
    assert len(factors) > 10
    assert found.loss == pytest.approx(exact.loss)
    assert found.gradient == pytest.approx(exact.evidence().gradient, abs=1e-6)


def test_vecchias_groups_form_one_joint_density_near_the_exact_one():
    prior, factors = prior_of(kernels.Matern(nu=0.5)), groups(X, 1000, np.random.default_rng(0))
    assert sorted(np.concatenate([group.rows[-group.size :] for group in factors])) == list(range(300))
    found = Vecchia(prior, DATA, factors).evidence()
    assert found.loss == pytest.approx(Exact(prior, DATA).loss, abs=2)
    expected = differences(lambda theta: Vecchia(prior.at(theta), DATA, factors).loss, prior.flat().theta)
    assert found.gradient == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_the_metric_of_a_stationary_kernel_is_its_length_scales(nu):
    lengths = np.array([0.5, 3.0, 40.0])
    weights = learned_metric(prior_of(kernels.Matern(lengths, nu=nu)).kernel, X)
    assert weights * lengths == pytest.approx(np.full(3, weights[0] * lengths[0]), rel=0.1)


@pytest.mark.parametrize("place", [greedy_points, kmeans_points])
def test_placed_points_explain_more_than_random_rows_and_skip_duplicates(place):
    kernel, rng = prior_of(kernels.RBF(), "zero").covariance(), np.random.default_rng(0)
    left = [InducingBasis.of(kernel, points).features(X)[1].mean() for points in (place(kernel, X, 60, rng), X[:60])]
    assert left[0] < 0.8 * left[1]
    assert len(place(kernel, np.repeat(X[:5], 40, axis=0), 60, rng)) == 5


def test_long_triangular_solves_match_short_ones():
    factor, B = Exact(prior_of(kernels.Matern()), DATA).factor, RNG.normal(size=(300, 200))
    for solve in Factor.whiten, Factor.back_solve:
        assert solve(factor, B) == pytest.approx(np.column_stack([solve(factor, b) for b in B.T]), abs=1e-10)
