"""A made-up plant, and its laboratory."""

import numpy as np
from scipy.signal import lfilter

EVERY, LATE, NOISE = 8, 24, 0.05


def lagged(x, dead_time, lag):
    """A sampled first-order process. Between rows it is like a continuous one whose dead time is half a row less."""
    return np.roll(lfilter([1 / lag], [1, 1 / lag - 1], x), dead_time)


def wandering(rng, rows, inputs, memory=0.97):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(rows, inputs)), axis=0)


def plant(rows, seed=0, inputs=4):
    """Input 0 acts after 15 rows with a lag of 10, and input 1, on a curve, after 6 with a lag of 5."""
    rng = np.random.default_rng(seed)
    X = wandering(rng, rows + 200, inputs)
    y = lagged(X[:, 0], 15, 10) + np.sin(2 * lagged(X[:, 1], 6, 5)) + NOISE * rng.normal(size=len(X))
    return X[200:], y[200:]


def with_late_labels(X, y):
    """Return the rows in order of arrival, labels without their inputs: X, y, t, and where the rows of inputs are."""
    rows = len(y)
    sampled = np.arange(0, rows - LATE, EVERY)
    order = np.argsort(np.r_[np.arange(rows), sampled + LATE - 0.5], kind="stable")
    blank = np.full((len(sampled), X.shape[1]), np.nan)
    table, labels, t = np.r_[X, blank], np.r_[np.full(rows, np.nan), y[sampled]], np.r_[np.arange(rows), sampled]
    return table[order], labels[order], t[order].astype(float), np.flatnonzero(order < rows)
