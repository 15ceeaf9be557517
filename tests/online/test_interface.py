"""The contract that both streaming models keep."""

import copy
import pickle
from datetime import UTC, datetime, timedelta

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegp import EnKFGP, StreamGP, load

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=400)
Y[250:] += 3
Y[[40, 90]], Y[130], X[70, 0] = np.nan, 50.0, np.nan
T = np.cumsum(RNG.exponential(size=400))
T[[100, 101]] -= 9
FIELDS = ("mean", "std", "latent_std", "dof", "z", "alarm", "shift", "learned", "held", "event")


@pytest.fixture(params=[StreamGP, EnKFGP], scope="module")
def new(request):
    return request.param


def table(predictions):
    return np.hstack([np.reshape([getattr(p, name) for name in FIELDS], (len(FIELDS), -1)) for p in predictions])


def trained(new, rows=100):
    model = new()
    model.learn_many(pd.DataFrame(X[:rows], columns=["a", "b"]), Y[:rows], T[:rows])
    return model


def rest(model):
    return table([model.learn_many(X[100:], Y[100:], T[100:])])


@pytest.mark.parametrize("inputs", [X, None])
@pytest.mark.parametrize("t", [T, None])
def test_one_by_one_equals_many_and_predicting_changes_nothing(new, inputs, t):
    model, learned = new(), []
    for i, y in enumerate(Y):
        x, time = None if inputs is None else inputs[i], None if t is None else t[i]
        if i % 50 == 0:
            model.forecast(3)
        before = model.predict_one(x, time)
        learned.append(model.learn_one(x, y, time))
        assert (before.mean, before.std) == (learned[-1].mean, learned[-1].std)
        assert type(before.mean) is float
    np.testing.assert_array_equal(table(learned), table([new().learn_many(inputs, Y, t)]))


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(cuts=st.lists(st.integers(0, 400), max_size=5))
def test_chunks_and_pickling_do_not_matter(new, cuts):
    model, parts = new(), []
    for rows in np.split(np.arange(400), sorted(cuts)):
        parts.append(model.learn_many(X[rows], Y[rows], T[rows]))
        model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(table(parts), table([new().learn_many(X, Y, T)]))


def test_a_model_saved_at_any_row_continues_exactly(new, tmp_path):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(4500, 2))
    y = np.sin(inputs[:, 0]) + np.sin(np.arange(4500) / 5) + 0.1 * rng.normal(size=4500)
    model, parts = new(), []
    for rows in np.split(np.arange(4500), [0, 1, *range(78, 92), 2047, 2048, 2049]):
        parts.append(model.learn_many(inputs[rows], y[rows]))
        model.save(tmp_path / "model")
        model = load(tmp_path / "model")
    np.testing.assert_array_equal(table(parts), table([new().learn_many(inputs, y)]))


def test_read_only_memory_maps_can_go_on_learning(new, tmp_path):
    joblib.dump(trained(new), tmp_path / "model")
    mapped, unbroken = joblib.load(tmp_path / "model", mmap_mode="r"), trained(new)
    np.testing.assert_array_equal(rest(mapped), rest(unbroken))
    assert mapped.scores() == unbroken.scores()


def test_predict_many_equals_predict_one(new):
    model = trained(new)
    for t in (None, 500.0, T[100:120]):
        many = model.predict_many(X[100:120], t)
        ones = [model.predict_one(X[100 + i], t[i] if np.ndim(t) else t) for i in range(20)]
        np.testing.assert_allclose([many.mean, many.std], [[p.mean for p in ones], [p.std for p in ones]], rtol=1e-12)


def test_memory_is_bounded(new):
    rng, model, sizes = np.random.default_rng(2), new(), []
    for _ in range(4):
        x = rng.uniform(size=10_000)
        model.learn_many(x, np.sin(6 * x) + 0.1 * rng.normal(size=len(x)))
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < min(1.25 * sizes[0], 5e6)


def test_columns_match_by_name(new):
    model = trained(new)
    expected = model.predict_one([0.3, -1.0]).mean
    row = {"b": -1.0, "a": 0.3}
    for x in (row, pd.Series(row), pd.DataFrame([row]), pl.DataFrame([row]), (0.3, -1), np.array([[0.3, -1.0]])):
        assert model.predict_one(x).mean == expected
    for rows in ([row], pd.DataFrame([row]), pl.DataFrame([row]), {"b": [-1], "a": [0.3]}, [[0.3, -1.0]]):
        assert model.predict_many(rows).mean == pytest.approx([expected], rel=1e-12)


def test_every_spelling_of_missing_is_the_same(new):
    model = trained(new)
    expected = model.predict_one([np.nan, 1.0])
    assert expected.std > model.predict_one([0.0, 1.0]).std
    assert model.predict_one({"a": None, "b": 1}).std == expected.std
    nullable = pd.DataFrame({"a": pd.array([None], "Float64"), "b": [1]})
    assert model.predict_many(nullable).std == pytest.approx([expected.std])
    assert np.isnan(model.learn_one([0, 0], None).z)


def test_every_spelling_of_time_is_the_same(new):
    moments = [datetime(2024, 3, 1) + timedelta(minutes=7 * i) for i in range(60)]
    aware = [moment.replace(tzinfo=UTC) for moment in moments]
    expected = table([new().learn_many(None, Y[:60], moments)])
    zoned = pd.Series(aware).dt.tz_convert("Asia/Tokyo")
    for t in (aware, np.array(moments, "M8[s]"), pd.DatetimeIndex(moments), zoned, pl.Series(moments)):
        np.testing.assert_array_equal(table([new().learn_many(None, Y[:60], t)]), expected)
        model = new()
        np.testing.assert_array_equal(table([model.learn_one(None, *row) for row in zip(Y, t, strict=False)]), expected)
    assert model.forecast(1).time[0] == np.datetime64(moments[-1] + timedelta(minutes=7))


REFUSED = {
    "takes one row of 2 inputs": lambda m: m.learn_one([1.0], 1.0),
    "a reading came with none": lambda m: m.learn_one(None, 1.0),
    "x holds inf": lambda m: m.learn_one([1.0, np.inf], 1.0),
    "y holds -inf": lambda m: m.learn_one([1.0, 1.0], -np.inf),
    "'2' where a number belongs": lambda m: m.learn_one([1.0, "2"], 1.0),
    "y holds 'high'": lambda m: m.learn_one([1.0, 1.0], "high"),
    "y must be one number": lambda m: m.learn_one([1.0, 1.0], [1.0, 2.0]),
    r"missing \['b'\], unknown \['c'\]": lambda m: m.learn_one({"a": 1, "c": 2}, 1.0),
    "Input 'a' holds 'off'": lambda m: m.learn_one({"a": "off", "b": 2}, 1.0),
    "t holds dates": lambda m: m.learn_one([1, 1], 1.0, datetime(2024, 1, 1)),
    "t holds '2024-01-01'": lambda m: m.learn_one([1, 1], 1.0, "2024-01-01"),
    "t is missing": lambda m: m.learn_one([1, 1], 1.0, np.nan),
    "must not be negative": lambda m: m.learn_one([1, 1], 1.0, noise_std=-1),
    "X holds inf": lambda m: m.learn_many([[1, 1], [1, np.inf]], [1, 2]),
    "X has 2 rows, but there are 3": lambda m: m.learn_many(X[:2], Y[:3]),
    "different lengths": lambda m: m.learn_many([[1, 1], [1]], [1, 2]),
    "one number per row": lambda m: m.learn_many(X[:2], X[:2]),
    "one time per row": lambda m: m.learn_many(X[:2], Y[:2], [1.0]),
    "steps must be a whole number": lambda m: m.forecast(0),
    "direction must be": lambda m: m.crossing_probability(0, 5, direction="up"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named_and_changes_nothing(new, message):
    model = trained(new)
    untouched = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        REFUSED[message](model)
    np.testing.assert_array_equal(rest(model), rest(untouched))


def test_a_refused_or_predicted_first_row_settles_nothing(new):
    model = new()
    assert np.isfinite(model.predict_one([1, 2, 3]).interval()).all()
    with pytest.raises(ValueError, match="holds inf"):
        model.learn_one([1, 2, 3], np.inf)
    with pytest.raises(ValueError, match="up to 256 inputs"):
        model.learn_one(np.zeros(257), 1.0)
    np.testing.assert_array_equal(table([model.learn_many(X, Y)]), table([new().learn_many(X, Y)]))


def test_an_interrupted_long_call_leaves_the_model_as_it_was(new, monkeypatch):
    model, untouched, learn = new(), new(), new._learn
    model.learn_many(X[:100], Y[:100]), untouched.learn_many(X[:100], Y[:100])

    def interrupted(self, *rows):
        learn(self, *(part[:50] for part in rows))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(new, "_learn", interrupted)
        model.learn_many(np.resize(X, (20_000, 2)), np.resize(Y, 20_000))
    ours, theirs = (each.learn_many(X[100:200], Y[100:200]) for each in (model, untouched))
    np.testing.assert_array_equal([ours.mean, ours.std], [theirs.mean, theirs.std])
    assert model.scores() == untouched.scores()
