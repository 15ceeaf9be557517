"""Every result of a run, kept on disk until the report is drawn."""

from collections.abc import Iterator, Mapping

import numpy as np

from livegp.core.prediction import Prediction
from livegp.report.page import write_report
from livegp.report.records import ALARM, ROW, SHIFT, Subject, Track
from livegp.runtime.appendfile import AppendFile, Mark, read_bytes
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.sensor import Sensor

_CHUNK_ROWS = 1 << 17


class History:
    """A file of `ROW` records. It continues from `mark` if it can, and otherwise starts empty."""

    def __init__(self, path: str, mark: Mark | None) -> None:
        self._file = AppendFile(path, overwrite=False)
        self._numbers: dict[str | None, int] = {}
        self._file.cut(mark.length if mark and mark.fits(path) else 0)

    def add(
        self,
        sensors: Mapping[str | None, Sensor],
        groups: Mapping[str | None, np.ndarray],
        batch: Batch,
        prediction: Prediction,
    ) -> None:
        """Record a batch that `sensors` have just learned. `groups` are each key's rows."""
        if len(self._numbers) != len(sensors):
            self._numbers = {key: number for number, key in enumerate(sensors)}
        rows = np.empty(len(batch), ROW)
        rows["time"], rows["y"] = batch.float_times(), batch.y
        rows["mean"], rows["std"] = prediction.mean, prediction.std
        rows["reach"], rows["dof"] = (
            (prediction.interval()[1] - prediction.mean) / prediction.std,
            np.minimum(prediction.dof, 1e15),
        )
        rows["flags"] = ALARM * prediction.alarm + SHIFT * prediction.shift
        for key, positions in groups.items():
            rows["sensor"][positions] = self._numbers[key]
            if batch.t is None:
                rows["time"][positions] = np.arange(1 - len(positions), 1) + sensors[key].rows
        self._file.write(rows.tobytes())

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield all records, a bounded number at a time."""
        size = _CHUNK_ROWS * ROW.itemsize
        for start in range(0, self._file.size(), size):
            yield np.frombuffer(read_bytes(self._file.path, start, size), ROW)

    def write_report(self, path: str, source: str, columns: Columns, sensors: Mapping[str | None, Sensor]) -> None:
        """Draw the report on all that is recorded."""
        subject = Subject(source, columns.target, columns.inputs, columns.time, columns.key, bool(columns.is_dated))
        tracks = [Track(key, s.model, s.current_hyperparameters(), s.snapshots) for key, s in sensors.items()]
        write_report(path, subject, tracks, self)

    def mark(self) -> Mark | None:
        """How far the file has got."""
        return self._file.mark()

    def close(self) -> None:
        """Close the file."""
        self._file.close()
