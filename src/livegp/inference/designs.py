"""Recognise inputs that were spread evenly over a range, as in a designed experiment."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array

_KOLMOGOROV = 1.8  # over √n: the largest gap from an even spread that one uniform column in 300 passes
_FEWEST_VALUES = 10


def uniform_ranges(X: Array) -> tuple[Any, Array, Array]:
    """Return whether each column could be a uniform sample, and the ends of the range that it would come from."""
    n, ordered = len(X), np.sort(X, axis=0)
    steps, width = np.diff(ordered, axis=0), ordered[-1] - ordered[0]
    gaps = np.abs(ordered - ordered[0] - np.linspace(0, 1, n)[:, None] * width).max(axis=0)
    even = (gaps * np.sqrt(n) < _KOLMOGOROV * width) & ((steps > 0).sum(axis=0) >= _FEWEST_VALUES)
    # Random rows stop short of the ends by about one step, and a grid does not.
    margin = width / max(n - 1, 1) * ((steps > 0).all(axis=0) & (steps.max(axis=0, initial=0) * n > 2 * width))
    return even, ordered[0] - margin, ordered[-1] + margin
