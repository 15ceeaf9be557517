"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from livegp.arrays import Array
from livegp.tables.options import TableError
from livegp.tables.rows import BLOCK_ROWS, Contents, Rows


def read_parquet(file: BinaryIO) -> Contents:
    """Open a Parquet file. Line numbers count its rows from 1."""
    with _explained():
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = parquet.schema_arrow.names
    return Contents(
        ["" if name.startswith("__index_level_") else name for name in names], _blocks(parquet), decimal="."
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file is damaged or incomplete ({str(error).strip()}).") from error


def _blocks(parquet: Any) -> Iterator[Rows]:
    first_line = 1
    with _explained():
        for batch in parquet.iter_batches(BLOCK_ROWS, use_threads=False):
            yield _rows(batch, first_line)
            first_line += len(batch)


def _rows(batch: Any, first_line: int) -> Rows:
    def cells(column: int) -> list[str]:
        values = batch.column(column)
        with _explained():
            if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
                return ["" if value is None else repr(value) for value in values.to_pylist()]
            texts = [text or "" for text in values.cast(pa.string()).to_pylist()]
        if pa.types.is_timestamp(values.type) and values.type.unit != "s":
            zeros = "." + "0" * {"ms": 3, "us": 6, "ns": 9}[values.type.unit]
            return [text.replace(zeros, "") for text in texts]
        return texts

    def floats(column: int) -> Array | None:
        values = batch.column(column)
        if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            return None
        values = values.cast(pa.float64(), safe=False)
        # Arrow's own conversion to NumPy would import pandas.
        return np.asarray(values.to_pylist() if values.null_count else np.from_dlpack(values), float)

    return Rows(range(first_line, first_line + len(batch)), cells, floats=floats)
