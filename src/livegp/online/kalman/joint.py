"""The joint covariance of future readings, for questions about whole paths."""

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels import Kernel
from livegp.numerics.linalg import mirrored
from livegp.numerics.pinned import Pinned
from livegp.online.faults.inputs import autocorrelation
from livegp.online.kalman import loop
from livegp.online.kalman.engine import Engine


def joint_covariance(engine: Engine, prior: Kernel, X: Array, t: Array) -> Array:
    """Return ``K + H D Hᵀ`` for the `prior` kernel `K` with noise, and the rows' loadings `H` on the live states."""
    n, pinned = len(engine.filter.rates), Pinned(engine)
    H, design, unknown = np.empty((len(t), n)), np.column_stack([X, t]), np.empty(X.shape)
    for i in range(len(t)):
        loop.run_row(pinned, X[i], np.nan, t[i], np.nan, False)
        H[i], design[i, :-1] = engine.live.projection.carried, engine.live.inputs
        unknown[i] = engine.live.unknown * engine.filter.input_variances
    K = prior.evaluate(design)[0] + H @ mirrored(engine.filter.beliefs[0, :n]) @ H.T
    if unknown.any():  # missing inputs stay off their stand-ins for as long as they are usually correlated
        kept = np.average(
            [autocorrelation(column) for column in engine.ranges.view(np.recarray)], weights=unknown.sum(axis=0)
        )
        sizes, steps = np.sqrt(unknown.sum(axis=1)), t / engine.status["step"]
        K += np.outer(sizes, sizes) * kept ** np.abs(np.subtract.outer(steps, steps))
    return K
