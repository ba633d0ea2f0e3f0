"""What a Prometheus server's metrics are, by their metadata and by the conventions for their names."""

import re
from collections.abc import Mapping, Set
from enum import IntEnum
from typing import NamedTuple

from amiss.monitor.sources.prometheus_api import Metadata


class Use(IntEnum):
    """What a metric tells about its service. The most useful comes first."""

    UP = 0
    ERRORS = 1
    LATENCY = 2
    TRAFFIC = 3
    ROOM = 4  # free memory or disk
    RESOURCES = 5  # CPU, memory, connections and the like, in use
    BACKLOG = 6  # work that waits
    UNKNOWN = 7


# Whole words, between underscores. They rank the metrics, and leave none out.
WORDS = {
    Use.ERRORS: re.compile("_(err|error|fail|failed|failure|timeout|drop|dropped|reject|rejected|rejection|exception"
                           "|panic|restart|oom)s?_"),
    Use.LATENCY: re.compile("_(latency|duration)_"),
    Use.TRAFFIC: re.compile("_(requests?|calls|query|queries|messages|jobs|orders|(receive|transmit)_bytes)_"),
    Use.ROOM: re.compile("_(avail|available|free)_"),
    Use.RESOURCES: re.compile("_(cpu_seconds|cpu_usage|resident_memory|memory_used|memory_usage|working_set|heap|load5"
                              "|io_time_seconds|connections|open_fds|filefd_allocated|goroutines|threads|head_series)_"),
    Use.BACKLOG: re.compile("_(queue|queued|backlog|lag|pending|in_?flight)_"),
}  # fmt: skip
# These come in bursts or tell of the monitoring itself, which neither metadata nor an hour of data shows.
HOUSEKEEPING = re.compile(
    r"ALERTS|amiss_|scrape_|promhttp_|python_|net_conntrack_|node_(scrape|textfile|timex|netstat|sockstat)_"
    r"|process_virtual_memory|go_(?!goroutines$)|prometheus_(?!tsdb_head_series$|notifications_errors|rule_evaluation_failures)"
)
UNITS = {"seconds": "seconds", "s": "seconds", "bytes": "bytes", "By": "bytes", "ratio": "ratio"}
TYPES = "counter", "gauge", "histogram", "summary", "info", "stateset"


class Metric(NamedTuple):
    name: str  # of a histogram or a summary, without the suffixes of its parts
    type: str  # one of `TYPES`, or "unknown"; or for a histogram "native", or "buckets" if it has no other parts
    unit: str  # "seconds", "bytes", "ratio" or ""

    @property
    def stored_name(self) -> str:
        """The name of a series that every job with this metric has."""
        if self.type in ("histogram", "summary"):
            return f"{self.name}_count"
        if self.type == "buckets":
            return f"{self.name}_bucket"
        return self.name

    @property
    def is_distribution(self) -> bool:
        return self.type in ("histogram", "summary", "native", "buckets")

    def has_word(self, *words: str) -> bool:
        """Whether its name holds any of these as a whole word."""
        return any(f"_{word}_" in words_of(self.name) for word in words)

    @property
    def use(self) -> Use:
        """What the metric tells, to judge by its name, type and unit. Of several uses, the most useful counts."""
        if self.name == "up":
            return Use.UP
        if self.is_distribution and self.unit == "seconds":
            return Use.LATENCY
        uses = [use for use, words in WORDS.items() if words.search(words_of(self.name))]
        if Use.ROOM in uses and (self.unit != "bytes" or self.type == "counter"):
            uses.remove(Use.ROOM)
        if Use.TRAFFIC in uses and self.is_distribution:  # the size of a request, say
            uses.remove(Use.TRAFFIC)
        if Use.TRAFFIC in uses and self.type != "counter" and len(uses) > 1:  # the requests in a queue, say
            uses.remove(Use.TRAFFIC)
        return min(uses, default=Use.UNKNOWN)


def words_of(name: str) -> str:
    """A name's words in lower case, each between underscores.

    >>> words_of("node.memory_MemAvailable")
    '_node_memory_mem_available_'
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return f"_{words}_"


def metrics_among(names: Set[str], metadata: Mapping[str, Metadata]) -> list[Metric]:
    """The metrics that these series belong to.

    A distribution's parts make one metric, and so do a counter and its `_created` series.
    """
    distributions = _distributions(names)
    parts = {stem + suffix for stem in distributions for suffix in ("", "_sum", "_count", "_bucket", "_created")}
    parts |= {name.removesuffix("_total") + "_created" for name in names if name.endswith("_total")}
    metrics = []
    for stem, kind in distributions.items():
        metrics.append(Metric(stem, kind, _unit(stem, metadata.get(stem, Metadata()))))
    for name in names - parts:
        stem = name.removesuffix("_total")  # by which OpenMetrics declares a counter
        declared = metadata.get(name, Metadata())
        if name not in metadata and metadata.get(stem, declared).type == "counter":
            declared = metadata[stem]
        metrics.append(Metric(name, _type(name, declared), _unit(stem, declared)))
    return sorted(metrics)


def _distributions(names: Set[str]) -> dict[str, str]:
    """The type of each histogram or summary that is stored in parts."""
    types = {}
    for stem in {name.rpartition("_")[0] for name in names}:
        if f"{stem}_bucket" in names:
            types[stem] = "histogram" if f"{stem}_count" in names else "buckets"
        elif f"{stem}_sum" in names and f"{stem}_count" in names:
            types[stem] = "summary"
    return types


def why_not(metric: Metric, names: Set[str]) -> str:
    """Why a metric is not worth watching, whatever its values; or ""."""
    if HOUSEKEEPING.match(metric.name):
        return "housekeeping of a runtime or of the monitoring"
    if metric.type in ("info", "stateset"):
        return "a description, and no measurement"
    if metric.type in ("gauge", "unknown") and metric.has_word("timestamp", "uptime"):
        return "a clock"
    if metric.use == Use.ROOM and _has_available_twin(metric.name, names):
        return "what is available is watched, rather than what is free"
    return ""


def _has_available_twin(name: str, names: Set[str]) -> bool:
    """Whether a metric of free space has a twin of available space. Caches fill what is free, and give it back."""
    twins = {name.replace("free", "avail"), name.replace("free", "available"), name.replace("Free", "Available")}
    return any(twin in names for twin in twins - {name})


def _type(name: str, declared: Metadata) -> str:
    """The `Metric.type` of a series that is no part of a distribution, by its declaration or else its suffix."""
    if name.endswith(("_info", ".info")):
        return "info"
    if declared.type == "histogram":
        return "native"
    if declared.type in TYPES and declared.type != "summary":
        return declared.type
    if name.endswith(("_total", ".total")):
        return "counter"
    return "unknown"


def _unit(stem: str, declared: Metadata) -> str:
    """The unit that ends a name, or else the declared one; or "" if neither is known."""
    last_word = words_of(stem).split("_")[-2]
    if last_word in UNITS.values():
        return last_word
    return UNITS.get(declared.unit, "")
