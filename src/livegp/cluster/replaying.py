"""`replay`: a fleet's history from Python."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import dask
from distributed import Client, default_client

from livegp.cluster import tasks
from livegp.cluster.fleet import FleetRun
from livegp.core.checks import check_choice
from livegp.runtime.columns import Request
from livegp.runtime.run import Job
from livegp.runtime.settings import ENGINES
from livegp.runtime.state import State, StateFile
from livegp.runtime.tally import Tally
from livegp.tables import ReadOptions


class Replay(NamedTuple):
    """What a replay made.

    Attributes
    ----------
    models
        A streaming model for each key, as text.
    results
        A Dask frame with a row for each row that was new, in the source's order; None if there were none.
        It lives on the cluster.
    failed
        By key, why a model could not learn its rows.
    summary
        The account that ``livegp run`` prints.
    """

    models: dict[str, Any]
    results: Any
    failed: dict[str, str]
    summary: str


class _LoggedTally(Tally):
    def say(self, message: str) -> None:
        logging.getLogger("livegp").warning(message)


def replay(
    source: Any,
    *,
    key: str,
    target: str,
    time: str | None = None,
    inputs: Sequence[str] | None = None,
    state: str | os.PathLike[str] | None = None,
    client: Client | None = None,
    engine: str | None = None,
    **options: Any,
) -> Replay:
    """Predict and then learn every row of many keyed streams, on a Dask cluster.

    Parameters
    ----------
    source
        A Dask or pandas frame, a folder of Parquet files that the workers can reach, or any file that
        ``livegp run`` reads. Each key's rows are learned in the order of the source.
    key, target, time, inputs
        Column names. The inputs default to all other numeric columns; ``[]`` is none.
    state
        A file to go on from, if it exists, and to save to. Rows that it has had are passed over.
    client
        By default the current one.
    engine, options
        ``"auto"`` for `StreamGP` or ``"enkf"`` for `EnKFGP`, and the model's arguments.
    """
    check_choice("engine", engine, (None, *ENGINES))
    names = inputs if inputs is None or isinstance(inputs, str) else ",".join(inputs)
    job = Job(source, Request(target, time, names or None, names == "", key), ReadOptions(), writes_results=False)
    client, path, tally = client or default_client(), state and os.fspath(state), _LoggedTally(shows_progress=False)
    with ExitStack() as stack:
        store = stack.enter_context(closing(StateFile(str(path)))) if path else None
        progress = store.read(source) if store else State()
        progress.configure(engine, options, store.path if store else None)
        run = FleetRun(job, progress, store, tally, client)
        run.execute()
    assert progress.columns is not None
    return Replay(
        progress.models(), _frame(run, progress.columns.result_names(), client), run.failed, tally.summary(progress)
    )


def _frame(run: FleetRun, labels: list[str], client: Client) -> Any:
    import dask.dataframe as dd

    if not run.finished:
        return None
    frames = [dask.delayed(tasks.framed)(*part, labels) for part in run.finished]
    return dd.from_delayed(frames, client.compute(frames[0].head(0)).result())
