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
    told
        For each objective, the result of every trial as it was told: NaN if it failed.
    losses
        Those results as ``(trials, objectives)``, with NaN for penalties too.
    allowed
        The trials that gave all results, and met the bounds and all constraints.
    eligible
        Those among them that have no penalty.
    """

    U: Array
    results: dict[str, Data]
    told: list[Data]
    losses: Array
    allowed: Any
    eligible: Any

    @property
    def objectives(self) -> list[str]:
        """The objectives' names in `results`."""
        return list(self.results)[: len(self.told)]

    @property
    def measured(self) -> Array:
        """`losses` with its penalties."""
        return np.column_stack([told.y for told in self.told])

    def lowest(self, objective: int = 0) -> int:
        """Return the eligible trial with the least loss."""
        return int(np.where(self.eligible, self.losses[:, objective], np.inf).argmin())

    @classmethod
    def of(cls, space: Space, trials: Sequence[Trial], U: Array, signs: Array, penalties: bool) -> "Observations":
        """Gather trials at the coordinates `U`. `signs` are -1 to maximise. Without `penalties`, no result is one."""
        losses = signs * np.array([trial.value for trial in trials]).reshape(-1, len(signs))
        stds = [trial.noise_std for trial in trials]
        known = np.array([std if isinstance(std, tuple) else (std,) * len(signs) for std in stds], float) ** 2
        told = [
            Data(U, y.copy(), noise.copy()) for y, noise in zip(losses.T, known.reshape(losses.shape).T, strict=True)
        ]
        allowed = (exclusions(space, trials, U) == "") & ~np.isnan(losses).any(axis=1)
        # One objective of several is often zero but for rounding, so only a repeated value can be its penalty.
        rules = _PENALTIES[: 1 if len(signs) > 1 else None] if penalties else ()
        penalised = np.column_stack([_penalties(y, rules) for y in losses.T])
        # Results that alone meet the constraints are real.
        if (allowed & ~penalised.any(axis=1)).any() or not allowed.any():
            losses[penalised] = np.nan
        names = [OBJECTIVE, *(f"{OBJECTIVE} {j}" for j in range(1, len(signs)))]
        results = {name: data.take(~np.isnan(y)) for name, data, y in zip(names, told, losses.T, strict=True)}
        failed, unknown = np.isnan(losses).any(axis=1), np.full(len(U), np.nan)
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
        return cls(U, results, told, losses, allowed, eligible)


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


def _penalties(y: Array, rules: Any = _PENALTIES) -> Any:
    """Return a mask of the values that only say "not here", such as 1e10: the worst, alike, and far above the rest."""
    worst = y.max(initial=0, where=np.isfinite(y))
    for alike, many, factor in rules:
        high, rest = y >= alike * worst, np.abs(y[y < alike * worst])
        if high.sum() >= many and len(rest) >= FEWEST_RESULTS and 0 < rest.max() < worst / factor:
            return high | _penalties(np.where(high, np.nan, y), rules)
    return np.zeros(len(y), bool)
