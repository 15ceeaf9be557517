"""What a report is drawn from."""

from typing import Any, NamedTuple

import numpy as np

ALARM, SHIFT, EVENT = 1, 2, 4
ROW = np.dtype(
    [(name, "<f8") for name in ("time", "y", "mean", "std")]
    + [("reach", "<f4"), ("dof", "<f4"), ("sensor", "<u2"), ("flags", "u1")]  # reach: the band's half-width over std
)
MACHINE_ROW = np.dtype(
    [
        ("time", "<f8"),
        ("score", "<f4"),  # NaN for a row that was not judged
        ("ranked", "<i2", 3),  # the positions among the inputs of the leading sensors, or -1
        ("contribution", "<f4", 3),  # theirs
        ("sensor", "<u2"),  # the machine
        ("flags", "u1"),
    ]
)


class Subject(NamedTuple):
    """The names that a report shows. With `is_dated`, times are microseconds since 1970."""

    source: str
    target: str
    inputs: list[str]
    time: list[str]
    key: str | None
    is_dated: bool


class Track(NamedTuple):
    """One sensor's model, with its hyperparameters now and at earlier times. A row's ``sensor`` is its position."""

    key: str | None
    model: Any
    hyperparameters: dict[str, Any]
    snapshots: list[tuple[float, dict[str, Any]]]
