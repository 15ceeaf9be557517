"""Whether a sensor's predictions can be trusted: its scores beside two baselines, its calibration, and a verdict."""

import math
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.distribution import StudentT
from livegp.core.health import Health
from livegp.online.signs import FEWEST_ROWS
from livegp.report.baseline import is_reading

_MOST_READINGS = 100_000  # which tell a coverage within 0.002
_WINDOWS, _LEVELS = 200, 100  # points of the charts of spread and of calibration
_SKEW = 0.05  # by which a band's two sides may differ and count as equal
_SAME_ERROR = 0.05  # a smaller difference from a baseline is not worth a verdict
_BASELINES = "repeating the last reading", "the average of the readings"
_NOT_OF_TRUST = "time_per_step", "hyperparameters"  # these signs say nothing of the predictions


class Sample:
    """Evenly spaced ones of a sensor's `count` scored readings: one of each `stride` at most."""

    def __init__(self, count: int, stride: int) -> None:
        self._stride, self._seen = max(stride, math.ceil(count / _MOST_READINGS)), 0
        self._rows: list[np.ndarray] = []
        self._last: list[Array] = []

    def add(self, rows: np.ndarray, last: Array) -> None:
        """Take the next rows, with the last reading before each."""
        scored = np.flatnonzero(is_reading(rows) & ~np.isnan(rows["mean"] + last))
        some, self._seen = scored[-self._seen % self._stride :: self._stride], self._seen + len(scored)
        self._rows.append(rows[some])
        self._last.append(last[some])

    def findings(self, rmse: Array, average: float, tick: float) -> dict[str, Any] | None:
        """The page's data. Each baseline gets the normal band that fits its errors in hindsight."""
        rows, last = np.concatenate(self._rows), np.concatenate(self._last)
        if not len(rows):
            return None
        y, dof = rows["y"], rows["dof"].astype(float)
        forecasts = [(rows["mean"], rows["std"], dof), (last, rmse[1], np.inf), (average, rmse[2], np.inf)]
        crps = [float(np.mean(StudentT(*parts).crps(y))) if np.any(parts[1]) else 0.0 for parts in forecasts]
        rows = rows[rows["time"].argsort(kind="stable")]
        windows = np.array_split(rows, min(_WINDOWS, len(rows) // FEWEST_ROWS or 1))
        return {
            "rmse": rmse.tolist(),
            "crps": crps,
            "calibration": _calibration(rows),
            "spread": [(float(part["time"].mean() / tick), _spread(part)) for part in windows],
        }


def _calibration(rows: np.ndarray) -> list[float]:
    """The share of readings within each central interval. Only a symmetric band's record tells all its intervals."""
    rows = rows[np.isclose(rows["below"], rows["above"], rtol=_SKEW)]
    if len(rows) < FEWEST_ROWS:
        return []
    below = StudentT(rows["mean"], rows["std"], rows["dof"].astype(float)).cdf(rows["y"])
    return (np.histogram(np.abs(2 * below - 1), _LEVELS, (0, 1))[0].cumsum() / len(rows)).tolist()


def _spread(rows: np.ndarray) -> float:
    return float(np.sqrt(np.sum(rows["std"] ** 2) / np.sum((rows["y"] - rows["mean"]) ** 2)))


def verdict(state: str, scored: int, rmse: Array, coverage: float, health: Health) -> tuple[str, str]:
    """Return ``"yes"``, ``"care"``, ``"no"`` or ``"early"``, and why."""
    if state in ("silent", "stuck"):
        return "no", f"The sensor is {state}, so nothing checks the predictions now."
    if scored < FEWEST_ROWS:
        return "early", f"A verdict needs {FEWEST_ROWS} scored readings, and there are {scored}."
    best = int(rmse[1:].argmin())
    gain = 1 - rmse[0] / rmse[1 + best] if rmse[1 + best] else -math.inf if rmse[0] else 0.0
    size = "about that" if abs(gain) < _SAME_ERROR else f"{gain:.0%} below that" if gain > 0 else "above that"
    facts = f"The error is {size} of {_BASELINES[best]}, and the 95% band holds {coverage:.1%}."
    if state == "unreliable":
        return "no", facts
    doubts = [
        sign.advice.partition(". ")[0].rstrip(".") for sign in health if not (sign.ok or sign.name in _NOT_OF_TRUST)
    ]
    doubts += ["An input is bad"] * (state == "inputs")
    return "care" if doubts or gain <= -_SAME_ERROR else "yes", facts + (f" Lately: {doubts[0]}." if doubts else "")
