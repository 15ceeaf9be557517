import runpy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from livegp import GPClassifier, GPRegressor, MultiOutputGP, Optimizer, StreamGP, kernels, plots

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        r"$\cost{$": RNG.random(40),
        "pump": RNG.choice(["a", r"$\b{$"], 40),
        "when": pd.date_range("2024-01-01", periods=40),
        "rest": pd.to_timedelta(RNG.integers(1, 9, 40), "min"),
    }
)
Y = np.exp(3 * TABLE.iloc[:, 0] + (TABLE.pump == "a") + 0.05 * RNG.normal(size=40))
MODEL = GPRegressor(log_target=True).fit(TABLE, Y)


def drawn(plot, model, **options):
    figure = Figure()
    ax = plot(model, ax=figure.subplots(), **options)
    figure.draw_without_rendering()  # fails if a name is taken for a formula
    return ax


@pytest.mark.parametrize("column", [None, "pump", "when", 3])
def test_slices_run_along_any_kind_of_column(column):
    assert len(drawn(plots.fit, MODEL, column=column).lines[1].get_ydata()) == 40
    assert len(drawn(plots.samples, MODEL, column=column, prior=True).lines) == 5


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_curve_is_the_prediction_and_an_outlier_does_not_flatten_it():
    x = np.linspace(0, 6, 40)
    model = GPRegressor().fit(x[:, None], np.where(x == 0, -999, np.sin(x)))
    ax = drawn(plots.fit, model)
    grid, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, model.predict(grid[:, None]))
    assert ax.get_ylim()[0] > -2


def test_diagnostic_plots_show_the_models_figures():
    np.testing.assert_allclose(drawn(plots.loo, MODEL).lines[1].get_data(), [MODEL.loo().mean, Y])
    assert 0.5 < drawn(plots.residuals, MODEL).lines[1].get_ydata().std() < 1.2
    assert [bar.get_width() for bar in drawn(plots.relevance, MODEL).patches] == sorted(MODEL.relevance().values())
    with pytest.raises(ValueError, match="column must be one of"):
        plots.fit(MODEL, "absent")


def test_the_pca_example():
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pca.py"))
    assert np.sqrt(np.mean((found["mean"] - found["y"][150:]) ** 2)) < 0.05


def test_maps_variograms_and_residuals_by_input():
    assert drawn(plots.map, MODEL, x="when", y=0, show="std").get_xlabel() == "when"
    np.testing.assert_allclose(drawn(plots.variogram, MODEL, columns=0).lines[0].get_ydata(), MODEL.variogram(0).fitted)
    np.testing.assert_allclose(drawn(plots.residuals, MODEL, column=0).lines[1].get_xdata(), TABLE.iloc[:, 0])


def test_prior_draws_need_no_fit():
    model = GPRegressor(kernels.Periodic(2.0, columns="t") * kernels.Constant())
    x, y = drawn(plots.samples, model, n=3, span=(0, 6)).lines[2].get_data()
    assert x[-1] == 6 and y[0] == pytest.approx(y[-1], abs=1e-3)
    assert len(drawn(plots.samples, GPRegressor()).lines) == 5


@pytest.mark.parametrize("name", plots.__all__)
def test_no_plot_ends_in_a_bare_attribute_error(name):
    for model in GPRegressor(), GPClassifier(), MultiOutputGP(), StreamGP(), Optimizer({"x": (0.0, 1.0)}), None:
        with suppress(TypeError, ValueError):  # NotFittedError is one
            assert getattr(plots, name)(model) is not None
        plots.axes.pyplot.close("all")
