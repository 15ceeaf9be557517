"""Fit a regression: check its options, read the rows, choose the method, and learn."""

import logging
from typing import Any

import numpy as np

from livegp.batch.base import covering, is_lazy, label_kernels, read_inputs, threads_for
from livegp.batch.regression.methods import EXACT_ROWS, METHODS, MOST_NEIGHBOURS, MOST_POINTS, Fitted, check_rows
from livegp.batch.regression.tails import fit_student
from livegp.batch.targets import noise_parameter, read_rows
from livegp.core.arrays import LARGEST
from livegp.core.checks import check_choice, check_number, is_number, whole
from livegp.core.progress import progress, stage
from livegp.core.threads import cores
from livegp.inference.calibration import allowance
from livegp.inference.exact import Data, Fit, Prior
from livegp.inference.large.rows import HeldRows, Rows
from livegp.inference.large.table import PILOT_ROWS, Options, Table, gross_rows
from livegp.inference.outliers import fit_resisting
from livegp.inference.search import MEANS, Setting, fit_kernel
from livegp.inference.structure import choose_kernel
from livegp.inference.subsets import drawn
from livegp.kernels import Matern, Product

_CHOICES = {
    "method": METHODS,
    "likelihood": ("gaussian", "student-t"),
    "mean": MEANS,
    "outliers": ("drop", "keep"),
    "log_target": (False, True),
    "inducing": ("greedy", "kmeans"),
    "optimize_inducing": (False, True),
}


def _checked(model: Any) -> Options:
    """Check a regressor's options, and return those that shape an approximation."""
    for name, choices in _CHOICES.items():
        check_choice(name, getattr(model, name), choices)
    if model.dof is not None and not (is_number(model.dof) and 2 < model.dof <= 1000):
        raise ValueError(f"dof must be None, or above 2 and at most 1,000, got {model.dof!r}.")
    check_number("prior_strength", model.prior_strength, 0, LARGEST)
    return Options(
        whole("n_inducing", model.n_inducing, 1, MOST_POINTS, optional=True),
        model.inducing,
        model.optimize_inducing,
        whole("n_neighbors", model.n_neighbors, 1, MOST_NEIGHBOURS, optional=True),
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

    rows: Rows

    def __init__(self, model: Any, X: Any, y: Any, noise_std: Any) -> None:
        self._model, self._options = model, _checked(model)
        self._kernel, self._noise = noise_parameter(model.kernel, model.noise_std)
        # Under heavy tails, gross errors are the first suspects.
        self._screens = model.outliers == "drop" or model.likelihood == "student-t"
        if is_lazy(X):
            from livegp.batch.regression.lazy import DaskRows

            lazy = DaskRows(X, y, noise_std, self._kernel, model.log_target, model.method)
            self.columns, self._scaling, self.data = lazy.columns, lazy.scaling, lazy.sample
            self.rows = lazy if len(self.data.y) < lazy.count else HeldRows(self.data)
        else:
            self.columns, inputs, self._scaling = read_inputs(X, self._kernel)
            self.data = read_rows(inputs, y, noise_std, model.log_target)
            self.rows = HeldRows(self.data)

    def run(self) -> Fitted:
        """Learn the kernel and condition on the rows."""
        with progress():
            if self._model.likelihood == "gaussian":
                return self._gaussian(self.rows)
            if not isinstance(self.rows, HeldRows):
                raise ValueError("likelihood='student-t' needs all rows in memory. Compute the Dask array first.")
            with threads_for(self.rows.count):
                return fit_student(lambda some: self._gaussian(HeldRows(some)), self.data, self._model.dof)

    def _gaussian(self, rows: Rows) -> Fitted:
        method = self._model.method
        if isinstance(rows, HeldRows) and (method == "exact" or (method == "auto" and self.rows.count <= EXACT_ROWS)):
            check_rows(self.rows.count)
            return self._exact(rows.data)
        return self._large(rows)

    def _exact(self, data: Data) -> Fitted:
        with threads_for(len(data.y)):
            fit, out = self._resisting(data)
            scale, dof = allowance(fit)
        bands = fit.model.posterior(scale), dof
        return Fitted.of("exact", fit.model, bands, fit.converged, np.flatnonzero(out), len(data.y))

    def _large(self, rows: Rows) -> Fitted:
        method, rng = self._model.method, np.random.default_rng(self._model.random_state)
        with cores():
            stage("Choosing the kernel")
            pilot = self._resisting(rows.sample.take(drawn(len(rows.sample.y), PILOT_ROWS, rng)))[0]
            out = gross_rows(pilot, rows, rng) if self._screens else np.zeros(0, int)
            table, prior = Table(rows, out, self._options, rng), pilot.model.prior
            if method in ("vfe", "fitc") or not isinstance(rows, HeldRows):
                found = table.sparse(prior, method == "fitc")
            else:
                found = (table.best if method == "auto" else table.vecchia)(prior, self._plain(pilot.model.data))
                found = table.with_peaks(found, pilot, self._learned)
        bands = found.calibrated(not prior.noise.fixed and bool(np.isnan(rows.sample.known).all()))
        if method == "auto":
            logging.getLogger("livegp").info("GPRegressor took method=%r for %d rows.", found.method, rows.count)
        return Fitted.of(found.method, found, bands, found.converged, out, rows.count)

    def _resisting(self, data: Data) -> tuple[Fit, Any]:
        return fit_resisting(self._learned, data) if self._screens else (self._learned(data), np.zeros(0, bool))

    def _learned(self, data: Data) -> Fit:
        setting, rng = self._setting(data), np.random.default_rng(self._model.random_state)
        if self._kernel is None:
            return choose_kernel(setting, label_kernels(self.columns), data, rng)
        return fit_kernel(setting.prior(covering(self._kernel, self.columns, self._scaling)), data, rng)

    def _plain(self, data: Data) -> Prior | None:
        """Return a fresh, rough prior as a rival to the pilot's, unless the kernel's form is settled."""
        if self._kernel is not None or self._scaling.default_columns == ():
            return None
        return self._setting(data).prior(Product.of(Matern(nu=0.5), *label_kernels(self.columns)))

    def _setting(self, data: Data) -> Setting:
        return Setting(self._scaling, data.y, self._noise, self._model.mean, self._model.prior_strength)
