"""A kernel that the user gave, in the user's units, made to work on the unit cube and standardised results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from livegp import kernels
from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, fixed
from livegp.core.scaling import Scaling, center_and_spread
from livegp.inference.exact import Prior
from livegp.kernels.base import Pullback
from livegp.optimize.dimensions import Choice, Dimension, Real
from livegp.optimize.space import Space
from livegp.optimize.surrogates import with_mean_and_noise


def user_prior(space: Space, kernel: Any, y: Array) -> Prior:
    """Return the prior with this kernel for results like `y`. It gets a factor for the categories that it ignores."""
    if not isinstance(kernel, kernels.Kernel):
        raise ValueError(f"kernel must be None or made from livegp.kernels, such as kernels.Matern(), got {kernel!r}.")
    dimensions, labels = list(space.dimensions.values()), np.flatnonzero(space.unordered).tolist()
    low, high = np.transpose([_ends(dimension) for dimension in dimensions])
    scaling = Scaling(
        (low + high) / 2,
        (high - low) / 12**0.5,
        names=tuple(space.dimensions),
        default_columns=tuple(np.flatnonzero(~space.unordered).tolist()),
        levels={j: choice.choices for j, choice in enumerate(dimensions) if isinstance(choice, Choice)},
    )
    variance = float(center_and_spread(y)[1]) ** 2
    bound = kernel.bind(scaling, variance)
    if ignored := [j for j in labels if not any(j in leaf.columns for leaf in bound.leaves())]:
        bound *= kernels.Categorical(columns=ignored).bind(scaling, None)
    standardised = kernels.Constant(fixed(1 / variance)).bind(scaling, None) * bound
    return with_mean_and_noise(_OnCube(standardised, low, high - low, labels), scaling)


def _ends(dimension: Dimension) -> Array:
    """Return what the kernel sees at the coordinates 0 and 1: a number, its logarithm to base 10, or a position."""
    if not isinstance(dimension, Real):
        return np.array([-0.5, dimension.size - 0.5])
    ends = dimension.relaxed(np.array([0.0, 1.0]))
    return np.log10(ends) if dimension.log else ends


@dataclass(frozen=True, eq=False)
class _OnCube(kernels.Kernel):
    """A bound kernel of ``low + width · u``, which is a whole number in the columns of `labels`."""

    kernel: kernels.Kernel
    low: Array
    width: Array
    labels: list[int]

    def _inputs(self, U: Array) -> Array:
        X = self.low + self.width * U
        X[:, self.labels] = np.rint(X[:, self.labels])
        return X

    def bind(self, scaling: Scaling, variance: float | None) -> Self:
        return self

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        return self.kernel.evaluate(self._inputs(X), None if Z is None else self._inputs(Z))

    def matrix(self, X: Array, Z: Array) -> Array:
        return self.kernel.matrix(self._inputs(X), self._inputs(Z))

    def diag(self, X: Array) -> Array:
        return self.kernel.diag(self._inputs(X))

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        return self.width * self.kernel.input_gradient(self._inputs(X), self._inputs(Z), W)

    def diag_gradient(self, X: Array) -> Array:
        return self.width * self.kernel.diag_gradient(self._inputs(X))

    def leaves(self) -> list[kernels.Leaf]:
        return self.kernel.leaves()

    def mapped(self, function: Callable[[kernels.Leaf], kernels.Kernel]) -> Self:
        return replace(self, kernel=self.kernel.mapped(function))

    def _with(self, parameters: Iterator[Parameter]) -> Self:
        return replace(self, kernel=self.kernel._with(parameters))
