"""What a fitted regression says of itself: which inputs matter, and signs of trouble."""

from typing import Any

import numpy as np

from livegp.core.arrays import Array
from livegp.core.health import Health, Sign
from livegp.inference.exact import Data, Prior
from livegp.inference.methods import LeftOut
from livegp.inference.variation import error_trends

_UNEVEN = 2.0  # between the errors' sizes in different parts of an input
_LEAST_SKILL = 0.05  # pure noise seldom reaches it
_LEAST_COVERAGE = 0.93  # less two standard errors of a share near 95%, which are 0.5/√n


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


def _evenness(model: Any, X: Array, z: Array) -> Sign:
    """Judge whether standardised errors are of one size everywhere."""
    meaning = "Largest ratio between the sizes of errors, over their bands, in the quarters of an input."
    trends, ratio = error_trends(X, z, model.columns_.levels), 1.0
    for trend in trends[:1]:
        column = X[:, trend.column]
        groups = column if trend.column in model.columns_.levels else 4 * np.sort(column).searchsorted(column) // len(z)
        sizes = [np.abs(z[groups == group]).mean() for group in np.unique(groups) if (groups == group).sum() >= 5]
        ratio = max(sizes) / max(min(sizes), 1e-300) if sizes else 1.0
    where = model.columns_.title(trends[0].column) if trends else ""
    remedy = f"The band is too wide in one part of {where} and too narrow in another: try varying_noise=True."
    # Without noise, errors differ from place to place by nature.
    noisy = model.noise_std_ > 1e-3 * model.data_.y.std() and model.prior_.variation is None
    return judged("evenness", ratio, ratio < _UNEVEN or not noisy, meaning, remedy)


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


def examine(model: Any, data: Data, errors: LeftOut, inside: Any, least: float) -> Health:
    """Return a `GPRegressor`'s signs from its `errors` on `data`, of which the 95% band holds those `inside`.

    `least` is the smallest eigenvalue of the targets' covariance.
    """
    n, prior, jitter, suspects = len(data.y), model.prior_, model.jitter_, model.suspects_
    added = model.n_rows_ - len(model.outliers_) - model.n_learned_
    skill = 1 - errors.rmse**2 / (data.y.var() * (n / (n - 1)) ** 2) if np.ptp(data.y) else np.nan
    # The largest eigenvalues of K and its inverse are each at most the trace.
    condition = (prior.covariance().diag(data.X) + prior.noise_at(data)).sum() * (1 / errors.variance).sum()
    _, first, group = np.unique(data.X, axis=0, return_index=True, return_inverse=True)
    gaps, noise = np.abs(data.y - data.y[first][group]), prior.noise_at(data)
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
            "smallest eigenvalue", least, least > 0,
            "Of the targets' covariance; under an approximation, a lower bound.", "Raise jitter.",
        ),
        judged(
            "jitter", jitter, jitter <= max(1e-8, model.jitter),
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
    if model.tails_ is None:
        signs.append(_evenness(model, data.X, errors.error / np.sqrt(errors.variance)))
    else:
        meaning = "Rows far from what the others predict, which were given little weight."
        signs.append(judged("suspects", len(suspects), not len(suspects), meaning, f"Check rows {listed(suspects)}."))
    return Health(signs)
