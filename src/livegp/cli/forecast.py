"""``livegp forecast``."""

import sys
from contextlib import closing
from dataclasses import replace
from typing import Any

import click
import numpy as np

from livegp.cli.options import (
    check_outputs,
    column_options,
    command,
    key_option,
    out_option,
    overlap_option,
    stream_options,
    table_options,
)
from livegp.cli.run import configure
from livegp.connectors.outputs import holds_results
from livegp.runtime.columns import Request
from livegp.runtime.feeding import Feeder
from livegp.runtime.forecasts import DEFAULT_STEPS, forecast_columns
from livegp.runtime.runner import Runner
from livegp.runtime.state import State
from livegp.runtime.tally import Tally
from livegp.storage import is_archive
from livegp.tables import ReadOptions, read_table, write_table


@command(
    example="livegp forecast log.csv --time timestamp --target pressure --steps 24\n"
    "livegp forecast battery.lgp --steps 200 --below 1.4"
)
@click.argument("source", required=False)
@click.option("--steps", type=click.IntRange(1), help=f"How many usual intervals ahead. Default: {DEFAULT_STEPS}.")
@click.option(
    "--above", type=float, metavar="LEVEL", help="Add the probability of having risen above this by each step."
)
@click.option("--below", type=float, metavar="LEVEL", help="Add the probability of having fallen below this.")
@click.option("--future", metavar="FILE", help="A table of the inputs to come, one row per step.")
@click.option("--state", metavar="FILE", help="Start from this state, which is left unchanged.")
@overlap_option
@column_options
@key_option
@out_option
@stream_options
@table_options
def forecast(
    source: str | None,
    steps: int | None,
    above: float | None,
    below: float | None,
    future: str | None,
    state: str | None,
    overlap: str | None,
    out: str | None,
    engine: str | None,
    settings: dict[str, Any],
    reading: ReadOptions,
    request: Request,
) -> None:
    """Forecast the steps after the last row, with 95% bands.

    SOURCE is a table to learn from first, or a saved state or model.
    A table is forecast from time alone, unless --inputs or --future is given.
    """
    check_outputs([source, state, future], [out or "-"])
    if source and not state and is_archive(source):
        source, state = None, source
    if not source and not state:
        raise click.UsageError("Give a table or a saved state to forecast from.")
    if state and out and holds_results(out):
        raise ValueError(
            f"{out} holds the results of a run. Give the forecast another --out, or - for standard output."
        )
    progress = State.read(state) if state else State()
    configure(progress, engine, settings, state)
    if source:
        if not (request.inputs or future or state):
            request = replace(request, no_inputs=True)
        with closing(Tally(sys.stderr.isatty())) as tally, Runner(progress, None, tally, {}) as runner:
            Feeder(runner, request, reading, overlap).feed(source)
        click.echo(tally.summary(progress), err=True)
    if not any(sensor.model.scores().rows for sensor in progress.models.sensors.values()):
        raise ValueError("No reading has been learned, so there is nothing to forecast from.")
    inputs = _future_inputs(future, reading.adding(progress.missing), progress) if future else {}
    levels = {direction: level for direction, level in (("above", above), ("below", below)) if level is not None}
    parts = [
        forecast_columns(progress.columns, key, progress.models.sensors[key], steps, inputs.get(key), levels)
        for key in progress.models.sensors
        if not future or key in inputs
    ]
    write_table(out, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _future_inputs(path: str, reading: ReadOptions, state: State) -> dict[str | None, dict[str, np.ndarray]]:
    """Each key's inputs, by name."""
    table = read_table(path, reading, state.columns.inputs if state.columns else ())
    names = state.columns.inputs if state.columns else [name for name in table.names if table.kind(name) == "number"]
    if not names:
        raise ValueError("The model has no inputs, so --future has nothing to give it. Use --steps.")
    values = {name: table.numbers(name) for name in names}
    if not (state.columns and state.columns.key):
        return {None: values}
    keys = np.array(table.texts(state.columns.key), object)
    for key in set(keys) - set(state.models.sensors):
        raise ValueError(f"{path} has rows for {key!r}, for which there is no model. Remove them.")
    return {key: {name: column[keys == key] for name, column in values.items()} for key in set(keys)}
