"""What a fitted regression says of itself: which inputs matter, and signs of trouble."""

from collections.abc import Callable
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Health, Sign
from livegp.inference.exact import Data, Prior

_PROBES = 1024


def total_effects(mean: Callable[[Array], Array], X: Array) -> Array:
    """Return each column's total Sobol index: the share of the mean's variance that goes when it is held still.

    Jansen's estimator, on training rows with one column at a time taken from other rows.
    """
    rng = np.random.default_rng(0)
    rows, donors = (X[rng.permutation(max(len(X), _PROBES))[:_PROBES] % len(X)] for _ in range(2))
    before = mean(rows)
    changes = [np.mean((mean(np.where(swap, donors, rows)) - before) ** 2) for swap in np.eye(X.shape[1], dtype=bool)]
    return np.array(changes) / (2 * before.var(axis=0).mean()) if np.ptp(before) else np.zeros(X.shape[1])


def listed(rows: Any) -> str:
    """Return row numbers as a short text."""
    return ", ".join(map(str, rows[:10])) + (f" and {len(rows) - 10} more" if len(rows) > 10 else "")


def judged(name: str, value: Any, ok: Any, meaning: str, remedy: str) -> Sign:
    """Return a sign whose advice includes the remedy only for a fault."""
    return Sign(name, value, ok, meaning if ok else f"{meaning} {remedy}")


def _at_bounds(prior: Prior) -> list[str]:
    """Name the hyperparameters held by a bound. No noise, or an input of no effect, is a finding and no fault."""
    held = []
    for name, parameter in (prior.kernel.parameters() | {"noise_std": prior.noise}).items():
        assert parameter.bounds is not None
        low, high = (np.isclose(parameter.value, bound, rtol=1e-6, atol=0) for bound in parameter.bounds)
        vanishing = name.endswith(("variance", "weights", "noise_std"))
        if not parameter.fixed and np.any(high if vanishing else low if name.endswith("lengthscale") else low | high):
            held.append(name)
    return held


def examine(
    prior: Prior,
    data: Data,
    errors: tuple[Array, Array],
    inside: Any,
    jitter: float,
    outliers: Any,
    converged: bool,
    growth: tuple[int, int],
) -> Health:
    """Return the signs of a regression from its leave-one-out `errors` on `data`, and their variances.

    `inside` marks the errors that the 95% band holds. `growth` holds the number of rows that the hyperparameters
    were learned from, and of those added since.
    """
    n, (error, variance), (learned_from, added) = len(data.y), errors, growth
    skill = 1 - np.mean(error**2) / (data.y.var() * (n / (n - 1)) ** 2) if np.ptp(data.y) else np.nan
    coverage = np.mean(inside) if n >= 20 else np.nan
    # The largest eigenvalues of K and its inverse are each at most the trace.
    condition = (prior.covariance().diag(data.X) + prior.noise_of(data.known)).sum() * (1 / variance).sum()
    _, first, group = np.unique(data.X, axis=0, return_index=True, return_inverse=True)
    gaps, noise = np.abs(data.y - data.y[first][group]), prior.noise_of(data.known)
    held = _at_bounds(prior)
    return Health(
        [
            judged(
                "skill", skill, not skill < 0.05,
                "Share of the target's variance explained, by leave-one-out.",
                "The model is no better than the mean: add rows, or inputs that bear on the target.",
            ),
            judged(
                "coverage", coverage, not coverage < 0.93 - 0.5 / np.sqrt(n),
                "Share of leave-one-out errors inside the 95% band.",
                "The bands are too narrow: let the noise be learned, or try log_target=True.",
            ),
            judged(
                "outliers", len(outliers), not len(outliers),
                "Rows left out as gross errors.",
                f"Check rows {listed(outliers)}. If they are right, pass outliers='keep'.",
            ),
            judged(
                "duplicates", n - len(first), (gaps <= 8 * np.sqrt(noise + noise[first][group])).all(),
                "Rows that repeat the inputs of another. They are evidence about the noise.",
                "Their targets differ by more than the noise allows: check them, or let the noise be learned.",
            ),
            judged(
                "conditioning", condition, condition < 1e16 * n**2,
                "An upper bound on the covariance's condition number.",
                "Rounding limits the accuracy: allow some noise, or use a rougher kernel.",
            ),
            judged(
                "jitter", jitter, jitter <= 1e-8,
                "Share of the diagonal added so that the covariance factors.",
                "That much acts as noise: check that the kernel is a valid one.",
            ),
            judged(
                "bounds hit", len(held), not held,
                "Hyperparameters held by a bound.",
                f"Widen the bounds of {', '.join(held)}, or try another kernel.",
            ),
            judged(
                "converged", converged, converged,
                "Whether learning settled.",
                "Start the hyperparameters nearer, or raise prior_strength.",
            ),
            judged(
                "rows added", added, added <= learned_from or not prior.flat().free.any(),
                "Rows from partial_fit, which the hyperparameters have not seen.",
                "Call fit on all rows to learn them again.",
            ),
        ]
    )  # fmt: skip
