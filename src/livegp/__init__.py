"""Gaussian processes that learn from live sensor data, with honest uncertainty and no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from livegp import kernels
    from livegp.batch.classifier import GPClassifier
    from livegp.batch.multioutput import MultiOutputGP
    from livegp.batch.regressor import GPRegressor, OutlierWarning
    from livegp.enkf.model import EnKFGP
    from livegp.optimize.driver import minimize
    from livegp.optimize.optimizer import Optimizer
    from livegp.parameters import Parameter, fixed
    from livegp.prediction import Prediction
    from livegp.storage import load
    from livegp.streamgp.model import StreamGP

__all__ = [
    "EnKFGP",
    "GPClassifier",
    "GPRegressor",
    "MultiOutputGP",
    "Optimizer",
    "OutlierWarning",
    "Parameter",
    "Prediction",
    "StreamGP",
    "fixed",
    "kernels",
    "load",
    "minimize",
]

# Names are imported on first use, so that a streaming program never pays for scikit-learn.
_HOMES = {
    "EnKFGP": "livegp.enkf.model",
    "GPClassifier": "livegp.batch.classifier",
    "GPRegressor": "livegp.batch.regressor",
    "MultiOutputGP": "livegp.batch.multioutput",
    "Optimizer": "livegp.optimize.optimizer",
    "OutlierWarning": "livegp.batch.regressor",
    "Parameter": "livegp.parameters",
    "Prediction": "livegp.prediction",
    "StreamGP": "livegp.streamgp.model",
    "fixed": "livegp.parameters",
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
