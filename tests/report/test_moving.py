"""Moving along the chart by mouse, wheel, keys and touch."""

from contextlib import chdir

import pytest
from reports import drawn, run, series, until

ALARM_SPOTS = """timeline.series.alarms.map((i) => {
  const [{ time, y }, chart] = [timeline.series, timeline.charts[0]];
  return [chart.x(time[i]), chart.inside(y[i]), timeline.series.moment(time[i])];
})"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("report")):
        run(series(8000))
    return folder / "r.html"


def corner(page):
    page.locator("#upper-chart").scroll_into_view_if_needed()
    box = page.locator("#upper-chart").bounding_box()
    return box["x"], box["y"]


def highest_alarm(page):
    return min(page.evaluate(ALARM_SPOTS), key=lambda spot: spot[1])


def touch(page, *strokes):
    """Move fingers together, each from its start to its end."""
    send = page.context.new_cdp_session(page).send
    for step in range(7):
        spots = [(a + (c - a) * step / 6, b + (d - b) * step / 6) for (a, b), (c, d) in strokes]
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(spots)]
        send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_pointing_near_an_alarm_reads_that_alarm(path, open_report):
    page = open_report(path)
    (left, top), spots = corner(page), page.evaluate(ALARM_SPOTS)
    assert len(spots) >= 3
    for x, y, moment in spots:
        page.mouse.move(left + x + 2, top + y + 1)
        assert page.inner_text("#readout strong") == moment


def test_dragging_zooms_and_next_alarm_goes_on_from_the_view(path, open_report):
    page = open_report(path)
    (left, top), whole, (x, _, moment) = corner(page), drawn(page), highest_alarm(page)
    page.mouse.move(left + x - 30, top + 100)
    page.mouse.down()
    page.mouse.move(left + x - 10, top + 100)
    page.mouse.up()
    span = drawn(page)[1]
    assert span / whole[1] == pytest.approx(20 / page.evaluate("timeline.charts[0].width"), rel=0.05)
    page.click("#next")
    assert drawn(page)[1] == pytest.approx(span)
    assert page.inner_text("#readout strong") == moment
    page.click("#previous")
    drawn(page)
    assert page.inner_text("#readout strong") < moment
    page.click("#reset")
    assert drawn(page) == pytest.approx(whole, rel=1e-12)


def test_keys_and_sideways_scrolling_move_the_view_and_a_reload_keeps_it(path, open_report):
    page = open_report(path)
    whole = drawn(page)[1]
    page.hover("#upper-chart")
    page.mouse.wheel(0, -500)
    until(page, "!timeline.isWhole")
    start, span = drawn(page)
    page.mouse.wheel(100, 5)
    until(page, f"timeline.view[0] > {start}")
    start, same = drawn(page)
    assert same == pytest.approx(span) and span < whole / 2
    page.keyboard.press("ArrowLeft")
    assert drawn(page)[0] - start == pytest.approx(-span / 5)
    page.keyboard.press("+")
    view = drawn(page)
    assert view[1] == pytest.approx(span / 2)
    until(page, "address().get('from') === String(timeline.view[0])")
    page.reload()
    page.wait_for_selector("body[data-shown]")
    assert drawn(page) == pytest.approx(view, rel=1e-9)


def test_on_a_phone_a_tap_reads_a_pinch_zooms_and_a_swipe_moves(path, open_report):
    page = open_report(path, on_phone=True)
    (left, top), whole, (x, y, moment) = corner(page), drawn(page), highest_alarm(page)
    assert page.inner_text("#readout").startswith("Tap")
    page.touchscreen.tap(left + x - 4, top + y + 4)
    assert drawn(page) == pytest.approx(whole, rel=1e-12)
    assert page.inner_text("#readout strong") == moment
    y = top + 100
    touch(page, [(170, y), (100, y)], [(230, y), (300, y)])
    start, span = drawn(page)
    assert span == pytest.approx(whole[1] * 60 / 200, rel=0.15)
    touch(page, [(250, y), (150, y)])
    moved, same = drawn(page)
    assert moved > start + span / 4 and same == pytest.approx(span)


def test_on_a_phone_the_page_scrolls_over_the_chart_and_fits_the_screen(path, open_report):
    page = open_report(path, on_phone=True)
    (_, top), whole, scrolled = corner(page), drawn(page), page.evaluate("scrollY")
    touch(page, [(200, top + 220), (215, top + 20)])
    until(page, f"scrollY > {scrolled + 100}")
    assert drawn(page) == pytest.approx(whole, rel=1e-12)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#health td.long").first.bounding_box()["width"] > 300
