"""A made-up plant, as its historian and its laboratory would export it."""

from pathlib import Path

import numpy as np

from livegp.core.arrays import Array

MINUTES = 14 * 24 * 60
LAB_MINUTES = 60
_START = np.datetime64("2026-03-02T00:00:00")
_BAD_SHARE = 0.002
# By tag: its level and swing, the seconds past each minute at which it is sampled, and its deadband in swings.
_TAGS = {
    "cooling_water": (18.0, 1.5, 41, 0.0),
    "drum_level": (55.0, 6.0, 23, 0.0),
    "feed_rate": (120.0, 8.0, 52, 0.0),
    "pressure": (4.2, 0.15, 9, 0.1),
    "reflux": (64.0, 4.0, 35, 0.05),
    "tray_temperature": (86.0, 2.0, 57, 0.0),
}


def _lagged(values: Array, minutes: float, dead_time: int = 0) -> Array:
    from scipy.signal import lfilter

    kept = np.exp(-1 / minutes)
    return lfilter([0] * dead_time + [1 - kept], [1, -kept], values)


def write_plant(folder: str | Path, minutes: int = MINUTES, seed: int = 0) -> Array:
    """Write ``export.csv`` and ``lab.csv`` into `folder`, and return the true purity at each minute.

    Purity follows the tray temperature after 8 minutes with a lag of 5, and the feed rate, nonlinearly, after 18 with
    a lag of 20. The other four tags have no effect.
    """
    rng = np.random.default_rng(seed)
    wander = {tag: _lagged(_lagged(rng.standard_normal(minutes), 40), 4) for tag in _TAGS}
    wander = {tag: path / path.std() for tag, path in wander.items()}
    purity = 96 + 0.6 * _lagged(wander["tray_temperature"], 5, 8) - np.tanh(_lagged(wander["feed_rate"], 20, 18))
    times, lines = _START + 60 * np.arange(minutes), ["time,tag,value,quality\n"]
    for tag, (level, swing, second, deadband) in _TAGS.items():
        last, is_bad = np.inf, rng.random(minutes) < _BAD_SHARE
        for time, value, bad in zip((times + second - 60).astype(str), wander[tag].tolist(), is_bad, strict=True):
            if bad or abs(value - last) > deadband:
                lines.append(f"{time},{tag},0,Bad\n" if bad else f"{time},{tag},{level + swing * value:.3f},Good\n")
                last = np.inf if bad else value
    sampled = np.arange(LAB_MINUTES, minutes - 10, LAB_MINUTES)
    sampled += rng.integers(0, 10, len(sampled))
    results = purity[sampled] + 0.05 * rng.standard_normal(len(sampled))
    lab = ["time,purity\n", *(f"{time},{value:.2f}\n" for time, value in zip(times[sampled], results, strict=True))]
    for name, text in ("export.csv", lines), ("lab.csv", lab):
        with open(Path(folder, name), "x", encoding="utf-8") as file:
            file.writelines(text)
    return purity
