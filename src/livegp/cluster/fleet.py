"""A runner whose models learn on a Dask cluster, with the results and the state that one process would give."""

import heapq
import pickle
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, wait

from livegp.connectors.protocols import WAIT_SECONDS, Fields
from livegp.runtime.batch import Batch
from livegp.runtime.runner import Runner
from livegp.runtime.sensor import joined
from livegp.tables.options import quoted

_ROUND_ROWS = 2_000_000  # a gigabyte or two here. Each round sends the models out and back, so more is faster
_ROUND_FIELDS = 16  # wider results make the rounds shorter
_BUCKETS_PER_THREAD = 8  # so that the last to finish keeps the others waiting little
_CONNECT_SECONDS = 10


def connect(scheduler: str) -> Client:
    """Connect to the Dask scheduler at an address."""
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {scheduler}. Start one with: dask scheduler") from error


class FleetRunner(Runner):
    """Deals each round of rows into buckets of keys, which workers learn. A model that fails stays as it was."""

    def __init__(self, client: Client, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._client = client
        if not client.nthreads():
            self.tally.say("The cluster has no workers yet. Waiting for one.")

    def wanted_rows(self) -> int:
        return _ROUND_ROWS * _ROUND_FIELDS // max(_ROUND_FIELDS, len(self._field_names()))

    def learn(self, batch: Batch) -> Fields:
        groups, models = batch.groups(), self.state.models
        sensors = models.take(groups)
        sizes = {key: len(rows) for key, rows in groups.items() if key not in self.failed}
        futures, answers = [], dict[Any, Fields]()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            for keys in _balanced(sizes, _BUCKETS_PER_THREAD * max(1, sum(self._client.nthreads().values()))):
                work = {key: (sensors[key], batch.numbers(groups[key])) for key in keys}
                # Unlike scattered data, a task's argument outlives the death of a worker.
                task = pickle.dumps((work, self.columns, bool(self._report)))
                futures.append(self._client.submit(_learn, task, pure=False))
        for future in futures:
            learned, fields, failed = pickle.loads(self._result(future))
            models.sensors |= learned
            answers |= fields
            self.failed |= failed
            for key, reason in failed.items():
                self.tally.say(f"The model of {quoted(key)} failed, and its rows are not learned. {reason}")
        for key in groups.keys() - answers.keys():
            answers[key] = models.kind.unanswered(batch.y[groups[key]], self.columns)
        return joined([answers[key] for key in groups], list(groups.values()))

    def _result(self, future: Future) -> Any:
        while not future.done():
            self.tick()
            with suppress(TimeoutError):
                wait(future, WAIT_SECONDS)
        try:
            return future.result()
        except KilledWorker as error:
            raise ConnectionError(
                f"One task killed several workers, most likely for lack of memory. {error}"
            ) from error


def _learn(task: bytes) -> bytes:
    """Give each sensor its rows. The task stays as it is, so it can be run again after a worker's death."""
    work, columns, keeps_paths = pickle.loads(task)
    learned, fields, failed = {}, {}, {}
    for key, (sensor, batch) in work.items():
        try:
            fields[key], learned[key] = sensor.learn(batch, columns, keeps_paths), sensor
        except Exception as error:
            failed[key] = f"{type(error).__name__}: {error}"
    return pickle.dumps((learned, fields, failed))


def _balanced(rows: Mapping[Any, int], count: int) -> list[list[Any]]:
    """Deal keys into at most `count` buckets of about equally many rows."""
    heap: list[tuple[int, int, list[Any]]] = [(0, i, []) for i in range(min(count, len(rows)))]
    for key in sorted(rows, key=rows.__getitem__, reverse=True):
        load, i, keys = heap[0]
        heapq.heapreplace(heap, (load + rows[key], i, [*keys, key]))
    return [keys for _, _, keys in sorted(heap, reverse=True)]
