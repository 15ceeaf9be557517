"""Assemble the report's page."""

import html
import os
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from livegp.core.dates import one_in_seconds
from livegp.online.events.record import Event
from livegp.report.overview import Overview
from livegp.report.records import Subject, Track
from livegp.storage import atomic_write

MOST_CHARTED = 100  # units, as each costs a model's loading and some 50 kB
_SCRIPTS = "text", "chart", "series", "panes", "timeline", "sensor", "machine", "unit", "fleet", "page"


def listed_events(track: Track, silence: Event | None, subject: Subject) -> list[dict[str, Any]]:
    """A unit's events by their start, in the page's times. `silence` is one that only the rest of the fleet shows."""

    def moment(time: Any) -> float | None:
        if isinstance(time, datetime):
            return round(one_in_seconds(time) * 1e6) / subject.tick
        return None if time is None else float(time + (not subject.has_time)) / subject.tick  # the page counts from 1

    events = [*track.model.events(), *track.events]
    if silence:
        events = [event for event in events if event.kind != silence.kind or event.end is not None] + [silence]
    listed = [{"kind": e.kind, "start": moment(e.start), "end": moment(e.end), "sentence": e.sentence} for e in events]
    return sorted((event for event in listed if event["start"] is not None), key=lambda event: event["start"])


def write_page(path: str, subject: Subject, overview: Overview, charted: Sequence[dict[str, Any]]) -> None:
    """Write the page, atomically. `charted` has the details of some units, each with its ``place``."""
    source = subject.source if "://" in subject.source else os.path.basename(subject.source)
    title = subject.target or source
    report = overview.table() | {
        "title": title,
        "source": source,
        "isMachine": subject.target is None,
        "timeName": ", ".join(subject.time) or "row",
        "keyName": subject.key,
        "isDated": subject.is_dated,
        "badInputs": subject.bad_inputs,
        "isZoned": subject.is_zoned,
        "span": [float(time) / subject.tick for time in overview.span],
        "events": {str(unit["place"]): unit.pop("events") for unit in charted},
    }
    # Each unit is parsed only when it is opened. With no "<" in it, no name in the data can end its element.
    blocks = {"report": report} | {f"unit-{unit['place']}": unit for unit in charted}
    texts = {name: orjson.dumps(block).decode().replace("<", "\\u003c") for name, block in blocks.items()}
    assets = files("livegp.report") / "assets"
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        data="\n".join(f'<script id="{name}" type="application/json">{text}</script>' for name, text in texts.items()),
    )
    with atomic_write(path) as file:
        file.write(page.encode())
