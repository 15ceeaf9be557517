"""Rows from a finished file, a pipe, or a file that grows and is rotated."""

import os
import re
import select
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from livegp.connectors.protocols import WAIT_SECONDS, Source, Tick
from livegp.tables import ReadOptions, Table, TableError, open_table
from livegp.tables.opening import CHUNK_BYTES, NOT_FOR_PIPES, is_packed, read_text, unzipped

_POLL_SECONDS = 0.02  # too short a delay to notice, at next to no load
_REMEMBERED_BYTES = 256  # a few rows, whose change shows that a file was cut short and refilled
_DATE = r"20\d\d-?(?:0[1-9]|1[0-2])-?[0-3]\d"


class File(Source):
    """A table of any format, read to its end."""

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        with open_table(self.address, options, wanted, self.saved.get("header", ())) as table:
            yield table


class Pipe(Source):
    """Standard input or a named pipe, read until it closes."""

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        is_named = self.address != "-"
        with open(self.address if is_named else sys.stdin.fileno(), "rb", buffering=0, closefd=is_named) as pipe:
            contents = read_text(_pipe_chunks(pipe.fileno(), tick), options, wanted, self.saved.get("header", ()))
            yield Table(self.address if is_named else "standard input", contents, options, is_live=True)


class FollowedFile(Source):
    """Each file that comes to stand at a path, after those that were rotated away since the last run."""

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        for name in self._names(tick):
            with open(name, "rb", buffering=0) as file:
                chunks = _growing_chunks(file, self.address, tick) if _is_text(name) else _ticking(unzipped(file), tick)
                form = options, wanted, self.saved.get("header", ())
                table = Table(name, read_text(chunks, *form), options, partial(open_table, name, *form), is_live=True)
                table.inode = os.fstat(file.fileno()).st_ino
                yield table

    def _names(self, tick: Tick) -> Iterator[str]:
        path, inode = self.address, self.saved.get("inode")
        if inode is not None:
            yield from _rotated(Path(path), inode, self.context.saved_at, self.context.own_files)
        while True:
            while not _status(path)[1]:
                tick()
                time.sleep(_POLL_SECONDS)
            if not _is_text(path):
                raise TableError(f"--follow needs a plain text file, and {path} is not one. Leave --follow out.")
            yield path


def _pipe_chunks(descriptor: int, tick: Tick) -> Iterator[bytes]:
    is_first = True
    while True:
        tick()
        if os.name == "posix" and not select.select([descriptor], [], [], WAIT_SECONDS)[0]:
            continue
        if not (chunk := os.read(descriptor, CHUNK_BYTES)):
            return
        if is_first and is_packed(chunk):
            raise TableError(NOT_FOR_PIPES)
        is_first = False
        yield chunk


def _rotated(path: Path, last_inode: int, last_seen: int, own_files: Sequence[str]) -> list[str]:
    """The file read last, if it was renamed within its folder, and the later rotations of `path`, oldest first."""
    stem, suffix = re.escape(path.stem), re.escape(path.suffix)
    forms = [rf"{stem}{suffix}[-._]\d[-\d._T]*"]
    # A number before the suffix, as in pump_2.csv, may well name another log, unless it is a date and this one moved.
    if _status(str(path))[0] != last_inode:
        forms.append(rf"{stem}[-._]{_DATE}[-\d._T]*{suffix}")
    entries = [e for e in os.scandir(path.parent) if e.name.startswith(path.stem) and e.name != path.name]
    entries = [e for e in entries if os.path.realpath(e.path) not in own_files]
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
