"""``livegp watch`` and ``livegp accept``."""

import io
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, messages, started, wait_for_lines, write
from machines import linear_plant, plant_lines

from livegp import Monitor, load
from livegp.runtime import accepting
from livegp.runtime.state import StateFile

pytestmark = pytest.mark.usefixtures("in_empty_folder")

HEALTHY = linear_plant(0).round(4)
BIASED = (HEALTHY + np.outer(np.arange(600) >= 450, [0, 0, 1, 0])).round(4)
LINES = plant_lines(BIASED)
WATCH = "watch log.csv --time t --reference 300"


def table(text):
    return pd.read_csv(io.StringIO(text))


def whole(lines=LINES, options="--time t --reference 300"):
    return livegp(f"watch {write('whole.csv', lines)} {options}").stdout


def fleet_lines(sound=HEALTHY):
    header, *faulty = plant_lines(BIASED, "p1")
    return [header, *sorted(faulty + plant_lines(sound, "p2")[1:])]


def test_results_are_those_of_the_library():
    write("log.csv", LINES)
    result = livegp(WATCH)
    found, verdict = table(result.stdout), Monitor(300).learn_many(BIASED)
    assert list(found)[:9] == ["t", "score", "alarm", "event", "kind", "first", "second", "third", "a_expected"]
    assert found.score[:300].isna().all()
    np.testing.assert_array_equal(found.score[300:], verdict.score[300:])
    np.testing.assert_array_equal(found.alarm, np.arange(600) >= 450)
    np.testing.assert_array_equal(found.c_low, verdict.expected.interval()[0][:, 2])
    np.testing.assert_array_equal(found.c_validated, verdict.validated[:, 2])
    assert set(found["first"][450:]) == {"c"}
    assert "300 judged, 300 learned as healthy" in result.stderr
    assert "From 2024-01-01 07:30:00, and not over. The sensors disagree: on average c reads" in result.stderr


def test_a_date_is_the_same_as_its_count_of_rows_in_any_zone():
    assert whole(options="--time t --reference 2024-01-01T05:00") == whole()
    local = whole(options="--time t --time-zone Asia/Tokyo --reference 2024-01-01T05:00")
    assert local.replace("+09:00", "") == whole()


def test_a_run_in_pieces_equals_one_run():
    for end in 100, 470, 601:
        write("log.csv", LINES[:end])
        livegp(f"{WATCH if end == 100 else 'watch log.csv'} --state s.lgp --out out.csv")
    assert Path("out.csv").read_text() == whole()
    assert load("s.lgp").counts() == {"reference": 300, "judged": 300, "alarms": 150, "events": 1}
    assert "c reads" in livegp("inspect s.lgp").stdout


def test_each_key_has_its_own_monitor():
    found = table(whole(fleet_lines(), "--time t --key unit --reference 300"))
    assert found.groupby("unit").alarm.sum().to_dict() == {"p1": 150, "p2": 0}
    np.testing.assert_array_equal(found.score[found.unit == "p1"], table(whole()).score)


def test_a_machine_without_healthy_rows_does_not_stop_the_fleet():
    write("log.csv", [line for line in fleet_lines() if ",p2," not in line or line > "2024-01-01T06"])
    result = livegp("watch log.csv --time t --key unit --reference 2024-01-01T05:00")
    assert "'p2' is not watched. Only 0 rows" in result.stderr
    assert table(result.stdout).groupby("unit").score.count().to_dict() == {"p1": 300, "p2": 0}


def test_a_monitor_from_python_goes_on_by_name():
    monitor = Monitor(300)
    monitor.learn_many(dict(zip("dcba", BIASED[:400, ::-1].T, strict=True)))
    monitor.save("s.lgp")
    write("log.csv", [line.partition(",")[2] for line in [LINES[0], *LINES[401:]]])
    assert "Name those with --sensors" in livegp("watch log.csv --state s.lgp --sensors a,b", fails=True).stderr
    found = table(livegp("watch log.csv --state s.lgp --reference 300").stdout)
    np.testing.assert_array_equal(found.c_expected, monitor.learn_many(BIASED[400:, ::-1]).expected.mean[:, 1])


def test_json_with_missing_fields_and_a_config_file():
    rows = [dict(zip("abcd", x, strict=True)) for x in BIASED.tolist()]
    del rows[400]["a"]
    write("log.jsonl", [json.dumps(row) + "\n" for row in rows])
    write("c.yaml", "reference: 300\nsensors: [a, b, c]\nout: out.jsonl\n")
    livegp("watch log.jsonl --config c.yaml")
    found = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert found[400]["a_validated"] == pytest.approx(BIASED[400, 0], abs=0.2)
    assert (found[-1]["alarm"], found[-1]["first"], "d_expected" in found[-1]) == (True, "c", False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("watch log.csv", "Say which rows are healthy"),
        ("watch log.csv --reference 5", "reference"),
        ("watch log.csv --reference soon", "a date such as"),
        ("watch log.csv --reference 2024-01-01", "Name their column with --time"),
        ("watch log.csv --time t --reference 2024-01-01", "Only 0 rows"),
        ("watch zoned.csv --time t --reference 2024-01-01T05:00", "needs one"),
        ("watch text.csv --reference 300", "no column of numbers"),
        ("watch log.csv --reference 300 --target a", "No such option"),
        ("watch log.csv --reference 400 --state s.lgp", "cannot change to 400"),
        ("run log.csv --state s.lgp", "a state for livegp watch"),
        ("forecast s.lgp", "a state for livegp watch"),
        ("accept s.lgp", "No alarm stands"),
        ("accept s.lgp --key p1", "omit --key"),
    ],
)
def test_mistakes_are_explained(command, message):
    write("log.csv", LINES[:80])
    write("zoned.csv", [line.replace(":00,", ":00Z,") for line in LINES[:80]])
    write("text.csv", ["a,b\n", "on,off\n" * 5])
    livegp(f"{WATCH} --state s.lgp")
    assert message in livegp(command, fails=True).stderr


def test_zoned_times_in_the_summary_are_labelled():
    write("log.csv", LINES)
    assert "From 2024-01-01 06:30:00 UTC, and not over" in livegp(f"{WATCH} --time-zone Europe/Berlin").stderr


def test_accepting_ends_the_alarm_of_one_machine():
    lines = fleet_lines(sound=BIASED)
    write("log.csv", lines[:1101])
    livegp(f"{WATCH} --key unit --state s.lgp")
    assert "'p1', 'p2'" in livegp("accept s.lgp", fails=True).stderr
    assert "c reads" in livegp("accept s.lgp --key p1").stderr
    write("log.csv", lines)
    found = table(livegp("watch log.csv --state s.lgp").stdout)
    assert found.groupby("unit").alarm.sum().to_dict() == {"p1": 0, "p2": 50}


def test_accepting_a_stopped_watch_ends_the_episode_in_its_list_for_good():
    watch = f"{WATCH} --state s.lgp --events events.csv"
    write("log.csv", LINES[:551])
    livegp(watch)
    assert pd.read_csv("events.csv").end.isna().tolist() == [True]
    livegp("accept s.lgp")
    write("log.csv", LINES)
    for _ in range(3):
        assert pd.read_csv("events.csv").end.tolist() == ["2024-01-01T09:09:00"]
        livegp(watch)


def test_a_running_watch_accepts_and_keeps_that_through_a_kill():
    write("log.csv", LINES[:551])
    with started(f"{WATCH} --follow --state s.lgp --out out.csv"):
        wait_for_lines("out.csv", 551)
        assert "Alarm at 2024-01-01T07:30:00: disagree, most of all 'c'" in messages()
        assert "omit --key" in livegp("accept s.lgp --key p1", fails=True).stderr
        assert "c reads" in livegp("accept s.lgp").stderr
    write("log.csv", LINES)
    livegp("watch log.csv --state s.lgp --out out.csv")
    np.testing.assert_array_equal(np.flatnonzero(pd.read_csv("out.csv").alarm), np.arange(450, 550))


def test_a_watch_that_is_killed_on_a_feed_goes_on_from_its_journal():
    watch = "watch - --time t --reference 300 --state s.lgp --out out.csv"
    with started(watch) as process:
        process.stdin.write("".join(LINES[:501]).encode())
        wait_for_lines("out.csv", 501)
    assert "Start it, then accept" in livegp("accept s.lgp", fails=True).stderr
    livegp(watch.replace(" - ", f" {write('log.csv', [LINES[0], *LINES[501:]])} "))
    assert Path("out.csv").read_text() == whole()


def test_a_request_that_nobody_waits_for_accepts_nothing(monkeypatch):
    write("log.csv", LINES[:551])
    livegp(f"{WATCH} --state s.lgp")
    holder = StateFile("s.lgp")
    with monkeypatch.context() as patch:
        patch.setattr(accepting, "CLAIM_SECONDS", 0)
        assert "nothing was accepted" in livegp("accept s.lgp", fails=True).stderr
    holder.close()
    assert not os.path.exists("s.lgp.accept")
    os.utime(write("s.lgp.accept", "null"), (0, 0))
    write("log.csv", LINES)
    livegp("watch log.csv --state s.lgp")
    assert load("s.lgp").counts()["alarms"] == 150


def test_tags_in_long_form_give_the_results_of_a_wide_table():
    long = table("".join(LINES)).melt("t", var_name="tag").sort_values("t", kind="stable")
    long.to_csv("long.csv", index=False)
    found = livegp("watch long.csv --time t --tag tag --value value --every 1min --reference 300").stdout
    pd.testing.assert_frame_equal(table(found), table(whole()))


def test_a_database_as_source_and_sink():
    pytest.importorskip("sqlalchemy")
    with closing(sqlite3.connect("plant.db")) as database:
        table("".join(LINES)).to_sql("readings", database, index=False)
        livegp("watch sqlite:///plant.db --table readings --time t --reference 300 --out sqlite:///plant.db")
        found = pd.read_sql("select * from results", database)
    np.testing.assert_array_equal(found.score, table(whole()).score)
    assert (found["first"].iloc[-1], found.kind.iloc[-1]) == ("c", "disagree")


def test_a_feed_of_json_in_which_machines_have_different_sensors():
    feed = [{"status": "up", "unit": "p1"}] * 3
    for row in BIASED.tolist():
        feed += [dict(zip(names, row, strict=True), unit=unit) for unit, names in (("p1", "abcd"), ("p2", "abef"))]
    lines = [json.dumps(message).encode() + b"\n" for message in feed]
    with started("watch - --key unit --reference 300 --out out.jsonl") as process:
        process.stdin.write(b"".join(lines[:4]))
        wait_for_lines("out.jsonl", 1)
        process.communicate(b"".join(lines[4:]))
    last = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()[-2:]]
    assert [(row["unit"], row["alarm"], row["first"]) for row in last] == [("p1", True, "c"), ("p2", True, "e")]


def test_brief_results_are_the_first_columns():
    brief = table(whole(options="--time t --reference 300 --brief --report r.html"))
    pd.testing.assert_frame_equal(brief, table(whole()).loc[:, :"third"])
