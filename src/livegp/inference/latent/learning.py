"""Learn a kernel from an approximate evidence, with each kernel's length scales tied by a learned prior.

Labels say far less than measurements, and one free length scale per input overfits them. So
``log ℓⱼ = log typicalⱼ + s + δⱼ``, with ``δⱼ ~ N(0, width²)``, and the evidence chooses the width. Zero leaves one
length scale for all standardised inputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat, flatten, rebuild
from livegp.kernels import Kernel
from livegp.numerics.evidence import Evidence, effective_count
from livegp.numerics.linalg import Factor
from livegp.numerics.scoring import fisher_scoring

Infer = Callable[[Kernel, Any], Any]  # from a kernel and the state of an earlier fit, or None, to a fit
_WIDTHS = (0.25, 0.5, 1.0, 2.0)  # from length scales that are nearly equal to ones that are nearly free
_CURVATURE_SHARE = 0.5  # sites give way as the kernel changes, so the curvature at fixed sites is too large


class KernelSpec(NamedTuple):
    """A bound kernel, the names of its length scales that are tied, and the width of their prior."""

    kernel: Kernel
    tied: tuple[str, ...] = ()
    width: float = 0.0


class LearnedKernel(NamedTuple):
    """A kernel at its best, and the fit under it.

    Attributes
    ----------
    loss
        The negative log posterior of the hyperparameters.
    freedom
        The effective number of hyperparameters that the rows have set.
    widest
        The width that the evidence would prefer, judged from here.
    """

    spec: KernelSpec
    fit: Any
    loss: float
    freedom: float = 0.0
    widest: float = 0.0
    converged: bool = True


class _TiedPoint:
    """A fit, seen from the coordinates that are optimised."""

    def __init__(self, fit: Any, kernel: Kernel, jacobian: Array) -> None:
        self.fit, self.kernel, self.jacobian, self.loss = fit, kernel, jacobian, fit.loss

    def evidence(self) -> Evidence:
        loss, gradient, curvature = self.fit.evidence()
        return Evidence(loss, gradient @ self.jacobian, _CURVATURE_SHARE * self.jacobian.T @ curvature @ self.jacobian)


def _coordinates(spec: KernelSpec) -> tuple[Flat, Array, Any]:
    """Return the kernel's parameters followed by each s, the matrix that adds s back, and the mask of the δ."""
    parameters = spec.kernel.parameters()
    flat = flatten(parameters.values())
    names = np.repeat(list(parameters), [parameter.value.size for parameter in parameters.values()])
    groups = np.array([names == name for name in spec.tied], float).reshape(-1, len(names))
    tied, means = groups.any(axis=0), groups / groups.sum(axis=1, keepdims=True)
    level, low, high = (means @ (values - flat.prior_mean) for values in (flat.theta, flat.low, flat.high))
    own = flat._replace(
        theta=flat.theta - level @ groups,
        prior_precision=np.where(tied, (spec.width or 1.0) ** -2, flat.prior_precision),
        free=flat.free & (~tied | (spec.width > 0)),
    )
    shared = Flat(level, low, high, 0 * level, means @ flat.prior_precision, np.ones(len(groups), bool))
    joined = Flat(*map(np.concatenate, zip(own, shared, strict=True)))
    return joined, np.hstack([np.eye(len(names)), groups.T]), np.append(tied, np.zeros(len(groups), bool))


def learn(spec: KernelSpec, infer: Infer, tolerance: float, start: Any = None, cutoff: float = np.inf) -> LearnedKernel:
    """Optimise from `spec`. `start` is the state of a fit to the same rows, and `cutoff` is as in `fisher_scoring`."""
    flat, jacobian, tied = _coordinates(spec)
    parameters, best = list(spec.kernel.parameters().values()), np.inf
    if not flat.free.any():
        fit = infer(spec.kernel, start)
        return LearnedKernel(spec, fit, fit.loss)

    def at(theta: Array) -> _TiedPoint:
        nonlocal start, best
        kernel = spec.kernel.with_parameters(rebuild(parameters, jacobian @ theta))
        fit = infer(kernel, start)
        if fit.loss < best:
            start, best = fit.state, fit.loss
        return _TiedPoint(fit, kernel, jacobian)

    point, found, converged = fisher_scoring(at, flat, tolerance, cutoff)
    spec = spec._replace(kernel=point.kernel)
    freedom = effective_count(flat, found.curvature[np.ix_(flat.free, flat.free)])
    widest = _best_width(found, _coordinates(spec)[0], tied) if tied.any() else 0.0
    return LearnedKernel(spec, point.fit, found.loss, freedom, widest, converged)


def _best_width(found: Evidence, flat: Flat, tied: Any) -> float:
    """Return the width with the most evidence, taking the loss to be quadratic in the hyperparameters."""
    gap, moving = (flat.theta - flat.prior_mean) * tied, flat.free | tied
    before = flat.prior_precision * flat.free * tied

    def loss(width: float) -> float:
        change = tied / width**2 - before
        factor = Factor.of((found.curvature + np.diag(change))[np.ix_(moving, moving)])
        gain = np.square(factor.whiten((found.gradient + change * gap)[moving])).sum()
        return change @ gap**2 - gain + factor.logdet() + 2 * tied.sum() * np.log(width)

    best = min((1e-2, *_WIDTHS), key=loss)
    return best if loss(best) < loss(1e-2) - 1 else 0.0
