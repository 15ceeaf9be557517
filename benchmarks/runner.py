"""What ``livegp run`` costs beyond its models: long exports, and the states of fleets.

``python -m benchmarks.runner [long] [keys] [cores] [--sensors N]`` runs some parts. The last needs an idle machine.
"""

import argparse
import os
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from click.testing import CliRunner

from livegp import StreamGP, load
from livegp.cli import main as command_line
from livegp.runtime.models import MOST_KEYS
from livegp.runtime.state import State

FLEET = "--time t --key k --target y"


def cpu(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def run(arguments):
    """The CPU seconds of a command, in this process."""

    def invoke():
        result = CliRunner().invoke(command_line, f"run {arguments} --out {os.devnull}", catch_exceptions=False)
        assert not result.exit_code, result.stderr

    return cpu(invoke)


def write_fleet(path, keys, rows, first=0):
    t, k = np.divmod(np.arange(first * keys, (first + rows) * keys), keys)
    y = np.sin(t / 4 + k) + 0.1 * np.random.default_rng(first).normal(size=len(t))
    pd.DataFrame({"t": t, "k": k, "y": y.round(4)}).to_csv(path, index=False)
    return path


def long(tags=20, samples=100_000):
    rng = np.random.default_rng(0)
    seconds = (10 * np.arange(samples) + rng.integers(0, 10, (tags, 1))).ravel()
    columns = {
        "t": (np.datetime64("2024-01-01T00:00:00") + seconds).astype(str),
        "tag": np.arange(tags).repeat(samples),
    }
    values = rng.normal(size=(tags, samples)).cumsum(axis=1).ravel().round(2)
    pd.DataFrame(columns | {"value": values, "q": "Good"}).to_csv("long.csv", index=False)

    def by_pandas():
        table = pd.read_csv("long.csv", parse_dates=["t"]).query("q == 'Good'")
        table.assign(t=table.t.dt.ceil("h")).pivot_table("value", "t", "tag", "last").ffill()

    options = "long.csv --time t --tag tag --value value --quality q --every 1h --target 0 --inputs 1,2,3"
    print(f"{tags * samples:,} long rows in hourly steps: {run(options):.1f} s, and with a state", end=" ")
    print(f"{run(options + ' --state long.lgp'):.1f} s. pandas reads and pivots them in {cpu(by_pandas):.1f} s.")


def keys():
    for rows, count in (12, 300), (200, 10), (40_000, 2):
        seconds = run(f"{write_fleet('a.csv', count, rows)} {FLEET} --state {rows}.lgp --workers 1")
        size = np.mean([len(State.read(f"{rows}.lgp").models.sensors.packed(str(key))) for key in range(2)])
        print(f"A key of {rows:,} rows: {size / 1000:.1f} kB, in {1000 * seconds / count:.0f} ms")
    state = State.read("12.lgp")
    sensors, young = state.models.sensors, (state.models.sensors.packed("0"), state.models.sensors.note("0"))
    for key in range(len(sensors), MOST_KEYS):
        sensors.put_packed(str(key), *young)
    state.save("12.lgp")
    del state, sensors
    size, memory = os.path.getsize("12.lgp"), psutil.Process().memory_info().rss
    seconds = run(f"{write_fleet('a.csv', 1, 1, first=12)} --state 12.lgp")
    print(f"{MOST_KEYS:,} copies of the first: {size / 1e6:.0f} MB. One more row takes {seconds:.2f} s,", end=" ")
    print(f"adds {(os.path.getsize('12.lgp') - size) / 1000:.0f} kB, and leaves", end=" ")
    print(f"{(psutil.Process().memory_info().rss - memory) / 1e6:.0f} MB more in memory.")
    model, file = load("40000.lgp")["0"], Path("model")
    own = cpu(lambda: [(model.save(file), load(file)) for _ in range(50)])
    pickled = cpu(lambda: [(file.write_bytes(pickle.dumps(model)), pickle.loads(file.read_bytes())) for _ in range(50)])
    print(f"save + load of the last: {20 * own:.1f} ms, and through a pickle of it {20 * pickled:.1f} ms.")


def cores(sensors=1000):
    write_fleet("a.csv", sensors, 10_000)
    for workers in 1, 2:
        began, before = time.perf_counter(), os.times()
        own = run(f"a.csv {FLEET} --state {workers}.lgp --workers {workers}")
        wall, others = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
        print(f"{sensors:,} sensors of 10,000 rows, --workers {workers}: {wall:.0f} s; CPU {own:.1f} + {others:.1f} s")


def main(parts=("long", "keys", "cores"), sensors=1000):
    StreamGP().learn_many(*np.random.default_rng(0).random((2, 300))).interval()  # loads the compiled code
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in parts:
            {"long": long, "keys": keys, "cores": lambda: cores(sensors)}[part]()
        os.chdir(home)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["long", "keys", "cores"])
    parser.add_argument("--sensors", type=int, default=1000)
    main(**vars(parser.parse_args()))
