import numpy as np
import pytest
from sktime.datasets import load_airline
from sktime.utils.estimator_checks import check_estimator

from livegp import StreamGP
from livegp.adapters.sktime import GPForecaster


def test_it_forecasts_and_updates_as_the_model_does():
    y, model = load_airline(), StreamGP()
    forecaster = GPForecaster().fit(y[:100]).update(y[90:132])
    model.learn_many(None, y[:132], y.index[:132].to_timestamp())
    expected, fh = model.forecast(12), np.arange(1, 13)
    assert forecaster.predict(fh).index.equals(y.index[132:])
    assert forecaster.predict(fh).to_numpy() == pytest.approx(expected.mean)
    np.testing.assert_allclose(forecaster.predict_interval(fh, coverage=0.8).T, expected.interval(0.8))


def test_sktimes_own_checks():
    """Some of them: ``check_estimator(GPForecaster)`` runs all, in most of a minute."""
    names = ["test_constructor", "test_class_tags", "test_doctest_examples", "test_fit_idempotent"]
    assert check_estimator(GPForecaster, raise_exceptions=True, tests_to_run=names, verbose=False)
