"""From a path or a stream of bytes to a table. The first bytes tell the format."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from livegp.tables.delimited import read_delimited
from livegp.tables.jsonlines import read_json_lines
from livegp.tables.layout import is_comment
from livegp.tables.options import ReadOptions, TableError
from livegp.tables.rows import SAMPLE_LINES, Contents
from livegp.tables.table import Table
from livegp.tables.text import decode_lines

CHUNK_BYTES = 1 << 17  # small enough for a block to stay in the processor's cache
NOT_FOR_PIPES = "Only plain text can come through a pipe. Give the file's path."
_SAMPLE_BYTES = 1 << 19  # holds SAMPLE_LINES of any but a very wide table
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(
    chunks: Iterable[bytes], options: ReadOptions, wanted: Sequence[str], former_names: Sequence[str] = ()
) -> Contents:
    """Open delimited text or JSON Lines from chunks of bytes."""
    batches = decode_lines(chunks, options.encoding)
    opening: list[str] = []
    first = ""
    for lines in batches:
        opening += lines
        first = next((line for line in lines if line.strip("[ \t") and not is_comment(line)), "")
        if first or len(opening) > SAMPLE_LINES:
            break
    batches = chain([opening] if opening else [], batches)
    if first.lstrip("[ \t").startswith("{"):
        return read_json_lines(batches)
    return read_delimited(batches, options.delimiter, wanted, former_names)


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    wanted: Sequence[str] = (),
    former_names: Sequence[str] = (),
) -> Iterator[Table]:
    """Open a complete file, a folder of Parquet files, or standard input as ``"-"``.

    Parameters
    ----------
    wanted
        Names that the header is expected to hold, which help to find it.
    former_names
        Names for a table that has no header.
    """
    options = options or ReadOptions()
    source = "standard input" if path == "-" else os.fspath(path)
    is_folder = path != "-" and os.path.isdir(path)
    is_file = path != "-" and os.path.isfile(path)
    with ExitStack() as stack:
        try:
            if is_folder:
                from livegp.tables.parquet import parquet_files, read_parquet_files

                contents = read_parquet_files(path, parquet_files(path, options))
            else:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                contents = _read_file(file, options, wanted, former_names)
        except TableError as error:
            raise TableError(f"Cannot read {source}. {error}") from error
        reopen = partial(open_table, path, options, wanted, former_names) if is_file or is_folder else None
        table = Table(source, contents, options, reopen)
        if is_file:
            table.bytes_read = file.tell
            table.share_read = lambda: file.tell() / max(1, os.fstat(file.fileno()).st_size)
        yield table


def is_packed(head: bytes) -> bool:
    """Whether a file that starts with `head` is Parquet, a workbook or gzip, and so not plain text."""
    return head.startswith((b"PAR1\x15", b"\x1f\x8b", *_WORKBOOK_MARKS))


def _read_file(file: Any, options: ReadOptions, wanted: Sequence[str], former_names: Sequence[str]) -> Contents:
    head = file.read(_SAMPLE_BYTES)
    if not is_packed(head):
        return read_text(chain([head], iter(partial(file.read, CHUNK_BYTES), b"")), options, wanted, former_names)
    if not file.seekable():
        raise TableError(NOT_FOR_PIPES)
    file.seek(0)
    if head.startswith(b"PAR1"):
        from livegp.tables.parquet import read_parquet

        return read_parquet(file)
    if head.startswith(_WORKBOOK_MARKS):
        from livegp.tables.workbook import read_workbook

        return read_workbook(file, options.sheet, wanted)
    return read_text(unzipped(file), options, wanted, former_names)


def unzipped(file: BinaryIO) -> Iterator[bytes]:
    """Yield the contents of a gzip file."""
    try:
        yield from iter(partial(gzip.GzipFile(fileobj=file).read, CHUNK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TableError(f"The gzip file is damaged or incomplete ({error}).") from error
