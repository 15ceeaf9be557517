"""Plots of an `Optimizer`."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.optimize.dimensions import Choice, Real
from livegp.optimize.optimizer import Optimizer
from livegp.plots.axes import labelled, pyplot

_POINTS = 300  # along one input; a quarter as many along each of two


def convergence(optimizer: Optimizer, ax: Any = None) -> Any:
    """Draw each result in order, and the best so far. Failures are marked on the frame."""
    trials, eligible = optimizer.trials, optimizer.history().eligible
    ax = labelled(ax, "evaluation", "result", "Convergence")
    number, values = np.arange(1, len(trials) + 1), np.array([trial.value for trial in trials])
    running = np.fmin if optimizer.direction == "minimize" else np.fmax
    ax.step(number, running.accumulate(np.where(eligible, values, np.nan)), where="post", label="best so far")
    _results(ax, optimizer, number, values)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(frameon=False)
    return ax


def belief(optimizer: Optimizer, x: str | None = None, ax: Any = None, level: float = 0.95) -> Any:
    """Draw the model's mean and the band of the true value along input `x`, the others held at their best."""
    x = next(iter(optimizer.space.dimensions)) if x is None else x
    values = _grid(optimizer, x, _POINTS)
    found, at = optimizer.predict(_through_best(optimizer, [{x: v} for v in values])), _placed(optimizer, x, values)
    low, high = Prediction(found.mean, found.latent_std, found.latent_std).interval(level)
    alone = len(optimizer.space) == 1
    ax = labelled(ax, str(x), "result", "Model" if alone else "Model, other inputs at their best")
    if isinstance(optimizer.space.dimensions[x], Choice):
        ax.vlines(at, low, high, linewidth=12, alpha=0.25, label=f"{level:.0%} band")
        ax.plot(at, found.mean, "_", markersize=24, label="mean")
    else:
        ax.fill_between(at, low, high, alpha=0.25, linewidth=0, label=f"{level:.0%} band")
        ax.plot(at, found.mean, label="mean")
    results = np.array([trial.value for trial in optimizer.trials])
    _results(ax, optimizer, _tried(optimizer, x), results, "results" if alone else "results at all settings")
    _scale(ax.xaxis, ax.set_xscale, optimizer, x)
    ax.legend(frameon=False)
    return ax


def surface(optimizer: Optimizer, x: str | None = None, y: str | None = None, axes: Any = None) -> Any:
    """Map the model's mean and its uncertainty over inputs `x` and `y`, the others held at their best.

    It draws on a pair of axes, and returns them.
    """
    rest = (name for name in optimizer.space.dimensions if name not in (x, y))
    x, y = (next(rest, None) if name is None else name for name in (x, y))
    if x is None or y is None or x == y:
        raise ValueError("A surface needs two different inputs. For one, use plots.belief.")
    across, up = _grid(optimizer, x, _POINTS // 4), _grid(optimizer, y, _POINTS // 4)
    found = optimizer.predict(_through_best(optimizer, [{x: a, y: b} for b in up for a in across]))
    if axes is None:
        axes = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")[1]
    failed = np.array([trial.failed for trial in optimizer.trials])
    tried, best = np.array([_tried(optimizer, x), _tried(optimizer, y)]), _through_best(optimizer, [{}])[0]
    maps = ("Mean", found.mean, "viridis"), ("Uncertainty (std)", found.latent_std, "magma")
    for ax, (title, heights, colours) in zip(axes, maps, strict=True):
        labelled(ax, str(x), str(y), title)
        centres = _placed(optimizer, x, across), _placed(optimizer, y, up)
        mesh = ax.pcolormesh(*centres, heights.reshape(len(up), len(across)), cmap=colours, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax)
        ax.plot(*tried[:, ~failed], "o", markersize=4, color="white", markeredgecolor="0.2", clip_on=False)
        ax.plot(*tried[:, failed], "x", color="C3", clip_on=False, in_layout=False)
        star = (_placed(optimizer, name, [best[name]]) for name in (x, y))
        ax.plot(*star, "*", markersize=14, color="C1", markeredgecolor="white", clip_on=False)
        _scale(ax.xaxis, ax.set_xscale, optimizer, x)
        _scale(ax.yaxis, ax.set_yscale, optimizer, y)
    return axes


def _results(ax: Any, optimizer: Optimizer, at: Array, values: Array, label: str = "results") -> None:
    eligible, failed = optimizer.history().eligible, np.isnan(values)
    surprising = np.array([trial.surprising for trial in optimizer.trials], bool)
    ax.plot(at[eligible], values[eligible], ".", color="0.2", alpha=0.6, label=label)
    for rows, marker, colour, name in (
        (~eligible & ~failed, "+", "0.5", "not allowed"),
        (surprising, "o", "C1", "surprising"),
    ):
        if rows.any():
            ax.plot(at[rows], values[rows], marker, color=colour, fillstyle="none", label=name)
    if failed.any():
        frame = ax.get_xaxis_transform()
        ax.plot(at[failed], np.ones(failed.sum()), "x", color="C3", clip_on=False, transform=frame, label="failed")


def _grid(optimizer: Optimizer, name: str, count: int) -> list[Any]:
    dimensions = optimizer.space.dimensions
    if name not in dimensions:
        raise ValueError(f"There is no input {name!r}. Choose from {list(dimensions)}.")
    return dimensions[name].decode(np.unique(dimensions[name].snap(np.linspace(0, 1, count))))


def _through_best(optimizer: Optimizer, changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    best = optimizer.best
    if best is None:
        raise ValueError("There is nothing to draw until a result meets the constraints.")
    return [best.params | change for change in changes]


def _placed(optimizer: Optimizer, name: str, values: list[Any]) -> Array:
    """Return where values lie along an axis: numbers at themselves, and choices at their positions."""
    dimension = optimizer.space.dimensions[name]
    if isinstance(dimension, Choice):
        return dimension.index(np.array([dimension.encode(value) for value in values]))
    return np.array(values, float)


def _tried(optimizer: Optimizer, name: str) -> Array:
    return _placed(optimizer, name, [trial.params[name] for trial in optimizer.trials])


def _scale(axis: Any, set_scale: Any, optimizer: Optimizer, name: str) -> None:
    dimension = optimizer.space.dimensions[name]
    if isinstance(dimension, Choice):
        axis.set_ticks(range(dimension.size), list(map(str, dimension.choices)), parse_math=False)
    elif isinstance(dimension, Real) and dimension.log:
        set_scale("log")
