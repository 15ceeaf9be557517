"""Identify the inputs' dynamics from the labels, and notice when they have changed."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.online.features import constants as tuned
from livegp.online.features.responses import Response
from livegp.online.features.search import Labels, Search


class Identified(NamedTuple):
    """The responses; how many of the latest labels fit the known ones badly, or 0; and whether new ones fit those."""

    responses: list[Response]
    misfits: int = 0
    changed: bool = False


def _misfits(misses: Array) -> int:
    """Return the length of the last stretch in which `misses` are far larger than before, or 0."""
    count, sums = len(misses), np.cumsum(misses + tuned.LEAST_NOISE * misses.mean() + 1e-300)
    old = np.arange(tuned.FEWEST_LABELS, count - tuned.FEWEST_MISFITS)
    before, after = sums[old - 1] / old, (sums[-1] - sums[old - 1]) / (count - old)
    gains = count * np.log(sums[-1] / count) - old * np.log(before) - (count - old) * np.log(after)  # if Laplace
    gains *= after > tuned.MISFIT_RATIO * before
    return int(count - old[gains.argmax()]) if gains.max(initial=0.0) > tuned.MISFIT_NATS else 0


def identify(
    times: Array, X: Array, labels: Labels, step: float, known: list[Response], cut: bool, thorough: bool
) -> Identified:
    """Find the responses to inputs `X` at `times` that explain `labels`, starting from the `known` ones.

    The dynamics have changed if other responses fit the latest labels about as well as the known ones fitted the rest.
    `cut` says that earlier labels have been dropped. Unless they have changed, only a `thorough` search alters any.
    """

    def scaled(responses: list[Response], factor: float) -> list[Response]:
        return [Response(j, dead * factor, lag * factor) for j, dead, lag in sorted(responses, key=lambda r: r.input)]

    start = scaled(known, 1 / step)
    search = Search(times, X, labels, step, start)
    misses = search.misses(start)
    if (misfits := _misfits(misses)) >= tuned.FEWEST_LABELS:
        latest = Search(times, X, labels.latest(misfits), step, start)
        refitted, found = latest.misses(start).mean(), latest.improve(start)
        is_clear = latest.overturns(found, start)
        latest.adapt(found, 1)
        if is_clear and latest.misses(found).mean() < min(
            refitted / tuned.MENDED, tuned.MENDED * misses[:-misfits].mean()
        ):
            return Identified(scaled(found, step), misfits, changed=True)
    if not thorough:
        return Identified(known, misfits)
    found = search.improve(start)
    if cut and len(labels.y) < tuned.OVERTURN_LABELS and not search.overturns(found, start):
        return Identified(known, misfits)
    return Identified(scaled(found, step), misfits)
