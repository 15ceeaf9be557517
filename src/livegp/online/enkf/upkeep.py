"""The rare work that Python does between runs of the compiled loop: refits, inquiries into jumps, records.

Each piece is triggered by a row, never by the clock or by the end of a call, so chunking cannot change a result.
"""

import math

import numpy as np

from livegp.core.arrays import Array
from livegp.core.threads import one_thread
from livegp.kernels.lowering import lower
from livegp.online.enkf import hyperparameters, watch
from livegp.online.enkf.filter import Filter
from livegp.online.enkf.fitting import BLOCK, Fit, noise_parameter
from livegp.online.enkf.jumps import jump_size, unvisited
from livegp.online.enkf.memory import DOUBT, INPUTS, ORDER, TARGET, TIME, in_order
from livegp.online.enkf.state import NEVER, Prior
from livegp.online.faults.readings import WARM_UP
from livegp.online.trends import Paths

_EARLY_REFITS = (2, 3, 5, 8, 12, 18, 28, 44, 72, 128, 320, 960)
_SPIN_UP = 1024  # until this many rows, a refit analyses all of them again
_LONGEST_WAIT, _FIRST_ROWS, _ROUTINE_ROWS = 16_384, 64, 256
_INQUIRIES = (watch.FIRST_INQUIRY, 24, 48)  # rows after surprises began at which a jump is looked for
_AMBIGUOUS = 3  # rows on either side of the onset, which could lie on either side of a jump


class Upkeep:
    """Feeds rows to a filter, and answers the events that they bring about."""

    def __init__(self, filter: Filter, paths: Paths) -> None:
        self.filter, self.paths = filter, paths
        self.next_refit, self.inquiries, self.pause = 1, 0, 8

    def learn(self, mode: int, X: Array, readings: Array, results: Array) -> Array:
        """Learn rows in order, filling `results`."""
        done = 0
        while done < len(X):
            done, events = self.filter.run(mode, done, X, readings, results)
            if events:
                with one_thread():
                    self._handle(events)
        return results

    def _handle(self, events: int) -> None:
        filter, control = self.filter, self.filter.control
        if events & (watch.SHIFTED | watch.EXPIRED):
            slot = np.flatnonzero(filter.memory[ORDER, : control["stored"]] == control["rows"] - 1)
            if events & watch.SHIFTED and self._is_exploring():
                events |= watch.SURPRISED
            elif events & watch.SHIFTED:
                filter.loosen(slot, 0.0)
            filter.replay(filter.memory[:, slot])
        if control["rows"] >= self._next_inquiry():
            self._inquire()
        # A refit waits for the inquiry into a jump, which it would otherwise explain away.
        waiting = control["onset"] >= 0 and control["stored"] > _FIRST_ROWS
        if events & watch.SURPRISED or (control["rows"] >= self.next_refit and not waiting):
            self._refit(surprised=bool(events & watch.SURPRISED))
        elif events & watch.STRAYED:
            filter.recenter()
        elif events & watch.NOVEL:
            filter.follow()
        if control["rows"] % _ROUTINE_ROWS == 0:
            self._routine()
        routine = (control["rows"] // _ROUTINE_ROWS + 1) * _ROUTINE_ROWS
        filter.set(appointment=min(routine, self._next_inquiry(), NEVER if waiting else self.next_refit))

    def _is_exploring(self) -> bool:
        """Whether the latest row lies where few rows, if any, have been."""
        rows = self.filter.remembered()
        return rows.shape[1] > 2 * _FIRST_ROWS and unvisited(rows[:, :-_FIRST_ROWS], rows[:, -1:])

    def _next_inquiry(self) -> int:
        onset = int(self.filter.control["onset"])
        return onset + _INQUIRIES[self.inquiries] if onset >= 0 else NEVER

    def _inquire(self) -> None:
        """Look for a jump at the row where surprises began, and relearn the rows since if there was one."""
        filter, memory = self.filter, self.filter.memory
        slots = in_order(memory, filter.control)
        old, new = np.split(slots, [np.searchsorted(memory[ORDER, slots], filter.control["onset"])])
        before, after = memory[:, old[:-_AMBIGUOUS]], memory[:, new[_AMBIGUOUS:]]
        enough = min(before.shape[1], after.shape[1]) > 4
        wear = jump_size(before, after, filter.prior, filter.basis.metric) if enough else 0.0
        if wear == math.inf:
            filter.keep(after)
            self.next_refit = 0
        elif wear:
            memory[DOUBT, np.append(old[-_AMBIGUOUS:], new[:_AMBIGUOUS])] -= (
                2 * filter.prior.variance * math.expm1(-wear)
            )
            filter.loosen(new, wear)
            filter.replay(memory[:, new])
        self.inquiries += 1
        if wear or self.inquiries == len(_INQUIRIES):
            self.inquiries = 0
            filter.set(onset=-1)

    def _refit(self, surprised: bool) -> None:
        filter, control, rows = self.filter, self.filter.control, self.filter.remembered()
        if 6 <= control["stored"] <= 4 * WARM_UP:
            filter.keep(rows := _without_early_spikes(rows))
        stored, now, old = int(control["stored"]), int(control["rows"]), filter.prior
        fit = Fit(filter.options, rows, filter.names, filter.basis.metric)
        if filter.options.evidence and control["learning"] and stored > 2:
            prior = fit.improve(old, explore=surprised or stored <= _SPIN_UP, afresh=surprised or stored <= BLOCK)
        else:
            prior = fit.unfitted(filter.estimate() if stored > 32 else None)
        if stored <= _SPIN_UP or (surprised and _overturns(prior, old, rows[INPUTS:, -32:].T)):
            filter.spin_up(prior)
        else:
            filter.change_prior(prior)
            filter.choose_neighbors()
        wait = next((due - stored for due in _EARLY_REFITS if due > stored), min(3 * stored, _LONGEST_WAIT))
        self.next_refit = now + wait
        # Surprises may ask for refits ever more rarely, until a calm stretch has passed.
        calm = not surprised or now - control["rest"] > 4 * self.pause
        self.pause = min(32 if calm else 2 * self.pause, 8 + stored // 4, 1024)
        # Errors that are put down to noise at first may show as drift once more rows have come.
        filter.set(rest=now + self.pause, wanted=now + 96 if surprised and prior.noise > 2 * old.noise else NEVER)

    def _routine(self) -> None:
        filter, prior = self.filter, self.filter.prior
        noise = noise_parameter(filter.options, prior.target_variance)
        names, flat = hyperparameters.flattened(filter.estimate(), noise)
        self.paths.record(names, flat.theta, flat)
        if filter.control["neighbors"] > 64:  # so many are slow, and may no longer be needed
            filter.choose_neighbors()
        newest = filter.latest(64)[TIME].max()
        if (filter.control["epoch"] - newest - 64 * prior.step) * prior.rate > 1:  # a wrong time, or a clock set back
            filter.forecast(newest)


def _overturns(new: Prior, old: Prior, X: Array) -> bool:
    """Whether the function is far more changeable than was thought, so that the members are sure of wrong values."""
    changes = [1 - prior.kernel.evaluate(X)[0].mean() / prior.variance for prior in (new, old)]
    scales = [lower(prior.kernel, X[0]).axes["scale"] for prior in (new, old)]
    sharper = changes[0] > 3 * changes[1] or bool((scales[0] > 10 * scales[1]).any() and changes[0] > changes[1])
    return sharper or new.rate * new.variance > 10 * old.rate * old.variance


def _without_early_spikes(rows: Array) -> Array:
    """Drop wild readings among the first rows, which came before there was a band to judge them by."""
    low, high = np.quantile(rows[TARGET], [0.2, 0.8])
    beyond = np.maximum(low - rows[TARGET], rows[TARGET] - high)
    return rows[:, (beyond <= 8 * (high - low)) | (rows[ORDER] >= WARM_UP) | (high == low)]
