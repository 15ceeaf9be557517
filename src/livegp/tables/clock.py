"""The times of a table's rows: dates, plain numbers or elapsed times, from one column or several."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from livegp.core.arrays import Array
from livegp.core.spelling import fold
from livegp.tables.numbers import Problems, is_number
from livegp.tables.options import TableError, quoted
from livegp.tables.rows import Rows
from livegp.tables.table import Table, spread
from livegp.tables.times import ORDERS, SUBSECOND_DIGITS, MomentReader, is_clock, is_moment, settle_order

_ELAPSED = re.compile(r"\s*(?:(\d{1,6}) days?,? )?(\d{1,9}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)\s*", re.ASCII)
_SPACED_CLOCK = re.compile(r"^((?:\w+[-/., ]+){2}\w+|\d{8}) (\d\d?) (\d\d?)\b(?: (\d\d?(?:[.,]\d+)?)\b)?")
_BARE_INTERVAL = re.compile(r"(?<=[ T])(\d\d?):(\d\d)((?::\d\d)?)-(\d\d?):(\d\d)(?::\d\d)?")
_SUBSECONDS = {
    unit: re.compile(rf"\b(?:{symbol}s(?:ecs?)?|{prefix}\w*)\b")
    for unit, symbol, prefix in (("ms", "m", "milli"), ("us", "[uμ]", "micro"), ("ns", "n", "nano"))
}
_QUICK_LOOK = 200  # cells that mostly settle the order of day and month, and spare matching a whole block
_DAY = 86_400
_NEEDS_DATE = "Name the date column too, as in --time Date,Time."


class TimeReader:
    """Reads the times in `columns` of a table.

    What earlier tables of the same source showed, `usual_order` and `was_dated`, serves where this one is silent.
    """

    def __init__(
        self, table: Table, columns: Sequence[int], usual_order: str | None = None, was_dated: bool | None = None
    ) -> None:
        self._table = table
        self._columns = sorted(columns, key=lambda column: table.kind(column) != "time")  # the date before the clock
        names = [fold(table.names[column]) for column in self._columns]
        last = names[-1] if len(names) > 1 and table.kind(self._columns[-1]) != "text" else ""
        self._unit = next((unit for unit, pattern in _SUBSECONDS.items() if pattern.search(last)), "")
        self._ticks = self._columns.pop() if self._unit else None
        self._has_bare_intervals = False
        self._has_bare_intervals = _are_intervals(spread(self._cells(table.sample)))
        if (initials := "".join(name[:1] for name in names[:3])) in ORDERS:  # as year, month and day
            usual_order = initials
        self._latest_elapsed = np.empty(0)
        self.is_dated = self._holds_dates(was_dated) or len(self._columns) > 1
        self.date_order = None
        if self.is_dated:
            self.date_order = table.options.date_order or settle_order(self._ahead(), usual_order, not table.is_live)
        self._moments = MomentReader(self.date_order)

    def read(self, rows: Rows) -> tuple[np.ndarray, Sequence[str], Problems]:
        """A block's times (floats or ``datetime64[us]``), their texts and their problems."""
        if self._ticks is None:
            return self._moments.read(self._cells(rows)) if self.is_dated else self._read_numbers(rows)
        ticks, _ = self._table.read_numbers(rows, self._ticks)
        if self.is_dated:
            return self._moments.read(
                [f"{c} {n:.9g} {self._unit}" for c, n in zip(self._cells(rows), ticks, strict=True)]
            )
        seconds, _, problems = self._read_numbers(rows)
        seconds = seconds + ticks / 10 ** SUBSECOND_DIGITS[self._unit]
        lacking = dict.fromkeys(np.flatnonzero(np.isnan(ticks)).tolist(), f"its {self._unit} are missing")
        return seconds, list(map(repr, seconds.tolist())), lacking | problems

    def _cells(self, rows: Rows) -> Sequence[str]:
        cells = rows.cells(self._columns[0])
        if len(self._columns) > 1:
            cells = list(map(" ".join, zip(*(map(str.strip, rows.cells(c)) for c in self._columns), strict=True)))
        if len(self._columns) > 2:
            whole = (re.sub(r"(?<!\S)(\d+)[.,]0+(?!\S)", r"\1", cell) for cell in cells)
            cells = [_SPACED_CLOCK.sub(lambda m: "{} {}:{}:{}".format(*m.groups("0")), cell) for cell in whole]
        return [_BARE_INTERVAL.sub(r"\1:\2\3", cell) for cell in cells] if self._has_bare_intervals else cells

    def _ahead(self) -> Iterator[Sequence[str]]:
        cells = self._cells(self._table.sample)
        yield from (cells[:_QUICK_LOOK], cells)
        yield from map(self._cells, self._table.read_ahead())

    def _holds_dates(self, was_dated: bool | None) -> bool:
        table = self._table
        sample = spread([cell for cell in self._cells(table.sample) if cell.strip()])
        moments, numbers = sum(map(is_moment, sample)), sum(map(is_number, sample))
        if moments or numbers:
            return moments >= numbers
        if was_dated is not None or not sample:
            return bool(was_dated)
        # Beside a column of dates, 09:30:00 is a time of day.
        if any(map(_ELAPSED.fullmatch, sample)) and "time" not in map(table.kind, range(len(table.names))):
            return False
        remedy = _NEEDS_DATE if is_clock(sample[0]) else "Use ISO 8601."
        raise TableError(f"Times in {table.source} such as {quoted(sample[0])} are not numbers or dates. {remedy}")

    def _read_numbers(self, rows: Rows) -> tuple[Array, Sequence[str], Problems]:
        (column,) = self._columns
        stamps = list(map(str, rows.cells(column)))
        oddities = "".join(stamps).encode().translate(None, b"0123456789.-")
        values, problems = self._read_elapsed(stamps) if b":" in oddities else self._table.read_numbers(rows, column)
        if oddities or self._table.number_reader(column).decimal == ",":
            stamps = [
                stamp if stamp.isascii() and _is_plain(stamp, value) else repr(value)
                for stamp, value in zip(stamps, values.tolist(), strict=True)
            ]
        return values, stamps, dict.fromkeys(np.flatnonzero(np.isnan(values)).tolist(), "it is missing") | problems

    def _read_elapsed(self, cells: Sequence[str]) -> tuple[Array, Problems]:
        """Read cells such as 26:00:01 as seconds, and any others as numbers."""
        found = {row: match for row, match in enumerate(map(_ELAPSED.fullmatch, cells)) if match}
        others = ["" if row in found else cell for row, cell in enumerate(cells)]
        values, problems = self._table.number_reader(self._columns[0]).read(others)
        values[list(found)] = [_seconds(*match.groups("0")) for match in found.values()]
        elapsed = np.concatenate([self._latest_elapsed, values[list(found)]])
        if len(elapsed) and elapsed.max() < _DAY and (abs(np.diff(elapsed)) > _DAY / 2).any():
            raise TableError(f"The times in {self._table.source} start again at midnight. {_NEEDS_DATE}")
        self._latest_elapsed = elapsed[-1:]
        return values, problems


def _are_intervals(cells: Sequence[str]) -> bool:
    """Whether the ends of cells such as 09:00-10:00 keep pace with their starts, as a zone's offset does not."""
    found = [[int(match[part]) for part in (1, 2, 4, 5)] for match in map(_BARE_INTERVAL.search, cells) if match]
    lengths = [(3600 * (end - hour) + 60 * (last - minute)) % _DAY for hour, minute, end, last in found]
    usual = max(lengths, key=lengths.count, default=0)
    ends = {tuple(parts[2:]) for parts, length in zip(found, lengths, strict=True) if length == usual}
    return len(ends) > 1 and 2 * lengths.count(usual) > len(lengths)


def _seconds(days: str, hours: str, minutes: str, seconds: str) -> float:
    return _DAY * int(days) + 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))


def _is_plain(stamp: str, value: float) -> bool:
    return stamp.removeprefix("-").replace(".", "", 1).isdecimal() and float(stamp) == value
