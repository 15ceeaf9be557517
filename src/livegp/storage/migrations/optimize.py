"""Steps for `Optimizer`."""

from livegp.storage.migrations.online import State, renamed


def optimizer(state: State) -> State:
    """Name the state of model selection, and leave the kernel to the evidence."""
    return renamed(state, _beliefs="_selections") | {"kernel": None}


def selection(state: State) -> State:
    """Name the fields by what they hold."""
    return renamed(state, leader="selected", reach="relative_knee", turn="proposals")


def quadratic_trend(state: State) -> State:
    """Name the variances by their terms."""
    return renamed(state, tilt="linear", own="quadratic")
