"""What the page on one sensor says."""

import numpy as np
import pandas as pd
import pytest
from commands import livegp, write
from plants import plant
from reports import RUN, answers, block, drawn, run, series

from livegp.report import trace
from livegp.report.baseline import with_last_readings
from livegp.report.records import FIRST_ROW, ROW
from livegp.runtime.recording import Recording

pytestmark = pytest.mark.usefixtures("in_empty_folder")
COUNT_PIXELS = """(colour) => {
  const canvas = document.getElementById("upper-chart");
  const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  return pixels.filter((pixel) => pixel === colour).length;
}"""
BAND, ALARM = 0xFFF7D6B9, 0xFF3928D6  # alpha, blue, green, red
TRUST = "Can I trust it?"


def test_the_page_shows_the_run(open_report):
    rows, page = run(series()), open_report()
    pd.testing.assert_frame_equal(rows, run(series(), RUN.removesuffix(" --report r.html")))
    shown = {name: np.array(page.evaluate(f"[...timeline.series.{name}]")) for name in ("y", "mean", "low", "high")}
    np.testing.assert_array_equal(shown["y"], series().y)
    for name in "mean", "low", "high":
        np.testing.assert_allclose(shown[name][3:], rows[name][3:], rtol=0, atol=1e-4)
        assert np.isnan(shown[name][:3]).all()  # the first is 0, and would draw a plunge
    assert answers(page) == {"What happened?": "3 events", "Which inputs matter?": "Only time", TRUST: "Yes"}
    assert f"1,500 readings, {rows.alarm.sum()} with an alarm" in page.inner_text("#answers")
    assert f"Latest reading {series().y.iloc[-1]}," in page.inner_text("#banner")
    page.click("#next")
    drawn(page)
    assert page.evaluate(COUNT_PIXELS, BAND) > 500
    assert page.evaluate(COUNT_PIXELS, ALARM) > 10
    assert "coverage" in page.inner_text("#health")
    page.click("summary")
    page.wait_for_selector("#paths canvas")
    assert len(block("unit-0")["paths"]["time"]) > 50


def test_each_score_stands_beside_baselines_on_the_same_readings():
    frame = series(600, level=50)
    frame.loc[400, "y"] = -999
    rows = run(frame).drop(400)
    last, rows = rows.y.shift()[3:], rows[3:]
    scores, covered = block("unit-0")["scores"], rows.y.between(rows.low, rows.high).mean()
    errors = rows.y - rows["mean"], rows.y - last, rows.y - rows.y.mean()
    np.testing.assert_allclose(scores["rmse"], [np.sqrt(np.mean(error**2)) for error in errors])
    assert scores["crps"] == sorted(scores["crps"])
    assert scores["calibration"][94] == pytest.approx(covered)
    assert block("report")["columns"]["coverage"] == [round(covered, 4)]


@pytest.mark.parametrize(("delay", "chunks"), [(0, 1), (0, 13), (17, 1), (17, 13)])
def test_the_baseline_knows_only_readings_that_have_arrived(delay, chunks):
    rng, rows = np.random.default_rng(0), np.zeros(300, ROW)
    rows["time"], rows["unit"] = np.arange(300), rng.integers(3, size=300)
    rows["y"] = np.where(rng.random(300) < 0.6, rng.normal(size=300), np.nan)
    for own, last in with_last_readings(np.array_split(rows, chunks), 4, delay):
        for row, found in zip(own, last, strict=True):
            arrived = (rows["unit"] == row["unit"]) & (rows["time"] <= row["time"] - max(delay, 1))
            known = rows["y"][arrived & ~np.isnan(rows["y"])]
            np.testing.assert_equal(found, known[-1] if len(known) else np.nan)
            assert np.isnan(row["mean"]) == (len(known) < 3)


def test_an_event_is_shown_when_clicked_and_a_standing_alarm_has_its_reason(open_report):
    frame = series(level=29_985)
    frame.loc[1499, "y"] = 30_123
    run(frame)
    page = open_report()
    assert page.inner_text("#banner").startswith("Alarm. The latest reading is far from its prediction.")
    page.click("#events button:has-text('spiked down')")
    assert drawn(page)[1] < 250 * 60_000
    readout = page.inner_text("#readout")
    assert readout.startswith(f"2024-01-01 12:30 · reading {frame.y[750]} ·")
    assert "standard deviations too low" in readout and "spiked down" in readout
    assert page.is_visible("#upper-chart ~ b")


def test_inputs_are_ranked_with_their_delays_and_a_bad_one_is_named(open_report):
    X, y = plant(1500, inputs=10)
    frame = pd.DataFrame(X * np.r_[1, 1, 1e-6, np.ones(7)], columns=["feed", "heat", "noise", *"abcdefg"])
    frame.loc[1499, "g"] = np.nan
    run(frame.assign(y=y, t=series().t), f"{RUN} --state s")
    livegp(f"{RUN} --state s")
    page = open_report()
    assert "The latest row has g missing." in page.inner_text("#banner")
    assert page.evaluate("timeline.panes[0].inWords(1499)").endswith("g missing")
    names = page.locator("#ranking td.name").all_inner_texts()
    assert sorted(names[:2]) == ["feed", "heat"] and len(names) == 10
    assert answers(page)["Which inputs matter?"] == ", ".join(names[:2])
    dead_time = page.inner_text("#ranking tr:has-text('feed') td.long").removeprefix("dead time ").split()
    assert float(dead_time[0]) == pytest.approx(15, abs=3) and dead_time[1] == "min,"
    assert "lengthscale" not in [line["name"] for line in block("unit-0")["paths"]["lines"]]


@pytest.mark.parametrize(
    ("count", "latest", "state", "trust"),
    [(8, None, "Too early", "Too early to tell"), (900, np.nan, "Silent", "Not now"), (900, 50.0, "Stuck", "Not now")],
)
def test_all_is_not_well_without_evidence(count, latest, state, trust, open_report):
    frame = series(count, level=50)
    frame.loc[600:, "y"] = latest
    run(frame)
    page = open_report()
    assert page.inner_text("#banner strong") == f"{state}."
    assert answers(page)[TRUST] == trust
    assert ("Estimate " in page.inner_text("#banner")) == (state == "Silent")
    assert page.inner_text("#health .badge") == ("not judged" if count == 8 else "check")


@pytest.mark.parametrize("option", ["--engine enkf", "--set likelihood=log"])
def test_other_engines_and_shapes_show_their_own_band_and_inputs(option, open_report):
    X = np.random.default_rng(0).normal(size=(300, 3))
    frame = pd.DataFrame({"t": range(300), "idle": X[:, 0], "x": X[:, 1], "y": np.exp(X[:, 1] / 2 + X[:, 2] / 5)})
    rows, page = run(frame, f"{RUN} {option}"), open_report()
    np.testing.assert_allclose(page.evaluate("[...timeline.series.low]")[9:], rows.low[9:], atol=1e-4)
    assert answers(page)["Which inputs matter?"] == "x"
    assert page.is_visible("#calibration-chart") == ("log" not in option)


@pytest.mark.parametrize("given", ["with offsets", "with --time-zone"])
def test_zoned_times_are_shown_on_their_own_clock(given, open_report):
    times = pd.date_range("2024-03-30 18:00", periods=800, freq="min", tz="Europe/Berlin")
    if given == "with offsets":
        run(series(800).assign(t=times))
    else:
        run(series(800).assign(t=times.tz_localize(None)), f"{RUN} --time-zone Europe/Berlin")
    page = open_report()
    assert page.inner_text("#about").endswith("times in UTC+01:00 and UTC+02:00")
    starts = [text.partition(" ·")[0] for text in page.locator("#events small").all_inner_texts()]
    assert starts == ["2024-03-31 05:00 UTC+02:00", "2024-03-31 00:40 UTC+01:00", "2024-03-30 21:20 UTC+01:00"]
    ticks = page.evaluate("localTicks(...timeline.view, 14, timeline.series.offsetAt)")
    local = pd.to_datetime([time for time, _ in ticks], unit="ms", utc=True).tz_convert("Europe/Berlin")
    assert [label for _, label in ticks] == local.strftime("%m-%d %H:%M").tolist()
    assert len(ticks) >= 13


def test_thinning_keeps_the_alarms(open_report, monkeypatch):
    monkeypatch.setattr(trace, "MOST_POINTS", 1000)
    run(series(8000))
    page = open_report()
    assert page.evaluate("timeline.series.time.length") == 1000
    spike = (np.datetime64("2024-01-01T00:00") + 4000).astype("datetime64[ms]").astype(int)
    assert spike in page.evaluate("timeline.series.alarms.map((i) => timeline.series.time[i])")


def test_a_resumed_report_covers_earlier_runs():
    for count in 400, 900, 900:
        run(series()[:count], f"{RUN} --state s")
    assert block("report")["columns"]["rows"] == [900]


def test_a_history_of_version_0_2_goes_on(monkeypatch):
    def write_old(self, results):
        rows, fields = np.zeros(len(results.details["y"]), FIRST_ROW), results.details
        rows["time"], rows["above"], rows["dof"] = fields["batch"].float_times(), 2, 30
        rows["y"], rows["mean"], rows["std"] = fields["y"], fields["mean"], fields["std"]
        self._file.write(rows.tobytes())

    run(series(900))
    whole = block("unit-0")["scores"]["rmse"]
    with monkeypatch.context() as old:
        old.setattr(Recording, "write", write_old)
        old.setattr(Recording, "commit", lambda self, *_: {"mark": self._file.mark()})
        old.setattr(Recording, "draw", lambda *_: None)
        run(series(900)[:400], f"{RUN} --state s")
    for count in 600, 900:
        run(series(900)[:count], f"{RUN} --state s")
    assert FIRST_ROW.itemsize == 43
    assert block("unit-0")["scores"]["rmse"] == pytest.approx(whole)


@pytest.mark.parametrize("content", ["t,y\n1,5\n", "t,y\n1,\n2,\n", "t,y\n" + "1,0\n" * 99, "t,y\n1,1e-9\n2,1e90\n"])
def test_degenerate_runs_still_draw(content, open_report):
    write("log.csv", content)
    livegp(RUN)
    page = open_report()
    page.hover("#upper-chart")
    assert page.evaluate("timeline.series.time.length") == content.count("\n") - 1
    assert not any(word in page.inner_text("body") for word in ("NaN", "undefined", "null"))
