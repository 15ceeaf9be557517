"""Draw the samples of remembered rows on which hyperparameters are learned."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.online.buffer import ERROR, INPUTS, JUMPS, Y
from livegp.online.kalman.learning import constants as tuned
from livegp.online.kalman.learning.memory import elsewhere, levels


class Sample(NamedTuple):
    """Remembered rows, their inputs and time, and the variance that missing inputs add to each."""

    rows: Array
    design: Array
    doubt: Array


def by_age(count: int, size: int, recency: float, rng: np.random.Generator) -> Array:
    """Return about `size` of `count` positions, some twice: the newest, runs of neighbours, and loners.

    The runs' ages are uniform numbers to the power `recency`.
    """
    if count <= size:
        return np.arange(count)
    run, newest, loners = tuned.RUN_ROWS, tuned.NEWEST_ROWS, size // tuned.LONE_SHARE
    runs = (size - newest - loners) // run
    slots, order, chance = (count - newest) // run, np.arange(runs), rng.random(runs + loners)
    ages = ((order + chance[:runs]) / runs) ** recency * (slots - runs)
    ends = count - newest - run * (ages.astype(int) + order)
    parts = np.arange(count - newest, count), (ends[:, None] - np.arange(1, run + 1)).ravel()
    return np.concatenate([*parts, (chance[runs:] * count).astype(int)])


class Sampler:
    """The remembered `rows` up to row `stop`, from which one task of a refit draws samples of about `size`.

    `completed` makes a sample of rows, and `scaled` gives their inputs in length scales. `variance` is the target's.
    """

    def __init__(
        self,
        rows: Array,
        stop: int,
        size: int,
        variance: float,
        completed: Callable[[Array], Sample],
        scaled: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        self.rows, self._stop, self._variance = rows, stop, variance
        self._completed, self._scaled, self._rng = completed, scaled, rng
        self._inputs, self._size, self.takes_all = rows.shape[1] - INPUTS, size, len(rows) <= size

    @cached_property
    def _points(self) -> tuple[Array, Array]:
        """The inputs by column, and half of each row's squared length."""
        points = self._scaled(self.rows)
        return points, np.einsum("ij,ij->j", points, points) / 2

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        return levels(self.rows)

    @cached_property
    def _away(self) -> Array:
        return elsewhere(self.rows, self._stop)

    @cached_property
    def _whole(self) -> Sample:
        return self._of(np.arange(len(self.rows)))

    def neighbours(self, groups: int, latest: int) -> Array:
        """Return groups of positions of close points among the `latest` rows; none while a sample holds most rows.

        Only such points tell fine structure from noise. Some groups lie round rows drawn by their squared error, and
        leave those out, so that chance errors do not inflate the noise.
        """
        if len(self.rows) < tuned.CROWDED_ROWS or not self._inputs:
            return np.empty((0, 1), int)
        first = max(len(self.rows) - latest, 0)
        points, halves = self._points[0][:, first:], self._points[1][first:]
        each, hard, skipped = np.arange(groups), int(groups * tuned.HARD_SHARE), len(halves) // tuned.SETTLING
        sums = np.square(self.rows[first + skipped :, ERROR]).cumsum()
        anchors = self._rng.integers(len(halves), size=groups)
        anchors[:hard] = skipped + sums.searchsorted(sums[-1] * self._rng.random(hard))
        distances, nearest = halves - points[:, anchors].T @ points, np.empty((tuned.GROUP_ROWS, groups), int)
        distances[each[:hard], anchors[:hard]] = np.inf
        for rank in nearest:  # for so few, quicker than a partition
            distances[each, distances.argmin(axis=1, out=rank)] = np.inf
        return first + nearest.T

    def draw(self) -> Sample:
        """Return a fresh sample, or all the rows if they are few."""
        if self.takes_all:
            return self._whole
        count = len(self.rows)
        picked, near = np.zeros(count, bool), self.neighbours(tuned.SAMPLE_GROUPS, count)
        recency = tuned.RECENCY if self._inputs else tuned.SERIES_RECENCY
        picked[near] = picked[by_age(count, self._size - near.size, recency, self._rng)] = True
        if len(self._away) > tuned.AWAY_ROWS:  # the kernel must go on suiting those regions
            picked[self._rng.choice(self._away, tuned.AWAY_ROWS, replace=False)] = True
        return self._of(picked.nonzero()[0])

    def _of(self, picked: Array) -> Sample:
        chosen, (shifts, offsets) = self.rows.take(picked, axis=0), self._levels
        chosen[:, Y] -= offsets[picked]
        chosen[:, JUMPS] = self._variance * shifts[picked]  # each level is known only roughly
        return self._completed(chosen)
