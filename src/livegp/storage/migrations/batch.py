"""Steps for the batch models."""

from typing import Any

from livegp.batch.inputs import plain_label


def columns(state: dict[str, Any]) -> dict[str, Any]:
    """Pickles of release 0.1.0 may hold pandas' intervals as labels."""
    return state | {"levels": {j: tuple(map(plain_label, labels)) for j, labels in state["levels"].items()}}
