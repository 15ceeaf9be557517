"""Steps that both streaming models take, and that of their predictions."""

from copy import deepcopy
from typing import Any

import numpy as np

from livegp.core.distribution import StudentT
from livegp.likelihoods.transformed import Log, Transformed
from livegp.online.events.log import EventLog
from livegp.online.faults.readings import DETECTOR
from livegp.online.scores import new_scorecard
from livegp.online.trends import Paths

State = dict[str, Any]


def streaming_model(state: State) -> State:
    """Convert what the interface holds. Arrays are copied, as joblib may have mapped them read-only from a pickle."""
    state = renamed(deepcopy(state), _monitor="_scorecard")
    scorecard = new_scorecard()
    for name in state["_scorecard"].dtype.names:
        scorecard["log_loss" if name == "surprise" else name] = state["_scorecard"][name]
    events = EventLog(bool(state["_inputs"] and state["_inputs"].count), bool(state["_clock"].dated))
    return state | {"_scorecard": scorecard, "_events": events, "_likelihood": None}


def detector(old: Any) -> Any:
    """Return the judge's record with the fields that it has gained."""
    new = np.zeros(1, DETECTOR)
    for name in old.dtype.names:
        new[name] = old[name]
    return new


def clock(state: State) -> State:
    """The longest gap is known only among the recent ones."""
    return state | {"longest": max(state["gaps"][:-1], default=0.0), "doubted": None}


def paths(state: State) -> State:
    """There was no history."""
    return vars(Paths()) | state


def prediction(state: State) -> State:
    """A log-normal prediction was a class of its own, which held the normal one as `log`."""
    log = state.pop("log", None)
    return state | {
        "learned": None,
        "held": None,
        "event": None,
        "bad_inputs": None,
        "_shape": log and Transformed(StudentT(log.mean, log.std), Log()),
    }


def renamed(state: State, **new_names: str) -> State:
    """Return `state` with some attributes under new names."""
    return {new_names.get(name, name): value for name, value in state.items()}
