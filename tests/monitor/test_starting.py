"""Starting the monitor: on rows that do not suit its file, and again after a stop."""

import pandas as pd
import pytest
import servers

from amiss import samples


@pytest.fixture
def watch(command, tmp_path):
    def run(settings, rows, status=0):
        (tmp_path / "watch.toml").write_text(f"state = 'state'\n{settings}\n[stdin]\n")
        lines = rows if isinstance(rows, str) else rows.to_json(orient="records", lines=True, date_format="iso")
        done = command("watch", "watch.toml", input=lines, status=status)
        return done.stdout + done.stderr

    return run


def test_several_series_are_never_watched_as_one(watch):
    normal = samples.metrics()[0]
    watch("", normal[:60])  # too few to tell, and so a state without groups is saved
    assert 'add by = ["service"]' in watch("", normal[60:], status=2)
    assert "Learnt cart, checkout, search" in watch("by = ['service']", normal)


def test_a_model_gives_the_groups_and_one_that_stops_is_silent_at_the_end(watch, shop):
    today = samples.metrics()[1]
    rows = today[(today["service"] != "search") | (today["timestamp"] < pd.Timestamp("2026-03-09 10:00"))]
    assert "no rows since 2026-03-09T09:55" in watch(f"model = '{shop / 'shop.amiss'}'", rows)


def test_input_without_one_record_is_an_error(watch):
    assert "send JSON Lines" in watch("", samples.metrics()[1].to_csv(), status=2)


def test_notices_that_could_not_be_delivered_go_out_after_a_restart(watch, shop, monkeypatch):
    received, status = [], 503

    def answer(request, body):
        received.extend([body] * (status == 200))
        return status, ""

    with servers.web(answer) as port:
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{port}")
        settings = f"model = '{shop / 'shop.amiss'}'\n[webhook]\nurl_env = 'HOOK'"
        watch(settings, samples.metrics()[1])
        status = 200
        watch(settings, "")
    assert any("latency_ms" in str(body) for body in received)
