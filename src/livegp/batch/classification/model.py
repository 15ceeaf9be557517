"""Gaussian process classification on a table."""

import warnings
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning

from livegp.batch.base import TableModel, covering, default_kernel, in_blocks, label_kernels, learned_on, read_inputs
from livegp.batch.classification.outputs import as_columns, as_health, as_list, as_named, each_output
from livegp.batch.classification.reliability import examine_classes
from livegp.batch.inputs import Columns
from livegp.batch.targets import label_outputs, read_labels
from livegp.core.arrays import Array
from livegp.core.checks import check_choice, whole
from livegp.core.health import Health
from livegp.core.progress import progress
from livegp.inference.latent.learning import LearnedKernel
from livegp.inference.latent.platt import USUAL_NOISE, Calibration, as_recorded, calibrate
from livegp.inference.latent.sampling import sample
from livegp.inference.latent.search import RULES, SPARSE, ClassProblem, condition, fit_classes
from livegp.inference.latent.softmax import Softmax
from livegp.kernels import Kernel, Leaf
from livegp.numerics.linalg import threads_for

_EXACT_ROWS = 4000  # for two classes. With more, each limit shrinks so that the work stays the same.
_MOST_ROWS = 10_000
_MOST_SAMPLED = 4000  # latent values
_MOST_FEATURES = 2**28  # rows times inducing points: 2 GB


class Latent(NamedTuple):
    """The latent function's mean and standard deviation: ``(rows,)`` for two classes, else ``(rows, classes)``."""

    mean: Array
    std: Array


class GPClassifier(ClassifierMixin, TableModel):
    """Gaussian process classification with calibrated probabilities, and no scaling, encoding or tuning.

    Two classes have one latent function under a logistic link. More have one each, under a softmax.

    Parameters
    ----------
    kernel
        None chooses one. All latent functions share it.
    method
        ``"ep"`` (expectation propagation), ``"laplace"`` or ``"mcmc"`` on all rows; ``"variational"`` or ``"fitc"``
        through inducing points. ``"auto"`` takes ``"ep"``, and ``"fitc"`` on large tables.
    likelihood
        ``"robust"`` takes a learned share of the labels to be wrong. Probabilities are then those of the true class.
    calibration
        ``"auto"`` sharpens or softens the probabilities by one factor, from leave-one-out predictions, unless the
        whole kernel is fixed. ``"platt"`` always does, and adds an intercept per class. None does neither.
    n_inducing
        The number of inducing points; None chooses.
    n_draws
        The draws that ``"mcmc"`` keeps.
    random_state
        Seeds the subsets that learning starts on, the inducing points and the draws.

    Attributes
    ----------
    classes_
        The labels, in the order of `predict_proba`'s columns.
    kernel_, method_, calibration_
        What was learned or chosen.
    wrong_share_
        The share of labels thought wrong; 0 unless the likelihood is robust.
    outputs_
        For several outputs, each one's classifier by name; the other attributes are then lists. Otherwise empty.
    log_evidence_
        The method's approximation to the log marginal likelihood; for ``"mcmc"``, that of ``"ep"``.
    convergence_
        For ``"mcmc"``: `r_hat`, `effective_draws` and `trace`. Otherwise None.

    Examples
    --------
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> GPClassifier().fit(X, np.where(X[:, 0] > 0.5, "hot", "cold")).predict([[0.1], [0.9]]).tolist()
    ['cold', 'hot']
    """

    outputs_: dict[str, Self]

    def __init__(
        self,
        kernel: Kernel | None = None,
        method: str = "auto",
        *,
        likelihood: str = "softmax",
        calibration: str | None = "auto",
        n_inducing: int | None = None,
        n_draws: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.likelihood = likelihood
        self.calibration = calibration
        self.n_inducing = n_inducing
        self.n_draws = n_draws
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernel and condition on the labelled rows. Several columns of `y` get a classifier each."""
        if outputs := label_outputs(y):
            return self._holding({name: clone(self).fit(X, labels) for name, labels in outputs.items()})
        return self._fit(X, y, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Condition on more rows, of known or new classes, under the present kernel. The first call learns it.

        `classes` lists labels that are yet to come; for several outputs, it is a list for each.
        """
        fitted, outputs = self.__sklearn_is_fitted__(), label_outputs(y)
        if fitted and set(outputs or ()) != set(self.outputs_):
            raise ValueError(f"y must hold the outputs that the model was fitted to: {list(self.outputs_) or 'one'}.")
        if outputs:
            models = self.outputs_ if fitted else {name: clone(self) for name in outputs}
            pairs = zip(models.items(), [None] * len(models) if classes is None else classes, strict=True)
            return self._holding(
                {name: copy(model).partial_fit(X, outputs[name], more) for (name, model), more in pairs}
            )
        if not fitted:
            return self._fit(X, y, classes)
        columns = self.columns_.seeing(X)
        new, old = self._encode_by(columns, X), self.classes_[self.codes_]
        known = self.classes_ if classes is None else read_labels(classes, len(classes), self.classes_)[0]
        classes, codes = read_labels(y, len(new), np.concatenate([old, known]))
        codes = np.roll(codes[: len(new) + len(old)], len(old))
        problem = self._problem(np.vstack([self.inputs_, new]), Softmax(codes, len(classes), self._label_noise()))
        with threads_for(problem.points or len(codes)), progress():
            learned = condition(problem, self.kernel_)._replace(converged=self.converged_)
            return self._conditioned(problem, learned, classes, columns)

    def _fit(self, X: Any, y: Any, classes: Any) -> Self:
        columns, inputs, scaling = read_inputs(X, self.kernel)
        classes, codes = read_labels(y, len(inputs), classes)
        labels = Softmax(codes[: len(inputs)], len(classes), USUAL_NOISE * (self.likelihood == "robust"))
        problem, kernel = self._problem(inputs, labels), self.kernel or default_kernel(columns)
        kernel = kernel and covering(kernel, columns, scaling)
        with threads_for(problem.points or len(inputs)), progress():
            learned = fit_classes(problem, kernel, scaling, label_kernels(columns))
            if labels.noise:
                noise = calibrate(learned.fit.left_out(), labels.codes, robust=True)[1]
                problem = replace(problem, labels=labels._replace(noise=noise))
                learned = fit_classes(problem, kernel, scaling, label_kernels(columns))
            return self._conditioned(problem, learned, classes, columns)

    def _problem(self, inputs: Array, labels: Softmax) -> ClassProblem:
        """Check the options, and settle the method."""
        check_choice("likelihood", self.likelihood, ("softmax", "robust"))
        check_choice("method", self.method, ("auto", *RULES))
        check_choice("calibration", self.calibration, ("auto", "platt", None))
        whole("n_draws", self.n_draws, 100, 20_000)
        method, points = _plan(self.method, whole("n_inducing", self.n_inducing, 1, 4000, optional=True), *labels.shape)
        if labels.noise and method not in ("ep", "fitc"):
            raise ValueError(f"likelihood='robust' works with method='auto', 'ep' or 'fitc'; got {method!r}.")
        return ClassProblem(inputs, labels, method, points, np.random.default_rng(self.random_state))

    def _conditioned(self, problem: ClassProblem, learned: LearnedKernel, classes: Any, columns: Columns) -> Self:
        """Sample and calibrate as the options ask, and keep the result."""
        fit, kernel, (codes, count, noise) = learned.fit, learned_on(learned.spec.kernel, columns), problem.labels
        left_out, sampled = fit.left_out(), problem.method == "mcmc"
        belief, convergence = sample(fit, int(self.n_draws), problem.rng) if sampled else (fit.posterior(), None)
        calibration, tuned = Calibration(), not all(parameter.fixed for parameter in kernel.parameters().values())
        if self.calibration == "platt" or (self.calibration and tuned):
            calibration, noise, _ = calibrate(left_out, codes, self.calibration == "platt", noise > 0)
        if convergence and convergence.r_hat > 1.1:
            message = f"The chains disagree (R̂ = {convergence.r_hat:.2f}). Raise n_draws, or use method='ep'."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self.classes_, self.codes_, self.inputs_, self.left_out_ = classes, codes, problem.X, left_out
        self.kernel_, self.belief_, self.calibration_, self.convergence_ = kernel, belief, calibration, convergence
        self.log_evidence_, self.converged_ = float(-fit.loss), bool(learned.converged and fit.converged)
        self.method_, self.wrong_share_, self.outputs_ = problem.method, noise * (1 - 1 / count), {}
        self.columns_ = columns
        return self

    def _holding(self, outputs: dict[str, Self]) -> Self:
        """Become the model of these outputs. What each has learned is listed in their order."""
        first = next(iter(outputs.values()))
        for name in [name for name in vars(first) if name.endswith("_") and name != "columns_"]:
            setattr(self, name, [getattr(model, name) for model in outputs.values()])
        self.outputs_, self.columns_ = outputs, first.columns_
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted right; for several outputs, its mean."""
        if not self.outputs_:
            return super().score(X, y, sample_weight)
        given = label_outputs(y) or {}
        columns = [given[name] for name in self.outputs_] if set(given) == set(self.outputs_) else given.values()
        if len(columns) != len(self.outputs_):
            raise ValueError(f"y must hold the outputs that the model was fitted to: {list(self.outputs_)}.")
        pairs = zip(self.outputs_.values(), columns, strict=True)
        return float(np.mean([model.score(X, labels, sample_weight) for model, labels in pairs]))

    @each_output(as_columns)
    def predict(self, X: Any) -> Any:
        """Return the most probable label of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    @each_output(as_list)
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, averaged over the latent uncertainty, as ``(rows, classes)``."""
        return np.exp(self.predict_log_proba(X))

    @each_output(as_list)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return self._log_proba(self._encode(X))

    @each_output(as_list)
    def predict_latent(self, X: Any) -> Latent:
        """Return the latent functions before calibration. With two classes, it is the log odds of the second."""
        inputs = self._encode(X)
        mean, variance = self._in_blocks(self.belief_.moments, inputs)
        return Latent(*(values[0] if len(values) == 1 else values.T for values in (mean, np.sqrt(variance))))

    @each_output(as_list)
    def loo(self) -> Array:
        """Return each training row's probabilities from all the others, approximately and at no cost."""
        self._require_fit()
        return np.exp(self.calibration_(self.left_out_)).T

    @each_output(as_health)
    def health(self) -> Health:
        """Return diagnostics, each with advice."""
        recorded = as_recorded(self.loo().T, self._label_noise()).T
        return examine_classes(recorded, self.codes_, self.classes_, self.converged_, self.convergence_)

    @property
    @each_output(as_list)
    def suspects_(self) -> Any:
        """Under ``likelihood="robust"``, the positions of the rows whose label is more likely wrong than right."""
        own, noise, count = (
            self.loo()[np.arange(len(self.codes_)), self.codes_],
            self._label_noise(),
            len(self.classes_),
        )
        return np.flatnonzero((1 - own) * noise / count > own * (1 - self.wrong_share_))

    @property
    @each_output(as_named)
    def hyperparameters(self) -> dict[str, Any]:
        """The learned values by name, in the user's units."""
        return self.kernel_.parameter_values()

    def _leaves(self) -> list[Leaf]:
        return (next(iter(self.outputs_.values()), self)).kernel_.leaves()

    def _function(self) -> tuple[Any, Array]:
        models = list(self.outputs_.values()) or [self]
        return lambda X: np.vstack([m._in_blocks(m.belief_.mean, X) for m in models]).T, models[0].inputs_

    def _label_noise(self) -> float:
        """Return the share of labels that are random, of which some are right by chance."""
        return self.wrong_share_ / (1 - 1 / len(self.classes_))

    def _log_proba(self, inputs: Array) -> Array:
        return self.calibration_(self._in_blocks(self.belief_.log_proba, inputs)).T

    def _in_blocks(self, function: Any, inputs: Array) -> Array:
        return in_blocks(function, inputs, self.belief_.size, len(self.inputs_), axis=-1)


def _plan(method: str, points: int | None, functions: int, rows: int) -> tuple[str, int | None]:
    """Return the method and the number of inducing points, or refuse a job that is too large for them."""
    if method == "auto":
        method = "ep" if points is None and rows <= _EXACT_ROWS / functions ** (1 / 3) else "fitc"
    if method in SPARSE:
        points = min(rows, points or int(np.clip(_MOST_FEATURES / 4 / rows, 128, 512 / functions**0.2)))
        if rows > (most := _MOST_FEATURES // max(points, 10 * functions)):
            raise ValueError(f"This model takes up to {most:,} rows, got {rows:,}. Lower n_inducing, or fit a subset.")
        return method, points
    most = _MOST_SAMPLED // functions if method == "mcmc" else int(_MOST_ROWS / functions**0.5)
    if rows > most:
        raise ValueError(
            f"method={method!r} takes up to {most:,} rows with this many classes, got {rows:,}. Use method='auto'."
        )
    return method, None
