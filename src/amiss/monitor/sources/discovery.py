"""Write a monitor's file from what a Prometheus server holds: its jobs, their useful metrics, its Alertmanagers."""

import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from amiss._utils.formatting import counted, listing, seconds_in
from amiss.errors import AmissError
from amiss.monitor.http import Unavailable
from amiss.monitor.sources.prometheus_api import Api

MAX_JOBS, MAX_QUERIES = 500, 60
MAX_PER_JOB = 20
MIN_PER_JOB = 10  # a job with fewer metrics of known use is given others
LOOKBACK = 3600.0
USUAL_SCRAPE = 15.0
LOOPBACK = "localhost", "127.0.0.1", "::1"

# Facts about a program, its runtime's inner workings, and Prometheus's own housekeeping, which comes in bursts.
USELESS = re.compile(
    r"^(ALERTS|amiss_|scrape_|promhttp_|python_|net_conntrack_|node_(scrape|textfile|timex|netstat|sockstat)_)"
    r"|^(go_(?!goroutines$)|prometheus_(?!tsdb_head_series$|notifications_errors|rule_evaluation_failures))"
    r"|_(info|created|timestamp|version|max|limit|capacity|config|virtual_memory|uptime|size)(_|$)"
    r"|(start|boot|node)_time_seconds$"
)
ERRORS = re.compile("error|fail|timeout|drop|reject|exception|panic|restart")
# By falling use: errors, latency, traffic and saturation.
USES = (
    ERRORS,
    re.compile("latency|duration"),
    re.compile("request|quer(y|ies)|messages|jobs|orders|(receive|transmit)_bytes"),
    re.compile("cpu_seconds|resident_memory|working_set|heap|MemAvailable|filesystem_avail|load5$|io_time_seconds"),
    re.compile("queue|lag|pending|in_?flight|connections|open_fds|filefd_allocated|goroutines|threads|head_series"),
)
SELECTORS = {  # without which the sum says nothing
    "node_cpu_seconds_total": '{mode!="idle"}',
    "node_filesystem_avail_bytes": '{fstype!~"tmpfs|overlay|squashfs"}',
}
ROOM = re.compile("_(avail|available|free|MemAvailable|MemFree)_bytes$")  # of which one instance alone may run out
STATUS_LABELS = "code", "status", "status_code"


class Choice(NamedTuple):
    use: int  # its place in `USES`; less for `up`, and more if it is of no known use
    name: str
    query: str

    @property
    def direction(self) -> str:
        """Errors, latency and saturation are bad only as they rise, and room as it falls."""
        if self.use < 0 or ROOM.search(self.name):
            return "down"
        return "up" if self.use in (0, 1, 3, 4) else "both"


class Discovery(NamedTuple):
    file: str  # TOML
    summary: list[str]


def discover(api: Api, url: str) -> Discovery:
    recent = {"start": f"{time.time() - LOOKBACK:.0f}"}
    if not (jobs := api.get("label/job/values", list[str], recent)):
        raise AmissError(
            f"{api.service.title} has no series with a label `job` in the last hour; write a file of queries"
        )
    scrape, types, chosen = _scrape_interval(api), api.types(), {}
    interval = min(4 * scrape, max(60.0, scrape))
    window = _duration(max(4 * scrape, 2 * interval))
    for job in jobs[:MAX_JOBS]:
        names = api.get("label/__name__/values", list[str], recent | {"match[]": f"{{job={json.dumps(job)}}}"})
        ranked = sorted(_choices(api, names, types, window))
        useful = sum(each.use < len(USES) for each in ranked)
        # The best of each use come first, so that twenty kinds of error leave room for the latency.
        turns = zip_longest(*([each for each in ranked if each.use == use] for use in range(-1, len(USES))))
        ranked = [each for turn in turns for each in turn if each] + ranked[useful:]
        chosen[job] = ranked[: min(MAX_PER_JOB, max(MIN_PER_JOB, useful))]
    in_turn = (each for turn in zip_longest(*chosen.values()) for each in turn if each)
    queries = dict(list({each.name: each for each in in_turn}.items())[:MAX_QUERIES])
    managers = _alertmanagers(api, url)

    counts = counted(len(jobs), "job"), counted(len(queries), "metric")
    summary = [f"Found {counts[0]}, and chose {counts[1]}, read every {_duration(interval)}:"]
    for job, own in chosen.items():
        summary.append(f"  {job}: {listing((each.name for each in own if each.name in queries), MAX_PER_JOB)}")
    summary += [f"  Of the jobs, only the first {MAX_JOBS} were looked at."] if jobs[MAX_JOBS:] else []
    summary.append(
        f"Incidents go to Prometheus's own Alertmanager: {listing(managers)}."
        if managers
        else "Prometheus names no Alertmanager, so incidents are only printed."
    )
    return Discovery("\n".join(_lines(url, scrape, interval, list(queries.values()), managers)) + "\n", summary)


def _choices(api: Api, names: list[str], types: dict[str, str], window: str) -> Iterator[Choice]:
    """Rates of counters, quantiles of histograms, means of summaries, and gauges. A name tells an unknown type."""
    present = set(names)

    def rate(selector: str, by: str = "job") -> str:
        return f"sum by ({by}) (rate({selector}[{window}]))"

    for name in names:
        if USELESS.search(name) or not re.fullmatch(r"[a-zA-Z_:][\w:]*", name, re.ASCII):
            continue
        use = -1 if name == "up" else next((at for at, each in enumerate(USES) if each.search(name)), len(USES))
        (stem, _, suffix), selector = name.rpartition("_"), name + SELECTORS.get(name, "")
        is_part = suffix in ("count", "sum") and {f"{stem}_count", f"{stem}_sum"} <= present
        if suffix == "bucket":
            yield Choice(min(use, 1), f"{stem}_p95", f"histogram_quantile(0.95, {rate(name, 'job, le')})")
        elif types.get(name) == "histogram":  # a native one
            yield Choice(min(use, 1), f"{name}_p95", f"histogram_quantile(0.95, {rate(name)})")
        elif is_part and suffix == "sum":
            if f"{stem}_bucket" not in present:
                yield Choice(use, f"{stem}_mean", f"{rate(name)} / {rate(f'{stem}_count')}")
        elif is_part or (suffix == "total" and types.get(name) != "gauge") or types.get(name) == "counter":
            title = stem if suffix == "total" else name
            yield Choice(2 if is_part and use == 1 else use, f"{title}_rate", rate(selector))
            if use in (1, 2) and (label := _status_label(api, name)):
                failed = rate(f'{name}{{{label}=~"5..|5xx"}}')
                yield Choice(0, f"{title}_5xx_rate", f"{failed} or 0 * {rate(name)}")
        elif f"{name}_count" not in present and name not in ("job", "timestamp"):  # and not a summary's quantiles
            yield Choice(use, name, f"{'min' if ROOM.search(name) else 'avg'} by (job) ({selector})")


def _status_label(api: Api, name: str) -> str | None:
    labels = api.get("labels", list[str], {"match[]": name, "start": f"{time.time() - LOOKBACK:.0f}"})
    return next((label for label in STATUS_LABELS if label in labels), None)


def _scrape_interval(api: Api) -> float:
    """The longest of any target, if the server scrapes them itself."""
    with suppress(AmissError, KeyError, ValueError):
        targets = api.get("targets", dict[str, Any], {"state": "active"})["activeTargets"]
        return max(seconds_in(each["scrapeInterval"]) for each in targets)
    return USUAL_SCRAPE


def _alertmanagers(api: Api, url: str) -> list[str]:
    """One that is on the server's own machine has that machine's name from here."""
    found, host = [], re.sub(r":\d+$", "", urlsplit(url).netloc)
    with suppress(Unavailable, KeyError):
        for each in api.get("alertmanagers", dict[str, list[dict[str, str]]])["activeAlertmanagers"]:
            parts = urlsplit(re.sub(r"/api/v\d/alerts$", "", each["url"]))
            if parts.hostname in LOOPBACK and urlsplit(url).hostname not in LOOPBACK:
                parts = parts._replace(netloc=f"{host}:{parts.port}" if parts.port else host)
            found.append(parts.geturl())
    return found


def _lines(url: str, scrape: float, interval: float, queries: list[Choice], managers: list[str]) -> Iterator[str]:
    """A JSON string is a TOML string too."""
    yield "# What amiss found in Prometheus. Edit it, and send the monitor SIGHUP."
    yield 'by = ["job"]'
    yield f'interval = "{_duration(interval)}"'
    yield f'history = "{_duration(min(14 * 86400, 14 * 1440 * interval))}"'
    yield f'learn = "{_duration(min(86400, 1440 * interval))}"'
    yield 'least_change = "10%"'
    yield f'\n[prometheus]\nurl = {json.dumps(url, ensure_ascii=False)}\ndelay = "{_duration(2 * scrape)}"'
    yield "\n[prometheus.queries]"
    for each in queries:
        yield f"{json.dumps(each.name)} = '{each.query}'"
    yield "\n[metrics]"
    for each in (each for each in queries if each.direction != "both"):
        yield f'{json.dumps(each.name)}.direction = "{each.direction}"'
        yield from ['"up".least_change = 0  # one instance of many is a small share'] if each.use < 0 else []
    if managers:
        yield f"\n[alertmanager]\nurls = {json.dumps(managers, ensure_ascii=False)}"


def _duration(seconds: float) -> str:
    """As both PromQL and the file write it."""
    milliseconds = math.ceil(1000 * seconds - 1e-6)
    sizes = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
    return next(f"{milliseconds // size}{unit}" for unit, size in sizes.items() if not milliseconds % size)
