"""A real exporter, Prometheus and Alertmanager, and the monitor as a process: each is broken during an incident."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import servers
from servers import until

import amiss

SETTINGS = """
state = "state"
model = "shop.amiss"
by = ["service"]
rate = 0.001
interval = "100ms"
jsonl.path = "notices.jsonl"
exporter.port = {own}
alertmanager = {{urls = ["http://127.0.0.1:{manager}"], resend = "2s", labels.severity = "page"}}
[prometheus]
url = "http://127.0.0.1:{store}"
delay = "500ms"
queries = {{latency = "avg by (service) (latency)", cpu = "avg by (service) (cpu)"}}
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("world"), np.random.default_rng(0)
    world = SimpleNamespace(
        folder=folder, fault=0, delivered=[], ports={name: servers.free_port() for name in ("store", "manager", "own")}
    )

    def export(*_):
        values = {("latency", "api"): world.fault, ("latency", "db"): 0, ("cpu", "api"): 0, ("cpu", "db"): 0}
        return 200, "".join(
            f'{name}{{service="{at}"}} {rng.normal(50 + more, 1)}\n' for (name, at), more in values.items()
        )

    def receive(_, body):
        world.delivered += json.loads(body)["alerts"]
        return 200, ""

    normal = pd.DataFrame(rng.normal(50, 3, (2000, 2)), columns=["latency", "cpu"]).assign(service=["api", "db"] * 1000)
    amiss.fit(normal, by="service", ordered=True).save(folder / "shop.amiss")
    (folder / "watch.toml").write_text(SETTINGS.format(**world.ports))
    with (
        servers.web(export) as exporter,
        servers.web(receive) as receiver,
        servers.prometheus(folder, world.ports["store"], [exporter, world.ports["own"]]) as world.prometheus,
        servers.alertmanager(folder, world.ports["manager"], receiver) as world.alertmanager,
        servers.monitor(folder, "watch.toml") as world.monitor,
    ):
        until(lambda: 'amiss_p_value{service="api"}' in health(world))
        yield world


def health(world):
    return servers.get(world.ports["own"], "/metrics")


def firing(world):
    alerts = json.loads(servers.get(world.ports["manager"], "/api/v2/alerts"))
    return [alert["labels"] for alert in alerts if alert["labels"]["metric"] == "latency"]


def kill_the_monitor(world):
    world.monitor.stop("kill")
    time.sleep(1)
    world.monitor.start()
    until(lambda: 'amiss_incident_open{service="api"} 1' in health(world))


def stop_prometheus(world):
    world.prometheus.stop()
    until(lambda: "amiss_source_up 0" in health(world))
    assert firing(world)
    world.prometheus.start()
    until(lambda: "amiss_source_up 1" in health(world))


def stop_alertmanager(world):
    world.alertmanager.stop()
    before = until(
        lambda: (
            (page := health(world))
            and any("output_up" in line and line.endswith(" 0.0") for line in page.splitlines())
            and page
        )
    )
    until(lambda: health(world) != before)
    world.alertmanager.start()


def fill_the_disk(world):
    """No file of the monitor's may grow past 10 kB, which its state is far beyond."""
    process = psutil.Process(world.monitor.running.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (10_000, limits[1]))
    state = world.folder / "state" / "monitor.state"
    before = state.read_bytes()
    world.fault = 0
    until(lambda: "amiss_state_saved 0" in health(world))
    until(lambda: not firing(world))
    assert state.read_bytes() == before
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    until(lambda: "amiss_state_saved 1" in health(world))


NEEDS_RLIMIT = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="it limits another process's files")


@pytest.mark.xdist_group("world")
@pytest.mark.parametrize(
    "break_something",
    [kill_the_monitor, stop_prometheus, stop_alertmanager, pytest.param(fill_the_disk, marks=NEEDS_RLIMIT)],
)
def test_a_fault_fires_once_and_resolves(world, break_something):
    earlier, world.fault = len(servers.notices(world.folder)), 400
    [labels] = until(lambda: firing(world))
    assert (labels["service"], labels["metric"]) == ("api", "latency")
    until(lambda: any(each["labels"] == labels for each in world.delivered))
    until(lambda: servers.notices(world.folder)[-1]["event"] == "worsened")
    break_something(world)
    if world.fault:
        assert until(lambda: firing(world)) == [labels]
        until(lambda: world.delivered[-1]["labels"] == labels)
    world.fault = 0
    until(lambda: any(each["labels"] == labels and each["status"] == "resolved" for each in world.delivered))
    told = [(each["event"], each["incident"]) for each in servers.notices(world.folder)[earlier:]]
    assert told == [(event, labels["incident"]) for event in ("opened", "worsened", "resolved")]


@pytest.mark.xdist_group("world")
def test_accepting_a_second_monitor_scraping_and_stopping(world, command):
    config, world.fault = world.folder / "watch.toml", 300
    start = pd.Timestamp.now("UTC") + pd.Timedelta("500ms")
    until(lambda: firing(world))
    assert "another monitor" in command("watch", config, status=2).stderr
    assert "no group 'web'" in command("accept", config, "--group", "web", "--from", "1m", status=2).stderr
    assert "Accepted" in command("accept", config, "--group", "api", "--from", start.isoformat()).stdout
    until(lambda: not firing(world))
    assert servers.notices(world.folder)[-1]["note"] == "accepted as normal"
    until(lambda: '"service":"api"' in servers.get(world.ports["store"], "/api/v1/query?query=amiss_p_value%3E0.01"))
    assert world.monitor.stop() == 0
    assert (world.folder / "state").stat().st_mode & 0o777 == 0o700
