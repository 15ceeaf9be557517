"""Steps that both streaming models take."""

from copy import deepcopy
from typing import Any

State = dict[str, Any]


def writable(state: State) -> State:
    """Copy the arrays, which joblib may have mapped read-only from a pickle."""
    return deepcopy(state)


def renamed(state: State, **new_names: str) -> State:
    """Return `state` with some attributes under new names."""
    return {new_names.get(name, name): value for name, value in state.items()}
