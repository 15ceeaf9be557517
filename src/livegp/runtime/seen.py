"""The rows that a state has had, by key and time, in bounded memory."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np

from livegp.core.arrays import Array
from livegp.runtime.batch import Batch

ROUND_ROWS = 32_768  # three weeks by the minute, in a megabyte
_SAMPLED, _MOST_SAMPLES = 64, 8192  # of older rows, one in so many is kept, and fewer as they add up
_LEAST_GAPS, _MOST_GAPS = 4, 256  # outages of one series that a later file can still fill
_SHARED_GAPS = 65_536  # which the series of a fleet share between those limits
_MOST_CHUNKS = 64  # a feed adds a chunk for each row, and joining them each time would be slow
_FLOAT32_ROUNDING = 2.0**-23

# A series is a key's (or tag's) rows with a target, or those without. The reading of the latter is their first input.
RECORD = np.dtype([("digest", "<u8"), ("series", "<u8"), ("time", "<f8"), ("reading", "<f8")])
SPAN = np.dtype([("series", "<u8"), ("first", "<f8"), ("last", "<f8")])  # arrays of these are disjoint, and sorted


def key_code(key: str | None) -> int:
    """A 64-bit hash of a key."""
    return 0 if key is None else int.from_bytes(blake2b(key.encode(), digest_size=8).digest(), "little")


def records(batch: Batch) -> np.ndarray:
    """A `RECORD` of each row. Saved states hold these, so the formulas are part of the file format."""
    values = np.column_stack([batch.float_times(), batch.y, batch.X]) + 0.0  # −0 becomes 0
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    rows, is_labelled = np.zeros(len(batch), RECORD), ~np.isnan(batch.y)
    if batch.keys:
        codes = {key: key_code(key) for key in set(batch.keys)}
        rows["series"] = np.fromiter(map(codes.__getitem__, batch.keys), np.uint64, len(batch))
    if batch.tags is not None:
        rows["series"] += batch.tags
    rows["digest"] = _mixed(bits).sum(axis=1, dtype=np.uint64) + rows["series"]
    rows["series"] ^= is_labelled
    rows["time"], rows["reading"] = values[:, 0], np.nan_to_num(np.where(is_labelled, batch.y, values[:, 1:3][:, -1]))
    return rows


def _mixed(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True)
class Seen:
    """The rows of this round and the last one by one, and of older ones a sample and the spans that they covered.

    It never changes, so a source can keep the one that it started from.

    Attributes
    ----------
    latest
        The largest time of all.
    unlabelled
        The rows that have a time and no target. They have rounds of their own, or they would crowd out rare targets.
    """

    chunks: tuple[np.ndarray, ...] = ()
    last_round: np.ndarray = field(default_factory=lambda: np.empty(0, RECORD))
    last_spans: np.ndarray = field(default_factory=lambda: np.empty(0, SPAN))
    samples: np.ndarray = field(default_factory=lambda: np.empty(0, RECORD))
    older_spans: np.ndarray = field(default_factory=lambda: np.empty(0, SPAN))
    latest: float = -np.inf
    unlabelled: "Seen | None" = None

    def earliest(self) -> float:
        """The smallest time of all."""
        firsts = np.concatenate([self.older_spans["first"], self.last_spans["first"], self.recent()["time"]])
        return float(np.fmin.reduce(firsts, initial=self.unlabelled.earliest() if self.unlabelled else np.inf))

    def recent(self) -> np.ndarray:
        """The rows that are kept one by one, in order, less the `unlabelled`."""
        return np.concatenate([self.last_round, *self.chunks])

    def plus(self, rows: np.ndarray, is_unlabelled: np.ndarray | None = None) -> "Seen":
        """These rows and further `rows`."""
        seen = replace(self, latest=float(np.fmax.reduce(rows["time"], initial=self.latest)))
        if is_unlabelled is not None and is_unlabelled.any():
            seen = replace(seen, unlabelled=(self.unlabelled or Seen()).plus(rows[is_unlabelled]))
            rows = rows[~is_unlabelled]
        while len(rows) >= (room := ROUND_ROWS - sum(map(len, seen.chunks))):
            full, rows = np.concatenate([*seen.chunks, rows[:room]]), rows[room:]
            samples = np.concatenate([seen.samples, seen.last_round[::_SAMPLED]])
            samples = samples[:: 1 + (len(samples) > _MOST_SAMPLES)].copy()
            timed = full[~np.isnan(full["time"])]
            spans = united(timed["series"], timed["time"], timed["time"])
            older = np.concatenate([seen.older_spans, seen.last_spans])
            older = united(*(older[name] for name in ("series", "first", "last")))
            seen = replace(seen, chunks=(), last_round=full, last_spans=spans, samples=samples, older_spans=older)
        chunks = (*seen.chunks, rows)
        return replace(seen, chunks=chunks if len(chunks) < _MOST_CHUNKS else (np.concatenate(chunks),))

    def compare(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which rows have a known key and time with the same reading, which with another, and which are too old."""
        same, other, older = np.zeros((3, len(rows)), bool)
        if not len(rows) or (first := rows["time"].min()) > self.latest:
            return same, other, older
        known = np.concatenate([self.samples, self.last_round, *self.chunks])
        known = known[~((known["time"] < first) | (known["time"] > rows["time"].max()))]
        if len(known):
            same |= np.isin(rows["digest"], known["digest"])
            # Complex numbers sort by real part first, so a row's neighbours hold the nearest readings of its time.
            table, wanted = np.sort(_identities(known)), _identities(rows)
            for side in 0, 1:
                neighbour = table.take(table.searchsorted(wanted) - side, mode="clip")
                met = np.flatnonzero((neighbour.real == wanted.real) & ~same)
                same[met], other[met] = _is_rounding(neighbour.imag[met], wanted.imag[met]), True
        if len(spans := self.older_spans):
            times = _ordered(rows["series"], rows["time"])
            firsts, lasts = (_ordered(spans["series"], spans[end]) for end in ("first", "last"))
            older = firsts.searchsorted(times, "right") > lasts.searchsorted(times, "left")
        if self.unlabelled:
            same, other, older = np.array([same, other, older]) | self.unlabelled.compare(rows)
        return same, other & ~same, older & ~same & ~other


def united(series: np.ndarray, firsts: Array, lasts: Array) -> np.ndarray:
    """Spans that hold all of the given ones, which may overlap. Only each series' widest gaps stay open."""
    by_first, by_last = (_ordered(series, times).argsort(kind="stable") for times in (firsts, lasts))
    series, firsts, lasts = series[by_first], firsts[by_first], lasts[by_last]
    starts = np.ones(len(series), bool)
    starts[1:] = series[1:] != series[:-1]
    gaps = np.where(starts, np.inf, firsts - np.roll(lasts, 1))
    places = np.arange(len(series))
    ranks = np.empty_like(places)
    ranks[_ordered(series, -gaps).argsort(kind="stable")] = places - np.maximum.accumulate(places * starts)
    most = np.clip(_SHARED_GAPS // max(starts.sum(), 1), _LEAST_GAPS, _MOST_GAPS)
    opens = (gaps > 0) & (ranks <= most)
    spans = np.empty(opens.sum(), SPAN)
    spans["series"], spans["first"], spans["last"] = series[opens], firsts[opens], lasts[np.roll(opens, -1)]
    return spans


def _ordered(series: np.ndarray, times: Array) -> np.ndarray:
    """Numbers that sort by series, then by time: a 53-bit hash of the one, with the other as its imaginary part."""
    numbers = (_mixed(series) >> np.uint64(11)).astype(complex)
    numbers.imag = times
    return numbers


def _identities(rows: np.ndarray) -> np.ndarray:
    """A 53-bit hash of the series and time, with the reading as its imaginary part."""
    return (_mixed(_mixed(rows["time"].view(np.uint64)) + rows["series"]) >> np.uint64(11)) + 1j * rows["reading"]


def _is_rounding(a: Array, b: Array) -> np.ndarray:
    """Whether one number is the other, saved with fewer decimals or in single precision."""
    tolerance = _FLOAT32_ROUNDING * np.abs(a)
    for decimals in range(15, -1, -1):
        is_rounded = (a.round(decimals) == a) | (b.round(decimals) == b)
        tolerance = np.where(is_rounded, _FLOAT32_ROUNDING * np.abs(a) + 0.5 * 10.0**-decimals, tolerance)
    return np.abs(a - b) <= tolerance
