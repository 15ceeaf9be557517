"""`StreamGP` as an sktime forecaster."""

from typing import Any, ClassVar

import numpy as np

from livegp.core.extras import needs
from livegp.core.prediction import Prediction
from livegp.online.kalman.model import StreamGP

with needs("sktime"):
    import pandas as pd
    from sktime.forecasting.base import BaseForecaster


def _times(index: Any) -> Any:
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


class GPForecaster(BaseForecaster):
    """Forecasts by a streaming Gaussian process that finds its own seasons and the target's shape.

    ``update`` learns only the new rows, in constant time. sktime gives each series of a panel, and each column of
    a frame, a forecaster of its own.

    Parameters
    ----------
    periods, likelihood, holidays, random_state
        As in `StreamGP`.

    Attributes
    ----------
    model_
        The `StreamGP` that has learned.

    Examples
    --------
    >>> from livegp.adapters.sktime import GPForecaster
    >>> from sktime.datasets import load_airline
    >>> GPForecaster().fit(load_airline()).predict_interval(fh=[1, 2, 3]).shape
    (3, 2)
    """

    _tags: ClassVar = {
        "authors": "livegp",
        "maintainers": "livegp",
        "capability:exogenous": True,
        "capability:categorical_in_X": False,
        "capability:insample": False,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:random_state": True,
        "capability:update": True,
        "property:randomness": "deterministic",
        "requires-fh-in-fit": False,
    }

    def __init__(
        self, periods: Any = None, likelihood: Any = None, holidays: Any = None, random_state: int = 0
    ) -> None:
        self.periods = periods
        self.likelihood = likelihood
        self.holidays = holidays
        self.random_state = random_state
        super().__init__()

    def _fit(self, y: Any, X: Any, fh: Any) -> "GPForecaster":
        zone = getattr(getattr(y.index, "tz", None), "key", None)
        options = self.get_params(deep=False) | {"random_state": self.random_state or 0}
        self.model_ = StreamGP(time_zone=zone, **options)
        self._last, self._y_name, self._columns = None, y.name, None if X is None else X.columns
        return self._update(y, X)

    def _inputs(self, X: Any, index: Any) -> Any:
        """Inputs that are not given count as missing."""
        if self._columns is None:
            return None
        return pd.DataFrame(np.nan, index, self._columns) if X is None else X.reindex(index)

    def _update(self, y: Any, X: Any = None, update_params: bool = True) -> "GPForecaster":
        """Learn the rows that are new. The hyperparameters are learned with them, whatever `update_params` says."""
        if len(y := y if self._last is None else y[y.index > self._last]):
            self.model_.learn_many(self._inputs(X, y.index), y, _times(y.index))
            self._last = y.index[-1]
        return self

    def _forecast(self, fh: Any, X: Any) -> tuple[Any, Prediction]:
        index = fh.to_absolute_index(self.cutoff)
        inputs = self._inputs(X, index)
        if index[0] > self._last:
            return index, self.model_.forecast(_times(index), inputs)
        return index, self.model_.predict_many(inputs, _times(index))  # sktime has moved its cutoff back

    def _predict(self, fh: Any, X: Any) -> Any:
        index, prediction = self._forecast(fh, X)
        return pd.Series(prediction.mean, index, name=self._y_name)

    def _predict_quantiles(self, fh: Any, X: Any, alpha: list[float]) -> Any:
        index, prediction = self._forecast(fh, X)
        columns = self._get_columns(method="predict_quantiles", alpha=alpha)
        return pd.DataFrame(prediction.quantile(np.array(alpha)[:, None]).T, index, columns)

    def _predict_var(self, fh: Any, X: Any = None, cov: bool = False) -> Any:
        index, prediction = self._forecast(fh, X)
        return pd.DataFrame(prediction.std**2, index, self._get_columns(method="predict_var"))

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the settings under which sktime's checks try this forecaster."""
        return [{}, {"periods": [], "likelihood": "real"}]
