"""Columns to CSV, JSON or Parquet. Numbers keep every digit, and text can never become a spreadsheet formula."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import orjson

from livegp.storage import atomic_write
from livegp.tables.options import TableError
from livegp.tables.rows import BLOCK_ROWS

Columns = Mapping[str, Any]
Block = Sequence[Any]

_CACHED_ROWS = 4096  # whose text stays in the processor's cache
_MOST_ESCAPED = 1 << 17  # texts that are remembered, which is enough for the keys of any fleet
_FORMULA = re.compile(r"(?![-+]?[\d.]+(?:e[-+]?\d+)?\Z)(?:\s*[-+=@＝＋－＠]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_TERMINAL_CODES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_FORMATS = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_FORMATS |= dict.fromkeys(["", ".csv", ".txt", ".dat", ".log", ".out", ".tmp"], "csv")  # these name no other format


class Verbatim(list[str]):
    """A column of times, as ISO 8601 or numbers, that this package spelled itself and that need no escaping."""


def output_format(path: str | os.PathLike[str] | None, grows: bool = False) -> str:
    """The format that a name asks for: csv, jsonl, json or parquet. Any other is refused.

    So are the last two for a file that `grows` under a feed or a state, since they are readable only once complete.
    """
    suffix = os.path.splitext(path or "")[1].lower()
    found = _FORMATS.get(suffix, None if suffix[1:2].isalpha() or suffix == ".7z" else "csv")
    if found is None:
        raise TableError(f"Results cannot be written as {suffix}. End the name in .csv, .jsonl, .json or .parquet.")
    if grows and found in ("json", "parquet"):
        raise TableError(
            f"A {suffix} file cannot be added to, as --state and live feeds need. End the name in .csv or .jsonl."
        )
    return found


def csv_header(names: Sequence[str]) -> bytes:
    """The header line."""
    return ",".join(map(_escape, names)).encode(errors="backslashreplace") + b"\n"


def csv_lines(columns: Sequence[Any]) -> bytes:
    """One line per row. A row's text depends on its own values alone, never on the rest of the block."""
    blocks = (slice(start, start + _CACHED_ROWS) for start in range(0, len(columns[0]), _CACHED_ROWS))
    return b"".join(_csv_block(columns, rows) for rows in blocks)


def _csv_block(columns: Sequence[Any], rows: slice) -> bytes:
    parts: list[Sequence[str]] = []
    for is_float, run in groupby(columns, lambda column: getattr(column, "dtype", None) == np.float64):
        if is_float:
            # orjson writes the shortest exact digits of a whole array, ten times faster than Python's formatting.
            text = orjson.dumps(np.stack([column[rows] for column in run], axis=1), option=orjson.OPT_SERIALIZE_NUMPY)
            inner = str(memoryview(text)[2:-2], "ascii")
            parts.append((inner.replace("null", "") if "n" in inner else inner).split("],["))
        else:
            parts += (column[rows] if isinstance(column, Verbatim) else _texts(column[rows]) for column in run)
    pieces = (["", ","] * (len(parts) - 1) + ["", "\n"]) * len(parts[0])
    for position, part in enumerate(parts):
        pieces[2 * position :: 2 * len(parts)] = part
    return "".join(pieces).encode(errors="backslashreplace")


def json_lines(columns: Columns) -> bytes:
    """One object per row, with null where CSV has an empty cell: for NaN and for empty text."""
    return b"".join(orjson.dumps(row) + b"\n" for row in plain_rows(columns))


def plain_rows(columns: Columns, rows: Sequence[int] | None = None) -> list[dict[str, Any]]:
    """All rows, or those at some positions, as dicts of Python's own values."""
    values = [_plain_values(column if rows is None else [column[row] for row in rows]) for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def write_table(path: str | os.PathLike[str] | None, columns: Columns) -> None:
    """Write arrays or lists of equal length to a file, atomically, or to standard output for None or ``"-"``."""
    count = max(map(len, columns.values()))
    size = count + 1 if output_format(path) == "parquet" else BLOCK_ROWS  # a column's type must suit all its rows
    with table_writer(path, list(columns)) as write:
        for start in range(0, count, size):
            write([column[start : start + size] for column in columns.values()])


@contextmanager
def table_writer(path: str | os.PathLike[str] | None, names: Sequence[str]) -> Iterator[Callable[[Block], Any]]:
    """Yield a function that writes a block of columns. The file appears, complete, on leaving without an error."""
    form = output_format(path)
    with nullcontext(sys.stdout.buffer) if path is None or path == "-" else atomic_write(path) as file:
        with _parquet_writer(file, names) if form == "parquet" else _text_writer(file, names, form) as write:
            yield lambda block: len(block[0]) and write(block)
        file.flush()


def iso_texts(moments: np.ndarray) -> list[str]:
    """Dates as they are written."""
    return [text.removesuffix(".000000") for text in np.datetime_as_string(moments, "us").tolist()]


@contextmanager
def _text_writer(file: BinaryIO, names: Sequence[str], form: str) -> Iterator[Callable[[Block], Any]]:
    before = b"\n"

    def write(block: Block) -> None:
        nonlocal before
        lines = csv_lines(block) if form == "csv" else json_lines(dict(zip(names, block, strict=True)))
        file.write(before + lines[:-1].replace(b"\n", b",\n") if form == "json" else lines)
        before = b",\n"

    file.write({"csv": csv_header(names), "json": b"["}.get(form, b""))
    yield write
    file.write(b"\n]\n" if form == "json" else b"")


@contextmanager
def _parquet_writer(file: BinaryIO, names: Sequence[str]) -> Iterator[Callable[[Block], Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    held: list[Any] = []  # small blocks are gathered into one row group
    writer, count = None, 0

    def write(block: Block, is_last: bool = False) -> None:
        nonlocal writer, count
        if len(block[0]) or not (writer or held):
            held.append(pa.table(list(map(_arrow, block)), list(names)))
            writer, count = writer or stack.enter_context(pq.ParquetWriter(file, held[0].schema)), count + len(block[0])
        if writer and held and (is_last or count >= BLOCK_ROWS):
            writer.write_table(pa.concat_tables(part.cast(writer.schema) for part in held))
            held[:], count = [], 0

    with ExitStack() as stack:
        yield write
        write([[]] * len(names), is_last=True)


def _arrow(column: Any) -> Any:
    import pyarrow as pa

    if isinstance(column, Verbatim):
        stamps = pa.array([re.sub(r"(:\d\d\.\d{6})\d+", r"\1", stamp) for stamp in column], pa.string())
        zone = "UTC" if re.search("T.*[-+Z]", column[0]) else None
        return stamps.cast(pa.timestamp("us", zone) if re.match(r"\d{4}-", column[0]) else pa.float64())
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array(column, from_pandas=True)  # which makes NaN null
        if not pa.types.is_string(array.type):
            return array
    texts = [None if value is None or value != value else str(value) or None for value in column]  # or of mixed types
    return pa.array(texts, pa.string())


def _plain_values(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OU":
        return iso_texts(column) if column.dtype.kind == "M" else column.tolist()
    if set(map(type, column)) == {str}:
        return [text or None for text in column]
    values = (value.item() if isinstance(value, np.generic) else value for value in column)
    return [None if isinstance(value, str) and not value else value for value in values]


def _texts(column: Any) -> Sequence[str]:
    if getattr(column, "dtype", None) == np.bool_:
        return (column.view(np.uint8) + ord("0")).tobytes().decode()
    texts = column.tolist() if getattr(column, "dtype", None) == np.object_ else column
    if not isinstance(texts, list) or set(map(type, texts)) != {str}:
        texts = ["" if value is None or value != value else str(value) for value in _plain_values(texts)]
    return list(map(_escape, texts))


@lru_cache(_MOST_ESCAPED)
def _escape(text: str) -> str:
    text = _TERMINAL_CODES.sub(lambda code: f"\\x{ord(code[0]):02x}", text)
    # A spreadsheet set to semicolons or tabs starts a new cell there, whatever the quotes say.
    text = "".join("'" + part if _FORMULA.match(part) else part for part in re.split(r"(?<=[;\t\r\n])", text))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
