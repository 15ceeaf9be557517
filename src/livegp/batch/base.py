"""What every batch estimator shares: its columns, their scaling, and kernels for those that hold labels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from livegp.batch.inputs import Columns
from livegp.batch.sensitivity import Sensitivity, sobol_indices
from livegp.core.arrays import Array
from livegp.core.parameters import changed
from livegp.core.scaling import Scaling
from livegp.core.threads import runs
from livegp.inference.large.rows import sampled
from livegp.kernels import (
    Categorical,
    Constant,
    Discrete,
    Kernel,
    Leaf,
    Linear,
    Matern,
    Ordinal,
    Product,
    Stationary,
    White,
)
from livegp.kernels.sphere import check_latitudes
from livegp.numerics.linalg import threads_for
from livegp.storage import Saveable

_HELD = 2**22  # numbers, for one block of rows
EXACT_ROWS = 3000  # beyond them, an approximation is as accurate in a fraction of the time
_MOST_ROWS, _MATRICES = 15_000, 5  # of exact work; and the n×n matrices that it holds at once
_TAIL, _FENCE = 20, 5  # a column's bulk leaves out a twentieth at each end; an input this many widths beyond is wild


class TableModel(Saveable, BaseEstimator):
    """A scikit-learn estimator on a table. Fitting sets `columns_`, last, so that a failed fit changes nothing."""

    columns_: Columns

    def __sklearn_is_fitted__(self) -> bool:
        return "columns_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Say so if something is missing because the model is not fitted yet."""
            if not name.startswith("_") and (name.endswith("_") or hasattr(type(self), name)):
                self._require_fit()
            return object.__getattribute__(self, name)

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self.columns_.reduction.width if self.columns_.reduction else len(self.columns_.kinds)

    @property
    def feature_names_in_(self) -> Any:
        """The inputs' names. Absent if they had none."""
        if self.columns_.names is None:
            raise AttributeError("The model was fitted to columns without names.")
        return np.array(self.columns_.names, object)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own check is slow beside a small prediction
            check_is_fitted(self)

    def _encode(self, X: Any) -> Array:
        self._require_fit()
        return self._encode_by(self.columns_, X)

    def _encode_by(self, columns: Columns, X: Any) -> Array:
        inputs = columns.encode(X, type(self).__name__)
        check_latitudes(self._leaves(), inputs, lambda leaf: leaf.columns)
        return inputs

    def _leaves(self) -> list[Leaf]:
        """Return the leaves of the learned kernels."""
        raise NotImplementedError

    def relevance(self) -> dict[str, float]:
        """Return, for each input, the share of the fitted function's variance that involves it (total Sobol index)."""
        return self._sensitivity(None, None).total

    def sensitivity(self, distributions: Mapping[Any, Any] | None = None) -> Sensitivity:
        """Return each input's first-order and total Sobol index, with standard errors.

        `distributions` gives inputs, by name or position, a range ``(low, high)``, a frozen SciPy distribution, or
        values to draw from. The others follow the training rows. Inputs are taken to be independent.
        """
        return self._sensitivity(distributions, self._draws)

    def _sensitivity(self, distributions: Any, draws: Any) -> Sensitivity:
        self._require_own_columns("Sobol indices")
        return sobol_indices(*self._function(), self.columns_, distributions, draws)

    def _function(self) -> tuple[Callable[[Array], Array], Array]:
        """Return the fitted function, of encoded rows, and the rows that it was fitted to."""
        raise NotImplementedError

    def _draws(self, inputs: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Return posterior draws of `_function`, if the model has them."""
        return None

    def _require_own_columns(self, what: str) -> None:
        self._require_fit()
        if self.columns_.reduction:
            raise ValueError(f"{what} need the inputs' own columns, and a wide sparse matrix was reduced. Pass fewer.")


def is_lazy(X: Any) -> bool:
    """Return whether `X` is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__")


def read_inputs(X: Any, kernel: Kernel | None) -> tuple[Columns, Array, Scaling]:
    """Describe, encode and measure a training table, for the user's `kernel` or for None."""
    if kernel is not None and not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must come from livegp.kernels, such as kernels.Matern(), or be None; got {kernel!r}.")
    columns = Columns.of(X)
    encoded = columns.encode(X)
    scaling = replace(Scaling.of(_fenced(encoded[sampled(len(encoded))]), columns.names), levels=columns.levels)
    if columns.reduction:  # its columns share one unit
        scaling = replace(scaling, spread=np.full(len(scaling.spread), np.sqrt(encoded.var(axis=0).mean()) or 1.0))
    labelled = set(columns.levels)
    for leaf in kernel.leaves() if kernel else ():
        named = set(leaf.positions(scaling)) if leaf.columns else set()
        if isinstance(leaf, Discrete):
            labelled |= named
            # A node or level that has no training row yet is still known to its kernel.
            for position in (named or set(columns.levels)) & set(columns.levels):
                columns = columns.with_labels(position, leaf.labels())
        elif (text := named & set(columns.levels)) and not isinstance(leaf, Constant | White):
            raise ValueError(
                f"{type(leaf).__name__} needs numbers, but {columns.title(min(text))!r} holds labels. "
                "Use kernels.Categorical on it, or leave it out of the kernel's columns."
            )
    numbers = tuple(j for j in range(encoded.shape[1]) if j not in labelled)
    scaling = replace(scaling, levels=columns.levels, default_columns=numbers)
    check_latitudes(kernel.leaves() if kernel else (), encoded, lambda leaf: leaf.positions(scaling))
    return columns, encoded, scaling


def _fenced(X: Array) -> Array:
    """Pull in values far beyond the bulk of their column, so that one wild input does not set its length scale."""
    ordered, tail = np.sort(X, axis=0), -(-len(X) // _TAIL) if len(X) >= 8 else 0
    low, high = ordered[tail], ordered[-1 - tail]
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    return np.clip(X, low - reach, high + reach)


def label_kernels(columns: Columns, taken: frozenset[int] = frozenset()) -> list[Leaf]:
    """Return default kernels for the label columns that are not `taken`."""
    left = [j for j in columns.levels if j not in taken]
    ordered = [j for j in left if columns.kinds[j] == "ordered label"]
    plain = [j for j in left if j not in ordered]
    found: list[Leaf] = [Categorical(columns=plain)] if plain else []
    return found + [Ordinal(columns.levels[j], columns=j) for j in ordered]


def covering(kernel: Kernel, columns: Columns, scaling: Scaling) -> Kernel:
    """Return the user's kernel, made to heed the label columns if it was left to read every column."""
    kernel = _with_new_columns(kernel, columns, scaling)
    if columns.reduction:
        kernel = kernel.mapped(lambda leaf: _isotropic(leaf, float(np.linalg.norm(scaling.spread))))
    leaves = [leaf for leaf in kernel.leaves() if not isinstance(leaf, Constant | White)]
    open_ended = [leaf for leaf in leaves if leaf.columns is None]
    if not columns.levels or not open_ended:
        return kernel
    if scaling.default_columns == () and not all(isinstance(leaf, Discrete) for leaf in open_ended):
        raise ValueError("The kernel needs numbers, but every input holds labels. Use kernels.Categorical, or None.")
    taken = frozenset(j for leaf in leaves if isinstance(leaf, Discrete) for j in leaf.positions(scaling))
    for factor in label_kernels(columns, taken):
        kernel = kernel * factor
    return kernel


def default_kernel(columns: Columns) -> Kernel | None:
    """Return the kernel for a reduced sparse matrix, whose many weak columns leave nothing to choose; else None."""
    return Matern() + Linear() + Constant() if columns.reduction else None


def _isotropic(leaf: Leaf, length: float) -> Leaf:
    """Give all columns one length scale, unless the user has said otherwise."""
    if not isinstance(leaf, Stationary | Linear) or leaf.lengthscale.value is not None:
        return leaf
    return changed(leaf, lengthscale=replace(leaf.lengthscale, value=length, fixed=isinstance(leaf, Linear)))


def learned_on(kernel: Kernel, columns: Columns) -> Kernel:
    """Return a learned kernel that remembers its table's columns, so that it can start a model of another table."""
    return kernel.mapped(lambda leaf: changed(leaf, learned_on=columns.names or len(columns.kinds)))


def _with_new_columns(kernel: Kernel, columns: Columns, scaling: Scaling) -> Kernel:
    """Multiply a learned kernel by defaults for the columns that its table lacked, and that nothing else reads."""
    count = len(columns.kinds)
    new, leaves = set(range(count)), kernel.leaves()
    if not any(leaf.learned_on for leaf in leaves):
        return kernel
    for leaf in leaves:
        if (table := leaf.learned_on) is None:
            new -= set() if isinstance(leaf, Constant | White) else set(leaf.positions(scaling))
        elif isinstance(table, tuple) and columns.names:
            new -= {j for j, name in enumerate(columns.names) if name in table}
        elif (before := table if isinstance(table, int) else len(table)) == count:
            new.clear()
        else:
            raise ValueError(
                f"The kernel was learned on {before} inputs, and X has {count}. "
                "Give the columns names in both fits, or start from a new kernel."
            )
    numbers = sorted(new - set(columns.levels))
    labels = label_kernels(columns, frozenset(range(count)) - new)
    return Product.of(kernel, *([Matern(columns=numbers)] if numbers else []), *labels)


def check_rows(count: int, what: str = "Exact inference", remedy: str | None = None) -> None:
    """Refuse work on full matrices of this order that would take too long or exhaust the memory."""
    remedy = remedy or "Use method='auto', which takes an approximation, or name one: 'vfe' or 'vecchia'."
    if count > _MOST_ROWS:
        raise ValueError(f"{what} takes up to {_MOST_ROWS:,} rows, got {count:,}. {remedy}")
    if count <= EXACT_ROWS:
        return
    needed, free = _MATRICES * 8 * count**2, psutil.virtual_memory().available
    cause = f"{what} on {count:,} rows needs {needed / 1e9:.1f} GB"
    if needed > free:
        raise ValueError(f"{cause}, and {free / 1e9:.1f} is free. {remedy}")
    try:
        np.empty(needed, np.uint8)  # never touched, so it costs nothing
    except MemoryError:
        raise ValueError(f"{cause}, which is more than this process may take. {remedy}") from None


def in_blocks(function: Callable[[Array], Array], X: Array, size: int, order: int, axis: int = 0) -> Array:
    """Apply a function of rows in bounded memory. It holds `size` numbers for each, and solves a matrix of `order`."""
    with threads_for(min(order, len(X))):
        return np.concatenate([function(X[rows]) for rows in runs(len(X), max(_HELD // size, 16))], axis=axis)
