"""Byte strings that are set aside: in memory while they are few, and beyond that in a temporary file."""

import sqlite3
import threading
import weakref
from functools import cached_property
from typing import Any

_MEMORY_KILOBYTES = 1 << 17  # a thousand mature models, or over ten thousand young ones


class Stash:
    """Each has a number. SQLite reuses the room of those that are dropped, and deletes its file on closing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, database.close)
        database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF; PRAGMA cache_size = -{_MEMORY_KILOBYTES};"
            "CREATE TABLE stash (number INTEGER PRIMARY KEY, contents BLOB)"
        )
        return database

    def put(self, contents: bytes) -> int:
        """Keep `contents`, and return their number."""
        return int(self._run("INSERT INTO stash (contents) VALUES (?)", contents)[0])

    def get(self, number: int) -> bytes:
        """What was kept under `number`."""
        return bytes(self._run("SELECT contents FROM stash WHERE number = ?", number)[1][0])

    def drop(self, number: int) -> None:
        """Forget what was kept under `number`."""
        self._run("DELETE FROM stash WHERE number = ?", number)

    def _run(self, statement: str, value: Any) -> tuple[Any, Any]:
        try:
            with self._lock:
                cursor = self._database.execute(statement, [value])
                return cursor.lastrowid, cursor.fetchone()
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Models cannot be kept in the temporary folder ({error}). Make room, or set TMPDIR to another."
            ) from error
