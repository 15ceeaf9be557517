"""Which rows are new: a bookmark for each source, and identity by key and time (docs/unattended.md has the rule)."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from livegp.runtime.batch import POSTED, POSTED_LAB, Batch
from livegp.runtime.seen import Seen, records

Preview = Callable[[], Iterable[Batch]]  # gives a source's rows from its start, without using them up

_MOST_BOOKMARKS = 256  # most of a year of daily files
_HEAD_ROWS = 16  # so that another source is told from this one at once
_TAIL_ROWS = 64  # too long a run to come again by chance
_TELLING_VALUES = 8  # fewer distinct values may come again in earnest, as from a stuck sensor
_MAJORITY = 3  # to one: corrections stay below this share of an overlap, and coincidences below it after a restart
_DIGEST_BYTES = 8
_REMEDY = "Give --overlap skip if they are old rows, or --overlap learn if they are new."


@dataclass
class Bookmark:
    """How far one source was read.

    Attributes
    ----------
    head, checksum
        The digests of its first rows, and a CRC-32 of those of all `rows`.
    repeats
        How many of its first rows are old.
    before
        What had been seen when it began, while it is the latest of its `role`. Its own rows never count as repeats.
    overlap
        ``"skip"`` or ``"learn"`` if the user has said so, ``"same"`` to skip just the rows seen to be the same.
    evidence
        Of its rows at known times: how many agree and differ, then how many distinct readings do.
    """

    role: str
    name: str
    before: Seen | None
    repeats: int = 0
    rows: int = 0
    head: bytes = b""
    checksum: int = 0
    overlap: str | None = None
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(4, int))


@dataclass
class Ledger:
    """`begin` a source, `admit` its rows, and `remember` those that were learned."""

    bookmarks: list[Bookmark] = field(default_factory=list)
    seen: Seen = field(default_factory=Seen)

    def current(self, role: str) -> Bookmark | None:
        """The bookmark of the latest source in a role."""
        return next((bookmark for bookmark in reversed(self.bookmarks) if bookmark.role == role), None)

    def find(self, batches: Iterable[Batch], inputs: int, name: str, overlap: str | None) -> list[Bookmark]:
        """The earlier sources that `batches` start with, reading no more of them than that takes.

        Rows that hardly vary prove nothing: they are the same source only under the same `name`. A pipe has none.
        """
        candidates = [b for b in self.bookmarks if b.rows and (name or _is_telling(b.head, inputs))]
        found, count, checksum, varied = [], 0, 0, b""
        for batch in batches if candidates else ():
            digests, start = records(batch)["digest"].tobytes(), count * _DIGEST_BYTES
            alike = [b for b in candidates if digests.startswith(b.head[start : start + len(digests)])]
            candidates = [b for b in alike if b.rows > count + len(batch)]
            for bookmark in alike:
                own = digests[: (bookmark.rows - count) * _DIGEST_BYTES]
                if bookmark.rows <= count + len(batch) and zlib.crc32(own, checksum) == bookmark.checksum:
                    is_sure = batch.t is not None or bookmark.name in (name, "") or _is_telling(varied + own, inputs)
                    found += [bookmark] if is_sure or _chosen(overlap, name, "an earlier file") == "skip" else []
            if not candidates:
                break
            varied = np.unique(np.frombuffer(varied + digests, "<u8"))[:_TELLING_VALUES].tobytes()
            count, checksum = count + len(batch), zlib.crc32(digests, checksum)
        return found

    def begin(self, role: str, name: str, found: Sequence[Bookmark] = (), overlap: str | None = None) -> Bookmark:
        """Start on a source that opens with the `found` ones. Its bookmark's `rows` are not to be admitted again."""
        bookmark = self.current(role)
        if bookmark is None or not any(earlier is bookmark for earlier in found):
            if bookmark:
                bookmark.before = None
            bookmark = Bookmark(role, name, self.seen)
            self.bookmarks = [*(b for b in self.bookmarks[1 - _MOST_BOOKMARKS :] if b.rows or b.before), bookmark]
        bookmark.repeats = max([bookmark.repeats, *(earlier.rows for earlier in found if earlier is not bookmark)])
        bookmark.name, bookmark.overlap = name, overlap or bookmark.overlap
        return bookmark

    def align(self, bookmark: Bookmark, batches: Iterable[Batch], inputs: int) -> None:
        """Check a new source without times for the rows that were learned last, which only their order can show."""
        recent = self.seen.recent()["digest"].tobytes()
        tail = recent[-_TAIL_ROWS * _DIGEST_BYTES :]
        opening, window, length, old = b"", b"", 0, 0
        for batch in batches if recent and bookmark.overlap != "learn" else ():
            digests = records(batch)["digest"].tobytes()
            opening += digests[: len(recent) + _DIGEST_BYTES - len(opening)]
            window, length = window[-len(tail) :] + digests, length + len(digests)
            if tail in window and _is_telling(tail, inputs):
                old = length - len(window) + window.find(tail) + len(tail)
                break
        runs = [opening] if opening in recent else [tail[i:] for i in range(0, len(tail), _DIGEST_BYTES)]
        old = max([old, *(len(run) for run in runs if opening.startswith(run) and _is_telling(run, inputs))])
        if (
            old // _DIGEST_BYTES > bookmark.repeats
            and _chosen(bookmark.overlap, bookmark.name, "recent ones") == "skip"
        ):
            bookmark.repeats = old // _DIGEST_BYTES

    def admit(self, batch: Batch, preview: Preview | None = None) -> Batch:
        """Move the bookmark past a source's next rows, and return those that are new."""
        bookmark, rows = self.current(batch.role), records(batch)
        if batch.role in (POSTED, POSTED_LAB):  # they have no bookmark, and may repeat any row so far
            same, _, older = self.seen.compare(rows)
            return batch if batch.t is None else batch.where(~(same | older))
        assert bookmark and bookmark.before
        is_new = np.arange(bookmark.rows, bookmark.rows + len(batch)) >= bookmark.repeats
        if batch.t is not None and bookmark.overlap != "learn":
            is_new[is_new] = ~_repeats(bookmark, bookmark.before, rows[is_new], preview)
        bookmark.head += rows["digest"][: max(0, _HEAD_ROWS - bookmark.rows)].tobytes()
        bookmark.checksum = zlib.crc32(rows["digest"].tobytes(), bookmark.checksum)
        bookmark.rows += len(batch)
        return batch.where(is_new)

    def remember(self, batch: Batch) -> None:
        """Record rows that have been through their models."""
        self.seen = self.seen.plus(records(batch), np.isnan(batch.y) & (batch.t is not None))


def _repeats(bookmark: Bookmark, before: Seen, rows: np.ndarray, preview: Preview | None) -> np.ndarray:
    """Which rows are old. One row may agree by chance, so the source as a whole says whether it overlaps."""
    same, _, older = before.compare(rows)
    if bookmark.overlap:
        return same | older if bookmark.overlap == "skip" else same
    if not preview:
        bookmark.evidence += _evidence(before, rows)
    if not (same | older).any():
        return same
    if preview and not bookmark.evidence.any():
        bookmark.evidence += sum(_evidence(before, records(batch)) for batch in preview())
    agreeing, differing, agreeing_readings, differing_readings = bookmark.evidence
    if agreeing and agreeing_readings >= _MAJORITY * differing_readings:
        return same | older
    if differing and differing >= _MAJORITY * agreeing:
        return np.zeros(len(rows), bool)
    detail = f"{agreeing:,} agree with what was learned and {differing:,} differ" if differing else "too old to compare"
    raise ValueError(f"{bookmark.name or 'The feed'} has rows at times that the state has had ({detail}). {_REMEDY}")


def _evidence(before: Seen, rows: np.ndarray) -> np.ndarray:
    same, other, _ = before.compare(rows)
    return np.array([same.sum(), other.sum(), *(len(np.unique(rows["reading"][which])) for which in (same, other))])


def _is_telling(digests: bytes, inputs: int) -> bool:
    return len(np.unique(np.frombuffer(digests, "<u8"))) >= max(2, _TELLING_VALUES // (1 + inputs))


def _chosen(overlap: str | None, name: str, others: str) -> str:
    if overlap is None:
        raise ValueError(f"Rows of {name or 'the feed'} equal {others}, and have no --time to tell by. {_REMEDY}")
    return overlap
