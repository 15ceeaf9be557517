"""Chunks of bytes to lists of whole lines."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from livegp.tables.options import TableError

MAX_LINE_LENGTH = 4_000_000
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")


class Unfinished(list[str]):
    """A last line that has no line end."""


def decode_lines(chunks: Iterable[bytes], encoding: str | None) -> Iterator[list[str]]:
    """Yield the lines that each chunk completes, so that a live row is passed on as it arrives."""
    chunks = iter(chunks)
    head = b""
    for chunk in chunks:
        head += chunk
        if b"\n" in chunk or b"\r" in chunk or len(head) > MAX_LINE_LENGTH:
            break
    try:
        decoder = codecs.getincrementaldecoder(encoding or _encoding(head))(errors="backslashreplace")
    except LookupError:
        raise TableError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252, utf-16 or gbk.") from None
    unfinished, after_return = "", False
    for chunk in chain([head], chunks):
        text = decoder.decode(chunk)
        if not text:
            continue
        text, after_return = text.removeprefix("\n") if after_return else text, text.endswith("\r")
        # A power cut leaves runs of NUL in a log, and joined files leave byte-order marks.
        text = text.replace("\0", "").replace("\ufeff", "").replace("\x1a", "")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = (unfinished + text).split("\n")
        unfinished = lines.pop()
        if len(unfinished) > MAX_LINE_LENGTH:
            raise TableError(f"A line is longer than {MAX_LINE_LENGTH:,} characters. A table has one row per line.")
        if lines:
            yield lines
    if unfinished:
        yield Unfinished([unfinished])


def _encoding(head: bytes) -> str:
    if head.isascii() and b"\0" not in head:
        return "utf-8"
    import chardet

    # Rows of digits say nothing about the encoding, and drown out the few lines that do.
    telling = b"".join(line for line in head.splitlines(keepends=True) if not line.isascii()) or head[:4096]
    encoding = chardet.detect(telling, include_encodings=_UNICODE + _WINDOWS)["encoding"]
    if encoding is None and not telling.isascii():
        raise TableError("This is not a text table, Parquet file or workbook. If it is text, give --encoding.")
    return encoding or "utf-8"
