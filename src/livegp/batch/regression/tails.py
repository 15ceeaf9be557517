"""Regression under Student-t noise, on top of any method for Gaussian noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.core.progress import stage
from livegp.core.scaling import standardized
from livegp.inference.exact import Data
from livegp.inference.methods import ExactMethod, LeftOut, Method, Solution
from livegp.inference.outliers import far
from livegp.inference.student import Tails, settle

Learner = Callable[[Data], Solution]  # under Gaussian noise
_NEIGHBOURS = 6  # enough for their median to withstand two outliers
_NEAR = 2.0  # half widths of the band, within which an error is no outlier
_ROUNDS, _SETTLED = 4, 0.1  # the most refits; and the share of the suspects that may change in the last


def fit_student(gaussian: Learner, data: Data, dof: float | None) -> Solution:
    """Fit from no suspects; and from those that other rows name, in case the kernel has bent to fit them."""
    best, loss = _converged(gaussian, data, dof, np.zeros(len(data.y), bool))
    assert best.tails is not None
    if isinstance(best.method, ExactMethod) and ((odd := _unlike_others(best, data)) & ~best.tails.suspect).any():
        other, other_loss = _converged(gaussian, data, dof, odd)
        best = other if other_loss < loss else best
    return best if best.method.prior.noise.fixed or not np.isnan(data.known).all() else _widened(best, data)


def observed(mean: Any, variance: Any, noise: Any, dof: float, tails: Tails | None) -> Prediction:
    """Return the distribution of new observations. The function's normal uncertainty thins the noise's tails."""
    shape = dof if tails is None else np.minimum(dof, 2 + (tails.dof - 2) * np.minimum(1 + variance / noise, 1e6) ** 2)
    return Prediction(mean, (variance + noise) ** 0.5, variance**0.5, shape)


def relative_errors(errors: LeftOut, noise: Any, dof: float, tails: Tails) -> Array:
    """Return errors in half widths of the 95% band. A row's own site widens with its error, so it cannot judge it."""
    return np.abs(errors.error) / observed(0.0, errors.latent, noise, dof, tails).interval()[1]


def _widened(fitted: Solution, data: Data) -> Solution:
    """Widen the band until it holds 95% of the leave-one-out errors that are not far outside it.

    Where the noise differs from place to place, a Student-t fits the quiet rows and takes the rest for outliers.
    True outliers stand apart, so the widening stops short of them.
    """
    method, tails, scale = fitted.method, fitted.tails, fitted.method.posterior.scale
    assert tails is not None
    errors = _left_out(fitted, data)
    sizes, stretch = relative_errors(errors, scale * float(method.prior.noise.value), fitted.dof, tails), 1.0
    while (wanted := np.quantile(sizes[sizes <= max(_NEAR * stretch, np.median(sizes))], 0.95)) > stretch:
        stretch = float(wanted)
    tails = tails._replace(suspect=tails.suspect & ((stretch == 1) | (sizes > _NEAR * stretch)))
    return fitted._replace(method=method.scaled(scale * stretch**2), tails=tails)


def _unlike_others(fitted: Solution, data: Data) -> Any:
    """Mark rows that are far from their neighbours, or from their leave-one-out predictions whatever the band."""
    if len(data.y) <= _NEIGHBOURS:
        return np.zeros(len(data.y), bool)
    X = standardized(data.X)
    nearby = np.median(data.y[KDTree(X).query(X, range(2, 2 + _NEIGHBOURS))[1]], axis=1)
    return far(data.y - nearby) | far(_left_out(fitted, data).error)


def _left_out(fitted: Solution, data: Data) -> LeftOut:
    assert fitted.tails is not None
    return fitted.method.left_out(data._replace(known=fitted.tails.sites), np.arange(len(data.y)))


def _converged(gaussian: Learner, data: Data, dof: float | None, suspect: Any) -> tuple[Solution, float]:
    """Learn the kernel without the suspects, weigh all rows under it, and repeat until the suspects stay the same.

    Returns the fit and its leave-one-out loss.
    """

    def given(sites: Array) -> Method:
        return replace(fitted.method, posterior=fitted.method.conditioned(data._replace(known=sites)))

    def errors(sites: Array) -> tuple[Array, Array]:
        return given(sites).left_out(data._replace(known=sites), np.arange(len(sites)))[:2]

    for attempt in range(_ROUNDS):
        fitted, unseen = gaussian(data.take(~suspect)), suspect.copy()
        unseen[np.flatnonzero(~suspect)[fitted.outliers]] = True
        stage("Weighing the rows")
        noise, tails, loss = settle(errors, data, fitted.method.prior.noise, dof, unseen)
        suspect, costly = tails.suspect, not isinstance(fitted.method, ExactMethod)
        if (suspect != unseen).sum() <= _SETTLED * unseen.sum() or (attempt and costly):
            break
    method = replace(given(tails.sites), prior=replace(fitted.method.prior, noise=noise))
    return fitted._replace(method=method, outliers=np.zeros(0, int), tails=tails), loss
