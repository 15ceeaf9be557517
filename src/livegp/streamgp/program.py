"""A kernel over the inputs as a table that compiled code can run: a sum of products, one row per factor."""

import math

import numpy as np

from livegp import kernels
from livegp.arrays import Array
from livegp.jit import inner
from livegp.kernels.profiles import SQUARED_EXPONENTIAL, profile
from livegp.streaming.expansion import expand

# A row is KIND, ENDS_TERM, VARIANCE, SHAPE, then a weight and a centre for each column.
_KIND, _ENDS_TERM, _VARIANCE, _SHAPE, _WEIGHTS = range(5)
_PERIODIC, _LINEAR, _DELTA = -1, -2, -3


def lower(kernel: kernels.Kernel | None, inputs: int) -> Array:
    """Return the table of a bound kernel."""
    terms = expand(kernel) if kernel else []
    rows = [_row(leaf, i == len(term), inputs) for term in terms for i, leaf in enumerate(term, 1)]
    return np.array(rows).reshape(-1, _WEIGHTS + 2 * inputs)


def _row(leaf: kernels.Leaf, ends_term: bool, inputs: int) -> Array:
    weights, centers = np.zeros((2, inputs))
    columns, kind, shape = list(leaf.columns), SQUARED_EXPONENTIAL, 0.0
    if inputs in columns:
        raise ValueError(f"{leaf!r} reads the time. Put kernels over time in time_kernel.")
    if isinstance(leaf, kernels.Stationary):
        (kind, shape), weights[columns] = leaf.profile(), 1 / leaf.lengthscale.value
    elif isinstance(leaf, kernels.Periodic):
        kind, shape, weights[columns] = _PERIODIC, 2 / leaf.lengthscale.value, np.pi / leaf.period.value
    elif isinstance(leaf, kernels.Linear):
        kind, weights[columns], centers[columns] = _LINEAR, 1 / leaf.lengthscale.value, leaf.center
    elif isinstance(leaf, kernels.Delta):
        kind, weights[columns] = _DELTA, 1.0
    elif not isinstance(leaf, kernels.Constant):
        raise ValueError(
            f"StreamGP cannot run a {type(leaf).__name__} kernel. It takes sums and products of RBF, Matern, "
            "RationalQuadratic, Periodic, Linear, Additive, Delta and Constant, and learns the noise itself. "
            "GPRegressor takes any."
        )
    return np.concatenate([[kind, ends_term, leaf.variance.value, shape], weights, centers])


@inner(_nrt=False)
def covariance(program: Array, x: Array, points: Array, out: Array, term: Array, factor: Array, spare: Array) -> None:
    """Set ``out[k] = kernel(x, points[:, k])``. The last three arrays are scratch space."""
    d, m = points.shape
    for k in range(m):
        out[k], term[k] = 0.0, 1.0
    for row in range(len(program)):
        kind, shape = int(program[row, _KIND]), program[row, _SHAPE]
        for k in range(m):
            factor[k] = 0.0
        for j in range(d):
            weight, center, value = program[row, _WEIGHTS + j], program[row, _WEIGHTS + d + j], x[j]
            if weight == 0:
                continue
            if kind == _LINEAR:
                for k in range(m):
                    factor[k] += weight * weight * (value - center) * (points[j, k] - center)
            elif kind == _DELTA:
                for k in range(m):
                    factor[k] += 1e3 * weight * (value != points[j, k])  # as far apart as makes no correlation
            elif kind == _PERIODIC:
                for k in range(m):
                    factor[k] += (shape * math.sin(weight * (value - points[j, k]))) ** 2
            else:
                for k in range(m):
                    gap = weight * (value - points[j, k])
                    factor[k] += gap * gap
        if kind != _LINEAR:
            profile(max(kind, SQUARED_EXPONENTIAL), shape, factor[:m], spare)
        variance, ends = program[row, _VARIANCE], program[row, _ENDS_TERM]
        for k in range(m):
            value = term[k] * variance * factor[k]
            out[k] += ends * value
            term[k] = (1 - ends) * value + ends
