"""Steps for `StreamGP`."""

import numpy as np

from livegp.kernels.lowering import Program, embedded, lower
from livegp.online.buffer import INPUT_VARIANCE
from livegp.online.kalman.filter.build import pair
from livegp.online.kalman.filter.state import Filter
from livegp.online.kalman.learning.terms import Terms
from livegp.storage.migrations.online import State, renamed, streaming_model


def stream_gp(state: State) -> State:
    """Bring the live filter and its successor up to date."""
    state = streaming_model(state)
    if state["_inputs"] is not None:
        state["_engine"]["filter"] = _on_axes(state["_engine"]["filter"], state["_terms"])
        if successor := state["_refit"].successor:
            successor.filter = _on_axes(successor.filter, state["_refit"].learner.terms)
    return state


def memory(state: State) -> State:
    """Add the column that the layout shared with the ensemble filter has."""
    return state | {name: np.insert(state[name], INPUT_VARIANCE, 0.0, axis=1) for name in ("ring", "archive")}


def refit(state: State) -> State:
    """Name the successor."""
    return renamed(state, challenger="successor")


def _on_axes(filter: Filter, terms: Terms) -> Filter:
    """Return the filter of these `terms` as it is held now. Release 0.1.0 kept its points in the inputs' units."""
    if isinstance(filter.program, Program):
        return filter
    program = lower(pair(terms, "function")[0], filter.center)
    basis, slot_inputs = (
        np.array([embedded(program.axes, points) for points in copies]) for copies in (filter.basis, filter.slot_inputs)
    )
    return filter._replace(program=program, basis=basis, slot_inputs=slot_inputs)
