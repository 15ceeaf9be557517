"""Every result of a run, kept on disk until the report is drawn."""

from collections.abc import Iterator, Mapping

import numpy as np

from livegp.arrays import Array
from livegp.prediction import Prediction
from livegp.running.appendfile import AppendFile, Mark
from livegp.running.batch import Batch
from livegp.running.sensor import Sensor

ALARM, SHIFT = 1, 2
ROW = np.dtype(
    [(name, "<f8") for name in ("time", "y", "mean", "std")]
    + [("reach", "<f4"), ("dof", "<f4"), ("sensor", "<u2"), ("flags", "u1")]  # reach: the band's half-width over std
)

_CHUNK_ROWS = 1 << 17


class History:
    """A file of `ROW` records. It continues from `mark` if it can, and otherwise starts empty."""

    def __init__(self, path: str, mark: Mark | None) -> None:
        self._file = AppendFile(path, overwrite=False)
        self._numbers: dict[str | None, int] = {}
        if not self._file.rewind(mark):
            self._file.cut(0)

    def add(
        self,
        sensors: Mapping[str | None, Sensor],
        groups: Mapping[str | None, np.ndarray],
        batch: Batch,
        prediction: Prediction,
        high: Array,
    ) -> None:
        """Record a batch that `sensors` have just learned. `groups` are each key's rows, and `high` the band's top."""
        if len(self._numbers) != len(sensors):
            self._numbers = {key: number for number, key in enumerate(sensors)}
        rows = np.empty(len(batch), ROW)
        rows["time"], rows["y"], rows["mean"], rows["std"] = (
            batch.float_times(),
            batch.y,
            prediction.mean,
            prediction.std,
        )
        rows["reach"], rows["dof"] = (high - prediction.mean) / prediction.std, np.minimum(prediction.dof, 1e15)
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
            yield np.frombuffer(self._file.read(start, size), ROW)

    def mark(self) -> Mark | None:
        """How far the file has got."""
        return self._file.mark()

    def close(self) -> None:
        """Close the file."""
        self._file.close()
