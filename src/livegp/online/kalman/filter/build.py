"""Build a filter, at its prior, from bound kernel terms and inducing points."""

from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import Kernel
from livegp.kernels.lowering import embedded, lower
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.filter.belief import aligned_zeros, padded
from livegp.online.kalman.filter.dynamics import StateSpace, fading_rate
from livegp.online.kalman.filter.noise import PROFILE
from livegp.online.kalman.filter.state import CLOCKS, Filter
from livegp.online.kalman.learning.terms import Terms

_SMALL_MOVE = 0.1  # spreads: short beside any usual length scale


class InducingSet(NamedTuple):
    """Inducing points, the inverse of their covariance's factor, and how many places to keep free."""

    points: Array
    whitener: Array
    spare: int
    anchored: int = 0  # the first so many must stay, and have been moved there out of the triangle's order

    @classmethod
    def empty(cls, inputs: int) -> "InducingSet":
        """Return no points."""
        return cls(np.empty((0, inputs)), np.empty((0, 0)), 0)


def pair(terms: Terms, name: str) -> Any:
    """Return a drifting term's kernel over inputs and its rate of drift; None and 0 if there is no such term."""
    if name not in terms:
        return None, 0.0
    kernel, drift = terms[name].parts  # type: ignore[attr-defined]
    return kernel, fading_rate(drift)


def lengthscales(terms: Terms, scaling: Scaling) -> Array:
    """Return, for each input, how far it must move to matter, by the variance that a small move adds."""
    kernel, inputs = pair(terms, "function")[0], len(scaling.center) - 1
    if kernel is None:
        return np.empty(0)
    return scaling.spread[:inputs] / np.sqrt(_sensitivity(kernel, scaling, _SMALL_MOVE) + 1e-300)


def _sensitivity(kernel: Kernel, scaling: Scaling, spreads: float) -> Array:
    """Return the prior variance of the change in the function when each input in turn moves by so many spreads."""
    moved = scaling.center + np.diag(spreads * scaling.spread)
    moved[-1] = scaling.center
    K = kernel.matrix(moved, moved)
    return np.maximum(K[-1, -1] + K.diagonal()[:-1] - 2 * K[-1, :-1], 0.0)


def input_variances(terms: Terms, scaling: Scaling) -> Array:
    """Return the variance that each input adds to a prediction when nothing is known of it."""
    kernels = [pair(terms, name)[0] for name in ("function", "linear") if name in terms]
    return sum((_sensitivity(kernel, scaling, 1.0) for kernel in kernels), np.zeros(len(scaling.center) - 1))


def build_filter(terms: Terms, scaling: Scaling, mean: float, basis: InducingSet, copies: int) -> Filter:
    """Return a filter at its prior."""
    points, whitener, spare, anchored = basis
    inputs = len(scaling.center) - 1
    (function, rate), (linear, linear_rate) = pair(terms, "function"), pair(terms, "linear")
    M = padded(max(len(points) + spare, 1)) if inputs else 0
    slopes = (
        linear.features(scaling.center + scaling.spread[None])[0] / scaling.spread[:-1] if linear else [0.0] * inputs
    )
    space = StateSpace([1.0] * M + list(slopes), [rate] * M + [linear_rate] * inputs)
    for name in sorted(terms.keys() - {"noise", "function", "linear"}, key=lambda name: (name != "offset", name)):
        space.add(terms[name])
    n = padded(max(len(space.rates), 1)) + (tuned.WINDOW if inputs else 0)
    loading, rates = np.zeros(n), np.zeros(n)
    loading[: len(space.rates)], rates[: len(space.rates)] = space.loading, space.rates
    program = lower(function, scaling.center)
    places, square = aligned_zeros(copies, len(program.axes), M), aligned_zeros(copies, M, M)
    if len(points):
        places[:, :, : len(points)] = embedded(program.axes, np.array(points.T, order="C"))
        square[:, : len(points), : len(points)] = whitener
    noise, prior = (
        float(terms[name].diag(scaling.center[None])[0]) if name in terms else 0.0 for name in ("noise", "function")
    )
    whole = noise + prior + float(loading[M + inputs :] @ loading[M + inputs :])
    return Filter(
        program=program,
        basis=places,
        whitener=square,
        center=scaling.center[:-1].copy(),
        reach=tuned.LINEAR_REACH * scaling.spread[:-1],
        loading=loading,
        rates=rates,
        shears=np.array(space.shears, np.int64).reshape(-1, 2),
        waves=np.array(space.waves, float).reshape(-1, 3),
        input_variances=input_variances(terms, scaling),
        anchored=int(min(max(anchored, tuned.ANCHORED_SHARES[0] * M), tuned.ANCHORED_SHARES[1] * M)),
        triangular=0 if anchored else M,
        mean=float(mean),
        prior=prior,
        noise=noise,
        noise_profiles=np.zeros(0, PROFILE),
        nugget=tuned.NUGGET_OF_NOISE * noise + tuned.NUGGET_OF_PRIOR * whole + (tuned.ROUNDING * mean) ** 2,
        beliefs=aligned_zeros(copies, n + 1, n),
        slot_inputs=np.zeros((copies, len(program.axes), tuned.WINDOW)),
        slot_rows=aligned_zeros(copies, tuned.WINDOW, M + tuned.WINDOW),
        clocks=np.zeros((copies, CLOCKS)),
    )
