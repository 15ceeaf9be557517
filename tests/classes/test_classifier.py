import doctest
from datetime import date

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from livegp import GPClassifier, fixed, kernels, load, plots
from livegp.batch.classification import model as classifier

matplotlib.use("Agg")
METHODS = ["ep", "laplace", "variational", "fitc", "mcmc"]
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(50, 2)), RNG.normal(size=(9, 2))
THREE = np.digitize(X[:, 0] + 0.3 * RNG.normal(size=50), [-0.5, 0.5])


def rings(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    truth = expit(3 * np.cos(2.5 * np.hypot(X[:, 0], X[:, 1])))
    return X, rng.random(count) < truth, truth


@parametrize_with_checks([GPClassifier()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(classifier) == (0, 2)


def test_digits():
    X, y = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(3).permutation(len(y)), [500])
    assert log_loss(y[test], GPClassifier().fit(X[train], y[train]).predict_proba(X[test])) < 0.14


@pytest.mark.parametrize("options", [{}, {"method": "variational", "n_inducing": 60}, {"n_inducing": 60}])
def test_probabilities_approach_the_truth_and_ignore_a_useless_input(options):
    model, (new, _, truth) = GPClassifier(**options).fit(*rings(1500, 0)[:2]), rings(1000, 1)
    assert np.abs(model.predict_proba(new)[:, 1] - truth).mean() < 0.06
    assert model.relevance()["x2"] < 0.02 and model.health().ok


@pytest.mark.parametrize("method", METHODS)
def test_saving_batching_and_repeating_change_nothing(method, tmp_path):
    model = GPClassifier(method=method, n_draws=200).fit(X, THREE)
    model.save(tmp_path / "m.lgp")
    expected, loaded = model.predict_proba(NEW), load(tmp_path / "m.lgp")
    assert np.array_equal(loaded.predict_proba(NEW), expected) and np.array_equal(loaded.loo(), model.loo())
    assert np.array_equal(loaded.fit(X, THREE).predict_proba(NEW), expected)
    np.testing.assert_allclose(model.predict_proba(NEW[3:4]), expected[3:4], atol=1e-7)
    assert model.predict_latent(NEW).std.shape == (9, 3)


def test_units_do_not_matter():
    moved = GPClassifier().fit(X * [1e-6, 1e5] + [1.0, -1e9], THREE).predict_proba(NEW * [1e-6, 1e5] + [1.0, -1e9])
    np.testing.assert_allclose(moved, GPClassifier().fit(X, THREE).predict_proba(NEW), atol=1e-5)


@pytest.mark.parametrize(
    "labels", [["b", "a"], [True, False], [0.5, -1.5], [(1, 2), (0, 9)], [1, "1"], [date(2024, 1, 2), date(2020, 1, 1)]]
)
def test_any_label_comes_back_as_given(labels, tmp_path):
    GPClassifier().fit(X, [labels[int(x > 0)] for x in X[:, 0]]).save(tmp_path / "m.lgp")
    found = load(tmp_path / "m.lgp").predict([[-1, 0], [1, 0]]).tolist()
    assert found == labels and list(map(type, found)) == list(map(type, labels))


def test_tables_of_labels_and_dates():
    table = pd.DataFrame({"pump": np.array(list("abc"))[THREE], "day": pd.date_range("2024", periods=50)})
    y = pd.Series(THREE == 1).astype("category")
    for columns, kernel in (["pump"], None), (["pump", "day"], None), (["pump", "day"], kernels.RBF()):
        model = GPClassifier(kernel).fit(table[columns], y)
        assert model.score(table, y) == 1
        assert 0.05 < model.predict_proba({"pump": "new", "day": table.day[9]})[0, 1] < 0.8


@pytest.mark.parametrize("method", METHODS)
def test_separable_classes_are_confident_where_there_are_rows(method):
    line = np.concatenate([np.linspace(-2, -1, 20), np.linspace(1, 2, 20)])[:, None]
    left, middle, right = (
        GPClassifier(method=method).fit(line, line[:, 0] > 0).predict_proba([[-1.5], [0], [1.5]])[:, 1]
    )
    assert 0 < left < 0.01 and 0.99 < right < 1 and abs(middle - 0.5) < 0.06


@pytest.mark.parametrize("method", ["ep", "laplace", "variational"])
def test_rare_classes_get_their_share(method):
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(300, 2)), np.repeat([0, 1, 2], [290, 9, 1])
    model = GPClassifier(method=method).fit(noise, y)
    common, rare, single = model.predict_proba(rng.normal(size=(500, 2))).mean(axis=0)
    assert common > 0.93 and 0.015 < rare < 0.05 and 5e-4 < single < 0.015
    assert not model.health()["rarest class"].ok and not model.health()["skill"].ok


@pytest.mark.parametrize("method", METHODS)
def test_inputs_that_say_nothing(method):
    assert GPClassifier(method=method).fit([[0.0], [1.0]], ["a", "b"]).predict([[0.0]]) == ["a"]
    same = GPClassifier(method=method).fit(np.ones((40, 2)), np.arange(40) < 10)
    assert same.predict_proba([[1.0, 1.0]])[0, 1] == pytest.approx(0.25, abs=0.04)


def test_calibration_mends_a_timid_laplace_and_platt_a_skewed_one():
    kernel, y = kernels.RBF(fixed(1.0), variance=fixed(0.05)), RNG.random(300) < 0.1
    raw, platt = (GPClassifier(kernel, calibration=c).fit(rings(300, 0)[0], y) for c in ("auto", "platt"))
    assert raw.calibration_.slope == 1 and not raw.health()["calibration"].ok
    assert platt.loo()[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    new = np.random.default_rng(1).normal(size=(500, 2))
    models = (GPClassifier(kernels.RBF(), "laplace", calibration=c).fit(X, X[:, 0] > 0) for c in (None, "auto"))
    timid, mended = (log_loss(new[:, 0] > 0, model.predict_proba(new)) for model in models)
    assert mended < 0.7 * timid


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, ["ok"] * 50, "one class only, 'ok'"),
        ({}, X[:, 0], "Use GPRegressor"),
        ({}, ["a", "b", None, "a", "b"] * 10, "in row 2"),
        ({}, ["a", np.nan] * 25, "in row 1"),
        ({}, np.ma.masked_equal(np.arange(50) % 3, 2), "in row 2"),
        ({}, THREE[:9], "must match"),
        ({"method": "exact"}, THREE, "method must be one of"),
        ({"n_inducing": 0}, THREE, "n_inducing must be"),
    ],
)
def test_mistakes_are_named_and_the_model_stays(options, y, message):
    model = GPClassifier().fit(X, THREE)
    before = model.predict_proba(NEW)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert np.array_equal(model.predict_proba(NEW), before)


def test_limits_are_refused():
    many = np.arange(12_000.0)[:, None]
    for method, y, message in ("mcmc", 2, "up to 4,000 rows"), ("ep", 2, "up to 10,000"), ("auto", 999, "200 classes"):
        with pytest.raises(ValueError, match=message):
            GPClassifier(method=method).fit(many, many[:, 0] % y)


def test_plots_show_the_reliability_and_the_chains():
    model, (new, y, _) = GPClassifier(method="mcmc").fit(*rings(120, 0)[:2]), rings(3000, 1)
    claimed, observed = plots.reliability(model, new, y, bins=2).lines[-1].get_data()
    high = model.predict_proba(new)[:, 1] >= 0.5
    np.testing.assert_allclose(observed, [y[~high].mean(), y[high].mean()])
    np.testing.assert_allclose(claimed, observed, atol=0.1)
    assert "leave-one-out" in plots.reliability(model).get_title("left")
    assert len(plots.chains(model).lines) == 8
    with pytest.raises(ValueError, match="not among"):
        plots.reliability(model, new[:1], ["other"])
    matplotlib.pyplot.close("all")


def test_a_cycle_too_quick_for_random_rows_to_show_is_found():
    hours = np.arange(1400.0)[:, None]
    night = hours[:, 0] % 24 < 12
    assert GPClassifier().fit(hours, night).score(hours + 0.2, night) > 0.95


def flipped(classes, share, seed, n=200):
    rng = np.random.default_rng(seed)
    inputs = rng.random((n + 500, 2))
    truth = np.digitize(inputs[:, 0] + 0.2 * np.sin(6 * inputs[:, 1]), np.linspace(0, 1, classes + 1)[1:-1])
    wrong = rng.random(n) < share
    return inputs[:n], (truth[:n] + wrong * rng.integers(1, classes, n)) % classes, wrong, inputs[n:], truth[n:]


@pytest.mark.parametrize("classes", [2, 3])
def test_wrong_labels_are_withstood_and_named(classes):
    inputs, labels, wrong, new, truth = flipped(classes, 0.12, 0)
    plain, robust = (GPClassifier(likelihood=name).fit(inputs, labels) for name in ("softmax", "robust"))
    losses = [-model.predict_log_proba(new)[np.arange(500), truth].mean() for model in (plain, robust)]
    assert losses[1] < 0.6 * losses[0] and robust.wrong_share_ == pytest.approx(wrong.mean(), abs=0.04)
    assert len(set(robust.suspects_) ^ set(np.flatnonzero(wrong))) < 0.3 * wrong.sum() and not len(plain.suspects_)


def test_partial_fit_equals_a_fit_under_the_same_kernel():
    inputs, labels, _, new, _ = flipped(3, 0.0, 1, 90)
    labels, kernel = np.array(["c", "b", "a"])[labels], kernels.RBF(fixed(0.4), variance=fixed(20.0))
    early = (labels != "a") & (np.arange(90) < 50)
    model = GPClassifier(kernel).partial_fit(inputs[early], labels[early])
    with pytest.raises(ValueError, match="different types"):
        model.partial_fit(inputs[:2], [0, 1])
    model.partial_fit(inputs[~early], labels[~early])
    whole = GPClassifier(kernel).fit(inputs, labels)
    np.testing.assert_allclose(model.predict_proba(new), whole.predict_proba(new), atol=5e-3)
    first = GPClassifier().partial_fit(inputs[:1], labels[:1], classes=["a", "b", "c"])
    assert first.predict_proba(new).shape == (500, 3) and not first.health()["rarest class"].ok


def test_several_outputs(tmp_path):
    inputs, grade, _, new, truth = flipped(3, 0.0, 2, 80)
    side = np.where(inputs[:, 1] > 0.5, "up", "down")
    model = GPClassifier().fit(inputs[:60], {"grade": grade[:60], "side": side[:60]})
    model.partial_fit(inputs[60:], {"side": side[60:], "grade": grade[60:]}).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert [p.shape for p in model.predict_proba(new)] == [(500, 3), (500, 2)] and "side: skill" in model.health()
    assert model.predict([[0.05, 0.9]]).tolist() == [[0, "up"]] and min(model.relevance().values()) > 0.05
    assert model.score(new, {"side": np.where(new[:, 1] > 0.5, "up", "down"), "grade": truth}) > 0.9
    assert model.fit(inputs, side).predict(new).shape == (500,)


def test_many_weak_inputs_are_not_picked_by_chance():
    digits, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(1).permutation(len(labels))
    model = GPClassifier().fit(digits[order[:200]], labels[order[:200]] % 2)
    assert -model.predict_log_proba(digits[order[200:]])[np.arange(1597), labels[order[200:]] % 2].mean() < 0.14


@pytest.mark.parametrize("seed", [6, 8])
def test_yes_or_no_inputs_are_not_picked_by_chance(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.normal(size=(1150, 15)) > 0)
    y = 1 * (X @ np.linspace(1, 0, 15) + 0.7 * rng.normal(size=1150) > 3.75)
    assert -GPClassifier().fit(X[:150], y[:150]).predict_log_proba(X[150:])[np.arange(1000), y[150:]].mean() < 0.5
