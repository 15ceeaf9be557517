"""A likelihood between the user's readings and an engine."""

import pickle

import numpy as np
import pytest

from livegp import EnKFGP, Prediction, StreamGP

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 300)
NOISE = RNG.uniform(-0.08, 0.08, 300)  # bounded, so that no ordinary row is held back


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_a_log_likelihood_is_the_plain_model_of_logarithms(new):
    y, model, plain = np.exp(3 * X + NOISE), new(likelihood="log"), new()
    found = Prediction.join([model.learn_many(X[:-1], y[:-1], noise_std=0.05 * y[:-1]), model.learn_one(X[-1], y[-1])])
    latent = plain.learn_many(X, np.log(y), noise_std=np.append(np.full(299, 0.05), np.nan))
    np.testing.assert_allclose(found.median, np.exp(latent.mean), rtol=1e-3)
    assert np.isfinite([found.mean, found.std, found.latent_std, *found.interval(), found.crps(y)]).all()
    assert model.predict_one(0.5).median == pytest.approx(np.exp(1.5), rel=0.05)
    with pytest.raises(ValueError, match="above 0, but row 1 holds -2"):
        model.learn_many([0, 0], [1, -2])
    assert model.scores().rows == plain.scores().rows


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_bounds_hold_for_every_kind_of_answer(new):
    model = new(likelihood=(0, None))
    assert model.learn_many(X, np.maximum(X + NOISE, 0)).interval()[0].min() == 0
    model = pickle.loads(pickle.dumps(model))
    for prediction in model.predict_one(-0.5), model.predict_many([-0.5]), model.forecast(1, [-0.5]):
        assert prediction.quantile(0.01) == 0 < prediction.mean
    assert not model.crossing_probability(-1e-9, 5, direction="below").any()
    assert new is StreamGP or model.sample([-0.5]).min() == 0


@pytest.mark.parametrize("option", ["sqrt", (1, 0), (0, np.nan), 3])
def test_an_unknown_likelihood_is_refused(option):
    with pytest.raises(ValueError, match=r"likelihood must be|low below high"):
        StreamGP(likelihood=option)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_learned_is_false_for_absent_ignored_and_held_readings(new):
    y = X + NOISE
    y[[100, 150, 200]] = np.nan, -9999, 40
    assert np.flatnonzero(~new().learn_many(X, y).learned).tolist() == [100, 150, 200]
