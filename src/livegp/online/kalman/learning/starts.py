"""Fresh starts for the hyperparameters, out of optima that scoring steps cannot leave."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter
from livegp.core.scaling import standardized
from livegp.kernels import Linear, Stationary
from livegp.numerics.contrasts import Contrast
from livegp.online.kalman.filter.build import pair
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.terms import Terms, parameters_of, with_parameters

_BINS, _BINNED_SPREADS = 8, 3.5  # enough for a bend or two, over the width of a uniform input
_IDLE_WEIGHT = 0.01  # an idle input starts at ten times the usual length scale
_QUIET = 30  # terms that should give way start at the noise's variance over this


def explained(X: Array, y: Array) -> Array:
    """Return the share of the variance of `y` that a step function of each column explains beyond chance."""
    rows, columns = X.shape
    bins = np.clip(standardized(X) * (_BINS / _BINNED_SPREADS) + _BINS / 2, 0, _BINS - 1).astype(int)
    cells, y = (bins + _BINS * np.arange(columns)).ravel(), y - y.mean()
    sums, counts = (np.bincount(cells, weights, _BINS * columns) for weights in (np.repeat(y, columns), None))
    shares = (sums**2 / np.maximum(counts, 1)).reshape(columns, _BINS).sum(axis=1) / max(y @ y, 1e-300)
    return np.maximum(shares - 3 * _BINS / rows, 0.0)


def _learned_scales(terms: Terms) -> Stationary | None:
    """Return the kernel over inputs if it is a single one whose length scales are learned."""
    kernel = pair(terms, "function")[0]
    return kernel if isinstance(kernel, Stationary) and not kernel.lengthscale.fixed else None


def _started(terms: Terms, *changes: tuple[Parameter, Any]) -> Terms:
    """Return `terms` with some free parameters at other values."""
    moved = {id(p): p.at(np.clip(value, *p.bounds)) for p, value in changes if p.bounds and not p.fixed}
    return with_parameters(terms, [moved.get(id(p), p) for p in parameters_of(terms)])


def informed_start(terms: Terms, design: Array, y: Array) -> Terms:
    """Return `terms` with short length scales for the inputs that explain `y`, and long ones for the rest.

    Among many idle inputs, a small sample shows no gradient towards the few that matter.
    """
    kernel = _learned_scales(terms)
    if kernel is None or not kernel.lengthscale.value.ndim:
        return terms
    shares = explained(kernel.select(design), y) + 1e-12
    weights = len(shares) * shares / shares.sum() + _IDLE_WEIGHT
    return _started(terms, (kernel.lengthscale, kernel.lengthscale.value / np.sqrt(weights)))


def finer_starts(terms: Terms, defaults: Terms, errors: Array) -> list[Terms]:
    """Return starts with short length scales, if fine structure has been taken for noise.

    It has when the `errors` agree within their rows, each of which is a group of neighbours.
    """
    kernel, default = _learned_scales(terms), _learned_scales(defaults)
    if kernel is None or default is None or not len(errors):
        return []
    within, whole = errors.var(axis=1, ddof=1).mean(), errors.var()
    if not within < tuned.FINE_STRUCTURE * whole:
        return []
    quiet = [
        (leaf.variance, within / _QUIET)
        for name in ("level", "smooth")
        if name in terms
        for leaf in terms[name].leaves()
    ]
    noise = terms["noise"].leaves()[0].variance
    return [
        _started(
            terms,
            (kernel.lengthscale, default.lengthscale.value / finer),
            (kernel.variance, variance),
            (noise, within / 2),
            *quiet,
        )
        for finer in tuned.FINER_SCALES
        for variance in (whole, default.variance.value)
    ]


def contrast_starts(terms: Terms, X: Array, y: Array, errors: Array) -> list[Terms]:
    """Return a start with steep, lasting slopes, if a `Contrast` would beat the filter's `errors` on these rows."""
    if "linear" not in terms:
        return []
    # The row before stands in for whatever wanders.
    contrast = Contrast.of(np.column_stack([X[1:], X[:-1], y[:-1]]), y[1:], float(np.mean(errors[1:] ** 2)))
    if contrast is None:
        return []
    linear, drift = terms["linear"].leaves()
    assert isinstance(linear, Linear) and isinstance(drift, Stationary)
    steep = (linear.variance, contrast.variance(linear.lengthscale.value)), (drift.lengthscale, np.inf)
    quiet = [terms[name].leaves()[0].variance for name in ("noise", "function", "level", "smooth") if name in terms]
    return [_started(terms, *steep, *((variance, contrast.noise / 3) for variance in quiet))]
