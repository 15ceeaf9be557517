"""Make the healthy rows fit to learn from: drop fault codes and glitches, standardise, and fill the holes."""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.linalg import Factor
from livegp.numerics.sentinels import is_sentinel

FEWEST_READINGS = 20  # a sensor with fewer healthy readings is not watched
_CODE_GAP = 0.5  # a code lies this many times the other readings' range away from them
_WILD_GAP = 20.0  # and so far lies a rare value that is no reading, whatever its digits
_SMALLEST_CODE, _RARE = 1000.0, 0.05  # a smaller positive value, such as 99.9, is a code only if it is rare
_GLITCH = 4.0  # times the 99th percentile of jumps from the neighbouring rows: ten deviations of normal noise
_RIDGE = 1e-3  # keeps the covariance of duplicated sensors invertible
_FILLING_ROUNDS = 3


def readings(column: Array) -> Array:
    """Return one sensor's healthy values with NaN for fault codes and glitches."""
    column = column.copy()
    seen = np.flatnonzero(~np.isnan(column))
    for test in _codes, _glitches:
        if len(seen) >= FEWEST_READINGS:
            wrong = test(column[seen])
            column[seen[wrong]], seen = np.nan, seen[~wrong]
    return column


def _codes(values: Array) -> Array:
    """Flag loggers' codes that lie far from the other values. Near them, 99.9 or 999 is a reading."""
    distinct = np.unique(values)
    codes = [value for value in {*distinct[:3], *distinct[-3:]} if is_sentinel(value)]
    coded = np.isin(
        values, [code for code in codes if not 0 < code < _SMALLEST_CODE or np.mean(values == code) < _RARE]
    )
    if coded.all():
        return coded
    low, high = np.quantile(values[~coded], [0.01, 0.99])
    gap = np.maximum(low - values, values - high)
    return (coded & (gap > _CODE_GAP * (high - low))) | ((gap > _WILD_GAP * (high - low)) & (high > low))


def _glitches(values: Array) -> Array:
    """Flag values that jump away for a row or two, far more than the sensor otherwise does."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, mode="reflect"), 5)
    jump = np.abs(values - np.median(windows, axis=1))
    usual = np.quantile(jump, 0.99)
    return (jump > _GLITCH * usual) & (usual > 0)


def counters(X: Array) -> Array:
    """Flag the columns that only ever rise, such as row numbers and totalisers. They must leave any healthy range."""
    steps = [np.diff(column[~np.isnan(column)]) for column in X.T]
    return np.array([(step >= 0).all() and np.count_nonzero(step) >= FEWEST_READINGS for step in steps])


def longest_run(column: Array) -> int:
    """Return the most readings in a row that were equal."""
    values = column[~np.isnan(column)]
    return int(np.diff(np.flatnonzero(np.r_[True, np.diff(values) != 0, True])).max())


def resolution(column: Array) -> float:
    """Return the step of a quantised sensor. It is near 0 for others, and 0 for a switch, whose states are exact."""
    distinct = np.unique(column[~np.isnan(column)])
    return float(np.diff(distinct).min()) if len(distinct) > 2 else 0.0


def filled(X: Array) -> Array:
    """Return standardised rows with each hole set to its linear expectation, by expectation maximisation."""
    missing, rows = np.isnan(X), np.arange(len(X))
    X = np.where(missing, 0.0, X)
    missing &= ~missing.all(axis=0)
    for j in np.flatnonzero(missing.any(axis=0)):
        X[:, j] = np.interp(rows, rows[~missing[:, j]], X[~missing[:, j], j])
    doubt = np.zeros((X.shape[1], X.shape[1]))
    for _ in range(_FILLING_ROUNDS if missing.any() else 0):
        precision = Factor.of((X.T @ X + doubt) / len(X) + _RIDGE * np.eye(X.shape[1])).inverse()
        pulls, doubt = X @ precision, np.zeros_like(doubt)
        for i in np.flatnonzero(missing.any(axis=1)):
            holes = np.flatnonzero(missing[i])
            covariance = Factor.of(precision[np.ix_(holes, holes)]).inverse()
            X[i, holes] -= covariance @ pulls[i, holes]
            doubt[np.ix_(holes, holes)] += covariance
    return X
