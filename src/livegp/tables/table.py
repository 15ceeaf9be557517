"""A table of any format, read block by block, with its columns' names and kinds."""

import gzip
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, BinaryIO, Literal

import numpy as np

from livegp.arrays import Array
from livegp.tables import names as naming
from livegp.tables.delimited import read_delimited
from livegp.tables.jsonlines import read_json_lines
from livegp.tables.layout import is_comment
from livegp.tables.numbers import NumberReader, Problems, decimal_mark, is_number
from livegp.tables.options import ReadOptions, TableError, quoted
from livegp.tables.rows import BLOCK_ROWS, Contents, Rejection, Rows
from livegp.tables.text import decode_lines
from livegp.tables.times import MomentReader, is_clock, is_moment, settle_order

Kind = Literal["number", "time", "text", "empty"]
TimeReader = Callable[[Rows], tuple[np.ndarray, Sequence[str], Problems]]

CHUNK_BYTES = 1 << 17  # small enough for a block to stay in the processor's cache
_SAMPLE_BYTES = 1 << 19
_PROBED_CELLS = 50
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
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
    """

    def __init__(
        self,
        source: str,
        contents: Contents,
        options: ReadOptions,
        reopen: Callable[[], Any] | None = None,
        is_live: bool = False,
    ) -> None:
        self.source, self.reopen, self.is_live = source, reopen, is_live
        self.notes = contents.notes
        self.date_order: str | None = None
        self.share_read: Callable[[], float] | None = None
        self.inode: int | None = None
        self._contents, self.options = contents, options
        self._readers: dict[int, NumberReader] = {}
        self.names = [naming.clean(name) or f"column{number}" for number, name in enumerate(contents.names, 1)]
        self._blocks = contents.blocks if is_live else _without_totals(contents.blocks)
        self.sample = Rows([], lambda column: [])
        rejected: list[Rejection] = []
        for rows in self._blocks:
            self.sample = rows
            rejected += rows.rejected
            if len(rows) or len(rejected) > 1000:
                break
        self.sample.rejected = rejected
        if not self.names:
            raise TableError(f"{source} is empty.")

    def __iter__(self) -> Iterator[Rows]:
        return chain([self.sample], self._blocks)

    def is_named(self, column: int) -> bool:
        """False for a column such as a frame's index, which has no name where others have."""
        return bool(self._contents.names[column].strip()) or not any(self._contents.names)

    def locate(self, name: str, may_come: bool = False) -> int:
        """The position of a column. With `may_come`, a JSON field that has not yet appeared is accepted."""
        found = naming.matches(name, self.names)
        if len(found) > 1:
            options = ", ".join(f"{column + 1} ({quoted(self.names[column])})" for column in found[:5])
            raise TableError(f"{quoted(name)} fits several columns of {self.source}. Give one by position: {options}.")
        if found:
            return found[0]
        if not (may_come and self._contents.self_describing):
            raise naming.unknown_column(name, self.names, self.source)
        self.names.append(name)
        self._contents.names.append(name)
        return len(self.names) - 1

    def kind(self, column: int) -> Kind:
        """What most of a column's cells hold, in the first block."""
        return _kind(self._probe(column))

    def kinds(self, columns: Iterable[int]) -> dict[int, Kind]:
        """As `kind`, but reading ahead in a file for columns that start empty, as a sensor fitted later does."""
        kinds = {column: self.kind(column) for column in columns}
        if self.reopen and "empty" in kinds.values():
            with self.reopen() as again:
                for rows in islice(again, 1, None):
                    empty = [column for column, kind in kinds.items() if kind == "empty"]
                    if not empty:
                        break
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
            fixed = self._contents.decimal or self.options.decimal
            mark = fixed or decimal_mark(self._probe(column)) or self._common_decimal_mark
            self._readers[column] = NumberReader(mark, self.options.missing)
        return self._readers[column]

    def time_reader(
        self, columns: Sequence[int], usual_order: str | None = None, was_dated: bool | None = None
    ) -> TimeReader:
        """A function from a block to its times (floats or ``datetime64[us]``), their texts and their problems.

        What earlier tables of the same source showed, `usual_order` and `was_dated`, serves where this one is silent.
        """

        def cells(rows: Rows) -> Sequence[str]:
            if len(columns) == 1:
                return rows.cells(columns[0])
            return list(map(" ".join, zip(*(rows.cells(column) for column in columns), strict=True)))

        def blocks() -> Iterator[Sequence[str]]:
            yield cells(self.sample)[:200]
            yield cells(self.sample)
            if self.reopen:
                with self.reopen() as again:
                    yield from map(cells, islice(again, 1, None))

        columns = sorted(columns, key=lambda column: self.kind(column) != "time")  # the date before the clock
        sample = _spread([cell for cell in cells(self.sample) if cell.strip()])
        moments, numbers = sum(map(is_moment, sample)), sum(map(is_number, sample))
        is_dated = moments >= numbers if moments or numbers else was_dated
        if is_dated is None and sample:
            remedy = "Name the date column too, as in --time Date,Time." if is_clock(sample[0]) else "Use ISO 8601."
            raise TableError(f"Times in {self.source} such as {quoted(sample[0])} are not numbers or dates. {remedy}")
        if len(columns) == 1 and not is_dated:
            return partial(self._read_numeric_times, columns[0])
        self.date_order = self.options.date_order or settle_order(blocks(), usual_order, not self.is_live)
        reader = MomentReader(self.date_order)
        return lambda rows: reader.read(cells(rows))

    def _read_numeric_times(self, column: int, rows: Rows) -> tuple[Array, Sequence[str], Problems]:
        values, problems = self.read_numbers(rows, column)
        stamps = rows.cells(column)
        if "".join(stamps).encode().translate(None, b"0123456789.-") or self.number_reader(column).decimal == ",":
            stamps = [
                stamp if stamp.isascii() and _is_plain(stamp, value) else repr(value)
                for stamp, value in zip(stamps, values.tolist(), strict=True)
            ]
        return values, stamps, dict.fromkeys(np.flatnonzero(np.isnan(values)).tolist(), "it is missing") | problems

    def _probe(self, column: int, rows: Rows | None = None) -> list[str]:
        """Some cells that are not missing, from all over `rows` or else the sample."""
        is_missing = NumberReader(None, self.options.missing).is_missing
        cells = (self.sample if rows is None else rows).cells(column)
        missing = {cell for cell in _spread(cells) if is_missing(cell)}
        present = [cell for cell in cells if cell not in missing] if missing else cells
        return [cell for cell in _spread(present) if not is_missing(cell)]

    @cached_property
    def _common_decimal_mark(self) -> str | None:
        marks = {decimal_mark(self._probe(column)) for column in range(min(len(self.names), 100))} - {None}
        return marks.pop() if len(marks) == 1 else None


def _spread(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: len(cells) // _PROBED_CELLS | 1]


def _kind(cells: Sequence[str]) -> Kind:
    if not cells:
        return "empty"
    if 2 * sum(map(is_number, cells)) >= len(cells):
        return "number"
    return "time" if 2 * sum(map(is_moment, cells)) > len(cells) else "text"


def _is_plain(stamp: str, value: float) -> bool:
    return stamp.removeprefix("-").replace(".", "", 1).isdecimal() and float(stamp) == value


def _without_totals(blocks: Iterator[Rows]) -> Iterator[Rows]:
    """Reject a last row of totals, whose numbers would otherwise pass for a reading."""
    last = None
    for rows in blocks:
        if last is not None and (len(rows) or len(last.rejected) > BLOCK_ROWS):
            yield last
            last = None
        if last is None:
            last = rows
        else:
            last.rejected += rows.rejected
    if last is None:
        return
    labels = [cell.strip(" :").lower() for cell in last.cells(0)[-1000:]] if len(last) > 1 else []
    if labels and labels[-1] in _TOTALS and labels.count(labels[-1]) == 1:
        whole = last
        last = Rows(whole.lines[:-1], lambda column: whole.cells(column)[:-1], whole.rejected)
        last.rejected.append((whole.lines[-1], "it is a row of totals"))
    yield last


def read_text(
    chunks: Iterable[bytes], options: ReadOptions, wanted: Sequence[str], former_names: Sequence[str] = ()
) -> Contents:
    """Open delimited text or JSON Lines from chunks of bytes."""
    batches = decode_lines(chunks, options.encoding)
    opening: list[str] = []
    first = ""
    for lines in batches:
        opening += lines
        first = next((line for line in lines if line.strip("[ \t") and not is_comment(line)), "")
        if first or len(opening) > 1000:
            break
    batches = chain([opening] if opening else [], batches)
    if first.lstrip("[ \t").startswith("{"):
        return read_json_lines(batches)
    return read_delimited(batches, options.delimiter, wanted, former_names)


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    wanted: Sequence[str] = (),
    former_names: Sequence[str] = (),
) -> Iterator[Table]:
    """Open a complete file, a folder of Parquet files, or standard input as ``"-"``. Its first bytes tell its format.

    Parameters
    ----------
    wanted
        Names that the header is expected to hold, which help to find it.
    former_names
        Names for a table that has no header.
    """
    options = options or ReadOptions()
    source = "standard input" if path == "-" else os.fspath(path)
    is_folder = path != "-" and os.path.isdir(path)
    is_file = path != "-" and os.path.isfile(path)
    with ExitStack() as stack:
        try:
            if is_folder:
                from livegp.tables.parquet import read_parquet_folder

                contents = read_parquet_folder(path)
            else:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                contents = _read_file(file, options, wanted, former_names)
        except TableError as error:
            raise TableError(f"Cannot read {source}. {error}") from error
        reopen = partial(open_table, path, options, wanted, former_names) if is_file or is_folder else None
        table = Table(source, contents, options, reopen)
        if is_file:
            table.share_read = lambda: file.tell() / max(1, os.fstat(file.fileno()).st_size)
        yield table


def is_packed(head: bytes) -> bool:
    """Whether a file that starts with `head` is Parquet, a workbook or gzip, and so not plain text."""
    return head.startswith((b"PAR1\x15", b"\x1f\x8b", *_WORKBOOK_MARKS))


def _read_file(file: Any, options: ReadOptions, wanted: Sequence[str], former_names: Sequence[str]) -> Contents:
    head = file.read(_SAMPLE_BYTES)
    if not is_packed(head):
        return read_text(chain([head], iter(partial(file.read, CHUNK_BYTES), b"")), options, wanted, former_names)
    if not file.seekable():
        raise TableError("Only plain text can come through a pipe. Give the file's path.")
    file.seek(0)
    if head.startswith(b"PAR1"):
        from livegp.tables.parquet import read_parquet

        return read_parquet(file)
    if head.startswith(_WORKBOOK_MARKS):
        from livegp.tables.workbook import read_workbook

        return read_workbook(file, options.sheet, wanted)
    return read_text(_unzipped(file), options, wanted, former_names)


def _unzipped(file: BinaryIO) -> Iterator[bytes]:
    try:
        yield from iter(partial(gzip.GzipFile(fileobj=file).read, CHUNK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TableError(f"The gzip file is damaged or incomplete ({error}).") from error
