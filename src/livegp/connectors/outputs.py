"""Results on standard output or in a file."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from livegp.connectors.appendfile import AppendFile, read_bytes
from livegp.connectors.protocols import Cursor, Results, Sink
from livegp.tables.writer import csv_header, csv_lines, json_lines, output_format, table_writer

_LAST_REQUIRED = "alarm"  # every results file has the columns up to this one; further ones are only ever appended
_HEADER_BYTES = 1 << 20  # room for the names of thousands of columns


def holds_results(path: str) -> bool:
    """Whether `path` is a file that starts as a run's results do."""
    first = read_bytes(path, 0, _HEADER_BYTES).partition(b"\n")[0] if os.path.isfile(path) else b""
    is_table = b",z,alarm" in first or b"score,alarm,event," in first
    return is_table or (first.startswith(b"{") and b'"alarm":' in first)


class StandardOutput(Sink):
    """CSV, flushed as it is written. What has been printed cannot be taken back."""

    wants_replay = False

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._names = names
        self._print(csv_header(names))

    def write(self, results: Results) -> None:
        self._print(csv_lines([results.columns[name] for name in self._names]))

    def _print(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


class WholeFile(Sink):
    """A JSON or Parquet file, which appears when the run ends, however it ends, with the results so far."""

    def __init__(self, path: str) -> None:
        self._path, self._stack = path, ExitStack()

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._names = names
        self._write = self._stack.enter_context(table_writer(self._path, names))

    def write(self, results: Results) -> None:
        self._write([results.columns[name] for name in self._names])

    def close(self) -> None:
        self._stack.close()


class ResultsFile(Sink):
    """A file that holds each result exactly once. Its cursor is its `mark`, and whether the run `is_closed` there."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self._is_json = output_format(path, grows=True) == "jsonl"
        self._file = AppendFile(path, overwrite)

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._names, self._header = names, b"" if self._is_json else csv_header(names)
        if self._file.is_regular and self._file.size():
            self._continue(cursor)
        if not self._file.size():
            self._file.write(self._header)

    def _continue(self, cursor: Cursor | None) -> None:
        """Keep to the file's own header. Cut off only what will be written again, as old rows give no more results."""
        file, path, size, mark = self._file, self._file.path, self._file.size(), cursor and cursor.get("mark")
        opening, remedy = read_bytes(path, 0, _HEADER_BYTES), "Move it away, or give another --out."
        counts = range(self._names.index(_LAST_REQUIRED) + 1, len(self._names))
        for count in () if opening.startswith(self._header) else counts:
            # A key or time gains an underscore where a column has its name, but not where the file lacks that column.
            plain = {f"{name}_": name for name in self._names[count:]}
            header = csv_header([plain.get(name, name) for name in self._names[:count]])
            if opening.startswith(header) and not self._is_json:
                self._names, self._header = self._names[:count], header
        if cursor and mark and mark.fits(path):
            if cursor["is_closed"] and size > mark.length:
                raise ValueError(f"{path} has grown since this state last wrote to it. {remedy}")
            file.cut(mark.length)
        elif self._header.startswith(opening):
            file.cut(0)  # as a kill before the first checkpoint leaves it
        elif not opening.startswith(self._header or b"{"):
            raise ValueError(f"{path} holds something other than this run's results. {remedy}")
        elif cursor is None:
            raise ValueError(f"{path} holds the results of another run, and this state is new. {remedy}")
        elif read_bytes(path, size - 1, 1) != b"\n":
            file.write(b"\n")

    def write(self, results: Results) -> None:
        columns = results.columns
        lines = json_lines(columns) if self._is_json else csv_lines([columns[name] for name in self._names])
        is_emptied = self._file.is_regular and not self._file.size()  # by log rotation
        self._file.write(self._header + lines if is_emptied else lines)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        return {"mark": self._file.mark(), "is_closed": is_last}

    def close(self) -> None:
        self._file.close()
