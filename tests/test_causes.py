"""Which service started it: the ranking, outages, and how the command, the report and the monitor tell them."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import servers
from cases import shrink
from pages import charts_in

import amiss
from amiss import samples
from amiss.alerting import calls, ranking
from amiss.cli import main
from amiss.core.statistics import row_medians
from amiss.monitor import config_file, running
from amiss.monitor.groups import judging
from amiss.monitor.groups.registry import GroupRegistry

NORMAL, TODAY, CALLS = samples.cascade()
START = pd.Timestamp("2026-03-09 14:00")
HIT = {"db", "cart", "billing", "checkout", "web"}
QUIET = TODAY[TODAY["timestamp"] < START]
AROUND = TODAY[TODAY["timestamp"].between("2026-03-09 13:52", "2026-03-09 14:15")]


@pytest.fixture(scope="module")
def model():
    return amiss.fit(NORMAL)


@pytest.fixture
def files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    TODAY.to_csv("today.csv", index=False)
    CALLS.to_csv("calls.csv", index=False)


def test_medians_match_numpy(rng):
    values = np.where(rng.random((50, 8)) < 0.3, np.nan, rng.normal(size=(50, 8)))
    np.testing.assert_allclose(row_medians(values), np.nanmedian(values, axis=1))


@pytest.mark.parametrize("data", [TODAY, AROUND], ids=["day", "window"])
@pytest.mark.parametrize("start", [None, START, "2026-03-09T14:00"])
@pytest.mark.parametrize("calls", [None, CALLS, nx.DiGraph(CALLS.to_numpy().tolist())], ids=["none", "table", "graph"])
def test_the_origin_comes_first_though_it_suffers_least(model, data, start, calls):
    found = model.causes(data, start, calls)
    first = found.iloc[0]
    assert (first["service"], first["metric"], first["onset"]) == ("db", "latency_ms", START)
    assert (first["before"], first["during"]) == pytest.approx((50, 110), abs=3)
    assert set(found["service"][found["suspect"]]) == HIT


def test_with_nothing_amiss_nobody_is_a_suspect(model, caplog):
    for data in (QUIET, QUIET[:160]):
        found = model.causes(data, calls=CALLS)
        assert not found["suspect"].any()
        assert found["score"].max() < model.causes(TODAY)["score"].max() / 3
    assert "Nothing is amiss" in caplog.text


def test_cycles_strangers_and_groups_without_calls(model, caplog):
    calls = pd.concat([CALLS, pd.DataFrame({"caller": ["cart", "web", "db"], "callee": ["checkout", "ghost", "db"]})])
    assert model.causes(TODAY, calls=calls[calls["callee"] != "mail"])["service"][0] == "db"
    assert "no group is named ghost" in caplog.text
    both_ways = ranking.scores(np.array([[30.0], [20.0], [0.0]]), np.array([[0, 1], [1, 0]]))
    assert both_ways[0] > both_ways[1] > np.log1p(20)


def test_a_service_that_vanishes_is_the_suspect(model):
    rows = QUIET[(QUIET["service"] != "mail") | (QUIET["timestamp"] < "2026-03-09 10:00")]
    first = model.causes(rows).iloc[0]
    assert (first["service"], first["suspect"], first["onset"]) == ("mail", True, pd.Timestamp("2026-03-09 10:00"))


def test_mistakes_are_named(model):
    for work, message in (
        (lambda: model.causes(TODAY, "2020-01-01"), "is not within"),
        (lambda: model.causes(TODAY, "soon"), "cannot read the start"),
        (lambda: model.causes(TODAY, calls=nx.path_graph(2)), "undirected"),
        (lambda: model.causes(TODAY, calls=TODAY), "caller and callee"),
        (lambda: amiss.fit(NORMAL[NORMAL["service"] == "db"]).causes(TODAY), "with --by"),
    ):
        with pytest.raises(amiss.AmissError, match=message):
            work()


def test_incidents_that_begin_together_are_one_outage(model):
    rows = TODAY.copy()
    rows.loc[
        (rows["service"] == "mail") & rows["timestamp"].between("2026-03-09 03:00", "2026-03-09 03:09"), "requests"
    ] = 0
    table = amiss.incidents(model.check(rows))
    assert dict(zip(table["service"], table["outage"].fillna(0), strict=True)) == {"mail": 0} | dict.fromkeys(HIT, 1)
    lead = "5 services from 2026-03-09 14:00:00; look first at db, latency_ms 11"
    assert lead in model.check_into(rows, None).verdict()
    assert model.check_into(rows[: len(QUIET)], None).verdict() == "Something is amiss in the data: 1 incident."


@pytest.mark.usefixtures("files")
def test_the_commands_and_their_reports(capsys, tmp_path, monkeypatch):
    for _ in range(2):
        assert main(["causes", "model", "today.csv", "--calls", "calls.csv", "-o", "a.csv", "--report", "a.html"]) == 0
    assert "look first at db, latency_ms" in capsys.readouterr().out
    assert main(["check", "model", "today.csv", "--calls", "calls.csv", "--report", "b.html"]) == 0
    assert "Other suspects: " in capsys.readouterr().out
    for page in ("a.html", "b.html"):
        assert any("db<br>no. 1" in json.dumps(each) for each in charts_in((tmp_path / page).read_text()))
    shrink(monkeypatch, 50_000, fits=False)
    assert main(["causes", "model", "today.csv", "--calls", "calls.csv", "-o", "b.csv"]) == 0
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def watched(tmp_path, monkeypatch, source, **run):
    """The webhook's messages, and the alerts that a real Alertmanager holds."""
    texts = []
    with (
        servers.web(lambda _, body: texts.append(json.loads(body)["text"]) or (200, "")) as hook,
        servers.web(lambda *_: (200, "")) as receiver,
        servers.alertmanager(tmp_path, port := servers.free_port(), receiver),
    ):
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{hook}")
        outputs = (
            f'webhook.url_env = "HOOK"\nalertmanager.urls = ["http://127.0.0.1:{port}"]\njsonl.path = "notices.jsonl"'
        )
        (tmp_path / "watch.toml").write_text(f'state = "s"\nmodel = "model"\n{outputs}\n{source}')
        run["command"]("watch", tmp_path / "watch.toml", "--once", input=run.get("input"))
        return texts, json.loads(servers.get(port, "/api/v2/alerts"))


@pytest.mark.usefixtures("files")
def test_the_monitor_tells_an_outage_once_under_one_label(tmp_path, monkeypatch, command):
    lines = TODAY[TODAY["timestamp"] < "2026-03-09 14:20"].to_json(orient="records", lines=True, date_format="iso")
    texts, alerts = watched(tmp_path, monkeypatch, 'calls = "calls.csv"\n[stdin]', command=command, input=lines)
    assert len(texts) == 1
    assert texts[0].startswith("AMISS: outage 1: 5 services from 2026-03-09T14:00:00Z; look first at db")
    assert {each["labels"]["service"] for each in alerts} == HIT
    assert {(each["labels"]["outage"], each["annotations"]["suspect"]) for each in alerts} == {("1", "db")}
    assert {each["outage"] for each in servers.notices(tmp_path)} == {"1"}


def test_live_an_outage_is_told_once_it_settles_and_the_calls_may_be_a_query(tmp_path, model):
    mesh = CALLS.set_axis(["client", "server"], axis=1).assign(timestamp=START - pd.Timedelta("1min"), traffic=1.0)
    servers.backfill(tmp_path, mesh)
    is_early = (TODAY["service"] == "db") & TODAY["timestamp"].between(START, "2026-03-09 14:01")
    rows = TODAY.assign(latency_ms=TODAY["latency_ms"].mask(is_early, 50))
    with servers.prometheus(tmp_path, port := servers.free_port()):
        source = f'[prometheus]\nurl = "http://127.0.0.1:{port}"\ncalls = "traffic"\nqueries.latency_ms = "x"'
        (tmp_path / "watch.toml").write_text(f'by = ["service"]\n{source}')
        config = config_file.load(str(tmp_path / "watch.toml"))
        registry = GroupRegistry(config, running.source_of(config), model.baselines)
        for _, tick in rows[rows["timestamp"].between("2026-03-09 13:30", "2026-03-09 15:20")].groupby("timestamp"):
            judging.take(registry, tick)
    texts = [each.text() for each in registry.notifier.notices if not each.is_covered]
    assert [text.split(":")[:2] for text in texts] == [["AMISS", " outage 1"], ["resolved", " outage 1"]]
    assert "look first at db" in texts[0]  # though its incident began later than its callers'


def test_groups_that_are_polled_in_turn():
    def polled(frame):
        return frame.assign(timestamp=frame["timestamp"] + pd.to_timedelta(7 * (np.arange(len(frame)) % 8), "s"))

    model = amiss.fit(polled(NORMAL), by="service")
    assert not model.causes(polled(QUIET))["suspect"].any()
    assert model.causes(polled(TODAY)).iloc[0][["service", "onset"]].tolist() == ["db", START]


@pytest.mark.parametrize(
    ("first", "last", "start"), [("13:55", "14:34", None), ("14:05", "14:25", None), ("0:00", "23:00", "13:40")]
)
def test_an_awkward_window_or_an_early_start_still_has_suspects(model, first, last, start):
    rows = TODAY[TODAY["timestamp"].between(pd.Timestamp(f"2026-03-09 {first}"), pd.Timestamp(f"2026-03-09 {last}"))]
    found = model.causes(rows, start and f"2026-03-09 {start}", CALLS)
    assert (found["service"][0], set(found["service"][found["suspect"]])) == ("db", HIT)


def test_a_dead_callee_is_blamed_for_its_callers(model):
    rows = TODAY[(TODAY["service"] != "db") | ~TODAY["timestamp"].between(START, START + pd.Timedelta("29min"))]
    assert model.causes(rows, calls=zip(CALLS["caller"], CALLS["callee"], strict=True))["service"][0] == "db"
    assert "look first at db, which went silent" in amiss.report(model, rows, calls=CALLS).html


def test_calls_stay_within_a_region():
    groups = [(region, name) for region in ("eu", "us") for name in ("cart", "db")]
    assert calls.among((("cart", "db"),), groups) == [tuple(groups[:2]), tuple(groups[2:])]


@pytest.mark.parametrize("links", [[[1, 0], [2, 1]], []])
def test_a_slow_callee_that_moved_first_explains_its_callers_errors(links):
    effects, links = np.array([[70.0, 0], [100, 300], [100, 300]]), np.array(links, np.int64).reshape(-1, 2)
    assert ranking.scores(effects, links, np.array([[0.0, 9], [1, 1], [2, 2]])).argmax() == 0
    assert ranking.scores(effects, links, np.array([[3.0, 9], [1, 1], [2, 2]])).argmax() == 1
