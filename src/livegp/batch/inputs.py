"""Tables as users hold them (arrays, frames, dicts; numbers, dates, text) to one checked array of floats."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from livegp.batch.sparse import NARROW, Reduction
from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import is_missing
from livegp.core.dates import from_seconds, seconds

MOST_INPUTS = 2000  # each has a length scale, and the curvature between them is dense
_NUMBER_OR_DATE = re.compile(r"\s*([-+]?[\d.,]*\d([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?)\s*")


class Labels(np.ndarray):
    """``array.view(Labels)`` marks a column of a dict as labels, as a categorical type does in a frame."""


@dataclass(frozen=True)
class Columns:
    """What a model's inputs are, as settled by the rows that it was fitted to.

    Attributes
    ----------
    kinds
        For each column ``"number"``, ``"date"``, ``"duration"``, ``"label"`` or ``"ordered label"``.
        Dates and durations are held as seconds.
    levels
        By position, a label column's labels. The array holds a label's index, and -1 for an unseen one.
    keys
        A frame's column names as text, where some were not text. scikit-learn does not count those as names.
    reduction
        For a wide sparse matrix, what turns it into these columns.
    """

    names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    levels: dict[int, tuple[Any, ...]]
    keys: tuple[str, ...] | None = None
    reduction: Reduction | None = None

    @classmethod
    def of(cls, X: Any) -> "Columns":
        """Describe a table."""
        if issparse(X) and X.shape[-1] > NARROW:
            reduction = Reduction.of(X)
            return cls(None, ("number",) * reduction.mixing.shape[1], {}, None, reduction)
        names, keys, table = _split(X)
        if len(table) > MOST_INPUTS:
            raise ValueError(f"A model takes up to {MOST_INPUTS} inputs, got {len(table)}. Select some, or use PCA.")
        kinds = tuple(_kind(column, _title(names, j)) for j, column in enumerate(table))
        levels = {
            j: tuple(_plain_labels(table[j].dtype.categories) if kind == "ordered label" else ())
            for j, kind in enumerate(kinds)
            if kind.endswith("label")
        }
        return cls(names, kinds, levels, keys).seeing(X)

    def title(self, position: int) -> str:
        """Return a column's name, or ``x0``, ``x1``, … if it has none."""
        return self.names[position] if self.names else f"x{position}"

    def position(self, column: Any) -> int:
        """Return where a column lies, given its `title` or its position."""
        titles = [self.title(j) for j in range(len(self.kinds))]
        if column not in (*titles, *range(len(titles))):
            raise ValueError(f"column must be one of {titles} or a position, got {column!r}.")
        return titles.index(column) if column in titles else int(column)

    def with_labels(self, position: int, labels: Sequence[Any]) -> "Columns":
        """Return a description in which a label column also knows `labels`. Known ones keep their index."""
        return replace(self, levels=self.levels | {position: tuple(dict.fromkeys([*self.levels[position], *labels]))})

    def seeing(self, X: Any) -> "Columns":
        """Return a description that also knows the labels in `X`."""
        table = self._matched(X) if self.levels else ()
        for j in self.levels:
            self = self.with_labels(j, sorted(set(_labels(table[j], _title(self.names, j))), key=repr))
        return self

    def encode(self, X: Any, model: str = "the model") -> Array:
        """Return a table as new ``(n, d)`` floats. Columns with names match by name, and others are ignored."""
        table = self._matched(self.reduction(X) if self.reduction else X, model)
        if isinstance(table, np.ndarray) and table.dtype.kind in "fiub" and set(self.kinds) == {"number"}:
            encoded = np.array(table.T, float, order="C")
        else:
            encoded = np.empty((len(table[0]), len(table)))
            for j, column in enumerate(table):
                encoded[:, j] = self._floats(column, j)
        if not -LARGEST <= encoded.min() <= encoded.max() <= LARGEST:
            row, j = np.argwhere(~(np.abs(encoded) <= LARGEST))[0]
            raise ValueError(
                f"{_title(self.names, j)} holds {encoded[row, j]} in row {row}. Inputs must be within ±{LARGEST:g}, "
                "with no NaN or inf. Drop or fill such rows, for example with sklearn.impute.SimpleImputer."
            )
        return encoded

    def column(self, position: int, values: Any) -> Array:
        """Return values of one column as `encode` would."""
        levels = {0: self.levels[position]} if position in self.levels else {}
        alone = Columns((self.title(position),), (self.kinds[position],), levels)
        return alone.encode({self.title(position): values})[:, 0]

    def decode(self, position: int, values: Array) -> Any:
        """Undo `encode` for one column."""
        if position in self.levels:
            return np.array(self.levels[position], object)[values.astype(int)]
        if self.kinds[position] == "number":
            return values
        return from_seconds(values, self.kinds[position] == "date")

    def _matched(self, X: Any, model: str = "the model") -> Any:
        names, keys, table = _split(X)
        if keys and self.keys and sorted(keys) == sorted(self.keys):
            return [table[keys.index(key)] for key in self.keys]
        if names and self.names and names != self.names:
            if missing := [name for name in self.names if name not in names]:
                raise ValueError(f"X lacks the columns {missing}. The model was fitted to {list(self.names)}.")
            by_name = dict(zip(names, table, strict=True))
            return [by_name[name] for name in self.names]
        if len(table) != len(self.kinds):
            raise ValueError(
                f"X has {len(table)} features, but {model} is expecting {len(self.kinds)} features as input."
            )
        return table

    def _floats(self, column: Any, j: int) -> Any:
        title = _title(self.names, j)
        if j in self.levels:
            labels, codes = _labels(column, title), {label: code for code, label in enumerate(self.levels[j])}
            if codes and {isinstance(label, str) for label in labels}.isdisjoint(
                isinstance(label, str) for label in codes
            ):
                raise ValueError(
                    f"{title} held labels like {self.levels[j][0]!r}, but now has another type. Convert it."
                )
            return [codes.get(label, -1) for label in labels]
        kind = _plain_kind(column, title)
        if kind != self.kinds[j]:
            raise ValueError(f"{title} held a {self.kinds[j]} in each row when fitted, but now a {kind}. Convert it.")
        if kind != "number":
            return seconds(column)
        values = np.asarray(column)
        return [np.nan if is_missing(value) else value for value in values] if values.dtype == object else values


def is_one_row(X: Any) -> bool:
    """Return whether `X` is a dict of single values."""
    return isinstance(X, Mapping) and all(np.ndim(value) == 0 for value in X.values())


def _title(names: tuple[str, ...] | None, position: int) -> str:
    return f"Input {names[position]!r}" if names else f"Input column {position}"


def _split(X: Any) -> tuple[Any, Any, Any]:
    """Return the names if all are text, the `Columns.keys` if not, and the columns."""
    if issparse(X):
        if X.shape[-1] > MOST_INPUTS:
            raise ValueError(f"X has {X.shape[-1]} features, which is more than the model was fitted to.")
        X = X.toarray()
    if is_one_row(X):
        X = [X]
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        X = {name: [row.get(name) for row in X] for name in X[0]}
    if not (isinstance(X, Mapping) or hasattr(X, "columns")):
        return None, None, _array(X).T
    names = tuple(X if isinstance(X, Mapping) else X.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"X repeats a column name: {list(names)}. Rename or drop one.")
    if {dtype if isinstance(dtype, np.dtype) else None for dtype in getattr(X, "dtypes", ())} == {np.dtype(float)}:
        table: Any = np.asarray(X).T  # as taking a frame's columns one by one costs more than predicting a row
    else:
        table = [column if hasattr(column := X[name], "dtype") else np.array(column, object) for name in names]
    shapes = {column.shape for column in table}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
        raise ValueError("X needs at least one row and one column, and one value per row in every column.")
    if all(isinstance(name, str) for name in names):
        return tuple(map(str, names)), None, table
    return None, tuple(map(repr, names)), table


def _array(X: Any) -> Any:
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiubMm":
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or NumPy would turn the numbers beside the text into text
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _plain_labels(labels: Any) -> list[Any]:
    found = list(np.asarray(labels).tolist())
    return list(map(plain_label, found)) if found and plain_label(found[0]) is not found[0] else found


def plain_label(label: Any) -> Any:
    """Return a label as a value that can be saved: an interval of ``pandas.cut`` becomes text."""
    return str(label) if type(label).__name__ == "Interval" else label


def _kind(column: Any, title: str) -> str:
    dtype = type(column.dtype).__name__
    if isinstance(column, Labels) or dtype in ("CategoricalDtype", "Categorical", "Enum"):
        return "ordered label" if getattr(column.dtype, "ordered", False) else "label"
    kind = _plain_kind(column, title)
    if kind == "label":
        distinct = set(_labels(column, title))
        alike = [text for text in distinct if _NUMBER_OR_DATE.fullmatch(text)]
        if len(alike) > max(10, len(distinct) / 2):
            raise ValueError(
                f"{title} holds numbers or dates as text, such as {min(alike)!r}. "
                "Convert it, or give it a categorical type if these really are labels."
            )
    return kind


def _plain_kind(column: Any, title: str) -> str:
    """Return what the values are, whatever container type they come in."""
    code = getattr(column.dtype, "kind", "O")
    values = column if code in "fiubMm" else np.asarray(column)
    code = values.dtype.kind
    if code in "fiubMm":
        return {"M": "date", "m": "duration"}.get(code, "number")
    kinds = set()
    for cls in {type(value) for value in values.tolist() if not is_missing(value)}:
        if issubclass(cls, date | timedelta | np.datetime64 | np.timedelta64):
            kinds.add("date" if issubclass(cls, date | np.datetime64) else "duration")
        elif issubclass(cls, Real | Decimal | np.bool_ | str):
            kinds.add("label" if issubclass(cls, str) else "number")
        else:
            raise TypeError(f"{title} holds a {cls.__name__}. Each argument must be a string, a date or a real number.")
    if len(kinds) > 1:
        raise ValueError(f"{title} mixes a {' and a '.join(sorted(kinds))}. Give all its rows one type.")
    return kinds.pop() if kinds else "number"


def _labels(column: Any, title: str) -> list[Any]:
    labels = _plain_labels(column)
    if any(map(is_missing, set(labels))):
        row = next(row for row, label in enumerate(labels) if is_missing(label))
        raise ValueError(f"{title} has no value in row {row}. Drop the row, or give it a label such as 'unknown'.")
    return labels
