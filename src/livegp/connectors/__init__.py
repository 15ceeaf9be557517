"""Sources of rows and sinks of results, chosen by the scheme of an address. Anything else is a path."""

import os
import re
import stat
import sys
from importlib import import_module
from typing import Any

from livegp.connectors.files import File, FollowedFile, Pipe
from livegp.connectors.outputs import ResultsFile, StandardOutput, WholeFile
from livegp.connectors.protocols import Context, Cursor, Sink, Source
from livegp.tables.writer import output_format

# By scheme, the module of this package that has its SOURCE and SINK. It is imported when it is needed.
# Any other scheme is for SQLAlchemy, to which drivers add their own.
_SCHEMES = {"mqtt": "mqtt", "mqtts": "mqtt", "opc.tcp": "opcua"}


def kind_of(address: str | None) -> str | None:
    """The kind of service that an address names, such as ``"sql"``; None for a path."""
    scheme = re.match(r"([a-z][\w+.]+)://", address or "", re.IGNORECASE)
    return scheme and _SCHEMES.get(scheme[1].lower(), "sql")


def is_url(address: str | None) -> bool:
    """Whether a source or output names a service and not a path."""
    return kind_of(address) is not None


def open_source(address: str, follow: bool, saved: Cursor, context: Context) -> Source:
    """Return the source that `address` names."""
    if is_url(address):
        source: Source = _connector(address).SOURCE(address, saved, context)
        source.is_followed = follow
        return source
    mode = os.stat(sys.stdin.fileno() if address == "-" else address).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return Pipe(address, saved, context)
    return (FollowedFile if follow and address != "-" else File)(address, saved, context)


def open_sink(address: str, context: Context) -> Sink:
    """Return the sink that `address` names. A run without a state empties its file."""
    if is_url(address):
        return _connector(address).SINK(address, context)
    if output_format(address, grows=bool(context.state_path)) in ("json", "parquet"):
        return WholeFile(address)
    return StandardOutput() if address == "-" else ResultsFile(address, overwrite=not context.state_path)


def _connector(address: str) -> Any:
    return import_module(f"{__name__}.{kind_of(address)}")
