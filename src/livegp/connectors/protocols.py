"""What a run asks of the place where its rows come from, and of those where its results go."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from livegp.tables import ReadOptions, Table

Cursor = dict[Any, Any]  # how far a source or sink has got, as plain data that the run's state keeps for it
Fields = dict[str, Any]  # columns of equal length, by name
Tick = Callable[[], None]

WAIT_SECONDS = 0.1  # the longest that a source waits between ticks, so that a stop is heeded at once


def pause(seconds: float, tick: Tick) -> None:
    """Wait, and keep ticking."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        tick()
        time.sleep(min(left, WAIT_SECONDS))


class Context(NamedTuple):
    """What a run tells its connectors.

    Attributes
    ----------
    state_path, saved_at
        The state's real path, if there is one, and when it was saved, in nanoseconds since 1970.
    own_files
        The real paths of results files, which are never input.
    """

    say: Callable[[str], None]
    is_stopping: Callable[[], bool]
    state_path: str | None
    saved_at: int
    own_files: Sequence[str]


class Source:
    """The base of sources. One is made from its address and its saved cursor, and connects only in `tables`.

    Attributes
    ----------
    cursor
        Entries to merge into the saved cursor, which account for the rows handed out so far. They are stored together
        with those rows, and once before any is read. Only a source of midstream tables needs any.
    is_broadcast
        Whether rows pile up elsewhere while they are not taken, so that the models should be compiled first.
    is_followed
        Whether to wait for further rows, in a service that could also be read to its end.
    """

    is_broadcast = is_followed = False

    def __init__(self, address: str, saved: Cursor, context: Context) -> None:
        self.address, self.saved, self.context = address, saved, context
        self.cursor: Cursor = {}

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        """Yield one table, or several in turn. Call `tick`, which may save the run or raise, before each wait."""
        raise NotImplementedError

    def commit(self) -> None:
        """Learn that the rows handed out are stored, so that they can be acknowledged."""


class Results(NamedTuple):
    """The results of consecutive rows.

    Attributes
    ----------
    first
        How many results the state had before these. A row that is written again after a kill has the same number.
    columns, details
        What users see, and what the summary and the report need besides.
    """

    first: int
    columns: Fields
    details: Fields


class Notice(NamedTuple):
    """The `event` of a key's episode that has begun, and so `is_new`, or has ended or changed its kind.

    It replaces the earlier notice of the same `key` and `family`, unless that one's event had an end.
    """

    key: str | None
    family: int
    event: Any
    is_new: bool


class Undelivered(ConnectionError):
    """A sink is away. The last checkpoint must stand, so that a restart sends its results again."""


class Sink:
    """The base of sinks. After a kill one is given those since the last checkpoint again, if it `wants_replay`."""

    wants_replay = True

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        """Go back to `cursor`, which is None for a new state. `names` are the columns that a table should have."""

    def write(self, results: Results) -> None:
        """Take the next results."""

    def announce(self, notices: Sequence[Notice]) -> None:
        """Take news of episodes: after the results that bring it, or at any time for a feed that has fallen silent."""

    def commit(self, patience: float, is_last: bool) -> Cursor:
        """Make all results durable and return the cursor. Raise `Undelivered` after a stall of `patience` seconds."""
        return {}

    def close(self) -> None:
        """Release the output."""
