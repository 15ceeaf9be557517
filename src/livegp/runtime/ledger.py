"""Which rows a state has had, so that none is learned twice.

Rows are known by a fingerprint of their values, so a renamed, re-saved or converted file is still recognised.
Three kinds of evidence mark a row as old:

1. Its source starts with all the rows of an earlier source. This is exact at any length.
2. With times: it equals a recent row, or its time lies in a span that its key's older rows covered.
3. Without times: its file repeats a run of recent rows.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.runtime import spans
from livegp.runtime.batch import Batch
from livegp.runtime.overlap import ROW_BYTES, overlap, telling_rows

RECENT_ROWS = 32_768

_MOST_SOURCES = 256
_HEAD_ROWS = 16
_TELLING_VALUES = 8

Cover = dict[str | None, Array]  # by key, the spans of time that some rows covered


def fingerprints(batch: Batch) -> np.ndarray:
    """A 64-bit hash of each row. Saved states hold these, so the formula is part of the file format."""
    values = np.column_stack([batch.float_times(), batch.y, batch.X]) + 0.0  # −0 becomes 0
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    prints = (bits ^ (bits >> np.uint64(31))).sum(axis=1, dtype=np.uint64)
    if batch.keys:
        salts = {key: blake2b(key.encode(), digest_size=ROW_BYTES).digest() for key in set(batch.keys)}
        prints += np.frombuffer(b"".join(map(salts.__getitem__, batch.keys)), "<u8")
    return prints.astype("<u8", copy=False)


@dataclass
class Source:
    """How far one file or feed was read.

    Attributes
    ----------
    head, checksum
        The fingerprints of its first rows, and a CRC-32 of all `rows` of them.
    repeats
        How many of its first rows had been learned before it.
    """

    repeats: int
    rows: int = 0
    head: bytes = b""
    checksum: int = 0
    is_finished: bool = False


def evidence(inputs: int) -> int:
    """The distinct rows that it takes to know a repeat without times, as a stuck sensor repeats itself in earnest."""
    return max(2, _TELLING_VALUES // (1 + inputs))


class Search:
    """Finds the earlier `sources` that a new one starts with, of those that have `least_distinct` distinct rows.

    Attributes
    ----------
    found, candidates
        Those that have come again whole, and those that still may.
    """

    def __init__(self, sources: Sequence[Source], least_distinct: int = 0) -> None:
        self.candidates = [source for source in sources if source.rows]
        self.found: list[Source] = []
        self.rows = self._checksum = 0
        self._least_distinct, self._distinct = least_distinct, set[int]()

    def add(self, batch: Batch) -> None:
        """Compare the new source's next rows."""
        prints = fingerprints(batch)
        chunk, start = prints.tobytes(), self.rows * ROW_BYTES
        alike = [source for source in self.candidates if chunk.startswith(source.head[start : start + len(chunk)])]
        self.candidates = [source for source in alike if source.rows > self.rows + len(batch)]
        for source in alike:
            own = prints[: source.rows - self.rows]
            if self.rows + len(own) == source.rows and zlib.crc32(own.tobytes(), self._checksum) == source.checksum:
                self.found += [source] * (len(self._distinct.union(own.tolist())) >= self._least_distinct)
        if len(self._distinct) < self._least_distinct:
            self._distinct.update(prints.tolist())
        self.rows, self._checksum = self.rows + len(batch), zlib.crc32(chunk, self._checksum)

    def has_telling_start(self) -> bool:
        """Whether the first rows of a candidate vary too much to have come again by chance."""
        return any(telling_rows(source.head, max(1, self._least_distinct)) for source in self.candidates)


@dataclass
class Ledger:
    """The record. `begin` a source, then `admit` its rows.

    Rows are remembered in rounds of `RECENT_ROWS`: those of this round and the last one by one, and older ones by
    the times that they covered.

    Attributes
    ----------
    recent, round_rows
        The fingerprints of those two rounds, and how many belong to this one.
    covered, covered_before, forgotten
        By all rows, by those before this round, and by those before the last.
    earlier, earlier_forgotten
        The sorted `recent`, and `forgotten`, as they stood when this source began.
    """

    sources: list[Source] = field(default_factory=list)
    recent: np.ndarray = field(default_factory=lambda: np.empty(0, "<u8"))
    round_rows: int = 0
    covered: Cover = field(default_factory=dict)
    covered_before: Cover = field(default_factory=dict)
    forgotten: Cover = field(default_factory=dict)
    earlier: np.ndarray = field(default_factory=lambda: np.empty(0, "<u8"))
    earlier_forgotten: Cover = field(default_factory=dict)

    def begin(self, found: Sequence[Source], has_times: bool, repeats: int = 0) -> int:
        """Start on a source that opens with the `found` earlier ones, and with at least `repeats` old rows.

        Returns how many of its rows to pass over, because an earlier run has already admitted them.
        """
        repeats = max([repeats, *(source.rows for source in found)])
        if latest := self._continued(found):
            latest.repeats, latest.is_finished = max(latest.repeats, repeats), False
            return latest.rows
        self.sources = [source for source in self.sources[1 - _MOST_SOURCES :] if source.rows] + [Source(repeats)]
        if has_times:
            self.earlier, self.earlier_forgotten = np.sort(self.recent), dict(self.forgotten)
        return 0

    def begin_file(self, preview: Callable[[], Iterable[Batch]], has_times: bool, inputs: int) -> int:
        """`begin` a source that can be previewed, reading no more of it than that takes."""
        search = Search(self.sources)
        for batch in preview() if search.candidates else ():
            search.add(batch)
            if not search.candidates:
                break
        latest, repeats = self._continued(search.found), 0
        if not has_times and len(self.recent) and not (latest and latest.rows > latest.repeats):
            chunks = (fingerprints(batch).tobytes() for batch in preview())
            repeats = overlap(self.recent.tobytes(), chunks, evidence(inputs))
        return self.begin(search.found, has_times, repeats)

    def admit(self, batch: Batch) -> Batch:
        """Record the source's next rows, and return those that are new."""
        source, prints, times = self.sources[-1], fingerprints(batch), batch.float_times()
        is_new = np.arange(source.rows, source.rows + len(batch)) >= source.repeats
        source.head += prints[: max(0, _HEAD_ROWS - source.rows)].tobytes()
        source.checksum = zlib.crc32(prints.tobytes(), source.checksum)
        source.rows += len(batch)
        if len(self.earlier):
            is_new &= self.earlier.take(self.earlier.searchsorted(prints), mode="clip") != prints
        groups = {} if batch.t is None else batch.groups()
        for key in groups.keys() & self.earlier_forgotten.keys():
            is_new[groups[key]] &= ~spans.holds(self.earlier_forgotten[key], times[groups[key]])
        self._remember(prints, times, groups, is_new)
        return batch.where(is_new)

    def finish(self) -> None:
        """Note that the source has ended."""
        self.sources[-1].is_finished = True

    def take_back(self, prints: np.ndarray, keys: Collection[str], covered: Cover) -> None:
        """Forget admitted rows of `keys` that were not learned after all. `covered` is from before they came."""
        self.recent[np.isin(self.recent, prints)] = 0
        for cover in self.covered, self.covered_before, self.forgotten:
            for key in cover.keys() & keys:
                cover[key] = covered.get(key, spans.NONE)

    def _continued(self, found: Sequence[Source]) -> Source | None:
        return next((source for source in found if source is self.sources[-1]), None)

    def _remember(self, prints: np.ndarray, times: Array, groups: Mapping[Any, np.ndarray], is_new: np.ndarray) -> None:
        waiting = is_new.copy()
        while len(taken := np.flatnonzero(waiting)[: RECENT_ROWS - self.round_rows]):
            for key, rows in groups.items():
                if len(own := rows[waiting[rows] & (rows <= taken[-1])]):
                    self.covered[key] = spans.united(self.covered.get(key, spans.NONE), spans.points(times[own]))
            waiting[taken] = False
            self.recent = np.concatenate([self.recent, prints[taken]])
            self.round_rows += len(taken)
            if self.round_rows == RECENT_ROWS:
                self.recent, self.round_rows = self.recent[-RECENT_ROWS:], 0
                self.forgotten, self.covered_before = self.covered_before, dict(self.covered)
