"""``livegp suggest``."""

import math
import os
from dataclasses import replace
from typing import Any

import click
import numpy as np

from livegp.cli.config import parse_yaml
from livegp.cli.options import check_outputs, command, out_option, table_options
from livegp.cli.rows import line_list
from livegp.core.checks import is_number
from livegp.optimize import Optimizer, Real, Trial
from livegp.optimize.dimensions import Choice, Dimension
from livegp.optimize.observations import exclusions
from livegp.optimize.optimizer import MOST_PENDING
from livegp.optimize.spacefile import Problem, read_problem
from livegp.tables import ReadOptions, TableError, WholeTable, read_table, write_table
from livegp.tables.names import fold, listing
from livegp.tables.whole import NoRows

_MOST_BYTES = 1 << 20
_WAITING = ("", "-", "?", "pending", "running")
_FAILED = ("failed", "fail", "error", "inf", "-inf")
_DIGITS = 4  # of a suggestion, counted from the size of its range


@command(example="livegp suggest space.yaml -n 8 --out results.csv\nlivegp suggest space.yaml results.csv -n 3")
@click.argument("space")
@click.argument("results", required=False)
@click.option("-n", "--count", type=click.IntRange(1, MOST_PENDING), default=1, help="How many to run together.")
@click.option("--target", metavar="COL", help="The column of results. Default: as SPACE says, or the only one left.")
@click.option("--maximize/--minimize", default=None, help="Default: as SPACE says, or else minimize.")
@out_option
@table_options
def suggest(
    space: str,
    results: str | None,
    count: int,
    target: str | None,
    maximize: bool | None,
    out: str | None,
    reading: ReadOptions,
) -> None:
    """Suggest the next experiments, from the inputs' ranges in SPACE (YAML) and the table of RESULTS so far.

    Leave out RESULTS for the first ones. In it, a blank result is still running, and the word "failed" is a failure.
    """
    check_outputs([space, results], [out or "-"])
    if out and out != "-" and os.path.isfile(out) and os.path.getsize(out):
        raise ValueError(f"{out} exists, and may hold results. Give --out a new name, or remove the file.")
    with open(space, "rb") as file:
        text = file.read(_MOST_BYTES)
    try:
        problem = read_problem(parse_yaml(text))
        direction = (problem.direction or "minimize") if maximize is None else ("minimize", "maximize")[maximize]
        optimizer = Optimizer(problem.space, direction, **problem.options)
    except ValueError as error:
        raise ValueError(f"{space}: {error}") from None
    target, table = target or problem.target, _read(results, reading, problem)
    headers, notes = {name: name for name in problem.space}, {}
    if table is None:
        layout = [*headers, target or "result", *problem.limits]
    else:
        headers, layout = {name: table.find(name) for name in problem.space}, table.names
        target = _target(table, target, list(headers.values()), list(map(table.find, problem.limits)))
        notes = _summary(optimizer, _tell(optimizer, table, problem, target), table.lines)
    click.echo(f"{'Goal':10}{direction} {target or 'result'}", err=True)
    for name, note in notes.items():
        if note:
            click.echo(f"{name:10}{note}", err=True)
    points = _rounded(optimizer, optimizer.ask(count))
    if len(points) < count:
        click.echo(f"{'Left':10}only {len(points)}, and then the space is exhausted", err=True)
    # The table's own layout, so that the rows can be pasted under it.
    columns = {header: [None] * len(points) for header in layout}
    write_table(out, columns | {header: [point[name] for point in points] for name, header in headers.items()})


def _read(path: str | None, reading: ReadOptions, problem: Problem) -> WholeTable | None:
    """Return the table of results, or None if there are none yet."""
    reading = replace(reading, missing=(*reading.missing, *_WAITING, *_FAILED))
    try:
        return read_table(path, reading, list(problem.space)) if path else None
    except NoRows:
        return None


def _target(table: WholeTable, target: str | None, inputs: list[str], limited: list[str]) -> str:
    left = [name for name in table.names if name not in inputs + limited and table.is_named(name)]
    if target is None and len(left) != 1:
        raise ValueError(f"Name the column of results with --target. Besides the inputs there are: {listing(left)}.")
    found = table.find(target or left[0])
    if found in inputs:
        raise ValueError(f"{found!r} is an input, so it cannot be the result. Name another column.")
    return found


def _tell(optimizer: Optimizer, table: WholeTable, problem: Problem, target: str) -> list[Trial | None]:
    """Hand every row to the optimiser. Returns each one's trial, or None if it is still running."""
    inputs = {name: _values(table, name, dimension) for name, dimension in problem.space.items()}
    values, measured = table.numbers(target), {name: table.numbers(name) for name in problem.limits}
    waiting = np.array([[cell.lower() in _WAITING for cell in table.cells(name)] for name in (target, *measured)])
    waiting = waiting[0] | (waiting.any(axis=0) & ~np.isnan(values))
    trials: list[Trial | None] = [None] * len(table)
    # Results come first: told later, one would be taken for that of a repeat that is still running.
    for row in np.argsort(waiting, kind="stable"):
        params = {name: column[row] for name, column in inputs.items()}
        excesses = {
            f"{name} {end}": (measured[name][row] - limit) * (1 if end == "max" else -1)
            for name, ends in problem.limits.items()
            for end, limit in ends.items()
        }
        try:
            if not waiting[row]:
                trials[row] = optimizer.tell(params, values[row], excesses)
            elif any(value == value and value != "" for value in params.values()):  # not just a run's number
                optimizer.reserve(params)
        except ValueError as error:
            raise TableError(f"Line {table.lines[row]} of the results: {error} Correct or remove the row.") from None
    return trials


def _values(table: WholeTable, name: str, dimension: Dimension) -> list[Any]:
    """Return a column as the dimension's own values, however a spreadsheet has spelled them."""
    if not isinstance(dimension, Choice) or all(map(is_number, dimension.choices)):
        return table.numbers(name).tolist()
    spellings = {fold(str(choice)): choice for choice in dimension.choices}
    spellings |= {str(choice): choice for choice in dimension.choices}
    # The writer puts an apostrophe before text that a spreadsheet would take for a formula.
    cells = [cell if cell in spellings else cell.removeprefix("'") for cell in table.cells(name)]
    return [spellings.get(cell, spellings.get(fold(cell), cell)) for cell in cells]


def _summary(optimizer: Optimizer, trials: list[Trial | None], lines: Any) -> dict[str, str]:
    def where(test: Any) -> Any:
        return lines[np.array([trial is not None and test(trial) for trial in trials])]

    best, headroom = optimizer.best, optimizer.headroom()
    failed, done = len(where(lambda trial: trial.failed)), len(optimizer.trials)
    notes = {"Results": f"{done - failed} measured, {failed} failed, {len(optimizer.pending)} still running"}
    if best:
        setting = ", ".join(f"{name}={v:g}" if is_number(v) else f"{name}={v}" for name, v in best.params.items())
        line = where(lambda trial: (trial.params, trial.value) == (best.params, best.value))[0]
        notes["Best"] = f"{best.value:g} on line {line}: {setting}"
        notes["Believed"] = "" if math.isnan(best.std) else f"{best.mean:.5g} ± {best.std:.2g} there"
        if best.seen.params != best.params:
            notes["Believed"] += f"; the {best.seen.value:g} on line {where(lambda t: t is best.seen)[0]} looks lucky"
    notes["Excluded"] = _excluded(optimizer, trials, lines)
    notes["Headroom"] = f"about {headroom:.2g} may still be gained" if headroom < math.inf else ""
    notes["Check"] = line_list(where(lambda trial: trial.surprising), "far from what the rows above predicted")
    return notes


def _excluded(optimizer: Optimizer, trials: list[Trial | None], lines: Any) -> str:
    """Name the rows whose result beats the best, with what keeps them from being it."""
    best, sign = optimizer.best, 1 if optimizer.direction == "minimize" else -1
    bar = sign * best.seen.value if best else math.inf
    rows = np.array([trial is not None and sign * trial.value < bar for trial in trials], bool)
    better = np.array(trials, object)[rows].tolist()
    reasons = exclusions(optimizer.space, better, optimizer.space.encode_all(trial.params for trial in better))
    notes = (line_list(lines[rows][reasons == why], f"better, but {why}") for why in sorted(set(reasons) - {""}))
    return f"\n{'':10}".join(notes)


def _rounded(optimizer: Optimizer, points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the digits that nobody can set, where the point stays allowed and new."""
    space, used = optimizer.space, [*(trial.params for trial in optimizer.trials), *optimizer.pending]
    for point in points:
        short = dict(point)
        for name, dimension in space.dimensions.items():
            if isinstance(dimension, Real) and dimension.step is None:
                size = min(dimension.high - dimension.low, point[name] if dimension.log else math.inf)
                value = round(point[name], _DIGITS - math.ceil(math.log10(size)))
                short[name] = min(max(value, dimension.low), dimension.high)
        if short not in used and space.allows(space.encode(short)[None])[0]:
            point.update(short)
            used.append(short)
    return points
