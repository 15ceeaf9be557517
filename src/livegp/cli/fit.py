"""``livegp fit``."""

import warnings
from typing import Any

import click
import numpy as np

import livegp
from livegp.cli.options import check_outputs, command, model_options, table_options
from livegp.cli.rows import band_columns, complete_rows, line_list
from livegp.prediction import Prediction
from livegp.settings import model_arguments
from livegp.tables import ReadOptions, read_table, write_table
from livegp.tables.names import listing
from livegp.tables.whole import WholeTable


@command(example="livegp fit runs.csv --target yield --out runs.lgp\nlivegp predict runs.lgp planned.csv")
@click.argument("file")
@click.option("--target", metavar="COL", required=True, help="The column to predict: a name, or a position from 1.")
@click.option("--out", metavar="FILE", required=True, help="Save the model here.")
@click.option("--inputs", metavar="A,B", help="Default: all other columns of numbers, dates or repeated labels.")
@click.option("--categorical", metavar="A,B", help="Inputs whose numbers are only labels, such as a machine's.")
@click.option("--noise", metavar="COL", help="The column of each row's known error, as a standard deviation.")
@click.option("--loo", metavar="FILE", help="Write each row's leave-one-out prediction here (.csv or .jsonl).")
@model_options
@table_options
def fit(
    file: str,
    target: str,
    out: str,
    inputs: str | None,
    categorical: str | None,
    noise: str | None,
    loo: str | None,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Fit a regression to a whole table, and save it for `livegp predict`."""
    if out == "-":
        raise click.UsageError("A model is saved to a file. Give --out a path, such as model.lgp.")
    check_outputs([file], [out, loo])
    model = livegp.GPRegressor(**model_arguments(livegp.GPRegressor, settings))
    table = read_table(file, reading, [target])
    target, noise = table.find(target), noise and table.find(noise)
    y, columns = table.numbers(target), _inputs(table, inputs, categorical, {target, noise})
    complete = complete_rows([y, *columns.values()])
    if not complete.any():
        raise ValueError(f"No row of {file} has the target and every input. Choose fewer with --inputs.")
    X, y, lines = (
        _typed({name: values[complete] for name, values in columns.items()}),
        y[complete],
        table.lines[complete],
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Left out as gross outliers")  # the summary names them by line
        model.fit(X, y, noise_std=table.numbers(noise)[complete] if noise else None)
    model.save(out)
    left_out = model.loo()
    if loo:
        write_table(loo, {"line": lines, "y": y, **band_columns(left_out)})
    notes = {
        "Target": target,
        "Inputs": ", ".join(f"{name} ({share:.0%})" for name, share in model.relevance().items()),
        "Unused": listing([name for name in table.names if name not in {*columns, target, noise}]),
        "Rows": f"{len(y):,}",
        "Skipped": line_list(table.lines[~complete], "with a missing value"),
        "Outliers": line_list(lines[model.outliers_], "left out as gross errors; --set outliers=keep keeps them"),
        "Scores": _scores(left_out, y, model.outliers_),
        "Check": " ".join(sign.advice for sign in model.health() if not sign.ok and sign.name != "outliers"),
        "Saved": out,
    }
    click.echo("\n".join(f"{name:10}{text}" for name, text in notes.items() if text), err=True)


def _inputs(table: WholeTable, inputs: str | None, categorical: str | None, taken: set[Any]) -> dict[str, Any]:
    labels = table.find_all(categorical) if categorical else []
    names = (
        table.find_all(inputs)
        if inputs
        else [name for name in table.names if name not in taken and _useful(table, name)]
    )
    if clash := taken & {*names, *labels}:
        raise ValueError(f"{clash.pop()!r} is the target or its error, so it cannot be an input. Leave it out.")
    if not names and not labels:
        raise ValueError("No column is fit to be an input. Name some with --inputs.")
    return {
        name: np.array(table.texts(name), object) if name in labels else table.column(name)
        for name in [*names, *labels]
    }


def _useful(table: WholeTable, name: str) -> bool:
    """Whether a column can be an input: not an index, an identifier, or remarks that most rows lack."""
    kind = table.kind(name)
    if kind == "text":
        filled = [text for text in table.texts(name) if text is not None]
        if len(set(filled)) > len(filled) / 2:
            return False
    return kind != "empty" and table.is_named(name) and complete_rows([table.column(name)]).mean() > 0.5


def _typed(columns: dict[str, Any]) -> dict[str, Any]:
    """Mark the columns of text as labels, even where they look like numbers."""
    from livegp.batch.columns import Labels

    return {name: values.view(Labels) if values.dtype == object else values for name, values in columns.items()}


def _scores(found: Prediction, y: Any, outliers: Any) -> str:
    low, high = found.interval()
    squares, inside = np.delete([(y - found.mean) ** 2, (low <= y) & (y <= high)], outliers, axis=1).mean(axis=1)
    return f"leave-one-out RMSE {squares**0.5:.4g}, {inside:.1%} inside the 95% band"
