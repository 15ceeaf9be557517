"""Bands that allow for the hyperparameters having been fitted to the same rows."""

import numpy as np
from scipy.special import stdtrit

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.inference.exact import Fit, leave_one_out
from livegp.numerics.linalg import Factor


def variance_inflation(fit: Fit) -> tuple[float, float]:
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
    # However little the rows say, the model errs no more than their mean would.
    scale = min(scale, model.data.y.var() * (n / max(n - 1, 1)) ** 2 / variance.min())
    # The variance itself rests on n rows, which widens a 95% band as it does for Student's t.
    few_rows = (stdtrit(max(n - 1, 1), 0.975) / 1.96) ** 2
    return float(max(scale, 1.0) * few_rows), max(n - 1.0, 4.0)


def matched(error: Array, variance: Array, least: float) -> tuple[float, float]:
    """Return what `variance_inflation` does, from many errors out of sample. The factor is at least `least`.

    For each shape, the factor makes the 95% band hold 95% of the errors. The likeliest shape wins.
    """
    z, found = error / np.sqrt(variance), []
    for dof in 1000.0, 30.0, 15.0, 10.0, 7.0, 5.0, 4.0:
        stretch = max(np.quantile(np.abs(z), 0.95) / Prediction(0.0, 1.0, 1.0, dof).interval()[1], np.sqrt(least))
        found.append((Prediction(0.0, stretch, stretch, dof).logpdf(z).sum(), float(stretch**2), dof))
    return max(found)[1:]
