"""``livegp forecast``."""

import os
import sys
from collections.abc import Iterator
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
from livegp.report.fan import MOST_FANS, Fan, write_fans
from livegp.runtime.batch import Item
from livegp.runtime.columns import Request
from livegp.runtime.feeding import Feeder
from livegp.runtime.forecasts import (
    DEFAULT_STEPS,
    Future,
    forecast_columns,
    question,
    read_future,
    read_until,
    time_to_columns,
    time_to_sentence,
)
from livegp.runtime.order import sorted_if_jumbled
from livegp.runtime.runner import Runner
from livegp.runtime.state import State
from livegp.runtime.tally import Tally
from livegp.storage import is_archive
from livegp.tables import ReadOptions, Table, open_table, read_table, write_table
from livegp.tables.names import split_list

holidays_option = click.option(
    "--holidays", metavar="COUNTRY|FILE", help="Such as US or DE-BY; or a table of dates, with their names if any."
)


def read_holidays(text: str, date_order: str | None) -> Any:
    """The `holidays` argument of a model: a country's code, or the dates in a table."""
    if not os.path.isfile(text):
        return text
    table = read_table(text, ReadOptions(date_order=date_order))
    dates, names = ([name for name in table.names if table.kind(name) == kind] for kind in ("time", "text"))
    if not dates:
        raise ValueError(f"{text} has no column of dates. Give it a header, and one holiday on each line.")
    return dict(zip(table.times(dates[:1]), table.cells(names[0]) if names else [""] * len(table), strict=True))


class _HistoryFeeder(Feeder):
    """Reads a table as a history, in which the order of the rows says nothing."""

    def _items(self, table: Table) -> Iterator[Item]:
        items = super()._items(table)
        return items if table.is_live else sorted_if_jumbled(items)


@command(
    example="livegp forecast log.csv --time timestamp --target pressure --steps 24\n"
    "livegp forecast sales.csv --time day --key shop --target sold --until 2027-01-31 --holidays US\n"
    "livegp forecast battery.lgp --time-to 1.4"
)
@click.argument("source", required=False)
@click.option("--steps", type=click.IntRange(1), help=f"How many steps ahead. Default: {DEFAULT_STEPS}.")
@click.option("--until", metavar="TIME", help="Forecast every step up to this date or number.")
@click.option(
    "--above", type=float, metavar="LEVEL", help="Add the probability of having risen above this by each step."
)
@click.option("--below", type=float, metavar="LEVEL", help="Add the probability of having fallen below this.")
@click.option(
    "--quantile",
    metavar="Q",
    multiple=True,
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add this quantile, such as 0.5 for the median.",
)
@click.option("--time-to", type=float, metavar="LEVEL", help="Write only when this will be passed, with a 95% band.")
@click.option("--future", metavar="FILE", help="A table of the times or inputs to come, one row per step.")
@holidays_option
@click.option("--report", metavar="FILE.html", help="Also draw the forecast on a page.")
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
    until: str | None,
    above: float | None,
    below: float | None,
    quantile: tuple[float, ...],
    time_to: float | None,
    future: str | None,
    holidays: str | None,
    report: str | None,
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
    A table is forecast from time alone, unless it is given --inputs, or a --future with inputs.
    """
    check_outputs([source, state, future, holidays], [out or "-", report])
    if until and (steps or future):
        raise click.UsageError("--until says how far to forecast, and so do --steps and --future. Give one.")
    if time_to is not None and (above is not None or below is not None):
        raise click.UsageError("--time-to takes the place of --above and --below. Give one.")
    if report and (report == "-" or os.path.isdir(report)):
        raise ValueError("--report needs the name of a file.")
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
        if not (request.inputs or state or (future and _has_inputs(future, reading, request))):
            request = replace(request, no_inputs=True)
        with closing(Tally(sys.stderr.isatty())) as tally, Runner(progress, None, tally, {}) as runner:
            (Feeder if state else _HistoryFeeder)(runner, request, reading, overlap).feed(source)
        click.echo(tally.summary(progress), err=True)
    columns, sensors = progress.columns, progress.models.sensors
    unread = [
        key for key, each in sensors.items() if not (each.model.scores().rows or len(each.model.recent_readings()[1]))
    ]
    if len(unread) == len(sensors):
        raise ValueError("No reading has been learned, so there is nothing to forecast from.")
    for key in unread:
        click.echo(f"{key!r} has no reading, so it gets no forecast.", err=True)
    if columns and columns.inputs and not future:
        click.echo("The inputs to come count as missing. To use them, put their rows in a --future file.", err=True)
    days = holidays and read_holidays(holidays, reading.date_order or (columns.date_order if columns else None))
    texts = progress.models.text_inputs() or ()
    futures = read_future(future, reading.adding(progress.missing), columns, texts) if future else {None: Future()}
    for key in futures.keys() - {None, *sensors}:
        raise ValueError(f"{future} has rows for {key!r}, for which there is no model. Remove them.")
    levels = {direction: level for direction, level in (("above", above), ("below", below)) if level is not None}
    last, parts = until and read_until(until, columns), []
    fans: list[Fan] = []
    for key in (key for key in sensors if (key in futures or None in futures) and key not in unread):
        model = (sensor := sensors[key]).model
        model.use_calendar(days, columns and columns.time_zone)
        count = len(model.forecast(until=last).time) if until else steps
        ahead, X = question(columns, sensor, count, futures[key if key in futures else None])
        if time_to is None:
            parts.append(forecast_columns(columns, key, sensor, ahead, X, levels, quantile))
            watched = {level: model.time_to(level, ahead, X, way) for way, level in levels.items()} if report else {}
        else:
            watched = {time_to: (passage := model.time_to(time_to, ahead if count or future else None, X))}
            parts.append(time_to_columns(columns, key, time_to, passage))
            if not (count or future):  # draw up to the band's end, or else as far as it looked
                ahead = int(np.fmin(parts[-1]["latest_steps"][0], passage.steps[-1]))
        if report and len(fans) < MOST_FANS:
            notes = {
                level: time_to_sentence(time_to_columns(None, None, level, found)) for level, found in watched.items()
            }
            times, readings = model.recent_readings()
            fans.append(Fan(key, times, readings, model.forecast(ahead, X), notes))
    if not parts:
        raise ValueError(f"No series in {future} has a reading to forecast from.")
    write_table(out, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    if report:
        write_fans(report, (columns and columns.target) or "Forecast", fans, len(parts))


def _has_inputs(path: str, reading: ReadOptions, request: Request) -> bool:
    """Whether a table of the future has other columns than the time, the key and the target."""
    if path == "-":  # it can be read only once
        return True
    with open_table(path, reading) as table:
        names = [*split_list(request.time or "", table.names), *filter(None, (request.key, request.target))]
        return bool(set(range(len(table.names))) - {column for name in names for column in table.matches(name)})
