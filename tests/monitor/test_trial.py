"""`amiss check MODEL watch.toml` gives the incidents that `watch` would tell."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import servers
from monitoring import BOTH, PAST, watch_once

import amiss
from amiss.cli import main

SOURCE = '[sql]\nurl = "m.db"\nquery = "select * from m where timestamp between :start and :end"\n'
RULES = '[metrics.latency_ms]\ndirection = "down"\n[metrics.cpu_percent]\nleast_change = "500%"\n'


@pytest.fixture
def trial(tmp_path):
    with closing(sqlite3.connect(tmp_path / "m.db")) as database:
        BOTH.to_sql("m", database, index=False)
    config, model, output = (str(tmp_path / name) for name in ("watch.toml", "m.amiss", "result.csv"))

    def checked(settings, *options):
        (tmp_path / "watch.toml").write_text(settings)
        assert main(["fit", config, "--from", "2026-03-02", "--to", "2026-03-09", "-o", model]) == 0
        assert main(["check", model, config, "--from", "2026-03-09", "--to", "2026-03-10", "-o", output, *options]) == 0
        return amiss.incidents(pd.read_csv(output))

    return checked


def test_a_trial_leaves_out_what_does_not_matter(trial, tmp_path, capsys):
    found = trial(PAST + SOURCE + RULES, "--report", str(tmp_path / "report.html"))
    assert "watch.toml: 1 incident." in capsys.readouterr().out
    assert watch_once(tmp_path, PAST + SOURCE + RULES) == 0
    told = [(each["incident"], each["cause"]) for each in servers.notices(tmp_path) if each["event"] == "opened"]
    assert told == [(str(each.incident), each.cause) for each in found.itertuples()]
    assert list(found["cause"]) == ["memory_mb"]


@pytest.mark.parametrize(
    ("options", "budget", "rate"), [((), "3/day", "5%"), (("--budget", "1/year", "--rate", "0.02"), "1/year", "2%")]
)
def test_the_file_gives_the_budget_and_the_rate_unless_an_option_does(trial, capsys, options, budget, rate):
    trial(f'budget = "3/day"\nrate = 0.05\nleast_change = "9999%"\n{PAST}{SOURCE}', *options)
    said = capsys.readouterr().out
    assert f"no incident, at a budget of {budget}" in said
    assert f"at a rate of {rate}" in said
