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

ROWS = 50_000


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
    """Print each runner's best of three CPU times, interleaved, beside the first, which is the peer."""
    best, errors = dict.fromkeys(runners, np.inf), {}
    for _ in range(3):
        for name, run in runners.items():
            seconds, predictions = timed(run)
            best[name] = min(best[name], seconds / len(y) * 1e6)
            errors[name] = np.sqrt(np.mean((predictions - y)[1000:] ** 2))
    print(title)
    for name, cost in best.items():
        print(f"  {name:36}{cost:7.1f} µs a row {next(iter(best.values())) / cost:6.2f}x   RMSE {errors[name]:.3f}")


def race_with_inputs(title, X, y):
    rows, targets = [dict(enumerate(row)) for row in X.tolist()], y.tolist()

    runners = {
        "river BayesianLinearRegression": lambda: row_by_row(river_model(), rows, targets),
        "livegp predict_one + learn_one": lambda: row_by_row(StreamGP(), rows, targets),
        "livegp learn_many": lambda: StreamGP().learn_many(X, y).mean,
    }
    race(title, y, runners)


def speed(rng):
    for inputs, memory, note in ((7, 0.0, "; targets 1x and 2x"), (7, 0.99, ""), (2, 0.0, ""), (30, 0.0, "")):
        kind = "wandering" if memory else "independent"
        race_with_inputs(f"{ROWS:,} rows, {inputs} {kind} inputs{note}", *sensor(rng, ROWS, inputs, memory))
    for name in ("air_quality_co", "debutanizer") if (folder := real_data()) else ():
        table = np.loadtxt(folder / "streams" / f"{name}.csv", delimiter=",", skiprows=1)
        table = np.resize(table, (ROWS, table.shape[1]))
        race_with_inputs(f"{name}, 7 real inputs, repeated to {ROWS:,} rows", table[:, :-1], table[:, -1])
    y = series(rng, ROWS)
    runners = {
        "river SNARIMAX(2, 1, 1)": lambda: snarimax(y.tolist()),
        "livegp predict_one + learn_one": lambda: row_by_row(StreamGP(), [None] * ROWS, y.tolist()),
        "livegp learn_many": lambda: StreamGP().learn_many(None, y).mean,
    }
    race(f"{ROWS:,} rows, time alone; targets 1x and 3x", y, runners)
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
        print(f"Slowest row of {inputs} inputs: {slowest * 1e3:.1f} ms; target 50")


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
    print(f"Start to first prediction: {warm:.2f} s cached (target 1.5), {cold:.1f} s the first time (target 20)")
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
