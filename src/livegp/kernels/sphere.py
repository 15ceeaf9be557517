"""A kernel on latitude and longitude."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.parameters import changed
from livegp.core.scaling import Scaling
from livegp.kernels.base import Derivatives, Leaf, Pullback
from livegp.kernels.stationary import Stationary, of_smoothness

EARTH_RADIUS = 6371.0  # km, the mean


@dataclass(frozen=True, eq=False, repr=False)
class Sphere(Leaf):
    """A Matérn kernel of the chord between two places, which is valid at any smoothness, and has no seam or pole.

    Its two `columns` are latitude and longitude in degrees, in that order.

    Parameters
    ----------
    lengthscale
        In the unit of `radius`: by default, kilometres on the Earth.
    nu
        0.5, 1.5 or 2.5 for Matérn, ``inf`` for the squared exponential.
    """

    hyperparameters = ("variance", "lengthscale")

    lengthscale: Any = None
    nu: float = field(default=1.5, kw_only=True)
    radius: float = field(default=EARTH_RADIUS, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        of_smoothness(self.nu)
        if np.ndim(self.lengthscale.value) or not 0 < self.radius < np.inf:
            raise ValueError(f"Sphere takes one length scale and a positive radius, got {self!r}.")

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        if len(self.columns) != 2:
            raise ValueError(
                f"Sphere reads two columns, got {len(self.columns)}. Name them, as in columns=['lat', 'lon']."
            )
        north, east = np.radians(scaling.spread.take(self.columns))
        east *= np.cos(np.radians(scaling.center[self.columns[0]]))
        # Longitudes on both sides of the seam seem far apart.
        typical = self.radius * min(np.hypot(north, min(east, 5 * north)), 1.0)
        return {"lengthscale": self.lengthscale.completed(typical, scaling.doubt, (1e-5, 1e4))}

    def points(self, X: Array) -> Array:
        """Return the rows' places in three dimensions. A latitude beyond a pole carries on down the other side."""
        latitude, longitude = np.radians(self.select(X)).T
        ring = np.cos(latitude)
        return self.radius * np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])

    def _in_space(self) -> Stationary:
        return changed(of_smoothness(self.nu), variance=self.variance, lengthscale=self.lengthscale, columns=(0, 1, 2))

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        return self._in_space().evaluate(self.points(X), None if Z is None else self.points(Z))

    def matrix(self, X: Array, Z: Array) -> Array:
        return self._in_space().matrix(self.points(X), self.points(Z))

    def accumulate(self, X: Array, K: Array) -> Derivatives:
        return self._in_space().accumulate(self.points(X), K)


def check_latitudes(leaves: Iterable[Leaf], X: Array, positions: Callable[[Leaf], tuple[int, ...]]) -> None:
    """Refuse a user's rows that lie off the globe. The models' own probes, steps and draws may pass a pole."""
    for columns in (positions(leaf) for leaf in leaves if isinstance(leaf, Sphere)):
        if (worst := np.abs(X[:, columns[:1]]).max(initial=0.0)) > 90.01:
            raise ValueError(f"A latitude lies within ±90°, got {worst:g}. Give Sphere latitude first, then longitude.")
