"""Gaussian process regression on a table."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from livegp.batch.base import TableModel, check_rows, covering, is_lazy, learned_on, read_inputs
from livegp.batch.inputs import is_one_row
from livegp.batch.regression.diagnosis import examine, listed
from livegp.batch.regression.fitting import Fitting
from livegp.batch.regression.tails import observed, relative_errors
from livegp.batch.regression.variogram import Variogram, variogram
from livegp.batch.targets import read_rows
from livegp.core.arrays import Array
from livegp.core.checks import noise_variances, whole
from livegp.core.health import Health
from livegp.core.prediction import Gradient, Prediction
from livegp.inference.exact import Data
from livegp.inference.large.rows import sampled
from livegp.inference.large.table import VALIDATION_ROWS
from livegp.inference.methods import METHODS, ExactMethod, LeftOut, Method
from livegp.inference.outliers import newly_gross
from livegp.inference.posterior import normal_draws
from livegp.inference.student import student_sites
from livegp.inference.subsets import drawn
from livegp.kernels import Kernel, Leaf, Matern
from livegp.likelihoods.transformed import Log, Transformed

MOST_DRAWS = 10**8


class OutlierWarning(UserWarning):
    """Rows were left out of a fit as gross errors."""


def warn_of_outliers(where: list[str]) -> None:
    """Tell the caller of a fit about the values that it left out, if any."""
    if where:
        message = f"Left out as gross outliers, counting from 0: {listed(where)}. To keep them, pass outliers='keep'."
        warnings.warn(message, OutlierWarning, stacklevel=3)


class GPRegressor(RegressorMixin, TableModel):
    """Gaussian process regression (kriging) that needs no scaling, encoding or tuning.

    Parameters
    ----------
    kernel
        None chooses one by evidence.
    method
        ``"exact"``; ``"vfe"`` or ``"fitc"`` on inducing points; ``"vecchia"`` on nearest neighbours; or ``"auto"``,
        which is exact up to 3,000 rows and then takes the approximation that predicts best.
    noise_std
        None learns the noise, a number fixes it, and a `Parameter` gives it a start, bounds or a prior.
    varying_noise
        Whether learned noise may depend on the inputs, where the evidence asks. ``"auto"``: if no kernel is given.
    jitter
        A share of the target's variance to add to the covariance's diagonal. More is added if it does not factor.
    likelihood, dof
        ``"student-t"`` gives the noise heavy tails, with `dof` degrees of freedom (None learns them). No row is
        then left out: wild ones get little weight, and `suspects_` names them.
    mean
        ``"constant"`` or ``"linear"``, learned with its uncertainty; or ``"zero"``.
    log_target
        Model the logarithm of a positive target. Predictions are log-normal, in the target's own units;
        `noise_std` and the kernel's variances are on the log scale.
    prior_strength
        Multiplies the log prior of the hyperparameters; 0 is maximum likelihood.
    outliers
        ``"drop"`` leaves out gross errors in the target and names their rows; ``"keep"`` trusts every row.
    n_inducing, n_neighbors
        The number of inducing points, or of neighbours. None chooses it.
    inducing, optimize_inducing
        Place the points by ``"greedy"`` selection or ``"kmeans"``; and whether to move them to raise the evidence.
    random_state
        Seeds the subsets that learning starts on, and `sample`.

    Attributes
    ----------
    method_
        The method taken.
    outliers_
        The positions of the rows left out.
    prior_, posterior_, data_
        The learned `Prior`, its `Posterior`, and all rows given, on the modelled scale. Of a Dask array, `data_`
        holds only a sample: the rows at the positions `rows_`, out of `n_rows_`.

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
        varying_noise: bool | str = "auto",
        jitter: float = 0.0,
        likelihood: str = "gaussian",
        dof: float | None = None,
        mean: str = "constant",
        log_target: bool = False,
        prior_strength: float = 1.0,
        outliers: str = "drop",
        n_inducing: int | None = None,
        inducing: str = "greedy",
        optimize_inducing: bool = False,
        n_neighbors: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.noise_std = noise_std
        self.varying_noise = varying_noise
        self.jitter = jitter
        self.likelihood = likelihood
        self.dof = dof
        self.mean = mean
        self.log_target = log_target
        self.prior_strength = prior_strength
        self.outliers = outliers
        self.n_inducing = n_inducing
        self.inducing = inducing
        self.optimize_inducing = optimize_inducing
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def fit(self, X: Any, y: Any, noise_std: Any = None) -> Self:
        """Learn the kernel and condition on the rows.

        `noise_std` is each row's known error, in the target's units; NaN leaves a row to the model's own noise.
        A Dask array is read in blocks where it lies, and fitted on inducing points.
        """
        fitting = Fitting(self, X, y, noise_std)
        fitted, count = fitting.run(), fitting.rows.count
        warn_of_outliers([f"row {row}" for row in fitted.outliers])
        self.method_, self.prior_, self.posterior_ = fitted.method.name, fitted.method.prior, fitted.method.posterior
        self.converged_, self.outliers_, self.log_evidence_ = fitted.converged, fitted.outliers, fitted.log_evidence
        self.dof_, self.tails_ = fitted.dof, fitted.tails
        self.data_, self.n_rows_, self.n_learned_ = fitting.data, count, count - len(fitted.outliers)
        self.rows_ = sampled(count) if len(fitting.data.y) < count else None
        self.logged_, self.columns_ = bool(self.log_target), fitting.columns
        return self

    def partial_fit(self, X: Any, y: Any, noise_std: Any = None) -> Self:
        """Condition on more rows, with the present method and hyperparameters. The first call is `fit`."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, noise_std)
        columns = self.columns_.seeing(X)
        new = read_rows(self._encode_by(columns, X), y, noise_std, self.logged_)
        data, posterior, tails = self.data_.joined(new), self.posterior_, self.tails_
        if isinstance(self._method(), ExactMethod):
            check_rows(len(data.y), remedy="Call fit on all rows with method='auto', which takes an approximation.")
        out, positions = np.zeros(len(new.y), bool), self.n_rows_ + np.arange(len(new.y))
        with self._method().threads(len(new.y)):
            if tails is not None:
                mean, variance = posterior.moments(new.X)
                judged = student_sites(new.y - mean, variance, self.prior_.noise_at(new), tails.dof)
                new, tails = new._replace(known=judged.sites), tails.joined(judged)
            elif self.outliers == "drop":
                out = newly_gross(posterior, self.prior_.noise_at(data), data, self._held_outliers(), len(new.y))
            if not out.all():
                posterior = self._method().extended(self._kept(), new.take(~out))
        warn_of_outliers([f"row {row}" for row in positions[out]])
        self.outliers_, self.n_rows_ = np.append(self.outliers_, positions[out]), self.n_rows_ + len(new.y)
        self.rows_ = None if self.rows_ is None else np.append(self.rows_, positions)
        self.data_, self.posterior_, self.tails_, self.columns_ = data, posterior, tails, columns
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Return the mean; with it, if asked, the standard deviation or the covariance of new observations.

        On a Dask array, the mean and the standard deviation are Dask arrays, not yet computed.
        """
        if return_std and return_cov:
            raise ValueError("Ask for return_std or return_cov, not both: the covariance's diagonal is std².")
        if is_lazy(X) and not return_cov:
            from livegp.batch.regression.lazy import predicted

            self._require_fit()
            lazy = predicted(partial(self.predict, return_std=return_std), X, 1 + return_std)
            return (lazy[0], lazy[1]) if return_std else lazy[0]
        inputs = self._encode(X)
        if not (return_std or return_cov or self.logged_):
            with self._method().threads(len(inputs)):
                return self.posterior_.mean(inputs)
        prediction = self._distribution(*self._moments(inputs), self._noise(inputs))
        if return_cov:
            return prediction.mean, self.covariance(X, noise=True)
        return (prediction.mean, prediction.std) if return_std else prediction.mean

    def predict_dist(self, X: Any, noise_std: Any = None) -> Prediction:
        """Return the distribution of new observations. `noise_std` is their error, if known, as in `fit`."""
        mean, variance = self._moments(inputs := self._encode(X))
        known = noise_variances(noise_std, len(mean))
        moments = mean, variance, self._noise(inputs, known / np.exp(2 * mean) if self.logged_ else known)
        return self._distribution(*(float(values[0]) if is_one_row(X) else values for values in moments))

    def covariance(self, X: Any, noise: bool = False) -> Array:
        """Return the covariance of the function between the rows of `X`; with `noise`, that of new observations."""
        inputs = self._encode(X)
        check_rows(len(inputs), "A joint covariance", "Ask for fewer rows, or use predict_dist.")
        covariance = self.posterior_.covariance(inputs)
        covariance.flat[:: len(inputs) + 1] += noise * self._noise(inputs)
        if not self.logged_:
            return covariance
        mean = self.predict(X)
        return np.outer(mean, mean) * np.expm1(covariance)

    def predict_gradient(self, X: Any) -> Gradient:
        """Return the slopes of `mean` and `std` in each input: per second for a date, and 0 for a label."""
        self._require_own_columns("Gradients")
        inputs = self._encode(X)
        mean, variance, mean_slope, variance_slope = self.posterior_.gradients(inputs)
        if variation := self.prior_.variation:
            variance_slope += self.posterior_.scale * self.prior_.noise.value * variation.diag_gradient(inputs)
        found = self._distribution(mean[:, None], variance[:, None], self._noise(inputs)[:, None])
        if not isinstance(shape := found.distribution, Transformed):
            return Gradient(mean_slope, variance_slope / (2 * found.std))
        relative = mean_slope + variance_slope / 2
        return Gradient(
            found.mean * relative, found.std * (relative - variance_slope / 2 / np.expm1(-(shape.base.std**2)))
        )

    def sample(self, X: Any, n: int = 1, prior: bool = False, random_state: Any = None) -> Array:
        """Return `n` draws of the function at the rows of `X`, as ``(n, rows)``.

        With `prior`, they come from the learned kernel alone; before `fit`, from the kernel's starting values.
        """
        n = whole("n", n, 1, MOST_DRAWS)
        if prior and not self.__sklearn_is_fitted__():
            given = self.kernel or Matern()
            columns, inputs, scaling = read_inputs(X, given)
            kernel, offset, logged = covering(given, columns, scaling).bind(scaling, 1.0), 0.0, self.log_target
        else:
            inputs = self._encode(X)
            kernel, offset, logged = self.prior_.kernel, self.prior_.offset, self.logged_
        check_rows(len(inputs), "A joint sample", "Ask for fewer rows.")
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        if prior:
            draws = normal_draws(offset, kernel.matrix(inputs, inputs), kernel.diag(inputs).max(), n, rng)
        else:
            draws = self._draws(inputs, n, rng)
        return np.exp(draws) if logged else draws

    def loo(self) -> Prediction:
        """Return the prediction of each training row from all the others, in closed form."""
        self._require_fit()
        data, out = self.data_, self._held_outliers()
        kept = np.delete(np.arange(len(data.y)), out)
        mean, variance = np.empty((2, len(data.y)))
        errors = self._left_out(self._kept(), np.arange(len(kept)))
        mean[kept], variance[kept] = data.y[kept] - errors.error, errors.latent
        mean[out], variance[out] = self.posterior_.moments(data.X[out])
        return self._distribution(mean, variance, self._noise(data.X, data.known))

    def noise_std_at(self, X: Any) -> Array:
        """Return the noise at each row of `X`, on the modelled scale."""
        return np.sqrt(self._own_variance(self._encode(X)))

    def variogram(self, columns: Any = None, bins: int = 15) -> Variogram:
        """Return the rows' semivariance by distance, beside the model's. `columns` are the coordinates."""
        self._require_fit()
        return variogram(self.prior_, self._kept(), self.columns_, columns, whole("bins", bins, 1, 1000))

    def health(self) -> Health:
        """Return diagnostics, each with advice."""
        self._require_fit()
        data, tails = self._kept(), self.tails_
        most = len(data.y) if isinstance(self._method(), ExactMethod) else VALIDATION_ROWS
        errors = self._left_out(data, rows := drawn(len(data.y), most, np.random.default_rng(0)))
        inside = errors.error**2 <= 1.96**2 * self.posterior_.scale * errors.variance
        if tails is not None:
            inside = relative_errors(errors, self._noise(data.X[rows], self.data_.known[rows]), self.dof_, tails) <= 1
            inside = inside[~tails.suspect[rows]]
        return examine(self, data.take(rows), errors, inside, self._method().least_eigenvalue(data))

    def to_stream(self, time: Any = None, **options: Any) -> Any:
        """Return a `StreamGP` that starts from the learned kernel and has learned this model's rows, bar outliers.

        `time` is the input that holds the time, by name or position, or else each row's time. By default it is
        the column of dates, or failing that the rows' order. `options` are those of `StreamGP`.
        """
        from livegp.batch.regression.warm import warmed

        self._require_fit()
        X, y, known = self.data_
        y, known = (np.exp(y), known * np.exp(2 * y)) if self.logged_ else (y.copy(), known)
        y[self._held_outliers()] = y[self.suspects_] = np.nan
        return warmed(self.columns_, None if self.logged_ else self.prior_, Data(X, y, known), time, options)

    @property
    def suspects_(self) -> Any:
        """Under Student-t noise, the positions of the rows that lie far from what the others predict."""
        return np.zeros(0, int) if self.tails_ is None else np.flatnonzero(self.tails_.suspect)

    @property
    def kernel_(self) -> Kernel:
        """The learned kernel. Pass it to another model to start from it."""
        return learned_on(self.prior_.kernel, self.columns_)

    @property
    def jitter_(self) -> float:
        """The share of the covariance's diagonal that was added so that it factors."""
        return max(self._method().jitter(), self.jitter)

    @property
    def noise_std_(self) -> float:
        """The learned noise; its root mean square if it varies; where every row had a known error, their median."""
        known = self.data_.known
        if self.prior_.variation:
            return float(np.sqrt(self._own_variance(self.data_.X).mean()))
        return float(np.sqrt(self.prior_.noise.value if self._own_noise() else np.median(known)))

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The learned values by name, in the user's units."""
        noise = {"noise_std": self.noise_std_} | ({"dof": self.tails_.dof} if self.tails_ else {})
        return self.kernel_.parameter_values() | noise

    def _held_outliers(self) -> Any:
        """Return the outliers' positions in `data_`."""
        return self.outliers_ if self.rows_ is None else np.flatnonzero(np.isin(self.rows_, self.outliers_))

    def _kept(self) -> Data:
        """Return the rows as the posterior has seen them."""
        if self.tails_ is not None:
            return self.data_._replace(known=self.tails_.sites)
        return self.data_.take(np.delete(np.arange(len(self.data_.y)), self._held_outliers()))

    def _method(self) -> Method:
        return METHODS[self.method_](self.prior_, self.posterior_)

    def _left_out(self, kept: Data, rows: Any) -> LeftOut:
        with self._method().threads(len(rows)):
            return self._method().left_out(kept, rows)

    def _own_noise(self) -> bool:
        """Return whether the noise parameter was given by the user or learned from some row."""
        return self.prior_.noise.fixed or bool(np.isnan(self.data_.known[: self.n_learned_]).any())

    def _noise(self, inputs: Array, known: Any = np.nan) -> Any:
        """Return the noise variance of new observations. Learned noise shares the allowance of the function."""
        learned = self._own_noise() and not self.prior_.noise.fixed
        return np.where(np.isnan(known), self._own_variance(inputs) * (self.posterior_.scale if learned else 1), known)

    def _own_variance(self, inputs: Array) -> Array:
        if self.prior_.variation:
            return self.prior_.noise_at(Data(inputs, inputs[:, 0], np.full(len(inputs), np.nan)))
        return np.full(len(inputs), self.noise_std_**2 + self.prior_.nugget)

    def _leaves(self) -> list[Leaf]:
        return self.prior_.kernel.leaves()

    def _function(self) -> tuple[Any, Array]:
        return self.posterior_.mean, self.data_.X

    def _draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array:
        size = self.prior_.kernel.diag(inputs).max()
        return normal_draws(self.posterior_.mean(inputs), self.posterior_.covariance(inputs), size, count, rng)

    def _moments(self, inputs: Array) -> tuple[Array, Array]:
        with self._method().threads(len(inputs)):
            return self.posterior_.moments(inputs)

    def _distribution(self, mean: Any, variance: Any, noise: Any) -> Prediction:
        prediction = observed(mean, variance, noise, self.dof_, self.tails_)
        return Log().to_observed(prediction) if self.logged_ else prediction
