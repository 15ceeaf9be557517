"""Plots of a search."""

import matplotlib
import numpy as np
import pytest

from livegp import minimize, plots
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
