"""Rows from a table or query, in the order of a cursor column, each once however late it is committed."""

import os
import re
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from hashlib import blake2b
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from livegp.connectors.address import sqlite_file
from livegp.connectors.protocols import Source, Tick, pause
from livegp.connectors.sql.database import Database
from livegp.connectors.sql.window import Window
from livegp.core.arrays import Array
from livegp.tables import ReadOptions, Table, TableError
from livegp.tables.names import listing, matches, split_list, unknown_column
from livegp.tables.options import quoted
from livegp.tables.rows import BLOCK_ROWS, SAMPLE_LINES, Contents, Rows

Records = Sequence[Sequence[Any]]

_POLL_SECONDS, _POLL_SHARE = 0.25, 0.1  # a slow query is asked less often, so that it takes a tenth of the time
_AUDIT_SHARE = 0.02  # of the time, for counting the rows before the window
_PAGE_ROWS, _PAGE_CELLS = 1 << 18, 1 << 20  # some 50 MB, and half a second for which SQLite's writers must wait
_SORTABLE = re.compile(r"\d{4}[-/.]?\d\d[-/.]?\d\d")


class PolledTable(Source):
    """The address's options are ``table`` or ``query``, and perhaps ``cursor`` and ``overlap``.

    The cursor holds a `Window`, the ``layout`` that it belongs to, and the ``serial``: the highest value that the
    table's integer key has had. That finds new rows which fall behind the window, such as last month's lab result.
    Any other row that does so cannot be told from its neighbours, and stops the run.
    """

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        self._database = database = Database(self.address, self.context, "LIVEGP_SQL")
        if (file := sqlite_file(self.address)) and not os.path.isfile(file):
            raise ValueError(
                f"There is no database {file}. A path from the root takes four slashes: sqlite:////srv/a.db"
            )
        self._tick, table = tick, database.options.get("table")
        self._name = f"{f'table {quoted(table)}' if table else 'the query'} of {database.name}"
        try:
            database.attempt(partial(self._inspect, options.order_by), tick)
            # A column that only numbers or orders the rows is no input, unless the user names it.
            named = [name for text in wanted for name in split_list(text, self._names)]
            used = {self._names[column] for name in named for column in matches(name, self._names)}
            hidden = set() if any(map(str.isdecimal, named)) else {self._serial_name, self._order[0]} - used
            shown = [column for column, name in enumerate(self._names) if name not in hidden]
            contents = Contents([self._names[column] for column in shown], self._blocks(shown))
            contents.notes += [f"{name}, which orders the rows" for name in self._names if name in hidden]
            opened = Table(self._name, contents, options, is_live=True, is_midstream=True)
            opened.is_in_history = not self._has_caught_up
            yield opened
        finally:
            database.engine.dispose()

    def commit(self) -> None:
        self.cursor.clear()

    def _inspect(self, time_columns: str | None, connection: sa.Connection) -> None:
        """Find the columns, those that order the rows and those that tell them apart. Then take up the saved cursor."""
        options, inspector, key = self._database.options, sa.inspect(connection), list[str]()
        self._serial_name: str | None = None
        self._from: Any
        if "query" in options:
            query = options["query"].strip().rstrip(";").replace(":", r"\:") + "\n"  # it may end in a comment
            self._from = sa.text(query).columns().subquery("source")
        else:
            schema, name = self._database.locate(connection, options.get("table", ""))
            if not (name and inspector.has_table(name, schema)):
                known = listing([*inspector.get_table_names(schema), *inspector.get_view_names(schema)]) or "none"
                fault = f"has no table {quoted(name)}" if name else "needs --table NAME or --query SQL"
                raise ValueError(f"{self._database.name} {fault}. Its tables are: {known}.")
            self._from = sa.table(name, schema=schema)
            key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
            types = {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}
            self._serial_name = key[0] if len(key) == 1 and isinstance(types[key[0]], sa.Integer) else None
        self._names = list(connection.execute(self._select(sa.text("*")).where(sa.false())).keys())
        place = [os.path.basename(self._database.engine.url.database or ""), options.get("table")]
        saved = self.saved.get("layout", {})
        saved = saved if saved.get("place") == place and {*saved["identity"]} <= {*self._names} else {}
        typed = split_list(options.get("cursor") or ("" if saved else time_columns or ""), self._names)
        if key and "cursor" not in options and not all(matches(name, self._names) for name in typed):
            typed = []  # a table of lab results may have another name for its times
        self._order = list(map(self._spelling, typed)) or saved.get("order") or key
        if not self._order:
            raise ValueError(f"The rows of {self._name} have no order. Name a rising column with --time or --cursor.")
        is_same = saved.get("order") == self._order
        self._key, self._identity = key, saved["identity"] if is_same else [self._order[0], *(key or self._names)]
        self.cursor["layout"] = {"place": place, "order": self._order, "identity": self._identity}
        self._window = Window(self.saved if is_same else {}, self.cursor)
        self._serial = self.saved.get("serial") if is_same else None
        self._has_caught_up = self.cursor["has_caught_up"] = is_same and self.saved["has_caught_up"]
        self._column: Any = sa.column(self._order[0])
        self._position = self._names.index(self._order[0])
        if lacking := connection.scalar(self._select(sa.func.count()).where(self._column.is_(None))):
            self.context.say(f"Skipped {lacking:,} row(s) of {self._name} with no {quoted(self._order[0])}.")

    def _spelling(self, name: str) -> str:
        if not (found := matches(name, self._names)):
            raise unknown_column(name, self._names, self._name)
        return self._names[found[0]]

    def _select(self, *columns: Any) -> Any:
        return sa.select(*columns).select_from(self._from)

    def _ask(self, statement: Any) -> Records:
        return self._database.attempt(lambda connection: connection.execute(statement).all(), self._tick)

    def _rows(self, *conditions: Any) -> Any:
        order = dict.fromkeys([*self._order, *self._key])
        return self._select(*map(sa.column, self._names)).where(*conditions).order_by(*map(sa.column, order))

    def _within(self, low: Any, high: Any) -> list[Any]:
        """The conditions for the rows between two values of the cursor, that were there when this poll began."""
        conditions = [self._column.is_not(None) if low is None else self._column >= low]
        conditions += [] if high is None else [self._column < high]
        return conditions + ([] if self._serial is None else [sa.column(str(self._serial_name)) <= self._serial])

    def _blocks(self, shown: list[int]) -> Iterator[Rows]:
        count, self._audits, self._audit_due = 0, 0, 0.0
        while True:
            self._tick()
            self._is_behind, busy, began = False, 0.0, time.monotonic()
            for find in self._old, self._recent:
                for records in filter(None, find()):
                    busy += time.monotonic() - began
                    yield _as_rows(records, shown, count + 1)
                    count, began = count + len(records), time.monotonic()
                    self._tick()
            if not self._is_behind:
                self.cursor["has_caught_up"] = True
                busy += time.monotonic() - began
                if self._audit():
                    yield _as_rows([], shown, count + 1)  # so that the new counts are stored
                if not self.is_followed:
                    return
                pause(max(_POLL_SECONDS, busy / _POLL_SHARE), self._tick)

    def _audit(self) -> bool:
        """Count the rows of all spans or, while following, of the next. Return whether any count has changed."""
        window, began = self._window, time.monotonic()
        if not window.spans or began < self._audit_due:
            return False
        self._audits += 1
        places = [-self._audits % len(window.spans)] if self.is_followed else range(len(window.spans))
        lows = [*(low for low, _ in window.spans), window.blocks[0].low]
        counts = self._counts(lows, places[0], places[-1] + 1)
        self._audit_due = began + (time.monotonic() - began) / _AUDIT_SHARE
        changes = {place: counts.get(place, 0) - window.spans[place][1] for place in places}
        if late := {place: change for place, change in changes.items() if change > 0}:
            fault = (
                f"{sum(late.values()):,} row(s) were added to {self._name} far behind those already read, with "
                f"{quoted(self._order[0])} before {lows[max(late) + 1]}"
            )
            if self._database.options.get("overlap") != "skip":
                raise TableError(
                    f"{fault}, and cannot be told from them. Go on without such rows with --overlap skip, or learn "
                    "all with a new --state. A --cursor that rises as rows are added, or an integer key, finds them."
                )
            self.context.say(f"{fault}, and are skipped.")
        for place in filter(changes.get, places):
            window.recount(place, changes[place])
        return any(changes.values())

    def _counts(self, lows: list[Any], first: int, end: int) -> dict[int, int]:
        """How many rows lie between each of some `lows` and the next, by its position."""
        placed = self._select(self._place(lows, first, end).label("place"))
        place = placed.where(*self._within(lows[first], lows[end])).subquery().c.place
        return {row[0]: row[1] for row in self._ask(sa.select(place, sa.func.count()).group_by(place))}

    def _old(self) -> Iterator[Records]:
        """New rows from before the window."""
        if self._serial_name in (None, self._order[0]):
            return
        serial: Any = sa.column(str(self._serial_name))
        floor, lows = self._window.blocks[0].low, [low for low, _ in self._window.spans]
        highest = self._ask(self._select(sa.func.max(serial)))[0][0] or 0
        while floor is not None and self._serial is not None and highest > self._serial:
            old = self._rows(serial > self._serial, serial <= highest, self._column < floor)
            old = old.add_columns(self._place(lows, 0, len(lows)))
            if not (records := self._ask(old.order_by(None).order_by(serial).limit(BLOCK_ROWS))):
                break
            self._serial = self.cursor["serial"] = records[-1][self._names.index(serial.name)]
            for place, count in Counter(record[-1] for record in records).items():
                self._window.recount(place, count)
            yield records
        self._serial = self.cursor["serial"] = highest

    def _recent(self) -> Iterator[Records]:
        """New rows in the blocks whose count has changed and in the last, up to a page of them."""
        *closed, last = blocks = self._window.blocks
        lows = [block.low for block in blocks]
        counts = self._counts(lows, 0, len(closed)) if closed else {}
        changed = [(block, lows[i + 1]) for i, block in enumerate(closed) if counts.get(i, 0) != block.rows]
        for block, high in [*changed, (last, None)]:
            most = min(_PAGE_ROWS, _PAGE_CELLS // len(self._names)) + len(block.digests)
            records = self._ask(self._rows(*self._within(block.low, high)).limit(most))
            values, self._is_behind = list(map(itemgetter(self._position), records)), len(records) == most
            if not (closed or len(last.digests) or "cursor" in self._database.options):
                self._require_sortable(values[:SAMPLE_LINES])
            for rows in self._window.take(block, values, self._digests(records), BLOCK_ROWS, self._is_behind):
                yield list(map(records.__getitem__, rows.tolist()))
            if self._is_behind:
                return

    def _place(self, lows: list[Any], first: int, end: int) -> Any:
        """The position of a row's block or span, by bisection in the database."""
        if (middle := (first + end) // 2) == first:
            return sa.literal_column(str(first))
        below = self._column < lows[middle], self._place(lows, first, middle)
        return sa.case(below, else_=self._place(lows, middle, end))

    def _require_sortable(self, times: list[Any]) -> None:
        """Text sorts by time only if it starts with the year. A few other cells are merely bad rows."""
        others = [text for text in times if isinstance(text, str) and not _SORTABLE.match(text)]
        if 2 * len(others) > len(times):
            raise TableError(
                f"Column {quoted(self._order[0])} of {self._name} holds text such as {quoted(others[-1])}, which does "
                "not sort by time. Name a rising column, such as the rows' number, with --cursor."
            )

    def _digests(self, records: Records) -> np.ndarray:
        """A hash of each row's identity. Equal rows, which only a table without a key has, are numbered."""
        columns = [_in_utc(list(map(itemgetter(self._names.index(n)), records))) for n in dict.fromkeys(self._identity)]
        texts = map(partial(orjson.dumps, default=str), zip(*columns, strict=True))
        digests = np.frombuffer(b"".join([blake2b(text, digest_size=8).digest() for text in texts]), "<u8").copy()
        if len(np.unique(digests)) < len(digests):
            met = Counter[int]()
            for row, digest in enumerate(digests.tolist()):
                digests[row] = digest ^ met[digest]
                met[digest] += 1
        return digests


def _in_utc(values: list[Any]) -> list[Any]:
    """A server gives zoned times in the zone of its settings, which may change."""
    first = next((value for value in values if value is not None), None)
    return [v and v.astimezone(UTC) for v in values] if isinstance(first, datetime) and first.tzinfo else values


def _as_rows(records: Records, shown: list[int], first_line: int) -> Rows:
    def column(position: int) -> list[Any]:
        return list(map(itemgetter(shown[position]), records))

    def cells(position: int) -> list[str]:
        return ["" if value is None else str(value) for value in _in_utc(column(position))]

    def floats(position: int) -> Array | None:
        values = column(position)
        return np.array(values, float) if {*map(type, values)} <= {float, int, bool, type(None)} else None

    return Rows(range(first_line, first_line + len(records)), cells, floats=floats)
