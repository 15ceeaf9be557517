"""An episode in the user's units and in plain words."""

import math

import numpy as np

from livegp.core.arrays import Record
from livegp.core.dates import from_seconds
from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.transformed import Log
from livegp.likelihoods.unwrapped import Angle
from livegp.online.events import state
from livegp.online.events.record import Event, duration, silence

_MOST_DIGITS = 15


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
    # Bounds would hide how far a reading went, and a meter is watched by its total, which no reset changes.
    shown = likelihood.inverse(np.array([value, usual])) if isinstance(likelihood, Log | Angle) else (value, usual)
    size = float(shown[0] - shown[1] if isinstance(likelihood, Log) else value - usual)
    (found, expected), way = _apart(*shown), "up" if size > 0 else "down"
    lasted = "at least " * (end is None) + duration(length, dated)
    sentence = {
        state.SPIKE: f"A reading spiked {way} to {found}, where {expected} was expected.",
        state.SHIFT: f"The level shifted {way} from {expected} to {found}.",
        state.DRIFT: f"The level drifted {way} from {expected} to {found}.",
        state.STUCK: f"The reading stuck at {shown[0]:,.10g} for {lasted}.",
    }[kind]
    if kind == state.DRIFT and watch["has_inputs"]:
        sentence = f"The readings drifted {way} against their inputs. The model follows, {abs(size):.2g} behind."
    return Event(state.KINDS[kind], start, end, length if kind == state.STUCK else size, sentence)
