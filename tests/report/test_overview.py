"""The pages on fleets and on machines."""

import numpy as np
import pandas as pd
import pytest
from commands import livegp, write
from reports import RUN, answers, block, drawn, run, series

from livegp import StreamGP
from livegp.report.page import MOST_CHARTED
from livegp.report.records import ROW, Subject, Track, Units
from livegp.report.sensor import write_report
from livegp.runtime import watching

pytestmark = pytest.mark.usefixtures("in_empty_folder")
WATCH = "watch log.csv --reference 300 --report r.html"


def fleet():
    parts = {name: series(500, level=50, seed=seed) for seed, name in enumerate(["fine", "stuck", "dead", "new"])}
    parts["stuck"].loc[400:, "y"] = 50.0
    parts["dead"], parts["new"] = parts["dead"][:300], parts["new"][-8:]
    return pd.concat(part.assign(id=name) for name, part in parts.items()).sort_values("t", kind="stable")


def machine(rows=900):
    """Sensor b is off for a while, and later the last one for good."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 1)) * [1, 2, -1, 3, 2] + 0.05 * rng.normal(size=(rows, 5))
    X[400:450, 1] -= 2
    X[750:, 4] += 1
    return pd.DataFrame(X.round(4), columns=[*"abcd", "<b>e"])


def listed(page):
    return [tuple(row.locator("td").all_inner_texts()[:2]) for row in page.locator("#units tbody tr").all()[:5]]


def test_a_fleet_is_ranked_by_state_and_back_returns_to_it(open_report):
    run(fleet(), f"{RUN} --key id --state s")
    livegp(f"{RUN} --key id --state s")  # now the models are on disk
    page = open_report()
    ranking = [("Silent", "dead"), ("Stuck", "stuck"), ("Too early", "new"), ("Normal", "fine")]
    assert listed(page) == ranking
    assert page.inner_text("#banner").startswith("2 of 4 sensors need a look. The worst is dead. No reading has come")
    page.click("#states :text('Stuck')")
    page.click("#units a")
    page.wait_for_selector("body[data-shown='1']")
    assert page.inner_text("h1") == "stuck · y"
    page.go_back()
    page.wait_for_selector("body[data-shown='fleet']")
    assert listed(page) == ranking[1:2]
    page.click("#fleet-events a:has-text('silent')")
    page.wait_for_selector("body[data-shown='0']")
    assert answers(page)["Can I trust it?"] == "Not now"
    drawn(page)
    assert "No reading has come" in page.inner_text("#readout")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-shown='0']")
    assert page.is_visible("#upper-chart")


def test_ten_thousand_sensors_are_all_listed_and_few_models_are_loaded(open_report):
    rows, loaded = np.ones(10_000 * 60, ROW), []
    rows["time"], rows["unit"] = np.divmod(np.arange(len(rows)), 10_000)
    rows["flags"] = rows["bad_inputs"] = 0
    rows["unit"][rows["unit"] == 42] = 43  # as when a live page's rows have been cut down to the latest
    lasting = [{"stuck": "It is stuck."} if n == 7777 else {} for n in range(10_000)]
    model = StreamGP()
    units = Units([f"s{n}" for n in range(10_000)], lasting, lambda n: loaded.append(n) or Track(model))
    write_report("r.html", Subject("log.csv", "y", [], ["t"], "id"), units, np.split(rows, 6))
    assert len(loaded) == MOST_CHARTED
    page = open_report(on_phone=True)
    assert listed(page)[:2] == [("Silent", "s42"), ("Stuck", "s7777")]
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.fill("#find", "S9999")
    assert listed(page) == [("Normal", "s9999")]


def test_names_stay_text(open_report):
    name = "</title></script><img src=x onerror=console.log(1)> $data &amp;"
    write("log.csv", [f"id,{name}\n", *(f"{key},{i % 7}\n" for i in range(60) for key in ("<u>a&b=#</u>", "<!--"))])
    livegp("run log.csv --key id --report r.html --target", name)
    page = open_report()
    assert page.inner_text("h1") == name
    assert page.title().startswith(name)
    assert {key for _, key in listed(page)} == {"<u>a&b=#</u>", "<!--"}
    page.click("#units a:has-text('a&b')")
    page.wait_for_selector("#upper-chart")
    assert page.inner_text("h1").startswith("<u>a&b=#</u> · ")
    assert page.locator("img, u").count() == 0


def test_a_machine_shows_its_standing_alarm_and_ranks_the_sensors_for_each_event(open_report):
    rows, page = run(machine(), WATCH), open_report()
    assert page.inner_text("#banner").startswith("Alarm. The sensors disagree: on average <b>e reads")
    assert answers(page) == {"What happened?": "2 events", "Which sensor is worst?": "<b>e", "Can I trust it?": "Yes"}
    np.testing.assert_allclose(page.evaluate("[...timeline.series.y]"), rows.score)
    for name, column in ("mean", "expected"), ("low", "low"):
        shown = page.evaluate(f"[...timeline.panes[1].series.{name}]")
        np.testing.assert_allclose(shown, rows[f"<b>e_{column}"], atol=1e-5)
    page.click("#events li:last-child button")
    page.wait_for_selector("#lower-title:text-matches('^b ')")
    name, share, error = page.locator("#ranking td").all_inner_texts()[:3]
    assert name == "b" and int(share.strip("%\n")) > 90 and float(error) == pytest.approx(-2, abs=0.2)
    drawn(page)
    assert page.inner_text("#readout").startswith("row 401 · score ")
    page.click("#ranking button:text-is('d')")
    page.wait_for_selector("#lower-title:text-matches('^d ')")


def test_machines_are_ranked_by_state(open_report):
    blind = machine(700)[:400].reindex(range(900)).fillna(machine().drop(columns=["a", "b", "<b>e"]))
    parts = {"young": machine()[:100], "sound": machine()[:700], "blind": blind, "faulty": machine()}
    run(pd.concat(part.assign(id=name) for name, part in parts.items()), f"{WATCH} --key id")
    page = open_report()
    assert listed(page) == [("Alarm", "faulty"), ("Unreliable", "blind"), ("Too early", "young"), ("Normal", "sound")]
    page.click("#units a:text('young')")
    page.wait_for_selector("body[data-shown='2']")
    assert answers(page)["Can I trust it?"] == "Too early to tell"


def test_a_long_watch_thins_only_its_calm_rows(monkeypatch):
    run(machine(), f"{WATCH} --state whole")
    events = block("report")["events"]
    monkeypatch.setattr(watching, "_FULL_ROWS", 10)
    monkeypatch.setattr(watching, "_CALM_SENSORS", 0.5)
    run(machine(), f"{WATCH} --state thinned")
    assert block("report")["events"] == events
    assert np.fromfile("thinned.history", "u1").size < 0.6 * np.fromfile("whole.history", "u1").size
