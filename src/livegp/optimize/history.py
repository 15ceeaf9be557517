"""What the models learn from: finished trials as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from livegp.arrays import Array
from livegp.inference.exact import Data
from livegp.optimize.space import Space
from livegp.optimize.trials import Trial

OBJECTIVE, FAILURE = "objective", "failure"
FEWEST_RESULTS = 3  # for a model


class History(NamedTuple):
    """Finished trials as arrays, for minimising.

    Attributes
    ----------
    results
        What is known of each modelled quantity.
    losses
        The objective of each trial, NaN if it failed.
    eligible
        The trials that could be the answer: they met the bounds and all constraints.
    """

    U: Array
    results: dict[str, Data]
    losses: Array
    eligible: Any

    @classmethod
    def of(cls, space: Space, trials: Sequence[Trial], U: Array, sign: float) -> "History":
        """Gather trials at the coordinates `U`. `sign` is -1 to maximise."""
        losses, unknown = sign * np.array([trial.value for trial in trials]), np.full(len(U), np.nan)
        known = np.array([trial.noise_std for trial in trials], float) ** 2
        failed = np.isnan(losses)
        results = {OBJECTIVE: Data(U, losses, known).take(~failed)}
        eligible = np.array([trial.feasible for trial in trials], bool) & (np.abs(U - 0.5) <= 0.5 + 1e-9).all(axis=1)
        for name in sorted({name for trial in trials for name in trial.constraints}):
            excess = np.array([trial.constraints.get(name, np.nan) for trial in trials])
            measured = np.isfinite(excess)
            if measured.any():
                results[f"constraint {name}"] = Data(U, excess, unknown).take(measured)
            failed |= [not trial.constraints.get(name, 0.0) < np.inf for trial in trials]
        if failed.any():
            results[FAILURE] = Data(U, failed.astype(float), unknown)
        return cls(U, results, losses, eligible & space.allows(U))
