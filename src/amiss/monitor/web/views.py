"""The live page's three views: of everything, of one group, and of one incident."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import NamedTuple, get_args
from urllib.parse import urlencode

import jinja2
import numpy as np

from amiss.alerting.outages import is_of_all
from amiss.alerting.tracker import Incident
from amiss.core.formatting import counted, duration
from amiss.detector import MAX_PHRASES
from amiss.io.values import times
from amiss.monitor.answers import PAST_TENSE
from amiss.monitor.notices import LIMIT, QUERY, SILENT, summary_of
from amiss.monitor.web.board import Board, GroupState, GroupView
from amiss.reporting.charts.figures import Chart
from amiss.reporting.charts.time_axis import Clock, Span
from amiss.reporting.charts.timelines import Panel, stacked
from amiss.reporting.curves import Curve
from amiss.reporting.html.page import Header, templates
from amiss.schema.batch import Key, title_of
from amiss.series.evidence import HIGH, LOW, VALUE
from amiss.series.time import DAY, HOUR

STATES: tuple[GroupState, ...] = get_args(GroupState)
OPEN_CHARTS = 6  # of a group. The others are drawn when they are unfolded.
MAX_LISTED = 200  # incidents, of each sort


class Line(NamedTuple):
    """An incident in a list."""

    incident: Incident
    is_open: bool
    summary: str
    where: list[str]
    verbs: list[str]  # the answers that it can be given


class Reading(NamedTuple):
    """One metric of a group."""

    name: str
    value: str  # now
    usual: str
    is_outside: bool
    chart: Chart


@cache
def pages() -> jinja2.Environment:
    found = templates("amiss.monitor.web")
    found.globals |= {"title_of": title_of, "group_link": _group_link, "PAST_TENSE": PAST_TENSE}
    return found


def starting() -> str:
    return _render("layout.html", None, Header(False, "The monitor is starting", ["It is learning from the past."]))


def not_found(board: Board, what: str) -> str:
    note = "The monitor keeps its open incidents and the last 100. For an older one, use amiss replay with --report."
    return _render("layout.html", board, Header(False, f"There is no {what}", [note] if "incident" in what else []))


def of_everything(board: Board) -> str:
    counts = Counter(each.state for each in board.groups.values())
    headline = counted(len(board.open), "open incident") if board.open else "Nothing is amiss"
    if not board.open and (board.problems or not counts["fine"]):
        headline = "The monitor has a problem" if board.problems else "Nothing is judged yet"
    return _render(
        "everything.html",
        board,
        Header(bool(board.open or board.problems), headline, [board.line[0].upper() + board.line[1:] + "."]),
        groups=sorted(board.groups.values(), key=lambda each: (STATES.index(each.state), each.name)),
        counts=", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state]),
        readings=[] if board.config.by else [r for each in board.groups.values() for r in _readings(board, each)],
        group=None if board.config.by else next(iter(board.groups.values()), None),
        **_lists(board, None),
    )


def of_group(board: Board, group: GroupView) -> str:
    clock = _clock(board)
    lines = [f"Its last row is of {clock.tell(group.latest // 1)}."] if math.isfinite(group.latest) else []
    headline = f"{title_of(group.name) or 'It'} is {group.state}"
    header = Header(group.state in ("amiss", "silent"), headline, lines)
    return _render("group.html", board, header, group=group, readings=_readings(board, group), **_lists(board, group))


def of_incident(board: Board, incident: Incident) -> str:
    line = _line(board, incident)
    group = board.group(incident.group) if incident.topic not in (QUERY, "source") else None
    where = f" in {title_of(incident.group)}" if incident.group else ""
    state = f"open, {incident.level}" if line.is_open else "resolved"
    lines = [line.summary, " · ".join(line.where)]
    if incident.suspect:
        lines.append(f"It is part of outage {incident.outage}, whose likeliest cause is {incident.suspect}.")
    header = Header(line.is_open, f"Incident {incident.name}{where}: {state}", lines)
    chart = _chart_around(board, group, incident) if group else None
    return _render("incident.html", board, header, line=line, group=group, chart=chart)


def _render(name: str, board: Board | None, header: Header, **parts: object) -> str:
    return pages().get_template(name).render(board=board, header=header, open_charts=OPEN_CHARTS, **parts)


def _group_link(name: Key) -> str:
    return "?" + urlencode([("group", word) for word in name], errors="surrogatepass")


def _clock(board: Board) -> Clock:
    return Clock("time", times.Display(times.zone(board.config.timezone), with_offset=True))


def _lists(board: Board, group: GroupView | None) -> dict[str, object]:
    """The incidents and the answers of one group, or of all."""

    def is_own(name: Key | None) -> bool:
        return group is None or name is None or board.group(name) is group

    worst_first = sorted(board.open, key=lambda each: (each.level != "critical", -each.severity))
    own = [each for each in worst_first if is_own(each.group)]
    return {
        "open": [_line(board, each) for each in own[:MAX_LISTED]],
        "unlisted": len(own[MAX_LISTED:]),
        "past": [_line(board, each) for each in board.past if is_own(each.group)],
        "answers": [each for each in reversed(board.answers) if is_own(each.group)],
    }


def _line(board: Board, incident: Incident) -> Line:
    is_open = any(each is incident for each in board.open)
    where = [f"from {_clock(board).tell(incident.start // 1)}"]
    if incident.end > incident.start:
        where.append(f"for {duration(incident.seconds(board.config.step))}")
    answers = board.answers_to(incident)
    verbs = ["dismiss", "confirm", "accept"]
    if answers and not (is_open and answers[-1].verb == "dismiss"):
        verbs = []
    elif is_of_all(incident.group) or (incident.topic == SILENT and not is_open):
        verbs = ["dismiss", "confirm"]
    elif incident.topic and incident.topic != SILENT:
        verbs = {LIMIT: ["dismiss"], QUERY: ["accept"]}.get(incident.topic, []) if is_open else []
    return Line(incident, is_open, summary_of(incident, is_open), where, verbs)


def _readings(board: Board, group: GroupView) -> list[Reading]:
    """Those that an open incident blames come first, and then those outside their ranges."""
    if group.day is None:
        return []
    incidents = [each for each in (*board.open, *board.past) if board.group(each.group) is group]
    readings = []
    for j, column in enumerate(group.day.columns):
        if not column.is_number or np.isnan(group.day.points[:, j, [VALUE, LOW]]).all():  # it is of other groups
            continue
        value, low, high = group.day.latest[j, [VALUE, LOW, HIGH]].tolist()
        usual = f"{column.format(low, high)} to {column.format(high, low)}" if low < high else column.format(low)
        spans = [_span(each) for each in incidents if column.name in (each.told_as, *each.named)]
        chart = _compact(stacked([Panel(_curve(group, j)._replace(title=""), spans)], _clock(board)))
        usual = "" if math.isnan(low) else usual
        readings.append(Reading(column.name, column.format(value), usual, value < low or value > high, chart))
    blamed = {each.told_as for each in board.open if board.group(each.group) is group}
    return sorted(readings, key=lambda each: (each.name not in blamed, not each.is_outside))


def _compact(chart: Chart) -> Chart:
    """Without what a page of many like charts says once: the legend, the date and the zone."""
    if not chart.traces:
        return chart
    hours = chart.layout["xaxis"] | {"title": None, "tickformat": "%H:%M", "nticks": 7}
    return replace(chart, layout=chart.layout | {"xaxis": hours, "showlegend": False, "margin": {"t": 6}}, height=160)


def _chart_around(board: Board, group: GroupView, incident: Incident) -> Chart | None:
    """None, if the last day holds nothing of it."""
    if group.day is None or incident.end < group.latest - DAY:
        return None
    names = [each.name for each in group.day.columns]
    blamed = [name for name in dict.fromkeys([incident.told_as, *incident.named]) if name in names]
    margin = (
        DAY if incident.topic == LIMIT else max(incident.end - incident.start, min(2 * HOUR, 120 * board.config.step))
    )
    spans = [_span(incident).unlinked()]
    panels = [
        Panel(_curve(group, j).between(incident.start - margin, incident.end + margin), spans)
        for j in [names.index(name) for name in blamed[:MAX_PHRASES]] or [0]
        if group.day.columns[j].is_number
    ]
    chart = stacked(panels, _clock(board))
    return chart if chart.traces else None


def _curve(group: GroupView, j: int) -> Curve:
    assert group.day is not None
    column = group.day.columns[j]
    seconds, ranges = group.day.curve(j, group.latest)
    if not len(seconds):
        return Curve(column.name, np.empty((0, 7)))
    return Curve.of(column.name, seconds, ranges)._replace(measure=column.measure)


def _span(incident: Incident) -> Span:
    return Span(incident.start, incident.end, f"?incident={incident.name}", f"incident {incident.name}")
