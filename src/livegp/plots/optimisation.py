"""Plots of an `Optimizer`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import whole
from livegp.core.prediction import Prediction
from livegp.optimize.dimensions import Choice, Real
from livegp.optimize.optimizer import Optimizer
from livegp.optimize.pareto import bounding_box, hypervolume
from livegp.plots.axes import labelled, pyplot

_POINTS = 300  # along one input; a quarter as many along each of two
_DEPTH = 10.0  # of log utility that is shown; far from any promise it falls by thousands


def convergence(optimizer: Optimizer, ax: Any = None) -> Any:
    """Draw each result in order, and the best so far. Failures are marked on the frame.

    With several objectives it draws the hypervolume so far.
    """
    values, history = _values(optimizer, 0), optimizer.history()
    number, several = np.arange(1, len(values) + 1), len(optimizer.signs) > 1
    ax = labelled(ax, "evaluation", "hypervolume" if several else "result", "Convergence")
    if several:
        values = _volumes(history.losses, history.eligible)
    running = np.fmin if optimizer.direction == "minimize" else np.fmax
    best = running.accumulate(np.where(history.eligible, values, np.nan))
    ax.step(number, best, where="post", label="best so far")
    _results(ax, optimizer, number, values)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(frameon=False)
    return ax


def _volumes(losses: Array, eligible: Any) -> Array:
    """Return the hypervolume after each trial, within the bounding box of the final front."""
    volumes = np.zeros(len(losses))
    if eligible.any():
        box, front = bounding_box(losses[eligible], losses), losses[:0]
        for row in np.flatnonzero(eligible):
            if not (front <= losses[row]).all(axis=1).any():
                front = np.vstack([front[(front < losses[row]).any(axis=1)], losses[row]])
                volumes[row:] = hypervolume(front, *box)
    return volumes


def pareto(optimizer: Optimizer, x: int = 0, y: int = 1, ax: Any = None, names: Sequence[str] | None = None) -> Any:
    """Draw the results in objectives `x` and `y`, and the Pareto front. A third objective colours the front."""
    _values(optimizer, 0)
    count = len(optimizer.signs)
    if count == 1 or x == y:
        raise ValueError("A Pareto front needs two different objectives. For one, use plots.convergence.")
    across, up = _values(optimizer, x), _values(optimizer, y)
    names = [f"objective {j}" for j in range(count)] if names is None else names
    if len(names) != count:
        raise ValueError(f"names must hold one name for each of the {count} objectives, got {names!r}.")
    labels = [f"{name} ({direction})" for name, direction in zip(names, optimizer.direction, strict=True)]
    ax = labelled(ax, labels[x], labels[y], "Pareto front")
    _results(ax, optimizer, across, up)
    front = np.reshape([trial.value for trial in optimizer.pareto], (-1, count))
    if count == 2:
        front = front[np.argsort(optimizer.signs[x] * front[:, x])]
        ax.step(front[:, x], front[:, y], "o-", where="post", label="front")
    else:
        third = min(set(range(count)) - {x, y})
        dots = ax.scatter(front[:, x], front[:, y], c=front[:, third], zorder=3, label="front")
        ax.figure.colorbar(dots, ax=ax).set_label(labels[third], parse_math=False)
    ax.legend(frameon=False)
    return ax


def belief(optimizer: Optimizer, x: str | None = None, ax: Any = None, level: float = 0.95, objective: int = 0) -> Any:
    """Draw the model's mean and the band of the true value along input `x`, the others held at their best."""
    results = _values(optimizer, objective)
    x = next(iter(optimizer.space.dimensions)) if x is None else x
    values, best = _grid(optimizer, x, _POINTS), _best(optimizer, objective)
    mean, std = _predicted(optimizer, [best | {x: value} for value in values], objective)
    at, (low, high) = _placed(optimizer, x, values), Prediction(mean, std, std).interval(level)
    alone = len(optimizer.space) == 1
    ax = labelled(ax, str(x), "result", "Model" if alone else "Model, other inputs at their best")
    if isinstance(optimizer.space.dimensions[x], Choice):
        ax.vlines(at, low, high, linewidth=12, alpha=0.25, label=f"{level:.0%} band")
        ax.plot(at, mean, "_", markersize=24, label="mean")
    else:
        ax.fill_between(at, low, high, alpha=0.25, linewidth=0, label=f"{level:.0%} band")
        ax.plot(at, mean, label="mean")
    _results(ax, optimizer, _tried(optimizer, x), results, "results" if alone else "results at all settings")
    _scale(ax.xaxis, ax.set_xscale, optimizer, x)
    ax.legend(frameon=False)
    return ax


def surface(
    optimizer: Optimizer, x: str | None = None, y: str | None = None, axes: Any = None, objective: int = 0
) -> Any:
    """Map the model's mean and its uncertainty over inputs `x` and `y`, the others held at their best.

    It draws on a pair of axes, and returns them.
    """
    _values(optimizer, objective)
    grids, best = _plane(optimizer, x, y), _best(optimizer, objective)
    mean, std = _predicted(optimizer, _through(best, grids), objective)
    if axes is None:
        axes = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")[1]
    maps = ("Mean", mean, "viridis"), ("Uncertainty (std)", std, "magma")
    for ax, (title, heights, colours) in zip(axes, maps, strict=True):
        _map(ax, optimizer, grids, best, title, heights, colours)
    return axes


def acquisition(optimizer: Optimizer, x: str | None = None, y: str | None = None, ax: Any = None) -> Any:
    """Map the log acquisition function over inputs `x` and `y`, through the next point, which is the star.

    With only one input, or only `x` named, it draws a curve. What the known constraints forbid is left blank.
    """
    _values(optimizer, 0)
    point, curve = optimizer.peek(), y is None and (x is not None or len(optimizer.space) == 1)
    x = next(iter(point)) if curve and x is None else x
    grids: dict[Any, list[Any]] = {x: _grid(optimizer, x, _POINTS)} if curve else _plane(optimizer, x, y)
    utility = np.ma.masked_invalid(optimizer.utility([point, *_through(point, grids)]))
    utility = np.ma.maximum(utility, utility.max() - _DEPTH)
    if not curve:
        return _map(ax, optimizer, grids, point, "Log acquisition", utility[1:], "cividis")
    ax, (name,) = labelled(ax, str(x), "log acquisition", "Acquisition"), grids
    style = "o" if isinstance(optimizer.space.dimensions[name], Choice) else "-"
    ax.plot(_placed(optimizer, name, grids[name]), utility[1:], style)
    ax.plot(_placed(optimizer, name, [point[name]]), utility[:1], "*", markersize=14, label="next")
    _scale(ax.xaxis, ax.set_xscale, optimizer, name)
    ax.legend(frameon=False)
    return ax


def _values(optimizer: Optimizer, objective: int) -> Array:
    """Return each trial's result in one objective."""
    objective = whole("objective", objective, 0, len(optimizer.signs) - 1)
    return optimizer.signs[objective] * optimizer.history().measured[:, objective]


def _predicted(optimizer: Optimizer, points: list[dict[str, Any]], objective: int) -> list[Array]:
    found = optimizer.predict(points)
    return [np.reshape(part, (len(points), -1))[:, objective] for part in (found.mean, found.latent_std)]


def _plane(optimizer: Optimizer, x: str | None, y: str | None) -> dict[Any, list[Any]]:
    rest = (name for name in optimizer.space.dimensions if name not in (x, y))
    x, y = (next(rest, None) if name is None else name for name in (x, y))
    if x is None or y is None or x == y:
        raise ValueError("A surface needs two different inputs. For one, use plots.belief.")
    return {name: _grid(optimizer, name, _POINTS // 4) for name in (x, y)}


def _through(point: dict[str, Any], grids: dict[Any, list[Any]]) -> list[dict[str, Any]]:
    """Return `point` with each combination of the grids' values. The first grid changes fastest."""
    points = [point]
    for name, values in grids.items():
        points = [other | {name: value} for value in values for other in points]
    return points


def _map(
    ax: Any, optimizer: Optimizer, grids: Any, star: dict[str, Any], title: str, heights: Array, colours: str
) -> Any:
    x, y = grids
    ax = labelled(ax, str(x), str(y), title)
    centres = (_placed(optimizer, name, values) for name, values in grids.items())
    mesh = ax.pcolormesh(*centres, heights.reshape(len(grids[y]), -1), cmap=colours, shading="nearest")
    ax.figure.colorbar(mesh, ax=ax)
    failed = np.array([trial.failed for trial in optimizer.trials])
    tried = np.array([_tried(optimizer, x), _tried(optimizer, y)])
    ax.plot(*tried[:, ~failed], "o", markersize=4, color="white", markeredgecolor="0.2", clip_on=False)
    ax.plot(*tried[:, failed], "x", color="C3", clip_on=False, in_layout=False)
    place = (_placed(optimizer, name, [star[name]]) for name in grids)
    ax.plot(*place, "*", markersize=14, color="C1", markeredgecolor="white", clip_on=False)
    _scale(ax.xaxis, ax.set_xscale, optimizer, x)
    _scale(ax.yaxis, ax.set_yscale, optimizer, y)
    return ax


def _results(ax: Any, optimizer: Optimizer, at: Array, values: Array, label: str = "results") -> None:
    eligible, failed = optimizer.history().eligible, np.array([trial.failed for trial in optimizer.trials], bool)
    surprising = np.array([trial.surprising for trial in optimizer.trials], bool)
    ax.plot(at[eligible], values[eligible], ".", color="0.2", alpha=0.6, label=label)
    for rows, marker, colour, name in (
        (~eligible & ~failed, "+", "0.5", "not allowed"),
        (surprising, "o", "C1", "surprising"),
    ):
        if rows.any():
            ax.plot(at[rows], values[rows], marker, color=colour, fillstyle="none", label=name)
    if (failed := failed & ~np.isnan(at)).any():
        frame = ax.get_xaxis_transform()
        ax.plot(at[failed], np.ones(failed.sum()), "x", color="C3", clip_on=False, transform=frame, label="failed")


def _grid(optimizer: Optimizer, name: Any, count: int) -> list[Any]:
    dimensions = optimizer.space.dimensions
    if name not in dimensions:
        raise ValueError(f"There is no input {name!r}. Choose from {list(dimensions)}.")
    return dimensions[name].decode(np.unique(dimensions[name].snap(np.linspace(0, 1, count))))


def _best(optimizer: Optimizer, objective: int) -> dict[str, Any]:
    history = optimizer.history()
    if not history.eligible.any():
        raise ValueError("There is nothing to draw until a result meets the constraints.")
    best = optimizer.best if len(optimizer.signs) == 1 else None
    return (best or optimizer.trials[history.lowest(objective)]).params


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
