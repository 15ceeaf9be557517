"""Regression of several correlated outputs on a table."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from livegp.batch.base import (
    TableModel,
    check_rows,
    covering,
    default_kernel,
    in_blocks,
    label_kernels,
    learned_on,
    read_inputs,
)
from livegp.batch.inputs import is_one_row
from livegp.batch.multi_output.outputs import MOST_MODELLED, Readout, read_outputs
from livegp.batch.regression.diagnosis import judged, regression_signs
from livegp.batch.regression.model import MOST_DRAWS, GPRegressor, OutlierWarning, warn_of_outliers
from livegp.core.arrays import Array
from livegp.core.checks import check_choice, whole
from livegp.core.health import Health
from livegp.core.parameters import Parameter, changed
from livegp.core.prediction import Gradient, Prediction
from livegp.core.progress import progress, stage
from livegp.inference.outliers import far
from livegp.inference.outputs.search import (
    conditioned,
    fit_outputs,
    is_separable,
    nested_rows,
    through_points,
    variance_inflation,
)
from livegp.inference.posterior import normal_draws
from livegp.inference.search import Setting
from livegp.inference.subsets import FineScale
from livegp.kernels import Kernel, Leaf, Matern, Product, Sum
from livegp.numerics.linalg import threads_for

# The order of the matrix that is solved: rows with Kronecker structure, and values seen without it.
_EXACT, _MOST_EXACT, _LEARNED = {True: 3000, False: 4000}, 8000, {True: 1500, False: 2500}
_STANDARD = np.array([-1.0, 1.0] * 2)  # stands for any standardised target
_MOST_LOADINGS = 200  # each is a hyperparameter, and costs a solve in the curvature


class MultiOutputGP(MultiOutputMixin, RegressorMixin, TableModel):
    """Several outputs that learn from each other, by coregionalisation. NaN in a target is "not observed".

    Parameters
    ----------
    kernel
        None chooses one. A list gives several latent kernels, each with its own matrix between the outputs.
    rank
        Of that matrix, before its diagonal is added. None leaves it free for up to 14 outputs, and is lower for more.
    noise_std
        None learns each output's noise. A number, or one per output, fixes it; 0 interpolates.
    method
        ``"exact"``, ``"sparse"`` (inducing points), or ``"auto"`` to go by size.
    n_inducing
        The number of inducing points (for each output, if there are gaps or several kernels); None chooses.
    n_components
        Model only this many principal components of the outputs, or as many as keep this share of their variance.
        None reduces only above 64 outputs.
    outliers
        ``"drop"`` takes gross errors in a target as not observed, and names them; ``"keep"`` trusts every value.
    random_state
        Seeds the subsets that learning starts on, and the inducing points.

    Attributes
    ----------
    output_names_
        The names of the targets' columns, or ``y0``, ``y1``, …
    outliers_
        The row and the output of each value left out.
    method_
        ``"kronecker"``, ``"joint"``, or either after ``"sparse "``.

    Examples
    --------
    >>> X = np.linspace(0, 6, 30)[:, None]
    >>> Y = np.sin(X) * [1, -2]
    >>> Y[20:, 1] = np.nan
    >>> MultiOutputGP().fit(X, Y).predict([[5.0]]).round(1)
    array([[-1. ,  1.9]])
    """

    def __init__(
        self,
        kernel: Any = None,
        rank: int | None = None,
        *,
        noise_std: Any = None,
        method: str = "auto",
        n_inducing: int | None = None,
        n_components: float | None = None,
        outliers: str = "drop",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.rank = rank
        self.noise_std = noise_std
        self.method = method
        self.n_inducing = n_inducing
        self.n_components = n_components
        self.outliers = outliers
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernels, the correlations and the noise, from targets of shape ``(rows, outputs)``."""
        given = self._checked_kernels()
        columns, inputs, scaling = read_inputs(X, Sum.of(*given) if given else None)
        given = given or list(filter(None, [default_kernel(columns)]))
        Y, names, flat = read_outputs(y, len(inputs))
        names, rng = names or tuple(f"y{p}" for p in range(Y.shape[1])), np.random.default_rng(self.random_state)
        screened = self.outliers == "drop" and self.n_components is None and len(names) <= MOST_MODELLED
        outliers = np.argwhere(_gross(inputs, Y)) if screened else np.empty((0, 2), int)
        Y[tuple(outliers.T)] = np.nan
        readout, modelled = Readout.of(Y, self.n_components, int(rng.integers(2**31)))
        known = readout.noise(self.noise_std)
        used = np.flatnonzero(np.isfinite(modelled).any(axis=1))
        inputs, modelled, count = inputs[used], modelled[used], modelled.shape[1]
        numeric = [Matern()] * (scaling.default_columns != ())
        kernels = [covering(k, columns, scaling) for k in given] or [Product.of(*numeric, *label_kernels(columns))]
        usual_rank = 1 if readout.reduced else min(count - 1, _MOST_LOADINGS // count)
        rank = min(usual_rank if self.rank is None else int(self.rank), count)
        separable = is_separable(len(kernels), modelled)
        rows, points = self._plan(separable, modelled)
        fine = FineScale.of(inputs, modelled, points)
        setting = Setting(fine.scaled(scaling) if fine else scaling, _STANDARD, Parameter())
        bound, choose = list(map(setting.bind, kernels)), bool(numeric and not given)
        with threads_for(rows), progress():
            subsets = nested_rows(modelled, separable, rows, rng, inputs[:, fine.column] if fine else None)
            fit, learned = fit_outputs(bound, rank, inputs, modelled, subsets, known, choose=choose), subsets[-1]
            prior, left_out = fit.model.prior, fit.model.left_out()
            stage(f"Conditioning on {len(inputs):,} rows")
            posterior = (
                fit.model.posterior() if points is None else through_points(prior, inputs, modelled, points, rng)
            )
        warn_of_outliers([f"{names[output]} in row {row}" for row, output in outliers])
        self.prior_, self.posterior_, self.readout_, self.scale_ = prior, posterior, readout, variance_inflation(fit)
        self.inputs_, self.targets_, self.rows_, self.n_rows_ = inputs[learned], Y[used[learned]], used[learned], len(Y)
        self.others_ = np.delete(inputs, learned, axis=0), Y[np.delete(used, learned)]
        self.left_out_ = readout.mean(left_out[0]), readout.variance(left_out[1])
        self.output_names_, self.flat_, self.outliers_, self.converged_ = names, flat, outliers, fit.converged
        self.method_ = "sparse " * (points is not None) + ("kronecker" if separable else "joint")
        self.columns_ = columns
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Condition on more rows, with the present hyperparameters. The first call is `fit`."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        if self.others_ is None:
            raise ValueError("This model was saved without its rows, by an earlier release. Call fit on all rows.")
        columns, names, readout, prior = self.columns_.seeing(X), self.output_names_, self.readout_, self.prior_
        new = self._encode_by(columns, X)
        targets = read_outputs(y, len(new), names)[0]
        old, held = len(self.inputs_) + len(self.others_[0]), len(self.inputs_)
        inputs, Y = (
            np.vstack([self.inputs_, self.others_[0], new]),
            np.vstack([self.targets_, self.others_[1], targets]),
        )
        screened = self.outliers == "drop" and not readout.reduced
        outliers = np.argwhere(_gross(inputs, Y, old)[old:]) if screened else np.empty((0, 2), int)
        Y[old:][tuple(outliers.T)] = np.nan
        used, outliers = np.isfinite(Y).any(axis=1), outliers + np.array([self.n_rows_, 0])
        rows = np.append(self.rows_, self.n_rows_ + np.flatnonzero(used[old:]))
        inputs, Y, modelled, left_out = inputs[used], Y[used], readout.modelled(Y[used]), self.left_out_
        separable = is_separable(len(prior.terms), modelled)
        count, points = self._plan(separable, modelled)
        with threads_for(count):
            if points is None and old == held:
                model, held = conditioned(prior, inputs, modelled), len(Y)
                posterior, (mean, covariance) = model.posterior(), model.left_out()
                left_out = readout.mean(mean), readout.variance(covariance)
            else:
                points, rng = points or len(Y), np.random.default_rng(self.random_state)
                posterior = through_points(prior, inputs, modelled, points, rng)
        warn_of_outliers([f"{names[output]} in row {row}" for row, output in outliers])
        self.posterior_, self.left_out_, self.outliers_ = posterior, left_out, np.vstack([self.outliers_, outliers])
        self.inputs_, self.targets_, self.others_ = inputs[:held], Y[:held], (inputs[held:], Y[held:])
        self.rows_, self.n_rows_, self.columns_ = rows[:held], self.n_rows_ + len(new), columns
        self.method_ = "sparse " * (points is not None) + ("kronecker" if separable else "joint")
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the mean of each output; with it, if asked, the standard deviation of new observations."""
        inputs = self._encode(X)
        if not return_std:
            return self._shaped(self.readout_.mean(self._in_blocks(self.posterior_.mean, inputs)))
        found = self._distribution(*self._moments(inputs))
        return found.mean, found.std

    def predict_dist(self, X: Any) -> Prediction:
        """Return the distribution of new observations, with arrays of shape ``(rows, outputs)``."""
        moments = self._moments(self._encode(X))
        return self._distribution(*(values[0] if is_one_row(X) else values for values in moments))

    def covariance(self, X: Any, noise: bool = False) -> Array:
        """Return the functions' covariance as ``(rows, outputs, rows, outputs)``; with `noise`, new observations'."""
        inputs, matrix = self._encode(X), self.readout_.matrix
        check_rows(len(inputs) * matrix.shape[1], "A joint covariance", "Ask for fewer rows: each output's counts.")
        found = np.einsum("ipkr,pa,rb->iakb", self.posterior_.covariance(inputs), matrix, matrix, optimize=True)
        found *= self.scale_
        found[range(len(inputs)), :, range(len(inputs))] += noise * np.diag(self._noise())
        return found[:, 0, :, 0] if self.flat_ else found

    def sample(self, X: Any, n: int = 1, random_state: Any = None) -> Array:
        """Return `n` joint draws of the functions at the rows of `X`, as ``(n, rows, outputs)``."""
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        return self._shaped(
            self.readout_.mean(self._modelled_draws(self._encode(X), whole("n", n, 1, MOST_DRAWS), rng))
        )

    def predict_gradient(self, X: Any) -> Gradient:
        """Return the slopes of each output's `mean` and `std` in each input, as ``(rows, outputs, inputs)``."""
        self._require_own_columns("Gradients")
        inputs = self._encode(X)

        def block(rows: Array) -> Array:
            return np.stack([self.posterior_.gradients(rows, column) for column in self.readout_.matrix.T], axis=2)

        mean, variance = in_blocks(block, inputs, self.posterior_.size, len(self.inputs_), axis=1)
        std = np.sqrt(self.scale_ * self._moments(inputs)[1] + self._noise())
        slopes = mean, self.scale_ * variance / np.maximum(2 * std[:, :, None], np.finfo(float).tiny)
        return Gradient(*(values[:, 0] if self.flat_ else values for values in slopes))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the outputs, each on the rows where it was observed."""
        predicted = self.predict(X)
        Y = read_outputs(y, len(predicted), self.output_names_)[0]
        weights = np.isfinite(Y).T * (1.0 if sample_weight is None else np.asarray(sample_weight))
        columns = zip(np.nan_to_num(Y.T), predicted.reshape(len(Y), -1).T, weights, strict=True)
        return float(
            np.mean([r2_score(truth, found, sample_weight=weight) for truth, found, weight in columns if weight.any()])
        )

    def loo(self) -> Prediction:
        """Return each training value's prediction from all other rows. NaN marks those that learning did not see."""
        self._require_fit()
        mean, variance = np.full((2, self.n_rows_, len(self.output_names_)), np.nan)
        mean[self.rows_] = self.left_out_[0]
        variance[self.rows_] = np.maximum(self.left_out_[1] - self._modelled_noise(), 0.0)
        return self._distribution(mean, np.where(np.isnan(mean), np.nan, variance))

    def health(self) -> Health:
        """Return diagnostics, each with advice."""
        found, Y = self.loo(), self.targets_
        error = found.mean.reshape(self.n_rows_, -1)[self.rows_] - Y
        z = (error / found.std.reshape(self.n_rows_, -1)[self.rows_])[np.isfinite(Y)]
        variance = np.nanvar(Y, axis=0)
        skills = 1 - np.nanmean(error**2, axis=0) / np.where(variance > 0, variance, np.inf)
        remedies = (
            f"The inputs say little of {self.output_names_[skills.argmin()]}: add rows, or other inputs.",
            "take the logarithm of skewed outputs, or give several kernels.",
        )
        settled = judged("converged", self.converged_, self.converged_, "Whether learning settled.", "Lower the rank.")
        return Health([*regression_signs(skills.min(), np.abs(z) < 1.96, self.outliers_[:, 0], remedies), settled])

    @property
    def covariances_(self) -> Array:
        """Each latent kernel's covariance between the outputs at one point, as ``(kernels, outputs, outputs)``."""
        matrix = self.readout_.matrix
        return np.array([t.kernel.diag(self.inputs_).mean() * matrix.T @ t.B @ matrix for t in self.prior_.terms])

    @property
    def correlation_(self) -> Array:
        """The learned correlations between the outputs, without their noise."""
        covariance = self.covariances_.sum(axis=0)
        size = np.sqrt(np.maximum(covariance.diagonal(), np.finfo(float).tiny))
        return covariance / size / size[:, None]

    @property
    def kernels_(self) -> list[Kernel]:
        """The learned kernels. Their variances are those of standardised outputs."""
        return [learned_on(term.kernel, self.columns_) for term in self.prior_.terms]

    @property
    def noise_std_(self) -> Array:
        """Each output's noise."""
        return np.sqrt(self._modelled_noise() + self.readout_.missed)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The learned values by name, in the user's units. `scale` is each output's amplitude."""
        variance = sum(t.kernel.diag(self.inputs_).mean() * self.readout_.variance(t.B) for t in self.prior_.terms)
        return Sum.of(*self.kernels_).parameter_values() | {"scale": variance**0.5, "noise_std": self.noise_std_}

    def _checked_kernels(self) -> list[Kernel]:
        """Check the options, and return the kernels given."""
        check_choice("method", self.method, ("auto", "exact", "sparse"))
        check_choice("outliers", self.outliers, ("drop", "keep"))
        whole("rank", self.rank, 0, MOST_MODELLED, optional=True)
        whole("n_inducing", self.n_inducing, 1, 4000, optional=True)
        if not (isinstance(self.n_components, float) and 0 < self.n_components < 1):
            whole("n_components, unless it is a share,", self.n_components, 1, MOST_MODELLED, optional=True)
        given = list(self.kernel) if isinstance(self.kernel, list | tuple) else [self.kernel]
        if self.kernel is not None and not (given and all(isinstance(kernel, Kernel) for kernel in given)):
            raise TypeError(f"kernel must be None, one from livegp.kernels or a list of them, got {self.kernel!r}.")
        return [] if self.kernel is None else [kernel.mapped(_unitless) for kernel in given]

    def _plan(self, separable: bool, Y: Array) -> tuple[int, int | None]:
        """Return the number of rows to learn from, and that of the inducing points: None for exact inference."""
        order, blocks = (len(Y), 1) if separable else (int(np.isfinite(Y).sum()), Y.shape[1])
        if self.method == "exact" or (self.method == "auto" and not self.n_inducing and order <= _EXACT[separable]):
            size, points, rows = order, None, len(Y)
        else:
            points = int(self.n_inducing or min(1000, _EXACT[False] // blocks))
            size, rows = points * blocks, min(len(Y), _LEARNED[separable] * len(Y) // order)
        if size > _MOST_EXACT:
            raise ValueError(
                f"This fit needs a matrix of order {size:,}, and the limit is {_MOST_EXACT:,}. "
                "Use method='auto', and leave n_inducing open."
            )
        return rows, points

    def _in_blocks(self, function: Any, inputs: Array) -> Array:
        return in_blocks(function, inputs, self.posterior_.size + self.readout_.matrix.size, len(self.inputs_))

    def _moments(self, inputs: Array) -> tuple[Array, Array]:
        def block(X: Array) -> Array:
            mean, covariance = self.posterior_.moments(X)
            return np.stack([self.readout_.mean(mean), np.maximum(self.readout_.variance(covariance), 0.0)], axis=1)

        both = self._in_blocks(block, inputs)
        return both[:, 0], both[:, 1]

    def _modelled_noise(self) -> Array:
        return self.readout_.variance(np.diag(self.prior_.noise.value))

    def _noise(self) -> Array:
        """Return the noise variances of new observations. Learned ones share the allowance of the functions."""
        return self.noise_std_**2 * (1.0 if self.prior_.noise.fixed else self.scale_)

    def _modelled_draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array:
        check_rows(order := len(inputs) * len(self.readout_.matrix), "A joint sample", "Ask for fewer rows.")
        covariance = self.scale_ * self.posterior_.covariance(inputs).reshape(order, order)
        size = sum(term.kernel.diag(inputs).max() * term.B.max() for term in self.prior_.terms)
        draws = normal_draws(self.posterior_.mean(inputs).ravel(), covariance, size, count, rng)
        return draws.reshape(count, len(inputs), -1)

    def _leaves(self) -> list[Leaf]:
        return [leaf for term in self.prior_.terms for leaf in term.kernel.leaves()]

    def _function(self) -> tuple[Any, Array]:
        spread = np.linalg.norm(self.readout_.matrix, axis=0)
        sizes = np.linalg.norm(self.readout_.matrix / np.where(spread > 0, spread, 1.0), axis=1)
        return lambda X: sizes * self._in_blocks(self.posterior_.mean, X), self.inputs_

    def _shaped(self, values: Array) -> Any:
        return values[..., 0][()] if self.flat_ else values

    def _distribution(self, mean: Array, variance: Array) -> Prediction:
        spreads = np.sqrt([self.scale_ * variance + self._noise(), self.scale_ * variance])
        return Prediction(*map(self._shaped, (mean, *spreads)))


def _gross(X: Array, Y: Array, first: int = 0) -> Any:
    """Mark the gross errors. Only an output with far values, from row `first` on, needs a model to judge them."""
    found = np.zeros(Y.shape, bool)
    for output, y in enumerate(Y.T):
        seen = np.flatnonzero(np.isfinite(y))
        if far(y[seen])[seen >= first].any():
            with warnings.catch_warnings(action="ignore", category=OutlierWarning):
                found[seen[GPRegressor(Matern()).fit(X[seen], y[seen]).outliers_], output] = True
    return found


def _unitless(leaf: Leaf) -> Leaf:
    """Forget a learned variance, which is in the units of another model's target."""
    return changed(leaf, variance=Parameter()) if leaf.learned_on and not leaf.variance.fixed else leaf
