"""The filter's state, and the steps that change what its members stand for."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.linalg import block_diagonal
from livegp.online.enkf import carry, hyperparameters, loop, placement
from livegp.online.enkf.fitting import Fit, noise_parameter
from livegp.online.enkf.memory import INPUTS, ORDER, REGIME, TARGET, TIME, WEAR, in_order, new_memory
from livegp.online.enkf.observation import residuals
from livegp.online.enkf.options import MOST_NEIGHBORS, Options
from livegp.online.enkf.state import (
    NUGGET,
    PRIOR_FIELDS,
    Basis,
    Ensemble,
    Prior,
    level_correlation,
    make_basis,
    new_controls,
)
from livegp.online.enkf.suspects import new_suspects
from livegp.online.faults.inputs import new_guard
from livegp.online.features.columns import Inputs

_EPOCH_ROWS = 16
_NOTHING = np.empty((0, 0))


def unread(t: Array) -> Array:
    """Return the loop's `readings` for rows that have only times."""
    readings = np.full((3, len(t)), math.nan)
    readings[0] = t
    return readings


class Filter:
    """An ensemble Kalman filter over a Gaussian process."""

    prior: Prior
    basis: Basis
    ensemble: Ensemble

    def __init__(self, options: Options, inputs: Inputs, gate: Record, scorecard: Record, random_state: int) -> None:
        self.options, self.names, self.gate, self.scorecard = options, inputs.names, gate, scorecard
        self.rng, columns = np.random.default_rng(random_state), inputs.count or 1
        self.memory, self.suspects, self.guard = new_memory(columns), new_suspects(columns), new_guard(inputs.count)
        self.controls = new_controls(options, timed=not inputs.count, seed=int(self.rng.integers(2**63)))
        self.member_errors = np.zeros(options.members)
        blank = np.zeros((len(self.memory), 1))
        blank[TARGET] = options.mean or 0.0
        self.Z = options.inducing if options.points_given else blank[INPUTS:].T
        self._adopt(Fit(options, blank, self.names, np.ones(columns)).unfitted())
        self._draw()
        self.set(learning=np.any(self.ensemble.limits["low"] < self.ensemble.limits["high"]))

    @property
    def control(self) -> Record:
        """The `CONTROL` record."""
        return self.controls[0]

    def set(self, **fields: Any) -> None:
        """Set fields of the control record."""
        for name, value in fields.items():
            self.controls[name] = value

    def remembered(self) -> Array:
        """Return the remembered rows as columns, oldest first."""
        return self.memory[:, in_order(self.memory, self.control)]

    def latest(self, count: int, before: float | None = None) -> Array:
        """Return, in any order, the `count` rows learned last, or just `before` another."""
        order, end = self.memory[ORDER, : self.control["stored"]], self.control["rows"] if before is None else before
        return self.memory[:, np.flatnonzero((order >= end - count) & (order < end))]

    def keep(self, rows: Array) -> None:
        """Forget all remembered rows but these."""
        self.memory[:, : rows.shape[1]] = rows
        self.set(stored=rows.shape[1])

    def estimate(self) -> Prior:
        """Return the members' mean hyperparameters."""
        return hyperparameters.shifted(self.prior, self.ensemble.eta.mean(axis=1))

    def run(self, mode: int, start: int, X: Array, readings: Array, results: Array) -> tuple[int, int]:
        """Call `livegp.online.enkf.loop.run` on this filter."""
        state = self.controls, self.basis, self.ensemble, self.memory, self.suspects, self.guard, self.gate
        return loop.run(mode, start, X, readings, results, *state, self.scorecard)

    def predict(self, X: Array, readings: Array, members: bool = False) -> Array:
        """Return the loop's results, with or without each member's prediction."""
        results = np.empty((5 + self.Z.shape[1] + self.options.members if members else 4, len(X)))
        self.run(loop.PREDICT, 0, X, readings, results)
        return results

    def replay(self, rows: Array) -> None:
        """Analyse remembered rows, forecasting the members between them as their times require."""
        table, done = np.array(rows.T, order="C"), 0
        while (done := self.run(loop.REPLAY, done, table, _NOTHING, _NOTHING)[0]) < len(table):
            times = table[done : done + _EPOCH_ROWS, TIME]
            # Neighbours bridge the rows up to the epoch, so with them one forecast can serve several rows.
            ahead = max(times.max(), times[0] + _EPOCH_ROWS * self.prior.step)
            self.forecast(ahead if self.options.neighbor_count else times[0], table[done, ORDER])

    def forecast(self, epoch: float, order: float | None = None) -> None:
        """Add the process noise up to the time `epoch`. The rows before number `order` have been analysed."""
        prior, basis, elapsed = self.prior, self.basis, abs(epoch - self.control["epoch"])
        if len(basis.rates):
            kept = basis.rotation * np.exp(-basis.rates * elapsed) @ basis.rotation.T
        else:
            kept = math.exp(-prior.rate * elapsed) * np.eye(len(self.Z))
        rows = None
        if self.options.neighbor_count and (latest := self.latest(2 * _EPOCH_ROWS, order)).size:
            rows = self._residuals(latest, lambda: self.set(epoch=epoch))
        self._move(kept, level_correlation(prior.level_rate * elapsed, prior.level_roughness), rows=rows)
        self.set(epoch=epoch)

    def loosen(self, slots: np.ndarray, wear: float) -> None:
        """Begin a regime with the rows in `slots`: forget the constant, and `wear` e-folds of the function."""
        control, targets = self.control, self.remembered()[TARGET]
        self._begin_regime(control["regime"] + 1, control["wear"] + wear)
        self.memory[REGIME, slots], self.memory[WEAR, slots] = control["regime"], control["wear"]
        if self.options.mean is None:
            center = float(targets[-1])
            constant = max(100 * float(np.mean((targets - center) ** 2)), float(np.ptp(targets)) ** 2)
            self.prior = replace(self.prior, center=center, constant=constant)
            self.set(center=center, constant=constant)
        if wear:  # the errors that the jump caused were put down to noise
            self._populate(self.ensemble.V)

    def spin_up(self, prior: Prior) -> None:
        """Place the points anew, and analyse the remembered rows again under better hyperparameters."""
        rows = self.remembered()
        if not self.options.points_given:
            self.Z = placement.place(self.options, rows[INPUTS:].T, prior)
        self._adopt(prior)
        self._draw()
        self.set(epoch=rows[TIME, -1])
        self.choose_neighbors()
        self.set(epoch=rows[TIME, 0], wear=rows[WEAR, 0], regime=rows[REGIME, 0])
        for run in np.split(rows, np.flatnonzero(np.diff(rows[REGIME])) + 1, axis=1):
            if run[REGIME, 0] != self.control["regime"]:
                self._begin_regime(run[REGIME, 0], run[WEAR, 0])
            self.replay(run)

    def change_prior(self, prior: Prior, eta: Array | None = None) -> None:
        """Carry the members over to other hyperparameters."""
        old, whitener = self.prior, self.basis.whitener
        self._adopt(replace(prior, center=old.center, constant=old.constant))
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
        latest = self.latest(max(32, 2 * patience))
        self.Z = placement.follow(old, self.options, latest[INPUTS:].T, prior)
        if np.array_equal(self.Z, old):
            self.set(novel_rows=0, patience=min(2 * patience, 64))
            return
        rows = self._residuals(latest, lambda: self._adopt(prior))
        shared = (self.Z[:, None] == old).all(axis=2)  # a point that stays keeps its nugget
        cross = prior.kernel.evaluate(self.Z, old)[0] + NUGGET * prior.variance * shared
        self._move(self.basis.whitener.T @ cross @ whitener, rows=rows)

    def choose_neighbors(self) -> None:
        """Double the neighbours while that pays, as it does for smooth functions of several inputs with low noise."""
        count = self.options.neighbor_count
        if self.options.neighbors is not None or not count:
            return
        probes, previous = np.array(self.latest(16).T, order="C"), math.inf
        variances = np.empty((1, len(probes)))
        while count <= MOST_NEIGHBORS:
            self.set(neighbors=count)
            self.run(loop.PROBE, 0, probes, _NOTHING, variances)
            if variances.sum() >= (0.96 if count <= 128 else 0.92) * previous:
                break
            count, previous = 2 * count, variances.sum()
        self.set(neighbors=count // 2)

    def _adopt(self, prior: Prior) -> None:
        """Make `prior` the reference for the points `self.Z`."""
        options, localized = self.options, bool(np.isfinite(self.control["localization"]))
        self.prior = prior
        self.basis = make_basis(prior, self.Z, options.process_noise, localized)
        self.set(**{name: getattr(prior, name) for name in PRIOR_FIELDS})
        # The members stand until the drift that they leave out is no longer small beside the noise.
        growth = 2 * (prior.variance * prior.rate + prior.level_variance * prior.level_rate)
        self.set(
            lifetime=(0.1 if options.neighbor_count else 0.02) * prior.noise / growth if growth else math.inf,
            novelty=math.inf if options.points_given else placement.worth_a_point(self.Z, options, prior),
            patience=8 if options.neighbor_count else 2,
            novel_rows=0,
        )

    def _draw(self) -> None:
        self._populate(carry.from_prior(len(self.Z) + 2, self.options.members, self.rng))

    def _populate(self, V: Array, eta: Array | None = None) -> None:
        """Take new members, with hyperparameters `eta` or else drawn about the reference."""
        noise = noise_parameter(self.options, self.prior.target_variance)
        limits, N = hyperparameters.limits(self.options, self.prior, noise), V.shape[1]
        eta = hyperparameters.scatter(limits, N, self.rng) if eta is None else eta
        self.ensemble = Ensemble(V, eta, limits, np.zeros(N), self.member_errors)

    def _move(self, function: Array, level: float = 1.0, constant: float = 1.0, rows: Any = None) -> None:
        """Step the members, given the correlations of the new whitened state with the old."""
        A = np.zeros(np.add(function.shape, 2))
        A[:-2, :-2], A[-2, -2], A[-1, -1] = function, level, constant
        self.ensemble = self.ensemble._replace(V=carry.transition(self.ensemble.V, A, self.rng, rows))

    def _begin_regime(self, regime: float, wear: float) -> None:
        self._move(math.exp(self.control["wear"] - wear) * np.eye(len(self.Z)), constant=0.0)
        self.set(regime=regime, wear=wear)

    def _residuals(self, rows: Array, change: Callable[[], None]) -> carry.Residuals:
        """Describe `rows` before and after a `change` to what the state stands for."""
        R, old = residuals(self.controls, self.basis, rows, rows.shape[1])
        change()
        new = residuals(self.controls, self.basis, rows, 0)[1]
        return carry.Residuals(rows[TARGET] - self.prior.center, R, old, new)
