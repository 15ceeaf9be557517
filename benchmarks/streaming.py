"""StreamGP's speed beside river and scikit-learn, its slowest row, a long run, and its start-up time."""

import os
import pickle
import subprocess
import sys
import tempfile
import time

import numpy as np
from river import time_series
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

from benchmarks.common import real_data, river_model, row_by_row, sensor, timed
from livegp import StreamGP

FIRST_ROWS, ROWS, REPEATS = 5000, 50_000, 3


def series(rng, rows):
    """A season with two harmonics on a wandering level."""
    angle = 2 * np.pi * np.arange(rows) / 96
    return np.sin(angle) + 0.4 * np.cos(2 * angle) + np.cumsum(rng.normal(size=rows)) / 50 + 0.2 * rng.normal(size=rows)


def snarimax(y):
    model, predictions = time_series.SNARIMAX(2, 1, 1), []
    for i, target in enumerate(y):
        predictions.append(model.forecast(1)[0] if i > 3 else target)
        model.learn_one(target)
    return predictions


def race(title, y, runners):
    """Print each runner's least CPU time in interleaved runs, and return its speed over the first, the peer."""
    best, errors = dict.fromkeys(runners, np.inf), {}
    for _ in range(REPEATS):
        for name, run in runners.items():
            seconds, predictions = timed(run)
            best[name] = min(best[name], seconds / len(y) * 1e6)
            errors[name] = np.sqrt(np.mean((predictions - y)[min(len(y) // 2, 1000) :] ** 2))
    print(title)
    speeds = next(iter(best.values())) / np.array(list(best.values()))
    for (name, cost), ratio in zip(best.items(), speeds, strict=True):
        print(f"  {name:36}{cost:7.1f} µs a row {ratio:6.2f}x   RMSE {errors[name]:.3g}")
    return speeds[1:]


def race_with_inputs(title, X, y):
    rows, targets = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    runners = {
        "river BayesianLinearRegression": lambda: row_by_row(river_model(), rows, targets),
        "livegp predict_one + learn_one": lambda: row_by_row(StreamGP(), rows, targets),
        "livegp learn_many": lambda: StreamGP().learn_many(X, y).mean,
    }
    return race(title, y, runners)


def real_streams(folder, rows, repeated=False):
    """Race new models on the first `rows` of each real stream, or on its first 5,000 `repeated` to so many."""
    speeds = []
    for path in sorted((folder / "streams").glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=min(rows, FIRST_ROWS))
        table = np.resize(table, (rows, table.shape[1])) if repeated else table
        title = f"{path.stem}: {len(table):,} rows, {table.shape[1] - 1} inputs"
        speeds.append(race_with_inputs(title, table[:, :-1], table[:, -1]))
    print("Geometric mean: {:.2f}x by row, {:.2f}x in bulk\n".format(*np.exp(np.log(speeds).mean(axis=0))))


def intervals(rng):
    X, y = sensor(rng, FIRST_ROWS)
    rows, peer, model = [dict(enumerate(row)) for row in X.tolist()], river_model(), StreamGP()
    for learner in peer, model:
        row_by_row(learner, rows, y.tolist())

    scaler, regression = peer.steps.values()

    def band(x):
        normal = regression.predict_dist_one(scaler.transform_one(x))
        return normal.mu - 1.96 * normal.sigma, normal.mu + 1.96 * normal.sigma

    runners = {
        "river predict_dist_one": lambda: [sum(band(x)) / 2 for x in rows],
        "river predict_one, no interval": lambda: [peer.predict_one(x) for x in rows],
        "livegp predict_one + interval": lambda: [sum(model.predict_one(x).interval()) / 2 for x in rows],
    }
    race("A prediction with its interval, 7 inputs", y, runners)


def speed(rng):
    if folder := real_data():
        real_streams(folder, FIRST_ROWS)
        real_streams(folder, 200)
        real_streams(folder, ROWS, repeated=True)
    for inputs, memory in (7, 0.0), (7, 0.99), (2, 0.0), (30, 0.0):
        kind = "wandering" if memory else "independent"
        race_with_inputs(f"{ROWS:,} rows, {inputs} {kind} inputs", *sensor(rng, ROWS, inputs, memory))
    intervals(rng)
    y = series(rng, ROWS)
    runners = {
        "river SNARIMAX(2, 1, 1)": lambda: snarimax(y.tolist()),
        "livegp predict_one + learn_one": lambda: row_by_row(StreamGP(), [None] * ROWS, y.tolist()),
        "livegp learn_many": lambda: StreamGP().learn_many(None, y).mean,
    }
    race(f"{ROWS:,} rows, time alone", y, runners)
    X, y = sensor(rng, 320)
    window = GaussianProcessRegressor(kernels.Matern(np.ones(7), nu=2.5) + kernels.WhiteKernel(), optimizer=None)
    began = time.process_time()
    for i in range(20):
        window.fit(X[i : i + 300], y[i : i + 300]).predict(X[i + 300, None], return_std=True)
    print(f"scikit-learn on a 300-row window, nothing learned: {(time.process_time() - began) / 20 * 1e6:.0f} µs a row")


def slowest_row(rng):
    for inputs in (7, 100):
        model, slowest = StreamGP(), 0.0
        for x, y in zip(*sensor(rng, 20_000, inputs), strict=True):
            began = time.perf_counter()
            model.predict_one(x)
            model.learn_one(x, y)
            slowest = max(slowest, time.perf_counter() - began)
        print(f"Slowest row of {inputs} inputs: {slowest * 1e3:.1f} ms")


def long_run(rng):
    model = StreamGP()
    for block in range(1, 11):
        X, y = sensor(rng, 200_000)
        seconds, prediction = timed(model.learn_many, X, y)
        cost = seconds / len(y) * 1e6
        if block in (1, 2, 5, 10):
            low, high = prediction.interval()
            print(
                f"After {block * len(y):>9,} rows: {cost:.1f} µs a row, state {len(pickle.dumps(model)) / 1e6:.2f} MB, "
                f"RMSE {np.std(y - prediction.mean):.3f}, coverage {np.mean((low <= y) & (y <= high)):.3f}"
            )


def start_up():
    first = "from livegp import StreamGP; model = StreamGP(); model.predict_one([1.0]).interval()"
    everything = f"{first}; import numpy; x = numpy.linspace(0, 99, 3000); model.learn_many(x, numpy.sin(x))"

    def seconds(code, cache):
        began, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as cache:
        cold, rest, warm = seconds(first, cache), seconds(everything, cache), seconds(first, cache)
    print(f"Start to first prediction: {warm:.2f} s cached, {cold:.1f} s the first time")
    print(f"Compiling what learning needs besides, once: {rest - warm:.1f} s")


def main():
    with threadpool_limits(1):
        rng = np.random.default_rng(2027)
        row_by_row(StreamGP(), *sensor(rng, 3000))  # compiles
        StreamGP().learn_many(None, series(rng, 3000))
        speed(rng)
        slowest_row(rng)
        long_run(rng)
    start_up()
