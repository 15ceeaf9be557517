"""A table of targets, and the standardised or reduced form in which it is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from livegp.batch.targets import check_length, require_target
from livegp.core.arrays import Array
from livegp.core.checks import numbers
from livegp.core.scaling import center_and_spread

MOST_MODELLED = 64
_KEPT_VARIANCE = 0.9999


def read_outputs(Y: Any, rows: int) -> tuple[Array, tuple[str, ...] | None, bool]:
    """Return checked targets as ``(rows, outputs)``, their names if they have any, and whether they were 1-D."""
    require_target(Y)
    names = tuple(Y) if isinstance(Y, Mapping) else tuple(getattr(Y, "columns", ()))
    if len(set(names)) < len(names):
        raise ValueError(f"Y repeats a column name: {list(names)}. Rename or drop one.")
    for name in names:
        check_length(Y[name], rows)
    values = np.column_stack([numbers(Y[name], "Y") for name in names]) if names else np.array(numbers(Y, "Y"))
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"Y must have the shape (rows, outputs), got {values.shape}.")
    check_length(values, rows)
    table = values.reshape(rows, -1)
    if (empty := np.isnan(table).all(axis=0)).any():
        raise ValueError(f"Output {names[empty.argmax()] if names else empty.argmax()} holds only NaN. Leave it out.")
    return table, names if names and all(isinstance(name, str) for name in names) else None, values.ndim == 1


@dataclass(frozen=True, eq=False)
class Readout:
    """``y = center + modelled @ matrix``, plus noise of variance `missed`: what a reduction leaves out."""

    center: Array
    matrix: Array
    missed: Array
    reduced: bool

    @classmethod
    def of(cls, Y: Array, components: float | None, seed: int) -> tuple["Readout", Array]:
        """Return the readout for targets, and their modelled form, of unit variance in each column."""
        center, spread = center_and_spread(Y)
        standard = (Y - center) / spread
        if components is None and Y.shape[1] <= MOST_MODELLED:
            return cls(center, np.diag(spread), np.zeros(len(center)), False), standard
        if np.isnan(Y).any():
            raise ValueError(
                f"PCA needs complete targets, and is used with n_components or above {MOST_MODELLED} outputs. "
                "Y holds NaN: drop or fill those rows, or model fewer outputs at a time."
            )
        # Left open, the count leaves rows enough to measure what the axes miss.
        most = MOST_MODELLED if components else min(MOST_MODELLED, max(len(Y) // 3, 1))
        count = min(int(components) if components and components >= 1 else most, *Y.shape)
        if not standard.any():
            return cls(center, np.zeros((1, len(center))), np.zeros(len(center)), True), standard[:, :1]
        pca = PCA(count, random_state=seed).fit(standard)
        share = 1 - 1e-12 if components and components >= 1 else components or _KEPT_VARIANCE
        axes = pca.components_[: np.searchsorted(pca.explained_variance_ratio_.cumsum(), share) + 1]
        scores = standard @ axes.T
        # The axes were fitted to these rows, so they miss more of a new one.
        missed = np.square(standard - scores @ axes).sum(axis=0) / max(len(Y) - len(axes) - 1, 1)
        size = scores.std(axis=0)
        return cls(center, size[:, None] * axes * spread, missed * spread**2, True), scores / size

    def mean(self, modelled: Array) -> Array:
        """Return the outputs for modelled values. A NaN stays in its own output."""
        return self.center + (modelled @ self.matrix if self.reduced else modelled * self.matrix.diagonal())

    def variance(self, covariance: Array) -> Array:
        """Return each output's variance, for a stack of covariances between the modelled columns."""
        if not self.reduced:
            return np.einsum("...pp->...p", covariance) * self.matrix.diagonal() ** 2
        return (covariance @ self.matrix * self.matrix).sum(axis=-2)
