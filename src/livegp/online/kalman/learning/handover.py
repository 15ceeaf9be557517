"""Assemble the compiled loop's state, and hand it a renewed filter."""

import numpy as np

from livegp.core.arrays import LARGEST, Array, Record
from livegp.core.dates import DAY
from livegp.online.buffer import Y, learned
from livegp.online.faults.inputs import new_ranges
from livegp.online.features.history import new_history
from livegp.online.kalman import constants as tuned
from livegp.online.kalman.calibration.corrector import new_corrector
from livegp.online.kalman.engine import STATUS, Engine, new_draft, with_filter
from livegp.online.kalman.filter.state import Filter
from livegp.online.kalman.learning.refit import Refit
from livegp.online.kalman.learning.successor import Successor
from livegp.online.kalman.learning.terms import Recipe
from livegp.online.kalman.seasons.search import Season


def new_engine(recipe: Recipe, fixed: bool, detector: Record, scorecard: Record, ring: Array, filter: Filter) -> Engine:
    """Return the state before the first row. `fixed` says that no hyperparameter is learned."""
    inputs = len(filter.center)
    status, ranges = np.zeros(1, STATUS), new_ranges(inputs)
    status["adaptive"], status["known_prior"] = recipe.adaptive, fixed and not recipe.periods
    status["movable"] = inputs > 0 and not isinstance(recipe.inducing, np.ndarray)
    status["step"], status["due"], status["change_point"], status["settled_size"] = 1.0, 1, -1, 1.0
    if not recipe.adaptive:  # no input is wild
        ranges["seen"], ranges["low"], ranges["high"] = 1e-9, -LARGEST, LARGEST
    return Engine(
        status,
        detector,
        ranges,
        scorecard,
        ring,
        new_history(inputs),
        filter,
        new_corrector(recipe.copies),
        new_draft(filter),
        new_draft(filter),
    )


def strongest_first(seasons: list[Season]) -> list[float]:
    """Return the periods of `seasons`."""
    return [float(season.period) for season in sorted(seasons, key=lambda season: -season.variances.sum())]


def install(engine: Engine, successor: Successor, refit: Refit) -> Engine:
    """Return the engine with a new filter, and with what was measured against the old one restated."""
    arrays = engine.corrector.mean_beliefs, engine.corrector.size_beliefs, engine.corrector.horizons["scale"]
    if refit.struck or not all(np.isfinite(array).all() for array in arrays):
        engine, refit.struck = _recalibrated(engine, refit), False
    filter, status = successor.filter, engine.status[0]
    past, horizons = engine.corrector.past, engine.corrector.horizons
    for stack in (filter.beliefs, filter.slot_inputs, filter.slot_rows, filter.clocks):
        stack[1:] = stack[0]
    latest = successor.latest
    past["sizes"], log_variance = (
        successor.past["sizes"],
        np.log(latest["variance"][-int(tuned.VARIANCE_ROWS) :]).mean(),
    )
    horizons["log_variance"][0] = log_variance
    past["inputs_parts"][0] = np.resize(latest["inputs_part"][::-1], 4)
    past[1:] = past[0]
    periods = sorted(strongest_first(refit.seasons)[:2])
    if refit.dated and periods == [DAY] and refit.recipe.periods is None:  # the week shows in lags before the spectrum
        periods.append(7 * DAY)
    engine.corrector.periods[:] = [*periods, 0.0, 0.0][:2]
    status["held"], status["step"] = 0.0, refit.step
    status["residual"], status["settled_variance"] = latest["residual"].mean(), np.exp(log_variance)
    settle(engine)
    return with_filter(engine, filter)


def _recalibrated(engine: Engine, refit: Refit) -> Engine:
    """Return the engine without what faulty readings, or a broken filter, taught the corrector and the detector."""
    rows, corrector = int(engine.status["rows"][0]), new_corrector(refit.recipe.copies)
    latest = learned(refit.memory.rows(rows, rows - tuned.LEVEL_ROWS[1]))[:, Y]
    level = latest.mean() if len(latest) else refit.mean
    corrector.past["row"], corrector.past["time"] = engine.corrector.past["row"][0], engine.corrector.past["time"][0]
    corrector.past["levels"], corrector.past["readings"] = level, latest[-1] if len(latest) else level
    engine.detector["center"], engine.detector["variance"] = level, refit.variance
    engine.detector["repeats"] = engine.detector["square"] = 0.0
    return engine._replace(corrector=corrector)


def settle(engine: Engine) -> None:
    """Take the present size of errors and the residual as normal."""
    status = engine.status[0]
    status["change_point"], status["urgent"] = -1, False
    status["settled_size"], status["settled_residual"] = engine.corrector.past["sizes"][0, 2], status["residual"]
