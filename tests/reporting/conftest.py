"""A real browser, at a laptop's size and at a phone's."""

import shutil

import parts
import pytest
from playwright.sync_api import sync_playwright

SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}
SETTLED = """() => [...document.querySelectorAll('.chart')].every(
    chart => chart.closest('details:not([open]), [hidden]') || chart.matches('.drawn'))"""


@pytest.fixture(scope="module")
def browser():
    parts.need("chromium", path := shutil.which("chromium") or shutil.which("chromium-browser"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def opened(browser, screen, tmp_path):
    """Open a report, or else report.html. At the end it must have raised no complaint, and asked for nothing."""
    page, complaints = browser.new_page(timezone_id="America/Denver", **SCREENS[screen]), []
    address = (tmp_path / "report.html").as_uri()
    page.set_default_timeout(20_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url.startswith((address, "data:")) or complaints.append(request))
    page.settle = lambda: page.wait_for_function(SETTLED)
    page.press_on = lambda x, y: (page.touchscreen.tap if screen == "phone" else page.mouse.click)(x, y)

    def open_it(report=None, at=""):
        if report is not None:
            report.save(tmp_path / "report.html")
        page.goto("about:blank")
        page.goto(address + at)
        page.settle()
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["viewport"]["width"]
        return page

    yield open_it
    assert page.evaluate("window.hit") is None
    page.close()
    assert complaints == []
