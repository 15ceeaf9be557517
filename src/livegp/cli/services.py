"""The options of databases, which `run` and `watch` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from livegp.connectors import kind_of
from livegp.connectors.address import with_options

# For each argument that may be an address: the options that belong to it, by kind of address.
_ADDRESS_OPTIONS = {
    "source": {"sql": {"table": "table", "query": "query", "cursor": "cursor"}},
    "out": {"sql": {"out_table": "table"}},
}
_EXAMPLES = {"sql": "a database, such as sqlite:///plant.db"}


def address_options(function: Callable[..., Any]) -> Any:
    """Add the options that say where in a service the rows are, and fold them into ``source`` and ``out``."""

    @click.option("--table", metavar="NAME", help="The table or view of a database to read.")
    @click.option("--query", metavar="SQL", help="A SELECT to read in place of a table.")
    @click.option("--cursor", metavar="COL", help="The rising column by which a database is read. Default: --time.")
    @click.option("--out-table", metavar="NAME", help="The table for results in a database. Default: results.")
    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        if arguments["table"] and arguments["query"]:
            raise ValueError("--table and --query contradict each other. Give one.")
        for end, kinds in _ADDRESS_OPTIONS.items():
            for kind, names in kinds.items():
                given = {name: value for name in names if (value := arguments.pop(name))}
                if kind_of(address := arguments.get(end)) == kind:
                    arguments[end] = with_options(address, {names[name]: value for name, value in given.items()})
                elif given:
                    place = "SOURCE" if end == "source" else f"--{end}"
                    raise ValueError(f"--{next(iter(given)).replace('_', '-')} needs {_EXAMPLES[kind]}, as {place}.")
        return function(**arguments)

    return wrapper
