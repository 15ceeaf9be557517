"""What the charts need of one sensor's history, gathered in bounded memory."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.report.records import ALARM, SHIFT

_WINDOWS, _LEAST_WINDOW_ROWS = 200, 50
_CALIBRATION_ROWS, _LEVELS = 100_000, 100
_LARGEST_SINGLE = 1e38


class Digest:
    """Takes a sensor's `count` rows in order, and keeps at most about `most_points` of them for drawing."""

    def __init__(self, count: int, most_points: int) -> None:
        self._count, self._seen = count, 0
        self._stride = math.ceil(count / most_points)
        self._window_rows = max(_LEAST_WINDOW_ROWS, math.ceil(count / _WINDOWS))
        self._points: list[np.ndarray] = []
        self._windows = np.zeros((4, count // self._window_rows + 1))  # readings; sums of time, variance, error²
        self._levels = np.zeros(_LEVELS)
        self._alarms = self._shifts = 0

    def add(self, rows: np.ndarray) -> None:
        """Take the next records."""
        index = np.arange(self._seen, self._seen + len(rows))
        self._seen += len(rows)
        self._points.append(self._most_surprising(rows))
        self._alarms += int(np.count_nonzero(rows["flags"] & ALARM))
        self._shifts += int(np.count_nonzero(rows["flags"] & SHIFT))
        labelled = ~np.isnan(rows["y"])
        read, windows = rows[labelled], index[labelled] // self._window_rows
        terms = None, read["time"], read["std"] ** 2, (read["y"] - read["mean"]) ** 2
        self._windows += [np.bincount(windows, term, self._windows.shape[1]) for term in terms]
        some = read[:: math.ceil(self._count / _CALIBRATION_ROWS)]
        below = Prediction(some["mean"], some["std"], None, some["dof"].astype(float)).cdf(some["y"])
        self._levels += np.histogram(np.abs(2 * below - 1), _LEVELS, (0, 1))[0]

    def _most_surprising(self, rows: np.ndarray) -> np.ndarray:
        """Of each `stride` rows, the alarm or else the largest residual, so that thinning hides no event."""
        surprise = np.nan_to_num(np.abs(rows["y"] - rows["mean"]) / rows["std"], nan=0.0)
        rank = np.pad(rows["flags"] + surprise / (1 + surprise), (0, -len(rows) % self._stride), constant_values=-1)
        return rows[rank.reshape(-1, self._stride).argmax(axis=1) + np.arange(0, len(rows), self._stride)]

    def charts(self, time_unit: float) -> dict[str, Any]:
        """The page's data, with times divided by `time_unit`."""
        points = np.concatenate(self._points)
        self._points.clear()
        points = points[points["time"].argsort(kind="stable")]
        # Single precision is enough once the common level is taken out.
        level = float(np.median(points["mean"]))
        readings, times, variances, errors = self._windows[:, (self._windows[0] >= 5) & (self._windows[3] > 0)]
        order = (times / readings).argsort()
        return {
            "rows": self._count,
            "alarms": self._alarms,
            "shifts": self._shifts,
            "stride": self._stride,
            "level": level,
            "arrays": {
                "time": _packed(points["time"] / time_unit),
                "y": _packed(_single(points["y"] - level)),
                "mean": _packed(_single(points["mean"] - level)),
                "std": _packed(_single(points["std"])),
                "reach": _packed(points["reach"]),
                "flags": _packed(points["flags"]),
            },
            "spread": {
                "time": (times / readings / time_unit)[order].tolist(),
                "values": np.sqrt(variances / errors)[order].tolist(),
            },
            "calibration": (self._levels.cumsum() / self._levels.sum()).tolist() if self._levels.any() else [],
        }


def _single(values: Array) -> np.ndarray:
    return values.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype("<f4")


def _packed(values: np.ndarray) -> dict[str, Any]:
    """Deflated, with the values' first bytes together, then their second bytes, which compresses far better."""
    planes = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1).T
    return {"size": values.itemsize, "text": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}
