"""Pair each row with the reading that was last known, which is the prediction to beat."""

from collections.abc import Iterable, Iterator

import numpy as np

from livegp.core.arrays import Array
from livegp.online.scores import UNSCORED
from livegp.report.records import FAULT_CODE


def is_reading(rows: np.ndarray) -> np.ndarray:
    """Which rows hold a measurement."""
    return ~np.isnan(rows["y"]) & (rows["flags"] & FAULT_CODE == 0)


def with_last_readings(history: Iterable[np.ndarray], units: int, delay: float) -> Iterator[tuple[np.ndarray, Array]]:
    """Yield rows by unit and then by time, each with the latest reading from at least `delay` before.

    A unit's first predictions are guesses at its scale, and become NaN.
    """
    kept, values, dropped = np.empty(0, complex), np.empty(0), np.zeros(units, int)
    for chunk in history:
        rows = chunk[np.lexsort([chunk["time"], chunk["unit"]])]
        unit, read = rows["unit"], is_reading(rows)
        places = unit + 1j * rows["time"]  # complex numbers sort by their real part first
        known = np.concatenate([kept, places[read]])
        order = known.argsort(kind="stable")
        known, values = known[order], np.concatenate([values, rows["y"][read]])[order]
        edges = known.real.searchsorted(np.arange(units + 1))
        before = known.searchsorted(places - 1j * delay, "right")
        before[read] = np.minimum(before[read], order.argsort()[len(kept) :])  # not itself, nor a later twin
        count = before - edges[unit]
        rows["mean"][count + dropped[unit] < UNSCORED] = np.nan
        yield rows, np.where(count > 0, np.append(values, np.nan)[before - 1], np.nan)
        # Later rows need the readings that are still on their way, and the one before those.
        owner = known.real.astype(int)
        needed = np.arange(len(known)) + 1 >= known.searchsorted(known[edges[owner + 1] - 1] - 1j * delay, "right")
        dropped += np.bincount(owner[~needed], minlength=units)
        kept, values = known[needed], values[needed]
