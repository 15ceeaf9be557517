"""The report, opened in real Chromium."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import livegp, write

from livegp.report import page as report_page

playwright = pytest.importorskip("playwright.sync_api", reason="the report's tests need: pip install playwright")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(not CHROMIUM, reason="the report's tests need a browser: apt install chromium"),
]
RUN = "run log.csv --time t --target y --report r.html"
COUNT_PIXELS = """([id, colour]) => {
  const canvas = document.getElementById(id);
  const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
  return pixels.filter((pixel) => pixel === colour).length;
}"""
BAND, ALARM = 0xFFF7D6B9, 0xFF3928D6  # alpha, blue, green, red


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser):
    """Opens r.html offline, and afterwards checks that it had no error and fetched nothing."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: message.type == "warning" or troubles.append(message.text))
    page.on("request", lambda request: request.url.endswith("r.html") or troubles.append(request.url))

    def open_report():
        page.goto(Path("r.html").resolve().as_uri())
        page.wait_for_selector("body[data-shown]")
        return page

    yield open_report
    page.close()
    assert not troubles


def series_lines(count=1500, level=1e9):
    y = level + np.sin(np.arange(count) / 8) + 0.05 * np.random.default_rng(0).standard_normal(count)
    y[count // 2] += 3
    times = np.datetime64("2024-01-01T00:00") + 60 * np.arange(count)
    return ["t,y\n", *(f"{t},{value:.4f}\n" for t, value in zip(times, y, strict=True))]


def figures(page):
    return dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts(), strict=True))


def test_the_page_shows_the_run(open_report):
    write("log.csv", series_lines())
    result = livegp(RUN)
    rows, page = pd.read_csv(io.StringIO(result.stdout)), open_report()
    assert result.stdout == livegp(RUN.removesuffix(" --report r.html")).stdout
    for name in "y", "mean", "low", "high":
        np.testing.assert_allclose(page.evaluate(f"[...series.{name}]")[5:], rows[name][5:], rtol=0, atol=1e-4)
    assert figures(page)["Rows"] == "1,500"
    assert figures(page)["Alarms"] == str(rows.alarm.sum())
    assert page.evaluate("sensor.calibration[94]") == pytest.approx(rows.y.between(rows.low, rows.high).mean())
    assert page.evaluate(COUNT_PIXELS, ["data-chart", BAND]) > 500
    assert page.evaluate(COUNT_PIXELS, ["data-chart", ALARM]) > 10
    assert "coverage" in page.inner_text("#health")
    assert page.locator("#paths canvas").count() >= 2
    assert page.evaluate("sensor.paths[0].time.length") > 50


def test_zooming_and_stepping_through_alarms(open_report):
    write("log.csv", series_lines())
    rows, page = pd.read_csv(io.StringIO(livegp(RUN).stdout)), open_report()
    span = "view[1] - view[0]"
    whole, box = page.evaluate(span), page.locator("#data-chart").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 100)
    page.mouse.up()
    assert 0.05 < page.evaluate(span) / whole < 0.12
    page.click("#reset")
    assert page.evaluate(span) == pytest.approx(whole)
    page.click("#next")
    assert page.inner_text("#readout").startswith(rows.t[rows.alarm.argmax()].replace("T", " "))


def test_names_stay_text(open_report):
    name = "</title></script><img src=x onerror=console.log(1)> $data &amp;"
    write("log.csv", [f"id,{name}\n", *(f"{key},{i % 7}\n" for i in range(60) for key in ("<b>a</b>", "<!--"))])
    livegp("run log.csv --key id --report r.html --target", name)
    page = open_report()
    assert page.inner_text("h1") == name
    assert page.title().startswith(name)
    assert page.locator("img, b").count() == 0
    page.select_option("#sensor", "1")
    page.wait_for_selector("body[data-shown='1']")
    assert {text.split()[0] for text in page.locator("option").all_inner_texts()} == {"<b>a</b>", "<!--"}


def test_thinning_keeps_the_alarms(open_report, monkeypatch):
    monkeypatch.setattr(report_page, "MOST_POINTS", 1000)
    write("log.csv", series_lines(8000))
    livegp(RUN)
    page = open_report()
    assert page.evaluate("series.time.length") == 1000
    spike = (np.datetime64("2024-01-01T00:00") + 60 * 4000).astype("datetime64[ms]").astype(int)
    assert spike in page.evaluate("series.alarms.map((i) => series.time[i])")


def test_a_resumed_report_covers_earlier_runs(open_report):
    for count in 400, 900, 900:
        write("log.csv", series_lines()[: count + 1])
        livegp(f"{RUN} --state s")
    assert figures(open_report())["Rows"] == "900"


@pytest.mark.parametrize("content", ["t,y\n1,5\n", "t,y\n1,\n2,\n", "t,y\n" + "1,0\n" * 99, "t,y\n1,1e-9\n2,1e90\n"])
def test_degenerate_runs_still_draw(content, open_report):
    write("log.csv", content)
    livegp(RUN)
    assert figures(open_report())["Rows"] == str(content.count("\n") - 1)
