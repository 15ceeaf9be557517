"""What ``livegp run`` costs beyond its models: long exports, and the states of fleets.

``python -m benchmarks.runner [long] [keys] [many] [overhead] [cores] [--sensors N] [--rows N]`` runs some parts.
The last two are on a fleet of that size, and `cores` needs an idle machine.
"""

import argparse
import os
import shlex
import tempfile
import time
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.command_line import RUN, usage
from benchmarks.common import timed
from benchmarks.jobs import invoke, metered
from livegp import StreamGP
from livegp.runtime.models import MOST_KEYS
from livegp.runtime.state import State

FLEET = "--time t --key k --target y"
PARTS = "long", "keys", "many", "overhead", "cores"


def run(arguments, out=os.devnull):
    """The CPU seconds of a command, in this process."""
    return timed(invoke, f"run {arguments} --out {out}")[0]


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
    print(f"{run(options + ' --state long.lgp'):.1f} s. pandas reads and pivots them in {timed(by_pandas)[0]:.1f} s.")


def keys():
    for rows, count in (12, 300), (200, 10), (40_000, 2):
        seconds = run(f"{write_fleet('a.csv', count, rows)} {FLEET} --state {rows}.lgp --workers 1")
        size = np.mean([len(State.read(f"{rows}.lgp").models.sensors.packed(str(key))) for key in range(2)])
        print(f"A key of {rows:,} rows: {size / 1000:.1f} kB, in {1000 * seconds / count:.0f} ms")


def many(count=MOST_KEYS, rows=2):
    """Each command is a process of its own, for its peak memory. Its time includes the start."""

    def measured(title, path):
        before = os.path.getsize("many.lgp") if os.path.exists("many.lgp") else 0
        seconds, memory = usage([*RUN, *shlex.split(f"{path} {FLEET} --state many.lgp --out many.csv --workers 1")])
        added = (os.path.getsize("many.lgp") - before) / 1e6
        print(f"{title}: {seconds:.1f} s, {memory:.0f} MB of memory, {added:.2f} MB added to the state", flush=True)

    pd.read_csv(write_fleet("a.csv", count, rows)).sort_values("k", kind="stable").to_csv("a.csv", index=False)
    measured(f"{count:,} keys of {rows} rows", "a.csv")
    measured("One more row", write_fleet("b.csv", 1, 1, first=rows))
    measured("A row for each of 1,000 keys", write_fleet("c.csv", 1000, 1, first=rows + 1))
    seconds, state = timed(State.read, "many.lgp")
    state.models.take("0")
    print(
        f"Opening the state takes {seconds:.2f} s, and a checkpoint of one key {timed(state.save, 'many.lgp')[0]:.2f} s"
    )


def overhead(sensors, rows):
    path = write_fleet("a.csv", sensors, rows)
    with metered(spent := []):
        seconds = run(f"{path} {FLEET} --state alone.lgp --workers 1", "alone.csv")
    print(
        f"{sensors:,} sensors of {rows:,} rows in one process: {seconds:.1f} s, of which {sum(spent):.1f} s in models"
    )


def cores(sensors, rows):
    write_fleet("a.csv", sensors, rows)
    began, before = time.perf_counter(), os.times()
    own = run(f"a.csv {FLEET} --state shared.lgp", "shared.csv")
    wall, others = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{sensors:,} sensors of {rows:,} rows on all cores: {wall:.0f} s. CPU {own:.1f} + {others:.1f} s")


def main(parts=PARTS, sensors=1000, rows=10_000):
    rng = np.random.default_rng(0)
    for X in None, rng.random(3000):  # loads the compiled code
        StreamGP().learn_many(X, np.sin(np.arange(3000) / 4) + rng.random(3000)).interval()
    calls = long, keys, many, partial(overhead, sensors, rows), partial(cores, sensors, rows)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in parts:
            calls[PARTS.index(part)]()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--sensors", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=10_000)
    main(**vars(parser.parse_args()))
