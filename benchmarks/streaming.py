"""StreamGP's speed beside river and scikit-learn, its slowest row, a long run, and its start-up time."""

import os
import pickle
import subprocess
import sys
import tempfile
import time

import numpy as np
from river import linear_model, preprocessing, time_series
from scipy.signal import lfilter
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

from livegp import StreamGP

ROWS = 50_000


def sensor(rng, rows, inputs=7, memory=0.0):
    """A curved response with noise 0.2. With `memory`, the inputs wander as a plant's do."""
    X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(rows, inputs)), axis=0)
    return X, np.tanh(2 * X[:, 0]) + 0.3 * X[:, -1] * X[:, inputs // 2] + X.mean(axis=1) + 0.2 * rng.normal(size=rows)


def series(rng, rows):
    """A season with two harmonics on a wandering level."""
    angle = 2 * np.pi * np.arange(rows) / 96
    return np.sin(angle) + 0.4 * np.cos(2 * angle) + np.cumsum(rng.normal(size=rows)) / 50 + 0.2 * rng.normal(size=rows)


def row_by_row(model, rows, y):
    predictions = []
    for x, target in zip(rows, y, strict=True):
        prediction = model.predict_one(x)
        predictions.append(getattr(prediction, "mean", prediction))
        model.learn_one(x, target)
    return predictions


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
            began = time.process_time()
            predictions = run()
            best[name] = min(best[name], (time.process_time() - began) / len(y) * 1e6)
            errors[name] = np.sqrt(np.mean((predictions - y)[1000:] ** 2))
    print(title)
    for name, cost in best.items():
        print(f"  {name:36}{cost:7.1f} µs a row {next(iter(best.values())) / cost:6.2f}x   RMSE {errors[name]:.3f}")


def race_with_inputs(title, X, y):
    rows, targets = [dict(enumerate(row)) for row in X.tolist()], y.tolist()

    def river():
        return preprocessing.StandardScaler() | linear_model.BayesianLinearRegression(smoothing=0.99)

    runners = {
        "river BayesianLinearRegression": lambda: row_by_row(river(), rows, targets),
        "livegp predict_one + learn_one": lambda: row_by_row(StreamGP(), rows, targets),
        "livegp learn_many": lambda: StreamGP().learn_many(X, y).mean,
    }
    race(title, y, runners)


def speed(rng):
    for inputs, memory, note in ((7, 0.0, "; targets 1x and 2x"), (7, 0.99, ""), (2, 0.0, ""), (30, 0.0, "")):
        kind = "wandering" if memory else "independent"
        race_with_inputs(f"{ROWS:,} rows, {inputs} {kind} inputs{note}", *sensor(rng, ROWS, inputs, memory))
    for name in ("air_quality_co", "debutanizer") if "LIVEGP_DATA" in os.environ else ():
        table = np.loadtxt(os.path.join(os.environ["LIVEGP_DATA"], "streams", f"{name}.csv"), delimiter=",", skiprows=1)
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
        began = time.process_time()
        prediction = model.learn_many(X, y)
        cost = (time.process_time() - began) / len(y) * 1e6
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
