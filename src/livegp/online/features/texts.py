"""Inputs that are text, such as a grade or a mode. Each label but a column's first gets a column of zeros and ones.

The second label takes the text's own place, and later ones are added at the end, in the order that they appear.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.checks import is_missing
from livegp.core.spelling import MOST_LABELS, fold
from livegp.online.features.columns import MOST_INPUTS, Inputs, as_named

_FRACTION = re.compile(r"\s*[-+]?\d*\.\d+(e[-+]?\d+)?\s*", re.IGNORECASE)


def _columns(data: Any, one: bool) -> dict[Any, Any]:
    """Return `one` row, or a table, by column name or position. A row's columns are its values."""
    named = as_named(dict(data.items()) if one and hasattr(data, "iloc") else data)
    if named is not None:
        return dict(named)
    if not one and isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return {name: [row.get(name) for row in data] for name in data[0]}
    table = np.asarray(data, object)
    return dict(enumerate(table.reshape(-1) if one else table.T if table.ndim == 2 else [table]))


def _label(value: Any) -> str:
    """Return a value as a label, in which letter case makes no difference, and 3.0 is 3."""
    return "" if is_missing(value) else fold(str(value).removesuffix(".0" if isinstance(value, float) else ""))


def _holds_text(values: Any) -> bool:
    """Whether `values` have text, and are not mostly measurements that were read as text or have a word among them."""
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OUT":
        return False
    cells = np.asarray(values, object).ravel().tolist()
    if not any(isinstance(cell, str) for cell in cells):
        return False
    labels = list(filter(None, map(_label, cells)))
    return 2 * sum(bool(_FRACTION.fullmatch(label)) for label in labels) <= len(labels)


def inputs_of(data: Any, one: bool) -> Inputs:
    """Describe the inputs of `one` row, or of a table. A column that holds text is a column of labels."""
    columns = {} if getattr(getattr(data, "dtype", None), "kind", "O") in "fiub" else _columns(data, one)
    if not (texts := tuple(j for j, values in enumerate(columns.values()) if _holds_text(values))):
        return Inputs.of_row(data) if one else Inputs.of_table(data)
    plain = Inputs(len(columns), None if list(columns) == list(range(len(columns))) else tuple(columns))
    return TextInputs(plain.count, plain.names, plain, texts)


@dataclass(frozen=True)
class TextInputs(Inputs):
    """`count` is that of the columns of numbers that they become."""

    plain: Inputs = Inputs(0)  # noqa: RUF009
    positions: tuple[int, ...] = ()  # of the text columns
    labels: tuple[tuple[int, str], ...] = ()  # each position and label, in the order that they appeared

    @cached_property
    def _layout(self) -> tuple[dict[tuple[int, str], int], list[int], Array]:
        """Each label's number within its input; and each column's input, and the number that it marks."""
        numbers: dict[tuple[int, str], int] = {}
        owners, marks = list(range(self.plain.count)), [1] * self.plain.count
        for j, label in self.labels:
            numbers[j, label] = number = sum(owner == j for owner, _ in numbers)
            if number > 1:
                owners.append(j)
                marks.append(number)
        return numbers, owners, np.array(marks)

    @property
    def keys(self) -> tuple[Any, ...]:
        return tuple(self.plain.keys[j] for j in self._layout[1])

    @property
    def distinct_names(self) -> tuple[str, ...]:
        further = [label for (_, label), number in self._layout[0].items() if number > 1]
        names, own = self.column_names, self.plain.count
        return (*names[:own], *(f"{name}={label}" for name, label in zip(names[own:], further, strict=True)))

    @property
    def texts(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.positions

    def _labels(self, columns: dict[Any, Any]) -> dict[tuple[int, Any], list[str]]:
        """Return the labels in each text column, by its position and its key among `columns`. Missing is empty."""
        found = {}
        for j in self.texts:
            key = self.plain.keys[j] if self.plain.keys[j] in columns else j
            if key in columns:  # if not, the check of the numbers will say what is amiss
                values = np.asarray(columns[key], object).ravel().tolist()
                spelt = {value: _label(value) for value in set(values)}
                found[j, key] = [spelt[value] for value in values]
        return found

    def _encoded(self, data: Any, one: bool, rows: int | None) -> Array:
        columns, (numbers, owners, marks) = _columns(data, one), self._layout
        for (j, key), labels in self._labels(columns).items():
            columns[key] = [numbers.get((j, label), np.nan) for label in labels]
        data = {key: np.ravel(values) for key, values in columns.items()}
        if list(data) == list(range(len(data))):
            data = np.column_stack(list(data.values()))
        table = self.plain.table(data, rows)[:, owners]
        marked = np.isin(owners, self.texts) & ~np.isnan(table)
        return np.ascontiguousarray(np.where(marked, table == marks, table))

    def row(self, x: Any) -> Array:
        return self._encoded(x, True, 1)[0]

    def table(self, X: Any, rows: int | None) -> Array:
        return self._encoded(X, False, rows)

    def stages(self, data: Any, one: bool) -> list[tuple[int, Inputs]]:
        firsts = {
            (labels.index(label), j, label)
            for (j, _), labels in self._labels(_columns(data, one)).items()
            for label in list(dict.fromkeys(labels))[: 2 * MOST_LABELS]
            if label and (j, label) not in self._layout[0]
        }
        inputs, stages = self, {}
        for row, j, label in sorted(firsts):
            known = sum(owner == j for owner, _ in inputs.labels)
            if known < MOST_LABELS and inputs.count < MOST_INPUTS:
                stages[row] = inputs = replace(
                    inputs, count=inputs.count + (known > 1), labels=(*inputs.labels, (j, label))
                )
        return list(stages.items())
