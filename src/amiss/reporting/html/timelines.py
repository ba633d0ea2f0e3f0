"""Draw findings along time: how strange each group was, and for a signal the series above that."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from amiss._utils.arrays import Floats, Ints, runs
from amiss._utils.formatting import counted
from amiss.reporting.html.figures import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Chart,
    Section,
    Trace,
    band,
    dots,
    line,
    literal,
    thinned,
    time_axis,
    upright,
    when,
)
from amiss.reporting.html.findings import Findings, Group
from amiss.schema.batch import Batch, title_of
from amiss.signals.changepoints.search import Changes

STRANGEST = 12  # powers of ten
OPEN, MAX_GROUPS = 6, 1500  # groups
POINTS, FOLDED_POINTS = 1500, 50_000  # in an open chart, and in all the folded ones
MAX_CHANNELS = 4


def section(findings: Findings, draw: Callable[[Findings, Group, Ints, int], Chart]) -> Section:
    groups = list(findings.groups.values())
    few = max(30, min(POINTS, FOLDED_POINTS // len(groups)))
    note = f"How rare each {findings.summary.schema.noun} would be in normal data. "
    note += "Those above the dashed line alarm, and incidents are shaded."
    note += f" The worst {MAX_GROUPS:,} of {len(groups):,} groups are drawn." if len(groups) > MAX_GROUPS else ""
    charts = [
        draw(findings, group, group.rows, POINTS if at < OPEN else few) for at, group in enumerate(groups[:MAX_GROUPS])
    ]
    return Section("Timeline", note, charts[:OPEN], charts[OPEN:])


def timeline(findings: Findings, group: Group, rows: Ints, points: int) -> Chart:
    verdicts, data, schema = findings.result.verdicts, findings.result.batch, findings.summary.schema
    strangeness = -np.log10(verdicts.p_values[rows].clip(10.0**-STRANGEST, 1))
    shown = thinned(strangeness, points)
    reasons = [literal(reason or "") for reason in verdicts.reasons[rows[shown]]]
    hover = {"hovertext": reasons, "hoverinfo": "x+text"} if points >= POINTS // 3 else {"hoverinfo": "x"}
    traces = [
        line(when(data, rows[shown]), strangeness[shown].round(2), "rarity", showlegend=False, **hover),
        line(
            when(data, rows[[0, -1]]),
            [-np.log10(findings.result.params.rate)] * 2,
            "alarm line",
            RED,
            "dash",
            hoverinfo="skip",
        ),
    ]
    if shifts := runs(verdicts.shifted[rows])[: points // 10]:
        ends = [each for start, stop in shifts for each in (*when(data, rows[[start, stop - 1]]), None)]
        traces.append(
            line(ends, [-0.6] * len(ends), "shifted from the baseline", hoverinfo="name")
            | {"line": {"color": ORANGE, "width": 7}}
        )
    is_whole = len(rows) == len(group.rows)
    incidents = [
        each for each in group.episodes if each.number > 0 and (is_whole or findings.row_of(each.first) in rows)
    ]
    ticks = {"tickvals": [0, 3, 6, 9, 12], "ticktext": ["usual", "1 in 10³", "1 in 10⁶", "1 in 10⁹", "rarer"]}
    layout = {
        "xaxis": time_axis(data),
        "yaxis": {"range": [-1.2, STRANGEST + 0.5], "fixedrange": True, **ticks},
        "shapes": [band(*when(data, findings.edges(each))) for each in incidents[: points // 10]],
    }
    count = sum(each.number > 0 for each in group.episodes)
    return Chart(group.title, traces, layout, 170, counted(count, "incident") if schema.ordered and schema.by else "")


def signal_timeline(findings: Findings, group: Group, rows: Ints, points: int, channels: Sequence[str] = ()) -> Chart:
    """The timeline under these channels, or else under those most blamed."""
    chart, data = timeline(findings, group, rows, points), findings.result.batch
    names = [column.name for column in data.rows.columns]
    blamed = channels or list(dict.fromkeys([*(each.cause for each in group.episodes), *names]))
    return _under_series(
        chart, data, rows, {name: data.rows.values[rows, names.index(name)] for name in blamed[:MAX_CHANNELS]}, points
    )


def of_changes(found: Changes) -> Section:
    data, result, charts = found.data, found.result, []
    names, groups = [column.name for column in found.schema.columns], list(data.groups.values())
    groups.sort(key=lambda group: -result["row"].isin(group.rows).sum())
    for at, (name, rows) in enumerate(groups[:MAX_GROUPS]):
        own = result[result["row"].isin(rows)].nlargest(300, "strength")
        places = when(data, own["row"].to_numpy())
        marks = dots(
            places,
            own["strength"],
            "strength of the change",
            RED,
            "diamond",
            9,
            own["change"] + " of " + own["channel"],
        )
        bar = line(when(data, rows[[0, -1]]), [1, 1], "the bar that a change must pass", GREY, "dot", hoverinfo="skip")
        layout = {"xaxis": time_axis(data), "yaxis": {"rangemode": "tozero"}, "shapes": list(map(upright, places))}
        channels = {
            each: data.rows.values[rows, names.index(each)]
            for each in list(dict.fromkeys([*own["channel"], *names]))[:MAX_CHANNELS]
        }
        points = 2 * POINTS if at < OPEN else max(30, FOLDED_POINTS // len(groups))
        charts.append(_under_series(Chart(title_of(name), [marks, bar], layout), data, rows, channels, points))
    return Section(
        "The series", "A dashed line marks the first sample after each change.", charts[:OPEN], charts[OPEN:]
    )


def _under_series(chart: Chart, data: Batch, rows: Ints, channels: dict[str, Floats], points: int) -> Chart:
    """Stack the channels above a chart, on its time axis."""
    traces: list[Trace] = []
    share, layout = 1 / (len(channels) + 1), dict(chart.layout)
    layout["yaxis"] = {**layout["yaxis"], "domain": [0, 0.85 * share]}
    for at, (name, values) in enumerate(reversed(channels.items()), start=1):
        shown = thinned(values, points)
        traces.append(
            line(
                when(data, rows[shown]), values[shown], "", BLUE, yaxis=f"y{at + 1}", showlegend=False, hoverinfo="x+y"
            )
        )
        layout[f"yaxis{at + 1}"] = {"domain": [at * share, (at + 0.92) * share], "title": {"text": literal(name)}}
    return replace(chart, traces=chart.traces + traces, layout=layout, height=60 + 130 * (len(channels) + 1))
