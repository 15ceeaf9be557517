"""Local times to UTC, across the changes of the clock."""

from dataclasses import replace
from datetime import timedelta
from itertools import repeat
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from livegp.runtime.batch import Batch
from livegp.tables.options import quoted


class LocalClock:
    """Reads the times of consecutive batches as those of a zone such as ``Europe/Berlin``.

    In the hour that comes twice, a row takes the reading that best continues the last two rows of its key or tag.
    """

    def __init__(self, name: str) -> None:
        try:
            self.zone = ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"There is no time zone {quoted(name)}. Give one such as Europe/Berlin.") from None
        self._latest: dict[str | None, np.ndarray] = {}

    def in_utc(self, batch: Batch) -> Batch:
        """The same rows with times in UTC, and with each stamp's offset."""
        assert batch.t is not None and batch.stamps is not None
        quarters, which = np.unique(batch.t.astype("datetime64[15m]"), return_inverse=True)  # clocks change on these
        offsets = [[self.zone.utcoffset(q.replace(fold=fold)) for fold in (0, 1)] for q in quarters.tolist()]
        readings = batch.t[:, None] - np.array(offsets, "timedelta64[us]").reshape(-1, 2)[which]
        t = readings[:, 0].copy()
        series = batch.keys
        if batch.tags is not None:
            series = list(map("{} {}".format, batch.tags.tolist(), batch.keys or repeat("")))
        for key, rows in replace(batch, keys=series).groups().items():
            before = self._latest.get(key, t[rows[[0, 0]]])
            own = np.concatenate([before, t[rows]])
            for i in np.flatnonzero(readings[rows, 0] != readings[rows, 1]).tolist():
                expected = own[i + 1] + (own[i + 1] - own[i])
                own[i + 2] = readings[rows[i], abs(readings[rows[i]] - expected).argmin()]
            t[rows], self._latest[key] = own[2:], own[-2:].copy()
        used, which = np.unique(batch.t - t, return_inverse=True)
        texts = list(map(_offset_text, used.tolist()))
        stamps = [s + texts[i] if "T" in s else s for s, i in zip(batch.stamps, which.tolist(), strict=True)]
        return replace(batch, t=t, stamps=stamps)


def _offset_text(offset: timedelta) -> str:
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}"
