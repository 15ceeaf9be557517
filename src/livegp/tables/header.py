"""Where a table starts among title, comment and unit rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from livegp.core.spelling import fold
from livegp.tables.layout import Layout, Record, filled_width, is_comment, is_value, uncommented
from livegp.tables.names import without_unit
from livegp.tables.numbers import is_missing

_PROBED_ROWS = 25  # enough for a clear majority
_HEADER_PATIENCE = 100  # lines in which settings that look like data may still precede the header


def probe(records: Sequence[Record], is_below_header: bool = False) -> list[Record]:
    """The last records of a sample, where the data are. The earlier half of a whole file may be a preamble."""
    filled = [record for record in records if filled_width(record)]
    plain = [record for record in filled if not is_comment(record[0])] or filled
    return plain[0 if is_below_header else len(plain) // 2 :][-_PROBED_ROWS:]


class _Shape(NamedTuple):
    """What some rows of data have in common."""

    rows: int
    width: int
    filled: int
    numeric: list[int]

    @classmethod
    def of(cls, probed: list[Record]) -> "_Shape":
        valued = [record for record in probed if any(map(is_value, record))] or probed
        width = Counter(map(len, reversed(valued))).most_common(1)[0][0]
        rows = [record for record in valued if len(record) == width]
        numeric = [column for column in range(width) if _holds_values([record[column] for record in rows])]
        return cls(len(rows), width, max(map(filled_width, rows)), numeric)


def find_layout(records: Sequence[Record], wanted: Sequence[str]) -> Layout:
    """Find the header in the first records of a table. `wanted` are names that the user expects in it."""
    probed = probe(records)
    if not probed:
        return Layout([], len(records), 0)
    shape = _Shape.of(probed)
    header, is_confirmed = _find_header(records, shape.numeric, range(shape.filled, shape.width + 1), wanted)
    if header is None:
        top = next((index for index, record in enumerate(records) if _tally(record, shape.numeric)[0]), 0)
        layout = Layout([""] * shape.width, top, shape.filled, 0 in shape.numeric)
    else:
        top, layout = header, _below_header(records, header, is_confirmed)
    if above := sum(filled_width(record) > 0 for record in records[:top]):
        layout.notes.insert(0, f"{above} line(s) above the table")
    return layout


def _below_header(records: Sequence[Record], header: int, is_confirmed: bool) -> Layout:
    shape = _Shape.of(probe(records[header + 1 :], is_below_header=True) or [records[header]])
    start = header + 1
    while start < len(records) and _is_units(records[start], shape):
        start += 1
    names = uncommented(records[header])
    filled = shape.filled if shape.rows > 1 else min(shape.filled, len(names))  # one row cannot outvote the header
    names = names[: filled_width(names)] + [""] * (filled - filled_width(names))
    # Some loggers leave empty cells off the end of every row.
    least_width = min(len(names), shape.width) if shape.rows > 1 else len(names)
    heading = [record for record in records[header:start] if filled_width(record)]
    notes = [f"{len(heading) - 1} row(s) of text below the header"] if len(heading) > 1 else []
    return Layout(names, start, least_width, 0 in shape.numeric, is_confirmed, heading, notes)


def _holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(present) and 2 * sum(map(is_value, present)) >= len(present)


def _tally(record: Record, numeric: Sequence[int]) -> tuple[int, int]:
    """How many values and how many words `record` has in the columns that hold values."""
    cells = [record[column] for column in numeric if column < len(record) and not is_missing(record[column])]
    values = 0 if record and is_comment(record[0]) and 0 in numeric else sum(map(is_value, cells))
    return values, len(cells) - values


def _is_units(record: Record, shape: _Shape) -> bool:
    values, words = _tally(record, shape.numeric)
    is_blank = not "".join(record).strip(" \t-–—")  # a dash is the unit of a pure number
    return is_blank or (words > 0 and values == 0 and 2 * len(record) > shape.filled)


def _ends_comments(records: Sequence[Record], index: int) -> bool:
    following = next((record for record in records[index + 1 :] if any(map(str.isalnum, "".join(record)))), [""])
    return not is_comment(following[0])


def _find_header(
    records: Sequence[Record], numeric: Sequence[int], widths: range, wanted: Sequence[str]
) -> tuple[int | None, bool]:
    """The index of the record with the most wanted names, then the most distinct names; and whether it has any."""
    asked = {fold(name) for text in wanted for name in (text, *text.split(",")) if not name.isdecimal()}
    best, best_score, data_began, paragraph = None, (0, False, 0, 0), False, 0
    for index, record in enumerate(records):
        if not filled_width(record):
            paragraph += 1
            continue
        if len(record) > 1 and record == list(map(str, range(len(record)))) and index == 0 and not asked:
            return 0, False  # how pandas names unnamed columns
        names = {cell for cell in uncommented(record) if cell.strip()}
        values, words = _tally(record, numeric)
        is_data = 2 * values > len(numeric) or not numeric
        hits = (
            len(asked & {spelling(name) for name in names for spelling in (fold, without_unit)})
            if words or not numeric
            else 0
        )
        commented = is_comment(record[0])
        if commented and (filled_width(record) not in widths or not (hits or _ends_comments(records, index))):
            continue
        if hits or (not data_began and ((words and not is_data) or not numeric)):
            # Ties go to the first row of the last paragraph: names come after titles and before units.
            score = (hits, not commented, len(names), paragraph if not commented else index)
            if score > best_score and 2 * len(names) >= widths.start:
                best, best_score = index, score
        data_began = data_began or is_data
        if data_began and (best_score[0] or not asked or index > _HEADER_PATIENCE):
            break
    return best, best_score[0] > 0
