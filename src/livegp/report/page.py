"""Assemble the report's page."""

import html
import os
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import orjson

from livegp.report.digest import Digest
from livegp.report.records import Subject, Track
from livegp.storage import atomic_write

MOST_POINTS = 1_000_000
MOST_SENSORS = 50


def write_report(path: str, subject: Subject, tracks: Sequence[Track], history: Iterable[np.ndarray]) -> None:
    """Write the page, atomically. `history` gives arrays of `ROW` records, and is read twice."""
    time_unit = 1000.0 if subject.is_dated else 1.0  # a browser counts milliseconds
    data = {
        "target": subject.target,
        "source": subject.source if "://" in subject.source else os.path.basename(subject.source),
        "inputs": subject.inputs,
        "timeName": ", ".join(subject.time) or "row",
        "isDated": subject.is_dated,
        "keyName": subject.key,
        "sensorCount": len(tracks),
        "sensors": [
            digest.charts(time_unit) | _about(tracks[number], time_unit)
            for number, digest in _digests(history, len(tracks)).items()
        ],
    }
    assets = files("livegp.report")
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(subject.target),
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / name).read_text("utf-8") for name in ("chart.js", "page.js")),
        # With no "<" in it, no name in the data can end its element.
        data=orjson.dumps(data).decode().replace("<", "\\u003c"),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _digests(history: Iterable[np.ndarray], sensors: int) -> dict[int, Digest]:
    """By sensor number, for those with the most alarms."""
    counts, alarms = np.zeros((2, sensors), int)
    for rows in history:
        counts += np.bincount(rows["sensor"], minlength=sensors)
        alarms += np.bincount(rows["sensor"][rows["flags"] > 0], minlength=sensors)
    shown = [number for number in (-alarms).argsort(kind="stable").tolist() if counts[number]][:MOST_SENSORS]
    total = int(counts[shown].sum())
    digests = {
        n: Digest(int(counts[n]), max(1, MOST_POINTS * int(counts[n]) // total, min(counts[n], 1000))) for n in shown
    }
    for rows in history:
        for number, digest in digests.items():
            if len(own := rows[rows["sensor"] == number]):
                digest.add(own)
    return digests


def _about(track: Track, time_unit: float) -> dict[str, Any]:
    """A sensor's scores, verdicts and hyperparameter paths."""
    snapshots = sorted(track.snapshots, key=lambda snapshot: snapshot[0])
    paths = []
    for name, current in track.hyperparameters.items():
        shape = np.shape(current)
        known = [
            (time, values[name]) for time, values in snapshots if name in values and np.shape(values[name]) == shape
        ]
        lines = np.reshape([values for _, values in known], (len(known), np.size(current))).T
        times = [time / time_unit for time, _ in known]
        paths.append({"name": name, "now": np.ravel(current).tolist(), "time": times, "lines": lines.tolist()})
    return {
        "key": track.key,
        "model": type(track.model).__name__,
        "scores": track.model.scores()._asdict(),
        "health": track.model.health().to_dict(),
        "paths": paths,
    }
