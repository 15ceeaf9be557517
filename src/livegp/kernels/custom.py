"""The short way to a kernel of one's own: write the formula, and derivatives are taken numerically."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import changed, flatten, rebuild
from livegp.core.scaling import Scaling
from livegp.kernels.base import Leaf, Pullback

_STEP = 1e-5  # about the cube root of the rounding error, which is best for central differences


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Leaf):
    """``k = variance · formula(A, B, **hyperparameters)``.

    A subclass is a frozen dataclass that lists its `hyperparameters` after ``"variance"``, declares each as
    a field whose default is where learning starts, and defines `formula`.
    """

    @abstractmethod
    def formula(self, A: Array, B: Array, *args: Any, **values: Any) -> Array:
        """Return the ``(len(A), len(B))`` matrix for rows of the kernel's columns, in the user's units."""

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        completed = {}
        for name in self.hyperparameters[1:]:
            parameter = getattr(self, name)
            size = 1.0 if parameter.value is None else np.abs(parameter.value) + (not parameter.positive)
            width, span = (2.0, (1e-5, 1e5)) if parameter.positive else (3 * size, (-1e3, 1e3))
            completed[name] = parameter.completed(size, width, span)
        return completed

    def _formula(self, X: Array, Z: Array) -> Array:
        values = {name: getattr(self, name).plain() for name in self.hyperparameters[1:]}
        K = np.asarray(self.formula(self.select(X), self.select(Z), **values), dtype=float)
        if K.shape != (len(X), len(Z)):
            raise ValueError(f"{type(self).__name__}.formula must return shape {(len(X), len(Z))}, got {K.shape}.")
        return self.variance.value * K

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        others = X if Z is None else Z
        K = self._formula(X, others)

        def pullback(W: Array) -> Array:
            parameters = [changed(parameter, fixed=False) for parameter in self.parameters().values()]
            theta = flatten(parameters).theta
            columns = [(W * K).sum(axis=1)]
            for step in _STEP * np.eye(len(theta))[1:]:
                up, down = (self.with_parameters(rebuild(parameters, theta + s)) for s in (step, -step))
                columns.append((W * (up._formula(X, others) - down._formula(X, others))).sum(axis=1) / (2 * _STEP))
            return np.column_stack(columns)

        return K, pullback

    def diag(self, X: Array) -> Array:
        blocks = np.split(X, range(64, len(X), 64))
        return np.concatenate([self._formula(block, block).diagonal() for block in blocks])

    def diag_gradient(self, X: Array) -> Array:
        return self.differenced(self.diag, X, X)
