"""Bytes as they arrive in a pipe or a growing file."""

import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from livegp.tables.options import TableError
from livegp.tables.table import CHUNK_BYTES, is_packed

Tick = Callable[[], None]

WAIT_SECONDS = 0.1
_POLL_SECONDS = 0.02
_REMEMBERED_BYTES = 256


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
            raise TableError("Only plain text can come through a pipe. Give the file's path.")
        is_first = False
        yield chunk


def rotating_files(path: str, last_inode: int | None, tick: Tick) -> Iterator[BinaryIO]:
    """Yield each file that comes to stand at `path`, once it holds something.

    If the file read last, `last_inode`, was renamed within its folder while nobody followed it, it comes first.
    """
    if os.stat(path).st_ino != last_inode:
        stem = Path(path).stem
        for entry in os.scandir(os.path.dirname(path) or "."):
            # Inodes are reused, so the name must be a rotated form of this one too.
            if entry.inode() == last_inode and entry.name.startswith(stem) and _is_text(entry.path):
                with open(entry.path, "rb", buffering=0) as file:
                    yield file
    while True:
        while not _status(path)[1]:
            tick()
            time.sleep(_POLL_SECONDS)
        if not _is_text(path):
            raise TableError(f"--follow needs a plain text file, and {path} is not one. Leave --follow out.")
        with open(path, "rb", buffering=0) as file:
            yield file


def growing_chunks(file: BinaryIO, path: str, tick: Tick) -> Iterator[bytes]:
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
