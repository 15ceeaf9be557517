"""The one Cholesky factorisation, with jitter relative to the matrix, and every call into SciPy's BLAS and LAPACK."""

import ctypes
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import blas, lapack

from livegp.core.arrays import Array
from livegp.core.threads import one_thread

_JITTERS = (0.0, *(10.0**power for power in range(-13, 0)))
_LONG_SOLVE = 2**23  # operations, beyond which letting other threads run is worth a slower call
_HALVED_ORDER = 100  # above it, inverting a triangle by halves is up to twice as fast as LAPACK's own blocks
_QR_BLOCK = 16  # columns that a QR factorisation reflects at once
_THREADED_ORDER = 4000  # below it, waiting for BLAS's other threads on a busy machine triples the time


def threads_for(order: int) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread on matrices of a moderate order."""
    return one_thread() if order < _THREADED_ORDER else nullcontext()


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
        return self._substituted(B, transposed=True)

    def back_solve(self, B: Array) -> Array:
        """Return ``L⁻ᵀ B``: the second half of `solve`."""
        return self._substituted(B, transposed=False)

    def _substituted(self, B: Array, transposed: bool) -> Array:
        if B.ndim == 1 or len(B) * B.size < _LONG_SOLVE:
            return lapack.dtrtrs(self.L.T, B, trans=transposed)[0]
        if len(B) != len(self.L):
            raise ValueError(f"A factor of order {len(self.L)} cannot solve for {len(B)} rows.")
        L, solved = np.ascontiguousarray(self.L, float), np.array(B, float, order="F")
        order, width, one = *(ctypes.byref(ctypes.c_int(size)) for size in B.shape), ctypes.byref(ctypes.c_double(1))
        triangle, columns = L.ctypes.data, solved.ctypes.data
        _blas("dtrsm")(
            b"L", b"U", b"T" if transposed else b"N", b"N", order, width, one, triangle, order, columns, order
        )
        return solved

    def solve(self, B: Array) -> Array:
        """Return ``K⁻¹ B``."""
        return lapack.dpotrs(self.L.T, B)[0]

    def whitener(self) -> Array:
        """Return ``L⁻¹``. Where `K` is nearly singular, multiplying by it is far less accurate than `whiten`."""
        if len(self.L) <= _HALVED_ORDER:
            return lapack.dtrtri(self.L.T)[0].T
        inverse = np.array(self.L, float, order="C")
        _invert(inverse, 0, len(inverse))
        return inverse

    def inverse(self) -> Array:
        """Return ``K⁻¹``."""
        whitener = self.whitener()
        return whitener.T @ whitener

    def lower_inverse(self) -> Array:
        """Return the lower triangle of ``K⁻¹``, with zeros above."""
        return lapack.dlauum(self.whitener().T, overwrite_c=True)[0].T

    def logdet(self) -> float:
        """Return ``log det K``."""
        return 2 * float(np.log(self.L.diagonal()).sum())

    def append(self, cross: Array, corner: Array) -> "Factor":
        """Return the factor of ``[[K, cross], [crossᵀ, corner]]``, at a cost of n²m for m new rows."""
        below = self.whiten(cross).T
        rest = Factor.of(corner + np.diag(self.jitter * corner.diagonal()) - below @ below.T, corner.diagonal())
        L = np.block([[self.L, np.zeros_like(cross)], [below, rest.L]])
        return Factor(np.ascontiguousarray(L), max(self.jitter, rest.jitter))


@cache
def _blas(name: str) -> Any:
    """Return ``dtrsm`` or ``dtrmm`` in a form that works in place and lets other threads run, unlike SciPy's.

    Pass it addresses: an array's `ctypes` itself leaves a reference cycle at each call.
    """
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(address)


def _invert(L: Array, start: int, stop: int) -> None:
    """Invert a diagonal block of a lower triangle in place: ``[[A, 0], [B, C]]⁻¹ = [[A⁻¹, 0], [−C⁻¹BA⁻¹, C⁻¹]]``."""
    middle, block = (start + stop) // 16 * 8, L[start:stop, start:stop]
    if stop - start <= _HALVED_ORDER:
        block[:] = lapack.dtrtri(block.T)[0].T
        return
    _invert(L, start, middle)
    _invert(L, middle, stop)
    *shape, lead = (ctypes.byref(ctypes.c_int(size)) for size in (middle - start, stop - middle, len(L)))
    for side, corner, sign in (b"L", start, -1), (b"R", middle, 1):
        triangle, below, factor = L[corner, corner:].ctypes.data, L[middle, start:].ctypes.data, ctypes.c_double(sign)
        _blas("dtrmm")(side, b"U", b"N", b"N", *shape, ctypes.byref(factor), triangle, lead, below, lead)


def stacked_cholesky(K: Array) -> Array:
    """Return `Factor.of`'s `L` for each of a stack of matrices."""
    try:
        return np.linalg.cholesky(K)
    except np.linalg.LinAlgError:
        return np.array([Factor.of(matrix).L for matrix in K])


def pivoted_cholesky(K: Array, tolerance: float) -> tuple[Array, Array]:
    """Pick rows greedily by unexplained variance, until none has more than `tolerance` left.

    Returns the rows picked, in order, and the lower factor of `K` on them.
    """
    factor, order, rank, _ = lapack.dpstrf(K, tol=tolerance, lower=True)
    return order[:rank] - 1, np.tril(factor[:rank, :rank])


def upper_root(A: Array) -> Array:
    """Return the square upper triangular `R` with ``RᵀR = AᵀA``, by a QR factorisation."""
    root, rows = np.zeros((A.shape[1], A.shape[1])), min(A.shape)
    root[:rows] = np.triu(lapack.dgeqrt(min(rows, _QR_BLOCK), A)[0][:rows])
    return root


def spectrum(K: Array, metric: Array | None = None) -> tuple[Array, Array]:
    """Return a covariance's eigenvalues, rising and never negative, and eigenvectors `T` with ``Tᵀ metric T = I``."""
    values, vectors, failed = lapack.dsyevd(K, lower=True) if metric is None else lapack.dsygvd(K, metric)
    if failed:
        raise np.linalg.LinAlgError("The covariance matrix has no eigenvalues. Check that the kernel is finite.")
    return np.maximum(values, 0.0), vectors


def halved(lower: Array) -> Array:
    """Halve the diagonal of a symmetric matrix's lower triangle in place, so that the matrix is ``H + Hᵀ``."""
    lower.flat[:: len(lower) + 1] *= 0.5
    return lower


def symmetric_times(lower: Array, vector: Array) -> Array:
    """Multiply a vector by a symmetric matrix, of which only the lower triangle is read."""
    return blas.dsymv(1.0, lower.T, vector)


def less_products(lower: Array, A: Array, B: Array | None = None) -> Array:
    """Overwrite a lower triangle with itself less ``AᵀA``, or less the symmetric part of ``AᵀB``."""
    if B is None:
        return blas.dsyrk(-1.0, A, 1.0, lower.T, trans=True, overwrite_c=True).T
    return blas.dsyr2k(-0.5, A.T, B.T, 1.0, lower.T, overwrite_c=True).T


def mirrored(lower: Array) -> Array:
    """Return the symmetric matrix that has this lower triangle."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def block_diagonal(*blocks: Any) -> Array:
    """Return square blocks, or numbers, along a diagonal. SciPy's function takes twenty times as long."""
    sizes = [len(block) if np.ndim(block) else 1 for block in blocks]
    joined = np.zeros((sum(sizes), sum(sizes)))
    for block, size, end in zip(blocks, sizes, accumulate(sizes), strict=True):
        joined[end - size : end, end - size : end] = block
    return joined
