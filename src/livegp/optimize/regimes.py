"""Predictions that keep to every measurement, also those too poor for the search's own model."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.exact import Data
from livegp.optimize.space import Space
from livegp.optimize.surrogates import Selection, Surrogate, failure_priors, objective_priors, updated

_TAIL = 0.16  # a regime less likely than this lies outside the central 68%
_LABEL_NOISE = 1e-4  # the gate passes through its labels, yet one point may have had both


class Regimes:
    """A mixture of experts: the `lower` surrogate, and a model of the `results` that it caps or takes for penalties.

    The search needs to know only that such a result is poor. But no rule can tell a penalty from a true plateau,
    so predictions have to report it.
    """

    def __init__(self, space: Space, lower: Surrogate, results: Data, penalised: Any = False) -> None:
        self.lower, self.upper = lower, None
        if (above := penalised | lower.warp.caps(results.y)).any():
            poor = results.take(above)
            self.upper = Regimes(space, _fitted(objective_priors(space)[:1], poor), poor)
            # Thinning keeps the lowest values, so the rare label is the negative one.
            self.gate = _fitted(failure_priors(space), Data(results.X, -1.0 * above, np.full(len(above), _LABEL_NOISE)))

    def predict(self, U: Array) -> Array:
        """Return `Surrogate.predict` for the mixture. Where either regime is plausible, the band spans both."""
        lower = np.array(self.lower.predict(U))
        if self.upper is None:
            return lower
        upper, chance = self.upper.predict(U), self._chance(U)
        likelier = np.where(chance > 0.5, upper, lower)
        likelier[1:] += np.abs(upper[0] - lower[0]) / 2 * (np.abs(chance - 0.5) < 0.5 - _TAIL)
        return likelier

    def likelier(self, u: Array) -> Surrogate:
        """Return the expert that holds at a point."""
        return self.upper.likelier(u) if self.upper and self._chance(u[None])[0] > 0.5 else self.lower

    def _chance(self, U: Array) -> Array:
        return -self.gate.warp.backward(self.gate.posterior.mean(U))


def _fitted(priors: Any, results: Data) -> Surrogate:
    return Surrogate(updated(Selection(priors), results, warped=False), results)
