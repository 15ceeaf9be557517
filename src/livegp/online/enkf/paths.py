"""Joint predictions at many rows, for function samples and threshold crossings."""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.linalg import Factor, spectrum
from livegp.online.enkf.filter import Filter, unread
from livegp.online.enkf.memory import INPUTS, REGIME, TIME, WEAR
from livegp.online.enkf.observation import residuals
from livegp.online.enkf.state import NUGGET

_CONDITIONED_ROWS = 1024


def joint_prediction(filter: Filter, X: Array, t: Array) -> tuple[Array, Array, Array]:
    """Return the members' predictions ``(N, n)``, the covariance of what they leave out, and the noise variances.

    That covariance has the variances of the row-by-row predictions, and the correlations left by remembered rows.
    """
    results, control, inputs = filter.predict(X, unread(t), members=True), filter.control, filter.Z.shape[1]
    asked = np.zeros((INPUTS + inputs, len(X)))
    asked[TIME], asked[WEAR], asked[REGIME], asked[INPUTS:] = (
        t,
        control["wear"],
        control["regime"],
        results[5:][:inputs],
    )
    known = filter.remembered()[:, -_CONDITIONED_ROWS:] if control["neighbors"] else asked[:, :0]
    n, floor = known.shape[1], NUGGET * control["variance"]
    R = residuals(filter.controls, filter.basis, np.hstack([known, asked]), n)[0]
    left = R[n:, n:]
    if n:
        explained = Factor.of(R[:n, :n]).whiten(R[:n, n:])
        left -= explained.T @ explained
    if len(filter.basis.rates):  # rows that fade at different rates leave it slightly indefinite
        values, vectors = spectrum(left)
        left = vectors * values @ vectors.T + floor * np.eye(len(left))
    stretch = np.sqrt((results[4] + floor) / np.maximum(left.diagonal(), floor))
    return results[5 + inputs :], stretch[:, None] * left * stretch, np.maximum(results[1] ** 2 - results[2] ** 2, 0)
