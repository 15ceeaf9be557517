"""What a chart needs of one series, gathered in bounded memory."""

import base64
import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.report.records import ALARM, EVENT, NORMAL_REACH, SHIFT

MOST_POINTS = 1_000_000  # of one page, which then opens in about a second
_FEWEST_POINTS = 1000  # of a series, which is a point for each pixel
_LARGEST_SINGLE = 1e38


def groups(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each label with its positions, in order."""
    order = labels.argsort(kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    return zip(found.tolist(), np.split(order, starts[1:]), strict=False)


class Trace:
    """Takes a series' `count` rows, and keeps its share of the page's points. All series together have `total` rows."""

    def __init__(self, count: int, total: int) -> None:
        self.stride = math.ceil(count / max(MOST_POINTS * count // total, _FEWEST_POINTS)) or 1
        self._points: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> None:
        """Keep, of each `stride` rows, the alarm or else the largest residual, so that thinning hides no event."""
        size = np.nan_to_num(np.abs(rows["y"] - rows["mean"]) / rows["std"], nan=0.0, posinf=_LARGEST_SINGLE)
        rank = (rows["flags"] & (ALARM | SHIFT | EVENT)) + size / (1 + size)
        rank = np.pad(rank, (0, -len(rows) % self.stride), constant_values=-1).reshape(-1, self.stride)
        self._points.append(rows[rank.argmax(axis=1) + np.arange(0, len(rows), self.stride)])

    def packed(self, tick: float) -> dict[str, Any] | None:
        """The page's arrays, with times divided by `tick`. Readings are exact."""
        if not self._points:
            return None
        points = np.concatenate(self._points)
        self._points.clear()
        points = points[points["time"].argsort(kind="stable")]
        # Single precision is enough for a prediction once the common level is taken out.
        known = points["mean"][np.isfinite(points["mean"])]
        level, fields = float(np.median(known)) if len(known) else 0.0, points.dtype.names or ()
        arrays = {
            "time": points["time"] / tick,
            "mean": _single(points["mean"] - level),
            "std": _single(points["std"]),
            **{name: points[name] for name in ("y", "flags", "offset")},
            **{n: points[n] if n in fields else np.full(len(points), NORMAL_REACH, "<f4") for n in ("below", "above")},
        }
        arrays |= {"badInputs": points["bad_inputs"]} if "bad_inputs" in fields else {}
        return {"stride": self.stride, "level": level, "arrays": {name: _packed(a) for name, a in arrays.items()}}


def _single(values: Array) -> np.ndarray:
    return values.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype("<f4")


def _packed(values: np.ndarray) -> dict[str, Any]:
    """Deflated, with the values' first bytes together, then their second bytes, which compresses far better."""
    planes = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1).T
    return {"size": values.itemsize, "text": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}
