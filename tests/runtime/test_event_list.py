"""The `event` column and the list of events: each episode once, through resumes, kills and silences."""

import json
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from commands import livegp, write

from livegp.runtime import episodes
from livegp.runtime.batch import MAIN, Batch
from livegp.runtime.runner import Runner
from livegp.runtime.state import EVENTS, StateFile
from livegp.runtime.tally import Tally

pytestmark = pytest.mark.usefixtures("in_empty_folder")
RUN = "run log.csv --time t --target y --out out.csv"
TIMES = np.datetime64("2024-01-01T00:00", "us") + np.arange(1000) * np.timedelta64(1, "m")


def lines(zone=""):
    """A spike at row 300, a shift at 500, and a sensor that sticks at 800 for good."""
    y = 20 + np.random.default_rng(0).normal(size=1000) + 15 * (np.arange(1000) == 300) - 9 * (np.arange(1000) >= 500)
    y[800:] = y[800]
    return ["t,y\n", *(f"{t.astype('M8[s]')}{zone},{value:.3f}\n" for t, value in zip(TIMES, y, strict=True))]


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl", "events.json", "events.parquet"])
def test_the_list_has_a_line_for_each_row_that_announces_an_event(name):
    write("log.csv", lines("Z"))
    assert "Events    3" in livegp(f"{RUN} --events {name}").stderr
    form = name.partition(".")[2]
    found = pd.read_json(name, lines=True) if form == "jsonl" else getattr(pd, f"read_{form}")(name)
    assert list(found) == ["kind", "start", "end", "size", "sentence"]
    assert found.kind.tolist() == ["spike", "shift", "stuck"]
    assert found.start.tolist() == ["2024-01-01T05:00:00Z", "2024-01-01T08:20:00Z", "2024-01-01T13:20:00Z"]
    assert found.end.isna().tolist() == [False, False, True]
    assert np.flatnonzero(pd.read_csv("out.csv").event).tolist() == [300, 500, 816]


def test_resumed_runs_give_the_list_of_one_run():
    write("log.csv", lines()[:901])
    livegp(f"{RUN} --events whole.csv")
    Path("out.csv").unlink()
    for count in 302, 502, 510, 900, 900:
        write("log.csv", lines()[: count + 1])
        livegp(f"{RUN} --events parts.csv --state s.lgp")
    assert Path("parts.csv").read_text().splitlines()[:3] == Path("whole.csv").read_text().splitlines()[:3]
    assert pd.read_csv("parts.csv").kind.tolist() == ["spike", "shift", "stuck"]


def test_events_after_the_last_checkpoint_are_not_listed_twice():
    write("log.csv", lines()[:310])
    livegp(f"{RUN} --events events.csv --state s.lgp")
    saved = Path("s.lgp").read_bytes(), Path("out.csv").read_bytes()
    write("log.csv", lines())
    livegp(f"{RUN} --events events.csv --state s.lgp")
    whole = Path("events.csv").read_text()
    Path("s.lgp").write_bytes(saved[0]), Path("out.csv").write_bytes(saved[1])
    livegp(f"{RUN} --events events.csv --state s.lgp")
    assert Path("events.csv").read_text() == whole


def test_keys_are_named_and_stay_text():
    write("log.csv", ["k,t,y\n", *(f"{key},{line}" for line in lines()[1:400] for key in ("=a", "b"))])
    livegp(f"{RUN} --key k --events events.csv")
    assert pd.read_csv("events.csv").k.tolist() == ["'=a", "b"]


def test_an_older_file_goes_on_under_a_key_named_event():
    rows = ["event,t,y\n", *(f"a,{line}" for line in lines()[1:61])]
    write("log.csv", rows[:31])
    livegp(f"{RUN} --key event --state s.lgp")
    older = pd.read_csv("out.csv").drop(columns=["event", "bad_inputs"]).rename(columns={"event_": "event"})
    older.to_csv("out.csv", index=False), write("log.csv", rows)
    livegp(f"{RUN} --key event --state s.lgp")
    results = pd.read_csv("out.csv")
    assert list(results) == list(older)
    assert results.event.tolist() == ["a"] * 60


@pytest.mark.parametrize(
    ("events", "message"),
    [("log.csv", "also an input"), ("out.csv", "two outputs"), ("-", "paths of files"), ("notes.csv", "Move it")],
)
def test_no_other_file_is_overwritten(events, message):
    write("log.csv", lines()[:50]), write("notes.csv", ["mine\n"])
    assert message in livegp(f"{RUN} --state s.lgp --events {events}", fails=True).stderr
    assert Path("notes.csv").read_text() == "mine\n"


def test_a_watched_machine_lists_its_events():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 1)) + 0.05 * rng.normal(size=(700, 3))
    X[450:500, 2] += 2
    pd.DataFrame(X, columns=list("abc")).to_csv("log.csv", index=False)
    livegp("watch log.csv --reference 400 --out out.csv --events events.jsonl")
    (event,) = map(json.loads, Path("events.jsonl").read_text().splitlines())
    assert 450 <= event["start"] < 455 < 498 < event["end"]


class Live:
    """A run that is fed by hand, under a clock that the test moves."""

    def __init__(self, monkeypatch, is_dated):
        self.now, self.is_dated = 1.0, is_dated
        monkeypatch.setattr(episodes, "time", SimpleNamespace(monotonic=lambda: self.now))
        write("log.csv", lines()[:101])
        livegp(f"run log.csv --target y --inputs= --state s.lgp --out out.csv{' --time t' * is_dated}")

    def run(self, *steps):
        """Each step is some rows, which come a minute apart, or seconds to wait. Return the list."""
        tally = Tally(False)
        tally.source, tally.is_live = "feed", True
        outputs = {MAIN: "out.csv", EVENTS: "events.csv"}
        with closing(StateFile("s.lgp")) as store, Runner(store.read("feed"), store, tally, outputs) as runner:
            runner.open()
            runner.state.ledger.begin(MAIN, "feed", overlap="learn")
            for step in steps:
                for row in step if isinstance(step, range) else ():
                    self.now += 60
                    t = TIMES[row : row + 1] if self.is_dated else None
                    runner.push(Batch(np.empty((1, 0)), np.array([20 + np.sin(row)]), t, t and [str(t[0])], None))
                for _ in range(step) if isinstance(step, int) else ():
                    self.now += 1
                    runner.tick()
        return pd.read_csv("events.csv")


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_silence_is_told_while_it_lasts_and_only_once(monkeypatch, capsys, is_dated):
    live = Live(monkeypatch, is_dated)
    assert not len(live.run(range(100, 120), 550))
    found = live.run(range(120, 130), 650)
    assert (found.kind.tolist(), found.end.isna().all()) == (["silent"], True)
    assert found.start[0] == ("2024-01-01T02:09:00" if is_dated else 129)
    assert len(live.run(700)) == 1
    found = live.run(range(160, 170))
    assert (len(found), found.end[0]) == (1, "2024-01-01T02:40:00" if is_dated else 130)
    assert capsys.readouterr().err.count("No reading") == 1


def test_a_feed_that_died_with_the_run_is_missed_after_a_restart(monkeypatch):
    live = Live(monkeypatch, True)
    live.run(range(100, 120))
    assert live.run(650).kind.tolist() == ["silent"]
