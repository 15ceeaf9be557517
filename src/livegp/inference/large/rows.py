"""A table seen in fixed blocks of rows, so that a fit gives the same result wherever the blocks are kept."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, Protocol, TypeVar

import numpy as np

from livegp.core.progress import counted
from livegp.core.threads import runs
from livegp.inference.exact import Data
from livegp.inference.subsets import drawn

T = TypeVar("T")

SAMPLE_ROWS = 50_000  # more than learning can afford to use
_MOST_COPIES = 256  # more equal rows are a regime, and each widens the search for neighbours
_BLOCK = 2**20  # numbers


class RowBlocks(Protocol):
    """`count` training rows that may not fit in one process. Those at the positions `sampled` are at hand."""

    count: int
    sample: Data

    def total(self, function: Callable[[Data, int], T]) -> T:
        """Add up `function` of each of the `blocks` and its first row's position, in order."""


def sampled(count: int) -> Any:
    """Return the positions of the rows that stand for a table wherever a pass over all would add nothing."""
    return np.arange(count) if count <= SAMPLE_ROWS else drawn(count, SAMPLE_ROWS, np.random.default_rng(0))


def copies(data: Data) -> Any:
    """Count, for each row, the rows that only repeat it, itself included. Replicates whose targets differ count as 1.

    A row that is left out to test a model must take its copies with it, or the model seems never to err.
    """
    keys = np.ascontiguousarray(data.X).view(f"V{8 * data.X.shape[1]}").ravel()
    _, first, place, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    varied = np.bincount(place, data.y != data.y[first][place]) > 0
    return np.where(varied | (counts > min(_MOST_COPIES, len(keys) // 4)), 1, counts)[place]


def blocks(count: int, width: int) -> list[slice]:
    """Return the blocks of a table of `count` rows and `width` inputs."""
    return runs(count, max(_BLOCK // (width + 2), 10_000))


class MemoryBlocks:
    """`RowBlocks` in this process's memory."""

    def __init__(self, data: Data) -> None:
        self.data, self.count, self.sample = data, len(data.y), data.take(sampled(len(data.y)))

    def total(self, function: Callable[[Data, int], T]) -> T:
        parts = counted(blocks(*self.data.X.shape))
        return reduce(add, (function(self.data.take(rows), rows.start) for rows in parts))
