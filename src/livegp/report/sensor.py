"""The report on a run that predicts a target, for one sensor or a fleet."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np

from livegp.report.baseline import with_last_readings
from livegp.report.overview import Overview, Survey
from livegp.report.page import MOST_CHARTED, listed_events, write_page
from livegp.report.records import Subject, Track, Units
from livegp.report.trace import Trace, groups
from livegp.report.trust import Sample, verdict


@np.errstate(all="ignore")  # a figure that has no rows behind it is NaN, and is shown as a dash
def write_report(path: str, subject: Subject, units: Units, history: Iterable[np.ndarray]) -> None:
    """Write the page. `history` gives arrays of `ROW` records, and is read several times."""
    count = len(units.keys)
    survey = Survey(count)
    for rows in history:
        survey.add(rows)
    for rows, last in with_last_readings(history, count, subject.delay):
        survey.score(rows, last)
    overview = Overview(survey, units, subject)
    shown = list(places := overview.charted(MOST_CHARTED))
    traces = {n: Trace(int(survey.rows[n]), int(survey.rows[shown].sum())) for n in shown}
    samples = {
        n: Sample(int(survey.scored[n]), int(traces[n].stride * survey.scored[n] / survey.rows[n]) or 1) for n in shown
    }
    for rows in history:
        overview.add(rows)
    for rows, last in with_last_readings(
        (rows[np.isin(rows["unit"], shown)] for rows in history), count, subject.delay
    ):
        for n, own in groups(rows["unit"]):
            traces[n].add(rows[own])
            samples[n].add(rows[own], last[own])
    rmse, average, coverage, charted = survey.rmse().T, survey.average(), survey.covered / survey.scored, []
    for n in shown:
        track = units.track(n)
        health = track.model.health()
        charted.append(
            {
                "place": places[n],
                "model": type(track.model).__name__,
                "series": traces[n].packed(subject.tick),
                "events": listed_events(track, overview.silences.get(n), subject),
                "scores": samples[n].findings(rmse[n], average[n], subject.tick),
                "trust": verdict(overview.states[n], int(survey.scored[n]), rmse[n], coverage[n], health),
                "health": health.to_dict(),
                "paths": _paths(track, subject.tick),
            }
            | _inputs(track)
        )
    write_page(path, subject, overview, charted)


def _inputs(track: Track) -> dict[str, Any]:
    """The inputs from the most relevant, each with its delays, in seconds for dates."""
    model = track.model
    delays, gain = (model.delays(), model.gain_over_time()) if hasattr(model, "delays") else ({}, None)
    inputs = [
        {
            "name": name if isinstance(name, str) else track.inputs[name],
            "share": float(share),
            "delays": [list(map(_length, delay)) for delay in delays.get(name, ())],
        }
        for name, share in model.relevance().items()
    ]
    return {"inputs": inputs, "gainOverTime": gain}


def _length(span: Any) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else float(span)


def _paths(track: Track, tick: float) -> dict[str, Any]:
    """The paths of the hyperparameters that are single numbers.

    A length scale for each input is left out. It is in that input's own unit, and would be misread as its importance.
    """
    snapshots = sorted(track.snapshots, key=lambda snapshot: snapshot[0])
    now = {name: value for name, value in track.model.hyperparameters.items() if isinstance(value, float | int)}
    lines = {name: [values.get(name) for _, values in snapshots] for name in now}
    return {
        "time": [time / tick for time, _ in snapshots],
        "lines": [{"name": name, "now": float(now[name]), "values": list(map(_rounded, lines[name]))} for name in now],
    }


def _rounded(value: Any) -> float | None:
    return float(f"{value:.4g}") if isinstance(value, float | int) else None
