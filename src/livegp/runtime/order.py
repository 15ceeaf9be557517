"""Tables out of order. Newest first, a file is turned round, and a feed is refused."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice

import numpy as np

from livegp.core.arrays import Array
from livegp.runtime.batch import Batch, Item
from livegp.runtime.spool import Spool
from livegp.tables import Table, TableError

_TELLING_STEPS, _MOST_BLOCKS = 100, 32  # enough steps to show the order, if that little reading gives them
_LEAST_FEED_STEPS, _WATCHED_FEED_ROWS = 8, 200  # a few late labels are no proof
_UNSORTED, _LEAST_FALLS = 0.05, 3  # the share and number of steps back that no change of a clock explains


def _is_newest_first(batch: Batch, least_steps: int = 1) -> bool:
    """Whether time nearly always falls from one row of a key to its next."""
    steps = _steps(batch)
    return len(steps) >= least_steps and 5 * len(steps[steps > 0]) < len(steps)


def in_time_order(items: Iterator[Item], table: Table) -> Iterator[Item]:
    """The items of a table with times, oldest first."""
    if table.is_live:
        return items if table.is_midstream else _watched(items, table.source)
    first, items = _opening(items)
    return _turned(items, first, table.source) if _is_newest_first(first) else items


def sorted_if_jumbled(items: Iterator[Item]) -> Iterator[Item]:
    """The items of a finished table, as one sorted item if its time often steps back."""
    first, items = _opening(items)
    steps = _steps(first)
    if np.count_nonzero(steps < 0) < max(_UNSORTED * len(steps), _LEAST_FALLS):
        return items
    batches, rejected = zip(*items, strict=True)
    whole = Batch.joined(batches)
    return iter([(whole.taken(whole.float_times().argsort(kind="stable")), list(chain(*rejected)))])


def _opening(items: Iterator[Item]) -> tuple[Batch, Iterator[Item]]:
    """Enough of the first rows to show their order, and all of the items."""
    opening = []
    for item in islice(items, _MOST_BLOCKS):
        opening.append(item)
        first = Batch.joined([batch for batch, _ in opening])
        if len(_steps(first)) >= _TELLING_STEPS:
            break
    return first, chain(opening, items)


def _steps(batch: Batch) -> Array:
    codes = batch.key_codes()[1]
    rows = codes.argsort(kind="stable")
    steps = np.diff(batch.float_times()[rows])[np.diff(codes[rows]) == 0]
    return steps[steps != 0]


def _watched(items: Iterator[Item], source: str) -> Iterator[Item]:
    seen: list[Batch] = []
    for batch, rejected in items:
        seen = [Batch.joined([*seen, batch])]
        if _is_newest_first(seen[0], _LEAST_FEED_STEPS):
            raise TableError(
                f"The rows of {source} come newest first, and a feed cannot be turned round. "
                "Give the file's path, without --follow, or send the oldest rows first."
            )
        yield batch, rejected
        if len(seen[0]) >= _WATCHED_FEED_ROWS:
            break
    yield from items


def _turned(items: Iterator[Item], first: Batch, source: str) -> Iterator[Item]:
    with closing(Spool()) as spool:
        last = first
        for batch, rejected in items:
            spool.add((batch.reversed(), rejected))
            last = batch if len(batch) else last
        ends = Batch.joined([first, last])
        times = ends.float_times()
        if np.mean([times[rows[-1]] > times[rows[0]] for rows in ends.groups().values()]) > 0.5:
            raise TableError(f"{source} starts newest first, but ends later than it starts. Sort it by time.")
        yield from reversed(spool)
