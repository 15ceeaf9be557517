"""Lab results from a source of their own."""

import io
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, messages, started, wait_for_lines, wait_until, write

from livegp import StreamGP, load
from livegp.examples.plant import write_plant

pytestmark = pytest.mark.usefixtures("in_empty_folder")
X = np.random.default_rng(0).random(120).round(3).tolist()
INPUTS = ["t,x\n", *(f"{t},{x}\n" for t, x in enumerate(X))]
LONG = ["t,tag,value\n", *(f"{t},x,{x}\n" for t, x in enumerate(X))]
LAB = ["t,y\n", *(f"{t},{3 * X[t]:.3f}\n" for t in range(0, 120, 5))]
RUN, TAGS = "--time t --target y", "--tag tag --value value"


def results(command):
    return pd.read_csv(io.StringIO(livegp(command).stdout))


@pytest.mark.parametrize("form", ["wide", "long", "a tag"])
def test_a_result_is_learned_after_its_delay_and_stands_beside_the_estimate_of_its_time(form):
    write("lab.csv", [LAB[0], *reversed(LAB[1:])])
    write(
        "in.csv",
        INPUTS if form == "wide" else LONG + [line.replace(",", ",y,") for line in LAB[1:]] * (form == "a tag"),
    )
    options = {"wide": "--lab lab.csv", "long": f"{TAGS} --lab lab.csv", "a tag": TAGS}[form]
    found, model, means = results(f"run in.csv {RUN} {options} --lab-delay 12"), StreamGP(), []
    for t, x in enumerate(X):
        means.append(model.learn_one({"x": x}, np.nan, t).mean)
        if t >= 12 and (t - 12) % 5 == 0:
            model.learn_one(None, round(3 * X[t - 12], 3), t - 12)
    assert found.t.tolist() == list(range(120))
    np.testing.assert_allclose(found["mean"], means, rtol=1e-5, atol=1e-9)
    assert found.y.dropna().to_dict() == {t: round(3 * X[t], 3) for t in range(0, 120, 5)}


def test_without_a_delay_results_act_as_a_column_would():
    both = ["t,x,y\n", *(f"{t},{x},{'' if t % 5 else f'{3 * x:.3f}'}\n" for t, x in enumerate(X))]
    found = livegp(f"run {write('in.csv', INPUTS)} --lab {write('lab.csv', LAB)} {RUN}")
    assert found.stdout == livegp(f"run {write('both.csv', both)} {RUN}").stdout


def test_results_that_wait_go_on_with_the_next_file():
    command = f"--lab {write('lab.csv', LAB)} --lab-delay 12 {RUN}"
    first = livegp(f"run {write('a.csv', INPUTS[:60])} {command} --state s --out o.csv")
    assert "24 new results, 14 waiting" in first.stderr
    livegp(f"run {write('b.csv', INPUTS[:1] + INPUTS[60:])} {command} --state s --out o.csv")
    assert Path("o.csv").read_text() == livegp(f"run {write('all.csv', INPUTS)} {command}").stdout


@pytest.mark.parametrize(("lines", "options"), [(INPUTS, ""), (LONG, TAGS)])
@pytest.mark.parametrize("alone", ["lab.csv", "--lab lab.csv"])
def test_a_file_of_results_alone_goes_into_a_state_once(lines, options, alone):
    livegp(f"run {write('in.csv', lines)} --lab {write('lab.csv', LAB[:3])} {RUN} {options} --state s")
    write("lab.csv", LAB)
    found = results(f"run {alone} --state s")
    assert found.t.tolist() == list(range(10, 120, 5))
    assert load("s").predict_one({"x": 0.5}).mean == pytest.approx(1.5, abs=0.1)
    assert "24 already learned" in livegp(f"run {alone} --state s").stderr
    assert not len(results("run in.csv --state s"))


@pytest.mark.parametrize(("lines", "options"), [(INPUTS, ""), (LONG, TAGS)])
def test_many_inputs_do_not_make_a_growing_lab_file_too_old_to_compare(lines, options, monkeypatch):
    monkeypatch.setattr("livegp.runtime.seen.ROUND_ROWS", 16)
    livegp(f"run {write('in.csv', lines)} --lab {write('lab.csv', LAB[:17])} {RUN} {options} --state s")
    late = {t: f"{t},{3 * X[t]:.3f}\n" for t in (62, 67)}
    days = [
        (LAB[14:18], [80]),  # only the latest days
        ([late[62]], [62]),
        (LAB[1:20], [85, 90]),
        ([*LAB[1:14], late[62], LAB[14], late[67], *LAB[15:21]], [67, 95]),
    ]
    for rows, new in days:
        assert results(f"run {write('lab.csv', [LAB[0], *rows])} --state s").t.tolist() == new
    assert not len(results(f"run {write('again.csv', lines[:1] + lines[30:])} --state s"))
    assert "0.0 to 119.0" in livegp("inspect s").stdout


@pytest.mark.parametrize("engine", ["auto", "enkf"])
def test_a_result_between_rows_is_matched_and_one_with_no_inputs_near_is_reported(engine, recwarn):
    write("in.csv", INPUTS[:41] + INPUTS[81:])
    write("lab.csv", [LAB[0], "-50,1\n", "60,1\n", *(f"{t}.1,{3 * X[t]}\n" for t in [*range(39), *range(80, 110)])])
    summary = livegp(f"run in.csv --lab lab.csv {RUN} --lab-delay 2 --engine {engine} --state s").stderr
    assert "71 new results, 2 unmatched" in summary
    assert "sampled at 60 is not learned" in summary
    assert not recwarn
    assert load("s").predict_one({"x": 0.8}).mean == pytest.approx(2.4, abs=0.1)


def test_tags_and_results_may_be_tables_of_a_database():
    pytest.importorskip("sqlalchemy")
    with closing(sqlite3.connect("plant.db")) as database:
        for name, lines in ("readings", LONG), ("lab", LAB):
            pd.read_csv(write(f"{name}.csv", lines)).to_sql(name, database, index=False)
    found = livegp(f"run sqlite:///plant.db --table readings --lab sqlite:///plant.db --lab-table lab {RUN} {TAGS}")
    assert found.stdout == livegp(f"run readings.csv --lab lab.csv {RUN} {TAGS}").stdout


def test_the_made_up_plants_two_files_give_its_purity_and_its_delays():
    purity = write_plant(".", minutes=10_000, seed=1)
    long = f"--time time {TAGS} --quality quality --target purity"
    found = results(f"run export.csv {long} --lab lab.csv --lab-delay 2h --state s")
    assert (found["mean"] - purity[: len(found)])[5000:].std() < 0.1
    delays = {name: (own[0].dead_time + own[0].lag).total_seconds() / 60 for name, own in load("s").delays().items()}
    assert delays == pytest.approx({"feed_rate": 38, "tray_temperature": 13}, abs=3)


def test_each_key_gets_its_own_results():
    write("in.csv", ["t,x,k\n", *(f"{line.strip()},{key}\n" for line in INPUTS[1:] for key in "ab")])
    write("lab.csv", ["t,y,k\n", *(f"{line.strip()},b\n" for line in LAB[1:])])
    found = results(f"run in.csv --lab lab.csv {RUN} --key k --lab-delay 2")
    assert found.groupby("k").y.count().to_dict() == {"a": 0, "b": 24}


def test_two_followed_files_lose_and_repeat_nothing_at_a_kill():
    write("in.csv", INPUTS[:61])
    write("lab.csv", LAB[:5])
    command = f"run in.csv --lab lab.csv --follow {RUN} --state s --out o.csv"
    with started(command):
        wait_for_lines("o.csv", 61)
        with open("lab.csv", "a") as lab:
            lab.writelines(LAB[5:12])
        wait_for_lines("o.csv", 68)
    with open("lab.csv", "a") as lab, open("in.csv", "a") as inputs:
        lab.writelines(LAB[12:])
        inputs.writelines(INPUTS[61:])
    with started(command) as process:
        wait_until(lambda: "\n119," in Path("o.csv").read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0, messages()
    found = pd.read_csv("o.csv")
    assert sorted(found.t[found.y.notna()]) == list(range(0, 120, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("in.csv --target y --lab lab.csv", "needs --time"),
        ("in.csv --time t --target z --lab lab.csv", "lab.csv has no column 'z'"),
        (f"--lab lab.csv {RUN}", "Give a SOURCE"),
        (f"in.csv --lab lab.csv {RUN} --lab-delay 4h", "needs a number"),
        (f"in.csv --lab dated.csv {RUN}", "are dates, but were numbers"),
    ],
)
def test_mistakes_are_named(options, message):
    for name, lines in {"in": INPUTS, "lab": LAB, "dated": "t,y\n2024-01-01T10:00,1\n"}.items():
        write(f"{name}.csv", lines)
    assert message in livegp(f"run {options}", fails=True).stderr
