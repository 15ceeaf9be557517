"""Helpers for tests of the report."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from commands import livegp

RUN = "run log.csv --time t --target y --report r.html"
_PAUSE = "if (i > 3000) throw Error('It never held.'); await new Promise((done) => setTimeout(done, 10));"


def series(count=1500, level=1e9, seed=0):
    """A wave by the minute, with three spikes."""
    y = level + np.sin(np.arange(count) / 8) + 0.05 * np.random.default_rng(seed).standard_normal(count)
    y[[count // 4, count // 2, 3 * count // 4]] += 3, -5, 9
    return pd.DataFrame({"t": pd.date_range("2024-01-01", periods=count, freq="min"), "y": y.round(4)})


def run(frame, command=RUN):
    """Run on a frame, and return the results."""
    frame.to_csv("log.csv", index=False)
    return pd.read_csv(io.StringIO(livegp(command).stdout))


def block(name):
    """One block of the data in r.html."""
    return json.loads(re.search(f'<script id="{name}"[^>]*>(.*)</script>', Path("r.html").read_text("utf-8"))[1])


def answers(page):
    """The headline of each answer, by its question."""
    return dict(zip(*(page.locator(f".answer {tag}").all_inner_texts() for tag in ("h2", "strong")), strict=True))


def until(page, condition):
    """Wait for a condition. Playwright's own way evaluates text, which the page's policy forbids."""
    page.evaluate(f"async () => {{ for (let i = 0; !({condition}); i++) {{ {_PAUSE} }} }}")


def drawn(page):
    """Wait for the charts, and return the start and the length of the view."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("[timeline.view[0], timeline.span]")
