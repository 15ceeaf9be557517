"""Steps for `EnKFGP`."""

from livegp.storage.migrations.online import State, streaming_model


def enkf_gp(state: State) -> State:
    """Share the scores again, which not every pickler kept shared."""
    state = streaming_model(state)
    if state["_inputs"] is not None:
        del state["_filter"].monitor
        state["_filter"].scorecard = state["_scorecard"]
    return state
