"""What a streaming model records of its own predictions, in fixed memory, and the running scores that follow."""

import math
from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array, Record
from livegp.core.distribution import NORMAL_DOF, StudentT
from livegp.numerics.jit import inner

RECENT = 2048  # rows that health judges: enough to tell coverage within 0.005
UNSCORED = 3  # the first bands are guesses at the units, and would swamp the running scores
EARLY = 64  # rows scored one by one. After equal first readings, a guessed band takes up to 40 to shrink
_ABSURD = 300  # times both the settled error plus band and the usual early error; honest starts stay below
_USUAL = 0.75  # the quantile of early errors that an honest start raises, and a wild reading does not
_SHRUNK = 3  # times the settled size, at which a band that began as a guess counts again
_UNJUDGED = 5  # the first rows scored, whose readings are learned however wild they are
_SIZES, _SHAPES = 96, 16  # cells in |z| and 1/dof, which give the CRPS to three parts in 10,000
_LARGEST_Z = 1e30  # fits the ring's single precision

SCORECARD = np.dtype(
    [
        ("rows", np.int64),
        ("early_rows", np.int64),
        ("early", float, (EARLY, 3)),  # |error|, std and dof. The sums below hold all other rows
        ("covered", np.int64),
        ("squares", float),
        ("log_loss", float),  # negative log densities, less the constants that depend on the shape alone
        # Student's CRPS is slow, and smooth in |z| and 1/dof. Rows are pooled in cells of those two,
        # each with its count and sums of 1/dof, std and |error|, and are scored at the cell's mean.
        ("cells", float, (_SHAPES, _SIZES, 4)),
        ("recent", np.float32, (RECENT, 4)),  # a ring of z, whether covered, gain and novelty
    ],
    align=True,
)


def new_scorecard() -> np.ndarray:
    """Return an empty scorecard: an array of one record, of which `observe` takes element 0."""
    return np.zeros(1, SCORECARD)


@inner
def half_band(dof: float) -> float:
    """Return Student's 97.5% point in standard deviations, as a series in 1/dof (Abramowitz and Stegun, 26.7.5)."""
    v = 1 / dof
    return (1.959964 + v * (2.372272 + v * (2.822499 + v * (2.555850 + v * 1.589534)))) * math.sqrt(1 - 2 * v)


@inner
def observe(
    scorecard: Record, y: float, mean: float, std: float, dof: float, gain: float, novelty: float, z: float = math.nan
) -> None:
    """Record a reading `y`, which must not be NaN, beside the prediction made before it.

    `gain` is the share of this row's error by which the prediction here moves, and `novelty` is the
    share of the prior variance that the inducing points miss here. `z` is given if the prediction was
    made before some earlier labels came: it is the standardised error once those are known, which `health` judges.
    """
    error = abs(y - mean)
    size, v = min(error / std, _LARGEST_Z), 1 / min(dof, NORMAL_DOF)
    covered = size <= half_band(dof)
    if scorecard["rows"] < EARLY:
        early = scorecard["early"][scorecard["early_rows"]]
        early[0], early[1], early[2] = error, std, dof
        scorecard["early_rows"] += 1
    else:
        scorecard["squares"] += error * error
        scorecard["log_loss"] += math.log(std) + 0.5 * (1 / v + 1) * math.log1p(size * size * v / (1 - 2 * v))
        scorecard["covered"] += covered
        cell = scorecard["cells"][min(int(2 * _SHAPES * v), _SHAPES - 1), int((_SIZES - 1) * size / (2 + size))]
        cell[0] += 1
        cell[1] += v
        cell[2] += std
        cell[3] += error
    recent, slot = scorecard["recent"], scorecard["rows"] % RECENT
    recent[slot, 0] = math.copysign(size, y - mean) if math.isnan(z) else min(max(z, -_LARGEST_Z), _LARGEST_Z)
    recent[slot, 1] = covered
    recent[slot, 2] = gain
    recent[slot, 3] = novelty
    scorecard["rows"] += 1


class Scores(NamedTuple):
    """Means over every reading so far, each predicted before it was learned.

    `rmse` and `crps` are in the target's units, `nlpd` is the negative log density in nats, and
    `coverage` is the share of readings inside the 95% interval.
    """

    rows: int
    rmse: float
    nlpd: float
    crps: float
    coverage: float


def running_scores(scorecard: np.ndarray, clipping: Array | None = None) -> Scores:
    """Return the scores of the rows recorded, NaN if there are none, with what `clipping` has changed of them.

    Until the readings have varied, or while a wild one is among very few, the units are guessed. Early bands, or the
    very first errors, that are absurd beside the later ones show this, and such rows are left out.
    """
    record = scorecard[0]
    if not record["rows"]:
        return Scores(0, math.nan, math.nan, math.nan, math.nan)
    count, shape, std, error = record["cells"][record["cells"][..., 0] > 0].T
    early = record["early"][: record["early_rows"]]
    sizes, changes = early[:, 0] + early[:, 1], np.zeros((EARLY, 4)) if clipping is None else clipping.copy()
    few = len(sizes) > count.sum()
    settled = np.median(sizes[len(sizes) // 2 :]) if few else (std.sum() + error.sum()) / count.sum()
    guessed = np.append(sizes[:_UNJUDGED], early[_UNJUDGED:, 1])
    if len(early) and guessed.max() > _ABSURD * max(settled, np.quantile(early[:, 0], _USUAL)):
        changes[: len(early)][guessed > _SHRUNK * settled] = 0.0
        early = early[guessed <= _SHRUNK * settled]
    errors, stds, dofs = early.T
    first, standard = StudentT(0.0, stds, dofs), StudentT(0.0, 1.0, count / shape)
    rows = int(count.sum()) + len(errors)
    sums = changes.sum(axis=0) + np.array(
        [
            record["squares"] + errors @ errors,
            record["log_loss"] - count @ standard.logpdf(0.0) - first.logpdf(errors).sum(),
            std @ standard.crps(error / std) + first.crps(errors).sum(),
            record["covered"] + np.sum(errors <= first.quantile(0.975)),
        ]
    )
    square, nlpd, crps, coverage = (sums / rows).tolist()
    return Scores(rows, math.sqrt(max(square, 0.0)), nlpd, max(crps, 0.0), min(coverage, 1.0))


def recent_rows(scorecard: np.ndarray) -> Array:
    """Return ``(4, n)`` for the latest rows, oldest first: z, whether covered, gain and novelty."""
    rows = int(scorecard["rows"][0])
    return scorecard["recent"][0][np.arange(max(rows - RECENT, 0), rows) % RECENT].T.astype(float)
