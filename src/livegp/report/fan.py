"""The page of a forecast: each series' latest readings, and a fan of what may follow. It holds no script."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.storage import atomic_write

MOST_FANS = 50
_WIDTH, _HEIGHT, _TICKS = 1000, 300, 5  # a chart draws at most one step for each unit of width
_BANDS = {0.95: "#dcebfb", 0.8: "#b9d6f7", 0.5: "#8dbbf0"}
_PAST_HORIZONS, _FEWEST_PAST = 3, 60  # readings shown before the forecast

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · livegp forecast</title>
<style>
body {{ margin: 20px auto; padding: 0 16px; max-width: 1200px; color: #1d2733; font: 14px/1.45 system-ui, sans-serif; }}
svg {{ width: 100%; font-size: 11px; }}
</style>
<h1>{title}</h1>
<p>The latest readings, then the median forecast in its 50%, 80% and 95% bands.{more}</p>
{sections}
</html>
"""


class Fan(NamedTuple):
    """One series: the times and values of its readings, its forecast, and a sentence on each level that is watched."""

    key: str | None
    times: np.ndarray
    readings: Array
    forecast: Prediction
    levels: Mapping[float, str]


def _round_values(low: float, high: float) -> Array:
    """Return about `_TICKS` values between these, 1, 2 or 5 times a power of ten apart."""
    if not (rough := (high - low) / _TICKS):
        return np.array([low])
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[np.abs(np.log(steps / rough)).argmin()]
    return step * np.arange(int(np.ceil(low / step)), int(np.floor(high / step)) + 1)


def _time_labels(times: np.ndarray) -> dict[float, str]:
    """Return some of the rising `times`, evenly spread, with no more digits than they have."""
    numbers = times.astype(float)
    chosen = times[np.searchsorted(numbers, np.linspace(numbers[0], numbers[-1], _TICKS))]
    if times.dtype.kind != "M":
        return {time: f"{time:.10g}" for time in chosen}
    unit: Any = next((unit for unit in "Dm" if (chosen == chosen.astype(f"datetime64[{unit}]")).all()), "s")
    return {float(time.astype(float)): np.datetime_as_string(time, unit).replace("T", " ") for time in chosen}


def _chart(fan: Fan) -> str:
    steps = len(fan.forecast.time)
    forecast = fan.forecast[np.unique(np.linspace(0, steps - 1, _WIDTH // 2).astype(int))]
    past = slice(-max(_PAST_HORIZONS * steps, _FEWEST_PAST), None)
    times, readings = fan.times[past], fan.readings[past]
    bands = {colour: forecast.interval(level) for level, colour in _BANDS.items()}
    values = np.concatenate([readings, *bands[_BANDS[0.95]], list(fan.levels)])
    span, extent = np.append(times, forecast.time).astype(float)[[0, -1]], (values.min(), values.max())

    def down(y: Array | float) -> Any:
        return np.interp(y, extent, (_HEIGHT, 0))

    def points(t: np.ndarray, y: Array) -> str:
        across = np.interp(t.astype(float), span, (0, _WIDTH))
        return " ".join(map("{:.1f},{:.1f}".format, across, down(y)))

    marks = []
    for colour, (low, high) in bands.items():
        outline = points(np.append(forecast.time, forecast.time[::-1]), np.append(low, high[::-1]))
        marks.append(f'<polygon points="{outline}" fill="{colour}" stroke="{colour}"/>')
    for value in _round_values(*extent):
        marks.append(f'<path d="M0 {down(value):.0f}H{_WIDTH}" stroke="#1d2733" opacity="0.1"/>')
        marks.append(f'<text x="-8" y="{down(value) + 4:.0f}" text-anchor="end">{value:.9g}</text>')
    for time, label in _time_labels(np.append(times, forecast.time)).items():
        marks.append(
            f'<text x="{np.interp(time, span, (0, _WIDTH)):.0f}" y="{_HEIGHT + 18}" text-anchor="middle">{label}</text>'
        )
    marks += [
        f'<path d="M0 {down(level):.0f}H{_WIDTH}" stroke="#d62839" stroke-dasharray="5"/>' for level in fan.levels
    ]
    marks.append(f'<polyline points="{points(times, readings)}" fill="none" stroke="#26313d"/>')
    marks.append(
        f'<polyline points="{points(forecast.time, forecast.median)}" fill="none" stroke="#1668c7" stroke-width="2"/>'
    )
    box = f"-70 -10 {_WIDTH + 130} {_HEIGHT + 34}"
    return f'<svg viewBox="{box}" role="img" aria-label="The forecast">{"".join(marks)}</svg>'


def write_fans(path: str, target: str, fans: Sequence[Fan], count: int) -> None:
    """Write the page, atomically. The `fans` are the first of so many series."""
    sections = (
        f"<section><h2>{html.escape(fan.key or '')}</h2>{_chart(fan)}"
        + "".join(f"<p>{html.escape(sentence)}</p>" for sentence in fan.levels.values())
        + "</section>"
        for fan in fans
    )
    page = _PAGE.format(
        title=html.escape(target),
        more=f" These are the first {len(fans)} of {count:,} series." * (len(fans) < count),
        sections="\n".join(sections),
    )
    with atomic_write(path) as file:
        file.write(page.encode())
