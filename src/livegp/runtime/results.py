"""Where the rows of results go: standard output, a file or an MQTT topic."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from livegp.connectors.address import Address, is_mqtt
from livegp.core.prediction import Prediction
from livegp.runtime.appendfile import AppendFile, Mark, read_bytes
from livegp.runtime.batch import Batch
from livegp.runtime.state import State
from livegp.tables.writer import Verbatim, csv_header, csv_lines, is_json_path, json_lines

VALUES = ("y", "mean", "std", "low", "high", "z", "alarm")


def result_columns(batch: Batch, prediction: Prediction) -> list[Any]:
    """The time and key, where there are any, and then `VALUES`."""
    labels = [] if batch.stamps is None else [Verbatim(batch.stamps)]
    numbers = batch.y, prediction.mean, prediction.std, *prediction.interval(), prediction.z, prediction.alarm
    return [*labels, *filter(None, [batch.keys]), *numbers]


def holds_results(path: str) -> bool:
    """Whether `path` is a file that starts as a run's results do."""
    first = read_bytes(path, 0, 1 << 16).partition(b"\n")[0] if os.path.isfile(path) else b""
    return first.rstrip().endswith(",".join(VALUES).encode()) or (first.startswith(b"{") and b'"alarm":' in first)


class Results:
    """Writes CSV to standard output. The subclasses write elsewhere.

    Attributes
    ----------
    wants_replay
        Whether rows that a killed run had dealt with after its last checkpoint must be written again.
    """

    wants_replay = False

    def __init__(self, labels: Sequence[str], as_json: bool = False) -> None:
        self.names = [f"{label}_" if label in (*VALUES, "shift") else label for label in labels] + list(VALUES)
        self.as_json = as_json
        self._header = b"" if as_json else csv_header(self.names)

    def start(self, state: State) -> None:
        """Get ready for the rows after those that `state` has had."""
        self.send(self._header)

    def encode(self, columns: Sequence[Any], shift: Any) -> bytes:
        """The lines for `result_columns`. JSON has room for `shift` too."""
        if self.as_json:
            return json_lines(dict(zip(self.names, columns, strict=True)) | {"shift": shift})
        return csv_lines(columns)

    def write(self, columns: Sequence[Any], shift: Any) -> None:
        """Encode rows and send them."""
        self.send(self.encode(columns, shift))

    def is_delivered(self, patience: float) -> bool:
        """Whether everything written has left this process."""
        return True

    def mark(self) -> Mark | None:
        """How far the output has got, if that can be returned to."""
        return None

    def close(self) -> None:
        """Release the output."""

    def send(self, data: bytes) -> None:
        """Write and flush encoded lines."""
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


class _FileResults(Results):
    wants_replay = True

    def __init__(self, labels: Sequence[str], path: str, overwrite: bool) -> None:
        super().__init__(labels, is_json_path(path))
        self._file = AppendFile(path, overwrite)

    def start(self, state: State) -> None:
        if self._file.is_regular and self._file.size():
            self._continue(state)
        if not self._file.size():
            self._file.write(self._header)

    def _continue(self, state: State) -> None:
        """Cut off only what `state` will write again, since rows already learned give no more results."""
        file, mark, path, size = self._file, state.results, self._file.path, self._file.size()
        opening, remedy = self._header or b"{", "Move it away, or give another --out."
        if mark and mark.fits(path):
            if state.is_closed and size > mark.length:
                raise ValueError(f"{path} has grown since this state last wrote to it. {remedy}")
            file.cut(mark.length)
        elif size <= len(self._header) and self._header.startswith(read_bytes(path, 0, size)):
            file.cut(0)  # as a kill before the first checkpoint leaves it
        elif read_bytes(path, 0, len(opening)) != opening:
            raise ValueError(f"{path} holds something other than this run's results. {remedy}")
        elif not state.ledger.sources:
            raise ValueError(f"{path} holds the results of another run, and this state is new. {remedy}")
        elif read_bytes(path, size - 1, 1) != b"\n":
            file.write(b"\n")

    def mark(self) -> Mark | None:
        return self._file.mark()

    def close(self) -> None:
        self._file.close()

    def send(self, data: bytes) -> None:
        if not self._file.size() and self._file.is_regular:  # emptied by log rotation
            data = self._header + data
        self._file.write(data)


class _MqttResults(Results):
    wants_replay = True

    def __init__(self, labels: Sequence[str], publisher: Any) -> None:
        super().__init__(labels, as_json=True)
        self._publisher = publisher

    def is_delivered(self, patience: float) -> bool:
        return self._publisher.deliver(patience)

    def close(self) -> None:
        self._publisher.close()

    def send(self, data: bytes) -> None:
        self._publisher.write(data)


def open_results(
    out: str | None,
    labels: Sequence[str],
    overwrite: bool,
    say: Callable[[str], None],
    is_stopping: Callable[[], bool],
) -> Results:
    """Open `out` for rows that start with columns called `labels`. A file is emptied only with `overwrite`."""
    if out is None or out == "-":
        return Results(labels)
    if is_mqtt(out):
        from livegp.connectors.mqtt import Publisher

        return _MqttResults(labels, Publisher(Address.parse(out), say, is_stopping))
    return _FileResults(labels, out, overwrite)
