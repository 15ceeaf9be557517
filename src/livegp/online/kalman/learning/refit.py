"""Renew the filter from memory: a few small tasks, one per row, so that no row waits long and runs repeat exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling, center_and_spread
from livegp.online.buffer import ERROR, HELD, INPUTS, NOISE, NUMBER, TIME, TIME_PART, Y, learned
from livegp.online.faults import hindsight
from livegp.online.faults.constants import EARLY_RANGES, SETTLED
from livegp.online.kalman.constants import FEWEST_TO_LEARN
from livegp.online.kalman.filter.build import build_filter, input_variances, lengthscales
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.learner import Learner, covariance, gain_of
from livegp.online.kalman.learning.memory import RING, Memory, levels, table
from livegp.online.kalman.learning.noise import noise_profiles
from livegp.online.kalman.learning.placement import place
from livegp.online.kalman.learning.samples import Sample, Sampler, by_age
from livegp.online.kalman.learning.starts import contrast_starts, finer_starts, informed_start
from livegp.online.kalman.learning.successor import Successor
from livegp.online.kalman.learning.terms import Extent, Recipe, Terms
from livegp.online.kalman.seasons.blocks import BlockMeans, usual_step
from livegp.online.kalman.seasons.search import CALENDAR, Season

_BREAK = 15.0  # nats by which a new function must win, since all the older rows are then dropped


@dataclass
class Refit:
    """The state of learning between the filter's rows."""

    recipe: Recipe
    dated: bool
    scaling: Scaling
    memory: Memory
    learner: Learner
    rng: np.random.Generator
    blocks: BlockMeans = field(default_factory=BlockMeans)
    seasons: list[Season] = field(default_factory=list)
    varying: Any = True  # per input. One that never varied has taught nothing, so its absence costs nothing
    derived: int = 0  # the last so many columns are made from the others
    points: int = 0  # inducing points placed by the last refit
    mean: float = 0.0
    variance: float = 1.0
    step: float = 1.0
    change_point: int = -1
    earlier_terms: Terms = field(default_factory=dict)  # the kernel before that change point
    struck: bool = False  # whether rows that the live filter learned have been struck out
    sparse: bool = False  # whether many rows of inputs come between two labels
    tasks: list[str] = field(default_factory=list)
    successor: Successor | None = None

    @property
    def _has_many_inputs(self) -> bool:
        return self.scaling.center.size > tuned.MANY_INPUTS + 1

    def begin(self, change_point: int, sparse: bool) -> None:
        """Start a refit, which answers a `change_point` at that row unless it is -1."""
        self.sparse = sparse
        if change_point != self.change_point:
            self.change_point, self.earlier_terms = change_point, self.learner.terms if change_point >= 0 else {}
        self.tasks = ["review"] * self.recipe.adaptive + ["bind"]

    def must_wait(self, rows: int) -> bool:
        """Whether the latest readings are all one value. A stuck sensor would teach that nothing ever varies."""
        return (
            self.recipe.adaptive
            and rows > tuned.STILL_ROWS
            and not np.ptp(self.memory.rows(rows, rows - tuned.STILL_ROWS)[:, Y])
        )

    def advance(self, rows: int) -> Successor | None:
        """Do the next task, with `rows` remembered so far. Return the new filter once it has caught up."""
        try:
            ready = self._TASKS[self.tasks[0]](self, rows)
        except np.linalg.LinAlgError:  # rounding defeated this task; the stream must go on, and the next refit retries
            ready = None
            if self.tasks[0] == "build":
                self.tasks[1:] = []
        del self.tasks[0]
        return ready

    def archive_ring(self, rows: int) -> None:
        """Archive what is worth keeping of a full ring."""
        fresh = self.memory.ring[max(self.memory.first - (rows - RING), 0) :]  # a full ring is in order
        if self.recipe.adaptive:
            self._strike_out(fresh)
        self.blocks.extend(fresh)
        self.memory.archive_ring(fresh, self.scaling.center[:-1], lengthscales(self.learner.terms, self.scaling))

    def _completed(self, rows: Array) -> Sample:
        """Return rows as a sample, with missing inputs at their means."""
        design = table(rows)
        missing = np.isnan(design)
        if not missing.any():
            return Sample(rows, design, np.zeros(len(rows)))
        costs = input_variances(self.learner.terms, self.scaling) * self.varying
        return Sample(rows, np.where(missing, self.scaling.center, design), missing[:, :-1] @ costs)

    def _scaled(self, rows: Array) -> Array:
        """Return the inputs of rows by column, in length scales from their means."""
        points = np.array(rows[:, INPUTS:].T, order="C")
        points -= self.scaling.center[:-1, None]
        points *= 1 / lengthscales(self.learner.terms, self.scaling)[:, None]
        points[np.isnan(points)] = 0.0
        return points

    def _sampler(self, rows: Array, stop: int) -> Sampler:
        size = tuned.SPARSE_SAMPLE_ROWS if self.sparse else tuned.SAMPLE_ROWS
        size = min(size + tuned.SAMPLE_PER_INPUT * len(self.scaling.center), tuned.MOST_SAMPLE_ROWS)
        return Sampler(rows, stop, size, self.variance, self._completed, self._scaled, self.rng)

    def _strike_out(self, rows: Array) -> Array:
        """Hold the rows that hindsight shows to be faults, and return their numbers."""
        early = rows[-1, NUMBER] < tuned.EARLY
        spikes = hindsight.early_outliers(rows, Y, EARLY_RANGES) if early else hindsight.burst(rows)
        faults = rows[spikes | hindsight.stuck(rows), NUMBER]
        self.struck |= not self.memory.ring[faults.astype(int) % RING, HELD].all()
        self.memory.hold(faults, True)
        return faults

    def _review(self, stop: int) -> None:
        if stop < 4:
            return
        if SETTLED <= stop <= tuned.EARLY:
            first = self.memory.ring[:stop]
            first[:, INPUTS:][hindsight.early_outliers(first, np.s_[INPUTS:], EARLY_RANGES)] = np.nan
        rows = self.memory.rows(stop, stop - RING)
        if len(faults := self._strike_out(rows)):
            rows = rows[~np.isin(rows[:, NUMBER], faults)]
        if rows[:, HELD].any():
            self.memory.hold(hindsight.wrongly_held(rows, lengthscales(self.learner.terms, self.scaling)), False)
        if self.change_point < 0 or "function" not in self.earlier_terms:
            return
        before, after = (
            learned(rows[rows[:, NUMBER] < self.change_point - 16]),
            rows[rows[:, NUMBER] >= self.change_point][:128],
        )
        if len(before) >= 32 and len(after) >= 8:
            before = before[np.unique(by_age(len(before), 128, tuned.RECENCY, self.rng))]
            both = np.vstack([before, after])
            K = covariance(self.earlier_terms, self._completed(both))[0]
            if hindsight.jump_evidence(K, both[:, Y] - self.mean, len(before), K, [np.inf])[0] > _BREAK:
                self.memory.first, self.learner.terms = self.change_point, self.earlier_terms
                self.learner.forget()
                self.memory.hold(after[:, NUMBER], False)

    def _measure(self, stop: int) -> Array:
        """Take the scales from the remembered rows, and return those with rare shifts removed from their time part."""
        rows = learned(self.memory.rows(stop))
        offsets, columns = levels(rows)[1], rows.T[[*range(INPUTS, rows.shape[1]), TIME, Y]]
        rows[:, TIME_PART] -= offsets
        columns[-1] -= offsets
        centers, spreads = center_and_spread(columns.T)
        self.scaling = Scaling(centers[:-1], spreads[:-1], self.scaling.names)
        self.varying = np.fmax.reduce(columns[:-2], axis=1) > np.fmin.reduce(columns[:-2], axis=1)
        center, spread = centers[-1], max(spreads[-1], 1e-12 * np.abs(rows[:, Y]).max())  # below this it is rounding
        self.mean = float(center) if self.recipe.adaptive else 0.0
        self.variance = float(spread**2 if self.recipe.adaptive or not center else np.mean(rows[:, Y] ** 2))
        self.step = usual_step(rows[:, TIME]) or self.step
        return rows

    def rebind(self, stop: int, inputs: Sequence[Any], sources: Array) -> None:
        """Start a refit on other columns: the named `inputs`, then derived ones. `sources` has their old positions."""
        self.derived = len(sources) - len(inputs)
        names = (*inputs, *range(len(inputs), len(sources)), "time")
        self.scaling, self.tasks, self.successor = replace(self.scaling, names=names), [], None
        self._bind(stop, sources)

    def _bind(self, stop: int, sources: Array | None = None) -> None:
        rows, before = self._measure(stop), [season.period for season in self.seasons]
        latest = rows[np.searchsorted(rows[:, NUMBER], stop - RING) :]
        if self.recipe.periods != [] and len(latest):
            self.seasons = self.blocks.seasons(latest, self.recipe.periods, list(CALENDAR) * self.dated, before)
        extent = Extent(
            self.scaling, self.variance, self.step, max(np.ptp(rows[:, TIME]), tuned.LEAST_SPAN * self.step)
        )
        terms = self.recipe.terms(extent, self.seasons)
        self.learner.adopt(terms, warm=stop > tuned.FEWEST_FOR_STARTS, sources=sources)
        if sources is not None and self.earlier_terms:
            (earlier := Learner(self.earlier_terms)).adopt(terms, True, sources)
            self.earlier_terms = earlier.terms
        widened = sources is not None and bool((sources < 0).any())
        self.struck |= widened and stop - self.memory.first < tuned.RECALIBRATE
        if self.change_point >= 0:
            self.learner.forget()
        many = self._has_many_inputs
        sampler = self._sampler(rows, stop)
        if starts := self._starts(sampler, terms, widened or (stop > tuned.EARLY and (self.change_point >= 0 or many))):
            self.learner.consider(starts, sampler.draw(), self.mean)
        if len(rows) > FEWEST_TO_LEARN and self.learner.free():
            self.tasks.append("learn")
        if self.recipe.periods is None and not all(np.isclose(s.period, before, 0.02).any() for s in self.seasons):
            self.tasks.append("confirm")
        self.tasks += ["build", "replay"]

    def _starts(self, sampler: Sampler, defaults: Terms, afresh: bool) -> list[Terms]:
        """Return other hyperparameters that are worth a look, given the remembered rows."""
        terms, rows = self.learner.terms, sampler.rows
        starts = finer_starts(terms, defaults, rows[sampler.neighbours(tuned.START_GROUPS, RING), ERROR])
        latest = rows[1:][-2 * tuned.START_ROWS :]  # row 0 is no guide
        if len(latest) > tuned.FEWEST_FOR_STARTS and "function" in terms:
            design, recent = self._completed(latest).design, np.s_[-tuned.START_ROWS :]
            starts += contrast_starts(terms, design[recent, :-1], latest[recent, Y], latest[recent, ERROR])
            starts += [informed_start(defaults, design, latest[:, Y])] if afresh else []
        return starts

    def _learn(self, stop: int) -> None:
        sampler = self._sampler(learned(self.memory.rows(stop)), stop)
        warm = tuned.SAMPLED_STEPS if "function" in self.learner.terms and not sampler.takes_all else tuned.WARM_STEPS
        for _ in range(tuned.COLD_STEPS if self.learner.summary is None or self._has_many_inputs else warm):
            sample = sampler.draw()
            keep = 1 - 1 / min(max(len(sampler.rows) / len(sample.rows), 1), tuned.SAMPLES_KEPT)
            if self.learner.step(sample, self.mean, keep) < tuned.SETTLED_NATS:
                break

    def _confirm(self, stop: int) -> None:
        """Drop the seasons that do not help to predict a sample."""
        sample = self._sampler(learned(self.memory.rows(stop)), stop).draw()
        gains = gain_of(self.learner.terms, sample, self.mean, [season.name for season in self.seasons])
        dropped = {season.name for season, gain in zip(self.seasons, gains, strict=True) if gain < 0}
        if dropped:
            self.seasons = [season for season in self.seasons if season.name not in dropped]
            self.learner.terms = {name: term for name, term in self.learner.terms.items() if name not in dropped}
            self.learner.forget()

    def _build(self, stop: int) -> None:
        terms, rows = self.learner.terms, learned(self.memory.rows(stop))
        old = int(np.searchsorted(rows[:, NUMBER], stop - RING))
        design, inducing, changed = self._completed(rows).design, self.recipe.inducing, self.change_point >= 0
        basis = place(terms, self.scaling, design, old, inducing, self.points, self.step, changed, self.rng)
        self.points = len(basis.points)
        filter = build_filter(terms, self.scaling, self.mean, basis, self.recipe.copies)
        filter.input_variances[:] *= self.varying
        known = rows[-tuned.KNOWN_NOISE_ROWS :, NOISE]
        if self.recipe.noise_std is None and np.isnan(known).mean() < 0.5:  # the next row is probably like these
            filter = filter._replace(noise=max(float(np.nanmedian(known)), filter.nugget))
        elif self.recipe.noise_std is None and self.recipe.adaptive and len(basis.points):
            latest = self.memory.rows(stop, max(stop - RING, stop // tuned.SETTLING))
            profiles = noise_profiles(self._completed(latest).design[:, :-1], latest[:, ERROR])
            filter = filter._replace(noise_profiles=profiles)
        self.successor = Successor.before(rows[0], filter, self.step, self.recipe.adaptive)

    def _replay(self, stop: int) -> Successor | None:
        successor = self.successor
        assert successor is not None
        waiting = learned(self.memory.rows(stop, successor.next_row))
        if len(rows := waiting[: successor.batch_size]):
            _, design, doubt = self._completed(rows)
            # Rows that dwelt in one place share what the features miss there, so together they say less than it seems.
            stale = (stop - rows[:, NUMBER]) / tuned.STALE_ROWS * (self.change_point >= 0)
            successor.learn(rows, design[:, :-1].copy(), doubt, stale)
        if len(rows) < len(waiting):
            self.tasks.append("replay")
            return None
        self.successor = None
        return successor

    # By the names under which they are saved.
    _TASKS: ClassVar[dict[str, Any]] = {
        "review": _review,
        "bind": _bind,
        "learn": _learn,
        "confirm": _confirm,
        "build": _build,
        "replay": _replay,
    }
