"""The live page, in a real browser, of a real monitor that tells a real Alertmanager."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest
import servers
from parts import SCREENS
from playwright.sync_api import expect
from servers import until
from weeks import Weeks

import amiss
from amiss.cli import main

ODD = "<img src=x onerror=window.hit=1>'\"&#%"
METRIC = "</script><b onclick=window.hit=2>$lag$"
WAIT = {"timeout": 30_000}


@contextmanager
def watching(folder, more="", **options):
    """A monitor of standard input, and a way to feed it."""
    rng, port = np.random.default_rng(0), servers.free_port()
    stamps = iter(pd.date_range(pd.Timestamp.now("UTC") - pd.Timedelta(days=1), periods=1400, freq="min"))

    def rows(count, change=0):
        return pd.DataFrame(
            {"time": stamp, "service": name, "cpu": rng.normal(50, 1), METRIC: rng.normal(50 + more, 1)}
            for _, stamp in zip(range(count), stamps, strict=False)
            for name, more in (("api", 0), (ODD, change))
        )

    def feed(count, change=0):
        monitor.running.stdin.write(rows(count, change).to_json(orient="records", lines=True, date_format="iso"))
        monitor.running.stdin.flush()

    amiss.fit(rows(1000), by="service").save(folder / "shop.amiss")
    settings = f'state = "state"\nmodel = "shop.amiss"\nbudget = "1/year"\nsilent_after = "9d"\nweb.port = {port}\n'
    (folder / "watch.toml").write_text(f"{settings}{more}\n[stdin]")
    with servers.monitor(folder, "watch.toml", stdin=subprocess.PIPE, text=True, **options) as monitor:
        feed(60)
        until(lambda: "Watching 2 groups" in monitor.log.read_text())
        yield SimpleNamespace(feed=feed, url=f"http://127.0.0.1:{port}/", port=port, monitor=monitor)
        monitor.running.stdin.close()


def test_see_an_incident_open_follow_its_alert_dismiss_it_and_undo_that(browser, screen, tmp_path):
    def firing():
        return json.loads(servers.get(manager, "/api/v2/alerts"))

    def fits():
        return page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["viewport"]["width"]

    page, complaints, manager = browser.new_page(**SCREENS[screen]), [], servers.free_port()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    with (
        servers.web(lambda *_: (200, "")) as elsewhere,
        servers.alertmanager(tmp_path, manager, elsewhere),
        watching(tmp_path, f'alertmanager.urls = ["http://127.0.0.1:{manager}"]') as live,
    ):
        page.goto(live.url)
        expect(page.locator("h1")).to_contain_text("Nothing is amiss", **WAIT)
        live.feed(3, change=30)
        expect(page.locator("#open")).to_contain_text(f"{ODD} {METRIC} 8", **WAIT)  # with no reload
        assert fits()

        page.locator(".tile.amiss").click()
        expect(page.locator(".chart.drawn")).to_have_count(2, **WAIT)
        expect(page.locator("#metrics summary").first).to_contain_text(METRIC)
        expect(page.locator("#metrics mark")).to_have_count(1)
        assert fits()
        assert page.evaluate("window.hit") is None

        page.goto("about:blank")
        page.set_content(f'<a href="{until(firing)[0]["generatorURL"]}">Source</a>')
        page.get_by_text("Source").click()
        expect(page.locator("h1")).to_contain_text(f"Incident 1 in {ODD}: open")
        expect(page.locator(".chart.drawn")).to_contain_text(METRIC, **WAIT)
        assert fits()

        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator("h1")).to_contain_text("resolved", **WAIT)
        expect(page.locator("#notice")).to_contain_text("Dismissed incident 1")
        assert page.locator("#stale").is_hidden()
        until(lambda: not firing())
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("h1")).to_contain_text(": open", **WAIT)
        until(firing)

        page.get_by_text("Everything").click()
        page.get_by_role("button", name="Hold pages").click()
        expect(page.locator("#answers")).to_contain_text("deploy window in all groups", **WAIT)
        assert (complaints, page.evaluate("window.hit")) == ([], None)
    expect(page.locator("#stale")).to_be_visible(**WAIT)
    page.close()


def test_another_site_can_neither_read_it_nor_frame_it_nor_press_its_buttons(browser, tmp_path):
    attempts = """async (url) => {
        const body = JSON.stringify({verb: "dismiss", incident: "1"});
        const post = (options) => fetch(url + "answer", {method: "POST", body, ...options});
        const tries = [fetch(url), post({mode: "no-cors"}), post({headers: {"Content-Type": "application/json"}})];
        document.body.append(Object.assign(document.createElement("iframe"), {src: url}));
        return (await Promise.allSettled(tries)).map((each) => each.status);
    }"""
    with watching(tmp_path) as live, servers.web(lambda *_: (200, "another site")) as other:
        live.feed(3, change=30)
        until(lambda: "1 open incident" in servers.get(live.port, "/"))
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{other}/")
        assert page.evaluate(attempts, live.url) == ["rejected"] * 3
        page.wait_for_timeout(500)
        assert "incident" not in page.frames[1].content()
        page.close()

        def status(path="", method="GET", **headers):
            body = {"verb": "dismiss", "incident": "1"} if method == "POST" else None
            return httpx.request(method, live.url + path, headers=headers, json=body, trust_env=False).status_code

        assert (status(Host="other.example"), status("answer", "POST", Host="other.example")) == (421, 421)
        assert status(Origin="http://other.example") == status("answer", "POST", Origin="null") == 403
        assert status("answer", "POST", **{"Content-Type": "text/plain"}) == 415
        assert (status("answer"), status("?incident=<b>"), status("?group=x")) == (405, 404, 404)
        assert "1 open incident" in servers.get(live.port, "/")
        assert (status(Host="localhost:1234"), status("answer", "POST")) == (200, 200)


def test_with_a_secret_everything_needs_it_also_after_a_reload(tmp_path):
    def status(path="", password=None):
        return httpx.get(live.url + path, auth=password and ("any", password), trust_env=False).status_code

    with watching(tmp_path, env=os.environ | {"AMISS_WEB_SECRET": "s3crét"}) as live:
        live.monitor.running.send_signal(signal.SIGHUP)
        until(lambda: "Reloaded" in live.monitor.log.read_text())
        assert [status(), status("live.js"), status(password="s3cret"), status(password="s3crét")] == [401] * 3 + [200]
        assert "s3cr" not in live.monitor.log.read_text()


@pytest.mark.parametrize(("address", "message"), [("0.0.0.0:9095", "export a password"), ("http", "takes a port")])
def test_it_does_not_start_on_an_open_address_without_a_secret(tmp_path, monkeypatch, capsys, address, message):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("AMISS_WEB_SECRET", raising=False)
    assert main(["watch", "--web", address]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_after_a_restart_it_draws_the_last_day_from_the_source(browser, tmp_path):
    weeks, port = Weeks(tmp_path, 2), servers.free_port()
    weeks.plant("queue", 1.5, 3, 40)
    weeks.until(2)
    with servers.monitor(tmp_path, "watch.toml", "--web", port):
        until(lambda: 'data-figure="' in servers.get(port, "/?incident=1"))
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/?incident=1")
        expect(page.locator(".chart.drawn")).to_be_visible(**WAIT)
        drawn = page.evaluate("Object.fromEntries(document.querySelector('.chart').data.map(t => [t.name, t.y]))")
        page.close()
    assert max(drawn["observed"]) == pytest.approx(weeks.frames["cart"]["queue"].max(), abs=0.1)
    assert max(drawn["expected"]) < 53
