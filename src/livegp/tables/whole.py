"""A table held in memory, for commands that need all rows at once."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.spelling import fold
from livegp.tables.clock import TimeReader
from livegp.tables.names import clean, split_list
from livegp.tables.numbers import Problems
from livegp.tables.opening import open_table
from livegp.tables.options import ReadOptions, TableError, quoted
from livegp.tables.rows import Rows, refuse_rejected
from livegp.tables.table import Kind, Table

MAX_CELLS = 50_000_000  # about 3 GB as text


class NoRows(TableError):
    """A table has a header and nothing under it."""


class WholeTable:
    """Columns by name. A cell that cannot be read is an error that names its line."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.names = table.names
        self.lines = np.asarray(table.sample.lines, int)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str:
        """The table's own spelling of `name`."""
        return self.names[self._table.locate(name)]

    def find_all(self, names: str) -> list[str]:
        """The table's own spellings of names separated by commas."""
        return [self.find(name) for name in split_list(names, self.names)]

    def is_named(self, name: str) -> bool:
        """False for a column such as a frame's index, which has no name where others have."""
        return self._table.is_named(self._table.locate(name))

    def kind(self, name: str) -> Kind:
        """``"number"``, ``"time"``, ``"text"`` or ``"empty"``."""
        return self._table.kind(self._table.locate(name))

    def numbers(self, name: str) -> Array:
        """Floats, NaN where missing."""
        values, problems = self._table.read_numbers(self._table.sample, self._table.locate(name))
        self._refuse(problems, name)
        return values

    def times(self, names: Sequence[str]) -> np.ndarray:
        """``datetime64[us]`` or floats, from one column or from several that together give the time."""
        columns = [self._table.locate(name) for name in names]
        values, _, problems = TimeReader(self._table, columns).read(self._table.sample)
        self._refuse(problems, ",".join(names))
        return values

    def cells(self, name: str) -> list[str]:
        """The cells without padding."""
        return [cell.strip() for cell in self._table.sample.cells(self._table.locate(name))]

    def texts(self, name: str) -> list[str | None]:
        """The cells without padding, None where blank or named by ``--missing``. ``"None"`` may be a level."""
        missing = {"", *self._table.options.missing}
        return [None if cell in missing else cell for cell in self.cells(name)]

    def labels(self, name: str, known: Iterable[Any] = ()) -> np.ndarray:
        """An object array of `texts`, in which letter case, spacing and Unicode form make no difference.

        A label is the one among `known` that it spells, or else its commonest spelling, without control characters.
        """
        texts, exact = self.texts(name), {str(label): label for label in known}
        spellings = {fold(clean(text)): label for text, label in exact.items()}
        for text, _ in Counter(filter(None, texts)).most_common():
            exact.setdefault(text, spellings.setdefault(fold(clean(text)), clean(text) or None))
        return np.array([text and exact[text] for text in texts], object)

    def column(self, name: str) -> np.ndarray:
        """Numbers, times or labels, as its kind says."""
        kind = self.kind(name)
        if kind == "text":
            return self.labels(name)
        return self.times([name]) if kind == "time" else self.numbers(name)

    def _refuse(self, problems: Problems, name: str) -> None:
        if problems:
            position = min(problems)
            raise TableError(
                f"{self._table.source}, line {self.lines[position]}, column {quoted(name)}: {problems[position]}. "
                "Correct it, or name it with --missing."
            )


def read_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, wanted: Sequence[str] = ()
) -> WholeTable:
    """Read all of a file, or of standard input as ``"-"``. `wanted` names help to find the header."""
    with open_table(path, options, wanted) as table:
        blocks, count = [], 0
        for rows in table:
            refuse_rejected(table.source, rows.rejected)
            blocks.append(rows)
            count += len(rows)
            if count * len(table.names) > MAX_CELLS:
                raise TableError(f"{table.source} has more than {MAX_CELLS:,} cells. Keep fewer rows or columns.")
    if not count:
        raise NoRows(f"{table.source} has no rows of data.")
    table.sample = Rows.joined(blocks)
    table.reopen = None  # the sample is now everything
    return WholeTable(table)
