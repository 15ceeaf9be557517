"""Whatever stops a run, and however its rows come again, each is learned once."""

import errno
import os
import random
import signal
import stat
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import LIVEGP, livegp, log_lines, messages, started, wait_for_lines, write

from livegp import StreamGP, load
from livegp.runtime import seen
from livegp.runtime.sensor import Sensor
from livegp.storage import archive, atomic, write_archive

pytestmark = pytest.mark.usefixtures("in_empty_folder")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
KEEP = "--state s --out o.csv"


@pytest.fixture(params=[True, False], ids=["timed", "untimed"])
def timed(request):
    return request.param


def columns(timed):
    return "--target y --time t" if timed else "--target y"


def unbroken(lines, timed):
    return livegp(f"run {write('whole.csv', lines)} {columns(timed)}").stdout


def feed(lines, timed, name="log.csv", options=""):
    return livegp(f"run {write(name, lines)} {columns(timed)} {KEEP} {options}").stderr


def results():
    return Path("o.csv").read_text()


@pytest.mark.parametrize(
    "parts",
    [
        [(0, 100), (0, 100), (0, 300)],
        [(0, 100), (100, 200), (200, 300)],
        [(0, 150), (100, 250), (240, 300)],
        [(0, 100), (100, 300), (0, 100), (0, 300)],
        [(0, 200), (0, 50), (120, 160), (0, 300)],
        [(0, 3), (0, 5), (5, 5), (5, 300)],
    ],
    ids=["growing", "daily", "overlapping", "again and joined", "excerpts", "tiny"],
)
def test_files_in_any_cut_equal_one_run(parts, timed):
    header, *rows = lines = log_lines(300, with_time=timed)
    for start, end in parts:
        summary = feed([header, *rows[start:end]], timed, options="" if timed else "--overlap skip")
    assert results() == unbroken(lines, timed)
    assert f"{end - start} read" in summary


def test_an_overlap_longer_than_the_recent_rows(timed, monkeypatch):
    monkeypatch.setattr(seen, "ROUND_ROWS", 150)
    header, *rows = lines = log_lines(700, with_time=timed)
    feed([header, *rows[:600]], timed)
    later = [header, *rows[10:]]
    if not timed:
        assert "--overlap skip" in livegp(f"run {write('log.csv', later)} {KEEP}", fails=True).stderr
    assert "100 learned, 590 already learned" in feed(later, timed, options="" if timed else "--overlap skip")
    assert results() == unbroken(lines, timed)


def test_a_converted_file_is_recognised(timed):
    feed(log_lines(100, with_time=timed), timed)
    pd.read_csv("log.csv").iloc[:, ::-1].rename(columns=str.upper).to_parquet("log.parquet")
    assert "0 learned, 100 already learned" in livegp(f"run log.parquet {KEEP}").stderr


def test_a_half_written_row_does_not_bring_back_the_rest(timed):
    lines = log_lines(120, with_time=timed)
    feed([*lines[:100], lines[100][:-3]], timed)
    assert "0 learned, 100 already learned" in feed([*lines[:100], lines[100][:-3]], timed)
    assert "21 learned, 99 already learned" in feed(lines, timed)
    assert results() == unbroken(lines, timed)
    assert not Path("s.undo").exists()


@pytest.mark.parametrize("key", ["", "--key id"])
def test_a_log_read_at_any_bytes_equals_one_run(key):
    header, *rows = log_lines(40)
    content = "".join([f"id,{header}", *(f"{'ab'[i % 2]},{row}" for i, row in enumerate(rows))]).rstrip()
    command = f"run log.csv --time t --target y {key}"
    for end in [content.index("\n", 20) - 2, *range(300, 340, 3), len(content)]:
        write("log.csv", content[:end])
        livegp(f"{command} {KEEP}")
    assert results() == livegp(command).stdout
    assert results().count("\n") == 41


def test_a_row_with_its_decimals_cut_off_is_left_for_later():
    lines = ["y\n", *(f"{100 + np.sin(i):.2f}\n" for i in range(150))]
    assert "line 151 of log.csv: it seems half written" in feed([*lines[:-1], "10"], False)
    assert "1 learned, 149 already learned" in feed([*lines[:-1], lines[-1].rstrip()], False)
    assert results() == unbroken(lines, False)


def test_a_stuck_sensor_is_not_taken_for_a_repeat():
    feed(["y\n", *["0\n"] * 100, "1\n", "2\n", *["0\n"] * 100], False)
    assert "already" not in feed(["y\n", *["0\n"] * 300, "5\n"], False)
    assert results().count("\n") == 1 + 202 + 301


def test_an_idle_day_like_the_last_is_not_dropped_unasked():
    idle = ["y\n", *["0\n"] * 100]
    feed(idle, False, "monday.csv")
    assert "100 already learned" in feed(idle, False, "monday.csv")
    assert "--overlap learn" in livegp(f"run {write('tuesday.csv', idle)} {KEEP}", fails=True).stderr
    assert "100 read: 100 learned" in feed(idle, False, "tuesday.csv", "--overlap learn")


def test_an_overlap_with_fewer_decimals_is_learned_once():
    feed(log_lines(150)[:101], True)
    frame = pd.read_csv(write("whole.csv", log_lines(150)))
    assert ", 60 already" in feed(frame[40:].round(2).to_csv(index=False), True)


def test_results_go_on_under_the_header_that_they_have(monkeypatch):
    lines = log_lines(60)
    expected = unbroken(lines, True)
    feed(lines[:31], True)
    monkeypatch.setattr(Sensor, "COLUMNS", (*Sensor.COLUMNS, "learned"))
    feed(lines, True)
    assert results() == expected
    assert ",bad_inputs,learned\n" in unbroken(lines, True)


def test_a_refused_folder_sync_or_replace_does_not_end_a_run(monkeypatch):
    fsync, replace, calls = os.fsync, os.replace, []

    def refusing_sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    def refusing_replace(source, target):
        calls.append(target)
        if len(calls) in (1, 3, 4):  # once at the start, then for all of a routine checkpoint
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "fsync", refusing_sync)
    monkeypatch.setattr(os, "replace", refusing_replace)
    monkeypatch.setattr(atomic, "_PAUSES", (0, 0))
    feed(log_lines(50), True, options="--checkpoint-every 0")
    assert len(calls) == 5
    assert "Rows      50" in livegp("inspect s").stdout


def test_sentinels_are_remembered():
    write("log.csv", "y\n1\n-200\n")
    livegp(f"run log.csv --target y --missing -200 {KEEP}")
    assert "1 learned, 1 without a target, 2 already" in feed(["y\n1\n-200\n2\n-200\n"], False)
    write("log.csv", "y\n3\n-200\nBad\n")
    assert "1 learned, 2 without a target\n" in livegp(f"run log.csv --missing Bad {KEEP}").stderr


def test_labels_filled_in_later_are_learned():
    lines = log_lines(100)
    feed([*lines[:40], lines[40].rpartition(",")[0] + ",\n", *lines[41:]], True)
    assert "1 learned, 99 already learned" in feed(lines, True)


def test_a_late_label_finds_its_inputs_after_a_restart():
    lines = log_lines(50)
    stamp, x, y = lines[40].split(",")
    lines[40] = f"{stamp},{x},\n"
    feed(lines, True)
    feed([lines[0], f"{stamp},,{y}"], True)
    assert results() == unbroken([*lines, f"{stamp},,{y}"], True)


def test_a_new_sensor_may_cover_a_known_period(monkeypatch):
    monkeypatch.setattr(seen, "ROUND_ROWS", 50)
    for key in "ab":
        write("log.csv", ["id,t,x,y\n", *(f"{key},{line}" for line in log_lines(100)[1:])])
        assert "100 read: 100 learned" in livegp(f"run log.csv --time t --target y --key id {KEEP}").stderr


def test_earlier_results_are_never_overwritten():
    lines = log_lines(60)
    feed(lines[:31], True)
    first = results()
    livegp("run log.csv --state s --out second.csv")
    livegp(f"run log.csv {KEEP}")
    assert results() == first
    write("notes.csv", "mine")
    assert "holds something other" in livegp("run log.csv --state s --out notes.csv", fails=True).stderr
    assert Path("notes.csv").read_text() == "mine"


@pytest.mark.parametrize("out", ["o.csv", "o.jsonl"])
def test_results_that_a_state_does_not_account_for_are_kept(out):
    write("log.csv", log_lines(30))
    write("run.yaml", f"time: t\ntarget: y\nstate: s\nout: {out}\n")
    livegp("run log.csv --config run.yaml")
    Path("copy").write_bytes(Path("s").read_bytes())
    livegp(f"run {write('log.csv', log_lines(40))} --config run.yaml")
    StreamGP().save("python")
    before = Path(out).read_text()
    for command, message in {
        "forecast": "holds the results of a run",
        "run log.csv --state new": "this state is new",
        "run log.csv --state python": "this state is new",
        "run log.csv --state copy": "has grown since",
    }.items():
        assert message in livegp(f"{command} --config run.yaml", fails=True).stderr
        assert Path(out).read_text() == before
    for _ in range(2):
        livegp("forecast --config run.yaml --out ahead.csv")


def test_a_kill_before_the_first_checkpoint_is_resumed():
    expected = unbroken(log_lines(20), True)
    write("o.csv", expected.splitlines(keepends=True)[0])
    feed(log_lines(20), True)
    assert results() == expected


def test_json_may_leave_fields_out():
    write("a.jsonl", '{"t": 1, "x": 1, "u": 2, "y": 3}\n')
    livegp(f"run a.jsonl --time t --target y {KEEP}")
    write("b.jsonl", [f'{{"t": {t}, "x": 1}}\n' for t in range(2, 42)])
    assert "40 without a target" in livegp(f"run b.jsonl {KEEP}").stderr
    write("c.jsonl", '{"t": 50, "x": 1, "renamed": 2, "y": 3}\n')
    assert "needs 'u'" in livegp(f"run c.jsonl {KEEP}", fails=True).stderr


def test_a_model_saved_from_python_can_be_continued():
    lines = log_lines(100)
    data, model = pd.read_csv(write("all.csv", lines), parse_dates=["t"]), StreamGP()
    model.learn_many(data[["x"]][:60], data.y[:60], data.t[:60])
    model.save("s")
    feed([lines[0], *lines[61:]], True)
    assert results().splitlines()[1:] == unbroken(lines, True).splitlines()[61:]
    assert np.isfinite(load("s").predict_one({"x": 0.5}).mean)


@posix_only
def test_kills_at_random_moments(timed):
    lines, chance = log_lines(60_000, with_time=timed), random.Random(0)
    lines[30_000:30_000] = lines[29_990:30_000]  # time steps back, and rows repeat in earnest
    expected = unbroken(lines, timed)
    command = f"run whole.csv {columns(timed)} {KEEP} --checkpoint-every 0"
    for share, number in (0, signal.SIGKILL), (0.2, signal.SIGTERM), (0.5, signal.SIGKILL):
        with started(command) as process:
            wait_for_lines("o.csv", 1 + share * len(lines))
            time.sleep(chance.uniform(0, 0.03))
            process.send_signal(number)
            process.wait()
    livegp(command)
    assert results() == expected


@posix_only
@pytest.mark.parametrize("sends_all_again", [False, True])
def test_a_killed_pipe_loses_nothing(timed, sends_all_again):
    header, *rows = lines = log_lines(100, with_time=timed)
    command = f"run - {columns(timed)} {KEEP}"
    with started(command) as process:
        process.stdin.write("".join([header, *rows[:60]]).encode())
        wait_for_lines("o.csv", 61)
    assert not load("s").scores().rows  # only the journal has them
    with started(command) as process:
        process.communicate("".join(lines if sends_all_again else [header, *rows[60:]]).encode())
    assert "Recovered 60 rows" in messages()
    assert results() == unbroken(lines, timed)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_a_second_process_is_refused(number):
    with started(f"run - --target y --time t {KEEP}") as process:
        process.stdin.write("".join(log_lines(40)).encode())
        wait_for_lines("o.csv", 41)
        assert "Another process is using s" in livegp(f"run {write('b.csv', log_lines(5))} {KEEP}", fails=True).stderr
        process.send_signal(number)
        assert process.wait() == 0
    assert "40 read: 40 learned" in messages()
    assert "Rows      40" in livegp("inspect s").stdout
    assert results().count("\n") == 41


@posix_only
@pytest.mark.parametrize("room", [20_000, 1_000_000], ids=["for the state", "for the results"])
def test_a_full_disk_leaves_the_last_good_state(room):
    import resource

    lines = log_lines(20_000)
    feed(lines[:50], True)
    write("log.csv", lines)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    full = subprocess.run([*LIVEGP, "run", "log.csv", *KEEP.split()], preexec_fn=limit, capture_output=True, text=True)
    assert full.returncode == 1
    assert "Free some space" in full.stderr
    assert "Rows      49" in livegp("inspect s").stdout
    feed(lines, True)
    assert results() == unbroken(lines, True)
    assert not list(Path().glob(".*partial"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("damaged", "it is damaged"),
        ("foreign", "not a file saved by livegp"),
        ("newer", "Upgrade livegp"),
        ("other contents", "not a streaming model"),
        ("renamed input", "The columns have changed: s needs 'x'"),
        ("numeric times", "are numbers, but were dates"),
        ("--target x", "was made with --target y"),
        ("--no-inputs", "was made with --inputs x"),
        ("--key x", "was made without --key"),
        ("--engine enkf", "cannot change to 'enkf'"),
        ("--alarm-rate 0.1", "cannot change to 0.1"),
    ],
)
def test_a_state_that_does_not_fit_is_left_untouched(change, message, monkeypatch):
    lines, state = log_lines(30), Path("s")
    feed(lines[:20], True)
    write("log.csv", {"renamed input": ["t,u,y\n", *lines[1:]], "numeric times": "t,x,y\n1,2,3\n"}.get(change, lines))
    if change in ("damaged", "foreign"):
        state.write_bytes(state.read_bytes()[:-500] if change == "damaged" else b"my notes")
    elif change in ("newer", "other contents"):
        with monkeypatch.context() as patch:
            patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + (change == "newer"))
            write_archive(state, [1, 2])
    before = state.read_bytes(), results()
    assert message in livegp(f"run log.csv {KEEP} {change if change.startswith('--') else ''}", fails=True).stderr
    assert (state.read_bytes(), results()) == before
