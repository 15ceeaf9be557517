"""Files that only grow, and that a resumed run cuts back to where its state stood."""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from livegp.storage import storable

_CHECKED_BYTES = 1024


@storable
class Mark(NamedTuple):
    """A file's length, with a CRC-32 of the bytes just before that."""

    path: str
    length: int
    checksum: int


class AppendFile:
    """Unbuffered, so that each write is at once visible to readers."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path = path
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0) | (os.O_TRUNC if overwrite else 0)
        self._descriptor = os.open(path, flags, 0o666)
        self.is_regular = stat.S_ISREG(os.fstat(self._descriptor).st_mode)

    def size(self) -> int:
        """The length in bytes."""
        return os.fstat(self._descriptor).st_size

    def read(self, start: int, count: int) -> bytes:
        """Bytes that the file holds."""
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(count)

    def write(self, data: bytes) -> None:
        """Append all of `data`."""
        rest = memoryview(data)
        with self._named():
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]

    def cut(self, length: int) -> None:
        """Drop everything after `length` bytes."""
        os.ftruncate(self._descriptor, length)

    def rewind(self, mark: Mark | None) -> bool:
        """Cut back to `mark`, and return True, if this is the marked file, perhaps moved since."""
        if mark is None or self.size() < mark.length or self._checksum(mark.length) != mark.checksum:
            return False
        if mark.path != os.path.realpath(self.path) and b"\n" not in self.read(0, min(mark.length, 1 << 16))[:-1]:
            return False  # a header alone does not identify a file
        self.cut(mark.length)
        return True

    def mark(self) -> Mark | None:
        """Force the contents to disk and describe their end."""
        if not self.is_regular:
            return None
        with self._named():
            os.fsync(self._descriptor)
        if not os.path.exists(self.path) or not os.path.samestat(os.stat(self.path), os.fstat(self._descriptor)):
            return None  # it was moved away, and the next run starts a new one
        return Mark(os.path.realpath(self.path), self.size(), self._checksum(self.size()))

    def close(self) -> None:
        """Close the file."""
        os.close(self._descriptor)

    def _checksum(self, length: int) -> int:
        return zlib.crc32(self.read(max(0, length - _CHECKED_BYTES), min(length, _CHECKED_BYTES)))

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = self.path
            raise
