"""What a fitted regression says of itself: which inputs matter, and signs of trouble."""

from collections.abc import Callable
from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Health, Sign
from livegp.inference.exact import Data, Prior
from livegp.inference.methods import LeftOut

_PROBES = 1024  # rows, which give a Sobol index to a few hundredths
_LEAST_SKILL = 0.05  # pure noise seldom reaches it
_LEAST_COVERAGE = 0.93  # less two standard errors of a share near 95%, which are 0.5/√n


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


def regression_signs(skill: Any, inside: Any, outliers: Any, remedies: tuple[str, str]) -> list[Sign]:
    """Return the signs of every regression. `remedies` are for too little `skill`, and too few errors `inside`."""
    coverage = np.mean(inside) if len(inside) >= 20 else np.nan
    return [
        judged(
            "skill", skill, not skill < _LEAST_SKILL,
            "Share of the target's variance explained, by leave-one-out; of several targets, the least.", remedies[0],
        ),
        judged(
            "coverage", coverage, not coverage < _LEAST_COVERAGE - 0.5 / np.sqrt(max(len(inside), 1)),
            "Share of leave-one-out errors inside the 95% band.", f"The bands are too narrow: {remedies[1]}",
        ),
        judged(
            "outliers", len(outliers), not len(outliers),
            "Values left out as gross errors.",
            f"Check rows {listed(np.unique(outliers))}. If they are right, pass outliers='keep'.",
        ),
    ]  # fmt: skip


def examine(model: Any, data: Data, errors: LeftOut, inside: Any) -> Health:
    """Return a `GPRegressor`'s signs from its `errors` on `data`, of which the 95% band holds those `inside`."""
    n, prior, jitter, suspects = len(data.y), model.prior_, model.jitter_, model.suspects_
    added = model.n_rows_ - len(model.outliers_) - model.n_learned_
    skill = 1 - errors.rmse**2 / (data.y.var() * (n / (n - 1)) ** 2) if np.ptp(data.y) else np.nan
    # The largest eigenvalues of K and its inverse are each at most the trace.
    condition = (prior.covariance().diag(data.X) + prior.noise_of(data.known)).sum() * (1 / errors.variance).sum()
    _, first, group = np.unique(data.X, axis=0, return_index=True, return_inverse=True)
    gaps, noise = np.abs(data.y - data.y[first][group]), prior.noise_of(data.known)
    held = _at_bounds(prior)
    remedies = (
        "The model is no better than the mean: add rows, or inputs that bear on the target.",
        "let the noise be learned, or try log_target=True.",
    )
    signs = [
        *regression_signs(skill, inside, model.outliers_, remedies),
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
            "converged", model.converged_, model.converged_,
            "Whether learning settled.",
            "Start the hyperparameters nearer, or raise prior_strength.",
        ),
        judged(
            "rows added", added, added <= model.n_learned_ or not prior.flat().free.any(),
            "Rows from partial_fit, which the hyperparameters have not seen.",
            "Call fit on all rows to learn them again.",
        ),
    ]  # fmt: skip
    if model.tails_ is not None:
        meaning = "Rows far from what the others predict, which were given little weight."
        signs.append(judged("suspects", len(suspects), not len(suspects), meaning, f"Check rows {listed(suspects)}."))
    return Health(signs)
