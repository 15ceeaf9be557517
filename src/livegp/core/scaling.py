"""Where the data lie and how far they spread: the source of every default, so that units never matter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array


def center_and_spread(values: Array) -> tuple[Any, Any]:
    """Return the mean and standard deviation of each column, ignoring NaN.

    A column that does not vary gets its own magnitude as spread (1 if it is zero or empty), never zero.
    """
    offsets = np.array(values.T, float, order="C")  # NumPy reduces rows many times faster than columns
    missing = np.isnan(offsets)
    count = np.maximum(len(values) - missing.sum(axis=-1, keepdims=True), 1) if missing.any() else max(len(values), 1)
    # Offsets from one of the column's own values keep a constant column exactly constant.
    origin = np.fmax.reduce(offsets, axis=-1, initial=np.nan, keepdims=True)
    origin[origin != origin] = 0.0
    offsets -= origin
    offsets[missing] = 0.0
    mean = offsets.sum(axis=-1, keepdims=True) / count
    offsets -= mean
    offsets[missing] = 0.0
    center, spread = origin + mean, np.sqrt(np.vecdot(offsets, offsets)[..., None] / count)
    return center.T[0], np.where(spread > 0, spread, np.abs(center) + (center == 0)).T[0]


def standardized(values: Array) -> Array:
    """Return each column less its mean, over its spread."""
    center, spread = center_and_spread(values)
    return (values - center) / spread


@dataclass(frozen=True, eq=False)
class Scaling:
    """What a kernel needs to know of the input columns to choose its defaults.

    Attributes
    ----------
    center, spread
        One per column.
    names
        The columns' names, if they have any.
    default_columns
        The columns of a kernel that names none; None for all.
    levels
        By position, the labels of each text or categorical column. The inputs hold a label's index.
    doubt
        The width of the default prior on a stationary kernel's log length scales. That on a log variance is 1 more.
    """

    center: Array
    spread: Array
    names: tuple[Any, ...] | None = None
    default_columns: tuple[int, ...] | None = None
    levels: dict[int, tuple[Any, ...]] | None = None
    doubt: float = 1.5

    @classmethod
    def of(cls, X: Array, names: tuple[Any, ...] | None = None) -> "Scaling":
        """Measure the columns of `X`."""
        center, spread = center_and_spread(X)
        return cls(center, spread, names)

    def positions(self, columns: tuple[Any, ...] | None) -> tuple[int, ...]:
        """Turn a kernel's column names or positions into positions."""
        count = len(self.center)
        if columns is None:
            return self.default_columns or tuple(range(count))
        names = self.names or ()
        for column in columns:
            if not (column in names if isinstance(column, str) else 0 <= column < count):
                known = f"the names are {list(names)}" if names else f"use positions from 0 to {count - 1}"
                raise ValueError(f"The kernel asks for column {column!r}, which the inputs lack: {known}.")
        return tuple(names.index(column) if isinstance(column, str) else int(column) for column in columns)
