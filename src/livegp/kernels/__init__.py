"""Covariance functions. Combine them with ``+`` and ``*``; the same objects serve every model."""

from livegp.kernels.additive import Additive
from livegp.kernels.base import Constant, Kernel, Leaf, Product, Sum
from livegp.kernels.basic import Linear, Periodic, White
from livegp.kernels.convolutional import Convolutional
from livegp.kernels.custom import Custom
from livegp.kernels.discrete import Categorical, Delta, Discrete, Graph, Hierarchical, Ordinal
from livegp.kernels.fidelity import fidelities
from livegp.kernels.rotated import Ridges, Rotated
from livegp.kernels.sphere import Sphere
from livegp.kernels.stationary import RBF, Matern, RationalQuadratic, Stationary

__all__ = [
    "RBF",
    "Additive",
    "Categorical",
    "Constant",
    "Convolutional",
    "Custom",
    "Delta",
    "Discrete",
    "Graph",
    "Hierarchical",
    "Kernel",
    "Leaf",
    "Linear",
    "Matern",
    "Ordinal",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Ridges",
    "Rotated",
    "Sphere",
    "Stationary",
    "Sum",
    "White",
    "fidelities",
]
