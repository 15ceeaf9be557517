"""How a table's rows become batches."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from livegp.core.arrays import LARGEST
from livegp.runtime.batch import Batch, Item
from livegp.runtime.columns import Columns, Request
from livegp.runtime.models import MOST_KEYS
from livegp.runtime.order import in_time_order
from livegp.runtime.tally import Tally
from livegp.runtime.texts import read_labels
from livegp.runtime.zones import LocalClock
from livegp.tables import ReadOptions, Table, TableError, open_table
from livegp.tables.clock import TimeReader
from livegp.tables.names import clean, unknown_column
from livegp.tables.numbers import Problems, is_number
from livegp.tables.options import quoted
from livegp.tables.rows import Rejection, Rows, refuse_rejected

_ZONED = re.compile("T.*[-+Z]")
# Databases write the calendar's ends for an unknown date, and a zone or a step would carry those beyond it.
_FIRST_DATE, _LAST_DATE = np.datetime64("0001-01-03", "us"), np.datetime64("9999-01-01", "us")
_MOST_STRAY_MESSAGES = 1000  # more than these before any data suggest a mistyped name


def choose_columns(table: Table, request: Request, tally: Tally) -> Columns:
    """The columns of a new run, from the first rows that hold data. Messages before those are bad rows."""
    while (name := request.awaited(table)) and tally.bad + len(table.sample) < _MOST_STRAY_MESSAGES:
        strays = [(line, f"it has no field {quoted(name)}") for line in table.sample.lines]
        tally.reject(table, sorted(table.sample.rejected + strays))
        if not table.next_sample():
            raise unknown_column(name, table.names, table.source)
    if not len(table.sample):
        raise TableError(f"{table.source} has no rows of data.{first_fault(table.sample.rejected)}")
    return Columns.choose(table, request)


def first_fault(rejected: Iterable[Rejection]) -> str:
    """A sentence on the first bad line, if there is one."""
    return next((f" Line {line}: {reason}." for line, reason in rejected), "")


class BatchReader:
    """Turns one table's rows into batches. It records in `columns` what it settles about the times.

    If the table `may_grow`, a last row that seems half written is bad.
    """

    def __init__(self, table: Table, columns: Columns, may_grow: bool = False) -> None:
        self._table, self._columns, self._may_grow = table, columns, may_grow
        self._has_target = columns.target in columns.names(table)
        numeric = [] if columns.tags else columns.numeric()[: self._has_target] + columns.inputs
        self._numeric = [table.locate(name, may_come=True) for name in numeric]
        self._key = None if columns.key is None else table.locate(columns.key, may_come=True)
        self._cleaned = lru_cache(MOST_KEYS)(clean)
        self._clock = LocalClock(columns.time_zone) if columns.time_zone else None
        self._times = None
        if columns.time:
            positions = [table.locate(name, may_come=True) for name in columns.time]
            self._times = times = TimeReader(table, positions, columns.date_order, columns.is_dated)
            if columns.is_dated not in (None, times.is_dated):
                now, before = ("dates", "numbers") if times.is_dated else ("numbers", "dates")
                raise TableError(f"The times in {table.source} are {now}, but were {before}.")
            if len(table.sample):
                columns.is_dated, columns.date_order = times.is_dated, times.date_order or columns.date_order
        if self._clock and not columns.is_dated:
            raise TableError("--time-zone needs dates. Name their column with --time, or leave it out.")

    def __iter__(self) -> Iterator[Item]:
        """Yield the blocks as they stand in the table."""
        return map(self._read, self._table)

    def oldest_first(self) -> Iterator[Item]:
        """Yield the blocks in the order in which they are to be learned."""
        return in_time_order(iter(self), self._table) if self._times else iter(self)

    def _read(self, rows: Rows) -> Item:
        faults: Problems = {}

        def note(name: str, problems: Problems) -> None:
            for row, problem in problems.items():
                faults.setdefault(row, f"in column {quoted(name)}, {problem}")

        if rows.seems_cut and self._may_grow and len(rows):
            faults[0] = "it seems half written, with too few decimals and no line end"
        t = stamps = keys = None
        if self._times:
            t, texts, problems = self._times.read(rows)
            stamps = list(texts)
            note(",".join(self._columns.time), problems)
            if t.dtype.kind == "f":
                note(self._columns.time[0], _too_large(t))
            else:
                beyond = np.flatnonzero((t < _FIRST_DATE) | (t > _LAST_DATE)).tolist()
                note(self._columns.time[0], {row: f"{quoted(stamps[row])} stands for no date" for row in beyond})
        elif self._columns.is_stamped:
            t = np.full(len(rows), time.time_ns() // 1000).astype("datetime64[us]")
        batch = self._values(rows, note)
        if self._key is not None:
            keys = list(map(self._cleaned, rows.cells(self._key)))
            if not all(keys):
                note(self._table.names[self._key], {row: "it is empty" for row, key in enumerate(keys) if not key})
            faults = {row: f"{f} ({self._columns.key} {quoted(keys[row])})" for row, f in faults.items()}
        keep = np.ones(len(rows), bool)
        keep[list(faults)] = False
        batch = replace(batch, t=t, stamps=stamps, keys=keys, is_unfinished=rows.is_unfinished).where(keep)
        if batch.stamps and self._columns.is_dated:
            has_zone = bool(_ZONED.search(batch.stamps[0]))
            self._columns.is_zoned = has_zone or self._clock is not None
            if self._clock and not has_zone:
                batch = self._clock.in_utc(batch)
        return batch, sorted(rows.rejected + [(rows.lines[row], fault) for row, fault in faults.items()])

    def _values(self, rows: Rows, note: Callable[[str, Problems], None]) -> Batch:
        """The inputs and the target of a block, whose faults are passed to `note`."""
        if self._columns.is_per_key and self._table.is_live:
            self._take_up_fields(rows)
        values = np.empty((len(rows), len(self._numeric)))
        names = [""] * self._has_target + self._columns.inputs
        for position, (column, name) in enumerate(zip(self._numeric, names, strict=False)):
            if name in self._columns.texts:
                values[:, position] = self._columns.coded(name, read_labels(self._table, column, rows.cells(column)))
            else:
                values[:, position], problems = self._numbers(rows, column)
                note(self._table.names[column], problems)
        if (np.abs(values) > LARGEST).any():
            for position, column in enumerate(self._numeric):
                note(self._table.names[column], _too_large(values[:, position]))
        y = values[:, 0].copy() if self._has_target else np.full(len(rows), np.nan)
        return Batch(values[:, int(self._has_target) :].copy(), y, None, None, None)

    def _take_up_fields(self, rows: Rows) -> None:
        """Make an input of each further field that holds a number."""
        used = {self._table.locate(name, may_come=True) for name in self._columns.names(self._table)}
        for column, name in enumerate(self._table.names):
            if column not in used and any(map(is_number, rows.cells(column))):
                self._columns.inputs.append(name)
                self._numeric.append(column)

    def _numbers(self, rows: Rows, column: int) -> tuple[np.ndarray, Problems]:
        """A cell that would stop a file, such as 1,234, is only a bad row where every restart would meet it again."""
        try:
            return self._table.read_numbers(rows, column)
        except TableError as error:
            if not self._table.is_midstream:
                raise
            if len(rows) == 1:
                return np.array([np.nan]), {0: str(error).partition(f"{self._table.source}, ")[2].rstrip(".")}
        alone = [self._numbers(Rows([0], {column: [cell]}.__getitem__), column) for cell in rows.cells(column)]
        return np.concatenate([v for v, _ in alone]), {row: p[0] for row, (_, p) in enumerate(alone) if p}


def _too_large(values: np.ndarray) -> Problems:
    return dict.fromkeys(np.flatnonzero(np.abs(values) > LARGEST).tolist(), f"the value is beyond ±{LARGEST:g}")


def gathered(items: Iterator[Item], wanted_rows: Callable[[], int]) -> Iterator[Item]:
    """Join batches until each has `wanted_rows`. An unfinished row stays alone."""
    for batch, rejected in items:
        batches, count, wanted = [batch], len(batch), wanted_rows()
        while count + len(rejected) < wanted and (item := next(items, None)):
            batches.append(item[0])
            count, rejected = count + len(item[0]), rejected + item[1]
        if batches[-1].is_unfinished and len(batches) > 1:
            yield Batch.joined(batches[:-1]), rejected
            batches, rejected = batches[-1:], []
        yield Batch.joined(batches), rejected


def read_stream(path: str, options: ReadOptions, request: Request) -> tuple[Columns, Batch]:
    """Read all of a file, with columns chosen as for a run. A bad row is an error."""
    with open_table(path, options, request.names()) as table:
        columns = Columns.choose(table, request)
        return columns, read_whole(table, columns)


def read_whole(table: Table, columns: Columns) -> Batch:
    """Read these columns of all of a table. A bad row is an error."""
    batches = []
    for batch, rejected in BatchReader(table, columns).oldest_first():
        refuse_rejected(table.source, rejected)
        batches += [batch] if len(batch) else []
    if not batches:
        raise TableError(f"{table.source} has no rows of data.")
    return Batch.joined(batches)
