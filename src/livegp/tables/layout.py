"""The shape of a table, and which of its later lines are rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from livegp.tables.names import listing
from livegp.tables.numbers import is_missing, is_number
from livegp.tables.rows import Rejection, Rows
from livegp.tables.times import is_clock, is_moment

Record = list[str]

_LONGEST_VALUE = 80  # two times with fractions and zones, as "start to end"


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    """Whether `cell` is a number, date or time, and so unlikely to be a name."""
    return len(cell) <= _LONGEST_VALUE and (is_number(cell) or is_clock(cell) or is_moment(cell))


def is_comment(cell: str) -> bool:
    """Whether a row that starts with `cell` may be a comment."""
    return cell.lstrip().startswith(("#", "//", "```")) and not is_missing(cell)


def filled_width(record: Record) -> int:
    """The number of cells up to the last that holds anything."""
    return next((end for end in range(len(record), 0, -1) if record[end - 1].strip()), 0)


def uncommented(record: Record) -> Record:
    """A header without the mark that makes it a comment."""
    first = re.sub(r"^\s*(#+|//)\s*", "", record[0])
    return [first or record[0], *record[1:]]


def _squeezed(text: str) -> str:
    return text.lower().replace(" ", "").replace("\t", "")


@dataclass
class Layout:
    """The shape of a table.

    Attributes
    ----------
    names
        One per column; empty strings where there is no header.
    start
        The index of the first record that is not title, header or units.
    least_width
        The fewest cells that a complete row has.
    numeric_first
        Whether the first column holds values, so that ``#1`` there is a comment and not a label.
    is_confirmed
        Whether the header holds a name that the user asked for.
    heading
        The header and unit rows, which a restarted logger writes again.
    moved
        Under a later header that differs: its width, and where it puts each column, if anywhere.
    """

    names: list[str]
    start: int
    least_width: int
    numeric_first: bool = False
    is_confirmed: bool = False
    heading: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    moved: tuple[int, list[int | None]] | None = None

    @property
    def lacks_names(self) -> bool:
        """Whether there is a header with fewer cells than the rows have."""
        return bool(self.heading) and len(self.heading[0]) < self.least_width

    def is_plain(self, rows: Rows) -> bool:
        """A quick proof, from a column or two, that none of `rows` is blank, a comment or a header."""
        text, columns = _squeezed("\n".join(["", *rows.cells(0), ""])), range(len(self.names))
        return (
            not (self.moved or "#" in text or "`" in text or ("/" in text and "//" in text))
            and ("\n\n" not in text or any(all(map(str.strip, rows.cells(column))) for column in columns))
            and not any(name[0] in text and f"\n{name}\n" in text for name in self._known)
            and not any(
                all(cell in rows.cells(column) for column, cell in zip(columns, record, strict=False))
                for record in self.heading
                if record is not self.heading[0] or _squeezed(record[0]) not in self._known
            )
        )

    def rows(self, records: Iterable[tuple[int, Record]], rejected: list[Rejection]) -> Rows:
        """Sort numbered records into rows, rejections, and lines that hold no data."""
        lines, kept = [], []
        for line, record in records:
            if not (filled := filled_width(record)):
                continue
            if record in self.heading[:1]:
                self.moved = None
                continue
            if self._is_header(record[:filled]):
                if lost := self._follow(record[:filled]):
                    rejected.append((line, f"it is a new header, without {listing(lost)}"))
                continue
            width = self.moved[0] if self.moved else len(self.names)
            fits = self.least_width + width - len(self.names) <= len(record) and filled <= width
            if is_comment(record[0]) and (self.numeric_first or not fits or record[0].startswith("# ")):
                continue
            cells = record + [""] * (width - len(record))
            if self.moved:
                cells = ["" if position is None else cells[position] for position in self.moved[1]]
            if record in self.heading or (self.moved and cells in self.heading):
                continue
            if fits:
                lines.append(line)
                kept.append(cells)
            else:
                rejected.append((line, f"it has {len(record)} cell(s) where the table has {width}"))
        return Rows(lines, lambda column: [record[column] for record in kept], sorted(rejected))

    @cached_property
    def _known(self) -> set[str]:
        return {_squeezed(name) for name in self.names if not is_value(name)} - {""}

    def _is_header(self, record: Record) -> bool:
        """Whether `record` holds most of the names and no reading. A comment must hold just the names."""
        if _squeezed(record[0]) not in self._known and _squeezed(record[-1]) not in self._known:
            return False
        names = set(map(_squeezed, uncommented(record)))
        if is_comment(record[0]):
            return names == self._known
        has_reading = any(is_value(cell) and cell not in self.names for cell in record)
        return 2 * len(names & self._known) > len(self._known) and not has_reading

    def _follow(self, header: Record) -> list[str]:
        """Take the columns from where `header` names them, and return the names that it lacks."""
        places: dict[str, list[int]] = {}
        for position, cell in enumerate(uncommented(header)):
            places.setdefault(_squeezed(cell), []).append(position)
        positions = [own.pop(0) if (own := places.get(_squeezed(name))) else None for name in self.names]
        self.moved = None if positions == list(range(len(header))) else (len(header), positions)
        return [name for name, position in zip(self.names, positions, strict=True) if position is None and name.strip()]
