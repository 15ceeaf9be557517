"""Narrow peaks and dips, which hold too few of a large table's rows to show in the random ones that it learns from."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.core.scaling import standardized
from livegp.inference.exact import Data
from livegp.inference.methods import Solution
from livegp.inference.posterior import Posterior

_CANDIDATES, _NEIGHBOURS = 100, 8  # the worst rows, which are looked at; and the rows round each that show its shape
_GROSS = 6.0  # times the usual error
_WORTH = 0.05  # of the squared errors of all rows


def missed_peaks(found: Solution, pilot: Posterior, data: Data) -> Any:
    """Return the positions of the rows on and around peaks that `found` flattens; none, unless they matter.

    A peak is rows that are missed in the same way as their nearest neighbours. The `pilot` screens for them cheaply.
    """
    rows = np.argsort(-np.abs(data.y - pilot.mean(data.X)))[:_CANDIDATES]
    errors = data.y[rows] - found.method.posterior.mean(data.X[rows])
    gross = np.abs(errors) > _GROSS * np.quantile(np.abs(found.errors.error), 0.68)
    rows, errors, enough = rows[gross], errors[gross], _WORTH * len(data.y) * found.errors.rmse**2
    if errors @ errors <= enough:
        return rows[:0]
    X, signs = standardized(data.X), np.zeros(len(data.y))
    near, signs[rows] = KDTree(X).query(X[rows], min(1 + _NEIGHBOURS, len(X)))[1], np.sign(errors)
    alike = (signs[near[:, 1:3]] == signs[rows, None]).all(axis=1)
    return np.unique(near[alike]) if errors[alike] @ errors[alike] > enough else rows[:0]
