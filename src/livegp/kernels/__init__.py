"""Covariance functions. Combine them with ``+`` and ``*``; the same objects serve every model."""

from livegp.kernels.base import Constant, Kernel, Leaf, Product, Sum
from livegp.kernels.basic import Linear, Periodic, White
from livegp.kernels.stationary import RBF, Matern, RationalQuadratic, Stationary

__all__ = [
    "RBF",
    "Constant",
    "Kernel",
    "Leaf",
    "Linear",
    "Matern",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Stationary",
    "Sum",
    "White",
]
