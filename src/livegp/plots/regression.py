"""Plots of a fitted `GPRegressor`."""

from typing import Any, NamedTuple

import numpy as np

from livegp.batch.regression.model import GPRegressor
from livegp.core.arrays import Array
from livegp.core.prediction import Prediction
from livegp.plots.axes import concise_dates, labelled


class _Slice(NamedTuple):
    """A path along one input, with the others held at typical values."""

    ax: Any
    x: Any
    table: dict[str, Any]
    rows_x: Any
    rows: Array  # the training rows, moved onto the path
    discrete: bool


def chosen_inputs(model: GPRegressor, given: list[Any]) -> list[int]:
    """Return the positions of the inputs `given`. Those that are None become the most relevant of the rest."""
    taken = [model.columns_.position(column) for column in given if column is not None]
    shares = list(model.relevance().values()) if None in given else []
    rest = sorted(set(range(len(shares))) - set(taken), key=lambda j: -shares[j])[: given.count(None)]
    if len(set(taken + rest)) < len(given):
        raise ValueError(f"This plot needs {len(given)} different inputs. For one, use plots.fit.")
    rest.sort()
    return [(rest if column is None else taken).pop(0) for column in given]


def _slice(model: GPRegressor, column: Any, ax: Any, title: str) -> _Slice:
    columns, X = model.columns_, model.data_.X
    names, (j,) = [columns.title(k) for k in range(X.shape[1])], chosen_inputs(model, [column])
    discrete, margin = j in columns.levels, 0.1 * np.ptp(X[:, j])
    grid = np.unique(X[:, j]) if discrete else np.linspace(X[:, j].min() - margin, X[:, j].max() + margin, 400)
    # A quantile that is one of the column's own values stays valid for codes and labels.
    typical, along = np.quantile(X, 0.5, axis=0, method="lower"), np.arange(len(names)) == j
    path, rows = np.where(along, grid[:, None], typical), np.where(along, X, typical)
    table = {name: columns.decode(k, path[:, k]) for k, name in enumerate(names)}
    unit = " (s)" if columns.kinds[j] == "duration" else ""
    ax = labelled(ax, names[j] + unit, "target", title + (", other inputs at their medians" if len(names) > 1 else ""))
    if discrete:
        ax.set_xticks(grid, list(map(str, table[names[j]])), parse_math=False)
    if columns.kinds[j] != "date":
        return _Slice(ax, grid, table, X[:, j], rows, discrete)
    ax.xaxis_date()
    concise_dates(ax)
    return _Slice(ax, table[names[j]], table, columns.decode(j, X[:, j]), rows, discrete)


def _targets(model: GPRegressor) -> Array:
    return np.exp(model.data_.y) if model.logged_ else model.data_.y


def _modelled(prediction: Prediction) -> Any:
    """Return a prediction on the scale that is modelled."""
    return getattr(prediction.distribution, "base", prediction)


def _scatter(ax: Any, model: GPRegressor, x: Any, y: Array, label: str | None = None) -> None:
    """Draw the training rows. Gross outliers would flatten the rest, so they are marked on the frame."""
    out = model.outliers_
    ax.plot(np.delete(x, out), np.delete(y, out), ".", color="0.2", alpha=0.6, label=label)
    if len(out):
        edge = (y[out] > np.median(y)).astype(float)
        ax.plot(x[out], edge, "x", color="C3", clip_on=False, transform=ax.get_xaxis_transform(), label="left out")


def fit(model: GPRegressor, column: Any = None, ax: Any = None, level: float = 0.95) -> Any:
    """Draw the mean and band along one input (by default the most relevant), with the training rows.

    With several inputs, each row is drawn at the curve plus its leave-one-out error.
    """
    path = _slice(model, column, ax, "Fit")
    found, X, y = model.predict_dist(path.table), model.data_.X, model.data_.y
    low, high = found.interval(level)
    if path.discrete:
        path.ax.vlines(path.x, low, high, linewidth=12, alpha=0.25, label=f"{level:.0%} band")
    else:
        path.ax.fill_between(path.x, low, high, alpha=0.25, linewidth=0, label=f"{level:.0%} band")
    path.ax.plot(path.x, found.mean, "_" if path.discrete else "-", markersize=24, color="C0", label="mean")
    if X.shape[1] == 1:
        _scatter(path.ax, model, path.rows_x, _targets(model), "rows")
    else:
        y = y + model.posterior_.mean(path.rows) - _modelled(model.loo()).mean
        _scatter(path.ax, model, path.rows_x, np.exp(y) if model.logged_ else y, "rows, adjusted")
    path.ax.legend(frameon=False)
    return path.ax


def samples(
    model: GPRegressor, column: Any = None, ax: Any = None, n: int = 5, prior: bool = False, span: Any = (0, 1)
) -> Any:
    """Draw `n` functions from the posterior, or from the prior, along one input.

    Before `fit`, they come from the kernel's starting values, as `column` runs over `span` with any others at 0.
    """
    if not model.__sklearn_is_fitted__():
        named = [name for leaf in (model.kernel.leaves() if model.kernel else ()) for name in leaf.columns or ()]
        column, x = next(iter(named), 0) if column is None else column, np.linspace(span[0], span[1], 400)
        names = dict.fromkeys([column, *named] if isinstance(column, str) else range(1 + max([column, *named])))
        ax = labelled(ax, column if isinstance(column, str) else f"x{column}", "target", "Prior samples")
        ax.plot(x, model.sample({name: x * (name == column) for name in names}, n, prior=True).T, linewidth=1)
        return ax
    path = _slice(model, column, ax, "Prior samples" if prior else "Posterior samples")
    path.ax.plot(path.x, model.sample(path.table, n, prior).T, "o" if path.discrete else "-", linewidth=1)
    if model.n_features_in_ == 1 and not prior:
        _scatter(path.ax, model, path.rows_x, _targets(model))
    return path.ax


def residuals(model: GPRegressor, ax: Any = None, column: Any = None) -> Any:
    """Draw standardised leave-one-out errors against the prediction, or an input. A funnel or a curve is a fault."""
    found = model.loo()
    modelled, title, x = _modelled(found), "Residuals: 95% belong in the band", found.mean
    if column is None:
        ax = labelled(ax, "leave-one-out prediction", "error / std", title)
    else:
        path = _slice(model, column, ax, title)
        ax, x = labelled(path.ax, path.ax.get_xlabel(), "error / std", title), path.rows_x
    ax.axhspan(-1.96, 1.96, alpha=0.15, linewidth=0)
    ax.axhline(0, color="C0", linewidth=1)
    _scatter(ax, model, x, (model.data_.y - modelled.mean) / modelled.std)
    return ax


def loo(model: GPRegressor, ax: Any = None, level: float = 0.95) -> Any:
    """Draw each target against its leave-one-out prediction and band."""
    found, y = model.loo(), _targets(model)
    low, high = found.interval(level)
    inside = np.delete((low <= y) & (y <= high), model.outliers_).mean()
    ax = labelled(ax, "leave-one-out prediction", "target", f"Leave-one-out: {inside:.0%} inside the {level:.0%} band")
    ax.vlines(found.mean, low, high, alpha=0.25)
    ax.axline((found.mean[0], found.mean[0]), slope=1, color="C0", linewidth=1)
    _scatter(ax, model, found.mean, y)
    return ax


def relevance(model: Any, ax: Any = None, most: int = 20) -> Any:
    """Draw the share of the function's variance that involves each of the `most` relevant inputs."""
    if not hasattr(model, "relevance"):
        raise TypeError(f"plots.relevance takes a model of inputs, such as a GPRegressor; got {type(model).__name__}.")
    shares = model.relevance()
    names = sorted(shares, key=shares.__getitem__)[-most:]
    ax = labelled(ax, "share of the variance", "", "Relevance")
    ax.barh(range(len(names)), [shares[name] for name in names])
    ax.set_yticks(range(len(names)), names, parse_math=False)
    return ax
