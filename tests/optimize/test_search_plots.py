"""Plots of a search."""

import matplotlib
import numpy as np
import pytest

from livegp import GPRegressor, Optimizer, minimize, plots
from livegp.optimize import Real

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def found():
    def f(p):
        return np.nan if p["a"] > 0.85 else -((p["a"] - 0.3) ** 2) - np.log10(p["rate"] * 100) ** 2 - (p["k"] == "u")

    space = {"a": (0, 1), "rate": Real(1e-4, 1, log=True), "k": ["u", r"$\broken{$"]}
    yield minimize(f, space, 30, direction="maximize", progress=False)
    matplotlib.pyplot.close("all")


def test_convergence_ends_at_the_best_and_marks_failures(found):
    lines = {line.get_label(): line for line in plots.convergence(found).lines}
    assert lines["best so far"].get_ydata()[-1] == found.best.seen.value
    assert len(lines["failed"].get_xdata()) == sum(trial.failed for trial in found.trials) > 0


def test_the_belief_along_an_input_peaks_at_the_best(found):
    ax = plots.belief(found, "rate")
    x, mean = ax.lines[0].get_data()
    assert ax.get_xscale() == "log" and x[mean.argmax()] == pytest.approx(0.01, rel=0.2)
    ax = plots.belief(found, "k")
    ax.figure.canvas.draw()
    assert ax.lines[0].get_ydata().argmax() == 1
    with pytest.raises(ValueError, match="no input 'b'"):
        plots.belief(found, "b")


def test_the_surface_shows_the_mean_and_the_uncertainty(found):
    mean, std = (ax.collections[0].get_array() for ax in plots.surface(found, "a", "k"))
    assert mean.shape == std.shape == (2, 75) and std.min() > 0
    assert np.unravel_index(mean.argmax(), mean.shape) == (1, pytest.approx(22, abs=3))


def test_the_acquisition_peaks_at_the_next_point_and_drawing_it_changes_nothing():
    optimizer = Optimizer({"a": (0, 1), "b": (0, 1)}, constraints="a + b <= 1.5")
    for p in optimizer.ask(8):
        optimizer.tell(p, np.sin(6 * p["a"]) + np.cos(5 * p["b"]))
    ax, curve = plots.acquisition(optimizer), plots.acquisition(optimizer, "b").lines[0]
    heights, point = ax.collections[0].get_array(), optimizer.ask()
    assert optimizer.pending == [point] and ax.lines[-1].get_xydata().tolist() == [list(point.values())]
    b, a = np.divide(np.unravel_index(heights.argmax(), heights.shape), 74)
    assert (a, b) == pytest.approx(tuple(point.values()), abs=0.05) and heights.mask[-1, -1]
    assert curve.get_xdata()[curve.get_ydata().argmax()] == pytest.approx(point["b"], abs=0.05)


@pytest.mark.parametrize("count", [2, 3])
def test_several_objectives_show_their_front_its_growth_and_each_model(count):
    def f(p):
        return [np.nan if p["b"] > 0.85 else p["a"] + p["b"], p["a"] ** 0.5, p["b"] - p["a"]][:count]

    directions = ["minimize", "maximize", "minimize"][:count]
    found = minimize(f, {"a": (0, 1), "b": (0, 1)}, 12, direction=directions, progress=False)
    ax = plots.pareto(found, names=[r"$\broken{$", "gain", "c"][:count])
    ax.figure.canvas.draw()
    drawn = ax.lines[-1].get_xydata() if count == 2 else ax.collections[0].get_offsets()
    assert drawn.tolist() == [list(trial.value[:2]) for trial in found.pareto] and ax.get_ylabel() == "gain (maximize)"
    volumes = plots.convergence(found).lines[0].get_ydata()
    assert 0 < volumes[3] < volumes[-1] < 1
    a, mean = plots.belief(found, "a", objective=1).lines[0].get_data()
    assert mean[30:] == pytest.approx(a[30:] ** 0.5, abs=0.1)
    assert plots.surface(found, objective=1)[0].collections[0].get_array().max() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("plot", [plots.acquisition, plots.belief, plots.convergence, plots.pareto, plots.surface])
def test_another_model_is_refused_by_name(plot):
    with pytest.raises(TypeError, match="draws Optimizer models, got GPRegressor"):
        plot(GPRegressor())
