"""What values a target can take, as its remembered readings show: bounds, whole numbers, or a meter's total."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.likelihoods.inferred import CEILINGS, EVIDENCE, TOUCHES
from livegp.online.forecasting import constants as tuned


class Support(NamedTuple):
    """A target's lowest and highest value, whether it is whole, and the empty `gap` above a mass at zero."""

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False
    gap: float = 0.0


def _is_limit(y: Array, value: float, count: int, next_count: int) -> bool:
    """Whether readings pile up on their extreme `value` time and again, as those of a saturated sensor do."""
    if count < max(tuned.PILE_SHARE * len(y), 2 * next_count):
        return False
    return bool(np.count_nonzero((y[1:] == value) & (y[:-1] != value)) >= tuned.PILE)


def infer_support(y: Array, held: Array, has_inputs: bool) -> Support:
    """Return the support that readings suggest. A lone spike, which is `held`, does not undo a bound at zero.

    Inputs may lead anywhere, so beside them zero is a bound only once it has been read.
    """
    if len(y) < EVIDENCE:
        return Support()
    negative = y < 0
    if np.count_nonzero(negative) < TOUCHES and held[negative].all():
        y = y[~negative]
    values, counts = np.unique(y, return_counts=True)
    low = 0.0 if values[0] == 0 or (values[0] > 0 and not has_inputs) else -np.inf
    high = values[-1] if values[0] >= 0 and values[-1] in CEILINGS and counts[-1] >= TOUCHES else np.inf
    if len(values) >= tuned.PILE_VALUES:
        low = values[0] if _is_limit(y, values[0], counts[0], counts[1]) else low
        high = values[-1] if _is_limit(y, values[-1], counts[-1], counts[-2]) else high
    if len(values) == 1:
        return Support(low)
    gap = values[1] if values[0] == 0 and counts[0] > tuned.ZERO_SHARE * len(y) else 0.0
    return Support(low, high, bool((values == np.rint(values)).all()), gap)


def meter_resets(y: Array) -> Array | None:
    """Return the rows at which a meter began again from nothing, or None if these are not a meter's readings."""
    changes = np.diff(y)
    resets = np.flatnonzero(changes < 0) + 1
    if np.count_nonzero(changes > 0) < tuned.METER_RISES * (1 + len(resets) / 2) or y.min() < 0:
        return None
    return resets if (y[resets] <= tuned.RESET_SHARE * y[resets - 1]).all() else None
