import json
import os
import signal
import time
from pathlib import Path

import pytest
from commands import livegp, log_lines, messages, started, wait_for_lines, write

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
