"""The driver of a second source, which holds lab results, and of a run that has both."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from livegp.connectors import open_source
from livegp.connectors.files import FollowedFile, Pipe
from livegp.connectors.protocols import WAIT_SECONDS, Source
from livegp.runtime.batch import LAB, Item
from livegp.runtime.columns import Columns
from livegp.runtime.feeding import Feeder
from livegp.runtime.reading import BatchReader
from livegp.runtime.runner import Stopped
from livegp.tables import Table, TableError
from livegp.tables.names import listing
from livegp.tables.options import quoted


@dataclass
class LabFeeder(Feeder):
    """Reads a table of times, any keys, and the target. With `is_opening`, a half line is left for later."""

    role: str = LAB
    is_opening: bool = False

    def _wanted(self) -> list[str]:
        return [*self.runner.columns.numeric()[:1], *self.runner.columns.time]

    def _settle(self, source: Source, table: Table) -> None:
        run, saved = self.runner.columns, source.saved
        if not run.has_time:
            raise TableError("A lab result is matched to its inputs by time, so the run needs --time.")
        run.lab_delay = run.length("--lab-delay", self.request.lab_delay)
        target, time = str(run.target), run.time
        if not table.is_live:
            table.find_all_names()
        if not table.matches(target) and run.tags and table.is_midstream and not table.matches(run.tags.quality or ""):
            target = run.tags.value  # a topic of its own, in the form of the others
        if not all(map(table.matches, time)):
            dated = [name for column, name in enumerate(table.names) if table.kind(column) == "time"]
            time = dated if len(dated) == 1 else time
        for name in [target, *time, *filter(None, [run.key])]:
            if not (table.matches(name) or (table.is_live and table.is_self_describing)):
                raise TableError(
                    f"{table.source} has no column {quoted(name)}, only {listing(table.names)}. "
                    "Lab results need the time at which each was sampled, the target, and any key."
                )
        order = saved.get("date_order") or run.date_order
        self._columns = Columns(
            target, [], time, run.key, run.is_dated, order, run.time_zone, is_stamped=run.is_stamped
        )

    def _begin(self, source: Source, table: Table) -> None:
        source.saved["date_order"] = self._columns.date_order
        if not self.runner.tally.source:
            self.runner.tally.source, self.runner.tally.is_live = table.source, table.is_live

    def _items(self, table: Table) -> Iterator[Item]:
        run, own = self.runner.columns, self._columns
        for batch, rejected in BatchReader(table, own, may_grow=bool(self.runner.store) and not self.is_opening):
            if len(batch) and own.is_zoned != run.is_zoned and not run.is_stamped:
                raise TableError(
                    f"The times in {table.source} {'have' if own.is_zoned else 'lack'} a zone, unlike those of the "
                    "inputs. Start a run with --time-zone, which names the zone of local times."
                )
            is_kept = ~np.isnan(batch.y) & (not (batch.is_unfinished and self.is_opening))
            yield replace(batch.where(is_kept), is_unfinished=False), rejected

    def _finish(self) -> None:
        """The inputs decide when steps end."""


@dataclass
class PlantFeeder(Feeder):
    """Reads the inputs, and beside them the source of lab results at the address `lab`, if there is one.

    Results that are at hand are read first. Those still to come are read in a thread.
    """

    lab: str | None = None
    _thread: threading.Thread | None = None
    _failures: list[BaseException] = field(default_factory=list)

    def feed(self, source: str | Source | None, follow: bool = False) -> None:
        """As `Feeder.feed`. A state takes lab results with no `source` too."""
        runner = self.runner
        self._follow = follow
        self._labs = LabFeeder(runner, self.request, self.options, self.overlap)
        if source is None:
            if not (self.lab and runner.state.columns):
                raise ValueError(
                    "Give a SOURCE of inputs. Lab results alone need --lab, and a --state that has had inputs."
                )
            self._labs.feed(self.lab, follow)
            return
        try:
            super().feed(source, follow)
            while self._thread and self._thread.is_alive():
                runner.tally.is_live = True
                self._thread.join(WAIT_SECONDS)
                runner.tick()
        except Stopped:
            if not self._failures:
                raise
        finally:
            if self._thread:
                runner.stop()
                self._thread.join()
        for failure in self._failures:
            raise failure

    def _read(self, source: Source, table: Table, stack: ExitStack) -> None:
        columns = self.runner.state.columns
        if columns and not self.lab and columns.is_lab_file(table):
            source.saved = self.runner.state.sources.setdefault(LAB, {})
            self._labs._read(source, table, stack)
        else:
            super()._read(source, table, stack)

    def _on_open(self, table: Table) -> None:
        runner, address, self.lab = self.runner, self.lab, None
        if address is None:
            return
        runner.keeps_ledger = True
        source = open_source(address, self._follow, runner.state.sources.setdefault(LAB, {}), runner.context)
        if not (self._follow or source.is_broadcast or (isinstance(source, Pipe) and table.is_live)):
            self._labs.feed(source)
            return
        if isinstance(source, FollowedFile):
            with suppress(TableError):  # it may be empty as yet, and any other fault is met again
                replace(self._labs, is_opening=True).feed(address)
        self._thread = threading.Thread(target=self._listen, args=[source], daemon=True)
        self._thread.start()

    def _listen(self, source: Source) -> None:
        try:
            with suppress(Stopped):
                self._labs.feed(source, self._follow)
        except BaseException as error:
            self._failures.append(error)
            self.runner.stop()
