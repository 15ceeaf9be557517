"""Columns to CSV or JSON Lines. Numbers keep every digit, and text can never become a spreadsheet formula."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import orjson

from livegp.storage import atomic_write
from livegp.tables.options import TableError
from livegp.tables.rows import BLOCK_ROWS

Columns = Mapping[str, Any]

_FORMULA = re.compile(r"(?![-+]?[\d.]+(?:e[-+]?\d+)?\Z)(?:\s*[-+=@＝＋－＠]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


class Verbatim(list[str]):
    """A column of text that this package made itself, such as ISO times, and that needs no escaping."""


def is_json_path(path: str | os.PathLike[str]) -> bool:
    """Whether results written to `path` are JSON Lines rather than CSV. Other formats are refused."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip"):
        raise TableError(f"Results cannot be written as {suffix}. End the name in .csv or .jsonl.")
    return suffix in (".jsonl", ".ndjson")


def csv_header(names: Sequence[str]) -> bytes:
    """The header line."""
    return ",".join(map(_escape, names)).encode(errors="backslashreplace") + b"\n"


def csv_lines(columns: Sequence[Any]) -> bytes:
    """One line per row. A row's text depends on its own values alone, never on the rest of the block."""
    if not len(columns[0]):
        return b""
    parts: list[Sequence[str]] = []
    for is_float, run in groupby(columns, lambda column: getattr(column, "dtype", None) == np.float64):
        if is_float:
            # orjson writes the shortest exact digits of a whole array, ten times faster than Python's formatting.
            text = orjson.dumps(np.stack(list(run), axis=1), option=orjson.OPT_SERIALIZE_NUMPY)
            inner = str(memoryview(text)[2:-2], "ascii")
            parts.append((inner.replace("null", "") if "n" in inner else inner).split("],["))
        else:
            parts += map(_texts, run)
    pieces = (["", ","] * (len(parts) - 1) + ["", "\n"]) * len(columns[0])
    for position, part in enumerate(parts):
        pieces[2 * position :: 2 * len(parts)] = part
    return "".join(pieces).encode(errors="backslashreplace")


def json_lines(columns: Columns) -> bytes:
    """One object per row, with null for NaN."""
    values = [_plain_values(column) for column in columns.values()]
    return b"".join(orjson.dumps(dict(zip(columns, row, strict=True))) + b"\n" for row in zip(*values, strict=True))


def write_table(path: str | os.PathLike[str] | None, columns: Columns) -> None:
    """Write arrays or lists of equal length to a file, atomically, or to standard output for None or ``"-"``."""
    if path is None or path == "-":
        sys.stdout.buffer.writelines(_pieces(columns, False))
        sys.stdout.buffer.flush()
    else:
        as_json = is_json_path(path)
        with atomic_write(path) as file:
            file.writelines(_pieces(columns, as_json))


def iso_texts(moments: np.ndarray) -> list[str]:
    """Dates as they are written."""
    return [text.removesuffix(".000000") for text in np.datetime_as_string(moments, "us").tolist()]


def _pieces(columns: Columns, as_json: bool) -> Iterator[bytes]:
    if not as_json:
        yield csv_header(list(columns))
    for start in range(0, max(map(len, columns.values())), BLOCK_ROWS):
        block = {name: column[start : start + BLOCK_ROWS] for name, column in columns.items()}
        yield json_lines(block) if as_json else csv_lines(list(block.values()))


def _plain_values(column: Any) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return [value.item() if isinstance(value, np.generic) else value for value in column]
    if column.dtype.kind == "M":
        return iso_texts(column)
    return column.tolist()


def _texts(column: Any) -> Sequence[str]:
    if isinstance(column, Verbatim):
        return column
    if getattr(column, "dtype", None) == np.bool_:
        return (column.view(np.uint8) + ord("0")).tobytes().decode()
    texts = ["" if value is None or value != value else str(value) for value in _plain_values(column)]
    escaped = {text: _escape(text) for text in set(texts)}
    return [escaped[text] for text in texts]


def _escape(text: str) -> str:
    # A spreadsheet set to semicolons or tabs starts a new cell there, whatever the quotes say.
    text = "".join("'" + part if _FORMULA.match(part) else part for part in re.split(r"(?<=[;\t\r\n])", text))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
