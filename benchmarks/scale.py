"""Large tables beside GPyTorch and GPBoost, a million rows, and a fleet on one and two Dask workers.

``python -m benchmarks.scale [tables] [million] [fleet] [--sensors N] [--no-peers]`` runs some of the parts.
The last two need an idle machine.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import real_data
from benchmarks.scale_peers import PEERS, measure, split
from livegp import GPRegressor

TABLES = "kin8nm", "elevators", "protein"
SENSOR_ROWS = 10_000


def scored(prediction, y, truth=None):
    low, high = prediction.interval()
    return np.sqrt(np.mean((prediction.mean - (y if truth is None else truth)) ** 2)), np.mean((low < y) & (y < high))


def warm_up():
    X = np.random.default_rng(0).random((200, 2))
    for method in "vfe", "vecchia":
        GPRegressor(method=method).fit(X, X[:, 0])


def tables(with_peers=True):
    if not (folder := real_data()):
        return
    print("Real tables. CPU seconds on one thread.")
    warm_up()
    for name in TABLES:
        path = Path(folder, "tables", f"{name}.csv")
        X, y, new, truth = split(path)
        with threadpool_limits(1):
            began, wall = time.process_time(), time.perf_counter()
            model = GPRegressor().fit(X, y)
            error, coverage = scored(model.predict_dist(new), truth)
            spent, wall = time.process_time() - began, time.perf_counter() - wall
        print(f"{name}, {len(y):,} rows")
        print(f"  {'livegp ' + model.method_:16} RMSE {error:.4f} {spent:6.1f} s ({wall:.1f} s wall), {coverage:.1%}")
        for peer in PEERS if with_peers else ():
            error, seconds = measure(peer, path)
            found = "unfinished " if np.isnan(error) else f"RMSE {error:.4f}"
            print(f"  {peer:16} {found} {seconds:6.1f} s, livegp takes {spent / seconds:.2f} of it", flush=True)


def _fit_made_up(rows):
    rng = np.random.default_rng(0)
    X = rng.random((rows + 5000, 8))
    a, b, c, d, e, f, g, h = X.T
    truth = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + 2 * np.sin(4 * f * g + 3 * h)
    y = truth + rng.normal(size=len(X))
    warm_up()
    began, wall = time.process_time(), time.perf_counter()
    model = GPRegressor().fit(X[:rows], y[:rows])
    spent, wall = time.process_time() - began, time.perf_counter() - wall
    error, coverage = scored(model.predict_dist(X[rows:]), y[rows:], truth[rows:])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{model.method_:8}{wall:6.1f} s wall {spent:6.1f} s CPU {memory:5.2f} GB, RMSE {error:.3f}, {coverage:.1%}"


def million():
    print("8 inputs, noise 1, all cores.")
    for rows in 250_000, 1_000_000:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # for its peak memory
            print(f"  {rows:9,} rows: {fresh.submit(_fit_made_up, rows).result()}", flush=True)


def _write_fleet(folder, sensors, rows):
    """Write ten files, each a tenth of the time for all sensors, with the sensors' rows interleaved."""
    import pandas as pd

    rng, steps = np.random.default_rng(0), rows // 10
    os.mkdir(folder)
    for part in range(10):
        step, sensor = np.divmod(np.arange(part * steps * sensors, (part + 1) * steps * sensors), sensors)
        a, b, noise = rng.normal(size=(3, len(step)))
        y = np.sin(a + sensor) + 0.5 * b + np.sin(step / 500) + 0.1 * noise
        t = np.datetime64("2024-01-01T00:00", "us") + step * np.timedelta64(1, "m")
        pd.DataFrame({"t": t, "sensor": sensor, "a": a, "b": b, "y": y}).to_parquet(f"{folder}/part.{part}.parquet")


def fleet(sensors=1000):
    from distributed import Client, LocalCluster

    from livegp.cluster import replay

    print(f"{sensors:,} sensors of {SENSOR_ROWS:,} rows, from Parquet to a saved state.")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        _write_fleet(f"{folder}/few", 8, 1000)
        _write_fleet(f"{folder}/all", sensors, SENSOR_ROWS)
        for workers in 1, 2:
            quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
            with (
                LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
                Client(cluster) as client,
            ):
                replay(f"{folder}/few", key="sensor", target="y", time="t")  # loads the compiled code
                before, own, wall = client.run(time.process_time), time.process_time(), time.perf_counter()
                replay(f"{folder}/all", key="sensor", target="y", time="t", state=f"{folder}/{workers}.lgp")
                seconds[workers], own = time.perf_counter() - wall, time.process_time() - own
                spent = [f"{now - before[name]:.1f}" for name, now in client.run(time.process_time).items()]
            print(
                f"  {workers} worker(s): {seconds[workers]:.1f} s wall; CPU {' + '.join(spent)} s, and {own:.1f} s here"
            )
    print(f"  Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one.")


def main():
    tables()
    million()
    fleet()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="tables, million or fleet; all by default")
    parser.add_argument("--sensors", type=int, default=1000)
    parser.add_argument("--no-peers", action="store_true")
    asked = parser.parse_args()
    parts = {"tables": lambda: tables(not asked.no_peers), "million": million, "fleet": lambda: fleet(asked.sensors)}
    for part in asked.parts or parts:
        parts[part]()
