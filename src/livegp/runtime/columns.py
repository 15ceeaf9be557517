"""Which columns a run uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from livegp.tables import Table, TableError
from livegp.tables.names import clean, fold, listing, split_list
from livegp.tables.options import quoted

ANY_NUMBER = "<number>"  # the field that a watch awaits
_FEW_ROWS = 20  # a feed that has shown fewer may not have sent each of its fields yet


@dataclass(frozen=True)
class Request:
    """The columns as the user typed them. `time` and `inputs` may be several names with commas between."""

    target: str | None = None
    time: str | None = None
    inputs: str | None = None
    no_inputs: bool = False
    key: str | None = None
    time_zone: str | None = None
    is_machine: bool = False  # there is no target, and the inputs are the sensors

    def names(self) -> list[str]:
        """Everything typed."""
        return [text for text in (self.target, self.time, self.inputs, self.key) if text]

    def awaited(self, table: Table) -> str | None:
        """A field that a JSON feed has yet to show, if its sample holds only messages such as a status."""
        if not (table.is_live and table.is_self_describing and (self.target or self.is_machine)):
            return None
        labels: list[int] = []
        for name in split_list(self.time or "", table.names) + ([self.key] if self.key else []):
            if not (found := table.matches(name)):
                return name
            labels += found
        has_number = any(table.kind(column) == "number" for column in range(len(table.names)) if column not in labels)
        return None if has_number or (self.target and table.matches(self.target)) else self.target or ANY_NUMBER


@dataclass
class Columns:
    """The columns of a run, by name, and what it has settled about its times.

    With `is_per_key`, each key's first row shows which of the `inputs` it has, and a new key may bring further ones.
    A watch over machines has no `target`.
    """

    target: str | None
    inputs: list[str]
    time: list[str]
    key: str | None
    is_dated: bool | None = None
    date_order: str | None = None
    time_zone: str | None = None
    is_zoned: bool = False
    is_per_key: bool = False

    @classmethod
    def choose(cls, table: Table, request: Request) -> "Columns":
        """Resolve `request`. The inputs default to all other numeric columns."""

        def spelling(name: str, may_come: bool = False) -> str:
            found = table.names[table.locate(name, may_come)]
            is_unique = table.names.count(found) == 1
            return found if is_unique and fold(found) != fold(name) else clean(name)

        if request.target is None and not request.is_machine:
            raise TableError(f"Name the column to predict with --target. {table.source} has {listing(table.names)}.")
        if request.no_inputs and request.inputs:
            raise TableError("--inputs and --no-inputs contradict each other. Give one.")
        may_come = table.is_live and len(table.sample) < _FEW_ROWS
        columns = cls(
            None if request.target is None else spelling(request.target, may_come),
            [spelling(name, may_come) for name in split_list(request.inputs or "", table.names)],
            [spelling(name) for name in split_list(request.time or "", table.names)],
            request.key and spelling(request.key),
            time_zone=request.time_zone,
        )
        used = [table.locate(name) for name in columns.names()]
        if twice := [table.names[column] for column in used if used.count(column) > 1]:
            raise TableError(f"Column {quoted(twice[0])} is named twice among target, time, inputs and key.")
        for column in used[: len(columns.numeric())]:
            _require_numbers(table, column)
        if not request.inputs and not request.no_inputs:
            table.find_all_names()
            columns.is_per_key = bool(columns.key) and table.is_live and table.is_self_describing
            others = [column for column in range(len(table.names)) if column not in used and table.is_named(column)]
            columns.inputs = [
                table.names[column] if len(table.matches(table.names[column])) == 1 else str(column + 1)
                for column, kind in table.kinds(others).items()
                if kind == "number"
            ]
        if not columns.numeric():
            raise TableError(f"{table.source} has no column of numbers to watch, only {listing(table.names)}.")
        return columns

    def numeric(self) -> list[str]:
        """The target, if there is one, and the inputs."""
        return [*([] if self.target is None else [self.target]), *self.inputs]

    def names(self) -> list[str]:
        """Every column used."""
        return [*self.numeric(), *self.time, *filter(None, [self.key])]

    def confirm(self, table: Table, request: Request, former_names: Sequence[str], state: str) -> None:
        """Raise unless `table` has these columns, which were saved in `state`, and `request` asks for no others.

        JSON may leave fields out, except in a file where a field that is not among `former_names` suggests a new name.
        """
        remedy = "Use the same columns, or start a new state file."
        for name in self.names():
            if not table.matches(name):
                table.find_all_names()
            try:
                table.locate(name, may_come=table.is_live or set(table.names) <= {*former_names, *table.awaited})
            except TableError as error:
                raise TableError(f"The columns have changed: {state} needs {quoted(name)}. {remedy} {error}") from None
        if request.time_zone not in (None, self.time_zone):
            before = f"with --time-zone {self.time_zone}" if self.time_zone else "without --time-zone"
            raise TableError(f"{state} was made {before}. Leave the option out, or start a new state file.")
        roles = (
            ("--target", self.numeric()[:1], request.target),
            ("--time", self.time, request.time),
            ("--inputs", self.inputs, "" if request.no_inputs else request.inputs),
            ("--key", [self.key] if self.key else [], request.key),
        )
        for option, saved, typed in roles:
            asked = [table.matches(name) for name in split_list(typed or "", table.names)]
            if typed is not None and sorted(asked) != sorted([table.locate(name)] for name in saved):
                before = f"with {option} {','.join(saved)}" if saved else f"without {option}"
                raise TableError(f"The columns have changed: {state} was made {before}. {remedy}")

    def labels(self) -> list[str]:
        """The names of the time and key columns in results."""
        names = [self.time[0] if len(self.time) == 1 else "time"] if self.time else []
        return [*names, *filter(None, [self.key])]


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
