"""The rows that a model remembers: the latest in a ring, and a bounded archive of older ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.online.buffer import HELD, INPUTS, JUMPS, NUMBER, TIME, Y, learned

RING = 2048
_BY_PLACE, _AWAY, _BY_AGE = 384, 768, 256
_POSITION = 0xFFF  # the low bits of a distance, which give way to its position: more than the rows remembered
_GOLDEN = 0.6180339887498949


@compiled(borrowing=True)
def _pick_farthest(points: Array, weights: Array, nearest: Array, distance: Array, picked: Array) -> None:
    latest = len(weights) - 1
    for i in range(len(picked)):
        picked[i] = latest
        for k in range(len(weights)):
            distance[k] = 0.0
        for j in range(0, len(points), 4):
            a, b, c, d = points[j], points[j + 1], points[j + 2], points[j + 3]
            p, q, r, s = a[latest], b[latest], c[latest], d[latest]
            for k in range(len(weights)):
                w, x, y, z = a[k] - p, b[k] - q, c[k] - r, d[k] - s
                distance[k] += w * w + x * x + y * y + z * z
        for k in range(len(weights)):
            nearest[k] = min(nearest[k], weights[k] * distance[k])
        # Floats that are not negative order as their bits do, and an integer maximum vectorises.
        best: Any = np.int32(0)
        for k in range(len(weights)):
            best = max(best, np.int32(np.float32(nearest[k]).view(np.int32) & ~_POSITION) | np.int32(k))
        latest = best & _POSITION


def spread_out(points: Array, weights: Array, count: int) -> Array:
    """Return up to `count` rows, each the farthest from those before by weighted squared distance.

    Single precision is ample for that, and twice as quick.
    """
    if len(points) <= count:
        return np.arange(len(points))
    picked, work = np.empty(count, np.int64), np.zeros((3 + -(-points.shape[1] // 4) * 4, len(points)), np.float32)
    work[0], work[1], work[3 : 3 + points.shape[1]] = weights, np.inf, points.T / (np.abs(points).max() + 1e-300)
    _pick_farthest(work[3:], work[0], work[1], work[2], picked)
    return np.unique(picked)


def scattered(numbers: Array) -> Array:
    """Return a fixed number in (0, 1] for each row number, evenly spread and in step with no season."""
    turns = numbers * _GOLDEN
    return np.floor(turns) + 1 - turns


def levels(rows: Array) -> tuple[Array, Array]:
    """Return, for each row, the number of shifts before it and how far they moved the mean reading.

    More than a few shifts are the kernel's to explain, and count as none.
    """
    shifts = np.zeros(len(rows), int)
    if rows[0, JUMPS] != rows[-1, JUMPS]:
        np.cumsum(np.diff(rows[:, JUMPS]) > 0, out=shifts[1:])
    if not 0 < shifts[-1] <= 3:
        return np.zeros(len(rows)), np.zeros(len(rows))
    means = np.bincount(shifts, rows[:, Y]) / np.bincount(shifts)
    return shifts, (means - means[0])[shifts]


def outside(points: Array, present: Array) -> Array:
    """Return which `points` lie well outside the range of the `present` ones, in any column."""
    columns = np.ascontiguousarray(present[::4].T)
    low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    return (np.abs(points - (low + high) / 2) > 0.8 * (high - low)).any(axis=1)


def elsewhere(rows: Array, stop: int) -> Array:
    """Return the positions of archived rows whose inputs lie well outside the range of the ring's."""
    old = int(np.searchsorted(rows[:, NUMBER], stop - RING))
    if not 0 < old < len(rows) or rows.shape[1] == INPUTS:
        return np.empty(0, int)
    return np.flatnonzero(outside(rows[:old, INPUTS:], rows[old:, INPUTS:]))


def table(rows: Array) -> Array:
    """Return the inputs of rows, followed by their time."""
    return np.concatenate([rows[:, INPUTS:], rows[:, TIME, None]], axis=1)


@dataclass
class Memory:
    """Rows are numbered as they arrive. Those before `first` describe a process that has since changed."""

    ring: Array
    archive: Array
    first: int = 0

    @classmethod
    def empty(cls, inputs: int) -> "Memory":
        """Return a memory for rows of `inputs` columns."""
        return cls(np.zeros((RING, INPUTS + inputs)), np.zeros((0, INPUTS + inputs)))

    def rows(self, stop: int, start: int = 0) -> Array:
        """Return a copy of the rows numbered from `start` to before `stop`, the count of rows so far."""
        start, oldest = max(start, self.first), max(stop - RING, 0)
        begin, end = self.archive[:, NUMBER].searchsorted((start, oldest)) if start < oldest else (0, 0)
        first = min(max(start, oldest), stop)
        slot, beyond = first % RING, first % RING + stop - first
        return np.concatenate([self.archive[begin:end], self.ring[slot:beyond], self.ring[: max(beyond - RING, 0)]])

    def hold(self, numbers: Array, held: bool) -> None:
        """Mark rows in the ring as spikes, or as none."""
        self.ring[numbers.astype(int) % RING, HELD] = held

    def archive_ring(self, fresh: Array, center: Array, lengthscale: Array) -> None:
        """Renew the archive with the `fresh` rows of a full ring, before it overwrites itself.

        It keeps rows that cover the present inputs, newer ones by preference; rows from regions since left, so
        that those stay known; and rows with a density of one over their age, for slow seasons and drift.
        """
        rows = np.concatenate([self.archive[self.archive[:, NUMBER] >= self.first], learned(fresh)])
        chance, age = scattered(rows[:, NUMBER]), fresh[-1, NUMBER] + 1 - rows[:, NUMBER]
        kept = np.zeros(len(rows), bool)
        kept[np.argsort(chance * (age + RING))[:_BY_AGE]] = True
        away = np.zeros(len(rows), bool)
        away[elsewhere(rows, int(fresh[-1, NUMBER]) + 1)] = True
        for candidates, most in ((away, _AWAY), (~away & ((age > RING) | (chance < 0.25)), _BY_PLACE)):
            if len(center) and candidates.any():
                points = np.nan_to_num((rows[candidates, INPUTS:] - center) / lengthscale)
                weights = np.where(age[candidates] > RING, 1.0, 2.0)
                kept[np.flatnonzero(candidates)[spread_out(points, weights, most)]] = True
        self.archive = rows[kept]
