"""Where a run's models learn: in its own process, or as tasks for others."""

import heapq
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from livegp.connectors.protocols import WAIT_SECONDS, Fields
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.models import ALWAYS_AWAKE, ModelStore
from livegp.runtime.sensor import joined
from livegp.storage.shelved import pack, unpack

_KEY_SECONDS, _ROW_SECONDS = 0.01, 2e-5  # roughly what a visit to a key costs, and each of its rows
_TASK_SECONDS = 0.5  # so that a stop is prompt, and the last task keeps the others waiting little
_TASKS_IN_HAND = 3  # for each worker, so that none is idle and few models are in memory
_POOL_SECONDS = 4.0  # of work that pay for starting processes
_ROWS_PER_CALL = 200  # a call to a model costs as much as dozens of its rows
_ROWS_PER_VISIT = 4000  # and unpacking and packing it as much as hundreds
_LEAST_ROUND, _MOST_ROUND = 200_000, 1_000_000  # rows at once: seconds of work, and under a gigabyte

Groups = Mapping[str | None, np.ndarray]
Outcomes = dict[str | None, tuple[bytes, Any, Fields] | Exception]  # a packed sensor, its note and its answers


class Round(NamedTuple):
    """Rows for some of the `models`. `heed` is called often, and raises if the round is to be given up."""

    models: ModelStore
    batch: Batch
    columns: Columns
    keeps_paths: bool
    heed: Callable[[], None]

    def tasks(self, groups: Groups) -> Iterator[bytes]:
        """Deal keys into tasks of about equal work. A task stays as it is, so it can be run again after a death."""
        costs, models = {key: _seconds_for(1, len(rows)) for key, rows in groups.items()}, self.models
        count = min(len(costs), 1 + int(sum(costs.values()) / _TASK_SECONDS))
        heap: list[tuple[float, int, list[Any]]] = [(0.0, number, []) for number in range(count)]
        for key in sorted(costs, key=costs.__getitem__, reverse=True):
            load, number, keys = heap[0]
            keys.append(key)
            heapq.heapreplace(heap, (load + costs[key], number, keys))
        for _, _, keys in sorted(heap, reverse=True):
            rows = {k: (k in models.sensors and models.sensors.packed(k), self.batch.numbers(groups[k])) for k in keys}
            yield pickle.dumps((models.engine, models.settings, rows, self.columns, self.keeps_paths))


def _seconds_for(keys: int, rows: int) -> float:
    return keys * _KEY_SECONDS + rows * _ROW_SECONDS


class Workers:
    """Learns in this process or, for a long round of a file, in `count` others. The results are the same.

    Attributes
    ----------
    failed
        By key, why a model could not learn its rows, where a subclass goes on without it.
    """

    def __init__(self, count: int = 1) -> None:
        self._count, self.failed = count, dict[str | None, str]()
        self._pool: ProcessPoolExecutor | None = None

    def wanted_rows(self, keys: int) -> int:
        """How many rows make a good round, with so many keys so far."""
        if self._count == 1 and 0 < keys <= ALWAYS_AWAKE:
            return _ROWS_PER_CALL * keys
        return min(max(_ROWS_PER_VISIT * keys, _LEAST_ROUND), _MOST_ROUND)

    def learn(self, round: Round, is_live: bool) -> Fields:
        """Pass rows through their keys' models."""
        models, batch, groups, answers = round.models, round.batch, round.batch.groups(), []
        models.check_room(groups)
        if not self._is_shared(len(groups), len(batch), is_live):
            for key, rows in groups.items():
                round.heed()
                answers.append(models.learn(key, batch.numbers(rows), round.columns, round.keeps_paths))
            return joined(answers, list(groups.values()))
        sound = {key: rows for key, rows in groups.items() if key not in self.failed}
        outcomes = {
            key: (models.sensors.stash.put(outcome[0]), *outcome[1:]) if isinstance(outcome, tuple) else outcome
            for part in self._worked(round, round.tasks(sound))
            for key, outcome in part.items()
        }
        for key, rows in groups.items():
            if isinstance(outcome := outcomes.get(key), tuple):
                models.sensors.put_stashed(key, *outcome[:2])
                answers.append(outcome[2])
                continue
            if outcome:
                self._fail(key, outcome)
            answers.append(models.take(key).unanswered(batch.y[rows], round.columns))
        return joined(answers, list(groups.values()))

    def _is_shared(self, keys: int, rows: int, is_live: bool) -> bool:
        is_long = _seconds_for(keys, rows) >= (_TASK_SECONDS if self._pool else _POOL_SECONDS)
        return self._count > 1 and keys > 1 and is_long and not is_live

    def _worked(self, round: Round, tasks: Iterable[bytes]) -> Iterator[Outcomes]:
        if not self._pool:
            round.models.warm_up()  # or each of them would compile
            self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _start_worker)
        try:
            futures, running = (self._pool.submit(work, task) for task in tasks), set[Future[Outcomes]]()
            while running := running | set(islice(futures, _TASKS_IN_HAND * self._count - len(running))):
                round.heed()
                done, running = wait(running, WAIT_SECONDS, FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BrokenExecutor as error:
            raise ConnectionError("A worker died, most likely for lack of memory. Give fewer --workers.") from error

    def _fail(self, key: str | None, error: Exception) -> None:
        raise error

    def close(self) -> None:
        """End the other processes."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def work(task: bytes) -> Outcomes:
    """Give each of a task's keys its rows."""
    engine, settings, rows, columns, keeps_paths = pickle.loads(task)
    models, outcomes = ModelStore(engine, settings), Outcomes()
    for key, (packed, batch) in rows.items():
        try:
            sensor = unpack(packed) if packed else models.new_sensor()
            fields = sensor.learn(batch, columns, keeps_paths)
            outcomes[key] = pack(sensor), sensor.note(), fields
        except Exception as error:
            outcomes[key] = error
    return outcomes


def _start_worker() -> None:
    """Leave signals to the run, and end with it however it ends."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded, to be limited)

    from livegp.core.threads import one_thread

    one_thread()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
