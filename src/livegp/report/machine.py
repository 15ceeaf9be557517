"""The report on watched machines: each one's score over time, its events, its sensors and its health."""

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from livegp.report.page import MOST_SENSORS
from livegp.report.records import ALARM, MACHINE_ROW, Subject
from livegp.storage import atomic_write

_WIDTH, _HEIGHT = 1000, 200  # of a chart, which draws one row for each unit of width
_DECADES = -1.0, 2.0  # the scores that it spans, as powers of ten

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · livegp report</title>
<style>{style} th {{ text-align: left; padding-right: 14px; }} svg {{ width: 100%; font-size: 11px; }}</style>
<h1>{title}</h1>
<p>{about}</p>
{sections}
</html>
"""


def write_machine_report(
    path: str, subject: Subject, monitors: Mapping[str | None, Any], history: Iterable[np.ndarray]
) -> None:
    """Write the page, atomically. `history` gives arrays of `MACHINE_ROW` records."""
    keys, models = list(monitors), list(monitors.values())
    shown = sorted(range(len(keys)), key=lambda number: -models[number].counts()["alarms"])[:MOST_SENSORS]
    peaks = {number: np.empty(0, MACHINE_ROW) for number in shown}
    for rows in history:
        for number in shown:
            own = rows[(rows["sensor"] == number) & ~np.isnan(rows["score"])]
            peaks[number] = _peaks(np.concatenate([peaks[number], own]))
    partial = f" · the {len(shown)} of {len(keys):,} machines with most alarms" * (len(shown) < len(keys))
    page = _PAGE.format(
        title=html.escape(subject.source if "://" in subject.source else os.path.basename(subject.source)),
        style=(files("livegp.report") / "page.css").read_text("utf-8"),
        about=f"{len(subject.inputs):,} sensors, judged against their healthy rows{partial}",
        sections="\n".join(_section(keys[number], models[number], peaks[number], subject) for number in shown),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def time_text(time: Any) -> str:
    """A date or number, a whole one without its decimal point."""
    return str(time).removesuffix(".0")


def _peaks(rows: np.ndarray) -> np.ndarray:
    """For each unit of a chart's width, its alarm or else its highest score, so that thinning hides no event."""
    if not len(rows):
        return rows
    columns = np.round(_across(rows["time"]))
    order = np.lexsort([rows["score"], rows["flags"] & ALARM, columns])
    return rows[order[np.append(np.diff(columns[order]) > 0, True)]]


def _across(times: np.ndarray) -> np.ndarray:
    return _WIDTH * (times - times.min()) / (np.ptp(times) or 1.0)


def _down(score: Any) -> Any:
    return np.interp(np.log10(np.maximum(score, 1e-30)), _DECADES, (_HEIGHT, 0))


def _chart(rows: np.ndarray, subject: Subject) -> str:
    if not len(rows):
        return "<p>No judged rows have been recorded.</p>"
    times = rows["time"].astype(np.int64).astype("M8[us]").astype("M8[s]") if subject.is_dated else rows["time"]
    x, y, marks = _across(rows["time"]), _down(rows["score"]), []
    for i in np.flatnonzero(rows["flags"] & ALARM):
        ranked = zip(rows["ranked"][i], rows["contribution"][i], strict=True)
        hint = ", ".join(f"{subject.inputs[place]} {part:.3g}" for place, part in ranked if place >= 0)
        title = f"<title>{time_text(times[i])}: {html.escape(hint)}</title>"
        marks.append(f'<circle cx="{x[i]:.0f}" cy="{y[i]:.0f}" r="3" fill="#d62839">{title}</circle>')
    for score in 10.0 ** np.arange(_DECADES[0], _DECADES[1] + 1):
        level, colour = _down(score), "#d62839" if score == 1 else "#e3e8ee"
        marks.append(f'<path d="M0 {level:.0f}H{_WIDTH}" stroke="{colour}"/>')
        marks.append(f'<text x="-8" y="{level + 4:.0f}" text-anchor="end">{score:g}</text>')
    points = " ".join(f"{a:.0f},{b:.0f}" for a, b in zip(x, y, strict=True))
    return (
        f'<svg viewBox="-40 -10 {_WIDTH + 50} {_HEIGHT + 32}" role="img" aria-label="The score over time">'
        f'<polyline points="{points}" fill="none" stroke="#1668c7"/>{"".join(marks)}'
        f'<text y="{_HEIGHT + 18}">{time_text(times[0])}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 18}" text-anchor="end">{time_text(times[-1])}</text></svg>'
    )


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = line("th", headings) + "".join(line("td", row) for row in rows)
    return f"<h2>{title}</h2>" + (f"<table>{body}</table>" if rows else "<p>None.</p>")


def _section(key: str | None, monitor: Any, rows: np.ndarray, subject: Subject) -> str:
    counts = monitor.counts()
    events = [
        (time_text(e.start), "not over" if e.end is None else time_text(e.end), e.kind, e.size, e.sentence)
        for e in reversed(monitor.events())
    ]
    sensors = [
        (name, s.model, s.low, s.high, s.std, s.smallest_bias, ", ".join(map(str, s.reads)))
        for name, s in monitor.sensors().items()
    ]
    health = [("ok" if sign.ok else "check", sign.name, sign.value, sign.advice) for sign in monitor.health()]
    return (
        f"<section>{'' if key is None else f'<h1>{html.escape(key)}</h1>'}"
        f"<p>{counts['reference']:,} healthy rows, {counts['judged']:,} judged, {counts['alarms']:,} with an alarm</p>"
        f"<h2>Score <small>1 is the limit; point at an alarm for its sensors</small></h2>{_chart(rows, subject)}"
        + _table("Events", ("Start", "End", "Kind", "Highest score", "What happened"), events)
        + _table("Sensors", ("Name", "Model", "Low", "High", "Deviation", "Smallest bias", "Estimated from"), sensors)
        + _table("Health", ("", "Sign", "Value", "Advice"), health)
        + "</section>"
    )
