"""Gaussian process classification on a table."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from livegp.batch.base import TableModel, covering, default_kernel, in_blocks, label_kernels, learned_on, read_inputs
from livegp.batch.classification.reliability import examine_classes
from livegp.batch.targets import read_labels
from livegp.core.arrays import Array
from livegp.core.checks import check_choice, whole
from livegp.core.health import Health
from livegp.core.progress import progress
from livegp.inference.latent.platt import Calibration, calibrate
from livegp.inference.latent.sampling import sample
from livegp.inference.latent.search import RULES, SPARSE, ClassProblem, fit_classes
from livegp.inference.latent.softmax import Softmax
from livegp.kernels import Kernel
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

    def __init__(
        self,
        kernel: Kernel | None = None,
        method: str = "auto",
        *,
        calibration: str | None = "auto",
        n_inducing: int | None = None,
        n_draws: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.calibration = calibration
        self.n_inducing = n_inducing
        self.n_draws = n_draws
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the kernel and condition on the labelled rows."""
        check_choice("method", self.method, ("auto", *RULES))
        check_choice("calibration", self.calibration, ("auto", "platt", None))
        points = whole("n_inducing", self.n_inducing, 1, 4000, optional=True)
        draws = whole("n_draws", self.n_draws, 100, 20_000)
        columns, inputs, scaling = read_inputs(X, self.kernel)
        classes, codes = read_labels(y, len(inputs))
        labels, rng = Softmax(codes, len(classes)), np.random.default_rng(self.random_state)
        method, points = _plan(self.method, points, *labels.shape)
        kernel = self.kernel or default_kernel(columns)
        kernel = kernel and covering(kernel, columns, scaling)
        with threads_for(points or len(inputs)), progress():
            learned = fit_classes(
                ClassProblem(inputs, labels, method, points, rng), kernel, scaling, label_kernels(columns)
            )
            fit, kernel = learned.fit, learned_on(learned.spec.kernel, columns)
            left_out = fit.left_out()
            belief, convergence = sample(fit, draws, rng) if method == "mcmc" else (fit.posterior(), None)
        calibration, tuned = Calibration(), not all(parameter.fixed for parameter in kernel.parameters().values())
        if self.calibration == "platt" or (self.calibration and tuned):
            calibration = calibrate(left_out, codes, self.calibration == "platt")[0]
        if convergence and convergence.r_hat > 1.1:
            message = f"The chains disagree (R̂ = {convergence.r_hat:.2f}). Raise n_draws, or use method='ep'."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.classes_, self.codes_, self.inputs_, self.left_out_ = classes, codes, inputs, left_out
        self.kernel_, self.belief_, self.calibration_, self.convergence_ = kernel, belief, calibration, convergence
        self.log_evidence_, self.converged_ = float(-fit.loss), bool(learned.converged and fit.converged)
        self.method_, self.columns_ = method, columns
        return self

    def predict(self, X: Any) -> Any:
        """Return the most probable label of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability, averaged over the latent uncertainty, as ``(rows, classes)``."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return self._log_proba(self._encode(X))

    def predict_latent(self, X: Any) -> Latent:
        """Return the latent functions before calibration. With two classes, it is the log odds of the second."""
        inputs = self._encode(X)
        mean, variance = self._in_blocks(self.belief_.moments, inputs)
        return Latent(*(values[0] if len(values) == 1 else values.T for values in (mean, np.sqrt(variance))))

    def loo(self) -> Array:
        """Return each training row's probabilities from all the others, approximately and at no cost."""
        self._require_fit()
        return np.exp(self.calibration_(self.left_out_)).T

    def health(self) -> Health:
        """Return diagnostics, each with advice."""
        return examine_classes(self.loo(), self.codes_, self.classes_, self.converged_, self.convergence_)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The learned values by name, in the user's units."""
        return self.kernel_.parameter_values()

    def _function(self) -> tuple[Any, Array]:
        return lambda X: self._in_blocks(self.belief_.mean, X).T, self.inputs_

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
