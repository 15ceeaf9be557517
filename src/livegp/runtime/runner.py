"""What rows are pushed into: it learns those that are new, hands the results to sinks, and checkpoints."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing, suppress
from math import inf
from typing import Self

import numpy as np

from livegp.connectors import open_sink
from livegp.connectors.eventlist import EventList
from livegp.connectors.protocols import Context, Fields, Notice, Results, Sink, Undelivered
from livegp.online.events.record import SUDDEN
from livegp.runtime.accepting import answer_request
from livegp.runtime.batch import LAB, POSTED_LAB, Batch
from livegp.runtime.columns import Columns
from livegp.runtime.episodes import Episodes
from livegp.runtime.ledger import Preview
from livegp.runtime.recording import Recording
from livegp.runtime.settings import MONITOR
from livegp.runtime.state import EVENTS, State, StateFile
from livegp.runtime.tally import Tally
from livegp.runtime.watching import MachineRecording
from livegp.runtime.workers import Round, Workers
from livegp.storage.atomic import InUseError
from livegp.tables.writer import Verbatim

CHECKPOINT_SECONDS = 30.0  # little to redo after a kill, and little wear on a memory card
_REPORT_SECONDS = 300  # drawing takes seconds, and people look less often than this
CHORE_SHARE = 0.1  # of the time, at most, for checkpoints and for reports
_PASSING_SECONDS, _DELIVERY_SECONDS = 1, 10  # how long a sink may stall a routine checkpoint, and a needed one
_STOP_SECONDS = 5  # after which a stop gives up the rows in hand, if they can be read again
_REPORT = "report"
PASSING = Undelivered, InUseError  # these put a checkpoint off


class Stopped(Exception):
    """Unwinds a driver when the run has been asked to stop."""


class _Timer:
    """Does a wanted chore every `seconds`, or less often if it is slow."""

    def __init__(self, seconds: float, chore: Callable[[], object]) -> None:
        self._seconds, self._chore, self._due, self.is_wanted = seconds, chore, time.monotonic() + seconds, False

    def run_if_due(self) -> None:
        if self.is_wanted and (began := time.monotonic()) >= self._due:
            with suppress(*PASSING):
                self._chore()
                self.is_wanted = False
            self._due = began + max(self._seconds, (time.monotonic() - began) / CHORE_SHARE)


class Runner:
    """Continues from `state`, and saves to `store` if there is one. Use it in a ``with`` block.

    A driver settles ``state.columns``, calls `open`, begins its source in ``state.ledger``, calls `checkpoint`, and
    then calls `push` and `tick` in turn. Drivers in several threads have a role each, and hold `lock` while they begin.
    Leaving the block saves the run; after an error, the last checkpoint stands.

    Parameters
    ----------
    outputs
        By role, a sink or its address. That of `EVENTS` is the path of their list.
    workers
        Where the models learn. By default, in this process.
    """

    def __init__(
        self,
        state: State,
        store: StateFile | None,
        tally: Tally,
        outputs: Mapping[str, str | Sink],
        report: str | None = None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        workers: Workers | None = None,
    ) -> None:
        self.state, self.store, self.tally, self.lock = state, store, tally, threading.RLock()
        self.keeps_ledger = store is not None or bool(state.ledger.bookmarks)
        own_files = [cursor["mark"].path for cursor in state.sinks.values() if cursor.get("mark")]
        path = store.real_path if store else None
        self.context = Context(tally.say, lambda: self._is_stopping, path, state.generation, own_files)
        self._outputs, self._report, self._sinks, self._stack = dict(outputs), report, dict[str, Sink](), ExitStack()
        self._keeps_history = bool(report)
        self._checkpoints = _Timer(checkpoint_seconds, lambda: self.checkpoint(patience=_PASSING_SECONDS))
        self._reports = _Timer(_REPORT_SECONDS, self._draw)
        self.is_open = self._is_midway = self._is_stopping = self.was_stopped = False
        self._episodes = Episodes(state.feeds)
        self.workers, self._can_reread, self._stop_due = workers or Workers(), False, inf

    def add_sink(self, role: str, output: str | Sink) -> None:
        """Give the run a further output, before it is open."""
        self._outputs[role] = output

    def keep_history(self) -> None:
        """Let `draw` work without a report file. Only the latest results are then kept."""
        self._keeps_history = True

    def __enter__(self) -> Self:
        with self._stack as stack:
            stack.enter_context(self.tally.timing())
            stack.callback(self.workers.close)
            if self.store and self.state.columns and os.path.exists(self.store.companion("journal")):
                self.open()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: type | None, *details: object) -> bool:
        with self.lock, self._stack:
            if kind in (None, Stopped) and self.is_open and not self._is_midway:
                self.checkpoint(is_last=True)
                self._draw()
        return kind is Stopped

    def open(self) -> None:
        """Open the sinks, once, and learn again what a killed run had in its journal."""
        state, store = self.state, self.store
        if self.is_open:
            return
        if not self.columns.tags or self.columns.tags.is_settled:
            state.models.rehearse(self.columns)
        names, outputs = [*self._labels(), *state.models.kind.result_names(self.columns)], dict(self._outputs)
        if self._keeps_history:
            folder = "" if store else self._stack.enter_context(tempfile.TemporaryDirectory(prefix="livegp-"))
            outputs[_REPORT] = (MachineRecording if self.columns.target is None else Recording)(
                store.companion("history") if store else os.path.join(folder, "history"),
                state,
                is_whole=bool(self._report),
            )
        if isinstance(path := outputs.get(EVENTS), str):
            outputs[EVENTS] = EventList(path, not store, self.columns.key, self.columns.is_zoned)
        for role, output in outputs.items():
            sink = open_sink(output, self.context) if isinstance(output, str) else output
            self._sinks[role] = self._stack.enter_context(closing(sink))
            sink.start(names, state.sinks.get(role, {} if state.ledger.bookmarks else None))
            if state.accepted:
                sink.announce(state.accepted_notices())
        state.accepted = []
        for batch in store.recorded(state) if store else ():
            self._hand_out(self._answer(batch, None, type(self.tally)(False, is_silent=True)), is_replay=True)
            self.tally.recovered += len(batch)
        self.is_open = True

    @property
    def columns(self) -> Columns:
        """The columns, once a driver has settled them."""
        assert self.state.columns is not None
        return self.state.columns

    def _field_names(self) -> list[str]:
        kind = self.state.models.kind
        return [*kind.result_names(self.columns), *kind.JSON_ONLY]

    def _labels(self) -> list[str]:
        taken = self._field_names()
        return [f"{name}_" if name in taken else name for name in self.columns.labels()]

    def wanted_rows(self) -> int:
        """How many rows to push at once, where they are at hand."""
        return self.workers.wanted_rows(len(self.state.models.sensors)) if self.columns.key else 0

    def push(self, batch: Batch, preview: Preview | None = None, is_forced: bool = False) -> Results | None:
        """Take a source's next rows, and return the results of those that are new.

        Rows without a `preview` cannot be read again, so they go to the journal; with `is_forced`, right to the disk.
        """
        with self.lock:
            self._can_reread = preview is not None
            results = self._answer(batch, preview, self.tally)
            if self.store and not preview:
                self.store.record(self.state, batch, is_forced)
            self._hand_out(results, is_replay=False)
            return results

    def finish(self) -> None:
        """Make the steps that a source of tags has reached, now that it has ended."""
        with self.lock:
            if self.is_open and self.columns.tags:
                state, self._is_midway = self.state, True
                steps = state.pivot.finish(self.columns, state.labs, self.tally.values, may_go_on=bool(self.store))
                self._hand_out(self._results(steps, self.tally), is_replay=False)

    def _answer(self, given: Batch, preview: Preview | None, tally: Tally) -> Results | None:
        state, self._is_midway = self.state, True
        batch = state.ledger.admit(given, preview) if self.keeps_ledger else given
        state.sources.setdefault(given.role, {}).update(given.cursor or {})
        tally.repeated += len(given) - len(batch)
        if given.role in (LAB, POSTED_LAB):
            tally.labs += len(batch)
            rows = state.labs.take(batch, self.columns, self._latest(batch.groups()))
        elif batch.tags is not None:
            rows = state.pivot.take(batch, self.columns, state.labs, tally.values, tally.say)
        else:
            rows = batch
        results = self._results(rows, tally, is_merged=given.role in (LAB, POSTED_LAB))
        if self.keeps_ledger and len(batch):
            failed = self.workers.failed
            is_done = np.array([key not in failed for key in batch.keys or ()] if failed else [True])
            state.ledger.remember(batch.where(is_done))
        return results

    def _latest(self, keys: Collection[str | None]) -> dict[str | None, float]:
        sensors = self.state.models.sensors
        return {key: sensors[key].latest if key in sensors else -inf for key in keys}

    def _results(self, batch: Batch, tally: Tally, is_merged: bool = False) -> Results | None:
        """Learn rows, with the lab results that fall due among them."""
        state, merged = self.state, None
        if not len(batch):
            return None
        if state.labs.waiting and not is_merged:
            merged = state.labs.merge(batch, self.columns, self._latest(batch.groups().keys() & state.labs.waiting))
            batch = merged.batch
        fields = self.learn(batch)
        tally.count(Results(state.results, {}, fields | {"batch": batch}))
        notices = self._episodes.notices(batch, fields["updates"], state.models.rows, tally.is_live)
        tally.announce(notices, self.columns.is_zoned)
        batch, fields = merged.folded(fields) if merged else (batch, fields)
        labels = filter(None, [batch.stamps and Verbatim(batch.stamps), batch.keys])
        columns = dict(zip(self._labels(), labels, strict=True))
        columns |= {name: fields[name] for name in self._field_names()}
        state.results, state.open_line = state.results + len(batch), None
        return Results(state.results - len(batch), columns, fields | {"batch": batch, "notices": notices})

    def _hand_out(self, results: Results | None, is_replay: bool) -> None:
        for sink in self._sinks.values():
            if results and (sink.wants_replay or not is_replay):
                sink.write(results)
                if notices := results.details["notices"]:
                    sink.announce(notices)
        self._is_midway, self._checkpoints.is_wanted, self._reports.is_wanted = False, True, True

    def _announce(self, notices: list[Notice]) -> None:
        """Hand out news that no row brought. No journal holds it, so the run is saved at once."""
        self.open()
        for sink in self._sinks.values():
            sink.announce(notices)
        self._checkpoints.is_wanted = self._reports.is_wanted = True
        with suppress(*PASSING):
            self.checkpoint()

    def learn(self, batch: Batch) -> Fields:
        """Pass new rows through their keys' models."""
        work = Round(self.state.models, batch, self.columns, self._keeps_history, self._heed_stop)
        return self.workers.learn(work, self.tally.is_live)

    def _heed_stop(self) -> None:
        if self._can_reread and time.monotonic() > self._stop_due:
            self.tick()

    def accept(self, key: str | None) -> str | None:
        """Take a watched machine's present state as healthy. Return the alarm's sentence, or None without one."""
        with self.lock:
            if event := self.state.models.monitor(key).accept():
                self._announce([Notice(key, SUDDEN, event, False)])
            return event and event.sentence

    def stop(self) -> None:
        """Ask for a tidy end after the rows in hand. A signal handler may call this."""
        self._is_stopping, self._stop_due = True, min(self._stop_due, time.monotonic() + _STOP_SECONDS)

    def tick(self) -> None:
        """Do the chores that are due, or raise `Stopped`."""
        if self._is_stopping:
            self.was_stopped = True
            raise Stopped
        with self.lock:
            if not self._is_midway:
                if self.store and self.state.models.engine == MONITOR:
                    answer_request(self.store, self.accept)
                is_awaiting = self.tally.is_live or not self.tally.source
                if is_awaiting and (silences := self._episodes.overdue()):
                    self.tally.announce(silences, self.columns.is_zoned)
                    self._announce(silences)
                self._checkpoints.run_if_due()
                self._reports.run_if_due()

    def checkpoint(self, is_last: bool = False, patience: float = _DELIVERY_SECONDS) -> None:
        """Commit the sinks, then save the state."""
        with self.lock:
            for role, sink in self._sinks.items() if self.store or is_last else ():
                self.state.sinks[role] = sink.commit(patience, is_last)
            if self.store:
                self.store.write(self.state)

    def _draw(self) -> None:
        if self._report:
            self.draw(self._report)

    def draw(self, path: str) -> bool:
        """Write the report, while other threads go on learning. Return False if there is no history to draw it from."""
        if not isinstance(recording := self._sinks.get(_REPORT), Recording):
            return False
        recording.draw(path, self.tally.source, self.lock)
        return True
