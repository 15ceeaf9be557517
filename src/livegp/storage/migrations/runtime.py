"""Steps for the state of a run."""

from math import inf
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.runtime import ledger as limits
from livegp.runtime import spans


def ledger(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 both call their ledger version 1."""
    return _from_periods(**state) if "periods" in state else state


def _from_periods(periods: Any, earlier_periods: Any, recent_times: Array, **kept: Any) -> dict[str, Any]:
    """Convert the ledger of version 0.1.0, which had one period for each key and the times of its recent rows."""
    # A median, so that one wild timestamp cannot declare the future known.
    horizon = np.median(recent_times[:101]) if len(recent_times) == limits.RECENT_ROWS else -inf
    forgotten = {key: np.array([[a, min(b, horizon)]]) for key, (a, b) in periods.items() if a <= horizon}
    recent = spans.united(spans.points(recent_times)) if len(recent_times) else spans.NONE
    covered = {
        key: spans.united(forgotten.get(key, spans.NONE), recent.clip(*ends), spans.points(np.array(ends)))
        for key, ends in periods.items()
    }
    earlier = {key: np.array([[a, b]]) for key, (a, b) in earlier_periods.items() if a <= b}
    return kept | {
        "round_rows": 0,
        "covered": covered,
        "covered_before": dict(covered),
        "forgotten": forgotten,
        "earlier_forgotten": earlier,
    }
