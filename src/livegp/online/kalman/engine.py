"""Assemble the compiled loop's state, and hand it a renewed filter."""

import numpy as np

from livegp.core.arrays import LARGEST, Array, Record
from livegp.online.buffer import Y, learned
from livegp.online.faults.inputs import new_ranges
from livegp.online.kalman.calibration.corrector import new_corrector
from livegp.online.kalman.filter.state import Filter, new_scratch
from livegp.online.kalman.learning.refit import Refit
from livegp.online.kalman.learning.successor import Successor
from livegp.online.kalman.learning.terms import Recipe
from livegp.online.kalman.predict import STATUS, Engine
from livegp.online.kalman.seasons.search import DAY


def new_engine(recipe: Recipe, fixed: bool, gate: Record, scorecard: Record, ring: Array, filter: Filter) -> Engine:
    """Return the state before the first row. `fixed` says that no hyperparameter is learned."""
    inputs = len(filter.center)
    status, guard = np.zeros(1, STATUS), new_ranges(inputs)
    status["adaptive"], status["known_prior"] = recipe.adaptive, fixed and not recipe.periods
    status["roving"] = inputs > 0 and not isinstance(recipe.inducing, np.ndarray)
    status["step"], status["due"], status["upset"], status["settled_size"] = 1.0, 1, -1, 1.0
    if not recipe.adaptive:  # no input is wild
        guard["seen"], guard["low"], guard["high"] = 1e-9, -LARGEST, LARGEST
    return Engine(status, gate, guard, scorecard, ring, filter, new_corrector(recipe.copies), new_scratch(filter))


def install(engine: Engine, successor: Successor, refit: Refit) -> Engine:
    """Return the engine with a new filter, and with what was measured against the old one restated."""
    arrays = engine.corrector.mean_beliefs, engine.corrector.size_beliefs, engine.corrector.horizons["scale"]
    if refit.struck or not all(np.isfinite(array).all() for array in arrays):
        engine, refit.struck = _untaught(engine, refit), False
    filter, status, past, horizons = (
        successor.filter,
        engine.status[0],
        engine.corrector.past,
        engine.corrector.horizons,
    )
    for stack in (filter.beliefs, filter.slot_inputs, filter.slot_rows, filter.clocks):
        stack[1:] = stack[0]
    variances, missed, inputs_parts = successor.findings.T
    past["sizes"], log_variance = successor.past["sizes"], np.log(variances[-32:]).mean()
    horizons["log_variance"][0] = log_variance
    past["inputs_parts"][0] = np.resize(inputs_parts[::-1], 4)
    past[1:] = past[0]
    strongest = sorted(refit.seasons, key=lambda season: -season.variances.sum())[:2]
    periods = sorted(season.period for season in strongest)
    if refit.dated and periods == [DAY] and refit.recipe.periods is None:  # the week shows in lags before the spectrum
        periods.append(7 * DAY)
    engine.corrector.periods[:] = [*periods, 0.0, 0.0][:2]
    status["held"], status["step"] = 0.0, refit.step
    status["missed"], status["settled_variance"] = missed.mean(), np.exp(log_variance)
    settle(engine)
    return engine._replace(filter=filter, scratch=new_scratch(filter))


def _untaught(engine: Engine, refit: Refit) -> Engine:
    """Return the engine without what faulty readings, or a broken filter, taught the corrector and the gate."""
    rows, corrector = int(engine.status["rows"][0]), new_corrector(refit.recipe.copies)
    latest = learned(refit.memory.rows(rows, rows - 200))[:, Y]
    level = latest.mean() if len(latest) else refit.mean
    corrector.past["row"], corrector.past["time"] = engine.corrector.past["row"][0], engine.corrector.past["time"][0]
    corrector.past["levels"], corrector.past["readings"] = level, latest[-1] if len(latest) else level
    engine.gate["center"], engine.gate["variance"] = level, refit.variance
    engine.gate["repeats"] = engine.gate["square"] = 0.0
    return engine._replace(corrector=corrector)


def settle(engine: Engine) -> None:
    """Take the present size of errors and what is missed as normal."""
    status = engine.status[0]
    status["upset"], status["urgent"] = -1, False
    status["settled_size"], status["settled_missed"] = engine.corrector.past["sizes"][0, 2], status["missed"]
