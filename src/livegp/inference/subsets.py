"""The subsets of rows that learning starts on. Rare kinds of row, and fine structure, must show in them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling, standardized

_RUN = 48  # rows that stay together where there is fine structure
_FEWEST, _MOST_VALUES = 300, 4_000_000  # of a table that is searched for it
_LEAST_FALL = 0.3  # in the autocorrelation; chance gives about 0.06 on the fewest rows


def drawn(count: int, most: int, rng: np.random.Generator) -> Any:
    """Return the ascending positions of up to `most` random rows."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def growing(first: int, last: int, slack: float = 1.25) -> list[int]:
    """Return sizes that at most triple, from `first` (or up to `slack` times it) to `last`."""
    sizes = [last]
    while sizes[0] > slack * first:
        sizes.insert(0, max(sizes[0] // 3, first))
    return sizes


class FineScale(NamedTuple):
    """A column along which the targets change within `length`, which is too quickly for random rows to show."""

    column: int
    length: float

    @classmethod
    def of(cls, X: Array, Y: Array, points: int | None) -> "FineScale | None":
        """Find such a column for the targets `Y`, unless so many inducing `points` could not follow it.

        It is one along which neighbours agree much better than rows a hundredth of the table apart.
        """
        if len(X) < _FEWEST or X.size + Y.size > _MOST_VALUES:
            return None
        lags = np.unique(np.geomspace(1, max(len(X) // 100, 6), 12).astype(int))
        shuffled = np.random.default_rng(0).permutation(len(X))  # or ties would keep the table's own order
        seen, best, found = ~np.isnan(Y), _LEAST_FALL, None
        standard = np.nan_to_num(standardized(Y.astype(float)))
        for column, values in enumerate(X.T):
            order = shuffled[np.argsort(values[shuffled])]
            y, both = standard[order], seen[order].astype(float)
            pairs = np.array([np.vecdot(both[lag:].T, both[:-lag].T) for lag in lags])
            correlation = np.array([np.vecdot(y[lag:].T, y[:-lag].T) for lag in lags]) / (pairs + 1)
            falls = (correlation[0] - correlation) * (pairs.min(axis=0) >= 0.8 * _FEWEST)
            if falls.max() > best:
                fall = falls[:, falls.max(axis=0).argmax()]
                lag = lags[np.argmax(fall > fall.max() / 2)]
                length = float(np.median(values[order[lag:]] - values[order[:-lag]]))
                if length > np.ptp(values) / (points or 10 * len(X)):
                    best, found = falls.max(), cls(column, length)
        return found

    def scaled(self, scaling: Scaling) -> Scaling:
        """Return the scaling under which this length is the default length scale of its column."""
        spread = scaling.spread.copy()
        spread[self.column] = self.length / np.sqrt(len(spread))
        return replace(scaling, spread=spread)


def fair_order(groups: Any, rng: np.random.Generator, along: Array | None = None) -> Any:
    """Return a random order of the rows whose start holds each group in proportion to the root of its size.

    Rows that are neighbours `along` some values come in runs.
    """
    shuffled = rng.permutation(len(groups))
    if along is not None:
        shuffled = np.argsort(along, kind="stable")[np.argsort(shuffled[np.arange(len(groups)) // _RUN], kind="stable")]
    grouped, sizes = shuffled[np.argsort(groups[shuffled], kind="stable")], np.bincount(groups)
    rank = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return grouped[np.argsort(rank / np.sqrt(np.repeat(sizes, sizes)), kind="stable")]
