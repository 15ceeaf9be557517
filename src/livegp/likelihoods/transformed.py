"""Targets that are modelled after a rising transform, so that their predictions are skewed."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from livegp.core.distribution import StudentT
from livegp.core.prediction import Prediction
from livegp.core.quantiles import MEDIAN, SCORES, Tabulated
from livegp.likelihoods.base import Likelihood

_HEAVIEST, _LARGEST_LOG = 1.25, 300  # tails over a normal's, as heavier ones would rule the mean; its square is finite
_WIDEST = 10.0  # e-folds: a band of 17 decades says all that a stream's first, wider ones do, and has finite moments


class Transform(Protocol):
    """A rising map from the target to the modelled scale."""

    def forward(self, y: Any) -> Any:
        """Return `y` on the modelled scale; infinite outside the target's range."""

    def inverse(self, latent: Any) -> Any:
        """Undo `forward`."""

    def log_slope(self, y: Any) -> Any:
        """Return the logarithm of the derivative of `forward`."""

    def crps(self, base: StudentT, y: Any) -> Any:
        """Return the CRPS of the `inverse` of `base`. Unlike quantiles, it does not pass through the map."""


@dataclass(slots=True)
class Transformed:
    """The distribution of a target whose `transform` follows `base`."""

    base: StudentT
    transform: Transform

    def quantile(self, q: Any) -> Any:
        return self.transform.inverse(self.base.quantile(q))

    def cdf(self, y: Any) -> Any:
        return self.base.cdf(self.transform.forward(y))

    def logpdf(self, y: Any) -> Any:
        latent = self.transform.forward(y)
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(latent), -np.inf, self.base.logpdf(latent) + self.transform.log_slope(y))[()]

    def crps(self, y: Any) -> Any:
        return self.transform.crps(self.base, y)

    def take(self, rows: Any) -> "Transformed":
        return Transformed(self.base.take(rows), self.transform)


@dataclass(frozen=True)
class Log(Likelihood):
    """A positive target with relative errors. Predictions are log-normal, as ``exp`` of a Student-t has no mean."""

    is_linear = False

    def forward(self, y: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0.0))

    def inverse(self, latent: Any) -> Any:
        return np.exp(latent)

    def log_slope(self, y: Any) -> Any:
        return -self.forward(y)

    def crps(self, base: StudentT, y: Any) -> Any:
        from scipy.special import ndtr

        z, mean = (self.forward(y) - base.mean) / base.std, np.exp(base.mean + base.std**2 / 2)
        return y * (2 * ndtr(z) - 1) - 2 * mean * (ndtr(z - base.std) - ndtr(-base.std / np.sqrt(2)))

    def to_latent(self, y: Any, noise: Any) -> tuple[Any, Any]:
        """A known error in the target's units becomes a relative one."""
        if len(rows := np.flatnonzero(y <= 0)):
            raise ValueError(
                f"A log scale needs y above 0, but row {rows[0]} holds {np.ravel(y)[rows[0]]:g}. "
                "Drop it, or the option."
            )
        return np.log(y), noise / np.square(y)

    def to_observed(self, latent: Prediction) -> Prediction:
        spreads = [np.minimum(s, _WIDEST) for s in (latent.std, latent.latent_std)]
        mean = np.exp(latent.mean + np.square(spreads[0]) / 2)
        std, latent_std = (mean * np.sqrt(np.expm1(np.square(s))) for s in spreads)
        observed = latent.reshaped(Transformed(StudentT(latent.mean, spreads[0]), self), mean, std, latent_std)
        observed.dof = np.inf
        return observed

    def from_table(self, table: Tabulated, latent: Prediction) -> Prediction:
        middle, (lower, upper) = table.values[:, MEDIAN, None], table.at_scores([[-1.0], [1.0]])
        reach = _HEAVIEST * np.outer((upper - lower) / 2, np.abs(SCORES))
        logs = np.minimum(np.clip(table.values, middle - reach, middle + reach), _LARGEST_LOG)
        return Tabulated(np.exp(logs), 0.0).replacing(latent)
