"""Long tables of time, tag, value and quality."""

import io
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, messages, started, wait_for_lines, wait_until, write

from livegp.runtime.batch import Batch
from livegp.runtime.columns import Columns, Tags
from livegp.runtime.labs import Labs
from livegp.runtime.sensor import Sensor
from livegp.runtime.tags import GOOD, Pivot, tag_code

pytestmark = pytest.mark.usefixtures("in_empty_folder")
LONG = "--time t --tag tag --value value --target y"


def wide(rows=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 2)).round(3), columns=["a", "b"])
    return table.assign(
        t=pd.date_range("2024-01-01", periods=rows, freq="min"), y=(table.a - table.b + 0.1 * rng.random(rows)).round(3)
    )


def melted(table):
    return table.melt("t", var_name="tag").dropna()


def results(command):
    return pd.read_csv(io.StringIO(livegp(command).stdout))


@pytest.fixture
def given(monkeypatch):
    """The rows that reach a model, which is spared them."""
    rows = []

    def learn(self, batch, columns, keeps_paths):
        rows.extend(np.column_stack([batch.float_times(), batch.X, batch.y]).tolist())
        return Sensor.unanswered(batch.y, columns)

    monkeypatch.setattr(Sensor, "learn", learn)
    return rows


def stepped(values, cuts=()):
    """Pass (time, tag, value) through a pivot with steps of 1, in several calls."""
    times, tags, numbers = map(np.array, zip(*values, strict=True))
    columns = Columns("y", ["a", "b"], ["t"], None, False, tags=Tags("", "", None, None, True, 1.0, is_settled=True))
    codes, X = np.array([tag_code(tag) for tag in tags], np.uint64), np.c_[numbers, np.full(len(times), GOOD)]
    long, pivot = Batch(X, np.full(len(X), np.nan), times * 1.0, None, None, tags=codes), Pivot()
    parts = [
        pivot.take(long.taken(rows), columns, Labs(), Counter(), len) for rows in np.split(np.arange(len(X)), cuts)
    ]
    steps = Batch.joined([*parts, pivot.finish(columns, Labs(), Counter(), may_go_on=False)])
    return pd.DataFrame(steps.X, steps.t, ["a", "b"])


@pytest.mark.parametrize("order", ["tag", "t", "newest"])
def test_a_long_table_in_any_order_gives_the_results_of_the_wide_one(order):
    wide().to_csv("wide.csv", index=False)
    long = melted(wide()).sort_values("tag" if order == "tag" else "t", ascending=order != "newest", kind="stable")
    long.to_csv("long.csv", index=False)
    assert livegp(f"run long.csv {LONG}").stdout == livegp("run wide.csv --time t --target y").stdout


@pytest.mark.parametrize("seed", range(4))
def test_steps_hold_the_latest_values_as_pandas_finds_them(seed):
    rng = np.random.default_rng(seed)
    long = pd.DataFrame(
        {"t": np.sort(rng.uniform(0, 80, 200)), "tag": rng.choice(["a", "b"], 200), "v": rng.random(200)}
    )
    found = stepped(long.values.tolist())
    assert found.index.tolist() == list(range(int(np.ceil(long.t.min())), int(long.t.max()) + 1))
    for tag, own in long.groupby("tag"):
        np.testing.assert_array_equal(found[tag], pd.merge_asof(pd.DataFrame({"t": found.index}), own).v)


@pytest.mark.parametrize("seed", range(4))
def test_steps_do_not_depend_on_how_a_disordered_feed_is_split(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.exponential(0.5, 600)) + rng.normal(0, 0.7, 600) - 100 * (np.arange(600) > 300)
    values = list(zip(times, rng.choice(["a", "b"], 600), rng.random(600), strict=True))
    pd.testing.assert_frame_equal(
        stepped(values), stepped(values, np.sort(rng.integers(0, 600, 150))), check_exact=True
    )


def test_a_dead_tag_goes_stale_each_time_and_a_quiet_one_holds():
    dead = [(t, "a", t) for t in range(300) if not (40 <= t < 140 or 180 <= t < 280)]
    quiet = [(t, "b", t % 7) for t in [*range(5), *range(100, 130)]]
    steps = stepped(sorted(dead + quiet))
    assert steps.index[steps.a.isna()].tolist() == [*range(50, 140), *range(190, 280)]
    assert steps.b.notna().all()


def test_one_wrong_time_moves_nothing_and_a_clock_that_is_set_back_is_followed():
    values = [(t, tag, t) for t in range(100) for tag in "ab"]
    pd.testing.assert_frame_equal(stepped([*values[:50], (1e9, "a", 5), *values[50:]]), stepped(values))
    assert stepped(values + values).index.tolist() == [*range(100), *range(32, 100)]


def test_a_long_outage_makes_a_bounded_number_of_steps():
    steps = stepped([(t, tag, 1) for t in (0, 1, 2, 1e8, 1e8 + 1) for tag in "ab"])
    assert len(steps) == 2 + 10_000 + 2


@pytest.mark.parametrize(
    ("good", "bad", "option"),
    [
        ("Good", "Bad_CommFailure", ""),
        ("192", "0", ""),
        ("0", "2147483648", ""),
        ("", "E", ""),
        ("1", "0", ""),
        ("GOOD", "Uncertain", ""),
        ("A", "B", "--good a"),
    ],
)
def test_a_bad_value_is_missing_until_the_next(good, bad, option, given):
    rows = [f"{t},{tag},{t},{bad if (t, tag) in ((3, 'a'), (5, 'y')) else good}\n" for t in range(8) for tag in "ay"]
    write("long.csv", ["t,tag,value,q\n", *rows[:8], *rows[9:12], f"6,a,I/O Timeout,{good}\n", *rows[13:]])
    assert "3 bad or missing" in livegp(f"run long.csv {LONG} --quality q {option}").stderr
    nan = np.nan
    np.testing.assert_array_equal(np.array(given).T[1:], [[0, 1, 2, nan, nan, 5, nan, 7], [0, 1, 2, 3, 4, nan, 6, 7]])


def test_the_default_step_is_the_tags_usual_interval_rounded():
    long = melted(wide())
    long.assign(t=long.t + pd.to_timedelta(np.random.default_rng(0).integers(1, 9, 180), "s")).to_csv("long.csv")
    assert "with a step every 1min" in livegp(f"run long.csv {LONG}").stderr


def test_each_key_has_its_own_steps():
    pd.concat([melted(wide(rows)).assign(unit=f"u{rows}") for rows in (30, 60)]).to_csv("long.csv", index=False)
    wide().to_csv("wide.csv", index=False)
    found = results(f"run long.csv {LONG} --key unit")
    assert found.t.is_monotonic_increasing
    assert found[found.unit == "u60"]["mean"].tolist() == results("run wide.csv --time t --target y")["mean"].tolist()


def test_exports_that_overlap_or_end_within_a_step_continue_exactly():
    long = melted(wide()).sort_values("t", kind="stable")
    long.to_csv("all.csv", index=False)
    for number, rows in enumerate([slice(0, 61), slice(30, 122), slice(122, None)]):
        long[rows].to_csv(f"{number}.csv", index=False)
        livegp(f"run {number}.csv {'' if number else LONG} --state s --out o.csv")
    assert Path("o.csv").read_text() == livegp(f"run all.csv {LONG}").stdout
    assert "180 already learned" in livegp("run all.csv --state s").stderr
    assert "a row every 1min" in livegp("run all.csv --state s --every 5min", fails=True).stderr


def test_a_feed_that_is_killed_in_its_opening_and_within_a_step_continues_exactly():
    lines = melted(wide()).sort_values("t", kind="stable").to_csv(index=False).splitlines(keepends=True)
    command = f"run - {LONG} --state s --out o.csv"
    with started(command) as process:
        process.stdin.write("".join(lines[:6]).encode())
        wait_until(lambda: Path("s.journal").exists() and Path("s.journal").stat().st_size)
    with started(command) as process:
        process.stdin.write("".join([lines[0], *lines[6:92]]).encode())
        wait_for_lines("o.csv", 31)
    with started(command) as process:
        process.stdin.write("".join([lines[0], *lines[92:]]).encode())
        wait_for_lines("o.csv", 61)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0, messages()
    assert Path("o.csv").read_text() == livegp(f"run {write('all.csv', lines)} {LONG}").stdout


def test_local_times_of_each_tag_pass_the_hour_that_comes_twice(given):
    local = pd.date_range("2024-10-26 22:00", periods=24, freq="15min", tz="UTC").tz_convert("Europe/Berlin")
    rows = [f"{time:%Y-%m-%d %H:%M},{tag},{row}\n" for tag in "ay" for row, time in enumerate(local)]
    found = results(f"run {write('long.csv', ['t,tag,value', chr(10), *rows])} {LONG} --time-zone Europe/Berlin")
    assert found.t[0] == "2024-10-26T22:00:00Z"
    assert [row[1] for row in given] == found.y.tolist() == list(range(24))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time t --tag tag --target y", "both --tag and --value"),
        ("--tag tag --value value --target y", "--tag needs --time"),
        ("--time t --tag tag --value value --target z", "no tag 'z'. Its tags are 'a', 'b', 'y'"),
        (f"{LONG} --inputs a,c", "no tag 'c'"),
        (f"{LONG} --every 60", "needs a duration"),
    ],
)
def test_mistakes_are_named(options, message):
    melted(wide()).to_csv("long.csv", index=False)
    assert message in livegp(f"run long.csv {options}", fails=True).stderr
