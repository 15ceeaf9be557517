"""Steps for `EnKFGP`."""

from livegp.storage.migrations.online import State, writable


def enkf_gp(state: State) -> State:
    """Share the scores again, which not every pickler kept shared."""
    state = writable(state)
    if state["_inputs"] is not None:
        state["_filter"].monitor = state["_monitor"]
    return state
