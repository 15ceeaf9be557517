"""Everything that earlier releases saved differently: their names, and the steps from each version to the next.

A step takes the attributes of an object, or the fields of a named tuple, and returns them as the next version holds
them. The values inside have already been brought up to date. Steps may import any part of livegp.
"""

from importlib import import_module
from typing import Any

# By tag, the steps from version 1 on, as "module:function" in this package.
STEPS: dict[str | None, tuple[str, ...]] = {
    "StreamGP": ("kalman:stream_gp",),
    "EnKFGP": ("enkf:enkf_gp",),
    "GPRegressor": ("batch:regressor",),
    "GPClassifier": ("batch:classifier",),
    "MultiOutputGP": ("batch:multi_output",),
    "enkf.Ensemble": ("enkf:ensemble",),
    "online.Paths": ("online:paths",),
    "Prediction": ("online:prediction",),
    "online.Clock": ("online:clock",),
    "batch.Columns": ("batch:columns",),
    "kalman.Memory": ("kalman:memory",),
    "kalman.Filter": ("kalman:filter_fields", "kalman:filter_triangle"),
    "kalman.Refit": ("kalman:refit",),
    "kalman.Schedule": ("kalman:schedule",),
    "kalman.Successor": ("kalman:successor",),
    "Optimizer": ("optimize:optimizer",),
    "optimize.Belief": ("optimize:selection",),
    "optimize.Bowl": ("optimize:quadratic_trend",),
    "runtime.Batch": ("runtime:batch",),
    "runtime.Columns": ("runtime:columns",),
    "runtime.Ledger": ("runtime:ledger",),
    "runtime.Sensor": ("runtime:sensor",),
    "runtime.State": ("runtime:run_state",),
}


def version_of(tag: str | None) -> int:
    """Return the version in which this release saves a tag."""
    return 1 + len(STEPS.get(tag, ()))


def upgraded(tag: str | None, version: int, state: Any) -> Any:
    """Return the `state` that was saved under `tag` at `version`, as this release holds it."""
    for step in STEPS.get(tag, ())[version - 1 :]:
        module, _, name = step.partition(":")
        attributes = (state[0] or {}) | state[1] if isinstance(state, tuple) else state  # a pair with __slots__
        state = getattr(import_module(f"{__name__}.{module}"), name)(dict(attributes))
    return state
