"""The streaming models as a river regressor, forecaster and anomaly detector."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from livegp.core.extras import needs
from livegp.core.prediction import Prediction
from livegp.online.base import StreamingModel
from livegp.online.kalman.model import StreamGP

with needs("river"):
    from river import base, proba
    from river.time_series.base import Forecaster

_RELEARNED = 500  # rows kept for a wider model: about as many as a refit samples


class _Features:
    """A streaming model under river's rule that features come and go.

    An absent feature is a missing value. A new one starts a wider model, which learns the latest rows again.
    """

    def __init__(self, model: StreamingModel | None) -> None:
        self.blank = model or StreamGP()
        self.model = deepcopy(self.blank)
        self.missing: dict[Any, None] = {}
        self.latest: deque[tuple[dict, float]] = deque(maxlen=_RELEARNED)

    def row(self, x: dict | None) -> dict:
        """Return the features that the model knows."""
        x = x or {}
        return x if x.keys() == self.missing.keys() else {name: x.get(name) for name in self.missing}

    def predict(self, x: dict | None) -> Prediction:
        return self.model.predict_one(self.row(x))

    def learn(self, x: dict | None, y: float) -> None:
        x = dict(x or {})
        if x.keys() <= self.missing.keys():
            self.model.learn_one(self.row(x), y)
        else:
            missing, model = dict.fromkeys(sorted(x | self.missing, key=repr)), deepcopy(self.blank)
            rows = [*self.latest, (x, y)]
            model.learn_many([missing | row for row, _ in rows], [target for _, target in rows])
            self.missing, self.model = missing, model
        self.latest.append((x, y))


class _Adapter(base.Estimator):
    def __init__(self, model: StreamingModel | None = None) -> None:
        self.model = model
        self._features = _Features(model)

    @property
    def model_(self) -> StreamingModel:
        """The copy of `model` that learns, with the whole streaming interface."""
        return self._features.model


class GPRegressor(_Adapter, base.Regressor):
    """Regression by a streaming Gaussian process.

    Parameters
    ----------
    model
        A `StreamGP` or `EnKFGP`, which is copied and never changed. By default ``StreamGP()``.
    """

    def learn_one(self, x: dict, y: Any) -> None:
        self._features.learn(x, y)

    def predict_one(self, x: dict) -> float:
        return self._features.predict(x).mean

    def predict_dist_one(self, x: dict) -> proba.Gaussian:
        """Return a normal distribution with the prediction's mean and standard deviation."""
        prediction = self._features.predict(x)
        return proba.Gaussian._from_state(n=1, m=prediction.mean, var=prediction.std**2, ddof=0)


class GPForecaster(_Adapter, Forecaster):
    """Forecasts by a streaming Gaussian process that finds its own seasons. `model` is as in `GPRegressor`."""

    def learn_one(self, y: float, x: dict | None = None) -> None:
        self._features.learn(x, y)

    def forecast(self, horizon: int, xs: Sequence[dict | None] | None = None) -> list[float]:
        rows = [self._features.row(x) for x in xs] if xs is not None and self._features.missing else None
        return self.model_.forecast(horizon, rows).mean.tolist()


class GPAnomalyDetector(_Adapter, base.SupervisedAnomalyDetector[float]):
    """Scores a reading by the share of predicted readings that are less extreme. `model` is as in `GPRegressor`.

    `x` may be None for a sensor alone.
    """

    def learn_one(self, x: dict | None, y: float) -> None:
        self._features.learn(x, y)

    def score_one(self, x: dict | None, y: float) -> float:
        return abs(2 * float(self._features.predict(x).cdf(y)) - 1) if self._features.latest else 0.0
