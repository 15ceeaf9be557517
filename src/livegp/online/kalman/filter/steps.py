"""The Kalman filter's two steps: look at a row, and learn it."""

from livegp.core.arrays import Array
from livegp.kernels.profiles import decay
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot
from livegp.online.kalman.filter.belief import add_state, assimilate, spread_of
from livegp.online.kalman.filter.dynamics import shear, turn_waves
from livegp.online.kalman.filter.inducing import enter_window, load_inputs
from livegp.online.kalman.filter.state import (
    BACK,
    CROSS,
    ENTERED,
    FADE,
    NOW,
    NOW_TIME,
    WINDOW,
    Filter,
    Scratch,
)


@inner(borrowing=True)
def look(filter: Filter, copy: int, x: Array, t: float, scratch: Scratch) -> tuple[float, float, float, float]:
    """Return the function's mean and variance at `x` and `t`, the inputs' part of the mean, and the variance missed."""
    v, n, belief = scratch.vectors, len(filter.rates), filter.beliefs[copy]
    now, back, fade, cross = v[NOW], v[BACK], v[FADE], v[CROSS]
    lag = t - filter.clocks[copy, NOW_TIME]
    for i in range(n):
        now[i] = filter.loading[i]
        fade[i] = decay(filter.rates[i] * abs(lag))
    turn_waves(filter.waves, t, now)
    missed, first_slot = 0.0, n
    if len(x):
        missed = load_inputs(filter, copy, x, t, scratch)
        first_slot = n - WINDOW
    for i in range(n):
        back[i] = fade[i] * now[i]
    for index in range(len(filter.shears)):
        target, source, amount = shear(filter.shears, filter.rates, index, lag, True)
        back[target] += amount * back[source]
    spread_of(belief, back, cross)
    variance = missed + dot(now[:first_slot], now) + dot(back[:n], cross)
    inputs_part = dot(back[: filter.basis.shape[2] + len(x)], belief[n])
    return filter.mean + dot(back[:n], belief[n]), variance, inputs_part, missed


@inner(borrowing=True)
def update(filter: Filter, x: Array, t: float, error: float, variance: float, move: bool, scratch: Scratch) -> None:
    """Learn the row that the live copy just looked at. `variance` includes the noise.

    With `move`, the states go to time `t`. Otherwise they stay, and a late row informs them by its prior covariance.
    """
    v, n, belief = scratch.vectors, len(filter.rates), filter.beliefs[0]
    fade, cross, own = v[FADE], v[CROSS], v[NOW] if move else v[BACK]
    if move:
        for index in range(len(filter.shears)):
            target, source, amount = shear(filter.shears, filter.rates, index, t - filter.clocks[0, NOW_TIME], False)
            cross[target] += amount * cross[source]
            add_state(belief, target, source, amount)
        filter.clocks[0, NOW_TIME] = t
    else:
        for i in range(n):
            fade[i] = 1.0
    for i in range(n - WINDOW if len(x) else n):
        cross[i] = own[i] + fade[i] * cross[i]
    if len(x):
        enter_window(filter, t, scratch)
    assimilate(belief, fade, cross, error, max(variance, filter.nugget))
    filter.clocks[0, ENTERED] += 1


@inner(borrowing=True)
def shift_level(filter: Filter, jump: float, error: float, variance: float, scratch: Scratch) -> tuple[float, float]:
    """Let the constant offset jump, with variance `jump`, before the row just looked at.

    Returns that row's new error and variance. What would cost the states their digits is taken as known.
    """
    state, unknown = filter.basis.shape[2] + len(filter.center), min(jump, 1e6 * variance)
    loading, known = filter.loading[state], error * (1 - unknown / jump)
    filter.beliefs[0, -1, state] += known / loading
    filter.beliefs[0, state, state] += unknown / loading**2
    scratch.vectors[CROSS, state] += unknown / loading
    return error - known, variance + unknown


@inner(borrowing=True)
def is_broken(filter: Filter, mean: float, variance: float) -> bool:
    """Whether what `look` returned shows that rounding has ruined the state, as a vast change of scale can."""
    return not (abs(mean) < 1e110 and -0.5 * filter.noise - filter.nugget < variance < 1e220)


@inner(borrowing=True)
def restart(filter: Filter) -> None:
    """Return the live state to its prior."""
    for row in filter.beliefs[0]:
        for j in range(len(row)):
            row[j] = 0.0
    filter.clocks[0, ENTERED] = 0
