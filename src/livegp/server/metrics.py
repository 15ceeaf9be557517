"""The board in the form that Prometheus scrapes."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from livegp.runtime.runner import Runner
from livegp.server.board import Board

# For each metric of a sensor: its column in a run's results, its suffix in a watch's, and its meaning.
_SENSOR_GAUGES = {
    "estimate": ("mean", "expected", "The present estimate, made before its reading was seen."),
    "band_low": ("low", "low", "The lower end of the estimate's 95% band."),
    "band_high": ("high", "high", "The upper end of the estimate's 95% band."),
    "reading": ("y", None, "The latest row's reading."),
    "validated": (None, "validated", "The reading, or its estimate while the sensor is suspect."),
    "contribution": (None, "contribution", "The sensor's part in its machine's score."),
}
_KEY_GAUGES = {"alarm": "1 while the latest row is in alarm.", "score": "A machine's score, which alarms above 1."}
_KEY_COUNTERS = {"rows": "Rows answered.", "alarms": "Rows in alarm.", "events": "Events announced."}


class Metrics(Collector):
    """Every series has the label ``key``, which is empty without ``--key``. Those of a sensor have ``sensor`` too."""

    def __init__(self, runner: Runner, board: Board) -> None:
        self._runner, self._board, self._registry = runner, board, CollectorRegistry(auto_describe=False)
        self._registry.register(self)

    def text(self) -> bytes:
        """The present values."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield each metric. A value that is not known is left out."""
        entries, columns, now = list(self._board.entries.copy().values()), self._runner.state.columns, time.time()
        for name, (column, suffix, meaning) in _SENSOR_GAUGES.items() if columns else ():
            assert columns
            sensors = {columns.target: column} if columns.target else {n: f"{n}_{suffix}" for n in columns.inputs}
            values = {(e.key, n): e.result.get(str(field)) for e in entries for n, field in sensors.items()}
            yield _family(GaugeMetricFamily, name, meaning, values, ["key", "sensor"])
        for name, meaning in _KEY_GAUGES.items():
            yield _family(GaugeMetricFamily, name, meaning, {(e.key,): e.result.get(name) for e in entries})
        for name, meaning in _KEY_COUNTERS.items():
            yield _family(CounterMetricFamily, name, meaning, {(e.key,): getattr(e, name) for e in entries})
        coverage = {(e.key,): e.covered / e.readings for e in entries if e.readings}
        yield _family(GaugeMetricFamily, "coverage_ratio", "The share of recent readings inside the band.", coverage)
        ages = {(e.key,): now - e.received for e in entries}
        yield _family(GaugeMetricFamily, "last_row_age_seconds", "Time since the latest row arrived.", ages)
        yield CounterMetricFamily("livegp_bad_rows", "Rows that could not be read.", self._runner.tally.bad)
        is_silent = now - self._board.heard > self._board.patience()
        yield GaugeMetricFamily("livegp_feed_silent", "1 while /health fails for want of rows.", is_silent)


def _family(kind: type, name: str, meaning: str, values: dict, labels: list[str] | None = None) -> Metric:
    family = kind(f"livegp_{name}", meaning, labels=labels or ["key"])
    for names, value in values.items():
        if value is not None and value == value:
            family.add_metric([text or "" for text in names], value)
    return family
