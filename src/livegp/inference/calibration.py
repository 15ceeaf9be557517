"""Bands that allow for the hyperparameters having been fitted to the same rows."""

import numpy as np
from scipy.special import stdtrit

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.inference.exact import Fit, leave_one_out
from livegp.kernels import Rotated
from livegp.numerics.linalg import Factor

_MOST_LEVERAGE = 0.75  # the linearisation fails beyond it
# These give 95% coverage on new rows of test functions and real tables, from 12 to 600 rows and up to 30 inputs.
_OPTIMISM, _MOST_OPTIMISM = 3.5, 2.4
_PRIOR_ROWS = 30  # errors of the expected size that join the real ones, of which a few can dominate


def variance_inflation(fit: Fit) -> tuple[float, float]:
    """Return the factor on predictive variances, and the degrees of freedom of their Student-t shape.

    Leave-one-out errors flatter a model, because each row helped to choose the hyperparameters. Its leverage on
    them is ``hᵢ = JᵢᵀH⁻¹Jᵢ / varianceᵢ``, for the slope ``Jᵢ`` of its prediction and their curvature ``H``.
    Learned directions bend the fit as the coefficients of a nonlinear regression do, which divides errors by
    ``1 − h``. Length scales and variances only weigh the rows, and flatter less.
    """
    model, n = fit.model, len(fit.model.alpha)
    if not len(fit.curvature):
        return 1.0, np.inf
    error, variance = leave_one_out(model.alpha, model.precision)
    slopes = model.factor.back_solve(model.white_slopes[:, model.prior.flat().free]).T
    leverage = np.mean(variance * np.square(Factor.of(fit.curvature).whiten(slopes)).sum(axis=0))
    optimism = min((1 + leverage) ** _OPTIMISM, _MOST_OPTIMISM)
    if any(isinstance(leaf, Rotated) for leaf in model.prior.kernel.leaves()):
        optimism = max(optimism, (1 - min(leverage, _MOST_LEVERAGE)) ** -2)
    misfit = np.mean(squares := error**2 / variance)
    if model.prior.variation:  # a region without noise, such as a run of zeros, must not narrow the bands elsewhere
        misfit = max(misfit, np.quantile(squares, 0.95) / 1.96**2)
    scale = optimism * (n * misfit + _PRIOR_ROWS) / (n + _PRIOR_ROWS)
    # However little the rows say, the model errs no more than their mean would.
    scale = min(scale, model.data.y.var() * (n / max(n - 1, 1)) ** 2 / variance.min())
    # The variance itself rests on n rows, which widens a 95% band as it does for Student's t.
    few_rows = (stdtrit(max(n - 1, 1), 0.975) / 1.96) ** 2
    # One that changes with the inputs rests on fewer, so the errors choose the tails.
    dof = matched(error, variance, 0.0)[1] if model.prior.variation else np.inf
    return float(max(scale, 1.0) * few_rows), min(max(n - 1.0, 4.0), dof)


def matched(error: Array, variance: Array, least: float) -> tuple[float, float]:
    """Return what `variance_inflation` does, from many errors out of sample. The factor is at least `least`.

    For each shape, the factor makes the 95% band hold 95% of the errors. The likeliest shape wins.
    """
    z, found = error / np.sqrt(variance), []
    for dof in 1000.0, 30.0, 15.0, 10.0, 7.0, 5.0, 4.0:
        stretch = max(np.quantile(np.abs(z), 0.95) / Prediction(0.0, 1.0, 1.0, dof).interval()[1], np.sqrt(least))
        found.append((Prediction(0.0, stretch, stretch, dof).logpdf(z).sum(), float(stretch**2), dof))
    return max(found)[1:]
