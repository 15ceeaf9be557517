"""What a watch over machines says, and what it keeps for its report."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from livegp.connectors.protocols import Notice, Results
from livegp.online.events.record import ABSENT
from livegp.report.machine import write_machine_report
from livegp.report.records import ALARM, EVENT, MACHINE_ROW, NORMAL_REACH, SCORE, Subject, Track, Units
from livegp.runtime.columns import Columns
from livegp.runtime.recording import Recording
from livegp.runtime.state import State
from livegp.runtime.tally import Tally
from livegp.tables import Table
from livegp.tables.names import listing
from livegp.tables.options import quoted

_MOST_LISTED = 10  # lines under one heading
_FULL_ROWS = 20_000  # the first, which are all recorded with their sensors
_CALM_SCORE, _CALM_SENSORS = 0.8, 4  # later rows below this score are thinned to so many sensors' records a row
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, in whatever rhythm the machines take turns


class MachineTally(Tally):
    """A reference row counts as learned, and a judged one as predicted."""

    def __init__(self, shows_progress: bool, is_silent: bool = False) -> None:
        super().__init__(shows_progress, is_silent=is_silent)
        self._refused = set[str]()

    def _announce(self, table: Table, columns: Columns) -> None:
        self.say(f"Watching {listing(columns.inputs)}.")

    def count(self, results: Results) -> None:
        fields, batch = results.details, results.details["batch"]
        for row in np.flatnonzero(fields["event"] & self.is_live).tolist():
            when = batch.stamps[row] if batch.stamps else f"result {results.first + row + 1}"
            where = f" in {quoted(batch.keys[row])}" if batch.keys else ""
            self.say(f"Alarm at {when}{where}: {fields['kind'][row]}, most of all {quoted(fields['first'][row])}.")
        for row in np.flatnonzero(fields["refusal"]).tolist():
            if batch.keys[row] not in self._refused:
                self._refused.add(batch.keys[row])
                self.say(f"{quoted(batch.keys[row])} is not watched. {fields['refusal'][row]}")
        learned, judged = int(fields["learned"].sum()), int(fields["judged"].sum())
        self.learned, self.predicted = self.learned + learned, self.predicted + judged
        self.unlearned += len(batch) - learned - judged
        self.alarms, self.events = self.alarms + int(fields["alarm"].sum()), self.events + int(fields["event"].sum())

    def announce(self, notices: Iterable[Notice], is_zoned: bool) -> None:
        super().announce((n for n in notices if n.family == ABSENT), is_zoned)  # `count` has told of the others

    def _account(self) -> dict[str, int]:
        return {"judged": self.predicted, "learned as healthy": self.learned, "not judged": self.unlearned}

    def _findings(self, state: State) -> list[tuple[str, str]]:
        events, advice, is_zoned = [], [], bool(state.columns and state.columns.is_zoned)
        for key, machine in state.models.sensors.items():
            prefix, monitor = "" if key is None else f"{key}: ", machine.model
            events += [(event.start, prefix + described(event, is_zoned)) for event in monitor.events()]
            signs = [sign.advice for sign in monitor.health() if sign.advice]
            advice += [prefix + text for text in ([machine.refusal] if machine.refusal else signs)]
        return [
            ("Alarms", f"{self.alarms:,} rows, {self.events:,} new event(s)"),
            ("Events", _lines([text for _, text in sorted(events, reverse=True)])),
            ("Check", _lines(advice)),
        ]


def described(event: Any, is_zoned: bool = False) -> str:
    """An event in one line."""
    start, end = (str(time).removesuffix(".0") + " UTC" * is_zoned for time in (event.start, event.end))
    return f"From {start}{', and not over' if event.end is None else f' to {end}'}. {event.sentence}"


def _lines(texts: list[str]) -> str:
    more = [f"and {len(texts) - _MOST_LISTED:,} more"] * (len(texts) > _MOST_LISTED)
    return ("\n" + " " * 10).join([*texts[:_MOST_LISTED], *more])


class MachineRecording(Recording):
    """A file of `MACHINE_ROW` records: every score, and the sensors of all rows but some of the calm ones."""

    DTYPE = MACHINE_ROW

    def _filled(self, rows: np.ndarray, results: Results) -> np.ndarray:
        fields, names, number = results.details, self._columns.inputs, results.first + 1 + np.arange(len(rows))
        rows["y"], rows["std"], rows["channel"] = fields["score"], 1.0, SCORE
        rows["flags"] = ALARM * fields["alarm"] + EVENT * fields["event"]
        share = np.maximum(_CALM_SENSORS / len(names), _FULL_ROWS / number)
        kept = np.flatnonzero(fields["alarm"] | (fields["score"] > _CALM_SCORE) | (number * _GOLDEN % 1 < share))
        own = np.repeat(rows[kept, None], len(names), axis=1)
        expected, high, part = (
            np.array([fields[f"{name}_{kind}"][kept] for name in names]).T
            for kind in ("expected", "high", "contribution")
        )
        own["y"], own["mean"], own["channel"] = fields["batch"].X[kept], expected, np.arange(len(names))
        with np.errstate(over="ignore"):
            own["std"], own["part"] = (high - expected) / NORMAL_REACH, np.where(own["flags"] & ALARM, part, 0.0)
        own["flags"] = ALARM * (own["part"] > 1)
        return np.concatenate([rows, own.ravel()])

    def _track(self, sensor: Any) -> Track:
        return Track(sensor.model)

    def _write_page(self, path: str, subject: Subject, units: Units) -> None:
        write_machine_report(path, subject, units, self)
