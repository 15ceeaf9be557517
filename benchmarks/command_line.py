"""What `livegp run` adds to the model: time, memory and latency; and whether kills lose anything."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import timed
from livegp import StreamGP
from livegp.tables.writer import Verbatim, csv_header, csv_lines

RUN = [sys.executable, "-m", "livegp", "run"]
ROWS = 200_000
KILLS = 30
REPEATS = 2
SCRIPT = "import sys, numpy, livegp; livegp.StreamGP().learn_many(**numpy.load(sys.argv[1]))"
# A child's peak memory would count its parent's, so a small process stands between and reports the usage.
USAGE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL); "
    "use = resource.getrusage(resource.RUSAGE_CHILDREN); print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024)"
)


def sensor_rows(count, inputs, start=0):
    """Return wandering inputs, a target with a daily season, and times a minute apart, to a logger's six digits."""
    rng = np.random.default_rng(start)
    index = np.arange(start, start + count)
    X = np.sin(index[:, None] / (37.0 + 23 * np.arange(inputs))) + 0.3 * rng.standard_normal((count, inputs))
    y = 20 + np.sin(X).sum(axis=1) + np.sin(2 * np.pi * index / 1440) + 0.1 * rng.standard_normal(count)
    return X.round(5), y.round(4), np.datetime64("2024-01-01T00:00:00") + 60 * index


def write_log(path, count, inputs):
    with open(path, "wb") as file:
        file.write(csv_header(["t", *(f"x{j}" for j in range(inputs)), "y"]))
        for start in range(0, count, ROWS):
            X, y, t = sensor_rows(min(ROWS, count - start), inputs, start)
            file.write(csv_lines([Verbatim(t.astype(str).tolist()), *X.T, y]))


def usage(command):
    """Return the CPU seconds and peak megabytes of a process."""
    output = subprocess.check_output([sys.executable, "-c", USAGE, *map(str, command)])
    return tuple(map(float, output.split()))


def throughput(folder):
    print(f"CPU seconds for {ROWS:,} rows, best of {REPEATS}")
    print("  'call' is learn_many alone; 'script' is a process that loads the arrays and makes that call.")
    print(f"  {'inputs':>6} {'call':>6} {'script':>7} {'run':>6} {'/ call':>7} {'/ script':>9} {'with --state':>13}")
    log, arrays, out, state = (folder / name for name in ("log.csv", "log.npz", "out.csv", "state.lgp"))
    run = [*RUN, log, "--time", "t", "--target", "y", "--out", out]
    for inputs in (0, 1, 7):
        write_log(log, ROWS, inputs)
        X, y, t = sensor_rows(ROWS, inputs)
        np.savez(arrays, X=X, y=y, t=t)
        StreamGP().learn_many(X[:2000], y[:2000], t[:2000])  # compiles, or loads the compiled code
        timings = []
        for _ in range(REPEATS):
            state.unlink(missing_ok=True)
            out.unlink(missing_ok=True)
            call = timed(StreamGP().learn_many, X, y, t)[0]
            commands = [sys.executable, "-c", SCRIPT, arrays], [*run, "--state", state], run
            timings.append([call, *(usage(command)[0] for command in commands)])
        call, script, saved, plain = np.min(timings, axis=0)
        ratios = f"{plain / call:7.2f} {plain / script:9.2f}"
        print(f"  {inputs:6} {call:6.2f} {script:7.2f} {plain:6.2f} {ratios} {saved:13.2f}")


def memory(folder):
    print("Peak memory with --state, no inputs")
    for count in (ROWS, 10 * ROWS):
        log, state = folder / "log.csv", folder / f"{count}.lgp"
        write_log(log, count, 0)
        seconds, megabytes = usage([*RUN, log, "--time", "t", "--target", "y", "--out", os.devnull, "--state", state])
        size = state.stat().st_size / 1e6
        print(f"  {count:>10,} rows: {megabytes:.0f} MB, state {size:.1f} MB, {1e6 * seconds / count:.1f} µs a row")


def latency(folder):
    print("From a line on standard input to its result, 7 inputs, 2,000 lines")
    write_log(folder / "log.csv", 2000, 7)
    header, first, *lines = (folder / "log.csv").read_bytes().splitlines(keepends=True)
    for name, options in ("plain", []), ("with --state", ["--state", str(folder / "live.lgp")]):
        command = [*RUN, "-", "--time", "t", "--target", "y", *options]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            os.write(run.stdin.fileno(), header + first)
            run.stdout.readline(), run.stdout.readline()
            delays = []
            for line in lines:
                began = time.perf_counter()
                os.write(run.stdin.fileno(), line)
                run.stdout.readline()
                delays.append(1e3 * (time.perf_counter() - began))
        print(
            f"  {name:13} median {statistics.median(delays):.2f} ms, 99th percentile {np.percentile(delays, 99):.2f} ms"
        )


def kills(folder):
    print(f"kill -9 at {KILLS} random moments, checkpointing as often as allowed")
    log, out, state, chance = folder / "log.csv", folder / "out.csv", folder / "killed.lgp", random.Random(0)
    write_log(log, 100_000, 1)
    for name, columns in ("with a time column", ["--time", "t"]), ("without", []):
        command = [*RUN, str(log), "--target", "y", *columns, "--out", str(out)]
        began = time.perf_counter()
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        expected, duration = out.read_bytes(), time.perf_counter() - began
        killed = writing = runs = identical = 0
        while killed < KILLS // 2:
            state.unlink(missing_ok=True)
            out.unlink()
            while True:
                before = out.exists() and out.stat().st_mtime_ns
                run = subprocess.Popen(
                    [*command, "--state", state, "--checkpoint-every", "0"], stderr=subprocess.DEVNULL
                )
                try:
                    run.wait(duration * chance.uniform(0.2, 0.9) if killed < KILLS // 2 else None)
                    break
                except subprocess.TimeoutExpired:
                    run.kill()
                    run.wait()
                    killed += 1
                    writing += (out.exists() and out.stat().st_mtime_ns) != before
            runs += 1
            identical += run.returncode == 0 and out.read_bytes() == expected
        print(f"  {name}: {killed} kills ({writing} after output began), {identical} of {runs} results byte-identical")


def main():
    for part in throughput, latency, memory, kills:
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
