"""A kernel as arrays that compiled code can run: a sum of products of factors, each on its own scaled axes."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels import (
    Additive,
    Categorical,
    Constant,
    Delta,
    Kernel,
    Leaf,
    Linear,
    Periodic,
    Product,
    Stationary,
    Sum,
)
from livegp.kernels.profiles import SQUARED_EXPONENTIAL, profile
from livegp.numerics.jit import compiled, inner

AXIS = np.dtype(
    [(name, np.int64) for name in ("column", "factor", "owner")]
    + [(name, float) for name in ("origin", "scale", "frequency", "phase")]
)
FACTOR = np.dtype([("kind", np.int64), ("term", np.int64), ("shape", float), ("weight", float)])
_LINEAR, _LABELS = -1, -2  # kinds beside those of the profiles
_UNRELATED = 1e3  # a squared distance that leaves no correlation


class Program(NamedTuple):
    """A kernel's `FACTOR` and `AXIS` records. An axis's `owner` numbers its length scale, or is -1."""

    factors: Record
    axes: Record


def expand(kernel: Kernel) -> list[list[Leaf]]:
    """Multiply a kernel out into a sum of products of leaves."""
    if isinstance(kernel, Sum):
        return [term for part in kernel.parts for term in expand(part)]
    if isinstance(kernel, Product):
        return [[leaf for term in terms for leaf in term] for terms in product(*map(expand, kernel.parts))]
    return [[term] for term in kernel.split()] if isinstance(kernel, Additive) else [kernel.leaves()]


def lower(kernel: Kernel | None, origin: Array, owners: Mapping[int, int] | None = None) -> Program:
    """Return the program of a bound kernel, with the inputs measured from `origin`.

    `owners` gives, by the ``id`` of a leaf, the number of its first length scale.
    """
    factors: list[tuple] = []
    axes: list[tuple] = []
    for number, term in enumerate(expand(kernel) if kernel else []):
        weight = math.prod(float(leaf.variance.value) for leaf in term)
        for leaf in term:
            kind, shape, origins, scales = _described(leaf, origin)
            first = (owners or {}).get(id(leaf))
            for place, column in enumerate(() if isinstance(leaf, Constant) else leaf.columns):
                own = place * scales.ndim
                axis = (column, len(factors), -1 if first is None else first + own, origins[place], scales.flat[own])
                if isinstance(leaf, Periodic):  # the squared exponential on a circle
                    axes += [(*axis, 2 * np.pi / leaf.period.value, phase) for phase in (0.0, np.pi / 2)]
                else:
                    axes.append((*axis, 0.0, 0.0))
            factors.append((kind, number, shape, weight))
    return Program(np.array(factors, FACTOR), np.array(axes, AXIS))


def _described(leaf: Leaf, origin: Array) -> tuple[int, float, Any, Any]:
    """Return a leaf's kind and shape, the origin of each of its columns, and one scale for each or for all."""
    if isinstance(leaf, Constant):
        return SQUARED_EXPONENTIAL, 0.0, None, None
    if isinstance(leaf, Stationary | Periodic):
        kind, shape = leaf.profile() if isinstance(leaf, Stationary) else (SQUARED_EXPONENTIAL, 0.0)
        return kind, shape, origin.take(leaf.columns), 1 / leaf.lengthscale.value
    zeros = np.zeros(len(leaf.columns))
    if isinstance(leaf, Linear):
        return _LINEAR, 0.0, zeros + leaf.center, 1 / leaf.lengthscale.value
    if isinstance(leaf, Categorical | Delta):
        return _LABELS, 0.0, zeros, 2 / leaf.lengthscale.value if isinstance(leaf, Categorical) else zeros + _UNRELATED
    raise ValueError(
        f"A streaming model cannot run a {type(leaf).__name__} kernel. StreamGP takes sums and products of RBF, "
        "Matern, RationalQuadratic, Periodic, Linear, Additive, Categorical, Delta and Constant, and learns the "
        "noise itself. GPRegressor takes any."
    )


@inner(_nrt=False)
def along(axis: Record, value: float) -> float:
    """Return where a value of an axis's column lies on it."""
    gap = value - axis.origin
    return axis.scale * (math.sin(axis.frequency * gap + axis.phase) if axis.frequency else gap)


@inner
def embed(axes: Record, X: Array) -> Array:
    """Return points `X` ``(d, n)`` on the kernel's axes, as ``(axes, n)``."""
    A = np.empty((len(axes), X.shape[1]))
    for e in range(len(axes)):
        for i in range(X.shape[1]):
            A[e, i] = along(axes[e], X[axes[e].column, i])
    return A


@compiled
def embedded(axes: Record, X: Array) -> Array:
    """`embed`, for callers in Python."""
    return embed(axes, X)


@inner(_nrt=False)
def _measure(kind: int, scale: float, a: float, points: Array, sums: Array) -> None:
    """Add what one axis contributes to a factor, between the coordinate `a` and each of `points`."""
    if kind == _LINEAR:
        for k in range(len(points)):
            sums[k] += a * points[k]
    elif kind == _LABELS:
        for k in range(len(points)):
            sums[k] += scale * (a != points[k])
    else:
        for k in range(len(points)):
            sums[k] += (a - points[k]) * (a - points[k])


@inner(_nrt=False)
def fill_covariance(factors: Record, axes: Record, A: Array, B: Array, K: Array, work: Array) -> None:
    """Write the kernel between embedded points to `K`, flattened. `work` is ``(2·factors + 1, at least as many)``.

    Its first rows get the kernel's slope in the squared distance of each stationary factor.
    """
    count, m, size = len(factors), B.shape[1], A.shape[1] * B.shape[1]
    slopes, values, others = work[:count], work[count:], work[2 * count]
    for f in range(count):
        for i in range(size):
            values[f, i] = K[i] = 0.0
    for e in range(len(axes)):
        f = axes[e].factor
        for i in range(A.shape[1]):
            _measure(factors[f].kind, axes[e].scale, A[e, i], B[e], values[f, i * m :])
    for f in range(count):
        if factors[f].kind != _LINEAR:
            profile(max(factors[f].kind, SQUARED_EXPONENTIAL), factors[f].shape, values[f, :size], slopes[f])
    for f in range(count):
        weight, first = factors[f].weight, 1.0 if f == 0 or factors[f - 1].term != factors[f].term else 0.0
        for i in range(size):
            others[i] = weight
        for g in range(count):
            if g != f and factors[g].term == factors[f].term:
                for i in range(size):
                    others[i] *= values[g, i]
        for i in range(size):
            K[i] += first * others[i] * values[f, i]
        for i in range(size * (factors[f].kind >= 0)):
            slopes[f, i] *= others[i]


@inner
def covariance(factors: Record, axes: Record, A: Array, B: Array) -> tuple[Array, Array]:
    """Return what `fill_covariance` writes: the kernel ``(n, m)``, and its slopes ``(factors, n, m)``."""
    count, n, m = len(factors), A.shape[1], B.shape[1]
    K, work = np.empty(n * m), np.empty((2 * count + 1, n * m))
    fill_covariance(factors, axes, A, B, K, work)
    return K.reshape(n, m), work[:count].reshape(count, n, m)
