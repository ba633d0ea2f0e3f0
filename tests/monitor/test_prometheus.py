"""What real Prometheus and VictoriaMetrics servers hold, and what the monitor makes of it."""

import time

import numpy as np
import pandas as pd
import pytest
import servers
from servers import told

import amiss
from amiss.cli import main
from amiss.errors import AmissError
from amiss.monitor.groups import answering, families
from amiss.monitor.sources import promql

START = pd.Timestamp("2026-03-02")


def at(minute):
    return START + pd.Timedelta(minutes=minute)


def rows(first=0, last=1500, seed=0, **columns):
    """A row a minute. A number is a metric's level, and a text a label."""
    rng, minutes = np.random.default_rng([seed, first]), np.arange(first, last)
    made = {
        name: each if isinstance(each, str) else rng.normal(each, 1, len(minutes)) for name, each in columns.items()
    }
    return pd.DataFrame({"timestamp": START + pd.to_timedelta(minutes, "min"), **made}, index=minutes)


def raised(frame, column, first, last, by=40):
    frame.loc[first : last - 1, column] += by
    return frame


def idle(frame):
    frame.loc[frame.index % 200 < 4, ["idle_errors", "idle_requests"]] = 0
    return frame


PAST = [
    # A pod is replaced, and for two minutes both report.
    rows(0, 1102, service="api", pod="api-1", lap_cpu=50),
    raised(rows(1100, service="api", pod="api-2", lap_cpu=50), "lap_cpu", 1300, 1310),
    rows(service="api", lap_other=20),
    raised(rows(service="api", case_cpu=50), "case_cpu", 1300, 1310, 850),
    rows(service="API", case_cpu=900),
    *(rows(service="api", core=core, seed=1, core_cpu=level) for core, level in (("0", 900), ("1", 500))),
    raised(rows(service="api", core="2", core_cpu=10), "core_cpu", 1300, 1310),
    *(rows(service=name, seed=len(name), gone_cpu=50) for name in ("api", "db")),
    *(rows(*span, service=name, gone_queue=9) for name in ("api", "db") for span in ((0, 1200), (1300, 1500))),
    rows(0, 1100, pod="web-7d9f8b6c5-x2x4z", pod_cpu=50),
    raised(rows(1102, pod="web-5c6d7f8b9-k8s2m", pod_cpu=50), "pod_cpu", 1120, 1130),
    rows(0, 300, pod="db-7d9f8b6c5-bcdfg", pod_cpu=500),
    rows(300, 990, pod="db-6d9f8b6c5-ghjkl", pod_cpu=500),
    rows(990, pod="db-8d9f8b6c5-mnpqr", pod_cpu=500),
    rows(0, 1200, pod="mail-7d9f8b6c5-tvwxz", pod_cpu=5),
    rows(1100, pod="new-7d9f8b6c5-tvwxz", pod_cpu=9000),
    raised(raised(rows(service="api", edit_cpu=50, edit_ram=700, edit_wait=20), "edit_cpu", 1050, 1500),
           "edit_wait", 1400, 1410),
    raised(rows(service="db", edit_cpu=50, edit_ram=700, edit_wait=20), "edit_ram", 1150, 1350),
    raised(rows(service="api").assign(leak_mb=100 + np.random.default_rng(0).random(1500).cumsum() / 50),
           "leak_mb", 1300, 1500, 900),
    raised(raised(rows(service="api", window_cpu=50), "window_cpu", 1110, 1120), "window_cpu", 1310, 1500),
    rows(service="a", away_cpu=50),
    rows(service="b", away_cpu=50).drop(range(1100, 1160)),
    rows(service="api", code="200", code_rate=50),
    *(rows(service="db", code=code, code_rate=5) for code in ("200", "500")),
    rows(1100, service="api", code="500").assign(code_rate=lambda frame: 20.0 * (frame.index < 1130)),
    raised(raised(rows(service="api", mid_cpu=50, mid_ram=9), "mid_cpu", 1001, 1400), "mid_cpu", 1460, 1470),
]  # fmt: skip


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    servers.backfill(folder := tmp_path_factory.mktemp("prometheus"), *PAST)
    with servers.prometheus(folder, port := servers.free_port()):
        yield port


def settings(port, by="service", more="", **queries):
    """In a query, `@name` is a metric without Prometheus's lookback."""
    lines = "".join(
        f"{name} = '{query}'\n".replace("@", "last_over_time(").replace("$", "[30s])")
        for name, query in queries.items()
    )
    return f'by = ["{by}"]\nhistory = "1000m"\n{more}\n[prometheus]\nurl = "http://127.0.0.1:{port}"\n[prometheus.queries]\n{lines}'


@pytest.mark.parametrize("query", ["@lap_cpu$", "@lap_other$ * 0 + on (service) @lap_cpu$"])
def test_series_that_overlap_cost_at_most_their_minutes(port, replay, tmp_path, query):
    """The second query is an error to Prometheus while they overlap."""
    file = settings(port, cpu=query, other="@lap_other$")
    with replay(file) as monitor:
        monitor.until(at(1000)).until(at(1101))
    with replay(file) as monitor:
        monitor.until(at(1400))
    assert told(tmp_path) == [("api", "cpu")]
    assert servers.notices(tmp_path)[0]["start"] == "2026-03-02T21:40:00Z"


def test_names_that_differ_in_case_are_two_groups(port, replay, tmp_path):
    with replay(settings(port, cpu="case_cpu")) as monitor:
        monitor.until(at(1000)).until(at(1400))
    assert told(tmp_path) == [("api", "cpu")]
    model, rows = (
        amiss.load(tmp_path / "state" / "model.amiss"),
        pd.concat(PAST[3:5]).rename(columns={"case_cpu": "cpu"}),
    )
    assert set(amiss.incidents(model.check(rows))["service"]) == {"api"}


def test_the_series_of_one_query_are_metrics_of_their_own(port, replay, tmp_path):
    with replay(settings(port, cpu="core_cpu")) as monitor:
        monitor.until(at(1000)).until(at(1400))
    assert told(tmp_path) == [("api", 'cpu{core="2"}')]


def test_useless_queries_are_named_at_the_start_and_work_once_mended(port, replay, tmp_path, caplog):
    with replay(settings(port, cpu="edit_ram", wait="edit_wiat", total="sum(edit_wait)")) as monitor:
        monitor.until(at(1000))
    assert "prometheus.queries.wait gives no series" in caplog.text
    assert "prometheus.queries.total has no label 'service'" in caplog.text
    with replay(settings(port, cpu="edit_ram", wait="edit_wait")) as monitor:
        monitor.until(at(1010)).until(at(1450))
    assert ("api", "wait") in told(tmp_path)


def test_a_label_that_no_series_has_stops_the_start(port, replay):
    with (
        pytest.raises(AmissError, match="servce; did you mean 'service'"),
        replay(settings(port, "servce", cpu="edit_cpu")) as monitor,
    ):
        monitor.until(at(1000))


def test_a_native_histogram_is_named(replay, caplog):
    """Debian's Prometheus cannot be given a past of these, so its answer is written out."""
    series = '{"metric": {"service": "api"}, "histograms": [[1772409600, {"count": "3", "sum": "1.5"}]]}'
    answer = f'{{"status": "success", "data": {{"resultType": "matrix", "result": [{series}]}}}}'
    with servers.web(lambda *_: (200, answer)) as port, replay(settings(port, wait="wait_seconds")) as monitor:
        monitor.until(at(1000))
    assert "prometheus.queries.wait gives a native histogram" in caplog.text


@pytest.mark.parametrize("tick", [60, 3000])
def test_a_query_that_stops_is_one_incident_and_no_group_pages(port, replay, tmp_path, tick):
    with replay(settings(port, cpu="@gone_cpu$", queue="@gone_queue$")) as monitor:
        monitor.until(at(1000)).until(at(1180)).until(at(1350), tick)
    assert told(tmp_path) == told(tmp_path, "resolved") == [("queue",)]
    assert "since 2026-03-02T20:00:00Z" in servers.notices(tmp_path)[0]["reason"]


def test_a_renamed_pod_is_watched_at_once_and_only_a_lost_one_is_silent(port, replay, tmp_path):
    with replay(settings(port, "pod", cpu="@pod_cpu$")) as monitor:
        monitor.until(at(1000)).until(at(1090)).until(at(1250), 120)
        models = monitor.registry.fleet.baselines.by_key
    assert told(tmp_path) == [("web-5c6d7f8b9-k8s2m", "cpu"), ("mail-7d9f8b6c5-tvwxz", "silent")]
    assert {key[0][:5] for key in models} == {"web-5", "db-8d", "mail-"}
    assert models["db-8d9f8b6c5-mnpqr",].count > 980  # with the rows of the pods before it


@pytest.mark.parametrize(
    ("by", "first", "second", "are_siblings"),
    [
        ("pod", "cart-0", "cart-1", True),
        ("pod", "cart-api-7d9f8b6c5-x2x4z", "cart-api-59bcf4d6b7-qwrtz", True),
        ("pod", "cart-api-7d9f8b6c5-x2x4z", "cart-db-7d9f8b6c5-x2x4z", False),
        ("instance", "10.0.0.7:9100", "10.0.3.18:9100", True),
        ("instance", "10.0.0.7:9100", "10.0.0.7:5432", False),
        ("host", "web1.example.org", "db1.example.org", False),
        ("service", "service1", "service2", False),
        ("service", "pay-eu", "pay-us", False),
    ],
)
def test_which_groups_are_siblings(by, first, second, are_siblings):
    assert (families.family_of((by,), (first,)) == families.family_of((by,), (second,))) == are_siblings


def test_a_changed_file_keeps_what_was_accepted_and_what_is_open(port, replay, tmp_path):
    with replay(settings(port, cpu="edit_cpu", ram="edit_ram", old="edit_wait * 3", edited="edit_wait * 2")) as monitor:
        monitor.until(at(1000)).until(at(1100))
        assert "Accepted 51 rows" in answering.carry_out(
            monitor.registry, answering.Request("accept", "1"), time.time()
        )
        monitor.until(at(1200))
    with replay(settings(port, new="edit_wait", edited="edit_wait * 500", ram="edit_ram", cpu="edit_cpu")) as monitor:
        monitor.until(at(1300), 1200)
        assert [each.cause for each in monitor.registry.open_incidents()] == ["ram"]
        assert [each.name for each in monitor.registry.fleet.schema.columns] == ["cpu", "ram", "new", "edited"]
        monitor.until(at(1490))
    opened = [each for each in servers.notices(tmp_path) if each["event"] == "opened"]
    assert [(each["group"]["service"], each["start"][11:16]) for each in opened] == [
        ("api", "17:30"),
        ("db", "19:10"),
        ("api", "23:20"),
    ]
    assert "new " in opened[-1]["reason"]
    assert "edited " in opened[-1]["reason"]
    assert len(told(tmp_path, "resolved")) == 3
    assert "columns: cpu, ram, new, edited" in repr(amiss.load(tmp_path / "state" / "model.amiss"))


def test_a_gauge_that_rose_while_it_was_learnt_is_no_counter(port, replay, tmp_path):
    with replay(settings(port, memory="leak_mb")) as monitor:
        assert "counters" in "".join(
            monitor.until(at(1000)).registry.fleet.baselines.describe()
        )  # the past has no metadata
    with replay(settings(port, more='metrics.memory.type = "gauge"', memory="leak_mb")) as monitor:
        assert "counters" not in "".join(monitor.until(at(1001)).until(at(1400)).registry.fleet.baselines.describe())
        assert monitor.registry.open_incidents()[-1].reason.startswith("memory 1,01")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('avg by (job) (memory{path="rate(x)"})', False),
        ("sum(sent) by (job)", True),
        ("wait_count offset 5m", True),
        ("sum(rate(sent[5m]))", False),
        ("sent / wait_count", None),
        ("recorded:thing", None),
        ('avg by (job) ({__name__="memory", job="a"})', False),
    ],
)
def test_the_metadata_tells_counters(query, expected):
    assert promql.is_counter(query, {"memory": "gauge", "sent": "counter", "wait": "histogram"}) is expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('min by (job) (disk_avail_bytes{path="/a_seconds"} offset 5m)', "bytes"),
        ('avg({"heap.bytes", job="a"})', "bytes"),
        ("total_bytes - free_bytes > 0", "bytes"),
        ("increase(sent_bytes_total[1h])", "bytes"),
        ("rate(sent_bytes_sum[2m]) / rate(sent_bytes_count[2m])", "bytes"),
        ("sum(rate(sent_bytes_total[2m])) by (job)  # a / b", "bytes/s"),
        ("rate(in_bytes_total[2m]) + rate(out_bytes_total[2m]) or vector(0)", "bytes/s"),
        ("histogram_quantile(0.95, sum by (le) (rate(wait_seconds_bucket[2m])))", "seconds"),
        ("histogram_quantile(0.95, sum(rate(wait_seconds[2m])))", "seconds"),
        ('sum(rate(served{code="500"}[2m])) / sum(rate(served[2m]))', "ratio"),
        ("1 - avail_bytes / size_bytes", "ratio"),
        ("avg(hit_ratio)", "ratio"),
        ("sum(hit_ratio)", ""),
        ("rate(cpu_seconds_total[2m])", ""),
        ("rate(sent_bytes_count[2m])", ""),
        ("8 * rate(sent_bytes_total[2m])", ""),
        ("100 * avail_bytes / size_bytes", ""),
        ("heap_bytes / 1024", ""),
        ("abs(heap_bytes) ^ abs(heap_bytes)", ""),
        ("heap_bytes > bool 5", ""),
        ("heap_bytes or wait_seconds", ""),
        ("count(heap_bytes)", ""),
        ("rate(orders_total[2m]) / rate(visits_total[2m])", ""),
        ("process_start_time_seconds", ""),
        ("job:sent_bytes:rate5m", ""),
        ("(" * 5000 + "heap_bytes" + ")" * 5000, ""),
        ("sum(", ""),
        ("", ""),
    ],
    ids=lambda text: text[:60],
)
def test_what_a_query_measures(query, expected):
    assert promql.measure_of(query) == (expected or None)


def test_a_range_in_the_future_is_not_learnt_and_does_not_page(port, replay, tmp_path):
    with replay(settings(port, cpu="window_cpu")) as monitor:
        registry = monitor.until(at(1000)).until(at(1100)).registry
        source, count = registry.source, registry.fleet.baselines.groups[0].count
        source.delay = 30

        def accept(first, last):
            request = answering.Request("accept", None, ("api",), at(first).timestamp(), at(last).timestamp())
            return answering.carry_out(registry, request, at(1100).timestamp())

        assert accept(1090, 1130).startswith("Accepted 10 rows of api as normal. No new incident of api is told")
        accept(1300, 1330)
        assert registry.fleet.baselines.groups[0].count == count + 10
        assert monitor.until(at(1330)).registry.open_incidents() == []
        monitor.until(at(1340))
    assert told(tmp_path) == [("api", "cpu")]  # what is still amiss after its window


def test_a_short_history_is_learnt_again_as_it_grows_but_not_its_incidents(port, replay, tmp_path):
    with replay(settings(port, more='learn = "2h"', cpu="@pod_cpu$", by="pod").replace("1000m", "2d")) as monitor:
        model = monitor.until(at(150)).until(at(1400), 1800).registry.fleet.baselines.by_key["web-5c6d7f8b9-k8s2m",]
    assert 1150 < model.count < 1250
    assert not model.detector.encoder.scales[3, 0] > 60  # the fault reached 90
    assert ("web-5c6d7f8b9-k8s2m", "cpu") in told(tmp_path)


def test_victoria_metrics_drops_the_points_of_an_idle_service(replay, tmp_path):
    frame = idle(raised(rows(service="api", idle_errors=10, idle_requests=500), "idle_errors", 1450, 1460))
    with servers.victoria_metrics(tmp_path, frame) as port:
        assert "NaN" not in servers.get(port, f"/api/v1/query?query=idle_errors/idle_requests&time={at(1).timestamp()}")
        with replay(settings(port, ratio="idle_errors / idle_requests", requests="idle_requests")) as monitor:
            monitor.until(at(1000)).until(at(1490), 1800)
    assert told(tmp_path) == [("api", "ratio")]


def test_headers_are_sent_and_a_secret_one_is_never_shown(tmp_path, monkeypatch, capsys):
    seen = []

    def answer(request, _):
        seen.append((request.headers["X-Scope-OrgID"], request.headers["X-Key"]))
        return 403, f"no such key: {request.headers['X-Key']}"

    monkeypatch.setenv("KEY", "s3cret")
    with servers.web(answer) as port:
        headers = '[prometheus]\nheaders = {X-Scope-OrgID = "shop"}\nheaders_env = {X-Key = "KEY"}'
        (tmp_path / "watch.toml").write_text(
            'state = "state"\n' + settings(port, cpu="up").replace("[prometheus]", headers)
        )
        assert main(["watch", str(tmp_path / "watch.toml"), "--once"]) == 2
    assert seen == [("shop", "s3cret")]
    assert "no such key: …" in capsys.readouterr().err


def events(folder):
    return [(each["event"], each["cause"]) for each in servers.notices(folder)]


def test_a_silence_that_ended_while_the_monitor_was_away_is_told(port, replay, tmp_path):
    with replay(settings(port, cpu="@away_cpu$")) as monitor:
        monitor.until(at(1000)).until(at(1400))
    assert events(tmp_path) == [("opened", "silent"), ("resolved", "silent")]
    assert told(tmp_path) == [("b", "silent")]


def test_a_first_error_resolves_though_its_series_stays_at_zero(port, replay, tmp_path):
    with replay(settings(port, rate="code_rate")) as monitor:
        monitor.until(at(1000)).until(at(1400), tick=600)
    assert [event for event, _ in events(tmp_path)] == ["opened", "worsened", "resolved"]


def test_a_query_that_is_edited_during_its_incident_does_not_learn_the_fault(port, replay, tmp_path):
    with replay(settings(port, cpu="mid_cpu", ram="mid_ram")) as monitor:
        monitor.until(at(1000)).until(at(1380))
    with replay(settings(port, cpu="1 * mid_cpu", ram="mid_ram")) as monitor:
        monitor.until(at(1381)).until(at(1500), tick=600)
        assert monitor.registry.fleet.groups["api",].faults
    opened = [each["start"] for each in servers.notices(tmp_path) if each["event"] == "opened"]
    assert len(opened) == 3  # the fault, the same under its new query, and the next one
    assert opened[-1] == "2026-03-03T00:20:00Z"


@pytest.mark.parametrize("minutes", [2, 45])
def test_a_restart_of_prometheus_pages_nobody(replay, tmp_path, minutes):
    seconds, rng = np.arange(0, 400 * 60, 15), np.random.default_rng(0)
    frames = [
        pd.DataFrame({"timestamp": START + pd.to_timedelta(seconds, "s"), "service": name, "up": 1.0}).assign(
            served=rng.poisson(np.where((name == "a") & (seconds // 300 == 76), 100, 750)).cumsum().astype(float)
        )[(seconds < 300 * 60) | (seconds >= (300 + minutes) * 60)]
        for name in "abc"
    ]
    servers.backfill(tmp_path, *frames)
    file = settings(port := servers.free_port(), rate="rate(served[2m])", up="up")
    with servers.prometheus(tmp_path, port), replay(file) as monitor:
        monitor.until(at(290)).until(at(299)).until(at(300 + minutes + 1)).until(at(399), tick=60)
    assert told(tmp_path) == [("a", "rate")]
    assert servers.notices(tmp_path)[0]["start"] > "2026-03-02T06:19"


def test_from_cron_a_source_that_stays_down_is_told(port, replay, tmp_path, command):
    with replay(settings(port, more="silent_after = 0.1", cpu="away_cpu")) as monitor:
        monitor.until(at(1000))
    (tmp_path / "notices.jsonl").write_text("")
    file = tmp_path / "watch.toml"
    file.write_text(file.read_text().replace(str(port), str(servers.free_port())))
    for _ in range(3):
        command("watch", file, "--once", status=2)
    assert events(tmp_path) == [("opened", "source")]
