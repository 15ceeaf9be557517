"""Forecast many series at once, from a frame with a row for each series and time."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from livegp.core.checks import is_missing
from livegp.core.dates import as_times
from livegp.core.spelling import nearest
from livegp.online.base import StreamingModel
from livegp.online.kalman.model import StreamGP


def _column(frame: Any, name: str) -> Any:
    names = list(getattr(frame, "columns", frame))
    if name not in names:
        raise ValueError(f"The frame has no column {name!r}. {nearest(name, list(map(str, names)))}")
    return frame[name]


def _times(frame: Any, name: str) -> Any:
    """Return a column of numbers, dates, pandas periods or ISO text as times."""
    times = as_times(_column(frame, name))
    if len(times) and hasattr(times[0], "start_time"):
        return np.array([period.start_time for period in times], "datetime64[us]")
    if not (len(times) and isinstance(times[0], str)):
        return times
    for text in times.tolist():
        if not re.fullmatch(r"\d{4}-\d\d[-\dT :.]*", str(text)):
            raise ValueError(f"Column {name!r} holds {text!r}. Parse it into dates first, as pandas.to_datetime does.")
    return times.astype("datetime64[us]")


def _series(frame: Any, key: str, time: str | None, names: Sequence[str]) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
    """Yield each key, in order of appearance, with its times and its other columns in the order of those."""
    groups: dict[Any, list[int]] = {}
    for row, value in enumerate(np.asarray(_column(frame, key), object).tolist()):
        if is_missing(value):
            raise ValueError(f"Column {key!r} is empty in row {row}. Name each row's series, or drop the row.")
        groups.setdefault(value, []).append(row)
    times = None if time is None else _times(frame, time)
    columns = {name: np.asarray(_column(frame, name)) for name in names}
    for value, places in groups.items():
        rows = np.array(places) if times is None else np.array(places)[np.argsort(times[places], kind="stable")]
        yield value, None if times is None else times[rows], {name: column[rows] for name, column in columns.items()}


def forecast_many(
    frame: Any,
    steps: int | None = None,
    *,
    key: str,
    target: str,
    time: str | None = None,
    future: Any = None,
    inputs: Sequence[str] = (),
    quantiles: Sequence[float] = (),
    model: StreamingModel | None = None,
) -> Any:
    """Learn each series in a long frame, and return the forecasts as a frame of the same kind.

    Parameters
    ----------
    frame
        A pandas or Polars frame, or a dict of columns. Its rows may be in any order.
    steps, future
        How many steps to forecast; or else a frame with the `key`, `time` and `inputs` of the rows to forecast.
    key, target, time, inputs
        The names of columns. Without a time, the rows of each series are counted.
    quantiles
        Probabilities, each of which adds a column such as ``q0.9`` to those of the mean and the 95% band.
    model
        A streaming model, of which each series gets a copy. By default ``StreamGP()``.

    Examples
    --------
    >>> frame = {"shop": ["a", "b"] * 30, "sold": [3, 50] * 30}
    >>> forecast_many(frame, 2, key="shop", target="sold")["median"].round().tolist()
    [3.0, 3.0, 50.0, 50.0]
    """
    if (steps is None) == (future is None):
        raise ValueError("Give either steps or future, a frame of the rows to forecast.")
    inputs, kind = (
        [inputs] if isinstance(inputs, str) else list(inputs),
        getattr(time and _column(frame, time), "dtype", None),
    )
    zone = getattr(kind, "tz", None) or getattr(kind, "time_zone", None)
    ahead = {} if future is None else {value: rest for value, *rest in _series(future, key, time, inputs)}
    if future is not None and not (time or inputs):
        raise ValueError("future needs a time or inputs. Name their columns, or give steps.")
    parts = []
    for value, times, columns in _series(frame, key, time, [target, *inputs]):
        if future is not None and value not in ahead:
            continue
        own, (later, X) = StreamGP() if model is None else deepcopy(model), ahead.pop(value, (None, {}))
        try:
            own.learn_many({name: columns[name] for name in inputs} or None, columns[target], times)
            own.use_calendar(time_zone=zone if isinstance(zone, str) else getattr(zone, "key", None))
            made = own.forecast(later if later is not None else len(X[inputs[0]]) if X else steps, X or None)
        except ValueError as error:
            raise ValueError(f"Series {value!r}: {error}") from None
        part = {key: np.full(len(made.mean), value), **({time: made.time} if time else {})}
        part |= {"step": np.arange(1, len(made.mean) + 1)}
        found = {"mean": made.mean, "std": made.std, "median": made.median}
        found |= dict(zip(("low", "high"), made.interval(), strict=True))
        found |= {f"q{q:g}": made.quantile(q) for q in quantiles}
        is_read = own.scores().rows or len(own.recent_readings()[1])
        parts.append(part | {name: np.where(is_read, values, np.nan) for name, values in found.items()})
    if ahead or not parts:
        raise ValueError(f"The frame has no rows{f' for {next(iter(ahead))!r}, which future names' if ahead else ''}.")
    result = type(frame)({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    if zone and hasattr(kind, "tz"):
        result[time] = result[time].dt.tz_localize("UTC").dt.tz_convert(zone)
    elif zone:
        result = result.with_columns(result[time].dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    return result
