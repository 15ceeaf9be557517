"""Whether a classifier's probabilities can be taken at their word, and its other signs of trouble."""

from typing import Any, NamedTuple

import numpy as np

from livegp.batch.regression.diagnosis import judged
from livegp.core.arrays import Array
from livegp.core.health import Health
from livegp.inference.latent.sampling import MIXED, Convergence

_FEWEST_ROWS = 5


class Reliability(NamedTuple):
    """For each bin of probabilities that is not empty: their mean, how often they came true, and their number."""

    claimed: Array
    observed: Array
    rows: Array


def reliability_curve(proba: Array, codes: Any, bins: int = 10) -> Reliability:
    """Bin ``(rows, classes)`` probabilities: those of the second class if there are two, else of the likeliest."""
    backed = np.ones(len(codes), int) if proba.shape[1] == 2 else proba.argmax(axis=1)
    claimed = proba[np.arange(len(codes)), backed]
    index = np.unique(np.minimum((claimed * bins).astype(int), bins - 1), return_inverse=True)[1]
    count = np.bincount(index)
    return Reliability(np.bincount(index, claimed) / count, np.bincount(index, backed == codes) / count, count)


def log_loss(proba: Array, codes: Any) -> float:
    """Return the mean negative log probability of the true classes."""
    return float(-np.log(np.maximum(proba[np.arange(len(codes)), codes], 1e-300)).mean())


def examine_classes(proba: Array, codes: Any, classes: Any, converged: bool, chains: Convergence | None) -> Health:
    """Return the signs of a classifier, from its leave-one-out probabilities."""
    counts = np.bincount(codes, minlength=len(classes))
    skill = 1 - log_loss(proba, codes) / -np.log(np.minimum(counts[codes] / len(codes), 1 - 1e-12)).mean()
    claimed, observed, count = reliability_curve(proba, codes)
    error, by_chance = np.abs(claimed - observed) @ count, np.sqrt(claimed * (1 - claimed) * count).sum()
    signs = [
        judged(
            "skill", skill, skill > 0.02,
            "Share of the class frequencies' log loss that the model removes, by leave-one-out.",
            "The model is no better than those frequencies: add rows, or inputs that bear on the class.",
        ),
        judged(
            "calibration", error / len(codes), error < 0.05 * len(codes) + 2 * by_chance,
            "Mean gap between leave-one-out probabilities and how often they come true.",
            "Try calibration='platt'.",
        ),
        judged(
            "rarest class", counts.min(), counts.min() >= _FEWEST_ROWS,
            "Rows of the rarest class.",
            f"The probability of {classes.tolist()[counts.argmin()]!r} rests on few rows: add some, or merge classes.",
        ),
        judged("converged", converged, converged, "Whether learning settled.", "Try a simpler kernel, or 'laplace'."),
    ]  # fmt: skip
    if chains:
        meaning = "The largest split R-hat of the sampled latent values."
        signs.append(judged("mixing", chains.r_hat, chains.r_hat < MIXED, meaning, "Raise n_draws."))
    return Health(signs)
