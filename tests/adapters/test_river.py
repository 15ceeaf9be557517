import numpy as np
import pytest
from river import anomaly, checks, datasets, evaluate, metrics, preprocessing, time_series

from livegp import EnKFGP, StreamGP
from livegp.adapters.river import GPAnomalyDetector, GPForecaster, GPRegressor

MODELS = [GPRegressor(), GPForecaster(), GPAnomalyDetector()]
CHECKS = [pytest.param(m, c, id=f"{m}-{c.__name__}") for m in MODELS for c in checks.yield_checks(m)]


@pytest.mark.parametrize(("model", "check"), CHECKS)
def test_rivers_checks(model, check):
    check(model.clone())


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_progressive_validation_equals_the_model_itself(new):
    rows = list(datasets.TrumpApproval())
    y = np.array([target for _, target in rows])
    direct = new().learn_many([dict(sorted(x.items())) for x, _ in rows], y)
    score = evaluate.progressive_val_score(rows, GPRegressor(new()), metrics.MAE())
    assert score.get() == pytest.approx(np.abs(direct.mean - y).mean())


def test_a_feature_that_appears_later_is_learned():
    rng, model = np.random.default_rng(0), preprocessing.OneHotEncoder() | GPRegressor()
    for labels in ("ab", "abc"):
        for label in rng.choice(list(labels), 300):
            model.learn_one({"valve": label}, "abc".index(label) ** 2 + 0.1 * rng.normal())
    assert model.predict_one({"valve": "c"}) == pytest.approx(4, abs=0.2)
    assert model[-1].predict_dist_one(model[0].transform_one({"valve": "a"})).sigma < 0.4


def test_the_forecaster_beats_snarimax_on_airline_passengers():
    def error(model):
        rows = [(None, y) for _, y in datasets.AirlinePassengers()]
        return evaluate.evaluate(rows, model, metrics.MAE(), horizon=12, agg_func=np.mean).get()

    assert error(GPForecaster()) < error(time_series.SNARIMAX(2, 1, 1))


def test_the_detector_works_in_a_filter():
    rng, detector = np.random.default_rng(0), anomaly.ThresholdFilter(GPAnomalyDetector(), 0.999)
    for i in range(500):
        detector.learn_one(None, np.sin(i / 5) + 0.1 * rng.normal())
    assert not detector.classify(detector.score_one(None, np.sin(100)))
    assert detector.classify(detector.score_one(None, np.sin(100) + 1))
