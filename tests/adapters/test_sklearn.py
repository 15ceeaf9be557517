import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from livegp import EnKFGP, StreamGP, load
from livegp.adapters.sklearn import StreamingRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=300)


@parametrize_with_checks([StreamingRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_partial_fit_equals_the_model_itself(new, tmp_path):
    model, adapter = new(), StreamingRegressor(new())
    model.learn_many(X, Y)
    adapter.partial_fit(X[:100], Y[:100]).save(tmp_path / "saved")
    mean, std = load(tmp_path / "saved").partial_fit(X[100:], Y[100:]).predict(X[:5], return_std=True)
    np.testing.assert_array_equal([mean, std], [model.predict_many(X[:5]).mean, model.predict_many(X[:5]).std])
    assert adapter.model.scores().rows == 0


def test_grid_search_in_a_pipeline():
    grid = {"streamingregressor__model": [StreamGP(noise_std=30.0), StreamGP()]}
    search = GridSearchCV(make_pipeline(StandardScaler(), StreamingRegressor()), grid, cv=2).fit(X, Y)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9
