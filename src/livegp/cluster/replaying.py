"""`replay`: a fleet's history from Python."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import dask
from distributed import Client, default_client

from livegp.cluster.fleet import ClusterWorkers
from livegp.core.checks import check_choice
from livegp.runtime.batch import MAIN
from livegp.runtime.columns import Request
from livegp.runtime.feeding import Feeder
from livegp.runtime.runner import Runner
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
    failed: dict[Any, str]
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
    overlap: str | None = None,
    **options: Any,
) -> Replay:
    """Predict and then learn every row of many keyed streams, on a Dask cluster.

    Parameters
    ----------
    source
        A Dask or pandas frame, or any file or folder that ``livegp run`` reads.
        Each key's rows are learned in the order of the source.
    key, target, time, inputs
        Column names. The inputs default to all other columns of numbers or labels; ``[]`` is none.
    state
        A file to go on from, if it exists, and to save to. Rows that it has had are passed over.
    client
        By default the current one.
    overlap
        ``"skip"`` or ``"learn"``, for rows that may be old or new. By default they are refused.
    engine, options
        ``"auto"`` for `StreamGP` or ``"enkf"`` for `EnKFGP`, and the model's arguments.
    """
    from livegp.cluster.frames import FrameSink, FrameSource

    check_choice("engine", engine, (None, *ENGINES))
    check_choice("overlap", overlap, (None, "skip", "learn"))
    names = inputs if inputs is None or isinstance(inputs, str) else ",".join(inputs)
    client, tally = client or default_client(), _LoggedTally(shows_progress=False)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        store = stack.enter_context(closing(StateFile(os.fspath(state)))) if state else None
        progress, sink = store.read(source) if store else State(), FrameSink(client)
        progress.configure(engine, options, store.path if store else None)
        with Runner(progress, store, tally, {"frame": sink}, workers=ClusterWorkers(client, tally.say)) as runner:
            if not isinstance(source, str | os.PathLike):
                source = FrameSource(source, client, progress.sources.setdefault(MAIN, {}), runner.context)
            feeder = Feeder(runner, Request(target, time, names or None, names == "", key), ReadOptions(), overlap)
            feeder.feed(os.fspath(source) if isinstance(source, os.PathLike) else source)
    return Replay(progress.loadable(), sink.frame(), runner.workers.failed, tally.summary(progress))
