"""Replay a keyed source on a cluster, with the results and the state that one process would give."""

import heapq
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import getitem
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker, wait

from livegp.cluster import tasks
from livegp.cluster.parts import opened
from livegp.runtime.columns import Columns
from livegp.runtime.ledger import Cover, fingerprints
from livegp.runtime.results import Results
from livegp.runtime.run import Job, Run
from livegp.runtime.state import State, StateFile
from livegp.runtime.tally import Tally
from livegp.tables import Table, TableError
from livegp.tables.options import quoted

_BUCKET_ROWS, _BUCKET_KEYS = 500_000, 50
_BUCKETS_PER_THREAD = 8  # so that the last to finish keeps the others waiting little
_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 10


class _Interrupted(Exception):
    """Abandons a replay."""


class _Unwritten(Results):
    def send(self, data: bytes) -> None:
        """Write nothing."""


class FleetRun(Run):
    """A `Run` whose rows are read, learned and formatted by workers. The state is saved when all are done.

    Attributes
    ----------
    failed
        By key, why a model could not learn its rows. Such a model stays as it was.
    finished
        For each part with new rows, the futures of those rows and of their results.
    """

    def __init__(self, job: Job, state: State, store: StateFile | None, tally: Tally, client: Client) -> None:
        super().__init__(job, state, store, tally)
        self._client, self._share = client, 0.0
        self.failed: dict[str, str] = {}
        self.finished: list[tuple[Future, Future]] = []

    def execute(self) -> None:
        job, state = self._job, self._state
        if job.follow or job.report:
            raise ValueError("--follow and --report need one process. Use them in the run that goes on from this one.")
        if not (state.columns.key if state.columns else job.request.key):
            raise ValueError("A cluster shares out the work by sensor. Name the column of sensors with --key.")
        quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})
        with self._stack, quiet, suppress(_Interrupted):
            if not self._client.nthreads():
                self._tally.say("The cluster has no workers yet. Waiting for one.")
            self._result(self._submit(bool))
            source = self._stack.enter_context(
                opened(job.source, self._reading(), self._wanted(), state.header, self._client)
            )
            try:
                self._replay(source)
            except KilledWorker as error:
                raise ConnectionError(
                    f"The same task killed several workers, most likely for lack of memory. Nothing was saved. {error}"
                ) from error

    def _replay(self, source: Any) -> None:
        state, table = self._state, source.table
        self._table, columns = table, self._settle_columns(table)
        parts = [part for part in source.parts(columns) if self._goes_on()]
        table.share_read = lambda: self._share
        self._tally.begin(table, columns)
        counts = self._counted(table, parts)
        parts, counts = [part for part, count in zip(parts, counts, strict=True) if count], list(filter(None, counts))
        if not parts and not state.sensors:
            raise TableError(f"None of the rows of {table.source} can be used.")
        state.rehearse(columns)
        self._open_outputs(columns)
        self._results = self._results or _Unwritten([])
        self._checkpoint()  # a later run cuts the output back to here, if this one does not finish
        covered, rows = dict(state.ledger.covered), [None] * len(parts)
        if self._keeps_ledger:
            rows = list(self._admitted(parts, counts, columns))
        new = [i for i, count in enumerate(counts) if count]
        batches = [self._submit(tasks.admitted, parts[i], rows[i]) for i in new]
        del parts
        self._learn_all(batches, [counts[i] for i in new], columns)
        self._write_all(columns)
        if self._keeps_ledger:
            self._forget_failures(covered, [counts[i] for i in new])
        state.header, state.inode, state.open_line = list(table.names), None, None
        self._deliver()
        self._checkpoint(is_last=True)

    def _counted(self, table: Table, parts: list[Future]) -> list[Counter[str]]:
        """Report the bad rows, and return each part's number of good rows by key."""
        counts, before = [], 0
        for count, rejected, lines in self._each(tasks.census, parts):
            self._tally.reject(table, [(before + line, reason) for line, reason in rejected])
            counts.append(count)
            before += lines
        return counts

    def _admitted(self, parts: list[Future], counts: list[Counter[str]], columns: Columns) -> Iterator[Any]:
        """Yield the positions of each part's rows that are new to the state, or None for all. Corrects `counts`."""
        ledger = self._state.ledger
        outlines = [self._submit(tasks.outline, part) for part in parts]
        passed = ledger.begin_file(lambda: map(self._result, outlines), bool(columns.time), len(columns.inputs))
        for i, given in enumerate(map(self._result, outlines)):
            new = given.where(np.arange(len(given)) >= passed)
            passed -= len(given) - len(new)
            new = ledger.admit(new) if len(new) else new
            self._tally.repeated += len(given) - len(new)
            if new is not given:
                counts[i] = Counter(new.keys)
            yield None if new is given else np.array(new.stamps, int)
        ledger.finish()

    def _learn_all(self, batches: list[Future], counts: list[Counter[str]], columns: Columns) -> None:
        sensors, total = self._state.sensors, Counter[str]()
        for count in counts:
            total.update(count)
        self._state.admit_keys(dict[Any, int](total))
        threads = sum(self._client.nthreads().values())
        buckets = _balanced(
            total, max(_BUCKETS_PER_THREAD * threads, total.total() // _BUCKET_ROWS, len(total) // _BUCKET_KEYS, 1)
        )
        bucket_of = {key: bucket for bucket, keys in enumerate(buckets) for key in keys}
        pieces: list[dict[int, Future]] = [{} for _ in buckets]
        for part, (batch, count) in enumerate(zip(batches, counts, strict=True)):
            own = {key: bucket_of[key] for key in count}
            dealt = self._submit(tasks.deal, batch, pickle.dumps(own))
            for bucket in set(own.values()):
                pieces[bucket][part] = self._submit(getitem, dealt, bucket)
        values: list[list[Future]] = [[] for _ in batches]
        models = []
        for keys, by_part in zip(buckets, pieces, strict=True):
            pickled = pickle.dumps({key: sensors[key] for key in keys})
            learned = self._submit(tasks.learn, pickled, columns.inputs, *by_part.values())
            models.append(self._submit(tasks.models_of, learned, priority=1))
            for piece, part in enumerate(by_part):
                values[part].append(self._submit(tasks.values_of, learned, piece, priority=1))
        self.finished = [(b, self._submit(tasks.collect, b, *own)) for b, own in zip(batches, values, strict=True)]
        del pieces, values
        for done, (pickled, failed) in enumerate(map(self._result, models), 1):
            sensors.update(pickle.loads(pickled))
            self.failed |= failed
            self._share = done / len(models)
            for key, reason in failed.items():
                self._tally.bad += total[key]
                self._tally.say(
                    f"The model of {quoted(key)} failed, and its {total[key]:,} rows were not learned. {reason}"
                )

    def _write_all(self, columns: Columns) -> None:
        job, results = self._job, self._results
        assert results is not None
        form = Results(columns.result_names(), results.as_json) if job.writes_results else None
        for text, batch, events in map(
            self._result, [self._submit(tasks.written, *part, form) for part in self.finished]
        ):
            results.send(text)
            self._tally.count(batch, events)

    def _forget_failures(self, covered: Cover, counts: list[Counter[str]]) -> None:
        """Take the failed keys' rows out of the ledger, so that a source of those rows alone is new to it."""
        for (batch, _), count in zip(self.finished, counts, strict=True):
            if failed := count.keys() & self.failed.keys():
                rows = self._result(batch)
                lost = rows.where(np.isin(rows.keys, list(failed)))
                self._state.ledger.take_back(fingerprints(lost), failed, covered)

    def _submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Future:
        return self._client.submit(function, *arguments, pure=False, priority=priority)

    def _each(self, function: Callable[..., Any], futures: Iterable[Future]) -> Iterator[Any]:
        return map(self._result, [self._submit(function, future) for future in futures])

    def _goes_on(self) -> bool:
        if self._is_stopping:
            self.was_stopped = True
            raise _Interrupted
        return True

    def _result(self, future: Future) -> Any:
        """Wait for a result, showing progress and heeding `stop`."""
        while self._goes_on() and not future.done():
            with suppress(TimeoutError):
                wait(future, _POLL_SECONDS)
            if self._table:
                self._tally.advance(self._table)
        return future.result()


def _balanced(rows: Counter[str], count: int) -> list[list[str]]:
    """Deal keys into at most `count` buckets of about equally many rows."""
    heap: list[tuple[int, int, list[str]]] = [(0, i, []) for i in range(min(count, len(rows)))]
    for key, size in rows.most_common():
        load, i, keys = heap[0]
        heapq.heapreplace(heap, (load + size, i, [*keys, key]))
    return [keys for _, _, keys in sorted(heap, reverse=True)]


@contextmanager
def fleet_run(job: Job, state: State, store: StateFile | None, tally: Tally, scheduler: str) -> Iterator[FleetRun]:
    """Connect to the Dask scheduler at an address, and return a run on its workers."""
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {scheduler}. Start one with: dask scheduler") from error
    with closing(client):
        yield FleetRun(job, state, store, tally, client)
