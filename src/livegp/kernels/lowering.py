"""Pack the `Lowered` leaves of a kernel into one program: a sum of products of factors, each on its own axes."""

import math
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.kernels import Additive, Constant, Kernel, Leaf, Product, Sum
from livegp.kernels.profiles import LABELS, LINEAR, SQUARED_EXPONENTIAL, profile
from livegp.numerics.jit import compiled, inner

AXIS = np.dtype(
    [(name, np.int64) for name in ("column", "factor", "owner")]
    + [(name, float) for name in ("origin", "scale", "frequency", "phase")]
)
FACTOR = np.dtype([("kind", np.int64), ("term", np.int64), ("shape", float), ("weight", float)])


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
        forms = [leaf.lowered() for leaf in term]
        weight = math.prod(float(form.variances[0]) for form in forms)
        for leaf, form in zip(term, forms, strict=True):
            columns, first = () if isinstance(leaf, Constant) else leaf.columns, (owners or {}).get(id(leaf))
            origins = np.zeros(len(columns)) + (origin[list(columns)] if form.origin is None else form.origin)
            scales, phases = 1 / np.asarray(form.lengthscale), (0.0, np.pi / 2) if form.frequency else (0.0,)
            for place, column in enumerate(columns):
                own = place * scales.ndim
                axis = (column, len(factors), -1 if first is None else first + own, origins[place], scales.flat[own])
                axes += [(*axis, form.frequency, phase) for phase in phases]
            factors.append((form.kind, number, form.shape, weight))
    return Program(np.array(factors, FACTOR), np.array(axes, AXIS))


@inner(borrowing=True)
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


@inner(borrowing=True)
def _measure(kind: int, scale: float, a: float, points: Array, sums: Array) -> None:
    """Add what one axis contributes to a factor, between the coordinate `a` and each of `points`."""
    if kind == LINEAR:
        for k in range(len(points)):
            sums[k] += a * points[k]
    elif kind == LABELS:
        for k in range(len(points)):
            sums[k] += scale * (a != points[k])
    else:
        for k in range(len(points)):
            sums[k] += (a - points[k]) * (a - points[k])


@inner(borrowing=True)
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
        if factors[f].kind != LINEAR:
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
