"""The event detector's state: one record of fixed size."""

import numpy as np

from livegp.core.arrays import Record
from livegp.online.events import constants as tuned
from livegp.online.events.record import FAMILIES

# Within one episode a kind gives way only to a later one, as more rows show what it is.
KINDS = "spike", "shift", "noisier", "quieter", "missed season", "stuck", "drift", "silent"
SPIKE, SHIFT, NOISIER, QUIETER, MISSED_SEASON, STUCK, DRIFT, SILENT = range(len(KINDS))
REPEATS, PAUSES = range(2)
NEW_PERIOD = 1 << len(FAMILIES)

_STATISTICS = len(tuned.DELAYS)


def _floats(names: str, *shape: int) -> list[tuple]:
    return [(name, float, shape) for name in names.split()]


WATCH = np.dtype(
    [
        ("has_inputs", bool),
        *_floats(
            "rows last last_signal latest late noise resolution step fade"
        ),  # `noise` is the mean absolute error, `fade` per row
        *_floats("mean mean_error roughness slow_mean"),
        # By statistic. `left` is when it left its records, or NaN.
        *_floats("age due center left", _STATISTICS),
        # By statistic and side, the low side negated. The extremes of this block of rows and the last await their turn.
        # `ceiling` bounds the record during an episode, and `peak` is the farthest that any has gone.
        *_floats("record newer older ceiling peak", _STATISTICS, 2),
        *_floats("duration durations longest longest_once began", 2),  # of repeats and pauses
        *_floats("period next_period phase bin bin_sum bin_rows cycles season_level reading_level covariance variance"),
        *_floats("profile visits", tuned.PHASES),
        # The latest episode of each family. It took `value` where `usual` was expected.
        ("is_open", np.int64, (len(FAMILIES),)),
        ("kind", np.int64, (len(FAMILIES),)),
        *_floats("start end value usual quiet", len(FAMILIES)),
        *_floats("base first_offset offsets displaced"),  # of a sudden one's first rows, from what was expected
        (
            "changed",
            np.int64,
        ),  # a bit for each family whose episode opened, closed or changed its kind, and `NEW_PERIOD`
        ("announced", np.int64),  # a bit for each that opened
    ],
    align=True,
)


def new_watch(has_inputs: bool) -> Record:
    """Return a one-element array of `WATCH`."""
    watch = np.zeros(1, WATCH)
    watch["has_inputs"], watch["latest"], watch["last"], watch["left"] = has_inputs, np.nan, np.nan, np.nan
    watch["ceiling"], watch["peak"], watch["quiet"], watch["next_period"] = np.inf, -np.inf, np.inf, np.inf
    return watch
