"""The rare work that Python does between the compiled forecast-analysis cycles: refits, tests for jumps, records.

Each piece is triggered by a row, never by the clock or by the end of a call, so chunking cannot change a result.
"""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.kernels.lowering import lower
from livegp.online.buffer import INPUT_VARIANCE, INPUTS, NUMBER, TIME, Y
from livegp.online.enkf import constants, innovations
from livegp.online.enkf.filter import EnsembleFilter
from livegp.online.enkf.fitting import Fit
from livegp.online.enkf.jumps import jump_size, unvisited
from livegp.online.enkf.state import NEVER, EnsemblePrior
from livegp.online.faults.constants import STEP_CHANGES, WARM_UP
from livegp.online.faults.hindsight import early_outliers
from livegp.online.trends import Paths


class Cycler:
    """Answers the events that rows bring about, for a filter that remembers them."""

    def __init__(self, filter: EnsembleFilter, paths: Paths) -> None:
        self.filter, self.paths = filter, paths
        self.next_refit, self.jump_tests, self.pause = 1, 0, 8

    def handle(self, events: int) -> None:
        """Do what is due after a row."""
        filter, control = self.filter, self.filter.control
        if events & (innovations.SHIFTED | innovations.EXPIRED):
            slot = np.flatnonzero(filter.memory[NUMBER, : constants.CAPACITY] == control["rows"] - 1)
            if events & innovations.SHIFTED and self._is_exploring():
                events |= innovations.SURPRISED
            elif events & innovations.SHIFTED:
                filter.loosen(slot, 0.0)
            filter.replay(filter.memory[:, slot])
        if control["rows"] >= self._next_jump_test():
            self._test_for_jump()
        # A refit waits for the test for a jump, which it would otherwise explain away.
        waiting = control["onset"] >= 0 and control["stored"] > constants.RECENT
        if events & innovations.SURPRISED or (control["rows"] >= self.next_refit and not waiting):
            self._refit(surprised=bool(events & innovations.SURPRISED))
        elif events & innovations.STRAYED:
            filter.recenter()
        elif events & innovations.NOVEL:
            filter.follow()
        if control["rows"] % constants.ROUTINE_ROWS == 0:
            self._routine()
        routine = (control["rows"] // constants.ROUTINE_ROWS + 1) * constants.ROUTINE_ROWS
        filter.set(next_stop=min(routine, self._next_jump_test(), NEVER if waiting else self.next_refit))

    def _is_exploring(self) -> bool:
        """Whether the latest row lies where few rows, if any, have been.

        Every time is new, so without inputs a step far beyond the stream's own motion is taken for a shift.
        """
        rows, judged = self.filter.remembered(), self.filter.detector[0]
        if not len(self.filter.ranges) and abs(judged["shift_size"]) > STEP_CHANGES * judged["mean_change"]:
            return False
        return rows.shape[1] > 2 * constants.RECENT and unvisited(rows[:, : -constants.RECENT], rows[:, -1:])

    def _next_jump_test(self) -> int:
        onset = int(self.filter.control["onset"])
        return onset + constants.JUMP_TESTS[self.jump_tests] if onset >= 0 else NEVER

    def _test_for_jump(self) -> None:
        """Look for a jump at the row where surprises began, and relearn the rows since if there was one."""
        filter, memory = self.filter, self.filter.memory
        slots = filter.slots()
        old, new = np.split(slots, [np.searchsorted(memory[NUMBER, slots], filter.control["onset"])])
        before, after = memory[:, old[: -constants.AMBIGUOUS]], memory[:, new[constants.AMBIGUOUS :]]
        enough = min(before.shape[1], after.shape[1]) > 4
        e_folds = jump_size(before, after, filter.prior, filter.basis.metric) if enough else 0.0
        if e_folds == math.inf:
            filter.keep(after)
            self.next_refit = 0
        elif e_folds:
            unsure = np.append(old[-constants.AMBIGUOUS :], new[: constants.AMBIGUOUS])
            memory[INPUT_VARIANCE, unsure] -= 2 * filter.prior.variance * math.expm1(-e_folds)
            filter.loosen(new, e_folds)
            filter.replay(memory[:, new])
        self.jump_tests += 1
        if e_folds or self.jump_tests == len(constants.JUMP_TESTS):
            self.jump_tests = 0
            filter.set(onset=-1)

    def _refit(self, surprised: bool) -> None:
        filter, control, rows = self.filter, self.filter.control, self.filter.remembered()
        if 6 <= control["stored"] <= 4 * WARM_UP:
            filter.keep(rows := rows[:, ~early_outliers(rows.T, Y, constants.EARLY_RANGES)])
        stored, now, old = int(control["stored"]), int(control["rows"]), filter.prior
        fit, young = Fit(filter.options, rows, filter.names, filter.basis.metric), stored <= constants.SPIN_UP
        if control["learning"] and stored > 2:
            prior = fit.improve(old, explore=surprised or young, afresh=surprised or stored <= constants.BLOCK)
        else:
            prior = fit.unfitted(filter.estimate() if stored > constants.RECENT // 2 else None)
        if young or (surprised and _overturns(prior, old, rows[INPUTS:, -constants.RECENT // 2 :].T)):
            filter.spin_up(prior)
        else:
            filter.change_prior(prior)
            filter.choose_neighbors()
        longest = min(3 * stored, constants.LONGEST_WAIT)
        wait = next((due - stored for due in constants.EARLY_REFITS if due > stored), longest)
        self.next_refit = now + wait
        # Surprises may ask for refits ever more rarely, until a calm stretch has passed.
        calm = not surprised or now - control["refit_allowed"] > 4 * self.pause
        self.pause = min(constants.PAUSE if calm else 2 * self.pause, 8 + stored // 4, constants.LONGEST_PAUSE)
        # Errors that are put down to noise at first may show as drift once more rows have come.
        again = now + constants.SECOND_LOOK if surprised and prior.noise > 2 * old.noise else NEVER
        filter.set(refit_allowed=now + self.pause, refit_wanted=again)
        filter.trace(self.paths)

    def _routine(self) -> None:
        filter, prior = self.filter, self.filter.prior
        filter.record(self.paths)
        if filter.control["neighbors"] > 2 * constants.NEIGHBORS:  # so many are slow, and may no longer be needed
            filter.choose_neighbors()
        newest = filter.latest(constants.RECENT)[TIME].max()
        ahead = filter.control["epoch"] - newest - constants.RECENT * prior.step
        if ahead * prior.rate > 1:  # a wrong time, or a clock set back
            filter.forecast(newest)


def _overturns(new: EnsemblePrior, old: EnsemblePrior, X: Array) -> bool:
    """Whether the function is far more changeable than was thought, so that the members are sure of wrong values."""
    changes = [1 - prior.kernel.evaluate(X)[0].mean() / prior.variance for prior in (new, old)]
    scales = [lower(prior.kernel, X[0]).axes["scale"] for prior in (new, old)]
    shorter = (scales[0] > constants.FASTER * scales[1]).any()
    sharper = changes[0] > (1.0 if shorter else constants.SHARPER) * changes[1]
    return sharper or new.rate * new.variance > constants.FASTER * old.rate * old.variance
