"""The plots of geostatistics, for a fitted `GPRegressor`."""

from typing import Any

import numpy as np

from livegp.batch.regression.model import GPRegressor
from livegp.batch.regression.variogram import sphere_of
from livegp.core.checks import check_choice
from livegp.plots.axes import labelled
from livegp.plots.regression import chosen_inputs

_POINTS = 80  # along each side of a map


def variogram(model: GPRegressor, columns: Any = None, ax: Any = None, bins: int = 15) -> Any:
    """Draw the rows' semivariance by distance, and what the model expects of the same pairs."""
    found = model.variogram(columns, bins)
    ax = labelled(ax, "distance", "semivariance", "Variogram")
    ax.scatter(found.distance, found.empirical, 10 + 60 * found.pairs / found.pairs.max(), "0.2", label="rows")
    ax.plot(found.distance, found.fitted, label="model")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def map(model: GPRegressor, x: Any = None, y: Any = None, ax: Any = None, show: str = "mean") -> Any:
    """Draw the ``"mean"`` or the ``"std"`` over two inputs, with the rows' places. Others are held at their medians.

    By default the two are longitude and latitude under `kernels.Sphere`, and otherwise the most relevant.
    """
    check_choice("show", show, ("mean", "std"))
    columns, X, sphere = model.columns_, model.data_.X, sphere_of(model.prior_)
    pair = chosen_inputs(model, list(sphere.columns[::-1]) if sphere and x is None and y is None else [x, y])
    if any(j in columns.levels for j in pair):
        raise ValueError("A map needs two inputs that hold numbers or dates. Name them with x= and y=.")
    sides = [np.linspace(X[:, j].min(), X[:, j].max(), _POINTS) for j in pair]
    grid = np.tile(np.quantile(X, 0.5, axis=0, method="lower"), (_POINTS**2, 1))
    grid[:, pair] = np.column_stack([side.ravel() for side in np.meshgrid(*sides)])
    found = model.predict_dist({columns.title(j): columns.decode(j, values) for j, values in enumerate(grid.T)})
    ax = labelled(ax, columns.title(pair[0]), columns.title(pair[1]), f"Predicted {show}")
    edges = [columns.decode(j, side) for j, side in zip(pair, sides, strict=True)]
    ax.figure.colorbar(ax.pcolormesh(*edges, getattr(found, show).reshape(_POINTS, -1), shading="gouraud"), ax=ax)
    ax.plot(*(columns.decode(j, X[:, j]) for j in pair), ".", color="white", markeredgecolor="0.2", markeredgewidth=0.4)
    return ax
