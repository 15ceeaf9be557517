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
from livegp.inference.inducing import Basis, greedy_points, kmeans_points
from livegp.inference.large.neighbourhoods import GROUPS, Neighbourhoods, local_posterior
from livegp.inference.large.peaks import missed_peaks
from livegp.inference.large.rows import HeldRows, Rows, copies, sampled
from livegp.inference.large.solution import Solution, rmse
from livegp.inference.metric import label_columns, learned_metric
from livegp.inference.outliers import gross
from livegp.inference.posterior import Posterior
from livegp.inference.sparse import Approximation, Sparse, Sums, optimised_points
from livegp.inference.subsets import drawn
from livegp.inference.vecchia import Vecchia, groups

PILOT_ROWS, JUDGED_ROWS = 1500, 2000
_LEARNING_WORK, _PASS_WORK = 2e9, 1e12  # rows times points squared
_FEW_POINTS, _LEARNING_POINTS, _POINTS, _MANY_POINTS = 400, 600, 1000, 2000


class Options(NamedTuple):
    """The settings of `GPRegressor` that shape an approximation."""

    n_inducing: int | None = None
    inducing: str = "greedy"
    optimize_inducing: bool = False
    n_neighbors: int | None = None


class Table:
    """All `rows` but the outliers at the positions `out`, with the ways to approximate a fit to them."""

    def __init__(self, rows: Rows, out: Any, options: Options, rng: np.random.Generator) -> None:
        self.rows, self.out, self.options, self.rng = rows, out, options, rng
        positions = sampled(rows.count)
        kept = ~np.isin(positions, out)
        self.sample = rows.sample.take(kept)
        self.judged = drawn(len(self.sample.y), JUDGED_ROWS, rng)
        self._among_kept = positions[kept] - np.searchsorted(out, positions[kept])

    def best(self, pilot: Prior, plain: Prior | None) -> Solution:
        """Return the better of Vecchia and VFE, finishing only those that may win. The arguments are `vecchia`'s."""
        search = self._neighbourhoods(pilot, plain)
        stage("Trying inducing points")
        some = self._some(_FEW_POINTS)
        priors = [pilot, search.first.model.prior]
        errors = [_sparse_error(prior, some, self._points(prior, _FEW_POINTS), False) for prior in priors]
        # Where a few points fall well short of a few neighbours, many points will fall short of many.
        if min(errors) > 1.2 * search.first.loss:
            return search.finished()
        sparse = self.sparse(priors[int(np.argmin(errors))], False)
        # More neighbours gain some percent, unless the points already explain all but the noise.
        left = Basis(sparse.posterior.kernel, sparse.posterior.Z, sparse.posterior.factor).features(some.X[:256])[1]
        margin = 1.0 if left.mean() < 0.02 * sparse.rmse**2 else 0.94
        if sparse.rmse <= margin * min(search.first.loss, search.pilot_error):
            return sparse
        local = search.finished()
        return sparse if sparse.rmse <= 1.005 * local.rmse else local

    def vecchia(self, pilot: Prior, plain: Prior | None) -> Solution:
        """Learn from nearest neighbours. `plain` is a fresh rival to `pilot`, or None if the user chose the kernel."""
        return self._neighbourhoods(pilot, plain).finished()

    def _neighbourhoods(self, pilot: Prior, plain: Prior | None) -> Neighbourhoods:
        judged = self._among_kept[self.judged]
        return Neighbourhoods(pilot, plain, self._kept(), judged, self.options.n_neighbors, self.rng)

    def _kept(self) -> Data:
        assert isinstance(self.rows, HeldRows)
        return self.rows.data.take(np.delete(np.arange(self.rows.count), self.out))

    def with_peaks(self, found: Solution, pilot: Fit, learned: Callable[[Data], Fit]) -> Solution:
        """If `found` flattens narrow peaks, learn a kernel from rows that show them. Return the better solution."""
        peaks = missed_peaks(found, pilot.model.posterior(), self.sample)
        if not len(peaks):
            return found
        stage("Learning narrow peaks")
        fit = learned(self.sample.take(np.union1d(peaks, drawn(len(self.sample.y), PILOT_ROWS, self.rng))))
        prior, data = fit.model.prior, self._kept()
        local = local_posterior(prior, data, self.options.n_neighbors)
        repeats = copies(data)[self._among_kept]
        on_peaks, errors = (local.left_out(self._among_kept[rows], repeats[rows]) for rows in (peaks, self.judged))
        # The judged rows stand for all the others.
        others = ~np.isin(self.judged, peaks) * len(self.sample.y) / len(self.judged)
        before = self.sample.y[peaks] - found.posterior.mean(self.sample.X[peaks])
        if on_peaks[0] @ on_peaks[0] + others @ errors[0] ** 2 >= before @ before + others @ found.errors[0] ** 2:
            return found
        loss = Vecchia(prior, data, groups(local.placed(data.X), GROUPS, self.rng)).loss
        return Solution("vecchia", prior, local, loss, fit.converged, errors)

    def sparse(self, prior: Prior, fitc: bool) -> Solution:
        """Learn on inducing points, starting at `prior`, and condition on all rows."""
        stage("Learning on inducing points")
        options = self.options
        most = options.n_inducing or int(np.clip(np.sqrt(_PASS_WORK / self.rows.count), _POINTS, _MANY_POINTS))
        Z, converged = self._points(prior, most), True
        # Where more points are needed, learning costs more than it adds to the start's.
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
        errors = approximation.left_out(posterior, self.sample.take(self.judged), copies(self.sample)[self.judged])
        return Solution("fitc" if fitc else "vfe", prior, posterior, loss, converged, errors)

    def _some(self, points: int) -> Data:
        """Return as many rows as learning on this many points can afford."""
        return self.sample.take(drawn(len(self.sample.y), max(int(_LEARNING_WORK / points**2), 6 * points), self.rng))

    def _points(self, prior: Prior, most: int) -> Array:
        # Below this, what the points miss is small beside the noise, and beside the error of the fit itself.
        small = min(0.01, 100 / self.rows.count) * float(np.median(prior.noise_of(self.sample.known)))
        Z = greedy_points(prior.covariance(), self.sample.X, most, self.rng, 0.0 if self.options.n_inducing else small)
        return Z if self.options.inducing == "greedy" else kmeans_points(prior.kernel, self.sample.X, len(Z), self.rng)


def gross_rows(pilot: Fit, rows: Rows, rng: np.random.Generator) -> Any:
    """Return the positions of all gross outliers, given a pilot that has left out its own."""
    stage("Screening rows")
    prior, data = pilot.model.prior, pilot.model.data
    rough = Sparse(prior, data, greedy_points(prior.covariance(), data.X, 200, rng), fitc=True)
    return np.array(rows.total(partial(_gross_in, rough.posterior(), prior)), int)


def _gross_in(posterior: Posterior, prior: Prior, block: Data, first: int) -> list[int]:
    return (first + np.flatnonzero(gross(posterior, prior, block))).tolist()


def _sums_in(approximation: Approximation, out: Any, block: Data, first: int) -> Sums:
    return approximation.sums(block.take(~np.isin(first + np.arange(len(block.y)), out)))


def _sparse_error(prior: Prior, data: Data, Z: Array, fitc: bool) -> float:
    model = Sparse(prior, data, Z, fitc)
    return rmse(model.approximation.left_out(model.posterior(), data, copies(data)))
