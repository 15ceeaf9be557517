"""A quick stand-in for the filter, which judges a candidate feature by its evidence.

It is a Bayesian linear regression on smooth additive terms. Its residuals are an autoregression with Student-t
innovations, which stands for drift, shifts and wrong labels. Columns are whitened by that, and then fitted by ridge.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled
from livegp.online.features import constants as tuned

_ORDER = tuned.NOISE_ORDER


@compiled(borrowing=True)
def _fill_shapes(z: Array, out: Array) -> None:
    width = z.shape[1]
    for i in range(len(z)):
        for j in range(width):
            first = math.sin(min(max(z[i, j] / tuned.SHAPE_REACH, -1.0), 1.0) * (math.pi / 2))
            out[i, j], before, wave, size = z[i, j], 1.0, first, tuned.BEND_SIZE
            for column in range(width + j, out.shape[1], width):  # Chebyshev's recurrence gives the higher ones
                size *= tuned.BEND_DECAY
                out[i, column], before, wave = size * wave, wave, 2 * first * wave - before


def shapes(z: Array, bends: int) -> Array:
    """Return standardised columns `z`, and so many cosines of each, scaled so that their weights are N(0, 1)."""
    z = np.ascontiguousarray(z).reshape(len(z), -1)
    _fill_shapes(z, out := np.empty((len(z), z.shape[1] * (1 + bends))))
    return out


@compiled(borrowing=True)
def _fill_innovations(table: Array, rows: Array, memory: Array, weights: Array, out: Array) -> None:
    for i in range(len(weights)):
        for k in range(len(rows)):
            white, weight, first, second = out[i, k], weights[i], memory[0], memory[1]
            earlier, before, now = table[rows[k, i]], table[rows[k, i + 1]], table[rows[k, i + 2]]
            for j in range(len(white)):
                white[j] = weight * (now[j] - first * before[j] - second * earlier[j])


class Noise(NamedTuple):
    """The residuals' autoregression, each innovation's weight, and their variance."""

    memory: Array
    weights: Array
    variance: float

    @classmethod
    def white(cls, labels: int) -> "Noise":
        """Return independent noise with a tenth of the variance."""
        return cls(np.zeros(_ORDER), np.ones(labels - _ORDER), 0.1)

    @classmethod
    def of(cls, residuals: Array, weights: Array) -> "Noise":
        """Fit `residuals`, by one step of reweighted least squares from `weights`."""
        before = np.column_stack([residuals[_ORDER - back : -back] for back in range(1, _ORDER + 1)])
        A, floor = before * weights[:, None], tuned.LEAST_NOISE**2
        memory = np.linalg.solve(A.T @ A + floor * np.eye(_ORDER), A.T @ (weights * residuals[_ORDER:]))
        squares = np.square(residuals[_ORDER:] - before @ memory)
        variance = max(float(np.mean(weights**2 * squares)), floor)
        return cls(memory, np.sqrt((tuned.NOISE_DOF + 1) / (tuned.NOISE_DOF + squares / variance)), variance)

    def whiten(self, columns: Array) -> Array:
        """Return the weighted innovations of `columns`, whose first axis is the labels."""
        table = np.ascontiguousarray(columns).reshape(len(columns), -1)
        return self.whiten_at(table, np.arange(len(table))[None]).reshape(-1, *columns.shape[1:])

    def whiten_at(self, table: Array, rows: Array) -> Array:
        """Return those of a `table`, side by side for each of several choices of the labels' `rows` in it."""
        out = np.empty((len(self.weights), len(rows), table.shape[1]), table.dtype)
        _fill_innovations(table, rows, self.memory.astype(out.dtype), self.weights.astype(out.dtype), out)
        return out.reshape(len(out), -1)


@dataclass
class Fit:
    """A ridge regression of whitened labels on whitened columns."""

    weights: Array
    residuals: Array
    misfit: float  # the squared residuals, plus the prior's penalty
    log_evidence: float  # with the overall scale at its best
    columns: Array
    L: Array  # the factor of the normal equations
    ridge: float

    @classmethod
    def of(cls, columns: Array, y: Array, ridge: float) -> "Fit":
        """Fit weights whose prior variance is the noise's over `ridge`."""
        normal = columns.T @ columns
        normal.flat[:: len(normal) + 1] += ridge + 1e-13 * normal.diagonal()
        L = dpotrf(normal, lower=1, clean=1)[0]
        weights = dpotrs(L, y @ columns, lower=1)[0]
        residuals = y - columns @ weights
        misfit = float(residuals @ residuals + ridge * weights @ weights) + len(y) * tuned.LEAST_NOISE**2
        occam = np.log(L.diagonal() / ridge**0.5).sum()
        return cls(weights, residuals, misfit, float(-len(y) / 2 * np.log(misfit) - occam), columns, L, ridge)

    @cached_property
    def _basis(self) -> Array:
        """``L⁻¹ Φᵀ``: what the columns can absorb."""
        return dtrtri(self.L, lower=1)[0] @ self.columns.T

    @cached_property
    def _rough_basis(self) -> Array:
        return self._basis.astype(np.float32)

    def gains(self, candidates: Array) -> Array:
        """Return the share of the misfit that each whitened candidate would remove, if it alone were added."""
        kind = candidates.dtype
        absorbed = (self._rough_basis if kind == np.float32 else self._basis) @ candidates
        size = np.einsum("ij,ij->j", candidates, candidates)
        left = np.maximum(size - np.einsum("ij,ij->j", absorbed, absorbed), 1e3 * np.finfo(kind).eps * size)
        return (self.residuals.astype(kind) @ candidates) ** 2 / (left + self.ridge) / self.misfit
