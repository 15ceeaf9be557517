"""Matplotlib plots of fitted models. Each draws on the axes given, or on new ones, and returns them."""

from livegp.plots.classes import chains, reliability
from livegp.plots.optimisation import acquisition, belief, convergence, pareto, surface
from livegp.plots.regression import fit, loo, relevance, residuals, samples

__all__ = [
    "acquisition",
    "belief",
    "chains",
    "convergence",
    "fit",
    "loo",
    "pareto",
    "relevance",
    "reliability",
    "residuals",
    "samples",
    "surface",
]
