"""Fit a regression: check its options, read the rows, choose the method, and learn."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from livegp.batch.base import EXACT_ROWS, check_rows, covering, default_kernel, is_lazy, label_kernels, read_inputs
from livegp.batch.regression.tails import fit_student
from livegp.batch.targets import noise_parameter, read_rows
from livegp.core.arrays import LARGEST
from livegp.core.checks import check_choice, check_number, is_number, whole
from livegp.core.progress import progress, stage
from livegp.core.threads import cores
from livegp.inference.calibration import matched, variance_inflation
from livegp.inference.exact import Data, Fit, Prior
from livegp.inference.large.neighbourhoods import Pilot
from livegp.inference.large.rows import MemoryBlocks, RowBlocks
from livegp.inference.large.table import APPROXIMATIONS, PILOT_ROWS, LargeOptions, LargeTable, gross_rows
from livegp.inference.methods import METHODS, ExactMethod, Solution
from livegp.inference.metric import label_columns
from livegp.inference.outliers import fit_robustly
from livegp.inference.search import MEANS, Setting, fit_kernel
from livegp.inference.sparse import MOST_POINTS
from livegp.inference.structure import choose_kernel
from livegp.inference.subsets import drawn
from livegp.inference.variation import with_variation
from livegp.kernels import Matern, Product
from livegp.numerics.linalg import threads_for

_MOST_NEIGHBOURS = 1000  # each prediction factors a matrix of this order
_LEAST_SCALE = 0.25  # an approximation takes what it misses for noise, so bands on learned noise may shrink
_CHOICES = {
    "method": ("auto", *METHODS),
    "likelihood": ("gaussian", "student-t"),
    "mean": MEANS,
    "outliers": ("drop", "keep"),
    "log_target": (False, True),
    "inducing": ("greedy", "kmeans"),
    "optimize_inducing": (False, True),
    "varying_noise": ("auto", False, True),
}


def _checked(model: Any) -> LargeOptions:
    """Check a regressor's options, and return those that shape an approximation."""
    for name, choices in _CHOICES.items():
        check_choice(name, getattr(model, name), choices)
    if model.dof is not None and not (is_number(model.dof) and 2 < model.dof <= 1000):
        raise ValueError(f"dof must be None, or above 2 and at most 1,000, got {model.dof!r}.")
    check_number("prior_strength", model.prior_strength, 0, LARGEST)
    check_number("jitter", model.jitter, 0, 1)
    if model.varying_noise is True and model.likelihood != "gaussian":
        raise ValueError("varying_noise=True needs likelihood='gaussian'. Leave one of them out.")
    return LargeOptions(
        whole("n_inducing", model.n_inducing, 1, MOST_POINTS, optional=True),
        model.inducing,
        model.optimize_inducing,
        whole("n_neighbors", model.n_neighbors, 1, _MOST_NEIGHBOURS, optional=True),
    )


class Fitting:
    """One call of `GPRegressor.fit`, whose options are the attributes of `model`.

    Attributes
    ----------
    columns, rows
        The table's description, and its rows.
    data
        Those of the rows that are at hand: all, or a sample of a large Dask array.
    """

    rows: RowBlocks

    def __init__(self, model: Any, X: Any, y: Any, noise_std: Any) -> None:
        self._model, self._options = model, _checked(model)
        self._kernel, self._noise = noise_parameter(model.kernel, model.noise_std)
        # Under heavy tails, gross errors are the first suspects.
        self._screens = model.outliers == "drop" or model.likelihood == "student-t"
        if is_lazy(X):
            from livegp.batch.regression.lazy import DaskRows

            lazy = DaskRows(X, y, noise_std, self._kernel, model.log_target, model.method)
            self.columns, self._scaling, self.data = lazy.columns, lazy.scaling, lazy.sample
            self.rows = lazy if len(self.data.y) < lazy.count else MemoryBlocks(self.data)
        else:
            self.columns, inputs, self._scaling = read_inputs(X, self._kernel)
            self.data = read_rows(inputs, y, noise_std, model.log_target)
            self.rows = MemoryBlocks(self.data)
        automatic = self._kernel is None and model.likelihood == "gaussian"
        self._varies = automatic if model.varying_noise == "auto" else model.varying_noise
        self._kernel = self._kernel or default_kernel(self.columns)

    def run(self) -> Solution:
        """Learn the kernel and condition on the rows."""
        with progress():
            if self._model.likelihood == "gaussian":
                return self._gaussian(self.rows)
            if not isinstance(self.rows, MemoryBlocks):
                raise ValueError("likelihood='student-t' needs all rows in memory. Compute the Dask array first.")
            with threads_for(self.rows.count):
                return fit_student(lambda some: self._gaussian(MemoryBlocks(some)), self.data, self._model.dof)

    def _gaussian(self, rows: RowBlocks) -> Solution:
        found = self._exact(rows.data) if self._is_exact() and isinstance(rows, MemoryBlocks) else self._large(rows)
        constant = 0.5 * (rows.count - len(found.outliers)) * np.log(2 * np.pi)
        return found._replace(log_evidence=float(-found.loss - constant))

    def _is_exact(self) -> bool:
        method = self._model.method
        return method not in APPROXIMATIONS or (method == "auto" and self.rows.count <= EXACT_ROWS)

    def _exact(self, data: Data) -> Solution:
        check_rows(self.rows.count)
        with threads_for(len(data.y)):
            fit, out = self._robust(data)
            scale, dof = variance_inflation(fit)
        method = ExactMethod(fit.model.prior, fit.model.posterior(scale))
        return Solution(method, fit.model.loss, fit.converged, dof=dof, outliers=np.flatnonzero(out))

    def _large(self, rows: RowBlocks) -> Solution:
        method, rng = self._model.method, np.random.default_rng(self._model.random_state)
        with cores():
            stage("Choosing the kernel")
            fit = self._robust(rows.sample.take(drawn(len(rows.sample.y), PILOT_ROWS, rng)))[0]
            out = gross_rows(fit, rows, rng) if self._screens else np.zeros(0, int)
            pilot = Pilot(fit, self._plain(fit), self._learned)
            found = APPROXIMATIONS[method](LargeTable(rows, out, self._options, rng), pilot)
        learned_noise = not self._noise.fixed and np.isnan(rows.sample.known).all()
        scale, dof = matched(found.errors.error, found.errors.variance, _LEAST_SCALE if learned_noise else 1.0)
        if method == "auto":
            logging.getLogger("livegp").info("GPRegressor took method=%r for %d rows.", found.method.name, rows.count)
        return found._replace(method=found.method.scaled(scale), dof=dof, outliers=out)

    def _robust(self, data: Data) -> tuple[Fit, Any]:
        """Learn without the gross outliers. The noise may vary only then, or it would rise to excuse them."""
        fit, out = fit_robustly(self._learned, data) if self._screens else (self._learned(data), np.zeros(0, bool))
        if self._varies:
            labels, rng = label_columns(fit.model.prior.kernel), np.random.default_rng(self._model.random_state)
            fit = with_variation(fit, labels, self._kernel is None, self._is_exact(), rng)
        return fit, out

    def _learned(self, data: Data) -> Fit:
        setting, rng = self._setting(data), np.random.default_rng(self._model.random_state)
        if self._kernel is None:
            return choose_kernel(setting, label_kernels(self.columns), data, rng)
        return fit_kernel(setting.prior(covering(self._kernel, self.columns, self._scaling)), data, rng)

    def _plain(self, pilot: Fit) -> Prior | None:
        """Return a fresh, rough prior to compare with the pilot's, unless the kernel's form is settled."""
        if self._kernel is not None or self._scaling.default_columns == ():
            return None
        plain = self._setting(pilot.model.data).prior(Product.of(Matern(nu=0.5), *label_kernels(self.columns)))
        return replace(plain, variation=pilot.model.prior.variation, nugget=pilot.model.prior.nugget)

    def _setting(self, data: Data) -> Setting:
        model = self._model
        return Setting(self._scaling, data.y, self._noise, model.mean, model.prior_strength, model.jitter)
