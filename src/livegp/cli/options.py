"""Options and checks that several commands share."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import click
from click.core import ParameterSource

from livegp.cli.config import CONFIG_PATH, MODEL_SETTINGS, parse_yaml, read_config
from livegp.connectors import is_url
from livegp.connectors.address import sqlite_file
from livegp.runtime.columns import Request
from livegp.runtime.settings import ENGINES
from livegp.tables import ReadOptions
from livegp.tables.times import ORDERS
from livegp.tables.writer import output_format

Decorator = Callable[[Any], Any]

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}


def _stacked(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), function)


def command(example: str) -> Decorator:
    """Make a click command that takes ``--config`` and ends its help with `example`, of one line or several."""
    return _stacked(
        click.command(epilog="\b\nExample:\n" + "\n".join(f"  {line}" for line in example.splitlines())),
        click.option(
            "--config",
            metavar="FILE.yaml",
            is_eager=True,
            expose_value=False,
            callback=read_config,
            help="Read any of these options from a file. The command line overrides it.",
        ),
    )


def column_options(function: Callable[..., Any]) -> Any:
    """Add the options that choose columns, and pass them on, with any ``--key``, as ``request``."""

    @click.option("--target", metavar="COL", help="The column to predict: a name, or a position from 1.")
    @click.option("--time", metavar="COL[,COL]", help="The time, or date and time. Default: the row count.")
    @click.option("--time-zone", metavar="NAME", help="The zone of local times, such as Europe/Berlin.")
    @click.option("--inputs", metavar="A,B", help="The input columns. Default: all others of numbers or labels.")
    @click.option("--no-inputs", is_flag=True, help="Predict from time alone.")
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        given = {f.name: arguments.pop(f.name) for f in dataclasses.fields(Request) if f.name in arguments}
        source = click.get_current_context().get_parameter_source
        for typed, rival in ("inputs", "no_inputs"), ("no_inputs", "inputs"):
            if source(typed) is ParameterSource.COMMANDLINE and source(rival) is ParameterSource.DEFAULT_MAP:
                del given[rival]
        return function(request=Request(**given), **arguments)

    return wrapper


key_option = click.option("--key", metavar="COL", help="The column that names the sensor. Each gets its own model.")
tag_options = _stacked(
    click.option("--tag", metavar="COL", help="In a long table, the column that names each value's tag."),
    click.option("--value", metavar="COL", help="The column of the tags' values."),
    click.option("--quality", metavar="COL", help="The column that says whether a value is good."),
    click.option("--good", metavar="A,B", help="The good qualities. Default: Good, OK, 192 and the commonest other."),
    click.option("--every", metavar="LENGTH", help="The step, such as 1min. Default: the tags' usual interval."),
    click.option("--stale", metavar="LENGTH", help="How long a value holds. Default: by each tag's own silences."),
)
overlap_option = click.option(
    "--overlap",
    type=click.Choice(["skip", "learn"]),
    help="Whether rows that the state may have had are old or new. Default: from the rows, or else stop.",
)
out_option = click.option(
    "--out",
    metavar="FILE",
    callback=lambda context, parameter, path: output_format(path) and path,  # refused before any work is done
    help="Write results here (.csv, .jsonl, .json or .parquet), not to standard output.",
)
engine_option = click.option(
    "--engine",
    type=click.Choice(list(ENGINES)),
    help="auto (StreamGP, the default) or enkf (the ensemble Kalman GP).",
)


def _delimiter(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    text = text and _DELIMITER_NAMES.get(text.lower(), text)
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space.")
    return text


def table_options(function: Callable[..., Any]) -> Any:
    """Add the reader's options, and pass them on as ``reading``."""

    @click.option("--missing", metavar="VALUE", multiple=True, help="A cell that means no reading, such as -200.")
    @click.option("--date-order", type=click.Choice(list(ORDERS)), help="For dates that could be read either way.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. Default: from the data.")
    @click.option(
        "--delimiter", metavar="CHAR", callback=_delimiter, help="A character, tab or space. Default: from the data."
    )
    @click.option("--encoding", metavar="NAME", help="Such as cp1252 or gbk. Default: from the data.")
    @click.option("--sheet", metavar="NAME", help="The worksheet of a workbook.")
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        arguments["order_by"] = arguments["request"].time if "request" in arguments else None
        options = {field.name: arguments.pop(field.name) for field in dataclasses.fields(ReadOptions)}
        return function(reading=ReadOptions(**options), **arguments)

    return wrapper


def _settings(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = dict(context.meta.get(MODEL_SETTINGS, {}))
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write NAME=VALUE, not {pair!r}.")
        settings[name.strip().replace("-", "_")] = text if name.strip().endswith("kernel") else parse_yaml(text)
    return settings


model_options = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_settings,
    help="An argument of the model, such as noise_std=0.1 or 'kernel=Matern(nu=1.5)'.",
)


def stream_options(function: Callable[..., Any]) -> Any:
    """Add ``--engine``, and the streaming models' options, which are passed on as ``settings``."""

    @engine_option
    @click.option("--period", metavar="LENGTH", multiple=True, help="A known season, such as 1d or 24. Default: found.")
    @click.option(
        "--alarm-rate",
        metavar="SHARE",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="The share of ordinary rows that may alarm, such as 0.001.",
    )
    @click.option(
        "--likelihood",
        metavar="KIND",
        help="The kind of target: angle (degrees), radians, meter, count, log, real, or bounds such as 0,100 or 0,. "
        "Default: from the readings.",
    )
    @model_options
    @functools.wraps(function)
    def wrapper(
        period: tuple[str, ...],
        alarm_rate: float | None,
        likelihood: str | None,
        settings: dict[str, Any],
        **arguments: Any,
    ) -> Any:
        if likelihood:
            ends = [parse_yaml(end.strip() or "null") for end in likelihood.split(",")]
            settings["likelihood"] = ends if len(ends) > 1 else likelihood
        if period:
            settings["periods"] = [parse_yaml(length) for text in period for length in text.split(",")]
        if alarm_rate is not None:
            settings["alarm_rate"] = alarm_rate
        return function(settings=settings, **arguments)

    return wrapper


def check_outputs(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Refuse outputs that would overwrite an input or each other, or whose folder is missing."""
    context = click.get_current_context(silent=True)
    config = context.meta.get(CONFIG_PATH) if context else None
    inputs = [path and (sqlite_file(path) or path) for path in inputs]
    # A database may hold both the rows and the results, but must not be taken for another output.
    outputs = list(outputs)
    inputs += [sqlite_file(path) for path in outputs if path]
    read = {_identity(path, sys.stdin): path for path in (*inputs, config) if path and not is_url(path)}
    written = set()
    for path in (path for path in outputs if path and not is_url(path)):
        identity = _identity(path, sys.stdout)
        if identity is None:
            continue
        if identity in read:
            shown = "Standard output" if path == "-" else path
            raise ValueError(f"{shown} is also an input of this command, and would be overwritten. Write elsewhere.")
        if identity in written:
            raise ValueError(f"{path} is named for two outputs. Give each its own file.")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
        written.add(identity)


def _identity(path: str, stream: Any) -> Any:
    """What makes a regular file the same under any name; None for a pipe or device."""
    if path != "-" and not os.path.exists(path):
        return os.path.realpath(path)
    with suppress(OSError, ValueError):
        file = stream.fileno() if path == "-" else path
        if os.path.isfile(file):
            status = os.stat(file)
            return status.st_dev, status.st_ino
    return None
