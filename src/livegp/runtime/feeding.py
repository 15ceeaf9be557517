"""The driver that reads a source into a runner."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from livegp.connectors import open_source
from livegp.connectors.appendfile import Mark
from livegp.connectors.protocols import Source
from livegp.runtime.batch import MAIN, Batch, Item
from livegp.runtime.columns import Columns, Request
from livegp.runtime.ledger import Preview
from livegp.runtime.long import LongReader
from livegp.runtime.reading import BatchReader, choose_columns, first_fault, gathered
from livegp.runtime.runner import PASSING, Runner, Stopped
from livegp.runtime.spool import Spool
from livegp.tables import ReadOptions, Table, TableError


@dataclass
class Feeder:
    """Reads one source, in one `role` of the run. `overlap` is what the user has said of rows that may be old."""

    runner: Runner
    request: Request
    options: ReadOptions
    overlap: str | None = None
    role: str = MAIN

    def feed(self, source: str | Source, follow: bool = False) -> None:
        """Read a source, or the one at an address, until it ends or the runner is stopped."""
        runner, state = self.runner, self.runner.state
        saved = state.sources.setdefault(self.role, {})
        source = open_source(source, follow, saved, runner.context) if isinstance(source, str) else source
        options = self.options.adding(state.missing)  # codes for no reading add up from run to run
        if state.columns:
            options = replace(options, order_by=",".join(state.columns.time))
        state.missing, runner.keeps_ledger = options.missing, runner.keeps_ledger or follow
        if not source.cursor.items() <= saved.items():
            saved.update(source.cursor)
            runner.checkpoint()
        if source.is_broadcast:
            state.models.warm_up()
        with closing(source.tables(options, self._wanted(), runner.tick)) as tables:
            for table in tables:
                with ExitStack() as stack:
                    self._read(source, table, stack)
        self._finish()

    def read_once(self, source: Source, table: Table) -> tuple[Columns, Item]:
        """Read a table of one block, and push nothing. Return the columns that it was read by, and its rows."""
        self._settle(source, table)
        self._long: LongReader | None = None
        return self._columns, next(self._items(table))

    def _wanted(self) -> list[str]:
        """The columns that mark a table's header."""
        columns = self.runner.state.columns
        return columns.names() if columns else self.request.names()

    def _settle(self, source: Source, table: Table) -> None:
        """Choose or confirm the columns to read."""
        runner, state, tally = self.runner, self.runner.state, self.runner.tally
        if state.columns:
            path = runner.store.path if runner.store else "the model"
            state.columns.confirm(table, self.request, source.saved.get("header", ()), path)
        else:
            state.columns = choose_columns(table, replace(self.request, texts=state.models.text_inputs()), tally)
        self._columns: Columns = state.columns

    def _begin(self, source: Source, table: Table) -> None:
        """Act on a table that has proved readable."""
        self.runner.tally.begin(table, self._columns)

    def _on_open(self, table: Table) -> None:
        """Act once the runner is open, before a table's first row."""

    def _finish(self) -> None:
        self.runner.finish()

    def _read(self, source: Source, table: Table, stack: ExitStack) -> None:
        runner, state, tally = self.runner, self.runner.state, self.runner.tally
        self._settle(source, table)
        self._long = None
        items = self._items(table)
        batch, rejected = first = next(items)  # so that a table is refused before any output is overwritten
        if not (len(batch) or table.is_live or state.models.sensors or (self.role != MAIN and not rejected)):
            raise TableError(f"None of the first rows of {table.source} can be used.{first_fault(rejected)}")
        self._begin(source, table)
        preview = (lambda: self._previewed(table)) if table.reopen else None
        items, to_pass, layout = chain([first], items), 0, None
        with runner.lock:
            runner.open()
        self._on_open(table)
        if runner.keeps_ledger:
            items, to_pass = self._place(table, items, preview, stack)
        with runner.lock:
            source.saved.update(header=list(table.names), inode=table.inode)
        for batch, rejected in items if table.is_live else gathered(items, runner.wanted_rows):
            if layout != (layout := (batch.X.shape[1], not preview and self._columns.texts)):
                # The journal is measured against this source, its inputs and labels. A followed file can do without.
                with suppress(*(PASSING if preview and tally.rows else ())):
                    runner.checkpoint()
            tally.reject(table, rejected)
            fresh = batch.where(np.arange(len(batch)) >= to_pass)
            to_pass, tally.repeated = to_pass - len(batch) + len(fresh), tally.repeated + len(batch) - len(fresh)
            self._push(replace(fresh, role=self.role, cursor=source.cursor), table, preview)
            source.commit()
            tally.advance(table)
            if not table.is_live:
                runner.tick()

    def _items(self, table: Table) -> Iterator[Item]:
        """From a table's rows to those that the models take."""
        columns, may_grow = self._columns, bool(self.runner.store)
        if not columns.tags:
            reader = BatchReader(table, columns, may_grow)
        elif not (self._long and self._long.is_whole):  # a file is read and sorted once, however often it is previewed
            reader = self._long = LongReader(table, columns, may_grow, self.runner.tick)
        else:
            reader = self._long
        columns.take_lengths(self.request)
        return reader.oldest_first()

    def _previewed(self, table: Table) -> Iterator[Batch]:
        assert table.reopen
        with table.reopen() as again:
            for batch, _ in self._items(again):
                self.runner.tick()
                yield batch

    def _place(
        self, table: Table, items: Iterator[Item], preview: Preview | None, stack: ExitStack
    ) -> tuple[Iterator[Item], int]:
        """Find the table's bookmark. Return its items, and how many rows the bookmark has passed already."""
        ledger, columns, name = self.runner.state.ledger, self._columns, table.source if preview else ""
        if table.is_midstream:
            usual = "skip" if table.is_in_history else "same"
            with self.runner.lock:
                ledger.begin(self.role, table.source, overlap="learn" if self.overlap == "learn" else usual)
            return items, 0
        held, found = stack.enter_context(closing(Spool())), []
        if preview:
            found = ledger.find(preview(), len(columns.inputs), name, self.overlap)
        else:  # a pipe's rows wait for as long as they repeat an earlier source
            with suppress(Stopped):
                found = ledger.find((held.add(item)[0] for item in items), len(columns.inputs), name, self.overlap)
        with self.runner.lock:
            bookmark = ledger.begin(self.role, name, found, self.overlap)
            if not columns.has_time and bookmark.rows <= bookmark.repeats:  # nothing in it has been new so far
                ledger.align(bookmark, preview() if preview else (batch for batch, _ in held), len(columns.inputs))
        return chain(held, items), bookmark.rows

    def _push(self, batch: Batch, table: Table, preview: Preview | None) -> None:
        runner, state = self.runner, self.runner.state
        if len(batch) and batch.is_unfinished and runner.store and table.bytes_read:
            # Only a later run can tell a finished file from a log whose last line is half written.
            state.open_line = None
            runner.checkpoint()
            runner.store.keep_undo()
            runner.push(batch, preview)
            state.open_line = Mark.at(table.source, table.bytes_read())
        else:
            runner.push(batch, preview, is_forced=table.is_midstream)
