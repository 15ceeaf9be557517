"""Simple forecasters of an evenly spaced series, from origins in its past.

Each is a seasonal profile at the target, plus a smoothed departure from that profile at the origin:

    f(origin, lead) = profile[origin + lead] + departure[origin]

A profile uses only values that the origin has seen.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.online.forecasting import constants as tuned
from livegp.online.forecasting import recursions
from livegp.online.forecasting.periods import Periods, trailing_mean

SINGLE = np.float32  # precision enough for a standardised series, at half the time
_LEVEL, _MAIN, _QUICK = range(3)  # the first profiles: none, and the short season's slow and quick means


def _seasonal_mean(x: Array, period: int, rate: float, most: float = tuned.ODD_MISS) -> Array:
    recursions.seasonal_mean(x, period, rate, most, out := np.empty(len(x)))
    return out


def _departure(x: Array, profile: Array, period: int) -> Array:
    return x - np.concatenate([profile[:period], profile[:-period]])


def _alike(x: Array, short: int, long: int, cycles: int) -> Array:
    """Return how much each phase of the long season usually resembles that `k + 1` short cycles before, from 0 to 1.

    So a Saturday is forecast from weekends, and a Wednesday from any working day.
    """
    if not long or long % short:
        return np.ones((1, cycles))
    count, kinds, half = len(x) // long, long // short, short // 4
    whole = np.sort(x[-count * long :].reshape(count, long), axis=0)
    usual = np.roll(whole[count // 2] + whole[(count - 1) // 2], len(x) % long)
    phases = np.arange(-half - 1, long + half)[:, None]
    apart = np.abs(usual[phases % long] - usual.take(phases - short * np.arange(kinds), mode="wrap")).cumsum(axis=0)
    apart = apart[2 * half + 1 :] - apart[: -2 * half - 1]
    apart = np.square(apart / (apart.mean() + 1e-9))
    return (1 / (1 + apart * apart)).take(np.arange(1, cycles + 1), axis=1, mode="wrap")


class Forecasters:
    """The forecasters of `x` from the rising `origins`, of which the last is the present."""

    def __init__(self, x: Array, periods: Periods, origins: Array) -> None:
        (short, long, _), n = periods, len(x)
        cycle = short or tuned.STAND_IN_CYCLE
        level = trailing_mean(x, min(cycle, n))
        detrended = x - trailing_mean(x, long) if long else x
        quick, medium, slow = tuned.QUICK_RATE, tuned.CYCLE_RATE / (cycle + 2), tuned.SLOW_RATE / cycle
        self.median = np.partition(x, n // 2)[n // 2]
        # A profile, its period, and the rates at which departures from it are smoothed: 0 is none, and 1 the latest.
        table: list[tuple[Array, int, tuple[float, ...]]] = [(np.full(n, self.median), 1, (0, 1, quick, medium, slow))]
        if short:
            table += [
                (_seasonal_mean(x - level, short, tuned.SLOW_SEASON), short, (1, quick, medium, slow)),
                (_seasonal_mean(x, short, tuned.QUICK_SEASON), short, (0, 1, medium)),
                (x, short, (0, 1, medium)),
            ]
        if long:
            table += [
                (x, long, (0, medium)),
                (_seasonal_mean(detrended, long, tuned.LONG_SEASON), long, (1, medium, slow)),
            ]
        departures = [_departure(x, profile, length) for profile, length, _ in table]
        if long:  # what the long season has lately missed at this phase of the short one, on top of it
            table.append((_seasonal_mean(departures[-1], short, tuned.MISSED_SEASON), short, (0, quick, medium)))
            departures.append(_departure(departures[-1], table[-1][0], short))
        profiles, lengths, rates = zip(*table, strict=True)
        self._profiles, self._lengths = np.array(profiles, SINGLE), np.array(lengths)
        self._origins, self._short, self._long = origins, short, long
        if short:
            departures += list(x - self._match_cycles(x, detrended, short, long))
            rates += ((0, 1, tuned.ANALOGUE_RATE),) * 2
        main = _MAIN if short else _LEVEL
        # Two more forecasters share the main profile: one goes by the step before the origin, and one drifts.
        departures.append(np.append(0.0, departures[main][:-1]))
        owners = np.repeat(np.arange(len(rates)), [len(some) for some in rates])
        self._owners, sources = np.append(owners, [main, main]), np.append(owners, [len(rates), main])
        self._departures = recursions.smoothed(
            np.array(departures), sources, np.array([*sum(rates, ()), 1, quick]), origins
        ).astype(SINGLE)

        surprise = np.abs(departures[main] - departures[-1])
        changes, rows = (
            np.array([np.diff(level, prepend=level[0]), surprise]),
            np.array([0, *[1] * len(tuned.SIZE_RATES)]),
        )
        found = recursions.smoothed(changes, rows, np.append(tuned.SLOPE_RATE / cycle, tuned.SIZE_RATES), origins)
        self._slopes, self._recent_sizes = found[0], found[1:]
        nearby = np.convolve(np.abs(departures[-2]) if short else surprise, tuned.NEARBY_SIZES)[:n]
        self._sizes_by_phase = _seasonal_mean(nearby, short or 1, tuned.SLOW_SEASON, float(n))

    def _match_cycles(self, x: Array, detrended: Array, short: int, long: int) -> Array:
        """Prepare two more profiles, the means of earlier cycles of the same kind, and return them at every step."""
        count = min(len(x) // short, tuned.MOST_CYCLES)
        cycles = np.append(x, np.zeros(-len(x) % short)).reshape(-1, short)[::-1].T.copy()
        self._cycles = cycles, _alike(detrended, short, long, count), tuned.CYCLE_FADING ** np.arange(count)
        self._matches, means = np.empty((len(self._origins), count)), np.empty((2, len(x)))
        recursions.match_cycles(*self._cycles, self._origins, np.empty(count), self._matches, means)
        return means

    def forecasts(self, leads: Array, which: slice) -> Array:
        """Return ``(rows, forecasters, origins)`` for rows of `leads`, which have a column for `which` origins."""
        origins, starts = self._origins[which], self._profiles.shape[1] * np.arange(len(self._lengths))
        back = leads % -self._lengths[:, None, None]  # to the last step with the target's phase
        profiles = self._profiles.take(np.maximum(origins + back, 0) + starts[:, None, None])
        if self._long:
            profiles[-1] += profiles[-2]
        if self._short:
            profiles = np.concatenate([profiles, profiles[[_QUICK, _QUICK]]])
            recursions.weigh_cycles(*self._cycles, origins, self._matches[which], leads, profiles[-2:])
        F = profiles.transpose(1, 0, 2).take(self._owners, axis=1)
        F += self._departures[:, which]
        F[:, -1] += leads * self._slopes[which]
        return F

    def sizes(self, leads: Array, which: slice) -> tuple[Array, Array]:
        """Return the recent size of surprises, ``(rates, origins)``, and of departures at the phase of each target."""
        places = np.maximum(self._origins[which] + leads % -(self._short or 1), 0)
        return self._recent_sizes[:, which], self._sizes_by_phase[places]
