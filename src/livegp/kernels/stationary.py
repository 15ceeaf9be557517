"""Kernels that depend on the scaled distance ``r² = Σⱼ ((xⱼ − zⱼ) / lengthscaleⱼ)²`` alone."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import fused, profiles
from livegp.kernels.base import Derivatives, Leaf, Lowered, Pullback


class Radial(Leaf):
    """A leaf whose `lowered` terms are profiles of a distance, so that the loops of `fused` can run it."""

    def scaled(self, form: Lowered, X: Array, Z: Array) -> Array:
        """Return `X` as ``(terms, columns per term, n)``. Centring on `Z` keeps the digits of large offsets."""
        points = (self.select(X) - (Z[0].take(self.columns) if len(Z) else 0.0)) / form.lengthscale
        terms = len(form.variances)
        return np.ascontiguousarray(points.T).reshape(terms, len(self.columns) // terms, len(X))

    @abstractmethod
    def _gather(self, by_term: Array) -> Array:
        """Turn derivatives in each term's log variance and length scales, ``(terms, ·, m)``, to ``(parameters, m)``."""

    def matrix(self, X: Array, Z: Array) -> Array:
        form, K = self.lowered(), np.zeros((len(X), len(Z)))
        A, B = self.scaled(form, X, Z), self.scaled(form, Z, Z)
        fused.add_terms(form.kind, form.shape, form.variances, A[None], B[None], K[None], False)
        return K

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        form = self.lowered()
        if form.shape:  # the fused loop has no derivative in it
            return super().accumulate(X, K)
        terms, width, n = (A := self.scaled(form, X, X)).shape
        fused.add_terms(form.kind, form.shape, form.variances, A[None], A[None], K[None], True)

        def derivatives(W: Array, alpha: Array) -> Array:
            totals, V = np.zeros((terms, 1 + width)), np.zeros((terms, 1 + width, n))
            fused.pull_triangle(form.kind, form.shape, A, W, alpha, totals, V)
            joined = np.concatenate([totals[:, :, None], V], axis=2) * form.variances[:, None, None]
            joined[:, 1:] *= -2
            return self._gather(joined)

        return derivatives

    def input_gradient(self, X: Array, Z: Array, W: Array) -> Array:
        form = self.lowered()
        A, B = self.scaled(form, X, Z), self.scaled(form, Z, Z)
        pulled, gradient = np.empty((len(W), len(X), *A.shape[:2])), np.zeros((len(W), *X.shape))
        fused.pull_inputs(form.kind, form.shape, A, B, np.require(W, float, ["C", "W"]), pulled)
        pulled *= form.variances[:, None]
        gradient[:, :, self.columns] = pulled.reshape(len(W), len(X), len(self.columns)) / form.lengthscale
        return gradient


@dataclass(frozen=True, eq=False, repr=False)
class Stationary(Radial):
    """``k = variance · profile(r²)``.

    Parameters
    ----------
    lengthscale
        None learns one per column. A single number is shared by all columns; a sequence gives one each.
    """

    hyperparameters: ClassVar[tuple[str, ...]] = ("variance", "lengthscale")

    lengthscale: Any = None

    @abstractmethod
    def profile(self) -> tuple[int, float]:
        """Return the `kind` and `shape` arguments of `livegp.kernels.profiles.profile`."""

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        self.check_per_column("lengthscale")
        # Distances grow as √d, so this keeps the prior correlation of two rows the same in any dimension.
        typical = scaling.spread.take(self.columns) * np.sqrt(len(self.columns))
        return {"lengthscale": self.lengthscale.completed(typical, scaling.doubt, (1e-5, 1e4))}

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        form, others = self.lowered(), X if Z is None else Z
        B = self.scaled(form, others, others)[0]
        A = B if Z is None else self.scaled(form, X, Z)[0]
        K, slope = np.empty((len(X), len(others))), np.empty((len(X), len(others)))
        fused.correlate(form.kind, form.shape, A, B, K, slope)
        K *= self.variance.value

        def pullback(W: Array) -> Array:
            rows = np.empty((len(X), 1 + len(self.columns)))
            fused.pull_rows(np.require(W, float, ["C", "W"]), K, slope, A, B, rows)
            lengths = rows[:, 1:] if self.lengthscale.value.ndim else rows[:, 1:].sum(axis=1, keepdims=True)
            return np.hstack([rows[:, :1], -2 * self.variance.value * lengths, *self._pull_shape(W, K)])

        return K, pullback

    def _pull_shape(self, W: Array, K: Array) -> list[Array]:
        """Return the pullback's columns for hyperparameters after the length scales."""
        return []

    def lowered(self) -> Lowered:
        kind, shape = self.profile()
        return Lowered(kind, np.array([self.variance.value]), self.lengthscale.value, shape)

    def _gather(self, by_term: Array) -> Array:
        return by_term[0] if self.lengthscale.value.ndim else np.array([by_term[0, 0], by_term[0, 1:].sum(axis=0)])


class RBF(Stationary):
    """The squared exponential, ``exp(−r²/2)``: infinitely smooth, and usually best on simulators."""

    def profile(self) -> tuple[int, float]:
        return profiles.SQUARED_EXPONENTIAL, 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Matern(Stationary):
    """The Matérn kernel. `nu` is 0.5 (rough), 1.5 (one derivative) or 2.5 (two); usually best on measurements."""

    nu: float = field(default=2.5, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"Matern takes nu = 0.5, 1.5 or 2.5, got {self.nu!r}. For infinite nu, use RBF.")

    def profile(self) -> tuple[int, float]:
        return profiles.MATERN12 + int(self.nu), 0.0


@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(Stationary):
    """``(1 + r²/2α)^−α``: a mixture of RBFs of many length scales, the more varied the smaller `alpha` is."""

    hyperparameters = ("variance", "lengthscale", "alpha")

    alpha: Any = None

    def profile(self) -> tuple[int, float]:
        return profiles.RATIONAL_QUADRATIC, float(self.alpha.value)

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        return super().defaults(scaling) | {"alpha": self.alpha.completed(2.0, 1.5, (1e-2, 1e3))}

    def _pull_shape(self, W: Array, K: Array) -> list[Array]:
        log_correlation = np.log(np.maximum(K / self.variance.value, 1e-300))
        change = log_correlation - self.alpha.value * np.expm1(log_correlation / self.alpha.value)
        return [(W * K * change).sum(axis=1, keepdims=True)]


def of_smoothness(nu: float) -> Stationary:
    """Return the Matérn kernel of this smoothness, whose limit is the squared exponential."""
    return RBF() if nu == np.inf else Matern(nu=nu)
