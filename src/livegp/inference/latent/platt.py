"""Calibrate class probabilities on the rows' leave-one-out predictions."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

from livegp.core.arrays import Array

_SLOPE_DOUBT = 0.5  # prior width of the log slope, which alone restrains it on separable rows
USUAL_NOISE, _NOISE_DOUBT = 0.1, 1.5  # the prior on the share of random labels: its median, and the width of its logit
_FLOOR = -50.0  # approximations are not to be trusted further into a tail


class Calibration(NamedTuple):
    """``p ← softmax(slope · log p + intercepts)``. The default changes nothing."""

    slope: float = 1.0
    intercepts: Any = 0.0

    def __call__(self, log_proba: Array) -> Array:
        """Calibrate log probabilities of shape ``(classes, rows)``."""
        return log_softmax(self.slope * np.maximum(log_proba, _FLOOR) + self.intercepts, axis=0)


def as_recorded(proba: Array, noise: float) -> Array:
    """Return the chances of each label, as ``(classes, rows)``, if a share `noise` of them is drawn at random."""
    return (1 - noise) * proba + noise / len(proba)


def calibrate(
    log_proba: Array, codes: Any, intercepts: bool = False, robust: bool = False
) -> tuple[Calibration, float, float]:
    """Return the most probable calibration; if `robust`, the share of random labels; and the summed log loss."""
    scores, own = np.maximum(log_proba, _FLOOR), (codes, np.arange(len(codes)))
    precision = np.append([_SLOPE_DOUBT**-2, _NOISE_DOUBT**-2], np.ones(len(scores) * intercepts))

    def at(theta: Array) -> tuple[Calibration, float]:
        calibration = Calibration(float(np.exp(theta[0])), theta[2:, None] if intercepts else 0.0)
        return calibration, robust * float(expit(logit(USUAL_NOISE) + theta[1]))

    def loss(theta: Array) -> tuple[float, Array]:
        calibration, noise = at(theta)
        found = calibration(scores)
        sound = np.log1p(-noise) + found[own]
        recorded = np.logaddexp(sound, np.log(noise / len(scores))) if robust else sound
        trust, error = np.exp(sound - recorded), np.exp(found)
        error[own] -= 1
        error *= trust
        slopes = [calibration.slope * (error * scores).sum(), (trust - 1 + noise).sum(), *error.sum(axis=1)]
        return 0.5 * precision @ theta**2 - recorded.sum(), np.array(slopes[: len(theta)]) + precision * theta

    best = minimize(loss, 0 * precision, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(precision))
    return *at(best.x), float(best.fun - 0.5 * precision @ best.x**2)
