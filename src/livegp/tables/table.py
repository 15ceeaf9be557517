"""A table of any format, read block by block, with its columns' names and kinds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from livegp.core.arrays import Array
from livegp.tables import names as naming
from livegp.tables.numbers import NumberReader, Problems, decimal_mark, is_number
from livegp.tables.options import ReadOptions, TableError, quoted
from livegp.tables.rows import BLOCK_ROWS, MAX_COLUMNS, SAMPLE_LINES, Contents, Rejection, Rows
from livegp.tables.times import is_moment

Kind = Literal["number", "time", "text", "empty"]

_PROBED_CELLS = 50  # enough for a clear majority
_PROBED_COLUMNS = 100  # a decimal mark shows within these, if at all
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "average", "mean", "合计"}


class Table:
    """An open table. Iterating gives its blocks of rows, once.

    Parameters
    ----------
    source
        What messages call it.
    reopen
        Opens it afresh, to look ahead. A pipe or feed has none.
    is_live
        Whether further rows may be yet to come.
    is_midstream
        Whether it is joined wherever it has got to, as a topic is, and so has no first row of its own.

    Attributes
    ----------
    names
        Those of JSON grow as further fields appear.
    sample
        The first block.
    is_in_history
        Whether a midstream table is joined so far back that its rows may be older than any that can be compared.
    awaited
        Names that `locate` accepted before they had appeared.
    """

    def __init__(
        self,
        source: str,
        contents: Contents,
        options: ReadOptions,
        reopen: Callable[[], Any] | None = None,
        is_live: bool = False,
        is_midstream: bool = False,
    ) -> None:
        if len(contents.names) > MAX_COLUMNS:
            raise TableError(f"{source} has more than {MAX_COLUMNS:,} columns. A table has one row per reading.")
        self.source, self.reopen, self.is_live, self.is_midstream = source, reopen, is_live, is_midstream
        self.notes, self.is_self_describing = contents.notes, contents.self_describing
        self.share_read: Callable[[], float] | None = None
        self.bytes_read: Callable[[], int] | None = None
        self.inode: int | None = None
        self.is_in_history = False
        self.awaited: list[str] = []
        self._contents, self.options = contents, options
        self._readers: dict[int, NumberReader] = {}
        self._index = naming.NameIndex()
        self._may_hide_names = contents.self_describing and not is_live
        self._blocks = contents.blocks if is_live else _without_totals(contents.blocks)
        self.sample = Rows([], lambda column: [])
        self.next_sample()
        if not self.names:
            raise TableError(f"{source} is empty.")

    def __iter__(self) -> Iterator[Rows]:
        return chain([self.sample], self._blocks)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        names = self._index.names
        for name in self._contents.names[len(names) :]:
            self._index.add(naming.clean(name) or f"column{len(names) + 1}")
        return names

    def next_sample(self) -> bool:
        """Make the next block with any rows the sample. Returns False if no block is left."""
        former = self.sample
        rejected: list[Rejection] = []
        for rows in self._blocks:
            rejected += rows.rejected
            self.sample, rows.rejected = rows, rejected
            if len(rows) or len(rejected) > SAMPLE_LINES:
                break
        return self.sample is not former

    def read_ahead(self) -> Iterator[Rows]:
        """Yield all blocks of a file, leaving this table where it is. A pipe or feed gives none."""
        if self.reopen:
            with self.reopen() as again:
                again._contents.names[:] = self._contents.names  # so that JSON fields keep their positions
                yield from again
                self._contents.names += again._contents.names[len(self._contents.names) :]

    def find_all_names(self) -> None:
        """Read ahead in a JSON file, for fields that its first rows lack."""
        if self._may_hide_names:
            self._may_hide_names = False
            for _ in self.read_ahead():
                pass

    def is_named(self, column: int) -> bool:
        """False for a column such as a frame's index, which has no name where others have."""
        return bool(self._contents.names[column].strip()) or not any(self._contents.names)

    def matches(self, name: str) -> list[int]:
        """The positions of the columns that `name` may mean."""
        return self._index.matches(name) if self.names else []

    def locate(self, name: str, may_come: bool = False) -> int:
        """The position of a column. With `may_come`, a JSON field that has not yet appeared is accepted."""
        if not may_come and not self.matches(name):
            self.find_all_names()
        found = self.matches(name)
        if len(found) > 1:
            options = ", ".join(f"{column + 1} ({quoted(self.names[column])})" for column in found[:5])
            raise TableError(f"{quoted(name)} fits several columns of {self.source}. Give one by position: {options}.")
        if found:
            return found[0]
        if not (may_come and self.is_self_describing):
            raise naming.unknown_column(name, self.names, self.source)
        self.awaited.append(name)
        self._contents.names.append(name)
        return len(self.names) - 1

    def kind(self, column: int) -> Kind:
        """What most of a column's cells hold, in the first block."""
        return _kind(self._probe(column))

    def kinds(self, columns: Iterable[int]) -> dict[int, Kind]:
        """As `kind`, but reading ahead in a file for columns that start empty, as a sensor fitted later does."""
        kinds = {column: self.kind(column) for column in columns}
        blocks = self.read_ahead()
        while (empty := [c for c, kind in kinds.items() if kind == "empty"]) and (
            rows := next(blocks, None)
        ) is not None:
            kinds |= {column: _kind(self._probe(column, rows)) for column in empty}
        return kinds

    def read_numbers(self, rows: Rows, column: int) -> tuple[Array, Problems]:
        """A column's values in a block, NaN where missing, and why any are unreadable."""
        reader = self.number_reader(column)
        floats = rows.floats(column)
        try:
            return reader.read(rows.cells(column)) if floats is None else reader.screen(floats)
        except TableError as error:
            raise TableError(f"In column {quoted(self.names[column])} of {self.source}, {error}") from None

    def number_reader(self, column: int) -> NumberReader:
        """The column's reader. Its own cells settle the decimal mark, or else the other columns do."""
        if column not in self._readers:
            fixed = self.options.decimal or self._contents.decimal
            mark = fixed or decimal_mark(self._probe(column)) or self._common_decimal_mark
            self._readers[column] = NumberReader(mark, self.options.missing)
        return self._readers[column]

    def _probe(self, column: int, rows: Rows | None = None) -> list[str]:
        """Some cells that are not missing, from all over `rows` or else the sample."""
        is_missing = NumberReader(None, self.options.missing).is_missing
        cells = (self.sample if rows is None else rows).cells(column)
        missing = {cell for cell in spread(cells) if is_missing(cell)}
        present = [cell for cell in cells if cell not in missing] if missing else cells
        return [cell for cell in spread(present) if not is_missing(cell)]

    @cached_property
    def _common_decimal_mark(self) -> str | None:
        marks = {decimal_mark(self._probe(column)) for column in range(min(len(self.names), _PROBED_COLUMNS))} - {None}
        return marks.pop() if len(marks) == 1 else None


def spread(cells: Sequence[str]) -> Sequence[str]:
    """Some cells from all over a block."""
    return cells[:: len(cells) // _PROBED_CELLS | 1]


def _kind(cells: Sequence[str]) -> Kind:
    if not cells:
        return "empty"
    if 2 * sum(map(is_number, cells)) >= len(cells):
        return "number"
    return "time" if 2 * sum(map(is_moment, cells)) > len(cells) else "text"


def _without_totals(blocks: Iterator[Rows]) -> Iterator[Rows]:
    """Reject a last row of totals, whose numbers would otherwise pass for a reading."""
    before = last = None
    for rows in blocks:
        if last is not None and (len(rows) or len(last.rejected) > BLOCK_ROWS):
            yield last
            before, last = last, None
        if last is None:
            last = rows
        else:
            last.rejected += rows.rejected
    if last is None:
        return
    cells = [cell for rows in (before, last) if rows and len(last) for cell in rows.cells(0)[-SAMPLE_LINES:]]
    labels = [cell.strip(" :").lower() for cell in cells]
    if len(labels) > 1 and labels[-1] in _TOTALS and labels.count(labels[-1]) == 1:
        whole = last
        last = Rows(whole.lines[:-1], lambda column: whole.cells(column)[:-1], whole.rejected)
        last.rejected.append((whole.lines[-1], "it is a row of totals"))
    yield last
