"""Results as the rows of a table, each exactly once."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from hashlib import blake2b
from math import inf
from typing import Any

import numpy as np
import sqlalchemy as sa

from livegp.connectors.protocols import Context, Cursor, Results, Sink, Undelivered
from livegp.connectors.sql.database import Database
from livegp.tables.options import quoted
from livegp.tables.writer import Verbatim

_NUMBER = "result_id"
_LAST_REQUIRED = "alarm"  # as in a file, a table that was begun without later columns goes on without them
_MOST_WAITING = 2_000_000  # cells, in some 80 MB: two days of one sensor's results by the second
_KEPT_BYTES = len("_contribution")  # of the end of a name that is shortened
_STALL_SECONDS = 1  # a commit that takes longer is left to its thread
_TYPES = {"f": sa.Double, "b": sa.Boolean, "i": sa.BigInteger, "u": sa.BigInteger}


class ResultsTable(Sink):
    """Commits results as they come, under their numbers. The cursor has the ``table`` and the ``next`` number.

    A thread writes them, in order. While the database is away they wait here, and hold up the run only if many.
    """

    def __init__(self, address: str, context: Context) -> None:
        self._database = Database(address, context, "LIVEGP_SQL_OUT", "LIVEGP_SQL")
        self._name, self._is_stopping = self._database.options.get("table", "results"), context.is_stopping
        self._writer, self._is_closing = ThreadPoolExecutor(1), False
        self._waiting, self._cells = deque[tuple[Future[None], int]](), 0

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._names = list(names)
        self._table: Any = None
        own = cursor if cursor and cursor.get("table") == self._name else None
        self._next = own["next"] if own else 0
        self._database.attempt(lambda connection: self._go_back(connection, own), self._tick)

    def _go_back(self, connection: sa.Connection, cursor: Cursor | None) -> None:
        """Delete only what will be written again."""
        inspector = sa.inspect(connection)
        self._schema, self._bare_name = schema, name = self._database.locate(connection, self._name)
        if not inspector.has_table(name, schema):
            return
        where, remedy = f"Table {quoted(self._name)} of {self._database.name}", "give another --out-table."
        present = [column["name"] for column in inspector.get_columns(name, schema)]
        required = map(self._fitted, self._names[: self._names.index(_LAST_REQUIRED) + 1])
        if not {_NUMBER, *required} <= {*present}:
            raise ValueError(f"{where} holds something other than this run's results. Rename it, or {remedy}")
        self._names = [name for name in self._names if self._fitted(name) in present]
        number: Any = sa.column(_NUMBER)
        table = sa.table(name, number, schema=schema)
        if (last := connection.scalar(sa.select(sa.func.max(number)))) is not None and last >= self._next:
            if not cursor or cursor["is_closed"]:
                raise ValueError(f"{where} holds results that this run does not account for. Empty it, or {remedy}")
            connection.execute(table.delete().where(number >= self._next))

    def _fitted(self, name: str) -> str:
        """A column's name in the table. A database would cut a long one short, and so lose what tells it apart."""
        whole, room = name.encode(), self._database.engine.dialect.max_identifier_length
        if len(whole) <= room:
            return name
        end = f"~{blake2b(whole, digest_size=3).hexdigest()}~".encode() + whole[-_KEPT_BYTES:]
        return (whole[: room - len(end)] + end).decode(errors="ignore")

    def write(self, results: Results) -> None:
        dialect = self._database.engine.dialect
        typed = {self._fitted(name): _typed(results.columns[name], results, dialect.name) for name in self._names}
        numbers = range(results.first, results.first + len(results.columns[self._names[0]]))
        if is_first := self._table is None:
            key = sa.Column(_NUMBER, sa.BigInteger().with_variant(sa.Integer, "sqlite"), autoincrement=False)
            columns = [sa.Column(name, kind, key=f"c{i}") for i, (name, (kind, _)) in enumerate(typed.items())]
            self._table = sa.Table(self._bare_name, sa.MetaData(), key, *columns, schema=self._schema)
            self._table.append_constraint(sa.PrimaryKeyConstraint(key))
            self._insert = self._table.insert().compile(dialect=dialect)
        # Values go straight to the driver: SQLAlchemy's own handling of each row takes twice as long as the insert.
        rows: list[Any] = list(zip(numbers, *(values for _, values in typed.values()), strict=True))
        if not self._insert.positional:
            rows = [dict(zip(self._table.c.keys(), row, strict=True)) for row in rows]
        is_retry = False

        def insert(connection: sa.Connection) -> None:
            nonlocal is_retry
            if is_first or is_retry:
                self._table.create(connection, checkfirst=True)
            if is_retry:  # the commit may have been made, and only its answer lost
                connection.execute(self._table.delete().where(self._table.c[_NUMBER].between(numbers[0], numbers[-1])))
            is_retry = True
            connection.exec_driver_sql(self._insert.string, rows)

        def send() -> None:
            if self._next != numbers.start and not is_first:  # the lot before has failed
                raise self._undelivered()
            self._database.attempt(insert, self._tick)
            self._next = numbers.stop

        self._waiting.append((self._writer.submit(send), cells := len(rows) * len(self._table.c)))
        self._cells += cells
        self._wait(_STALL_SECONDS if len(self._waiting) == 1 else 0)
        self._wait(inf, _MOST_WAITING)

    def _wait(self, seconds: float, most: int = 0) -> None:
        """Wait until at `most` so many cells are unwritten, or for a stall of `seconds`. Raise what a write raised."""
        while self._cells > most and wait([self._waiting[0][0]], None if seconds == inf else seconds).done:
            self._waiting[0][0].result()
            self._cells -= self._waiting.popleft()[1]

    def _undelivered(self) -> Undelivered:
        return Undelivered(
            f"Some results have not reached {self._database.name}. With --state, the next run sends them."
        )

    def _tick(self) -> None:
        if self._is_stopping() or self._is_closing:
            raise self._undelivered()

    def commit(self, patience: float, is_last: bool) -> Cursor:
        self._wait(inf if is_last else patience)
        if self._waiting:
            raise self._undelivered()
        return {"table": self._name, "next": self._next, "is_closed": is_last}

    def close(self) -> None:
        self._is_closing = True
        self._writer.shutdown(cancel_futures=True)
        self._database.engine.dispose()


def _typed(column: Any, results: Results, dialect: str) -> tuple[Any, Sequence[Any]]:
    """A column's SQL type, and its values as a driver takes them."""
    if isinstance(column, Verbatim):  # the times
        times = results.details["batch"].t
        if times.dtype.kind == "f":
            return sa.Double, times.tolist()
        if dialect == "sqlite":  # which has no type for dates, and takes ISO 8601 for them
            return sa.Text, column
        if datetime.fromisoformat(column[0]).tzinfo:
            return sa.DateTime(timezone=True), [time.replace(tzinfo=UTC) for time in times.tolist()]
        return sa.DateTime, times.tolist()
    if not isinstance(column, np.ndarray) or column.dtype.kind not in _TYPES:
        return sa.Text, [None if value is None else str(value) or None for value in column]
    values = column.astype(np.uint8).tolist() if column.dtype == bool and dialect == "sqlite" else column.tolist()
    for row in np.flatnonzero(column != column).tolist():
        values[row] = None
    return _TYPES[column.dtype.kind], values
