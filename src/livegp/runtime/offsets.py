"""How far the clock of each row's source was ahead of UTC, so that a report can show times as they were given."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?$")
_LONGEST = len("+01:00")


def utc_offsets(batch: Batch, columns: Columns) -> np.ndarray:
    """In minutes: those of ``--time-zone``, or else those that the rows' times end with."""
    if not (columns.is_zoned and batch.stamps) or batch.t is None:
        return np.zeros(len(batch), int)
    if columns.time_zone:
        quarters, which = np.unique(batch.t.astype("datetime64[15m]"), return_inverse=True)  # clocks change on these
        zone = ZoneInfo(columns.time_zone)
        return np.array([_minutes(q.replace(tzinfo=UTC).astimezone(zone)) for q in quarters.tolist()])[which]
    ends = [stamp[-_LONGEST:] if "T" in stamp else "" for stamp in batch.stamps]
    known = {end: _written(end) for end in set(ends)}
    return np.array([known[end] for end in ends])


def _minutes(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // timedelta(minutes=1)


def _written(end: str) -> int:
    found = _OFFSET.search(end)
    return int(f"{found[1]}1") * (60 * int(found[2]) + int(found[3] or 0)) if found else 0
