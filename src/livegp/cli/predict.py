"""``livegp predict``."""

from typing import Any

import click
import numpy as np

import livegp
from livegp.cli.options import check_outputs, command, out_option, table_options
from livegp.cli.rows import complete_rows, line_list, result_columns
from livegp.tables import ReadOptions, read_table, write_table
from livegp.tables.names import listing
from livegp.tables.whole import WholeTable


@command(example="livegp predict runs.lgp planned.csv --keep run --out predicted.csv")
@click.argument("model_file", metavar="MODEL")
@click.argument("file")
@click.option("--inputs", metavar="A,B", help="The columns to give the model, in its order. Default: by name.")
@click.option("--keep", metavar="A,B", help="Further columns to copy to the results, such as an identifier.")
@click.option("--level", default=0.95, type=click.FloatRange(0, 1, min_open=True, max_open=True), help="Default: 0.95.")
@out_option
@table_options
def predict(
    model_file: str,
    file: str,
    inputs: str | None,
    keep: str | None,
    level: float,
    out: str | None,
    reading: ReadOptions,
) -> None:
    """Predict each row of a table with a model from `livegp fit`.

    Writes the inputs, then mean, std, and the band from low to high, for each target. A classifier gives the
    likeliest class, its probability and that of every class. A row that lacks an input gets blanks.
    """
    check_outputs([model_file, file], [out or "-"])
    model = livegp.load(model_file)
    if not hasattr(model, "loo") or not hasattr(model, "columns_"):
        raise ValueError(
            f"{model_file} holds no model of a table. Make one with livegp fit; for a stream, use forecast."
        )
    columns = model.columns_
    table = read_table(file, reading, columns.names or ())
    names = table.find_all(inputs) if inputs else list(map(table.find, columns.names or table.names))
    if len(set(names)) != len(columns.kinds) or len(names) != len(columns.kinds):
        raise ValueError(f"The model takes {len(columns.kinds)} different inputs, got {listing(names)}. Use --inputs.")
    given = {name: _read(table, name, columns.kinds[j], columns.levels.get(j, ())) for j, name in enumerate(names)}
    complete = complete_rows(given.values())
    if not complete.any():
        raise ValueError(f"No row of {file} has every input: {listing(names)}.")
    X, results = {columns.title(j): given[name][complete] for j, name in enumerate(names)}, {}
    found = model.predict_proba(X) if hasattr(model, "classes_") else model.predict_dist(X)
    for name, values in result_columns(model, found, level).items():
        results[name] = np.full(len(table), np.nan, float if values.dtype.kind == "f" else object)
        results[name][complete] = values
    shown = {name: table.texts(name) for name in (table.find_all(keep) if keep else ())} | given
    write_table(out, {f"{name} (input)" if name in results else name: shown[name] for name in shown} | results)
    notes = [line_list(table.lines[~complete], "with a missing input, left blank")]
    for j, levels in columns.levels.items():
        if unseen := set(given[names[j]][complete]) - set(levels):
            notes.append(
                f"{names[j]} has labels that the model never saw, so they are uncertain: {listing(sorted(unseen))}"
            )
    for note in filter(None, notes):
        click.echo(note, err=True)


def _read(table: WholeTable, name: str, kind: str, levels: tuple[Any, ...]) -> Any:
    """Read a column as the kind that the model was fitted to. A duration is given in seconds."""
    if kind == "date":
        return table.times([name])
    if kind.endswith("label"):
        return table.labels(name, levels)
    values = table.numbers(name)
    return values * np.timedelta64(10**6, "us") if kind == "duration" else values
