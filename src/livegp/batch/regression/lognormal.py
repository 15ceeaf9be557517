"""Predictions of a target that is modelled on a log scale."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from livegp.core.prediction import Prediction


class LogNormalPrediction(Prediction):
    """The distribution of ``exp`` of a normal prediction, `log`, in the target's own units."""

    __slots__ = ("log",)

    def __init__(self, log: Prediction) -> None:
        mean = np.exp(log.mean + log.std**2 / 2)
        super().__init__(mean, mean * np.sqrt(np.expm1(log.std**2)), mean * np.sqrt(np.expm1(log.latent_std**2)))
        self.log = Prediction(log.mean, log.std, log.latent_std)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        low, high = self.log.interval(level)
        return np.exp(low), np.exp(high)

    def cdf(self, y: Any) -> Any:
        return self.log.cdf(_log(y))

    def logpdf(self, y: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return np.where(np.less_equal(y, 0), -np.inf, self.log.logpdf(_log(y)) - _log(y))[()]

    def crps(self, y: Any) -> Any:
        z, width = (_log(y) - self.log.mean) / self.log.std, self.log.std
        return y * (2 * ndtr(z) - 1) - 2 * self.mean * (ndtr(z - width) - ndtr(-width / np.sqrt(2)))


def _log(y: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(y, 0.0))
