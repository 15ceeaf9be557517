"""A kernel on images and other grids, which sees a pattern wherever it lies."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from livegp.core.arrays import Array
from livegp.core.scaling import Scaling
from livegp.kernels import fused, profiles
from livegp.kernels.base import Leaf, Pullback
from livegp.numerics.linalg import mirrored


@dataclass(frozen=True, eq=False, repr=False)
class Convolutional(Leaf):
    """``k = variance · mean over all pairs of patches of exp(−‖p − q‖² / 2 lengthscale²)``.

    The function is the average of one response over the patches. A pair of rows costs (patches per row)².

    Parameters
    ----------
    shape
        The grid that the columns fill in row-major order: ``(height, width)``, or a length for a signal.
    patch
        The patch's size along each axis, or one number for all.
    stride
        The step between patches. 2 makes an image's kernel 16 times cheaper.
    """

    hyperparameters = ("variance", "lengthscale")

    shape: Any
    patch: Any = 3
    stride: int = 1
    lengthscale: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = tuple(np.atleast_1d(self.shape).tolist())
        patch = tuple(np.ravel(self.patch).tolist()) if np.ndim(self.patch) else (self.patch,) * len(shape)
        if (
            len(patch) != len(shape)
            or self.stride < 1
            or not all(1 <= p <= s for p, s in zip(patch, shape, strict=True))
        ):
            raise ValueError(
                f"Convolutional needs a patch that fits in the grid and a stride of at least 1, "
                f"got patch {patch}, shape {shape} and stride {self.stride}."
            )
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "patch", patch)

    def defaults(self, scaling: Scaling) -> dict[str, Any]:
        if len(self.columns) != prod(self.shape) or np.ndim(self.lengthscale.value):
            raise ValueError(
                f"Convolutional with shape {self.shape} takes {prod(self.shape)} columns and one length scale, "
                f"got {len(self.columns)} and {self.lengthscale!r}."
            )
        spread = np.sqrt(np.median(scaling.spread.take(self.columns) ** 2) + scaling.center.take(self.columns).var())
        return {"lengthscale": self.lengthscale.completed(spread * np.sqrt(prod(self.patch)), 1.5, (1e-3, 1e3))}

    def _patches(self, X: Array) -> Array:
        """Return scaled patches as ``(rows, patches, values per patch)``."""
        axes = tuple(range(1, 1 + len(self.shape)))
        grid = self.select(X).reshape(len(X), *self.shape) / self.lengthscale.value
        windows = sliding_window_view(grid, self.patch, axes)[:, *[slice(None, None, self.stride)] * len(axes)]
        return np.array(windows, order="C").reshape(len(X), prod(windows.shape[1 : 1 + len(axes)]), prod(self.patch))

    def _against(self, patches: Array, others: Array) -> tuple[Array, Array]:
        """Return one row's covariance with `others`, ``(values per patch, rows · patches)``, and its derivative."""
        value, slope = np.empty((2, len(patches), others.shape[1]))
        fused.correlate(profiles.SQUARED_EXPONENTIAL, 0.0, np.ascontiguousarray(patches.T), others, value, slope)
        # For this profile r² = −2 log(value), and the derivative in the log length scale is r² · value.
        sums = np.array([value.sum(axis=0), -2 * (value * np.log(value)).sum(axis=0)])
        K, change = sums.reshape(2, -1, len(patches)).sum(axis=2) * (self.variance.value / len(patches) ** 2)
        return K, change

    def evaluate(self, X: Array, Z: Array | None = None) -> tuple[Array, Pullback]:
        A, B = self._patches(X), self._patches(X if Z is None else Z)
        K, change = np.empty((2, len(A), len(B)))
        block = max(1, 2**16 // A.shape[1] ** 2)
        for start in range(0, len(B), block):
            part = slice(start, start + block)
            others = np.ascontiguousarray(B[part].reshape(-1, B.shape[2]).T)
            for i in range(start if Z is None else 0, len(A)):
                K[i, part], change[i, part] = self._against(A[i], others)
        if Z is None:
            K, change = mirrored(K), mirrored(change)
        return K, lambda W: np.column_stack([(W * K).sum(axis=1), (W * change).sum(axis=1)])

    def diag(self, X: Array) -> Array:
        return np.array([self._against(patches, np.ascontiguousarray(patches.T))[0][0] for patches in self._patches(X)])

    def diag_gradient(self, X: Array) -> Array:
        return self.differenced(self.diag, X, X)
