"""Bands that allow for the hyperparameters having been fitted to the same rows."""

import numpy as np
from scipy.special import stdtrit

from livegp.inference.exact import Fit, leave_one_out
from livegp.linalg import Factor


def allowance(fit: Fit) -> tuple[float, float]:
    """Return the factor on predictive variances, and the degrees of freedom of their Student-t shape.

    Leave-one-out errors flatter a model, because each row helped to choose the hyperparameters. As in
    nonlinear regression, refitting without row i would divide its error by ``1 − hᵢ``. The leverage is
    ``hᵢ = JᵢᵀH⁻¹Jᵢ / varianceᵢ``, for the slope ``Jᵢ`` of the row's prediction in the hyperparameters and
    their curvature ``H``.
    """
    model, n = fit.model, len(fit.model.alpha)
    if not len(fit.curvature):
        return 1.0, np.inf
    error, variance = leave_one_out(model.alpha, model.precision)
    slopes = model.factor.back_solve(model.white_slopes[:, model.prior.flat().free]).T
    leverage = variance * np.square(Factor.of(fit.curvature).whiten(slopes)).sum(axis=0)
    # The linearisation fails past a leverage of a half, and a few rows can dominate the squared errors,
    # so those are averaged with the 1 that the model expects of them.
    scale = np.mean((1 + error**2 / variance) / 2 / (1 - np.minimum(leverage, 0.5)) ** 2)
    # The variance itself rests on n rows, which widens a 95% band as it does for Student's t.
    few_rows = (stdtrit(max(n - 1, 1), 0.975) / 1.96) ** 2
    return float(max(scale, 1.0) * few_rows), max(n - 1.0, 4.0)
