"""A fitted approximation, and the errors by which it is judged and calibrated."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.calibration import matched
from livegp.inference.exact import Prior
from livegp.inference.local import LocalPosterior


class Solution(NamedTuple):
    """A fitted approximation. `errors` holds the judged rows' leave-one-out errors, then their variances."""

    method: str
    prior: Prior
    posterior: Any
    loss: float
    converged: bool
    errors: tuple[Array, Array]

    @property
    def rmse(self) -> float:
        """The error on the judged rows."""
        return rmse(self.errors)

    def calibrated(self, learned_noise: bool) -> tuple[Any, float]:
        """Return the posterior with bands that match the errors, and the degrees of freedom of their shape."""
        scale, dof = matched(*self.errors, 0.25 if learned_noise else 1.0)
        local = isinstance(self.posterior, LocalPosterior)
        return self.posterior.using(scale=scale) if local else replace(self.posterior, scale=scale), dof


def rmse(errors: tuple[Array, Array]) -> float:
    """Return the root mean square of leave-one-out errors that come with their variances."""
    return float(np.sqrt(np.mean(errors[0] ** 2)))
