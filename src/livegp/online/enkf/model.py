"""The public GP-EnKF model."""

import warnings
from dataclasses import fields
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.interrupts import Uninterrupted
from livegp.core.prediction import MOMENTS, RESULT, Prediction
from livegp.kernels import Kernel
from livegp.online.base import StreamingModel
from livegp.online.buffer import ERROR, INPUT_VARIANCE, INPUTS, NUMBER
from livegp.online.enkf import hyperparameters
from livegp.online.enkf.constants import LATEST
from livegp.online.enkf.cycling import Cycler
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.memory import new_row, new_rows
from livegp.online.enkf.options import Options
from livegp.online.enkf.paths import MemberFunctions, joint_covariance
from livegp.online.enkf.recursion import Recursion
from livegp.online.faults.readings import new_detector
from livegp.online.features.columns import Inputs
from livegp.online.reasons import TYPICAL_ROWS
from livegp.online.scores import UNSCORED

MOST_SAMPLE_ROWS = 5_000
_HALF_NORMAL = 0.6745  # the median size of a standard normal number
_MOST_CELLS = 10_000_000  # members times inducing points


class EnKFGP(StreamingModel):
    """GP-EnKF: a streaming Gaussian process whose function values and hyperparameters are an ensemble.

    Each member holds the function at the inducing points and its own log length scales, variance and noise.
    An ensemble Kalman analysis moves them at every row. The interface is that of `livegp.StreamGP`.

    Parameters
    ----------
    variant
        ``"joint"``, ``"dual"``, ``"liu-west"`` or ``"resample"``: how the members' hyperparameters are updated.
    n_members
        By default twice the state, and at least 100.
    inducing
        An array of points that never move, a count, or None for as many as are needed.
        Points that the model places follow the inputs.
    kernel
        Any kernel but `White`. By default the evidence chooses among Matérn and RBF.
    analysis
        ``"sqrt"`` for the square-root form, ``"perturbed"`` for perturbed observations.
    placement
        ``"greedy"``, ``"grid"``, ``"quantile"`` (one input) or ``"kmeans"``. By default greedy for automatic points,
        and for a count a grid on one input and k-means on several.
    neighbors
        How many remembered rows correct each prediction for what the inducing points miss. By default as many as
        help with automatic points, and otherwise none, as in the published method.
    noise_std
        None learns it, a number fixes it, and a `livegp.Parameter` gives a start and bounds.
    mean
        The prior mean. None learns a constant.
    process_noise
        The variance that the function gains per unit of time (per row without times, per second with dates), until it
        reaches the prior's. One number, one per inducing point, or None to learn it.
    random_walk
        The standard deviation of a log hyperparameter's step per row: one number, or a dict with any of
        ``"lengthscale"`` (0.001), ``"variance"`` (0.02) and ``"noise"`` (0.02).
    pull
        The share of the way back to their start that the hyperparameters move at each row.
    discount
        Liu and West's δ, for the ``"liu-west"`` variant and the jitter of ``"resample"``.
    resample_interval
        Rows between resamplings, for the ``"resample"`` variant.
    inflation
        The factor on the ensemble's spread at each step. It never takes the spread past the prior's.
    localization
        The radius, in length scales, of a Gaussian taper on the gain. By default none, unless the members are
        too few to span the state.
    evidence
        False for the recursive filter, which learns from each row once and remembers none. True to refit the
        hyperparameters now and then to remembered rows. By default True only where there are neighbours.
    likelihood
        ``"log"`` for a positive target with relative errors, or bounds such as ``(0, None)`` that predictions keep to.
    alarm_rate
        The share of ordinary rows that may raise an alarm.
    random_state
        The seed.

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(0, 6, 200)
    >>> model = EnKFGP()
    >>> _ = model.learn_many(x, np.sin(x))
    >>> round(model.predict_one(1.0).mean, 2)
    0.84
    """

    _LONG_CALL = 1_000
    _functions: MemberFunctions | None = None  # kept between calls of `sample`, and never saved

    def __init__(
        self,
        variant: str = "joint",
        n_members: int | None = None,
        inducing: Any = None,
        kernel: Kernel | None = None,
        *,
        analysis: str = "sqrt",
        placement: str | None = None,
        neighbors: int | None = None,
        noise_std: Any = None,
        mean: float | None = None,
        process_noise: Any = None,
        random_walk: Any = None,
        pull: float = 0.0,
        discount: float = 0.95,
        resample_interval: int = 5,
        inflation: float = 1.0,
        localization: float | None = None,
        evidence: bool | None = None,
        likelihood: Any = None,
        alarm_rate: float = 5e-4,
        random_state: int = 0,
    ) -> None:
        arguments = locals()
        super().__init__(random_state, likelihood)
        new_detector(alarm_rate)  # refuses a bad rate now, not at the first row
        self.alarm_rate = alarm_rate
        self.options = options = Options(*(arguments[field.name] for field in fields(Options)))
        if options.members * options.capacity > _MOST_CELLS:
            raise ValueError(
                f"n_members times the inducing points may be at most {_MOST_CELLS:,}. Use fewer of either."
            )
        if options.members < 1.5 * (options.capacity + 2):
            warnings.warn(
                f"{options.members} members are few for {options.capacity} inducing points, and the band may be too "
                f"narrow. Use {2 * (options.capacity + 2)}, or leave n_members out.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        options = self.options
        points = f"<{options.capacity} points>" if options.points_given else options.inducing
        return f"EnKFGP({options.variant!r}, n_members={options.members}, inducing={points})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_functions"}

    def _start(self, inputs: Inputs, dated: bool) -> None:
        self.options.check_inputs(inputs.count or 1)
        detector = new_detector(self.alarm_rate)
        self._filter = EnsembleFilter(self.options, inputs, detector, self._scorecard, self.random_state)
        self._functions = None
        self._cycler = (Cycler if self.options.evidence else Recursion)(self._filter, self._paths)

    def _predict(self, X: Array, t: Array) -> Array:
        return self._filter.predict(new_rows(X, t))[0]

    def _learn(self, X: Array, y: Array, t: Array, noise: Array) -> Array:
        return self._filter.learn(new_rows(X, t, y, noise), np.zeros(len(y), RESULT), self._cycler.handle)

    def _learn_row(self, x: Array, y: float, t: float, noise: float, stepped: list[Any]) -> Prediction:
        row, result = new_row(x, t, y, noise), np.zeros(1, RESULT)
        with Uninterrupted():
            stepped.append(self._filter.learn(row, result, self._cycler.handle).item())
        return self._one(stepped[0])

    def _predict_row(self, x: Array, t: float) -> Prediction:
        return Prediction(*self._filter.predict(new_row(x, t))[0].item()[: len(MOMENTS)])

    def _typical(self) -> tuple[Array, float, float]:
        ranges = self._filter.ranges
        size = TYPICAL_ROWS * ranges["seen"].any(), len(ranges)
        draws = np.random.default_rng(self.random_state).standard_normal(size)
        rows = np.clip(ranges["center"] + draws * np.sqrt(ranges["variance"]), ranges["low"], ranges["high"])
        return rows, float(self._filter.detector["variance"][0]), self._clock.latest or 0.0

    def _covariance(self, X: Array, t: Array) -> Array:
        return joint_covariance(self._filter, X, t)

    def _recent_errors(self) -> tuple[Array, Array]:
        rows = self._filter.remembered()[:, -LATEST:]
        rows = rows[:, (rows[NUMBER] >= UNSCORED) & (rows[INPUT_VARIANCE] == 0)]
        usual = np.median(np.abs(rows[ERROR])) / _HALF_NORMAL if rows.size else 0.0
        return rows[INPUTS:].T, rows[ERROR] / (usual or 1.0)

    def learn_batch(self, X: Any, y: Any, t: Any = None, noise_std: Any = None) -> Prediction:
        """Learn several readings in one analysis, and return the predictions made before any of them.

        The arguments are those of `learn_many`; `noise_std` may give each reading its own error. The readings'
        errors are independent, so taking them in turn with no forecast step between equals the joint analysis.
        """

        def learn(X: Array, y: Array, t: Array, noise: Array) -> Array:
            rows = new_rows(X, t, y, noise)
            return self._filter.learn(rows, self._filter.predict(rows.copy())[0], self._cycler.handle, together=True)

        return self._learn_with(learn, X, y, t, noise_std)

    def sample(self, X: Any = None, t: Any = None) -> Array:
        """Return each member's function at these rows, ``(n_members, rows)``, without noise.

        A member is one function until the next row is learned: its value at a row does not depend on the other rows
        asked for, so it can be passed step by step through another model. The members vary as much as `latent_std`.
        """
        model, table, times = self._query(X, t)
        if not 1 <= len(table) <= MOST_SAMPLE_ROWS:
            raise ValueError(f"sample takes 1 to {MOST_SAMPLE_ROWS:,} rows, got {len(table):,}. Ask for them in parts.")
        return model._members(table, times)

    def _members(self, X: Array, t: Array) -> Array:
        if self._functions is None or self._functions.rows != self._filter.control["rows"]:
            self._functions = MemberFunctions(self._filter, self.random_state)
        samples = self._functions(X, t)
        return samples if self._likelihood is None else self._likelihood.inverse(samples)

    def _learned(self) -> EnsembleFilter:
        if self._inputs is None:
            raise ValueError("The ensemble is drawn at the first row. Learn one first.")
        return self._filter

    @property
    def n_members(self) -> int:
        """The ensemble's size."""
        return self.options.members

    @property
    def inducing_points(self) -> Array:
        """The present inducing points, ``(M, inputs)``."""
        return self._learned().Z.copy()

    @property
    def learned_kernel(self) -> Kernel:
        """The kernel at the members' mean hyperparameters."""
        return self._learned().estimate().kernel

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The members' mean hyperparameters and the drift, in the user's units; empty before the first row."""
        if self._inputs is None:
            return {}
        prior, given = self._filter.estimate(), self.options.process_noise
        drift, level = self._filter.growth()
        drifts = {"process_noise": drift if given is None else given.copy()[()], "level_process_noise": level}
        return prior.kernel.parameter_values() | {"noise_std": float(np.sqrt(prior.noise))} | drifts

    @property
    def member_hyperparameters(self) -> dict[str, Array]:
        """Each member's own hyperparameters, one member per row."""
        return hyperparameters.of_members(self._learned().prior, self._filter.ensemble.eta)

    def member_scores(self) -> Array:
        """Return each member's RMSE over about the latest 1,000 rows learned, each predicted beforehand.

        Their spread shows how much the members disagree where it matters; if it vanishes, they have collapsed.
        """
        return np.sqrt(self._learned().member_scores[0] / max(self._filter.control["scored"], 1.0))

    def member_log_scores(self) -> Array:
        """Return each member's mean log density of the same rows, under its own amplitude and noise."""
        return self._learned().member_scores[1] / max(self._filter.control["scored"], 1.0)
