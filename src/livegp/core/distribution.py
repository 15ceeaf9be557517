"""The shape of a prediction: what any distribution offers, the Student-t, and rows of differing shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

NORMAL_DOF = 1e15  # finite, and normal to rounding


class Distribution(Protocol):
    """One distribution per row. Arguments broadcast against the rows, which are the last axis."""

    def quantile(self, q: Any) -> Any:
        """Return the least value whose `cdf` reaches `q`."""

    def cdf(self, y: Any) -> Any:
        """Return the probability of at most `y`."""

    def logpdf(self, y: Any) -> Any:
        """Return the log density, or the log probability of a value that has a mass of its own."""

    def crps(self, y: Any) -> Any:
        """Return the integral of ``(cdf(v) − [y ≤ v])²`` over `v`."""

    def take(self, rows: Any) -> "Distribution":
        """Return some of the rows, chosen as in NumPy."""


def take(values: Any, rows: Any) -> Any:
    """Return some rows of `values`, unless it is one value for all of them."""
    return values[rows] if np.ndim(values) else values


def _standard_quantile(dof: Any, q: Any) -> Any:
    from scipy.special import stdtrit

    dof = np.minimum(dof, NORMAL_DOF)
    return np.sqrt(1 - 2 / dof) * stdtrit(dof, q)


@lru_cache(256)
def usual_quantile(dof: float, q: float) -> float:
    """Return one quantile of a Student-t of unit variance. It is slow, and streams use few distinct shapes."""
    return float(_standard_quantile(dof, q))


@dataclass(slots=True)
class StudentT:
    """Student's t by its mean and standard deviation. `dof` is above 2, and infinite for the normal distribution."""

    mean: Any
    std: Any
    dof: Any = np.inf

    def dof_and_scale(self) -> tuple[Any, Any]:
        """Return finite degrees of freedom, and the scale that goes with them."""
        dof = np.minimum(self.dof, NORMAL_DOF)
        return dof, self.std * np.sqrt(1 - 2 / dof)

    def quantile(self, q: Any) -> Any:
        # The quantile is slow, and rows share few distinct shapes.
        if not isinstance(q, float):
            standard = _standard_quantile(self.dof, q)
        elif isinstance(self.dof, float):
            standard = usual_quantile(self.dof, q)
        else:
            distinct, index = np.unique(self.dof, return_inverse=True)
            standard = _standard_quantile(distinct, q)[index].reshape(np.shape(self.dof))
        return self.mean + self.std * standard

    def cdf(self, y: Any) -> Any:
        from scipy.special import stdtr

        dof, scale = self.dof_and_scale()
        return stdtr(dof, np.subtract(y, self.mean) / scale)

    def logpdf(self, y: Any) -> Any:
        dof, scale = self.dof_and_scale()
        return log_density(dof, np.subtract(y, self.mean) / scale) - np.log(scale)

    def crps(self, y: Any) -> Any:
        dof, scale = self.dof_and_scale()
        u = np.subtract(y, self.mean) / scale
        return scale * (u * (2 * self.cdf(y) - 1) + 2 * partial_mean(dof, u) - half_mean_difference(dof))

    def take(self, rows: Any) -> "StudentT":
        return StudentT(take(self.mean, rows), take(self.std, rows), take(self.dof, rows))


def log_density(dof: Any, u: Any) -> Any:
    """Return the log density of `U`, a Student-t variable of unit scale."""
    from scipy.special import betaln

    return -betaln(0.5, dof / 2) - np.log(dof) / 2 - (dof + 1) / 2 * np.log1p(u * u / dof)


def partial_mean(dof: Any, u: Any) -> Any:
    """Return ``E[U; U > u]``."""
    return (dof + u * u) / (dof - 1) * np.exp(log_density(dof, u))


def half_mean_difference(dof: Any) -> Any:
    """Return ``E|U − U'| / 2`` for two independent draws."""
    from scipy.special import betaln

    return 2 * np.sqrt(dof) / (dof - 1) * np.exp(betaln(0.5, dof - 0.5) - 2 * betaln(0.5, dof / 2))


@dataclass(slots=True)
class Joined:
    """Rows of differing shapes. Row `i` is row `order[i]` of the `parts` laid end to end, which begin at `starts`."""

    parts: Sequence[Distribution]
    starts: np.ndarray
    order: np.ndarray

    def _each(self, method: str, argument: Any) -> Any:
        argument, order = np.broadcast_arrays(argument, self.order)
        found, owners = np.empty(order.shape), np.searchsorted(self.starts, order.ravel(), "right") - 1
        by_owner = np.argsort(owners, kind="stable")
        used, firsts = np.unique(owners[by_owner], return_index=True)
        for owner, places in zip(used, np.split(by_owner, firsts)[1:], strict=True):
            part = self.parts[owner].take(order.flat[places] - self.starts[owner])
            found.flat[places] = getattr(part, method)(argument.flat[places])
        return found[()]

    def quantile(self, q: Any) -> Any:
        return self._each("quantile", q)

    def cdf(self, y: Any) -> Any:
        return self._each("cdf", y)

    def logpdf(self, y: Any) -> Any:
        return self._each("logpdf", y)

    def crps(self, y: Any) -> Any:
        return self._each("crps", y)

    def take(self, rows: Any) -> "Joined":
        return Joined(self.parts, self.starts, self.order[rows])
