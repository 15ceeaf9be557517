"""Choose a Vecchia model: its kernel, the metric that its neighbours are near in, and their number."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import changed
from livegp.core.progress import stage
from livegp.inference.exact import Data, Fit, Prior, learn
from livegp.inference.large.rows import copies, sampled
from livegp.inference.local import LocalPosterior
from livegp.inference.methods import Solution, VecchiaMethod
from livegp.inference.metric import learned_metric
from livegp.inference.search import moved
from livegp.inference.structure import best_smoothness
from livegp.inference.vecchia import Vecchia, groups
from livegp.kernels import Rotated

GROUPS = 192  # of the likelihood's factors that stand for all
_COUNTS = (32, 64, 128, 256)  # of neighbours, tried in turn
TIE = 0.005  # errors that differ by less than this share are equal, and the cheaper model wins
_WITHIN_REACH = 1.03  # a kernel whose error is within this factor before it is learned again may yet win
_SAME_METRIC = 0.97  # the cosine between two metrics that find much the same neighbours


class Pilot(NamedTuple):
    """An exact fit to a few rows. They lie far apart, so it can be wrong about the short range."""

    fit: Fit
    plain: Prior | None  # a fresh Matérn to compare with it, or None if the kernel's form is the user's
    learn: Callable[[Data], Fit]  # makes such a fit to other rows


def nearest(prior: Prior, data: Data, count: int | None) -> VecchiaMethod:
    """Condition on `count` neighbours, or the usual number, in the prior's own metric."""
    return VecchiaMethod(prior, LocalPosterior(prior, data, learned_metric(prior.kernel, data.X), count or _COUNTS[1]))


class Neighbourhoods:
    """Learns by Vecchia's likelihood, finding the neighbours again whenever the metric has moved.

    Parameters
    ----------
    validation
        The positions of the rows whose leave-one-out error decides between models.
    count
        The number of neighbours, or None to choose it.

    Attributes
    ----------
    first
        The first model learned. Like every `Fit` here, its loss is its error on the validation rows.
    """

    def __init__(self, pilot: Pilot, data: Data, validation: Any, count: int | None, rng: np.random.Generator) -> None:
        stage("Learning from neighbours")
        self._pilot, self._plain = pilot.fit.model.prior, pilot.plain
        self._data, self._count, self._rng = data, count, rng
        self._validation, self._spread = (
            (validation, copies(data)[validation]),
            data.X[sampled(len(data.y))].std(axis=0),
        )
        self._arrange(learned_metric(self._pilot.kernel, data.X))
        self.first = self._learned(self._start(self._plain or self._pilot), data)

    @cached_property
    def pilot_error(self) -> float:
        """The error under the pilot's hyperparameters."""
        return self._error(self._pilot)

    def finished(self) -> Solution:
        """Try other kernels, then more neighbours for as long as they help."""
        stage("Choosing the kernel and the neighbours")
        fit = self.first
        if self._plain is not None:
            fit = best_smoothness(fit, 0, self._learned)
            leaves = self._pilot.kernel.leaves()
            is_richer = len(leaves) > len(self._plain.kernel.leaves()) or isinstance(leaves[0], Rotated)
            if is_richer and self.pilot_error < _WITHIN_REACH * fit.loss:
                fit = min(fit, self._learned(self._pilot, self._data), key=lambda found: found.loss)
        method, found = nearest(fit.model.prior, self._data, self._count), list[Solution]()
        for count in [self._count] if self._count else _COUNTS:
            method = replace(method, posterior=changed(method.posterior, count=count))  # which shares the tree
            errors = method.left_out(self._data, *self._validation)
            if found and errors.rmse > (1 - TIE) * found[-1].errors.rmse:
                break
            found.append(Solution(method, fit.model.loss, fit.converged, errors))
        return found[-1]

    def _start(self, prior: Prior) -> Prior:
        """Return the best of several length scales, down to the spacing of the rows."""
        n, d = self._data.X.shape
        noisy = replace(prior, noise=self._pilot.noise)
        stretches = np.geomspace(0.25, min(4 * n ** (-1 / d), 0.1), 4)
        starts = [prior, noisy, *(moved(prior, stretch) for stretch in stretches)]
        return min(starts, key=lambda start: Vecchia(start, self._data, self._groups[::4]).loss)

    def _arrange(self, metric: Array) -> None:
        self._metric, self._groups = metric, groups((self._data.X - self._data.X[0]) * metric, GROUPS, self._rng)

    def _learned(self, prior: Prior, data: Data, cutoff: float = np.inf) -> Fit:
        for again in 3, 2, 1, 0:
            fit = learn(prior, data, build=partial(Vecchia, factors=self._groups))
            prior = fit.model.prior
            metric = learned_metric(prior.kernel, data.X)
            new, old = metric * self._spread, self._metric * self._spread
            if not again or new @ old >= _SAME_METRIC * np.linalg.norm(new) * np.linalg.norm(old):
                break
            self._arrange(metric)
        return fit._replace(loss=self._error(prior))

    def _error(self, prior: Prior) -> float:
        return nearest(prior, self._data, self._count).left_out(self._data, *self._validation).rmse
