"""A label finds the inputs of its sample, and is scored against what was published."""

import numpy as np
import pytest
from plants import EVERY, LATE, plant, with_late_labels

from livegp import EnKFGP, StreamGP

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 600)
Y = 2 * X + 0.1 * RNG.normal(size=600)


@pytest.mark.parametrize("offset", [0, 1, -1, 200, -200])
@pytest.mark.parametrize("late", [0, 10])
def test_clocks_may_be_offset(offset, late):
    rows = [(600 * i, 600 * i, X[i], np.nan) for i in range(600)]
    rows += [(600 * (i + late) + offset, 600 * i + offset, None, Y[i]) for i in range(2, 580, 2)]
    model, errors = StreamGP(), []
    for _, t, x, y in sorted(rows, key=lambda row: row[0]):
        prediction = model.learn_one(x, y, t)
        errors += [] if x is None else [prediction.mean - 2 * x]
    assert np.std(errors[100:]) < 0.05
    assert model.forecast(1).time == [600 * 600]


def test_scores_judge_the_published_estimate():
    inputs, y = plant(2000)
    table, labels, t, rows = with_late_labels(inputs, y)
    model = StreamGP()
    results = model.learn_many(table, labels, t)
    published, at_arrival = results[rows].mean, results.mean[~np.isnan(labels)]
    sampled = np.arange(0, 2000 - LATE, EVERY)
    np.testing.assert_array_equal(at_arrival[10:], published[sampled][10:])
    assert model.scores().rmse == pytest.approx(np.sqrt(np.mean((at_arrival - y[sampled])[3:] ** 2)))


def test_repeating_the_inputs_changes_nothing():
    inputs, y = plant(1000)
    table, labels, t, _ = with_late_labels(inputs, y)
    alone, repeated = (StreamGP().learn_many(rows, labels, t).mean for rows in (table, inputs[t.astype(int)]))
    np.testing.assert_array_equal(alone, repeated)


def test_labels_may_come_all_at_once_and_leave_the_clock_alone():
    model = StreamGP()
    model.learn_many(X, np.full(600, np.nan), np.arange(600))
    assert model.learn_many(None, Y[:500:5], np.arange(0, 500, 5)).learned.all()
    assert model.predict_one(4.0).mean == pytest.approx(8, abs=0.1)
    assert model.forecast(1).time == [600]


@pytest.mark.parametrize("t", [-50, 350])
def test_a_label_without_a_row_is_reported_and_not_learned(t):
    model = StreamGP()
    model.learn_many(X, Y, np.arange(600) + 100 * (np.arange(600) >= 300))
    before = model.predict_one(4.0).mean
    with pytest.warns(UserWarning, match="no inputs were given near its time"):
        result = model.learn_one(None, 3.0, t)
    assert (result.learned, result.bad_inputs) == (False, "no inputs at this time")
    assert model.predict_one(4.0).mean == before
    assert not model.health()["labels_matched"].ok


def test_a_row_that_lost_its_inputs_is_still_learned():
    model = StreamGP()
    model.learn_many(X, Y)
    result = model.learn_one(np.nan, 10.0)
    assert (result.learned, result.bad_inputs) == (True, "x[0] missing")


def test_a_clock_that_restarts_starts_a_new_history():
    inputs, y = plant(2400, inputs=2)
    prediction = StreamGP().learn_many(inputs, y, np.arange(2400) % 1200)
    assert np.std((prediction.mean - y)[1500:]) < 0.08


def test_bad_inputs_are_named():
    rng = np.random.default_rng(0)
    inlet, flow, setpoint = rng.normal(size=500), rng.normal(size=500), np.arange(500) // 100 % 2
    y = inlet + flow + 0.1 * rng.normal(size=500)
    inlet[300:400], flow[200], flow[250], flow[390] = 0.5, np.nan, 12.0, -999.0
    words = StreamGP().learn_many({"inlet": inlet, "flow": flow, "setpoint": setpoint}, y).bad_inputs
    assert words[[200, 250, 350, 390]].tolist() == [
        "flow missing",
        "flow out of range",
        "inlet stuck",
        "inlet stuck; flow missing",
    ]
    assert not any(words[101:200]) and not any(words[400:])


@pytest.mark.parametrize(("new", "t", "remedy"), [(StreamGP, None, "time of its sample"), (EnKFGP, 1, "use StreamGP")])
def test_a_label_that_could_never_find_its_inputs_is_refused(new, t, remedy):
    model = new()
    model.learn_many(X[:3], Y[:3])
    with pytest.raises(ValueError, match=remedy):
        model.learn_one(None, 1.0, t)
