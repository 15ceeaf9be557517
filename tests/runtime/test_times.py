"""Rows that come newest first, and local times."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, log_lines, messages, started, write

from livegp.tables import opening

pytestmark = pytest.mark.usefixtures("in_empty_folder")
COLUMNS = "--time t --target y"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(opening, "_SAMPLE_BYTES", 500)
    monkeypatch.setattr(opening, "CHUNK_BYTES", 500)


def results(lines, options=""):
    return livegp(f"run {write('log.csv', lines)} {COLUMNS} {options}").stdout


def test_a_file_sorted_newest_first_gives_the_ascending_result():
    header, *rows = lines = log_lines(300)
    expected = results(lines)
    assert results([header, *rows[::-1]]) == expected
    for count in 100, 300:  # it grows at the top
        results([header, *rows[:count][::-1]], "--state s --out o.csv")
    assert Path("o.csv").read_text() == expected


def test_each_key_shows_the_order():
    header, *rows = log_lines(60)
    by_tag = [f"id,{header}", *(f"{key},{row}" for key in "abc" for row in rows)]
    falling = [by_tag[0], *(f"{key},{row}" for key in "abc" for row in rows[::-1])]
    assert sorted(results(falling, "--key id").splitlines()) == sorted(results(by_tag, "--key id").splitlines())


def test_what_cannot_be_turned_round_is_refused():
    header, *rows = log_lines(400)
    write("log.csv", [header, *rows[:200][::-1], *rows[200:][::-1]])
    assert "Sort it by time" in livegp(f"run log.csv {COLUMNS}", fails=True).stderr
    with started(f"run - {COLUMNS}") as process:
        assert process.communicate("".join([header, *rows[:30][::-1]]).encode())[0] == b""
    assert "newest first" in messages()


@pytest.mark.parametrize("falls", [False, True])
@pytest.mark.parametrize("step", ["7min", "30min", "1h"])
@pytest.mark.parametrize(("zone", "start"), [("Europe/Berlin", "2024-10-26 22:00"), ("America/St_Johns", "2024-11-03")])
def test_local_times_with_their_zone_equal_times_with_offsets(zone, start, step, falls):
    times = pd.date_range(start, periods=60, freq=step, tz="UTC").tz_convert(zone)
    rows = [(t.isoformat(), f",{key},{np.sin(i / 3):.3f}\n") for i, t in enumerate(times) for key in "ab"]
    expected = results(["t,id,y\n", *(t + rest for t, rest in rows)], "--key id")
    local = [t[:-6] + rest for t, rest in (rows[::-1] if falls else rows)]
    assert results(["t,id,y\n", *local], f"--key id --time-zone {zone}") == expected


def test_a_state_keeps_its_zone_and_forecasts_in_utc():
    results(log_lines(30), "--time-zone Asia/Tokyo --state s")
    assert pd.read_csv(io.StringIO(livegp("forecast s").stdout)).time[0] == "2023-12-31T20:00:00Z"
    assert "30 already learned" in livegp("run log.csv --state s").stderr
    assert "with --time-zone Asia/Tokyo" in livegp("run log.csv --state s --time-zone UTC", fails=True).stderr
    assert "no time zone 'Mars'" in livegp(f"run log.csv {COLUMNS} --time-zone Mars", fails=True).stderr
    write("log.csv", [line.replace(":00,", ":00+09:00,") for line in log_lines(30)])
    assert ",2023-12-31T20:00:00Z," in livegp(f"forecast log.csv {COLUMNS}").stdout
