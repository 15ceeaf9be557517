"""What a report is drawn from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from livegp.online.events.record import Event

ALARM, SHIFT, EVENT = 1, 2, 4
FAULT_CODE = 8  # a reading such as -999, which is no measurement

_COMMON = [
    *((name, "<f8") for name in ("time", "y", "mean")),
    ("offset", "<i2"),  # of the row's time from UTC, in minutes
    ("unit", "<u4"),  # the position of its key
    ("flags", "u1"),
]
# The 95% band reaches `below` and `above` the mean, in units of `std`. `bad_inputs` is a position among the subject's.
ROW = np.dtype([*_COMMON, ("std", "<f8"), ("below", "<f4"), ("above", "<f4"), ("dof", "<f4"), ("bad_inputs", "<i2")])
# A machine's `channel` is one of its sensors, by position, or else its score. `part` is a contribution to an alarm.
MACHINE_ROW = np.dtype([*_COMMON, ("std", "<f4"), ("part", "<f4"), ("channel", "<i2")])
SCORE = -1
NORMAL_REACH = 1.959964  # of a machine's 95% bands, in units of `std`
# Versions up to 0.2.0 recorded times in UTC, and a symmetric band.
FIRST_ROW = np.dtype(
    [
        *((n, "<f8") for n in ("time", "y", "mean", "std")),
        ("above", "<f4"),
        ("dof", "<f4"),
        ("unit", "<u2"),
        ("flags", "u1"),
    ]
)


def from_first(old: np.ndarray) -> np.ndarray:
    """Convert `FIRST_ROW` records to `ROW`."""
    rows, names = np.zeros(len(old), ROW), list(FIRST_ROW.names or ())
    rows[names], rows["below"] = old, old["above"]
    return rows


class Subject(NamedTuple):
    """What a run is about. A watch has no `target`, and its `inputs` are the sensors.

    With `is_dated`, times are microseconds since 1970. A reading is known `delay` after its time.
    """

    source: str
    target: str | None
    inputs: list[str]
    time: list[str]
    key: str | None
    is_dated: bool = False
    is_zoned: bool = False
    has_time: bool = True
    delay: float = 0.0
    bad_inputs: Sequence[str] = ("",)  # each text that has named some

    @property
    def tick(self) -> float:
        """One unit of the page's times, which for dates is a millisecond."""
        return 1000.0 if self.is_dated else 1.0


class Track(NamedTuple):
    """One key's model, with its hyperparameters at earlier times, and the events that only the run knows of."""

    model: Any
    inputs: Sequence[str] = ()
    snapshots: Sequence[tuple[float, dict[str, Any]]] = ()
    events: Sequence[Event] = ()


class Units(NamedTuple):
    """A run's sensors or machines. `lasting` has a sentence, by kind, for what is amiss with each now.

    `track` may have to load a model, so it is called only for those that are charted.
    """

    keys: Sequence[str | None]
    lasting: Sequence[dict[str, str]]
    track: Callable[[int], Track]
