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
from livegp.core.spelling import fold
from livegp.optimize import Optimizer, Real, Trial
from livegp.optimize.dimensions import Choice, Dimension
from livegp.optimize.observations import exclusions
from livegp.optimize.optimizer import MOST_PENDING
from livegp.optimize.spacefile import Problem, read_problem
from livegp.tables import ReadOptions, TableError, WholeTable, read_table, write_table
from livegp.tables.names import listing
from livegp.tables.whole import NoRows

_MOST_BYTES = 1 << 20
_WAITING = ("", "-", "?", "pending", "running")
_FAILED = ("failed", "fail", "error", "inf", "-inf")
_MOST_SHOWN = 20  # rows of the Pareto front
_DIGITS = 4  # of a suggestion, counted from the size of its range


@command(example="livegp suggest space.yaml -n 8 --out results.csv\nlivegp suggest space.yaml results.csv -n 3")
@click.argument("space")
@click.argument("results", required=False)
@click.option("-n", "--count", type=click.IntRange(1, MOST_PENDING), default=1, help="How many to run together.")
@click.option("--target", metavar="COL", help="The column of results. Default: as SPACE says, or the only one left.")
@click.option("--maximize/--minimize", default=None, help="Default: as SPACE says, or else minimize.")
@click.option("--fix", multiple=True, metavar="INPUT=VALUE", help="Hold an input at a value. May be repeated.")
@out_option
@table_options
def suggest(
    space: str,
    results: str | None,
    count: int,
    target: str | None,
    maximize: bool | None,
    fix: tuple[str, ...],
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
        targets, directions = _goals(problem, target, maximize)
        optimizer = Optimizer(problem.space, directions, **problem.options)
    except ValueError as error:
        raise ValueError(f"{space}: {error}") from None
    fixed, table = _fixed(problem, fix), _read(results, reading, problem)
    headers, notes = {name: name for name in problem.space}, {}
    if table is None:
        layout = [*headers, *(targets or ["result"]), *problem.limits]
    else:
        headers, layout = {name: table.find(name) for name in problem.space}, table.names
        targets = _targets(table, targets, list(headers.values()), list(map(table.find, problem.limits)))
        notes = _summary(optimizer, _tell(optimizer, table, problem, targets), table.lines, targets)
    verbs = ["model"] * len(directions) if optimizer.acquisition == "active" else directions
    goal = ", ".join(f"{verb} {name}" for verb, name in zip(verbs, targets or ["result"], strict=True))
    for name, note in ({"Goal": goal} | notes).items():
        if note:
            click.echo(f"{name:10}{note}", err=True)
    points = _rounded(optimizer, optimizer.ask(count, fixed=fixed), fixed)
    if len(points) < count:
        click.echo(f"{'Left':10}only {len(points)}, and then the space is exhausted", err=True)
    # The table's own layout, so that the rows can be pasted under it.
    columns = {header: [None] * len(points) for header in layout}
    write_table(out, columns | {header: [point[name] for point in points] for name, header in headers.items()})


def _goals(problem: Problem, target: str | None, maximize: bool | None) -> tuple[list[str], list[str]]:
    """Return the columns of results, if any is named, and their directions. The options overrule the file."""
    targets, directions = list(problem.goals), list(problem.goals.values()) or ["minimize"]
    if target is not None:
        named = [direction for name, direction in problem.goals.items() if fold(name) == fold(target)]
        targets, directions = [target], named or list(dict.fromkeys(directions))
    if maximize is not None:
        directions = [("minimize", "maximize")[maximize]]
    if len(directions) != max(len(targets), 1):
        raise ValueError(
            "It has several goals. To pursue one instead, give both --target and --maximize or --minimize."
        )
    return targets, directions


def _fixed(problem: Problem, settings: tuple[str, ...]) -> dict[str, Any]:
    names, fixed = {fold(name): name for name in problem.space}, {}
    for setting in settings:
        given, equals, text = map(str.strip, setting.partition("="))
        if not equals or (name := given if given in problem.space else names.get(fold(given))) is None:
            raise ValueError(
                f"--fix takes INPUT=VALUE, got {setting!r}. The inputs are {listing(list(problem.space))}."
            )
        dimension = problem.space[name]
        fixed[name] = _chosen([text], dimension)[0] if _has_words(dimension) else parse_yaml(text.encode())
    return fixed


def _read(path: str | None, reading: ReadOptions, problem: Problem) -> WholeTable | None:
    """Return the table of results, or None if there are none yet."""
    reading = replace(reading, missing=(*reading.missing, *_WAITING, *_FAILED))
    try:
        return read_table(path, reading, list(problem.space)) if path else None
    except NoRows:
        return None


def _targets(table: WholeTable, targets: list[str], inputs: list[str], limited: list[str]) -> list[str]:
    left = [name for name in table.names if name not in inputs + limited and table.is_named(name)]
    if not targets and len(left) != 1:
        raise ValueError(f"Name the column of results with --target. Besides the inputs there are: {listing(left)}.")
    found = list(map(table.find, targets or left))
    # Beside a measured result, an input such as the minutes taken can be a goal too.
    if set(found) <= set(inputs):
        raise ValueError(f"{found[0]!r} is an input, so it cannot be the result. Name another column.")
    return found


def _tell(optimizer: Optimizer, table: WholeTable, problem: Problem, targets: list[str]) -> list[Trial | None]:
    """Hand every row to the optimiser. Returns each one's trial, or None if it is still running."""
    inputs = {name: _values(table, name, dimension) for name, dimension in problem.space.items()}
    values = np.array([table.numbers(name) for name in targets])
    measured = {name: table.numbers(name) for name in problem.limits}
    blank = np.array([[cell.lower() in _WAITING for cell in table.cells(name)] for name in (*targets, *measured)])
    waiting = blank.any(axis=0) & ~(np.isnan(values) & ~blank[: len(targets)]).any(axis=0)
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
                trials[row] = optimizer.tell(params, values[:, row], excesses)
            elif any(value == value and value != "" for value in params.values()):  # not just a run's number
                optimizer.reserve(params)
        except ValueError as error:
            raise TableError(f"Line {table.lines[row]} of the results: {error} Correct or remove the row.") from None
    return trials


def _values(table: WholeTable, name: str, dimension: Dimension) -> list[Any]:
    """Return a column as the dimension's own values, however a spreadsheet has spelled them."""
    return _chosen(table.cells(name), dimension) if _has_words(dimension) else table.numbers(name).tolist()


def _has_words(dimension: Dimension) -> bool:
    return isinstance(dimension, Choice) and not all(map(is_number, dimension.choices))


def _chosen(cells: Any, dimension: Any) -> list[Any]:
    spellings = {fold(str(choice)): choice for choice in dimension.choices}
    spellings |= {str(choice): choice for choice in dimension.choices}
    # The writer puts an apostrophe before text that a spreadsheet would take for a formula.
    cells = [cell if cell in spellings else cell.removeprefix("'") for cell in cells]
    return [spellings.get(cell, spellings.get(fold(cell), cell)) for cell in cells]


def _summary(optimizer: Optimizer, trials: list[Trial | None], lines: Any, targets: list[str]) -> dict[str, str]:
    line = {id(trial): number for trial, number in zip(trials, lines, strict=True)}
    failed, done, headroom = sum(t.failed for t in optimizer.trials), len(optimizer.trials), optimizer.headroom()
    notes = {"Results": f"{done - failed} measured, {failed} failed, {len(optimizer.pending)} still running"}
    if optimizer.acquisition == "active":
        left = f"the model expects a typical error of {headroom:.2g}"
    elif len(targets) > 1:
        front, left = optimizer.pareto, f"the next run should add about {100 * headroom:.2g}% to the hypervolume"
        rows = [
            f"line {line[id(trial)]}: {_pairs(dict(zip(targets, trial.value, strict=True)))} at {_pairs(trial.params)}"
            for trial in front
        ]
        rest = line_list(np.sort([line[id(trial)] for trial in front[_MOST_SHOWN:]]), "also on the front")
        notes["Pareto"] = f"\n{'':10}".join(filter(None, [*rows[:_MOST_SHOWN], rest]))
    else:
        left = f"about {headroom:.2g} may still be gained"
        if best := optimizer.best:
            row = next(trial for trial in optimizer.trials if (trial.params, trial.value) == (best.params, best.value))
            notes["Best"] = f"{best.value:g} on line {line[id(row)]}: {_pairs(best.params)}"
            notes["Believed"] = "" if math.isnan(best.std) else f"{best.mean:.5g} ± {best.std:.2g} there"
            if best.seen.params != best.params:
                notes["Believed"] += f"; the {best.seen.value:g} on line {line[id(best.seen)]} looks lucky"
    notes["Excluded"] = "" if optimizer.acquisition == "active" else _excluded(optimizer, trials, lines)
    notes["Headroom"] = left if headroom < math.inf else ""
    surprising = np.array([trial is not None and trial.surprising for trial in trials], bool)
    notes["Check"] = line_list(lines[surprising], "far from what the rows above predicted")
    return notes


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value:g}" if is_number(value) else f"{name}={value}" for name, value in values.items())


def _excluded(optimizer: Optimizer, trials: list[Trial | None], lines: Any) -> str:
    """Name the rows whose result no allowed one matches, with what keeps them from being the answer."""
    front = optimizer.signs * np.reshape([trial.value for trial in optimizer.pareto], (-1, len(optimizer.signs)))
    rows = np.array(
        [bool(t and not t.failed and (optimizer.signs * t.value < front).any(axis=1).all()) for t in trials], bool
    )
    better = np.array(trials, object)[rows].tolist()
    reasons = exclusions(optimizer.space, better, optimizer.space.encode_all(trial.params for trial in better))
    notes = (line_list(lines[rows][reasons == why], f"better, but {why}") for why in sorted(set(reasons) - {""}))
    return f"\n{'':10}".join(notes)


def _rounded(optimizer: Optimizer, points: list[dict[str, Any]], fixed: dict[str, Any]) -> list[dict[str, Any]]:
    """Drop the digits that nobody can set, where the point stays allowed and new."""
    space, used = optimizer.space, [*(trial.params for trial in optimizer.trials), *optimizer.pending]
    for point in points:
        short = dict(point)
        for name, dimension in space.dimensions.items():
            if isinstance(dimension, Real) and dimension.step is None and name not in fixed:
                size = min(dimension.high - dimension.low, point[name] if dimension.log else math.inf)
                value = round(point[name], _DIGITS - math.ceil(math.log10(size)))
                short[name] = min(max(value, dimension.low), dimension.high)
        if short not in used and space.allows(space.encode(short)[None])[0]:
            point.update(short)
            used.append(short)
    return points
