"""The report on a large fleet and on a long series: what it costs to write, and to use in Chromium."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.common import timed
from livegp.cli import main as livegp
from livegp.report import sensor
from livegp.report.records import Units
from livegp.runtime.recording import Recording

REAL = 20  # sensors of a fleet that are learned
FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def write_report(sensors, rows):
    """Run on made-up sensors, and return the CPU seconds of drawing r.html. A fleet is copies of a few real runs."""
    real, rng, step, seconds = min(sensors, REAL), np.random.default_rng(0), np.arange(rows)[:, None], []
    y = 50 + np.sin(step / 9 + rng.uniform(0, 6, real)) + 0.1 * rng.normal(size=(rows, real))
    times = pd.date_range("2026-01-01", periods=rows, freq="min").repeat(real)
    pd.DataFrame({"t": times, "id": np.tile(range(real), rows), "y": y.round(3).ravel()}).to_parquet("log.parquet")

    def draw(recording, path, subject, units):
        history = np.concatenate(list(recording)).repeat(sensors // real)
        history["unit"] += real * (np.arange(len(history), dtype="u4") % (sensors // real))
        copies = Units([f"s{n}" for n in range(sensors)], [{}] * sensors, lambda n: units.track(n % real))
        seconds.append(
            timed(sensor.write_report, path, subject, copies, np.array_split(history, len(history) >> 17))[0]
        )

    command = "run log.parquet --time t --target y --no-inputs --out out.csv --report r.html" + " --key id" * (real > 1)
    with mock.patch.object(Recording, "_write_page", draw):
        livegp(command.split(), standalone_mode=False)
    return seconds[-1]


def use(browser, is_fleet):
    """Return the CPU milliseconds of the page's main thread for each thing that a reader does."""
    page, costs = browser.new_page(), {}
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        return next(
            m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
        )

    def measure(name, action, shown):
        before = spent() if costs else 0.0
        action()
        page.wait_for_selector(f"body[data-shown='{shown}']", state="attached")
        page.evaluate(FRAMES)
        costs[name] = round(1000 * (spent() - before))

    measure("open", lambda: page.goto(Path("r.html").resolve().as_uri()), "fleet" if is_fleet else 0)
    if is_fleet:
        measure("find", lambda: page.fill("#find", "s"), "fleet")
        measure("open a sensor", lambda: page.click("#units a"), 0)
    measure("zoom", lambda: page.keyboard.press("+"), 0)
    page.close()
    return costs


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for sensors, rows in (1, 1_000_000), (10_000, 500):
            draw = write_report(sensors, rows)
            size = os.path.getsize("r.html") / 1e6
            print(f"{sensors:,} x {rows:,} rows: written in {draw:.1f} s, {size:.1f} MB")
            print(f"  in the browser, ms: {use(browser, sensors > 1)}", flush=True)
