"""A streaming model as a scikit-learn estimator."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from livegp.online.base import StreamingModel
from livegp.online.kalman.model import StreamGP
from livegp.storage import Saveable


class StreamingRegressor(Saveable, RegressorMixin, BaseEstimator):
    """Learns rows in order, by `fit` and then any number of `partial_fit` calls.

    Parameters
    ----------
    model
        A `StreamGP` or `EnKFGP`, which is copied and never changed. By default ``StreamGP()``.

    Attributes
    ----------
    model_
        The copy that learns, with the whole streaming interface.
    """

    model_: StreamingModel

    def __init__(self, model: StreamingModel | None = None) -> None:
        self.model = model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, t: Any = None) -> Self:
        """Start afresh and learn the rows, at times `t` if given."""
        return self._learn(X, y, t, True)

    def partial_fit(self, X: Any, y: Any, t: Any = None) -> Self:
        """Learn more rows."""
        return self._learn(X, y, t, not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, t: Any, afresh: bool) -> Self:
        X, y = validate_data(self, X, y, reset=afresh, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan")
        model = deepcopy(self.model or StreamGP()) if afresh else self.model_
        model.learn_many(X, y, t)
        self.model_ = model
        return self

    def predict(self, X: Any, return_std: bool = False, t: Any = None) -> Any:
        """Return the means at times `t`, by default the next row's; with `return_std`, the standard deviations too."""
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        prediction = self.model_.predict_many(X, t)
        return (prediction.mean, prediction.std) if return_std else prediction.mean
