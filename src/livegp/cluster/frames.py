"""Dask frames as the source and the sink of a run."""

import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client

from livegp.connectors.protocols import Context, Cursor, Results, Sink, Source, Tick
from livegp.tables import ReadOptions, Table
from livegp.tables.parquet import arrow_rows
from livegp.tables.rows import BLOCK_ROWS, Contents, Rows


class FrameSource(Source):
    """A pandas frame, or a Dask frame, whose partitions the workers compute one ahead of the reading."""

    def __init__(self, frame: Any, client: Client, saved: Cursor, context: Context) -> None:
        if not isinstance(frame, pd.DataFrame | dd.DataFrame):
            raise TypeError(f"The source must be a Dask frame, a pandas frame or a path, got {type(frame).__name__}.")
        super().__init__("the frame", saved, context)
        self._frame, self._client = frame, client

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        def opened() -> Table:
            parts = map(_arrow, self._partitions())
            first = next(parts)
            contents = Contents(first.column_names, _blocks(chain([first], parts)), decimal=".")
            return Table(self.address, contents, options, lambda: nullcontext(opened()))

        yield opened()

    def _partitions(self) -> Iterator[Any]:
        if isinstance(self._frame, pd.DataFrame):
            yield self._frame
            return
        futures = map(self._client.compute, self._frame.to_delayed())
        current = next(futures)
        for following in chain(futures, [None]):
            yield current.result()
            current = following


def _arrow(frame: Any) -> Any:
    frame = frame.reset_index(drop=frame.index.name is None or frame.index.name in frame.columns)
    mixed = frame.select_dtypes(object, exclude="string").columns
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False, nthreads=1)


def _blocks(parts: Iterator[Any]) -> Iterator[Rows]:
    line = 1
    for batch in chain.from_iterable(part.to_batches(BLOCK_ROWS) for part in parts):
        yield arrow_rows(batch, line)
        line += len(batch)


class FrameSink(Sink):
    """Puts results on the cluster, with times in their own type."""

    def __init__(self, client: Client) -> None:
        self._client, self._parts, self._layout = client, list[Any](), None

    def write(self, results: Results) -> None:
        times = results.details["batch"].t
        frame = pd.DataFrame(results.columns | ({} if times is None else {next(iter(results.columns)): times}))
        self._layout = frame.head(0)
        self._parts.append(self._client.submit(pickle.loads, pickle.dumps(frame), pure=False))

    def frame(self) -> Any:
        """All results as a Dask frame; None if there are none."""
        return dd.from_delayed(self._parts, self._layout) if self._parts else None
