"""How users name the likelihood of a streaming model."""

from math import inf, tau
from typing import Any

from livegp.likelihoods.base import Likelihood
from livegp.likelihoods.censored import Bounded, Counts
from livegp.likelihoods.transformed import Log
from livegp.likelihoods.unwrapped import Angle, Cumulative

_KINDS = {
    "real": None,
    "log": Log(),
    "count": Counts(0.0, inf),
    "meter": Cumulative(),
    "angle": Angle(360.0),
    "radians": Angle(tau),
}
TURNS = {name: kind.period for name, kind in _KINDS.items() if isinstance(kind, Angle)}


def read_likelihood(option: Any) -> Likelihood | None:
    """Return the likelihood that a model's `likelihood` argument names."""
    match option:
        case None:
            return None
        case str() if option in _KINDS:
            return _KINDS[option]
        case [low, high]:
            return Bounded.between(low, high)
    raise ValueError(f"likelihood must be None, bounds such as (0, None), or one of {list(_KINDS)}, got {option!r}.")
