"""Made-up plants, in which the truth is known."""

import numpy as np
from scipy.signal import lfilter


def wandering(rng, rows, count, memory):
    """Series of unit variance whose neighbouring rows have correlation `memory`."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(rows + 2000, count)), axis=0)[2000:]


def curved_plant(seed, rows=2400, sensors=12, memory=0.97, noise=0.02, drivers=None):
    """Return readings and their true values: curved functions of three hidden drivers, each of spread 1."""
    rng = np.random.default_rng(seed)
    mixes = rng.normal(size=(2, 3, sensors))
    mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
    a, b = (wandering(rng, rows, 3, memory) if drivers is None else drivers) @ mixes
    shapes = np.array([np.tanh(a) + 0.3 * b**2, np.sin(1.3 * a) + 0.5 * b, a + 0.5 * a * b, np.exp(0.5 * a) - 0.4 * b])
    truth = shapes[np.arange(sensors) % 4, :, np.arange(sensors)].T
    truth /= truth[:1200].std(axis=0)
    return truth + noise * rng.normal(size=truth.shape), truth


def with_fault(X, fault, sensor, start):
    """Return a copy in which one sensor fails at row `start`. A drift reaches half its spread in 400 rows."""
    X = X.copy()
    column, healthy = X[start:, sensor], X[:start, sensor]
    X[start:, sensor] = {
        "bias": column + 0.25 * healthy.std(),
        "drift": column + 0.5 * healthy.std() * np.arange(len(column)) / 400,
        "gain": healthy.mean() + 1.3 * (column - healthy.mean()),
        "stuck": column[0],
    }[fault]
    return X


def linear_plant(seed, rows=600, sensors=4, noise=0.05):
    """Sensors that all follow one load, at 1, 2, 3... times its size."""
    rng = np.random.default_rng(seed)
    return wandering(rng, rows, 1, 0.8) * np.arange(1, sensors + 1) + noise * rng.normal(size=(rows, sensors))


def plant_lines(X, key=None):
    """The lines of a log with a time t, a key if one is given, and sensors a, b, c and d."""
    times = np.datetime64("2024-01-01T00:00:00") + 60 * np.arange(len(X))
    rows = [[t, *([key] if key else []), *x] for t, x in zip(times, X.round(4), strict=True)]
    return [",".join(map(str, row)) + "\n" for row in [["t", *(["unit"] if key else []), *"abcd"], *rows]]
