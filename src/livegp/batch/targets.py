"""Check a regression's target and noise, and put them on the scale that is modelled."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from livegp.arrays import Array
from livegp.batch.columns import LARGEST
from livegp.inference.exact import Data
from livegp.kernels import Kernel, Sum, White
from livegp.parameters import Parameter
from livegp.streaming.inputs import noise_variances, numbers

_NO_NOISE = 1e-290  # parameters are positive; jitter takes over from here


def read_rows(X: Array, y: Any, noise_std: Any, log: bool) -> Data:
    """Return checked training rows. With `log`, a known error in the target's units becomes a relative one."""
    if y is None:
        raise ValueError("The model requires y to be passed, but the target y is None.")
    if np.ma.isMaskedArray(y):
        y = np.ma.filled(y.astype(float), np.nan)
    y = np.array(numbers(y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True), "y"))
    if len(y) != len(X):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}. They must match.")
    if np.isnan(y).any():
        raise ValueError(f"y holds NaN in row {np.isnan(y).argmax()}. Drop the rows that have no target.")
    known = noise_variances(noise_std, len(y))
    if not log:
        return Data(X, y, known)
    if y.min() <= 0:
        raise ValueError(f"log_target needs y above 0, but row {y.argmin()} holds {y.min():g}. Drop it, or the option.")
    return Data(X, np.log(y), known / y**2)


def noise_parameter(kernel: Kernel | None, noise_std: Any) -> tuple[Kernel | None, Parameter]:
    """Return the kernel without a `White` term, and the noise variance that the term or `noise_std` describes."""
    parts = kernel.parts if isinstance(kernel, Sum) else ()
    white = next((part for part in parts if isinstance(part, White)), None)
    if noise_std is None:
        rest = [part for part in parts if part is not white]
        return (kernel, Parameter()) if white is None else (Sum.of(*rest), white.variance)
    if isinstance(noise_std, Parameter) and not np.ndim(noise_std.value):
        value, bounds, prior = noise_std.value, noise_std.bounds, noise_std.prior
        return kernel, Parameter(
            value and value**2,
            bounds and (bounds[0] ** 2, bounds[1] ** 2),
            prior and (prior[0] ** 2, 2 * prior[1]),
            noise_std.fixed,
        )
    if not (isinstance(noise_std, int | float | np.number) and 0 <= noise_std <= LARGEST):
        raise ValueError(
            f"noise_std must be None, one number of at least 0, or a Parameter, got {noise_std!r}. "
            "Give errors per row to fit(X, y, noise_std=...)."
        )
    return kernel, Parameter(max(float(noise_std) ** 2, _NO_NOISE), fixed=True)
