"""Check a model's targets, labels and noise, and put them on the scale that is modelled."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import is_missing, noise_variances, numbers
from livegp.core.parameters import Parameter
from livegp.inference.exact import Data
from livegp.kernels import Kernel, Sum, White
from livegp.likelihoods.transformed import Log

MOST_CLASSES = 200  # each has a latent function of its own; more usually means a column of identifiers
_NO_NOISE = 1e-290  # parameters are positive; jitter takes over from here


def require_target(y: Any) -> None:
    """Refuse a missing target."""
    if y is None:
        raise ValueError("The model requires y to be passed, but the target y is None.")


def check_length(y: Any, rows: int) -> None:
    """Refuse a target that does not have one entry per row."""
    if not hasattr(y, "__len__") or getattr(y, "ndim", 1) == 0:
        raise ValueError(f"y needs one entry for each row of X, got the single value {y!r}. Put it in a list.")
    if len(y) != rows:
        raise ValueError(f"X has {rows} rows and y has {len(y)}. They must match.")


def label_outputs(y: Any) -> dict[str, Any] | None:
    """Return each output's labels by name, if `y` holds several. Tuples in a list are labels, not rows."""
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        names = list(y if isinstance(y, Mapping) else y.columns)
        return {str(name): y[name] for name in names} if len(names) > 1 or isinstance(y, Mapping) else None
    if isinstance(y, list) and y and isinstance(y[0], list | np.ndarray) and len(y[0]) > 1:
        return {f"y{p}": list(column) for p, column in enumerate(zip(*y, strict=True))}
    several = isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] > 1
    return {f"y{p}": column for p, column in enumerate(y.T)} if several else None


def read_labels(y: Any, rows: int, others: Any = None) -> tuple[Any, Any]:
    """Return the distinct labels in order, and the position among them of each of `y`, then of any `others`."""
    require_target(y)
    y = _label_array(y)
    check_length(y, rows)
    y = y if others is None else _joined(y, others)
    if y.dtype.kind in "fcOMm" and any(gaps := [is_missing(label) for label in y.tolist()]):
        raise ValueError(f"y holds no label (None or NaN) in row {gaps.index(True)}. Drop such rows.")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError:  # labels that have no order
        known = {label: code for code, label in enumerate(sorted(set(y), key=repr))}
        classes, codes = np.fromiter(known, object), np.array([known[label] for label in y])
    if y.dtype.kind == "c" or (y.dtype.kind == "f" and not np.isfinite(y).all()):
        raise ValueError("y holds infinite or complex numbers, which cannot be labels. Drop or convert them.")
    if len(classes) > len(y) / 2 and any(isinstance(label, float) and label % 1 for label in classes.tolist()):
        raise ValueError("Unknown label type: y is continuous. Use GPRegressor, or cut y into classes.")
    if len(classes) == 1:
        raise ValueError(f"y holds one class only, {classes.tolist()[0]!r}. Add rows of at least one other class.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"A model takes up to {MOST_CLASSES} classes, got {len(classes):,}. Merge the rare ones.")
    return classes, codes


def _joined(first: Any, second: Any) -> Any:
    """Return labels end to end, without NumPy's turning numbers into text."""
    second = second if isinstance(second, np.ndarray) else _label_array(list(second))
    if len({isinstance(labels[0], str) for labels in (first, second) if len(labels)}) > 1 and first.dtype != object:
        raise ValueError(f"Labels such as {first[0]!r} and {second[0]!r} are of different types. Convert them.")
    return np.concatenate([first, second])


def _label_array(y: Any) -> Any:
    if np.ma.isMaskedArray(y):
        y = y.tolist()  # masked entries become None
    if isinstance(y, list | tuple) and (len(kinds := set(map(type, y))) > 1 or tuple in kinds):
        mixed = not all(issubclass(kind, Real) for kind in kinds)
        y = np.fromiter(y, object) if mixed else y  # or NumPy would make text of numbers, and rows of tuples
    y = np.asarray(y)
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def read_rows(X: Array, y: Any, noise_std: Any, log: bool) -> Data:
    """Return checked training rows. With `log`, a known error in the target's units becomes a relative one."""
    require_target(y)
    y = np.array(numbers(y, "y"))
    y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    check_length(y, len(X))
    if np.isnan(y).any():
        raise ValueError(f"y holds NaN in row {np.isnan(y).argmax()}. Drop the rows that have no target.")
    known = noise_variances(noise_std, len(y))
    return Data(X, *Log().to_latent(y, known)) if log else Data(X, y, known)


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
