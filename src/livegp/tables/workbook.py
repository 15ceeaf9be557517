"""Excel and OpenDocument workbooks. A sheet is held in memory whole, as the format requires."""

import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from livegp.tables.header import find_layout
from livegp.tables.layout import Record, is_value
from livegp.tables.names import clean, listing, matches, split_list
from livegp.tables.numbers import Numeral
from livegp.tables.options import TableError, quoted
from livegp.tables.rows import BLOCK_ROWS, SAMPLE_LINES, Contents

MAX_UNPACKED_BYTES = 1_000_000_000  # above a full sheet of a million rows by twenty columns


def read_workbook(file: BinaryIO, sheet: str | None, wanted: Sequence[str]) -> Contents:
    """Open `sheet`, or else the first sheet with values that has the most `wanted` columns. Hidden ones come last."""
    try:
        if zipfile.is_zipfile(file) and sum(m.file_size for m in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise TableError("The workbook unpacks to more than 1 GB. Save the sheet as CSV.")
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = sorted(workbook.sheets_metadata, key=lambda found: found.visible != SheetVisibleEnum.Visible)
        titles = [found.name for found in sheets]
        if sheet is not None:
            titles = [titles[position] for position in matches(sheet, titles)[:1]]
            if not titles:
                raise TableError(f"There is no sheet {quoted(sheet)}. The sheets are {listing(workbook.sheet_names)}.")
        best, best_rank = Contents([], iter([])), None
        for title in titles:
            contents, rank = _read_sheet(_records(workbook, title), wanted)
            if len(titles) > 1:
                contents.notes.append(f"the sheets other than {quoted(title)} (--sheet chooses)")
            if best_rank is None or rank > best_rank:
                best, best_rank = contents, rank
            if rank == (0, True):
                break
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise TableError(f"This is not a workbook that can be read ({error}). Save it again, or as CSV.") from error
    return best


def _records(workbook: CalamineWorkbook, title: str) -> Iterator[Record]:
    """A sheet's rows. A cell merged over several rows stands in each of them."""
    try:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = workbook.get_sheet_by_name(title, load_merged_cells=False), []
    if not sheet.start:
        return
    last_rows = {(top, left - sheet.start[1]): bottom for (top, left), (bottom, _) in merged}
    running: dict[int, tuple[int, str]] = {}  # by column: the last row of a merged cell, and its text
    for row, cells in enumerate(sheet.iter_rows()):
        record = list(map(_text, cells))
        if merged:
            running |= {c: (last_rows[row, c], text) for c, text in enumerate(record) if (row, c) in last_rows}
            for column, (last, text) in running.items():
                record[column] = text if row <= last else record[column]
        yield record


def _read_sheet(records: Iterator[Record], wanted: Sequence[str]) -> tuple[Contents, tuple[int, bool]]:
    """The table on a sheet, and its rank: minus how many `wanted` names it lacks, and whether it has values."""
    sample = list(islice(records, SAMPLE_LINES))
    layout = find_layout(sample, wanted)
    numbered = enumerate(chain(sample[layout.start :], records), layout.start + 1)
    blocks = (layout.rows(batch, []) for batch in iter(lambda: list(islice(numbered, BLOCK_ROWS)), []))
    has_values = any(is_value(cell) for record in sample for cell in record)
    names = list(map(clean, layout.names))
    lacking = sum(not matches(name, names) for text in wanted for name in split_list(text, names))
    return Contents(layout.names, blocks, layout.notes), (-lacking, has_values)


def _text(cell: Any) -> str:
    return Numeral(repr(cell).removesuffix(".0")) if isinstance(cell, float) else str(cell)
