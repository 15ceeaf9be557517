"""A file of named entries that grows by those which change (docs/file-format.md).

Entries and an index of them are appended and forced to disk. Only then does the header point to that index, so a
crash at any moment leaves the last commit, and readers need no lock.
"""

import json
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

from livegp.storage.atomic import atomic_write

MAGIC = b"\x89livegp\n"

_HEADER = struct.Struct("<8sQQ")  # the magic, and the start and length of the latest index, within one disk sector
_SLACK_BYTES = 1 << 22  # that a small file may waste before it is written afresh

# Its contents, or what fetches them as they are written; and a note in the index that can be read without them.
Entry = tuple[bytes | Callable[[], bytes], Any]


class Shelf:
    """The entries at `path`, as they were when it was opened or last committed. Its file may be replaced meanwhile.

    Attributes
    ----------
    index
        By name, in order of first appearance: an entry's start, length and note.
    """

    def __init__(self, path: str | None = None) -> None:
        self.index: dict[str, list[Any]] = {}
        self._close: Callable[[], Any] = lambda: None
        self._path, self._latest, self._lock = path, [_HEADER.size, 0], threading.RLock()
        if path:
            self._open(path)
            self._latest = place = list(_HEADER.unpack(self._bytes(0, _HEADER.size))[1:])
            commits: list[Any] = []
            while place[1] or not commits:
                commits.append(json.loads(zlib.decompress(self._bytes(*place))))
                if commits[-1]["previous"][0] >= place[0] and commits[-1]["previous"][1]:
                    raise ValueError("its indexes form a loop")
                place = commits[-1]["previous"]
            for commit in reversed(commits):
                self._apply(commit["entries"], commit["dropped"])

    def read(self, name: str) -> bytes:
        """The contents of an entry."""
        with self._lock:
            return self._bytes(*self.index[name][:2])

    def commit(self, path: str, changed: Mapping[str, Entry], dropped: Iterable[str]) -> None:
        """Save these changes at `path`, all or none. The file is written afresh once half of it is waste."""
        with self._lock:
            if not (self._path and os.path.exists(path) and os.path.samestat(os.stat(path), self._status)):
                self._rewrite(path, changed, set(dropped))
                return
            with open(path, "r+b") as file:
                file.seek(0, os.SEEK_END)
                entries, latest = _append(file, changed.items(), dropped := list(dropped), self._latest)
                os.fsync(file.fileno())
            self._latest = latest
            self._apply(entries, dropped)
            if sum(latest) > 2 * sum(entry[1] for entry in self.index.values()) + _SLACK_BYTES:
                with suppress(OSError):  # a full disk or a reader on Windows only puts this off
                    self._rewrite(path, {}, set())

    def _rewrite(self, path: str, changed: Mapping[str, Entry], dropped: set[str]) -> None:
        names = [name for name in self.index | dict(changed) if name not in dropped]
        whole = ((name, changed.get(name) or (self.read(name), self.index[name][2])) for name in names)
        is_open = True
        try:
            with atomic_write(path) as file:
                file.write(bytes(_HEADER.size))
                index, latest = _append(file, whole, [], [0, 0])
                if os.name == "nt" and self._path:  # where an open file cannot be replaced
                    self._close()
                    is_open = False
            self.index, self._latest, self._path, is_open = index, latest, path, False
        finally:
            if not is_open:
                self._open(str(self._path))

    def _open(self, path: str) -> None:
        self._close()
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._status, self._close = os.fstat(self._file.fileno()), weakref.finalize(self, self._file.close)

    def _bytes(self, start: int, length: int) -> bytes:
        if start + length > os.fstat(self._file.fileno()).st_size:
            raise ValueError("it is cut short")
        self._file.seek(start)
        return self._file.read(length)

    def _apply(self, entries: dict[str, list[Any]], dropped: Iterable[str]) -> None:
        self.index |= entries
        for name in dropped:
            del self.index[name]


def _append(
    file: BinaryIO, entries: Iterable[tuple[str, Entry]], dropped: list[str], previous: list[int]
) -> tuple[dict[str, list[Any]], list[int]]:
    """Write entries and their index, and then point the header there. Return that index and its place."""
    index = {
        name: [file.tell(), file.write(contents() if callable(contents) else contents), note]
        for name, (contents, note) in entries
    }
    text = json.dumps({"previous": previous, "entries": index, "dropped": dropped}, separators=(",", ":"))
    place = [file.tell(), file.write(zlib.compress(text.encode(), 1))]
    file.flush()
    os.fsync(file.fileno())
    file.seek(0)
    file.write(_HEADER.pack(MAGIC, *place))
    file.flush()
    return index, place
