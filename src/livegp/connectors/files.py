"""Bytes as they arrive in a pipe or a growing file."""

import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from livegp.tables.opening import CHUNK_BYTES, NOT_FOR_PIPES, is_packed, unzipped
from livegp.tables.options import TableError

Tick = Callable[[], None]

WAIT_SECONDS = 0.1
_POLL_SECONDS = 0.02
_REMEMBERED_BYTES = 256
_DATE = r"20\d\d-?(?:0[1-9]|1[0-2])-?[0-3]\d"


def pipe_chunks(descriptor: int, tick: Tick) -> Iterator[bytes]:
    """Yield whatever has arrived, until the pipe closes."""
    is_first = True
    while True:
        tick()
        if os.name == "posix" and not select.select([descriptor], [], [], WAIT_SECONDS)[0]:
            continue
        chunk = os.read(descriptor, CHUNK_BYTES)
        if not chunk:
            return
        if is_first and is_packed(chunk):
            raise TableError(NOT_FOR_PIPES)
        is_first = False
        yield chunk


def rotating_files(
    path: str, last_inode: int | None, last_seen: int, results: str | None, tick: Tick
) -> Iterator[tuple[BinaryIO, Iterator[bytes]]]:
    """Yield each file that comes to stand at `path`, once it holds something, with its chunks.

    First come those rotated away since the file `last_inode` was followed, at `last_seen` nanoseconds since 1970.
    The run's own `results`, a real path, are never one of them.
    """
    for missed in [] if last_inode is None else _rotated(Path(path), last_inode, last_seen, results):
        with open(missed, "rb", buffering=0) as file:
            yield file, _growing_chunks(file, path, tick) if _is_text(missed) else _ticking(unzipped(file), tick)
    while True:
        while not _status(path)[1]:
            tick()
            time.sleep(_POLL_SECONDS)
        if not _is_text(path):
            raise TableError(f"--follow needs a plain text file, and {path} is not one. Leave --follow out.")
        with open(path, "rb", buffering=0) as file:
            yield file, _growing_chunks(file, path, tick)


def _rotated(path: Path, last_inode: int, last_seen: int, results: str | None) -> list[str]:
    """The file read last, if it was renamed within its folder, and the later rotations of `path`, oldest first."""
    stem, suffix = re.escape(path.stem), re.escape(path.suffix)
    forms = [rf"{stem}{suffix}[-._]\d[-\d._T]*"]
    # A number before the suffix, as in pump_2.csv, may well name another log, unless it is a date and this one moved.
    if _status(str(path))[0] != last_inode:
        forms.append(rf"{stem}[-._]{_DATE}[-\d._T]*{suffix}")
    entries = [e for e in os.scandir(path.parent) if e.name.startswith(path.stem) and e.name != path.name]
    entries = [e for e in entries if os.path.realpath(e.path) != results]
    for entry in entries:
        if entry.inode() == last_inode and _has_text(entry):
            forms.append(stem + re.sub(r"\d+", r"\\d+", re.escape(entry.name.removeprefix(path.stem))))
            last_seen = min(last_seen, entry.stat().st_mtime_ns)
    form = re.compile(rf"(?:{'|'.join(forms)})(?:\.gz)?")
    missed = [e for e in entries if form.fullmatch(e.name) and e.stat().st_mtime_ns >= last_seen and _has_text(e)]
    missed.sort(key=lambda entry: (entry.stat().st_mtime_ns, entry.inode() != last_inode))
    return [entry.path for entry in missed]


def _has_text(entry: os.DirEntry[str]) -> bool:
    if not entry.is_file():
        return False
    if not entry.name.endswith(".gz"):
        return bool(entry.stat().st_size) and _is_text(entry.path)
    with open(entry, "rb") as file:
        return any(unzipped(file))


def _ticking(chunks: Iterator[bytes], tick: Tick) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        tick()


def _growing_chunks(file: BinaryIO, path: str, tick: Tick) -> Iterator[bytes]:
    """Yield what is written to `file`, until it is cut short or another file has taken over at `path`."""
    own_inode, last = os.fstat(file.fileno()).st_ino, b""
    while True:
        tick()
        inode, size = _status(path)  # before reading, so that the writer's last rows are not missed
        file.seek(-len(last), os.SEEK_CUR)
        if file.read(len(last)) != last:
            return
        if chunk := file.read(CHUNK_BYTES):
            last = (last + chunk)[-_REMEMBERED_BYTES:]
            yield chunk
        elif size and inode != own_inode:
            return
        else:
            time.sleep(_POLL_SECONDS)


def _status(path: str) -> tuple[int | None, int]:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_ino, status.st_size
    return None, 0


def _is_text(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return not is_packed(file.read(8))
