"""Turn the rows and tables that users pass as inputs into checked float arrays, matching names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from math import hypot
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from livegp.core.arrays import LARGEST, Array
from livegp.core.checks import numbers

MOST_INPUTS = 256  # a refit learns a length scale for each, from a few hundred rows
_NO_INPUTS = np.empty(0)


def as_named(data: Any) -> Mapping[Any, Any] | None:
    """Return a dict, a frame or a pandas row by column name, and None for data without names."""
    if isinstance(data, Mapping):
        return data
    if hasattr(data, "columns"):
        if len(set(data.columns)) < len(data.columns):
            raise ValueError(f"The inputs repeat a column name: {list(data.columns)}. Rename or drop one.")
        return {name: data[name] for name in data.columns}
    return None


@dataclass(frozen=True)
class Inputs:
    """How many inputs a model has, and their names. The first rows learned settle both."""

    count: int
    names: tuple[Any, ...] | None = None
    texts: ClassVar[tuple[int, ...]] = ()  # the positions of inputs that are text

    def __post_init__(self) -> None:
        if self.count > MOST_INPUTS:
            raise ValueError(
                f"A streaming model takes up to {MOST_INPUTS} inputs, got {self.count}. Select, or use PCA."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _values_of(self) -> Callable[[Any], tuple]:
        """Takes a dict's values in the order of the `names`."""
        first, *others = self.names or ()
        return itemgetter(first, *others) if others else lambda x: (x[first],)

    @property
    def keys(self) -> tuple[Any, ...]:
        """The name of the input behind each column, or its position if it has none."""
        return self.names or tuple(range(self.count))

    @property
    def column_names(self) -> tuple[str, ...]:
        """The same, for a sentence."""
        return tuple(str(key) if isinstance(key, str) else f"x[{key}]" for key in self.keys)

    @property
    def distinct_names(self) -> tuple[str, ...]:
        """The same, with a label added where an input has several columns."""
        return self.column_names

    @classmethod
    def of_row(cls, x: Any) -> "Inputs":
        """Describe the inputs of one row."""
        named = as_named(dict(x.items()) if hasattr(x, "iloc") else x)
        if named is not None:
            return cls(len(named), tuple(named))
        return cls(0 if x is None else numbers(x, "x").size)

    @classmethod
    def of_table(cls, X: Any) -> "Inputs":
        """Describe the inputs of many rows. A flat array is one input."""
        named = as_named(X)
        if named is not None or X is None or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
            return cls.of_row(X[0] if isinstance(X, list | tuple) else named)
        shape = numbers(X, "X").shape
        return cls(shape[1] if len(shape) > 1 else 1)

    def row(self, x: Any) -> Array:
        """Return one row as ``(count,)`` floats. Clean dicts, arrays and lists take a short cut."""
        try:
            if type(x) is dict:
                if self.names and len(x) == self.count:
                    values = self._values_of(x)
                    if hypot(*values) <= LARGEST:
                        return np.array(values, float)
            elif x is None:
                if not self.count:
                    return _NO_INPUTS
            elif type(x) is np.ndarray or type(x) is list:
                listed = x if type(x) is list else x.tolist()  # type: ignore[union-attr]
                if len(listed) == self.count and hypot(*listed) <= LARGEST:
                    return np.array(x, float)
        except (KeyError, TypeError, OverflowError):
            pass  # the full check below names the cause
        named = as_named(dict(x.items()) if hasattr(x, "iloc") else x)
        array = _NO_INPUTS if x is None else numbers(x, "x") if named is None else self._by_name(named)
        if array.size != self.count or (array.ndim > 1 and array.shape[-1] != self.count):
            raise ValueError(
                f"x has shape {array.shape}, but this model takes one row of {self.count} inputs. "
                "Use NaN for a missing input, and learn_many or predict_many for several rows."
            )
        return array.reshape(-1)

    def table(self, X: Any, rows: int | None) -> Array:
        """Return many rows as ``(rows, count)`` floats. `rows` is the length of the target or times, if known."""
        named = as_named(X)
        if X is None or (named is not None and not named):
            if rows is None:
                raise ValueError("Give X, or t for a model whose only input is time.")
            array = np.empty((rows, 0))
        elif named is not None:
            array = self._by_name(named)
        elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
            array = np.array([self.row(x) for x in X])
        else:
            array = numbers(X, "X")
        if array.ndim == 1 and (self.count == 1 or not array.size):
            array = array.reshape(len(array), self.count)
        if array.ndim != 2 or array.shape[1] != self.count:
            raise ValueError(f"X has shape {array.shape}, but this model takes (rows, {self.count}).")
        if rows is not None and len(array) != rows:
            raise ValueError(f"X has {len(array)} rows, but there are {rows} targets, times or steps. They must match.")
        return array

    def stages(self, data: Any, one: bool) -> list[tuple[int, "Inputs"]]:
        """Return the rows of `data`, or of `one` row, that change the columns, each with the inputs from there on."""
        return []

    def _by_name(self, named: Mapping[Any, Any]) -> Array:
        if self.names is None and named:
            if list(named) != list(range(self.count)):
                raise ValueError(
                    f"This model learned {self.count} inputs without names, so it cannot match {list(named)}. "
                    "Pass a list or array in the original order."
                )
            names: tuple[Any, ...] = tuple(named)
        else:
            names = self.names or ()
        missing, unknown = [n for n in names if n not in named], [n for n in named if n not in names]
        if missing or unknown:
            raise ValueError(
                f"The inputs do not match this model's, {list(names)}: missing {missing}, unknown {unknown}. "
                "Pass exactly those, with NaN for a missing value."
            )
        columns = [numbers(named[name], f"Input {name!r}") for name in names]
        if len({column.shape for column in columns}) > 1:
            raise ValueError("The input columns differ in length. Give each one value per row.")
        return np.stack(columns, axis=-1) if columns else _NO_INPUTS
