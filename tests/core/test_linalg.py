import numpy as np
import pytest

from livegp.linalg import Factor, extend_whitener, lower_gram, lower_product, pivoted_cholesky, square_root

RNG = np.random.default_rng(0)
A = RNG.normal(size=(12, 20))
K = A @ A.T


def test_factor_matches_dense_algebra():
    factor = Factor.of(K)
    assert factor.jitter == 0
    assert factor.solve(A) == pytest.approx(np.linalg.solve(K, A))
    assert factor.whiten(A) == pytest.approx(np.linalg.solve(np.linalg.cholesky(K), A))
    assert factor.inverse() == pytest.approx(np.linalg.inv(K))
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(K)[1])


def test_extending_equals_factoring_afresh():
    grown, jitter = extend_whitener(Factor.of(K[:8, :8]).whitener(), K[8:, :8], K[8:, 8:], 0.0)
    np.testing.assert_allclose(grown, np.linalg.inv(np.linalg.cholesky(K)), atol=1e-12)
    assert jitter == 0


def test_triangular_products():
    R = np.tril(K)
    np.testing.assert_allclose(lower_gram(R), np.tril(R.T @ R))
    np.testing.assert_allclose(lower_product(R, A.T), A.T @ R.T)
    np.testing.assert_allclose(lower_product(R, A.T, transpose=True), A.T @ R)


def test_square_root_of_a_singular_matrix():
    low_rank = A[:, :3] @ A[:, :3].T
    S = square_root(low_rank)
    np.testing.assert_allclose(S @ S.T, low_rank, atol=1e-12)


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
