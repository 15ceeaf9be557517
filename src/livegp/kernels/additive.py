"""One smooth term per input."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import changed, fixed
from livegp.core.scaling import Scaling
from livegp.kernels import profiles
from livegp.kernels.base import Lowered, Pullback
from livegp.kernels.stationary import Radial, Stationary, of_smoothness


@dataclass(frozen=True, eq=False, repr=False)
class Additive(Radial):
    """``k = variance/d · Σⱼ weightsⱼ · profile(((xⱼ − zⱼ) / (stretch · lengthscaleⱼ))²)``.

    Without interactions, the rows needed grow only in proportion to the number of inputs. `variance` and
    `stretch` are shared and vaguely known, and the columns' own values stay near them, so the columns
    learn from each other.

    Parameters
    ----------
    lengthscale, weights
        One per column, or a single number for all.
    stretch
        A factor on every length scale. Fixed at 1 when `lengthscale` is given.
    nu
        The terms' smoothness: 0.5, 1.5 or 2.5 for Matérn, ``inf`` for the squared exponential.
    """

    hyperparameters = ("variance", "weights", "stretch", "lengthscale")

    lengthscale: Any = None
    weights: Any = None
    stretch: Any = None
    nu: float = field(default=2.5, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5, np.inf):
            raise ValueError(f"Additive takes nu = 0.5, 1.5, 2.5 or inf, got {self.nu!r}.")

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        self.check_per_column("lengthscale", "weights")
        tied = self.lengthscale.value is None
        stretch = self.stretch if tied or self.stretch.value is not None else fixed(1.0)
        typical = 2 * scaling.spread.take(self.columns)
        return {
            "weights": self.weights.completed(np.ones(len(self.columns)), 2.0, (1e-8, 1e4)),
            "stretch": stretch.completed(1.0, 1.0, (1e-3, 1e2)),
            "lengthscale": self.lengthscale.completed(typical, 0.5 if tied else 1.5, (1e-5, 1e3)),
        }

    def lowered(self) -> Lowered:
        ones = np.ones(len(self.columns))
        kind = profiles.SQUARED_EXPONENTIAL if self.nu == np.inf else profiles.MATERN12 + int(self.nu)
        variances = ones * self.weights.value * (self.variance.value / len(ones))
        return Lowered(kind, variances, ones * self.lengthscale.value * self.stretch.value)

    def _gather(self, by_term: Array) -> Array:
        variance, stretch = by_term.sum(axis=0)[:, None]
        weights = by_term[:, 0] if self.weights.value.ndim else variance
        return np.concatenate([variance, weights, stretch, by_term[:, 1] if self.lengthscale.value.ndim else stretch])

    def split(self) -> list[Stationary]:
        """Return a bound kernel's terms, each a kernel on one column."""
        form, base = self.lowered(), of_smoothness(self.nu)
        return [
            changed(base, columns=(column,), variance=self.variance.at(variance), lengthscale=self.stretch.at(length))
            for column, variance, length in zip(self.columns, form.variances, form.lengthscale, strict=True)
        ]

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        def pullback(W: Array) -> Array:  # each term is built again, so that memory does not grow with d
            return self._gather(np.array([term.evaluate(X, Z)[1](W).T for term in self.split()])).T

        return self.matrix(X, X if Z is None else Z), pullback

    def diag(self, X: Array) -> Array:
        return np.full(len(X), self.lowered().variances.sum())
