"""Learn what is normal from the healthy rows."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.progress import tick
from livegp.core.scaling import center_and_spread
from livegp.core.threads import one_thread
from livegp.online.monitor import cleaning, history
from livegp.online.monitor.charts import LIMITS
from livegp.online.monitor.limits import calibrate
from livegp.online.monitor.regression import LEAST_NOISE, MOST_CURVED, MOST_LINEAR, Regression, regress
from livegp.online.monitor.relations import MOST_POINTS, pack
from livegp.online.monitor.remoteness import set_reach
from livegp.online.monitor.selection import forward_selection, significant

_GRID = 2.0**-24  # standardised readings are rounded to this, so that a change of units leaves the same numbers
_SELECTION_ROWS = 1500
_ROWS_PER_INPUT = 12  # fewer, and the slopes are mostly noise
_PAST_HANDICAP = 0.8  # of two features that tell nearly the same, the present one wins
_ENOUGH_ROWS = 300  # with so many complete rows, a regression ignores those whose inputs were filled in
_POINT_BUDGET, _FEWEST_POINTS = 300_000, 48  # sensors times points squared is the cost of a row
_LANDMARKS = 256
_CHANGES = 50  # a relation must also hold between changes over this fraction of the rows, which trends cannot fake
_ROWS_PER_SPAN = 60  # in fewer healthy rows, a long mean is little more than a clock


class Normal(NamedTuple):
    """All that the healthy rows taught. It never changes.

    Attributes
    ----------
    relations, pool
        The packed regressions, in standardised units.
    limits
        Each sensor's `LIMITS`.
    landmarks
        Some healthy rows, as ``(sensors, rows)``. They show what is familiar, and start the search for missing values.
    """

    relations: Array
    pool: Array
    limits: Array
    landmarks: Array


def learn_normal(rows: Array, starts: Array, settled: Array) -> tuple[Normal, Array]:
    """Return what is normal, and the features after the last row, from what `Reference.table` gives."""
    watched = ((~np.isnan(rows)).sum(axis=0) >= cleaning.FEWEST_READINGS) & ~cleaning.counters(rows)
    rows = np.where(watched, rows, np.nan)
    center, spread = center_and_spread(rows)
    standard = np.round((rows - center) / spread / _GRID) * _GRID
    seen, p = ~np.isnan(rows), rows.shape[1]
    points = int(np.clip(np.sqrt(_POINT_BUDGET / p), _FEWEST_POINTS, MOST_POINTS))
    limits, regressions, sources, scales, floors = np.zeros(p, LIMITS), [], [], np.ones(p), np.ones(p)
    limits["limit"], limits["innovation"] = np.inf, 1.0
    with one_thread():
        X = cleaning.filled(standard)
        landmarks = X[np.unique(np.linspace(0, len(X) - 1, _LANDMARKS).astype(int))]
        offers, features = _offers(X, starts, np.flatnonzero(settled))
        for j, (linear, curved) in enumerate(offers):
            floors[j] = max(LEAST_NOISE, cleaning.resolution(standard[:, j]) ** 2 / 12)
            usable = seen[:, j] & settled if (seen[:, j] & settled).sum() >= cleaning.FEWEST_READINGS else seen[:, j]
            found, source = _relate(X, starts, seen, j, usable, linear, curved, points, floors[j])
            if seen[:, j].any():
                scales[j] = calibrate(limits[j], found, standard[seen[:, j], j], floors[j])
            set_reach(limits[j], landmarks[:, source[source < p]])
            regressions.append(found)
            sources.append(source)
            tick()
    limits["center"], limits["spread"], limits["watched"] = center, spread, seen.any(axis=0)
    return Normal(*pack(regressions, sources, scales, floors), limits, landmarks.T.copy()), np.array(
        [features, np.zeros_like(features), features]
    )


def _offers(X: Array, starts: Array, rows: Array) -> tuple[list[tuple[Array, Array]], Array]:
    """Return the features worth trying in each sensor's linear and curved part, and the features after the last row."""
    p, rows = X.shape[1], rows[np.unique(np.linspace(0, len(rows) - 1, _SELECTION_ROWS).astype(int))]
    table, features = history.replay(X, starts, rows)
    now, most = table[:, :p], len(rows) // _ROWS_PER_INPUT
    source = np.arange(table.shape[1])
    past = np.repeat([0.0, *[1.0] * history.LAGS, *(span * _ROWS_PER_SPAN <= len(X) for span in history.SPANS)], p)
    linear = forward_selection(table, source % p, now, min(most, MOST_LINEAR), (source < p) + _PAST_HANDICAP * past)
    # Squares and cubes reveal the inputs that matter only through a curve.
    source, table = np.r_[source, source[:p], source[:p]], np.column_stack([table, now**2, now**3])
    handicap = (source < p) + _PAST_HANDICAP**4 * past[source]
    picked = forward_selection(table, source % p, now, min(most, MOST_LINEAR), handicap)
    varying, curved = np.flatnonzero(np.ptp(now, axis=0) > 0), []
    for j, picks in enumerate(picked):
        # A product of two inputs shows in neither alone, so spare places go to the other sensors of a small plant.
        spare = varying[varying != j] if len(varying) <= 2 * MOST_CURVED else varying[:0]
        order = dict.fromkeys([*source[picks[: MOST_CURVED // 2]], *(s for s in source[picks] if s < p), *spare])
        curved.append(np.array(list(order)[: min(most // 2, MOST_CURVED)], int))
    return list(zip(linear, curved, strict=True)), features


def _relate(
    X: Array,
    starts: Array,
    seen: Array,
    sensor: int,
    usable: Array,
    linear: Array,
    curved: Array,
    points: int,
    floor: float,
) -> tuple[Regression, Array]:
    """Return one sensor's regression, learned from the `usable` rows, and the features that it reads."""
    if not usable.any():
        usable, linear, curved = ~usable, linear[:0], curved[:0]
    p, offered, rows = X.shape[1], np.union1d(linear, curved), np.flatnonzero(usable)
    holes = (~seen[np.ix_(rows, offered[offered < p])]).sum(axis=1)
    rows = rows[holes <= np.sort(holes)[:_ENOUGH_ROWS][-1]]
    table, y = history.columns_of(X, starts, offered)[rows], X[rows, sensor]
    most = len(rows) // _ROWS_PER_INPUT
    linear, curved = np.searchsorted(offered, linear[:most]), np.searchsorted(offered, curved[: most // 2])
    lag = max(len(y) // _CHANGES, 1)
    changes = table[lag:] - table[:-lag]
    linear = linear[significant(changes[:, linear], y[lag:] - y[:-lag], p)]
    linear = linear[significant(table[:, linear], y, p)]
    found = regress(table, y, linear, curved, points, floor)
    return found, offered[found.inputs]
