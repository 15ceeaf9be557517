"""Each job's command on a small and a large made-up input, beside the models' own time within it."""

import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, closing, contextmanager
from functools import wraps
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

from benchmarks.common import sensor, timed
from livegp import GPRegressor, Monitor, Optimizer, StreamGP
from livegp.cli import main as command_line

SIZES = (2_000, 100, 10), (100_000, 1_000, 200)  # rows of a stream, rows of a table, and finished experiments
STREAM = "--time t --target y"
SQL = "sqlite:///plant.db"
COMMANDS = {
    "run": f"run wide.csv {STREAM} --out a.csv",
    "run --events --state": f"run wide.csv {STREAM} --out b.csv --events events.csv --state b.lgp",
    "run --report": f"run wide.csv {STREAM} --out c.csv --report run.html",
    "run, Parquet to Parquet": f"run wide.parquet {STREAM} --out a.parquet",
    "run, JSON Lines to JSON Lines": f"run wide.jsonl {STREAM} --out a.jsonl",
    "run, SQLite to SQLite": f"run {SQL} --table readings {STREAM} --out {SQL}",
    "run --lab": f"run inputs.csv {STREAM} --lab lab.csv --lab-delay 1h --out d.csv",
    "run --tag --lab": f"run long.csv {STREAM} --tag tag --value value --lab lab.csv --lab-delay 1h --out e.csv",
    "watch": "watch wide.csv --time t --reference 1000 --out f.csv",
    "watch --report --state": "watch wide.csv --time t --reference 1000 --out g.csv --report watch.html --state g.lgp",
    "fit": "fit table.csv --target y --out table.lgp",
    "predict": "predict table.lgp inputs.csv --out h.csv",
    "suggest -n 3, two objectives": "suggest space.yaml trials.csv -n 3",
}
CALLS = {
    StreamGP: ["learn_many"],
    Monitor: ["learn_many"],
    GPRegressor: ["fit", "predict", "predict_dist"],
    Optimizer: ["ask", "tell"],
}


def write_inputs(rows, table_rows, trials):
    X, y = sensor(rng := np.random.default_rng(rows), rows, memory=0.9)
    wide = pd.DataFrame(X).add_prefix("x").assign(y=y).round(5)
    wide[:table_rows].to_csv("table.csv", index=False)
    wide.insert(0, "t", (np.datetime64("2025-03-01T00:00:00") + 60 * np.arange(rows)).astype(str))
    inputs = wide.drop(columns="y")
    long = inputs.melt("t", var_name="tag").sort_values("t", kind="stable")
    for name, frame in {"wide": wide, "inputs": inputs, "long": long, "lab": wide[["t", "y"]][::20]}.items():
        frame.to_csv(f"{name}.csv", index=False)
    wide.to_parquet("wide.parquet"), wide.to_json("wide.jsonl", orient="records", lines=True)
    with closing(sqlite3.connect("plant.db")) as database:
        wide.to_sql("readings", database, index=False)
    runs = pd.DataFrame(rng.random((trials, 4)), columns=list("abcd"))
    runs.assign(cost=((runs - 0.3) ** 2).sum(axis=1), wear=np.cos(3 * runs).sum(axis=1)).to_csv(
        "trials.csv", index=False
    )
    ranges = "".join(f"  {name}: [0.0, 1.0]\n" for name in runs)
    Path("space.yaml").write_text(f"inputs:\n{ranges}minimize: [cost, wear]\n")


@contextmanager
def metered(spent: list[float]) -> Iterator[None]:
    """Collect the CPU seconds of the outermost calls to models."""
    depth = 0

    def meter(method):
        @wraps(method)
        def call(*arguments, **options):
            nonlocal depth
            began, depth = time.process_time(), depth + 1
            try:
                return method(*arguments, **options)
            finally:
                depth -= 1
                spent.append(0 if depth else time.process_time() - began)

        return call

    with ExitStack() as stack:
        for cls, names in CALLS.items():
            stack.enter_context(patch.multiple(cls, **{name: meter(getattr(cls, name)) for name in names}))
        yield


def invoke(command):
    result = CliRunner().invoke(command_line, command, catch_exceptions=False)
    assert not result.exit_code, result.stderr


def column(sizes):
    """Return each command's CPU seconds, and those of its models."""
    cells = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs(*sizes)
        for command in COMMANDS.values():
            with metered(spent := []):
                cells.append(f"{timed(invoke, command)[0]:8.2f} ({sum(spent):5.2f})")
    return cells


def main():
    with threadpool_limits(1):
        column(SIZES[0])  # loads the compiled code
        print("CPU seconds without start-up, and in brackets the models' part. Sizes:", *SIZES)
        for name, *cells in zip(COMMANDS, *map(column, SIZES), strict=True):
            print(f"{name:32}", *cells)
