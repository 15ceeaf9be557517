"""Joint predictions at many rows, for function samples and threshold crossings."""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.linalg import Factor, spectrum
from livegp.online.enkf.constants import NUGGET, SPIN_UP
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.loop import DETAILS, RESIDUAL
from livegp.online.enkf.memory import new_rows
from livegp.online.enkf.observation import residuals


def joint_prediction(filter: EnsembleFilter, X: Array, t: Array) -> tuple[Array, Array, Array]:
    """Return the members' predictions ``(N, n)``, the covariance of what they leave out, and the noise variances.

    That covariance has the variances of the row-by-row predictions, and the correlations left by remembered rows.
    """
    asked, control = new_rows(X, t), filter.control
    results, details = filter.predict(asked, detailed=True)
    known = filter.remembered()[:, -SPIN_UP:] if control["neighbors"] else asked.T[:, :0]
    n, floor = known.shape[1], NUGGET * control["variance"]
    R = residuals(filter.controls, filter.basis, np.hstack([known, asked.T]), n)[0]
    left = R[n:, n:]
    if n:
        explained = Factor.of(R[:n, :n]).whiten(R[:n, n:])
        left -= explained.T @ explained
    if len(filter.basis.rates):  # rows that fade at different rates leave it slightly indefinite
        values, vectors = spectrum(left)
        left = vectors * values @ vectors.T + floor * np.eye(len(left))
    stretch = np.sqrt((details[RESIDUAL] + floor) / np.maximum(left.diagonal(), floor))
    return (
        details[DETAILS:],
        stretch[:, None] * left * stretch,
        np.maximum(results["std"] ** 2 - results["latent_std"] ** 2, 0),
    )
