"""A stationary kernel lowered to arrays: a sum of products of profiles, each on its own scaled axes."""

import math
from typing import Any

import numpy as np

from livegp.arrays import Array, Record
from livegp.jit import inner
from livegp.kernels import Constant, Kernel, Periodic, Stationary
from livegp.kernels.profiles import SQUARED_EXPONENTIAL, profile
from livegp.streaming.expansion import expand

# `owner` is the axis's row in η, or -1 if its length scale is fixed.from livegp.streaming.expansion import expand

AXIS = np.dtype(
    [(name, np.int64) for name in ("column", "factor", "owner")]
    + [(name, float) for name in ("origin", "scale", "frequency", "phase")]
)
FACTOR = np.dtype([("kind", np.int64), ("term", np.int64), ("shape", float), ("weight", float)])
_MOST_TERMS = 16


def stationary_terms(kernel: Kernel) -> list[list[Any]]:
    """Multiply a kernel out, and refuse it unless the ensemble can run it."""
    leaves = kernel.leaves() if isinstance(kernel, Kernel) else [kernel]
    if not all(isinstance(leaf, Stationary | Periodic | Constant) for leaf in leaves):
        raise ValueError(
            f"EnKFGP takes RBF, Matern, RationalQuadratic, Periodic and Constant kernels, and their sums and "
            f"products, got {kernel!r}. It learns the noise itself; for other kernels use StreamGP."
        )
    terms = expand(kernel)
    if len(terms) > _MOST_TERMS:
        raise ValueError(f"The kernel multiplies out to more than {_MOST_TERMS} terms. Simplify it.")
    return terms


def scaled_leaves(kernel: Kernel) -> list[Any]:
    """Return the leaves whose length scales are learned, in the order of their rows in η."""
    leaves: list[Any] = kernel.leaves()
    return [leaf for leaf in leaves if not isinstance(leaf, Constant) and not leaf.lengthscale.fixed]


def lower(kernel: Kernel, origin: Array) -> tuple[Record, Record]:
    """Return a bound kernel's `FACTOR` and `AXIS` records, with the inputs measured from `origin`."""
    first_row, row = {}, 0
    for leaf in scaled_leaves(kernel):
        first_row[id(leaf)], row = row, row + leaf.lengthscale.value.size
    factors: list[tuple] = []
    axes: list[tuple] = []
    for number, term in enumerate(stationary_terms(kernel)):
        weight = math.prod(float(leaf.variance.value) for leaf in term)
        for leaf in term:
            for place, column in enumerate(() if isinstance(leaf, Constant) else leaf.columns):
                place *= leaf.lengthscale.value.ndim
                owner = first_row[id(leaf)] + place if id(leaf) in first_row else -1
                axis = (column, len(factors), owner, origin[column], 1 / leaf.lengthscale.value.flat[place])
                if isinstance(leaf, Periodic):  # the squared exponential on a circle
                    axes += [(*axis, 2 * np.pi / leaf.period.value, phase) for phase in (0.0, np.pi / 2)]
                else:
                    axes.append((*axis, 0.0, 0.0))
            kind, shape = leaf.profile() if isinstance(leaf, Stationary) else (SQUARED_EXPONENTIAL, 0.0)
            factors.append((kind, number, shape, weight))
    return np.array(factors, FACTOR), np.array(axes, AXIS)


@inner
def embed(axes: Record, X: Array) -> Array:
    """Return points `X` ``(d, n)`` on the kernel's axes, as ``(axes, n)``."""
    A = np.empty((len(axes), X.shape[1]))
    for e in range(len(axes)):
        axis = axes[e]
        for i in range(X.shape[1]):
            gap = X[axis.column, i] - axis.origin
            A[e, i] = axis.scale * (math.sin(axis.frequency * gap + axis.phase) if axis.frequency else gap)
    return A


@inner
def covariance(factors: Record, axes: Record, A: Array, B: Array) -> tuple[Array, Array]:
    """Return the kernel ``(n, m)`` between embedded points, and its slope in each factor's squared distance."""
    count, n, m = len(factors), A.shape[1], B.shape[1]
    K, values, slopes = np.zeros(n * m), np.zeros((count + 1, n * m)), np.empty((count, n * m))
    for e in range(len(axes)):
        squares = values[axes[e].factor].reshape(n, m)
        for i in range(n):
            a = A[e, i]
            for k in range(m):
                squares[i, k] += (a - B[e, k]) * (a - B[e, k])
    for f in range(count):
        profile(factors[f].kind, factors[f].shape, values[f], slopes[f])
    for f in range(count):
        others = values[count]
        for i in range(n * m):
            others[i] = factors[f].weight
        for g in range(count):
            if g != f and factors[g].term == factors[f].term:
                for i in range(n * m):
                    others[i] *= values[g, i]
        first = 1.0 if f == 0 or factors[f - 1].term != factors[f].term else 0.0
        for i in range(n * m):
            slopes[f, i] *= others[i]
            K[i] += first * others[i] * values[f, i]
    return K.reshape(n, m), slopes.reshape(count, n, m)
