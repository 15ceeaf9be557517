"""A table of targets, and the standardised or reduced form in which it is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from livegp.batch.inputs import is_one_row
from livegp.batch.targets import check_length, require_target
from livegp.core.arrays import Array
from livegp.core.checks import numbers
from livegp.core.scaling import center_and_spread

MOST_MODELLED = 64
_KEPT_VARIANCE = 0.9999
_NO_NOISE = 1e-10  # of an output's variance; less would be lost in the rounding of the eigenvalues


def read_outputs(Y: Any, rows: int, order: tuple[str, ...] = ()) -> tuple[Array, tuple[str, ...] | None, bool]:
    """Return checked targets as ``(rows, outputs)``, their names if they have any, and whether they were 1-D.

    A fitted model gives the `order` of its outputs. Some may then hold only NaN.
    """
    require_target(Y)
    Y = {name: [value] for name, value in Y.items()} if is_one_row(Y) else Y
    names = tuple(Y) if isinstance(Y, Mapping) else tuple(getattr(Y, "columns", ()))
    if len(set(names)) < len(names):
        raise ValueError(f"Y repeats a column name: {list(names)}. Rename or drop one.")
    if order and names and all(isinstance(name, str) for name in names) and order[0] != "y0":
        if missing := [name for name in order if name not in names]:
            raise ValueError(f"Y lacks the outputs {missing}. Give NaN where one was not observed.")
        names = order
    for name in names:
        check_length(Y[name], rows)
    values = np.column_stack([numbers(Y[name], "Y") for name in names]) if names else np.array(numbers(Y, "Y"))
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"Y must have the shape (rows, outputs), got {values.shape}.")
    check_length(values, rows)
    table = values.reshape(rows, -1)
    if order and table.shape[1] != len(order):
        raise ValueError(f"Y has {table.shape[1]} outputs, but the model was fitted to {len(order)}.")
    if not order and (empty := np.isnan(table).all(axis=0)).any():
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

    def modelled(self, Y: Array) -> Array:
        """Undo `mean`, as nearly as a reduction allows."""
        if not self.reduced:
            return (Y - self.center) / self.matrix.diagonal()
        if np.isnan(Y).any():
            raise ValueError("This model's outputs are reduced by PCA, which needs complete targets. Y holds NaN.")
        spread = np.sqrt(np.square(self.matrix).sum(axis=0) + self.missed)
        weight = np.divide(1.0, spread, out=np.zeros_like(spread), where=spread > 0)
        return (Y - self.center) * weight @ np.linalg.pinv(self.matrix * weight)

    def noise(self, noise_std: Any) -> Array | None:
        """Return the variances of the modelled columns' noise, for the outputs' `noise_std` if it is given."""
        if noise_std is None:
            return None
        given = np.ravel(numbers(noise_std, "noise_std"))
        if len(given) not in (1, len(self.center)) or not (given >= 0).all() or (self.reduced and given.any()):
            raise ValueError(
                f"noise_std must be None, or at least 0: one number, or one for each of {len(self.center)} outputs. "
                f"Under PCA it can only be 0. Got {noise_std!r}."
            )
        relative = np.zeros(len(self.matrix)) if self.reduced else given / self.matrix.diagonal()
        return np.maximum(relative**2, _NO_NOISE)

    def mean(self, modelled: Array) -> Array:
        """Return the outputs for modelled values. A NaN stays in its own output."""
        return self.center + (modelled @ self.matrix if self.reduced else modelled * self.matrix.diagonal())

    def variance(self, covariance: Array) -> Array:
        """Return each output's variance, for a stack of covariances between the modelled columns."""
        if not self.reduced:
            return np.einsum("...pp->...p", covariance) * self.matrix.diagonal() ** 2
        return (covariance @ self.matrix * self.matrix).sum(axis=-2)
