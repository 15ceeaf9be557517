"""Maximise a penalised evidence in few evaluations, by Newton steps on its approximate curvature."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat
from livegp.core.progress import tick
from livegp.numerics.evidence import Evidence, with_prior
from livegp.numerics.linalg import Factor

_FIRST_RADIUS, _LARGEST_RADIUS, _LEAST_RADIUS = 2.0, 4.0, 1e-3  # of the trust region, in any one log parameter
_TRUSTED = 0.6  # the region grows after a step that gains this share of its promise
_STEPS_LEFT = 8  # gains shrink from step to step, so no more than this many like the last remain
_DAMPED = 0.3  # Powell's damping: an update keeps this share of the curvature along the step


class Point(Protocol):
    """A model at one setting of its hyperparameters. Derivatives are asked for only where a step is kept."""

    loss: float

    def evidence(self) -> Evidence: ...


P = TypeVar("P", bound=Point)


class Optimum(NamedTuple, Generic[P]):
    """Where Fisher scoring ended. `found` includes the prior."""

    point: P
    found: Evidence
    converged: bool


def fisher_scoring(
    at: Callable[[Array], P], flat: Flat, tolerance: float, cutoff: float = np.inf, steps: int = 80
) -> Optimum[P]:
    """Step from `flat.theta` until the next promises to lower the loss by less than `tolerance`.

    Parameters
    ----------
    at
        Builds the model at a flat vector of hyperparameters.
    cutoff
        The loss of a competing model. Scoring stops once it plainly will not get there.
    steps
        The most that are taken.
    """
    theta, radius = flat.theta, _FIRST_RADIUS
    point = at(theta)
    found = with_prior(point.evidence(), flat, theta)
    curvature, gained = found.curvature, np.inf
    for _ in range(steps):
        step = scoring_step(found._replace(curvature=curvature), flat, theta, radius) - theta
        promised = -float((found.gradient + 0.5 * curvature @ step) @ step)
        hopeless = found.loss - _STEPS_LEFT * max(promised, gained) > cutoff
        if hopeless or (abs(promised) < tolerance and (gained == np.inf or gained < 4 * tolerance)):
            return Optimum(point, found, True)
        tick()
        trial = at(theta + step)
        gain = found.loss - trial.loss - flat.penalty(theta + step)
        if gain > 0:
            theta, point, before, gained = theta + step, trial, found, gain
            found = with_prior(point.evidence(), flat, theta)
            curvature = _secant(found.curvature, step, (found.gradient - before.gradient) * flat.free)
            radius = min(radius * 1.5, _LARGEST_RADIUS) if gain > _TRUSTED * promised else radius * 0.75
        else:
            radius, gained = min(radius, np.abs(step).max()) / 3, 0.0
            if radius < _LEAST_RADIUS:
                return Optimum(point, found, True)
    return Optimum(point, found, False)


def scoring_step(found: Evidence, flat: Flat, theta: Array, radius: Array | float) -> Array:
    """Return the next parameters: a Newton step within the bounds, damped until none moves more than `radius`.

    The curvature can be too small, and then steps overshoot: shrink `radius` when they do.
    """
    blocked = ((theta <= flat.low) & (found.gradient > 0)) | ((theta >= flat.high) & (found.gradient < 0))
    (moving,), step = (flat.free & ~blocked).nonzero(), np.zeros(len(theta))
    if len(moving):
        curvature = found.curvature.take(moving, axis=0).take(moving, axis=1)
        # Damping each parameter by its own gradient bounds its move without slowing the settled ones.
        curvature.flat[:: len(moving) + 1] += (np.abs(found.gradient) / radius)[moving] + 1e-9
        step[moving] = -Factor.of(curvature).solve(found.gradient[moving])
        step /= max(1.0, np.abs(step / radius).max())
    return np.where(flat.free, np.minimum(np.maximum(theta + step, flat.low), flat.high), theta)


def _secant(curvature: Array, step: Array, change: Array) -> Array:
    """Correct the curvature along the last step to what the gradient did there (a damped BFGS update)."""
    expected = curvature @ step
    assumed, seen = expected @ step, change @ step
    if not assumed > 0:
        return curvature
    if seen < _DAMPED * assumed:
        share = (1 - _DAMPED) * assumed / (assumed - seen)
        change, seen = share * change + (1 - share) * expected, _DAMPED * assumed
    return curvature + np.outer(change, change / seen) - np.outer(expected, expected / assumed)
