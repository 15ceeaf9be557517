"""The loop of a run: read, predict and learn, write, checkpoint."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from livegp.prediction import Prediction
from livegp.running.batch import Batch
from livegp.running.columns import BatchReader, Columns, Request
from livegp.running.history import History
from livegp.running.journal import frame, read_frames
from livegp.running.results import Results, open_results, result_columns
from livegp.running.sensor import RESULTS
from livegp.running.sources import open_source
from livegp.running.state import State, StateFile
from livegp.running.tally import Tally
from livegp.tables import ReadOptions, Table, TableError
from livegp.tables.rows import Rejection

_REPORT_SECONDS = 300
_DELIVERY_SECONDS = 10
_ROWS_PER_CALL, _MOST_GATHERED = 200, 100_000

Item = tuple[Batch, list[Rejection]]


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
        self._is_open = self._is_unsaved = self._is_unreported = False
        self._checkpoints, self._reports = _Timer(job.checkpoint_seconds), _Timer(_REPORT_SECONDS)
        self._is_stopping = self.was_stopped = False

    def stop(self) -> None:
        """Ask for a tidy end after the rows in hand. A signal handler may call this."""
        self._is_stopping = True

    def execute(self) -> None:
        """Run until the source ends or `stop` is called. After an error, the last checkpoint stands."""
        job, state = self._job, self._state
        wanted = state.columns.names() if state.columns else job.request.names()
        session = os.path.realpath(self._store.path) if self._store else None
        reading = self._reading()
        tables = open_source(job.source, reading, wanted, job.follow, state, session, self._tick, self._tally.say)
        with self._stack:
            with suppress(_Stopped), closing(tables):
                for table in tables:
                    self._consume(table)
            self._deliver()
            if self._is_open:
                self._checkpoint()
                self._write_report()

    def _reading(self) -> ReadOptions:
        """The job's options. Codes for no reading are remembered from run to run."""
        self._state.missing = self._job.reading.missing or self._state.missing
        return replace(self._job.reading, missing=self._state.missing)

    def _settle_columns(self, table: Table) -> Columns:
        state = self._state
        if state.columns:
            state.columns.confirm(table, self._job.request, self._store.path if self._store else "the model")
        elif len(table.sample):
            state.columns = Columns.choose(table, self._job.request)
        else:
            raise TableError(f"{table.source} has no rows of data.{_first_fault(table.sample.rejected)}")
        return state.columns

    def _consume(self, table: Table) -> None:
        state, columns = self._state, self._settle_columns(table)
        items = iter(BatchReader(table, columns))
        self._tally.begin(table, columns)
        if not table.is_live and not state.sensors:
            items = self._checked(items, table)
        if not self._is_open:
            state.rehearse(columns)
            self._open_outputs(columns)
        passed = 0
        if self._keeps_ledger:
            items, passed = self._place(table, columns, items)
        state.header, state.inode = list(table.names), table.inode
        self._checkpoint()  # from here on, the outputs and the journal are measured against this source
        for batch, rejected in self._gathered(items) if columns.key and not table.is_live else items:
            self._tally.reject(table, rejected)
            fresh = batch.where(np.arange(len(batch)) >= passed) if passed else batch
            passed -= len(batch) - len(fresh)
            self._tally.repeated += len(batch) - len(fresh)
            if len(fresh):
                self._process(fresh, is_journaled=table.is_live and not table.reopen)
            self._tally.advance(table)
            if not table.is_live:
                self._tick()
        if self._keeps_ledger:
            state.ledger.finish()

    def _checked(self, items: Iterator[Item], table: Table) -> Iterator[Item]:
        """Refuse a file whose first rows are all bad, before any output is overwritten."""
        batch, rejected = first = next(items)
        if not len(batch):
            raise TableError(f"None of the first rows of {table.source} can be used.{_first_fault(rejected)}")
        return chain([first], items)

    def _gathered(self, items: Iterator[Item]) -> Iterator[Item]:
        """Join a fleet's batches, since a call to a model costs as much as dozens of its rows."""
        for batch, rejected in items:
            batches, count = [batch], len(batch)
            wanted = min(_ROWS_PER_CALL * len(self._state.sensors), _MOST_GATHERED)
            while count + len(rejected) < wanted and (item := next(items, None)):
                batches.append(item[0])
                count, rejected = count + len(item[0]), rejected + item[1]
            yield Batch.joined(batches), rejected

    def _open_outputs(self, columns: Columns) -> None:
        job, state, store = self._job, self._state, self._store
        if job.writes_results:
            is_continuing = bool(state.ledger.sources)
            results = open_results(
                job.out, columns.result_names(), is_continuing, self._tally.say, lambda: self._is_stopping
            )
            self._results = self._stack.enter_context(closing(results))
            results.start(state.results)
        if job.report:
            folder = None if store else self._stack.enter_context(tempfile.TemporaryDirectory(prefix="livegp-"))
            path = store.companion("history") if store else os.path.join(str(folder), "history")
            self._history = self._stack.enter_context(closing(History(path, state.history)))
        for batch in store.recorded(state) if store else ():
            self._process(batch, is_replay=True)
            self._tally.recovered += len(batch)
        self._deliver()  # so that the checkpoint which replaces the journal is not put off
        self._is_open = True

    def _place(self, table: Table, columns: Columns, items: Iterator[Item]) -> tuple[Iterator[Item], int]:
        """Find how much of `table` the state has had. What is read of a pipe meanwhile waits on disk."""
        spool = None if table.reopen else self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

        def preview() -> Iterator[Batch]:
            if spool:
                for batch, rejected in items:
                    self._tally.reject(table, rejected)
                    spool.write(frame(batch))
                    yield batch
            elif table.reopen:
                with table.reopen() as again:
                    for batch, _ in BatchReader(again, columns):
                        self._tick()
                        yield batch

        passed = self._state.ledger.begin(preview, spool is None, bool(columns.time), len(columns.inputs))
        if spool is None:
            return items, passed
        spool.seek(0)
        return chain(((batch, []) for batch in read_frames(spool)), items), passed

    def _process(self, given: Batch, is_journaled: bool = False, is_replay: bool = False) -> None:
        state = self._state
        batch = state.ledger.admit(given) if self._keeps_ledger else given
        groups = batch.groups()
        state.admit_keys(groups)
        values = np.empty((len(RESULTS), len(batch)))
        for key, rows in groups.items():
            part = slice(None) if len(groups) == 1 else rows
            t = None if batch.t is None else batch.t[part]
            inputs = state.columns.inputs if state.columns else []
            values[:, part] = state.sensors[key].learn(inputs, batch.X[part], batch.y[part], t, bool(self._history))
        if is_journaled and self._store:
            self._store.record(state, given)
        self._is_unsaved = self._is_unreported = True
        prediction = Prediction(*values[:5], *(values[5:] > 0))
        if not is_replay:
            self._tally.repeated += len(given) - len(batch)
            self._tally.count(batch, prediction)
        if len(batch) and self._results and (self._results.wants_replay or not is_replay):
            self._results.write(result_columns(batch, prediction), prediction.shift)
        if len(batch) and self._history:
            self._history.add(state.sensors, groups, batch, prediction)

    def _tick(self) -> None:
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

    def _checkpoint(self) -> None:
        # While a broker is away the last checkpoint must stand, so that a restart sends its results again.
        if self._store and self._results and self._results.is_delivered(1):
            self._state.results = self._results.mark()
            if self._history:
                self._state.history = self._history.mark()
            self._store.write(self._state)
            self._is_unsaved = False

    def _write_report(self) -> None:
        if self._history and self._job.report and self._state.columns:
            self._history.write_report(self._job.report, self._tally.source, self._state.columns, self._state.sensors)
        self._is_unreported = False


def _first_fault(rejected: Iterable[Rejection]) -> str:
    return next((f" Line {line}: {reason}." for line, reason in rejected), "")
