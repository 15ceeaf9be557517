"""Matplotlib plots of fitted models. Each draws on the axes given, or on new ones, and returns them."""

from livegp.plots.axes import checked
from livegp.plots.classes import chains, reliability
from livegp.plots.optimisation import acquisition, belief, convergence, pareto, surface
from livegp.plots.regression import fit, loo, relevance, residuals, samples
from livegp.plots.spatial import map, variogram

__all__ = [
    "acquisition",
    "belief",
    "chains",
    "convergence",
    "fit",
    "loo",
    "map",
    "pareto",
    "relevance",
    "reliability",
    "residuals",
    "samples",
    "surface",
    "variogram",
]

globals().update({name: checked(globals()[name]) for name in __all__})
