"""Fit a large table: an exact pilot on a few rows, an approximation learned on many, and one pass over all.

Kernels and methods compete by their leave-one-out error on the same rows. Their evidences would not do: one is a
bound and another an estimate, and both are ruled by near-duplicate rows where a table has them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import stage
from livegp.inference.exact import Data, Fit, Prior, learn
from livegp.inference.inducing import greedy_points, kmeans_points
from livegp.inference.large.neighbourhoods import GROUPS, TIE, Neighbourhoods, Pilot, nearest
from livegp.inference.large.peaks import missed_peaks
from livegp.inference.large.rows import MemoryBlocks, RowBlocks, copies, sampled
from livegp.inference.methods import FITCMethod, Solution, VFEMethod
from livegp.inference.metric import label_columns, learned_metric
from livegp.inference.outliers import gross
from livegp.inference.posterior import Posterior
from livegp.inference.sparse import Approximation, Sparse, Sums, optimised_points
from livegp.inference.subsets import drawn
from livegp.inference.vecchia import Vecchia, groups

PILOT_ROWS, VALIDATION_ROWS = 1500, 2000  # as many as fit exactly in about a second; and as give an RMSE to 2%
_LEARNING_WORK, _PASS_WORK = 2e9, 1e12  # rows times points squared
_TRIAL_POINTS, _SCREENING_POINTS = 400, 200  # to try inducing points at all; and to find gross errors
_LEARNING_POINTS = 600  # where more are needed, learning costs more than it adds to the start's
_POINTS = 1000, 2000  # the range of the default's upper limit, within which `_PASS_WORK` sets it
_FAR_BEHIND = 1.2  # where a few points err this much more than a few neighbours, many will lose to many
_NEIGHBOURS_GAIN = 0.94  # more neighbours cut the error to about this share…
_ALL_EXPLAINED = 0.02  # …unless the points miss less than this share of the squared error
_NEGLIGIBLE = 0.01  # of the noise: what the points may leave unexplained


class LargeOptions(NamedTuple):
    """The settings of `GPRegressor` that shape an approximation."""

    n_inducing: int | None = None
    inducing: str = "greedy"
    optimize_inducing: bool = False
    n_neighbors: int | None = None


class LargeTable:
    """All `rows` but the outliers at the positions `out`, with the ways to approximate a fit to them."""

    def __init__(self, rows: RowBlocks, out: Any, options: LargeOptions, rng: np.random.Generator) -> None:
        self.rows, self.out, self.options, self.rng = rows, out, options, rng
        positions = sampled(rows.count)
        kept = ~np.isin(positions, out)
        self.sample = rows.sample.take(kept)
        self.validation = drawn(len(self.sample.y), VALIDATION_ROWS, rng)
        self._among_kept = positions[kept] - np.searchsorted(out, positions[kept])

    def best(self, pilot: Pilot) -> Solution:
        """Return the better of Vecchia and VFE. Rows that are not all in memory leave only VFE."""
        return (
            self._with_peaks(self._better(pilot), pilot) if isinstance(self.rows, MemoryBlocks) else self.sparse(pilot)
        )

    def vecchia(self, pilot: Pilot) -> Solution:
        """Learn from nearest neighbours."""
        return self._with_peaks(self._neighbourhoods(pilot).finished(), pilot)

    def _better(self, pilot: Pilot) -> Solution:
        """Finish only the methods that may win."""
        search = self._neighbourhoods(pilot)
        stage("Trying inducing points")
        some, priors = self._some(_TRIAL_POINTS), [pilot.fit.model.prior, search.first.model.prior]
        errors = [_sparse_error(prior, some, self._points(prior, _TRIAL_POINTS), False) for prior in priors]
        if min(errors) > _FAR_BEHIND * search.first.loss:
            return search.finished()
        sparse = self.sparse(pilot, start=priors[int(np.argmin(errors))])
        assert isinstance(sparse.method, VFEMethod)
        left, error = sparse.method.approximation().basis.features(some.X[:256])[1], sparse.errors.rmse
        margin = 1.0 if left.mean() < _ALL_EXPLAINED * error**2 else _NEIGHBOURS_GAIN
        if error <= margin * min(search.first.loss, search.pilot_error):
            return sparse
        local = search.finished()
        return sparse if error <= (1 + TIE) * local.errors.rmse else local

    def _neighbourhoods(self, pilot: Pilot) -> Neighbourhoods:
        return Neighbourhoods(
            pilot, self._kept(), self._among_kept[self.validation], self.options.n_neighbors, self.rng
        )

    def _kept(self) -> Data:
        assert isinstance(self.rows, MemoryBlocks)
        return self.rows.data.take(np.delete(np.arange(self.rows.count), self.out))

    def _with_peaks(self, found: Solution, pilot: Pilot) -> Solution:
        """If `found` flattens narrow peaks, learn a kernel from rows that show them. Return the better solution."""
        peaks = missed_peaks(found, pilot.fit.model.posterior(), self.sample)
        if not len(peaks):
            return found
        stage("Learning narrow peaks")
        fit = pilot.learn(self.sample.take(np.union1d(peaks, drawn(len(self.sample.y), PILOT_ROWS, self.rng))))
        prior, data = fit.model.prior, self._kept()
        local, kept = nearest(prior, data, self.options.n_neighbors), self._among_kept
        repeats = copies(data)[kept]
        on_peaks, errors = (local.left_out(data, kept[rows], repeats[rows]) for rows in (peaks, self.validation))
        # The validation rows stand for all the others.
        others = ~np.isin(self.validation, peaks) * len(self.sample.y) / len(self.validation)
        before, after = self.sample.y[peaks] - found.method.posterior.mean(self.sample.X[peaks]), on_peaks.error
        if after @ after + others @ errors.error**2 >= before @ before + others @ found.errors.error**2:
            return found
        loss = Vecchia(prior, data, groups(local.posterior.placed(data.X), GROUPS, self.rng)).loss
        return Solution(local, loss, fit.converged, errors)

    def sparse(self, pilot: Pilot, fitc: bool = False, start: Prior | None = None) -> Solution:
        """Learn on inducing points, from `start` or else the pilot's prior, and condition on all rows."""
        stage("Learning on inducing points")
        options, prior = self.options, start or pilot.fit.model.prior
        most = options.n_inducing or int(np.clip(np.sqrt(_PASS_WORK / self.rows.count), *_POINTS))
        Z, converged = self._points(prior, most), True
        if len(Z) <= _LEARNING_POINTS or options.n_inducing or options.optimize_inducing:
            some = self._some(len(Z))
            fit = learn(prior, some, build=partial(Sparse, Z=Z, fitc=fitc))
            # Too few points for the function can lead the evidence astray, above all under a small fixed noise.
            if _sparse_error(fit.model.prior, some, Z, fitc) <= 1.01 * _sparse_error(prior, some, Z, fitc):
                prior, converged = fit.model.prior, fit.converged
                Z = self._points(prior, most)
        if options.optimize_inducing:
            stage("Moving the inducing points")
            some, metric = self._some(len(Z)), learned_metric(prior.kernel, Z, 2)
            metric[label_columns(prior.kernel)] = 0.0
            Z = optimised_points(Sparse(prior, some, Z, fitc), metric)
            prior = learn(prior, some, build=partial(Sparse, Z=Z, fitc=fitc)).model.prior
        stage("Reading all rows")
        approximation = Approximation.of(prior, Z, fitc)
        posterior, loss = approximation.solved(self.rows.total(partial(_sums_in, approximation, self.out)))
        method = (FITCMethod if fitc else VFEMethod)(prior, posterior)
        errors = method.left_out(self.sample, self.validation, copies(self.sample)[self.validation])
        return Solution(method, loss, converged, errors)

    def _some(self, points: int) -> Data:
        """Return as many rows as learning on this many points can afford."""
        return self.sample.take(drawn(len(self.sample.y), max(int(_LEARNING_WORK / points**2), 6 * points), self.rng))

    def _points(self, prior: Prior, most: int) -> Array:
        # Below this, what the points miss is small beside the noise, and beside the error of the fit itself.
        small = min(_NEGLIGIBLE, 100 / self.rows.count) * float(np.median(prior.noise_at(self.sample)))
        Z = greedy_points(prior.covariance(), self.sample.X, most, self.rng, 0.0 if self.options.n_inducing else small)
        return Z if self.options.inducing == "greedy" else kmeans_points(prior.kernel, self.sample.X, len(Z), self.rng)


APPROXIMATIONS: dict[str, Callable[[LargeTable, Pilot], Solution]] = {
    "auto": LargeTable.best,
    "vfe": LargeTable.sparse,
    "fitc": partial(LargeTable.sparse, fitc=True),
    "vecchia": LargeTable.vecchia,
}


def gross_rows(pilot: Fit, rows: RowBlocks, rng: np.random.Generator) -> Any:
    """Return the positions of all gross outliers, given a pilot that has left out its own."""
    stage("Screening rows")
    prior, data = pilot.model.prior, pilot.model.data
    rough = Sparse(prior, data, greedy_points(prior.covariance(), data.X, _SCREENING_POINTS, rng), fitc=True)
    return np.array(rows.total(partial(_gross_in, rough.posterior(), prior)), int)


def _gross_in(posterior: Posterior, prior: Prior, block: Data, first: int) -> list[int]:
    return (first + np.flatnonzero(gross(posterior, prior, block))).tolist()


def _sums_in(approximation: Approximation, out: Any, block: Data, first: int) -> Sums:
    return approximation.sums(block.take(~np.isin(first + np.arange(len(block.y)), out)))


def _sparse_error(prior: Prior, data: Data, Z: Array, fitc: bool) -> float:
    model = Sparse(prior, data, Z, fitc)
    return float(np.sqrt(np.mean(model.approximation.left_out(model.posterior(), data, copies(data))[0] ** 2)))
