"""How a long table, with one tag's value to a row, becomes batches."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from livegp.core.arrays import LARGEST, Array
from livegp.core.spelling import fold
from livegp.runtime.batch import Batch, Item
from livegp.runtime.columns import Columns
from livegp.runtime.reading import BatchReader
from livegp.runtime.tags import BAD, GOOD, settle, tag_code, word_code
from livegp.runtime.texts import read_labels
from livegp.tables import Table, TableError
from livegp.tables.names import clean, listing
from livegp.tables.numbers import is_missing
from livegp.tables.options import quoted
from livegp.tables.rows import Rejection, Rows

MOST_VALUES = 50_000_000  # of one file, which is sorted in memory: about four gigabytes
_MOST_TAGS = 100_000  # a large site's historian
_BATCH_VALUES, _BATCH_STEPS = 65_536, 10_000  # enough to hide the cost of a call, and a second's work at most

# Words, then OPC DA's codes 192 to 219. 0 is bad there and good in OPC UA, so other numbers go by the majority.
_GOOD = re.compile(r"good.*|ok|valid|normal|19[2-9]|2[01]\d|0xc0")
_BAD = re.compile(r"(bad|uncertain|invalid|questionable|suspect|stale|fail|error).*")


class LongReader(BatchReader):
    """Its batches have `tags`, a value, a quality and the code of any text as `X`, and the target's values as `y`.

    A finished file may be in any order, as exports go tag by tag. It is sorted, and shows all its tags at once.
    """

    def __init__(self, table: Table, columns: Columns, may_grow: bool, tick: Callable[[], None]) -> None:
        super().__init__(table, columns, may_grow)
        assert columns.tags
        self._tags, self._tick = columns.tags, tick
        self._tag, self._value = (table.locate(name, may_come=True) for name in (self._tags.tag, self._tags.value))
        self._quality = table.locate(self._tags.quality, may_come=True) if self._tags.quality else None
        self._target = tag_code(columns.target) if columns.target else None
        self._codes: dict[str, int] = {}
        self.is_whole = not (table.is_live or table.is_midstream)

    def oldest_first(self) -> Iterator[Item]:
        if not self.is_whole:
            yield from self
            return
        (whole, rejected), start = self._whole, 0
        times = whole.float_times()
        while start < len(whole) or not start:
            end = times.searchsorted(times[start] + _BATCH_STEPS * self._tags.step, "right") if len(whole) else 1
            end = min(int(end), start + _BATCH_VALUES)
            yield whole.taken(np.arange(start, min(end, len(whole)))), [] if start else rejected
            start = end

    @cached_property
    def _whole(self) -> Item:
        batches, rejected, count, source = [], list[Rejection](), 0, self._table.source
        for batch, faults in self:
            batches.append(batch)
            rejected += faults
            if (count := count + len(batch) + len(faults)) > MOST_VALUES:
                raise TableError(
                    f"{source} has more than {MOST_VALUES:,} values. Export shorter periods, for one --state."
                )
            self._tick()
        whole = Batch.joined(batches)
        del batches
        whole = whole.taken(whole.float_times().argsort(kind="stable"))
        if len(whole) and not self._tags.is_settled:
            self._check_names(whole)
            settle(self._columns, whole, is_all=True)
        return whole, rejected

    def _check_names(self, whole: Batch) -> None:
        columns, names = self._columns, whole.names
        wanted = [*columns.inputs, *([columns.target] if columns.target and not columns.has_lab else [])]
        for name in wanted:
            if tag_code(name) not in names:
                remedy = " If its results are in a file of their own, give that as --lab." * (name == columns.target)
                known = listing(sorted(text for code, text in names.items() if code == tag_code(text)))
                raise TableError(f"{self._table.source} has no tag {quoted(name)}. Its tags are {known}.{remedy}")

    def _values(self, rows: Rows, note: Callable[..., None]) -> Batch:
        """Text in place of a number is a label or, as I/O Timeout is, a historian's way to say that there is none."""
        cells = rows.cells(self._tag)
        distinct = sorted(set(cells), reverse=True)
        self._codes |= {cell: tag_code(clean(cell)) for cell in distinct if cell not in self._codes}
        if len(self._codes) > _MOST_TAGS:
            raise TableError(f"{self._table.source} has more than {_MOST_TAGS:,} tags. --tag should name their column.")
        tags = np.fromiter(map(self._codes.__getitem__, cells), np.uint64, len(cells))
        note(self._tags.tag, dict.fromkeys(np.flatnonzero(tags == tag_code("")).tolist(), "it is empty"))
        values = self._numbers(rows, self._value)[0]
        blank = np.flatnonzero(np.isnan(values))
        values, is_target = np.where(np.abs(values) > LARGEST, np.nan, values), tags == self._target
        tags[is_target] = 0
        names = {self._codes[cell]: clean(cell) for cell in distinct}
        words = np.zeros(len(rows))
        if places := blank.tolist():
            cells = rows.cells(self._value)
            labels = read_labels(self._table, self._value, (cells[row] for row in places))
            codes = {label: word_code(label) if label else 0 for label in sorted(set(labels), reverse=True)}
            words[places] = list(map(codes.__getitem__, labels))
            names |= {code: label for label, code in codes.items() if code}
        X = np.column_stack([np.where(is_target, np.nan, values), self._qualities(rows), words])
        return Batch(X, np.where(is_target, values, np.nan), None, None, None, tags=tags, names=names)

    def _qualities(self, rows: Rows) -> Array:
        if self._quality is None:
            return np.full(len(rows), GOOD)
        cells = rows.cells(self._quality)
        codes = {cell: _quality(cell, self._tags.good) for cell in set(cells)}
        return np.fromiter(map(codes.__getitem__, cells), float, len(cells))

    def _read(self, rows: Rows) -> Item:
        batch, rejected = super()._read(rows)
        return replace(batch, stamps=None, is_unfinished=False), rejected


def _quality(cell: str, good: str | None) -> float:
    text = fold(cell).removesuffix(".0")
    if good:
        return GOOD if text in {fold(word) for word in good.split(",")} else BAD
    if is_missing(cell) or _GOOD.fullmatch(text):
        return GOOD
    return BAD if _BAD.fullmatch(text) else float(zlib.crc32(text.encode(errors="replace")))
