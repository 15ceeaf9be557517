import io
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import LIVEGP, livegp, log_lines, started, write

from livegp import EnKFGP, StreamGP, kernels, load
from livegp.cli import main
from livegp.tables import opening

pytestmark = pytest.mark.usefixtures("in_empty_folder")
RUN = "run log.csv --time t --target y"


def frame(text):
    return pd.read_csv(io.StringIO(text))


def expected(model, lines):
    data = frame("".join(lines))
    return model.learn_many(data[["x"]], data.y, pd.to_datetime(data.t).to_numpy())


@pytest.mark.parametrize(("engine", "model"), [("auto", StreamGP), ("enkf", EnKFGP)])
def test_results_are_exactly_the_librarys(engine, model):
    lines = log_lines(300)
    write("log.csv", lines)
    result, reference = livegp(f"{RUN} --engine {engine}"), model()
    rows, prediction = frame(result.stdout), expected(reference, lines)
    assert list(rows) == ["t", "y", "mean", "std", "low", "high", "z", "alarm", "event", "bad_inputs"]
    assert rows.t.tolist() == [line.split(",")[0] for line in lines[1:]]
    wanted = [prediction.mean, prediction.std, *prediction.interval(), prediction.z, prediction.alarm, prediction.event]
    np.testing.assert_array_equal(rows.iloc[:, 2:-1].to_numpy().T, wanted)
    scores = reference.scores()
    for text in "Inputs    x", "300 learned", f"CRPS {scores.crps:.4g}", f"{scores.coverage:.1%}", "rows per second":
        assert text in result.stderr


def test_every_row_is_accounted_for():
    lines = log_lines(30)
    lines[5] = "2024-01-01T00:40:00,0.5,\n"
    lines[9], lines[12], lines[15] = "2024-01-01T01:20:00,oops,1\n", "half a row\n", "never,1,1\n"
    lines[20], lines[21] = "2024-01-01T03:10:00,1,inf\n", "2024-01-01T03:20:00,1e300,1\n"
    write("log.csv", lines)
    result = livegp(RUN)
    assert len(frame(result.stdout)) == 25
    assert "30 read: 24 learned, 1 without a target, 5 bad and skipped" in result.stderr
    assert "line 10 of log.csv: in column 'x', 'oops' is not a number" in result.stderr
    assert all(f"Skipped line {line} " in result.stderr for line in (13, 16, 21, 22))


def test_outliers_and_fault_codes_are_each_counted_as_such():
    lines = log_lines(200)
    for line, reading in (120, 4), (150, -9999), (170, -9999):
        lines[line] = lines[line].rpartition(",")[0] + f",{reading}\n"
    write("log.csv", lines)
    found = expected(StreamGP(), lines)
    assert np.flatnonzero(~found.learned & ~found.held).tolist() == [149, 169]
    assert found.held[119]
    assert not (found.learned & found.held).any()
    assert f"200 read: 198 learned or held ({found.held.sum()} held as outliers), 2 not learned" in livegp(RUN).stderr


def test_default_inputs_are_the_other_numeric_columns():
    rows = [f"{i},{i % 7},{'north'},,{i % 3 if i > 30_000 else ''},{i % 5}\n" for i in range(30_100)]
    write("log.csv", [",a,site,unused,fitted later,y\n", *rows])
    summary = livegp("run log.csv --target y").stderr
    assert "Inputs    a, fitted later\n" in summary
    assert "'site', 'unused'" in summary


@pytest.mark.parametrize("inputs", ["", "--inputs x,late"])
def test_a_json_field_may_first_appear_late(inputs, monkeypatch):
    monkeypatch.setattr(opening, "_SAMPLE_BYTES", 200)
    monkeypatch.setattr(opening, "CHUNK_BYTES", 200)
    rows = [{"t": i, "x": i % 7, "y": i % 5} | ({"late": i % 3} if i > 80 else {}) for i in range(100)]
    write("log.jsonl", [json.dumps(row) + "\n" for row in rows])
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    assert livegp(f"run log.jsonl --time t --target y {inputs}").stdout == livegp(RUN).stdout


@pytest.mark.parametrize(("config", "typed"), [("no-inputs: true", "--inputs x"), ("inputs: x", "--no-inputs")])
def test_the_command_line_overrides_the_inputs_of_a_config(config, typed):
    write("log.csv", log_lines(9))
    assert livegp(f"{RUN} --config {write('run.yaml', config)} {typed}").stdout == livegp(f"{RUN} {typed}").stdout


def test_dates_are_settled_by_reading_ahead():
    times = pd.date_range("2024-01-02", periods=30_000, freq="40s")
    write("log.csv", ["t,y\n", *(f"{t:%d/%m/%Y %H:%M:%S},{i % 9}.123456789\n" for i, t in enumerate(times))])
    assert frame(livegp(RUN).stdout).t.tolist() == [t.isoformat() for t in times]


def test_a_late_label_takes_the_inputs_of_its_row():
    lines = log_lines(60)
    time, x, y = lines[30].split(",")
    write("log.csv", [*lines[:30], f"{time},{x},\n", *lines[31:], f"{time},,{y}"])
    complete = [*lines[:30], f"{time},{x},\n", *lines[31:], lines[30]]
    np.testing.assert_array_equal(frame(livegp(RUN).stdout)["mean"], expected(StreamGP(), complete).mean)


def test_each_key_has_its_own_model(monkeypatch):
    monkeypatch.setattr(opening, "_SAMPLE_BYTES", 500)  # so that the rows come in many blocks
    monkeypatch.setattr(opening, "CHUNK_BYTES", 500)
    feeds = {"=pump": log_lines(80, 1), "fan, east": log_lines(80, 2)}
    write("log.csv", ["id,t,x,y\n", *(f'"{key}",{feeds[key][i]}' for i in range(1, 81) for key in feeds)])
    rows = frame(livegp(f"{RUN} --key id --state s").stdout)
    assert list(rows)[:3] == ["t", "id", "y"]
    for shown, lines in zip(["'=pump", "fan, east"], feeds.values(), strict=True):
        np.testing.assert_array_equal(rows["mean"][rows.id == shown], expected(StreamGP(), lines).mean)
    assert list(load("s")) == list(feeds)
    assert "fan, east: " in livegp("inspect s").stdout
    assert "Hyperparameters" in livegp("inspect s --key =PUMP").stdout


def test_a_key_with_too_many_values_is_refused():
    write("log.csv", ["id,y\n", *(f"{i},1\n" for i in range(100_001))])
    assert "more than 100,000 values" in livegp("run log.csv --target y --key id", fails=True).stderr


def test_json_results():
    write("log.csv", log_lines(5))
    livegp(f"{RUN} --out a.jsonl")
    rows = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert [row["mean"] for row in rows] == frame(livegp(RUN).stdout)["mean"].tolist()
    assert rows[0]["shift"] is False


def test_a_config_file_holds_any_option():
    lines = log_lines(80)
    write("log.csv", lines)
    config = "source: log.csv\ntarget: x\ntime: [t]\nmissing: [-200]\nalarm-rate: 1e-2\nperiod: 1d\nnoise_std: 0.1\n"
    write("run.yaml", config + "model:\n  kernel: 2 * Matern(nu=1.5) + Linear\n")
    kernel = 2 * kernels.Matern(nu=1.5) + kernels.Linear()
    prediction = expected(StreamGP(kernel, noise_std=0.1, periods=["1d"], alarm_rate=0.01), lines)
    rows = frame(livegp("run --config run.yaml --target y").stdout)
    np.testing.assert_array_equal(rows["mean"], prediction.mean)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("tarket: y", "Did you mean 'target'?"),
        ("engine: enkf\nn_member: 50", "Did you mean 'n_members'?"),
        ("engine: enfk", "'enfk' is not one of"),
        ("kernel: Mattern()", "Did you mean 'Matern'?"),
        ("kernel: print('ran')", "there is no kernel 'print'"),
        ("target: [y", "not valid YAML"),
        ("- y", "must hold lines"),
    ],
)
def test_config_mistakes_are_named(config, message):
    write("log.csv", log_lines(5))
    write("run.yaml", config)
    assert message in livegp(f"{RUN} --config run.yaml", fails=True).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Name the column to predict with --target"),
        ("--target yy", "Nearest: 'y'"),
        ("--target t", "holds text such as '2024"),
        ("--target y --inputs x,y", "named twice"),
        ("--target y --period 1d", "needs dates"),
        ("--target y --period 24 --engine enkf", "models no seasons"),
        ("--target y --out ./log.csv", "also an input"),
        ("--target y --state link.csv", "also an input"),
        ("--target y --report log.csv", "also an input"),
        ("--target y --out a --state a", "two outputs"),
        ("--target y --out nowhere/a.csv", "no folder nowhere"),
        ("--target y --out mqtt://me:secret@127.0.0.1/a", "LIVEGP_MQTT_PASSWORD"),
    ],
)
def test_mistakes_are_named_and_harm_nothing(options, message):
    write("log.csv", log_lines(5))
    os.link("log.csv", "link.csv")
    write("kept.csv", "earlier results")
    stderr = livegp(f"run log.csv --out kept.csv {options}", fails=True).stderr
    assert message in stderr
    assert "secret" not in stderr
    assert Path("log.csv").read_text() == "".join(log_lines(5))
    assert Path("kept.csv").read_text() == "earlier results"


def test_forecast_from_a_table_or_a_state():
    y = (10 - 0.01 * np.arange(200) + 0.02 * np.random.default_rng(0).standard_normal(200)).round(4)
    times = np.datetime64("2024-01-01") + np.arange(200)
    write("log.csv", ["t,other,y\n", *(f"{t},1,{value}\n" for t, value in zip(times, y, strict=True))])
    model = StreamGP()
    model.learn_many(None, y, times)
    result = livegp("forecast log.csv --time t --target y --steps 50 --below 7.8")
    rows = frame(result.stdout)
    assert list(rows) == ["step", "time", "mean", "std", "low", "high", "p_below"]
    assert rows.time[0] == "2024-07-19T00:00:00"
    np.testing.assert_array_equal(rows["mean"], model.forecast(50).mean)
    np.testing.assert_array_equal(rows.p_below, model.crossing_probability(7.8, 50, direction="below"))
    livegp(f"{RUN} --no-inputs --state run.lgp")
    model.save("model.lgp")
    before = Path("run.lgp").read_bytes()
    for source in "run.lgp", "model.lgp", "--state run.lgp", "log.csv --state run.lgp":
        assert livegp(f"forecast {source} --steps 50 --below 7.8").stdout == result.stdout
    assert Path("run.lgp").read_bytes() == before


def test_forecast_with_future_inputs():
    lines, model = log_lines(100), StreamGP()
    write("log.csv", lines)
    write("plan.csv", "X\n0.5\n-0.5\n")
    expected(model, lines)
    rows = frame(livegp("forecast log.csv --time t --target y --future plan.csv").stdout)
    np.testing.assert_array_equal(rows["mean"], model.forecast(2, [[0.5], [-0.5]]).mean)


def test_future_inputs_use_the_states_sentinels():
    write("log.csv", log_lines(30))
    livegp(f"{RUN} --missing -200 --state s")
    coded, blank = write("coded.csv", "x\n1\n-200\n"), write("blank.csv", "x\n1\nNA\n")
    assert livegp(f"forecast s --future {coded}").stdout == livegp(f"forecast s --future {blank}").stdout


def test_inspect_shows_a_state():
    write("log.csv", log_lines(50))
    livegp(f"{RUN} --state s --out o.csv")
    shown = livegp("inspect s").stdout
    for text in "format version 3", "StreamGP", "2024-01-01T00:00:00 to 2024-01-01T08:10:00", "o.csv", "coverage":
        assert text in shown
    assert "not a file saved by livegp" in livegp("inspect log.csv", fails=True).stderr


def test_the_example_runs_the_main_job():
    result = livegp("example --out o.csv --save-data co2.csv")
    assert "Keeling" in result.stderr
    assert "2,284 read: 2,225 learned, 59 without a target" in result.stderr
    rows = pd.read_csv("o.csv").dropna(subset="y")[100:]
    assert (rows.y - rows["mean"]).std() < rows.y.diff().std()
    assert 0.92 < rows.y.between(rows.low, rows.high).mean() < 0.98
    assert "File exists" in livegp("example --save-data co2.csv", fails=True).stderr


def test_the_example_of_a_fit_says_saved_only_of_a_file_that_stays():
    assert "Saved" not in livegp("example reactor").stderr
    assert "Saved     m.lgp" in livegp("example reactor --out m.lgp").stderr


@pytest.mark.parametrize("key", ["", "--key k"])
@pytest.mark.parametrize("likelihood", ["log", "real"])
def test_errors_on_the_log_scale_say_so(likelihood, key):
    write("log.csv", ["t,y,k\n", *(f"{t},{100 + t % 7},a\n" for t in range(30))])
    summary = livegp(f"run log.csv --time t --target y {key} --set likelihood={likelihood} --state s").stderr
    for text in summary, livegp("inspect s").stdout:
        assert ("on the log scale" in text) == (likelihood == "log")


def test_version_and_an_example_in_every_help():
    assert livegp("--version").stdout == f"livegp {version('livegp')}\n"
    for name in main.list_commands(None):
        assert f"livegp {name} " in livegp(f"{name} --help").stdout.partition("Example:")[2]


def test_a_terminal_gets_a_progress_bar():
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    write("log.csv", log_lines(50))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with started(f"{RUN} --out o.csv", stderr=terminal) as process:
        assert process.wait() == 0
    assert "%|" in os.read(screen, 1 << 16).decode()
    assert "%|" not in subprocess.run([*LIVEGP, *RUN.split()], capture_output=True, text=True).stderr


def test_a_missing_extra_names_its_installation():
    code = "import sys; sys.modules['paho'] = None; from livegp.cli import main; main()"
    command = [sys.executable, "-c", code, "run", "mqtt://127.0.0.1/a", "--out", "mqtt://127.0.0.1/a"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr.startswith("Error: ")
    assert 'pip install "livegp[mqtt]"' in result.stderr


def test_a_run_imports_no_heavy_library():
    write("log.csv", log_lines(50))
    code = f"""
import sys
from livegp.cli import main
main({[*RUN.split(), "--out", "o.csv", "--state", "s", "--report", "r.html"]}, standalone_mode=False)
print(sorted({{"pandas", "sklearn", "matplotlib", "pyarrow"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
