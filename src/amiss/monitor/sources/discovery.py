"""Choose what to watch in a Prometheus server: its jobs, their most useful metrics, and its Alertmanagers."""

import time
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from amiss.core.formatting import counted, harmless, listing
from amiss.errors import AmissError
from amiss.monitor.config import Access
from amiss.monitor.config_file import service
from amiss.monitor.http import Unavailable
from amiss.monitor.sources import catalogue, discovered_file
from amiss.monitor.sources.candidates import Candidate, Examination
from amiss.monitor.sources.catalogue import Metric, Use
from amiss.monitor.sources.jobs import Job, Pace, measured, names_of_jobs, pace_of
from amiss.monitor.sources.prometheus_api import Api
from amiss.monitor.sources.promql_syntax import duration

MAX_JOBS = 500  # that are looked at, since each costs a few requests
MAX_QUERIES = 60  # that are chosen, since the server runs each at every interval
MAX_PER_JOB = 20  # so that one job's metrics leave room for the others'
MIN_PER_JOB = 10  # a job with fewer metrics of known use is given others
SHORTLIST = 4  # times as many metrics are examined as can be chosen

Item = TypeVar("Item", Metric, Candidate)


class Discovery(NamedTuple):
    file: str  # TOML
    summary: list[str]


def discover(url: str, access: Access | None = None) -> Discovery:
    """Look at a server with the credentials that `access` names. The file names them too."""
    access = access or Access()
    api = Api(service("--prometheus", url, access))
    now = time.time()
    names = names_of_jobs(api, now)
    jobs = measured(api, names[:MAX_JOBS], now)
    live = [job for job in jobs if not job.has_stopped]
    if not live:
        raise AmissError(f"{api.service.title} has no recent series with a label `job`; write a file of queries")

    pace = pace_of(live)
    left_jobs = {job.name: pace.why_not(job) for job in jobs if pace.why_not(job)}
    chosen, left_metrics = _choose(api, jobs, pace, now)
    if not chosen:
        reasons = listing(sorted(set(left_metrics.values())))
        raise AmissError(f"{api.service.title} has no metric worth watching ({reasons}); write a file of queries")
    managers = _alertmanagers(api)

    lines = [*discovered_file.settings(pace), *discovered_file.server(url, access, pace)]
    lines += discovered_file.queries(chosen)
    if managers:
        lines += discovered_file.alertmanager()
    if left_jobs or left_metrics:
        lines += discovered_file.left_out(left_jobs, left_metrics)

    counts = f"{counted(len(names), 'job')}, and chose {counted(len(chosen), 'metric')}"
    summary = [f"Found {counts}, read every {duration(pace.interval)}:"]
    summary += [_job_line(job, chosen) for job in jobs if job.name not in left_jobs]
    summary += [f"  {name} is left out: {reason}." for name, reason in left_jobs.items()]
    if len(names) > MAX_JOBS:
        summary.append(f"  Of the jobs, only the first {MAX_JOBS} were looked at.")
    if left_metrics:
        summary.append(f"Left out {counted(len(left_metrics), 'metric')}; the end of the file says why.")
    if managers:
        summary.append(f"Incidents go to Prometheus's own Alertmanager, now at {listing(managers)}.")
    else:
        summary.append("Prometheus names no Alertmanager, so incidents are only printed.")
    return Discovery("\n".join(lines) + "\n", [harmless(line) for line in summary])


def _job_line(job: Job, chosen: list[Candidate]) -> str:
    """The summary's line on what is watched in one job."""
    names = [candidate.name for candidate in chosen if _has(job, candidate)]
    return f"  {job.name}: {listing(names, MAX_PER_JOB) or 'none'}"


def _choose(api: Api, jobs: list[Job], pace: Pace, now: float) -> tuple[list[Candidate], dict[str, str]]:
    """The queries to watch, and the reason for each name that is left out."""
    watched = [job for job in jobs if not pace.why_not(job)]
    names = {name for job in watched for name in job.metrics}
    metrics = []
    left_out = {}
    for metric in catalogue.metrics_among(names, api.metadata()):
        if reason := catalogue.why_not(metric, names):
            left_out[metric.name] = reason
        else:
            metrics.append(metric)

    shortlist = _best(metrics, watched, SHORTLIST)
    examination = Examination(api, jobs, pace, shortlist, now)
    candidates = sorted(examination.candidates, key=lambda candidate: (candidate.is_still, candidate.name))
    chosen = _best(candidates, watched)
    used = {candidate.metric.name for candidate in chosen}
    passed_over = [metric.name for metric in metrics if metric.name not in used]
    for candidate in candidates:
        if candidate.metric.name in used and candidate not in chosen:
            passed_over.append(candidate.name)
    left_out |= dict.fromkeys(passed_over, "others are more useful")
    return chosen, left_out | examination.left_out


def _best(items: list[Item], jobs: list[Job], factor: int = 1) -> list[Item]:
    """The most useful items, up to `factor` times as many as can be watched. Jobs take turns, so each gets its best."""
    by_job = []
    for job in jobs:
        available = [item for item in items if _has(job, item)]
        # Uses take turns too, so that twenty kinds of error leave room for the latency.
        of_known_use = _in_turn([item for item in available if item.use == use] for use in Use if use != Use.UNKNOWN)
        of_unknown_use = [item for item in available if item.use == Use.UNKNOWN]
        quota = min(factor * MAX_PER_JOB, max(factor * MIN_PER_JOB, len(of_known_use)))
        by_job.append((of_known_use + of_unknown_use)[:quota])
    return _in_turn(by_job)[: factor * MAX_QUERIES]


def _in_turn(lists: Iterable[list[Item]]) -> list[Item]:
    """The first of each list, then the second of each, and so on; but nothing twice."""
    return list(dict.fromkeys(item for turn in zip_longest(*lists) for item in turn if item is not None))


def _has(job: Job, item: Metric | Candidate) -> bool:
    metric = item.metric if isinstance(item, Candidate) else item
    return metric.stored_name in job.metrics


def _alertmanagers(api: Api) -> list[str]:
    try:
        return api.alertmanagers()
    except Unavailable:  # not every server tells
        return []
