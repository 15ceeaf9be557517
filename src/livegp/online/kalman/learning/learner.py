"""Learn hyperparameters from samples of remembered rows, one scoring step at a time."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, flatten, rebuild
from livegp.kernels.base import Derivatives, on_diagonal
from livegp.numerics.evidence import Evidence, Marginal, loss, with_prior
from livegp.numerics.scoring import scoring_step
from livegp.online.buffer import JUMPS, NOISE, Y
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.drifting import accumulate
from livegp.online.kalman.learning.samples import Sample
from livegp.online.kalman.learning.terms import Terms, parameters_of, total, with_parameters


def covariance(terms: Terms, sample: Sample) -> tuple[Array, Derivatives]:
    """Return the lower triangle of remembered rows' covariance, with their own noise and the level's jumps."""
    rows, design, doubt = sample
    jumps = rows[:, JUMPS] - rows[0, JUMPS]
    K = np.minimum.outer(jumps, jumps) if jumps[-1] > 0 else np.zeros((len(rows), len(rows)))
    columns = np.ascontiguousarray(design.T)
    rest = [accumulate(term, columns, K) for name, term in terms.items() if name != "noise"]
    noise, unknown = terms["noise"].diag(design), np.isnan(rows[:, NOISE])
    K.flat[:: len(K) + 1] += doubt + np.where(unknown, noise, rows[:, NOISE] + 1e-6 * noise)
    # The noise is the first parameter.
    return K, lambda W, alpha: np.concatenate(
        [on_diagonal(noise * unknown, W, alpha), *(pull(W, alpha) for pull in rest)]
    )


def gain_of(terms: Terms, sample: Sample, mean: float, names: list[str]) -> list[float]:
    """Return the log score, summed over predicting each row from those before, that each named term adds."""
    K, y = covariance(terms, sample)[0], sample.rows[:, Y] - mean
    whole = loss(K, y)
    return [loss(K - terms[name].matrix(sample.design, sample.design), y) - whole for name in names]


@dataclass
class Learner:
    """The hyperparameters, with a fading quadratic summary of the samples that led to them."""

    terms: Terms
    summary: Evidence | None = None
    radius: Array = field(default_factory=lambda: np.empty(0))
    last_step: Array = field(default_factory=lambda: np.empty(0))

    def free(self) -> bool:
        """Whether there is anything to learn."""
        return not all(parameter.fixed for parameter in parameters_of(self.terms))

    def adopt(self, terms: Terms, warm: bool, sources: Array | None = None) -> None:
        """Take on freshly bound terms. If `warm`, values that the data had moved or pinned down carry over.

        If the columns have changed, `sources` has the old position of each, or -1.
        """
        old = total(self.terms).parameters() if warm else {}
        new = total(terms).parameters()
        # A trend as long as the stream grows with it, as its prior does.
        trend = old.get("trend.lengthscale")
        growing = trend is not None and trend.prior is not None and trend.value > tuned.TREND_GROWING * trend.prior[0]
        carried, information = [], self._information(old) if warm else {}
        resized = [p.value.size for p in old.values()] != [p.value.size for p in new.values()]
        reordered = sources is not None and not np.array_equal(sources, np.arange(len(sources)))
        for name, parameter in new.items():
            before = old.get(name)
            if before is not None and not parameter.fixed and not before.fixed and not name.endswith(".period"):
                assert before.prior is not None and parameter.bounds is not None
                value = before.value[()]  # a number, on which arithmetic is quicker
                learned = (abs(value / before.prior[0] - 1) > tuned.MOVED) | (information[name] > before.prior[1] ** -2)
                if sources is not None and value.ndim:
                    learned, value = learned[sources] & (sources >= 0), value[sources]
                if growing and name.startswith("trend.") and parameter.prior:
                    learned, value = np.True_, value / before.prior[0] * parameter.prior[0]
                if learned.any():
                    parameter = parameter.at(np.where(learned, value, parameter.value).clip(*parameter.bounds))
            carried.append(parameter)
        self.terms = with_parameters(terms, carried)
        if list(old) != list(new) or resized or reordered:
            self.forget()

    def _information(self, parameters: dict[str, Parameter]) -> dict[str, Any]:
        """Return the summary's curvature in its `parameters` that have a value per input, and 0 for the others.

        The others rightly grow with their priors, as a stream's span and spread do.
        """
        if self.summary is None:
            return dict.fromkeys(parameters, 0.0)
        found, stop, diagonal = {}, 0, self.summary.curvature.diagonal()
        for name, parameter in parameters.items():
            stop += parameter.value.size
            found[name] = diagonal[stop - parameter.value.size : stop] if parameter.value.ndim else 0.0
        return found

    def consider(self, starts: list[Terms], sample: Sample, mean: float) -> None:
        """Start again from one of `starts` if it explains a sample better: steps alone cannot leave a poor optimum."""
        losses = [loss(covariance(t, sample)[0], sample.rows[:, Y] - mean) for t in (self.terms, *starts)]
        if best := int(np.argmin(losses)):
            self.terms = starts[best - 1]
            self.forget()

    def forget(self) -> None:
        """Drop the summary, so that the next samples alone decide."""
        size = sum(parameter.value.size for parameter in parameters_of(self.terms))
        self.summary, self.radius, self.last_step = None, np.full(size, tuned.RADIUS), np.zeros(size)

    def step(self, sample: Sample, mean: float, keep: float) -> float:
        """Take a scoring step on a sample and `keep` of the summary. Return the nats that it expects to gain."""
        parameters = parameters_of(self.terms)
        flat = flatten(parameters)
        found = Marginal(partial(covariance, self.terms, sample), sample.rows[:, Y] - mean).evidence()
        if self.summary is not None:
            found = Evidence(
                0.0, found.gradient + keep * self.summary.gradient, found.curvature + keep * self.summary.curvature
            )
        posterior = with_prior(found, flat, flat.theta)
        step = scoring_step(posterior, flat, flat.theta, self.radius) - flat.theta
        self.summary = Evidence(0.0, found.gradient + found.curvature @ step, found.curvature)
        growth = np.where(step * self.last_step < 0, tuned.RADIUS_SHRINK, tuned.RADIUS_GROWTH)
        self.radius = (self.radius * growth).clip(tuned.LEAST_RADIUS, tuned.RADIUS)
        self.last_step = step
        self.terms = with_parameters(self.terms, rebuild(parameters, flat.theta + step))
        return -0.5 * float(posterior.gradient @ step)
