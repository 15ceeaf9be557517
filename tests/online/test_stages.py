"""What stands between a user's rows and an engine: the feature stage and the likelihood."""

import pickle

import numpy as np
import pytest

from livegp import EnKFGP, Prediction, StreamGP
from livegp.online.features.columns import Inputs
from livegp.storage import Saveable

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, 300)
NOISE = RNG.uniform(-0.08, 0.08, 300)  # bounded, so that no ordinary row is held back


class PreviousInput(Saveable):
    """Adds the input of the row before, from row 50 on."""

    def __init__(self):
        self.inputs, self.rows, self.last = Inputs(1), 0, 0.0

    def transform(self, X, t):
        return np.column_stack([X, np.full(len(X), self.last)][: self.inputs.count])

    def advance(self, X, y, t):
        X = X[: 50 - self.rows] if self.rows < 50 else X
        features = np.column_stack([X, np.append(self.last, X[:-1])][: self.inputs.count])
        self.rows, self.last = self.rows + len(X), float(X[-1, 0])
        self.inputs = Inputs(1 + (self.rows >= 50))
        return features


class Lagged(StreamGP):
    def _new_features(self, inputs, dated):
        return PreviousInput()


def test_features_may_widen_however_the_rows_are_chunked():
    y, model, ones = np.roll(X, 1) + NOISE, Lagged(), []
    for row in range(300):
        before = model.predict_one(X[row]), model.predict_many(X[row : row + 1])[0]
        ones.append(model.learn_one(X[row], y[row]))
        assert [each.mean for each in before] == [ones[-1].mean] * 2
        if row in (20, 49):
            model = pickle.loads(pickle.dumps(model))
    many = Lagged().learn_many(X, y)
    np.testing.assert_array_equal(Prediction.join(ones).mean, many.mean)
    assert np.std((many.mean - y)[150:]) < 0.1
    assert model.forecast(1, [0.0]).mean == pytest.approx([X[-1]], abs=0.1)


@pytest.mark.parametrize("new", [StreamGP, EnKFGP])
def test_a_log_likelihood_is_the_plain_model_of_logarithms(new):
    y, model, plain = np.exp(3 * X + NOISE), new(likelihood="log"), new()
    found = Prediction.join([model.learn_many(X[:-1], y[:-1], noise_std=0.05 * y[:-1]), model.learn_one(X[-1], y[-1])])
    latent = plain.learn_many(X, np.log(y), noise_std=np.append(np.full(299, 0.05), np.nan))
    np.testing.assert_allclose(found.median, np.exp(latent.mean), rtol=1e-3)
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
