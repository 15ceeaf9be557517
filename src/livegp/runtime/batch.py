"""Rows that have been read and checked, ready for a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np

from livegp.connectors.protocols import Cursor
from livegp.core.arrays import Array
from livegp.tables.rows import Rejection

MAIN = "main"  # the role of the source and of the sink that every run has
LAB = "lab"  # that of a source of lab results
POSTED, POSTED_LAB = "posted", "posted lab"  # those of rows that clients post, in no order, and perhaps again


@dataclass
class Batch:
    """Consecutive rows. Without a time column `t` and `stamps` are None, and so is `keys` without a key.

    Attributes
    ----------
    t
        Floats or ``datetime64[us]``.
    stamps
        The times as they are written to the results.
    is_unfinished
        Whether this is a file's last row, which has no line end.
    role, cursor
        Which of a run's sources gave the rows, and what they add to its cursor.
    tags, names
        Only in long rows, which hold one value each: the code of its tag, and the text of each code of a tag or label.
    """

    X: Array
    y: Array
    t: np.ndarray | None
    stamps: list[str] | None
    keys: list[str] | None
    is_unfinished: bool = False
    role: str = MAIN
    cursor: Cursor | None = None
    tags: np.ndarray | None = None
    names: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def where(self, keep: np.ndarray) -> "Batch":
        """The rows for which `keep` is true."""
        return self if keep.all() else self.taken(np.flatnonzero(keep))

    def reversed(self) -> "Batch":
        """The rows from last to first."""
        return self.taken(np.arange(len(self))[::-1])

    def taken(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions."""
        stamps, keys = (texts and [texts[row] for row in rows.tolist()] for texts in (self.stamps, self.keys))
        t, tags = (None if column is None else column[rows] for column in (self.t, self.tags))
        return Batch(self.X[rows], self.y[rows], t, stamps, keys, tags=tags, names=self.names)

    def numbers(self, rows: np.ndarray) -> "Batch":
        """Some rows as a model needs them, with no stamps or keys."""
        return Batch(self.X[rows], self.y[rows], None if self.t is None else self.t[rows], None, None)

    def groups(self) -> dict[str | None, np.ndarray]:
        """The positions of each key's rows, with keys in order of appearance."""
        if self.keys is None:
            return {None: np.arange(len(self))} if len(self) else {}
        keys, codes = self.key_codes()
        rows, ends = codes.argsort(kind="stable"), np.bincount(codes).cumsum().tolist()
        return {key: rows[start:end] for key, start, end in zip(keys, [0, *ends], ends, strict=False)}

    def key_codes(self) -> tuple[list[str], np.ndarray]:
        """The keys in order of appearance, and each row's position among them; 0 without keys."""
        codes = {key: code for code, key in enumerate(dict.fromkeys(self.keys or ()))}
        kind = np.min_scalar_type(len(codes))  # NumPy sorts short integers in linear time
        return list(codes), np.fromiter(map(codes.__getitem__, self.keys) if self.keys else repeat(0), kind, len(self))

    def is_label(self) -> np.ndarray:
        """Which rows bring a reading without any of their inputs, as a lab result does."""
        return ~np.isnan(self.y) & np.isnan(self.X).all(axis=1) & bool(self.X.shape[1])

    def float_times(self) -> Array:
        """The times as numbers, dates in microseconds since 1970; NaN without a time column."""
        return np.full(len(self), np.nan) if self.t is None else self.t.astype(float)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """All the rows of one or more batches."""
        first = batches[0]
        if len(batches) == 1:
            return first
        return cls(
            np.concatenate([batch.X for batch in batches]),
            np.concatenate([batch.y for batch in batches]),
            None if first.t is None else np.concatenate([batch.t for batch in batches if batch.t is not None]),
            None if first.stamps is None else list(chain.from_iterable(batch.stamps or () for batch in batches)),
            None if first.keys is None else list(chain.from_iterable(batch.keys or () for batch in batches)),
            tags=None if first.tags is None else np.concatenate([b.tags for b in batches if b.tags is not None]),
            names={code: name for batch in reversed(batches) for code, name in batch.names.items()},
        )


Item = tuple[Batch, list[Rejection]]  # the good rows of a block, and the lines of the others
