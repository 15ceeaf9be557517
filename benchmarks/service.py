"""A run in service: SQL throughput, posted rows, the page of a large fleet, and kills with PostgreSQL at both ends.

Give the names of parts to run only those: ``python -m benchmarks.service sqlite kills``. It needs Linux or macOS.
"""

import http.client
import json
import os
import random
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import psycopg

import livegp.connectors.sql
import livegp.server.serving
from livegp import StreamGP
from livegp.cli import main as command_line
from livegp.runtime.models import ModelStore

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from commands import free_port
from postgres import INITDB, PASSWORD, USER, running_postgres

SQL_ROWS, SENSORS, KILLS = 500_000, 10_000, 100


def readings(count, start=0):
    """Return rows of a time, an input and a target, a minute apart."""
    rng, index = np.random.default_rng(start), np.arange(start, start + count)
    x = (np.sin(index / 37) + 0.3 * rng.standard_normal(count)).round(5)
    y = (20 + np.sin(x) + np.sin(2 * np.pi * index / 1440) + 0.1 * rng.standard_normal(count)).round(4)
    times = (np.datetime64("2024-01-01T00:00:00") + 60 * index).astype(str)
    return list(zip(times.tolist(), x.tolist(), y.tolist(), strict=True))


@contextmanager
def forked(command):
    """A run in a child that has everything imported and compiled, so that its time is all spent on rows."""
    if not (pid := os.fork()):
        sys.stderr = open("messages.txt", "a", buffering=1)  # noqa: SIM115
        try:
            command_line(command.split(), standalone_mode=False)
        except BaseException as error:
            print(f"The run failed: {error!r}", flush=True)
        os._exit(0)
    try:
        yield psutil.Process(pid)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def cpu(process):
    return sum(process.cpu_times()[:2])


def sqlite():
    with closing(sqlite3.connect("plant.db")) as database, database:
        database.execute("CREATE TABLE readings (t TEXT, y REAL)")
        database.executemany("INSERT INTO readings VALUES (?, ?)", [(t, y) for t, _, y in readings(SQL_ROWS)])
    run = "run sqlite:///plant.db --table readings --time t --target y --out sqlite:///plant.db --out-table"
    for name, options in ("without a state", "a"), ("with a state", "b --state s"):
        with forked(f"{run} {options}") as process:
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
            print(f"SQLite to SQLite, {name}: {SQL_ROWS / cpu(process):,.0f} rows per CPU second")


@contextmanager
def serving(options):
    """Yield the server's process, and a function that times a request."""

    def ask(path, rows=None):
        body, began = rows and json.dumps(rows).encode(), time.perf_counter()
        link.request("POST" if rows else "GET", path, body, {"Content-Type": "application/json"})
        text = (answer := link.getresponse()).read()
        assert answer.status == 200, text
        return time.perf_counter() - began

    with forked(f"serve --time t --target y --serve {(port := free_port())} {options}") as process:
        while True:
            with suppress(ConnectionError), closing(link := http.client.HTTPConnection("127.0.0.1", port)):
                ask("/health")
                break
            time.sleep(0.1)
        with closing(link):
            yield process, ask


def posting():
    rows = [dict(zip("txy", row, strict=True)) for row in readings(21_000)]
    with serving("--state posted") as (process, ask):
        used, seconds = cpu(process), sum(ask("/api/rows", rows[i : i + 100]) for i in range(0, 20_000, 100))
        used = cpu(process) - used
        print(f"In batches of 100: {20_000 / seconds:,.0f} rows a second, {20_000 / used:,.0f} per CPU second")
        used, times = cpu(process), [ask("/api/rows", row) for row in rows[20_000:]]
        print(
            f"One row: median {1e3 * statistics.median(times):.1f} ms, {cpu(process) - used:.1f} ms of CPU on average"
        )


def fleet():
    with serving("--state fleet --key sensor --no-inputs --checkpoint-every 3600") as (process, ask):
        for first in range(0, SENSORS, 1000):
            keys = range(first, first + 1000)
            ask("/api/rows", [{"sensor": key, "t": t, "y": y} for key in keys for t, _, y in readings(5, 0)])
        for path in "/", "/", "/api/latest", "/metrics":
            used, seconds = cpu(process), ask(path)
            print(f"{SENSORS:,} sensors, {path}: {1e3 * seconds:,.0f} ms, {1e3 * (cpu(process) - used):,.0f} ms of CPU")


def kills():
    """Rows arrive all the while, one transaction in each round commits late, and the server is restarted twice."""
    if not INITDB:
        return print("Skipped the kills: apt install postgresql.")
    os.environ.update(LIVEGP_SQL_USERNAME=USER, LIVEGP_SQL_PASSWORD=PASSWORD)
    rng, rows, midway = random.Random(0), [], 0

    def ask(statement):
        with psycopg.connect(server.url) as connection:
            found = connection.execute(statement)
            return found.description and found.fetchall()

    def insert(connection, count):
        rows.extend(new := readings(count, len(rows)))
        with connection.cursor().copy("COPY readings (t, x, y) FROM STDIN") as copy:
            for row in new:
                copy.write_row(row)

    with running_postgres() as server:
        ask("CREATE TABLE readings (id serial PRIMARY KEY, t timestamp, x float8, y float8)")
        ask("CREATE INDEX ON readings (t)")
        run = f"run {server.address} --table readings --time t --target y --out {server.address} --state killed"
        for kill in range(KILLS):
            with forked(f"{run} --follow --checkpoint-every {rng.choice([0, 0.1, 30])}") as process:
                with psycopg.connect(server.url) as slow, psycopg.connect(server.url, autocommit=True) as quick:
                    insert(slow, 3)
                    insert(quick, rng.randrange(1, 1500))
                    end = cpu(process) + rng.uniform(0, 0.5)  # in its own time, however busy the machine is
                    while cpu(process) < end and process.status() != psutil.STATUS_ZOMBIE:
                        insert(quick, 2)
                        time.sleep(0.02)
                if kill in (KILLS // 3, 2 * KILLS // 3):
                    server.stop()
                    server.start()
                    time.sleep(2)
            midway += os.path.exists("killed.journal")
        command_line(run.split(), standalone_mode=False)
        numbers, times, means = zip(*ask("SELECT result_id, t, mean FROM results ORDER BY 1"), strict=True)
    by_time, stamps = {t: (x, y) for t, x, y in rows}, [time.isoformat() for time in times]
    late = int((np.array(times) < np.maximum.accumulate(times)).sum())
    print(f"{KILLS} kills, {midway} with rows in the journal; {len(rows):,} rows, {late} picked up late")
    print(f"  lost {len(by_time.keys() - set(stamps))}, doubled {len(stamps) - len(set(stamps))}")
    x, y = zip(*map(by_time.get, stamps), strict=True)
    unbroken = StreamGP().learn_many({"x": x}, y, np.array(times, "datetime64[us]")).mean
    print(f"  numbered in order: {numbers == tuple(range(len(rows)))}; as an unbroken run: {(unbroken == means).all()}")


def main(parts=()):
    ModelStore().warm_up()
    t, x, y = zip(*readings(5000), strict=True)
    for inputs in None, {"x": x}:  # through seasons and delays too
        livegp.StreamGP().learn_many(inputs, y, np.array(t, "datetime64[us]"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in sqlite, posting, fleet, kills:
            if part.__name__ in parts or not parts:
                part()
                sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1:])
