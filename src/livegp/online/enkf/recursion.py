"""The recursive filter's cycles: the work that Python does now and then on the running sums, which hold no row.

The compiled loop analyses each row once and adds it to the sums. A cycle carries the sums over to a later time or
to other points, may take a few scoring steps on their evidence, and then moves the members to the joint posterior of
``[η, u]``. Each is triggered by a row, never by the clock or by the end of a call.
"""

import math
from dataclasses import replace

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.linalg import Factor, block_diagonal
from livegp.online.buffer import INPUTS, TIME, Y
from livegp.online.enkf import carry, constants, placement
from livegp.online.enkf.constants import FEWEST, NUGGET
from livegp.online.enkf.evidence import carried, posterior, with_nugget
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.innovations import EXPIRED, JUMPED, NOVEL, SHIFTED, STRAYED, SURPRISED
from livegp.online.enkf.scoring import Doubt, Scorer
from livegp.online.enkf.state import NEVER, NOISE_ROW, VARIANCE_ROW, Ensemble, EnsemblePrior
from livegp.online.enkf.sums import Sums, new_sums
from livegp.online.trends import Paths

# The first rows each become a point, so that they are summed exactly before any length scale is known.
OPENING, AUTOMATIC_OPENING = 32, 96  # the second settles three inputs; a count of points must be quick to start
PLACINGS = (OPENING + 1, 128, 512)  # rows at which a count of points is placed anew; the input sample ends there
YOUNG, YOUNG_PER_POINT = 32, 1  # rows that weigh alike: innovations show the noise only once the points are known
GROWTH, LONGEST = 0.4, 2048  # the wait between scorings as a share of the rows, and its limit: a few µs a row
MOVING, GROWTH_MOVING, LONGEST_MOVING = 1e-3, 0.1, 256  # from this drift on, the sums forget and their evidence moves
RIVALS_GROWTH = 2.5  # times the rows, between trials of rival starts
FASTEST = 0.1  # e-folds of drift in a step; beyond, the level does better
CALM_LEVEL = 0.05  # a level that wanders more explains a surge of errors better than a jump of the function
OUTRUN, STILL_ROWS = 2.0, 300  # growth of the mean squared error, beyond its scatter; rows in which a drift would show
RESIDUAL_FACTORS = (0.01, 2.0)  # on what the points miss, much of which a wandering level may follow


class Recursion:
    """Answers the events that rows bring about, for a filter that remembers none."""

    def __init__(self, filter: EnsembleFilter, paths: Paths) -> None:
        self.filter, self.paths, options = filter, paths, filter.options
        self.began, self.next_scoring, self.next_rivals, self.extremes = 0, 1, 0, (math.inf, -math.inf)
        self.still_square = math.inf  # the lowest mean squared error without drift, since the sums began
        self.rivals: list[int] = []
        self.doubt: Doubt | None = None
        if filter.control["learning"] or options.mean is None or not options.points_given:
            filter.sums = new_sums(len(filter.Z))
        tally = filter.sums.tally[0]
        tally["adapts"] = filter.control["learning"] and options.process_noise is None
        tally["opening"] = (
            FEWEST if options.points_given else OPENING if options.inducing or options.placement else AUTOMATIC_OPENING
        )
        tally["step"], tally["young"], tally["fine_axes"] = 1.0, YOUNG, filter.Z.shape[1]

    def handle(self, events: int) -> None:
        """Do what is due after a row."""
        filter, row, rows = self.filter, self.filter.latest(1), int(self.filter.control["rows"])
        if rows == 1:
            filter.set(epoch=row[TIME, 0])
            filter.sums.tally["origin"] = row[Y, 0] if filter.options.mean is None else filter.options.mean
        if len(filter.sums.root):
            self._cycle(row, rows, events)
        else:  # with nothing to learn but the values at given points, the members are the whole filter
            self.next_scoring = NEVER
            filter.set(refit_allowed=NEVER)
        if events & (SHIFTED | EXPIRED) and self.began != rows:
            filter.replay(row)
        if rows % constants.ROUTINE_ROWS == 0:
            filter.record(self.paths)
        routine = (rows // constants.ROUTINE_ROWS + 1) * constants.ROUTINE_ROWS
        placing = next((due for due in PLACINGS if due > rows), NEVER)
        filter.set(onset=-1, next_stop=rows + 1 if self.rivals else min(self.next_scoring, routine, placing))

    def _cycle(self, row: Array, rows: int, events: int) -> None:
        filter, tally = self.filter, self.filter.sums.tally[0]
        if events & JUMPED:
            tally["agreement"] = 0.0
        jumped = self._outruns_drift(rows) or events & JUMPED
        if (jumped and tally["wander"] < CALM_LEVEL) or (rows <= FEWEST and self._began_wildly(row[Y, 0])):
            filter.sums.root[:] = filter.sums.echo[:] = tally["count"] = tally["drift"] = tally["spared"] = 0.0
            self.began, self.next_scoring, self.next_rivals, self.rivals = rows, rows, 0, []
            self.still_square = math.inf
        asked = events & (SURPRISED | STRAYED) and rows >= filter.control["refit_allowed"]
        prior, due = self._tracked(), bool(asked or rows >= self.next_scoring)
        changed = self._forecast(prior, row[TIME, 0]) | self._place(prior, row[INPUTS:].T, due, bool(events & NOVEL))
        scored = self._score(prior, due) if due or self.rivals else None
        if changed or scored or events & (EXPIRED | STRAYED):
            self._match(scored or prior)
        if scored:
            filter.trace(self.paths)

    def _outruns_drift(self, rows: int) -> bool:
        """Whether a function that stood still now errs under the fastest drift, as when finer detail has appeared.

        It is said once: if the function really drifts, starting the sums again and again would only lose rows.
        """
        tally = self.filter.sums.tally[0]
        if tally["drift"] <= constants.STILL and rows - self.began > STILL_ROWS:
            self.still_square = min(self.still_square, float(tally["square"]))
        return bool(tally["drift"] > constants.MOST_DRIFT / 2 and tally["square"] > OUTRUN * self.still_square)

    def _began_wildly(self, y: float) -> bool:
        """Whether one of the first readings, which no band could judge, is far from the rest. If so, discount it."""
        detector, self.extremes = self.filter.detector[0], (min(self.extremes[0], y), max(self.extremes[1], y))
        others, center = detector["seen"] - 1, detector["center"]
        if others + 1 < FEWEST // 2:
            return False
        gap = max((extreme - center for extreme in self.extremes), key=abs)
        rest = (detector["variance"] - gap**2 / others) * (others + 1) / others
        if not NUGGET * gap**2 < rest < (gap / constants.EARLY_RANGES) ** 2:
            return False
        detector["seen"], detector["center"], detector["variance"] = others, center - gap / others, rest
        self.extremes = math.inf, -math.inf
        return True

    def _tracked(self) -> EnsemblePrior:
        """Return the reference with the noise and the drift that the loop has tracked since the last cycle."""
        filter, prior, tally = self.filter, self.filter.prior, self.filter.sums.tally[0]
        if tally["count"] > tally["young"] or tally["known_noise"]:
            prior = replace(prior, noise=prior.noise * math.exp(filter.ensemble.eta[NOISE_ROW].mean()))
        if tally["adapts"]:
            gained = tally["drift"] * tally["square"] * (tally["drift"] > constants.STILL)
            prior = replace(prior, rate=min(gained / (2 * prior.variance), FASTEST) / tally["step"])
        return prior

    def _forecast(self, prior: EnsemblePrior, time: float) -> bool:
        """Let the function drift until `time`, and say if it did. The prior's step is the same backwards."""
        filter = self.filter
        rates = filter.basis.rates if len(filter.basis.rates) else np.full(len(filter.Z), prior.rate)
        kept = np.exp(-rates * abs(time - filter.control["epoch"]))
        filter.set(epoch=time)
        if drifted := bool(kept.min() < 1):
            lost = np.sqrt(1 - kept**2)[:, None] * filter.basis.factor
            filter.sums.root[:] = carried(filter.sums.root, np.diag(kept), lost @ lost.T)
        return drifted

    def _place(self, prior: EnsemblePrior, x: Array, scoring: bool, novel: bool) -> bool:
        """Move the points if that is due, carry the sums over, and say if they moved. `x` is the latest input."""
        filter, options, control, old = self.filter, self.filter.options, self.filter.control, self.filter.Z
        (root, echo, tally), rows, room = filter.sums, int(control["rows"]), len(old) < options.capacity
        if options.points_given:
            return False
        if rows <= tally["opening"][0] and (room or rows == 1):
            if rows == 1:
                filter.Z = x
            elif not (old == x).all(axis=1).any():
                grown, kept = np.zeros(np.add(root.shape, 1)), np.r_[: len(root) - 1, -1]
                grown[kept[:, None], kept] = root
                filter.Z, filter.sums = np.vstack([old, x]), Sums(grown, np.append(echo, 0.0), tally)
            return True
        if rows in PLACINGS and (options.inducing or options.placement):
            Z = placement.place(options, filter.remembered()[INPUTS:].T, prior)
        elif room and scoring:
            Z = placement.grow(old, options, filter.latest(constants.CANDIDATES)[INPUTS:].T, prior)
        elif novel:
            latest = filter.latest(max(constants.RECENT // 2, 2 * control["patience"]))[INPUTS:].T
            Z = (placement.grow if room else placement.follow)(old, options, latest, prior)
        else:
            return False
        if np.array_equal(Z, old):
            filter.set(novel_rows=0, patience=min(2 * control["patience"], constants.RECENT))
            return False
        kernel, nugget, shared = prior.interpolant, NUGGET * prior.variance, (Z[:, None] == old).all(axis=2)
        factor = Factor.of(kernel.matrix(Z, Z) + nugget * np.eye(len(Z)))
        cross = factor.whiten(kernel.matrix(Z, old) + nugget * shared)  # a point that stays keeps its nugget
        gone = ~shared.any(axis=0)
        Q = (kernel.matrix(old, old) + nugget * np.eye(len(old)) - cross.T @ cross) * np.outer(gone, gone)
        filter.Z, filter.sums = Z, Sums(carried(root, factor.back_solve(cross).T, Q), shared @ echo, tally)
        return True

    def _score(self, prior: EnsemblePrior, due: bool) -> EnsemblePrior | None:
        """Step the hyperparameters if that is `due`, or else let one rival start try. Return them if they moved."""
        filter, tally, rows = self.filter, self.filter.sums.tally[0], int(self.filter.control["rows"])
        scorer, age = Scorer(filter, prior), rows - self.began
        if due:
            found = scorer.advance(afresh=age <= FEWEST // 2)
            moving = max(tally["wander"], tally["drift"]) > MOVING
            wait = min(GROWTH_MOVING * age, LONGEST_MOVING) if moving else min(GROWTH * age, LONGEST)
            self.next_scoring = rows + 1 + int(wait)
            filter.set(refit_wanted=NEVER, refit_allowed=rows + min(1 + age // 8, constants.PAUSE))
            if age >= max(self.next_rivals, FEWEST) and filter.control["learning"]:
                self.rivals, self.next_rivals = scorer.rivals(), int(RIVALS_GROWTH * age)
        elif won := scorer.challenge(rival := self.rivals.pop()):
            found, self.rivals = won, [rival] if rival else self.rivals
        else:
            return None
        prior, scale, self.doubt = found
        filter.sums.root[:] /= math.sqrt(scale)
        tally["step"], tally["young"] = prior.step, YOUNG + YOUNG_PER_POINT * len(filter.Z)
        return prior

    def _match(self, prior: EnsemblePrior) -> None:
        """Move the members to the posterior of ``[η, u]`` about `prior`, in which `u` is linear in η."""
        filter, root, tally, doubt = self.filter, self.filter.sums.root, self.filter.sums.tally[0], self.doubt
        assert doubt is not None, "the first cycle scores"
        old, size, limits, eta_root = filter.ensemble, math.sqrt(prior.constant), doubt.limits.copy(), doubt.root.copy()
        filter.adopt(prior)
        for name in "low", "high", "start":
            limits[name][NOISE_ROW] -= math.log(prior.noise / doubt.noise)
        if tally["count"] > tally["young"]:  # the innovations then tell the noise, and what the points miss
            eta_root[NOISE_ROW] = 0.0
            eta_root[NOISE_ROW, NOISE_ROW] = old.eta[NOISE_ROW].std(ddof=1)
            factor = (1 - tally["spared"]) * math.exp(old.eta[VARIANCE_ROW].mean())
            tally["spared"] = 1 - min(max(factor, RESIDUAL_FACTORS[0]), RESIDUAL_FACTORS[1])
        prior_root = block_diagonal(size, Factor.of(with_nugget(prior.kernel.matrix(filter.Z, filter.Z))).L)
        mean, spread = posterior(root, prior_root, prior.center - tally["origin"])
        slopes = np.zeros((len(mean), len(eta_root)))
        if np.array_equal(doubt.Z, filter.Z):  # ∂E[u]/∂η = (I − P RᵀR) (∂K/∂η) K⁻¹ E[u]
            slopes[1:] = doubt.slopes
            slopes -= spread @ ((root[:-1, :-1] @ spread).T @ (root[:-1, :-1] @ slopes))
        # The mean and then a root of the covariance. The members hold η, whitened values, an idle level, the constant.
        columns, M, P = np.hstack([mean[:, None], slopes @ eta_root, spread]), len(filter.Z), len(eta_root)
        joint = np.zeros((P + M + 2, P + M + 3))
        joint[:P, 1 : P + 1], joint[P : P + M, :-1] = eta_root, Factor(filter.basis.factor).whiten(columns[1:])
        joint[-2, -1], joint[-1, :-1] = 1.0, columns[0] / size if size else np.arange(P + M + 2) == P + 1
        members = carry.moved_to(np.vstack([old.eta, old.V]), joint[:, 0], joint[:, 1:], filter.rng)
        eta = np.clip(members[:P], limits["low"][:, None], limits["high"][:, None])
        filter.ensemble = Ensemble(members[P:], eta, limits, np.zeros(members.shape[1]), filter.member_scores)
        tally["cycled"], tally["level_steps"] = filter.control["rows"], 0
