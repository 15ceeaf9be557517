"""The loop of a run: read, predict and learn, write, checkpoint."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from livegp.core.prediction import RESULT, Prediction
from livegp.runtime.appendfile import Mark
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns, Request
from livegp.runtime.history import History
from livegp.runtime.ledger import Search, evidence
from livegp.runtime.reading import BatchReader, choose_columns, first_fault, gathered
from livegp.runtime.results import Results, open_results, result_columns
from livegp.runtime.sources import open_source
from livegp.runtime.spool import HeldRows
from livegp.runtime.state import State, StateFile
from livegp.runtime.tally import Tally
from livegp.tables import ReadOptions, Table, TableError

_REPORT_SECONDS = 300
_DELIVERY_SECONDS = 10


@dataclass(frozen=True)
class Job:
    """What to read, and where to write. Without `writes_results` the rows are only learned."""

    source: str
    request: Request
    reading: ReadOptions
    out: str | None = None
    report: str | None = None
    follow: bool = False
    checkpoint_seconds: float = 30
    writes_results: bool = True


class _Stopped(Exception):
    """Unwinds a feed that is waiting for rows."""


class _Timer:
    """Says when a chore is due: every `seconds`, or less often if it would take over a tenth of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._due = seconds, time.monotonic() + seconds

    def run_if_due(self, chore: Callable[[], None]) -> None:
        began = time.monotonic()
        if began >= self._due:
            chore()
            self._due = began + max(self._seconds, 10 * (time.monotonic() - began))


class Run:
    """One execution of a `job`, continuing from `state` and saving to `store` if there is one."""

    def __init__(self, job: Job, state: State, store: StateFile | None, tally: Tally) -> None:
        self._job, self._state, self._store, self._tally = job, state, store, tally
        self._keeps_ledger = store is not None or job.follow or bool(state.ledger.sources)
        self._stack = ExitStack()
        self._results: Results | None = None
        self._history: History | None = None
        self._table: Table | None = None
        self._held: HeldRows | None = None
        self._to_pass = 0
        self._is_open = self._is_unsaved = self._is_unreported = False
        self._checkpoints, self._reports = _Timer(job.checkpoint_seconds), _Timer(_REPORT_SECONDS)
        self._is_stopping = self.was_stopped = False

    def stop(self) -> None:
        """Ask for a tidy end after the rows in hand. A signal handler may call this."""
        self._is_stopping = True

    def execute(self) -> None:
        """Run until the source ends or `stop` is called. After an error, the last checkpoint stands."""
        job, state = self._job, self._state
        session = os.path.realpath(self._store.path) if self._store else None
        reading, wanted = self._reading(), self._wanted()
        tables = open_source(job.source, reading, wanted, job.follow, state, session, self._tick, self._tally.say)
        with self._stack:
            with suppress(_Stopped), closing(tables):
                for table in tables:
                    self._consume(table)
            self._deliver()
            if self._is_open:
                self._checkpoint(is_last=True)
                self._write_report()

    def _reading(self) -> ReadOptions:
        """The job's options. Codes for no reading add up from run to run."""
        reading = self._job.reading.adding(self._state.missing)
        self._state.missing = reading.missing
        return reading

    def _wanted(self) -> list[str]:
        return self._state.columns.names() if self._state.columns else self._job.request.names()

    def _settle_columns(self, table: Table) -> Columns:
        state, request = self._state, self._job.request
        if state.columns:
            state.columns.confirm(table, request, state.header, self._store.path if self._store else "the model")
        else:
            state.columns = choose_columns(table, request, self._tally)
        return state.columns

    def _consume(self, table: Table) -> None:
        state, columns, self._table = self._state, self._settle_columns(table), table
        items = BatchReader(table, columns, may_grow=bool(self._store)).oldest_first()
        batch, rejected = first = next(items)  # so that a table is refused before any output is overwritten
        if not (len(batch) or table.is_live or state.sensors):
            raise TableError(f"None of the first rows of {table.source} can be used.{first_fault(rejected)}")
        items = chain([first], items)
        self._tally.begin(table, columns)
        if not self._is_open:
            state.rehearse(columns)
            self._open_outputs(columns)
        self._place(table, columns)
        for batch, rejected in gathered(items, state.sensors) if columns.key and not table.is_live else items:
            self._tally.reject(table, rejected)
            if self._held:
                self._held.add(batch)
                if not self._held.search.candidates:
                    self._release()
            else:
                self._take(batch, table)
            self._tally.advance(table)
            if not table.is_live:
                self._tick()
        self._release()
        if self._keeps_ledger:
            state.ledger.finish()

    def _open_outputs(self, columns: Columns) -> None:
        job, state, store = self._job, self._state, self._store
        if job.writes_results:
            results = open_results(
                job.out, columns.result_names(), not store, self._tally.say, lambda: self._is_stopping
            )
            self._results = self._stack.enter_context(closing(results))
            results.start(state)
        if job.report:
            folder = None if store else self._stack.enter_context(tempfile.TemporaryDirectory(prefix="livegp-"))
            path = store.companion("history") if store else os.path.join(str(folder), "history")
            self._history = self._stack.enter_context(closing(History(path, state.history)))
        for batch in store.recorded(state) if store else ():
            self._process(batch, is_replay=True)
            self._tally.recovered += len(batch)
        self._deliver()  # so that the checkpoint which replaces the journal is not put off
        self._is_open = True

    def _place(self, table: Table, columns: Columns) -> None:
        """Find how much of `table` the state has had. A pipe's rows are held until they show that."""
        ledger, has_times, inputs = self._state.ledger, bool(columns.time), len(columns.inputs)

        def preview() -> Iterator[Batch]:
            assert table.reopen
            with table.reopen() as again:
                for batch, _ in BatchReader(again, columns).oldest_first():
                    self._tick()
                    yield batch

        if not self._keeps_ledger:
            self._begin(table, 0)
        elif table.reopen:
            self._begin(table, ledger.begin_file(preview, has_times, inputs))
        elif table.is_midstream or not ledger.sources:
            self._begin(table, ledger.begin([], has_times))
        else:
            self._held = HeldRows(Search(ledger.sources, 0 if has_times else evidence(inputs)))
            self._stack.callback(self._held.batches.close)

    def _begin(self, table: Table, to_pass: int) -> None:
        self._state.header, self._state.inode, self._to_pass = list(table.names), table.inode, to_pass
        self._checkpoint()  # from here on, the outputs and the journal are measured against this source

    def _release(self) -> None:
        """Place a pipe by what it has shown so far, and take the rows that were held."""
        held, self._held, state = self._held, None, self._state
        if held and self._table and state.columns:
            self._begin(self._table, state.ledger.begin(held.search.found, bool(state.columns.time)))
            for batch in held.batches:
                self._take(batch, self._table)
            held.batches.close()

    def _take(self, batch: Batch, table: Table) -> None:
        """Process the rows that no earlier run has had."""
        fresh = batch.where(np.arange(len(batch)) >= self._to_pass) if self._to_pass else batch
        self._to_pass -= len(batch) - len(fresh)
        self._tally.repeated += len(batch) - len(fresh)
        if len(fresh) and fresh.is_unfinished and self._store and table.bytes_read:
            # Only a later run can tell a finished file from a log whose last line is half written.
            self._state.open_line = None
            self._checkpoint()
            self._store.keep_undo(self._state)
            self._process(fresh)
            self._state.open_line = Mark.at(table.source, table.bytes_read())
        elif len(fresh):
            self._process(fresh, is_journaled=table.is_live and not table.reopen)

    def _process(self, given: Batch, is_journaled: bool = False, is_replay: bool = False) -> None:
        state = self._state
        batch = state.ledger.admit(given) if self._keeps_ledger else given
        groups = batch.groups()
        state.admit_keys(groups)
        values = np.empty(len(batch), RESULT)
        for key, rows in groups.items():
            part = slice(None) if len(groups) == 1 else rows
            t = None if batch.t is None else batch.t[part]
            inputs = state.columns.inputs if state.columns else []
            values[part] = state.sensors[key].learn(inputs, batch.X[part], batch.y[part], t, bool(self._history))
        if is_journaled and self._store:
            self._store.record(state, given)
        self._is_unsaved = self._is_unreported = True
        if len(batch):
            state.open_line = None
        prediction = Prediction.of(values)
        if not is_replay:
            self._tally.repeated += len(given) - len(batch)
            self._tally.count(batch, prediction)
        if len(batch) and self._results and (self._results.wants_replay or not is_replay):
            self._results.write(result_columns(batch, prediction), prediction.shift)
        if len(batch) and self._history:
            self._history.add(state.sensors, groups, batch, prediction)

    def _tick(self) -> None:
        if self._held and self._table and self._table.is_live:
            if self._is_stopping and self._held.seems_resent():
                self._tally.repeated += self._held.search.rows
            elif self._is_stopping or self._held.is_overdue():
                self._release()
        if self._is_stopping:
            self.was_stopped = True
            raise _Stopped
        if self._is_unsaved:
            self._checkpoints.run_if_due(self._checkpoint)
        if self._is_unreported:
            self._reports.run_if_due(self._write_report)

    def _deliver(self) -> None:
        if self._results and not self._results.is_delivered(_DELIVERY_SECONDS):
            raise ConnectionError(
                f"Some results have not reached {self._job.out}. With --state, the next run sends them."
            )

    def _checkpoint(self, is_last: bool = False) -> None:
        # While a broker is away the last checkpoint must stand, so that a restart sends its results again.
        if self._store and self._results and self._results.is_delivered(1):
            self._state.results, self._state.is_closed = self._results.mark(), is_last
            if self._history:
                self._state.history = self._history.mark()
            self._store.write(self._state)
            self._is_unsaved = False

    def _write_report(self) -> None:
        if self._history and self._job.report and self._state.columns:
            self._history.write_report(self._job.report, self._tally.source, self._state.columns, self._state.sensors)
        self._is_unreported = False
