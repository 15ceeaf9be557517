"""``livegp fit``."""

import os
import warnings
from typing import Any

import click
import numpy as np

import livegp
from livegp.cli.options import check_outputs, command, model_options, table_options
from livegp.cli.rows import complete_rows, line_list, result_columns
from livegp.cli.summaries import summary
from livegp.runtime.settings import model_arguments
from livegp.runtime.tally import headed
from livegp.tables import ReadOptions, TableError, read_table, write_table
from livegp.tables.names import listing
from livegp.tables.whole import WholeTable
from livegp.tables.writer import output_format


@command(
    example="livegp fit runs.csv --target yield --out runs.lgp\n"
    "livegp fit runs.csv --target yield,purity --out both.lgp\n"
    "livegp fit parts.csv --target grade --task classification --out grade.lgp"
)
@click.argument("file")
@click.option("--target", metavar="COL[,COL]", required=True, help="What to predict: names, or positions from 1.")
@click.option("--out", metavar="FILE", required=True, help="Save the model here.")
@click.option("--inputs", metavar="A,B", help="Default: all other columns of numbers, dates or repeated labels.")
@click.option("--categorical", metavar="A,B", help="Inputs whose numbers are only labels, such as a machine's.")
@click.option(
    "--task",
    type=click.Choice(["regression", "classification"]),
    help="Default: classification for a target of text, or of only 0 and 1.",
)
@click.option("--method", metavar="NAME", help="The model's method of inference. Default: auto.")
@click.option("--noise", metavar="COL", help="The column of each row's known error, as a standard deviation.")
@click.option("--loo", metavar="FILE", help="Write each row's leave-one-out prediction here (as for predict --out).")
@model_options
@table_options
def fit(
    file: str,
    target: str,
    out: str,
    inputs: str | None,
    categorical: str | None,
    task: str | None,
    method: str | None,
    noise: str | None,
    loo: str | None,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit a regression of one or several targets, or a classifier, and save it for `livegp predict`."""
    if out == "-":
        raise click.UsageError("A model is saved to a file. Give --out a path, such as model.lgp.")
    check_outputs([file], [out, loo])
    output_format(loo)
    table = read_table(file, reading, target.split(","))
    names, noise = table.find_all(target), noise and table.find(noise)
    kind, targets = _targets(table, names, task)
    if noise and kind is not livegp.GPRegressor:
        raise ValueError("--noise belongs to a regression of one target. Leave it out.")
    model = kind(**model_arguments(kind, settings | ({"method": method} if method else {})))
    columns = _inputs(table, inputs, categorical, {*names, noise})
    labels = targets if kind is livegp.GPClassifier else {}
    seen = (np.all if labels else np.any)([complete_rows([y]) for y in targets.values()], axis=0)
    complete = complete_rows(columns.values()) & seen
    if not complete.any():
        raise ValueError(f"No row of {file} has the target and every input. Choose fewer with --inputs.")
    X, lines = _typed({name: values[complete] for name, values in columns.items()}), table.lines[complete]
    targets = {name: values[complete] for name, values in targets.items()}
    y = targets if len(names) > 1 else targets[names[0]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Left out as gross outliers|The chains disagree")  # the summary says so
        model.fit(X, y, **({"noise_std": table.numbers(noise)[complete]} if noise else {}))
    if is_saved := out != os.devnull:
        model.save(out)
    left_out = model.loo()
    if loo:
        given = {f"{name} y": values for name, values in targets.items()} if len(names) > 1 else {"y": y}
        write_table(loo, {"line": lines, **given, **result_columns(model, left_out)})
    used = {*columns, *names, noise}
    notes = {
        "Target": ", ".join(names),
        "Inputs": ", ".join(f"{name} ({share:.0%})" for name, share in model.relevance().items()),
        "Unused": listing([name for name in table.names if name not in used]),
        "Merged": _merged(table, columns | labels),
        "Rows": f"{len(lines):,}",
        "Skipped": line_list(table.lines[~complete], "with a missing value"),
        "Method": ", ".join(np.unique(model.method_)),
        **summary(model, left_out, y, lines),
        "Check": " ".join(s.advice for s in model.health() if not s.ok and s.name not in ("outliers", "suspects")),
        "Saved": out if is_saved else "",
    }
    click.echo(headed(notes.items()), err=True)


def _targets(table: WholeTable, names: list[str], task: str | None) -> tuple[Any, dict[str, Any]]:
    """Return the class of model that the targets call for, and their values."""
    if len(set(names)) < len(names):
        raise ValueError(f"--target takes different columns, got {listing(names)}.")
    if len(names) > 1 and (task == "classification" or (not task and {*map(table.kind, names)} == {"text"})):
        return livegp.GPClassifier, {name: _targets(table, [name], "classification")[1][name] for name in names}
    if len(names) > 1 or task == "regression":
        return livegp.MultiOutputGP if len(names) > 1 else livegp.GPRegressor, {n: table.numbers(n) for n in names}
    (name,) = names
    texts = {name: table.labels(name)}
    if table.kind(name) == "text" and (task or _repeats(table, name)):
        return livegp.GPClassifier, texts
    try:
        values = table.numbers(name)
    except TableError:
        if not task:
            raise
        return livegp.GPClassifier, texts  # labels such as 1, 2 and "scrap"
    if not task and set(values[~np.isnan(values)]) != {0, 1}:
        return livegp.GPRegressor, {name: values}
    labels = [None if np.isnan(value) else int(value) if value.is_integer() else value for value in values.tolist()]
    return livegp.GPClassifier, {name: np.array(labels, object)}


def _inputs(table: WholeTable, inputs: str | None, categorical: str | None, taken: set[Any]) -> dict[str, Any]:
    labels = table.find_all(categorical) if categorical else []
    names = (
        table.find_all(inputs)
        if inputs
        else [name for name in table.names if name not in taken and (name in labels or _useful(table, name))]
    )
    if clash := taken & {*names, *labels}:
        raise ValueError(f"{clash.pop()!r} is the target or its error, so it cannot be an input. Leave it out.")
    if not names and not labels:
        raise ValueError("No column is fit to be an input. Name some with --inputs.")
    return {name: table.labels(name) if name in labels else _column(table, name) for name in [*names, *labels]}


def _column(table: WholeTable, name: str) -> Any:
    try:
        return table.column(name)
    except TableError as error:
        raise TableError(f"{error} If the column holds labels, name it with --categorical.") from None


def _useful(table: WholeTable, name: str) -> bool:
    """Whether a column can be an input: not an index, an identifier, or remarks that most rows lack."""
    kind = table.kind(name)
    if kind == "text" and not _repeats(table, name):
        return False
    return kind != "empty" and table.is_named(name) and complete_rows([_column(table, name)]).mean() > 0.5


def _repeats(table: WholeTable, name: str) -> bool:
    filled = [label for label in table.labels(name) if label is not None]
    return len(set(filled)) <= len(filled) / 2


def _merged(table: WholeTable, columns: dict[str, Any]) -> str:
    """Return the spellings that were taken for another label."""
    pairs = (zip(table.texts(name), own, strict=True) for name, own in columns.items() if own.dtype == object)
    found = {text: None for column in pairs for text, label in column if isinstance(label, str) and text != label}
    return f"{listing(list(map(str, found)))} with labels spelled alike" if found else ""


def _typed(columns: dict[str, Any]) -> dict[str, Any]:
    """Mark the columns of text as labels, even where they look like numbers."""
    from livegp.batch.inputs import Labels

    return {name: values.view(Labels) if values.dtype == object else values for name, values in columns.items()}
