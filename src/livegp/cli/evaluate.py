"""``livegp evaluate``."""

from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

from livegp.cli.config import option_names, parse_yaml
from livegp.cli.forecast import holidays_option, read_holidays
from livegp.cli.options import (
    check_outputs,
    column_options,
    command,
    key_option,
    out_option,
    stream_options,
    table_options,
)
from livegp.likelihoods.options import TURNS
from livegp.runtime.columns import Request
from livegp.runtime.settings import engine_class, model_arguments
from livegp.tables import ReadOptions, write_table


def _sweep(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, list[str]] | None:
    if text is None:
        return None
    name, _, values = text.partition("=")
    parts = [part.strip() for part in values.split(";" if ";" in values or "(" in values else ",")]
    if not all(parts):
        raise click.BadParameter(f"write NAME=VALUE,VALUE,..., not {text!r}.")
    return name.strip().replace("-", "_"), parts


@command(
    example="livegp evaluate log.csv --target pressure\n"
    "livegp evaluate log.csv --target pressure --engine enkf --sweep inducing=20,40,80\n"
    "livegp evaluate load.csv --time timestamp --target load --horizon 48"
)
@click.argument("file")
@click.option("--horizon", type=click.IntRange(1, 100_000), help="Backtest forecasts of so many rows instead.")
@click.option("--origins", type=click.IntRange(1, 1000), default=20, show_default=True, help="Forecasts to backtest.")
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs in the file's order.")
@click.option("--shuffles", type=click.IntRange(0, 100), default=2, show_default=True, help="Runs in random orders.")
@click.option(
    "--sweep",
    metavar="NAME=A,B,...",
    callback=_sweep,
    help="Try these values of one argument of the model. Separate kernels and lists by semicolons.",
)
@click.option(
    "--exact-rows",
    type=click.IntRange(20, 5000),
    default=1000,
    show_default=True,
    help="The exact GP takes the first so many complete rows.",
)
@click.option("--rows", type=click.IntRange(1), help="Use only the first so many rows of the file.")
@holidays_option
@column_options
@key_option
@out_option
@stream_options
@table_options
def evaluate(
    file: str,
    horizon: int | None,
    origins: int,
    seeds: int,
    shuffles: int,
    sweep: tuple[str, list[str]] | None,
    exact_rows: int,
    rows: int | None,
    holidays: str | None,
    out: str | None,
    engine: str | None,
    settings: dict[str, Any],
    reading: ReadOptions,
    request: Request,
) -> None:
    """Score a streaming model against an exact GP and the last value.

    Every row is predicted before it is learned. The exact GP's hyperparameters are fitted in hindsight.
    The result has a line per row order and model, with the mean and standard deviation over the runs.

    With --horizon, forecasts from the later half of the file are scored against the seasonal naive forecast. They go
    by time alone, unless --inputs is given. With --key, each series has its own lines.
    """
    from livegp.evaluation.backtest import backtest
    from livegp.evaluation.streaming import Stream, compare
    from livegp.runtime.order import sorted_if_jumbled
    from livegp.runtime.reading import read_stream

    check_outputs([file], [out or "-"])
    if not horizon and (request.key or holidays):
        raise click.UsageError("--key and --holidays are for backtests. Add --horizon.")
    if horizon:
        request = replace(request, no_inputs=not request.inputs)
        settings |= {"time_zone": request.time_zone} if request.time_zone and engine != "enkf" else {}
    model, own_options = engine_class(engine or "auto"), option_names(click.get_current_context().command)
    choices = {model.__name__: settings}
    if sweep:
        name, texts = sweep
        values = {text: text if name.endswith("kernel") else parse_yaml(text) for text in texts}
        choices = {f"{model.__name__} {name}={text}": settings | {name: value} for text, value in values.items()}
    models = {
        label: partial(_seeded, model, model_arguments(model, given, own_options)) for label, given in choices.items()
    }
    takes_text = [make(0).text_inputs() is None for make in models.values()]  # a bad value is refused before any work
    chosen, batch = read_stream(file, reading, replace(request, texts=None if all(takes_text) else ()))
    if holidays:
        days = read_holidays(holidays, reading.date_order or chosen.date_order)
        models = {label: partial(_with_holidays, make, days) for label, make in models.items()}
    if horizon:
        batch = next(sorted_if_jumbled(iter([(batch, [])])))[0]
    batch = batch.taken(np.arange(len(batch))[:rows])
    click.echo(f"Scoring {len(batch):,} rows. Inputs: {', '.join(chosen.inputs) or 'time alone'}.", err=True)
    table: dict[str, list[Any]] = {}
    failures, turn = [], TURNS.get(str(settings.get("likelihood")), 0.0)
    for key, places in batch.groups().items():
        own = batch.numbers(places)
        stream = Stream(own.X, own.y, own.t, tuple(map(chosen.inputs.index, chosen.texts)))
        try:
            found = (
                backtest(stream, models, horizon, origins, turn)
                if horizon
                else compare(stream, models, seeds, shuffles, exact_rows)
            )
        except ValueError as error:
            failures.append(str(error) if key is None else f"{chosen.key} {key!r}: {error}")
            continue
        for name, column in (({} if key is None else {"key": [key] * len(found["model"])}) | found).items():
            table.setdefault(name, []).extend(column)
    if failures and not table:
        raise ValueError(failures[0])
    for failure in failures:
        click.echo(f"Left out: {failure}", err=True)
    write_table(out, table)


def _with_holidays(make: Any, days: Any, seed: int) -> Any:
    model = make(seed)
    model.use_calendar(days)
    return model


def _seeded(model: Any, arguments: dict[str, Any], seed: int) -> Any:
    return model(**arguments | {"random_state": arguments.get("random_state", 0) + seed})
