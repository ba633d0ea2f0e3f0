"""Find the labels that tell whether a request failed, by the shape of their names and by their values."""

import re
from contextlib import suppress
from typing import NamedTuple

from amiss.monitor.http import Refused
from amiss.monitor.sources import promql_syntax as syntax
from amiss.monitor.sources.catalogue import words_of
from amiss.monitor.sources.prometheus_api import Api

# On a name's words. Not every code is a status: an area code is none.
STATUS_LABEL = re.compile(
    r"((^|_(status|response|http|grpc|rpc|result|return))_?code|_(status|outcome|result))(_class)?_$"
)


class Scheme(NamedTuple):
    """A way of writing statuses."""

    word: str  # that the label's name must hold
    values: re.Pattern[str]  # of which one shows that it is in use
    failures: str  # a regular expression, for the server's faults and not the client's


SCHEMES = (
    Scheme("", re.compile(r"[1-5](\d\d|xx|XX)"), "5.."),
    Scheme("_class_", re.compile("[1-5]"), "5"),
    Scheme("grpc", re.compile(r"\d|1[0-6]"), "2|4|12|13|14|15"),
    Scheme(
        "",
        re.compile("(?i)ok|cancell?ed|not_?found|invalid_?argument|deadline_?exceeded|unavailable|internal"),
        "(?i)unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss|error|fail.*",
    ),
    Scheme(
        "",
        re.compile("(?i)success(ful)?|succeeded|(server_)?error|fail(ed|ure)?|status_code_(ok|unset|error)"),
        "(?i)(server_|status_code_)?error|fail.*",
    ),
)


def failure_matchers(api: Api, name: str, seconds: float, now: float) -> list[str]:
    """For each status label that a counter had in the last `seconds`, a matcher of the requests that failed."""
    labels = api.get("labels", list[str], {"match[]": syntax.selector(name), "start": f"{now - seconds:.0f}"})
    matchers = []
    for label in sorted(labels):
        if STATUS_LABEL.search(words_of(label)):
            spelling, values = _values(api, name, label, seconds, now)
            schemes = [scheme for scheme in SCHEMES if scheme.word in words_of(label)]
            failures = [scheme.failures for scheme in schemes if any(map(scheme.values.fullmatch, values))]
            if failures:
                matchers.append(f"{spelling}=~{syntax.string('|'.join(failures))}")
    return matchers


def _values(api: Api, name: str, label: str, seconds: float, now: float) -> tuple[str, list[str]]:
    """The label's spelling and values. Prometheus quotes a dotted name, and VictoriaMetrics escapes it."""
    escaped = re.sub(r"\W", r"\\\g<0>", label)
    for spelling in dict.fromkeys([syntax.label(label), escaped]):
        series = syntax.selector(name, [f'{spelling}!=""'])
        with suppress(Refused):
            samples = api.query(f"count by ({spelling}) (count_over_time({series}[{syntax.duration(seconds)}]))", now)
            return spelling, [sample.metric.get(label, "") for sample in samples]
    return label, []
