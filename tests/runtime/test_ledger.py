"""Which rows count as new, against plain sets."""

from pathlib import Path

import numpy as np
import pytest

from livegp.runtime import seen
from livegp.runtime.batch import MAIN, Batch
from livegp.runtime.ledger import Ledger
from livegp.runtime.state import State
from livegp.storage.migrations import upgraded


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    monkeypatch.setattr(seen, "ROUND_ROWS", 110)
    monkeypatch.setattr(seen, "_SAMPLED", 8)


def batch(rows, reading=np.sin):
    keys, times = zip(*rows, strict=True)
    return Batch(np.empty((len(rows), 0)), reading(t := np.array(times, float)), t, None, list(keys))


def admitted(ledger, rows, reading=np.sin, overlap=None, is_file=True):
    whole, new = [batch(rows, reading)], []
    passed = ledger.begin(MAIN, "log", ledger.find(whole, 0, "log", overlap), overlap).rows
    for start in range(passed, len(rows), 70):
        part = ledger.admit(batch(rows[start : start + 70], reading), (lambda: whole) if is_file else None)
        ledger.remember(part)
        new += zip(part.keys, part.t, strict=True)
    return new


def series(*limits):
    return [("a", t) for t in range(*limits)]


@pytest.mark.parametrize("seed", range(10))
def test_exports_in_any_order_are_each_learned_once(seed):
    rng, ledger, known = np.random.default_rng(seed), Ledger(), set()
    for start in rng.integers(0, 3000, 15):
        times = [*range(start, start + 200), *range(start + 300, start + 400)]  # with an outage
        rows = [(key, t) for key in rng.permutation(list("abcd"))[:3].tolist() for t in times]
        rows = sorted(rows, key=lambda row: row[1]) if rng.random() < 0.5 else rows
        assert admitted(ledger, rows) == [row for row in rows if row not in known]
        known.update(rows)
    assert len(ledger.seen.recent()) < 220


@pytest.mark.parametrize("length", [100, 3000])
@pytest.mark.parametrize("is_file", [True, False])
def test_a_restarted_clock_is_new_and_rounded_readings_are_old(length, is_file):
    ledger = Ledger()
    admitted(ledger, series(length))
    for saved in lambda t: np.sin(t).round(1), lambda t: np.sin(t).astype(np.float32).astype(float):
        assert admitted(ledger, series(100), saved, is_file=is_file) == []
    assert admitted(ledger, series(100), lambda t: np.where(t % 20, 3 + np.cos(t), np.sin(t)), None, is_file) == series(
        100
    )


def test_labels_for_old_rows_are_new():
    ledger = Ledger()
    admitted(ledger, series(3000), lambda t: t * np.nan)
    assert admitted(ledger, series(0, 3000, 100)) == series(0, 3000, 100)


def test_a_corrected_reading_in_an_overlap_is_new():
    ledger = Ledger()
    admitted(ledger, series(100))
    assert admitted(ledger, series(50, 100), lambda t: np.sin(t) + (t == 70)) == [("a", 70)]


@pytest.mark.parametrize(
    ("rows", "reading"),
    [(series(1, 7), np.sin), (series(2900, 3000), lambda t: np.sin(t) + t % 2)],
    ids=["too old to compare", "half of them differ"],
)
def test_doubt_stops_and_names_the_option(rows, reading):
    ledger = Ledger()
    admitted(ledger, series(3000))
    with pytest.raises(ValueError, match="--overlap skip"):
        admitted(ledger, rows, reading)
    assert admitted(ledger, rows, reading, "learn") == rows


def test_one_wild_time_does_not_cover_the_future():
    ledger = Ledger()
    admitted(ledger, [("a", 1e9 if t == 5 else t) for t in range(1000)])
    assert len(admitted(ledger, series(900, 1100))) == 100


def test_the_first_releases_ledger_is_converted(monkeypatch):
    monkeypatch.setattr("livegp.storage.migrations.runtime._RECENT_ROWS", 110)
    assert State.read(str(Path(__file__).parents[1] / "saved/0.1.0/run.lgp")).ledger.seen.latest == 990
    recent = batch([(key, t) for t in range(500) for key in "ab"][-110:])
    old = {"sources": [], "earlier_periods": {}, "periods": dict.fromkeys("ab", (0.0, 499.0)), "recent_times": recent.t}
    ledger = Ledger(**upgraded("runtime.Ledger", 1, old | {"recent": seen.records(recent)["digest"]}))
    later = [(key, t) for t in range(100, 900) for key in "abc"]
    assert admitted(ledger, later) == [(key, t) for key, t in later if t >= 500 or key == "c"]
    assert admitted(ledger, later[3:]) == []
