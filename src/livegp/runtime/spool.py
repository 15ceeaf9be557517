"""Rows that wait on disk, so that memory stays bounded."""

import os
import pickle
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from livegp.runtime.batch import Batch
from livegp.runtime.ledger import Search

_PATIENCE_SECONDS = 2
_RESENT_ROWS_PER_SECOND = 2000
_BURST_ROWS = 10_000


class Spool:
    """Items in a private temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def add(self, item: Any) -> None:
        """Put an item at the end."""
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file)

    def __iter__(self) -> Iterator[Any]:
        return map(self._load, self._starts)

    def __reversed__(self) -> Iterator[Any]:
        return map(self._load, reversed(self._starts))

    def close(self) -> None:
        """Delete the file."""
        self._file.close()

    def _load(self, start: int) -> Any:
        self._file.seek(start)
        return pickle.load(self._file)


class HeldRows:
    """A pipe's first batches, while `search` finds out whether they are an earlier source sent again."""

    def __init__(self, search: Search) -> None:
        self.search, self.batches, self._began = search, Spool(), time.monotonic()

    def add(self, batch: Batch) -> None:
        """Hold the next rows."""
        self.search.add(batch)
        self.batches.add(batch)

    def is_overdue(self) -> bool:
        """Whether the rows come at the pace of readings. Old rows that are sent again come all at once."""
        return time.monotonic() - self._began > _PATIENCE_SECONDS + self.search.rows / _RESENT_ROWS_PER_SECOND

    def seems_resent(self) -> bool:
        """Whether pace and contents leave no real doubt, although no earlier source has come again whole."""
        return self.search.rows >= _BURST_ROWS and not self.is_overdue() and self.search.has_telling_start()
