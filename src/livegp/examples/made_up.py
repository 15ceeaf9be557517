"""Made-up tables for the guides: a tank's level, a pump's sensors, and a reactor's trial runs."""

from collections.abc import Mapping

import numpy as np
from scipy.special import exprel

from livegp.core.arrays import Array

Columns = Mapping[str, Array]


def _times(rows: int, minutes: int) -> Array:
    return np.datetime64("2026-03-02T00:00") + minutes * np.arange(rows)


def tank() -> Columns:
    """Return four weeks of a daily cycle, with a spike on day 15, a frozen gauge on day 19 and a shift on day 24."""
    rng, day = np.random.default_rng(0), 144
    days = np.arange(28 * day) / day
    level = 60 + 8 * np.sin(2 * np.pi * days) + 3 * np.sin(4 * np.pi * days) + 0.4 * rng.normal(size=len(days))
    level[int(14.4 * day)] += 15
    level[18 * day : int(18.5 * day)] = level[18 * day]
    level[int(23.3 * day) :] -= 12
    return {"time": _times(len(days), 10), "level": level.round(2)}


def pump() -> Columns:
    """Return 1,500 minutes of five sensors. For the last 200, the flow meter reads high, within its usual range."""
    rng = np.random.default_rng(0)
    speed, valve = rng.uniform(0.6, 1, 1500), rng.uniform(0.5, 1, 1500)
    flow, head = speed * valve, speed**2 * (2 - valve**2)
    truth = {"speed": speed, "valve": valve, "flow": flow, "head": head, "power": flow * head}
    readings = {name: values + 0.003 * rng.normal(size=1500) for name, values in truth.items()}
    readings["flow"][1300:] += 0.04
    return {"time": _times(1500, 1), **{name: values.round(4) for name, values in readings.items()}}


def reactor_yield(temperature: Array, minutes: Array) -> Array:
    """Return the yield in percent of B, where A turns into B and B into waste, both faster when hot."""
    making, spoiling = 0.08 * np.exp((temperature - 60) / 25), 0.01 * np.exp((temperature - 60) / 9)
    return 100 * making * minutes * np.exp(-spoiling * minutes) * exprel((spoiling - making) * minutes)


def reactor() -> Columns:
    """Return 40 runs. The stirring does not matter."""
    rng = np.random.default_rng(0)
    runs = {"temperature": rng.uniform(30, 90, 40), "minutes": rng.uniform(5, 60, 40)}
    result = reactor_yield(runs["temperature"], runs["minutes"]) + 0.5 * rng.normal(size=40)
    columns = runs | {"stirring": rng.uniform(200, 800, 40), "yield": result}
    return {name: values.round(1) for name, values in columns.items()}


def write_csv(path: str, columns: Columns) -> None:
    """Write a table to a new file."""
    with open(path, "x", encoding="utf-8") as file:
        rows = np.column_stack([values.astype(str) for values in columns.values()])
        np.savetxt(file, rows, fmt="%s", delimiter=",", header=",".join(columns), comments="")
