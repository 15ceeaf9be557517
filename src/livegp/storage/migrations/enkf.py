"""Steps for `EnKFGP`."""

import numpy as np

from livegp.online import buffer
from livegp.online.enkf.constants import HELD_ROWS
from livegp.online.enkf.state import CONTROL
from livegp.online.enkf.sums import new_sums
from livegp.storage.migrations.online import State, detector, renamed, streaming_model


def enkf_gp(state: State) -> State:
    """Share the scores again, which not every pickler kept shared, and lay the rows out as both engines do."""
    state = renamed(streaming_model(state), _upkeep="_cycler")
    # Without refits a model still remembered and replayed rows, which it now goes on doing with them.
    state["options"].evidence |= state["_inputs"] is not None or bool(state["options"].neighbors)
    if state["_inputs"] is not None:
        filter, cycler = state["_filter"], state["_cycler"]
        cycler.__dict__ = renamed(cycler.__dict__, inquiries="jump_tests")
        filter.__dict__ = renamed(filter.__dict__, gate="detector", guard="ranges", monitor="scorecard")
        filter.detector = detector(filter.detector)
        kept = [name for name in filter.controls.dtype.names if name != "timed"]
        filter.controls, filter.scorecard = filter.controls[kept].astype(CONTROL), state["_scorecard"]
        old = filter.memory[:, : filter.control["stored"]]
        filter.memory = np.full((len(old) + 2, filter.memory.shape[1] + HELD_ROWS), np.nan)
        fields = "Y", "TIME", "DECORRELATION", "JUMPS", "NOISE", "INPUT_VARIANCE", "NUMBER"
        places = [getattr(buffer, name) for name in fields] + list(range(buffer.INPUTS, len(old) + 2))
        filter.memory[places, : old.shape[1]], filter.memory[[buffer.HELD, buffer.ERROR], : old.shape[1]] = old, 0.0
        squares, weight = filter.member_errors, filter.control["scored"]
        logs = -0.5 * weight * (1 + np.log(2 * np.pi * squares / max(weight, 1.0) + 1e-300))  # of their own RMSE
        filter.sums, filter.member_scores = new_sums(), np.array([squares, logs])
        filter.ensemble = filter.ensemble._replace(scores=filter.member_scores)
        filter.ensemble.limits["start"] = 0.0
        del filter.suspects, filter.member_errors
    return state


def ensemble(state: State) -> State:
    """The model's step adds the log scores."""
    return renamed(state, squared_errors="scores")
