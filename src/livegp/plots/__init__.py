"""Matplotlib plots of fitted models. Each draws on the axes given, or on new ones, and returns them."""

from livegp.plots.regression import fit, loo, relevance, residuals, samples

__all__ = ["fit", "loo", "relevance", "residuals", "samples"]
