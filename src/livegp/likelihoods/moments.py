"""The moments and scores of a Student-t that is clipped to bounds. Compiled, as a stream needs them for every row.

In units of its scale, `S(k)` is the survival function and `G(k) = E[U; U > k]`.
"""

import math

from livegp.core.arrays import Array
from livegp.core.distribution import NORMAL_DOF
from livegp.numerics.jit import compiled, inner

_NORMAL_DOF = 1e6  # beyond it, differences of log-gammas lose more digits than the normal limit does
_FAR, _TINY = 1e100, 1e-150  # stand for no bound and no spread, and their squares are still numbers
_TOLERANCE, _MOST_TERMS = 1e-11, 2000
_BAND = 1.96  # standard deviations to the end of the 95% band, within 2% from 4 degrees of freedom on
_NEGLIGIBLE, _MOST_SHIFT, _SECANTS = 0.01, 2.0, 3  # in standard deviations: a farther shift gains next to nothing


@inner
def _beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction of the incomplete beta function (DLMF 8.17.22), by its convergents."""
    # The last convergent is `value` over 1, and the one before it `before` over `below`.
    before = below = value = 1 / (1 - (a + b) * x / (a + 1))
    for m in range(1, _MOST_TERMS):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        above, under = value + even * before, 1 + even * below
        scale, last = 1 / (under + odd), value
        before, below, value = above * scale, under * scale, (above + odd * value) * scale
        if abs(value - last) < _TOLERANCE * value:
            break
    return value


@inner
def _peak(dof: float) -> float:
    """Return the density at 0."""
    if dof > _NORMAL_DOF:
        return 1 / math.sqrt(2 * math.pi)
    return math.exp(math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2)) / math.sqrt(dof * math.pi)


@inner
def _tail(dof: float, peak: float, k: float) -> tuple[float, float]:
    """Return `S(k)` and `G(k)`."""
    if dof > _NORMAL_DOF:
        return math.erfc(k / math.sqrt(2)) / 2, peak * math.exp(-k * k / 2)
    density, x = peak * math.exp(-(dof + 1) / 2 * math.log1p(k * k / dof)) if k else peak, dof / (dof + k * k)
    if k * k * (dof + 2) > 3 * dof:
        S = abs(k) * density / dof * _beta_fraction(dof / 2, 0.5, x)
    else:
        S = 0.5 - abs(k) * density * _beta_fraction(0.5, dof / 2, k * k / (dof + k * k)) if k else 0.5
    return S if k > 0 else 1 - S, (dof + k * k) / (dof - 1) * density


@inner
def _excess(dof: float, peak: float, k: float) -> tuple[float, float]:
    """Return the mean and the mean square of ``max(U − k, 0)``."""
    if k >= _FAR:
        return 0.0, 0.0
    S, G = _tail(dof, peak, k)
    square = k * G + S if dof > _NORMAL_DOF else ((dof - 1) * k * G + dof * S) / (dof - 2)
    return G - k * S, square - 2 * k * G + k * k * S


@inner
def _clipped(mean: float, std: float, dof: float, peak: float, low: float, high: float) -> tuple[float, float]:
    """Return the mean and the standard deviation. They are summed about the median, so that nothing cancels."""
    median, scale = min(max(mean, low), high), std * math.sqrt(1 - 2 / dof)
    if not scale > 0 or abs(median - mean) > _FAR * scale:
        return median, scale * 0
    middle, shift, square = (median - mean) / scale, 0.0, 0.0
    for sign, bound in (1.0, high), (-1.0, low):
        if bound != median:
            k, cap = sign * middle, min(sign * (bound - mean) / scale, _FAR)
            first, second = _excess(dof, peak, k)
            first_beyond, second_beyond = _excess(dof, peak, cap)
            shift += sign * (first - first_beyond)
            square += second - second_beyond - 2 * (cap - k) * first_beyond
    return median + scale * shift, scale * math.sqrt(max(square - shift * shift, 0.0))


@inner
def _unbiased(mean: float, std: float, dof: float, peak: float, low: float, high: float, found: tuple) -> tuple:
    """Move the Student-t towards its bound until clipping leaves the `mean` as it is, or as near as it can.

    It widens as it moves, so that the far end of its band stays. `found` is its moments clipped and unclipped.
    """
    target, shift = min(max(mean, low), high), 0.0
    bias = step = found[0] - target
    for _ in range(_SECANTS):
        if not abs(bias) > _NEGLIGIBLE * std or abs(shift) >= _MOST_SHIFT * std:
            break
        tried = min(max(shift + step, -_MOST_SHIFT * std), _MOST_SHIFT * std)
        wider = std + abs(tried) / _BAND
        clipped_mean, clipped_std = _clipped(mean - tried, wider, dof, peak, low, high)
        left = clipped_mean - target
        if not abs(left) < abs(bias):
            break
        step, shift, bias = left * ((tried - shift) / (bias - left)), tried, left
        found = clipped_mean, clipped_std, mean - shift, wider
    return found


@inner
def _moments(mean: float, std: float, latent_std: float, dof: float, low: float, high: float, keep: bool) -> tuple:
    if low == -math.inf and high == math.inf:
        return mean, std, latent_std, mean, std
    peak = _peak(dof)
    clipped_mean, clipped_std = _clipped(mean, std, dof, peak, low, high)
    found = clipped_mean, clipped_std, mean, std
    if keep:
        found = _unbiased(mean, std, dof, peak, low, high, found)
    return found[0], found[1], found[1] * (latent_std / std) if std else 0.0, found[2], found[3]


@compiled(borrowing=True)
def clip_row(mean: float, std: float, latent_std: float, dof: float, low: float, high: float, keep: bool) -> tuple:
    """Return the mean and standard deviation after clipping, and the function's unchanged share of the latter.

    The mean and standard deviation before clipping follow, which are moved if it is to `keep` the mean.
    """
    return _moments(mean, std, latent_std, dof, low, high, keep)


@compiled(borrowing=True)
def clip_rows(rows: Array, keep: bool) -> None:
    """Overwrite the first five of `clip_row`'s arguments, ``(6, rows)``, with its results."""
    for i in range(rows.shape[1]):
        rows[0, i], rows[1, i], rows[2, i], rows[3, i], rows[4, i] = _moments(
            rows[0, i], rows[1, i], rows[2, i], rows[3, i], rows[4, i], rows[5, i], keep
        )


@inner
def clipped_scores(y: float, mean: float, std: float, dof: float, low: float, high: float) -> tuple[float, float]:
    """Return the CRPS of `y`, and its log density or mass. For the latter, a reading past a bound lies on it."""
    if math.isnan(y + mean):
        return math.nan, math.nan
    dof = min(dof, NORMAL_DOF)
    scale, inside, peak = max(std * math.sqrt(1 - 2 / dof), _TINY), min(max(y, low), high), _peak(dof)
    u = min(max((inside - mean) / scale, -_FAR), _FAR)
    S, G = _tail(dof, peak, abs(u))
    # E|U − U'| / 2 is what the integral of S² over a whole tail leaves. By parts, it holds a Student-t of 2 dof − 1.
    stretch, other_peak = math.sqrt(2 - 1 / dof), _peak(2 * dof - 1)
    spread = 2 * dof / (dof - 1) * peak * peak / (other_peak * stretch)
    crps, log_density = abs(u) * (1 - 2 * S) + 2 * G - spread, math.log(peak / scale)
    log_density -= (dof + 1) / 2 * math.log1p(u * u / dof)
    for sign, bound in (1.0, high), (-1.0, low):
        k = max(sign * (bound - mean) / scale, -_FAR)
        if k < _FAR:
            S, G = _tail(dof, peak, k)
            crps -= S * (2 * G - k * S) - spread * _tail(2 * dof - 1, other_peak, k * stretch)[0]
            log_density = math.log(max(S, _TINY * _TINY)) if inside == bound else log_density
    return abs(y - inside) + scale * crps, log_density


@compiled(borrowing=True)
def score_rows(rows: Array) -> None:
    """Overwrite the first two of ``(y, mean, std, dof, low, high)``, a row each, with the CRPS and the log density."""
    for i in range(rows.shape[1]):
        rows[0, i], rows[1, i] = clipped_scores(rows[0, i], rows[1, i], rows[2, i], rows[3, i], rows[4, i], rows[5, i])
