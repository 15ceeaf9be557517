"""Which result stands for the present, for outputs that show one value for each sensor."""

import numpy as np

from livegp.connectors.protocols import Results

_MOST_BEHIND = (
    20  # so many rows in a run before the newest one are no late labels: the clock was wrong, or was set back
)


class Newest:
    """Follows each key's time, so that the result of a late row never passes for the present estimate."""

    def __init__(self) -> None:
        self.times: dict[str | None, float] = {}
        self._behind: dict[str | None, int] = {}

    def row(self, results: Results, key: str | None, rows: np.ndarray) -> int | None:
        """The one of a key's `rows` that is now its newest, if any is."""
        batch = results.details["batch"]
        if batch.t is None:
            return int(rows[-1])
        times, found = batch.t[rows].astype(float), None
        newest, behind = self.times.get(key, -np.inf), self._behind.get(key, 0)
        is_lab = batch.numbers(rows).is_label()  # such a row says nothing of the clock
        for row, time, is_late in zip(rows.tolist(), times.tolist(), is_lab.tolist(), strict=True):
            behind += not is_late
            if time > newest or (time == newest and not is_late) or behind > _MOST_BEHIND:
                found, newest, behind = row, time, 0
        self.times[key], self._behind[key] = newest, behind
        return found
