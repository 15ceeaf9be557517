"""What a monitor learned of each sensor, and the signs of its health."""

from typing import Any, NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Sign
from livegp.online.monitor.charts import FORGOTTEN, JUMP
from livegp.online.monitor.state import State

_FEWEST_READINGS = 200  # for a verdict on the bands
_LEAST_COVERAGE = 0.85
_MOST_ALARMS = 0.2  # of the rows
_LOUD = "Alarms are common. If the machine was well, use a fuller reference, or accept its state during an alarm."
_LISTED = 5  # sensors named in a piece of advice


class SensorSummary(NamedTuple):
    """What the healthy rows taught of one sensor, in its own units.

    Attributes
    ----------
    model
        ``"curved"`` or ``"linear"`` in the other sensors; ``"alone"`` if they say nothing of it; ``"unwatched"`` if it
        had too few readings, or is a counter that only rose.
    reads
        The sensors from whose present or past it is estimated.
    low, high
        Its healthy range.
    std
        The usual deviation of a reading from its expected value.
    smallest_bias
        About the least lasting error that raises an alarm.
    """

    model: str
    reads: tuple[Any, ...]
    low: float
    high: float
    std: float
    smallest_bias: float


def summaries(state: State) -> dict[Any, SensorSummary]:
    """Return each sensor's summary by name, or nothing before the reference is complete."""
    if state.normal is None:
        return {}
    found, names = {}, state.names
    for name, relation, limits in zip(names, state.normal.relations, state.normal.limits, strict=True):
        reads = tuple(dict.fromkeys(names[source % len(names)] for source in relation["source"][: relation["inputs"]]))
        model = "curved" if relation["points"] else "linear" if reads else "alone" if limits["watched"] else "unwatched"
        unit = limits["spread"] if limits["watched"] else np.nan
        low, high = limits["center"] + unit * (limits["middle"] + np.array([-1, 1]) * limits["half_range"])
        std = unit * np.sqrt(limits["usual"])
        sizes = low, high, std * np.sqrt(limits["innovation"]), std * limits["limit"][:JUMP].min()
        found[name] = SensorSummary(model, reads, *map(float, sizes))
    return found


def signs(state: State | None) -> list[Sign]:
    """Return the signs of a monitor's health."""
    if state is None or state.normal is None:
        rows = state.reference.rows if state else 0
        return [Sign("reference_rows", rows, True, "Still gathering healthy rows; nothing is judged yet.")]
    watched = state.normal.limits["watched"]
    coverage = state.covered / state.readings if state.readings >= _FEWEST_READINGS else np.nan
    alarms, judged = state.alarms - state.alarms_before, state.judged - state.judged_before
    share = alarms / judged if judged >= _FEWEST_READINGS else np.nan
    narrow, loud = coverage < _LEAST_COVERAGE, share > _MOST_ALARMS
    silent = watched & (state.charts["absent"] >= FORGOTTEN)
    return [
        Sign("reference_rows", state.reference.rows, True),
        _counted(state, "unwatched_sensors", ~watched, "not watched, being counters or short of healthy readings"),
        _counted(state, "silent_sensors", silent, f"gave no reading for {FORGOTTEN} rows. Check the feed"),
        _counted(state, "suspect_sensors", state.charts["suspect"], "set aside as faulty. Check, or accept the state"),
        Sign("coverage", coverage, not narrow, "The 95% bands are too narrow. Use a longer reference." * bool(narrow)),
        Sign("alarm_share", share, not loud, _LOUD * bool(loud)),
    ]


def _counted(state: State, name: str, flags: Array, advice: str) -> Sign:
    names = [str(sensor) for sensor, flag in zip(state.names, flags, strict=True) if flag]
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return Sign(name, len(names), not names, f"{', '.join(names[:_LISTED])}{more}: {advice}." if names else "")
