"""Which rows a state has had, so that none is learned twice.

Rows are known by a fingerprint of their values, so a renamed, re-saved or converted file is still recognised.
Three kinds of evidence mark a row as old:

1. Its source starts with all the rows of an earlier source. This is exact at any length.
2. With times: it equals a recent row, or it is older than those and inside its key's known period.
3. Without times: its file repeats a run of recent rows.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from math import inf

import numpy as np

from livegp.running.batch import Batch
from livegp.storage import storable

RECENT_ROWS = 32_768

_MOST_SOURCES = 256
_HEAD_ROWS = 16
_TAIL_ROWS = 64
_EVIDENCE = (
    8  # a repeat must hold about this many values in distinct rows, since a stuck sensor repeats itself in earnest
)
_ROW_BYTES = 8


def fingerprints(batch: Batch) -> np.ndarray:
    """A 64-bit hash of each row. Saved states hold these, so the formula is part of the file format."""
    values = np.column_stack([batch.float_times(), batch.y, batch.X]) + 0.0  # −0 becomes 0
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    prints = (bits ^ (bits >> np.uint64(31))).sum(axis=1, dtype=np.uint64)
    if batch.keys:
        salts = {key: blake2b(key.encode(), digest_size=_ROW_BYTES).digest() for key in set(batch.keys)}
        prints += np.frombuffer(b"".join(map(salts.__getitem__, batch.keys)), "<u8")
    return prints.astype("<u8", copy=False)


@storable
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


@storable
@dataclass
class Ledger:
    """The record. `begin` a source, then `admit` its rows.

    Attributes
    ----------
    recent, recent_times
        Of the last rows learned.
    periods
        The first and last time of each key.
    earlier, earlier_periods
        The sorted `recent`, and the parts of `periods` older than those, as they stood when this source began.
    """

    sources: list[Source] = field(default_factory=list)
    recent: np.ndarray = field(default_factory=lambda: np.empty(0, "<u8"))
    recent_times: np.ndarray = field(default_factory=lambda: np.empty(0))
    periods: dict[str | None, tuple[float, float]] = field(default_factory=dict)
    earlier: np.ndarray = field(default_factory=lambda: np.empty(0, "<u8"))
    earlier_periods: dict[str | None, tuple[float, float]] = field(default_factory=dict)

    def begin(self, preview: Callable[[], Iterable[Batch]], is_file: bool, has_times: bool, inputs: int) -> int:
        """Place a source, reading no more of it than that takes. Only a file is previewed twice.

        Returns how many of its rows to pass over, because an earlier run has already admitted them.
        """
        evidence = max(2, _EVIDENCE // (1 + inputs))
        known = [source for source in self.sources if source.rows]
        if not is_file and not has_times:  # a few readings may well come again
            known = [s for s in known if not s.is_finished or _telling_rows(s.head, evidence)]
        contained = _contained(known, (fingerprints(batch).tobytes() for batch in preview()))
        latest = self.sources[-1] if contained and any(source is self.sources[-1] for source in contained) else None
        repeats = max((source.rows for source in contained), default=0)
        if is_file and not has_times and len(self.recent) and not (latest and latest.rows > latest.repeats):
            chunks = (fingerprints(batch).tobytes() for batch in preview())
            repeats = max(repeats, _overlap(self.recent.tobytes(), chunks, evidence))
        if latest:
            latest.repeats, latest.is_finished = max(latest.repeats, repeats), False
            return latest.rows
        self.sources = [source for source in self.sources[1 - _MOST_SOURCES :] if source.rows] + [Source(repeats)]
        if has_times:
            self.earlier, self.earlier_periods = np.sort(self.recent), {}
            if len(self.recent) == RECENT_ROWS:
                # A median, so that one wild timestamp cannot declare the future known.
                horizon = float(np.median(self.recent_times[:101]))
                self.earlier_periods = {key: (first, min(last, horizon)) for key, (first, last) in self.periods.items()}
        return 0

    def admit(self, batch: Batch) -> Batch:
        """Record the source's next rows, and return those that are new."""
        source, prints, times = self.sources[-1], fingerprints(batch), batch.float_times()
        is_new = np.arange(source.rows, source.rows + len(batch)) >= source.repeats
        source.head += prints[: max(0, _HEAD_ROWS - source.rows)].tobytes()
        source.checksum = zlib.crc32(prints.tobytes(), source.checksum)
        source.rows += len(batch)
        if len(self.earlier):
            is_new &= self.earlier.take(self.earlier.searchsorted(prints), mode="clip") != prints
        if batch.t is not None:
            for key, rows in batch.groups().items():
                own = times[rows]
                first, last = self.earlier_periods.get(key, (inf, -inf))
                is_new[rows] &= (own < first) | (own > last)
                first, last = self.periods.get(key, (inf, -inf))
                self.periods[key] = min(first, float(own.min())), max(last, float(own.max()))
            self.recent_times = np.concatenate([self.recent_times, times[is_new]])[-RECENT_ROWS:]
        self.recent = np.concatenate([self.recent, prints[is_new]])[-RECENT_ROWS:]
        return batch.where(is_new)

    def finish(self) -> None:
        """Note that the source has ended."""
        self.sources[-1].is_finished = True


def _contained(sources: list[Source], chunks: Iterator[bytes]) -> list[Source]:
    """The `sources` whose rows are the first of `chunks`."""
    found, position, checksum = [], 0, 0
    while sources and (chunk := next(chunks, None)) is not None:
        open_sources = []
        for source in sources:
            needed = source.rows * _ROW_BYTES - position
            if not chunk.startswith(source.head[position : position + len(chunk)]):
                continue
            if needed > len(chunk):
                open_sources.append(source)
            elif zlib.crc32(chunk[:needed], checksum) == source.checksum:
                found.append(source)
        sources, position, checksum = open_sources, position + len(chunk), zlib.crc32(chunk, checksum)
    return found


def _telling_rows(prints: bytes, evidence: int) -> int:
    """How many leading rows it takes to see `evidence` distinct ones; 0 if there are not so many."""
    firsts = np.sort(np.unique(np.frombuffer(prints, "<u8"), return_index=True)[1])
    return int(firsts[evidence - 1]) + 1 if len(firsts) >= evidence else 0


def _overlap(recent: bytes, chunks: Iterator[bytes], evidence: int) -> int:
    """How many leading rows of a file are old: those up to the last rows learned, or a run that starts among them."""
    # The very last row may differ, if it was read while half written.
    tails = [recent[-_TAIL_ROWS * _ROW_BYTES : end] for end in (None, -_ROW_BYTES)]
    tails = [tail for tail in tails if len(tail) >= (_TAIL_ROWS - 1) * _ROW_BYTES and _telling_rows(tail, evidence)]
    opening, window, position, through_tail = b"", b"", 0, 0
    for chunk in chunks:
        opening += chunk[: len(recent) - len(opening)]
        window, position = window[-_TAIL_ROWS * _ROW_BYTES :] + chunk, position + len(chunk)
        ends = [position - len(window) + window.find(tail) + len(tail) for tail in tails if tail in window]
        if through_tail:  # one more chunk was read, in case it began with that last row
            through_tail = max([through_tail, *(end for end in ends if end == through_tail + _ROW_BYTES)])
            break
        through_tail = max(ends, default=0)
    return max(through_tail // _ROW_BYTES, _opening_run(recent, opening, evidence))


def _opening_run(recent: bytes, opening: bytes, evidence: int) -> int:
    needle = opening[: _telling_rows(opening, evidence) * _ROW_BYTES]
    start = recent.find(needle) if needle else -1
    while start >= 0:
        count = min(len(recent) - start, len(opening)) // _ROW_BYTES
        same = np.frombuffer(recent, "<u8", count, start) == np.frombuffer(opening, "<u8", count)
        run = count if same.all() else int(same.argmin())
        if run >= min(count - 1, _TAIL_ROWS):
            return run
        start = recent.find(needle, start + 1)
    return 0
