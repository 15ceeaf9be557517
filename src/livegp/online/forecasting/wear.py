"""Wear that speeds up: a trend that grows ever faster, weighed against steady and wandering ones.

The past is cut into blocks, and time `u` runs from −1 at its start to 0 now. The block means are

    m(u) = a + b · g(u) + noise + wander,    g(u) = ((1 + c · u / p)ᵖ − 1) / c

This is a straight line as the rate `c` goes to 0, exponential for a large power `p`, and for `p` = 2 a parabola, which
is flat until its vertex. The wander is a random walk or, beside a straight line, its integral, which bends but has no
reason to go on bending. Curves and wanders lie on a grid. Given them, `a`, `b` and the noise's size are integrated out
in closed form, so each point of the grid has an evidence and a Gaussian forecast.
"""

from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.quantiles import BAND, MEDIAN, SCORES, mixed, summed, tabulated
from livegp.online.faults.constants import LEAP_CHANGES
from livegp.online.forecasting import constants as tuned

_KNOTS = 256  # the most times at which the trend is drawn
_SPREAD = np.linspace(-2.5, 2.5, 26)
_CURVES = tuned.WEAR_RATE * np.exp(tuned.WEAR_RATE_WIDTH * _SPREAD)
_RATES = np.concatenate([[1e-9], *[_CURVES] * len(tuned.WEAR_POWERS)])
_POWERS = np.append(1.0, np.repeat(list(tuned.WEAR_POWERS), len(_SPREAD)))
_RATE_PRIOR = np.outer(list(tuned.WEAR_POWERS.values()), np.exp(-(_SPREAD**2) / 2) / np.exp(-(_SPREAD**2) / 2).sum())
_WALKS, _BENDS, _LEVEL, _STRAIGHT, _WEARING = np.array(tuned.WANDERS).T
_PRIOR = np.column_stack([_LEVEL, _STRAIGHT, np.outer(_WEARING, _RATE_PRIOR)])  # by wander: no trend, then each rate
# A straight line counts too where it hardly wanders, as the filter's own trend would level off.
_IS_WEAR = (_POWERS > 1) | ((_WALKS <= tuned.STRAIGHT_WALK) & (_BENDS == 0))[:, None]


def _growth(curves: Array, u: Array, e_folds: Array | float = 0.0) -> Array:
    """Return `g` for some of the grid's `curves`. Nothing speeds up for ever: `e_folds` from now, it goes straight."""
    c, p = _RATES[curves, None], _POWERS[curves, None]
    capped = np.minimum(c * u, e_folds)
    logs = np.log1p(np.maximum(capped / p, -1 + 1e-12))
    return np.expm1(p * logs) / c + np.exp((p - 1) * logs) * (u - capped / c)


class Draws(NamedTuple):
    """Draws of the trend: `a` with the wander so far, `b`, the curve's place, and the walk's variance per span."""

    levels: Array
    slopes: Array
    curves: Array
    walks: Array


class Wear(NamedTuple):
    """The probability that the trend is clean and goes on or speeds up, and its course if so.

    Attributes
    ----------
    now, span, block, cycle
        The latest time; and the lengths of the past, of a block and of the season, or 0.
    times, departures
        The latest readings' times, and how far each lay from the trend.
    level, power
        Their mean, and the power of the level with which the noise grows.
    """

    probability: float
    draws: Draws
    now: float
    span: float
    block: float
    cycle: float
    times: Array
    departures: Array
    level: float
    power: float

    def trends(self, t: Array, seed: int) -> Array:
        """Return ``(draws, times)`` for rising times."""
        (levels, slopes, curves, walks), u = self.draws, (t - self.now) / self.span
        rng = np.random.default_rng([seed, 1])  # apart from the stream that drew the levels and slopes
        e_folds = np.minimum(rng.exponential(1 / tuned.WEAR_EASING, (len(levels), 1)), tuned.WEAR_E_FOLDS)
        steps = rng.standard_normal((len(levels), len(t)))
        steps *= np.sqrt(np.diff(np.maximum(u, 0), prepend=0.0))
        growth = slopes[:, None] * _growth(curves, u, e_folds)
        return levels[:, None] + growth + np.sqrt(walks)[:, None] * steps.cumsum(axis=1)

    def season(self, t: Array) -> Array:
        """Return the mean departure at each time's phase, over the latest cycles."""
        if not self.cycle:
            return np.zeros(len(t))
        latest = self.now - (self.now - t) % self.cycle
        cycles = range(int(np.clip((self.now - self.times[0]) // self.cycle, 1, tuned.WEAR_CYCLES)))
        return np.mean([np.interp(latest - k * self.cycle, self.times, self.departures) for k in cycles], axis=0)

    def noise(self, levels: Array) -> Array:
        """Return the standard deviation of readings about the season and a trend at these `levels`."""
        growth = np.maximum(levels / self.level, 1) ** self.power if self.power else np.ones(len(levels))
        return growth * np.sqrt(np.mean(np.square(self.departures - self.season(self.times))))

    def shares(self, t: Array) -> Array:
        """Return its weight at future times. Within one block, the latest readings say more than a trend."""
        shares = self.probability * np.interp((t - self.now) / self.block, (tuned.WEAR_FROM, 1), (0, 1))
        return np.maximum(shares - tuned.WEAR_DOUBT, 0) / (1 - tuned.WEAR_DOUBT)

    def mixed_table(self, table: Array, t: Array, shift: Any, variance: Any, seed: int) -> Array:
        """Return the quantiles in `table` mixed with its own, to which inputs add a `shift` and a `variance`."""
        knots = np.unique(t[np.linspace(0, len(t) - 1, _KNOTS).astype(int)])
        trends = np.column_stack([np.interp(t, knots, column) for column in tabulated(self.trends(knots, seed)).T])
        spread = np.sqrt(self.noise(trends[:, MEDIAN]) ** 2 + variance)
        worn = summed(trends, np.outer(spread, SCORES)) + (self.season(t) + shift)[:, None]
        return mixed(table, worn, self.shares(t))

    def mixed_covariance(self, K: Array, t: Array, seed: int) -> Array:
        """Return the covariance `K` of readings at rising times, mixed with its own."""
        draws, shares = self.trends(t, seed), self.shares(t)
        # Ranks, scaled as the quantiles are, since a few steep draws would rule a plain covariance.
        ranks = np.argsort(np.argsort(draws, axis=0), axis=0) / (len(draws) - 1) - 0.5
        ranks *= np.sqrt(12 * shares) * np.diff((table := tabulated(draws))[:, BAND]).T / np.diff(SCORES[BAND])
        rest = np.sqrt(1 - shares)
        return (
            rest[:, None] * K * rest
            + ranks.T @ ranks / len(draws)
            + np.diag(self.noise(table[:, MEDIAN]) ** 2 * shares)
        )


def _weigh(u: Array, means: Array, variances: Array, odds: float, seed: int) -> tuple[float, Draws] | None:
    """Return the probability of wear and draws of it, from the standardised `means` and their relative `variances`."""
    early, late = np.minimum.outer(u, u) + 1, np.maximum.outer(u, u) + 1
    K = np.diag(variances) + np.multiply.outer(_WALKS, early)
    L = np.linalg.cholesky(K + np.multiply.outer(_BENDS, early**2 * (3 * late - early) / 2))
    G = _growth(np.arange(len(_RATES)), u)
    ranges = np.ptp(G, axis=1)
    W = np.linalg.inv(L) @ np.vstack([np.ones(len(u)), u + 1, means, G / ranges[:, None]]).T
    # The offset has a flat prior, so project it out of the others: the walk's link to now, the means, and each growth.
    ones, precision = W[..., :1], np.square(W[..., :1]).sum(axis=1)
    offsets = (ones.mT @ W)[:, 0] / precision
    V = W - ones * offsets[:, None]
    m, g = V[..., 2:3], V[..., 3:]
    gg, gm, mm = np.square(g).sum(axis=1), (g * m).sum(axis=1), np.square(m).sum(axis=1)
    noise = np.maximum(mm - gm**2 / gg, 1e-12) / (len(u) - 2)
    gg = gg + noise / tuned.WEAR_RISE**2  # the prior on the trend's whole rise
    log_scale = -np.log(L.diagonal(0, 1, 2)).sum(axis=1)[:, None] - np.log(precision) / 2
    log_evidence = log_scale - np.log(gg * tuned.WEAR_RISE**2) / 2
    log_evidence -= (len(u) - 2) / 2 * np.log(noise) + (gm / gg / tuned.WEAR_RISE) ** 2 / 2
    without = log_scale - (len(u) - 1) / 2 * np.log(mm / (len(u) - 2))
    log_evidence = np.where(_PRIOR > 0, np.hstack([without, log_evidence]), -np.inf)
    posterior = _PRIOR * np.exp(log_evidence - log_evidence.max())
    posterior[:, 1:] *= np.where(_POWERS > 1, odds, 1.0)
    chances = np.cumsum(posterior[:, 1:] * _IS_WEAR) / posterior.sum()
    if chances[-1] < tuned.WEAR_DOUBT:
        return None

    picks = np.searchsorted(chances, (np.arange(tuned.WEAR_DRAWS) + 0.5) / tuned.WEAR_DRAWS * chances[-1])
    i, j = np.divmod(picks, len(_RATES))
    z, deviation = np.random.default_rng(seed).standard_normal((2, len(picks))), np.sqrt(noise[i, j])
    rises = gm[i, j] / gg[i, j] + deviation * z[0] / np.sqrt(gg[i, j])
    # Krige the level now from what the growth leaves of the means.
    links = _WALKS[:, None] * (W[..., 1:2].mT @ W)[:, 0]
    unexplained = 1 - links[:, 0]
    kriged = links + unexplained[:, None] * offsets
    doubt = _WALKS * (1 - links[:, 1]) + unexplained**2 / precision[:, 0]
    levels = kriged[i, 2] - rises * kriged[i, 3 + j] + deviation * z[1] * np.sqrt(np.maximum(doubt[i], 0))
    return min(float(chances[-1]), 1.0), Draws(levels, rises / ranges[j], j, noise[i, j] * _WALKS[i])


def _block_noise(means: Array, roughness: Array) -> tuple[float, Array]:
    """Return the power of the level with which the noise grows, and the relative variance of each block's readings.

    A block that is much rougher than its level explains holds an upset, and says that much less about the trend.
    """
    power, variances, is_rough = 0.0, np.ones(len(means)), roughness > 0
    if means.min() > 0 and means[-1] > tuned.WEAR_GROWN * means[0] and is_rough[1:-1].all():
        power = float(np.clip(np.polyfit(np.log(means[is_rough]), np.log(roughness[is_rough]), 1)[0] / 2, 0, 1))
        variances = (means / means.mean()) ** (2 * power)
    usual = tuned.WEAR_ROUGHNESS * np.median(roughness / variances) or np.inf
    return power, np.maximum(roughness / usual, variances)


def _odds(y: Array, cycle: float) -> float:
    """Return the factor on wear's prior odds. Noise that lasts from row to row swells by itself, and so lowers them."""
    lag, early = tuned.WEAR_LAG, y[: len(y) * 3 // 4]  # before most of any rise
    if cycle or not (near := np.diff(early).var()):
        return 1.0
    return float(max(np.var(early[lag:] - early[:-lag]) / near / tuned.WEAR_WHITE, 1.0) ** -tuned.WEAR_ODDS_POWER)


def _has_receded(y: Array, width: int, rise: float) -> bool:
    """Whether means of `width` readings, which rose by `rise`, have since gone much of the way back. Wear does not."""
    means = np.convolve(y, np.ones(width) / width, "valid")
    noise = np.abs(np.diff(y)).mean() / np.sqrt(width)
    return bool(means.max() - means[-1] > max(tuned.WEAR_RETREAT * rise, tuned.WEAR_RETREAT_NOISES * noise))


def block_length(t: Array, cycle: float) -> float:
    """Return how long the blocks of readings at rising times `t` are. They hold whole cycles."""
    block = (t[-1] - t[0]) / np.clip(len(t) // 2, 1, tuned.WEAR_BLOCKS)
    return float(np.ceil(block / cycle) * cycle if cycle else block)


def find_wear(t: Array, y: Array, cycle: float, seed: int) -> Wear | None:
    """Weigh the readings at rising times `t` for wear, or return None if it is unlikely."""
    if len(y) < tuned.WEAR_ROWS or not (span := t[-1] - t[0]):
        return None
    block = block_length(t, cycle)
    cells = np.minimum((t[-1] - t) / block + 1e-6, span / block - 1e-6).astype(int)
    counts, times = np.bincount(cells), (t - t[-1]) / span
    used = np.flatnonzero(counts[: int(span / block + 1e-6)])[::-1]
    means, u = (np.bincount(cells, values)[used] / counts[used] for values in (y, times))
    if len(used) < tuned.WEAR_SEASONS or not (size := means.std()):
        return None
    *earlier, last = means[len(means) % 4 :].reshape(4, -1).sum(axis=1)
    if min(earlier) <= last <= max(earlier):  # most series leave here, at little cost
        return None
    if (changes := np.abs(np.diff(y))).max() > max(np.ptp(y) / 2, LEAP_CHANGES * changes.mean()):  # a burst or a step
        return None
    roughness = np.bincount(cells[1:-1], np.diff(y, 2) ** 2, len(counts))[used] / counts[used]
    power, variances = _block_noise(means, roughness)
    variances *= counts[used].mean() / counts[used]
    if (found := _weigh(u, (means - means[-1]) / size, variances, _odds(y, cycle), seed)) is None:
        return None
    probability, (levels, slopes, curves, walks) = found
    draws, latest = (
        Draws(means[-1] + size * levels, size * slopes, curves, size**2 * walks),
        cells <= used[len(used) * 3 // 4],
    )
    # The mean trend, moved to pass through the blocks' means, as their wander is no noise.
    grid = np.append(u, np.linspace(times[latest][0], 0, tuned.WEAR_BLOCKS))
    trend = np.bincount(curves, draws.slopes, len(_RATES)) @ _growth(np.arange(len(_RATES)), grid) / len(curves)
    fitted = np.interp(times[latest], grid[len(u) :], trend[len(u) :]) + np.interp(
        times[latest], u, means - trend[: len(u)]
    )
    wear = Wear(probability, draws, t[-1], span, block, cycle, t[latest], y[latest] - fitted, y[latest].mean(), power)
    rising = np.sign(trend[-1] - trend[0]) * (y[latest] - wear.season(t[latest]))
    if _has_receded(rising, int(np.ceil(counts[0] * tuned.WEAR_FROM)), np.ptp(means)):
        return None
    # Beside a larger season or noise, their shape matters more than the trend does.
    return wear if np.ptp(means) > tuned.WEAR_SIZE * wear.departures.std() else None
