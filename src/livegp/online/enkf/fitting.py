"""Learn the reference hyperparameters from the evidence of the remembered rows.

Cross-covariance alone cannot do it: the amplitude cancels in a member's prediction, and the length scale nearly does.
The evidence is summed over blocks of rows that lie close in time or in the inputs, so its cost is bounded.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Flat, Parameter, flatten, rebuild
from livegp.core.scaling import Scaling, center_and_spread
from livegp.kernels import Kernel
from livegp.kernels.base import Derivatives, pulled
from livegp.numerics.evidence import Evidence, Marginal
from livegp.numerics.scoring import fisher_scoring
from livegp.online.buffer import DECORRELATION, INPUT_VARIANCE, INPUTS, JUMPS, NOISE, NUMBER, TIME, Y
from livegp.online.enkf import constants
from livegp.online.enkf.constants import BLOCK, NUGGET
from livegp.online.enkf.options import Options
from livegp.online.enkf.priors import noise_parameter, started, template_of, usual_step
from livegp.online.enkf.state import DRIFT_FIELDS, EnsemblePrior


class Block:
    """Remembered rows whose joint density is computed exactly."""

    def __init__(self, rows: Array, center: float, constant: float, recent: float) -> None:
        self.X, self.y = np.ascontiguousarray(rows[INPUTS:].T), rows[Y] - center
        self.apart = np.abs(rows[TIME, :, None] - rows[TIME])
        e_folds = rows[DECORRELATION]
        self.kept = np.exp(-np.abs(e_folds[:, None] - e_folds)) if np.ptp(e_folds) else None
        self.unknown = np.isnan(rows[NOISE])
        self.older = rows[NUMBER] < recent
        self.fixed = constant * (rows[JUMPS, :, None] == rows[JUMPS])
        self.fixed.flat[:: len(self.y) + 1] += np.where(self.unknown, 0, rows[NOISE]) + rows[INPUT_VARIANCE]

    def covariance(self, kernel: Kernel, rest: Array) -> tuple[Array, Derivatives]:
        """Return the covariance and its derivatives.

        `rest` holds the noise's std and the older rows' multiple of it, then for a drifting
        function the values of `DRIFT_FIELDS`.
        """
        K, pull_kernel = kernel.evaluate(self.X)
        noise = self.unknown * np.square(rest[0] * rest[1] ** self.older)
        kept, changes, diagonal = self.kept, [], noise + NUGGET * K[0, 0]
        if len(rest) > 2:
            kept = np.exp(-np.minimum(rest[2] * self.apart, 200)) * (1.0 if kept is None else kept)
        if kept is not None:
            K = K * kept
        total = K + self.fixed
        total.flat[:: len(K) + 1] += diagonal
        if len(rest) > 2:
            age, smooth = np.minimum(rest[4] * self.apart, 200), 1 - rest[5]
            rough = rest[3] * np.exp(-age)
            slope = age * rough
            level = rough + smooth * slope
            changes = [K * self.apart * -rest[2], level, slope * (-rest[5] - smooth * age), slope * -rest[5]]
            total += level

        def pullback(W: Array) -> Array:
            own = 2 * noise * (W[0] if len(W) == 1 else W.diagonal())
            drift = [np.vecdot(W, change) for change in changes]
            return np.column_stack([pull_kernel(W if kept is None else W * kept), own, own * self.older, *drift])

        return total, pulled(pullback)


class _Candidate(NamedTuple):
    """A bound kernel and the other parameters, with values `theta`."""

    kernel: Kernel
    parameters: list[Parameter]
    flat: Flat
    theta: Array
    drifts: bool

    def at(self, theta: Array) -> "_Candidate":
        """Move the free parameters to `theta`, within their bounds."""
        flat = self.flat
        return self._replace(theta=np.where(flat.free, np.clip(theta, flat.low, flat.high), flat.theta))

    def scaled(self, factor: float) -> "_Candidate":
        """Multiply the length scales."""
        lengths = [np.full(p.value.size, name.endswith("lengthscale")) for name, p in self.kernel.parameters().items()]
        theta = self.theta.copy()
        theta[np.flatnonzero(np.concatenate(lengths))] += np.log(factor)
        return self.at(theta)

    def values(self) -> tuple[Kernel, Array]:
        count = len(self.parameters) - 2 - len(DRIFT_FIELDS) * self.drifts
        rebuilt = rebuild(self.parameters, self.theta)
        return self.kernel.with_parameters(rebuilt[:count]), np.array([p.value for p in rebuilt[count:]])


class _Point:
    """The evidence of some blocks under a candidate."""

    def __init__(self, candidate: _Candidate, blocks: list[Block]) -> None:
        self.candidate, values = candidate, candidate.values()
        self._parts = [Marginal(partial(block.covariance, *values), block.y) for block in blocks]
        self.loss = sum(part.loss for part in self._parts)

    def evidence(self) -> Evidence:
        return Evidence._make(map(sum, zip(*(part.evidence() for part in self._parts), strict=True)))


def _maximize(candidate: _Candidate, blocks: list[Block], rival: float = np.inf) -> tuple[_Candidate, float]:
    """Return the candidate at its best, and its loss. Give up early if it cannot beat `rival`."""
    flat = candidate.flat._replace(theta=candidate.theta)
    point, found, _ = fisher_scoring(
        lambda theta: _Point(candidate._replace(theta=theta), blocks), flat, constants.SETTLED, rival, constants.STEPS
    )
    return point.candidate, found.loss


def _split(rows: Array, metric: Array) -> list[Array]:
    """Halve the rows along their longest side, in length scales, until the parts are blocks."""
    if rows.shape[1] <= BLOCK:
        return [rows] if rows.size else []
    longest = INPUTS + (rows[INPUTS:].std(axis=1) * metric).argmax()
    rows, half = rows[:, rows[longest].argsort(kind="stable")], -(-rows.shape[1] // BLOCK) // 2 * BLOCK
    return _split(rows[:, :half], metric) + _split(rows[:, half:], metric)


class Fit:
    """The evidence of some remembered rows, given oldest first."""

    def __init__(self, options: Options, rows: Array, names: tuple | None, metric: Array) -> None:
        self._options, self._rows = options, rows
        center, spread = center_and_spread(rows[Y])
        self.center = float(center if options.mean is None else options.mean)
        self.variance = float(spread**2 if options.mean is None else spread**2 + (center - self.center) ** 2)
        self._scaling = Scaling.of(rows[INPUTS:].T, names)
        self._step = usual_step(rows[TIME])
        self._span = max(float(np.ptp(rows[TIME])), self._step)
        self._constant = constants.DIFFUSE * self.variance * (options.mean is None)
        # The latest rows show drift and the wide view. The others, grouped by their inputs, show the fine detail.
        older = rows[:, :-BLOCK]
        older = older[:, np.linspace(0, older.shape[1] - 1, min(older.shape[1], constants.SPIN_UP - BLOCK)).astype(int)]
        recent = rows[NUMBER, -BLOCK:][0]
        parts = [rows[:, -BLOCK:], *_split(older, metric)] if rows.size else []
        self._blocks = [Block(part, self.center, self._constant, recent) for part in parts]

    def _candidate(self, template: Kernel, start: EnsemblePrior | None, drifts: bool) -> _Candidate:
        """Complete a kernel for these rows, and start it from the values of `start`."""
        kernel = started(template, self._options, self._scaling, self.variance, start)
        noise = noise_parameter(self._options, self.variance)
        noise = noise if start is None or noise.fixed else noise.at(np.sqrt(start.noise))
        older = Parameter(1.0, (1e-3, 1e3), (1.0, 0.15), fixed=noise.fixed)
        parameters = [*kernel.parameters().values(), noise, older, *(self._drift(start) if drifts else ())]
        flat = flatten(parameters)
        return _Candidate(kernel, parameters, flat, flat.theta, bool(drifts)).at(flat.theta)

    def _drift(self, start: EnsemblePrior | None) -> list[Parameter]:
        slow, fast = 1e-9 / self._span, 0.5 / self._step
        variance, noise = (start.variance, start.noise) if start else (self.variance, self.variance / 25)
        typical = 0.01 / self._step
        values = [min(noise / variance, 1) * typical, noise, 3 * typical, 0.3]
        if start is not None and start.level_variance:
            values = [getattr(start, name) for name in DRIFT_FIELDS]
        return [
            Parameter(values[0], (slow, fast), (0.01 * typical, 5.0)),
            Parameter(values[1], (1e-12 * self.variance, 10 * self.variance), (self.variance / 25, 4.0)),
            Parameter(values[2], (0.01 / self._span, 2 * fast), (typical, 2.0)),
            Parameter(values[3], (1e-4, 1.0), (0.3, 2.0)),
        ]

    def _prior(self, candidate: _Candidate) -> EnsemblePrior:
        kernel, rest = candidate.values()
        prior = EnsemblePrior(kernel, float(rest[0] ** 2), self.center, self._constant, self._step, self.variance)
        if self._options.process_noise is not None:  # the fit allowed for drift in its own way, and is overruled
            return replace(prior, rate=float(self._options.process_noise.max() / (2 * prior.variance)))
        return replace(prior, **dict(zip(DRIFT_FIELDS, rest[2:].tolist(), strict=False)))

    def unfitted(self, start: EnsemblePrior | None = None) -> EnsemblePrior:
        """Return the user's starting values or those of `start`, completed for these rows."""
        return self._prior(self._candidate(template_of(self._options, None), start, False))

    def improve(self, start: EnsemblePrior, explore: bool, afresh: bool) -> EnsemblePrior:
        """Climb from `start`. If `explore`, also try other kernels and drift on or off; if `afresh`, a new start."""
        given = self._options.process_noise
        best = self._candidate(
            template_of(self._options, start), start, start.level_variance > 0 if given is None else given.any()
        )
        if not explore or self._rows.shape[1] < constants.FEWEST:
            return self._prior(_maximize(best, self._blocks)[0])
        trial = self._blocks[: constants.TRIAL_BLOCKS]
        best, loss = _maximize(best, trial)

        def beaten_by(challenger: _Candidate | None) -> bool:
            nonlocal best, loss
            if challenger is None:
                return False
            cost = constants.DRIFT_COST * (challenger.drifts - best.drifts) or constants.CHANGE_COST
            challenger, rival = _maximize(challenger, trial, loss - cost)
            if rival + cost >= loss:
                return False
            best, loss = challenger, rival
            return True

        for challenge in [self._restarted] * afresh + [self._shortened, self._toggled, self._wandering]:
            beaten_by(challenge(best))
        for change in (1, -1):
            if beaten_by(self._other_kernel(best, change)):
                while beaten_by(self._other_kernel(best, change)):
                    pass
                break
        return self._prior(best if len(trial) == len(self._blocks) else _maximize(best, self._blocks)[0])

    def _restarted(self, best: _Candidate) -> _Candidate | None:
        return self._candidate(template_of(self._options, self._prior(best)), None, best.drifts)

    def _shortened(self, best: _Candidate) -> _Candidate | None:
        """Try short length scales where much is put down to noise, which may be fine detail."""
        prior = self._prior(best)
        if prior.noise < constants.MUCH_NOISE * self.variance:
            return None
        side = (len(self._blocks[0].y) / 4) ** (1 / len(self._scaling.center))
        drifts = best.drifts and self._options.process_noise is not None
        return self._candidate(template_of(self._options, prior), None, drifts).scaled(1 / side)

    def _toggled(self, best: _Candidate) -> _Candidate | None:
        if self._options.process_noise is not None:
            return None
        prior = self._prior(best)
        return self._candidate(template_of(self._options, prior), prior, not best.drifts)

    def _wandering(self, best: _Candidate) -> _Candidate | None:
        """Where readings follow one another closely, try a level that explains them almost without the inputs."""
        jumps = np.mean(np.diff(self._blocks[0].y) ** 2)
        if self._options.process_noise is not None or not 0 < jumps < 0.2 * self._blocks[0].y.var():
            return None
        template, rate = template_of(self._options, self._prior(best)), np.sqrt(jumps / self.variance) / self._step
        start = self._prior(self._candidate(template, None, False))
        faint = [p.at(jumps) if name.endswith("variance") else p for name, p in start.kernel.parameters().items()]
        drift: dict = dict(zip(DRIFT_FIELDS, (0.01 * rate, self.variance, rate, 0.03), strict=True))
        start = replace(start, kernel=start.kernel.with_parameters(faint), noise=jumps / 20, **drift)
        return self._candidate(template, start, True)

    def _other_kernel(self, best: _Candidate, change: int) -> _Candidate | None:
        prior = self._prior(best)
        template = template_of(self._options, prior, change)
        if template is template_of(self._options, prior):
            return None
        return self._candidate(template, prior, best.drifts).scaled(constants.SMOOTHER_SCALE**change)
