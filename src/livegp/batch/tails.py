"""Regression under Student-t noise, on top of any method for Gaussian noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.arrays import Array
from livegp.batch.diagnosis import judged, listed
from livegp.batch.methods import Fitted, conditioned, left_out
from livegp.health import Sign
from livegp.inference.exact import Data
from livegp.inference.outliers import far
from livegp.inference.student import settle
from livegp.progress import stage
from livegp.scaling import center_and_spread

_NEIGHBOURS = 6


def fit_student(gaussian: Callable[[Data], Fitted], data: Data, dof: float | None) -> Fitted:
    """Fit from no suspects; and from those that their neighbours name, in case the kernel has bent to fit them."""
    best, suspect, loss = _settled(gaussian, data, dof, np.zeros(len(data.y), bool))
    if best.method == "exact" and ((odd := _unlike_neighbours(data)) & ~suspect).any():
        other, _, other_loss = _settled(gaussian, data, dof, odd)
        return other if other_loss < loss else best
    return best


def _unlike_neighbours(data: Data) -> Any:
    if len(data.y) <= _NEIGHBOURS:
        return np.zeros(len(data.y), bool)
    X = data.X / center_and_spread(data.X)[1]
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
