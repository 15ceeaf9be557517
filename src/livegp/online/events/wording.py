"""An episode in the user's units and in plain words."""

import math

import numpy as np

from livegp.core.arrays import Record
from livegp.core.dates import from_seconds
from livegp.likelihoods.base import Likelihood
from livegp.online.events import state
from livegp.online.events.record import Event

_UNITS = ("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)
_MOST_DIGITS = 15


def duration(length: float, dated: bool) -> str:
    """Return a length of time in words: of seconds if `dated`, and otherwise of the user's own units."""
    if not dated:
        return f"{length:,.6g} units of time"
    name, seconds = next((unit for unit in _UNITS if length >= 2 * unit[1]), ("seconds", 1.0))
    return f"{length / seconds:,.4g} {name}"


def silence(start: object, end: object, length: float, dated: bool) -> Event:
    """Return the event of a stream that has given no reading for a `length` of time."""
    tense = "has come for at least" if end is None else "came for"
    return Event(state.KINDS[state.SILENT], start, end, length, f"No reading {tense} {duration(length, dated)}.")


def _apart(value: float, usual: float) -> tuple[str, str]:
    """Return two numbers with enough digits to show two of their difference."""
    size, gap = max(abs(value), abs(usual)), abs(value - usual)
    digits = max(math.log10(size / gap) + 3, math.log10(size) + 1) if 0 < gap < math.inf else _MOST_DIGITS
    first, second = (f"{number:,.{min(max(int(digits), 3), _MOST_DIGITS)}g}" for number in (value, usual))
    return first, second


def described(watch: Record, family: int, dated: bool, likelihood: Likelihood | None) -> Event:
    """Return a family's latest episode."""
    kind, times = watch["kind"][family], np.array([watch["start"][family], watch["end"][family]])
    start, last = (from_seconds(times) if dated else times).tolist()
    end, value, usual = None if watch["is_open"][family] else last, watch["value"][family], watch["usual"][family]
    length = float(times[1] - times[0])
    if kind == state.SILENT:
        return silence(start, end, length, dated)
    if kind in (state.NOISIER, state.QUIETER, state.MISSED_SEASON):
        size = math.exp(value - usual)
        sentence = {
            state.NOISIER: f"The readings became noisier: they change {size:.2g} times as much from row to row.",
            state.QUIETER: f"The readings became quieter: they change {size:.0%} as much from row to row.",
            state.MISSED_SEASON: f"The usual cycle of {duration(watch['period'], dated)} was weak or missing.",
        }[kind]
        return Event(state.KINDS[kind], start, end, size, sentence)
    if likelihood is not None:
        value, usual = likelihood.inverse(np.array([value, usual]))
    (found, expected), way = _apart(value, usual), "up" if value > usual else "down"
    sentence = {
        state.SPIKE: f"A reading spiked {way} to {found}, where {expected} was expected.",
        state.SHIFT: f"The level shifted {way} from {expected} to {found}.",
        state.DRIFT: f"The level drifted {way} from {expected} to {found}.",
        state.STUCK: f"The reading stuck at {value:,.10g} for {'at least ' * (end is None)}{duration(length, dated)}.",
    }[kind]
    return Event(state.KINDS[kind], start, end, length if kind == state.STUCK else float(value - usual), sentence)
