"""All that a run needs in order to go on, and the file that keeps it."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from livegp.runtime.appendfile import AppendFile, Mark, read_bytes
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.journal import frame, read_frames
from livegp.runtime.ledger import Ledger
from livegp.runtime.sensor import Sensor
from livegp.runtime.settings import ENGINES, engine_class, model_arguments
from livegp.storage import StorageError, read_archive, write_archive
from livegp.storage.atomic import remove_partial_writes
from livegp.tables.options import quoted

MOST_KEYS = 10_000
COMPANIONS = ("lock", "journal", "history", "undo")


@dataclass
class State:
    """A run's models, and how far its source and outputs have got.

    Attributes
    ----------
    sensors
        By key; the only key is None where there is no key column.
    header, inode
        Of the latest source, so that a rotated log is understood and found.
    generation
        Identifies the checkpoint, to tie a journal to it.
    is_closed
        Whether the run ended here, and so wrote no later results.
    open_line
        The end of a file, if the latest row learned had no line end there.
    """

    engine: str = "auto"
    settings: dict[str, Any] = field(default_factory=dict)
    columns: Columns | None = None
    missing: tuple[str, ...] = ()
    sensors: dict[str | None, Sensor] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    results: Mark | None = None
    history: Mark | None = None
    header: list[str] = field(default_factory=list)
    inode: int | None = None
    generation: int = 0
    is_closed: bool = False
    open_line: Mark | None = None

    @classmethod
    def read(cls, path: str) -> "State":
        """Open a run's state, or a streaming model saved from Python."""
        archive = read_archive(path)
        if isinstance(archive.notes, State):
            return archive.notes
        kind = type(archive.model).__name__
        for engine, name in ENGINES.items():
            if kind == name:
                return cls(engine, sensors={None: Sensor(archive.model, is_adopted=True)})
        raise StorageError(f"{path} holds a {kind}, and not a streaming model. Give another state file.")

    def configure(self, engine: str | None, settings: Mapping[str, Any], source: str | None) -> None:
        """Set the model's options or, once there is a model, check that none given would change it."""
        if not self.sensors and not self.columns:
            self.engine, self.settings = engine or self.engine, dict(settings)
            self.new_model()  # so that a wrong option is refused before any input is awaited
            return
        saved = {"engine": self.engine, **self.settings}
        for name, value in {"engine": engine or self.engine, **settings}.items():
            if saved.get(name) != value:
                before = f"with {name} {saved[name]!r}" if name in saved else f"without setting {name}"
                raise ValueError(
                    f"The model in {source} was started {before}, and cannot change to {value!r}. "
                    "Leave the option out, or start a new state file."
                )

    def new_model(self) -> Any:
        """An untrained model with this run's options."""
        model = engine_class(self.engine)
        try:
            return model(**model_arguments(model, self.settings))
        except TypeError as error:
            raise ValueError(f"The options {self.settings} do not suit {model.__name__}: {error}") from error

    def rehearse(self, columns: Columns) -> None:
        """Predict one made-up row, so that a model unfit for `columns` is refused before anything is written."""
        if columns.key and None in self.sensors:
            raise ValueError("A single saved model cannot serve several keys. Leave out --key, or start a new state.")
        model = next(iter(self.sensors.values())).model if self.sensors else self.new_model()
        when = datetime(2000, 1, 1) if columns.is_dated else 0.0
        model.predict_one(dict.fromkeys(columns.inputs, 0.0) or None, when if columns.time else None)

    def admit_keys(self, keys: Mapping[str | None, Any]) -> None:
        """Make a sensor for each new key."""
        new = [key for key in keys if key not in self.sensors]
        if len(self.sensors) + len(new) > MOST_KEYS:
            raise ValueError(
                f"The key column has more than {MOST_KEYS:,} values, such as {quoted(str(new[-1]))}. "
                "Each gets a model of its own, so --key should name the sensor. Split a larger fleet over several runs."
            )
        self.sensors |= {key: Sensor(self.new_model()) for key in new}

    def models(self) -> Any:
        """The model or, with a key column, a dict of them. This is what `livegp.load` returns."""
        if self.columns and self.columns.key:
            return {key: sensor.model for key, sensor in self.sensors.items()}
        return self.sensors[None].model if self.sensors else self.new_model()


class StateFile:
    """Owns a state's path: its lock, its checkpoints, and the journal of live rows since the last one."""

    def __init__(self, path: str) -> None:
        from filelock import FileLock, Timeout

        self.path = path
        self._real_path = os.path.realpath(path)
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"--state needs a file, and {path} is not one.")
        self._lock = FileLock(f"{self._real_path}.lock", timeout=0)
        self._journal: AppendFile | None = None
        try:
            self._lock.acquire()
        except Timeout:
            raise ValueError(f"Another process is using {path}. Stop it, or give this run another state.") from None
        for written in path, self.companion("undo"):
            remove_partial_writes(written)

    def companion(self, kind: str) -> str:
        """The path of a file that belongs with the state."""
        return f"{self._real_path}.{kind}"

    def read(self, source: Any) -> State:
        """The saved state, or a new one. If its last row proves half of a line of `source`, the one before that row."""
        state = State.read(self.path) if os.path.exists(self.path) else State()
        end, undo = state.open_line, self.companion("undo")
        if end and isinstance(source, str | os.PathLike) and end.fits(path := os.fspath(source)):
            following = read_bytes(path, end.length, 4).lstrip(b"\0")[:1]
            if following not in (b"", b"\r", b"\n") and os.path.exists(undo):
                return State.read(undo)
        return state

    def write(self, state: State) -> None:
        """Checkpoint, which makes the journal obsolete."""
        state.generation = time.time_ns()
        write_archive(self.path, state.models(), state)
        self._close_journal()
        for kind in ["journal"] if state.open_line else ["journal", "undo"]:
            with suppress(FileNotFoundError):
                os.remove(self.companion(kind))

    def keep_undo(self, state: State) -> None:
        """Keep the state from before a row that may be half written."""
        write_archive(self.companion("undo"), state.models(), state)

    def record(self, state: State, batch: Batch) -> None:
        """Add rows to the journal."""
        self._journal = self._journal or AppendFile(self.companion("journal"), overwrite=True)
        self._journal.write(frame(batch, state.generation))

    def recorded(self, state: State) -> Iterator[Batch]:
        """The rows that a killed run had after its last checkpoint."""
        if os.path.exists(self.companion("journal")):
            with open(self.companion("journal"), "rb") as file:
                yield from read_frames(file, state.generation)

    def close(self) -> None:
        """Let other processes in."""
        self._close_journal()
        self._lock.release()

    def _close_journal(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None
