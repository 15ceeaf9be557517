"""One key's forecast, as the columns of a table, and the table of its future times and inputs."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from livegp.runtime.columns import Columns
from livegp.runtime.reading import read_whole
from livegp.runtime.sensor import Sensor
from livegp.runtime.zones import LocalClock
from livegp.tables import ReadOptions, open_table
from livegp.tables.options import quoted
from livegp.tables.writer import iso_texts

DEFAULT_STEPS = 10

ByName = dict[str, np.ndarray]


class Future(NamedTuple):
    """The rows to forecast for one key: their times, if they are given, and their inputs."""

    times: np.ndarray | None = None
    inputs: ByName | None = None


def read_future(
    path: str, options: ReadOptions, columns: Columns | None, texts: Sequence[str] = ()
) -> dict[str | None, Future]:
    """Each key's future. A table without the key column serves every key, and stands under None.

    `texts` are the text inputs of a model that has no `columns`.
    """
    with open_table(path, options, [*columns.inputs, *columns.time] if columns else ()) as table:
        if columns is None:
            names = [name for i, name in enumerate(table.names) if table.kind(i) == "number" or name in texts]
            own = Columns(None, names, [], None)
        else:
            time = columns.time if all(map(table.matches, columns.time)) else []
            inputs = columns.inputs if not time or any(map(table.matches, columns.inputs)) else []
            key = columns.key if columns.key and table.matches(columns.key) else None
            own = Columns(None, inputs, time, key, columns.is_dated, columns.date_order, columns.time_zone)
        own.texts = dict.fromkeys(columns.texts if columns else texts, ())
        if not (own.inputs or own.time):
            raise ValueError(
                f"The model has no inputs, and {path} has no column of its times. Add one, or use --steps."
            )
        for name in own.inputs:
            table.locate(name)
        batch = read_whole(table, own)
    parts = {key: batch.numbers(rows) for key, rows in batch.groups().items()}
    return {key: Future(part.t, own.named(own.inputs, part.X)) for key, part in parts.items()}


def read_until(text: str, columns: Columns | None) -> float | datetime:
    """The time that the user typed. A day, a month or a year counts to its end."""
    try:
        if not (columns.is_dated if columns else "-" in text[1:]):
            return float(text)
        is_period = re.fullmatch(r"\d{4}(-\d\d){0,2}", text)
        moment = datetime.fromisoformat(str(np.datetime64(text) + 1 - np.timedelta64(1, "ms")) if is_period else text)
    except ValueError:
        raise ValueError(
            f"--until needs a time of the rows' kind, such as 2026-03-01T12:00 or 500, not {quoted(text)}."
        ) from None
    zone = columns and columns.time_zone
    return moment.replace(tzinfo=LocalClock(zone).zone) if zone and not moment.tzinfo else moment


def question(columns: Columns | None, sensor: Sensor, steps: int | None, future: Future) -> tuple[Any, ByName | None]:
    """The `steps` and `X` to ask one model about."""
    times, inputs = future
    available = len(times) if times is not None else len(next(iter(inputs.values()))) if inputs else None
    if steps and available and steps > available:
        raise ValueError(f"--future gives inputs for {available} steps, and --steps asks for {steps}.")
    steps = steps or available or DEFAULT_STEPS
    if inputs:
        inputs = {name: inputs[name][:steps] for name in (sensor.input_names(columns) if columns else inputs)}
    return steps if times is None else times[:steps], inputs or None


def _shown(columns: Columns | None, times: np.ndarray) -> np.ndarray:
    """Times as they are written. One that never comes is empty."""
    if times.dtype.kind != "M":
        return np.where(np.isinf(times), np.nan, times)
    if not (np.isnat(times).any() or (columns and columns.is_zoned)):
        return times
    return np.where(np.isnat(times), "", np.char.add(iso_texts(times), "Z" * bool(columns and columns.is_zoned)))


def forecast_columns(
    columns: Columns | None,
    key: str | None,
    sensor: Sensor,
    steps: Any,
    inputs: ByName | None,
    levels: dict[str, float],
    quantiles: Sequence[float] = (),
) -> ByName:
    """`levels` are thresholds by direction, each of which adds the probability of having been passed."""
    model, steps = sensor.model, DEFAULT_STEPS if steps is None else steps
    prediction = model.forecast(steps, inputs)
    result: ByName = {"step": np.arange(1, len(prediction.time) + 1)}
    if not columns or columns.has_time:
        result["time"] = _shown(columns, prediction.time)
    if key is not None:
        result["key"] = np.full(len(prediction.time), key, object)
    low, high = prediction.interval()
    result |= {"mean": prediction.mean, "std": prediction.std, "low": low, "high": high}
    for direction, level in levels.items():
        result[f"p_{direction}"] = model.crossing_probability(level, steps, inputs, direction)
    return result | {f"q{q:g}": prediction.quantile(q) for q in quantiles}


def time_to_columns(columns: Columns | None, key: str | None, level: float, passage: Any) -> ByName:
    """One row on when `level` will be passed: the median and the 95% band, in steps and as times."""
    chances = {"median": 0.5, "earliest": 0.025, "latest": 0.975}
    steps = np.append(passage.steps, np.nan)[np.searchsorted(passage.probabilities, list(chances.values()))]
    result: ByName = {} if key is None else {"key": np.array([key], object)}
    result |= {"level": np.array([level]), "direction": np.array([passage.direction], object)}
    result |= {f"{name}_steps": steps[[i]] for i, name in enumerate(chances)}
    if not columns or columns.has_time:
        times = passage.start + passage.quantile(list(chances.values()))
        texts = _shown(columns, np.append(times, np.array("NaT", times.dtype)) if times.dtype.kind == "M" else times)
        result |= {f"{name}_time": texts[[i]] for i, name in enumerate(chances)}
    return result | {"horizon_steps": passage.steps[-1:], "probability": passage.probabilities[-1:]}


def time_to_sentence(row: ByName) -> str:
    """A row of `time_to_columns` in words."""
    level, horizon = f"{row['direction'][0]} {row['level'][0]:g}", row["horizon_steps"][0]
    median, earliest, latest = (
        f"over {horizon:,}" if np.isnan(steps := row[f"{name}_steps"][0]) else f"{steps:,.0f}"
        for name in ("median", "earliest", "latest")
    )
    return (
        f"A reading {level} comes within {horizon:,} steps with a probability of {row['probability'][0]:.0%}. "
        f"Steps until then: {median} (95% band {earliest} to {latest})."
    )
