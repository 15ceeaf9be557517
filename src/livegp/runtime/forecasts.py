"""One key's forecast, as the columns of a table."""

import numpy as np

from livegp.runtime.columns import Columns
from livegp.runtime.sensor import Sensor
from livegp.tables.writer import iso_texts

DEFAULT_STEPS = 10


def forecast_columns(
    columns: Columns | None,
    key: str | None,
    sensor: Sensor,
    steps: int | None,
    inputs: dict[str, np.ndarray] | None,
    levels: dict[str, float],
) -> dict[str, np.ndarray]:
    """`levels` are thresholds by direction, each of which adds the probability of having been passed."""
    model = sensor.model
    if inputs:
        available = len(next(iter(inputs.values())))
        if steps and steps > available:
            raise ValueError(f"--future gives inputs for {available} steps, and --steps asks for {steps}.")
        steps = steps or available
        inputs = {name: inputs[name][:steps] for name in (sensor.input_names(columns) if columns else inputs)}
    steps = steps or DEFAULT_STEPS
    prediction = model.forecast(steps, inputs or None)
    result: dict[str, np.ndarray] = {"step": np.arange(1, steps + 1)}
    if not columns or columns.has_time:
        result["time"] = prediction.time
    if columns and columns.is_zoned:
        result["time"] = np.char.add(iso_texts(result["time"]), "Z")
    if key is not None:
        result["key"] = np.full(steps, key, object)
    low, high = prediction.interval()
    result |= {"mean": prediction.mean, "std": prediction.std, "low": low, "high": high}
    for direction, level in levels.items():
        result[f"p_{direction}"] = model.crossing_probability(level, steps, inputs or None, direction)
    return result
