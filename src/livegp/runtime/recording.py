"""The sink behind a report: every result of a run, kept on disk until the page is drawn."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy, deepcopy
from typing import Any

import numpy as np

from livegp.connectors.appendfile import AppendFile, read_bytes
from livegp.connectors.protocols import Cursor, Results, Sink
from livegp.numerics.sentinels import is_sentinel
from livegp.report.records import ALARM, EVENT, FAULT_CODE, FIRST_ROW, ROW, SHIFT, Subject, Track, Units, from_first
from livegp.report.sensor import write_report
from livegp.runtime.columns import Columns
from livegp.runtime.offsets import utc_offsets
from livegp.runtime.state import State

_CHUNK_ROWS = 1 << 17  # a few megabytes
_MOST_TEXTS = 2000  # that name bad inputs, which every checkpoint holds
_LATEST_ROWS = 500_000  # a year by the minute, in some 25 MB that take a second to draw


class Recording(Sink):
    """A file of `ROW` records. It continues from its cursor if it can, and otherwise starts empty.

    Unless it `is_whole`, it is cut down to its latest rows whenever it has twice as many.
    """

    DTYPE = ROW

    def __init__(self, path: str, state: State, is_whole: bool = True) -> None:
        self._file, self._state, self._is_whole = AppendFile(path, overwrite=False), state, is_whole
        self._numbers: dict[str | None, int] = {}
        self._bad_inputs = {"": 0, "bad inputs": 1}  # the second stands for all texts beyond `_MOST_TEXTS`
        self._first_bytes = 0  # at the file's start, in the layout of `FIRST_ROW`
        self._drawings, self._drawn_bytes = 0, 0  # how many are under way, and how much of the file one reads

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        mark = cursor and cursor.get("mark")
        self._file.cut(mark.length if mark and mark.fits(self._file.path) else 0)
        self._is_whole |= bool(cursor and cursor.get("is_whole", True) and self._file.size())  # an earlier --report's
        self._first_bytes = min((cursor or {}).get("first_bytes", self._file.size()), self._file.size())
        self._bad_inputs |= {text: place for place, text in enumerate((cursor or {}).get("bad_inputs", ()))}

    def write(self, results: Results) -> None:
        sensors, batch = self._state.models.sensors, results.details["batch"]
        if len(self._numbers) != len(sensors):
            self._numbers = {key: number for number, key in enumerate(sensors)}
        rows = np.zeros(len(batch), self.DTYPE)
        rows["time"], rows["offset"] = batch.float_times(), utc_offsets(batch, self._columns)
        for key, positions in batch.groups().items():
            rows["unit"][positions] = self._numbers[key]
            if batch.t is None:
                rows["time"][positions] = np.arange(1 - len(positions), 1) + self._state.models.rows(key)
        self._file.write(self._filled(rows, results).tobytes())
        kept = _LATEST_ROWS * self.DTYPE.itemsize
        if not (self._is_whole or self._drawings) and self._file.size() > 2 * kept:
            latest = read_bytes(self._file.path, self._file.size() - kept, kept)
            self._file.cut(0)
            self._file.write(latest)

    def _filled(self, rows: np.ndarray, results: Results) -> np.ndarray:
        fields = results.details
        y, mean, std = rows["y"], rows["mean"], rows["std"] = fields["y"], fields["mean"], fields["std"]
        with np.errstate(all="ignore"):  # a bounded target may be predicted with certainty
            rows["below"], rows["above"] = (mean - fields["low"]) / std, (fields["high"] - mean) / std
        rows["dof"] = np.minimum(fields["dof"], 1e15)
        rows["flags"] = ALARM * fields["alarm"] + SHIFT * fields["shift"] + EVENT * fields["event"]
        refused = np.flatnonzero(fields["alarm"] & ~fields["learned"] & ~np.isnan(y)).tolist()
        rows["flags"][[row for row in refused if is_sentinel(y[row])]] |= FAULT_CODE
        bad, known = np.flatnonzero(fields["bad_inputs"]), self._bad_inputs
        for text in dict.fromkeys(texts := fields["bad_inputs"][bad]):
            if len(known) < _MOST_TEXTS:
                known.setdefault(text, len(known))
        rows["bad_inputs"][bad] = [known.get(text, 1) for text in texts]
        return rows

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the records of a drawing, a bounded number at a time."""
        yield from map(from_first, self._chunks(FIRST_ROW, 0, self._first_bytes))
        yield from self._chunks(self.DTYPE, self._first_bytes, self._drawn_bytes)

    def _chunks(self, dtype: np.dtype, start: int, end: int) -> Iterator[np.ndarray]:
        size = _CHUNK_ROWS * dtype.itemsize
        for place in range(start, end, size):
            yield np.frombuffer(read_bytes(self._file.path, place, min(size, end - place)), dtype)

    @property
    def _columns(self) -> Columns:
        assert self._state.columns is not None
        return self._state.columns

    def draw(self, path: str, source: str, lock: AbstractContextManager[Any]) -> None:
        """Write the report on all that is recorded. The run's `lock` is held only while something is copied."""
        with lock:
            (view := copy(self))._drawn_bytes = self._file.size()
            subject, units = self._present(source, lock)
            self._drawings += 1
        try:
            view._write_page(path, subject, units)
        finally:
            with lock:
                self._drawings -= 1

    def _present(self, source: str, lock: AbstractContextManager[Any]) -> tuple[Subject, Units]:
        columns, models, keys = self._columns, self._state.models, list(self._state.models.sensors)
        names = columns.target, list(columns.inputs), columns.time, columns.key
        times = bool(columns.is_dated), columns.is_zoned, columns.has_time, columns.lab_delay
        subject = Subject(source, *names, *times, list(self._bad_inputs))
        silences = {key: [feed.silence] for key, feed in self._state.feeds.items() if feed.silence}
        lasting = [dict(models.lasting(key)) | {e.kind: e.sentence for e in silences.get(key, ())} for key in keys]

        def track(number: int) -> Track:
            with lock:
                copied = deepcopy(self._track(models.sensors[keys[number]]))
            return copied._replace(events=silences.get(keys[number], ()))

        return subject, Units(keys, lasting, track)

    def _track(self, sensor: Any) -> Track:
        return Track(sensor.model, sensor.input_names(self._columns), sensor.snapshots)

    def _write_page(self, path: str, subject: Subject, units: Units) -> None:
        write_report(path, subject, units, self)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        return {
            "mark": self._file.mark(),
            "first_bytes": self._first_bytes,
            "is_whole": self._is_whole,
            "bad_inputs": list(self._bad_inputs),
        }

    def close(self) -> None:
        self._file.close()
