"""``livegp serve``, which is ``livegp run --serve`` with posted rows for its only source."""

import os
from typing import Any

import click

from livegp.cli.options import command
from livegp.cli.run import run
from livegp.runtime.settings import MONITOR
from livegp.runtime.state import State

# The options of `run` that speak of a source or stand here in another form. All others are shared.
_NOT_SHARED = {
    "config",
    "state",
    "serve",
    "source",
    "follow",
    "scheduler",
    "overlap",
    "lab",
    "table",
    "query",
    "cursor",
}
_NOT_SHARED |= {"node", "workers", "lab_table", "delimiter", "encoding", "sheet"}


@command(
    example="livegp serve --state pump.lgp --time t --target pressure\nlivegp serve --state pump.lgp --serve :9000"
)
@click.option("--state", metavar="FILE", required=True, help="The model. It may be new, or that of a run or a watch.")
@click.option("--serve", metavar="HOST:PORT", default="127.0.0.1:8000", show_default=True, help="Where to listen.")
@click.pass_context
def serve(context: click.Context, **options: Any) -> None:
    """Learn from rows that are posted over HTTP, and serve the live report, the API and metrics.

    The API is described at /docs. To begin a watch on posted rows, use `livegp watch --serve` with no SOURCE.
    """
    if not os.path.exists(options["state"]):
        if not options["target"]:
            raise click.UsageError(f"{options['state']} is new, so name the field to predict with --target.")
    elif State.read(options["state"]).models.engine == MONITOR:
        options |= {"engine": MONITOR, "is_machine": True}
    context.invoke(run, **options)


serve.params += [parameter for parameter in run.params if parameter.name not in _NOT_SHARED]
