"""Which instance a page blames, on a real Prometheus."""

import time
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
import servers

from amiss.monitor.config import PrometheusSection
from amiss.monitor.http import Service
from amiss.monitor.sources import instances
from amiss.monitor.sources.prometheus import Prometheus
from amiss.monitor.sources.prometheus_api import Api

pytestmark = pytest.mark.xdist_group("instances")

STAMPS = pd.date_range("2026-03-02", periods=4 * 100, freq="15s")
START, END = STAMPS[4 * 90].timestamp(), STAMPS[4 * 98].timestamp()
IS_FAULTY = np.arange(len(STAMPS)) >= 4 * 88
ODD_JOB = 'a"} or vector(1) # \\'
FACTORS = {  # by which each instance's load changes. The first is much the busiest.
    "one": (1, 1, 9, 1),
    "two": (1, 9, 8, 1),
    "most": (1, 9, 9, 9),
    "all": (2, 2, 2, 2),
    "none": (1, 1, 1, 1),
    "fall": (1, 0.1, 1, 1),
    "gone": (1, 1, 1, np.nan),
    "alone": (9,),
    ODD_JOB: (1, 9, 1, 1),
}


def frames():
    rng = np.random.default_rng(0)
    for job, factors in FACTORS.items():
        for place, factor in enumerate(factors):
            usual = rng.normal(100 if place else 1000, 2, len(STAMPS))
            load = usual * np.where(IS_FAULTY, factor, 1)
            common = {"timestamp": STAMPS, "job": job, "instance": f"10.0.0.{place}:9100"}
            yield pd.DataFrame({**common, "code": "500", "load": load, "served_total": load.cumsum()})
            if job == "one":
                yield pd.DataFrame({**common, "code": "200", "load": usual, "served_total": 50 * usual.cumsum()})
                yield pd.DataFrame({**common, "le": "1", "wait_bucket": usual.cumsum()})
                for bound in ("10", "+Inf"):
                    yield pd.DataFrame({**common, "le": bound, "wait_bucket": load.cumsum()})


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    servers.backfill(folder := tmp_path_factory.mktemp("instances"), *frames())
    with servers.prometheus(folder, port := servers.free_port()):
        yield port


def culprit(port, query, group=("one",), column="it", is_fall=False, by=("job",)):
    api = Api(Service("it", f"http://127.0.0.1:{port}", 20))
    source = Prometheus(api, PrometheusSection(url="", queries={"it": query}), by, 60)
    return source.culprit(group, column, START, END, is_fall)


@pytest.mark.parametrize(
    ("job", "is_fall", "expected"),
    [
        ("one", False, "on instance 10.0.0.2:9100"),
        ("one", True, ""),
        ("two", False, "on instances 10.0.0.1:9100 and 10.0.0.2:9100"),
        ("most", False, ""),
        ("all", False, ""),
        ("none", False, ""),
        ("fall", True, "on instance 10.0.0.1:9100"),
        ("gone", True, "on instance 10.0.0.3:9100"),
        ("alone", False, ""),
        ("absent", False, ""),
        (ODD_JOB, False, "on instance 10.0.0.1:9100"),
    ],
)
def test_only_one_or_two_that_stand_out_are_named(port, job, is_fall, expected):
    assert culprit(port, "sum by (job) (rate(served_total[2m]))", (job,), is_fall=is_fall) == expected


@pytest.mark.parametrize(
    "query",
    [
        "load",
        "rate(served_total[2m])",
        "avg(load) by (job)  # sum(x)",
        "max without (instance, code) (load)",
        'avg by (job) ({__name__="load", code=~"5..",} offset 1m)',
        "histogram_quantile(0.95, sum by (job, le) (rate(wait_bucket[2m])))",
        'sum by (job) (rate(served_total{code="500"}[2m])) / on (job) sum by (job) (rate(served_total[2m]))',
        'avg by (job) (label_replace(load{job="one"}, "job", "one", "", ""))',
    ],
)
def test_any_usual_query_is_split(port, query):
    assert culprit(port, query) == "on instance 10.0.0.2:9100"


def test_a_monitor_without_groups_and_a_metric_of_a_split_query(port):
    assert culprit(port, 'sum(load{job="one"})', group=(), by=()) == "on instance 10.0.0.2:9100"
    assert culprit(port, "avg by (job, code) (load)", column='it{code="500"}') == "on instance 10.0.0.2:9100"
    assert culprit(port, "avg by (job, code) (load)", column='it{code="200"}') == ""


@pytest.mark.parametrize("query", ["sum(load", "scalar(sum(load))", "load / on (job) load", ""])
def test_a_query_that_cannot_be_split_names_none(port, query):
    assert culprit(port, query) == ""


def test_nothing_is_asked_for_a_group_that_is_an_instance_or_a_column_that_is_no_metric():
    asked = []
    with servers.web(lambda _, body: asked.append(body) or (500, "")) as port:
        assert culprit(port, "load", ("10.0.0.2:9100",), by=("instance",)) == ""
        assert culprit(port, "load", column="silent") == ""
    assert asked == []


@pytest.mark.parametrize(
    "answer",
    [(503, ""), (200, "<html>"), (200, '{"data": {"result": [{"metric": {"job": "one"}, "values": [[1, "x"]]}]}}')],
)
def test_a_failing_server_is_asked_once_for_the_group_alone(answer):
    asked = []
    with servers.web(lambda _, body: asked.extend(parse_qs(body.decode())["query"]) or answer) as port:
        assert culprit(port, "load") == ""
    assert asked == ['load{job="one"}']


def test_a_slow_server_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(instances, "TIMEOUT", 0.1)
    with servers.web(lambda *_: time.sleep(5) or (200, "")) as port:
        started = time.monotonic()
        assert culprit(port, "load") == ""
        assert time.monotonic() - started < 4
