"""The health of a streaming model, judged on its latest rows. Limits widen by sampling error when rows are few."""

from collections.abc import Sequence
from math import nan, sqrt

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Sign
from livegp.core.scaling import standardized
from livegp.online.events.record import Event
from livegp.online.trends import FEWEST_CALLS, FEWEST_TIMED, Pace, Paths

FEWEST_ROWS = 50  # below which sampling error is wider than every limit
_SIGMAS = 3  # standard errors by which limits widen, so that chance alone rarely passes one
_SPIKE, _MOST_SPIKES = 6.0, 0.05  # |z| that noise does not reach, and the share of such rows that a sensor explains
_BIAS = 0.15  # mean of z, which adds about 1% to the error
_LOW_SPREAD, _HIGH_SPREAD = 0.8, 1.2  # the customary range of the spread-skill ratio
_COLLAPSED, _INFLATED = 0.5, 2.0  # the same ratio, out by a factor of two
_CORRELATION = 0.2  # of successive errors; using it would cut the error by 2%
_APART = 4  # rows, within which errors may be alike for being close in time
_LEVEL, _COVERAGE_SLACK = 0.95, 0.02  # the interval judged, and the miss that users would not notice
_LOW_GAIN, _HIGH_ERROR = 0.02, 1.5  # a gain that needs 50 rows to adapt, and the RMS of z that calls for more
_LATEST_INPUTS, _NOVEL, _COVERED = 256, 0.5, 0.8  # of these rows, points must explain half the variance of four in five
_FEWEST_SNAPSHOTS = 8  # the first refits move everything
_PINNED, _FROZEN, _UNSETTLED = 0.05, 0.1, np.log(10)  # in logarithms: within 5% of a bound, moving 10%, moving tenfold
_SLOWED = 2  # times the earlier cost of a row, beyond the noise of timing
_UNMATCHED, _WAITING = 0.001, 2  # of the labels, as one outage in a long life explains; and labels just ahead
_EARLY = "Too few rows to tell yet."
_UNFITTED = f"Not judged until the model in its present form has been refitted {_FEWEST_SNAPSHOTS} times."
_UNTIMED = (
    f"Not timed: that takes {FEWEST_CALLS} calls of a similar size in one process, with {FEWEST_TIMED:,} rows in all."
)
_ROW_SIGNS = (
    "residual_mean",
    "residual_sd",
    "autocorrelation",
    "coverage",
    "spread_over_error",
    "gain",
    "inducing_coverage",
)


def _sign(name: str, value: float, healthy: str, *faults: tuple[bool, str]) -> Sign:
    """Return a sign with the advice of the first fault that holds."""
    advice = next((text for found, text in faults if found), None)
    return Sign(name, value, advice is None, advice or healthy)


def sensor_sign(events: Sequence[Event], readings: int) -> Sign:
    """Judge whether readings still come and still change. The value is how long they have not, in the units of time."""
    for event in events:
        if event.end is None and event.kind in ("silent", "stuck"):
            return Sign("sensor", event.size, False, f"{event.sentence} Check the sensor and its feed.")
    if readings < FEWEST_ROWS:
        return Sign("sensor", nan, True, _EARLY)
    return Sign("sensor", 0.0, True, "The sensor is neither silent nor stuck.")


def row_signs(recent: Array) -> list[Sign]:
    """Judge the rows from `livegp.online.scores.recent_rows`."""
    if recent.shape[1] < FEWEST_ROWS:
        return [Sign(name, nan, True, _EARLY) for name in _ROW_SIGNS]
    z, covered, gain, novelty = recent
    ordinary = np.abs(z) < _SPIKE
    if ordinary.mean() > 1 - _MOST_SPIKES:  # a few spikes are the sensor's fault, not the model's
        z, covered, gain = z[ordinary], covered[ordinary], gain[ordinary]
    return [*_residual_signs(z), *_band_signs(z, covered), _gain_sign(z, gain), _inducing_sign(novelty)]


def _residual_signs(z: Array) -> list[Sign]:
    chance = _SIGMAS / sqrt(len(z))
    mean, sd = z.mean(), z.std()
    correlation = np.mean((z[1:] - mean) * (z[:-1] - mean)) / sd**2 if sd > 0 else 0.0
    follow = "Let the model drift faster, or add the input that explains it."
    return [
        _sign(
            "residual_mean",
            mean,
            "The errors show no bias.",
            (abs(mean) > _BIAS + chance, f"Predictions run too {'low' if mean > 0 else 'high'}. {follow}"),
        ),
        _sign(
            "residual_sd",
            sd,
            "The errors are as large as predicted.",
            (sd > _HIGH_SPREAD + chance, "The errors are larger than predicted. Raise a fixed noise, or free it."),
            (sd < _LOW_SPREAD - chance, "The errors are smaller than predicted. Lower a fixed noise, or free it."),
        ),
        _sign(
            "autocorrelation",
            correlation,
            "One error says little about the next.",
            (correlation > _CORRELATION + chance, f"Errors come in runs, so the model lags. {follow}"),
            (
                correlation < -_CORRELATION - chance,
                "Errors alternate in sign, so the model chases noise. Let it drift less.",
            ),
        ),
    ]


def _band_signs(z: Array, covered: Array) -> list[Sign]:
    coverage, slack = covered.mean(), max(_COVERAGE_SLACK, _SIGMAS * sqrt(_LEVEL * (1 - _LEVEL) / len(z)))
    spread, chance = 1 / max(sqrt(np.mean(z * z)), 1e-9), 2 / sqrt(len(z))  # about _SIGMAS / √(2n)
    widen = "Let the noise be learned, and allow drift."
    narrow = "Lower the noise, drift or inflation that you set."
    return [
        _sign(
            "coverage",
            coverage,
            "The 95% interval holds about 95% of the readings.",
            (coverage < _LEVEL - slack, f"The 95% interval misses too many readings. {widen}"),
            (coverage > _LEVEL + slack, f"The 95% interval is wider than it need be. {narrow}"),
        ),
        _sign(
            "spread_over_error",
            spread,
            "The predicted spread matches the error.",
            (spread < _COLLAPSED, f"The spread has collapsed: do not trust the band. {widen}"),
            (spread > _INFLATED, f"The spread is over-inflated, or the sensor is stuck. {narrow}"),
            (spread < _LOW_SPREAD - chance, f"The model is overconfident. {widen}"),
            (spread > _HIGH_SPREAD + chance, f"The model is too cautious. {narrow}"),
        ),
    ]


def _gain_sign(z: Array, gain: Array) -> Sign:
    typical = float(np.median(gain))
    return _sign(
        "gain",
        typical,
        "The model responds to its errors as much as they call for.",
        (
            typical < _LOW_GAIN and np.mean(z * z) > _HIGH_ERROR**2,
            "The model has stopped learning although its errors are high. Allow drift, or start a new model.",
        ),
    )


def _inducing_sign(novelty: Array) -> Sign:
    share = float(np.mean(novelty[-_LATEST_INPUTS:] < _NOVEL))
    return _sign(
        "inducing_coverage",
        share,
        "The inducing points cover the recent inputs.",
        (
            share < _COVERED,
            "Many recent inputs lie far from every inducing point, where little can be remembered. "
            "Use more points, let the model place them, or drop inputs that do not matter.",
        ),
    )


def structure_sign(X: Array, z: Array) -> Sign:
    """Judge the correlation of errors at neighbouring inputs: along each input, and in all together.

    A sound filter's errors are independent wherever they fall, and learned noise hides this fault from the band.
    """
    if len(z) < FEWEST_ROWS:
        return Sign("structure", nan, True, _EARLY)
    z = np.clip(z - np.median(z), -_SIGMAS, _SIGMAS)
    z, X, rows = z - z.mean(), standardized(X), np.arange(len(z))
    distances = np.square(X).sum(axis=1) - 2 * X @ X.T
    distances[np.abs(rows[:, None] - rows) <= _APART] = np.inf
    pairs = [
        (rows, distances.argmin(axis=1)),
        *((order[1:], order[:-1]) for order in X.argsort(axis=0, kind="stable").T),
    ]
    products = [z[a] * z[b] * (np.abs(a - b) > _APART) for a, b in pairs]  # runs in time have their own sign
    correlation = max(map(np.mean, products)) / (z.var() or 1.0)
    return _sign(
        "structure",
        float(correlation),
        "Errors at like inputs are unrelated.",
        (
            correlation > _CORRELATION + _SIGMAS / sqrt(len(z)),
            "Errors at like inputs are alike, so structure is being taken for noise. "
            "Use more inducing points, free the length scales, or try another kernel.",
        ),
    )


def path_sign(paths: Paths, calibrated: bool) -> Sign:
    """Judge the hyperparameters, which may stand still only if the band is `calibrated`.

    The value is the largest factor by which one moved lately.
    """
    if len(paths.values) < _FEWEST_SNAPSHOTS:
        is_fixed = bool(paths.values) and not paths.names
        return Sign("hyperparameters", 1.0 if is_fixed else nan, True, "All are fixed." if is_fixed else _UNFITTED)
    values = np.array(paths.values)
    late = values[-len(values) // 2 :]
    moved, level = np.ptp(late, axis=0), np.median(late, axis=0)

    def fault(found: Array, advice: str) -> tuple[bool, str]:
        return bool(found.any()), advice.format(", ".join(np.array(paths.names)[found]))

    return _sign(
        "hyperparameters",
        np.exp(moved.max(initial=0.0)),
        "The hyperparameters have settled." if paths.names else "All are fixed.",
        fault(
            np.minimum(level - paths.low, paths.high - level) < _PINNED,
            "Pinned to a bound: {}. Widen the bounds, or check the data for a stuck sensor.",
        ),
        fault(
            np.full(len(paths.names), not calibrated and moved.max(initial=0.0) < _FROZEN),
            "Frozen although the band is wrong: {}. Let them take a random walk, or fix them if that is what you mean.",
        ),
        fault(
            moved > _UNSETTLED,
            "Not settled: {}. That is usual early on and after a change. If it lasts, bound or fix them.",
        ),
    )


def pace_sign(pace: Pace) -> Sign:
    """Judge the time per row. The value is the recent time over the earlier one."""
    growth = pace.growth()
    return _sign(
        "time_per_step",
        growth,
        _UNTIMED if np.isnan(growth) else "The time per row is flat.",
        (growth > _SLOWED, "Rows take longer than they did. Check the machine's load, or use fewer inducing points."),
    )


def matching_sign(learned: int, unmatched: int, waiting: int) -> Sign:
    """Judge the share of all labels that found their inputs."""
    advice = "Check that the clocks of the labels and the inputs agree, and that the inputs cover the labels' times."
    return _sign(
        "labels_matched",
        learned / max(learned + unmatched + waiting, 1),
        "Labels find the inputs of their samples.",
        (unmatched > _UNMATCHED * learned, f"{unmatched} labels had no inputs near their time. {advice}"),
        (waiting > _WAITING, f"{waiting} labels are dated after the latest inputs, and wait for them. {advice}"),
    )
