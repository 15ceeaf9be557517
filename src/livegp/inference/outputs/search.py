"""Learn a coregionalised prior: starts, smoothness, a second kernel, and ever more rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter
from livegp.core.progress import stage
from livegp.inference.exact import Fit
from livegp.inference.inducing import greedy_points
from livegp.inference.outputs import joint, kronecker
from livegp.inference.outputs.coregionalisation import Coregion, CoregionTerm
from livegp.inference.outputs.joint import Joint
from livegp.inference.outputs.kronecker import Kronecker
from livegp.inference.outputs.profile import profile_scoring
from livegp.inference.starts import shrunk, stretched, stretches
from livegp.inference.structure import along_smoothness, smoothed
from livegp.inference.subsets import fair_order, growing
from livegp.kernels import Kernel
from livegp.numerics.evidence import effective_count
from livegp.numerics.scoring import fisher_scoring

_FIRST_ROWS, _FIRST_VALUES = 270, 800  # with and without Kronecker structure: few enough to try several kernels
_TOLERANCE = 0.1, 5e-4  # nats, and nats per value seen
_CHEAP_ROWS = 150  # up to here, an eigendecomposition costs less than the inner optimisation that would spare it
_FEW_OUTPUTS = 5  # with more, a second scale under one matrix doubles the time and seldom predicts better


def is_separable(terms: int, Y: Array) -> bool:
    """Return whether the covariance of the targets has Kronecker structure."""
    return terms == 1 and not np.isnan(Y).any()


def conditioned(prior: Coregion, X: Array, Y: Array) -> Any:
    """Return the exact model."""
    return (Kronecker if is_separable(len(prior.terms), Y) else Joint)(prior, X, Y)


def through_points(prior: Coregion, X: Array, Y: Array, points: int, rng: np.random.Generator) -> Any:
    """Return the posterior through inducing points."""
    if is_separable(len(prior.terms), Y):
        return kronecker.through_points(prior, X, Y, greedy_points(prior.terms[0].kernel, X, points, rng))
    return joint.through_points(prior, X, Y, points, rng)


def _learn(prior: Coregion, X: Array, Y: Array, cutoff: float = np.inf) -> Fit:
    flat, tolerance = prior.flat(), _TOLERANCE[0] + _TOLERANCE[1] * np.isfinite(Y).sum()
    if is_separable(len(prior.terms), Y) and len(Y) > _CHEAP_ROWS:
        return Fit.of(profile_scoring(prior, X, Y, tolerance, cutoff), flat)
    return Fit.of(fisher_scoring(lambda theta: conditioned(prior.at(theta), X, Y), flat, tolerance, cutoff), flat)


def _freedom(fit: Fit) -> float:
    return effective_count(fit.model.prior.flat(), fit.curvature)


def _correlation(Y: Array) -> Array:
    """Return the correlations of standardised outputs, drawn towards zero where few rows hold both."""
    seen, filled = np.isfinite(Y).astype(float), np.nan_to_num(Y)
    found = np.clip(filled.T @ filled / (seen.T @ seen + 3), -1, 1)
    np.fill_diagonal(found, 1.0)
    return found


def _start(kernels: list[Kernel], rank: int, X: Array, Y: Array, known: Array | None) -> Coregion:
    """Return the best of several starts. Each further kernel starts shorter, or like kernels would stay alike."""
    correlation = _correlation(Y) / len(kernels)

    def model(stretch: Any, noise: Array) -> Any:
        B = correlation * np.sqrt(np.outer(1 - noise, 1 - noise))
        terms = (CoregionTerm.near(stretched(kernel, stretch * 0.3**q), B, rank) for q, kernel in enumerate(kernels))
        variance = Parameter(noise if known is None else known, (1e-8, 10.0), (0.01, 5.0), fixed=known is not None)
        return conditioned(Coregion(tuple(terms), variance), X, Y)

    def with_own_noise(stretch: Any) -> Any:
        # Outputs that are mostly noise would otherwise drag the shared length scales down to fit it.
        errors = model(stretch, np.full(Y.shape[1], 0.1)).left_out()[0] - Y
        return model(stretch, np.clip(np.nanmean(errors**2, axis=0) * 0.8, 0.01, 0.98))

    return min(map(with_own_noise, stretches(kernels[0], X)), key=lambda found: found.loss).prior


def _best_smoothness(fit: Any) -> Fit:
    """Make the kernel smoother, or else rougher, for as long as the evidence grows."""

    def attempt(best: Any, nu: float) -> Fit:
        prior, (term,) = best.model.prior, best.model.prior.terms
        term = term._replace(kernel=smoothed(term.kernel, term.kernel.leaves()[0], nu))
        return _learn(replace(prior, terms=(term,)), fit.model.X, fit.model.Y, best.loss)

    return along_smoothness(fit, [(np.inf,), (1.5, 0.5)], attempt)


def _with_second_scale(fit: Any, fresh: Kernel, rank: int, separable: bool) -> Fit:
    """Try a second kernel beside the first, and keep it if it earns its hyperparameters by Akaike's criterion."""
    prior, (term,), X, Y = fit.model.prior, fit.model.prior.terms, fit.model.X, fit.model.Y
    # One kernel turns roughest when it has to stand for two scales.
    nu, leaf = max(getattr(term.kernel.leaves()[0], "nu", np.inf), 1.5), fresh.leaves()[0]
    if separable:  # both share the one matrix between the outputs, which keeps the structure
        slight = stretched(smoothed(fresh, leaf, min(nu, 2.5)), amplify=0.1)
        term = term._replace(kernel=slight + smoothed(fresh, leaf, np.inf))
        twofold = _learn(replace(prior, terms=(term,)), X, Y, fit.loss)
    else:
        known = prior.noise.value if prior.noise.fixed else None
        twofold = _learn(_start([smoothed(fresh, leaf, nu)] * 2, rank, X, Y, known), X, Y)
    return min(fit, twofold, key=lambda found: found.model.loss + _freedom(found))


def nested_rows(Y: Array, separable: bool, count: int, rng: np.random.Generator, along: Array | None) -> list[Any]:
    """Return growing sets of rows to learn on, up to `count`, in which rare outputs show. See `fair_order`."""
    seen = np.isfinite(Y)
    order = fair_order(np.where(seen, seen.sum(axis=0), np.inf).argmin(axis=1), rng, along)
    first = _FIRST_ROWS if separable else max(int(_FIRST_VALUES / seen.sum(axis=1).mean()), 40)
    return [np.sort(order[:size]) for size in growing(first, count)]


def fit_outputs(
    kernels: list[Kernel],
    rank: int,
    X: Array,
    Y: Array,
    subsets: list[Any],
    known: Array | None = None,
    *,
    choose: bool,
) -> Any:
    """Learn bound kernels on each subset in turn. With `choose`, the one Matérn may change, and gain a second.

    `known` fixes each output's noise variance.
    """
    (rows, *later), separable = subsets, is_separable(len(kernels), Y)
    stage("Learning the kernel")
    fit: Any = _learn(_start(kernels, rank, X[rows], Y[rows], known), X[rows], Y[rows])
    if choose:
        fit = _best_smoothness(fit)
        if Y.shape[1] <= _FEW_OUTPUTS or not separable:
            fit = _with_second_scale(fit, kernels[0], rank, separable)
    for rows in later:
        stage(f"Learning from {len(rows):,} rows")
        prior = fit.model.prior
        terms = tuple(term._replace(kernel=shrunk(term.kernel)) for term in prior.terms)
        fit = _learn(replace(prior, terms=terms), X[rows], Y[rows])
    return fit


def variance_inflation(fit: Any) -> float:
    """Return the factor on predictive variances that allows for the hyperparameters having been fitted.

    It is Akaike's final prediction error, ``(n + k) / (n − k)`` for n values and k effective parameters.
    """
    count = np.isfinite(fit.model.Y).sum()
    freedom = min(_freedom(fit) + fit.model.Y.shape[1], count / 2)
    return float((count + freedom) / (count - freedom))
