"""What the models learn from: finished trials as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.inference.exact import Data
from livegp.optimize.rounding import meets
from livegp.optimize.space import Space
from livegp.optimize.trials import Trial

OBJECTIVE, FAILURE = "objective", "failure"
FEWEST_RESULTS = 3  # for a model
# The less there is to go by, the further out a penalty must lie. Each row: the share of the worst value that counts
# as alike, how many values must be, and the factor by which the worst exceeds the others.
_PENALTIES = ((0.999, 2, 1e3), (0.01, 1, 1e6))


class Observations(NamedTuple):
    """Finished trials as arrays, for minimising.

    Attributes
    ----------
    results
        What is known of each modelled quantity.
    losses
        The objective of each trial, NaN if it failed or is a penalty.
    eligible
        The trials that could be the answer: they met the bounds and all constraints.
    measured
        The objective of each trial as told, penalties included.
    """

    U: Array
    results: dict[str, Data]
    losses: Array
    eligible: Any
    measured: Data

    @classmethod
    def of(cls, space: Space, trials: Sequence[Trial], U: Array, sign: float) -> "Observations":
        """Gather trials at the coordinates `U`. `sign` is -1 to maximise."""
        losses, unknown = sign * np.array([trial.value for trial in trials]), np.full(len(U), np.nan)
        allowed, penalised = (exclusions(space, trials, U) == "") & ~np.isnan(losses), _penalties(losses)
        known = np.array([trial.noise_std for trial in trials], float) ** 2
        told = Data(U, losses.copy(), known)
        if (allowed & ~penalised).any() or not allowed.any():  # results that alone meet the constraints are real
            losses[penalised] = np.nan
        failed = np.isnan(losses)
        results = {OBJECTIVE: Data(U, losses, known).take(~failed)}
        eligible = allowed & ~failed
        for name in sorted({name for trial in trials for name in trial.constraints}):
            excess = np.array([trial.constraints.get(name, np.nan) for trial in trials])
            penalised = _penalties(excess)
            measured = np.isfinite(excess) & ~penalised
            if measured.any():
                results[f"constraint {name}"] = Data(U, excess, unknown).take(measured)
            failed |= penalised | [not trial.constraints.get(name, 0.0) < np.inf for trial in trials]
        if failed.any():
            results[FAILURE] = Data(U, failed.astype(float), unknown)
        return cls(U, results, losses, eligible, told)


def exclusions(space: Space, trials: Sequence[Trial], U: Array) -> Any:
    """Return, for each trial at the coordinates `U`, why it cannot be the answer whatever its result, or ""."""
    reasons, outside = np.full(len(U), "", object), np.abs(U - 0.5) > 0.5 + 1e-9
    for row, trial in enumerate(trials):
        for name, excess in trial.constraints.items():
            if not excess <= 0:
                reasons[row] = f"outside the limit {name!r}"
    for row, j in np.argwhere(outside):
        reasons[row] = f"outside the bounds of {list(space.dimensions)[j]!r}"
    for constraint in space.constraints:
        rows = np.flatnonzero(reasons == "")
        met = meets(space, constraint, [trials[row].params for row in rows.tolist()], U[rows])
        reasons[rows[~met]] = f"against the constraint {constraint!r}"
    return reasons


def _penalties(y: Array) -> Any:
    """Return a mask of the values that only say "not here", such as 1e10: the worst, alike, and far above the rest."""
    worst = y.max(initial=0, where=np.isfinite(y))
    for alike, many, factor in _PENALTIES:
        high, rest = y >= alike * worst, np.abs(y[y < alike * worst])
        if high.sum() >= many and len(rest) >= FEWEST_RESULTS and 0 < rest.max() < worst / factor:
            return high | _penalties(np.where(high, np.nan, y))
    return np.zeros(len(y), bool)
