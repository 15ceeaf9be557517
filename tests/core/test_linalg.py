import numpy as np
import pytest

from livegp.numerics.linalg import Factor, pivoted_cholesky

RNG = np.random.default_rng(0)
A = RNG.normal(size=(12, 20))
K = A @ A.T


def test_factor_matches_dense_algebra():
    factor = Factor.of(K)
    assert factor.jitter == 0
    assert factor.solve(A) == pytest.approx(np.linalg.solve(K, A))
    assert factor.whiten(A) == pytest.approx(np.linalg.solve(np.linalg.cholesky(K), A))
    assert factor.inverse() == pytest.approx(np.linalg.inv(K))
    assert factor.lower_inverse() == pytest.approx(np.tril(np.linalg.inv(K)))
    assert factor.back_solve(factor.whiten(A)) == pytest.approx(np.linalg.solve(K, A))
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(K)[1])


def test_append_equals_factoring_afresh():
    grown = Factor.of(K[:8, :8]).append(K[:8, 8:], K[8:, 8:])
    np.testing.assert_allclose(grown.L, np.linalg.cholesky(K), atol=1e-12)


@pytest.mark.parametrize("scale", [2.0**-60, 1.0, 2.0**60])
def test_jitter_is_relative(scale):
    assert Factor.of(np.full((5, 5), scale)).jitter == 1e-13


def test_an_invalid_matrix_is_named():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        Factor.of(np.array([[1.0, 5.0], [5.0, 1.0]]))


def test_pivoting_finds_the_rank():
    low_rank = A[:, :3] @ A[:, :3].T
    rows, L = pivoted_cholesky(low_rank, 1e-9)
    assert len(rows) == 3
    np.testing.assert_allclose(L @ L.T, low_rank[np.ix_(rows, rows)])


def test_a_large_factor_is_inverted_by_halves():
    A = np.random.default_rng(0).normal(size=(237, 237))
    K = A @ A.T + np.eye(237)
    np.testing.assert_allclose(Factor.of(K).lower_inverse(), np.tril(np.linalg.inv(K)), atol=1e-12)
