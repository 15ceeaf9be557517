"""The filter's state, and the steps that change what its members stand for."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.core.prediction import RESULT
from livegp.core.threads import one_thread
from livegp.numerics.linalg import block_diagonal
from livegp.numerics.pinned import Pinned
from livegp.online.buffer import DECORRELATION, INPUTS, JUMPS, NUMBER, TIME, Y
from livegp.online.enkf import carry, constants, hyperparameters, loop, placement
from livegp.online.enkf.fitting import Fit
from livegp.online.enkf.observation import NONE_GIVEN, residuals
from livegp.online.enkf.options import MOST_NEIGHBORS, Options
from livegp.online.enkf.priors import fine_term, noise_parameter
from livegp.online.enkf.state import (
    PRIOR_FIELDS,
    Ensemble,
    EnsemblePrior,
    FilterState,
    InducingBasis,
    level_correlation,
    make_basis,
    new_controls,
)
from livegp.online.enkf.sums import new_sums
from livegp.online.enkf.terms import is_compiled
from livegp.online.faults.inputs import new_ranges
from livegp.online.features.columns import Inputs
from livegp.online.trends import Paths


class EnsembleFilter:
    """An ensemble Kalman filter over a Gaussian process."""

    prior: EnsemblePrior
    basis: InducingBasis
    ensemble: Ensemble

    def __init__(self, options: Options, inputs: Inputs, detector: Record, scorecard: Record, seed: int) -> None:
        self.options, self.names, self.detector, self.scorecard = options, inputs.names, detector, scorecard
        self.rng, columns = np.random.default_rng(seed), inputs.count or 1
        capacity = constants.CAPACITY if options.evidence else constants.LATEST
        self.memory, self.sums = np.full((INPUTS + columns, capacity + constants.HELD_ROWS), math.nan), new_sums()
        self.ranges = new_ranges(inputs.count)
        self.controls = new_controls(options, seed=int(self.rng.integers(2**63)))
        self.member_scores = np.zeros((2, options.members))
        self.Z = options.inducing if options.points_given else np.zeros((1, columns))
        blank = np.vstack([np.zeros((INPUTS, len(self.Z))), self.Z.T])
        blank[Y] = options.mean or 0.0
        prior = Fit(options, blank[:, -constants.BLOCK :], self.names, np.ones(columns)).unfitted()
        fine = None if options.evidence else fine_term(np.ones(columns), 0.0, prior.target_variance)
        self.adopt(replace(prior, fine=fine))
        self._draw()
        self.set(learning=np.any(self.ensemble.limits["low"] < self.ensemble.limits["high"]))

    @property
    def control(self) -> Record:
        """The `CONTROL` record."""
        return self.controls[0]

    @cached_property
    def state(self) -> Pinned:
        """The `FilterState` that the compiled loops take."""
        judged = self.ranges, self.detector, self.scorecard
        return Pinned(FilterState(self.controls, self.basis, self.ensemble, self.memory, *judged, self.sums))

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("state", None)  # it points to the old arrays
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "state"}

    def set(self, **fields: Any) -> None:
        """Set fields of the control record."""
        for name, value in fields.items():
            self.controls[name] = value

    def slots(self) -> np.ndarray:
        """Return where in the memory the rows learned are, oldest first."""
        return np.argsort(
            self.memory[NUMBER, : min(self.control["stored"], self.memory.shape[1] - constants.HELD_ROWS)]
        )

    def remembered(self) -> Array:
        """Return the remembered rows as columns, oldest first."""
        return self.memory[:, self.slots()]

    def latest(self, count: int, before: float | None = None) -> Array:
        """Return, in any order, the `count` rows learned last, or just `before` another."""
        order, end = self.memory[NUMBER, : -constants.HELD_ROWS], self.control["rows"] if before is None else before
        return self.memory[:, np.flatnonzero((order >= end - count) & (order < end))]

    def keep(self, rows: Array) -> None:
        """Forget all remembered rows but these."""
        self.memory[:], self.memory[:, : rows.shape[1]] = math.nan, rows
        self.set(stored=rows.shape[1])

    def estimate(self) -> EnsemblePrior:
        """Return the members' mean hyperparameters."""
        return hyperparameters.shifted(self.prior, self.ensemble.eta.mean(axis=1))

    def growth(self) -> tuple[float, float]:
        """Return the variances that the function and the level gain per unit of time."""
        prior, tally = self.prior, self.sums.tally[0]
        wander = tally["wander"] * tally["square"] / tally["step"] if tally["wander"] > constants.STILL else 0.0
        return 2 * prior.variance * prior.rate, 2 * prior.level_variance * prior.level_rate + wander * (
            prior.constant > 0
        )

    def record(self, paths: Paths) -> None:
        """Note the members' mean hyperparameters, for `health`."""
        names, flat = hyperparameters.flattened(
            self.estimate(), noise_parameter(self.options, self.prior.target_variance)
        )
        paths.record(names, flat.theta, flat)
        self.trace(paths)

    def trace(self, paths: Paths) -> None:
        """Note the range of the members' hyperparameters."""
        members = hyperparameters.of_members(self.prior, self.ensemble.eta)
        values = np.sort(np.column_stack(list(members.values())), axis=0)
        places = np.round(np.multiply(Paths.QUANTILES, len(values) - 1)).astype(int)
        paths.trace(int(self.control["rows"]), hyperparameters.element_names(self.prior), values[places])

    def predict(self, rows: Array, detailed: bool = False) -> tuple[Array, Array]:
        """Return the results and details of `livegp.online.enkf.loop.predict_rows`."""
        results = np.zeros(len(rows), RESULT)
        details = np.empty(((loop.DETAILS + self.options.members) * detailed, len(rows)))
        loop.predict_rows(self.state, rows, self._given(rows), results, details)
        return results, details

    def learn(self, rows: Array, results: Array, handle: Callable[[int], None], together: bool = False) -> Array:
        """Learn rows in order, filling `results`. Rows taken `together` share one step of the hyperparameters."""
        done, steps = 0, together * (len(rows) - 1)
        while done < len(rows):
            if self._compiled:
                done, events = loop.learn_rows(self.state, rows, NONE_GIVEN, done, results, steps)
            else:
                row, result = rows[done : done + 1], results[done : done + 1]
                events = loop.learn_rows(self.state, row, self._given(row), 0, result, steps - done)[1]
                done += 1
            if events:
                with one_thread():
                    handle(events)
        if not self.options.evidence:
            self.memory[Y] = math.nan
        return results

    @cached_property
    def _compiled(self) -> bool:
        return is_compiled(self.prior.kernel)

    def _given(self, rows: Array) -> Array:
        """Return each row's covariances with the points and with itself, if the loop cannot evaluate the kernel."""
        if self._compiled:
            return NONE_GIVEN
        loop.complete_rows(self.state, rows := rows.copy())
        X, kernel = rows[:, INPUTS:], self.prior.kernel
        return np.ascontiguousarray(np.column_stack([kernel.matrix(X, self.Z), kernel.diag(X)]))

    def replay(self, rows: Array) -> None:
        """Analyse remembered rows, forecasting the members between them as their times require."""
        table, done = np.array(rows.T, order="C"), 0
        while (done := loop.replay_rows(self.state, table, self._given(table), done)) < len(table):
            times = table[done : done + constants.EPOCH_ROWS, TIME]
            # Neighbours bridge the rows up to the epoch, so with them one forecast can serve several rows.
            ahead = max(times.max(), times[0] + constants.EPOCH_ROWS * self.prior.step)
            self.forecast(ahead if self.options.neighbor_count else times[0], table[done, NUMBER])

    def forecast(self, epoch: float, order: float | None = None) -> None:
        """Add the process noise up to the time `epoch`. The rows before number `order` have been analysed."""
        prior, basis, elapsed = self.prior, self.basis, abs(epoch - self.control["epoch"])
        if len(basis.rates):
            kept = basis.rotation * np.exp(-basis.rates * elapsed) @ basis.rotation.T
        else:
            kept = math.exp(-prior.rate * elapsed) * np.eye(len(self.Z))
        rows = None
        if self.options.neighbor_count and (latest := self.latest(2 * constants.EPOCH_ROWS, order)).size:
            rows = self._residuals(latest, lambda: self.set(epoch=epoch))
        self._move(kept, level_correlation(prior.level_rate * elapsed, prior.level_roughness), rows=rows)
        self.set(epoch=epoch)

    def loosen(self, slots: np.ndarray, e_folds: float) -> None:
        """Begin a regime with the rows in `slots`: forget the constant, and `e_folds` of the function."""
        control, targets = self.control, self.remembered()[Y]
        self._begin_regime(control["regime"] + 1, control["decorrelation"] + e_folds)
        self.memory[JUMPS, slots], self.memory[DECORRELATION, slots] = control["regime"], control["decorrelation"]
        if self.options.mean is None:
            center = float(targets[-1])
            constant = max(constants.DIFFUSE * float(np.mean((targets - center) ** 2)), float(np.ptp(targets)) ** 2)
            self.prior = replace(self.prior, center=center, constant=constant)
            self.set(center=center, constant=constant)
        if e_folds:  # the errors that the jump caused were put down to noise
            self._populate(self.ensemble.V)

    def spin_up(self, prior: EnsemblePrior) -> None:
        """Place the points anew, and analyse the remembered rows again under better hyperparameters."""
        rows = self.remembered()
        if not self.options.points_given:
            self.Z = placement.place(self.options, rows[INPUTS:].T, prior)
        self.adopt(prior)
        self._draw()
        self.set(epoch=rows[TIME, -1])
        self.choose_neighbors()
        self.set(epoch=rows[TIME, 0], decorrelation=rows[DECORRELATION, 0], regime=rows[JUMPS, 0])
        for run in np.split(rows, np.flatnonzero(np.diff(rows[JUMPS])) + 1, axis=1):
            if run[JUMPS, 0] != self.control["regime"]:
                self._begin_regime(run[JUMPS, 0], run[DECORRELATION, 0])
            self.replay(run)

    def change_prior(self, prior: EnsemblePrior, eta: Array | None = None) -> None:
        """Carry the members over to other hyperparameters."""
        old, whitener = self.prior, self.basis.whitener
        self.adopt(replace(prior, center=old.center, constant=old.constant))
        level = math.sqrt(prior.level_variance / old.level_variance) if old.level_variance else 0.0
        B = block_diagonal(whitener.T @ self.basis.factor, level, 1.0)
        self._populate(carry.change_prior(self.ensemble.V, B), eta)

    def recenter(self) -> None:
        """Move the reference length scales to the members' mean, near which their own kernels are accurate."""
        offsets = self.ensemble.eta.mean(axis=1)
        offsets[-2:] = 0.0
        self.change_prior(hyperparameters.shifted(self.prior, offsets), self.ensemble.eta - offsets[:, None])

    def follow(self) -> None:
        """Move some inducing points to the latest inputs, or wait longer before trying again."""
        old, whitener, prior, patience = self.Z, self.basis.whitener, self.prior, self.control["patience"]
        latest = self.latest(max(constants.RECENT // 2, 2 * patience))
        self.Z = placement.follow(old, self.options, latest[INPUTS:].T, prior)
        if np.array_equal(self.Z, old):
            self.set(novel_rows=0, patience=min(2 * patience, constants.RECENT))
            return
        rows = self._residuals(latest, lambda: self.adopt(prior))
        shared = (self.Z[:, None] == old).all(axis=2)  # a point that stays keeps its nugget
        cross = prior.kernel.evaluate(self.Z, old)[0] + constants.NUGGET * prior.variance * shared
        self._move(self.basis.whitener.T @ cross @ whitener, rows=rows)

    def choose_neighbors(self) -> None:
        """Double the neighbours while that pays, as it does for smooth functions of several inputs with low noise."""
        count = self.options.neighbor_count
        if self.options.neighbors is not None or not count:
            return
        probes, previous = np.array(self.latest(constants.SOON).T, order="C"), math.inf
        while count <= MOST_NEIGHBORS:
            self.set(neighbors=count)
            variance = self.predict(probes, detailed=True)[1][loop.UNEXPLAINED].sum()
            if variance >= (constants.DOUBLING_PAYS if count <= constants.MANY else constants.MANY_PAY) * previous:
                break
            count, previous = 2 * count, variance
        self.set(neighbors=count // 2)

    def adopt(self, prior: EnsemblePrior) -> None:
        """Make `prior` the reference for the points `self.Z`."""
        options, localized = self.options, bool(np.isfinite(self.control["localization"]))
        self.prior = prior
        self.basis = make_basis(prior, self.Z, options.process_noise, localized)
        self.set(**{name: getattr(prior, name) for name in PRIOR_FIELDS})
        # The members stand until the drift that they leave out is no longer small beside the noise.
        growth = 2 * (prior.variance * prior.rate + prior.level_variance * prior.level_rate)
        share = constants.DRIFT_BRIDGED if options.neighbor_count else constants.DRIFT_IGNORED
        self.set(
            lifetime=share * prior.noise / growth if growth else math.inf,
            novelty=math.inf if options.points_given else placement.worth_a_point(self.Z, options, prior),
            patience=constants.PATIENCE_BRIDGED if options.neighbor_count else constants.PATIENCE,
            novel_rows=0,
        )

    def _draw(self) -> None:
        self._populate(carry.from_prior(len(self.Z) + 2, self.options.members, self.rng))

    def _populate(self, V: Array, eta: Array | None = None) -> None:
        """Take new members, with hyperparameters `eta` or else drawn about the reference."""
        prior, N = self.prior, V.shape[1]
        flat = hyperparameters.flattened(prior, noise_parameter(self.options, prior.target_variance))[1]
        limits = hyperparameters.limits(self.options, prior, flat, hyperparameters.directions(prior))
        eta = hyperparameters.scatter(limits, N, self.rng) if eta is None else eta
        self.ensemble = Ensemble(V, eta, limits, np.zeros(N), self.member_scores)

    def _move(self, function: Array, level: float = 1.0, constant: float = 1.0, rows: Any = None) -> None:
        """Step the members, given the correlations of the new whitened state with the old."""
        A = np.zeros(np.add(function.shape, 2))
        A[:-2, :-2], A[-2, -2], A[-1, -1] = function, level, constant
        self.ensemble = self.ensemble._replace(V=carry.transition(self.ensemble.V, A, self.rng, rows))

    def _begin_regime(self, regime: float, decorrelation: float) -> None:
        self._move(math.exp(self.control["decorrelation"] - decorrelation) * np.eye(len(self.Z)), constant=0.0)
        self.set(regime=regime, decorrelation=decorrelation)

    def _residuals(self, rows: Array, change: Callable[[], None]) -> carry.Residuals:
        """Describe `rows` before and after a `change` to what the state stands for."""
        R, old = residuals(self.controls, self.basis, rows, rows.shape[1])
        change()
        new = residuals(self.controls, self.basis, rows, 0)[1]
        return carry.Residuals(rows[Y] - self.prior.center, R, old, new)
