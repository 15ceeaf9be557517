"""Which rows of a table have been read: digests of the latest ones, in blocks along the cursor column.

A block covers the cursor's values from its own `low` up to the next block's, and the last one has no end. A row that is
committed late changes the count of its block, and is the one there whose digest is not known. Of older rows only
counts are kept, which tell that one has come, though not which.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from livegp.connectors.protocols import Cursor

BLOCK_ROWS = 512  # the last block, of up to twice this, is read again at every poll, in a few milliseconds
BLOCKS = 128  # counting all their rows takes a database some 20 ms
SPANS = 64  # of older rows. Rows deleted from one, as the oldest often are, hide no newcomer in another


@dataclass(eq=False)
class Block:
    """`low` is None in a table's first block. `rows` is how many the block had when it was last read."""

    slot: int
    low: Any
    rows: int
    digests: np.ndarray


class Window:
    """The latest `blocks`. Each is one entry of the cursor, under its slot, and `changes` collects those entries.

    Before them come the `spans`, each a low value and a count of rows.
    """

    def __init__(self, saved: Cursor, changes: Cursor) -> None:
        self._changes, self.blocks = changes, [Block(*saved[slot]) for slot in saved.get("slots", ())]
        self.spans: list[tuple[Any, int]] = list(saved.get("spans", ()))
        if not self.blocks:
            self._insert(0, None, np.empty(0, np.uint64))

    def _insert(self, position: int, low: Any, digests: np.ndarray) -> Block:
        if isinstance(low, Decimal):
            low = int(low) if low == int(low) else float(low)
        self.blocks.insert(position, block := Block(len(self.blocks), low, 0, digests))
        if len(self.blocks) > BLOCKS:
            block.slot = self._retire(self.blocks.pop(0))
        self._changes["slots"] = [other.slot for other in self.blocks]
        self._fill(block, 0, digests)
        return block

    def _retire(self, block: Block) -> int:
        """Keep only a block's count, and return its slot. The smallest two neighbours among the spans make room."""
        self.spans = self._changes["spans"] = spans = [*self.spans, (block.low, block.rows)]
        if len(spans) > SPANS:
            sums = [first[1] + second[1] for first, second in pairwise(spans)]
            place = sums.index(min(sums))
            spans[place : place + 2] = [(spans[place][0], sums[place])]
        return block.slot

    def recount(self, place: int, change: int) -> None:
        """Note that a span has so many more rows."""
        self.spans = self._changes["spans"] = spans = list(self.spans)
        spans[place] = spans[place][0], spans[place][1] + change

    def _fill(self, block: Block, rows: int, digests: np.ndarray) -> None:
        block.rows, block.digests = rows, digests
        self._changes[block.slot] = block.slot, block.low, rows, digests

    def take(
        self, block: Block, values: Sequence[Any], digests: np.ndarray, at_once: int, has_more: bool
    ) -> Iterator[np.ndarray]:
        """Take a block's rows, or its first ones if it `has_more`. Yield the new ones' positions, a lot at a time.

        The changes account for just the lots yielded. A long block is split, but never between equal `values`.
        """
        # A database that takes two values as equal, as some do "a" and "A", may move rows to the next block.
        position, known = self.blocks.index(block), block.digests
        near = np.concatenate([other.digests for other in self.blocks[max(0, position - 1) : position + 2]])
        is_new, start, handed = ~np.isin(digests, near), 0, 0
        while (end := start + BLOCK_ROWS) + BLOCK_ROWS <= len(values):
            while end < len(values) and values[end] == values[end - 1]:
                end += 1
            if end == len(values):
                break
            self._fill(block, end - start, digests[start:end].copy())
            known = known[~np.isin(known, block.digests)]
            block, start = self._insert(self.blocks.index(block) + 1, _bound(*values[end - 1 : end + 1]), known), end
            if start - handed >= at_once:
                yield handed + np.flatnonzero(is_new[handed:start])
                handed = start
        absent = known[~np.isin(known, digests[start:])]  # beyond these rows, or else deleted
        self._fill(block, len(values) - start, np.append(absent if has_more else absent[-BLOCK_ROWS:], digests[start:]))
        yield handed + np.flatnonzero(is_new[handed:])


def _bound(below: Any, value: Any) -> Any:
    """The low end of a block that starts with `value`. A driver rounds a 32-bit float, so there it lies halfway."""
    return middle if type(below) is type(value) is float and below < (middle := (below + value) / 2) else value
