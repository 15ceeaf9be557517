"""The record of rows, against plain sets."""

from pathlib import Path

import numpy as np
import pytest

from livegp.runtime import ledger, spans
from livegp.runtime.batch import Batch
from livegp.runtime.ledger import Ledger, fingerprints
from livegp.runtime.state import State
from livegp.storage.migrations import upgraded


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    monkeypatch.setattr(ledger, "RECENT_ROWS", 110)


def batch(rows):
    keys, times = zip(*rows, strict=True)
    return Batch(np.empty((len(rows), 0)), np.ones(len(rows)), np.array(times, float), None, list(keys))


def admitted(record, rows):
    passed = record.begin_file(lambda: [batch(rows)], True, 0)
    parts = [record.admit(batch(rows[start : start + 70])) for start in range(passed, len(rows), 70)]
    return [row for part in parts for row in zip(part.keys, part.t, strict=True)]


@pytest.mark.parametrize("seed", range(10))
def test_exports_in_any_order_are_each_learned_once(seed):
    rng, record, known = np.random.default_rng(seed), Ledger(), set()
    for start in rng.integers(0, 3000, 15):
        times = [*range(start, start + 200), *range(start + 300, start + 400)]  # with an outage
        rows = [(key, t) for key in rng.permutation(list("abcd"))[:3].tolist() for t in times]
        rows = sorted(rows, key=lambda row: row[1]) if rng.random() < 0.5 else rows
        assert admitted(record, rows) == [row for row in rows if row not in known]
        known.update(rows)
    assert len(record.recent) < 220
    assert max(map(len, record.covered.values())) <= spans.MOST_GAPS + 1


def test_one_wild_time_does_not_cover_the_future():
    record = Ledger()
    admitted(record, [("a", 1e9 if t == 5 else t) for t in range(1000)])
    assert len(admitted(record, [("a", t) for t in range(900, 1100)])) == 100


def test_the_first_releases_ledger_is_converted():
    saved = State.read(str(Path(__file__).parents[1] / "saved/0.1.0/run.lgp")).ledger
    assert vars(saved).keys() == vars(Ledger()).keys()
    assert saved.covered[None][[0, -1], [0, 1]].tolist() == [0, 990]
    rows, record = [(key, t) for t in range(500) for key in "ab"], Ledger.__new__(Ledger)
    recent, periods = batch(rows[-110:]), dict.fromkeys("ab", (0.0, 499.0))
    old = {"sources": [], "earlier": np.empty(0, "<u8"), "earlier_periods": {}, "periods": periods}
    vars(record).update(upgraded("runtime.Ledger", 1, old | {"recent": fingerprints(recent), "recent_times": recent.t}))
    later = [(key, t) for t in range(100, 900) for key in "abc"]
    assert admitted(record, later) == [(key, t) for key, t in later if t >= 500 or key == "c"]
    assert admitted(record, later[3:]) == []
