"""Wear that speeds up: a trend that grows ever faster, weighed against steady and wandering ones.

The past is cut into blocks, and time `u` runs from −1 at its start to 0 now. The block means are

    m(u) = a + b · g(u) + noise + wander,    g(u) = ((1 + c · u / p)ᵖ − 1) / c

This is a straight line as the rate `c` goes to 0, exponential for a large power `p`, and for `p` = 2 a parabola, which
is flat until its vertex. The wander is a random walk or, beside a straight line, its integral, which bends but has no
reason to go on bending. Curves and wanders lie on a grid. Given them, `a`, `b` and the noise's size are integrated out
in closed form, so each point of the grid has an evidence and a Gaussian forecast.
"""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.online.forecasting import constants as tuned

_SPREAD = np.linspace(-2.5, 2.5, 26)
_CURVES = tuned.WEAR_RATE * np.exp(tuned.WEAR_RATE_WIDTH * _SPREAD)
_RATES = np.concatenate([[1e-9], *[_CURVES] * len(tuned.WEAR_POWERS)])
_POWERS = np.append(1.0, np.repeat(list(tuned.WEAR_POWERS), len(_SPREAD)))
_RATE_PRIOR = np.outer(list(tuned.WEAR_POWERS.values()), np.exp(-(_SPREAD**2) / 2) / np.exp(-(_SPREAD**2) / 2).sum())
_WALKS, _BENDS, _LEVEL, _STRAIGHT, _WEARING = np.array(tuned.WANDERS).T
_PRIOR = np.column_stack([_LEVEL, _STRAIGHT, np.outer(_WEARING, _RATE_PRIOR)])  # by wander: no trend, then each rate


def _growth(curves: Array, u: Array) -> Array:
    """Return `g` for some of the grid's `curves`. Nothing speeds up for ever, so in the end it goes straight on."""
    c, p = _RATES[curves, None], _POWERS[curves, None]
    capped = np.minimum(c * u, tuned.WEAR_E_FOLDS)
    logs = np.log1p(np.maximum(capped / p, -1 + 1e-12))
    return np.expm1(p * logs) / c + np.exp((p - 1) * logs) * (u - capped / c)


class Wear(NamedTuple):
    """The probability that the trend is speeding up, and draws of its course if so.

    Attributes
    ----------
    levels, slopes, curves, walks
        For each draw: `a` with the wander so far, `b`, its curve on the grid, and the walk's variance over a span.
    noise
        The standard deviation of readings about the trend.
    """

    probability: float
    now: float
    span: float
    block: float
    levels: Array
    slopes: Array
    curves: Array
    walks: Array
    noise: float

    def trends(self, t: Array, rng: np.random.Generator) -> Array:
        """Return ``(draws, times)`` for rising times."""
        u = (t - self.now) / self.span
        steps = rng.standard_normal((len(self.levels), len(t))) * np.sqrt(np.diff(np.maximum(u, 0), prepend=0.0))
        growth = self.slopes[:, None] * _growth(self.curves, u)
        return self.levels[:, None] + growth + np.sqrt(self.walks)[:, None] * steps.cumsum(axis=1)


def find_wear(t: Array, y: Array, season: float, seed: int) -> Wear | None:
    """Weigh the readings at rising times `t` for wear, or return None if it is unlikely. Blocks hold whole seasons."""
    if len(y) < tuned.WEAR_ROWS or not (span := t[-1] - t[0]):
        return None
    block = span / min(tuned.WEAR_BLOCKS, len(y) // 2)
    if season:
        block = np.ceil(block / season) * season
    cells = np.minimum((t[-1] - t) / block + 1e-6, span / block - 1e-6).astype(int)
    counts = np.bincount(cells)
    used = np.flatnonzero(counts[: int(span / block + 1e-6)])[::-1]
    counts, means, u = counts[used], np.bincount(cells, y)[used], np.bincount(cells, (t - t[-1]) / span)[used]
    means, u = means / counts, u / counts
    if len(used) < tuned.WEAR_SEASONS or not (size := means.std()):
        return None
    quarters = [part.mean() for part in np.array_split(means, 4)]
    if min(quarters[:3]) <= quarters[3] <= max(quarters[:3]):  # most series leave here, at little cost
        return None

    early, late = np.minimum.outer(u, u) + 1, np.maximum.outer(u, u) + 1
    K = np.diag(counts.mean() / counts) + np.multiply.outer(_WALKS, early)
    K += np.multiply.outer(_BENDS, early**2 * (3 * late - early) / 2)
    G = _growth(np.arange(len(_RATES)), u)
    ranges = np.ptp(G, axis=1)
    L = np.linalg.cholesky(K)
    W = np.linalg.solve(L, np.vstack([np.ones(len(u)), u + 1, (means - means[-1]) / size, G / ranges[:, None]]).T)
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
    probability = float(posterior[:, 2:].sum() / posterior.sum())
    if probability < tuned.WEAR_DOUBT:
        return None

    rng, chances = np.random.default_rng(seed), np.cumsum(posterior[:, 2:])
    picks = np.searchsorted(chances, (np.arange(tuned.WEAR_DRAWS) + 0.5) / tuned.WEAR_DRAWS * chances[-1])
    i, j = picks // (len(_RATES) - 1), picks % (len(_RATES) - 1) + 1
    z, deviation = rng.standard_normal((2, len(picks))), np.sqrt(noise[i, j])
    rises = gm[i, j] / gg[i, j] + deviation * z[0] / np.sqrt(gg[i, j])
    # Krige the level now from what the growth leaves of the means.
    links = _WALKS[:, None] * (W[..., 1:2].mT @ W)[:, 0]
    unexplained = 1 - links[:, 0]
    kriged = links + unexplained[:, None] * offsets
    doubt = _WALKS * (1 - links[:, 1]) + unexplained**2 / precision[:, 0]
    levels = kriged[i, 2] - rises * kriged[i, 3 + j] + deviation * z[1] * np.sqrt(np.maximum(doubt[i], 0))
    latest = cells < max(len(used) // 4, 2)
    fitted = np.interp(
        (t[latest] - t[-1]) / span, np.append(u, 0.0), np.append(means, means[-1] + size * levels.mean())
    )
    return Wear(
        probability,
        t[-1],
        span,
        block,
        means[-1] + size * levels,
        size * rises / ranges[j],
        j,
        (size * deviation) ** 2 * _WALKS[i],
        float(np.sqrt(np.sum((y[latest] - fitted) ** 2) / max(latest.sum() - len(used) // 6, 1))),
    )
