"""Matplotlib plots of fitted models. Each draws on the axes given, or on new ones, and returns them."""

from livegp.plots import streaming
from livegp.plots.axes import checked
from livegp.plots.classes import chains, reliability
from livegp.plots.optimisation import acquisition, belief, convergence, pareto, surface
from livegp.plots.regression import fit, loo, relevance, residuals, samples
from livegp.plots.spatial import map, variogram
from livegp.plots.streaming import gain, hyperparameters, spread

__all__ = [
    "acquisition",
    "belief",
    "chains",
    "convergence",
    "fit",
    "gain",
    "hyperparameters",
    "loo",
    "map",
    "pareto",
    "relevance",
    "reliability",
    "residuals",
    "samples",
    "spread",
    "surface",
    "variogram",
]

_SHARED = fit, residuals, samples  # with streaming models
globals().update({name: checked(globals()[name]) for name in __all__})
globals().update({plot.__name__: checked(plot, getattr(streaming, plot.__name__)) for plot in _SHARED})
