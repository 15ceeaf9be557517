"""Calibrate class probabilities on the rows' leave-one-out predictions."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from livegp.core.arrays import Array

_SLOPE_DOUBT = 0.5  # prior width of the log slope, which alone restrains it on separable rows
_FLOOR = -50.0  # approximations are not to be trusted further into a tail


class Calibration(NamedTuple):
    """``p ← softmax(slope · log p + intercepts)``. The default changes nothing."""

    slope: float = 1.0
    intercepts: Any = 0.0

    def __call__(self, log_proba: Array) -> Array:
        """Calibrate log probabilities of shape ``(classes, rows)``."""
        return log_softmax(self.slope * np.maximum(log_proba, _FLOOR) + self.intercepts, axis=0)


def calibrate(log_proba: Array, codes: Any, intercepts: bool = False) -> tuple[Calibration, float]:
    """Return the most probable calibration, with or without intercepts, and the summed log loss under it."""
    scores, own = np.maximum(log_proba, _FLOOR), (codes, np.arange(len(codes)))
    precision = np.append(_SLOPE_DOUBT**-2, np.ones(len(scores) * intercepts))

    def at(theta: Array) -> Calibration:
        return Calibration(float(np.exp(theta[0])), theta[1:, None] if intercepts else 0.0)

    def loss(theta: Array) -> tuple[float, Array]:
        found = at(theta)(scores)
        error = np.exp(found)
        error[own] -= 1
        gradient = np.append(np.exp(theta[0]) * (error * scores).sum(), error.sum(axis=1))[: len(theta)]
        return 0.5 * precision @ theta**2 - found[own].sum(), gradient + precision * theta

    best = at(minimize(loss, 0 * precision, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(precision)).x)
    return best, float(-best(scores)[own].sum())
