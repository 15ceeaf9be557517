"""Gaussian process regression on a table."""

import warnings
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin

from livegp.arrays import Array
from livegp.batch.base import TableModel, covering, label_kernels, read_inputs, threads_for
from livegp.batch.columns import is_one_row
from livegp.batch.diagnosis import examine, listed, total_effects
from livegp.batch.lognormal import LogNormalPrediction
from livegp.batch.targets import noise_parameter, read_rows
from livegp.health import Health
from livegp.inference.calibration import allowance
from livegp.inference.exact import Data, Fit, extend, left_out
from livegp.inference.outliers import fit_resisting, newly_gross
from livegp.inference.search import MEANS, Setting, fit_kernel
from livegp.inference.structure import choose_kernel
from livegp.kernels import Kernel, Matern
from livegp.linalg import Factor
from livegp.prediction import Prediction
from livegp.streaming.inputs import noise_variances

MOST_ROWS = 15_000  # four matrices of this order take 7 GB
_CHOICES = {"method": ("auto", "exact"), "mean": MEANS, "outliers": ("drop", "keep"), "log_target": (False, True)}


class OutlierWarning(UserWarning):
    """Rows were left out of a fit as gross errors."""


class Gradient(NamedTuple):
    """The slopes of a prediction's `mean` and `std` in each input, both of shape ``(rows, inputs)``."""

    mean: Array
    std: Array


class GPRegressor(RegressorMixin, TableModel):
    """Gaussian process regression (kriging) that needs no scaling, encoding or tuning.

    Parameters
    ----------
    kernel
        None chooses one by evidence.
    method
        ``"auto"`` or ``"exact"``.
    noise_std
        None learns the noise, a number fixes it, and a `Parameter` gives it a start, bounds or a prior.
    mean
        ``"constant"`` or ``"linear"``, learned with its uncertainty; or ``"zero"``.
    log_target
        Model the logarithm of a positive target. Predictions are log-normal, in the target's own units;
        `noise_std` and the kernel's variances are on the log scale.
    prior_strength
        Multiplies the log prior of the hyperparameters; 0 is maximum likelihood.
    outliers
        ``"drop"`` leaves out gross errors in the target and names their rows; ``"keep"`` trusts every row.
    random_state
        Seeds the subsets that learning starts on, and `sample`.

    Attributes
    ----------
    outliers_
        The positions of the rows left out.
    prior_, posterior_, data_
        The learned `Prior`, its `Posterior`, and all rows given, on the modelled scale.

    Examples
    --------
    >>> X = np.linspace(0, 6, 30)[:, None]
    >>> GPRegressor().fit(X, np.sin(X[:, 0])).predict([[1.5]]).round(3)
    array([0.997])
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        method: str = "auto",
        *,
        noise_std: Any = None,
        mean: str = "constant",
        log_target: bool = False,
        prior_strength: float = 1.0,
        outliers: str = "drop",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.noise_std = noise_std
        self.mean = mean
        self.log_target = log_target
        self.prior_strength = prior_strength
        self.outliers = outliers
        self.random_state = random_state

    def fit(self, X: Any, y: Any, noise_std: Any = None) -> Self:
        """Learn the kernel and condition on the rows.

        `noise_std` is each row's known error, in the target's units; NaN leaves a row to the model's own noise.
        """
        self._check_settings()
        kernel, noise = noise_parameter(self.kernel, self.noise_std)
        columns, inputs, scaling = read_inputs(X, kernel)
        data = read_rows(inputs, y, noise_std, self.log_target)
        _check_rows(len(inputs))

        def learned(rows: Data) -> Fit:
            setting = Setting(scaling, rows.y, noise, self.mean, self.prior_strength)
            rng = np.random.default_rng(self.random_state)
            if kernel is None:
                return choose_kernel(setting, label_kernels(columns), rows, rng)
            return fit_kernel(setting.prior(covering(kernel, columns, scaling)), rows, rng)

        with threads_for(len(inputs)):
            fit, out = fit_resisting(learned, data) if self.outliers == "drop" else (learned(data), np.zeros(0, bool))
            scale, dof = allowance(fit)
        _warn(np.flatnonzero(out))
        self.prior_, self.posterior_, self.data_ = fit.model.prior, fit.model.posterior(scale), data
        self.outliers_, self.dof_ = np.flatnonzero(out), dof
        self.log_evidence_ = float(-fit.model.loss - 0.5 * len(fit.model.alpha) * np.log(2 * np.pi))
        self.converged_, self.n_learned_, self.logged_ = fit.converged, len(fit.model.alpha), bool(self.log_target)
        self.method_, self.columns_ = "exact", columns
        return self

    def partial_fit(self, X: Any, y: Any, noise_std: Any = None) -> Self:
        """Condition exactly on more rows, at the present hyperparameters, for n² per row. The first call is `fit`."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, noise_std)
        columns = self.columns_.seeing(X)
        new = read_rows(columns.encode(X, type(self).__name__), y, noise_std, self.logged_)
        data, posterior = self.data_.joined(new), self.posterior_
        _check_rows(len(data.y))
        out = np.zeros(len(new.y), bool)
        with threads_for(len(data.y)):
            if self.outliers == "drop":
                out = newly_gross(posterior, self.prior_.noise_of(data.known), data, self.outliers_, len(new.y))
            if not out.all():
                kept = new.take(~out)
                targets = np.append(self._kept().y, kept.y)
                posterior = extend(posterior, targets, kept.X, self.prior_.noise_of(kept.known))
        dropped = len(self.data_.y) + np.flatnonzero(out)
        _warn(dropped)
        self.outliers_ = np.append(self.outliers_, dropped)
        self.data_, self.posterior_, self.columns_ = data, posterior, columns
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Return the mean; with it, if asked, the standard deviation or the covariance of new observations."""
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both: the covariance's diagonal is std².")
        inputs = self._encode(X)
        if not (return_std or return_cov or self.logged_):
            return self.posterior_.mean(inputs)
        prediction = self._distribution(*self._moments(inputs), self._noise(np.nan))
        if return_cov:
            return prediction.mean, self.covariance(X, noise=True)
        return (prediction.mean, prediction.std) if return_std else prediction.mean

    def predict_dist(self, X: Any, noise_std: Any = None) -> Prediction:
        """Return the distribution of new observations. `noise_std` is their error, if known, as in `fit`."""
        mean, variance = self._moments(self._encode(X))
        known = noise_variances(noise_std, len(mean))
        moments = mean, variance, self._noise(known / np.exp(2 * mean) if self.logged_ else known)
        return self._distribution(*(float(values[0]) if is_one_row(X) else values for values in moments))

    def covariance(self, X: Any, noise: bool = False) -> Array:
        """Return the covariance of the function between the rows of `X`; with `noise`, that of new observations."""
        inputs = self._encode(X)
        _check_rows(len(inputs), "A joint covariance", "Ask for fewer rows, or use predict_dist.")
        covariance = self.posterior_.covariance(inputs)
        covariance.flat[:: len(inputs) + 1] += noise * self._noise(np.nan)
        if not self.logged_:
            return covariance
        mean = self.predict(X)
        return np.outer(mean, mean) * np.expm1(covariance)

    def predict_gradient(self, X: Any) -> Gradient:
        """Return the slopes of `mean` and `std` in each input: per second for a date, and 0 for a label."""
        inputs = self._encode(X)
        mean, variance, mean_slope, variance_slope = self.posterior_.gradients(inputs)
        found = self._distribution(mean[:, None], variance[:, None], self._noise(np.nan))
        if not isinstance(found, LogNormalPrediction):
            return Gradient(mean_slope, variance_slope / (2 * found.std))
        relative = mean_slope + variance_slope / 2
        return Gradient(
            found.mean * relative, found.std * (relative - variance_slope / 2 / np.expm1(-(found.log.std**2)))
        )

    def sample(self, X: Any, n: int = 1, prior: bool = False, random_state: Any = None) -> Array:
        """Return `n` draws of the function at the rows of `X`, as ``(n, rows)``.

        With `prior`, they come from the learned kernel alone; before `fit`, from the kernel's starting values.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a whole number of draws, at least 1, got {n!r}.")
        if prior and not self.__sklearn_is_fitted__():
            given = self.kernel or Matern()
            columns, inputs, scaling = read_inputs(X, given)
            kernel, offset, logged = covering(given, columns, scaling).bind(scaling, 1.0), 0.0, self.log_target
        else:
            inputs = self._encode(X)
            kernel, offset, logged = self.prior_.kernel, self.prior_.offset, self.logged_
        _check_rows(len(inputs), "A joint sample", "Ask for fewer rows.")
        covariance = kernel.matrix(inputs, inputs) if prior else self.posterior_.covariance(inputs)
        root = Factor.of(covariance, np.full(len(inputs), kernel.diag(inputs).max() or 1.0)).L
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        draws = (offset if prior else self.posterior_.mean(inputs)) + rng.standard_normal((n, len(root))) @ root.T
        return np.exp(draws) if logged else draws

    def loo(self) -> Prediction:
        """Return the prediction of each training row from all the others, in closed form."""
        self._require_fit()
        data, out = self.data_, self.outliers_
        kept = np.delete(np.arange(len(data.y)), out)
        mean, variance = np.empty((2, len(data.y)))
        error, total = left_out(self.posterior_)
        mean[kept] = data.y[kept] - error
        variance[kept] = self.posterior_.scale * np.maximum(total - self.prior_.noise_of(data.known[kept]), 0.0)
        mean[out], variance[out] = self.posterior_.moments(data.X[out])
        return self._distribution(mean, variance, self._noise(data.known))

    def relevance(self) -> dict[str, float]:
        """Return, for each input, the share of the fitted function's variance that involves it (total Sobol index)."""
        self._require_fit()
        shares = total_effects(self.posterior_.mean, self.data_.X)
        return {self.columns_.title(j): float(share) for j, share in enumerate(shares)}

    def health(self) -> Health:
        """Return diagnostics, each with advice."""
        self._require_fit()
        return examine(self.prior_, self.posterior_, self._kept(), self.outliers_, self.converged_, self.n_learned_)

    @property
    def kernel_(self) -> Kernel:
        """The learned kernel. Pass it to another model to start from it."""
        return self.prior_.kernel

    @property
    def jitter_(self) -> float:
        """The share of the covariance's diagonal that was added so that it factors."""
        return self.posterior_.factor.jitter

    @property
    def noise_std_(self) -> float:
        """The learned noise; where every row had a known error, their median."""
        known = self.data_.known
        return float(np.sqrt(self.prior_.noise.value if self._own_noise() else np.median(known)))

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The learned values by name, in the user's units."""
        return {name: p.plain() for name, p in self.kernel_.parameters().items()} | {"noise_std": self.noise_std_}

    def _check_settings(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {getattr(self, name)!r}.")
        if not (isinstance(self.prior_strength, Real) and 0 <= float(self.prior_strength) < np.inf):
            raise ValueError(f"prior_strength must be a number of at least 0, got {self.prior_strength!r}.")

    def _kept(self) -> Data:
        return self.data_.take(np.delete(np.arange(len(self.data_.y)), self.outliers_))

    def _own_noise(self) -> bool:
        """Return whether the noise parameter was given by the user or learned from some row."""
        return self.prior_.noise.fixed or bool(np.isnan(self.data_.known[: self.n_learned_]).any())

    def _noise(self, known: Any) -> Any:
        """Return the noise variance of new observations. Learned noise shares the allowance of the function."""
        learned = self._own_noise() and not self.prior_.noise.fixed
        return np.where(np.isnan(known), self.noise_std_**2 * (self.posterior_.scale if learned else 1.0), known)

    def _moments(self, inputs: Array) -> tuple[Array, Array]:
        with threads_for(len(self.posterior_.Z)):
            return self.posterior_.moments(inputs)

    def _distribution(self, mean: Any, variance: Any, noise: Any) -> Prediction:
        prediction = Prediction(mean, (variance + noise) ** 0.5, variance**0.5, self.dof_)
        return LogNormalPrediction(prediction) if self.logged_ else prediction


def _check_rows(count: int, what: str = "Exact inference", remedy: str = "Fit a random subset of them.") -> None:
    if count > MOST_ROWS:
        raise ValueError(f"{what} takes up to {MOST_ROWS:,} rows, got {count:,}. {remedy}")


def _warn(rows: Any) -> None:
    if len(rows):
        message = (
            f"Left out as gross outliers, counting from 0: row {listed(rows)}. To keep them, pass outliers='keep'."
        )
        warnings.warn(message, OutlierWarning, stacklevel=3)
