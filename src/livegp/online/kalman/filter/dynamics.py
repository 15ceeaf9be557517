"""Kernels over time as exact state-space models, with states that are standard normal a priori.

A Matérn kernel of ``nu = p + ½`` and rate ``λ = √(2nu) / lengthscale`` is p + 1 states in the Laguerre basis. Over a
step Δ they fade by ``exp(−λΔ)`` and shear: state i gains ``−2λΔ`` of state i − 1 and ``2λΔ(λΔ − 1)`` of state i − 2.
A periodic kernel is a cosine and a sine weight per harmonic, which only fade.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.kernels.lowering import expand
from livegp.numerics.jit import inner
from livegp.online.kalman.seasons.harmonics import Harmonics

_LAGUERRE = {0.5: [1.0], 1.5: [0.5**0.5, -(0.5**0.5)], 2.5: [6**-0.5, -2 * 6**-0.5, 6**-0.5]}
_MOST_HARMONICS = 128  # exact to rounding for periodic length scales down to about 0.06


@dataclass
class StateSpace:
    """The states of a kernel over time.

    Attributes
    ----------
    loading, rates
        Per state: its weight in the observation, and how fast it fades.
    shears
        Rows of (target state, source state), in the order that they apply.
    waves
        Rows of (cosine state, cycles per unit of time, multiple). The sine state follows the cosine.
    """

    loading: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    shears: list[tuple[int, int]] = field(default_factory=list)
    waves: list[tuple[int, float, int]] = field(default_factory=list)

    def add(self, kernel: kernels.Kernel) -> None:
        """Append the states of a bound kernel."""
        for term in expand(kernel):
            variance = math.prod(float(leaf.variance.value) for leaf in term)
            rate = sum(fading_rate(leaf) for leaf in term if _is_exponential(leaf))
            rest = [leaf for leaf in term if not _is_exponential(leaf) and not isinstance(leaf, kernels.Constant)]
            if not rest:
                self._add_matern(variance, 0.5, rate)
            elif len(rest) == 1 and isinstance(rest[0], kernels.Matern) and rate == 0:
                self._add_matern(variance, rest[0].nu, fading_rate(rest[0]))
            elif len(rest) == 1 and isinstance(rest[0], kernels.Periodic | Harmonics):
                self._add_season(variance, rest[0], rate)
            else:
                raise ValueError(
                    f"{' * '.join(type(leaf).__name__ for leaf in term)} over time has no exact state-space form. "
                    "Use sums of Matern, Periodic, Periodic * Matern(nu=0.5) and Constant, or pass time as an input."
                )

    def _add_matern(self, variance: float, nu: float, rate: float) -> None:
        first, order = len(self.rates), len(_LAGUERRE[nu])
        self.loading += [variance**0.5 * weight for weight in _LAGUERRE[nu]]
        self.rates += [rate] * order
        self.shears += [(first + i, first + j) for i in reversed(range(order)) for j in range(i)]

    def _add_season(self, variance: float, season: kernels.Periodic | Harmonics, rate: float) -> None:
        if isinstance(season, Harmonics):
            multiples, shares = season.multiples, season.shares
        else:
            from scipy.special import ive

            series = ive(np.arange(_MOST_HARMONICS + 1), season.lengthscale.value**-2.0)  # Solin and Särkkä (2014)
            self._add_matern(variance * series[0], 0.5, rate)
            shares = 2 * series[1:][series[1:] > 1e-12]
            multiples = range(1, len(shares) + 1)
        for multiple, share in zip(multiples, shares, strict=True):
            self.waves.append((len(self.rates), 1 / float(season.period.value), multiple))
            self.loading += [(variance * share) ** 0.5] * 2
            self.rates += [rate] * 2


def _is_exponential(leaf: kernels.Leaf) -> bool:
    return isinstance(leaf, kernels.Matern) and leaf.nu == 0.5


def fading_rate(leaf: kernels.Leaf) -> float:
    """Return λ of a Matérn kernel over time, and 0 for a constant."""
    return (2 * leaf.nu) ** 0.5 / leaf.lengthscale.value.item() if isinstance(leaf, kernels.Matern) else 0.0


@inner(borrowing=True)
def shear(shears: Array, rates: Array, index: int, lag: float, transposed: bool) -> tuple[int, int, float]:
    """Return (target, source, amount) of the `index`-th shear in the transition over `lag`, or in its transpose.

    Stationary time runs backwards by the transposed transition.
    """
    transposed ^= lag < 0
    row = len(shears) - 1 - index if transposed else index
    i, j = shears[row, 0], shears[row, 1]
    x = min(rates[i] * abs(lag), 1e3)
    amount = -2 * x if i == j + 1 else 2 * x * (x - 1)
    return (j, i, amount) if transposed else (i, j, amount)


@inner(borrowing=True)
def turn_waves(waves: Array, t: float, loading: Array) -> None:
    """Multiply the loading of each harmonic by its cosine and sine at time `t`."""
    frequency, multiple, turn, phase = 0.0, 0.0, 0j, 0j
    for row in range(len(waves)):
        if waves[row, 1] != frequency or waves[row, 2] < multiple:
            frequency, multiple, phase = waves[row, 1], 0.0, 1 + 0j
            angle = 2 * math.pi * (t * frequency - np.floor(t * frequency))
            turn = complex(math.cos(angle), math.sin(angle))
        while multiple < waves[row, 2]:
            phase *= turn
            multiple += 1
        state = int(waves[row, 0])
        loading[state] *= phase.real
        loading[state + 1] *= phase.imag
