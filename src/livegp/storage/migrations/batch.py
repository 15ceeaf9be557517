"""Steps for the batch models."""

from typing import Any

from livegp.batch.inputs import plain_label


def columns(state: dict[str, Any]) -> dict[str, Any]:
    """Pickles of release 0.1.0 may hold pandas' intervals as labels."""
    return state | {"levels": {j: tuple(map(plain_label, labels)) for j, labels in state["levels"].items()}}


def regressor(state: dict[str, Any]) -> dict[str, Any]:
    """Add the options `varying_noise` and `jitter`."""
    return {"varying_noise": "auto", "jitter": 0.0} | state


def classifier(state: dict[str, Any]) -> dict[str, Any]:
    """Add the option `likelihood`, what it learns, and several outputs."""
    return {"likelihood": "softmax"} | ({"wrong_share_": 0.0, "outputs_": {}} if "columns_" in state else {}) | state


def multi_output(state: dict[str, Any]) -> dict[str, Any]:
    """Add the option `noise_std`. All rows are at hand for `partial_fit`, unless inducing points stood for them."""
    if "columns_" in state:
        state["others_"] = None if "sparse" in state["method_"] else (state["inputs_"][:0], state["targets_"][:0])
    return {"noise_std": None} | state
