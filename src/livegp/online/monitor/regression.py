"""One sensor as a function of the others: linear, plus a sparse Gaussian process where held-out rows confirm one."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling
from livegp.inference.exact import Data, Prior, learn
from livegp.inference.inducing import InducingBasis, greedy_points
from livegp.numerics.linalg import Factor, block_diagonal
from livegp.online.monitor.selection import correlation_time, held_out, slope_prior, with_constant

MOST_LINEAR, MOST_CURVED = 16, 11  # inputs of each part
LEAST_NOISE = 1e-6  # of a sensor's variance: duplicates may differ by a thousandth of their spread
NU = 2.5  # Matérn: beyond the healthy rows its band widens sooner than the squared exponential's
_EVIDENCE_ROWS = 250  # enough to set a dozen length scales, at some milliseconds a step
_LONGEST_SCALE = 60.0  # spreads; along an input with a longer length scale the function is straight
_PRICE = 2.0  # of each slope and length scale, in deviance, as in Akaike's criterion
_SEARCH_PRICE = 8.0  # of having picked the inputs from many: among sensors that wander, some agree by chance
_CURVATURE = 0.8  # a Gaussian process is tried, and kept, if it leaves less than this share of the linear error


class Regression(NamedTuple):
    """For ``b = [1, x, correlations with the points]``: mean ``weightsᵀb``, variance ``variance + bᵀ form b``.

    Attributes
    ----------
    inputs
        Which of the columns offered make up `x`. The kernel reads the first ``len(lengthscale)``.
    points
        The inducing points, ``(len(lengthscale), m)``, in length scales.
    error, error_variance
        Of each healthy row when it was held out.
    """

    inputs: Array
    lengthscale: Array
    points: Array
    weights: Array
    variance: float
    form: Array
    error: Array
    error_variance: Array

    def loss(self) -> float:
        """Return the typical squared error on held-out rows. A few folds that lie apart do not decide it."""
        return float(np.abs(self.error).mean() ** 2)

    def beats(self, simpler: "Regression") -> bool:
        """Whether the held-out errors fall by more than chance explains, counting correlated errors as one."""
        gain = np.log((simpler.loss() + 1e-300) / (self.loss() + 1e-300)) * len(self.error)
        return bool(
            gain / correlation_time(self.error) > _SEARCH_PRICE + _PRICE * (len(self.inputs) + len(self.lengthscale))
        )


def regress(X: Array, y: Array, linear: Array, curved: Array, points: int, floor: float) -> Regression:
    """Return the simplest of a constant, a plane and a curved surface that predicts held-out rows well.

    `linear` and `curved` list the columns of `X` for each part, and `floor` is the least variance of the noise.
    """
    constant, plane = _plane(X, y, linear[:0], floor), _plane(X, y, linear, floor)
    best = plane if plane.beats(constant) else constant
    if len(curved) and best.loss() > 2 * floor and _looks_curved(X, y, linear, curved):
        surface = _surface(X, y, linear, curved, points, floor)
        # Against the plane, no proof is asked: wrongly kept, a plane is sure of itself far from the healthy rows.
        if surface.loss() < _CURVATURE * best.loss() and surface.beats(constant):
            return surface
    return best


def _plane(X: Array, y: Array, inputs: Array, floor: float) -> Regression:
    design, prior = with_constant(X[:, inputs]), slope_prior(len(inputs) + 1)
    factor = Factor.of(design.T @ design + np.diag(prior))
    weights = factor.solve(design.T @ y)
    residual = y - design @ weights
    noise, rows_per_value = max(float(residual.var()), floor), correlation_time(residual)
    error, leverage = held_out(design, y, prior)
    form, doubt = noise * rows_per_value * factor.inverse(), noise * (1 + rows_per_value * leverage)
    return Regression(inputs, np.empty(0), np.empty((0, 0)), weights, noise, form, error, doubt)


def _looks_curved(X: Array, y: Array, linear: Array, curved: Array) -> bool:
    """Whether squares, products and cubes explain much that a plane leaves. It spares most plants the search."""
    plane = with_constant(X[:, np.union1d(linear, curved)])
    products = [X[:, a] * X[:, b] for a, b in combinations_with_replacement(curved, 2)]
    left = []
    for design in plane, np.column_stack([plane, X[:, curved] ** 3, *products])[:, : len(y) // 3]:
        factor = Factor.of(design.T @ design + np.diag(slope_prior(design.shape[1])))
        left.append(np.square(y - design @ factor.solve(design.T @ y)).sum() / max(len(y) - design.shape[1], 1))
    return bool(left[1] < _CURVATURE * left[0])


def _hyperparameters(X: Array, y: Array, curved: int, floor: float) -> tuple[float, Array, float]:
    """Return the variance, length scales and noise of most evidence, for a kernel on the first `curved` columns."""
    rows = np.unique(np.linspace(0, len(y) - 1, _EVIDENCE_ROWS).astype(int))
    unit, typical = Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1])), np.full(curved, 2 * np.sqrt(curved))
    kernel = kernels.Matern(
        variance=Parameter(1.0, (1e-4, 1e2), (1.0, 2.0)),
        lengthscale=Parameter(typical, (0.1, 1e3), (typical, 2.0)),
        columns=range(curved),
        nu=NU,
    )
    trend = kernels.Constant(fixed(1.0)) + kernels.Linear(variance=fixed(1.0))
    noise = Parameter(max(0.02, floor), (max(floor, 1e-5), 10 + floor), (0.01, 3.0))
    start = Prior(kernel.bind(unit, 1.0), noise, trend.bind(unit, None))
    found = learn(start, Data(X[rows], y[rows], np.full(len(rows), np.nan)), tolerance=0.5).model.prior
    values = found.kernel.parameter_values()
    return values["variance"], values["lengthscale"], float(found.noise.value)


def _surface(X: Array, y: Array, linear: Array, curved: Array, points: int, floor: float) -> Regression:
    """Fit the fully independent training conditional (Snelson and Ghahramani, 2006) round a plane."""
    offered = np.r_[curved, np.setdiff1d(linear, curved)]
    amplitude, lengthscale, noise = _hyperparameters(X[:, offered], y, len(curved), floor)
    bent = lengthscale <= max(_LONGEST_SCALE, lengthscale.min())
    inputs, lengthscale = np.r_[curved[bent], np.setdiff1d(offered, curved[bent])], lengthscale[bent]
    scaled = X[:, curved[bent]] / lengthscale
    kernel = kernels.Matern(variance=amplitude, lengthscale=1.0, nu=NU).bind(Scaling.of(scaled), 1.0)
    basis = InducingBasis.of(kernel, greedy_points(kernel, scaled, points, np.random.default_rng(0), 0.05 * noise))
    features, unexplained = basis.features(scaled)
    scatter = np.sqrt(noise + unexplained)
    design = np.column_stack([with_constant(X[:, inputs]), features]) / scatter[:, None]
    prior = np.r_[1.0, np.full(len(inputs), float(len(inputs))), np.ones(len(basis.Z))]
    posterior = Factor.of(design.T @ design + np.diag(prior))
    error, leverage = held_out(design, y / scatter, prior)
    whitener = amplitude * basis.factor.whitener()
    to_design = block_diagonal(np.eye(1 + len(inputs)), whitener)
    doubt = posterior.whiten(to_design)
    form = doubt.T @ doubt - block_diagonal(np.zeros((1 + len(inputs),) * 2), whitener.T @ whitener)
    weights = to_design.T @ posterior.solve(design.T @ (y / scatter))
    return Regression(
        inputs, lengthscale, basis.Z.T, weights, noise + amplitude, form, error * scatter, scatter**2 * (1 + leverage)
    )
