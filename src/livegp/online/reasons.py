"""Why a streaming model predicts what it does: which inputs matter, their slopes, and their parts in a prediction.

An engine has several columns for an input that is text or acts through a delay. Those always move together here.
"""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import MOMENTS, Gradient, Prediction
from livegp.core.scaling import center_and_spread
from livegp.online.features.columns import Inputs
from livegp.online.locking import Locked

TYPICAL_ROWS = 1024  # between which an input is swapped: shares are then good to about 0.03
_NUDGE = 1e-4  # spreads, for central differences


class Split(NamedTuple):
    """A prediction's mean as `base`, its value at that time with all inputs typical, plus one part per input."""

    base: Array
    parts: dict[Any, Array]


class Explaining(Locked):
    """The explaining part of `StreamingModel`. It reads the model, and changes nothing."""

    random_state: int
    _inputs: Inputs | None

    @abstractmethod
    def _query(self, X: Any, t: Any) -> tuple[Self, Array, Array]: ...

    @abstractmethod
    def _observed(self, latent: Prediction) -> Prediction: ...

    @abstractmethod
    def _predict(self, X: Array, t: Array) -> Array: ...

    @abstractmethod
    def _typical(self) -> tuple[Array, float, float]:
        """Return up to `TYPICAL_ROWS` of the engine's columns as learned, the readings' variance, and the time."""

    def _owners(self) -> list[Any]:
        """Return the name of the input behind each of the engine's columns; None for one that has none."""
        assert self._inputs is not None
        return list(self._inputs.keys)

    def _columns(self, X: Array, t: Array) -> Array:
        """Return the engine's columns for rows that are each predicted alone."""
        return X

    def _function(self, columns: Array, t: Array) -> Array:
        """Return `RESULT` records of the engine's own prediction, with no correction by the latest readings."""
        return self._predict(columns, t)

    def _masks(self) -> dict[Any, Array]:
        owners = self._owners() if self._inputs else []
        return {key: np.array([owner == key for owner in owners]) for key in dict.fromkeys(owners) if key is not None}

    def _explained(self, X: Any, t: Any) -> tuple[Array, Array, Array]:
        """Return the columns and times of the rows to explain, and typical rows."""
        if not self._masks() or not len(typical := self._typical()[0]):
            raise ValueError("This model has learned no readings with inputs yet, so there is nothing to explain.")
        _, table, times = self._query(X, t)
        return self._columns(table, times), times, typical

    def _shaped(self, columns: Array, t: Array) -> Prediction:
        return self._observed(Prediction.of(self._function(np.ascontiguousarray(columns), t), MOMENTS))

    def relevance(self) -> dict[Any, float]:
        """Return, by input and largest first, the share of the target's variance that the input explains.

        It is the total effect, with delays and interactions, over recent rows. The shares add up to at most 1.
        """
        if not (masks := self._masks()):
            return {}
        typical, variance, now = self._typical()
        if not len(typical):
            return dict.fromkeys(masks, 0.0)
        rows = np.tile(typical, (TYPICAL_ROWS // len(typical), 1))
        others, t = np.random.default_rng(self.random_state).permutation(rows), np.full(len(rows), now)
        means = self._function(rows, t)["mean"]
        effects = {
            key: float(np.mean((self._function(np.where(mask, others, rows), t)["mean"] - means) ** 2)) / 2
            for key, mask in masks.items()
        }
        whole = max(sum(effects.values()), variance, 1e-300)
        return {key: effects[key] / whole for key in sorted(effects, key=lambda key: -effects[key])}

    def predict_gradient(self, X: Any, t: Any = None) -> Gradient:
        """Return the slopes of `mean` and `std` in each input, as ``(rows, inputs)``; 0 for text.

        For an input that acts through a delay, it is the slope once the change has worked through: the process gain.
        """
        columns, times, typical = self._explained(X, t)
        assert self._inputs is not None
        spreads, slopes = center_and_spread(typical)[1], np.zeros((2, len(times), len(masks := self._masks())))
        for j, mask in enumerate(masks.values()):
            if j not in self._inputs.texts:
                up, down = (self._shaped(columns + sign * _NUDGE * spreads[j] * mask, times) for sign in (1, -1))
                slopes[:, :, j] = np.array([up.mean - down.mean, up.std - down.std]) / (2 * _NUDGE * spreads[j])
        return Gradient(*slopes)

    def explain(self, X: Any, t: Any = None) -> Split:
        """Split each row's predicted mean by input. A part is what the input adds by differing from its recent mean.

        Inputs are switched from typical to actual one at a time, in their order and in its reverse, and the two
        changes averaged. That is the Shapley value wherever inputs interact only in pairs.
        """
        columns, times, typical = self._explained(X, t)
        masks, center = self._masks(), center_and_spread(typical)[0]
        parts = {key: np.zeros(len(times)) for key in masks}
        for order in list(masks), list(masks)[::-1]:
            actual = ~np.any(list(masks.values()), axis=0)
            before = self._shaped(np.where(actual, columns, center), times).mean
            for key in order:
                actual |= masks[key]
                after = self._shaped(np.where(actual, columns, center), times).mean
                parts[key] += (after - before) / 2
                before = after
        mean = self._observed(Prediction.of(self._predict(self._query(X, t)[1], times), MOMENTS)).mean
        return Split(mean - sum(parts.values()), parts)
