"""Which columns a run uses, and how a table's rows become batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from livegp.arrays import LARGEST
from livegp.running.batch import Batch
from livegp.storage import storable
from livegp.tables import ReadOptions, Table, TableError, open_table
from livegp.tables.names import clean, fold, listing, matches, split_list
from livegp.tables.numbers import Problems
from livegp.tables.options import quoted
from livegp.tables.rows import Rejection, Rows

_FEW_ROWS = 20


@dataclass(frozen=True)
class Request:
    """The columns as the user typed them. `time` and `inputs` may be several names with commas between."""

    target: str | None = None
    time: str | None = None
    inputs: str | None = None
    no_inputs: bool = False
    key: str | None = None

    def names(self) -> list[str]:
        """Everything typed."""
        return [text for text in (self.target, self.time, self.inputs, self.key) if text]


@storable
@dataclass
class Columns:
    """The columns of a run, by name, and what it has settled about its times."""

    target: str
    inputs: list[str]
    time: list[str]
    key: str | None
    is_dated: bool | None = None
    date_order: str | None = None

    @classmethod
    def choose(cls, table: Table, request: Request) -> "Columns":
        """Resolve `request`. The inputs default to all other numeric columns."""

        def spelling(name: str, may_come: bool = False) -> str:
            found = table.names[table.locate(name, may_come)]
            is_unique = table.names.count(found) == 1
            return found if is_unique and fold(found) != fold(name) else clean(name)

        if request.target is None:
            raise TableError(f"Name the column to predict with --target. {table.source} has {listing(table.names)}.")
        if request.no_inputs and request.inputs:
            raise TableError("--inputs and --no-inputs contradict each other. Give one.")
        may_come = table.is_live and len(table.sample) < _FEW_ROWS
        columns = cls(
            spelling(request.target, may_come),
            [spelling(name, may_come) for name in split_list(request.inputs or "", table.names)],
            [spelling(name) for name in split_list(request.time or "", table.names)],
            request.key and spelling(request.key),
        )
        used = [table.locate(name) for name in columns.names()]
        if twice := [table.names[column] for column in used if used.count(column) > 1]:
            raise TableError(f"Column {quoted(twice[0])} is named twice among target, time, inputs and key.")
        for column in used[: 1 + len(columns.inputs)]:
            _require_numbers(table, column)
        if not request.inputs and not request.no_inputs:
            others = [column for column in range(len(table.names)) if column not in used and table.is_named(column)]
            columns.inputs = [
                table.names[column] if table.names.count(table.names[column]) == 1 else str(column + 1)
                for column, kind in table.kinds(others).items()
                if kind == "number" or (kind == "empty" and may_come)
            ]
        return columns

    def names(self) -> list[str]:
        """Every column used."""
        return [self.target, *self.inputs, *self.time, *filter(None, [self.key])]

    def confirm(self, table: Table, request: Request, state: str) -> None:
        """Raise unless `table` has these columns, which were saved in `state`, and `request` asks for no others."""
        remedy = "Use the same columns, or start a new state file."
        may_come = table.is_live and len(table.sample) < _FEW_ROWS
        for name in self.names():
            try:
                table.locate(name, may_come)
            except TableError as error:
                raise TableError(f"The columns have changed: {state} needs {quoted(name)}. {remedy} {error}") from None
        roles = (
            ("--target", [self.target], request.target),
            ("--time", self.time, request.time),
            ("--inputs", self.inputs, "" if request.no_inputs else request.inputs),
            ("--key", [self.key] if self.key else [], request.key),
        )
        for option, saved, typed in roles:
            asked = [matches(name, table.names) for name in split_list(typed or "", table.names)]
            if typed is not None and sorted(asked) != sorted([table.locate(name)] for name in saved):
                before = f"with {option} {','.join(saved)}" if saved else f"without {option}"
                raise TableError(f"The columns have changed: {state} was made {before}. {remedy}")

    def result_names(self) -> list[str]:
        """The names of the time and key columns in results."""
        names = [self.time[0] if len(self.time) == 1 else "time"] if self.time else []
        return [*names, *filter(None, [self.key])]


class BatchReader:
    """Turns one table's rows into batches. It records in `columns` what it settles about the times."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self._table, self._columns = table, columns
        self._numeric = [table.locate(name, table.is_live) for name in (columns.target, *columns.inputs)]
        self._key = None if columns.key is None else table.locate(columns.key)
        self._read_times = None
        if columns.time:
            self._read_times = table.time_reader(
                [table.locate(name) for name in columns.time], columns.date_order, columns.is_dated
            )
            is_dated = self._read_times(table.sample)[0].dtype.kind == "M"
            if columns.is_dated not in (None, is_dated) and len(table.sample):
                kinds = "numbers", "dates"
                raise TableError(f"The times in {table.source} are {kinds[is_dated]}, but were {kinds[not is_dated]}.")
            if len(table.sample):
                columns.is_dated, columns.date_order = is_dated, table.date_order or columns.date_order

    def __iter__(self) -> Iterator[tuple[Batch, list[Rejection]]]:
        """Yield the good rows of each block, and the lines of the others."""
        return map(self._read, self._table)

    def _read(self, rows: Rows) -> tuple[Batch, list[Rejection]]:
        faults: Problems = {}

        def note(name: str, problems: Problems) -> None:
            for row, problem in problems.items():
                faults.setdefault(row, f"in column {quoted(name)}, {problem}")

        t = stamps = keys = None
        if self._read_times:
            t, texts, problems = self._read_times(rows)
            stamps = list(texts)
            note(",".join(self._columns.time), problems)
            if t.dtype.kind == "f":
                note(self._columns.time[0], _too_large(t))
        values = np.empty((len(rows), len(self._numeric)))
        for position, column in enumerate(self._numeric):
            values[:, position], problems = self._table.read_numbers(rows, column)
            note(self._table.names[column], problems)
        if (np.abs(values) > LARGEST).any():
            for position, column in enumerate(self._numeric):
                note(self._table.names[column], _too_large(values[:, position]))
        if self._key is not None:
            cells = rows.cells(self._key)
            cleaned = {cell: clean(cell) for cell in set(cells)}
            keys = list(map(cleaned.__getitem__, cells))
            if "" in cleaned.values():
                note(self._table.names[self._key], {row: "it is empty" for row, key in enumerate(keys) if not key})
        keep = np.ones(len(rows), bool)
        keep[list(faults)] = False
        batch = Batch(values[:, 1:].copy(), values[:, 0].copy(), t, stamps, keys).where(keep)
        return batch, sorted(rows.rejected + [(rows.lines[row], fault) for row, fault in faults.items()])


def _require_numbers(table: Table, column: int) -> None:
    """Refuse a column that is all text. One bad reading at the start of a feed is no proof of that."""
    if table.kind(column) in ("text", "time") and (len(table.sample) > 2 or not table.is_live):
        values, problems = table.read_numbers(table.sample, column)
        if problems and np.isnan(values).all():
            cell = table.sample.cells(column)[min(problems)]
            raise TableError(
                f"Column {quoted(table.names[column])} of {table.source} holds text such as {quoted(cell)}, "
                "where numbers are needed. If that means no reading, name it with --missing."
            )


def _too_large(values: np.ndarray) -> Problems:
    return dict.fromkeys(np.flatnonzero(np.abs(values) > LARGEST).tolist(), f"the value is beyond ±{LARGEST:g}")


def read_stream(
    path: str, options: ReadOptions, target: str | None, time: str | None, inputs: str | None, no_inputs: bool
) -> tuple[Columns, Batch]:
    """Read all of a file, with columns chosen as for a run. A bad row is an error."""
    request = Request(target, time, inputs, no_inputs)
    with open_table(path, options, request.names()) as table:
        columns = Columns.choose(table, request)
        batches = []
        for batch, rejected in BatchReader(table, columns):
            for line, reason in rejected:
                raise TableError(f"{table.source}, line {line}: {reason}. Correct or remove it.")
            batches += [batch] if len(batch) else []
    if not batches:
        raise TableError(f"{table.source} has no rows of data.")
    return columns, Batch.joined(batches)
