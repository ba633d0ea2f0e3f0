"""Find the instance that is to blame for a change in a group's metric."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.formatting import harmless
from amiss.monitor.sources import promql
from amiss.monitor.sources import promql_syntax as syntax
from amiss.monitor.sources.prometheus_api import Api, Series
from amiss.monitor.sources.promql_syntax import Token

LABEL = "instance"
TIMEOUT = 3.0  # seconds for which a page may wait
PAST_STEPS = 60  # before the incident, which show what is usual for each instance
MIN_PAST_STEPS = 5  # with a value, for an instance to be judged
MAX_INCIDENT_STEPS = 30  # a longer incident is read with longer steps, to keep the answer small
MAX_BLAMED = 2  # instances. If more stand out, the fault is the group's.
MIN_SPREADS = 4  # mean absolute deviations, by which an instance must have left its own past
RIVAL_SHARE = 1 / 3  # of the largest change. A change of that size is not negligible beside it.

AGGREGATIONS = {"sum", "avg", "min", "max", "count", "group", "stddev", "stdvar", "quantile"}
MAKES_LABELS = {"label_replace", "label_join", "count_values"}


class Change(NamedTuple):
    """How far one instance has moved, in the incident's direction and the metric's units."""

    instance: str
    size: float
    usual: float  # the size of its values before
    is_clear: bool  # against its own past

    def is_in_proportion_to(self, other: "Change") -> bool:
        """Whether it has moved too, and for its level about as far."""
        return self.is_clear and self.size * other.usual > RIVAL_SHARE * other.size * self.usual


def culprit(
    api: Api, query: str, labels: Mapping[str, str], start: float, end: float, step: float, is_fall: bool
) -> str:
    """Name the one or two instances that stand out in the series with these `labels`, or give "".

    It makes one request. Raises `Unavailable`.
    """
    step = max(step, (end - start) / MAX_INCIDENT_STEPS)
    origin = start - PAST_STEPS * step
    answer = api.within(TIMEOUT).query_range(split_by_instance(query, labels), origin, max(start, end), step)
    in_group = [series for series in answer if _has_labels(series, labels)]
    is_sum = _is_sum(query)
    changes = []
    for instance, values in _by_instance(in_group, origin, step, is_sum).items():
        change = _change(instance, values, is_fall, is_sum)
        if change is not None:
            changes.append(change)
    blamed = [harmless(change.instance) for change in _standing_out(changes)]
    if not blamed:
        return ""
    noun = "instances" if len(blamed) > 1 else "instance"
    return f"on {noun} {' and '.join(blamed)}"


def _has_labels(series: Series, labels: Mapping[str, str]) -> bool:
    return all(series.metric.get(name, "") == value for name, value in labels.items())


def split_by_instance(query: str, labels: Mapping[str, str]) -> str:
    """The query with `instance` kept through each aggregation and join. It reads only series with these `labels`.

    >>> split_by_instance("sum by (job) (up)", {"job": "api"})
    'sum by (job, instance) ( up{job="api"} )'
    """
    tokens = syntax.tokens_of(query)
    matchers = [f"{syntax.label(name)}={syntax.string(value)}" for name, value in labels.items()]
    if not all(map(_keeps_labels, tokens)):
        matchers = []
    texts = []
    for place, (kind, text) in enumerate(tokens):
        if kind == "selector":
            texts.append(syntax.narrowed(text, matchers))
        elif kind == "labels":
            texts.append(_keeping_instance(text))
        elif kind == "call" and text.lower() in AGGREGATIONS and not _has_clause(tokens, place):
            texts.append(f"{text} by ({LABEL})")
        else:
            texts.append(text)
    return " ".join(texts)


def _is_sum(query: str) -> bool:
    """Whether the instances' values add up to the group's, rather than average to it."""
    texts = [token.text for token in syntax.tokens_of(query)]
    return promql.adds_up(query) or (texts[:1] == ["sum"] and "/" not in texts)


def _keeps_labels(token: Token) -> bool:
    """Whether a token leaves labels alone. After a join, a result's label need not be one of every selector."""
    if token.kind == "labels":
        return token.text.lower().startswith(("by", "without"))
    return token.text not in MAKES_LABELS and token.text != "scalar"


def _keeping_instance(clause: str) -> str:
    """Rewrite a clause such as `by (job)` or `without (instance)`, so that the result keeps `instance`."""
    keyword, _, listed = clause.removesuffix(")").partition("(")
    keyword = keyword.strip().lower()
    names = [name.strip() for name in listed.split(",") if name.strip() not in ("", LABEL)]
    if keyword in ("by", "on"):
        names.append(LABEL)
    return f"{keyword} ({', '.join(names)})"


def _has_clause(tokens: list[Token], place: int) -> bool:
    """Whether the aggregation at a place has `by` or `without`, before its argument or after it."""
    depth = 0
    for token in tokens[place + 1 :]:
        if depth == 0 and token.text != "(":
            return token.kind == "labels"
        depth += {"(": 1, ")": -1}.get(token.text, 0)
    return False


def _by_instance(answer: list[Series], origin: float, step: float, is_sum: bool) -> dict[str, Floats]:
    """Each instance's value at each step from `origin`, or NaN."""
    points: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for series in answer:
        for time, text in series.values:
            index = round((time - origin) / step)
            if LABEL in series.metric and index >= 0 and np.isfinite(float(text)):
                points[series.metric[LABEL]][index].append(float(text))
    length = 1 + max((max(by_step) for by_step in points.values()), default=0)
    tables = {}
    for instance, by_step in points.items():
        tables[instance] = np.full(length, np.nan)
        for index, values in by_step.items():
            tables[instance][index] = sum(values) / (1 if is_sum else len(values))
    return tables


def _change(instance: str, values: Floats, is_fall: bool, is_sum: bool) -> Change | None:
    """Compare an instance's mean in the incident with its median before. None if either has too few values."""
    past = values[:PAST_STEPS]
    during = values[PAST_STEPS:]
    was_there = np.isfinite(past[-MIN_PAST_STEPS:]).any()
    if is_sum and was_there:  # one that has vanished adds nothing to the sum
        during = np.nan_to_num(during)
    past = past[np.isfinite(past)]
    during = during[np.isfinite(during)]
    if len(past) < MIN_PAST_STEPS or not len(during):
        return None
    usual = float(np.median(past))
    spread = float(np.mean(np.abs(past - usual))) + 1e-9 * abs(usual)  # rounding is no change
    size = float(np.mean(during)) - usual
    if is_fall:
        size = -size
    return Change(instance, size, abs(usual), size > MIN_SPREADS * spread)


def _standing_out(changes: list[Change]) -> list[Change]:
    """Those whose change dwarfs that of all the others, if they are few. The largest comes first."""
    changes = sorted(changes, key=lambda change: -change.size)
    leaders = [change for change in changes if change.size > RIVAL_SHARE * changes[0].size]
    others = changes[len(leaders) :]
    if not others or not 0 < len(leaders) <= MAX_BLAMED or not all(change.is_clear for change in leaders):
        return []
    followers = [change for change in others if change.is_in_proportion_to(leaders[0])]
    if 2 * len(followers) > len(others):  # the leader is only the busiest
        return []
    return leaders
