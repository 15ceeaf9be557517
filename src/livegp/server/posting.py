"""Rows that clients post. A request is taken whole or not at all, and is on disk before it is answered."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from fastapi import HTTPException

from livegp.connectors.protocols import Cursor, Results, Source
from livegp.runtime.batch import POSTED, POSTED_LAB, Batch
from livegp.runtime.feeding import Feeder
from livegp.runtime.lab_feeding import LabFeeder
from livegp.runtime.runner import PASSING, Runner
from livegp.runtime.settings import MONITOR
from livegp.tables import ReadOptions, Table, TableError
from livegp.tables.jsonlines import parse_objects, read_objects
from livegp.tables.names import listing
from livegp.tables.rows import Rejection
from livegp.tables.writer import plain_rows

MOST_ROWS = 10_000  # of one request: a fraction of a second's work, for which the run's own source waits
_REMEMBERED_KEYS = 4096  # far more requests than are ever awaiting their answers
_BUSY_SECONDS = 10  # longer than a checkpoint, and shorter than a client's patience
_LISTED_FAULTS = 20  # a screenful


@contextmanager
def turn(runner: Runner) -> Iterator[None]:
    """Hold the runner, or answer that it is busy, as when it waits for a database."""
    if not runner.lock.acquire(timeout=_BUSY_SECONDS):
        raise unavailable("The run is busy.")
    try:
        if runner.context.is_stopping():
            raise unavailable("The run is stopping.")
        yield
    finally:
        runner.lock.release()


def unavailable(reason: str) -> HTTPException:
    """The answer to a request that may succeed later."""
    return HTTPException(503, f"{reason} Try again.", {"Retry-After": "1"})


def posted_table(body: bytes, options: ReadOptions, most: int = MOST_ROWS) -> Table:
    """A JSON object, or an array of them, as a table whose line numbers count its rows."""
    if not any(objects := parse_objects(body)):
        raise TableError('Send one JSON object such as {"t": 1, "y": 2.5}, or an array of them.')
    if len(objects) > most:
        raise HTTPException(413, f"This request takes up to {most:,} rows. Send these in parts.")
    contents = read_objects(iter([list(enumerate(objects, 1))]))
    return Table("the request", contents, options, is_live=True, is_midstream=True)


def refuse(rejected: list[Rejection]) -> None:
    """Raise if any row is bad."""
    if rejected:
        faults = " ".join(f"Row {row}: {reason}." for row, reason in rejected[:_LISTED_FAULTS])
        raise TableError(f"{len(rejected):,} row(s) cannot be read, and none was taken. {faults}")


class Intake:
    """Reads requests as `feeder` reads its source. If there is one, it settles the columns; otherwise a request does.

    Attributes
    ----------
    failure
        What went wrong part of the way through learning. The run must end with it, and not be saved.
    """

    def __init__(self, feeder: Feeder, has_source: bool) -> None:
        self._runner, self._has_source = feeder.runner, has_source
        common = feeder.runner, feeder.request, feeder.options
        self._feeders = {POSTED: Feeder(*common, role=POSTED), POSTED_LAB: LabFeeder(*common, role=POSTED_LAB)}
        self._has_saved = False
        self.failure: Exception | None = None

    def options(self) -> ReadOptions:
        """How cells are read."""
        return self._feeders[POSTED].options.adding(self._runner.state.missing)

    def take(self, body: bytes, role: str, request_key: str | None) -> dict[str, Any]:
        """Learn the rows of a request, and return the answer."""
        runner, state = self._runner, self._runner.state
        if not runner.store:
            raise HTTPException(409, "Posted rows are stored before they are acknowledged. Start the run with --state.")
        if role == POSTED_LAB and state.models.engine == MONITOR:
            raise HTTPException(409, "A watch has no target, and so takes no lab results. Post to /api/rows.")
        table = posted_table(body, self.options())
        with turn(runner):
            if not runner.is_open and (self._has_source or role == POSTED_LAB):
                raise unavailable("The run has had no rows of inputs so far.")
            saved = state.sources.setdefault(POSTED, {})
            receipt = request_key and blake2b(request_key.encode() + body, digest_size=8).hexdigest()
            if receipt and receipt in saved.values():
                return {"taken": 0, "repeated": len(table.sample), "unused": [], "results": []}
            former = state.columns and replace(state.columns, inputs=list(state.columns.inputs))
            try:
                batch, unused = self._read(table, role, former, bool(receipt))
            except Exception:
                if former and state.columns:  # a source's reader holds this very object
                    vars(state.columns).update(vars(former))
                else:
                    state.columns = None
                raise
            slot = (saved.get("slot", 0) + 1) % _REMEMBERED_KEYS
            cursor: Cursor = {"slot": slot, slot: receipt} if receipt else {}
            repeated = runner.tally.repeated
            results = self._push(replace(batch, role=role, cursor=cursor), is_changed=former != state.columns)
            repeated = runner.tally.repeated - repeated
        answers = plain_rows(results.columns) if results else []
        return {"taken": len(batch) - repeated, "repeated": repeated, "unused": unused, "results": answers}

    def _read(self, table: Table, role: str, former: Any, has_receipt: bool) -> tuple[Batch, list[str]]:
        """The rows, and the names of fields that are not used. What raises here has changed only the columns."""
        runner, feeder, given = self._runner, self._feeders[role], list(table.names)
        columns, (batch, rejected) = feeder.read_once(Source("", {}, runner.context), table)
        refuse(rejected)
        used = {table.names[column] for name in columns.names(table) for column in table.matches(name)}
        if used.isdisjoint(set(given) - {*columns.time, columns.key}):
            raise TableError(f"The rows have none of {listing(columns.numeric())}, only {listing(given)}.")
        if not (columns.time or has_receipt):
            raise TableError("With no --time, a repeat cannot be told from a new row. Send an Idempotency-Key header.")
        if former and runner.state.results and former.is_zoned != runner.columns.is_zoned:
            raise TableError(f"These times {'lack' if former.is_zoned else 'have'} a zone, unlike the earlier ones.")
        if former and self._has_source and former.inputs != runner.columns.inputs:
            raise TableError(f"Only the run's source can add inputs. They are {listing(former.inputs)}.")
        runner.state.models.check_room(batch.groups())
        if not (runner.is_open or columns.tags):
            runner.state.models.rehearse(columns)
        return batch, [name for name in given if name not in used]

    def _push(self, batch: Batch, is_changed: bool) -> Results | None:
        runner = self._runner
        self._has_saved &= not is_changed
        try:
            runner.state.missing = self.options().missing
            runner.open()
            if not self._has_saved:  # the journal is measured against the saved columns and sinks
                with suppress(*PASSING):
                    runner.checkpoint()
                    self._has_saved = True
            if self._has_saved:
                return runner.push(batch, is_forced=True)
        except Exception as error:
            self.failure = error
            runner.stop()
            raise unavailable("The run has failed, and is stopping.") from None
        raise unavailable("The run cannot be saved while one of its outputs is away.")
