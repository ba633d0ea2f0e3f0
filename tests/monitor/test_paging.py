"""When an incident is told, at what level, and in what words."""

import json
import signal

import pytest
import servers
from monitoring import notice
from servers import until
from weeks import DAY, Weeks

from amiss.monitor import config
from amiss.monitor.outputs import destinations


@pytest.fixture
def weeks(tmp_path):
    return Weeks(tmp_path, 4)


def test_for_holds_back_blips_however_they_are_spaced(weeks):
    weeks.settings = 'for = "20m"\nmetrics.latency.for = "0s"'
    weeks.plant("queue", 0.5, 2, 200)
    weeks.plant("queue", 0.55, 1, 200)
    weeks.plant("queue", 1.5, 6, 60)
    weeks.plant("latency", 2.5, 1, 90)
    assert weeks.until(4) == [(1.5, "queue"), (2.5, "latency")]
    assert [weeks.notices("opened")[0][edge] for edge in ("start", "end")] == [weeks.time(1.5), weeks.time(1.514)]


def test_a_blip_is_a_warning_and_an_outage_turns_critical(weeks):
    weeks.plant("queue", 0.5, 1, 40)
    weeks.plant("latency", 1.5, 12, 200)
    weeks.until(2)
    assert [(each["event"], each["level"]) for each in weeks.notices()] == [
        ("opened", "warning"),
        ("resolved", "warning"),
        ("opened", "warning"),
        ("worsened", "critical"),
        ("resolved", "critical"),
    ]


def test_a_leak_is_told_again_as_it_gets_much_worse_but_seldom(weeks):
    rows = weeks.frames["cart"].index
    weeks.frames["cart"]["queue"] += 0.5 * (rows - weeks.row(0.5)).to_numpy().clip(min=0)
    weeks.until(4)
    assert len(weeks.notices("opened")) == 1
    assert 2 <= len(weeks.notices("worsened")) <= 5


def test_an_open_incident_gives_its_current_value_in_readable_units(weeks, capsys):
    weeks.settings = 'metrics.queue.unit = "bytes"'
    weeks.plant("queue", 0.5, 6, 850)
    weeks.plant("queue", 0.5, DAY, 100)
    weeks.frames["cart"]["queue"] = weeks.frames["cart"]["queue"] * 1e6
    weeks.frames["cart"].loc[weeks.row(0.5), "queue"] = 1.2e9
    weeks.frames["cart"].loc[weeks.row(0.7) - 2 :, "queue"] = 151e6
    weeks.until(0.7)
    weeks.do("status")
    said = capsys.readouterr().out
    assert "queue 1.2 GB, expected about 50" in said
    assert "queue is now 151 MB" in said


def test_alerts_follow_the_alertmanager_that_prometheus_names(tmp_path):
    def names(port):
        return [each["labels"]["incident"] for each in json.loads(servers.get(port, "/api/v2/alerts"))]

    store, first, second = (servers.free_port() for _ in range(3))
    (tmp_path / "second").mkdir()
    url = f"http://127.0.0.1:{store}"
    settings = config.Config(
        by=["service"],
        prometheus=config.PrometheusSection(url=url, queries={"up": "up"}),
        alertmanager=config.AlertmanagerSection(),
    )
    [_, output] = destinations.outputs_of(settings, print, once=False)
    with (
        servers.web(lambda *_: (200, "")) as receiver,
        servers.alertmanager(tmp_path, first, receiver),
        servers.alertmanager(tmp_path / "second", second, receiver),
    ):
        with servers.prometheus(tmp_path, store, alertmanager=first) as prometheus:
            until(lambda: str(first) in servers.get(store, "/api/v1/alertmanagers"))
            output.send([notice(1)], [])
            file = tmp_path / "prometheus.yml"
            file.write_text(file.read_text().replace(str(first), str(second)))
            prometheus.running.send_signal(signal.SIGHUP)
            until(lambda: str(second) in servers.get(store, "/api/v1/alertmanagers"))
            output.send([notice(2)], [])
        output.send([notice(3)], [])  # Prometheus is down, which is just what must be told
        assert (names(first), sorted(names(second))) == (["1"], ["2", "3"])


def test_a_page_names_the_instance_to_blame(tmp_path, replay):
    weeks = Weeks(tmp_path, 1, ("a:1", "b:1", "c:1"), learnt=3)
    weeks.plant("queue", 0.5, 12, 300, "b:1")
    frames = (frame.rename(columns={"service": "instance"}).assign(job="shop") for frame in weeks.frames.values())
    servers.backfill(tmp_path, *frames)
    with servers.prometheus(tmp_path, port := servers.free_port()):
        settings = f'by = ["job"]\ninterval = "5m"\nsince = {weeks.time(0)}\n[prometheus]\n'
        settings += f'url = "http://127.0.0.1:{port}"\nqueries.queue = "sum by (job) (queue)"'
        with replay(settings) as monitor:
            monitor.until(weeks.stamps[weeks.row(0.52)])
    assert [each["culprit"] for each in weeks.notices("opened")] == ["on instance b:1"]


def test_what_has_fallen_to_nearly_nothing_is_one_incident(weeks):
    frame = weeks.frames["cart"]
    frame.loc[weeks.row(0.5) :, "latency"] = weeks.rng.uniform(0, 0.03, len(frame) - weeks.row(0.5))
    assert weeks.until(4) == [(0.5, "latency")]


def test_a_change_in_the_wrong_direction_does_not_page_as_it_recovers(weeks):
    weeks.settings = 'metrics.latency.direction = "up"'
    for day in (0.3, 1.1, 2.5, 3.2):
        weeks.plant("latency", day, 40, -40)
    assert weeks.until(4) == []
