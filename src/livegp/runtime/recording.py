"""The sink behind a report: every result of a run, kept on disk until the page is drawn."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from livegp.connectors.appendfile import AppendFile, read_bytes
from livegp.connectors.protocols import Cursor, Fields, Results, Sink
from livegp.report.page import write_report
from livegp.report.records import ALARM, ROW, SHIFT, Subject, Track
from livegp.runtime.state import State
from livegp.storage.shelved import Shelved

_CHUNK_ROWS = 1 << 17  # a few megabytes
_LATEST_ROWS = 500_000  # a year by the minute, in some 20 MB that take a second to draw


class _Tracks(Sequence[Track]):
    """Loads only the sensors that a page shows."""

    def __init__(self, sensors: Shelved) -> None:
        self._sensors, self._keys = sensors, list(sensors)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, number: Any) -> Any:
        sensor = self._sensors[key := self._keys[number]]
        return Track(key, sensor.model, sensor.current_hyperparameters(), sensor.snapshots)


class Recording(Sink):
    """A file of `ROW` records. It continues from its cursor if it can, and otherwise starts empty.

    Unless it `is_whole`, it is cut down to its latest rows whenever it has twice as many.
    """

    DTYPE = ROW

    def __init__(self, path: str, state: State, is_whole: bool = True) -> None:
        self._file, self._state, self._is_whole = AppendFile(path, overwrite=False), state, is_whole
        self._numbers: dict[str | None, int] = {}

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        mark = cursor and cursor.get("mark")
        self._file.cut(mark.length if mark and mark.fits(self._file.path) else 0)
        self._is_whole |= bool(cursor and cursor.get("is_whole", True) and self._file.size())  # an earlier --report's

    def write(self, results: Results) -> None:
        sensors, fields, batch = self._state.models.sensors, results.details, results.details["batch"]
        if len(self._numbers) != len(sensors):
            self._numbers = {key: number for number, key in enumerate(sensors)}
        rows = np.empty(len(batch), self.DTYPE)
        rows["time"] = batch.float_times()
        self._fill(rows, fields)
        for key, positions in batch.groups().items():
            rows["sensor"][positions] = self._numbers[key]
            if batch.t is None:
                rows["time"][positions] = np.arange(1 - len(positions), 1) + self._state.models.rows(key)
        self._file.write(rows.tobytes())
        if not self._is_whole and self._file.size() > 2 * (kept := _LATEST_ROWS * self.DTYPE.itemsize):
            latest = read_bytes(self._file.path, self._file.size() - kept, kept)
            self._file.cut(0)
            self._file.write(latest)

    def _fill(self, rows: np.ndarray, fields: Fields) -> None:
        rows["y"], rows["mean"], rows["std"] = fields["y"], fields["mean"], fields["std"]
        rows["reach"], rows["dof"] = (fields["high"] - fields["mean"]) / fields["std"], np.minimum(fields["dof"], 1e15)
        rows["flags"] = ALARM * fields["alarm"] + SHIFT * fields["shift"]

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield all records, a bounded number at a time."""
        size = _CHUNK_ROWS * self.DTYPE.itemsize
        for start in range(0, self._file.size(), size):
            yield np.frombuffer(read_bytes(self._file.path, start, size), self.DTYPE)

    def draw(self, path: str, source: str) -> None:
        """Write the report on all that is recorded."""
        columns = self._state.columns
        assert columns is not None
        names = columns.target or "", columns.inputs, columns.time, columns.key
        self._write_page(path, Subject(source, *names, bool(columns.is_dated)))

    def _write_page(self, path: str, subject: Subject) -> None:
        sensors = self._state.models.sensors
        write_report(path, subject, _Tracks(sensors), self)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        return {"mark": self._file.mark(), "is_whole": self._is_whole}

    def close(self) -> None:
        self._file.close()
