"""How much of its usual season a stream shows now: the local regression of its readings on their mean by phase.

The filter's own season will not do as the reference, because the filter follows a change within a few rows.
"""

import math

from livegp.core.arrays import Record
from livegp.numerics.jit import inner
from livegp.online.events import constants as tuned


def set_period(watch: Record, period: float) -> None:
    """Go on with this period, and forget the profile unless it is nearly that of the last."""
    if abs(period - watch["period"]) > tuned.SAME_PERIOD * period:
        for name in "phase", "bin_sum", "bin_rows", "cycles", "covariance", "variance", "visits":
            watch[name] = 0.0
        watch["age"][tuned.SEASON], watch["peak"][tuned.SEASON] = 0.0, -math.inf
    watch["period"] = period


@inner(borrowing=True)
def season_rows(watch: Record) -> float:
    """Return the rows over which the season is compared."""
    return max(tuned.SEASON_SHARE * watch.period / watch.step, tuned.SEASON_ROWS)


@inner(borrowing=True)
def season_shown(watch: Record, y: float) -> float:
    """Learn a reading, and return the share of the usual swing that the latest ones show; NaN until that is known."""
    cycles = math.floor(watch.phase)
    watch.phase, watch.cycles = watch.phase - cycles, watch.cycles + min(cycles, 1)
    now, last = int(watch.phase * tuned.PHASES + 0.499) % tuned.PHASES, int(watch.bin)
    if now != last and watch.bin_rows:
        watch.visits[last] = min(watch.visits[last] + 1, tuned.PROFILE_CYCLES)
        watch.profile[last] += (watch.bin_sum / watch.bin_rows - watch.profile[last]) / watch.visits[last]
        watch.bin_sum = watch.bin_rows = 0.0
    watch.bin, watch.bin_sum, watch.bin_rows = now, watch.bin_sum + y, watch.bin_rows + 1
    if not watch.visits[now]:
        watch.season_level = watch.reading_level = y
        return math.nan
    rate, expected, seen = 1 / season_rows(watch), watch.profile[now] - watch.season_level, y - watch.reading_level
    watch.season_level += rate * expected
    watch.reading_level += rate * seen
    watch.covariance += rate * (expected * seen - watch.covariance)
    watch.variance += rate * (expected * expected - watch.variance)
    return watch.covariance / watch.variance if watch.cycles >= 2 and watch.variance > 0 else math.nan
