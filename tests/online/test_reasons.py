"""Relevance, slopes and splits agree with the function that made the data."""

import pickle

import numpy as np
import pytest
from plants import lagged, wandering

from livegp import EnKFGP, StreamGP


@pytest.fixture(scope="module", params=[StreamGP, EnKFGP])
def model(request):
    rng, model = np.random.default_rng(0), request.param()
    X = {"idle": rng.normal(size=900) * 1e-3, "heat": rng.uniform(-2, 2, 900), "pascal": rng.normal(size=900) * 1e4}
    model.learn_many(X, np.sin(X["heat"]) + 2e-4 * X["pascal"] + 0.05 * rng.normal(size=900))
    return model


ROWS = {"idle": [0.0, 1e-3], "heat": [0.0, 1.0], "pascal": [1e4, -5e3]}


def test_relevance_is_the_share_of_variance_in_any_units(model):
    before, shares = pickle.dumps(model), model.relevance()
    assert list(shares) == ["pascal", "heat", "idle"]
    assert list(shares.values()) == pytest.approx([4 / 4.6, 0.6 / 4.6, 0], abs=0.04)
    assert pickle.dumps(model) == before


def test_slopes(model):
    slopes = model.predict_gradient(ROWS)
    np.testing.assert_allclose(slopes.mean * [1e-3, 1, 1e4], [[0, 1, 2], [0, np.cos(1), 2]], atol=0.1)
    assert slopes.std.shape == (2, 3)


def test_a_split_adds_up_and_gives_each_input_its_term(model):
    base, parts = model.explain(ROWS)
    np.testing.assert_allclose(base + sum(parts.values()), model.predict_many(ROWS).mean)
    changes = {name: part[1] - part[0] for name, part in parts.items()}
    assert changes == pytest.approx({"idle": 0, "heat": np.sin(1), "pascal": -3}, abs=0.1)


def test_a_delayed_input_gets_its_share_and_its_gain():
    rng, model = np.random.default_rng(0), StreamGP()
    X = wandering(rng, 1500, 2, memory=0.8)
    model.learn_many(X, 3 * lagged(X[:, 1], 12, 4) + 0.05 * rng.normal(size=1500))
    assert model.relevance()[1] > 0.9
    np.testing.assert_allclose(model.predict_gradient(X[-1:]).mean, [[0, 3]], atol=0.15)
    assert model.gain_over_time() > 0.5


def test_useless_inputs_get_no_share_and_no_gain():
    rng, model = np.random.default_rng(0), StreamGP()
    model.learn_many(rng.normal(size=(800, 2)), wandering(rng, 800, 1)[:, 0])
    assert max(model.relevance().values()) < 0.02
    assert abs(model.gain_over_time()) < 0.05


def test_a_model_with_nothing_to_explain_says_so():
    model = StreamGP()
    assert model.relevance() == {} and np.isnan(model.gain_over_time())
    with pytest.raises(ValueError, match="nothing to explain"):
        model.explain([[1.0]])
