"""The filter's state, and the rare steps that Python takes between runs of the compiled loop.

Each of them is triggered by a row, never by the clock or by the end of a call, so chunking cannot change a result.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from livegp.arrays import Array
from livegp.enkf import carry, hyperparameters, loop, placement
from livegp.enkf.fitting import BLOCK, Fit, noise_parameter
from livegp.enkf.jumps import jump_size
from livegp.enkf.memory import DOUBT, INPUTS, ORDER, REGIME, TARGET, TIME, WEAR, in_order, new_memory
from livegp.enkf.observation import residuals
from livegp.enkf.options import MOST_NEIGHBORS, VARIANTS, Options
from livegp.enkf.state import CONTROL, NEVER, NUGGET, PRIOR_FIELDS, Basis, Ensemble, Prior, level_correlation, make_basis
from livegp.enkf.suspects import new_suspects
from livegp.enkf.terms import lower
from livegp.storage import storable
from livegp.streaming.gate import WARM_UP, new_gate
from livegp.streaming.guard import new_guard
from livegp.streaming.inputs import Inputs
from livegp.streaming.trends import Paths

_SPIN_UP = 1024  # until this many rows, a refit analyses all of them again
_LONGEST_WAIT, _FIRST_ROWS = 16_384, 64
_AMBIGUOUS = 3
_INQUIRIES = (12, 24, 48)  # rows after surprises began at which a jump is looked for
_EPOCH_ROWS, _PATH_ROWS = 16, 256
_NOTHING = np.empty((0, 0))


def _next_refit(rows: int) -> int:
    if rows >= _SPIN_UP:
        return min(3 * rows, _LONGEST_WAIT)
    return 1 if rows < 4 else 2 ** rows.bit_length() - rows if rows >= 32 else rows // 2


def unread(t: Array) -> Array:
    """Return the loop's `readings` for rows that have only times."""
    readings = np.full((3, len(t)), math.nan)
    readings[0] = t
    return readings


@storable
class Filter:
    """An ensemble Kalman filter over a Gaussian process."""

    def __init__(self, options: Options, inputs: Inputs, alarm_rate: float, random_state: int, monitor: Any, paths: Paths):
        self.options, self.names, self.monitor, self.paths = options, inputs.names, monitor, paths
        self.rng = np.random.default_rng(random_state)
        self.memory, self.guard = new_memory(inputs.count or 1), new_guard(inputs.count)
        self.gate, self.suspects = new_gate(alarm_rate), new_suspects(inputs.count or 1)
        self.next_refit, self.inquiry, self.pause = 1, 0, 8
        self.controls = np.zeros(1, CONTROL)
        crowded = options.members <= options.capacity + 2
        self._set(
            seed=self.rng.integers(2**63),
            variant=VARIANTS.index(options.variant),
            perturbed=options.analysis == "perturbed",
            neighbors=options.neighbor_count,
            resample_interval=options.resample_interval,
            timed=not inputs.count,
            pull=options.pull,
            shrinkage=(3 * options.discount - 1) / (2 * options.discount),
            inflation=options.inflation,
            localization=options.localization or (2.0 if crowded else math.inf),
            appointment=1,
            wanted=NEVER,
            stretch=1.0,
            onset=-1,
            unrest=1.0,
        )
        blank = np.zeros((len(self.memory), 1))
        blank[TARGET] = options.mean or 0.0
        fit = Fit(options, blank, self.names, np.ones(len(blank) - INPUTS))
        self.Z = options.inducing if options.points_given else blank[INPUTS:].T
        self.target_variance = fit.variance
        self._restart(fit.unfitted(), 0.0)
        self._set(learning=np.any(self.ensemble.limits["low"] < self.ensemble.limits["high"]))

    @property
    def control(self) -> Any:
        """The `CONTROL` record."""
        return self.controls[0]

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            self.controls[name] = value

    def remembered(self) -> Array:
        """Return the remembered rows as columns, oldest first."""
        return self.memory[:, in_order(self.memory, self.control)]

    def _run(self, mode: int, start: int, X: Array, readings: Array, results: Array) -> tuple[int, int]:
        state = self.controls, self.basis, self.ensemble, self.memory, self.suspects, self.guard, self.gate
        return loop.run(mode, start, X, readings, results, *state, self.monitor)

    def predict(self, X: Array, readings: Array, members: bool = False) -> Array:
        """Return the results of `livegp.enkf.loop.run`, with or without each member's prediction."""
        results = np.empty((5 + self.Z.shape[1] + self.options.members if members else 4, len(X)))
        self._run(loop.PREDICT, 0, X, readings, results)
        return results

    def learn(self, mode: int, X: Array, readings: Array, results: Array) -> Array:
        """Learn rows in order, filling `results`."""
        done = 0
        while done < len(X):
            done, events = self._run(mode, done, X, readings, results)
            if events:
                self._handle(events)
        return results

    def _handle(self, events: int) -> None:
        control = self.control
        if events & (loop.SHIFTED | loop.EXPIRED):
            slot = in_order(self.memory, control)[-1:]
            if events & loop.SHIFTED:
                self._loosen(slot, 0.0)
            self._replay(self.memory[:, slot])
        if events & loop.APPOINTMENT and control["onset"] >= 0:
            self._inquire()
        waiting = control["onset"] >= 0 and control["stored"] > _FIRST_ROWS
        if events & loop.SURPRISED or (control["rows"] >= self.next_refit and not waiting):
            self._refit(surprised=bool(events & loop.SURPRISED))
        elif events & loop.STRAYED:
            self._recenter()
        elif events & loop.NOVEL:
            self._follow()
        if control["rows"] % _PATH_ROWS == 0:
            self._record_path()
            if control["neighbors"] > 64:  # so many are slow, and may no longer be needed
                self._choose_neighbors(self._latest(16, control["rows"]))
        inquiry = control["onset"] + _INQUIRIES[self.inquiry] if control["onset"] >= 0 else self.next_refit
        control["appointment"] = min(inquiry if waiting else min(inquiry, self.next_refit), (control["rows"] // _PATH_ROWS + 1) * _PATH_ROWS)

    def _adopt(self, prior: Prior) -> None:
        """Make `prior` the reference for the points `self.Z`."""
        self.prior = prior
        localized = bool(np.isfinite(self.control["localization"]))
        self.basis: Basis = make_basis(prior, self.Z, self.options.process_noise, localized)
        self._set(**{name: getattr(prior, name) for name in PRIOR_FIELDS}, novel_rows=0)
        self._set(novelty=math.inf, patience=8 if self.options.neighbor_count else 2)
        if not self.options.points_given:
            self._set(novelty=placement.worth_a_point(self.Z, self.options.capacity, prior))
        self._set_expiry()

    def _set_expiry(self) -> None:
        """Let the members stand until the drift that they leave out is no longer small beside the noise."""
        prior, share = self.prior, 0.1 if self.options.neighbor_count else 0.02
        growth = 2 * (self.control["variance"] * prior.rate + prior.level_variance * prior.level_rate)
        self._set(expiry=self.control["epoch"] + share * prior.noise / growth if growth else math.inf)

    def _populate(self, V: Array, eta: Array | None = None) -> None:
        """Take new members, with hyperparameters `eta` or else drawn about the reference."""
        noise = noise_parameter(self.options, self.target_variance)
        limits, N = hyperparameters.limits(self.options, self.prior, noise), V.shape[1]
        eta = hyperparameters.scatter(limits, N, self.rng) if eta is None else eta
        errors = self.ensemble.squared_errors if hasattr(self, "ensemble") else np.zeros(N)
        self.ensemble: Ensemble = Ensemble(V, eta, limits, np.zeros(N), errors)

    def _restart(self, prior: Prior, time: float) -> None:
        self._set(epoch=time)
        self._adopt(prior)
        self._populate(carry.from_prior(len(self.Z) + 2, self.options.members, self.rng))

    def _replay(self, rows: Array) -> None:
        """Analyse remembered rows, forecasting the members between them as their times require."""
        table, done = np.array(rows.T, order="C"), 0
        while (done := self._run(loop.REPLAY, done, table, _NOTHING, _NOTHING)[0]) < len(table):
            self._forecast(table[done : done + _EPOCH_ROWS, TIME], table[done, ORDER])

    def _move(self, function: Array, level: float = 1.0, constant: float = 1.0, rows: Any = None) -> None:
        """Step the members, given the correlations of the new whitened state with the old."""
        A = np.zeros(np.add(function.shape, 2))
        A[:-2, :-2], A[-2, -2], A[-1, -1] = function, level, constant
        self.ensemble = self.ensemble._replace(V=carry.transition(self.ensemble.V, A, self.rng, rows))

    def _residuals(self, rows: Array, change: Callable[[], None]) -> carry.Residuals:
        """Describe `rows` before and after a `change` to what the state stands for."""
        R, old = residuals(self.controls, self.basis, rows, rows.shape[1])
        change()
        return carry.Residuals(rows[TARGET] - self.prior.center, R, old, residuals(self.controls, self.basis, rows, 0)[1])

    def _latest(self, count: int, before: float) -> Array:
        order = self.memory[ORDER, : self.control["stored"]]
        return self.memory[:, np.flatnonzero((order >= before - count) & (order < before))]

    def _forecast(self, times: Array, order: float) -> None:
        """Add the process noise up to the first of `times`. With neighbours, which bridge the gap, go some rows further."""
        prior, basis = self.prior, self.basis
        epoch = max(times.max(), times[0] + _EPOCH_ROWS * prior.step) if self.options.neighbor_count else times[0]
        elapsed = epoch - self.control["epoch"]
        if len(basis.rates):
            kept = basis.rotation * np.exp(-basis.rates * elapsed) @ basis.rotation.T
        else:
            kept = math.exp(-prior.rate * elapsed) * np.eye(len(self.Z))
        latest = self._latest(2 * _EPOCH_ROWS, order)
        rows = self._residuals(latest, lambda: self._set(epoch=epoch)) if latest.size and self.options.neighbor_count else None
        self._move(kept, level_correlation(prior.level_rate * elapsed, prior.level_roughness), rows=rows)
        self._set(epoch=epoch)
        self._set_expiry()

    def _loosen(self, slots: np.ndarray, wear: float) -> None:
        """Begin a regime with the rows in `slots`: forget the constant, and `wear` e-folds of the function."""
        control, targets = self.control, self.remembered()[TARGET]
        self._set(regime=control["regime"] + 1, wear=control["wear"] + wear)
        self.memory[REGIME, slots], self.memory[WEAR, slots] = control["regime"], control["wear"]
        self._move(math.exp(-wear) * np.eye(len(self.Z)), constant=0.0)
        if self.options.mean is None:
            center = float(targets[-1])
            constant = max(100 * float(np.mean((targets - center) ** 2)), np.ptp(targets) ** 2)
            self.prior = replace(self.prior, center=center, constant=constant)
            self._set(center=center, constant=constant)

    def _inquire(self) -> None:
        """Look for a jump at the row where surprises began, and relearn the rows since if there was one."""
        control = self.control
        if control["rows"] < control["onset"] + _INQUIRIES[self.inquiry]:
            return
        slots = in_order(self.memory, control)
        since = self.memory[ORDER, slots] >= control["onset"]
        before, after = self.memory[:, slots[~since]], self.memory[:, slots[since]]
        # The rows around the onset could lie on either side of a jump.
        sure = before[:, :-_AMBIGUOUS], after[:, _AMBIGUOUS:]
        wear = jump_size(*sure, self.prior, self.basis.metric) if min(part.shape[1] for part in sure) > 4 else 0.0
        if wear == math.inf:
            self._keep(sure[1])
            self.next_refit = 0
        elif wear:
            unsure = np.append(slots[~since][-_AMBIGUOUS:], slots[since][:_AMBIGUOUS])
            self.memory[DOUBT, unsure] += -2 * self.prior.variance * math.expm1(-wear)
            self._loosen(slots[since], wear)
            self._populate(self.ensemble.V)
            self._replay(self.memory[:, slots[since]])
        self.inquiry += 1
        if wear or self.inquiry == len(_INQUIRIES):
            self.inquiry, control["onset"] = 0, -1

    def _keep(self, rows: Array) -> None:
        """Forget all remembered rows but these."""
        self.memory[:, : rows.shape[1]] = rows
        self._set(stored=rows.shape[1])

    def estimate(self) -> Prior:
        """Return the members' mean hyperparameters."""
        return hyperparameters.shifted(self.prior, self.ensemble.eta.mean(axis=1))

    def _refit(self, surprised: bool) -> None:
        control, options, rows = self.control, self.options, self.remembered()
        if 6 <= control["stored"] <= 4 * WARM_UP:
            self._keep(rows := _without_early_spikes(rows))
        stored = int(control["stored"])
        fit = Fit(options, rows, self.names, self.basis.metric)
        if options.evidence and control["learning"] and stored > 2:
            prior = fit.improve(self.prior, explore=surprised or stored <= _SPIN_UP, afresh=surprised or stored <= BLOCK)
        else:
            prior = fit.unfitted(self.estimate() if stored > 32 else None)
        # Errors that are put down to noise at first may show as drift once more rows have come.
        again = control["rows"] + 96 if surprised and prior.noise > 2 * self.prior.noise else NEVER
        self.target_variance = fit.variance
        if stored <= _SPIN_UP or (surprised and _overturns(prior, self.prior, rows[INPUTS:].T)):
            if not options.points_given:
                self.Z = placement.place(self._placement(), options.capacity, rows[INPUTS:].T, prior)
            self._spin_up(prior, rows)
        else:
            self._change_prior(replace(prior, center=self.prior.center, constant=self.prior.constant), None)
            self._choose_neighbors(rows)
        self.next_refit = int(control["rows"]) + _next_refit(stored)
        # Surprises may ask for refits ever more rarely, until a calm stretch has passed.
        calm = not surprised or control["rows"] - control["rest"] > 4 * self.pause
        self.pause = min(32 if calm else 2 * self.pause, 8 + stored // 4, 1024)
        self._set(rest=control["rows"] + self.pause, wanted=again)

    def _choose_neighbors(self, rows: Array) -> None:
        """Double the neighbours while that pays, as it does for smooth functions of several inputs with little noise."""
        count = self.options.neighbor_count
        if self.options.neighbors is not None or not count:
            return
        probes, variances = np.array(rows[:, -16:].T, order="C"), []
        while count <= MOST_NEIGHBORS:
            self._set(neighbors=count)
            variances.append(np.empty((1, len(probes))))
            self._run(loop.PROBE, 0, probes, _NOTHING, variances[-1])
            if len(variances) > 1 and variances[-1].sum() > (0.93 if count <= 128 else 0.85) * variances[-2].sum():
                break
            count *= 2
        self._set(neighbors=count // 2)

    def _record_path(self) -> None:
        names, flat = hyperparameters.flattened(self.estimate(), noise_parameter(self.options, self.target_variance))
        self.paths.record(names, flat.theta, flat)

    def _placement(self) -> str:
        options = self.options
        return options.placement or ("greedy" if options.inducing is None else "grid" if self.Z.shape[1] == 1 else "kmeans")

    def _spin_up(self, prior: Prior, rows: Array) -> None:
        """Analyse the remembered rows again, under better hyperparameters."""
        self._restart(prior, rows[TIME, -1])
        self._choose_neighbors(rows)
        self._set(epoch=rows[TIME, 0], wear=rows[WEAR, 0], regime=rows[REGIME, 0])
        self._set_expiry()
        for run in np.split(rows, np.flatnonzero(np.diff(rows[REGIME])) + 1, axis=1):
            if run[REGIME, 0] != self.control["regime"]:
                self._move(math.exp(self.control["wear"] - run[WEAR, 0]) * np.eye(len(self.Z)), constant=0.0)
                self._set(wear=run[WEAR, 0], regime=run[REGIME, 0])
            self._replay(run)

    def _change_prior(self, prior: Prior, eta: Array | None) -> None:
        old, whitener = self.prior, self.basis.whitener
        self._adopt(prior)
        level = math.sqrt(prior.level_variance / old.level_variance) if old.level_variance else 0.0
        B = block_diag(np.linalg.solve(self.basis.whitener.T, whitener.T).T, level, 1.0)
        self._populate(carry.change_prior(self.ensemble.V, B), eta)

    def _recenter(self) -> None:
        """Move the reference length scales to the members' mean, near which their own kernels are accurate."""
        offsets = self.ensemble.eta.mean(axis=1)
        offsets[-2:] = 0.0
        self._change_prior(hyperparameters.shifted(self.prior, offsets), self.ensemble.eta - offsets[:, None])

    def _follow(self) -> None:
        """Move some inducing points to the latest inputs, or wait longer before trying again."""
        control, old, whitener = self.control, self.Z, self.basis.whitener
        latest = self._latest(max(32, 2 * control["patience"]), control["rows"])
        self.Z = placement.follow(old, self.options.capacity, latest[INPUTS:].T, self.prior)
        if np.array_equal(self.Z, old):
            self._set(novel_rows=0, patience=min(2 * control["patience"], 64))
        else:
            rows = self._residuals(latest, lambda: self._adopt(self.prior))
            self._move(self.basis.whitener @ _correlation(self.prior, self.Z, old) @ whitener.T, rows=rows)


def _overturns(new: Prior, old: Prior, X: Array) -> bool:
    """Whether the function is far more changeable than was thought, so that the members are sure of wrong values."""
    changes = [1 - prior.kernel.evaluate(X[-32:])[0].mean() / prior.variance for prior in (new, old)]
    scales = [lower(prior.kernel, X[0])[1]["scale"] for prior in (new, old)]
    sharper = changes[0] > 3 * changes[1] or bool((scales[0] > 10 * scales[1]).any() and changes[0] > changes[1])
    return sharper or new.rate * new.variance > 10 * old.rate * old.variance


def _correlation(prior: Prior, Z: Array, old: Array) -> Array:
    """Return the covariance of two sets of inducing values. A point in both shares its nugget."""
    same = (Z[:, None] == old).all(axis=2)
    return prior.kernel.evaluate(Z, old)[0] + NUGGET * prior.variance * same


def _without_early_spikes(rows: Array) -> Array:
    """Drop wild readings among the first rows, which came before there was a band to judge them by."""
    low, high = np.quantile(rows[TARGET], [0.2, 0.8])
    beyond = np.maximum(low - rows[TARGET], rows[TARGET] - high)
    return rows[:, (beyond <= 8 * (high - low)) | (rows[ORDER] >= WARM_UP) | (high == low)]
