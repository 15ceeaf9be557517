"""All that a run needs in order to go on, and the files that keep it."""

import json
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from livegp.connectors.appendfile import AppendFile, Mark, read_bytes
from livegp.connectors.eventlist import event_object
from livegp.connectors.protocols import Cursor, Notice
from livegp.online.events.record import SUDDEN, Event
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.episodes import Feed
from livegp.runtime.labs import Labs
from livegp.runtime.ledger import Ledger
from livegp.runtime.models import Models, ModelStore
from livegp.runtime.settings import MODELS, MONITOR
from livegp.runtime.tags import Pivot
from livegp.storage import StorageError, read_archive, write_archive
from livegp.storage.atomic import atomic_write, remove_partial_writes
from livegp.storage.codec import Decoder, Encoder

COMPANIONS = ("lock", "journal", "history", "undo", "accept", "accepted")
EVENTS = "events"  # the role of their list among the sinks

_FRAME = struct.Struct("<QIII")  # of a journal's record: generation, lengths of the JSON and arrays, CRC-32 of both


@dataclass
class State:
    """A run's models, and how far its sources and sinks have got.

    Attributes
    ----------
    sources, sinks
        Their cursors, by role.
    results
        How many rows have been answered.
    generation
        When it was saved, in nanoseconds since 1970. This ties a journal to its checkpoint.
    open_line
        The end of a file, if the latest row learned had no line end there.
    feeds
        By key, the pace of its live rows.
    pivot, labs
        The values of tags and the lab results that have been read, and have yet to reach a model.
    accepted
        The key and event of each episode that was accepted while no run had the state, and so no sink was told of.
    """

    models: ModelStore = field(default_factory=ModelStore)
    columns: Columns | None = None
    missing: tuple[str, ...] = ()
    ledger: Ledger = field(default_factory=Ledger)
    sources: dict[str, Cursor] = field(default_factory=dict)
    sinks: dict[str, Cursor] = field(default_factory=dict)
    results: int = 0
    generation: int = 0
    open_line: Mark | None = None
    pivot: Pivot = field(default_factory=Pivot)
    labs: Labs = field(default_factory=Labs)
    feeds: dict[str | None, Feed] = field(default_factory=dict)
    accepted: list[tuple[str | None, Event]] = field(default_factory=list)

    @classmethod
    def read(cls, path: str) -> "State":
        """Open a run's state, or a streaming model saved from Python."""
        archive = read_archive(path)
        if isinstance(archive.notes, State):
            return archive.notes
        kind = type(archive.model).__name__
        for engine, name in MODELS.items():
            if kind == name:
                return cls(ModelStore.adopting(engine, archive.model))
        raise StorageError(f"{path} holds a {kind}, and not a streaming model. Give another state file.")

    def configure(self, engine: str | None, settings: Mapping[str, Any], path: str | None) -> None:
        """Set the model's options or, once there is a model, check that none given would change it."""
        if self.models.sensors or self.columns or self.models.engine == MONITOR:
            self.models.require(engine, settings, path)
        else:
            self.models = ModelStore(engine or self.models.engine, dict(settings))
            self.models.new_model()  # so that a wrong option is refused before any input is awaited

    def shown_event(self, key: str | None, event: Any) -> dict[str, Any]:
        """One of the run's events as a JSON object."""
        assert self.columns
        return event_object(key, event, self.columns.target, self.columns.is_zoned)

    def accepted_notices(self) -> list[Notice]:
        """The news of the `accepted` episodes' ends."""
        return [Notice(key, SUDDEN, event, False) for key, event in self.accepted]

    def loadable(self) -> Any:
        """The model or, with a key column, a dict of them. This is what `livegp.load` returns."""
        sensors = self.models.sensors
        if self.columns and self.columns.key:
            return Models(sensors) if sensors else {}
        return sensors[None].model if sensors else self.models.new_model()

    def save(self, path: str) -> None:
        """Write to `path`, all or nothing. Of a fleet's models, only those that have changed are written."""
        if self.models.is_fleet:
            self.models.sensors.save(path, self)
        else:
            write_archive(path, self.loadable(), self)


class StateFile:
    """Owns a state's path: its lock, its checkpoints, and the journal of live rows since the last one."""

    def __init__(self, path: str) -> None:
        from filelock import FileLock, Timeout

        self.path, self.real_path = path, os.path.realpath(path)
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"--state needs a file, and {path} is not one.")
        self._lock = FileLock(self.companion("lock"), timeout=0)
        self._journal_length = 0
        try:
            self._lock.acquire()
        except Timeout:
            raise ValueError(f"Another process is using {path}. Stop it, or give this run another state.") from None
        for written in path, self.companion("undo"):
            remove_partial_writes(written)

    def companion(self, kind: str) -> str:
        """The path of a file that belongs with the state."""
        return f"{self.real_path}.{kind}"

    def read(self, source: Any = None) -> State:
        """The saved state, or a new one. If its last row proves half of a line of `source`, the one before that row."""
        state = State.read(self.path) if os.path.exists(self.path) else State()
        end, undo = state.open_line, self.companion("undo")
        if end and isinstance(source, str | os.PathLike) and end.fits(path := os.fspath(source)):
            following = read_bytes(path, end.length, 4).lstrip(b"\0")[:1]
            if following not in (b"", b"\r", b"\n") and os.path.exists(undo):
                return State.read(undo)
        return state

    def write(self, state: State) -> None:
        """Checkpoint, which makes the journal obsolete. If that fails, the journal goes on."""
        former, state.generation = state.generation, time.time_ns()
        try:
            state.save(self.path)
        except OSError:
            state.generation = former
            raise
        self._journal_length = 0
        for kind in ["journal"] if state.open_line else ["journal", "undo"]:
            with suppress(OSError):
                os.remove(self.companion(kind))

    def keep_undo(self) -> None:
        """Keep the last checkpoint, which is from before a row that may be half written."""
        with open(self.path, "rb") as file, atomic_write(self.companion("undo")) as copy:
            shutil.copyfileobj(file, copy)

    def record(self, state: State, batch: Batch, is_forced: bool) -> None:
        """Add rows to the journal. If they are `is_forced` to disk, they survive a power cut too."""
        encoder = Encoder()
        text = json.dumps(encoder.encode(batch)).encode()
        body = encoder.joined(before=text)
        with closing(AppendFile(self.companion("journal"), overwrite=False)) as journal:
            journal.cut(self._journal_length)
            journal.write(_FRAME.pack(state.generation, len(text), len(body) - len(text), zlib.crc32(body)) + body)
            self._journal_length = journal.size()
            if is_forced:
                journal.sync()

    def recorded(self, state: State) -> Iterator[Batch]:
        """The rows that a killed run had after its last checkpoint, up to a record that was cut short."""
        if not os.path.exists(self.companion("journal")):
            return
        with open(self.companion("journal"), "rb") as file:
            while len(header := file.read(_FRAME.size)) == _FRAME.size:
                generation, text_size, data_size, checksum = _FRAME.unpack(header)
                if generation != state.generation or zlib.crc32(body := file.read(text_size + data_size)) != checksum:
                    return
                self._journal_length = file.tell()
                yield Decoder(body[text_size:]).decode(json.loads(body[:text_size]))

    def close(self) -> None:
        """Let other processes in."""
        self._lock.release()
