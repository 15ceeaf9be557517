"""The one Cholesky factorisation, with jitter relative to the matrix. All LAPACK calls sit here."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from livegp.arrays import Array
from livegp.storage import storable

_JITTERS = (0.0, *(10.0**power for power in range(-13, 0)))


@storable
@dataclass(frozen=True, eq=False)
class Factor:
    """``K + jitter·diag(K) = L Lᵀ``, with `L` lower triangular and C-ordered.

    LAPACK sees ``L.T`` as an upper factor in Fortran order, so no call copies it.
    """

    L: Array
    jitter: float = 0.0

    @classmethod
    def of(cls, K: Array, size: Array | None = None) -> "Factor":
        """Factor a covariance, reading its lower triangle, with the least jitter that works.

        Jitter is relative to the diagonal, or to `size` where `K` is a small difference of large matrices.
        """
        for jitter in _JITTERS:
            work = np.array(K, dtype=float, order="C")
            if jitter:
                work.flat[:: len(K) + 1] += jitter * (work.diagonal() if size is None else size)
            upper, failed = lapack.dpotrf(work.T, overwrite_a=True, clean=True)
            if not failed and np.isfinite(upper.diagonal()).all():
                return cls(upper.T, jitter)
        raise np.linalg.LinAlgError(
            "The covariance matrix is not positive definite, even with jitter. "
            "Check that a kernel of your own is valid and returns finite values."
        )

    def whiten(self, B: Array) -> Array:
        """Return ``L⁻¹ B``."""
        return lapack.dtrtrs(self.L.T, B, trans=1)[0]

    def solve(self, B: Array) -> Array:
        """Return ``K⁻¹ B``."""
        return lapack.dpotrs(self.L.T, B)[0]

    def whitener(self) -> Array:
        """Return ``L⁻¹``."""
        return lapack.dtrtri(self.L.T)[0].T

    def inverse(self) -> Array:
        """Return ``K⁻¹``."""
        whitener = self.whitener()
        return whitener.T @ whitener

    def logdet(self) -> float:
        """Return ``log det K``."""
        return 2 * float(np.log(self.L.diagonal()).sum())


def lower_gram(R: Array) -> Array:
    """Return the lower triangle of ``Rᵀ R`` for a lower triangular `R`: of ``K⁻¹``, when `R` is ``L⁻¹``."""
    return lapack.dlauum(R.T)[0].T


def lower_product(R: Array, rows: Array, transpose: bool = False) -> Array:
    """Multiply each of `rows` by a lower triangular `R`, or by its transpose, at half the cost of ``@``."""
    return blas.dtrmm(1.0, R.T, rows.T, trans_a=not transpose).T


def extend_whitener(R: Array, cross: Array, corner: Array, jitter: float) -> tuple[Array, float]:
    """Grow ``R = L⁻¹`` to that of ``[[K, crossᵀ], [cross, corner]]``, at a cost of n²m for m new rows.

    `jitter` is that of `R`. Returns the new whitener and the most jitter in it.
    """
    below = lower_product(R, cross)
    remainder = corner + np.diag(jitter * corner.diagonal()) - below @ below.T
    rest = Factor.of(remainder, corner.diagonal())
    S = rest.whitener()
    grown = np.block([[R, np.zeros(cross.T.shape)], [-S @ lower_product(R, below, transpose=True), S]])
    return np.ascontiguousarray(grown), max(jitter, rest.jitter)


def square_root(K: Array) -> Array:
    """Return ``S`` with ``S Sᵀ = K``, for a covariance that may be singular, or slightly indefinite from rounding."""
    factor, order, rank, _ = lapack.dpstrf(K, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(order)]


def pivoted_cholesky(K: Array, tolerance: float) -> tuple[Array, Array]:
    """Pick rows greedily by unexplained variance, until none has more than `tolerance` left.

    Returns the rows picked, in order, and the lower factor of `K` on them.
    """
    factor, order, rank, _ = lapack.dpstrf(K, tol=tolerance, lower=True)
    return order[:rank] - 1, np.tril(factor[:rank, :rank])
