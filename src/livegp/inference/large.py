"""Fit a large table: an exact pilot on a few rows, an approximation learned on many, and one pass over all.

Kernels and methods compete by their leave-one-out error on the same rows. Their evidences would not do: one is a
bound and another an estimate, and both are ruled by near-duplicate rows where a table has them.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from livegp.arrays import Array
from livegp.inference.calibration import matched
from livegp.inference.exact import Data, Fit, Prior, learn
from livegp.inference.inducing import greedy_points, kmeans_points
from livegp.inference.local import LocalPosterior
from livegp.inference.metric import label_columns, learned_metric
from livegp.inference.outliers import gross
from livegp.inference.posterior import Posterior
from livegp.inference.rows import HeldRows, Rows, copies, drawn, sampled
from livegp.inference.search import moved
from livegp.inference.sparse import Approximation, Sparse, Sums, optimised_points
from livegp.inference.structure import best_smoothness
from livegp.inference.vecchia import Vecchia, groups
from livegp.inference.work import stage
from livegp.kernels import Matern

PILOT_ROWS, JUDGED_ROWS = 1500, 3000
_GROUPS = 256
_LEARNING_WORK, _PASS_WORK = 2e9, 1e12  # rows times points squared
_FEW_POINTS, _POINTS, _MANY_POINTS = 400, 1000, 2000
_NEIGHBOURS = (32, 64, 128, 256)


class Options(NamedTuple):
    """The settings of `GPRegressor` that shape an approximation."""

    n_inducing: int | None = None
    inducing: str = "greedy"
    optimize_inducing: bool = False
    n_neighbors: int | None = None


class Solution(NamedTuple):
    """A fitted approximation. `errors` holds the judged rows' leave-one-out errors, then their variances."""

    method: str
    prior: Prior
    posterior: Any
    loss: float
    converged: bool
    errors: tuple[Array, Array]

    @property
    def rmse(self) -> float:
        """The error on the judged rows."""
        return _rmse(self.errors)

    def calibrated(self, learned_noise: bool) -> tuple[Any, float]:
        """Return the posterior with bands that match the errors, and the degrees of freedom of their shape."""
        scale, dof = matched(*self.errors, 0.25 if learned_noise else 1.0)
        local = isinstance(self.posterior, LocalPosterior)
        return self.posterior.using(scale=scale) if local else replace(self.posterior, scale=scale), dof


class Table:
    """All `rows` but the outliers at the positions `out`, with the ways to approximate a fit to them."""

    def __init__(self, rows: Rows, out: Any, options: Options, rng: np.random.Generator) -> None:
        self.rows, self.out, self.options, self.rng = rows, out, options, rng
        positions = sampled(rows.count)
        kept = ~np.isin(positions, out)
        self.sample = rows.sample.take(kept)
        self.judged = drawn(len(self.sample.y), JUDGED_ROWS, rng)
        judged = positions[kept][self.judged]
        self._judged_among_kept = judged - np.searchsorted(out, judged)

    def best(self, pilot: Prior, plain: Prior | None) -> Solution:
        """Return the better of Vecchia and VFE. The arguments are those of `vecchia`."""
        local = self.vecchia(pilot, plain)
        few = local.posterior.using(count=_NEIGHBOURS[0])
        stage("Trying inducing points")
        some = self._some(_FEW_POINTS)
        priors = [pilot, local.prior]
        errors = [_sparse_error(prior, some, self._points(prior, _FEW_POINTS), False) for prior in priors]
        # Where a few points fall well short of a few neighbours, many points will fall short of many.
        if min(errors) > 1.15 * _rmse(few.left_out(*self._held[1])):
            return local
        sparse = self.sparse(priors[int(np.argmin(errors))], False)
        return sparse if sparse.rmse <= 1.005 * local.rmse else local

    def sparse(self, prior: Prior, fitc: bool) -> Solution:
        """Learn on inducing points, starting at `prior`, and condition on all rows."""
        stage("Learning on inducing points")
        options = self.options
        most = options.n_inducing or int(np.clip(np.sqrt(_PASS_WORK / self.rows.count), _POINTS, _MANY_POINTS))
        Z, converged = self._points(prior, most), True
        # Where so many points are needed, learning costs more than it adds to the start's.
        if len(Z) < most or options.n_inducing or options.optimize_inducing:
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

    @cached_property
    def _held(self) -> tuple[Data, tuple[Any, Any]]:
        """All rows that are kept; and the judged ones' positions among them, with their `copies`."""
        assert isinstance(self.rows, HeldRows)
        data = self.rows.data.take(np.delete(np.arange(self.rows.count), self.out))
        return data, (self._judged_among_kept, copies(data)[self._judged_among_kept])

    def vecchia(self, pilot: Prior, plain: Prior | None) -> Solution:
        """Learn from nearest neighbours. `plain` is a fresh rival to `pilot`, or None if the user chose the kernel.

        A pilot's rows lie far apart, so it can be wrong about the short range that matters here.
        """
        stage("Learning from neighbours")
        data, judged = self._held
        search = _Neighbourhoods(data, judged, self.options.n_neighbors or _NEIGHBOURS[1], self.rng, pilot)
        fit = search.from_cold(pilot if plain is None else plain, pilot)
        if plain is not None:
            if isinstance(plain.kernel.leaves()[0], Matern):
                fit = best_smoothness(fit, 0, search.learned)
            if len(pilot.kernel.leaves()) > len(plain.kernel.leaves()) and search.error(pilot) < 1.03 * fit.loss:
                fit = min(fit, search.learned(pilot, data), key=lambda found: found.loss)
        stage("Choosing the neighbours")
        prior, best = fit.model.prior, None
        posterior = search.posterior(prior)
        for count in [self.options.n_neighbors] if self.options.n_neighbors else _NEIGHBOURS:
            trial = posterior.using(count=count)
            found = Solution("vecchia", prior, trial, fit.model.loss, fit.converged, trial.left_out(*judged))
            if best is not None and found.rmse > 0.995 * best.rmse:
                break
            best = found
        assert best is not None
        return best


class _Neighbourhoods:
    """Learns by Vecchia's likelihood, finding the neighbours again whenever the metric has moved."""

    def __init__(self, data: Data, judged: Any, count: int, rng: np.random.Generator, prior: Prior) -> None:
        self.data, self.judged, self.count, self.rng = data, judged, count, rng
        self._spread = data.X[sampled(len(data.y))].std(axis=0)
        self._arrange(prior, learned_metric(prior.kernel, data.X))

    def _arrange(self, prior: Prior, metric: Array) -> None:
        self._local = LocalPosterior(prior, self.data, metric, self.count)
        self._build = partial(Vecchia, factors=groups(self._local.placed(self.data.X), _GROUPS, self.rng))

    def _follow(self, prior: Prior) -> bool:
        """Arrange the rows in this prior's metric, unless they nearly are. Returns whether they moved."""
        metric = learned_metric(prior.kernel, self.data.X)
        a, b = metric * self._spread, self._local.metric * self._spread
        if a @ b >= 0.97 * np.linalg.norm(a) * np.linalg.norm(b):
            return False
        self._arrange(prior, metric)
        return True

    def posterior(self, prior: Prior) -> LocalPosterior:
        """Return the posterior in exactly this prior's metric."""
        return LocalPosterior(prior, self.data, learned_metric(prior.kernel, self.data.X), self.count)

    def error(self, prior: Prior) -> float:
        """Return the error on the judged rows."""
        return _rmse(self.posterior(prior).left_out(*self.judged))

    def learned(self, prior: Prior, data: Data, rival: float = np.inf) -> Fit:
        """Return what `learn` does, with `error` as the loss."""
        self._follow(prior)
        fit = learn(prior, data, build=self._build)
        for _ in range(3):
            if not self._follow(fit.model.prior):
                break
            fit = learn(fit.model.prior, data, build=self._build)
        return fit._replace(loss=self.error(fit.model.prior))

    def from_cold(self, prior: Prior, pilot: Prior) -> Fit:
        """Learn from the best of several length scales, down to the spacing of the rows."""
        self._follow(prior)
        spacing = len(self.data.y) ** (-1 / self.data.X.shape[1])
        noisy = replace(prior, noise=prior.noise if prior.noise.fixed else pilot.noise)
        starts = [prior, noisy, *(moved(prior, stretch) for stretch in np.geomspace(0.25, min(4 * spacing, 0.1), 4))]
        some = self._build.keywords["factors"][::4]
        return self.learned(min(starts, key=lambda start: Vecchia(start, self.data, some).loss), self.data)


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


def _rmse(errors: tuple[Array, Array]) -> float:
    return float(np.sqrt(np.mean(errors[0] ** 2)))


def _sparse_error(prior: Prior, data: Data, Z: Array, fitc: bool) -> float:
    model = Sparse(prior, data, Z, fitc)
    return _rmse(model.approximation.left_out(model.posterior(), data, copies(data)))
