"""What every format's reader produces: column names, and blocks of rows as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array
from livegp.tables.options import TableError

BLOCK_ROWS = 16_384  # enough to hide the cost of a call, in a few megabytes
SAMPLE_LINES = 1000  # searched for the start of a table: over twice the longest preamble that the manual allows
MAX_COLUMNS = 50_000  # three times a spreadsheet's; examining more would delay a refusal by many seconds

Rejection = tuple[int, str]  # a line number, and what is wrong with that line


def refuse_rejected(source: str, rejected: Sequence[Rejection]) -> None:
    """Raise for the first bad line, if there is one."""
    for line, reason in rejected:
        raise TableError(f"{source}, line {line}: {reason}. Correct or remove it.")


@dataclass
class Rows:
    """A block of rows.

    Attributes
    ----------
    lines
        Each row's line number in its source.
    cells
        Gives the text of a column, by position. Columns that nobody asks for are never converted.
    rejected
        Lines among these that are not rows of the table.
    floats
        Gives a column that the format already holds as numbers, else None.
    is_unfinished
        Whether this is a last row with no line end, which its writer may not have completed.
    seems_cut
        Whether such a row's last number also has fewer decimals than all of those above it.
    """

    lines: Sequence[int]
    cells: Callable[[int], Sequence[str]]
    rejected: list[Rejection] = field(default_factory=list)
    floats: Callable[[int], Array | None] = lambda column: None
    is_unfinished: bool = False
    seems_cut: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def joined(cls, blocks: Sequence["Rows"]) -> "Rows":
        """The rows of several blocks as one."""

        def floats(column: int) -> Array | None:
            parts = [values for rows in blocks if (values := rows.floats(column)) is not None]
            return np.concatenate(parts) if parts and len(parts) == len(blocks) else None

        lines = [line for rows in blocks for line in rows.lines]
        return cls(lines, lambda column: [cell for rows in blocks for cell in rows.cells(column)], floats=floats)


@dataclass
class Contents:
    """An opened source.

    Attributes
    ----------
    names
        The column names; empty where the source gives none.
    notes
        What was passed over, in words for the user.
    self_describing
        Whether each row names its own fields, so that a name may first appear in a later row.
    decimal
        The decimal mark of the format's text, unless the user gives one.
    """

    names: list[str]
    blocks: Iterator[Rows]
    notes: list[str] = field(default_factory=list)
    self_describing: bool = False
    decimal: str | None = None
