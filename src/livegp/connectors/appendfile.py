"""Files that only grow, and that a resumed run cuts back to where its state stood."""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_CHECKED_BYTES = 1024  # several results, which two different files never share


def read_bytes(path: str, start: int, count: int) -> bytes:
    """Some bytes of a file."""
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(count)


class Mark(NamedTuple):
    """A file's length, with a CRC-32 of the bytes just before that."""

    path: str
    length: int
    checksum: int

    @classmethod
    def at(cls, path: str, length: int) -> "Mark":
        """Describe the file up to `length`."""
        last = read_bytes(path, max(0, length - _CHECKED_BYTES), min(length, _CHECKED_BYTES))
        return cls(os.path.realpath(path), length, zlib.crc32(last))

    def fits(self, path: str) -> bool:
        """Whether this is the marked file, perhaps grown or moved since."""
        if not os.path.isfile(path) or os.path.getsize(path) < self.length:
            return False
        now = Mark.at(path, self.length)
        # A header alone does not identify a file.
        is_told = now.path == self.path or b"\n" in read_bytes(path, 0, min(self.length, 1 << 16))[:-1]
        return now.checksum == self.checksum and is_told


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

    def write(self, data: bytes) -> None:
        """Append all of `data`."""
        rest = memoryview(data)
        with self._named():
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]

    def cut(self, length: int) -> None:
        """Drop everything after `length` bytes."""
        os.ftruncate(self._descriptor, length)

    def sync(self) -> None:
        """Force the contents to disk."""
        with self._named():
            os.fsync(self._descriptor)

    def mark(self) -> Mark | None:
        """Force the contents to disk and describe their end."""
        if not self.is_regular:
            return None
        self.sync()
        if not os.path.exists(self.path) or not os.path.samestat(os.stat(self.path), os.fstat(self._descriptor)):
            return None  # it was moved away, and the next run starts a new one
        return Mark.at(self.path, self.size())

    def close(self) -> None:
        """Close the file."""
        os.close(self._descriptor)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename = self.path
            raise
