"""What every model returns: a normal or Student-t distribution for a new observation."""

from functools import lru_cache
from typing import Any

import numpy as np


def _reach(dof: Any, level: float) -> Any:
    """Return the half width of the central interval, in standard deviations."""
    from scipy.special import stdtrit

    dof, scale = Prediction(0.0, 1.0, 1.0, dof)._shape()
    return scale * stdtrit(dof, 0.5 + level / 2)


_usual_reach = lru_cache(256)(_reach)


class Prediction:
    """A predictive distribution: floats for one row, arrays for many.

    Attributes
    ----------
    mean
        The expected value.
    std
        The standard deviation of a new observation, noise included.
    latent_std
        The standard deviation of the function alone.
    dof
        Degrees of freedom of the Student-t shape, above 2; infinite for a normal one.
    z, alarm, shift
        From ``learn_*`` only: ``(y - mean) / std``, whether `y` was improbable, and whether
        this row confirmed a lasting shift.
    time
        From ``forecast`` only: the times forecast.
    """

    __slots__ = ("alarm", "dof", "latent_std", "mean", "shift", "std", "time", "z")

    def __init__(
        self,
        mean: Any,
        std: Any,
        latent_std: Any,
        dof: Any = np.inf,
        z: Any = None,
        alarm: Any = None,
        shift: Any = None,
        time: Any = None,
    ) -> None:
        self.mean = mean
        self.std = std
        self.latent_std = latent_std
        self.dof = dof
        self.z = z
        self.alarm = alarm
        self.shift = shift
        self.time = time

    def _shape(self) -> tuple[Any, Any]:
        """Return finite degrees of freedom (1e15 is normal to rounding) and the Student-t scale."""
        dof = np.minimum(self.dof, 1e15)
        return dof, self.std * np.sqrt(1 - 2 / dof)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return ``(low, high)``, the central interval that holds a new observation with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level!r}.")
        # The quantile is slow, and rows share few distinct shapes.
        if isinstance(self.dof, float):
            half = self.std * _usual_reach(self.dof, float(level))
        else:
            distinct, index = np.unique(self.dof, return_inverse=True)
            half = self.std * _reach(distinct, level)[index].reshape(np.shape(self.dof))
        return self.mean - half, self.mean + half

    def cdf(self, y: Any) -> Any:
        """Return the probability that a new observation is at most `y`."""
        from scipy.special import stdtr

        dof, scale = self._shape()
        return stdtr(dof, np.subtract(y, self.mean) / scale)

    def logpdf(self, y: Any) -> Any:
        """Return the log density of `y`."""
        from scipy.special import betaln

        dof, scale = self._shape()
        u = np.subtract(y, self.mean) / scale
        return -betaln(0.5, dof / 2) - np.log(scale * np.sqrt(dof)) - (dof + 1) / 2 * np.log1p(u * u / dof)

    def crps(self, y: Any) -> Any:
        """Return the continuous ranked probability score of `y`, in its units. Lower is better."""
        from scipy.special import betaln

        dof, scale = self._shape()
        u = np.subtract(y, self.mean) / scale
        density = scale * np.exp(self.logpdf(y))
        spread = 2 * np.sqrt(dof) / (dof - 1) * np.exp(betaln(0.5, dof - 0.5) - 2 * betaln(0.5, dof / 2))
        return scale * (u * (2 * self.cdf(y) - 1) + 2 * density * (dof + u * u) / (dof - 1) - spread)

    def __repr__(self) -> str:
        shown = ("mean", "std", "latent_std", "z", "alarm")
        parts = {name: np.asarray(getattr(self, name)) for name in shown if getattr(self, name) is not None}
        texts = (f"{name}={np.array2string(value, precision=4, threshold=6)}" for name, value in parts.items())
        return f"Prediction({', '.join(texts)})"


def as_prediction(results: Any) -> Prediction:
    """Return what learning gave as seven rows: mean, std, latent std, degrees of freedom, z, alarm and shift."""
    return Prediction(*results[:5], *(results[5:] > 0))
