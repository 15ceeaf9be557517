"""Regression under Student-t noise, on top of any method for Gaussian noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.batch.regression.diagnosis import judged, listed
from livegp.batch.regression.methods import Fitted, conditioned, left_out
from livegp.core.arrays import Array
from livegp.core.health import Sign
from livegp.core.prediction import Prediction
from livegp.core.progress import stage
from livegp.core.scaling import standardized
from livegp.inference.exact import Data
from livegp.inference.outliers import far
from livegp.inference.student import Tails, settle

_NEIGHBOURS = 6
_NEAR = 2.0  # half widths of the band


def fit_student(gaussian: Callable[[Data], Fitted], data: Data, dof: float | None) -> Fitted:
    """Fit from no suspects; and from those that their neighbours name, in case the kernel has bent to fit them."""
    best, suspect, loss = _settled(gaussian, data, dof, np.zeros(len(data.y), bool))
    if best.method == "exact" and ((odd := _unlike_neighbours(data)) & ~suspect).any():
        other, _, other_loss = _settled(gaussian, data, dof, odd)
        best = other if other_loss < loss else best
    return best if best.prior.noise.fixed or not np.isnan(data.known).all() else _widened(best, data)


def observed(mean: Any, variance: Any, noise: Any, dof: float, tails: Tails | None) -> Prediction:
    """Return the distribution of new observations. The function's normal uncertainty thins the noise's tails."""
    shape = dof if tails is None else np.minimum(dof, 2 + (tails.dof - 2) * np.minimum(1 + variance / noise, 1e6) ** 2)
    return Prediction(mean, (variance + noise) ** 0.5, variance**0.5, shape)


def _widened(fitted: Fitted, data: Data) -> Fitted:
    """Widen the band until it holds 95% of the leave-one-out errors that are not far outside it.

    Where the noise differs from place to place, a Student-t fits the quiet rows and takes the rest for outliers.
    True outliers stand apart, so the widening stops short of them.
    """
    tails, scale, noise = fitted.tails, fitted.posterior.scale, float(fitted.prior.noise.value)
    assert tails is not None
    rows = np.arange(len(data.y))
    error, total = left_out(fitted.method, fitted.posterior, fitted.prior, data._replace(known=tails.sites), rows)
    band = observed(0.0, scale * np.maximum(total - tails.sites, 0.0), scale * noise, fitted.dof, tails).interval()[1]
    sizes, stretch = np.abs(error) / band, 1.0
    while (wanted := np.quantile(sizes[sizes <= max(_NEAR * stretch, np.median(sizes))], 0.95)) > stretch:
        stretch = float(wanted)
    tails = tails._replace(suspect=tails.suspect & ((stretch == 1) | (sizes > _NEAR * stretch)))
    return fitted._replace(posterior=replace(fitted.posterior, scale=scale * stretch**2), tails=tails)


def _unlike_neighbours(data: Data) -> Any:
    if len(data.y) <= _NEIGHBOURS:
        return np.zeros(len(data.y), bool)
    X = standardized(data.X)
    return far(data.y - np.median(data.y[KDTree(X).query(X, range(2, 2 + _NEIGHBOURS))[1]], axis=1))


def _settled(
    gaussian: Callable[[Data], Fitted], data: Data, dof: float | None, suspect: Any
) -> tuple[Fitted, Any, float]:
    """Learn the kernel without the suspects, weigh all rows under it, and repeat until the suspects stay the same.

    Returns the fit, its suspects and its leave-one-out loss.
    """
    for attempt in range(4):
        fitted, unseen = gaussian(data.take(~suspect)), suspect.copy()
        unseen[np.flatnonzero(~suspect)[fitted.outliers]] = True
        stage("Weighing the rows")
        fitted, suspect, loss = _weighed(fitted, data, dof, unseen)
        if (suspect != unseen).sum() <= 0.1 * unseen.sum() or (attempt and fitted.method != "exact"):
            break
    return fitted, suspect, loss


def _weighed(fitted: Fitted, data: Data, dof: float | None, unseen: Any) -> tuple[Fitted, Any, float]:
    def given(sites: Array) -> Any:
        return conditioned(fitted.method, fitted.posterior, fitted.prior, data._replace(known=sites))

    def errors(sites: Array) -> tuple[Array, Array]:
        return left_out(fitted.method, given(sites), fitted.prior, data._replace(known=sites), np.arange(len(sites)))

    noise, tails, loss = settle(errors, data, fitted.prior.noise, dof, unseen)
    prior = replace(fitted.prior, noise=noise)
    fitted = fitted._replace(prior=prior, posterior=given(tails.sites), outliers=np.zeros(0, int), tails=tails)
    return fitted, tails.suspect, loss


def suspects_sign(rows: Any) -> Sign:
    """Return the sign of health that names the suspect rows."""
    meaning = "Rows far from what the others predict, which were given little weight."
    return judged("suspects", len(rows), not len(rows), meaning, f"Check rows {listed(rows)}.")
