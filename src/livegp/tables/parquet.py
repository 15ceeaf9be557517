"""Parquet files, a batch of rows at a time."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from livegp.core.arrays import Array
from livegp.tables.clock import TimeReader
from livegp.tables.names import split_list
from livegp.tables.numbers import Numeral
from livegp.tables.options import ReadOptions, TableError
from livegp.tables.rows import BLOCK_ROWS, Contents, Rows
from livegp.tables.table import Table
from livegp.tables.times import SUBSECOND_DIGITS

Folder = str | os.PathLike[str]

_RANDOM_NAME = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}")  # a UUID, as pandas and Spark name files
_DATING_ROWS = 16  # date a file even if its first few times are missing


def read_parquet(file: BinaryIO) -> Contents:
    """Open a Parquet file. Line numbers count its rows from 1."""
    return Contents(_shown(_names(file)), _blocks(file, BLOCK_ROWS, 1), decimal=".")


def parquet_files(folder: Folder, options: ReadOptions | None = None) -> list[str]:
    """The Parquet files under `folder`, in the order of their rows: by time, or else by the first column of dates."""
    found = (path for path in Path(folder).rglob("*") if path.suffix in (".parquet", ".parq", ".pq") and path.is_file())
    # Names that start with . or _ are a writer's unfinished work.
    paths = [str(path) for path in found if not any(part[0] in "._" for part in path.relative_to(folder).parts)]
    if not paths:
        raise TableError("It is a folder, with no Parquet files in it. Give a file's path.")
    paths.sort(key=_order_without_times)
    names = _all_names(folder, paths)
    heads = [Rows.joined(list(islice(_parts(folder, [path], names, _DATING_ROWS), 1))) for path in paths]
    opened = partial(Table, os.fspath(folder), options=options or ReadOptions())
    sample = Contents(_shown(names), iter([Rows.joined(heads)]), decimal=".")
    table = opened(sample, reopen=lambda: nullcontext(opened(read_parquet_files(folder, paths))))
    columns = [
        column for name in split_list(table.options.order_by or "", table.names) for column in table.matches(name)
    ]
    dates = (
        c for c in range(len(names)) if table.kind(c) == "time" and table.sample.cells(c)[0][:4].isdecimal()
    )  # year first
    if len(paths) == 1 or not (columns := columns or list(islice(dates, 1))):
        return paths
    reader = TimeReader(table, columns)
    times = {path: reader.read(rows)[0] for path, rows in zip(paths, heads, strict=True)}
    times = {path: own[~np.isnan(own)] for path, own in times.items() if not np.isnan(own).all()}
    falls = sum(int(own[0] > own[-1]) - int(own[0] < own[-1]) for own in times.values()) > 0
    return sorted(times, key=lambda path: times[path].min(), reverse=falls) + [p for p in paths if p not in times]


def read_parquet_files(folder: Folder, paths: Sequence[str]) -> Contents:
    """Open files as one table with all their columns. A subfolder ``name=value`` under `folder` gives one more."""
    names = _all_names(folder, paths)
    return Contents(_shown(names), _parts(folder, paths, names, BLOCK_ROWS), decimal=".")


def _order_without_times(path: str) -> tuple[int, str]:
    """Random names go by when they were written, and part.10 follows part.9."""
    written = os.stat(path).st_mtime_ns if _RANDOM_NAME.search(os.path.basename(path)) else 0
    return written, re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _partition(folder: Folder, path: str) -> dict[str, str]:
    pairs = (
        part.replace("__HIVE_DEFAULT_PARTITION__", "").partition("=")
        for part in Path(path).relative_to(folder).parent.parts
    )
    return {unquote(name): unquote(value) for name, equals, value in pairs if equals}


def _names(file: str | BinaryIO) -> list[str]:
    with _explained():
        return pq.read_schema(file).names


def _all_names(folder: Folder, paths: Sequence[str]) -> list[str]:
    return list({name: None for path in paths for name in (*_names(path), *_partition(folder, path))})


def _shown(names: list[str]) -> list[str]:
    return ["" if re.match("__index_level_|__null_dask_index__", name) else name for name in names]


def _parts(folder: Folder, paths: Sequence[str], names: list[str], size: int) -> Iterator[Rows]:
    """Each file keeps its own types, so that they need not agree."""
    first_line = 1
    for path in paths:
        own_names, shared = _names(path), _partition(folder, path)
        for rows in _blocks(path, size, first_line):
            yield _widened(rows, own_names, names, shared)
            first_line += len(rows)


def _widened(rows: Rows, own_names: list[str], names: list[str], shared: dict[str, str]) -> Rows:
    own = {name: column for column, name in enumerate(own_names)}
    return Rows(
        rows.lines,
        lambda c: rows.cells(own[names[c]]) if names[c] in own else [shared.get(names[c], "")] * len(rows),
        floats=lambda c: rows.floats(own[names[c]]) if names[c] in own else None,
    )


def _blocks(file: str | BinaryIO, size: int, first_line: int) -> Iterator[Rows]:
    with _explained(), pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as parquet:
        for batch in parquet.iter_batches(size, use_threads=False):
            yield arrow_rows(batch, first_line)
            first_line += len(batch)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file is damaged or incomplete ({str(error).strip()}).") from error


def arrow_rows(batch: Any, first_line: int) -> Rows:
    """An Arrow record batch as a block of rows."""

    def cells(column: int) -> Sequence[str]:
        with _explained():
            return _texts(batch.column(column))

    return Rows(range(first_line, first_line + len(batch)), cells, floats=lambda column: _floats(batch.column(column)))


def _texts(values: Any) -> Sequence[str]:
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else getattr(values, "storage", values)
    kind = values.type
    if pa.types.is_duration(kind):
        ticks = values.cast(pa.int64()).to_pylist()
        return ["" if count is None else Numeral(count / 10 ** SUBSECOND_DIGITS[kind.unit]) for count in ticks]
    if pa.types.is_nested(kind) or "binary" in str(kind):
        spell: Any = repr if pa.types.is_nested(kind) else lambda value: value.decode(errors="backslashreplace")
        spell = (lambda value: str(UUID(bytes=value))) if kind == pa.binary(16) else spell
        return ["" if value is None else spell(value) for value in values.to_pylist()]
    texts = [text or "" for text in values.cast(pa.string()).to_pylist()]
    if pa.types.is_timestamp(kind) and kind.unit != "s":
        return [text.replace("." + "0" * SUBSECOND_DIGITS[kind.unit], "") for text in texts]
    is_fraction = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return [text and Numeral(text) for text in texts] if is_fraction else texts


def _floats(values: Any) -> Array | None:
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return None
    if pa.types.is_float32(values.type):  # its shortest digits are what was meant: -999.9, not -999.900024
        values = values.cast(pa.string())
    values = values.cast(pa.float64(), safe=False)
    # Arrow's own conversion to NumPy would import pandas.
    return np.asarray(values.to_pylist() if values.null_count else np.from_dlpack(values), float)
