"""Every unit's state and figures, from sums over its rows. It loads no model, so it stays quick for any fleet."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.online.events import constants as tuned
from livegp.online.events.record import Event, silence
from livegp.online.signs import FEWEST_ROWS
from livegp.report.baseline import is_reading
from livegp.report.records import ALARM, EVENT, Subject, Units

STATES = "silent", "stuck", "alarm", "event", "unwatched", "unreliable", "inputs", "early", "ok"  # the worst first
_LAPSES = "unwatched", "unreliable"  # of a watch, which are no events of its machine
_LEAST_COVERAGE, _SIGMAS = 0.9, 3  # a 95% band that misses twice its share, beyond chance, is unreliable
_STRIP_CELLS, _STRIP_LEVELS = 48, 127  # a trend line in a byte per cell, whose top bit marks an event


class Survey:
    """Takes all rows, by unit within each call. A machine's reading is its score."""

    def __init__(self, units: int) -> None:
        self.rows, self.readings, self.alarms, self.events = np.zeros((4, units), int)
        self.scored, self.covered, self.squares, self.last_squares, self._sum, self._sum_squares = np.zeros((6, units))
        self.latest, self.latest_time, self.first_time, self.end, self._origin = np.full((5, units), np.nan)
        self.offset, self.is_alarmed, self.bad_inputs = np.zeros((3, units), int)
        self._longest_pause = np.zeros(units)

    def _total(self, rows: np.ndarray, terms: Any = None) -> Array:
        return np.bincount(rows["unit"], terms, len(self.rows))

    def add(self, rows: np.ndarray) -> None:
        """Count the next rows, and note each unit's latest."""
        self.rows += self._total(rows)
        self.alarms += self._total(rows[rows["flags"] & ALARM > 0])
        self.events += self._total(rows[rows["flags"] & EVENT > 0])
        rows = rows[rows["unit"].argsort(kind="stable")]
        self.end[rows["unit"]], self.offset[rows["unit"]] = rows["time"], rows["offset"]  # the last value stays
        np.fmin.at(self.first_time, rows["unit"], rows["time"])
        read = rows[~np.isnan(rows["y"])]
        unit, time = read["unit"], read["time"]
        self.readings += self._total(read)
        before = np.where(np.diff(unit.astype(int), prepend=-1) > 0, self.latest_time[unit], np.roll(time, 1))
        np.fmax.at(self._longest_pause, unit, time - before)
        self.latest[unit], self.latest_time[unit], self.is_alarmed[unit] = read["y"], time, read["flags"] & ALARM

    def score(self, rows: np.ndarray, last: Array) -> None:
        """Score the predictions of `ROW` records, and on the same rows the `last` readings."""
        self.bad_inputs[rows["unit"]] = rows["bad_inputs"]
        scored = is_reading(rows) & ~np.isnan(rows["mean"] + last)
        rows, last = rows[scored], last[scored]
        error, unit = rows["y"] - rows["mean"], rows["unit"]
        self._origin[unit] = np.where(np.isnan(self._origin[unit]), rows["y"], self._origin[unit])
        centred = rows["y"] - self._origin[unit]
        self.scored += self._total(rows)
        self.covered += self._total(rows, np.abs(_band_share(rows)) <= 1)
        self.squares += self._total(rows, error**2)
        self.last_squares += self._total(rows, (rows["y"] - last) ** 2)
        self._sum += self._total(rows, centred)
        self._sum_squares += self._total(rows, centred**2)

    def average(self) -> Array:
        """The mean of each unit's scored readings."""
        return self._origin + self._sum / self.scored

    def rmse(self) -> Array:
        """Return ``(3, units)``: of the model, of the last reading, and of the average."""
        spread = np.maximum(self._sum_squares - self._sum**2 / self.scored, 0)
        return np.sqrt(np.array([self.squares, self.last_squares, spread]) / self.scored)

    def silences(self, subject: Subject) -> dict[int, Event]:
        """The units that gave no reading while others went on, of which their own models know nothing."""
        waited, step = np.nanmax(self.end) - self.latest_time, (self.latest_time - self.first_time) / self.readings
        usual = np.maximum(tuned.SILENT_STEPS * step, tuned.DURATION_MARGIN * self._longest_pause)
        silent = np.flatnonzero((waited > usual) & (usual > 0) & (self.readings > 1) & subject.has_time)
        second = 1e6 if subject.is_dated else 1.0
        return {n: silence(self.latest_time[n], None, waited[n] / second, subject.is_dated) for n in silent.tolist()}


def _band_share(rows: np.ndarray) -> Array:
    """How far each reading lies from its prediction, where the band ends at -1 and 1."""
    z = ((rows["y"] - rows["mean"]) / rows["std"]).clip(-1e30, 1e30).astype(np.float32)  # as the band's ends are held
    return np.nan_to_num(z / np.abs(np.where(z < 0, rows["below"], rows["above"])))


class Overview:
    """The units' states, and their `order` from the worst."""

    def __init__(self, survey: Survey, units: Units, subject: Subject) -> None:
        self._survey, self._keys, self._subject = survey, units.keys, subject
        self.silences = survey.silences(subject) if survey.rows.any() else {}
        unknown = [n for n in self.silences if "silent" not in units.lasting[n]]
        survey.events[unknown] += 1
        judge = self._sensor_state if subject.target else self._machine_state
        verdicts = [self._absence(n, now) or judge(n, now) for n, now in enumerate(units.lasting)]
        self.states, self._reasons = [state for state, _ in verdicts], [reason for _, reason in verdicts]
        ranks = np.array([STATES.index(state) for state in self.states], int)
        self.order = np.lexsort([-survey.alarms / np.maximum(survey.rows, 1), -survey.events, ranks])
        self.order = self.order if survey.rows.any() else self.order[:0]
        self.span = np.fmin.reduce(survey.first_time, initial=np.inf), np.fmax.reduce(survey.end, initial=-np.inf)
        self._cells = np.zeros((3, len(ranks) * _STRIP_CELLS))  # readings, their sum, and events

    def _absence(self, n: int, lasting: dict[str, str]) -> tuple[str, str] | None:
        reason = self.silences[n].sentence if n in self.silences else lasting.get("silent")
        reason = reason or "None of the recorded rows is from it." * (not self._survey.rows[n])
        return ("silent", reason) if reason else None

    def _sensor_state(self, n: int, lasting: dict[str, str]) -> tuple[str, str]:
        survey, scored = self._survey, int(self._survey.scored[n])
        named = self._subject.bad_inputs[survey.bad_inputs[n]]
        bad = named and f"The latest row has {named}."
        if "stuck" in lasting:
            return "stuck", lasting["stuck"]
        if survey.is_alarmed[n]:
            return "alarm", " ".join(["The latest reading is far from its prediction.", *lasting.values(), bad])
        if lasting:
            return "event", " ".join([*lasting.values(), bad])
        if not survey.readings[n] and survey.rows[n] >= FEWEST_ROWS:
            return "silent", f"None of its {survey.rows[n]:,} rows has a reading."
        if scored < FEWEST_ROWS:
            return "early", f"It has too few readings to judge: {survey.readings[n]}."
        coverage = survey.covered[n] / scored
        if coverage < _LEAST_COVERAGE - _SIGMAS * (_LEAST_COVERAGE * (1 - _LEAST_COVERAGE) / scored) ** 0.5:
            return "unreliable", f"The 95% band holds only {coverage:.0%} of the readings."
        return "inputs" if bad else "ok", bad

    def _machine_state(self, n: int, lasting: dict[str, str]) -> tuple[str, str]:
        if lasting:
            first = next(iter(lasting))
            state = first if first in _LAPSES else "alarm" if self._survey.is_alarmed[n] else "event"
            return state, " ".join(lasting.values())
        return ("ok", "") if self._survey.readings[n] else ("early", "Healthy rows are still being gathered.")

    def charted(self, most: int) -> dict[int, int]:
        """The worst units that have rows, each with its place in `order`."""
        places = np.flatnonzero(self._survey.rows[self.order])[:most]
        return dict(zip(self.order[places].tolist(), places.tolist(), strict=True))

    def add(self, rows: np.ndarray) -> None:
        """Take all rows once more, for each unit's trend line."""
        across = (rows["time"] - self.span[0]) / (self.span[1] - self.span[0] or 1.0)
        cell = rows["unit"].astype(int) * _STRIP_CELLS + (across * _STRIP_CELLS).clip(0, _STRIP_CELLS - 1).astype(int)
        read = is_reading(rows)
        terms = read, np.where(read, rows["y"], 0.0), rows["flags"] & EVENT
        for sums, term in zip(self._cells, terms, strict=True):
            np.add.at(sums, cell, term.astype(float))

    def _strips(self) -> str:
        counts, sums, events = self._cells.reshape(3, -1, _STRIP_CELLS)[:, self.order]
        means = sums / counts
        low, high = (extreme.reduce(means, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
        share = np.where(high > low, (means - low) / (high - low), 0.5)
        levels = np.where(counts > 0, 1 + np.rint(share * (_STRIP_LEVELS - 1)), 0) + (_STRIP_LEVELS + 1) * (events > 0)
        return base64.b64encode(levels.astype(np.uint8).tobytes()).decode()

    def table(self) -> dict[str, Any]:
        """The page's columns, with the units in `order`."""
        survey, order = self._survey, self.order
        rmse = survey.rmse()
        numbers = {name: getattr(survey, name) for name in ("rows", "readings", "alarms", "events", "latest", "offset")}
        numbers |= {
            "latestTime": survey.latest_time / self._subject.tick,
            "coverage": np.round(survey.covered / survey.scored, 4),
            "errorRatio": np.round(rmse[0] / rmse[1:].min(axis=0), 3),
        }
        texts: dict[str, Sequence[Any]] = {"key": self._keys, "state": self.states, "reason": self._reasons}
        columns = {name: values[order].tolist() for name, values in numbers.items()}
        columns |= {name: [values[n] for n in order.tolist()] for name, values in texts.items()}
        return {"states": STATES, "columns": columns, "strips": self._strips()}
