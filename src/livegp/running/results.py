"""Where the rows of results go: standard output, a file or an MQTT topic."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from livegp.feeds.address import Address, is_mqtt
from livegp.prediction import Prediction
from livegp.running.appendfile import AppendFile, Mark
from livegp.running.batch import Batch
from livegp.tables.writer import Verbatim, csv_header, csv_lines, is_json_path, json_lines

VALUES = ("y", "mean", "std", "low", "high", "z", "alarm")


def result_columns(batch: Batch, prediction: Prediction) -> list[Any]:
    """The time and key, where there are any, and then `VALUES`."""
    labels = [] if batch.stamps is None else [Verbatim(batch.stamps)]
    numbers = batch.y, prediction.mean, prediction.std, *prediction.interval(), prediction.z, prediction.alarm
    return [*labels, *filter(None, [batch.keys]), *numbers]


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

    def start(self, mark: Mark | None) -> None:
        """Get ready for rows. `mark` is where the state left off."""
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

    def __init__(self, labels: Sequence[str], path: str, is_continuing: bool) -> None:
        super().__init__(labels, is_json_path(path))
        self._file = AppendFile(path, overwrite=not is_continuing)

    def start(self, mark: Mark | None) -> None:
        file = self._file
        if file.is_regular and file.size() and not file.rewind(mark):
            # Rows already learned are never written again, so earlier results must not be overwritten.
            opening = self._header or b"{"
            if file.read(0, len(opening)) != opening:
                raise ValueError(f"{file.path} holds something other than this run's results. Give another --out.")
            if file.read(file.size() - 1, 1) != b"\n":
                file.write(b"\n")
        if not file.size():
            file.write(self._header)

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
    is_continuing: bool,
    say: Callable[[str], None],
    is_stopping: Callable[[], bool],
) -> Results:
    """Open `out` for rows that start with columns called `labels`. A file is emptied unless `is_continuing`."""
    if out is None or out == "-":
        return Results(labels)
    if is_mqtt(out):
        from livegp.feeds.mqtt import Publisher

        return _MqttResults(labels, Publisher(Address.parse(out), say, is_stopping))
    return _FileResults(labels, out, is_continuing)
