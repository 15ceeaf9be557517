import gzip
import json
import os
import signal
import time
from pathlib import Path

import pytest
from commands import livegp, log_lines, messages, started, wait_for_lines, wait_until, write

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and renaming of open files"),
]
COLUMNS = "--time t --target y"
FOLLOW = f"run log.csv --follow {COLUMNS} --state s --out o.csv"


def unbroken(lines):
    return livegp(f"run {write('whole.csv', lines)} {COLUMNS}").stdout


def append(path, lines):
    with open(path, "a") as file:
        file.writelines(lines)


def test_each_line_of_standard_input_is_answered_before_the_next():
    header, *rows = lines = log_lines(30)
    with started(f"run - {COLUMNS}") as process:
        process.stdin.write(f"Pump 3\n{header}{rows[0]}".encode())
        answers = [process.stdout.readline(), process.stdout.readline()]
        for number, row in enumerate(rows[1:]):
            process.stdin.write((b'garbled,"\xff\n' if number == 5 else b"") + row.encode())
            answers.append(process.stdout.readline())
        process.stdin.close()
        assert process.wait() == 0
    assert b"".join(answers).decode() == unbroken(lines)
    assert "Skipped line 9 of standard input" in messages()
    assert "31 read: 30 learned, 1 bad and skipped" in messages()


def test_a_json_feed_may_begin_without_its_target():
    with started(f"run - {COLUMNS}") as process:
        process.stdin.write(b'{"t": 1, "probe": {"x": 0.5}}\n')
        answers = process.stdout.readline() + process.stdout.readline()
        rest = [{"t": 2, "probe": {"x": 0.7}, "y": 3}, {"t": 1, "y": 2.5}]
        answers += process.communicate("".join(json.dumps(row) + "\n" for row in rest).encode())[0]
    assert answers.decode() == unbroken("t,probe.x,y\n1,0.5,\n2,0.7,3\n1,0.5,2.5\n")


def test_following_through_growth_rotation_truncation_and_a_kill():
    header, *rows = lines = log_lines(70)
    write("log.csv", [header, *rows[:10], rows[10][:-3]])
    with started(FOLLOW):
        wait_for_lines("o.csv", 11)
        append("log.csv", [rows[10][-3:], *rows[11:15]])
        wait_for_lines("o.csv", 16)
        os.rename("log.csv", "log.csv.1")
        append("log.csv.1", rows[15:20])
        write("log.csv", [header, *rows[20:30]])
        wait_for_lines("o.csv", 31)
        write("log.csv", rows[30:45])  # cut short and refilled, with no header
        wait_for_lines("o.csv", 46)
    append("log.csv", rows[45:50])
    os.rename("log.csv", "log.csv.2")  # rotated while nobody follows it
    write("log.csv", [header, *rows[50:]])
    with started(FOLLOW) as process:
        wait_for_lines("o.csv", 71)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert Path("o.csv").read_text() == unbroken(lines)


@pytest.mark.parametrize("first", ["never,1,1\n", "2024-01-01T09:00:00Z,ERR,1\n", "1,2,3,4\n", '{"status": "up"}\n'])
def test_a_restart_survives_a_bad_first_row(first):
    header, *rows = [line.replace(":00,", ":00Z,") for line in log_lines(20)]
    livegp(f"run {write('log.csv', [header, *rows[:10]])} {COLUMNS} --state s")
    if first.startswith("{"):
        header, rows = "", [json.dumps(dict(zip("txy", row.split(","), strict=True))) + "\n" for row in rows]
    with started("run - --state s") as process:
        process.stdin.write(f"{header}{first}".encode())
        time.sleep(1.5)  # so that the row is met alone; the outcome must be the same if it is not
        process.communicate("".join(rows[10:]).encode())
    assert "11 read: 10 learned, 1 bad and skipped" in messages()


def test_a_feed_of_ambiguous_dates_stops_at_once():
    with started(f"run - {COLUMNS}") as process:
        process.stdin.write(b"t,y\n01/01/2024 10:00,1\n")
        assert process.wait() == 1
    assert "--date-order" in messages()


@pytest.mark.parametrize("ending", ["wait", "stop", "short"])
def test_a_restarted_pipe_of_an_idle_sensor_loses_nothing(ending):
    first = ["0\n"] * 20 + ([] if ending == "short" else [f"{i % 97}\n" for i in range(500)])
    write("log.csv", ["y\n", *first])
    livegp("run log.csv --target y --state s --out o.csv")
    with started("run - --state s --out o.csv") as process:
        process.stdin.write(("y\n" + "0\n" * 20 + "5\n" * 30).encode())
        wait_until(lambda: "Predicting" in messages())
        if ending != "stop":
            wait_for_lines("o.csv", 1 + len(first) + 50)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert Path("o.csv").read_text().count("\n") == 1 + len(first) + 50


def test_rotations_while_nobody_follows_are_all_read():
    header, *rows = lines = log_lines(50)
    write("log.csv", [header, *rows[:10]])
    with started(FOLLOW):
        wait_for_lines("o.csv", 11)
    append("log.csv", rows[10:15])
    os.rename("log.csv", "log.csv.3")
    Path("log.csv.2.gz").write_bytes(gzip.compress("".join([header, *rows[15:30]]).encode()))
    write("log.csv.1", [header, *rows[30:40]])
    Path("log.csv.0.gz").write_bytes(gzip.compress(b""))
    write("log.csv", [header, *rows[40:]])
    for name in "log.csv.4", "log_2.csv", "log_20417733.csv":  # from before the first run, and other sensors'
        write(name, log_lines(5, seed=1))
    for hours, name in enumerate(["log.csv.4", "log.csv.3", "log.csv.2.gz", "log.csv.1", "log_2.csv"], -1):
        os.utime(name, (time.time() + 3600 * hours,) * 2)
    with started(FOLLOW):
        wait_for_lines("o.csv", 51)
    assert Path("o.csv").read_text() == unbroken(lines)


def test_a_json_feed_may_begin_with_a_status():
    with started(f"run - {COLUMNS}") as process:
        process.stdin.write(b'{"status": "online"}\n')
        wait_until(lambda: "it has no field 't'" in messages())
        answers = process.communicate(b'{"t": 1, "x": 0.5, "y": 2}\n')[0]
    assert answers.decode() == unbroken("t,x,y\n1,0.5,2\n")
    assert "2 read: 1 learned, 1 bad and skipped" in messages()


def test_a_blank_column_of_a_feed_is_no_input():
    with started(f"run - {COLUMNS}") as process:
        process.stdin.write(b"t,x,y,comment\n1,1,2,\n")
        wait_until(lambda: "Left out, being empty so far: 'comment'" in messages())
        answers = process.communicate(b"2,2,4,valve stuck\n")[0]
    assert answers.decode() == unbroken("t,x,y\n1,1,2\n2,2,4\n")
