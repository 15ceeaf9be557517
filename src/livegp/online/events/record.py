"""An episode that an operator should hear of, whichever detector found it."""

from dataclasses import dataclass
from typing import Any

RECENT_EVENTS = 100  # a model lists this many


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
