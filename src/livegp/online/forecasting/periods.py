"""Choose the seasons of the simple forecasters, in whole steps, and forecast the first cycles."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.core.quantiles import student_table
from livegp.online.forecasting import constants as tuned


class Periods(NamedTuple):
    """A short and a long season in steps, or 0 for none, and the share of the variance that they explain."""

    short: int = 0
    long: int = 0
    strength: float = 0.0


def trailing_mean(x: Array, length: int) -> Array:
    """Return the mean of the latest `length` values at each step, and the first such mean before there are so many."""
    sums = np.cumsum(x)
    return np.concatenate([np.full(length, sums[length - 1]), sums[length:] - sums[:-length]]) / length


def _whole(period: float, count: int) -> int:
    """Return the least multiple of a period that is nearly whole, if it fits twice into `count` steps, or else 0."""
    for cycles in range(1, int(count / 2 / period + 0.01) + 1 if period >= 2 - tuned.PHASE_SLIP else 0):
        if abs(cycles * period - round(cycles * period)) <= tuned.PHASE_SLIP * cycles * period:
            return round(cycles * period) if 2 * round(cycles * period) <= count else 0
    return 0


def _left(x: Array, period: int) -> float:
    """Return the share of the variance of `x` that its means by phase leave, less what chance alone would explain."""
    cycles = x[len(x) % period :].reshape(-1, period)
    sums, total = cycles.sum(axis=0), np.vdot(cycles, cycles)
    within = (total - sums @ sums / len(cycles)) / (cycles.size - period)
    variance = (total - sums.sum() ** 2 / cycles.size) / (cycles.size - 1)
    return min(max(float(within / variance), 0.0), 1.0) if variance > 1e-18 else 1.0


def choose_periods(x: Array, found: Sequence[float], calendar: Sequence[float]) -> Periods:
    """Choose among the seasons that the filter has `found` and those of the `calendar`, all in steps."""
    usual, own = ([p for p in sorted({_whole(p, len(x)) for p in some}) if p] for some in (calendar, found))
    # A trailing mean over one cycle removes the level, and leaves the season as it is.
    left = cache(lambda period: _left(x - trailing_mean(x, period), period))
    short = next((p for p in usual if left(p) < 1 - tuned.WEAK_SEASON), 0)
    for period in own:
        is_new = not short or period % short
        if is_new and left(period) < (tuned.RIVAL_GAIN * left(short) if short else 1 - tuned.WEAK_SEASON):
            short = period
    if not short:
        return Periods()
    multiples = ((p, round(p / short) * short) for p in (*usual, *own) if p > short)
    long = next((whole for period, whole in multiples if abs(whole - period) <= tuned.MULTIPLE_SLIP * period), 0)
    return Periods(short, long if short < long <= len(x) // 2 else 0, 1 - left(short))


def repeated_cycles(y: Array, period: int, leads: Array) -> Array:
    """Return the quantiles of a series that repeats its mean cycle on a straight line. Two cycles are enough."""
    changes, n = y[period:] - y[:-period], len(y)
    slope, phases, ahead = changes.mean() / period, np.arange(n) % period, n - 1 + leads
    cycle = np.bincount(phases, y - slope * np.arange(n)) / np.bincount(phases)
    cycles_ahead = np.ceil(leads / period)
    std = changes.std(ddof=1) * np.sqrt(cycles_ahead * (1 + cycles_ahead / len(changes)))
    return student_table(Prediction(cycle[ahead % period] + slope * ahead, std, std, tuned.TAIL_DOF))


def resting_values(y: Array, period: int, leads: Array) -> Array:
    """Return the lowest value where a lead's phase has lain on it for longer than chance explains, and else NaN.

    Cycles that lay on it throughout say nothing of a phase: the machine may have been off, and be on again.
    """
    is_lowest, rests = y == (lowest := y.min()), np.zeros(period or 1, bool)
    if period and tuned.REST_CYCLES <= np.count_nonzero(is_lowest) < len(y):
        needed = max(int(np.ceil(np.log(tuned.REST_CHANCE / period) / np.log(is_lowest.mean()))), tuned.REST_CYCLES)
        cycles = is_lowest[len(y) % period :].reshape(-1, period)
        cycles = cycles[~cycles.all(axis=1)][-needed:]
        rests = cycles.all(axis=0) & (len(cycles) == needed)
    return np.where(rests[(leads - 1) % len(rests)], lowest, np.nan)
