"""The report on watched machines: each one's score and events, and its sensors by their part in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Health
from livegp.report.overview import Overview, Survey
from livegp.report.page import MOST_CHARTED, listed_events, write_page
from livegp.report.records import SCORE, Subject, Track, Units
from livegp.report.trace import Trace, groups

_MOST_TRACES = 1000  # of all machines' sensors
_LARGEST_PART = 1e3  # of one row, so that one wild reading does not rank the sensors
_FEW_EVENTS = 3  # so many may be long faults, where more that fill the rows with alarms suggest a poor reference
_RANKED = 10  # sensors named for each event


class _Machine:
    """Gathers a machine's charts, and each sensor's part in each event."""

    def __init__(self, track: Track, events: list[dict[str, Any]], counts: Array, total: int, tick: float) -> None:
        self._track, self._events, self._tick = track, events, tick
        self._traces = [Trace(int(count), total) for count in counts]  # the score's is the last
        self._starts = np.array([event["start"] for event in events])
        self._sums = np.zeros((3, len(counts), len(events)))  # squared parts, errors, and rows with an error

    def add(self, rows: np.ndarray) -> None:
        for channel, own in groups(rows["channel"]):
            self._traces[channel].add(rows[own])
        event = self._starts.searchsorted(rows["time"] / self._tick, "right") - 1
        inside = (rows["part"] > 0) & (event >= 0)
        rows, error = rows[inside], (rows["y"] - rows["mean"])[inside]
        terms = np.minimum(rows["part"], _LARGEST_PART) ** 2, np.nan_to_num(error), ~np.isnan(error)
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, (rows["channel"], event[inside]), term)

    def details(self, names: list[str]) -> dict[str, Any]:
        monitor, health = self._track.model, self._track.model.health()
        parts, errors, counts = self._sums[:, :SCORE].transpose(0, 2, 1)
        shares, errors = np.nan_to_num(parts / parts.sum(axis=1, keepdims=True)), errors / counts
        for event, share, error in zip(self._events, shares, errors, strict=True):
            first = [j for j in (-share).argsort(kind="stable")[:_RANKED].tolist() if share[j]]
            event["parts"] = [(j, round(float(share[j]), 4), float(error[j])) for j in first]
        learned = {name if isinstance(name, str) else names[name]: own for name, own in monitor.sensors().items()}
        sensors = [
            {"name": name, "series": trace.packed(self._tick), "learned": name in learned and learned[name]._asdict()}
            for name, trace in zip(names, self._traces, strict=False)
        ]
        return {
            "series": self._traces[SCORE].packed(self._tick),
            "sensors": sensors,
            "events": self._events,
            "counts": monitor.counts(),
            "trust": _verdict(monitor.counts(), health),
            "health": health.to_dict(),
        }


@np.errstate(all="ignore")  # a figure that has no rows behind it is NaN, and is shown as a dash
def write_machine_report(path: str, subject: Subject, units: Units, history: Iterable[np.ndarray]) -> None:
    """Write the page. `history` gives arrays of `MACHINE_ROW` records, and is read twice."""
    survey, counts = Survey(len(units.keys)), np.zeros((len(units.keys), len(subject.inputs) + 1), int)
    for rows in history:
        survey.add(rows[rows["channel"] == SCORE])
        np.add.at(counts, (rows["unit"], rows["channel"]), 1)
    overview = Overview(survey, units, subject)
    places = overview.charted(min(_MOST_TRACES // counts.shape[1] or 1, MOST_CHARTED))
    shown, machines = list(places), {}
    for n in shown:
        events = listed_events(track := units.track(n), overview.silences.get(n), subject)
        machines[n] = _Machine(track, events, counts[n], int(counts[shown].sum()), subject.tick)
    for rows in history:
        overview.add(rows[rows["channel"] == SCORE])
        for n, own in groups(rows["unit"]):
            if n in machines:
                machines[n].add(rows[own])
    write_page(path, subject, overview, [machines[n].details(subject.inputs) | {"place": places[n]} for n in shown])


def _verdict(counts: dict[str, int], health: Health) -> tuple[str, str]:
    """Return ``"yes"``, ``"care"`` or ``"early"``, and why. A faulty sensor is a finding, and no cause for doubt."""
    if "coverage" not in health or np.isnan(coverage := health["coverage"].value):
        return "early", "Too few rows have been judged to check the bands."
    facts = f"It learned from {counts['reference']:,} healthy rows. Since then the 95% bands have held {coverage:.1%}."
    findings = ["suspect_sensors", *["alarm_share"] * (counts["events"] <= _FEW_EVENTS)]
    doubts = [sign.advice for sign in health if not sign.ok and sign.name not in findings]
    return "care" if doubts else "yes", " ".join([facts, *doubts[:1]])
