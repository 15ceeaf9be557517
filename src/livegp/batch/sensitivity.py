"""Sobol indices of a fitted function, by quasi-Monte Carlo (Saltelli et al., 2010)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from livegp.batch.inputs import Columns
from livegp.core.arrays import Array
from livegp.inference.designs import uniform_ranges

_EVALUATIONS, _FEWEST, _MOST = 50_000, 512, 8192  # in all, and per input: the most give an index to 0.003
_BLOCKS = 4  # of the design, whose disagreement gives its error
_DRAWS, _DRAWN_ROWS = 64, 128  # of the posterior, which give its share of the error to a tenth


class Sensitivity(NamedTuple):
    """By input, the share of the variance that it explains alone, and the share that involves it at all.

    The standard errors cover the sampling of the inputs and, in a regression, the doubt about the function.
    """

    first: dict[str, float]
    total: dict[str, float]
    first_std: dict[str, float]
    total_std: dict[str, float]


def sobol_indices(
    mean: Callable[[Array], Array], X: Array, columns: Columns, distributions: Any, draws: Any
) -> Sensitivity:
    """Return the indices of `mean`. ``draws(rows, count, rng)``, if given, returns functions that it might be."""
    from scipy.stats import qmc  # slow to import

    d, rng = X.shape[1], np.random.default_rng(0)
    count = int(np.clip(_EVALUATIONS // (d + 2), _FEWEST, _MOST)).bit_length() - 1
    design = qmc.Sobol(2 * d, seed=rng).random_base2(count).reshape(-1, d, 2).transpose(2, 0, 1)
    A, B = _placed(design, X, columns, distributions)
    at_A, at_B, found = mean(A), mean(B), np.empty((2, 2, d))
    for j in range(d):
        mixed = np.where(np.arange(d) == j, B, A)
        values = np.array([at_A, at_B, mean(mixed)]).reshape(3, len(A), -1)
        variance = np.var([_indices(block) for block in np.split(values, _BLOCKS, axis=1)], axis=0, ddof=1) / _BLOCKS
        if draws and (drawn := draws(np.vstack([M[:_DRAWN_ROWS] for M in (A, B, mixed)]), _DRAWS, rng)) is not None:
            others = np.array([_indices(draw.reshape(3, _DRAWN_ROWS, -1)) for draw in drawn])
            variance += np.square(others - _indices(values[:, :_DRAWN_ROWS])).mean(axis=0)
        first, total = np.clip(_indices(values), 0.0, 1.0)
        found[:, :, j] = [min(first, total), total], np.sqrt(variance)
    return Sensitivity(*({columns.title(j): float(v) for j, v in enumerate(row)} for row in found.reshape(4, d)))


def _indices(values: Array) -> Array:
    """Return one input's two indices, from ``(3, rows, outputs)`` values at A, at B, and at A with B's input."""
    if not np.ptp(values[:2], axis=(0, 1)).any():
        return np.zeros(2)
    at_A, at_B, mixed = centred = values - values[:2].mean(axis=(0, 1))
    return np.array([np.mean(at_B * (mixed - at_A)), np.mean((mixed - at_A) ** 2) / 2]) / np.mean(centred[:2] ** 2)


def _placed(design: Array, X: Array, columns: Columns, distributions: Any) -> Array:
    """Turn uniform numbers into rows. A column that could be a uniform sample is taken to be one."""
    if not isinstance(distributions, Mapping | None):
        raise ValueError(f"distributions must be a dict, such as {{'x0': (0, 1)}}; got {distributions!r}.")
    given = {columns.position(key): value for key, value in (distributions or {}).items()}
    rows = np.empty(design.shape)
    for j, (even, low, high) in enumerate(zip(*uniform_ranges(X), strict=True)):
        u, values = design[..., j], X[:, j]
        if hasattr(given.get(j), "ppf"):
            rows[..., j] = columns.column(j, given[j].ppf(np.clip(u, 1e-9, 1 - 1e-9).ravel())).reshape(u.shape)
            continue
        if j in given:
            values = columns.column(j, given[j])
            even, low, high = isinstance(given[j], tuple) and len(values) == 2, values.min(), values.max()
        ranged = even and j not in columns.levels
        rows[..., j] = low + u * (high - low) if ranged else np.sort(values)[(u * len(values)).astype(int)]
    return rows
