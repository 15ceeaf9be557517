"""The account of a run's rows, its messages and its progress bar. All of it goes to standard error."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from livegp.connectors.protocols import Notice, Results
from livegp.runtime.columns import Columns
from livegp.runtime.reasons import input_lines
from livegp.tables import Table
from livegp.tables.names import listing
from livegp.tables.options import quoted
from livegp.tables.rows import Rejection

if TYPE_CHECKING:
    from livegp.runtime.state import State

_MOST_FILE_MESSAGES = 20  # a screenful
_MOST_FAULTS = 6  # kinds of bad input that fit on a line


def headed(lines: Iterable[tuple[str, str]]) -> str:
    """Texts beside their headings, less the empty ones."""
    return "\n".join(f"{name:10}{text}" for name, text in lines if text)


def _listed(counts: dict[str, int]) -> str:
    """The first count, and the others unless they are 0."""
    return ", ".join(f"{count:,} {name}" for place, (name, count) in enumerate(counts.items()) if count or not place)


def _is_text(table: Table, name: str) -> bool:
    return name != "topic" and table.kind(table.names.index(name)) == "text"


def errors(rmse: float, crps: float, model: Any) -> str:
    """The errors of models like this one, with their scale unless it is the target's."""
    return f"RMSE {rmse:.4g}, CRPS {crps:.4g}" + " on the log scale" * model.scores_logarithms


def pooled(scores: Iterable[Sequence[float]]) -> tuple[int, float, float, float]:
    """Rows, RMSE, CRPS and coverage over several models' readings, from those of each."""
    table = np.array([(rows, rmse**2, *others) for rows, rmse, *others in scores if rows]).reshape(-1, 4)
    if not len(table):
        return 0, math.nan, math.nan, math.nan
    squares, crps, coverage = np.average(table[:, 1:], axis=0, weights=table[:, 0]).tolist()
    return int(table[:, 0].sum()), math.sqrt(squares), crps, coverage


class Tally:
    """Every row read is learned, held as an outlier, only predicted, refused by its model, repeated, or bad."""

    def __init__(self, shows_progress: bool, is_silent: bool = False) -> None:
        self.learned = self.predicted = self.unlearned = self.repeated = self.bad = 0
        self.recovered = self.alarms = self.events = self.shifts = self.labs = self.unmatched = 0
        self.held = self.impaired = 0  # outliers, which a refit may yet learn; and rows with a bad input
        self.bad_inputs: Counter[str] = Counter()
        self.values: Counter[str] = Counter()  # of a long table: how many were read, and what was amiss with some
        self._is_silent = is_silent
        self.source = ""
        self.is_live = False
        self._latest_shift = ""
        self._description: list[tuple[str, str]] = []
        self._shows_progress = shows_progress
        self._bar: Any = None
        self._seconds = 0.0

    @property
    def rows(self) -> int:
        """All rows read."""
        return (self.values["read"] + self.labs if self.values else self._answered) + self.repeated + self.bad

    @property
    def _answered(self) -> int:
        return self.learned + self.held + self.predicted + self.unlearned

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Time the work within, less that of compiling and of loading compiled code."""
        from numba.core.event import TimingListener, install_listener

        began = time.perf_counter()
        with install_listener("numba:compiler_lock", TimingListener()) as compiling:
            try:
                yield
            finally:
                self._seconds += time.perf_counter() - began - (compiling.duration if compiling.done else 0)

    def say(self, message: str) -> None:
        """Write a line, above the progress bar."""
        if self._is_silent:
            return
        if self._bar is None:
            print(message, file=sys.stderr, flush=True)
        else:
            self._bar.write(message, file=sys.stderr)

    def begin(self, table: Table, columns: Columns) -> None:
        """Note the table now being read."""
        if self.source:
            self.say(f"{table.source} was replaced. Reading the new file.")
            return
        self.source, self.is_live = table.source, table.is_live
        used = {table.locate(name) for name in columns.names(table)}
        unused = [name for column, name in enumerate(table.names) if column not in used]
        remark = f" ({columns.date_order})" if columns.date_order else ""
        if columns.is_dated is False:
            remark = " (plain numbers, not dates)"
        dated = (
            [] if columns.has_time else [name for name in unused[:20] if table.kind(table.names.index(name)) == "time"]
        )
        if dated:
            remark = f" (to use the dates, give --time {quoted(dated[0])})"
        self._description = [
            ("Target", columns.target or ""),
            ("Time", (", ".join(columns.time) or ("on arrival" if columns.is_stamped else "the row count")) + remark),
            ("Inputs" if columns.target else "Sensors", ", ".join(columns.inputs) or "none"),
            ("Key", columns.key or ""),
            ("Not used", "; ".join([listing(unused), *table.notes] if unused else table.notes)),
        ]
        if table.is_live and not columns.tags:
            self._announce(table, columns)
        if table.is_live and (blank := [name for name in unused if table.kind(table.names.index(name)) == "empty"]):
            self.say(f"Left out, being empty so far: {listing(blank)}. To use a column, name it with --inputs.")
        if table.is_live and columns.target and (texts := [name for name in unused if _is_text(table, name)]):
            self.say(f"Left out, being text: {listing(texts)}. To use labels such as a grade, name them with --inputs.")
        if absent := [name for name in table.awaited if name in columns.inputs]:
            self.say(f"No row of {table.source} has {listing(absent)} so far, which counts as no reading.")
        if self._shows_progress:
            from tqdm import tqdm

            layout = (
                "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]" if table.share_read else "{desc} [{elapsed}]"
            )
            self._bar = tqdm(total=1.0, bar_format=layout, leave=False, dynamic_ncols=True, miniters=0)

    def _announce(self, table: Table, columns: Columns) -> None:
        assert columns.target is not None
        self.say(f"Predicting {columns.target} from {', '.join([*columns.inputs, 'time'])}.")
        if not columns.has_lab and not any(map(str.strip, table.sample.cells(table.locate(columns.target)))):
            self.say(f"No row has a value for {quoted(columns.target)} yet. Rows are predicted until one does.")

    def reject(self, table: Table, rejected: Iterable[Rejection]) -> None:
        """Report bad rows: all of a feed's, and the first of a file's."""
        for line, reason in rejected:
            self.bad += 1
            if table.is_live or self.bad <= _MOST_FILE_MESSAGES:
                self.say(f"Skipped line {line} of {table.source}: {reason}.")
            elif self.bad == _MOST_FILE_MESSAGES + 1:
                self.say("Further bad rows are only counted.")

    def count(self, results: Results) -> None:
        """Count rows that have been through their models."""
        fields, batch = results.details, results.details["batch"]
        for row in np.flatnonzero(fields.get("shift", ())).tolist():
            self.shifts += 1
            when = batch.stamps[row] if batch.stamps else f"result {self._answered + row + 1}"
            self._latest_shift = f"at {when}" + (f" in {quoted(batch.keys[row])}" if batch.keys else "")
            if self.is_live:
                self.say(f"Lasting shift {self._latest_shift}.")
        learned, unlabelled = int(fields["learned"].sum()), int((np.isnan(batch.y) & ~fields["learned"]).sum())
        self.learned, self.predicted = self.learned + learned, self.predicted + unlabelled
        self.held += (held := int(fields["held"].sum()))
        self.unlearned += len(batch) - learned - held - unlabelled
        for text, count in Counter(fields["bad_inputs"][(fields["bad_inputs"] != "") & ~batch.is_label()]).items():
            self.impaired += count
            self.bad_inputs.update(dict.fromkeys(text.split("; "), count))
        for row in np.flatnonzero(fields.get("unmatched", ())).tolist():
            self.unmatched += 1
            if self.is_live or self.unmatched <= _MOST_FILE_MESSAGES:
                where = f" of {quoted(batch.keys[row])}" if batch.keys else ""
                self.say(
                    f"The result{where} sampled at {batch.stamps[row]} is not learned: no inputs are known for then."
                )
        self.alarms += int(fields["alarm"].sum())

    def announce(self, notices: Iterable[Notice], is_zoned: bool) -> None:
        """Count new events, and tell of those of a live feed."""
        for key, _, event, is_new in notices:
            self.events += is_new
            if is_new and (self.is_live or not self.source):
                where = "" if key is None else f" in {quoted(key)}"
                self.say(f"Event at {event.start}{' UTC' * is_zoned}{where}. {event.sentence}")

    def advance(self, table: Table) -> None:
        """Move the progress bar."""
        if self._bar is not None:
            self._bar.set_description_str(f"{self.rows:,} rows, {self.alarms:,} alarms", refresh=False)
            self._bar.update(max(0.0, min(table.share_read(), 1.0) - self._bar.n) if table.share_read else 0)

    def close(self) -> None:
        """Clear the progress bar."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def summary(self, state: "State") -> str:
        """The closing summary. Its scores cover all that the models have learned, in earlier runs too."""
        seconds = max(self._seconds, 1e-3)
        passed, columns = {"already learned": self.repeated, "bad and skipped": self.bad}, state.columns
        lines = [*self._description, ("Rows", f"{self.rows:,} read: {_listed(self._account() | passed)}")]
        if columns and columns.tags and columns.tags.is_settled:
            inputs = ", ".join(columns.inputs) or "none"  # a feed's were not known at its start
            lines = [(name, inputs if name in ("Inputs", "Sensors") else text) for name, text in lines[:-1]]
            amiss = {name: count for name, count in self.values.items() if name != "read"}
            read = {"read": self.values["read"] + self.labs + self.repeated + self.bad}
            lines.append(("Values", _listed(read | amiss | passed)))
            lines.append(("Rows", f"{self._answered:,}, with a step {columns.pace()}: {_listed(self._account())}"))
        if self.labs or self.unmatched or state.labs.waiting:
            counts = {
                "new results": self.labs,
                "unmatched": self.unmatched,
                "waiting for later inputs": len(state.labs),
            }
            lines.append(("Lab", _listed({name: count for name, count in counts.items() if count})))
        if self.recovered:
            lines.append(("Recovered", f"{self.recovered:,} rows from the journal of an interrupted run"))
        if state.columns and state.columns.key:
            lines.append(("Models", f"{len(state.models.sensors):,}"))
        speed = f"{self.rows / seconds:,.0f} rows per second ({seconds:.1f} s)"
        return headed([*lines, *self._findings(state), ("Speed", speed)])

    def _account(self) -> dict[str, int]:
        kept = f"learned or held ({self.held:,} held as outliers)" if self.held else "learned"
        return {kept: self.learned + self.held, "without a target": self.predicted, "not learned": self.unlearned}

    def _findings(self, state: "State") -> list[tuple[str, str]]:
        lines = []
        rows, rmse, crps, coverage = pooled(state.models.sensors.note(key)[1:-1] for key in state.models.sensors)
        if rows:
            span = " (earlier runs included)" if state.results > self._answered else ""
            model = state.models.new_model() if state.models.is_fleet else state.models.sensors[None].model
            lines.append(("Error", f"{errors(rmse, crps, model)}, each row predicted before it was learned{span}"))
            lines.append(("Coverage", f"{coverage:.1%} of readings inside the 95% band"))
        if state.columns and None in state.models.sensors:
            lines += input_lines(state.models.sensors[None].model, state.columns.has_time)
        if self.impaired:
            kinds = ", ".join(f"{text} ({count:,})" for text, count in self.bad_inputs.most_common(_MOST_FAULTS))
            lines.append(("Bad input", f"in {self.impaired:,} rows: {kinds}"))
        shifts = f", with {self.shifts:,} lasting shift(s), the latest {self._latest_shift}" if self.shifts else ""
        lines.append(("Alarms", f"{self.alarms:,}{shifts}"))
        lines.append(("Events", f"{self.events:,}"))
        return lines
