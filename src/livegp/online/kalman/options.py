"""Check the options of `StreamGP`."""

import re
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from livegp.core.checks import numbers, one_number
from livegp.kernels import Kernel
from livegp.kernels.streamable import streamable
from livegp.online.kalman.learning.terms import Recipe

MOST_INDUCING, MOST_PERIODS = 2048, 8
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365.2425 * 86400}
_DURATION = re.compile(rf"\s*(\d+\.?\d*|\.\d+)\s*({'|'.join(_SECONDS)})?\s*", re.IGNORECASE)


def read_period(period: Any) -> tuple[float, bool]:
    """Return a period as a number, and whether it is a duration, which is then in seconds."""
    length: Any
    if isinstance(period, timedelta | np.timedelta64):
        length, dated = np.timedelta64(period) / np.timedelta64(1, "s"), True
    elif isinstance(period, str) and (match := _DURATION.fullmatch(period)):
        length, dated = float(match[1]) * _SECONDS[(match[2] or "s").lower()], bool(match[2])
    else:
        length, dated = period if isinstance(period, Real) else np.nan, False
    if not 0 < length < np.inf:
        raise ValueError(
            f"A period is a positive number in the units of t, or a duration such as '1d' or '15min' "
            f"(units: {', '.join(_SECONDS)}), got {period!r}."
        )
    return float(length), dated


def as_list(periods: Any) -> list[Any]:
    """Return one period, several or None as a list."""
    return [] if periods is None else list(periods) if np.ndim(periods) else [periods]


def read_recipe(kernel: Any, time_kernel: Any, noise_std: Any, inducing: Any, periods: Any, adaptive: Any) -> Recipe:
    """Return the checked options."""
    given = [k for k in (kernel, time_kernel) if k is not None]
    if not all(isinstance(k, Kernel) for k in given):
        raise ValueError(f"A kernel must come from livegp.kernels, such as kernels.Matern(), got {given!r}.")
    if noise_std is not None and not (noise_std := one_number(noise_std, "noise_std")) >= 0:
        raise ValueError(f"noise_std must not be negative, got {noise_std!r}. Leave it out to learn it.")
    if inducing is not None:
        count = inducing
        if not isinstance(inducing, Integral):
            inducing = numbers(inducing, "inducing").copy()
            count = len(inducing) if inducing.ndim in (1, 2) and not np.isnan(inducing).any() else 0
        if not 1 <= count <= MOST_INDUCING:
            raise ValueError(
                f"inducing must be a count from 1 to {MOST_INDUCING}, or so many rows of numbers without NaN."
            )
        inducing = int(count) if isinstance(inducing, Integral) else inducing.reshape(count, -1)
    lengths = sorted({read_period(period)[0] for period in as_list(periods)})
    if len(lengths) > MOST_PERIODS:
        raise ValueError(f"Name at most {MOST_PERIODS} periods, got {len(lengths)}. Each includes its harmonics.")
    if adaptive is None:
        adaptive = not given or noise_std is None or not all(p.fixed for k in given for p in k.parameters().values())
    elif not isinstance(adaptive, bool):
        raise ValueError(f"adaptive must be True, False or None, got {adaptive!r}.")
    kernel = kernel and streamable(kernel)
    return Recipe(kernel, time_kernel, noise_std, inducing, None if periods is None and adaptive else lengths, adaptive)
