"""Models that learn on a Dask cluster, with the results and the state that one process would give."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import dask
from distributed import Client, KilledWorker, wait

from livegp.connectors.protocols import WAIT_SECONDS
from livegp.runtime.workers import Outcomes, Round, Workers, work
from livegp.tables.options import quoted

_ROUND_ROWS = 2_000_000  # a gigabyte or two here. Each round sends the models out and back, so more is faster
_CONNECT_SECONDS = 10


def connect(scheduler: str) -> Client:
    """Connect to the Dask scheduler at an address."""
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {scheduler}. Start one with: dask scheduler") from error


class ClusterWorkers(Workers):
    """Sends each round of rows to a cluster. A model that fails stays as it was, and `say` reports it."""

    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        super().__init__()
        self._client, self._say = client, say
        if not client.nthreads():
            say("The cluster has no workers yet. Waiting for one.")

    def wanted_rows(self, keys: int) -> int:
        return _ROUND_ROWS

    def _is_shared(self, keys: int, rows: int, is_live: bool) -> bool:
        return True

    def _worked(self, round: Round, tasks: Iterable[bytes]) -> Iterator[Outcomes]:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            # Unlike scattered data, a task's argument outlives the death of a worker.
            futures = [self._client.submit(work, task, pure=False) for task in tasks]
        for future in futures:
            while not future.done():
                round.heed()
                with suppress(TimeoutError):
                    wait(future, WAIT_SECONDS)
            try:
                yield future.result()
            except KilledWorker as error:
                raise ConnectionError(
                    f"One task killed several workers, most likely for lack of memory. {error}"
                ) from error

    def _fail(self, key: str | None, error: Exception) -> None:
        self.failed[key] = reason = f"{type(error).__name__}: {error}"
        self._say(f"The model of {quoted(str(key))} failed, and its rows are not learned. {reason}")
