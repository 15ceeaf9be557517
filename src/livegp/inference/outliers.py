"""Leave out gross errors in the target, such as a logger's −999, but never a true peak or step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from livegp.core.arrays import Array
from livegp.core.scaling import standardized
from livegp.inference.exact import Data, Fit, Prior, learn, leave_one_out
from livegp.inference.metric import label_columns
from livegp.inference.posterior import Posterior
from livegp.numerics.sentinels import is_sentinel

_FEWEST_ROWS = 8  # fewer give no spread to judge by
_FAR, _IMPROBABLE = 6.0, 8.0  # standard deviations: to be suspected, and to be left out
_HARMFUL = 1.5  # spreads of the target; a smaller error could never be left out, so it is not worth a refit
_GAP = 6.0  # times the next largest error, which the largest of a heavy tail seldom reaches
_RAISED, _SHOULDER = 3, 30  # a peak's shoulder stands 3 spreads out, and has at least 1/30 of its height
_ROUNDS = 4  # of refitting: each uncovers errors that larger ones hid
_MOST_REGIMES = 3  # such as off, and saturated at either end
_BURSTS, _LASTING = 3, 0.03  # a regime recurs this often, or holds this share of the rows
_VAST = 100  # times the largest other value: an error code


def fit_robustly(fit: Callable[[Data], Fit], data: Data) -> tuple[Fit, Any]:
    """Fit without the gross outliers. Returns the fit and a mask of the rows left out.

    A row is suspected when it is far from the other targets or from its leave-one-out prediction, and its
    neighbours give it no support. It stays out only if a model that never saw it finds it implausible.
    """
    n = len(data.y)
    out = unsupported(data, far(data.y))
    tried = out.copy()
    found = fit(data.take(~out))
    for _ in range(_ROUNDS if n >= _FEWEST_ROWS else 0):
        posterior, suspects = found.model.posterior(), np.zeros(n, bool)
        error, variance = leave_one_out(found.model.alpha, found.model.precision)
        odd, y = far(error / np.sqrt(variance)), data.y[~out]
        suspects[~out] = odd & (np.abs(error) > _HARMFUL * max(_spread(y), y[~odd].std()))
        wanted = implausible(posterior, found.model.prior.noise_at(data), data, out, np.abs(error).max())
        if (suspects & ~tried).any():
            wanted |= unsupported(data, suspects | wanted) & ~tried
        if (wanted & ~out).any() and np.abs(error).max() < _FAR * y[~odd].std():
            # So mild an error has not changed the kernel's form, and a warm start can clear it without a new search.
            rest = learn(found.model.prior, data.take(~wanted)).model
            worst = np.abs(leave_one_out(rest.alpha, rest.precision)[0]).max()
            tried, wanted = (
                tried | wanted,
                implausible(rest.posterior(), rest.prior.noise_at(data), data, wanted, worst),
            )
        if (wanted == out).all():
            break
        out, tried = wanted, tried | wanted
        found = fit(data.take(~out))
    return found, out


def _spread(values: Array) -> float:
    """Return a standard deviation that a quarter of the values cannot move. It is zero only if all are equal."""
    deviations = np.sort(np.abs(values - np.median(values)))
    spread = max(deviations[len(values) // 2] / 0.674, deviations[int(0.75 * (len(values) - 1))] / 1.15)
    return float(spread if spread or not deviations[-1] else np.median(deviations[deviations > 0]))


def far(values: Array) -> Any:
    """Mark values that lie improbably far from the rest."""
    return (np.abs(values - np.median(values)) > _FAR * _spread(values)) & (len(values) >= _FEWEST_ROWS)


def unsupported(data: Data, suspects: Any) -> Any:
    """Return the suspects whose nearest rows show no trace of them. A true peak has shoulders, and a step a top."""
    if not suspects.any():
        return suspects
    y, X = data.y, standardized(data.X)
    center, spread = np.median(y[~suspects]), _spread(y[~suspects])
    suspects = suspects & ~_regimes(X, y, suspects)
    count = min(2 * X.shape[1], 8, len(y) - 1)
    rows = np.flatnonzero(suspects)
    found = KDTree(X).query(X[rows], count + 1)[1].reshape(len(rows), count + 1)
    nearest = {row: near[near != row][:count] for row, near in zip(rows, found, strict=True)}
    while True:  # a cleared row may be the shoulder of the next
        before = suspects.sum()
        for row in np.flatnonzero(suspects):
            near = nearest[row]
            height, heights = abs(y[row] - center), (y[near] - center) * np.sign(y[row] - center)
            shoulder = ~suspects[near] & (heights > max(_RAISED * spread, height / _SHOULDER))
            # Equal values are the mark of an error code, so only measured ones vouch for each other.
            alike = (y[near] != y[row]) & (np.abs(heights - height) < height / 2) & (heights > _RAISED * spread)
            suspects[row] = not (shoulder | alike).any()
        if suspects.sum() == before:
            return suspects


def _regimes(X: Array, y: Array, suspects: Any) -> Any:
    """Mark rows that share one value and fill a region of the inputs, as when a pump is off or a sensor saturates."""
    found, (values, counts) = np.zeros(len(y), bool), np.unique(y[suspects], return_counts=True)
    for value in values[np.argsort(-counts, kind="stable")[:_MOST_REGIMES]]:
        same = y == value
        if _may_be_real(value, same, y[~suspects]):
            from sklearn.tree import DecisionTreeClassifier

            # So many would hardly ever fill a region by chance.
            fewest = max(int(np.ceil(np.log(1e-3 / X.size) / np.log(same.mean()))), 3)
            tree = DecisionTreeClassifier(min_samples_leaf=fewest, max_leaf_nodes=32, random_state=0).fit(X, same)
            found |= same & (tree.predict_proba(X)[:, 1] > 0.9)
    return found


def _may_be_real(value: float, same: Any, others: Array) -> bool:
    """Whether the value in the rows `same` is unlike an outage, which fills a region of time as well.

    An error code is mostly negative, vast or all nines, and comes in a brief burst.
    """
    real = (value >= 0 or others.max() < 0) and abs(value) <= _VAST * np.abs(others).max() and not is_sentinel(value)
    bursts = np.count_nonzero(np.diff(same.astype(int), prepend=0) > 0)
    return bool(real and 3 <= same.sum() < len(same) and (bursts >= _BURSTS or same.mean() >= _LASTING))


def implausible(posterior: Posterior, noise: Array, data: Data, suspects: Any, worst: float = 0.0) -> Any:
    """Return the suspects, none of which `posterior` has seen, that lie far outside its band and y's spread.

    `worst` is the largest error among the other rows. Errors that follow on from it without a gap are a heavy tail.
    """
    others = data.y[~suspects]
    suspects = suspects & ~_first_of_kind(data, suspects, label_columns(posterior.kernel))
    confirmed = suspects.copy()
    if suspects.any():
        mean, variance = posterior.moments(data.X[suspects])
        errors = np.abs(data.y[suspects] - mean)
        # Few rows say little about how far the target can go.
        limits = np.maximum(_IMPROBABLE * np.sqrt(variance + noise[suspects]), (2 + 200 / len(others)) * others.std())
        for error, limit, row in sorted(zip(errors, limits, np.flatnonzero(suspects), strict=True)):
            if error <= max(limit, _GAP * worst):
                confirmed[row], worst = False, max(worst, error)
    return confirmed


def _first_of_kind(data: Data, suspects: Any, labels: list[int]) -> Any:
    """Mark the suspects that no other row can judge, unless their value is an error code.

    They have a label that the others lack, or differ in an input that the others all share, such as a 0/1 flag.
    """
    found, trusted = np.zeros(len(suspects), bool), data.X[~suspects]
    for j in {*labels, *np.flatnonzero((trusted == trusted[:1]).all(axis=0))} if suspects.any() else ():
        found[suspects] |= ~np.isin(data.X[suspects, j], trusted[:, j])
    found[found] = [not is_sentinel(value) for value in data.y[found]]
    return found


def gross(posterior: Posterior, prior: Prior, data: Data) -> Any:
    """Mark the gross outliers among many rows, given a rough `posterior` that none of them has bent."""
    errors = np.abs(data.y - posterior.mean(data.X))
    suspects = far(errors) & (errors > _HARMFUL * _spread(data.y))
    return unsupported(data, implausible(posterior, prior.noise_at(data), data, suspects, errors[~suspects].max()))


def newly_gross(posterior: Posterior, noise: Array, data: Data, earlier: Any, count: int) -> Any:
    """Mark the gross outliers among the last `count` rows of `data`, which `posterior` has not seen.

    `earlier` holds the positions of those found before. They vouch for a new row as any suspect would, so a
    lasting step is accepted from its second row.
    """
    old = len(data.y) - count
    if old < _FEWEST_ROWS or not _spread(data.y[:old]):
        return np.zeros(count, bool)
    unseen = np.arange(len(data.y)) >= old
    unseen[earlier] = True
    return unsupported(data, implausible(posterior, noise, data, unseen))[old:]
