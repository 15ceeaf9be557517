"""The healthy rows, in bounded memory. Each change returns a new record and leaves the old one whole."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.online.monitor.cleaning import readings

_BLOCK = 128  # rows are kept in runs, so that their dynamics survive
_MOST_BLOCKS, _MOST_BLOCKS_WHEN_WIDE, _WIDE = 64, 32, 128
_MOST_ACCEPTED = 16  # states that an operator accepted; the oldest goes first
_SETTLING = 16  # rows after a break, whose past is not known
_GOLDEN = 0.6180339887498949  # its multiples' fractions pick blocks evenly, and in step with no cycle of the plant


class Reference(NamedTuple):
    """An even sample of the healthy rows.

    Attributes
    ----------
    rows
        How many were added, kept or not.
    blocks
        Full blocks, each with its number.
    tail
        The rows since the last full block.
    accepted
        The rows of each state that was accepted later.
    """

    rows: int
    blocks: tuple[tuple[int, Array], ...]
    tail: Array
    accepted: tuple[Array, ...] = ()

    def extended(self, X: Array) -> "Reference":
        """Return the sample with more rows."""
        most = _MOST_BLOCKS if X.shape[1] <= _WIDE else _MOST_BLOCKS_WHEN_WIDE
        rows, blocks, tail = self.rows, list(self.blocks), self.tail
        while len(X):
            room = _BLOCK - len(tail)
            rows, tail, X = rows + len(X[:room]), np.concatenate([tail, X[:room]]), X[room:]
            if len(tail) == _BLOCK:
                blocks.append((rows // _BLOCK - 1, tail))
                tail = np.empty((0, X.shape[1]))
                if len(blocks) > most:
                    del blocks[np.argmax([number * _GOLDEN % 1 for number, _ in blocks])]
        return self._replace(rows=rows, blocks=tuple(blocks), tail=tail)

    def cleaned(self) -> "Reference":
        """Return the sample with NaN for fault codes and glitches."""
        table = _cleaned(np.concatenate([*(block for _, block in self.blocks), self.tail]))
        *blocks, tail = np.split(table, _BLOCK * np.arange(1, len(self.blocks) + 1))
        numbered = tuple((number, block.copy()) for (number, _), block in zip(self.blocks, blocks, strict=True))
        return self._replace(blocks=numbered, tail=tail.copy())

    def accepting(self, X: Array, expected: Array, recalibrated: Array) -> "Reference":
        """Return the sample with the rows `X` of a state that is healthy after all.

        The `recalibrated` sensors read differently from now on, so their earlier rows are converted to match: by the
        line through their readings against the values `expected` of them, whose slope is 1 unless those rows deny it.
        """
        X, gain, offset = _cleaned(X), np.ones(X.shape[1]), np.zeros(X.shape[1])
        for j in np.flatnonzero(recalibrated & ~np.isnan(X).all(axis=0)):
            seen = ~np.isnan(X[:, j])
            x, error = expected[seen, j] - expected[seen, j].mean(), X[seen, j] - expected[seen, j]
            explained = (x @ error) ** 2 / (x @ x) if x.any() else 0.0
            if seen.sum() > _SETTLING and explained > 0.5 * len(x) * error.var():
                gain[j] += x @ error / (x @ x)
            offset[j] = np.median(X[seen, j] - gain[j] * expected[seen, j])
        return self._replace(
            blocks=tuple((number, offset + gain * block) for number, block in self.blocks),
            tail=offset + gain * self.tail,
            accepted=(*(offset + gain * rows for rows in self.accepted), X)[-_MOST_ACCEPTED:],
        )

    def table(self) -> tuple[Array, Array, Array]:
        """Return the rows kept, and flags for those that follow a break and for those whose past is known."""
        runs: list[list[Array]] = []
        previous = -2
        for number, block in *self.blocks, (self.rows // _BLOCK, self.tail):
            if number != previous + 1:
                runs.append([])
            runs[-1].append(block)
            previous = number
        parts = [*map(np.concatenate, runs), *self.accepted]
        starts = np.concatenate([np.arange(len(part)) == 0 for part in parts])
        settled = np.concatenate([np.arange(len(part)) >= min(_SETTLING, len(part) // 4) for part in parts])
        return np.concatenate(parts), starts, settled


def _cleaned(X: Array) -> Array:
    return np.column_stack([readings(column) for column in X.T])
