"""Slow records of a streaming model, kept from Python: its hyperparameters' paths and its time per row."""

from collections import deque
from dataclasses import dataclass, field
from math import nan

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat

_SNAPSHOTS = 16  # refits remembered, of which the later half is judged
_BLOCK_ROWS = 256  # timed together at first: about a millisecond, well above the timer's noise
_BLOCKS = 64  # at this many, neighbours merge
_FEWEST_BLOCKS = 4  # per quarter, so that one of them is likely to have run undisturbed


@dataclass
class Paths:
    """The latest values of the learned hyperparameters, as logarithms, with their names and bounds."""

    names: tuple[str, ...] = ()
    values: deque[Array] = field(default_factory=lambda: deque(maxlen=_SNAPSHOTS))
    low: Array = field(default_factory=lambda: np.empty(0))
    high: Array = field(default_factory=lambda: np.empty(0))

    def record(self, names: list[str], theta: Array, flat: Flat) -> None:
        """Note `theta`, with one name per element. Call it at row counts, so that runs repeat exactly."""
        learned = tuple(name for name, free in zip(names, flat.free, strict=True) if free)
        if learned != self.names:
            self.values.clear()
        self.names, self.low, self.high = learned, flat.low[flat.free], flat.high[flat.free]
        self.values.append(theta[flat.free])


class Pace:
    """Seconds per row over the life of this process. It is never saved and never affects a result."""

    def __init__(self) -> None:
        self._size = 0
        self._restart()

    def _restart(self) -> None:
        self._blocks: list[float] = []
        self._block_rows, self._rows, self._seconds = _BLOCK_ROWS, 0, 0.0

    def add(self, rows: int, seconds: float) -> None:
        """Note a call that learned `rows` rows."""
        if not rows <= 2 * self._size <= 4 * rows:  # calls of different sizes differ in cost per row
            self._size = rows
            self._restart()
        self._rows += rows
        self._seconds += seconds
        if self._rows >= self._block_rows:
            self._blocks.append(self._seconds / self._rows)
            self._block_rows, self._rows, self._seconds = max(self._block_rows, rows), 0, 0.0
            if len(self._blocks) == _BLOCKS:
                self._blocks = list(map(min, self._blocks[::2], self._blocks[1::2]))
                self._block_rows *= 2

    def growth(self) -> float:
        """Return the time per row in the last quarter of the rows over that in the second, or NaN if they are few.

        The first quarter holds start-up. The quickest block stands for each, since other programs only add time.
        """
        quarter = len(self._blocks) // 4
        return (
            min(self._blocks[-quarter:]) / min(self._blocks[quarter : 2 * quarter])
            if quarter >= _FEWEST_BLOCKS
            else nan
        )
