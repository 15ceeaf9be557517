"""A stream's distant past as block means, so that seasons far longer than the ring can be found."""

from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array
from livegp.online.buffer import HELD, TIME, TIME_PART
from livegp.online.clock import usual_interval
from livegp.online.kalman.learning.memory import RING
from livegp.online.kalman.seasons.search import Season, find_seasons

_BLOCKS = (256, 16)  # rows to a block at each level, coarsest first
_FEWEST_BLOCKS = 256  # eight cycles of the shortest period
_PAUSE = 200  # steps: no curve can be drawn across a longer gap, and the usual step is taken over as many
_SHORTEST = 32  # a level keeps periods of at least so many blocks, and leaves the rest to the next


def usual_step(t: Array) -> float | None:
    """Return the usual interval between the latest distinct times."""
    gaps = np.diff(np.sort(t[-_PAUSE - 1 :]))
    return usual_interval(gaps[gaps > 0].tolist()) if gaps.any() else None


def _on_grid(series: Array, step: float) -> Array:
    """Return the latest values of (time, value) rows at even steps, from the longest stretch without a pause."""
    t, values = series[np.argsort(series[:, 0], kind="stable")].T
    edges = np.concatenate([[0], np.flatnonzero(np.diff(t) > _PAUSE * step) + 1, [len(t)]])
    longest = slice(*edges[np.diff(edges).argmax() :][:2])
    t, values = t[longest], values[longest]
    count = int(min((t[-1] - t[0]) / step + 1.5, 2 * RING))
    return np.interp(t[-1] - step * np.arange(count)[::-1], t, values)


@dataclass
class BlockMeans:
    """For each level, the mean time and value of up to `RING` blocks of rows."""

    levels: list[Array] = field(default_factory=lambda: [np.empty((0, 2)) for _ in _BLOCKS])

    def extend(self, rows: Array) -> None:
        """Add a full ring of remembered rows, oldest first."""
        weights = 1 - rows[:, HELD, None]
        for level, block in enumerate(_BLOCKS):
            sums = np.add.reduceat(
                np.hstack([rows[:, [TIME, TIME_PART]] * weights, weights]), np.arange(0, len(rows), block)
            )
            sums = sums[sums[:, 2] > 0]
            self.levels[level] = np.vstack([self.levels[level], sums[:, :2] / sums[:, 2:]])[-RING:]

    def seasons(
        self, rows: Array, named: list[float] | None, likely: list[float], familiar: list[float]
    ) -> list[Season]:
        """Return the seasons of the whole past, of which `rows` are the latest. See `find_seasons`."""
        found: list[Season] = []
        longest = np.inf
        for series in (*(level for level in self.levels if len(level) >= _FEWEST_BLOCKS), None):
            shortest = 0 if series is None else _SHORTEST
            series = rows[:, [TIME, TIME_PART]] if series is None else series
            if step := usual_step(series[:, 0]):
                ours = None if named is None else [period for period in named if shortest * step <= period < longest]
                seasons = find_seasons(_on_grid(series, step), step, ours, likely, familiar, found)
                found += [season for season in seasons if shortest * step <= season.period]
                familiar = familiar + [season.period for season in seasons]
                longest = shortest * step
        found.sort(key=lambda season: season.period)
        return [season._replace(name=f"season{index}") for index, season in enumerate(found, 1)]
