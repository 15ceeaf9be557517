"""A connection that waits out outages, and that keeps credentials out of every message."""

import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from livegp.connectors.address import split_options, sqlite_file
from livegp.connectors.protocols import Context, Tick, pause

T = TypeVar("T")

_RETRY_SECONDS = 1.0  # a restart takes a few of these
# A cut cable is then noticed within a minute, and not after the system's two hours.
_LIBPQ_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
_FORMS = "sqlite:///plant.db, postgresql://host/database, mqtt://host/topic or opc.tcp://host:4840"

logging.getLogger("psycopg").addHandler(logging.NullHandler())  # or it prints its own tidying up after an outage


class Database:
    """The database at an address. Its credentials are in the first of the `prefixes` of variables that has any.

    Attributes
    ----------
    name, options
        The address for messages, and what the command added to it, such as ``table``.
    """

    def __init__(self, address: str, context: Context, *prefixes: str) -> None:
        self.name, self.options = split_options(address)
        self._say, self._has_answered = context.say, False
        found = [[os.environ.get(f"{prefix}_{part}") for part in ("USERNAME", "PASSWORD")] for prefix in prefixes]
        self._credentials = [None, None] if sqlite_file(address) else next(filter(any, found), found[0])
        try:
            url = sa.make_url(self.name.replace("postgres://", "postgresql://", 1))
            if url.get_driver_name().startswith("psycopg"):
                url = url.set(query={**_LIBPQ_TIMEOUTS, **url.query})
            self.engine = sa.create_engine(url.set(None, *self._credentials), hide_parameters=True)
        except (sa.exc.ArgumentError, ValueError):
            raise ValueError(f"{self.name} is not an address that livegp knows. Write it as {_FORMS}.") from None

    def attempt(self, work: Callable[[sa.Connection], T], tick: Tick) -> T:
        """Do `work` in a transaction. If a database that has answered is away, try again, calling `tick` meanwhile."""
        is_away = False
        while True:
            try:
                with self.engine.begin() as connection:
                    found = work(connection)
            except sa.exc.DBAPIError as error:
                is_passing = error.connection_invalidated or isinstance(error, sa.exc.OperationalError)
                if not (is_passing and self._has_answered):
                    raise ValueError(f"Cannot use {self.name}: {self._reason(error)}.") from None
                if not is_away:
                    self._say(f"Lost {self.name}: {self._reason(error)}. Trying again.")
                is_away = True
                pause(_RETRY_SECONDS, tick)
                continue
            if is_away:
                self._say(f"Reconnected to {self.name}.")
            self._has_answered = True
            return found

    def _reason(self, error: sa.exc.DBAPIError) -> str:
        reason = str(error.orig).strip().partition("\n")[0].rstrip(".")
        for secret in filter(None, self._credentials):
            reason = reason.replace(secret, "***")
        return reason + ". Check LIVEGP_SQL_USERNAME and LIVEGP_SQL_PASSWORD" * ("password" in reason.lower())

    def locate(self, connection: sa.Connection, table: str) -> tuple[Any, str]:
        """The schema, if any, and the name of a table given as ``name`` or ``schema.name``."""
        schema, _, name = table.partition(".")
        return (schema, name) if name and schema in sa.inspect(connection).get_schema_names() else (None, table)
