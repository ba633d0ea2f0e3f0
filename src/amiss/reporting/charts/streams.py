"""Draw a stream of metrics or a signal: each incident's values in their expected range, and each group's."""

import numpy as np

from amiss.alerting.outages import is_of_all
from amiss.alerting.tracker import Incident
from amiss.detector import MAX_PHRASES
from amiss.reporting.charts import tables
from amiss.reporting.charts.figures import Chart, Detail, Section, points_for
from amiss.reporting.charts.findings import Findings, span_of
from amiss.reporting.charts.time_axis import Span
from amiss.reporting.charts.timelines import Panel, overview, stacked
from amiss.reporting.curves import HIGH, LOW, VALUE, Curve, edges_of
from amiss.reporting.silence import Silence
from amiss.schema.batch import Key, title_of

MAX_PANELS = 6  # of one group
MAX_SILENCES = 100
OPEN, MAX_GROUPS = 1, 100  # groups that are drawn unfolded, and that are drawn at all


def detail(findings: Findings, episode: Incident) -> Detail:
    if not episode.number:
        return tables.item_detail(findings, episode)
    closeups = _closeups(findings, episode)
    most = points_for(len(findings.excerpt.drawn) * len(closeups))
    spans = [span_of(episode).unlinked()]
    return Detail([stacked([Panel(each.thinned(most), spans) for each in closeups], findings.clock)])


def is_odd_only_together(findings: Findings, incident: Incident) -> bool:
    """Whether the metric that an incident blames most never left its own range."""
    if not incident.number or incident.topic or len(findings.summary.schema.columns) == 1:
        return False
    return any(_stays_in_range(each.between(*edges_of(incident))) for each in _closeups(findings, incident)[:1])


def _closeups(findings: Findings, incident: Incident) -> list[Curve]:
    """Of the columns that it names, with some rows before and after it."""
    curves = findings.excerpt.curves
    key = findings.key_of(incident)
    names = incident.named[:MAX_PHRASES] or curves.kept_for(incident)
    return [each.between(*curves.around(key, *edges_of(incident))) for each in curves.of(key, names, [incident])]


def sections(findings: Findings) -> list[Section]:
    """The groups' timelines, the worst first."""
    schema, keys = findings.summary.schema, list(dict.fromkeys([*findings.episodes, *findings.excerpt.curves.groups]))
    if not schema.ordered or not keys:
        return []
    drawn = keys[:MAX_GROUPS]
    closeups = sum(len(each.named[:MAX_PHRASES]) for key in drawn for each in findings.episodes.get(key, []))
    charts = [_timeline(findings, key, len(drawn), points_for(closeups)) for key in drawn]
    note = "Incidents are shaded: choose one to open it. A break in a line is a time without values."
    if len(schema.columns) > MAX_PANELS:
        note += f" Of {len(schema.columns):,} columns, the {MAX_PANELS} most blamed are drawn."
    if len(keys) > MAX_GROUPS:
        note += f" Of {len(keys):,} groups, the worst {MAX_GROUPS} are drawn."
    return [Section("Timeline", note, charts[:OPEN], charts[OPEN:], by_group=bool(schema.by))]


def groups_against_time(findings: Findings) -> list[Section]:
    """The overview: a lane for each group that had an incident or fell silent."""
    excerpt, clock, silences = findings.excerpt, findings.clock, dict[str, list[Span]]()
    lanes = {
        title_of(own[0].group): spans
        for own in findings.episodes.values()
        if (spans := [span_of(each) for each in own if each.number])
    }
    for each, span in silent_spans(findings):
        silences.setdefault(each.group, []).append(span)
    if not findings.summary.schema.by or not (count := len(lanes.keys() | silences.keys())):
        return []
    total = len(findings.result.baselines.groups)
    count = total if any(map(is_of_all, findings.episodes)) else count
    well = len(findings.summary.well_groups)
    others = f" {well:,} {'was' if well == 1 else 'were'} well." if well and count < total else ""
    note = f"{count:,} of {total:,} groups, the worst on top.{others} Choose a bar to open it."
    return [
        Section("Where and when", "", [overview(dict(lanes), silences, clock.axis(excerpt.first, excerpt.last), note)])
    ]


def silent_spans(findings: Findings) -> list[tuple[Silence, Span]]:
    """The silences that the page lists, the longest first, each with its span on the time axis."""
    first, last, spans = findings.excerpt.first, findings.excerpt.last, []
    for number, each in enumerate(findings.summary.silences[:MAX_SILENCES], 1):
        edges = first if each.after is None else each.after, last if each.before is None else each.before
        spans.append((each, Span(*edges, f"silence-{number}", "no rows")))
    return spans


def silence_detail(findings: Findings, group: str, span: Span) -> Detail:
    """A chart of the group's first column, before and after the silence."""
    curves, name = findings.excerpt.curves, findings.summary.schema.columns[0].name
    keys = [key for key in curves.groups if findings.title_of(key) == group]
    around = [
        each.between(*curves.around(key, span.start, span.end)) for key in keys for each in curves.of(key, [name])
    ]
    spans = [span.unlinked()]
    return Detail(
        [stacked([Panel(each.thinned(points_for(10 * MAX_SILENCES)), spans) for each in around], findings.clock)]
    )


def _timeline(findings: Findings, key: Key, charts: int, closeup_points: int) -> Chart:
    """One of so many `charts`. It is finer around each incident, so that zooming in shows the true values."""
    incidents = findings.episodes.get(key, [])
    named = [name for each in incidents for name in each.named]
    names = list(dict.fromkeys([*named, *(each.name for each in findings.summary.schema.columns)]))
    closeups = [curve.thinned(closeup_points) for each in incidents for curve in _closeups(findings, each)]
    curves = findings.excerpt.curves.of(key, names[:MAX_PANELS])
    spans = list(map(span_of, incidents))
    panels = []
    for curve in curves:
        coarse = curve.thinned(points_for(charts * len(curves)))
        panels.append(Panel(coarse.joined(each for each in closeups if each.title == curve.title), spans))
    return stacked(panels, findings.clock, findings.title_of(key))


def _stays_in_range(curve: Curve) -> bool:
    if curve.points.shape[1] <= HIGH or not len(curve.points):
        return False
    low, values, high = curve.points[:, [LOW, VALUE, HIGH]].T
    return bool(np.all((low <= values) & (values <= high)))
