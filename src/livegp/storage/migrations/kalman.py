"""Steps for `StreamGP`."""

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from livegp.kernels.lowering import Program, embedded, lower
from livegp.online.buffer import INPUT_VARIANCE
from livegp.online.features.history import new_history
from livegp.online.features.waiting import Waiting
from livegp.online.forecasting.outlook import ForecastOptions
from livegp.online.kalman.engine import STATUS
from livegp.online.kalman.filter.build import pair
from livegp.online.kalman.filter.noise import PROFILE
from livegp.online.kalman.filter.state import Filter
from livegp.online.kalman.learning.terms import Terms
from livegp.online.kalman.loop import REPLAYED
from livegp.storage.migrations.online import State, detector, renamed, streaming_model


def stream_gp(state: State) -> State:
    """Bring the live filter and its successor up to date."""
    state = streaming_model(state)
    if state["_inputs"] is not None:
        state["_engine"] = renamed(state["_engine"], guard="ranges")
        state["_engine"]["status"] = state["_engine"]["status"].view(STATUS)
        state["_engine"]["filter"] = _on_axes(state["_engine"]["filter"], state["_terms"])
        state["_engine"]["history"], state["_waiting"] = new_history(state["_inputs"].count), Waiting()
        if successor := state["_refit"].successor:
            successor.filter = _on_axes(successor.filter, state["_refit"].learner.terms)
    recipe = state["_recipe"]
    state["_dynamics"] = recipe.adaptive and recipe.kernel is None and not np.ndim(recipe.inducing)
    state["_forecast_options"] = ForecastOptions(infers_shape=recipe.adaptive)
    state["_detector"] = detector(state.pop("_gate"))
    return state


def memory(state: State) -> State:
    """Add the column that the layout shared with the ensemble filter has."""
    return state | {name: np.insert(state[name], INPUT_VARIANCE, 0.0, axis=1) for name in ("ring", "archive")}


def refit(state: State) -> State:
    """Take the textbook's names."""
    state = renamed(state, challenger="successor", upset="change_point", calm="earlier_terms", history="blocks")
    return state | {"points": 0}


def schedule(state: State) -> State:
    """Take the textbook's names."""
    return renamed(state, upset="change_point")


def filter_fields(state: State) -> State:
    """Take the textbook's names."""
    return renamed(state, doubt_cost="input_variances") | {"noise_profiles": np.zeros(0, PROFILE)}


def filter_triangle(state: State) -> State:
    """Nothing is known of the whitener's shape."""
    return state | {"triangular": 0}


def successor(state: State) -> State:
    """Name the columns of its latest rows."""
    latest = unstructured_to_structured(np.pad(state.pop("findings"), ((0, 0), (1, 0))), REPLAYED)
    return state | {"latest": latest, "status": state["status"].view(STATUS)}


def _on_axes(filter: Filter, terms: Terms) -> Filter:
    """Return the filter of these `terms` as it is held now. Release 0.1.0 kept its points in the inputs' units."""
    if isinstance(filter.program, Program):
        return filter
    program = lower(pair(terms, "function")[0], filter.center)
    basis, slot_inputs = (
        np.array([embedded(program.axes, points) for points in copies]) for copies in (filter.basis, filter.slot_inputs)
    )
    return filter._replace(program=program, basis=basis, slot_inputs=slot_inputs)
