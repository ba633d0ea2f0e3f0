"""A report in a real browser, at a laptop's size and at a phone's."""

import pytest
from parts import SCREENS

SETTLED = """() => [...document.querySelectorAll('.chart')].every(
    chart => chart.closest('details:not([open]), [hidden]') || chart.matches('.drawn'))"""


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
