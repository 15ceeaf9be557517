"""What the benchmarks share: the clock, made-up sensors and the real data."""

import json
import os
import time
from pathlib import Path

import numpy as np
from river import linear_model, preprocessing
from scipy.signal import lfilter


def timed(function, *arguments):
    """Return the CPU seconds that a call takes, and its result."""
    start = time.process_time()
    found = function(*arguments)
    return time.process_time() - start, found


def sensor(rng, rows, inputs=7, memory=0.0):
    """A curved response with noise 0.2. With `memory`, the inputs wander as a plant's do."""
    X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(rows, inputs)), axis=0)
    return X, np.tanh(2 * X[:, 0]) + 0.3 * X[:, -1] * X[:, inputs // 2] + X.mean(axis=1) + 0.2 * rng.normal(size=rows)


def row_by_row(model, rows, y):
    predictions = []
    for x, target in zip(rows, y, strict=True):
        prediction = model.predict_one(x)
        predictions.append(getattr(prediction, "mean", prediction))
        model.learn_one(x, target)
    return predictions


def river_model():
    return preprocessing.StandardScaler() | linear_model.BayesianLinearRegression(smoothing=0.99)


def real_data():
    """Return the folder of real data, or say that there is none."""
    if "LIVEGP_DATA" in os.environ:
        return Path(os.environ["LIVEGP_DATA"])
    print("Skipped the real data: set LIVEGP_DATA to a folder laid out as docs/benchmarks.md describes.")
    return None


def peer_losses(folder, group):
    """Return the peers' recorded losses, by data set and peer."""
    return json.loads((folder / "peers.json").read_text())[group]


def folds(path):
    """Return a table as (X, y, new X, true y): five folds of up to 400 rows, or else 600 rows and the next 2,000."""
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    rows, index = rows[np.random.default_rng(0).permutation(len(rows))], np.arange(len(rows))
    parts = (
        [(index % 5 != k, index % 5 == k) for k in range(5)] if len(rows) <= 400 else [(index[:600], index[600:2600])]
    )
    return [(rows[a, :-1], rows[a, -1], rows[b, :-1], rows[b, -1]) for a, b in parts]
