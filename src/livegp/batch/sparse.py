"""Wide sparse matrices, such as TF-IDF, as a few hundred dense columns that keep the rows' inner products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_array

from livegp.core.arrays import Array
from livegp.core.threads import runs
from livegp.inference.subsets import drawn
from livegp.numerics.linalg import spectrum

NARROW = 100  # columns; a sparse matrix of no more is taken as a dense one
_BASIS_ROWS, _COMPONENTS = 2000, 500  # as many as decompose in a second; and as keep a fit near that of a dense table


@dataclass(frozen=True, eq=False)
class Reduction:
    """Maps rows to ``X Bᵀ mixing``: their coordinates on the leading singular vectors of some training rows B."""

    basis: tuple[Array, Any, Any]  # B, as compressed rows
    width: int
    mixing: Array

    @classmethod
    def of(cls, X: Any) -> "Reduction":
        """Return the reduction for a sparse training matrix."""
        B = _checked(X)[drawn(X.shape[0], _BASIS_ROWS, np.random.default_rng(0))]
        values, vectors = spectrum((B @ B.T).toarray())
        if not values[-1]:
            raise ValueError("X is a sparse matrix that holds only zeros. Check how it was made.")
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1][:_COMPONENTS]
        return cls((B.data, B.indices, B.indptr), B.shape[1], vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, X: Any) -> Array:
        """Return the coordinates of sparse or dense rows."""
        X = _checked(X)
        if X.shape[1] != self.width:
            raise ValueError(f"X has {X.shape[1]} features, but the model is expecting {self.width} features as input.")
        across = csr_array(self.basis, (len(self.mixing), self.width)).T.tocsr()
        return np.vstack([(X[rows] @ across).toarray() @ self.mixing for rows in runs(X.shape[0], 1024)])


def _checked(X: Any) -> Any:
    return csr_array(check_array(X, accept_sparse="csr", dtype=float, input_name="X"))
