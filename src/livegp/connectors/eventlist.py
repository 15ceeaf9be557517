"""The list of a run's events: one line for each, whether it is over or not."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any

import numpy as np

from livegp.connectors.appendfile import AppendFile, Mark, read_bytes
from livegp.connectors.protocols import Cursor, Notice, Sink
from livegp.tables.writer import csv_header, csv_lines, iso_texts, json_lines, output_format, write_table

_NAMES = "kind", "start", "end", "size", "sentence"


def event_fields(event: Any, is_zoned: bool) -> dict[str, Any]:
    """An event as it is written."""
    times = _shown(event.start, is_zoned), _shown(event.end, is_zoned)
    return dict(zip(_NAMES, (event.kind, *times, event.size, event.sentence), strict=True))


def event_object(key: str | None, event: Any, target: str | None, is_zoned: bool) -> dict[str, Any]:
    """An event as a service is given it. Its ``id`` is the same whenever it is sent again."""
    fields, sensors = event_fields(event, is_zoned), list(event.sensors) or list(filter(None, [target]))
    identity = blake2b(repr((target, key, fields["start"], event.kind)).encode(), digest_size=8).hexdigest()
    return {"id": identity, "key": key, "sensors": sensors, **fields, "size": float(event.size)}


def _shown(time: Any, is_zoned: bool) -> Any:
    if isinstance(time, datetime):
        return iso_texts(np.array([time], "datetime64[us]"))[0] + "Z" * is_zoned
    return int(time) if time is not None and time == int(time) and abs(time) < 2**53 else time


class EventList(Sink):
    """Episodes that are over, in the order of their ends, and then those that last, without an end.

    Only those last lines are ever rewritten. The cursor holds their episodes, and the `mark` of the lines before them.
    A JSON or Parquet file is written when the run ends, and a pipe gets each episode as it is announced.

    Parameters
    ----------
    key
        The name of the key column, if there is one.
    is_zoned
        Whether dates had a zone, and so are in UTC.
    """

    def __init__(self, path: str, overwrite: bool, key: str | None, is_zoned: bool) -> None:
        self._path, self._format, self._is_zoned = path, output_format(path), is_zoned
        self._names = [*([f"{key}_" if key in _NAMES else key] if key else []), *_NAMES]
        self._header = csv_header(self._names) if self._format == "csv" else b""
        self._file = AppendFile(path, overwrite) if self._format in ("csv", "jsonl") else None
        self._lasting: dict[tuple[str | None, int], Any] = {}
        self._kept: list[tuple[str | None, Any]] = []  # the ended ones, for a file that is written whole
        self._tail = 0  # bytes that the lasting ones take

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._lasting = {(key, family): event for key, family, event in (cursor or {}).get("lasting", ())}
        if (file := self._file) is None:
            return
        if file.is_regular and file.size():
            opening, mark = read_bytes(self._path, 0, len(self._header) + 1), cursor and cursor.get("mark")
            if mark and mark.fits(self._path):
                file.cut(mark.length)
            elif self._header.startswith(opening):
                file.cut(0)  # as a kill before the first checkpoint leaves it
            elif cursor is None or not opening.startswith(self._header or b"{"):
                raise ValueError(f"{self._path} does not hold this run's events. Move it, or give another --events.")
        self._append([])

    def announce(self, notices: Sequence[Notice]) -> None:
        ended = []
        for key, family, event, is_new in notices:
            if is_new and (key, family) in self._lasting:  # it ended while this list was not kept
                ended.append((key, self._lasting.pop((key, family))))
            if event.end is None:
                self._lasting[key, family] = event
            else:
                self._lasting.pop((key, family), None)
                ended.append((key, event))
        if self._file is None:
            self._kept += ended
        elif self._file.is_regular:
            self._append(ended)
        else:
            self._file.write(self._lines((notice.key, notice.event) for notice in notices if notice.is_new))

    def _append(self, ended: list[tuple[str | None, Any]]) -> None:
        assert self._file is not None
        if self._tail and self._file.size():  # log rotation may have emptied it
            self._file.cut(max(self._file.size() - self._tail, 0))
        tail = self._lines(self._present()) if self._file.is_regular else b""
        self._file.write((b"" if self._file.size() else self._header) + self._lines(ended) + tail)
        self._tail = len(tail)

    def _present(self) -> list[tuple[str | None, Any]]:
        return [(key, event) for (key, _), event in self._lasting.items()]

    def _columns(self, events: Iterable[tuple[str | None, Any]]) -> dict[str, list[Any]]:
        rows = [(key, *event_fields(e, self._is_zoned).values()) for key, e in events]
        return {name: [row[place] for row in rows] for place, name in enumerate(self._names, -len(self._names))}

    def _lines(self, events: Iterable[tuple[str | None, Any]]) -> bytes:
        columns = self._columns(events)
        return csv_lines(list(columns.values())) if self._header else json_lines(columns)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        if self._file is None and is_last:
            write_table(self._path, self._columns(self._kept + self._present()))
        whole = self._file and self._file.mark()
        return {
            "mark": whole and Mark.at(self._path, max(whole.length - self._tail, 0)),
            "lasting": [(*place, event) for place, event in self._lasting.items()],
        }

    def close(self) -> None:
        if self._file:
            self._file.close()
