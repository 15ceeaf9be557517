"""Step the recursive filter's hyperparameters along the evidence of its sums, and say how sure they are."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.core.parameters import Parameter, flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.kernels import Custom, Kernel
from livegp.numerics.linalg import Factor
from livegp.numerics.scoring import Optimum, fisher_scoring
from livegp.online.buffer import INPUTS, TIME
from livegp.online.enkf import constants, hyperparameters
from livegp.online.enkf.evidence import SumsEvidence
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.priors import fine_term, lengthened, noise_parameter, scaled, started, template_of, usual_step
from livegp.online.enkf.state import NOISE_ROW, VARIANCE_ROW, EnsemblePrior

STEPS, SETTLED = 3, 0.02  # of Fisher scoring in one row, and the nats of a last step: 0.2 standard deviations
FINE_SHARE = 0.02  # the fine term's variance over the noise: enough to earn points, and too little to widen the band
FINE_POINTS, FINE_REACH = 64, 1.5  # automatic points resolve the range so finely; its length scale over their gaps
LEAST_REACH = 0.3  # of that length scale: below it the points are independent, and the evidence has no slope
CUSTOM_LEAPS = (4.0, 16.0, 64.0, 256.0)  # factors on parameters of unknown meaning; scoring bridges the gaps
TAILS = 4  # of those values; with it, 90% ranges held the length scale of 90 in 100 draws from a GP
NUISANCE = 1e3  # the most by which one cycle rescales the errors of past rows


class Doubt(NamedTuple):
    """The posterior of η about the reference, as the last scoring left it."""

    root: Array  # of its covariance
    limits: Record
    noise: float  # the reference's then
    Z: Array
    slopes: Array  # (∂K/∂η) K⁻¹ E[u], at those points


Scored = tuple[EnsemblePrior, float, Doubt]  # with the factor on the variance of the summed rows' errors


class Scorer:
    """The evidence of a filter's sums near `prior`."""

    def __init__(self, filter: EnsembleFilter, prior: EnsemblePrior) -> None:
        self.filter, self.prior, self.options, self.tally = filter, prior, filter.options, filter.sums.tally[0]
        rows, detector, options = filter.remembered(), filter.detector[0], filter.options
        X = np.vstack([rows[INPUTS:].T, filter.Z]) if options.points_given else rows[INPUTS:].T
        self.scaling, self.step = Scaling.of(X, filter.names), usual_step(rows[TIME])
        self.center = float(detector["center"] if options.mean is None else options.mean)
        variance = detector["variance"] + (detector["center"] - self.center) ** 2
        self.variance = float(variance if variance > constants.NO_WEIGHT else detector["center"] ** 2 or 1.0)
        self.noise = noise_parameter(options, self.variance)
        side = (FINE_POINTS if options.inducing is None else options.capacity) ** (1 / X.shape[1])
        self.fine_scales = FINE_REACH * math.sqrt(12) * self.scaling.spread / side
        # While the rows are few they all weigh by one noise, which the evidence sets. Later it only weighs them.
        self.young = self.tally["count"] <= self.tally["young"] and not self.tally["known_noise"]

    def advance(self, afresh: bool) -> Scored:
        """Step from the reference or, while even the units are a guess, `afresh` from the user's start."""
        start = None if afresh else self.prior
        kernel = self._bound(template_of(self.options, start), start)
        return self._settled(self._climb(kernel, STEPS * (self.tally["count"] > 2), afresh))

    def rivals(self) -> list[int]:
        """Return the rival starts: a rougher and a smoother kernel, and 0 for short length scales."""
        return [-1, 1, 0] if self.options.kernel is None or self._custom(self.prior.kernel) else [0]

    def challenge(self, change: int) -> Scored | None:
        """Step from a rival start, and return the result if it beats the reference."""
        own, template = template_of(self.options, self.prior), template_of(self.options, self.prior, change)
        kernel = self._bound(template, None if template is own else self.prior)
        custom = self._custom(kernel) if change else []
        unexplained = max(self.prior.noise, self.tally["square"])  # the errors include what the points miss
        if template is own and ((change and not custom) or unexplained < constants.MUCH_NOISE * self.variance):
            return None
        bar = self._climb(self._bound(own, self.prior), 0).found.loss - constants.CHANGE_COST
        if custom:
            parameters = kernel.parameters().values()
            leaps = ([p.times(leap**change) if p in custom else p for p in parameters] for leap in CUSTOM_LEAPS)
            kernel = min(map(kernel.with_parameters, leaps), key=lambda start: self._climb(start, 0).found.loss)
        elif change:
            kernel = scaled(kernel, constants.SMOOTHER_SCALE**change)
        elif (reach := self._reach(kernel)) > 1:
            kernel = scaled(kernel, 1 / reach)
        best = self._climb(kernel, STEPS, cutoff=bar)
        return self._settled(best) if best.found.loss < bar else None

    @staticmethod
    def _custom(kernel: Kernel) -> list[Parameter]:
        """Return the free, positive parameters of users' own formulas. Any may be a length or its inverse."""
        leaves = [leaf for leaf in kernel.leaves() if isinstance(leaf, Custom)]
        found = [getattr(leaf, name) for leaf in leaves for name in leaf.hyperparameters[1:]]
        return [p for p in found if p.positive and not p.fixed]

    def _reach(self, kernel: Kernel) -> float:
        """Return how many times longer than the fine term's a kernel's length scales are."""
        lengths = [p.value.min() for name, p in kernel.parameters().items() if name.endswith("lengthscale")]
        return float(min(lengths, default=0.0) / self.fine_scales.min())

    def _bound(self, template: Kernel, start: EnsemblePrior | None) -> Kernel:
        if self.options.inducing is not None:
            template = lengthened(template, LEAST_REACH * self.fine_scales)
        return started(template, self.options, self.scaling, self.variance, start)

    def _climb(self, kernel: Kernel, steps: int, afresh: bool = False, cutoff: float = np.inf) -> Optimum:
        parameters, std, noise = list(kernel.parameters().values()), math.sqrt(self.prior.noise), self.noise
        if not self.young:
            known = noise.fixed or bool(self.tally["known_noise"])
            noise = Parameter(std, (std / NUISANCE, std * NUISANCE), (std, 1.0), known)
        elif not afresh:
            noise = noise.at(std).times(1.0)
        root, count, Z = self.filter.sums.root, self.tally["count"], self.filter.Z

        def at(theta: Array) -> SumsEvidence:
            moved = kernel.with_parameters(rebuild(parameters, theta[:-1]))
            return SumsEvidence(root, count, Z, moved, math.exp(2 * theta[-1]) / self.prior.noise)

        return fisher_scoring(at, flatten([*parameters, noise]), SETTLED, cutoff, steps)

    def _settled(self, best: Optimum) -> Scored:
        point, options = best.point, self.options
        noise = self.noise.at(math.sqrt(self.prior.noise * point.scale**self.young)).times(1.0).plain() ** 2
        fine = fine_term(self.fine_scales, FINE_SHARE * noise * self.filter.control["learning"], self.variance)
        constant = constants.DIFFUSE * self.variance * (options.mean is None)
        prior = EnsemblePrior(point.kernel, noise, self.center, constant, self.step, self.variance, fine=fine)
        given = options.process_noise
        prior = replace(prior, rate=self.prior.rate if given is None else float(given.max() / (2 * prior.variance)))
        B, flat = hyperparameters.directions(prior), hyperparameters.flattened(prior, self.noise)[1]
        limits = hyperparameters.limits(options, prior, flat, B)
        free = limits["low"] < limits["high"]
        precision = B.T @ best.found.curvature @ B * np.outer(free, free) + np.diag(~free)
        root = Factor.of(Factor.of(precision).inverse()).L * free[:, None]
        # A kernel is known from only so many independent values, which leaves heavier tails than the curvature shows.
        root[:NOISE_ROW] *= math.sqrt(1 + TAILS / max(point.resolved, TAILS))
        spread = np.linalg.norm(root, axis=1)
        spread[:VARIANCE_ROW] *= 2  # a cap near the spread would wear it away, as the jitter varies about it
        limits["widest"] = np.maximum(limits["widest"], spread)
        if options.noise_std is not None and options.noise_std.value is not None:
            limits["start"][NOISE_ROW] = math.log(options.noise_std.value**2 / noise)
        return prior, point.scale, Doubt(root, limits, noise, self.filter.Z, point.slopes.T @ B[:-1])
