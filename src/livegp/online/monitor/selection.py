"""Choose the few features that explain each sensor."""

import numpy as np

from livegp.core.arrays import Array
from livegp.core.threads import runs
from livegp.numerics.linalg import Factor

FOLDS = 8  # each is predicted from the rest; long enough to be unlike its neighbours, short enough to leave most rows
_LEAST_GAIN = 0.05  # of the held-out error; an input that explains less is not worth the faults that it passes on
_BATCH = 64  # sensors that share each matrix product
_NEW_SHARE = 1e-6  # a feature with less of its variance left is a duplicate of those already chosen
_SLOPE_PRECISION = 1e-4  # a prior so broad that it only keeps duplicated features solvable


def forward_selection(table: Array, owners: Array, Y: Array, most: int, handicap: Array) -> list[Array]:
    """Return, for each column j of `Y`, up to `most` columns of `table` in the order that least squares picks them.

    Columns whose entry in `owners` is j are never picked for it. A column's gain counts at `handicap` times its size.
    A pick must pass the risk inflation criterion (Foster and George, 1994). The cost is ``most · table.size`` each.
    """
    table, n, chosen = table - table.mean(axis=0), len(table), []
    whole, bar = np.einsum("ik,ik->k", table, table), 2 * np.log(table.shape[1] + 1) / n
    for batch in runs(Y.shape[1], _BATCH):
        R = (Y[:, batch] - Y[:, batch].mean(axis=0)).T.copy()
        each = np.arange(len(R))
        overlap, left = R @ table, np.where(owners == batch.start + each[:, None], 0.0, whole)
        Q, picks, going = np.zeros((len(R), most, n)), np.full((len(R), most), -1), np.ones(len(R), bool)
        for step in range(most):
            gain = overlap**2 / np.where(left > _NEW_SHARE * whole + 1e-12, left, np.inf)
            best = (gain * handicap).argmax(axis=1)
            going &= gain[each, best] > bar * (R * R).sum(axis=1) + 1e-9
            if not going.any():
                break
            picks[going, step] = best[going]
            q = table.T[best] * going[:, None]
            q -= np.einsum("jsi,js->ji", Q[:, :step], np.einsum("jsi,ji->js", Q[:, :step], q))
            q = Q[:, step] = q / np.maximum(np.linalg.norm(q, axis=1, keepdims=True), 1e-12)
            along, explained = q @ table, (q * R).sum(axis=1, keepdims=True)
            R, overlap, left = R - explained * q, overlap - explained * along, left - along**2
        chosen += [row[row >= 0] for row in picks]
    return chosen


def with_constant(X: Array) -> Array:
    """Return the design matrix of a linear regression."""
    return np.column_stack([np.ones(len(X)), X])


def slope_prior(count: int) -> Array:
    """Return the prior precision of `count` linear coefficients."""
    return np.full(count, _SLOPE_PRECISION)


def held_out(design: Array, y: Array, prior: Array) -> tuple[Array, Array]:
    """Return each row's error when the other folds predict it, and its leverage, under unit noise.

    Folds are runs of rows, because a row's neighbours in time would give it away.
    """
    precision, shift = design.T @ design + np.diag(prior), design.T @ y
    error, leverage = np.empty((2, len(y)))
    for fold in runs(len(y), -(-len(y) // FOLDS)):
        part = design[fold]
        factor = Factor.of(precision - part.T @ part, precision.diagonal())
        error[fold] = y[fold] - part @ factor.solve(shift - part.T @ y[fold])
        leverage[fold] = np.square(factor.whiten(part.T)).sum(axis=0)
    return error, leverage


def significant(X: Array, y: Array, candidates: int) -> Array:
    """Return the columns of `X` that survive backward elimination, with errors that may be correlated in time.

    Any two sensors that wander seem related. The variance of a slope ``qᵀy`` is therefore taken from the spectra of
    `q` and of the held-out errors (Bartlett's formula), not from the count of rows.
    """
    kept, bar = np.arange(X.shape[1]), 2 * np.log(candidates + 1)
    X = X - X.mean(axis=0)
    spectra = np.fft.rfft(X, axis=0)
    while len(kept):
        design = with_constant(X[:, kept])
        error, _ = held_out(design, y, slope_prior(len(kept) + 1))
        inverse = Factor.of(design.T @ design + np.diag(slope_prior(len(kept) + 1))).inverse()[1:, 1:]
        power = np.convolve(np.abs(np.fft.rfft(error)) ** 2, np.ones(3) / 3, "same") / len(y)
        variance = 2 * power @ np.abs(spectra[:, kept] @ inverse) ** 2 / len(y)
        strength = (inverse @ (y @ X[:, kept])) ** 2 / (variance + 1e-300)
        gain = (inverse @ (y @ X[:, kept])) ** 2 / inverse.diagonal() / (error @ error + 1e-300)
        strength = np.minimum(strength / bar, gain / _LEAST_GAIN)
        if strength.min() > 1:
            break
        kept = np.delete(kept, strength.argmin())
    return kept


def correlation_time(series: Array) -> float:
    """Return how many rows of a series count as one: ``1 + 2 Σ ρₖ``, summed until the correlation turns negative."""
    centred = series - series.mean()
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * len(series))) ** 2)[: len(series)]
    if covariance[0] < 1e-20:
        return 1.0
    return float(1 + 2 * covariance[1 : np.argmax(covariance < 0)].sum() / covariance[0])
