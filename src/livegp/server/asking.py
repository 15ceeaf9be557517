"""Forecasts and what-if predictions. Each works on a copy of its model, so that learning goes on meanwhile."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from fastapi import HTTPException

from livegp.runtime.columns import Columns
from livegp.runtime.forecasts import forecast_columns
from livegp.runtime.reading import BatchReader
from livegp.runtime.runner import Runner
from livegp.server.board import Board
from livegp.server.posting import refuse, turn, unavailable
from livegp.tables import Table, TableError
from livegp.tables.names import listing
from livegp.tables.options import quoted
from livegp.tables.writer import plain_rows

MOST_STEPS = 1000  # a second's work, with a crossing probability
MOST_CASES = 200  # of one what-if request. A monitor is copied for each


def _copies(runner: Runner, key: str | None) -> tuple[Columns, Any]:
    with turn(runner):
        sensors = runner.state.models.sensors
        if not (runner.is_open and sensors):
            raise unavailable("The run has had no rows so far.")
        if key not in sensors:
            advice = "There is one model: leave key out." if None in sensors else "Give one that /api/latest lists."
            raise HTTPException(404, f"There is no model for the key {quoted(key or '')}. {advice}")
        return replace(runner.columns, inputs=list(runner.columns.inputs)), deepcopy(sensors[key])


def forecast(runner: Runner, key: str | None, steps: int, levels: dict[str, float]) -> list[dict[str, Any]]:
    """The next steps of one key, with its future inputs unknown."""
    columns, sensor = _copies(runner, key)
    if columns.target is None:
        raise HTTPException(409, "A watch judges rows, and makes no forecast. Use livegp run on one of its sensors.")
    return plain_rows(forecast_columns(columns, key, sensor, steps, None, levels))


def what_if(runner: Runner, board: Board, key: str | None, table: Table) -> list[dict[str, Any]]:
    """The result of each row, were it the next. An input that it leaves out keeps its latest value."""
    columns, sensor = _copies(runner, key)
    time = columns.time if all(map(table.matches, columns.time)) else []
    known = {column for name in (*columns.inputs, *time) for column in table.matches(name)}
    if unknown := [name for column, name in enumerate(table.names) if column not in known]:
        raise TableError(f"{listing(unknown)} cannot be set. The inputs are: {listing(columns.inputs) or 'none'}.")
    reading = replace(columns, target=None, time=time, key=None, tags=None, is_per_key=False, is_stamped=False)
    reading.has_lab, reading.time_zone = False, columns.time_zone if time else None
    batch, rejected = next(iter(BatchReader(table, reading)))
    refuse(rejected)
    if reading.is_zoned != columns.is_zoned:
        raise TableError(f"These times {'lack' if columns.is_zoned else 'have'} a zone, unlike the run's.")
    latest = np.array(entry.inputs if (entry := board.entries.get(key)) else [], float)
    batch.X[:, : len(latest)] = np.where(np.isnan(batch.X[:, : len(latest)]), latest, batch.X[:, : len(latest)])
    return plain_rows(sensor.predict(batch, columns))
