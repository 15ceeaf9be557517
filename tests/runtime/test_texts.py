"""Text inputs on the command line, and what a run says of its inputs."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, started, wait_for_lines, write

from livegp import StreamGP, load
from livegp.runtime.reasons import _span
from livegp.runtime.texts import are_labels

pytestmark = pytest.mark.usefixtures("in_empty_folder")
ROWS = 240
RUN = "run log.csv --time t --target y"


def log():
    """The third grade first comes in the later half."""
    rng = np.random.default_rng(0)
    grades = np.repeat([0, 1, 0, 1, 0, 1, 2, 0, 2, 1, 2, 0], ROWS // 12)
    x = rng.uniform(-1, 1, ROWS).round(3)
    y = (x + np.array([0, 2, -1])[grades] + 0.05 * rng.standard_normal(ROWS)).round(3)
    return pd.DataFrame({"t": np.arange(ROWS), "kind": np.array(["A", "B 2", "None"])[grades], "x": x, "y": y})


def means(path):
    return pd.read_csv(path)["mean"].to_numpy()


def expected(rows):
    return StreamGP().learn_many(rows[["kind", "x"]], rows["y"], rows["t"]).mean


def test_labels_are_default_inputs_and_new_ones_may_come_after_a_resume():
    rows = log()
    rows.loc[50, "kind"] = ""
    typed = rows.assign(id=[f"r{i}" for i in rows.t], note=np.where(rows.t % 50, "", "see log"), site="north")
    typed.loc[60:70, "kind"] = typed.loc[60:70, "kind"].str.lower()
    for part in typed[:110], typed[100:]:
        part.to_csv("log.csv", index=False)
        summary = livegp(RUN, "--state", "s.lgp", "--out", "out.csv").stderr
    assert "Inputs    kind, x\nNot used  'id', 'note', 'site'" in summary
    np.testing.assert_array_equal(means("out.csv"), expected(rows))
    assert load("s.lgp").predict_one({"kind": "b 2", "x": 0.0}).mean == pytest.approx(2, abs=0.2)


def test_a_text_tag_that_reports_on_change_gives_the_wide_table_s_results():
    rows = log()
    long = rows.melt("t", var_name="tag")
    long = long[(long.tag != "kind") | (long.value != long.value.shift())]
    dead = pd.DataFrame({"t": [0, 100], "tag": "flow", "value": ["I/O Timeout", "Comm Fail"]})
    pd.concat([long, dead]).to_csv("log.csv", index=False)
    for options in [], ["--inputs", "kind,x", "--every", "1"]:
        assert (
            "Inputs    kind, x\n" in livegp(RUN, "--tag", "tag", "--value", "value", "--out", "o.csv", *options).stderr
        )
        np.testing.assert_array_equal(means("o.csv"), expected(rows))


def test_set_points_that_seldom_report_do_not_set_the_step():
    long = log().melt("t", ["x", "y"], "tag")
    seldom = [pd.DataFrame({"t": [0, 70, 150], "tag": tag, "value": [1, 2, 3]}) for tag in "abc"]
    pd.concat([long, *seldom]).to_csv("log.csv", index=False)
    assert "with a step every 1:" in livegp(RUN, "--tag", "tag", "--value", "value").stderr


def test_a_label_that_is_only_in_the_journal_survives_a_kill():
    rows = log().rename(columns={"kind": "grade"})
    lines = [json.dumps(row).encode() + b"\n" for row in rows.to_dict("records")]
    with started("run - --time t --target y --state s.lgp --out out.csv") as process:
        for start, end in (0, 1), (1, 110), (110, 150):
            process.stdin.write(b"".join(lines[start:end]))
            wait_for_lines("out.csv", end + 1)
    rows[150:].to_csv("log.csv", index=False)
    livegp(RUN, "--state", "s.lgp", "--out", "out.csv")
    np.testing.assert_array_equal(means("out.csv"), expected(log()))


@pytest.mark.parametrize(
    ("name", "texts", "is_input"),
    [
        ("Sorte", ["a", "b"] * 9, True),
        ("ProductGrade", ["a"], True),
        ("site", ["north"] * 9, False),
        ("batch", ["a", "b"] * 9, False),
        ("reel", [f"r{i // 9}" for i in range(90)], False),
        ("code", [f"r{i % 40}" for i in range(400)], False),
        ("text", ["we had to stop the belt", "fine"] * 9, False),
        ("action", ["wash", "stop", "", "", ""] * 9, False),
        ("mode", ["Error", "Over Range"] * 9, False),
    ],
)
def test_which_texts_are_inputs_by_default(name, texts, is_input):
    assert are_labels(name, texts, is_named=False) == is_input


def test_evaluate_and_forecast_take_labels():
    log().to_csv("log.csv", index=False)
    livegp("evaluate log.csv --time t --target y --seeds 1 --shuffles 1 --out scores.csv")
    scores = pd.read_csv("scores.csv").groupby("model")["rmse"].max()
    assert scores[["StreamGP", "exact GP"]].max() < 0.5  # the grades lie 1 and 2 apart
    write("future.csv", ["kind,x\n", "b 2,0\n", "None,0\n", "A,0.5\n"])
    livegp("forecast log.csv --time t --target y --future future.csv --out out.csv")
    np.testing.assert_allclose(means("out.csv"), [2, -1, 0.5], atol=0.2)


def test_a_model_that_takes_no_text_goes_on_without_it():
    log().to_csv("log.csv", index=False)
    assert "Inputs    x\n" in livegp(RUN, "--set", "kernel=Matern()").stderr
    assert "holds text" in livegp(RUN, "--set", "kernel=Matern()", "--inputs", "kind", fails=True).stderr


def test_a_model_from_python_keeps_its_inputs():
    rows, model = log(), StreamGP()
    model.learn_many(rows[["kind", "x"]][:100], rows["y"][:100], rows["t"][:100])
    model.save("s.lgp")
    rows[100:].assign(shift="late").to_csv("log.csv", index=False)
    livegp(RUN, "--state", "s.lgp", "--out", "out.csv")
    np.testing.assert_array_equal(means("out.csv"), expected(rows)[100:])


def test_results_and_summary_name_bad_inputs_and_an_older_file_goes_on_without_them():
    rows = log()
    rows.loc[200:204, "x"] = np.nan
    rows[:100].to_csv("log.csv", index=False)
    livegp(RUN, "--state", "s.lgp", "--out", "out.csv")
    shutil.copy("s.lgp", "copy.lgp")
    write("old.csv", [line.rpartition(",")[0] + "\n" for line in Path("out.csv").read_text().splitlines()])
    rows.to_csv("log.csv", index=False)
    assert "x missing (5)" in livegp(RUN, "--state", "s.lgp", "--out", "out.csv").stderr
    livegp(RUN, "--state", "copy.lgp", "--out", "old.csv")
    results = pd.read_csv("out.csv")
    assert results.index[results.pop("bad_inputs") == "x missing"].tolist() == list(range(200, 205))
    pd.testing.assert_frame_equal(pd.read_csv("old.csv"), results)


def test_the_summary_and_inspect_rank_the_inputs_and_give_their_delays():
    rng = np.random.default_rng(1)
    idle = rng.standard_normal(1500).cumsum()
    flow = np.convolve(rng.standard_normal(1500), np.ones(20) / 20, "same")
    y = np.where(np.arange(1500) % 10, np.nan, np.roll(flow, 12) + 0.005 * rng.standard_normal(1500))
    times = pd.date_range("2026-01-01", periods=1500, freq="min")
    pd.DataFrame({"t": times, "idle": idle, "flow": flow, "y": y})[20:].to_csv("log.csv", index=False)
    for text in livegp(RUN, "--state", "s.lgp").stderr, livegp("inspect s.lgp").stdout:
        assert "Ranking   flow " in text
        assert "under 1%: idle" in text
        assert "Delays    flow: dead time 12 min" in text
        assert "less error than time alone" in text
    assert "flow delayed " in text
    assert "[" not in text


def test_delays_are_given_in_a_fitting_unit():
    spans = [timedelta(seconds=seconds) for seconds in (0, 0.25, 90, 5400, 10_000, 300_000)]
    assert [_span(span, "") for span in spans] == ["0", "0.25 s", "90 s", "90 min", "2.8 h", "3.5 d"]
    assert _span(1234.5678, " rows") == "1,235 rows"
