"""Nested random subsets for learning, in which rare kinds of row stay present."""

from typing import Any

import numpy as np


def fair_order(groups: Any, rng: np.random.Generator) -> Any:
    """Return a random order of the rows whose start holds each group in proportion to the root of its size."""
    shuffled = rng.permutation(len(groups))
    grouped, sizes = shuffled[np.argsort(groups[shuffled], kind="stable")], np.bincount(groups)
    rank = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return grouped[np.argsort(rank / np.sqrt(np.repeat(sizes, sizes)), kind="stable")]


def growing(first: int, last: int) -> list[int]:
    """Return sizes that at most triple, from about `first` to `last`."""
    sizes = [last]
    while sizes[0] > 1.25 * first:
        sizes.insert(0, max(sizes[0] // 3, first))
    return sizes
