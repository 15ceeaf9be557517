"""Backtest forecasts of a horizon from origins in the later half of a series, beside the seasonal naive forecast."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import DAY, YEAR, seconds
from livegp.core.prediction import Prediction
from livegp.evaluation.streaming import FEWEST_ROWS, Stream
from livegp.online.clock import usual_interval
from livegp.online.forecasting.calendars import read_calendar

DECILES = np.arange(1, 10) / 10
_SCORES = "quantile_loss", "mae", "rmse", "coverage_80", "coverage_95"
_BAND_GROWTH = 4  # of the leads that share a line: 1, 2 to 4, 5 to 16 and so on


def quantile_loss(y: Array, deciles: Array) -> Array:
    """Return twice the pinball loss, averaged over the `DECILES` on the last axis. It approximates the CRPS."""
    miss = y[..., None] - deciles
    return 2 * np.maximum(DECILES * miss, (DECILES - 1) * miss).mean(axis=-1)


def _short_way(changes: Array, turn: float) -> Array:
    """Return changes of an angle the short way round a `turn`, and others as they are."""
    return changes - turn * np.rint(changes / turn) if turn else changes


def seasonal_naive(y: Array, period: int, horizon: int, turn: float = 0.0) -> Prediction:
    """Repeat the last `period` values, with a normal band that widens as a random walk's from cycle to cycle."""
    known = np.flatnonzero(~np.isnan(y))
    filled, cycles, changes = (
        np.interp(np.arange(len(y)), known, y[known]),
        np.arange(horizon) // period,
        _short_way(y[period:] - y[:-period], turn),
    )
    changes = changes[~np.isnan(changes)]
    std = np.sqrt(np.sum(changes**2) / max(len(changes), 1) * (cycles + 1))
    return Prediction(filled[len(y) - period + np.arange(horizon) % period], std, std)


def _scored(prediction: Prediction, y: Array, turn: float) -> Array:
    """Return the terms of the `_SCORES` at each lead; NaN where there is no reading."""
    deciles, (low, high) = prediction.quantile(DECILES[:, None]).T, prediction.interval(0.95)
    y = prediction.mean + _short_way(y - prediction.mean, turn) if turn else y
    covered = (deciles[:, 0] <= y) & (y <= deciles[:, -1]), (low <= y) & (y <= high)
    terms = quantile_loss(y, deciles), np.abs(y - deciles[:, len(DECILES) // 2]), (y - prediction.mean) ** 2, *covered
    return np.where(np.isnan(y), np.nan, terms)


def _periods(t: Array, dated: bool, found: Sequence[float], most: int) -> list[int]:
    """Return the seasons in rows that the naive forecast may use: none, the calendar's, and those `found`."""
    t = np.unique(t)
    calendar = read_calendar(t, usual_interval(np.diff(t).tolist() or [1.0]), dated)
    lengths = (round(calendar.steps(length)) for length in (*found, *(DAY, 7 * DAY, YEAR) * dated))
    return sorted({1, *(rows for rows in lengths if 1 < rows <= most)})


def backtest(
    stream: Stream, models: Mapping[str, Callable[[int], Any]], horizon: int, origins: int, turn: float = 0.0
) -> dict[str, list[Any]]:
    """Return a table of scores by leads and model, with each loss over the seasonal naive forecast's.

    The models are given the true future inputs. The naive forecast has the season that suits it best, in hindsight.
    Angles are scored the short way round their `turn`.
    """
    y, first = stream.y, len(stream.y) // 2
    t = np.arange(len(y), dtype=float) if stream.t is None else stream.t
    if (
        first + horizon > len(y)
        or np.count_nonzero(~np.isnan(y[:first])) < FEWEST_ROWS // 2
        or np.isnan(y[first:]).all()
    ):
        raise ValueError(
            f"A backtest of {horizon} steps needs {max(2 * horizon, FEWEST_ROWS)} rows, with readings in both halves, "
            f"and there are {len(y)}. Give more rows, or a shorter horizon."
        )
    starts, terms, seasons = np.unique(np.linspace(first, len(y) - horizon, origins).astype(int)), {}, []
    for name, make in models.items():
        model, terms[name] = make(0), np.empty((len(starts), len(_SCORES), horizon))
        for i, (learned, origin) in enumerate(pairwise([0, *starts])):
            past, ahead = slice(learned, origin), slice(origin, origin + horizon)
            model.learn_many(stream.inputs(past), y[past], t[past])
            X = stream.inputs(ahead)
            is_rising = (t[ahead] > t[:origin].max()).all() and (t[ahead][1:] > t[ahead][:-1]).all()
            terms[name][i] = _scored(
                model.forecast(t[ahead], X) if is_rising else model.predict_many(X, t[ahead]), y[ahead], turn
            )
        seasons += [value for label, value in model.hyperparameters.items() if label.endswith(".period")]
    dated = t.dtype.kind == "M"
    naive = {
        period: np.array(
            [_scored(seasonal_naive(y[:o], period, horizon, turn), y[o : o + horizon], turn) for o in starts]
        )
        for period in _periods(seconds(t) if dated else t, dated, seasons, first - 1)
    }
    period = min(naive, key=lambda period: np.nansum(naive[period][:, 0]))
    terms[f"seasonal naive ({period} rows)" if period > 1 else "last value"] = naive[period]

    edges = [0, *(_BAND_GROWTH**k for k in range(horizon.bit_length()) if _BAND_GROWTH**k < horizon), horizon]
    lines = []
    for start, stop in dict.fromkeys([(0, horizon), *pairwise(edges)]):
        count = np.count_nonzero(~np.isnan(naive[period][:, 0, start:stop]))
        means = {name: np.nansum(found[..., start:stop], axis=(0, 2)) / max(count, 1) for name, found in terms.items()}
        baseline = list(means.values())[-1][0] or np.nan
        for name, (loss, mae, square, *coverages) in means.items() if count else ():
            figures = zip((*_SCORES, "over_naive"), (loss, mae, square**0.5, *coverages, loss / baseline), strict=True)
            line = {"first_step": start + 1, "last_step": stop, "model": name, "forecasts": count}
            lines.append(line | {label: float(f"{value:.4g}") for label, value in figures})
    if not lines:
        raise ValueError("No reading follows any origin, so there is nothing to score. Give more origins.")
    return {name: [line[name] for line in lines] for name in lines[0]}
