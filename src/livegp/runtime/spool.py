"""Rows that wait on disk, so that memory stays bounded."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from typing import Any


class Spool:
    """Items in a private temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def add(self, item: Any) -> Any:
        """Put an item at the end, and return it."""
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file)
        return item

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
