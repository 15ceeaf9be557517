"""Slow records of a streaming model, kept from Python: its hyperparameters' paths and its time per row."""

from collections import deque
from dataclasses import dataclass, field
from math import nan
from typing import ClassVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat

_SNAPSHOTS = 16  # refits remembered, of which the later half is judged
_HISTORY = 128  # entries: as many as a plot can show apart
_BLOCK_ROWS = 256  # timed together at first: about a millisecond, well above the timer's noise
_BLOCKS = 64  # at this many, neighbours merge
_FEWEST_BLOCKS = 4  # per quarter, so that one of them is likely to have run undisturbed
FEWEST_CALLS, FEWEST_TIMED = 4 * _FEWEST_BLOCKS, 4 * _FEWEST_BLOCKS * _BLOCK_ROWS


@dataclass
class Paths:
    """The latest values of the learned hyperparameters, as logarithms, with their names and bounds.

    Beside them is a thinned history of their values and doubt since the first row.
    """

    QUANTILES: ClassVar = (0.05, 0.5, 0.95)

    names: tuple[str, ...] = ()
    values: deque[Array] = field(default_factory=lambda: deque(maxlen=_SNAPSHOTS))
    low: Array = field(default_factory=lambda: np.empty(0))
    high: Array = field(default_factory=lambda: np.empty(0))
    traced: tuple[str, ...] = ()
    history: Array = field(default_factory=lambda: np.empty((0, 0)))  # rows learned, then the quantiles of `traced`

    def record(self, names: list[str], theta: Array, flat: Flat) -> None:
        """Note `theta`, with one name per element. Call it at row counts, so that runs repeat exactly."""
        learned = tuple(name for name, free in zip(names, flat.free, strict=True) if free)
        if learned != self.names:
            self.values.clear()
        self.names, self.low, self.high = learned, flat.low[flat.free], flat.high[flat.free]
        self.values.append(theta[flat.free])

    def trace(self, rows: int, names: list[str], values: Array) -> None:
        """Add to the history the `QUANTILES` of each hyperparameter as rows, or one row if there is no doubt."""
        entry = np.append(rows, values)[None]
        past = self.history if tuple(names) == self.traced else entry[:0]
        if len(past) >= _HISTORY:  # drop the entry whose neighbours are closest
            past = np.delete(past, 1 + np.argmin(past[2:, 0] - past[:-2, 0]), axis=0)
        self.traced, self.history = tuple(names), np.vstack([past, entry])

    def by_name(self) -> dict[str, Array]:
        """Return each history as rows of: rows learned, low, median, high."""
        if not self.traced:
            return {}
        values = self.history[:, 1:].reshape(len(self.history), -1, len(self.traced))
        values = np.broadcast_to(values, (len(values), len(self.QUANTILES), len(self.traced)))
        return {name: np.column_stack([self.history[:, 0], values[..., j]]) for j, name in enumerate(self.traced)}


class _Timings:
    """Seconds per row of calls that are alike in size, in blocks."""

    def __init__(self) -> None:
        self.blocks: list[float] = []
        self._block_rows, self._rows, self._seconds = _BLOCK_ROWS, 0, 0.0

    def add(self, rows: int, seconds: float) -> None:
        self._rows += rows
        self._seconds += seconds
        if self._rows >= self._block_rows:
            self.blocks.append(self._seconds / self._rows)
            self._rows, self._seconds = 0, 0.0
            if len(self.blocks) == _BLOCKS:
                self.blocks = list(map(min, self.blocks[::2], self.blocks[1::2]))
                self._block_rows = 2 * max(self._block_rows, rows)


class Pace:
    """Seconds per row over the life of this process. It is never saved and never affects a result.

    Calls of different sizes differ in cost per row, so each doubling of the size is timed apart.
    """

    def __init__(self) -> None:
        self._timings: dict[int, _Timings] = {}  # the latest used is the last
        self._rows: list[float] = []

    def add_row(self, seconds: float) -> None:
        """Note a call that learned one row, at a third of the cost of `add`."""
        self._rows.append(seconds)
        if len(self._rows) == _BLOCK_ROWS:
            self._of_size(1).add(_BLOCK_ROWS, sum(self._rows))
            self._rows.clear()

    def _of_size(self, rows: int) -> _Timings:
        size = rows.bit_length()
        timings = self._timings[size] = self._timings.pop(size) if size in self._timings else _Timings()
        return timings

    def add(self, rows: int, seconds: float) -> None:
        """Note a call that learned `rows` rows."""
        self._of_size(rows).add(rows, seconds)

    def growth(self) -> float:
        """Return the time per row in the last quarter of the calls over that in the second, or NaN if they are few.

        The first quarter holds start-up. The quickest block stands for each, since other programs only add time.
        """
        for timings in reversed(self._timings.values()):
            if (quarter := len(timings.blocks) // 4) >= _FEWEST_BLOCKS:
                return min(timings.blocks[-quarter:]) / min(timings.blocks[quarter : 2 * quarter])
        return nan
