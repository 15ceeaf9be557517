"""What a sensor's regression may read: the other sensors now, a few rows ago, and smoothed over longer.

Features are ``(COPIES, sensors)``, and a feature's number is its place in that array, flattened.
"""

import numpy as np

from livegp.core.arrays import Array
from livegp.numerics.jit import compiled, inner

LAGS = 8  # dead times up to this many rows are exact
SPANS = (4.0, 16.0, 64.0)  # rows; mixtures of these exponential means stand for slower responses
COPIES = 1 + LAGS + len(SPANS)
# A running monitor keeps three layers of them: with stand-ins for suspects, the deviations of those, and as read.
TRUSTED, DOUBT, READ = range(3)


@inner(borrowing=True)
def remember(features: Array) -> None:
    """Move the present row, ``features[0]``, into the past."""
    for j in range(features.shape[1]):
        for c in range(len(SPANS)):
            features[1 + LAGS + c, j] += (features[0, j] - features[1 + LAGS + c, j]) / SPANS[c]
        for lag in range(LAGS, 0, -1):
            features[lag, j] = features[lag - 1, j]


@compiled
def _replay(X: Array, starts: Array, rows: Array, features: Array, table: Array) -> None:
    done, p = 0, X.shape[1]
    for i in range(len(X)):
        for c in range(COPIES if starts[i] else 1):
            for j in range(p):
                features[c, j] = X[i, j]
        if done < len(rows) and rows[done] == i:
            for c in range(COPIES):
                for j in range(p):
                    table[done, c * p + j] = features[c, j]
            done += 1
        remember(features)


def replay(X: Array, starts: Array, rows: Array) -> tuple[Array, Array]:
    """Return the flat features of the rising `rows` of `X`, and the features after its last row.

    The past begins afresh wherever `starts` is true.
    """
    features, table = np.zeros((COPIES, X.shape[1])), np.empty((len(rows), COPIES * X.shape[1]))
    _replay(np.ascontiguousarray(X), starts, rows, features, table)
    return table, features


def columns_of(X: Array, starts: Array, sources: Array) -> Array:
    """Return the features numbered `sources`, for every row of `X`."""
    copy, sensor = np.divmod(sources, X.shape[1])
    table, _ = replay(X[:, sensor], starts, np.arange(len(X)))
    return table[:, copy * len(sources) + np.arange(len(sources))]
