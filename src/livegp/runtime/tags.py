"""The stage that takes long rows of time, tag, value and quality, from any source, and gives a row for each step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from livegp.core.arrays import Array
from livegp.core.spelling import fold
from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns
from livegp.runtime.labs import Labs
from livegp.runtime.pivot import TARGET, VALUE, Grid, step_of
from livegp.runtime.seen import key_code
from livegp.runtime.texts import LEAST_REPEATS, are_labels, names_a_condition
from livegp.tables import TableError
from livegp.tables.names import listing

GOOD, BAD = -1.0, -2.0  # qualities that speak for themselves. Any other is good if it is the commonest

_OPENING_STEPS = 5  # long enough for each tag that is sampled about once a step to show itself
_MOST_OPENING = 100_000  # values, after which a feed has shown enough
_ROUND_SECONDS = np.array(
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, *3600 * np.r_[1:5, 6, 8, 12, 24]]
)


def tag_code(name: str) -> int:
    """What stands for a tag in a `Batch`. The target's values have 0 there, as those of a lab file do."""
    return key_code(fold(name))


def word_code(text: str) -> int:
    """What stands for a value that is text, in few enough bits for a float. It is never 0."""
    return tag_code(text) >> 12 | 1


def _labels(long: Batch, rows: np.ndarray) -> list[str]:
    """Some values as labels, empty where missing."""
    values = long.X[rows][:, ::2].tolist()
    return [long.names[int(word)] if word else f"{number:.15g}" * (number == number) for number, word in values]


@dataclass
class Pivot:
    """A `Grid` for each key, and a feed's `opening` values, which wait until they show its tags and their pace."""

    grids: dict[str | None, Grid] = field(default_factory=dict)
    opening: Batch | None = None
    unused: set[int] = field(default_factory=set)

    def take(self, long: Batch, columns: Columns, labs: Labs, counts: Counter[str], say: Callable[..., None]) -> Batch:
        """Return the steps that these values end. Values of the target that are not in time for theirs go to `labs`."""
        assert columns.tags and long.tags is not None
        counts["read"] += len(long)
        if not columns.tags.is_settled and len(long):
            long = self.opening = Batch.joined([self.opening, long] if self.opening else [long])
            if not settle(columns, long, is_all=False):
                return columns.no_rows()
            say(f"Making a row {columns.pace()} from {listing(columns.inputs) or 'time alone'}.")
        self.opening = None if len(long) else self.opening
        return self._stepped(long, columns, labs, counts, say)

    def finish(self, columns: Columns, labs: Labs, counts: Counter[str], may_go_on: bool) -> Batch:
        """Return the steps that a source has reached at its end. If it `may_go_on`, its last time has not ended."""
        assert columns.tags
        parts = [columns.no_rows()]
        if self.opening and settle(columns, self.opening, is_all=not may_go_on):
            parts, self.opening = [self._stepped(self.opening, columns, labs, counts, lambda message: None)], None
        for key, grid in self.grids.items():
            parts.append(_rows(grid, grid.last_reached(columns.tags.step, not may_go_on), key, columns, labs))
        return _in_time_order(parts)

    def _stepped(
        self, long: Batch, columns: Columns, labs: Labs, counts: Counter[str], say: Callable[..., None]
    ) -> Batch:
        tags, parts = columns.tags, [columns.no_rows()]
        assert tags and long.tags is not None
        places = {0: TARGET} | {tag_code(name): place for place, name in enumerate(columns.inputs)}
        codes, which = np.unique(long.tags, return_inverse=True)
        if unused := set(codes.tolist()) - places.keys() - self.unused:
            self.unused |= unused
            if not tags.are_named:
                names = sorted(long.names[code] for code in unused)
                say(f"Left out, with no numbers or recurring labels: {listing(names)}. Name tags with --inputs.")
        is_used = np.array([code in places for code in codes.tolist()], bool)[which]
        values, is_bad = np.zeros(len(long), VALUE), (long.X[:, 1] != GOOD) & (long.X[:, 1] != tags.good_code)
        values["column"] = np.array([places.get(code, 0) for code in codes.tolist()])[which]
        values["time"], values["value"] = long.float_times(), np.where(long.tags == 0, long.y, long.X[:, 0])
        for name in columns.texts:
            rows = np.flatnonzero((long.tags == tag_code(name)) & ~is_bad)
            values["value"][rows] = columns.coded(name, _labels(long, rows))
        values["value"][is_bad] = np.nan
        counts["bad or missing"] += int((np.isnan(values["value"]) & is_used).sum())
        counts["of other tags"] += int((~is_used).sum())
        expected = len(columns.inputs) + bool(columns.target and not columns.has_lab)
        for key, rows in long.groups().items():
            own = values[rows[is_used[rows]]]
            while len(own):
                grid = self.grids.get(key) or self.grids.setdefault(key, Grid.new(len(columns.inputs)))
                count, last = grid.add(own, tags.step, counts)
                parts.append(_rows(grid, last, key, columns, labs))
                parts.append(_rows(grid, grid.last_full(tags.step, expected), key, columns, labs))
                if grid.is_set_back:
                    parts.append(_rows(self.grids.pop(key), grid.last_reached(tags.step, True), key, columns, labs))
                    say(f"Steps follow the times back to {columns.stamps(own['time'][[count - 1]])[0]}.")
                own = own[count:]
        return _in_time_order(parts)


def _rows(grid: Grid, last: float, key: str | None, columns: Columns, labs: Labs) -> Batch:
    assert columns.tags
    if last <= grid.made:
        return columns.no_rows()
    every, delay = columns.tags.step, columns.lab_delay
    stale = [columns.tags.stale_after or (np.inf if name in columns.texts else 0.0) for name in columns.inputs]
    steps, X, targets = grid.make(last, every, stale)
    targets, y = targets[~np.isnan(targets["value"])], np.full(len(steps), np.nan)
    is_late = targets["step"] > step_of(targets["time"], every)
    waits = is_late | (delay > 0)
    y[steps.searchsorted(targets["step"][~waits])] = targets["value"][~waits]
    held = targets[waits]
    due = np.maximum(held["time"] + delay, (held["step"] - 0.5) * every)
    labs.add(key, held["time"], held["value"], np.where(is_late[waits], due, held["time"] + delay), is_late[waits])
    return columns.rows(X, y, (steps * every).round(9) if not columns.is_dated else steps * every, key)


def _in_time_order(parts: list[Batch]) -> Batch:
    """Join the steps of several keys. Each key's own order stands, even where its clock was set back."""
    parts = [part for part in parts if len(part)] or parts[:1]
    batch = Batch.joined(parts)
    if batch.keys is None:
        return batch
    times = batch.float_times()
    for rows in batch.groups().values():
        times[rows] = np.maximum.accumulate(times[rows])
    return batch.taken(np.lexsort((np.array(batch.keys), times)))


def settle(columns: Columns, long: Batch, is_all: bool) -> bool:
    """Fill in the inputs, the step and the good quality from these values, if they are all there is or show enough."""
    tags, times, is_all = columns.tags, long.float_times(), is_all or len(long) > _MOST_OPENING
    assert tags and long.tags is not None
    step = tags.step or usual_step(long, bool(columns.is_dated))
    is_all = is_all or (tags.is_given and _are_numbers(columns.inputs, long))
    if not is_all and not (step and np.sort(times)[-3:][0] - times.min() >= _OPENING_STEPS * step):
        return False
    if not step:
        raise TableError("No tag has values at two times, so they show no step. Give one, as in --every 1min.")
    qualities, counts = np.unique(long.X[:, 1][long.X[:, 1] != BAD], return_counts=True)
    if tags.quality and not tags.good and len(counts):
        tags.good_code = float(qualities[counts.argmax()])
    texts = _text_tags(columns, long)
    if not tags.are_named:
        numeric = set(np.unique(long.tags[~np.isnan(long.X[:, 0])]).tolist()) - {0}
        columns.inputs = sorted((long.names[code] for code in numeric | texts), key=fold)
    columns.texts = {name: () for name in columns.inputs if tag_code(name) in texts}
    tags.step, tags.is_settled = step, True
    return True


def _are_numbers(names: list[str], long: Batch) -> bool:
    """Whether each of these tags has shown a number, and neither a word nor its name suggests labels."""
    assert long.tags is not None
    numeric = set(long.tags[~np.isnan(long.X[:, 0])].tolist()) - set(long.tags[long.X[:, 2] != 0].tolist())
    return all(tag_code(name) in numeric and not names_a_condition(name) for name in names)


def _text_tags(columns: Columns, long: Batch) -> set[int]:
    """The codes of the tags whose values are mostly labels. Of one that has been silent, only its name can tell."""
    assert columns.tags and long.tags is not None
    if columns.tags.texts is not None:
        return set(map(tag_code, columns.tags.texts))
    heard, is_word = set(np.unique(long.tags).tolist()), long.X[:, 2] != 0
    found = {tag_code(name) for name in columns.inputs if names_a_condition(name)} - heard
    is_good = (long.X[:, 1] == GOOD) | (long.X[:, 1] == columns.tags.good_code)
    for code in set(np.unique(long.tags[is_word & is_good]).tolist()) - {0}:
        rows = np.flatnonzero((long.tags == code) & is_good)
        if 2 * is_word[rows].sum() > len(rows):
            labels = np.repeat(np.array(_labels(long, rows), object), LEAST_REPEATS)  # each holds for some steps
            found |= {code} if are_labels(long.names[code], labels.tolist(), columns.tags.are_named) else set()
    return found


def usual_step(long: Batch, is_dated: bool) -> float:
    """The median of the tags' median intervals, rounded unless they keep to it exactly; 0 if there is none.

    Each tag weighs by the log of its count, so that neither a few set points nor one quick tag decide. Text has no say.
    """
    assert long.tags is not None
    rows = max(long.groups().values(), key=len)
    rows = rows[long.X[rows, 2] == 0]
    tags, times = long.tags[rows], long.float_times()[rows]
    order = np.lexsort((times, tags))
    intervals: dict[int, Array] = {}
    for own in np.split(order, np.flatnonzero(np.diff(tags[order])) + 1):
        if len(gaps := np.diff(np.unique(times[own]))):
            intervals[int(tags[own[0]])] = np.sort(gaps)
    inputs = [gaps for tag, gaps in intervals.items() if tag] or list(intervals.values())
    if not inputs:
        return 0.0
    inputs.sort(key=lambda gaps: gaps[len(gaps) // 2])
    weights = np.cumsum([np.log1p(len(gaps)) for gaps in inputs])
    gaps = inputs[weights.searchsorted(0.499 * weights[-1])]  # of two equal ones, the shorter
    usual = float(gaps[len(gaps) // 2])
    if len(gaps) > 2 and np.isclose(gaps, usual, rtol=1e-5).mean() > 0.5:
        return usual if is_dated else float(f"{usual:.6g}")
    if is_dated and 0.9e6 < usual < 1e11:
        return 1e6 * float(_ROUND_SECONDS[np.abs(np.log(1e6 * _ROUND_SECONDS / usual)).argmin()])
    return float(f"{usual:.1g}")
