"""What `--prometheus` makes of real servers: untidy pasts, a new node-exporter, and one that needs a password."""

import base64
import json
import re
import signal
import time
import tomllib
import urllib.parse
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import servers
from servers import told, until

from amiss.errors import AmissError
from amiss.monitor import config_file, running
from amiss.monitor.config import Access
from amiss.monitor.http import Service, Unavailable
from amiss.monitor.sources import catalogue, jobs, promql
from amiss.monitor.sources.discovery import discover
from amiss.monitor.sources.prometheus_api import Api, Metadata

pytestmark = pytest.mark.xdist_group("discovery")

ODD_JOB = 'it\'s "a.b\\c" (2)'
BCRYPT_OF_S3CRET = "$2b$04$abcdefghijklmnopqrstuuLZYjhNQAOdpbzt4WxWlUHjv1wsyH5DG"


class Past:
    """Series that end now. A number is a counter's rate a second, and a function makes a gauge's values."""

    def __init__(self):
        self.end, self.rng, self.frames = pd.Timestamp(int(time.time()), unit="s"), np.random.default_rng(0), []

    def add(self, job, metrics, spacing=15, hours=1.5, **labels):
        stamps = pd.date_range(end=self.end, periods=int(hours * 3600 / spacing), freq=f"{spacing}s")
        values = {
            name: each(len(stamps)) if callable(each) else each * spacing * np.arange(1.0, len(stamps) + 1)
            for name, each in metrics.items()
        }
        self.frames.append(pd.DataFrame({"timestamp": stamps, "job": job, **labels, **values}))

    def around(self, level):
        return lambda count: self.rng.normal(level, level / 50, count)


def still(level):
    return lambda count: np.full(count, float(level))


def histogram(name, rate):
    return {f"{name}_count": rate, f"{name}_sum": rate / 10}


def found_at(port):
    file, summary = discover(f"http://127.0.0.1:{port}")
    data = tomllib.loads(file)
    comments = file.partition("# Left out:")[2].replace("\n#   ", " ")
    reasons = {name: why for why, names in re.findall(r"- \w+ \((.*?)\): (.*)", comments) for name in names.split(", ")}
    return SimpleNamespace(
        port=port, file=file, summary=summary, data=data, queries=data["prometheus"]["queries"], left_out=reasons
    )


def api_at(port):
    return Api(Service("it", f"http://127.0.0.1:{port}", 5))


def values(found, name):
    return {each.metric["job"]: each.number for each in api_at(found.port).query(found.queries[name], found.end)}


STATUSES = {  # a label, a value for success, one for the client's fault, and one for the server's
    "istio_requests": ("response_code", "200", "404", "503"),
    "grpc_server_handled": ("grpc_code", "OK", "NotFound", "DeadlineExceeded"),
    "rpc_answers": ("rpc_grpc_status_code", "0", "5", "14"),
    "envoy_upstream_rq_xx": ("envoy_response_code_class", "2", "4", "5"),
    "traces_calls": ("status_code", "STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"),
    "payments": ("outcome", "success", "declined", "failure"),
    "express_hits": ("statusCode", "2xx", "4xx", "5xx"),
}


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """A backfilled store, which lists no targets and has no metadata."""
    past = Past()
    for name, (label, *statuses) in STATUSES.items():
        for status, rate in zip(statuses, (70, 20, 10), strict=True):
            past.add(name, {f"{name}_total": rate}, **{label: status})
    for status, rate in (("200", 30), ("500", 10)):
        labels = {"http_response_status_code": status}
        past.add("otel", histogram("http_server_request_duration_seconds", rate), **labels)
        for bound in ("0.5", "+Inf"):
            past.add("otel", {"http_server_request_duration_seconds_bucket": rate}, le=bound, **labels)

    past.add("shop", {"http_requests_total": 50}, code="200")
    past.add("shop", histogram("http_request_duration_seconds", 50) | histogram("db_query_duration_seconds", 170))
    past.add("shop", {"orders_created_total": 2, "rate_limit_errors_total": 1}, area_code="503")
    past.add("shop", {"sidekiq_queue_size": past.around(40), "kafka_consumer_records_lag_max": past.around(900)})
    past.add(
        "shop", {"orders_created_created": still(1.7e9), "last_backup_seconds": still(1.7e9), "app_info": still(1)}
    )
    past.add("small", {"node_network_flags": still(4099), "db_connections_max": still(100), "mail_queue": still(0)})
    past.add("small", {"disk_free_bytes": past.around(5e9), "mails_sent": 3, "carts": past.around(70)})
    for bound in ("1", "+Inf"):
        past.add("small", {"render_seconds_bucket": 5}, le=bound)

    for job, spacing in (("two-minutely", 120), (ODD_JOB, 300), ("hourly", 3600)):
        for status, rate in (("200", 3), ("502", 1)):
            past.add(job, {"http_requests_total": rate}, spacing, 9, status=status)
        past.add(job, {"sidekiq_queue_size": past.around(40)}, spacing, 9)

    servers.backfill(folder := tmp_path_factory.mktemp("untidy"), *past.frames)
    with servers.prometheus(folder, port := servers.free_port()):
        found = found_at(port)
        found.end = past.end.timestamp()
        yield found


def test_each_job_has_its_own_window_and_a_slow_one_slows_no_other(untidy):
    assert (untidy.data["interval"], untidy.data["prometheus"]["delay"]) == ("1m", "30s")
    assert untidy.queries["orders_created_rate"] == "sum by (job) (rate(orders_created_total[2m]))"
    assert 'rate(http_requests_total{job=~"two-minutely"}[8m])' in untidy.queries["http_requests_rate"]
    assert values(untidy, "http_requests_rate") == pytest.approx({"shop": 50, "two-minutely": 4, ODD_JOB: 4})
    for name in ("http_requests_rate", "sidekiq_queue_size"):
        series = api_at(untidy.port).query_range(untidy.queries[name], untidy.end - 3599, untidy.end, 60)
        assert {each.metric["job"]: len(each.values) for each in series} == {
            "shop": 60,
            "two-minutely": 60,
            ODD_JOB: 60,
        }


def test_a_job_that_cannot_be_watched_is_named_with_the_reason(untidy):
    assert "its samples are 60 min apart" in untidy.left_out["hourly"]
    assert any(line.startswith("  hourly is left out: its samples") for line in untidy.summary)


@pytest.mark.parametrize("name", STATUSES)
def test_errors_are_the_servers_share_of_the_requests(untidy, name):
    assert values(untidy, f"{name}_error_ratio") == pytest.approx({name: 0.1})
    assert untidy.data["metrics"][f"{name}_error_ratio"] == {"direction": "up"}


def test_a_histogram_gives_latency_traffic_and_errors(untidy):
    assert values(untidy, "http_server_request_duration_seconds_p95") == pytest.approx({"otel": 0.475})
    assert values(untidy, "http_server_request_rate") == pytest.approx({"otel": 40})
    assert values(untidy, "http_server_request_error_ratio") == pytest.approx({"otel": 0.25})
    assert values(untidy, "render_seconds_p95") == pytest.approx({"small": 0.95})


def test_each_job_may_name_its_status_otherwise_and_no_error_yet_is_zero(untidy):
    expected = {"shop": 0, "two-minutely": 0.25, ODD_JOB: 0.25}
    assert values(untidy, "http_requests_error_ratio") == pytest.approx(expected)
    assert "orders_created_error_ratio" not in untidy.queries  # its area code of 503 is no status


def test_the_values_and_not_the_words_leave_a_metric_out(untidy):
    assert untidy.queries.keys() >= {
        "orders_created_rate",
        "sidekiq_queue_size",
        "rate_limit_errors_rate",
        "kafka_consumer_records_lag_max",
        "mail_queue",
        "mails_sent_rate",
        "carts",
    }
    assert untidy.queries["disk_free_bytes"] == "min by (job) (disk_free_bytes)"
    assert untidy.data["metrics"]["disk_free_bytes"] == {"direction": "down"}
    assert "has not changed" in untidy.left_out["node_network_flags"]
    assert "a setting" in untidy.left_out["db_connections_max"]
    assert untidy.left_out["last_backup_seconds"] == "a clock"
    assert "a description" in untidy.left_out["app_info"]
    assert not untidy.queries.keys() & {*untidy.left_out, "orders_created_created"}


def test_the_same_requests_are_counted_once(untidy):
    assert "the same as another" in untidy.left_out["http_request_duration_seconds_count"]
    assert "http_request_rate" not in untidy.queries
    assert values(untidy, "db_query_rate") == pytest.approx({"shop": 170})


def test_what_each_query_measures_is_known(untidy):
    measures = {name: promql.measure_of(query) for name, query in untidy.queries.items()}
    by_suffix = {"_ratio": "ratio", "_seconds_p95": "seconds", "_seconds_mean": "seconds", "_bytes": "bytes"}
    assert measures == {
        name: next((by_suffix[end] for end in by_suffix if name.endswith(end)), None) for name in measures
    }


def test_a_fault_in_a_slowly_sampled_job_is_told(replay, tmp_path):
    past = Past()

    def requests(spacing, falls):
        def totals(count):
            is_down = falls & (np.arange(count, 0, -1) * spacing < 1200)
            return past.rng.poisson(np.where(is_down, 10, 50) * spacing).cumsum().astype(float)

        return {"requests_total": totals}

    for job, spacing in (("fast", 15), ("slow", 120), ("hourly", 3600)):
        past.add(job, requests(spacing, job == "slow"), spacing, hours=30)
    servers.backfill(tmp_path, *past.frames)
    with servers.prometheus(tmp_path, port := servers.free_port()), replay(found_at(port).file) as monitor:
        monitor.until(past.end - pd.Timedelta("4h")).until(past.end, tick=1800)
        assert set(monitor.registry.fleet.groups) == {("fast",), ("slow",)}
    assert told(tmp_path) == [("slow", "requests_rate")]


def test_dotted_names_are_watched(tmp_path):
    """On VictoriaMetrics, since Prometheus stores them only from version 3."""
    past = Past()
    for status, rate in (("200", 30), ("500", 10)):
        past.add("otel", histogram("http.server.request.duration", rate), **{"http.response.status_code": status})
    past.add("otel", {"queue.size": past.around(40), "queue_size": past.around(9)})
    with servers.victoria_metrics(tmp_path, *past.frames) as port:
        found = found_at(port)
        found.end = past.end.timestamp()
        assert values(found, "http_server_request_error_ratio") == pytest.approx({"otel": 0.25})
        assert values(found, "http_server_request_duration_mean") == pytest.approx({"otel": 0.1})
        assert values(found, "queue_size") == pytest.approx({"otel": 40}, rel=0.1)
        assert values(found, "other_queue_size") == pytest.approx({"otel": 9}, rel=0.1)


DECLARED = """\
# TYPE workers_total gauge
workers_total {}
# TYPE signups counter
signups 7
"""


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """A server that has only just begun to scrape."""
    folder, (node, port, manager) = tmp_path_factory.mktemp("new"), (servers.free_port() for _ in range(3))
    with servers.node_exporter(folder, node), servers.web(lambda *_: (200, DECLARED.format(time.time() % 9))) as app:
        jobs, intervals = {"node": [node], "app": [app], "slow": [node]}, {"node": "1s", "app": "1s", "slow": "1h"}
        with servers.prometheus(folder, port, jobs, alertmanager=manager, intervals=intervals) as server:
            until(lambda: len(api_at(port).query("count_over_time(up[1m]) > 1", time.time())) == 2)
            until(api_at(port).alertmanagers)
            yield SimpleNamespace(found=found_at(port), port=port, manager=manager, server=server, folder=folder)


def test_no_query_of_a_new_node_exporter_is_called_wrong(new, tmp_path):
    file = new.found.file.replace("\n[alertmanager]\n", "\n").replace('delay = "2s"', 'delay = "30s"')
    (tmp_path / "watch.toml").write_text(file.replace("[metrics]", "typo = 'node_lode5'\n[metrics]"))
    config = config_file.load(str(tmp_path / "watch.toml"))
    source = running.source_of(config)
    assert list(source.survey(time.time() - config.history, source.settled(time.time()))) == ["typo"]
    assert new.found.queries.keys() >= {"node_cpu_seconds_rate", "node_memory_MemAvailable_bytes", "node_load5"}
    assert not new.found.queries.keys() & {"node_network_flags", "node_memory_MemFree_bytes", "node_time_seconds"}


def test_the_declared_type_counts_for_more_than_the_name(new):
    assert new.found.queries["workers_total"] == "avg by (job) (workers_total)"
    assert new.found.queries["signups_rate"] == "sum by (job) (rate(signups[8s]))"


def test_a_declared_unit_tells_what_the_name_does_not():
    [metric] = catalogue.metrics_among({"disk.free"}, {"disk.free": Metadata("gauge", "By")})
    assert (metric.unit, metric.use) == ("bytes", catalogue.Use.ROOM)


def test_an_hourly_target_does_not_set_the_interval(new):
    assert (new.found.data["interval"], new.found.data["prometheus"]["delay"]) == ("4s", "2s")


def test_alertmanagers_are_asked_for_and_not_written_down(new, untidy):
    assert new.found.data["alertmanager"] == {}
    assert "alertmanager" not in untidy.data
    assert api_at(new.port).alertmanagers() == [f"http://127.0.0.1:{new.manager}"]

    settings, moved = new.folder / "prometheus.yml", servers.free_port()
    settings.write_text(settings.read_text().replace(f':{new.manager}"', f':{moved}"'))
    new.server.running.send_signal(signal.SIGHUP)
    assert until(lambda: api_at(new.port).alertmanagers() == [f"http://127.0.0.1:{moved}"])


def test_an_alertmanager_on_the_servers_own_machine_gets_that_machines_name():
    active = [{"url": "http://localhost:9093/am/api/v2/alerts"}, {"url": "https://am.example/api/v2/alerts"}]
    answer = json.dumps({"data": {"activeAlertmanagers": active}})
    server = SimpleNamespace(url="http://prometheus.example:9090", get=lambda _: answer)
    assert Api(server).alertmanagers() == ["http://prometheus.example:9093/am", "https://am.example"]


def test_credentials_are_used_and_only_their_names_are_written(tmp_path, monkeypatch):
    past = Past()
    past.add("shop", {"requests_total": 5})
    servers.backfill(tmp_path, *past.frames)
    (tmp_path / "web.yml").write_text(json.dumps({"basic_auth_users": {"amiss": BCRYPT_OF_S3CRET}}))
    monkeypatch.setenv("PASSWORD", "s3cret")
    monkeypatch.setenv("KEY", "h1dden")
    access = Access(user="amiss", password_env="PASSWORD", headers={"X-Org": "shop"}, headers_env={"X-Key": "KEY"})
    with servers.prometheus(tmp_path, port := servers.free_port(), more=[f"--web.config.file={tmp_path}/web.yml"]):
        with pytest.raises(Unavailable, match="401"):
            discover(f"http://127.0.0.1:{port}")
        file = discover(f"http://127.0.0.1:{port}", access).file
        (tmp_path / "watch.toml").write_text(file)
        config = config_file.load(str(tmp_path / "watch.toml"))
        frame = running.source_of(config).read(past.end.timestamp() - 600, past.end.timestamp()).frame
    assert frame["requests_rate"].tolist() == pytest.approx([5] * 10)
    assert (config.prometheus.headers, config.prometheus.headers_env) == (access.headers, access.headers_env)
    assert not re.search(f"s3cret|h1dden|{base64.b64encode(b'amiss:s3cret').decode()}", file)


def test_an_empty_server_is_named(tmp_path):
    with (
        servers.prometheus(tmp_path, port := servers.free_port()),
        pytest.raises(AmissError, match="no recent series with a label `job`; write a file"),
    ):
        discover(f"http://127.0.0.1:{port}")


def test_prometheus_itself_is_watched_only_if_nothing_else_is_there(tmp_path):
    port = servers.free_port()
    with (
        servers.web(lambda *_: (200, f"queue_size {time.time() % 7}\nprocess_open_fds {time.time() % 5}\n")) as shop,
        servers.prometheus(tmp_path, port, {"prometheus": [port], "shop": [shop]}),
    ):
        servers.until(lambda: "shop" in servers.get(port, "/api/v1/query?query=count_over_time(queue_size[1m])>30"))
        servers.until(lambda: "prometheus" in servers.get(port, "/api/v1/query?query=up"))
        found = discover(f"http://127.0.0.1:{port}")
        queries = tomllib.loads(found.file)["prometheus"]["queries"].values()
        answers = [servers.get(port, "/api/v1/query?query=" + urllib.parse.quote(query)) for query in queries]
    assert "  prometheus is left out: the monitor's own queries and alerts would change its load." in found.summary
    assert any('"job":"shop"' in each for each in answers)
    assert not any('"job":"prometheus"' in each for each in answers)
    alone = jobs.Job("prometheus", frozenset(jobs.MONITORING), 15, 0)
    assert not jobs.pace_of([alone]).why_not(alone)
