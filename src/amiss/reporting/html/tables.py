"""Draw metrics and signals: an incident's columns against their expected values, and the micro-clusters."""

from collections import Counter

import numpy as np

from amiss._utils.arrays import Ints, picked
from amiss._utils.formatting import figure, percent
from amiss.metrics.clusters import ClusterDetector
from amiss.reporting.html import timelines
from amiss.reporting.html.figures import (
    BLUE,
    GREY,
    RED,
    Chart,
    Detail,
    Section,
    axes,
    band,
    dots,
    line,
    literal,
    numbers,
    thinned,
    time_axis,
    when,
)
from amiss.reporting.html.findings import Findings, Group
from amiss.streaming.tracker import Incident
from amiss.tables.neighbors import TableNeighbors

POINTS = 500
MAX_COLUMNS = 3
MAX_MAPS = 2


def metrics_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    if not findings.summary.schema.ordered:
        return item_detail(findings, group, episode)
    rows, data = _around(group, findings.edges(episode), 30), findings.result.batch
    names = [column.name for column in data.rows.columns]
    commonest = sorted(episode.causes, key=lambda cause: -episode.causes[cause].rows)[:MAX_COLUMNS]
    causes = [cause for cause in commonest if episode.causes[cause].rows >= episode.peak.rows / 5]
    shown = np.unique(np.concatenate([thinned(data.rows.values[rows, names.index(cause)], POINTS) for cause in causes]))
    parts, x, charts = findings.parts(group.detector, rows, shown), when(data, rows[shown]), []
    for cause in causes:
        own, layout = (
            parts[parts["part"] == cause],
            {"xaxis": time_axis(data), "shapes": [band(*when(data, findings.edges(episode)))]},
        )
        if data.rows.columns[names.index(cause)].levels is None:
            traces = [line(x, own["expected"], "expected", GREY, "dot"), line(x, own["value"], "observed")]
        else:
            traces = [dots(x, [], "observed", BLUE) | {"y": [literal(level or "(empty)") for level in own["value"]]}]
            layout["yaxis"] = {"type": "category"}
        charts.append(Chart(cause, traces, layout, 190))
    return Detail(charts)


def signal_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    rows = _around(group, findings.edges(episode), 4 * group.detector.stream_params.window)
    return Detail([timelines.signal_timeline(findings, group._replace(title=""), rows, 2 * POINTS, [episode.cause])])


def item_detail(findings: Findings, group: Group, episode: Incident) -> Detail:
    """The parts most to blame, as a table."""

    def shown(value: object, beside: object) -> str:
        return figure(value, beside) if isinstance(value, float) and isinstance(beside, float) else str(value)

    parts = findings.parts(group.detector, np.array([findings.row_of(episode.peak.position)]))[:5]
    rows = [
        (each.part, shown(each.value, each.expected), shown(each.expected, each.value), percent(each.share))
        for each in parts.itertuples()
    ]
    return Detail(parts=[("column", "observed", "expected", "share of the blame"), *rows])


def metrics_sections(findings: Findings) -> list[Section]:
    maps = [chart for group in list(findings.groups.values())[:MAX_MAPS] if (chart := _map(findings, group))]
    note = (
        "Each circle stands for normal rows, seen along the two metrics most blamed. Far alarms squeeze "
        "them into a corner. An alarm among the circles is odd in another metric, or for its time of day."
    )
    return [timelines.section(findings, timelines.timeline), Section("Map of normal", note, maps, side_by_side=True)]


def signal_sections(findings: Findings) -> list[Section]:
    return [timelines.section(findings, timelines.signal_timeline)]


def _around(group: Group, edges: Ints, least: int) -> Ints:
    first, last = (int(np.argmax(group.rows == row)) for row in edges)
    margin = max(least, (last - first) // 2)
    return group.rows[max(0, first - margin) : last + margin + 1]


def _map(findings: Findings, group: Group) -> Chart | None:
    verdicts, items, detector = findings.result.verdicts, findings.result.batch.rows, group.detector
    if not isinstance(detector, ClusterDetector | TableNeighbors):
        return None
    names, alarms = [column.name for column in items.columns], findings.alarms(group, 600)
    (centres, weights), blamed = detector.centres_in_units(), Counter(verdicts.causes[alarms])
    numeric = [j for j, column in enumerate(items.columns) if column.is_number]
    if isinstance(detector, TableNeighbors):
        centres = picked(centres, np.cumsum([column.is_number for column in items.columns]) - 1, axis=1)
    if not numeric or not (chosen := sorted(numeric, key=lambda j: (-blamed[names[j]], not np.ptp(centres[:, j])))[:2]):
        return None
    # A counter's rise needs the row before.
    before = group.rows[np.flatnonzero(np.isin(group.rows, alarms)).clip(min=1) - 1]
    alarms = group.rows[np.isin(group.rows, alarms)]
    values = items.values[alarms]
    if isinstance(detector, ClusterDetector):
        values = detector.encoder.readings(items[np.c_[before, alarms].ravel()], detector.encoder.start())[1::2]
    x, y = chosen[0], chosen[-1]
    traces = [
        dots(
            numbers(centres[:, x]),
            centres[:, y],
            "normal",
            BLUE,
            size=numbers(4 + 14 * np.sqrt(weights / weights.max())),
            opacity=0.35,
        ),
        dots(numbers(values[:, x]), values[:, y], "alarm", RED, "x", hover=verdicts.reasons[alarms]),
    ]
    return Chart(group.title, traces, axes(names[x], names[y]), 320)
