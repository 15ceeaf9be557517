"""Grades, modes and shifts, given as text."""

import pickle

import numpy as np
import pandas as pd
import pytest

from livegp import EnKFGP, Prediction, StreamGP, kernels

RNG = np.random.default_rng(0)
LEVELS = {"A": 0.0, "B": 5.0, "C": -3.0, "D": 2.0}
FRAME = pd.DataFrame({"grade": [*RNG.choice(list("ABC"), 300), *RNG.choice(list("ABCD"), 300)]})
FRAME["flow"] = RNG.normal(size=600)
Y = (FRAME.grade.map(LEVELS) + FRAME.flow * np.where(FRAME.grade == "B", -1, 1) + 0.1 * RNG.normal(size=600)).to_numpy()


@pytest.fixture(scope="module")
def learned():
    model = StreamGP()
    return model, model.learn_many(FRAME, Y)


def test_level_and_slope_depend_on_labels_old_and_new(learned):
    model, prediction = learned
    means = model.predict_many({"flow": [1.0] * 4, "grade": ["A", " b", "C", "d"]}).mean
    np.testing.assert_allclose(means, [1, 4, -2, 3], atol=0.15)
    assert np.median(np.abs(prediction.mean - Y)[300:360]) < 0.2  # what was known outlives the new label
    assert list(model.relevance()) == ["grade", "flow"]
    assert model.predict_gradient(FRAME[:1]).mean[0, 0] == 0


@pytest.mark.parametrize("label", ["never seen", "", None, np.nan])
def test_an_unknown_label_widens_the_band(learned, label):
    assert learned[0].predict_one({"grade": label, "flow": 0.0}).std > 1


@pytest.mark.parametrize("as_row", [dict, lambda row: list(row.values()), pd.Series])
def test_rows_give_what_a_table_gives(learned, as_row):
    model, ones = StreamGP(), []
    for row, (x, y) in enumerate(zip(FRAME[:330].to_dict("records"), Y, strict=False)):
        ones.append(model.learn_one(as_row(x), y))
        model = pickle.loads(pickle.dumps(model)) if row in (1, 310) else model
    np.testing.assert_array_equal(Prediction.join(ones).mean, learned[1].mean[:330])


def test_labels_may_come_before_any_reading_and_without_end():
    model = StreamGP()
    words = model.learn_many([f"batch {i // 2}" for i in range(80)], [np.nan] * 20 + list(Y[:60])).bad_inputs
    assert words[-1].startswith("x[0] missing")


@pytest.mark.parametrize("new", [EnKFGP, lambda: StreamGP(kernels.RBF())])
def test_models_that_cannot_take_text_say_so(new):
    with pytest.raises(ValueError, match=r"only numbers|is text"):
        new().learn_many(FRAME, Y)


def test_a_new_label_widens_the_band_until_its_first_reading_which_is_learned():
    rng, model = np.random.default_rng(0), StreamGP()
    x, is_b = rng.uniform(-1, 1, 150), rng.random(150) < 0.5
    model.learn_many({"x": x, "grade": np.where(is_b, "B", "A")}, x + 1.5 * is_b + 0.02 * rng.standard_normal(150))
    first = model.learn_one({"x": 0.0, "grade": "C"}, 3.0)
    assert first.interval()[1] > 3  # a step as large as that between the known grades
    assert first.learned


@pytest.mark.parametrize("values", [["0.37", "1.5", "2"], [0.37, 1.5, "Bad"]])
def test_measurements_with_text_among_them_are_not_taken_for_labels(values):
    with pytest.raises(ValueError, match="where a number belongs"):
        StreamGP().learn_many({"flow": np.array(values, object)}, [1.0, 2.0, 3.0])
