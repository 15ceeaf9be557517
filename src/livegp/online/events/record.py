"""An episode that an operator should hear of, whichever detector found it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

RECENT_EVENTS = 100  # a model lists this many
# Episodes of different families may overlap, so that a long drift hides no spike.
SUDDEN, GRADUAL, ABSENT = FAMILIES = range(3)
_UNITS = ("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)


@dataclass(frozen=True)
class Event:
    """One episode.

    Attributes
    ----------
    kind
        What happened, in a word or two.
    start, end
        The times of its first and last row: numbers, dates, or row counts from 0. `end` is None while it lasts.
    size
        How far from normal it went.
    sentence
        The same in plain words.
    sensors
        The sensors concerned, the main one first. Empty for a model of one sensor.
    """

    kind: str
    start: Any
    end: Any
    size: float
    sentence: str
    sensors: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return self.sentence


class Update(NamedTuple):
    """An episode that began, and so `is_new`, or that ended or changed its kind, at a `row` of some call."""

    row: int
    family: int
    event: Event
    is_new: bool


def duration(length: float, dated: bool) -> str:
    """Return a length of time in words: of seconds if `dated`, and otherwise of the user's own units."""
    if not dated:
        return f"{length:,.6g} units of time"
    name, seconds = next((unit for unit in _UNITS if length >= 2 * unit[1]), ("seconds", 1.0))
    return f"{length / seconds:,.4g} {name}"


def silence(start: Any, end: Any, length: float, dated: bool) -> Event:
    """Return the event of a stream that has given no reading for a `length` of time."""
    tense = "has come for at least" if end is None else "came for"
    return Event("silent", start, end, length, f"No reading {tense} {duration(length, dated)}.")
