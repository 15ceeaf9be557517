"""The Kalman filter's prediction and update steps, for one row."""

from typing import NamedTuple

from livegp.core.arrays import LARGEST, Array
from livegp.kernels.profiles import decay
from livegp.numerics.jit import inner
from livegp.numerics.simd import dot
from livegp.online.kalman.constants import LARGEST_JUMP, LEAP, WINDOW
from livegp.online.kalman.filter.belief import add_state, assimilate, spread_of
from livegp.online.kalman.filter.dynamics import shear, turn_waves
from livegp.online.kalman.filter.inducing import enter_window, load_inputs
from livegp.online.kalman.filter.state import ENTERED, NOW_TIME, Filter, Projection

_OVERFLOW = 1e10 * LARGEST  # no sound prediction is this far beyond the largest reading


class Moments(NamedTuple):
    """The function's mean and variance at a row, the inputs' part of the mean, and the inducing points' residual."""

    mean: float
    variance: float
    inputs_part: float
    residual: float


@inner(borrowing=True)
def predict_step(filter: Filter, copy: int, x: Array, t: float, projection: Projection) -> Moments:
    """Predict the function at `x` and `t`, and fill in the row's `projection`. The filter does not change."""
    n, M, belief = len(filter.rates), filter.basis.shape[2], filter.beliefs[copy]
    loading, carried, fade = projection.loading, projection.carried, projection.fade
    lag = t - filter.clocks[copy, NOW_TIME]
    shared, rates, others = decay(filter.rates[0] * abs(lag)), filter.rates[M:], fade[M:]
    for i in range(n):
        loading[i], fade[i] = filter.loading[i], shared
    for i in range(len(rates)):
        others[i] = decay(rates[i] * abs(lag))
    turn_waves(filter.waves, t, loading)
    residual = load_inputs(filter, copy, x, t, projection) if len(x) else 0.0
    for i in range(n):
        carried[i] = fade[i] * loading[i]
    for index in range(len(filter.shears)):
        target, source, amount = shear(filter.shears, filter.rates, index, lag, True)
        carried[target] += amount * carried[source]
    spread_of(belief, carried, projection.cross)
    variance = residual + dot(loading[: n - WINDOW if len(x) else n], loading) + dot(carried, projection.cross)
    return Moments(filter.mean + dot(carried, belief[n]), variance, dot(carried[: M + len(x)], belief[n]), residual)


@inner(borrowing=True)
def update_step(
    filter: Filter, projection: Projection, t: float, innovation: float, variance: float, move: bool
) -> None:
    """Condition the live copy on a row, and use up its `projection`. `variance` includes the noise.

    With `move`, the states go to time `t`. Otherwise they stay, and a late row informs them by its prior covariance.
    """
    n, belief, has_window = len(filter.rates), filter.beliefs[0], len(filter.center) > 0
    fade, cross, own = projection.fade, projection.cross, projection.loading if move else projection.carried
    if move:
        for index in range(len(filter.shears)):
            target, source, amount = shear(filter.shears, filter.rates, index, t - filter.clocks[0, NOW_TIME], False)
            cross[target] += amount * cross[source]
            add_state(belief, target, source, amount)
        filter.clocks[0, NOW_TIME] = t
    else:
        for i in range(n):
            fade[i] = 1.0
    for i in range(n - WINDOW * has_window):
        cross[i] = own[i] + fade[i] * cross[i]
    if has_window:
        enter_window(filter, t, projection)
    assimilate(belief, fade, cross, innovation, max(variance, filter.nugget))
    filter.clocks[0, ENTERED] += 1


@inner(borrowing=True)
def shift_level(filter: Filter, projection: Projection, jump: float, innovation: float, variance: float) -> tuple:
    """Let the constant offset jump, with variance `jump`, just before a row.

    Returns that row's new innovation and variance. What would cost the states their digits is taken as known.
    """
    state, unknown = filter.basis.shape[2] + len(filter.center), min(jump, LARGEST_JUMP * variance)
    loading, known = filter.loading[state], innovation * (1 - unknown / jump)
    filter.beliefs[0, -1, state] += known / loading
    filter.beliefs[0, state, state] += unknown / loading**2
    projection.cross[state] += unknown / loading
    return innovation - known, variance + unknown


@inner(borrowing=True)
def allow_leap(filter: Filter, projection: Projection, innovation: float, variance: float, has_offset: bool) -> tuple:
    """Let the offset take an innovation that a kernel over time alone cannot explain. Return as `shift_level` does.

    The smooth states would read a leap between two close rows as a slope, and carry it on across the next gap.
    """
    if len(filter.center) or not has_offset or innovation * innovation <= LEAP * LEAP * variance:
        return innovation, variance
    return shift_level(filter, projection, innovation * innovation, innovation, variance)


@inner(borrowing=True)
def has_diverged(filter: Filter, moments: Moments) -> bool:
    """Whether a prediction shows that rounding has ruined the state, as a vast change of scale can."""
    return not (abs(moments.mean) < _OVERFLOW and -filter.noise / 2 - filter.nugget < moments.variance < _OVERFLOW**2)


@inner(borrowing=True)
def restart(filter: Filter) -> None:
    """Return the live state to its prior."""
    for row in filter.beliefs[0]:
        for j in range(len(row)):
            row[j] = 0.0
    filter.clocks[0, ENTERED] = 0
