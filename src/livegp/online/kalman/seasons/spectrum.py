"""The periodogram of a series beside its smooth background, and the evidence that it gives for a season."""

from itertools import pairwise

import numpy as np

from livegp.core.arrays import Array

_MULTIPLES = np.arange(1, 65)
_PRIOR_ODDS = 2 / _MULTIPLES  # that a season has a line at each multiple of its frequency
_LINE_ODDS = np.log(_PRIOR_ODDS / 10)  # a line has ten times the background's power
_LINE_COSTS, _COUNT_COSTS = np.log1p(_PRIOR_ODDS), np.log(2 * _MULTIPLES)
_PAD = 4  # points of the spectrum per independent frequency, at least
_BAND = 16  # independent frequencies in the narrowest band of the background


class Spectrum:
    """Frequencies are in cycles per step of the evenly spaced `values`."""

    def __init__(self, values: Array) -> None:
        self.count = len(values) - 1
        self.length = _PAD * 2 ** int(np.ceil(np.log2(self.count)))
        self._floor = 0.0
        self._measure(values)

    def _whiten(self, values: Array) -> Array:
        return values[1:] - self.correlation * values[:-1]

    def _measure(self, values: Array) -> None:
        self.values = values = values - values.mean()
        # Removing the autocorrelation first keeps slow power from leaking into every frequency.
        self.correlation = max(values[1:] @ values[:-1] / max(values @ values, 1e-300), 0.0)
        whitened = self._whiten(values)
        transform = np.fft.rfft(whitened - whitened.mean(), self.length)
        self.power = (transform.real**2 + transform.imag**2) / self.count
        stride = self.length // self.count
        independent = self.power[stride::stride]
        edges = [0]
        while edges[-1] < len(independent):
            edges.append(edges[-1] + max(_BAND, edges[-1] // 3))
        edges = [*edges[: max(len(edges) - 2, 1)], len(independent)]
        medians = [np.partition(independent[a:b], (b - a) // 2)[(b - a) // 2] for a, b in pairwise(edges)]
        middles, positions = [stride * (a + b + 1) / 2 for a, b in pairwise(edges)], np.arange(len(self.power))
        self._floor = self._floor or 1e-9 * self.power.max() + 1e-300
        self.background = np.interp(positions, middles, np.divide(medians, np.log(2))) + self._floor  # without a line
        self._sizes = np.interp(positions, middles, [0.6 * (b - a) for a, b in pairwise(edges)])

    def _lines(self, frequencies: Array) -> tuple[Array, Array]:
        """Return the position of each harmonic of each frequency, and the log odds that it holds a line."""
        harmonics = np.multiply.outer(frequencies, _MULTIPLES)
        positions = np.rint(np.minimum(harmonics, 0.5) * self.length).astype(int)
        # The background is itself estimated, so a ratio to it has the tail of an F distribution.
        size = self._sizes[positions]
        surprise = size * np.log1p(self.power[positions] / self.background[positions] / size)
        odds = 0.9 * surprise + _LINE_ODDS
        return positions, np.where(harmonics <= 0.5 + 1e-9, odds, -np.inf)

    def evidence(self, frequencies: Array) -> Array:
        """Return the log Bayes factor of a season at each frequency, with the number of harmonics that suits it."""
        odds = self._lines(frequencies)[1]
        factors = np.maximum(odds, 0.0) + np.log1p(np.exp(-np.abs(odds))) - np.isfinite(odds) * _LINE_COSTS
        return (factors.cumsum(axis=1) - _COUNT_COSTS).max(axis=1)

    def _peak(self, position: int) -> float:
        """Return the frequency of the peak at or beside `position`, by a parabola through its neighbours."""
        position += int(self.power[position - 1 : position + 2].argmax()) - 1
        if position + 1 == len(self.power) or position == 0:
            return max(position, 1) / self.length
        left, top, right = np.sqrt(self.power[position - 1 : position + 2]).tolist()
        return (position + min(max((left - right) / (2 * min(left - 2 * top + right, -1e-300)), -1), 1)) / self.length

    def best_season(self, longest: float) -> tuple[float, float, float]:
        """Return the likeliest fundamental among the strongest peaks and their fractions, its doubt and evidence."""
        first = int(self.length / longest) + 1
        ratio = np.append(self.power[first:] / self.background[first:], 0.0)
        peaks = np.flatnonzero((ratio[1:-1] > 6) & (ratio[1:-1] >= ratio[:-2]) & (ratio[1:-1] > ratio[2:])) + 1
        tops = [self._peak(first + peak) for peak in peaks[np.argsort(-ratio[peaks], kind="stable")[:4]]]
        frequencies = np.divide.outer(tops, np.arange(1, 8)).ravel()
        frequencies = frequencies[frequencies >= 1 / longest]
        if not len(frequencies):
            return 0.5, 0.0, -np.inf
        evidence = self.evidence(frequencies)
        return *self.refine(frequencies[evidence.argmax()]), evidence.max()

    def refine(self, frequency: float) -> tuple[float, float]:
        """Return the fundamental that the peaks of a season's strong lines agree on, and its relative doubt."""
        (positions,), (odds,) = self._lines(np.array([frequency]))
        top = odds.argmax()
        bins = np.abs(positions - positions[top]) * self.count / self.length
        leaked = self.power[positions] * bins**2 < 0.5 * self.power[positions[top]]  # no more than a side lobe
        strong = np.flatnonzero(((odds >= 4) & ~leaked) | (top + 1 == _MULTIPLES))
        multiples, positions = (strong + 1) // np.gcd.reduce(strong + 1), positions[strong]
        # Variances in squared bins: the Cramér-Rao bound for one tone, and a little for leakage from the others.
        weights = multiples**2 / (0.3 * self.background[positions] / self.power[positions] + 0.01**2)
        frequency = float(weights @ (np.array([self._peak(p) for p in positions]) / multiples) / weights.sum())
        return frequency, 1 / (np.sqrt(weights.sum()) * self.count * frequency)

    def season_lines(self, frequency: float, at_least: int) -> tuple[Array, Array, Array]:
        """Return the multiples, variances and log odds of a season's likely lines, and of the first `at_least`."""
        (positions,), (odds,) = self._lines(np.array([frequency]))
        chosen = np.flatnonzero((odds > -0.5) | ((at_least >= _MULTIPLES) & np.isfinite(odds)))
        power, background = self.power[positions[chosen]], self.background[positions[chosen]]
        gain = 1 + self.correlation**2 - 2 * self.correlation * np.cos(2 * np.pi * frequency * (chosen + 1))
        return chosen + 1, 2 * np.maximum(power - background, 0.3 * background) / (self.count * gain), odds[chosen]

    def remove(self, frequency: float, multiples: Array) -> None:
        """Subtract lines, which would leak into their neighbours and hide them."""
        multiples = multiples[multiples * frequency <= 0.5 + 1e-9]
        turn = np.exp(2j * np.pi * frequency * np.arange(len(self.values)))
        rest, wave = self.values.copy(), np.ones_like(turn)
        for multiple in range(1, multiples.max(initial=0) + 1):
            wave *= turn
            if multiple in multiples:
                for part in (wave.real, wave.imag):
                    whitened = self._whiten(part)
                    rest -= part * (whitened @ self._whiten(rest) / (whitened @ whitened + 1e-12))
        self._measure(rest)
