"""Plots of a `StreamGP` or an `EnKFGP`, from what the model has recorded of itself."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import whole
from livegp.core.prediction import MOMENTS, Prediction
from livegp.online.enkf.model import EnKFGP
from livegp.online.kalman.model import StreamGP
from livegp.online.scores import UNSCORED, recent_rows
from livegp.plots.axes import labelled

Streaming = StreamGP | EnKFGP

_WINDOW = 100  # rows behind each point of a running ratio, which is then good to 7%
_HEALTHY = 0.8, 1.2  # the customary range of spread over error
_MEMBERS = 10  # drawn with a fit: enough to show their variety, and few enough to follow one


def _recorded(model: Streaming) -> tuple[Array, Array]:
    """Return the numbers of the latest readings, and the rows of `recent_rows`."""
    recent, rows = recent_rows(model._scorecard), int(model._scorecard["rows"][0])
    if not rows:
        raise ValueError(f"There is nothing to draw yet. Let the model learn more than {UNSCORED} rows.")
    return np.arange(rows - recent.shape[1], rows) + UNSCORED + 1, recent


def _along(model: Streaming, column: Any) -> tuple[int, str, Array, Array]:
    """Return the position and name of an input, by default the first, and the latest inputs with their errors."""
    _recorded(model)
    assert model._inputs is not None
    names, keys = model._inputs.column_names, list(model._inputs.keys)
    if not keys:
        raise ValueError("This model has no inputs to draw against. Draw its forecast(), or plots.residuals(model).")
    if column not in (None, *keys, *range(len(keys))):
        raise ValueError(f"column must be one of {keys} or a position, got {column!r}.")
    j, (X, z) = keys.index(column) if column in keys else column or 0, model._recent_errors()
    if not len(X):
        raise ValueError("Each of the latest rows lacks an input, so there is no place to draw it.")
    return j, names[j], X, z


def _path(model: Streaming, column: Any, ax: Any, title: str) -> tuple[Any, int, Array]:
    """Return axes, an input's position, and rows along it with the other inputs at their recent medians."""
    j, name, X, _ = _along(model, column)
    if len(np.unique(X[:, j])) <= 2 and column is None:  # a label or a switch has no curve, so try the others
        j, name, X, _ = _along(model, int(np.argmax([len(np.unique(values)) for values in X.T])))
    reach = np.append(X[:, j], model.inducing_points[:, j] if isinstance(model, EnKFGP) else [])
    path = np.tile(np.quantile(X, 0.5, axis=0, method="lower"), (400, 1))
    path[:, j] = np.linspace(reach.min(), reach.max(), len(path)) + np.ptp(reach) * np.linspace(-0.1, 0.1, len(path))
    return labelled(ax, name, "target", title + ", other inputs at their medians" * (X.shape[1] > 1)), j, path


def _now(model: Streaming, path: Array) -> Array:
    return np.full(len(path), model._clock.read_one(None)[0])


def fit(model: Streaming, column: Any = None, ax: Any = None, level: float = 0.95) -> Any:
    """For a streaming model: its present mean and band along one input, with any members and inducing points."""
    ax, j, path = _path(model, column, ax, "Fit")
    found = model._observed(Prediction.of(model._predict(path, _now(model, path)), MOMENTS))
    ax.fill_between(path[:, j], *found.interval(level), alpha=0.25, linewidth=0, label=f"{level:.0%} band")
    ax.plot(path[:, j], found.mean, color="C0", label="mean", zorder=3)
    if isinstance(model, EnKFGP):
        ax.plot(path[:, j], model._members(path, _now(model, path))[:_MEMBERS].T, color="C1", linewidth=0.5)[
            0
        ].set_label("members")
        Z, foot = model.inducing_points[:, j], ax.get_xaxis_transform()
        ax.plot(Z, np.full(len(Z), 0.02), "|", color="0.2", transform=foot, label="inducing points")
    ax.legend(frameon=False)
    return ax


def samples(model: EnKFGP, column: Any = None, ax: Any = None, n: int = 5) -> Any:
    """For an `EnKFGP`: the first `n` members along one input."""
    n = whole("n", n, 1, model.n_members)
    ax, j, path = _path(model, column, ax, "Members")
    ax.plot(path[:, j], model._members(path, _now(model, path))[:n].T, linewidth=1)
    return ax


def residuals(model: Streaming, ax: Any = None, column: Any = None) -> Any:
    """For a streaming model: its latest standardised one-step errors against an input, or else in their order."""
    if column is None:
        name, (x, (z, *_)) = "reading", _recorded(model)
    else:
        j, name, X, z = _along(model, column)
        x = X[:, j]
    ax = labelled(ax, name, "error / std", "Residuals: 95% belong in the band")
    ax.axhspan(-1.96, 1.96, alpha=0.15, linewidth=0)
    ax.axhline(0, color="C0", linewidth=1)
    ax.plot(x, z, ".", color="0.2", alpha=0.6)
    ax.set_yscale("symlog", linthresh=4, linscale=4)  # spikes would flatten the rest
    ax.set_yticks([-4, -2, 0, 2, 4], ["−4", "−2", "0", "2", "4"])
    return ax


def hyperparameters(model: Streaming, ax: Any = None) -> Any:
    """Draw each hyperparameter against the rows learned, with the range that holds 90% of any members."""
    if not (paths := model.hyperparameter_paths()):
        raise ValueError("No hyperparameters have been learned yet. Let the model learn more rows, or free some.")
    ax = labelled(ax, "rows learned", "value", "Hyperparameters")
    for name, (rows, low, median, high) in ((name, path.T) for name, path in paths.items()):
        (line,) = ax.plot(rows, median, label=name)
        ax.fill_between(rows, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set_yscale("log" if all((path > 0).all() for path in paths.values()) else "symlog")
    for text in ax.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    return ax


def spread(model: Streaming, ax: Any = None) -> Any:
    """Draw the predicted spread over the error, on the latest 100 readings at each. Far below 1 is collapse."""
    rows, (z, *_) = _recorded(model)
    squares = np.convolve(z * z, np.ones(_WINDOW))[: len(z)] / np.minimum(np.arange(1, len(z) + 1), _WINDOW)
    ax = labelled(ax, "reading", "spread / error", "Spread over error: healthy in the band")
    ax.axhspan(*_HEALTHY, alpha=0.15, linewidth=0)
    ax.semilogy(rows, np.maximum(squares, 1e-18) ** -0.5)
    return ax


def gain(model: Streaming, ax: Any = None) -> Any:
    """Draw the share of each latest error by which the prediction moved. It should not vanish while errors are high."""
    rows = _recorded(model)[0]
    ax = labelled(ax, "reading", "gain", "Gain")
    ax.semilogy(rows, model.gains(), ".", markersize=3)
    return ax
