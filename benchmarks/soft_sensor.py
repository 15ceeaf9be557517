"""Estimates between lab results that come for every 8th row, 24 rows late: learned dynamics beside hand-made ones."""

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import real_data
from livegp import StreamGP

EVERY, LATE, ROWS, FIRST_SCORED = 8, 24, 8000, 800
CURVES = (lambda z: np.sin(2 * z), lambda z: 0.7 * z * z, lambda z: np.tanh(2 * z))


def lagged(X, lag):
    return X[0] + lfilter([1 / lag], [1, 1 / lag - 1], X - X[0], axis=0)


def by_hand(X):
    """The inputs, and each passed twice through four exponential filters."""
    return np.hstack([X, *(lagged(lagged(X, lag), lag) for lag in (1.5, 3.5, 9.5, 27.5))])


def published(X, y, **options):
    """Return the errors of the scored rows' estimates, and the share inside the 95% band."""
    rows, sampled = np.arange(len(y)), np.arange(0, len(y) - LATE, EVERY)
    order = np.argsort(np.r_[rows, sampled + LATE - 0.5], kind="stable")
    t, labels = np.r_[rows, sampled][order], np.r_[np.full(len(y), np.nan), y[sampled]][order]
    estimates = StreamGP(**options).learn_many(X[t], labels, t)[np.flatnonzero(order < len(y))[FIRST_SCORED:]]
    (low, high), truth = estimates.interval(), y[FIRST_SCORED:]
    return estimates.mean - truth, np.mean((low <= truth) & (truth <= high))


def plant(seed):
    """Six wandering inputs, of which two act through a dead time and a lag, one on a curve. The noise is 0.05."""
    rng = np.random.default_rng(seed)
    memory = rng.choice([0.9, 0.97, 0.99])
    X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(6300, 6)), axis=0)
    straight, curved = (np.roll(lagged(X[:, j], rng.uniform(3, 25)), rng.integers(5, 21)) for j in range(2))
    return X[300:], (straight + CURVES[seed % 3](curved) + 0.05 * rng.normal(size=6300))[300:]


def main():
    for options in {}, {"dynamics": False}:
        errors, held = zip(*(published(*plant(seed), **options) for seed in range(100, 109)), strict=True)
        rmse = np.sqrt(np.mean(np.square(errors), axis=1))
        print(f"Plants {options}: RMSE median {np.median(rmse):.3f}, worst {rmse.max():.3f}; held {np.mean(held):.1%}")
    if folder := real_data():
        print("Mean absolute error: last result, present inputs alone, hand-made history, defaults (coverage)")
        for path in sorted((folder / "streams").glob("*.csv")):
            table = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=ROWS)
            X, y = table[:, :-1], table[:, -1]
            last = y[(np.arange(FIRST_SCORED, len(y)) - LATE) // EVERY * EVERY] - y[FIRST_SCORED:]
            peers = [published(inputs, y, dynamics=False)[0] for inputs in (X, by_hand(X))]
            errors, held = published(X, y)
            print(
                f"{path.stem:18}", *(f"{np.abs(each).mean():9.4g}" for each in (last, *peers, errors)), f"({held:.1%})"
            )
