"""The options of databases, OPC UA, the web server and notifications, which `run`, `watch` and `serve` share."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import click

from livegp.connectors import kind_of
from livegp.connectors.address import with_options
from livegp.runtime.columns import Columns, Request
from livegp.runtime.feeding import Feeder

# For each argument that may name a database: its options, and what the connector calls them.
_SQL_OPTIONS = {
    "source": {"table": "table", "query": "query", "cursor": "cursor"},
    "lab": {"lab_table": "table"},
    "out": {"out_table": "table"},
}


@dataclass(frozen=True)
class Services:
    """What a run offers besides its results. `written` is the address of OPC UA nodes that get estimates."""

    serve: str | None
    silent_after: float | None
    notify: str | None
    written: str | None

    def attach(self, feeder: Feeder, has_source: bool) -> AbstractContextManager[None]:
        """Add their sinks to a runner that is not yet open. Return the block in which to read the source."""
        runner = feeder.runner
        if self.written:
            runner.add_sink("nodes", self.written)
        if self.notify:
            from livegp.connectors.webhook import Webhook

            runner.add_sink("notify", Webhook(self.notify, runner.context, runner.state.shown_event))
        if not self.serve:
            return nullcontext()
        from livegp.server.serving import Service

        return Service(self.serve, feeder, has_source, self.silent_after).running()


def service_options(function: Callable[..., Any]) -> Any:
    """Fold the options that say where in a service the rows are into its address, and pass on ``services``."""

    @click.option("--table", metavar="NAME", help="The table or view of a database to read.")
    @click.option("--query", metavar="SQL", help="A SELECT to read in place of a table.")
    @click.option("--cursor", metavar="COL", help="The rising column by which a database is read. Default: --time.")
    @click.option("--lab-table", metavar="NAME", help="The table to read where --lab is a database.")
    @click.option("--out-table", metavar="NAME", help="The table for results in a database. Default: results.")
    @click.option("--node", metavar="[TAG=]ID", multiple=True, help="An OPC UA variable to read, or a folder of them.")
    @click.option("--write", metavar="COL=ID", multiple=True, help="An OPC UA variable to set to a result, as mean=ID.")
    @click.option("--serve", metavar="HOST:PORT", help="Serve the live report, a JSON API, /metrics and /health.")
    @click.option("--silent-after", metavar="LENGTH", help="When /health fails, such as 10min. Default: by the feed.")
    @click.option("--notify", metavar="URL", envvar="LIVEGP_NOTIFY_URL", help="Post each event here, as JSON.")
    @functools.wraps(function)
    def wrapper(
        serve: str | None,
        silent_after: str | None,
        notify: str | None,
        node: tuple[str, ...] | None,
        write: tuple[str, ...] | None,
        **arguments: Any,
    ) -> Any:
        if silent_after and not serve:
            raise ValueError("--silent-after sets when /health fails, and so needs --serve.")
        seconds = Columns(None, [], [], None, is_dated=True).length("--silent-after", silent_after) / 1e6
        _fold_tables(arguments)
        written = _fold_nodes(arguments, "\n".join(node or ()), "\n".join(write or ()))
        return function(services=Services(serve, seconds or None, notify, written), **arguments)

    return wrapper


def _fold_tables(arguments: dict[str, Any]) -> None:
    if arguments["table"] and arguments["query"]:
        raise ValueError("--table and --query contradict each other. Give one.")
    for end, names in _SQL_OPTIONS.items():
        given = {name: value for name in names if (value := arguments.pop(name))}
        if kind_of(arguments[end]) == "sql":
            options = {names[name]: value for name, value in given.items()} | {"overlap": arguments["overlap"] or ""}
            arguments[end] = with_options(arguments[end], options)
        elif given:
            option, place = next(iter(given)).replace("_", "-"), "SOURCE" if end == "source" else f"--{end}"
            raise ValueError(f"--{option} needs a database as {place}, such as sqlite:///plant.db.")


def _fold_nodes(arguments: dict[str, Any], nodes: str, written: str) -> str | None:
    """Return the address of the nodes to write, if they are on the source's server and not that of ``--out``."""
    source, out = (arguments[end] if kind_of(arguments[end]) == "opcua" else None for end in ("source", "out"))
    request: Request = arguments["request"]
    if (nodes and not source) or (written and not (source or out)):
        raise ValueError(
            f"--{'node' if nodes and not source else 'write'} needs a server, such as opc.tcp://host:4840."
        )
    if kind_of(arguments["lab"]) == "opcua":
        raise ValueError("Lab results on an OPC UA server need no --lab. Give their --node, and its tag as --target.")
    if source:
        options = {"nodes": nodes, "written": written if out in (None, source) else ""}
        arguments["request"] = request = replace(request, time=request.time or "time")
        if request.key:  # each node has a model of its own
            arguments["request"] = replace(request, no_inputs=True)
        elif (
            request.target or request.inputs or not os.path.exists(arguments["state"] or "")
        ):  # or else the state knows
            arguments["request"] = replace(request, tag="tag", value="value")
            options["steps"] = request.target or "of all tags"
        arguments["source"] = with_options(source, options)
    if out:
        arguments["out"] = with_options(out, {"nodes": written})
    return with_options(source, {"nodes": written}) if source and written and not out else None
