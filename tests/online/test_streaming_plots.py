"""The plots of streaming models draw what the models report."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from livegp import EnKFGP, GPRegressor, StreamGP, plots

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(-3, 3, (700, 2)), columns=["flow", "$cost$"])
Y = np.sin(TABLE["$cost$"]) + np.random.default_rng(1).normal(0, 0.1, len(TABLE))


def axes():
    return Figure().subplots()


@pytest.fixture(params=[StreamGP, lambda: EnKFGP(inducing=25)], ids=["StreamGP", "EnKFGP"], scope="module")
def run(request):
    model = request.param()
    return model, model.learn_many(TABLE, Y)


def test_the_fit_follows_the_function(run):
    ax = plots.fit(run[0], "$cost$", axes())
    x, mean = ax.lines[0].get_data()
    assert np.abs(mean - np.sin(x))[np.abs(x) < 2.8].max() < 0.1
    labels = {text.get_text() for text in ax.get_legend().get_texts()}
    assert ({"members", "inducing points"} <= labels) == isinstance(run[0], EnKFGP)


def test_residuals_lie_at_their_own_inputs(run):
    x, z = plots.residuals(run[0], axes(), column="flow").lines[-1].get_data()
    np.testing.assert_array_equal(x, TABLE["flow"][-len(x) :])
    assert np.corrcoef(z, run[1].z[-len(z) :])[0, 1] > 0.95
    rows, z = plots.residuals(run[0], axes()).lines[-1].get_data()
    np.testing.assert_allclose(z, run[1].z[rows - 1], rtol=1e-5)


def test_paths_spread_and_gain(run):
    model, found = run
    paths = model.hyperparameter_paths()
    assert [line.get_label() for line in plots.hyperparameters(model, axes()).lines] == list(paths)
    rows, low, median, high = paths["noise_std" if isinstance(model, EnKFGP) else "noise"].T
    assert (np.diff(rows) >= 0).all()
    assert median[-1] == pytest.approx(0.1, rel=0.3)
    assert (low[-1] < high[-1]) == isinstance(model, EnKFGP)
    assert plots.spread(model, axes()).lines[0].get_ydata()[-1] == pytest.approx(np.mean(found.z[-100:] ** 2) ** -0.5)
    np.testing.assert_array_equal(plots.gain(model, axes()).lines[0].get_ydata(), model.gains())


def test_a_long_history_is_thinned_over_its_whole_length():
    paths = EnKFGP()._paths
    for rows in range(1, 5000):
        paths.trace(rows, ["a"], np.ones(1))
    rows = paths.by_name()["a"][:, 0]
    assert len(rows) <= 128
    assert np.diff(rows, prepend=0).max() < 200


def test_plots_that_make_no_sense_say_why(run):
    series = type(run[0])()
    for plot in plots.fit, plots.residuals, plots.spread, plots.gain, plots.hyperparameters:
        with pytest.raises(ValueError, match="yet"):
            plot(series)
    series.learn_many(None, Y[:20])
    with pytest.raises(ValueError, match="no inputs"):
        plots.fit(series)
    with pytest.raises(ValueError, match="flow"):
        plots.fit(run[0], "flaw")
    with pytest.raises(TypeError, match="GPRegressor"):
        plots.loo(run[0])
    with pytest.raises(TypeError, match="StreamGP or EnKFGP"):
        plots.gain(GPRegressor())
    if isinstance(run[0], StreamGP):
        with pytest.raises(TypeError, match="GPRegressor or EnKFGP"):
            plots.samples(run[0])
    else:
        assert len(plots.samples(run[0], ax=axes(), n=3).lines) == 3


def test_text_inputs_and_dates_are_drawn():
    model, table = StreamGP(), TABLE[:90].assign(flow=np.tile(["a", "b", "c"], 30))
    model.learn_many(table, Y[:90], np.datetime64("2024-01-01T00") + np.arange(90))
    assert plots.fit(model, ax=axes()).get_xlabel() == "$cost$"
