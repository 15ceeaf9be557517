"""Learn under Kronecker structure with few eigendecompositions: each one serves to optimise B and the noise."""

from functools import cached_property

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat
from livegp.inference.outputs.coregionalisation import Coregion
from livegp.inference.outputs.kronecker import Kronecker
from livegp.numerics.evidence import Evidence, with_prior
from livegp.numerics.linalg import Factor
from livegp.numerics.scoring import Optimum, fisher_scoring


class _Profile:
    """The best model under a prior's kernel, as a point in the kernel's hyperparameters, which are the first `size`."""

    def __init__(self, prior: Coregion, X: Array, Y: Array, size: int, tolerance: float) -> None:
        flat, first = prior.flat(), Kronecker(prior, X, Y)
        self.size, self.rest = size, flat._replace(free=flat.free & (np.arange(len(flat.free)) >= size))
        self.model, found, _ = fisher_scoring(lambda theta: first.remixed(prior.at(theta)), self.rest, tolerance)
        self.model.holds_kernel, self.loss = False, found.loss
        self.theta = self.model.prior.flat().theta

    @cached_property
    def whole(self) -> Evidence:
        """The derivatives in all hyperparameters, without their prior."""
        return self.model.evidence()

    def evidence(self) -> Evidence:
        """Return the derivatives as the other hyperparameters follow."""
        _, gradient, curvature = with_prior(self.whole, self.rest, self.theta)
        own, rest = slice(self.size), np.flatnonzero(self.rest.free)
        following = Factor.of(curvature[np.ix_(rest, rest)]).whiten(curvature[rest, own])
        return Evidence(self.loss, gradient[own], curvature[own, own] - following.T @ following)


def profile_scoring(prior: Coregion, X: Array, Y: Array, tolerance: float, cutoff: float) -> Optimum[Kronecker]:
    """Return what `fisher_scoring` would for a `Kronecker` model."""
    flat, size = prior.flat(), sum(p.value.size for p in prior.terms[0].kernel.parameters().values())
    best: _Profile | None = None

    def at(theta: Array) -> _Profile:
        nonlocal best
        point = _Profile(prior.at(np.append(theta, (best or flat).theta[size:])), X, Y, size, tolerance / 8)
        best = point if best is None or point.loss < best.loss else best
        return point

    point, _, converged = fisher_scoring(at, Flat(*(values[:size] for values in flat)), tolerance, cutoff)
    return Optimum(point.model, with_prior(point.whole, flat, point.theta), converged)
