"""Cells to numbers, in the spellings of loggers and spreadsheets."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from livegp.core.arrays import Array
from livegp.tables.options import TableError, quoted

Problems = dict[int, str]  # by position in a block: why that cell cannot be read

_MISSING = frozenset(
    ["", "?", "-", "--", "---", "–", "—", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none"]
) | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_SWITCHES = {"true": 1.0, "false": 0.0}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_MINUS_SIGNS = str.maketrans("−–", "--")
_TELLING_CELLS = 200  # enough to outvote typing slips
_GROUPING = {mark: str.maketrans({mark: "."} | dict.fromkeys(f"{group} '’")) for mark, group in (".,", ",.")}


class Numeral(str):
    """The text of a number that its format holds as one. It has a decimal point, whatever the text beside it has."""

    __slots__ = ()


def is_missing(cell: str) -> bool:
    """Whether `cell` is a usual way to write "no reading"."""
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return bool(_readings(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the telling cells use. ``1,5`` tells; ``15`` and ``1,500`` do not."""
    typed = (_readings(cell) for cell in cells if not isinstance(cell, Numeral))
    telling = [next(iter(readings)) for readings in typed if len(readings) == 1]
    return max(".,", key=telling.count) if telling else None


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = unicodedata.normalize("NFKC", cell).translate(_MINUS_SIGNS).strip().removesuffix("%").rstrip()
    if text.lower() in _SWITCHES:
        return dict.fromkeys(".,", _SWITCHES[text.lower()])
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + negative[negative.lastindex or 0].rstrip()
    if text.startswith(("-", "+")):  # loggers pad between the sign and the digits
        text = text[0] + text[1:].lstrip()
    return {mark: float(text.translate(_GROUPING[mark])) for mark in ".," if _SPELLINGS[mark].fullmatch(text)}


class NumberReader:
    """Reads one column. With no `decimal` mark given, the first cells that tell settle it."""

    def __init__(self, decimal: str | None, missing: Sequence[str]) -> None:
        self.decimal = decimal
        self._missing = {cell.strip().lower() for cell in missing}
        self._sentinels = [next(iter(readings.values())) for readings in map(_readings, missing) if readings]

    def is_missing(self, cell: str) -> bool:
        """Whether `cell` means "no reading", usually or by the user's word."""
        return is_missing(cell) or cell.strip().lower() in self._missing

    def read(self, cells: Sequence[str]) -> tuple[Array, Problems]:
        """The values, NaN where missing or unreadable, and why the unreadable ones are so."""
        if self.decimal is None and re.search("[.,]", "".join(cells)):
            self.decimal = decimal_mark(cells[:_TELLING_CELLS])
        with suppress(ValueError):
            return self.screen(self._read_plain(cells))
        values, problems = np.full(len(cells), np.nan), {}
        for position, cell in enumerate(cells):
            value = self._read_one(cell)
            if value is None:
                problems[position] = f"{quoted(cell)} is not a number"
            else:
                values[position] = value
        values, infinite = self.screen(values)
        return values, problems | infinite

    def screen(self, values: Array) -> tuple[Array, Problems]:
        """Turn sentinels into NaN, and report infinities."""
        if self._sentinels:
            values = np.where(np.isin(values, self._sentinels), np.nan, values)
        infinite = np.isinf(values)
        if not infinite.any():
            return values, {}
        values = np.where(infinite, np.nan, values)
        positions = np.flatnonzero(infinite).tolist()
        return values, dict.fromkeys([] if "inf" in self._missing else positions, "the value is infinite")

    def _read_plain(self, cells: Sequence[str]) -> Array:
        """The quick way, which raises ValueError unless every cell is blank or a plain number."""
        if self.decimal == ",":
            cells = [cell.replace(".", "?").replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
        return np.array([float(cell) if cell else math.nan for cell in cells])

    def _read_one(self, cell: str) -> float | None:
        if self.decimal != "," or "." not in cell or isinstance(cell, Numeral):
            try:
                return float(cell)
            except ValueError:
                pass
        if self.is_missing(cell):
            return math.nan
        readings = _readings(cell)
        if self.decimal is None and len(readings) == 1:
            (self.decimal,) = readings
        if self.decimal is None and len(set(readings.values())) == 2:
            raise TableError(
                f"{quoted(cell)} may be {readings[',']:g} or {readings['.']:g}. "
                "Give the decimal mark with --decimal , or --decimal ."
            )
        return readings.get(self.decimal or ".")
