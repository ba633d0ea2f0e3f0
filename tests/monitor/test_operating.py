"""As an operator uses it: one line to start, status, a reload, accepting, cron, and outputs that refuse."""

import json
import os
import signal
import time
import urllib.parse
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import prometheus_client
import pytest
import servers
from monitoring import Bench, notice
from msgspec.structs import astuple
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from servers import until

from amiss import samples
from amiss.monitor import checkpoint, config, config_file
from amiss.monitor.http import Service
from amiss.monitor.outputs import delivery, destinations
from amiss.monitor.sources.host import Host

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy" / "grafana.json").read_text())


class Shop:
    """A service's metrics, for the real client library to export."""

    def __init__(self):
        self.is_slow, self.rng, self.last = False, np.random.default_rng(0), time.time()
        self.fast = self.slow = self.leak = 0.0

    def collect(self):
        elapsed, self.last = time.time() - self.last, time.time()
        self.fast, self.slow = (
            self.fast + elapsed * (100 if self.is_slow else 990),
            self.slow + elapsed * (900 if self.is_slow else 10),
        )
        self.leak += self.rng.random() / 100
        requests = CounterMetricFamily("http_requests", "", labels=["code"])
        requests.add_metric(["200"], total := self.fast + self.slow)
        yield requests
        buckets = [("0.1", self.fast), ("2.5", total), ("+Inf", total)]
        yield HistogramMetricFamily("http_request_duration_seconds", "", buckets, sum_value=self.fast / 20 + self.slow)
        yield GaugeMetricFamily("heap_bytes", "", 1e6 + self.leak)
        yield GaugeMetricFamily("build_info", "", 1)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, registry = tmp_path_factory.mktemp("world"), prometheus_client.CollectorRegistry()
    world = SimpleNamespace(folder=folder, shop=Shop(), delivered=[], own=servers.free_port())
    registry.register(world.shop)
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    world.store, world.manager = servers.free_port(), servers.free_port()
    world.url, world.environment = f"http://127.0.0.1:{world.store}", os.environ | {"XDG_STATE_HOME": str(folder)}

    def receive(_, body):
        world.delivered += json.loads(body)["alerts"]
        return 200, ""

    with (
        servers.web(receive) as receiver,
        servers.alertmanager(folder, world.manager, receiver),
        servers.prometheus(folder, world.store, {"shop": [exporter.server_port]}, alertmanager=world.manager),
    ):
        until(lambda: value(world, "count_over_time(heap_bytes[1h]) > 250"))
        yield world
    exporter.shutdown()
    exporter.server_close()


def value(world, query):
    answer = servers.get(world.store, "/api/v1/query?query=" + urllib.parse.quote(query))
    return [float(each["value"][1]) for each in json.loads(answer)["data"]["result"]]


def firing(world):
    return json.loads(servers.get(world.manager, "/api/v2/alerts"))


@pytest.mark.xdist_group("operating")
def test_from_one_line_a_fault_fires_once_stays_and_resolves_through_a_reload(world, command):
    def run(*arguments, status=0):
        return command(*arguments, "--prometheus", world.url, env=world.environment, status=status).stdout

    with servers.monitor(world.folder, "--prometheus", world.url, env=world.environment) as monitor:
        until(lambda: "Watching 1 group" in monitor.log.read_text())
        said = monitor.log.read_text()
        assert all(name in said for name in ("duration_seconds_p95", "http_requests_rate", "error_ratio", "heap_bytes"))
        assert "build_info" not in said
        [file] = world.folder.glob("amiss/*/watch.toml")
        assert "counters" not in command("info", file.with_name("model.amiss")).stdout  # heap_bytes only rises

        world.shop.is_slow = True
        until(lambda: firing(world)[1:])
        alert, worse = sorted(firing(world), key=lambda each: "worsened" in each["labels"])
        assert alert["labels"]["severity"] == "warning"
        assert worse["labels"] == alert["labels"] | {"severity": "critical", "worsened": "1"}
        assert (alert["labels"]["job"], alert["labels"]["metric"]) == ("shop", "http_request_duration_seconds_p95")
        assert "open: incident 1 in shop" in run("status")

        good = file.read_text()
        for wrong in ("rate = 7\n" + good, good.replace("(up)", "(up")):
            file.write_text(wrong)
            before = monitor.log.read_text().count("not reloaded")
            monitor.running.send_signal(signal.SIGHUP)
            until(lambda before=before: monitor.log.read_text().count("not reloaded") > before)
        file.write_text(good.replace('"heap_bytes"', '"heap"') + f"\n[exporter]\nport = {world.own}\n")
        monitor.running.send_signal(signal.SIGHUP)
        until(lambda: 'amiss_expected_high{job="shop",metric="heap"}' in servers.get(world.own, "/metrics"))
        assert "heap_bytes" not in servers.get(world.own, "/metrics")
        assert {each["fingerprint"] for each in firing(world)} == {alert["fingerprint"], worse["fingerprint"]}

        world.shop.is_slow = False
        until(lambda: [each["status"] for each in world.delivered].count("resolved") == 2)
        assert sorted((each["status"], each["fingerprint"]) for each in world.delivered) == sorted(
            (status, each["fingerprint"]) for status in ("firing", "resolved") for each in (alert, worse)
        )
        assert "Accepted" in run("accept", "--incident", "1")
        run("accept", "--incident", "99", status=2)
        later = [(pd.Timestamp.now("UTC") + pd.Timedelta(hours=hours)).isoformat() for hours in (1, 2)]
        assert "No new incident is told" in run("accept", "--from", later[0], "--to", later[1])
        run("accept", "--from", "+90m", "--to", "+3h")
        assert monitor.stop() == 0
    assert "NOT running" in (page := run("status", status=1))
    assert page.count("deploy window in all groups") == 1


@pytest.mark.xdist_group("operating")
def test_what_it_finds_can_be_written_as_a_file(world, command, tmp_path):
    command("watch", "--prometheus", world.url, "--write", "found.toml")
    found = config_file.load(str(tmp_path / "found.toml"))
    assert found.alertmanager.urls is None
    assert (found.metrics["heap_bytes"].direction, found.metrics["up"].least_change.size) == ("up", 0)
    assert all(value(world, query) for query in found.prometheus.queries.values())
    assert "is there already" in command("watch", "--prometheus", world.url, "--write", "found.toml", status=2).stderr


def test_the_dashboard_draws_the_range_and_shows_a_stopped_monitor(tmp_path):
    def panel(kind, title):
        [found] = [each for each in DASHBOARD["panels"] if each["type"] == kind and title in each["title"]]
        queries = [
            target["expr"].replace(', $by="$group"', "").replace("$metric", "processes") for target in found["targets"]
        ]
        return [number for query in queries for number in value(world, query)]

    own, world = servers.free_port(), SimpleNamespace(store=servers.free_port())
    (tmp_path / "watch.toml").write_text(f'state = "state"\ninterval = "20ms"\nlearn = "1s"\nexporter.port = {own}')
    with servers.prometheus(tmp_path, world.store, [own]), servers.monitor(tmp_path, "watch.toml") as monitor:
        until(lambda: value(world, "amiss_expected"))
        assert panel("stat", "healthy") == [1]
        assert value(world, "amiss_expected_low < amiss_expected < amiss_expected_high")
        monitor.stop()
        until(lambda: panel("stat", "healthy") == [0])
        assert panel("stat", "Open incidents") == panel("timeseries", "expected range") == []
    assert all(
        target["instant"] for each in DASHBOARD["panels"] if each["type"] == "stat" for target in each["targets"]
    )


def test_from_cron_an_alert_outlasts_the_wait_for_the_next_run(tmp_path, shop, command):
    today = samples.metrics()[1]
    with (
        servers.web(lambda *_: (200, "")) as receiver,
        servers.alertmanager(tmp_path, port := servers.free_port(), receiver),
    ):
        settings = (
            f"state = 's'\nmodel = '{shop / 'shop.amiss'}'\nalertmanager.urls = ['http://127.0.0.1:{port}']\n[stdin]"
        )
        (tmp_path / "watch.toml").write_text(settings)
        command("watch", "watch.toml", "--once", input=today.to_json(orient="records", lines=True, date_format="iso"))
        alerts = [each for each in firing(SimpleNamespace(manager=port)) if each["labels"]["service"] == "cart"]
    assert min(pd.Timestamp(alert["endsAt"]) for alert in alerts) > pd.Timestamp.now("UTC") + pd.Timedelta(days=1)


@pytest.mark.parametrize("status", [400, 410])
def test_a_webhook_that_refuses_for_good_is_down_and_says_why(tmp_path, caplog, status):
    asked = []
    with servers.web(lambda request, _: asked.append(1) or (status, f"channel_is_archived at {request.path}")) as port:
        queue = delivery.DeliveryQueue(
            destinations.Webhook(Service("it", f"http://127.0.0.1:{port}/T0KEN", 5)), tmp_path / "r"
        )
        queue.post([notice(1)], [])
        queue.finish(time.monotonic() + 10)
    assert (len(asked), queue.dropped) == (1, 1)
    assert queue.failure == f"it answered {status} channel_is_archived at /…"
    assert queue.failure in caplog.text


def test_a_webhook_is_left_alone_for_as_long_as_it_asks(tmp_path):
    times = []

    def answer(*_):
        times.append(time.monotonic())
        return (200, "") if times[1:] else (429, "", ("Retry-After", "2"))

    with servers.web(answer) as port:
        queue = delivery.DeliveryQueue(
            destinations.Webhook(Service("it", f"http://127.0.0.1:{port}", 5)), tmp_path / "r"
        )
        queue.post([notice(1)], [])
        until(lambda: queue.delivered)
        queue.finish(0)
    assert times[1] - times[0] >= 2
    assert not queue.failure


def test_this_machine_has_open_files():
    assert Host(config.Config(interval=0.01)).take(1)["open_files"].item() > 0


def test_a_checkpoint_writes_the_rows_and_restores_all_that_they_did(tmp_path):
    def size(paths):
        return sum(path.stat().st_size for path in paths)

    services = tuple(f"service{k}-bcdfg" for k in range(12))
    bench = Bench(state=str(tmp_path), silent_after=20)
    checkpoint.make_folder(tmp_path)
    bench.feed(520, services)
    (checkpoints := checkpoint.Checkpoints(bench.registry)).save(bench.registry.clock.seconds, [])
    written = {path: path.read_bytes() for path in tmp_path.glob("m*")}
    bench.feed(1, services)
    checkpoints.save(bench.registry.clock.seconds, [])
    assert size((tmp_path / "journal").iterdir()) < size(written) / 50
    services = ("service0-ghjkl", *services[1:])
    for _ in range(4):
        bench.feed(15, services, latency=np.tile(np.arange(12) == 3, 15) * 40)
        checkpoints.save(bench.registry.clock.seconds, [])
    assert written == {path: path.read_bytes() for path in written}

    again = Bench(state=str(tmp_path), silent_after=20)
    again.registry, again.now = checkpoint.restore(again.config, again.registry.source)[0], bench.now
    assert set(again.registry.fleet.baselines.by_key) == {(name,) for name in services}
    bench.rng = np.random.default_rng(0)
    assert again.feed(60, services) == bench.feed(60, services) == [("resolved", ("service3-bcdfg",), "latency")]
    for key, state in bench.registry.fleet.checker.states.items():
        restored, kept = again.registry.fleet.checker.states[key].track.detector, state.track.detector
        np.testing.assert_array_equal(restored.memory, kept.memory)
        assert [each.tobytes() for each in astuple(restored.forecast)] == [
            each.tobytes() for each in astuple(kept.forecast)
        ]
        assert repr(again.registry.fleet.groups[key]) == repr(bench.registry.fleet.groups[key])
