"""Draw metrics over time: panels above each other on one axis, and the groups against time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from amiss.core.arrays import Floats
from amiss.core.measures import Measure
from amiss.reporting.charts.figures import (
    BLUE,
    GREY,
    LABEL_WIDTH,
    LINE_HEIGHT,
    ORANGE,
    PHONE_WIDTH,
    RANGE,
    RED,
    SHADE,
    Chart,
    Link,
    Trace,
    dots,
    line,
    lines_in,
    numbers,
    vertical_line,
    wrapped,
)
from amiss.reporting.charts.time_axis import Clock, Span, TimeAxis
from amiss.reporting.curves import EXPECTED, GAPS, HIGH, LOW, TIME, VALUE, Curve

PANEL_HEIGHT, AXIS_HEIGHT, LEGEND_HEIGHT = 115, 75, 30  # pixels
MAX_SPANS = 200  # in one chart
THINNED = "Not every row is drawn: of some stretches, only the lowest and the highest."
MAX_LEVELS = 8  # of a category, that all get a label
TICKS: dict[Measure, dict[str, str]] = {
    "bytes": {"ticksuffix": "B"},
    "bytes/s": {"ticksuffix": "B/s"},
    "seconds": {"ticksuffix": "s"},
    "ratio": {"tickformat": ".3~%", "hoverformat": ".3~%"},
    "number": {},
}
RANGE_FORMATS: dict[Measure, str] = {"bytes": ".4~s", "bytes/s": ".4~s", "ratio": ".3~%"}
NAMED_LANES, LANE_HEIGHT, OTHER_LANES_HEIGHT = 10, 22, 120


class Panel(NamedTuple):
    curve: Curve
    spans: Sequence[Span] = ()
    alarms: Sequence[tuple[float, float, str]] = ()  # the time, the value and the reason of each


def stacked(panels: Sequence[Panel], clock: Clock, title: str = "", note: str = "", width: int = PHONE_WIDTH) -> Chart:
    """No chart, if no panel has a point. Their titles are wrapped at a `width` in characters."""
    if not (panels := [each for each in panels if len(each.curve.points)]):
        return Chart(title, [])
    times = [each.curve.points[end, TIME] for each in panels for end in (0, -1)]
    has_labels = any(each.curve.levels is not None for each in panels)  # which leave less room for a title
    titles = [wrapped(each.curve.title, width - LABEL_WIDTH + 4 if has_labels else width) for each in panels]
    axis = clock.axis(min(times), max(times))
    styles = [_value_axis(each.curve) for each in panels]
    # From the top: each panel's title, and then the panel.
    sizes = [
        size for text, (_, own) in zip(titles, styles, strict=True) for size in (LINE_HEIGHT * lines_in(text) + 10, own)
    ]
    edges = (1 - np.cumsum(sizes) / sum(sizes)).clip(min=0).round(4).reshape(-1, 2).tolist()

    layout: dict[str, Any] = {"xaxis": axis.layout(), "hovermode": "x", "annotations": [], "shapes": axis.marks()}
    traces, links = list[Trace](), list[Link]()
    for number, (panel, text, (style, _), (top, bottom)) in enumerate(
        zip(panels, titles, styles, edges, strict=True), 1
    ):
        suffix = str(number) if number > 1 else ""
        traces += [each | {"yaxis": f"y{suffix}"} for each in _traces(panel, axis)]
        layout[f"yaxis{suffix}"] = {"domain": [bottom, top], "fixedrange": True, **style}
        layout["xaxis"]["anchor"] = f"y{suffix}"
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append({"text": text, "showarrow": False, "align": "left", **place})
    for _, together in groupby(zip(panels, edges, strict=True), key=lambda each: id(each[0].spans)):
        own, reach = zip(*together, strict=True)
        for span in [each for each in own[0].spans if each.end >= axis.first and each.start <= axis.last][:MAX_SPANS]:
            start, end = axis.at([span.start, span.end])
            shape = vertical_line(start) if span.is_moment else _band(start, end)
            layout["shapes"].append(shape | {"y0": reach[-1][1], "y1": reach[0][0]})
            links += [Link(span.address, start, end)] if span.address else []
    if any(each.curve.is_thinned for each in panels):
        note = f"{note} {THINNED}".strip()
    return _finished(Chart(title, traces, layout, sum(sizes), note, links), axis)


def overview(lanes: dict[str, Sequence[Span]], silences: dict[str, list[Span]], axis: TimeAxis, note: str) -> Chart:
    """A lane for each group, the first on top. Those beyond the first few share little room, and have no label."""
    names = list(dict.fromkeys([*lanes, *silences]))
    named = names if len(names) <= NAMED_LANES + 2 else names[:NAMED_LANES]
    labels = [wrapped(name, LABEL_WIDTH) for name in named]
    sizes = [max(LANE_HEIGHT, LINE_HEIGHT * lines_in(label) + 8.0) for label in labels]
    if others := len(names) - len(named):
        sizes += [min(LANE_HEIGHT / 2, OTHER_LANES_HEIGHT / others)] * others
    middles = dict(zip(names, (np.cumsum(sizes) - np.array(sizes) / 2).round(2).tolist(), strict=True))
    ticks = [middles[name] for name in named]
    if others:
        ticks, labels = [*ticks, sum(sizes) - others * sizes[-1] / 2], [*labels, f"{others:,} more"]

    traces, links = [], []
    for name, colour, spans in (("incident", RED, lanes), ("no rows", GREY, silences)):
        for some, width in ((named, 12), (names[len(named) :], 4)):
            if bars := [(span, middles[group]) for group in some for span in spans.get(group, ())]:
                ends = [axis.at([span.start, span.end]) for span, _ in bars]
                hover = [f"{group}, {span.label}" for group in some for span in spans.get(group, ())]
                x, y = [each for pair in ends for each in (*pair, None)], np.repeat([lane for _, lane in bars], 3)
                trace = dots(
                    x, y, name, colour, "line-ns", width, (each for text in hover for each in (text, text, ""))
                )
                trace["marker"] |= {"size": 0.7 * width, "line": {"width": 4, "color": colour}}
                addresses = [span.address for span, _ in bars for _ in range(3)]
                style = {"mode": "lines+markers", "line": {"color": colour, "width": width}, "customdata": addresses}
                traces.append(trace | style)
                links += [
                    Link(span.address, pair[0], pair[1], lane)
                    for (span, lane), pair in zip(bars, ends, strict=True)
                    if span.address
                ]
    lanes_axis = {"range": [sum(sizes) + 2, -2], "tickvals": ticks, "ticktext": labels, "fixedrange": True}
    layout = {"xaxis": axis.layout(), "yaxis": lanes_axis, "shapes": axis.marks(), "hovermode": "closest"}
    layout["meta"] = "lanes"  # the page's script dims the bars that its filters leave out
    return _finished(Chart("", traces, layout, round(sum(sizes)), note, links), axis)


def _value_axis(curve: Curve) -> tuple[dict[str, Any], int]:
    """Its layout, and its height in pixels."""
    if curve.levels is None:
        return {"nticks": 5, **TICKS[curve.measure]}, PANEL_HEIGHT
    codes = np.unique(curve.points[:, VALUE].astype(np.int64))
    labelled = codes if len(codes) <= MAX_LEVELS else codes[np.linspace(0, len(codes) - 1, MAX_LEVELS).astype(int)]
    labels = [wrapped(curve.levels[code] or "(empty)", LABEL_WIDTH) for code in labelled]
    style = {
        "tickvals": np.searchsorted(codes, labelled).tolist(),
        "ticktext": labels,
        "range": [-0.5, len(codes) - 0.5],
    }
    return style, len(labels) * (LINE_HEIGHT * max(map(lines_in, labels)) + 8)


def _traces(panel: Panel, axis: TimeAxis) -> list[Trace]:
    curve, times, values = panel.curve, panel.curve.points[:, TIME], panel.curve.points[:, VALUE]
    known = np.unique(values[np.isfinite(values)])

    def heights(some: Any) -> Floats:
        """A category's levels are evenly spaced. What has no place stands at the edge."""
        low, high = known[[0, -1]] if len(known) else (0.0, 0.0)
        placed = np.nan_to_num(np.array(some, float), nan=low, neginf=low, posinf=high)
        return np.asarray(placed if curve.levels is None else np.searchsorted(known, placed), float)

    if curve.levels is not None:
        hover = (curve.levels[int(code)] for code in values)
        traces = [dots(axis.at(times), heights(values), "observed", BLUE, size=5, hover=hover)]
    else:
        traces = _lines(curve.points, axis, RANGE_FORMATS.get(curve.measure, ",.4~r"))
    for name, is_odd in (("missing", np.isnan(values) & (not curve.is_rise)), ("infinite", np.isinf(values))):
        if is_odd.any():
            traces.append(
                dots(axis.at(times[is_odd]), heights(values[is_odd]), name, ORANGE, "square", 5, hoverinfo="name")
            )
    if panel.alarms:
        moments, amounts, reasons = zip(*panel.alarms, strict=True)
        traces.append(dots(axis.at(moments), heights(amounts), "alarm", RED, "x", 7, reasons))
    return traces


def _lines(points: Floats, axis: TimeAxis, number_format: str) -> list[Trace]:
    """A point without values, put just before the first after each gap, breaks the lines there."""
    gaps, traces = np.flatnonzero(np.diff(points[:, GAPS])) + 1, []
    points = np.insert(points, gaps, np.where(np.arange(points.shape[1]) < VALUE, points[gaps], np.nan), axis=0)
    x = axis.at(points[:, TIME])
    values = points[:, VALUE]
    observed = line(x, values, "observed")
    if points.shape[1] > HIGH and np.isfinite(points[:, HIGH]).any():
        traces.append(_expected_range(x, points))
        if np.isfinite(points[:, EXPECTED]).any():
            traces.append(line(x, points[:, EXPECTED], "expected", GREY, "dot"))
        observed["meta"] = {"format": number_format}  # in which the page's script gives the range on hover
    traces.append(observed)
    is_known = np.pad(np.isfinite(values), 1)
    if len(lone := np.flatnonzero(is_known[1:-1] & ~is_known[:-2] & ~is_known[2:])):
        traces.append(dots([x[at] for at in lone], values[lone], "observed", BLUE, size=4, hoverinfo="skip"))
    return traces


def _expected_range(x: list[Any], points: Floats) -> Trace:
    """An outline for each unbroken stretch."""
    known = np.flatnonzero(np.isfinite(points[:, [LOW, HIGH]]).all(axis=1))
    outline, heights = list[Any](), list[float]()
    for rows in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        outline += [*(x[row] for row in (*rows, *rows[::-1])), None]
        heights += [*points[rows, HIGH], *points[rows[::-1], LOW], np.nan]
    shade = {"mode": "lines", "fill": "toself", "fillcolor": RANGE, "line": {"width": 0}, "hoverinfo": "skip"}
    return {"x": outline, "y": numbers(heights), "name": "expected range", **shade}


def _band(start: Any, end: Any) -> dict[str, Any]:
    """Its outline keeps a short one visible."""
    shade = {"fillcolor": SHADE, "line": {"width": 2, "color": SHADE}, "layer": "below"}
    return {"type": "rect", "x0": start, "x1": end, "yref": "paper", **shade}


def _finished(chart: Chart, axis: TimeAxis) -> Chart:
    """With room for its axis, and a legend that has each sort of trace once, if there are several."""
    first = {each["name"]: each for each in reversed(chart.traces)}
    traces = [each | {"legendgroup": each["name"], "showlegend": each is first[each["name"]]} for each in chart.traces]
    layout, height = chart.layout, chart.height + AXIS_HEIGHT + LEGEND_HEIGHT
    if first.keys() <= {"observed", "incident"}:
        layout, height = layout | {"showlegend": False, "margin": {"t": 6}}, height - LEGEND_HEIGHT
    return replace(chart, traces=traces, layout=layout, height=height, note=f"{chart.note} {axis.note}".strip())
