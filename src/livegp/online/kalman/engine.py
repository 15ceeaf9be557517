"""The state that the compiled loop reads and changes."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.numerics.pinned import pinnable
from livegp.online.features.history import History
from livegp.online.kalman.calibration.corrector import Corrector, Features, new_features
from livegp.online.kalman.filter.state import Filter, Projection, new_projection

STATUS = np.dtype(
    [
        ("adaptive", bool),
        ("movable", bool),  # whether rows may replace inducing points
        ("known_prior", bool),  # whether the user fixed every hyperparameter
        ("rows", np.int64),  # remembered so far
        ("due", np.int64),  # the row count at which the loop hands back to Python
        ("change_point", np.int64),  # the row at which the model stopped fitting the stream, or -1
        ("urgent", bool),  # whether it did so grossly
        ("late_run", np.int64),  # late rows in rising order
        ("last_time", float),
        ("step", float),  # the usual interval between labels
        ("jumps", float),  # the summed variance of the level's shifts
        ("residual", float),  # running mean of the variance that the inducing points leave unexplained
        ("settled_residual", float),  # that, the size of errors and the variance after the last refit
        ("settled_size", float),
        ("settled_variance", float),
        ("held", float),  # running share of rows held back
    ],
    align=True,
)
# A calibrated prediction, the filter's own, and the horizon that its error trains, or -1. A `planned` row
# knows the inputs on the way to it, though the corrector was trained without them.
FORECAST = np.dtype(
    [(name, float) for name in ("mean", "std", "latent_std", "dof")]
    + [(name, float) for name in ("filter_mean", "filter_variance", "gain", "inputs_part", "residual", "gap_variance")]
    + [("horizon", np.int64), ("diverged", bool), ("planned", bool)],
    align=True,
)


@pinnable
class Draft(NamedTuple):
    """One row's prediction, with all that learning the row needs of the way it was made. It is never saved."""

    row: Array  # the time and inputs that it is for; a NaN time once it is used up
    columns: Array  # the inputs, followed by the features made from their history
    spare: Array  # a temporary of the same size
    inputs: Array  # the columns, with stand-ins
    unknown: Array  # the share of each input's variance that its stand-in leaves unknown
    projection: Projection
    features: Features
    forecast: Record


@pinnable
class Engine(NamedTuple):
    """The loop's parts, with a draft for the live filter and another for its frozen copies."""

    status: Record
    detector: Record
    ranges: Record
    scorecard: Record
    ring: Array
    history: History
    filter: Filter
    corrector: Corrector
    live: Draft
    frozen: Draft


def new_draft(filter: Filter) -> Draft:
    """Return room for a row's prediction by `filter`."""
    d, projection = len(filter.center), new_projection(filter)
    (columns, spare, inputs, unknown), forecast = np.zeros((4, d)), np.zeros(1, FORECAST)
    return Draft(np.full(1 + d, np.nan), columns, spare, inputs, unknown, projection, new_features(), forecast)


def with_filter(engine: Engine, filter: Filter) -> Engine:
    """Return the engine on another `filter` of the same columns."""
    live, frozen = (draft._replace(projection=new_projection(filter)) for draft in (engine.live, engine.frozen))
    live.row[0] = np.nan
    return engine._replace(filter=filter, live=live, frozen=frozen)
