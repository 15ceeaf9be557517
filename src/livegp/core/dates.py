"""Dates and durations as seconds, which is how models hold them. Dates count from 1970, and are UTC without a zone."""

from datetime import UTC, date, datetime, timedelta
from math import nan
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import is_missing

DAY = 86_400.0
YEAR = 365.2425 * DAY
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)


def as_times(values: Any) -> Array:
    """Return `values` as an array. pandas would hand out a column with a zone as one object a row."""
    zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    return np.asarray(values, "datetime64[us]" if zoned else None)


def seconds(values: Any) -> Array:
    """Return dates or durations as seconds, and missing ones as NaN."""
    values = as_times(values)
    if values.dtype == object:
        return np.array([nan if is_missing(value) else one_in_seconds(value) for value in values])
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return np.where(np.isnat(values), nan, values.astype("datetime64[us]").astype(np.int64) / 1e6)


def one_in_seconds(value: Any) -> float:
    """Return one date or duration as seconds."""
    if isinstance(value, datetime):
        return (value - (_EPOCH if value.tzinfo is None else _EPOCH_UTC)).total_seconds()
    if isinstance(value, date):
        return (value - _EPOCH.date()).total_seconds()
    return value.total_seconds() if isinstance(value, timedelta) else float(seconds(value))


def from_seconds(values: Array, dated: bool = True) -> Array:
    """Undo `seconds`, to dates or else to durations."""
    return np.rint(values * 1e6).astype(np.int64).astype("datetime64[us]" if dated else "timedelta64[us]")
