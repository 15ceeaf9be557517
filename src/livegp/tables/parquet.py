"""Parquet files, a batch of rows at a time."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from livegp.core.arrays import Array
from livegp.tables.options import TableError
from livegp.tables.rows import BLOCK_ROWS, Contents, Rows


def read_parquet(file: BinaryIO) -> Contents:
    """Open a Parquet file. Line numbers count its rows from 1."""
    with _explained():
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        return _contents(parquet.schema_arrow, parquet.iter_batches(BLOCK_ROWS, use_threads=False))


def parquet_files(folder: str | os.PathLike[str]) -> list[str]:
    """The Parquet files under `folder`, in the order of their rows."""
    found = (path for path in Path(folder).rglob("*") if path.suffix in (".parquet", ".parq", ".pq") and path.is_file())
    # Names that start with . or _ are a writer's unfinished work, and part.10 follows part.9.
    paths = [str(path) for path in found if not any(part[0] in "._" for part in path.relative_to(folder).parts)]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    if not paths:
        raise TableError("It is a folder, with no Parquet files in it. Give a file's path.")
    return paths


def read_parquet_folder(folder: str | os.PathLike[str]) -> Contents:
    """Open the Parquet files under `folder` as one table. A subfolder ``name=value`` gives a column."""
    import pyarrow.dataset

    paths = parquet_files(folder)
    with _explained():
        dataset = pyarrow.dataset.dataset(
            paths, format="parquet", partitioning="hive", partition_base_dir=str(Path(folder))
        )
        scans = (
            part.to_batches(dataset.schema, batch_size=BLOCK_ROWS, use_threads=False)
            for part in dataset.get_fragments()
        )
        return _contents(dataset.schema, chain.from_iterable(scans))


def _contents(schema: Any, batches: Iterator[Any]) -> Contents:
    names = ["" if re.match("__index_level_|__null_dask_index__", name) else name for name in schema.names]
    return Contents(names, _blocks(batches), decimal=".")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file is damaged or incomplete ({str(error).strip()}).") from error


def _blocks(batches: Iterator[Any]) -> Iterator[Rows]:
    first_line = 1
    with _explained():
        for batch in batches:
            yield arrow_rows(batch, first_line)
            first_line += len(batch)


def arrow_rows(batch: Any, first_line: int) -> Rows:
    """An Arrow record batch as a block of rows."""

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
