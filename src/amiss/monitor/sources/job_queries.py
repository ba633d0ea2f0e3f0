"""Write the PromQL that gives a value for each job, each over a window that suits its samples."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from amiss.monitor.sources import promql_syntax as syntax
from amiss.monitor.sources.catalogue import Metric, Use
from amiss.monitor.sources.jobs import Job, Pace
from amiss.monitor.sources.scraping import LOOKBACK

MATCHERS = {  # without which the aggregate says nothing
    "node_cpu_seconds_total": ['mode!="idle"'],
    "node_filesystem_avail_bytes": ['fstype!~"tmpfs|overlay|squashfs"'],
}

Writer = Callable[[list[str], str], str]
"""Writes a query, given the matchers that select some jobs, and the window that suits them."""


class JobQueries:
    """The queries of one metric. Those of the usual window name no job, so that a new job is watched too."""

    def __init__(self, metric: Metric, jobs: list[Job], pace: Pace) -> None:
        self.metric = metric
        self.jobs = [job for job in jobs if metric.stored_name in job.metrics]
        self.pace = pace

    def level(self) -> str:
        """The mean of a gauge; or the least, where one instance alone may run out."""
        aggregation = "min" if self.metric.use == Use.ROOM else "avg"

        def write(jobs: list[str], window: str) -> str:
            series = self._series("", jobs)
            if window:
                series = f"last_over_time({series}[{window}])"
            return f"{aggregation} by (job) ({series})"

        return self._for_each_window(write, self._gauge_window)

    def rate(self) -> str:
        """The rate of a counter, or of a distribution's count."""
        return self._for_each_window(self._count, self._rate_window)

    def error_ratio(self, failures: list[str]) -> str:
        """The share that any of the matchers of `failures` selects. It is 0 before the first failure."""

        def write(jobs: list[str], window: str) -> str:
            total = self._count(jobs, window)
            return f"({self._count(jobs, window, failures)} or 0 * {total}) / {total}"

        return self._for_each_window(write, self._rate_window)

    def p95(self) -> str:
        """The 95th percentile of a histogram."""

        def write(jobs: list[str], window: str) -> str:
            if self.metric.type == "native":
                return f"histogram_quantile(0.95, sum by (job) (rate({self._series('', jobs)}[{window}])))"
            return f"histogram_quantile(0.95, sum by (job, le) (rate({self._series('_bucket', jobs)}[{window}])))"

        return self._for_each_window(write, self._rate_window)

    def mean(self) -> str:
        """The mean of a summary, whose own quantiles cannot be combined across instances."""

        def write(jobs: list[str], window: str) -> str:
            return f"sum by (job) (rate({self._series('_sum', jobs)}[{window}])) / {self._count(jobs, window)}"

        return self._for_each_window(write, self._rate_window)

    def _count(self, jobs: list[str], window: str, any_of: Sequence[str] = ()) -> str:
        """The rate of events by job: of all, or of those that match `any_of` these matchers."""
        suffix = self.metric.stored_name.removeprefix(self.metric.name)
        alternatives = [[*jobs, matcher] for matcher in any_of] or [jobs]
        rates = " or ".join(f"rate({self._series(suffix, matchers)}[{window}])" for matchers in alternatives)
        if self.metric.type == "native":
            rates = f"histogram_count({rates})"
        return f"sum by (job) ({rates})"

    def _series(self, suffix: str, matchers: list[str]) -> str:
        return syntax.selector(self.metric.name + suffix, MATCHERS.get(self.metric.name, []) + matchers)

    def _rate_window(self, spacing: float) -> str:
        return syntax.duration(self.pace.window(spacing))

    def _gauge_window(self, spacing: float) -> str:
        """The window for a gauge; or "" if the server's own lookback bridges a missed sample."""
        return "" if 2 * spacing <= LOOKBACK else self._rate_window(spacing)

    def _for_each_window(self, write: Writer, window_for: Callable[[float], str]) -> str:
        """Join one query for each window that some job needs.

        The usual window comes last, since `or` takes each job from the first part that has it.
        """
        left_out = [job.name for job in self.jobs if self.pace.is_too_slow(job) or job.name in self.pace.spared]
        by_window = defaultdict(list)
        for job in self.jobs:
            if not self.pace.why_not(job):
                by_window[window_for(job.spacing)].append(job.name)
        usual = window_for(self.pace.fastest)
        parts = []
        for window, names in by_window.items():
            if window != usual:
                parts.append(write([f"job=~{syntax.one_of(names)}"], window))
        if usual in by_window:
            matchers = [f"job!~{syntax.one_of(left_out)}"] if left_out else []
            parts.append(write(matchers, usual))
        return " or ".join(parts)
