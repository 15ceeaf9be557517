"""Reports, opened in real Chromium."""

import shutil
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the report's tests need: pip install playwright")
    if not CHROMIUM:
        pytest.skip("the report's tests need a browser: apt install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser):
    """Opens a report offline, and afterwards checks that it had no error and fetched nothing."""
    pages, troubles = [], []

    def open_report(path="r.html", on_phone=False):
        page = browser.new_page(offline=True, timezone_id="Asia/Tokyo", **PHONE if on_phone else {})
        pages.append(page)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "warning" or troubles.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))
        page.goto(Path(path).resolve().as_uri())
        page.wait_for_selector("body[data-shown]")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not troubles
