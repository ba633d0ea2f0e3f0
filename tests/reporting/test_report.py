"""Reports, in a real browser."""

import shutil

import numpy as np
import pandas as pd
import parts
import pytest
from cases import HOME, directions, turned
from playwright.sync_api import sync_playwright

import amiss
from amiss import samples
from amiss.cli import main
from amiss.reporting.html.figures import thinned

MARKUP = '<b>x</b><img src="http://127.0.0.1:9/a" onerror="window.hit=1"></script>{{7*7}}%{x}&amp;'


@pytest.fixture(scope="module")
def browser():
    parts.need("chromium", path := shutil.which("chromium") or shutil.which("chromium-browser"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Open report.html on a phone. At the end it must have raised no complaint, and asked for nothing."""
    page, complaints, address = (
        browser.new_page(viewport={"width": 390, "height": 800}),
        [],
        (tmp_path / "report.html").as_uri(),
    )
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on(
        "request",
        lambda request: request.url == address or request.url.startswith("data:") or complaints.append(request),
    )

    def open_it():
        page.goto(address)
        is_done = "chart => chart.closest('details:not([open])') || chart._fullLayout"
        page.wait_for_function(f"() => [...document.querySelectorAll('.chart')].every({is_done})")
        assert page.locator(".chart .trace").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return page

    yield open_it
    assert page.evaluate("window.hit") is None
    page.close()
    assert complaints == []


def hover_text(page, chart, trace):
    """What the label over a trace's last point says."""
    script = "(c, n) => Plotly.Fx.hover(c, [{curveNumber: n, pointNumber: c.data[n].x.length - 1}])"
    chart.evaluate(script, trace)
    return page.locator(".hovertext").last.text_content()


@pytest.mark.parametrize("kind", ["metrics", "text", "vectors", "signal", "graphs"])
def test_every_kind_says_what_is_wrong_and_why(opened, tmp_path, kind):
    normal, today = getattr(samples, kind)()
    model = amiss.fit(normal, kind=kind, by="service" if kind == "metrics" else None)
    amiss.report(model, today, tmp_path / "report.html")
    page = opened()
    assert "Something is amiss" in page.inner_text("h1")
    assert page.locator(".reason").first.bounding_box()["y"] < 800
    assert "learnt from" in page.inner_text("body")
    drawn = {"metrics": ".shapelayer path", "signal": ".subplot.xy2", "text": "mark", "vectors": ".scattergeo .point"}
    assert page.locator(drawn.get(kind, ".episode .point")).count() > 0


def test_choosing_an_incident_shows_its_metric_beside_the_expected(opened, shop, tmp_path):
    main(["check", str(shop / "shop.amiss"), str(shop / "today.csv"), "--report", str(tmp_path / "report.html")])
    incident = opened().locator(".episode", has_text="latency_ms")
    assert incident.locator(".trace").count() == 0
    incident.locator("summary").click()
    incident.locator(".trace").first.wait_for()
    expected, observed = incident.locator(".chart").evaluate("chart => chart.data.map(trace => Math.max(...trace.y))")
    assert expected < 130 < 400 < observed


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("evaluate {}/shop.amiss {}/today.csv", "Does the rate hold?"),
        ("scan {}/today.csv --by service", "Map of normal"),
        ("scan {}/today.csv --no-ordered", "share of the blame"),
        ("changes {}/today.csv --by service", "latency_ms: mean"),
        ("check {}/shop.amiss {}/normal.csv --rate 1e-9", "Nothing is amiss"),
    ],
)
def test_each_command_writes_a_report(opened, shop, tmp_path, arguments, shown):
    assert main([*(part.format(shop) for part in arguments.split()), "--report", str(tmp_path / "report.html")]) == 0
    assert shown in opened().text_content("body")


def test_molecules_and_many_dimensions(opened, tmp_path, rng):
    known = ["C" * size + end for size in range(1, 16) for end in "CNO"]
    amiss.report(amiss.fit(known, kind="graphs"), ["c1ccccc1[N+](=O)[O-]", "C("], tmp_path / "report.html", rate=0.05)
    assert opened().locator("img").first.evaluate("image => image.naturalWidth") > 0
    amiss.report(
        amiss.fit(directions(rng, 200), kind="vectors", method="vmf"), turned(rng, 5), tmp_path / "report.html"
    )
    assert "fitted χ²" in opened().inner_text("body")


def test_markup_in_a_service_a_column_or_a_level_is_text(opened, service, tmp_path):
    normal, later = (frame.rename(columns={"latency_ms": MARKUP}).assign(service=MARKUP, zone="a") for frame in service)
    later = later[:200]
    later.loc[190:, MARKUP] += 300
    later.loc[50:60, "zone"] = MARKUP
    amiss.report(amiss.fit(normal, by="service"), later, tmp_path / "report.html")
    page = opened()
    assert MARKUP in page.locator(".where").first.text_content()
    assert MARKUP in page.locator(".xtitle, .ytitle").all_text_contents()
    assert MARKUP in hover_text(page, page.locator("section", has_text="Timeline").locator(".chart").first, 0)
    page.locator(".episode", has_text="never seen").evaluate("episode => episode.open = true")
    page.locator(".ytick", has_text=MARKUP).wait_for()


def test_markup_in_a_message_or_a_node_is_text(opened, tmp_path, rng):
    page = amiss.report(amiss.fit(HOME(rng, 300)), [MARKUP], tmp_path / "report.html")
    assert opened().text_content(".message") == MARKUP
    assert "<script" not in page._repr_html_()
    edges = pd.DataFrame(
        {"graph": [MARKUP], "source": "b", "target": "<i>a</i>", "source_label": "gateway", "target_label": MARKUP}
    )
    amiss.report(amiss.fit(samples.graphs()[0]), edges, tmp_path / "report.html")
    page = opened()
    assert "<i>a</i>" in page.locator(".textpoint").all_text_contents()
    assert MARKUP in hover_text(page, page.locator(".chart").first, 2)


def test_many_groups_fold_away_and_are_drawn_when_opened(opened, tmp_path, rng):
    frame = pd.DataFrame({"host": np.repeat(np.arange(20), 60), "x": rng.random(1200)})
    amiss.report(amiss.fit(frame, by="host", ordered=True), frame, tmp_path / "report.html")
    page = opened()
    page.get_by_text("14 more").click()
    (last := page.locator("details details").last).locator("summary").click()
    last.locator(".trace").first.wait_for()


def test_thinning_loses_no_spike(rng):
    values, spikes = rng.normal(size=100_003), np.arange(17, 100_003, 997)
    values[spikes], values[5000:5500] = rng.choice([-9, 9], len(spikes)), np.nan
    kept = thinned(values, 1000)
    assert len(kept) <= 1002
    assert set(spikes[~np.isnan(values[spikes])]) <= set(kept)
