"""CSV, TSV and whitespace tables."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat

from livegp.tables.header import find_layout, probe
from livegp.tables.layout import Layout, Record, filled_width, is_value
from livegp.tables.options import TableError
from livegp.tables.rows import SAMPLE_LINES, Contents, Rejection, Rows
from livegp.tables.text import Unfinished

_DELIMITERS = "\t;|, "
_MAX_RECORD_LINES = 100  # a quote still open after these is a stray one
_TELLING_LINES = 100  # so many numbers share a count of decimals by design, never by chance
_SAMPLE_CHARACTERS, _LEAST_SAMPLE_LINES = 200_000, 10  # bounds the work of trying each delimiter on wide rows
_READABLE_SHARE = 0.9  # of the digits that the best delimiter puts in values; the rest may be in titles or remarks
_NAME_LINES = 3  # over which a name set out above its column may run
_PATIENCE = 5  # rows of data to wait for the wanted names on a live feed


def read_delimited(
    batches: Iterator[list[str]], delimiter: str | None, wanted: Sequence[str], former_names: Sequence[str]
) -> Contents:
    """Open a table from batches of lines, taking no more of them than it needs to find the first row.

    `former_names` serve if it has no header, as when a log was rotated.
    """
    lines: list[str] = []
    batch: list[str] = []
    layout, chosen = Layout([], 0, 0), delimiter or ","
    for batch in batches:
        lines += batch
        chosen, layout, records = _examine(lines, delimiter, wanted)
        data = sum(any(map(is_value, record)) for record in records[layout.start :])
        needs_no_header = len(former_names) == len(layout.names) or all(map(str.isdecimal, wanted))
        if data >= (1 if layout.is_confirmed or needs_no_header else _PATIENCE) or len(lines) >= SAMPLE_LINES:
            break
    if layout.lacks_names:
        raise TableError(
            f"The header has {len(layout.heading[0])} names, but the rows have {layout.least_width} cells. "
            "Name every column, or give the separator with --delimiter."
        )
    if not layout.heading and len(former_names) == len(layout.names):
        layout.names = list(former_names)
    elif not layout.heading and chosen == " " and layout.start < len(lines):
        layout.names = _names_by_position(lines, layout.start) or layout.names
    is_split = isinstance(batch, Unfinished) and layout.start < len(lines)
    opening = [lines[layout.start : -1], batch] if is_split else [lines[layout.start :]]
    blocks = _blocks(chain(opening, batches), layout, chosen)
    return Contents(layout.names, blocks, layout.notes)


def _examine(lines: list[str], delimiter: str | None, wanted: Sequence[str]) -> tuple[str, Layout, list[Record]]:
    """Choose the delimiter that shows the wanted names, or else leaves the most digits in well-formed values."""
    mean_length = 1 + sum(map(len, lines[:SAMPLE_LINES])) // len(lines[:SAMPLE_LINES])
    sample = lines[: min(SAMPLE_LINES, max(_LEAST_SAMPLE_LINES, _SAMPLE_CHARACTERS // mean_length))]
    if declared := re.fullmatch(r'"?sep=(.)"?', sample[0]):
        delimiter, sample = delimiter or declared[1], ["", *sample[1:]]
    text = "".join(sample)
    candidates = delimiter or [mark for mark in _DELIMITERS if mark in text.replace("\t", "\t ") or mark in ", "]
    splits = {mark: _sample_records(sample, mark) for mark in candidates}
    layouts = {mark: find_layout(records, wanted) for mark, records in splits.items()}
    start = min((layout.start for layout in layouts.values() if layout.is_confirmed), default=0)
    digits = {mark: _digits_in_values(records[start:]) for mark, records in splits.items()}

    def merit(mark: str) -> tuple[bool, ...]:
        layout = layouts[mark]
        fits = bool(layout.heading) and not layout.lacks_names
        is_readable = digits[mark] >= _READABLE_SHARE * max(digits.values())
        is_expected = fits and layout.is_confirmed and (is_readable or (mark != " " and digits[mark] > 0))
        return is_expected, is_readable, fits, mark != " " and len(layout.names) > 1

    best = max(layouts, key=merit)
    return best, layouts[best], splits[best]


def _digits_in_values(records: list[Record]) -> int:
    return sum(sum(map(str.isdigit, cell)) for record in probe(records) for cell in record if is_value(cell))


def _sample_records(lines: list[str], delimiter: str) -> list[Record]:
    """One record per line. A record of several lines stands at its first, and the others are empty."""
    records: list[Record] = []
    while len(records) < len(lines):
        index = len(records)
        record, count = _record(lines, index, delimiter, None)
        records += [record or [], *repeat([], count - 1)]
    return records


def _split(text: str, delimiter: str) -> Record | None:
    """The cells of one record, or None if a quote is left open."""
    if '"' not in text:
        return text.split() if delimiter == " " else text.split(delimiter)
    if delimiter == " ":
        text = text.replace("\t", " ").strip()
    # The reader goes on to the second, empty line only from inside a quote.
    reader = csv.reader([text, ""], delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        record = next(reader)
        return record if reader.line_num == 1 else None
    return None


def _record(lines: list[str], index: int, delimiter: str, width: int | None) -> tuple[Record | None, int]:
    """The record at `index` and its number of lines: None for a stray quote, and 0 lines if more must arrive."""
    record = _split(lines[index], delimiter)
    if record is not None:
        is_comment = delimiter == " " and len(record) > 1 and record[0] == "#"
        return [f"# {record[1]}", *record[2:]] if is_comment else record, 1
    for end in range(index + 1, min(index + _MAX_RECORD_LINES, len(lines))):
        alone = _split(lines[end], delimiter)
        if width and width > 1 and alone and len(alone) == width and is_value(alone[0]):
            return None, 1  # a stray quote must not swallow the rows after it
        if '"' in lines[end] and (record := _split("\n".join(lines[index : end + 1]), delimiter)):
            return record, end + 1 - index
    return None, int(width is None or len(lines) - index >= _MAX_RECORD_LINES)


def _blocks(batches: Iterator[list[str]], layout: Layout, delimiter: str) -> Iterator[Rows]:
    first_line = layout.start + 1
    held: list[str] = []
    above: list[str] = []
    for batch in batches:
        lines = held + batch
        if not lines:
            continue
        rows, used = _plain_rows(lines, first_line, layout, delimiter), len(lines)
        if rows is None:
            rows, used = _any_rows(lines, first_line, layout, delimiter)
        held, first_line = lines[used:], first_line + used
        if isinstance(batch, Unfinished):
            rows.is_unfinished, rows.seems_cut = True, _lacks_decimals(batch[0], above, delimiter)
        above = (above + lines[-_TELLING_LINES:])[-_TELLING_LINES:]
        yield rows
    if held:  # no more lines will come to close the quote
        yield _any_rows(held + [""] * _MAX_RECORD_LINES, first_line, layout, delimiter)[0]


def _lacks_decimals(line: str, above: list[str], delimiter: str) -> bool:
    """Whether `line` ends in a number with fewer decimals than the fixed count of many lines `above`."""
    ends = [re.fullmatch(r" *[-+]?\d+[.,]?(\d*)", text.rpartition(delimiter)[2]) for text in (line, *above)]
    counts = [len(end[1]) for end in ends if end]
    return len(counts) > _TELLING_LINES and len(set(counts[1:])) == 1 and counts[0] < counts[1]


def _plain_rows(lines: list[str], first_line: int, layout: Layout, delimiter: str) -> Rows | None:
    """The quick way, for blocks in which every line is a row of one width."""
    text = delimiter.join(lines)
    if '"' not in text and delimiter != " ":
        widths = {count + 1 for count in set(map(str.count, lines, repeat(delimiter)))}
        cells = text.split(delimiter)
    elif '"' in text and delimiter == " ":
        return None
    else:
        reader = csv.reader([*lines, ""], delimiter=delimiter, skipinitialspace=True)
        try:
            records = list(map(str.split, lines)) if delimiter == " " else list(reader)[:-1]
        except csv.Error:
            return None
        widths = set(map(len, records)) if len(records) == len(lines) else set()
        cells = list(chain.from_iterable(records))
    width = widths.pop() if len(widths) == 1 else 0
    if width < max(1, len(layout.names)) or any(any(cells[extra::width]) for extra in range(len(layout.names), width)):
        return None
    rows = Rows(range(first_line, first_line + len(lines)), lambda column: cells[column::width])
    return rows if layout.is_plain(rows) else None


def _any_rows(lines: list[str], first_line: int, layout: Layout, delimiter: str) -> tuple[Rows, int]:
    """The rows, and how many of `lines` they used."""
    records: list[tuple[int, Record]] = []
    rejected: list[Rejection] = []
    index = 0
    while index < len(lines):
        if layout.numeric_first and lines[index].startswith("# ") and '"' in lines[index]:
            index += 1  # quotes in a comment open nothing
            continue
        record, count = _record(lines, index, delimiter, len(layout.names))
        if not count:
            break
        if record is None:
            rejected.append((first_line + index, "a quote is not closed"))
        else:
            records.append((first_line + index, record))
        index += count
    return layout.rows(records, rejected), index


def _names_by_position(lines: list[str], start: int) -> list[str] | None:
    """Names from comment lines set out above the columns, in which a name may span lines and hold spaces."""
    ends = [match.end() for match in re.finditer(r"\S+", lines[start])]
    names = [""] * len(ends)
    for line in reversed(lines[max(0, start - _NAME_LINES) : start]):
        phrases = list(re.finditer(r"\S+(?: \S+)*", " " + line[1:])) if line.startswith("#") else []
        columns = [min(range(len(ends)), key=lambda column: abs(ends[column] - phrase.end())) for phrase in phrases]
        if len(phrases) < 2 or len(set(columns)) < len(columns):
            break
        for column, phrase in zip(columns, phrases, strict=True):
            names[column] = f"{phrase[0]} {names[column]}".strip().replace("- ", "-")
    return names if filled_width(names) else None
