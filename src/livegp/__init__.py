"""Gaussian processes that learn from live sensor data, with honest uncertainty and no tuning."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from livegp import kernels
    from livegp.adapters.frames import forecast_many
    from livegp.batch.classification.model import GPClassifier
    from livegp.batch.multi_output.model import MultiOutputGP
    from livegp.batch.regression.model import GPRegressor, OutlierWarning
    from livegp.core.parameters import Parameter, fixed
    from livegp.core.prediction import Prediction
    from livegp.online.enkf.model import EnKFGP
    from livegp.online.events.record import Event
    from livegp.online.kalman.model import StreamGP
    from livegp.online.monitor.model import Monitor
    from livegp.optimize.driver import minimize
    from livegp.optimize.optimizer import Optimizer
    from livegp.storage import load

__all__ = [
    "EnKFGP",
    "Event",
    "GPClassifier",
    "GPRegressor",
    "Monitor",
    "MultiOutputGP",
    "Optimizer",
    "OutlierWarning",
    "Parameter",
    "Prediction",
    "StreamGP",
    "fixed",
    "forecast_many",
    "kernels",
    "load",
    "minimize",
]

# Names are imported on first use, so that a streaming program never pays for scikit-learn.
_HOMES = {
    "EnKFGP": "livegp.online.enkf.model",
    "Event": "livegp.online.events.record",
    "GPClassifier": "livegp.batch.classification.model",
    "GPRegressor": "livegp.batch.regression.model",
    "Monitor": "livegp.online.monitor.model",
    "MultiOutputGP": "livegp.batch.multi_output.model",
    "Optimizer": "livegp.optimize.optimizer",
    "OutlierWarning": "livegp.batch.regression.model",
    "Parameter": "livegp.core.parameters",
    "Prediction": "livegp.core.prediction",
    "StreamGP": "livegp.online.kalman.model",
    "fixed": "livegp.core.parameters",
    "forecast_many": "livegp.adapters.frames",
    "load": "livegp.storage",
    "minimize": "livegp.optimize.driver",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("livegp.kernels")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'livegp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _MovedModules:
    """The import system's last resort, through which old pickles find their classes."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return import_module("livegp.storage.migrations.pickles").find_spec(name) if name[:7] == "livegp." else None


sys.meta_path.append(_MovedModules())
