"""Simulations or measurements of one quantity at several levels of accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter
from livegp.core.scaling import Scaling
from livegp.kernels.base import Kernel, Pullback, Sum
from livegp.kernels.discrete import Discrete, label_keys, plain_labels
from livegp.kernels.stationary import RBF


@dataclass(frozen=True, eq=False, repr=False)
class Inherited(Discrete):
    """``k = a(x) a(z)``, where a is 0 below the level `first`, 1 at it, and one of the `factors` at each above it."""

    hyperparameters = ("variance", "factors")

    levels: Any = ()
    first: int = 0
    factors: Any = None
    _keys: Any = None

    def labels(self) -> tuple[Any, ...]:
        return self.levels

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        return {"_keys": label_keys(self.levels, scaling, self.columns[0])}

    def _loadings(self, X: Array) -> tuple[Array, Array]:
        """Return a at each row, and its slopes in the factors."""
        at = np.equal.outer(self.select(X)[:, 0], self._keys)
        if not (known := at.any(axis=1)).all():
            raise ValueError(f"Row {known.argmin()} has a fidelity that is not among {list(self.levels)}. List it.")
        return at[:, self.first :] @ np.append(1.0, self.factors.value), at[:, self.first + 1 :]

    def diag(self, X: Array) -> Array:
        return self.variance.value * self._loadings(X)[0] ** 2

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        (a, in_a), (b, in_b) = self._loadings(X), self._loadings(X if Z is None else Z)

        def pullback(W: Array) -> Array:
            along = (W @ b)[:, None]
            return self.variance.value * np.hstack([a[:, None] * along, in_a * along + a[:, None] * (W @ in_b)])

        return self.variance.value * np.outer(a, b), pullback

    def __repr__(self) -> str:
        return f"Inherited(from {self.levels[self.first]!r}, factors={self.factors!r})"


def fidelities(levels: Sequence[Any], column: Any, kernel: Kernel | None = None) -> Kernel:
    """Return the kernel of co-kriging: each level is a learned multiple of those below, plus a function of its own.

    That is Kennedy and O'Hagan's (2000) model, learned from all levels at once, so their rows need not coincide.

    Parameters
    ----------
    levels
        The values of `column`, from the cheapest to the most accurate.
    kernel
        Of each level's own function, on the other inputs; by default `RBF`.
    """
    levels = plain_labels(levels)
    if len(set(levels)) != len(levels) or len(levels) < 2:
        raise ValueError(f"fidelities takes two or more different levels, from the cheapest up; got {list(levels)}.")
    terms = []
    for first in range(len(levels)):
        factors = Parameter(np.ones(len(levels) - 1 - first), (-1e6, 1e6), (1.0, 3.0), positive=False)
        terms.append((kernel or RBF()) * Inherited(levels, first, factors, columns=column))
    return Sum.of(*terms)
