"""Kernels along learned directions, which need not be the inputs' axes."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import Parameter, changed
from livegp.core.scaling import Scaling
from livegp.core.threads import runs
from livegp.kernels import fused
from livegp.kernels.base import Derivatives, Leaf, Pullback
from livegp.kernels.stationary import of_smoothness

_BLOCK = 128  # rows, whose covariances stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Rotated(Leaf):
    """A Matérn kernel on ``u = (x / spread) @ directions``, with one length scale per direction.

    Fewer directions than columns make it a kernel on an active subspace.

    Parameters
    ----------
    directions
        ``(columns, directions)``, where learning starts; or their number. By default, the axes.
    lengthscale
        In standard deviations of the inputs.
    nu
        0.5, 1.5 or 2.5 for Matérn, ``inf`` for the squared exponential.
    spread
        By default, each column's standard deviation.
    """

    hyperparameters: ClassVar[tuple[str, ...]] = ("variance", "lengthscale", "directions")

    directions: Any = None
    lengthscale: Any = None
    nu: float = field(default=2.5, kw_only=True)
    spread: Any = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.directions, Parameter):
            object.__setattr__(self, "directions", Parameter(self.directions, positive=False))
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5, np.inf):
            raise ValueError(f"{type(self).__name__} takes nu = 0.5, 1.5, 2.5 or inf, got {self.nu!r}.")

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        d, given = len(self.columns), self.directions.value
        if given is None or (given.ndim == 0 and given in range(1, d + 1)):
            given = np.eye(d)[:, : d if given is None else int(given)]
        if given.ndim != 2 or len(given) != d or np.shape(self.lengthscale.value) not in ((), given.shape[1:]):
            raise ValueError(
                f"{type(self).__name__} on {d} columns takes from 1 to {d} directions, or a matrix of {d} rows with "
                f"one in each column, and one length scale for each. Got {self.directions!r}."
            )
        # A random unit vector has entries of this size.
        prior = self.directions.prior or (given.ravel(), d**-0.5)
        directions = replace(self.directions, value=given, bounds=(-1e3, 1e3), prior=prior, positive=False)
        ones = np.ones(given.shape[1])
        lengthscale = self.lengthscale.completed(ones * np.sqrt(d), scaling.doubt, (1e-5, 1e4))
        return {
            "directions": directions,
            "lengthscale": lengthscale.at(ones * lengthscale.value),
            "spread": scaling.spread.take(self.columns) if self.spread is None else np.asarray(self.spread, float),
        }

    def variances(self) -> Array:
        """Return the variance of each term. The directions are dealt evenly to the terms."""
        return np.array([self.variance.value])

    def axes(self) -> Array:
        """Return the directions as they stand, one in each column."""
        return self.directions.value

    def along_axes(self) -> Leaf:
        """Return the stationary kernel that falls off as fast as this bound one along each of the columns."""
        rate = np.linalg.norm(self.axes() / self.lengthscale.value, axis=1) / np.sqrt(len(self.variances()))
        lengthscale, variance = Parameter(self.spread / np.maximum(rate, 1e-3)), Parameter(self.variances().sum())
        plain = changed(of_smoothness(self.nu), lengthscale=lengthscale, variance=variance, columns=self.columns)
        return changed(plain, learned_on=self.learned_on)

    def _gather(self, by_term: Array, in_lengths: Array, in_axes: Array) -> Array:
        """Turn derivatives in each term's variance, each length scale and the flattened `axes` to the parameters'."""
        return np.vstack([by_term, in_lengths, in_axes])

    def _placed(self, X: Array, Z: Array) -> tuple[Array, Array]:
        """Return the standardised rows, and their scaled projections as ``(terms, directions per term, n)``."""
        x = (self.select(X) - (self.select(Z).mean(axis=0) if len(Z) else 0.0)) / self.spread
        u, terms = (self.axes() / self.lengthscale.value).T @ x.T, len(self.variances())
        return x, u.reshape(terms, len(u) // terms, len(X))

    def _add(self, X: Array, Z: Array, K: Array, lower: bool) -> Array:
        A, B = self._placed(X, Z)[1], self._placed(Z, Z)[1]
        fused.add_terms(*of_smoothness(self.nu).profile(), self.variances(), A[None], B[None], K[None], lower)
        return K

    def matrix(self, X: Array, Z: Array) -> Array:
        return self._add(X, Z, np.zeros((len(X), len(Z))), False)

    def diag(self, X: Array) -> Array:
        return np.full(len(X), self.variances().sum())

    def _pulled(self, X: Array, Z: Array, W: Array, total: Array | None = None) -> Array:
        """Return the transposed pullback of `W`. Before it comes that of `total`, summed over the rows."""
        (x, A), (z, B), profile = self._placed(X, Z), self._placed(Z, Z), of_smoothness(self.nu).profile()
        in_variance, in_map = np.zeros((len(A), 1 + len(X))), np.zeros((len(A), 1 + len(X), A.shape[1], x.shape[1]))
        for a, b, own, moved in zip(A, B, in_variance, in_map, strict=True):
            pairs = (_with_ones(b.T)[:, :, None] * _with_ones(z)[:, None]).reshape(len(z), -1)
            for rows in runs(len(X), _BLOCK):
                part = np.ascontiguousarray(a[:, rows])
                value, slope = np.empty((2, part.shape[1], len(Z)))
                fused.correlate(*profile, part, b, value, slope)
                weights = W if len(W) == 1 else W[rows]
                own[1:][rows] = np.vecdot(value, weights)
                moved[1:][rows] = _gap_sums((slope * weights) @ pairs, part.T, x[rows])
                if total is not None:
                    slope *= total[rows]
                    own[0] += np.vdot(value, total[rows])
                    moved[0] += (part * slope.sum(axis=1) - b @ slope.T) @ x[rows]
                    moved[0] += (b * slope.sum(axis=0) - part @ slope) @ z
        in_variance *= self.variances()[:, None]
        in_map *= 2 * self.variances()[:, None, None, None]
        in_axes = np.concatenate(in_map, axis=1).T / self.lengthscale.value[..., None]
        in_lengths = -(in_axes * self.axes()[:, :, None]).sum(axis=0)
        return self._gather(in_variance, in_lengths, in_axes.reshape(-1, in_lengths.shape[1]))

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        others = X if Z is None else Z
        return self.matrix(X, others), lambda W: self._pulled(X, others, W).T[1:]

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        self._add(X, X, K, True)
        return lambda W, alpha: self._pulled(X, X, alpha[None], W)

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        A, B = self._placed(X, Z)[1], self._placed(Z, Z)[1]
        pulled, gradient = np.empty((len(W), len(X), *A.shape[:2])), np.zeros((len(W), *X.shape))
        fused.pull_inputs(*of_smoothness(self.nu).profile(), A, B, np.require(W, float, ["C", "W"]), pulled)
        pulled = (pulled * self.variances()[:, None]).reshape(len(W), len(X), len(A) * A.shape[1])
        gradient[:, :, self.columns] = pulled @ (self.axes() / self.lengthscale.value).T / self.spread
        return gradient


@dataclass(frozen=True, eq=False, repr=False)
class Ridges(Rotated):
    """One smooth term along each of d perpendicular directions: `Additive` in coordinates that are learned.

    The axes are ``diag(stretch) · directions · (I − S/2)⁻¹(I + S/2)``, where S is skew and holds the `turns`. That
    leaves half as many numbers to learn as free directions would. All terms share one length scale.
    """

    hyperparameters = ("variance", "lengthscale", "turns", "stretch", "weights")

    turns: Any = field(default=None, kw_only=True, repr=False)
    stretch: Any = field(default=None, kw_only=True, repr=False)
    weights: Any = field(default=None, kw_only=True)

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        found, d = super().defaults(scaling), len(self.columns)
        if found["directions"].value.shape != (d, d) or np.ndim(self.lengthscale.value):
            raise ValueError(f"Ridges on {d} columns takes {d} directions and one length scale. Leave them out.")
        zero = Parameter(np.zeros(d * (d - 1) // 2), (-9.0, 9.0), (0.0, 1.0), positive=False)
        return found | {
            "lengthscale": self.lengthscale.completed(3.0, 0.7, (1e-3, 1e2)),
            "turns": zero if self.turns.value is None else self.turns,
            "stretch": self.stretch.completed(np.ones(d), 0.05, (0.1, 10.0)),
            "weights": self.weights.completed(np.ones(d), 0.7, (1e-8, 1e4)),
        }

    def variances(self) -> Array:
        return self.variance.value * self.weights.value / len(self.columns)

    def _cayley(self) -> tuple[Array, Array]:
        """Return the axes before they are turned, and ``(I − S/2)⁻¹``."""
        S = np.zeros((len(self.columns),) * 2)
        S[np.tri(len(S), k=-1, dtype=bool)] = self.turns.value
        return self.stretch.value[:, None] * self.directions.value, np.linalg.inv(np.eye(len(S)) - (S - S.T) / 2)

    def axes(self) -> Array:
        start, M = self._cayley()
        return 2 * start @ M - start

    def _gather(self, by_term: Array, in_lengths: Array, in_axes: Array) -> Array:
        (start, M), d = self._cayley(), len(self.columns)
        G = in_axes.T.reshape(-1, d, d)
        in_S = (start @ M).T @ G @ M.T
        in_turns = (in_S - in_S.transpose(0, 2, 1))[:, np.tri(d, k=-1, dtype=bool)]
        return np.vstack(
            [by_term.sum(axis=0), in_lengths.sum(axis=0), in_turns.T, (G * self.axes()).sum(axis=2).T, by_term]
        )


def _with_ones(values: Array) -> Array:
    return np.column_stack([np.ones(len(values)), values])


def _gap_sums(moments: Array, a: Array, x: Array) -> Array:
    """Return ``Σₖ M[i, k] (aᵢ − bₖ) ⊗ (xᵢ − zₖ)`` by row, from `moments` ``Σₖ M[i, k] (1, bₖ) ⊗ (1, zₖ)``."""
    S = moments.reshape(len(x), 1 + a.shape[1], -1)
    S = S[:, :, :1] * x[:, None] - S[:, :, 1:]
    return a[:, :, None] * S[:, :1] - S[:, 1:]
