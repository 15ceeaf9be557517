"""A keyed source as parts, each a batch of checked rows that lies on a worker."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

from livegp.connectors.address import is_mqtt
from livegp.runtime.batch import Batch, Item
from livegp.runtime.columns import Columns
from livegp.runtime.order import is_newest_first
from livegp.runtime.reading import BatchReader
from livegp.tables import ReadOptions, Table, TableError, open_table
from livegp.tables.options import quoted
from livegp.tables.parquet import arrow_rows, parquet_files
from livegp.tables.rows import BLOCK_ROWS, Contents, Rejection

_PART_ROWS = 100_000


class Part(NamedTuple):
    """Good rows, and the lines of the others. `lines` is how far this part moves the line numbers of later ones."""

    batch: Batch
    rejected: list[Rejection]
    lines: int = 0


@sizeof.register(Batch)
def _size(batch: Batch) -> int:
    """Let workers know when to spill to disk. A row's time and key take about 100 bytes."""
    return batch.X.nbytes + 100 * len(batch)


class FileSource:
    """A file in any format, which this process reads and hands out."""

    def __init__(self, table: Table, client: Client) -> None:
        self.table, self._client = table, client

    def parts(self, columns: Columns) -> Iterator[Future]:
        """Yield the future of each `Part`."""
        items: list[Item] = []
        for item in chain(BatchReader(self.table, columns).oldest_first(), [None]):
            items += [item] if item else []
            if items and (item is None or sum(len(batch) for batch, _ in items) >= _PART_ROWS):
                # Unlike scattered data, a task's argument outlives the death of a worker.
                yield self._client.submit(pickle.loads, pickle.dumps(_joined(items)), pure=False)
                items = []


class FrameSource:
    """A Dask frame, whose partitions the workers read."""

    def __init__(self, frame: Any, name: str, options: ReadOptions, client: Client) -> None:
        self._client, self._frame = client, frame
        heads = (frame.partitions[i].head(BLOCK_ROWS, compute=False) for i in range(frame.npartitions))
        head = next((rows for rows in (client.compute(head).result() for head in heads) if len(rows)), None)
        if head is None:
            raise TableError(f"{name} has no rows of data.")
        self.table = _table(head, name, options)

    def parts(self, columns: Columns) -> Iterator[Future]:
        """Yield the future of each `Part`."""
        head, _ = next(iter(BatchReader(self.table, columns)))  # which settles the order of day and month for all parts
        if is_newest_first(head):
            raise TableError(f"The rows of {self.table.source} are sorted newest first. Sort them oldest first.")
        options = replace(self.table.options, date_order=columns.date_order or self.table.options.date_order)
        settled = pickle.dumps((self.table.source, options, columns))
        for partition in self._client.compute(self._frame.to_delayed()):
            yield self._client.submit(_read, partition, settled, pure=False)


@contextmanager
def opened(
    source: Any, options: ReadOptions, wanted: Sequence[str], former_names: Sequence[str], client: Client
) -> Iterator[FileSource | FrameSource]:
    """Open a Dask or pandas frame, a folder of Parquet files, or a complete file."""
    if isinstance(source, str | os.PathLike) and not os.path.isdir(source):
        if source == "-" or is_mqtt(os.fspath(source)):
            raise ValueError("A cluster replays complete files. For a live feed, leave out --scheduler.")
        with open_table(source, options, wanted, former_names) as table:
            yield FileSource(table, client)
        return
    import dask.dataframe as dd
    import pandas as pd

    name = "the frame"
    if isinstance(source, str | os.PathLike):
        name, source = os.fspath(source), dd.read_parquet(parquet_files(os.path.abspath(source)), blocksize="32MiB")
    elif isinstance(source, pd.DataFrame):
        source = dd.from_pandas(source, chunksize=_PART_ROWS, sort=False)
    elif not isinstance(source, dd.DataFrame):
        raise TypeError(f"The source must be a Dask frame, a pandas frame or a path, got {type(source).__name__}.")
    yield FrameSource(source, name, options, client)


def _table(frame: Any, name: str, options: ReadOptions) -> Table:
    import pyarrow as pa

    frame = frame.reset_index(drop=frame.index.name is None or frame.index.name in frame.columns)
    mixed = frame.select_dtypes(object, exclude="string").columns
    table = pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False, nthreads=1)
    starts = range(0, len(table), BLOCK_ROWS)
    blocks = (
        arrow_rows(table.slice(start, BLOCK_ROWS).combine_chunks().to_batches()[0], start + 1) for start in starts
    )
    return Table(name, Contents(table.column_names, blocks, decimal="."), options)


def _read(frame: Any, settled: bytes) -> Part:
    name, options, columns = pickle.loads(settled)
    if not len(frame):
        return Part(Batch(np.empty((0, len(columns.inputs))), np.empty(0), None, None, []), [])
    table = _table(frame, name, options)
    batch, rejected, _ = _joined(list(BatchReader(table, columns)))
    if rejected:  # a frame has no lines to look up, so the key is named too
        keys = [key for rows in _table(frame, name, options) for key in rows.cells(table.locate(columns.key))]
        keys += [""] * (len(frame) - len(keys))
        rejected = [(line, f"{reason} ({columns.key} {quoted(keys[line - 1])})") for line, reason in rejected]
    return Part(batch, rejected, len(frame))


def _joined(items: list[Item]) -> Part:
    return Part(Batch.joined([batch for batch, _ in items]), [line for _, lines in items for line in lines])
